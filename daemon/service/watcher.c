/* daemon/service/watcher.c: the thread that keeps time while the workers are busy: deadlines, batch
 * delays, the limit on a run, and memory that idles. It sleeps for good when none of those is
 * pending. */
#include "base/clock.h"
#include "daemon/service/dispatch.h"

/* A CPU run heeds a stop within milliseconds, so this is for a machine that swaps. */
static const uint64_t STOP_PATIENCE_NS = 10 * NS_PER_S;
/* How often a GPU is asked about while it loads a model, or has a run that should have stopped. */
static const uint64_t GPU_POLL_NS = 200 * NS_PER_MS;
/* A shorter wait is no reason to end the process, whatever the limit on a run. */
static const uint64_t MIN_HANG_NS = NS_PER_S;

/* An alarm is never put back, so the usual request does not wake the watcher. */
void watcher_set_alarm(struct service *service, uint64_t at_ns)
{
    if (at_ns >= service->alarm_ns)
        return;
    service->alarm_ns = at_ns;
    pthread_cond_signal(&service->alarm_moved);
}

static void report_fault(struct service *service, const struct error *cause)
{
    if (service->fault.code != ERROR_NONE)
        return;
    service->fault = *cause;
    service->aborted = true;
    watcher_set_alarm(service, 0);
}

void watcher_check_gpus(struct service *service)
{
    for (size_t lane = CPU_LANE + 1; lane < service->scheduler.n_lanes; lane++) {
        struct crew *crew = &service->crews[lane];
        struct error cause;
        if (crew->is_lost ||
            gpu_is_healthy(crew->gpu, MAX(service->limits.execution_ns, MIN_HANG_NS), &cause))
            continue;
        crew->is_lost = true;
        report_fault(service, &cause);
    }
}

static void stop(struct runner *runner, uint64_t now_ns)
{
    runner->is_overdue = runner->alarm_ns <= now_ns;
    runner->state = RUNNER_STOPPING;
    runner->alarm_ns = now_ns + STOP_PATIENCE_NS;
    atomic_store(&runner->stop, true);
    LIST_FOR_EACH (ticket, struct ticket, link, &runner->batch.tickets)
        atomic_store(&request_of_ticket(ticket)->stop, true);
}

/* Answers for the stuck thread. It may yet wake, so the requests and their list must stay. */
static void abandon(struct service *service, struct runner *runner)
{
    struct error cause;
    error_record(&cause, ERROR_UNAVAILABLE, "a run did not end when it was told to stop");
    report_fault(service, &cause);
    runner->state = RUNNER_ABANDONED;
    runner->alarm_ns = NO_DEADLINE;
    LIST_FOR_EACH (ticket, struct ticket, link, &runner->batch.tickets) {
        struct request *request = request_of_ticket(ticket);
        request->is_abandoned = true;
        runner_release(request);
        outcome_explain_stop(runner, request);
    }
    pthread_mutex_unlock(&service->lock);
    LIST_FOR_EACH (ticket, struct ticket, link, &runner->batch.tickets)
        outcome_deliver(request_of_ticket(ticket));
    pthread_mutex_lock(&service->lock);
}

static void watch_runner(struct service *service, struct runner *runner, uint64_t now_ns)
{
    bool is_due = runner->alarm_ns <= now_ns;
    if (runner->state == RUNNER_BUSY && (is_due || service->aborted))
        stop(runner, now_ns);
    else if (runner->state == RUNNER_STOPPING && is_due)
        abandon(service, runner);
    else if (runner->state == RUNNER_PARKED && is_due)
        runner_order_trim(runner);

    if (runner->state == RUNNER_STOPPING && runner->slot) {
        watcher_set_alarm(service, now_ns + GPU_POLL_NS);
        if (service->crews[runner->lane].is_lost) /* then a run fails at once, or never ends */
            runner->alarm_ns = MIN(runner->alarm_ns, now_ns + GPU_POLL_NS);
    }
    if (runner->state != RUNNER_SEEKING) /* which sets its own */
        watcher_set_alarm(service, runner->alarm_ns);
}

static void announce_fault(struct service *service)
{
    __auto_type notify = service->fault.code == ERROR_NONE ? NULL : MOVE(service->on_fault);
    if (!notify)
        return;
    pthread_mutex_unlock(&service->lock);
    notify(service->fault_context, &service->fault);
    pthread_mutex_lock(&service->lock);
}

static void make_round(struct service *service, uint64_t now_ns)
{
    service->alarm_ns = service->n_loads ? now_ns + GPU_POLL_NS : NO_DEADLINE;
    watcher_check_gpus(service);
    announce_fault(service);
    for (size_t i = 0; i < service->n_runners; i++)
        watch_runner(service, &service->runners[i], now_ns);

    struct list expired;
    list_init(&expired);
    uint64_t next_ns =
        scheduler_expire(&service->scheduler, service->aborted ? NO_DEADLINE : now_ns, &expired);
    /* Each round reads every ticket, so rounds keep their distance. */
    watcher_set_alarm(service, MAX(next_ns, now_ns + NS_PER_MS));
    outcome_deliver_expired(service, &expired);
    decoding_expire(service, now_ns);
    runners_unlock_and_wake(service);
    pthread_mutex_lock(&service->lock);
}

void *watcher_main(void *argument)
{
    struct service *service = argument;
    pthread_mutex_lock(&service->lock);
    while (!service->ending) {
        uint64_t now_ns = clock_now_ns();
        if (service->alarm_ns <= now_ns)
            make_round(service, now_ns);
        else
            thread_wait_until(&service->alarm_moved, &service->lock, service->alarm_ns);
    }
    pthread_mutex_unlock(&service->lock);
    return NULL;
}
