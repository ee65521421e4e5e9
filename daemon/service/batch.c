#include "daemon/service/batch.h"

#include "base/clock.h"
#include "daemon/service/merge.h"
#include "engine/gpu.h"

struct tally {
    struct run_times times;
    size_t rows;
    bool used_gpu;
};

static void count_run(const struct execution *execution, struct version *version,
                      const struct tally *tally)
{
    if (!execution->is_rehearsal)
        version_count_run(version, tally->rows, &tally->times, tally->used_gpu);
}

static bool compute(const struct binding *binding, const struct run *run,
                    struct execution *execution, struct tally *tally, struct error *err)
{
    uint64_t start_ns = clock_now_ns();
    if (execution->slot ? !binding_run_on_gpu(binding, execution->slot, run, &tally->used_gpu, err)
                        : !binding_run(binding, execution->worker, run, err))
        return false;
    execution->missed_gpu |= execution->slot && !tally->used_gpu;
    tally->times.ns[PHASE_INFER] = clock_now_ns() - start_ns;
    return true;
}

bool batch_run_alone(struct request *request, struct execution *execution)
{
    struct run run = {
        .inputs = request->inputs,
        .outputs = request->output_data,
        .stop = execution->is_rehearsal ? execution->stop : &request->stop,
        .deliver = request_deliver,
        .context = request,
    };
    struct tally tally = {.rows = binding_info(request->binding)->rows};
    struct error err;
    bool has_run = atomic_load(run.stop) ? error_set(&err, ERROR_CANCELLED, "the run was stopped")
                                         : compute(request->binding, &run, execution, &tally, &err);
    if (atomic_load(&request->is_abandoned)) /* its reply is the front end's by now */
        return false;
    if (!has_run) {
        request->reply.error = err;
        return false;
    }
    request->reply.error.code = ERROR_NONE;
    request->times = tally.times;
    count_run(execution, request->version, &tally);
    return true;
}

static bool run_singly(const struct batch *batch, struct execution *execution)
{
    bool all_ran = true;
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets)
        all_ran &= batch_run_alone(request_of_ticket(ticket), execution);
    return all_ran;
}

static bool run_joined(struct merge *merge, const struct batch *batch, struct execution *execution,
                       struct tally *tally, struct error *err)
{
    uint64_t start_ns = clock_now_ns();
    if (!merge_join(merge, batch, execution->staging, err))
        return false;
    tally->times.ns[PHASE_INPUT] = clock_now_ns() - start_ns;
    struct run run = {
        .inputs = merge->inputs, .outputs = merge->output_data, .stop = execution->stop};
    return compute(merge->binding, &run, execution, tally, err);
}

static bool run_merged(const struct batch *batch, struct execution *execution)
{
    SCOPED(merge) merge = {0};
    struct tally tally = {0};
    struct error ignored; /* running singly finds whose fault it is */
    if (!run_joined(&merge, batch, execution, &tally, &ignored))
        return false;
    uint64_t computed_ns = clock_now_ns();
    merge_split(&merge);
    tally.times.ns[PHASE_OUTPUT] = clock_now_ns() - computed_ns;

    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets) {
        request_of_ticket(ticket)->times = tally.times;
        tally.rows += binding_info(request_of_ticket(ticket)->binding)->rows;
    }
    count_run(execution, version_of_batch(batch), &tally);
    return true;
}

bool batch_run(const struct batch *batch, struct execution *execution)
{
    staging_age(execution->staging);
    if (batch->count == 1)
        return run_singly(batch, execution);
    if (run_merged(batch, execution))
        return true;
    staging_clear(execution->staging); /* it may be the very memory that they lack */
    run_singly(batch, execution);
    return false;
}

/* Another batch size sums in another order, and on a GPU rounds the sums to fewer bits. */
static double tolerance_of(const struct batch *batch, const struct execution *execution)
{
    const struct version *version = version_of_batch(batch);
    enum precision precision = execution->slot ? version->settings.precision : PRECISION_FP32;
    return precision == PRECISION_FP16 ? 1e-2 : precision == PRECISION_TF32 ? 3e-3 : 1e-4;
}

/* It would agree with anything. */
static bool has_empty_member(const struct batch *batch)
{
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets)
        if (binding_info(request_of_ticket(ticket)->binding)->rows == 0)
            return true;
    return false;
}

enum merging batch_run_trial(const struct batch *batch, struct execution *execution,
                             struct error *reason)
{
    /* A client that rewrote its shared memory would otherwise decide the verdict for everyone. */
    bool is_secluded = true;
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets)
        is_secluded &= request_seclude(request_of_ticket(ticket), reason);
    if (!run_singly(batch, execution) || !is_secluded || has_empty_member(batch))
        return MERGING_UNTRIED;
    SCOPED(merge) merge = {0};
    if (run_joined(&merge, batch, execution, &(struct tally){0}, reason) &&
        merge_agrees(&merge, tolerance_of(batch, execution), reason))
        return MERGING_FREELY;
    /* Lack of memory or a stop says nothing about the model. */
    bool is_models_fault = reason->code == ERROR_INVALID || reason->code == ERROR_UNSUPPORTED;
    return is_models_fault ? MERGING_NEVER : MERGING_UNTRIED;
}
