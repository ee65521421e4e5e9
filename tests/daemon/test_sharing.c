/* One queue for the CPU and the GPUs, played through on a fake clock with fake devices. */
#include "base/clock.h"
#include "daemon/scheduler/scheduler.h"
#include "tests/support/test.h"

enum { CORES = 4, SLOTS = 3, GPUS = 2, WORKERS = CORES + GPUS * SLOTS, TICKETS = 4096 };
enum { CPU = 1, FIRST_GPU = 2, SECOND_GPU = 4 }; /* as the bits of their lanes */

static struct scheduler scheduler;
static struct queue queues[2];
static struct ticket tickets[TICKETS];
static size_t n_tickets, served[1 + GPUS];
static uint64_t now_ns, cpu_row_ns;

static struct worker {
    size_t lane;
    bool is_busy;
    uint64_t end_ns;
    struct batch batch;
} workers[WORKERS];

static bool can_merge(const struct ticket *a UNUSED, const struct ticket *b UNUSED)
{
    return true;
}

static void start(unsigned lanes, uint64_t row_ns)
{
    scheduler_init(&scheduler, CORES, can_merge);
    for (size_t i = 0; i < GPUS; i++)
        scheduler_add_gpu(&scheduler, SLOTS, 0);
    for (size_t i = 0; i < WORKERS; i++)
        workers[i] = (struct worker){.lane = i < CORES ? CPU_LANE : 1 + (i - CORES) / SLOTS};
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        queue_init(&queues[i]);
        queues[i].merging = MERGING_FREELY;
        queues[i].max_rows = 8;
        queues[i].lanes = lanes;
    }
    cpu_row_ns = row_ns;
    n_tickets = now_ns = 0;
}

static struct ticket *add(struct queue *queue, size_t count)
{
    struct ticket *ticket = NULL;
    while (count--) {
        ticket = &tickets[n_tickets++ % TICKETS];
        *ticket = (struct ticket){
            .deadline_ns = NO_DEADLINE, .rows = 1, .row_size = 1, .mergeable = true};
        scheduler_add(&scheduler, queue, ticket);
    }
    return ticket;
}

/* A GPU takes 1 ms for one row, and 1.7 ms for eight. */
static uint64_t cost_ns(const struct worker *worker)
{
    size_t rows = worker->batch.rows;
    return worker->lane == CPU_LANE ? rows * cpu_row_ns : (900 + rows * 100) * NS_PER_US;
}

/* The CPU asks first, which is the harder case. */
static bool start_a_run(void)
{
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
        if (!worker->is_busy && scheduler_take(&scheduler, worker->lane, now_ns, &worker->batch)) {
            worker->end_ns = now_ns + cost_ns(worker);
            return worker->is_busy = true;
        }
    }
    return false;
}

/* Moves the clock to the next end of a run. */
static bool step(void)
{
    while (start_a_run())
        continue;
    struct worker *next = NULL;
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++)
        if (worker->is_busy && (!next || worker->end_ns < next->end_ns))
            next = worker;
    if (!next)
        return false;
    now_ns = next->end_ns;
    next->is_busy = false;
    served[next->lane] += next->batch.count;
    scheduler_end(&scheduler, &next->batch, now_ns);
    scheduler_record(&scheduler, &next->batch, cost_ns(next));
    return true;
}

/* Serves a burst to its end, and returns how long that took. */
static uint64_t serve(size_t count)
{
    uint64_t start_ns = now_ns;
    memset(served, 0, sizeof served);
    add(&queues[0], count);
    while (step())
        continue;
    ck_assert_uint_eq(scheduler.waiting, 0);
    return now_ns - start_ns;
}

static void start_trained(unsigned lanes, uint64_t row_ns)
{
    start(lanes, row_ns);
    for (int i = 0; i < 4; i++) {
        serve(1);
        serve(200);
    }
}

TEST(a_queue_stays_on_its_own_devices)
{
    start(SECOND_GPU, NS_PER_US);
    serve(500);
    ck_assert_uint_eq(served[2], 500);
    start(CPU, NS_PER_S);
    serve(500);
    ck_assert_uint_eq(served[CPU_LANE], 500);
}

