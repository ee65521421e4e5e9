/* daemon/runner.c: the workers' round of taking a batch and running it. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/batch.h"
#include "daemon/dispatch.h"
#include "daemon/log.h"
#include "daemon/rehearsal.h"

void runner_settle_merging(struct service *service, struct version *version, enum merging verdict,
                           const char *reason)
{
    if (verdict == MERGING_NEVER)
        log_line("model '%s': requests run apart: %s", version->name, reason);
    pthread_mutex_lock(&service->lock);
    version->failed_trial = verdict == MERGING_NEVER && version->queue.merging == MERGING_ON_TRIAL;
    version->queue.merging = verdict;
    if (verdict == MERGING_NEVER)
        snprintf(version->unmerged_reason, REASON_BYTES, "%.*s", REASON_BYTES - 1, reason);
    pthread_mutex_unlock(&service->lock);
}

/* Runners. These functions start and end with the lock held, and let go of it to compute. */

static void begin_work(struct service *service, struct runner *runner, uint64_t now_ns)
{
    service->seeking_runners--;
    service->busy_runners++;
    atomic_store(&runner->stop, service->aborted);
    runner->stop_at_ns = time_after(now_ns, service->limits.execution_ns);
    watcher_set_alarm(service, runner->stop_at_ns);
}

static void end_work(struct service *service, struct runner *runner)
{
    service->busy_runners--;
    service->seeking_runners++;
    runner->stop_at_ns = NO_DEADLINE;
}

static void run_chore(struct runner *runner, struct chore *chore, struct worker *worker)
{
    struct service *service = runner->service;
    begin_work(service, runner, clock_now_ns());
    pthread_mutex_unlock(&service->lock);
    if (chore->warmed) {
        rehearsal_warm(chore->version, &service->budget, worker, &runner->stop);
        sem_post(chore->warmed);
    } else {
        struct error reason;
        enum merging verdict =
            rehearsal_try_merging(chore->version, &service->budget, worker, &runner->stop, &reason);
        runner_settle_merging(service, chore->version, verdict, reason.message);
        version_free(chore->version);
        mem_free(chore);
    }
    pthread_mutex_lock(&service->lock);
    end_work(service, runner);
}

static void close_member(const struct service *service, struct request *request)
{
    request->runner = NULL;
    request->version->running_requests--;
    if (request->reply.error.code == ERROR_NONE)
        brevity_record(&request->version->brevity, request->work, request->times.ns[PHASE_INFER]);
    if (request->reply.error.code == ERROR_CANCELLED && outcome_check_wanted(service, request))
        error_record(&request->reply.error, ERROR_DEADLINE,
                     "the run was stopped at the --max-execution-time of %" PRIu64 " ms",
                     service->limits.execution_ns / NS_PER_MS);
}

static void run_batch(struct runner *runner, struct worker *worker, uint64_t start_ns)
{
    struct service *service = runner->service;
    struct batch *batch = &runner->batch;
    struct version *version = CONTAINER_OF(batch->queue, struct version, queue);
    begin_work(service, runner, start_ns);
    version->running_requests += batch->count;
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets) {
        request_of_ticket(ticket)->runner = runner;
        request_of_ticket(ticket)->started_ns = start_ns;
    }
    pthread_mutex_unlock(&service->lock);

    struct execution execution = {.worker = worker, .stop = &runner->stop};
    if (batch->is_trial) {
        struct error reason;
        runner_settle_merging(service, version, batch_run_trial(batch, &execution, &reason),
                              reason.message);
    } else {
        batch_run(batch, &execution);
    }
    uint64_t elapsed_ns = clock_now_ns() - start_ns;

    pthread_mutex_lock(&service->lock);
    bool all_ran = true;
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets) {
        all_ran &= request_of_ticket(ticket)->reply.error.code == ERROR_NONE;
        close_member(service, request_of_ticket(ticket));
    }
    if (all_ran)
        scheduler_record(batch, elapsed_ns);
    end_work(service, runner);
    pthread_mutex_unlock(&service->lock);
    outcome_deliver_all(&batch->tickets);
    pthread_mutex_lock(&service->lock);
}

static bool run_next(struct runner *runner, struct worker *worker)
{
    struct service *service = runner->service;
    struct list *chore = list_pop(&service->chores);
    if (chore) {
        run_chore(runner, CONTAINER_OF(chore, struct chore, link), worker);
        return true;
    }

    struct list expired;
    list_init(&expired);
    uint64_t now_ns = clock_now_ns();
    size_t idle_workers = (size_t)service->settings->threads - service->busy_runners - 1;
    /* The expired hear of it first, or they would wait for this batch too. */
    if (scheduler_drop_overdue(&service->scheduler, now_ns, &expired)) {
        outcome_deliver_expired(service, &expired);
        return true;
    }
    if (!scheduler_take(&service->scheduler, now_ns, idle_workers, &runner->batch))
        return false;
    run_batch(runner, worker, now_ns);
    return true;
}

void runner_main(struct pool_job *job, struct worker *worker)
{
    struct runner *runner = CONTAINER_OF(job, struct runner, job);
    struct service *service = runner->service;
    pthread_mutex_lock(&service->lock);
    while (run_next(runner, worker))
        continue;
    service->seeking_runners--;
    list_append(&service->parked, &runner->link);
    pthread_mutex_unlock(&service->lock);
}

/* Ends a locked section that added work. */
void runners_unlock_and_wake(struct service *service)
{
    struct list *link = NULL;
    if (service->scheduler.waiting > service->seeking_runners || !list_is_empty(&service->chores))
        link = list_pop(&service->parked);
    service->seeking_runners += link != NULL;
    pthread_mutex_unlock(&service->lock);
    if (link)
        pool_submit(service->pool, &CONTAINER_OF(link, struct runner, link)->job);
}
