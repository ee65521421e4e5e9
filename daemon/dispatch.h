/* daemon/dispatch.h: the state behind daemon/service.h, for the files that implement it. */
#pragma once
#include <semaphore.h>

#include "base/checked.h"
#include "daemon/service.h"

/* A pool job that takes work until none is left. There is one for each of the pool's threads. */
struct runner {
    struct pool_job job;
    struct service *service;
    struct list link; /* among the parked */
    struct batch batch;
    atomic_bool stop;
    uint64_t stop_at_ns; /* NO_DEADLINE between runs */
};

/* A version's rehearsals. They go ahead of requests, or a busy daemon would never load a model. */
struct chore {
    struct list link;
    struct version *version;
    sem_t *warmed; /* set for the warm-up, and NULL for the trial of merging */
};

/* The settings that a reload can change. */
struct limits {
    size_t queue_length, batch_rows;
    uint64_t queue_wait_ns, execution_ns;
};

struct service {
    const struct settings *settings;
    struct budget budget;
    struct pool *pool;
    struct task_threads *codecs;
    pthread_t watcher;
    bool has_watcher;

    pthread_mutex_t lock; /* guards the rest, and each version's queue */
    struct limits limits;
    struct scheduler scheduler;
    struct list chores, parked;
    size_t busy_runners, seeking_runners; /* the latter will look for work before they park */
    pthread_cond_t alarm_moved;
    uint64_t alarm_ns;
    bool aborted, ending;
    struct error fault; /* ERROR_NONE until only a restart helps */
    void (*on_fault)(void *context, const struct error *cause);
    void *fault_context;
    struct runner runners[];
};

static inline uint64_t time_after(uint64_t now_ns, uint64_t span_ns)
{
    uint64_t sum;
    return checked_add(now_ns, span_ns, &sum) ? sum : NO_DEADLINE;
}

/* outcome.c. `done` is always called without the lock. */
void outcome_deliver(struct request *request);
void outcome_deliver_all(struct list *tickets);
bool outcome_check_wanted(const struct service *service, struct request *request);
void outcome_deliver_expired(struct service *service, struct list *tickets);

/* watcher.c */
void *watcher_main(void *argument);
void watcher_set_alarm(struct service *service, uint64_t at_ns);
void watcher_enforce(struct service *service, uint64_t now_ns);

/* runner.c */
void runner_main(struct pool_job *job, struct worker *worker);
void runners_unlock_and_wake(struct service *service);
void runner_settle_merging(struct service *service, struct version *version, enum merging verdict,
                           const char *reason);
