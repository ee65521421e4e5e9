/* daemon/service/runner.c: the workers' round of taking a batch and running it. Static functions
 * start and end with the lock held, and let go of it to compute. */
#include "base/clock.h"
#include "base/mem.h"
#include "daemon/service/dispatch.h"

static const uint64_t IDLE_NS_TO_TRIM = 5 * NS_PER_S;

static struct crew *crew_of(const struct runner *runner)
{
    return &runner->service->crews[runner->lane];
}

/* What is left may be for another runner, so this wakes one as it lets go of the lock. */
static void begin_work(struct runner *runner)
{
    struct service *service = runner->service;
    crew_of(runner)->seeking--;
    runner->state = RUNNER_BUSY;
    runner->is_overdue = runner->must_trim = false;
    runner->limit_ns = service->limits.execution_ns;
    runner->alarm_ns = time_after(runner->batch.start_ns, runner->limit_ns);
    watcher_set_alarm(service, runner->alarm_ns);
    atomic_store(&runner->stop, service->aborted);
    runners_unlock_and_wake(service);
}

/* Takes the lock again. Fails if the watcher has answered for the runner meanwhile. */
static bool end_work(struct runner *runner, uint64_t now_ns)
{
    pthread_mutex_lock(&runner->service->lock);
    if (runner->state == RUNNER_ABANDONED)
        return false;
    scheduler_end(&runner->service->scheduler, &runner->batch, now_ns);
    crew_of(runner)->seeking++;
    runner->state = RUNNER_SEEKING;
    runner->alarm_ns = NO_DEADLINE;
    return true;
}

static void run_chore(struct runner *runner, struct chore *chore, struct execution *execution)
{
    struct service *service = runner->service;
    scheduler_occupy(&service->scheduler, runner->lane, clock_now_ns(), &runner->batch);
    begin_work(runner);
    execution->is_rehearsal = true;
    chore->run(service, chore, execution);
    end_work(runner, clock_now_ns());
}

void runner_release(struct request *request)
{
    request->runner = NULL;
    request->version->running_requests--;
}

static void close_member(const struct runner *runner, struct request *request)
{
    runner_release(request);
    if (request->reply.error.code == ERROR_CANCELLED)
        outcome_explain_stop(runner, request);
    else if (request->reply.error.code == ERROR_NONE && runner->lane == CPU_LANE)
        brevity_record(&request->version->brevity, request->brevity_key,
                       request->times.ns[PHASE_INFER]);
}

static void settle_trial(const struct batch *trial, enum merging verdict, const char *reason)
{
    struct version *version = version_of_batch(trial);
    if (verdict == MERGING_NEVER) {
        version->failed_trial |= !trial->n_padded;
        adoption_refuse_merging(version, trial->n_padded > 0, reason);
    }
    scheduler_settle(trial, verdict);
}

static void run_batch(struct runner *runner, struct execution *execution)
{
    struct service *service = runner->service;
    struct batch *batch = &runner->batch;
    struct version *version = version_of_batch(batch);
    version->running_requests += batch->count;
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets) {
        request_of_ticket(ticket)->runner = runner;
        request_of_ticket(ticket)->started_ns = batch->start_ns;
    }
    begin_work(runner);

    struct error reason;
    enum merging verdict = MERGING_UNTRIED;
    bool ran_as_made = false;
    if (batch->is_trial)
        verdict = batch_run_trial(batch, execution, &reason);
    else
        ran_as_made = batch_run(batch, execution);
    uint64_t end_ns = clock_now_ns();
    if (!end_work(runner, end_ns))
        return;

    if (batch->is_trial)
        settle_trial(batch, verdict, reason.message);
    if (ran_as_made)
        scheduler_record(&service->scheduler, batch, end_ns - batch->start_ns);
    else if (runner->slot)
        watcher_check_gpus(service);
    if (execution->missed_gpu)
        devices_recheck(service, version, runner->lane);
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets)
        close_member(runner, request_of_ticket(ticket));
    pthread_mutex_unlock(&service->lock);
    outcome_deliver_all(&batch->tickets);
    pthread_mutex_lock(&service->lock);
}

static void trim(struct runner *runner)
{
    runner->must_trim = false;
    runner->alarm_ns = NO_DEADLINE;
    pthread_mutex_unlock(&runner->service->lock);
    staging_clear(&runner->staging);
    if (runner->slot)
        gpu_slot_trim(runner->slot);
    pthread_mutex_lock(&runner->service->lock);
}

/* Says whether there was a chore or a batch. */
static bool run_next(struct runner *runner, struct worker *worker)
{
    struct scheduler *scheduler = &runner->service->scheduler;
    struct execution execution = {worker, runner->slot, &runner->stop, .staging = &runner->staging};
    struct list *chore = list_pop(&crew_of(runner)->chores);
    if (chore) {
        run_chore(runner, CONTAINER_OF(chore, struct chore, link), &execution);
        return true;
    }
    if (!scheduler->waiting || runner->service->aborted ||
        !scheduler_take(scheduler, runner->lane, clock_now_ns(), &runner->batch))
        return false;
    run_batch(runner, &execution);
    return true;
}

/* The last to park is the first to wake, so that light traffic keeps the memory of few. */
static void park(struct runner *runner, bool has_run)
{
    struct crew *crew = crew_of(runner);
    crew->seeking--;
    runner->state = RUNNER_PARKED;
    if (has_run && (runner->slot || runner->staging.data))
        runner->alarm_ns = clock_now_ns() + IDLE_NS_TO_TRIM;
    watcher_set_alarm(runner->service, runner->alarm_ns);
    list_insert_after(&crew->parked, &runner->link);
    if (runner->service->ending)
        pthread_cond_broadcast(&runner->service->alarm_moved);
}

