/* The service from within, for what a client cannot see or cause. */
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/mem.h"
#include "daemon/model/ensemble.h"
#include "daemon/service/dispatch.h"
#include "daemon/service/request_wire.h"
#include "tests/support/graph_text.h"

static struct settings settings;
static struct service *service;
static struct version *version;
static sem_t endings;
static pthread_t binder;

static void make_version(const char *graph_text)
{
    struct error err;
    ASSERT_OK(settings_init(&settings, &err), err);
    settings.threads = 1;
    settings.device.choice = DEVICE_CPU;
    service = service_new(&settings, &err);
    ASSERT_OK(service, err);
    struct model *model = model_compile(test_graph(graph_text), &(struct model_options){0}, &err);
    ASSERT_OK(model, err);
    version = version_new("m", 1, model, service_codecs(service), &err);
    model_settings_init(&version->settings, &settings);
    sem_init(&endings, 0, 0);
}

/* The service asserts that its budget is whole again. */
static void clear(void)
{
    version_free(version);
    service_free(service);
    settings_clear(&settings);
}

static void on_bound(struct request *request UNUSED)
{
    binder = pthread_self();
}

static void on_done(struct request *request UNUSED)
{
    sem_post(&endings);
}

static struct request *submit(const struct tensor *inputs)
{
    struct error err;
    struct request *request = service_open(service, version, &(struct applicant){0}, &err);
    if (!request) {
        ck_assert_int_eq(err.code, ERROR_NO_MEMORY);
        return NULL;
    }
    for (size_t i = 0; i < version->info->n_inputs; i++)
        ASSERT_OK(request_set_input(request, version->info->inputs[i].name, &inputs[i], &err), err);
    request->done = on_done;
    request->bound = version->info->n_inputs > 1 ? on_bound : NULL;
    service_submit(request);
    return request;
}

static bool is_bound_by_caller(const char *shape)
{
    struct tensor inputs[] = {test_tensor("f32[12] = random"), test_tensor(shape)};
    OWNED(request) *request = submit(inputs);
    sem_wait(&endings);
    ASSERT_OK(request->reply.error.code == ERROR_NONE, request->reply.error);
    return pthread_equal(binder, pthread_self());
}

TEST(values_that_decide_a_shape_are_bound_off_the_callers_thread_when_new)
{
    struct error err;
    make_version("input x: f32[N]; input s: i64[2]; y = Reshape(x, s); output y");
    ASSERT_OK(service_adopt(service, version, &err), err);
    ck_assert(!is_bound_by_caller("i64[2] = 3 4"));
    ck_assert(is_bound_by_caller("i64[2] = 3 4"));
    ck_assert(!is_bound_by_caller("i64[2] = 2 6"));
    clear();
}

static bool classify(struct error *err)
{
    static float scores[2 * 300] = {[7] = 1, [300 + 9] = 2};
    static const char first[] = "\x0a\0\0\0"
                                "1.000000:7";
    OWNED(request) *request = service_open(service, version, &(struct applicant){0}, err);
    if (!request ||
        !request_set_input(request, "x", &(struct tensor){DTYPE_F32, {2, {2, 300}}, scores}, err) ||
        !request_want_output_as(request, "y", &(struct tensor_parameters){.classes = 300}, err))
        return false;
    request->done = on_done;
    service_submit(request);
    sem_wait(&endings);
    *err = request->reply.error;
    if (err->code != ERROR_NONE)
        return false;
    struct wire_tensor classes = reply_output_wire(&request->reply.outputs[0]);
    ck_assert(shape_equal(&classes.shape, &(struct shape){2, {2, 300}}));
    ck_assert_mem_eq(classes.raw.data, first, sizeof first - 1);
    return byte_strings_check(classes.raw, &classes.shape, err);
}

TEST(classification_survives_any_failed_allocation)
{
    struct error err;
    make_version("input x: f32[N,300]; y = Transpose(x, {0,1}); output y");
    ASSERT_OK(service_adopt(service, version, &err), err);
    ASSERT_OK(classify(&err), err);
    size_t failures = 0;
    for (uint64_t number = 1; number <= 10; number++) {
        mem_fail_allocation(mem_allocation_count() + number);
        bool ok = classify(&err);
        mem_fail_allocation(0);
        ASSERT_OK(ok || err.code == ERROR_NO_MEMORY, err);
        failures += !ok;
    }
    ck_assert_uint_ge(failures, 4); /* the request, its output, the ranking and the text */
    clear();
}

enum { BURST = 4 };

/* Sends requests of four lengths, and returns how many failed. The rest must be right. */
static size_t send_burst(int64_t rows, uint64_t failing_allocation)
{
    static float values[64 * 16];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = (float)i;
    struct request *requests[BURST];
    mem_fail_allocation(mem_allocation_count() + failing_allocation);
    for (int i = 0; i < BURST; i++)
        requests[i] = submit(&(struct tensor){DTYPE_F32, {2, {rows, 3 + i}}, values});
    for (int i = 0; i < BURST; i++)
        if (requests[i])
            sem_wait(&endings);
    mem_fail_allocation(0);

    size_t failures = 0;
    for (int i = 0; i < BURST; i++) {
        OWNED(request) *request = requests[i];
        if (!request || request->reply.error.code == ERROR_NO_MEMORY) {
            failures++;
            continue;
        }
        ASSERT_OK(request->reply.error.code == ERROR_NONE, request->reply.error);
        const struct tensor *y = &request->reply.outputs[0].tensor;
        ck_assert(shape_equal(&y->shape, &request->inputs[0].shape));
        for (size_t at = 0; at < shape_count(&y->shape); at++)
            ck_assert(((float *)y->data)[at] == values[at]);
    }
    return failures;
}

