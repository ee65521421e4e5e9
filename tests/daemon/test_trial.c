/* The trial of merging, on graphs that the engine's proof would have kept from it. */
#include "daemon/service/batch.h"
#include "tests/support/graph_text.h"

static enum merging try_merging(const char *nodes, bool is_stopped, struct error *reason)
{
    struct error err;
    struct budget budget = {.limit_bytes = 1 << 20, .setting = "the budget"};
    struct task_threads *disposer = task_threads_new(1, "disposer", &err);
    struct graph *graph = test_graph(test_format("input x: f32[N,3]; %s; output y", nodes));
    struct model *model = model_compile(graph, &(struct model_options){0}, &err);
    ASSERT_OK(model, err);
    struct version *version = version_new("m", 1, model, disposer, &err);

    struct batch batch = {.queue = &version->queue, .count = 2};
    list_init(&batch.tickets);
    struct request *members[2];
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        struct tensor x = test_tensor("f32[1,3] = random");
        members[i] = request_new(version, &budget, &err);
        ASSERT_OK(request_set_input(members[i], "x", &x, &err) && request_bind(members[i], &err),
                  err);
        list_append(&batch.tickets, &members[i]->ticket.link);
    }

    struct worker *worker = worker_new(&budget, &err);
    atomic_bool stop = is_stopped;
    struct staging staging = {.budget = &budget};
    struct execution execution = {worker, NULL, &stop, &staging, .is_rehearsal = true};
    enum merging verdict = batch_run_trial(&batch, &execution, reason);
    staging_clear(&staging);
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        ck_assert_int_eq(members[i]->reply.error.code, is_stopped ? ERROR_CANCELLED : ERROR_NONE);
        request_free(members[i]);
    }
    worker_free(worker);
    version_free(version);
    task_threads_free(disposer);
    ck_assert_uint_eq(budget.used_bytes, 0);
    return verdict;
}

TEST(independent_rows_pass)
{
    struct error reason;
    ck_assert_int_eq(try_merging("y = Softmax(x) axis=1", false, &reason), MERGING_FREELY);
}

TEST(rows_that_affect_each_other_fail)
{
    struct error reason;
    ck_assert_int_eq(try_merging("y = Softmax(x) axis=0", false, &reason), MERGING_NEVER);
    ck_assert_str_eq(reason.message, "output 'y' changes when requests merge");
}

TEST(an_output_without_rows_fails)
{
    struct error reason;
    ck_assert_int_eq(try_merging("y = Transpose(x, {1,0})", false, &reason), MERGING_NEVER);
    ck_assert_str_eq(reason.message, "output 'y' cannot be split by row");
}

TEST(a_stopped_trial_decides_nothing)
{
    struct error reason;
    ck_assert_int_eq(try_merging("y = Softmax(x) axis=1", true, &reason), MERGING_UNTRIED);
}