static void run_until_idle(struct runner *runner, struct worker *worker)
{
    struct service *service = runner->service;
    bool has_run = false;
    pthread_mutex_lock(&service->lock);
    while (runner->state == RUNNER_SEEKING) { /* else it is parked, or abandoned */
        if (run_next(runner, worker))
            has_run = true;
        else if (runner->must_trim)
            trim(runner);
        else
            park(runner, has_run);
    }
    runners_unlock_and_wake(service); /* what it left to another lane */
}

static void run_on_cpu(struct pool_job *job, struct worker *worker)
{
    run_until_idle(CONTAINER_OF(job, struct runner, job), worker);
}

static void run_on_gpu(struct task *task)
{
    run_until_idle(CONTAINER_OF(task, struct runner, task), NULL);
}

static struct runner *unpark(struct list *link)
{
    struct runner *runner = CONTAINER_OF(link, struct runner, link);
    list_remove(link);
    runner->state = RUNNER_SEEKING;
    crew_of(runner)->seeking++;
    return runner;
}

/* With the lock or without. */
static void set_going(struct runner *runner)
{
    if (runner->slot)
        task_threads_post(runner->thread, &runner->task, run_on_gpu);
    else
        pool_submit(runner->service->pool, &runner->job);
}

void runner_order_trim(struct runner *runner)
{
    runner->must_trim = true;
    set_going(unpark(&runner->link));
}

static bool needs_runner(const struct service *service, size_t lane, uint64_t now_ns)
{
    const struct crew *crew = &service->crews[lane];
    if (list_is_empty(&crew->parked) || service->ending)
        return false;
    return (!list_is_empty(&crew->chores) && crew->seeking == 0) ||
           (service->scheduler.waiting > crew->seeking && !service->aborted &&
            scheduler_has_work(&service->scheduler, lane, now_ns));
}

/* Of the GPUs that have work, the least busy is woken, and passes the call on as it begins. */
static size_t choose_gpu_lane(const struct service *service, uint64_t now_ns)
{
    size_t best = CPU_LANE, least_load = SIZE_MAX;
    for (size_t lane = CPU_LANE + 1; lane < service->scheduler.n_lanes; lane++) {
        const struct crew *crew = &service->crews[lane];
        size_t load = service->scheduler.lanes[lane].busy + crew->seeking;
        if (load < least_load && needs_runner(service, lane, now_ns)) {
            best = lane;
            least_load = load;
        }
    }
    return best;
}

void runners_unlock_and_wake(struct service *service)
{
    struct runner *on_cpu = NULL, *on_gpu = NULL;
    uint64_t now_ns = 0;
    if (service->scheduler.waiting) {
        now_ns = clock_now_ns();
        watcher_set_alarm(service, scheduler_next_due_ns(&service->scheduler, now_ns));
    }
    if (needs_runner(service, CPU_LANE, now_ns))
        on_cpu = unpark(service->crews[CPU_LANE].parked.next);
    size_t lane = choose_gpu_lane(service, now_ns);
    if (lane != CPU_LANE)
        on_gpu = unpark(service->crews[lane].parked.next);
    pthread_mutex_unlock(&service->lock);

    if (on_gpu)
        set_going(on_gpu);
    if (on_cpu)
        set_going(on_cpu);
}

static bool add_runner(struct service *service, size_t lane, size_t index, struct error *err)
{
    struct crew *crew = &service->crews[lane];
    struct runner *runner = &service->runners[service->n_runners++];
    runner->service = service;
    runner->lane = lane;
    runner->job.run = run_on_cpu;
    runner->staging.budget = &service->budget;
    runner->alarm_ns = NO_DEADLINE;
    list_append(&crew->parked, &runner->link);
    if (!crew->gpu)
        return true;
    runner->slot = gpu_slot(crew->gpu, index);
    runner->thread = task_threads_new(1, "inferd-gpu", err);
    return runner->thread != NULL;
}

bool runners_start(struct service *service, struct error *err)
{
    const struct scheduler *scheduler = &service->scheduler;
    size_t count = 0;
    for (size_t lane = 0; lane < scheduler->n_lanes; lane++)
        count += scheduler->lanes[lane].workers;
    service->runners = mem_new(count, sizeof *service->runners);
    if (!service->runners)
        return error_no_memory(err);
    for (size_t lane = 0; lane < scheduler->n_lanes; lane++) {
        list_init(&service->crews[lane].chores);
        list_init(&service->crews[lane].parked);
        for (size_t i = 0; i < scheduler->lanes[lane].workers; i++)
            if (!add_runner(service, lane, i, err))
                return false;
    }
    service->pool = pool_new(service->settings->threads, &service->budget, err);
    return service->pool != NULL;
}

void runners_await_rest(struct service *service)
{
    for (size_t i = 0; i < service->n_runners; i++)
        while (service->runners[i].state != RUNNER_PARKED)
            pthread_cond_wait(&service->alarm_moved, &service->lock);
}

void runners_end(struct service *service)
{
    for (size_t i = 0; i < service->n_runners; i++)
        task_threads_free(service->runners[i].thread);
    pool_free(service->pool);
    for (size_t i = 0; i < service->n_runners; i++)
        staging_clear(&service->runners[i].staging);
    mem_free(service->runners);
}
