/* daemon/service/service.h: the one way to inference. Behind it are the queues, the workers, and
 * the limits, deadlines and statistics that every transport shares. Any thread may call. */
#pragma once
#include "daemon/service/request_course.h"
#include "daemon/settings/settings.h"

struct service;

/* Borrows the settings. */
struct service *service_new(const struct settings *settings, struct error *err);
/* Free every request and version first. */
void service_free(struct service *service);

const struct settings *service_settings(const struct service *service);
/* Front ends charge their buffers here. */
struct budget *service_budget(struct service *service);
/* Threads for work that is too long for an event loop, and that must not wait behind a model. */
struct task_threads *service_codecs(struct service *service);
struct shm_regions *service_shm(struct service *service);

/* Takes over --max-execution-time and --max-request-memory, for the runs and requests that are yet
 * to begin. Keeps no pointer. The limits of a queue are among its version's settings. */
void service_apply_limits(struct service *service, const struct settings *settings);

/* Completes the options of a model's load with its GPUs and precision, or fails if its settings
 * name a device that is not there. On success, call service_end_load when the engine has returned:
 * until then the GPUs are watched for a hang. */
bool service_begin_load(struct service *service, const struct model_settings *settings,
                        struct model_options *options, struct error *err);
void service_end_load(struct service *service);

/* Chooses a new version's devices, warms it and waits for that; then finds out, meanwhile serving
 * it, whether its requests may merge. A version that fails must not be served. ERROR_UNAVAILABLE
 * means that no GPU's budget has room for it now, so load it again after unloading another. Where
 * none can go, set the version's `settles_for_cpu`, and `auto` will serve it there. */
bool service_adopt(struct service *service, struct version *version, struct error *err);

/* Gives an ensemble's version its steps, before service_adopt and whenever a member has been
 * replaced. Takes the reference. */
void service_rejoin(struct service *service, struct version *version, struct ensemble *ensemble);

/* What a front end knows of a request before its tensors have arrived. */
struct applicant {
    uint64_t client; /* requests of one client share a turn */
    struct feed feed;
    uint64_t priority;   /* as in a request */
    bool hides_priority; /* it will come with the tensors */
};

/* Admits a request, or says why not. A full queue has room for one that will replace another: of
 * its feed, less urgent, or of a client that floods it. */
struct request *service_open(struct service *service, struct version *version,
                             const struct applicant *applicant, struct error *err);
/* How much memory the calls of one connection may hold before its next must wait. */
size_t service_connection_share(const struct service *service);
/* Calls the request's `done` exactly once: on any thread, and maybe before it returns. */
void service_submit(struct request *request);
/* For a caller that needs the tensors before it submits: decodes the images of a request for which
 * photo_is_pending, and calls `then` likewise. A fault is in the reply, and is not yet counted. */
void service_decode(struct request *request, void (*then)(struct request *request));
/* Hastens `done`, whether the request is still being filled, waits or runs. */
void service_cancel(struct request *request);

/* Whether a request to this version may be answered in pieces, cut along axis 0 of every input. */
bool service_can_cut_rows(struct service *service, const struct version *version);

struct version_status {
    struct stats stats;
    size_t waiting_requests, running_requests;
    size_t n_devices;
    const char *devices[MAX_LANES]; /* the ids of those that run it */
    size_t device_bytes;            /* on all GPUs together */
    char gpu_refusal[REASON_BYTES]; /* why a GPU does not run it; else empty */
    bool merges, pads;
    char unmerged_reason[REASON_BYTES];
    char unpadded_reason[REASON_BYTES]; /* empty too if its settings ask for no padding */
};
void service_status(struct service *service, struct version *version, struct version_status *out);

struct devices_status {
    size_t count;
    struct device_status {
        char id[16];    /* "cpu", which comes first, or "cuda:N" */
        char name[256]; /* the GPU's product name, or the CPU's kernel family */
        size_t workers, busy_workers;
        uint64_t busy_ns;               /* summed over its workers */
        size_t used_bytes, limit_bytes; /* of its budget, which for the CPU is the requests' */
        size_t total_bytes;             /* what a GPU has; 0 for the CPU */
    } devices[MAX_LANES];
    char fallback_reason[REASON_BYTES]; /* why --device auto uses no GPU; else empty */
};
void service_devices(struct service *service, struct devices_status *out);

/* Fails once only a restart can help: a GPU is poisoned, or a run cannot be stopped. Any other run
 * ends by --max-execution-time, so while this succeeds the workers make progress. It is cheap, and
 * would block only on a deadlock, which a watchdog should see. */
bool service_check_health(struct service *service, struct error *err);
/* Has `notify` called once, on any thread, when that happens. Every request has then failed or is
 * about to. Threads may be stuck for good, so once the replies are out the process must end at
 * once, without service_free. Call this before a model is loaded. */
void service_on_fault(struct service *service,
                      void (*notify)(void *context, const struct error *cause), void *context);

/* Fails every request that waits, runs or is yet to be submitted. */
void service_abort(struct service *service);