TEST(an_allocation_that_fails_costs_one_request_at_most)
{
    struct error err;
    make_version("input x: f32[N,L]; y = Transpose(x, {0,1}); output y");
    static const struct padded_input padded = {.is_padded = true};
    version->settings.padding = (struct padding){1, &padded};
    version->settings.batch_delay_ns = 2000000;
    version->settings.max_batch_rows = 1000;
    ASSERT_OK(service_adopt(service, version, &err), err);
    size_t failures = 0;
    for (uint64_t number = 1; number <= 64; number++) { /* new shapes, so that each must bind */
        size_t failed = send_burst((int64_t)number, number);
        ck_assert_uint_le(failed, 1);
        failures += failed;
    }
    ck_assert_uint_ge(failures, 2 * (size_t)BURST);
    clear();
}

/* Puts an ensemble in the version's place, which runs it three times. Returns the failed tries. */
static size_t wrap_in_ensemble(void)
{
    static const struct step_link links[] = {
        {"x", "x"}, {"y", "t"}, {"x", "t"}, {"y", "y"}, {"y", "z"}};
    static const struct ensemble_step steps[] = {{"m", -1, &links[0], &links[1], 1, 1, "here"},
                                                 {"m", -1, &links[2], &links[3], 1, 1, "here"},
                                                 {"m", -1, &links[2], &links[4], 1, 1, "here"}};
    static const struct port ports[] = {{"x", DTYPE_F32, .shape = {2, {-1, -1}}},
                                        {"y", DTYPE_F32, .shape = {2, {-1, -1}}},
                                        {"z", DTYPE_F32, .shape = {2, {-1, -1}}}};
    static const struct port_terms terms[] = {{.index = 0}, {.index = 1}};
    struct error err;
    OWNED(version) *member = version;
    version = version_new("e", 1, NULL, service_codecs(service), &err);
    version->settings.ports = (struct ports){1, 2, ports, ports + 1, terms, .output_terms = terms};
    version->settings.steps = steps;
    version->settings.n_steps = COUNT_OF(steps);
    ASSERT_OK(version_apply_settings(version, &err), err);
    for (size_t failures = 0;; failures++) {
        mem_fail_allocation(mem_allocation_count() + failures + 1);
        struct ensemble *ensemble =
            ensemble_new(version, (struct version *[]){member, member, member}, &err);
        mem_fail_allocation(0);
        if (ensemble) {
            service_rejoin(service, version, ensemble);
            return failures;
        }
        ck_assert_int_eq(err.code, ERROR_NO_MEMORY);
    }
}

TEST(an_ensemble_survives_any_failed_allocation)
{
    struct error err;
    make_version("input x: f32[N,L]; y = Transpose(x, {0,1}); output y");
    version->settings.max_batch_rows = 1;
    ASSERT_OK(service_adopt(service, version, &err), err);
    ck_assert_uint_ge(wrap_in_ensemble(), 4);
    ck_assert_uint_eq(send_burst(2, 1 << 30), 0);
    size_t failures = 0;
    for (uint64_t number = 1; number <= 64; number++) {
        size_t failed = send_burst(2, number);
        ck_assert_uint_le(failed, 1);
        failures += failed;
    }
    ck_assert_uint_ge(failures, 8 * (size_t)BURST); /* the whole and each step allocate twice */
    clear();
}

/* A run that reads this page sticks there, as on a disk that does not answer. */
static struct {
    void *page;
    sem_t stuck, freed, reported;
    struct request *request; /* which is never freed */
} snare;

static void on_snared(int signal UNUSED)
{
    sem_post(&snare.stuck);
    sem_wait(&snare.freed);
}

static void on_fault(void *context UNUSED, const struct error *cause UNUSED)
{
    sem_post(&snare.reported);
}

static void unblock_faults(void *context UNUSED, struct worker *worker UNUSED)
{
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
}

static void skip_to_alarm(struct runner *runner)
{
    pthread_mutex_lock(&service->lock);
    runner->alarm_ns = 0;
    watcher_set_alarm(service, 0);
    pthread_mutex_unlock(&service->lock);
}

TEST(a_run_that_ignores_its_stop_is_answered_once_and_asks_for_a_restart)
{
    struct error err;
    make_version("input x: f32[N,4]; y = Transpose(x, {1,0}); output y");
    service_on_fault(service, on_fault, NULL);
    ASSERT_OK(service_adopt(service, version, &err), err);
    sem_init(&snare.stuck, 0, 0);
    sem_init(&snare.freed, 0, 0);
    sem_init(&snare.reported, 0, 0);
    snare.page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_snared}, NULL);
    pool_call(service->pool, unblock_faults, NULL);
    struct tensor x = {DTYPE_F32, {2, {2, 4}}, snare.page};
    snare.request = submit(&x);
    sem_wait(&snare.stuck);
    OWNED(request) *waiting = submit(&x);

    skip_to_alarm(&service->runners[0]);
    while (!atomic_load(&snare.request->stop))
        usleep(1000);
    ASSERT_OK(service_check_health(service, &err), err);
    skip_to_alarm(&service->runners[0]);
    sem_wait(&snare.reported);
    sem_wait(&endings);
    sem_wait(&endings);
    ck_assert_int_eq(snare.request->reply.error.code, ERROR_DEADLINE);
    ck_assert_int_eq(waiting->reply.error.code, ERROR_UNAVAILABLE);
    ck_assert(!service_check_health(service, &err));

    request_free(snare.request);
    mprotect(snare.page, 1, PROT_READ);
    sem_post(&snare.freed);
    pool_call(service->pool, unblock_faults, NULL); /* the one thread has then left the run */
    ck_assert_int_ne(sem_trywait(&endings), 0);
    ck_assert_int_eq(snare.request->reply.error.code, ERROR_DEADLINE);
}
