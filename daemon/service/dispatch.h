/* daemon/service/dispatch.h: the state behind daemon/service/service.h, for the files that
 * implement it. */
#pragma once
#include "daemon/service/batch.h"
#include "daemon/service/service.h"
#include "engine/gpu.h"

/* Takes work until none is left for it. There is one for each CPU thread and each GPU slot. */
struct runner {
    struct service *service;
    size_t lane;
    struct pool_job job; /* on the CPU; a GPU's has these three: */
    struct task task;
    struct task_threads *thread;
    struct gpu_slot *slot;
    struct staging staging;
    atomic_bool stop;

    /* Under the service's lock. */
    struct list link; /* among the parked */
    struct batch batch;
    enum { RUNNER_PARKED, RUNNER_SEEKING, RUNNER_BUSY, RUNNER_STOPPING, RUNNER_ABANDONED } state;
    uint64_t alarm_ns; /* when the watcher trims it if parked, stops it if busy, or gives it up */
    uint64_t limit_ns; /* the time that its run was allowed */
    bool is_overdue, must_trim;
};

/* A version's rehearsal. It goes ahead of requests, or a busy daemon would never load a model. */
struct chore {
    struct list link;
    struct version *version;
    /* Called without the lock. It may free the chore. */
    void (*run)(struct service *service, struct chore *chore, struct execution *execution);
};

/* The runners of one of the scheduler's lanes. */
struct crew {
    struct gpu *gpu; /* NULL for the CPU */
    struct list chores, parked;
    size_t seeking; /* how many will look for work before they park */
    bool is_lost;
};

/* The settings that a reload can change. A queue goes by its version's settings, so the first
 * three serve only for messages, to tell a flag from a model's own setting. */
struct limits {
    int queue_length, batch_rows;
    uint64_t queue_wait_ns, execution_ns;
};

/* The requests whose images wait to be decoded, and the threads for that. */
struct decoding {
    struct list line;
    struct task_threads *threads;
    struct decoder *decoders;
    size_t n_decoders;
};

struct service {
    const struct settings *settings;
    struct budget budget;
    struct pool *pool;
    struct task_threads *codecs;
    struct shm_regions *shm;
    struct gpus *gpus; /* NULL if none is in use */
    char fallback_reason[REASON_BYTES];
    pthread_t watcher;
    bool has_watcher;
    size_t n_runners;
    struct runner *runners;

    pthread_mutex_t lock; /* guards the rest, and each version's queue */
    struct limits limits;
    struct scheduler scheduler;
    struct crew crews[MAX_LANES];
    struct decoding decoding;
    size_t n_loads; /* that the engine is busy with */
    pthread_cond_t alarm_moved;
    uint64_t alarm_ns;
    bool aborted, ending;
    struct error fault; /* ERROR_NONE until only a restart helps */
    void (*on_fault)(void *context, const struct error *cause);
    void *fault_context;
};

/* The functions below need the lock unless they say otherwise. */

/* outcome.c */

/* These two call `done`, and must not have the lock. */
void outcome_deliver(struct request *request);
void outcome_deliver_all(struct list *tickets);
/* Whether the request is still wanted. If not, its reply says why. */
bool outcome_check_wanted(const struct service *service, struct request *request);
/* For messages: the setting that bounds a request's wait, and the one that bounds its queue. */
const char *outcome_name_wait_limit(const struct service *service, const struct request *request,
                                    uint64_t wait_ns);
const char *outcome_name_length_limit(const struct service *service, const struct request *request);
/* Fails tickets that the scheduler dropped. Lets go of the lock meanwhile. */
void outcome_deliver_expired(struct service *service, struct list *tickets);
/* Puts in the reply of a runner's member why its run was stopped. */
void outcome_explain_stop(const struct runner *runner, struct request *request);

/* decoding.c */

/* These three must not have the lock. The third is service_decode's work. */
bool decoding_start(struct service *service, int n_threads, struct error *err);
void decoding_end(struct service *service);
void decoding_submit(struct request *request, uint64_t deadline_ns, uint64_t priority);
/* Fails a request that waits for a thread, and releases the lock. */
void decoding_cancel(struct service *service, struct request *request);
/* Ends those whose time is up. Lets go of the lock meanwhile. */
void decoding_expire(struct service *service, uint64_t now_ns);

/* pipeline.c */

/* Runs a bound request to an ensemble. Must not have the lock. */
void pipeline_start(struct request *request);
/* Ends a locked section after which the pipeline has news. It may call `done`. */
void pipeline_unlock_and_drive(struct pipeline *pipeline);

/* runner.c */

/* Makes a runner for each worker of the scheduler's lanes. Neither needs the lock. */
bool runners_start(struct service *service, struct error *err);
void runners_end(struct service *service);
/* Once the service is ending, waits until all have parked. None wakes again. */
void runners_await_rest(struct service *service);
/* Ends a locked section after which a parked runner may have work. */
void runners_unlock_and_wake(struct service *service);
/* Sends a parked runner to give its memory back. */
void runner_order_trim(struct runner *runner);
/* Ends a runner's hold on a member of its batch. */
void runner_release(struct request *request);

/* watcher.c */

void *watcher_main(void *argument); /* the thread, given the service without its lock */
void watcher_set_alarm(struct service *service, uint64_t at_ns);
/* Looks whether a GPU is lost, which is a fault of the service. */
void watcher_check_gpus(struct service *service);

/* adoption.c */

/* Notes why a version's requests stay apart, or unpadded. The log may be written under the lock. */
void adoption_refuse_merging(struct version *version, bool is_padding, const char *reason);

/* devices.c */

/* Opens the GPUs that --device asks for, and gives each a lane. Does not need the lock. */
bool devices_open(struct service *service, struct error *err);
/* Sets the lanes of a new version's queue, by the rule on devices. Does not need the lock. */
bool devices_choose(struct service *service, struct version *version, struct error *err);
/* Takes a lane from a version if that GPU has refused it since it was loaded. */
void devices_recheck(struct service *service, struct version *version, size_t lane);
/* Fills in where a version runs. */
void devices_describe(const struct service *service, const struct version *version,
                      struct version_status *out);