TEST(two_gpus_serve_a_backlog_in_about_half_the_time)
{
    start_trained(FIRST_GPU, 0);
    uint64_t one_ns = serve(1000);
    start_trained(FIRST_GPU | SECOND_GPU, 0);
    ck_assert_uint_le(serve(1000), one_ns * 6 / 10);
}

TEST_ROUNDS(sharing_never_makes_a_burst_end_later, 20)
{
    static const uint64_t row_us[] = {2000, 5000, 20000, 100000, 1000000};
    static const size_t bursts[] = {1, 10, 100, 1000};
    start_trained(FIRST_GPU, 0);
    uint64_t alone_ns = serve(bursts[round / 5]);
    start_trained(CPU | FIRST_GPU, row_us[round % 5] * NS_PER_US);
    /* The two may differ in how often they happen to measure a small batch again. */
    ck_assert_uint_le(serve(bursts[round / 5]), alone_ns + alone_ns / 100);
}

TEST(a_slow_cpu_takes_only_what_would_wait_longer_for_the_gpu)
{
    start_trained(CPU | FIRST_GPU, 10 * NS_PER_MS); /* in which the GPU serves about 140 */
    serve(100);
    ck_assert_uint_eq(served[CPU_LANE], 0);
    serve(1000);
    ck_assert_uint_ge(served[CPU_LANE], 4 * (size_t)CORES);

    struct ticket *first = add(&queues[0], 1);
    add(&queues[0], 999);
    ck_assert(scheduler_take(&scheduler, CPU_LANE, now_ns, &workers[0].batch));
    ck_assert_int_ge(ticket_of(workers[0].batch.tickets.next) - first, 100);
}

TEST(an_unmeasured_cpu_gets_one_ticket_and_only_from_a_backlog)
{
    start(CPU | FIRST_GPU, NS_PER_S);
    serve(2);
    ck_assert_uint_eq(served[CPU_LANE], 0);
    serve(1000);
    ck_assert_uint_eq(served[CPU_LANE], 1);
    serve(1000);
    ck_assert_uint_eq(served[CPU_LANE], 0);
}

TEST(a_faster_cpu_gets_lone_requests_and_the_gpu_is_still_measured)
{
    start_trained(CPU | FIRST_GPU, 10 * NS_PER_US);
    size_t on_gpu = 0;
    for (int i = 0; i < 1000; i++) {
        serve(1);
        on_gpu += served[1];
    }
    ck_assert(on_gpu >= 1 && on_gpu <= 10);
}

TEST(a_gpu_does_not_wait_for_a_busy_cpu)
{
    start_trained(CPU | FIRST_GPU, 10 * NS_PER_US);
    for (size_t i = 0; i < CORES; i++)
        scheduler_occupy(&scheduler, CPU_LANE, now_ns, &workers[i].batch);
    add(&queues[0], 1);
    ck_assert(scheduler_has_work(&scheduler, 1, now_ns));
}

TEST(the_cpu_steps_in_once_the_gpu_is_far_behind_its_time)
{
    start_trained(CPU | FIRST_GPU, 10 * NS_PER_MS);
    for (size_t i = 0; i < SLOTS; i++)
        scheduler_occupy(&scheduler, 1, now_ns, &workers[CORES + i].batch);
    add(&queues[0], 1);
    ck_assert(!scheduler_has_work(&scheduler, CPU_LANE, now_ns + NS_PER_MS));
    ck_assert(scheduler_has_work(&scheduler, CPU_LANE, now_ns + 20 * NS_PER_MS));
}

TEST(what_the_cpu_takes_costs_a_model_no_turn_on_the_gpu)
{
    start_trained(CPU | FIRST_GPU, 2 * NS_PER_MS);
    queues[1].lanes = FIRST_GPU;
    add(&queues[0], 1000);
    add(&queues[1], 1000);
    struct batch batch;
    for (int turn = 0; turn < 6; turn++) {
        ck_assert(scheduler_take(&scheduler, CPU_LANE, now_ns, &batch));
        scheduler_end(&scheduler, &batch, now_ns);
        ck_assert(scheduler_take(&scheduler, 1, now_ns, &batch));
        scheduler_end(&scheduler, &batch, now_ns);
        ck_assert_ptr_eq(batch.queue, &queues[turn % 2]);
    }
}
