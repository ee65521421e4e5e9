/* daemon/watcher.c: the thread that keeps deadlines while every worker is busy. */
#include "base/clock.h"
#include "daemon/dispatch.h"

/* An alarm is never put back, so the usual request does not wake the watcher. */
void watcher_set_alarm(struct service *service, uint64_t at_ns)
{
    if (at_ns >= service->alarm_ns)
        return;
    service->alarm_ns = at_ns;
    pthread_cond_signal(&service->alarm_moved);
}

void watcher_enforce(struct service *service, uint64_t now_ns)
{
    struct list expired;
    list_init(&expired);
    uint64_t next_ns = scheduler_expire(&service->scheduler, now_ns, &expired);
    for (int i = 0; i < service->settings->threads; i++) {
        struct runner *runner = &service->runners[i];
        if (runner->stop_at_ns <= now_ns)
            atomic_store(&runner->stop, true);
        else
            next_ns = MIN(next_ns, runner->stop_at_ns);
    }
    /* Each round reads every ticket, so rounds keep their distance. */
    service->alarm_ns = MAX(next_ns, time_after(now_ns, NS_PER_MS));
    outcome_deliver_expired(service, &expired);
}

void *watcher_main(void *argument)
{
    struct service *service = argument;
    pthread_mutex_lock(&service->lock);
    while (!service->ending) {
        uint64_t now_ns = clock_now_ns(), alarm_ns = service->alarm_ns;
        struct timespec at = {(time_t)(alarm_ns / NS_PER_S), (long)(alarm_ns % NS_PER_S)};
        if (alarm_ns <= now_ns)
            watcher_enforce(service, now_ns);
        else if (alarm_ns == NO_DEADLINE)
            pthread_cond_wait(&service->alarm_moved, &service->lock);
        else
            pthread_cond_timedwait(&service->alarm_moved, &service->lock, &at);
    }
    pthread_mutex_unlock(&service->lock);
    return NULL;
}
