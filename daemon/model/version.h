/* daemon/model/version.h: one loaded version of a model. Its model never changes, and it lives
 * for as long as the repository or a request refers to it. */
#pragma once
#include "daemon/model/brevity.h"
#include "daemon/model/stats.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/settings/model_settings.h"
#include "daemon/util/port_map.h"
#include "daemon/util/task.h"
#include "engine/model.h"

enum { REASON_BYTES = 512 };

struct version {
    char *name;
    int64_t number;
    char number_text[24];
    struct model *model;           /* NULL for an ensemble */
    const struct model_info *info; /* the engine's; an ensemble's repeats its ports */
    struct ports ports;            /* what clients see: front ends read these, and not the info's */
    struct model_info ensemble_info;
    struct model_settings settings; /* complete before service_adopt, and constant from then on */
    uint64_t load_ns;
    bool settles_for_cpu;            /* see service_adopt */
    struct port_map inputs, outputs; /* of `ports` */
    int64_t first_size;              /* likewise; see ports_first_size */

    pthread_mutex_t stats_lock;
    struct stats stats;

    /* The service's, under its lock. */
    struct ensemble *ensemble; /* if it is one; the loader, which sets it, reads it freely */
    struct queue queue;
    size_t running_requests, undecoded_requests;
    char unmerged_reason[REASON_BYTES], unpadded_reason[REASON_BYTES];
    char gpu_refusal[REASON_BYTES]; /* why a GPU that it was loaded for does not run it */
    atomic_bool is_on_gpu;          /* by the queue's lanes, for those who lack the lock */
    bool failed_trial;
    struct brevity brevity;
    atomic_size_t delivered_bytes; /* the most of late, if only its runs can tell; else 0 */

    atomic_size_t references;
    struct task_threads *disposer;
    struct task disposal;
};

/* Takes the model, even when it fails. Freeing a model takes too long for an event loop, so the
 * last reference hands that to `disposer`. An ensemble has a NULL model, and no ports as yet. */
struct version *version_new(const char *name, int64_t number, struct model *model,
                            struct task_threads *disposer, struct error *err);
/* Takes on the ports of `settings`, if they have any. Call it once those are complete. */
bool version_apply_settings(struct version *version, struct error *err);
struct version *version_retain(struct version *version);
/* Drops a reference. */
void version_free(struct version *version);
DEFINE_OWNED(version);
/* Frees it at once, on this thread, if the caller has the only reference and none can be added. */
bool version_free_if_unused(struct version *version);

/* Adds a run to its statistics. */
void version_count_run(struct version *version, size_t rows, const struct run_times *times,
                       bool used_gpu);

/* The label of a class in one of the model's outputs, or NULL. */
const char *version_label(const struct version *version, size_t output, size_t index);

/* The model's format, as the Open Inference Protocol names it. */
const char *version_platform(const struct version *version);

static inline struct version *version_of_batch(const struct batch *batch)
{
    return CONTAINER_OF(batch->queue, struct version, queue);
}
