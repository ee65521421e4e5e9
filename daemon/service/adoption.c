/* daemon/service/adoption.c: making a new version ready to serve. */
#include <semaphore.h>

#include "base/mem.h"
#include "daemon/model/ensemble.h"
#include "daemon/service/dispatch.h"
#include "daemon/service/rehearsal.h"
#include "daemon/util/log.h"

void adoption_refuse_merging(struct version *version, bool is_padding, const char *reason)
{
    char *kept = is_padding ? version->unpadded_reason : version->unmerged_reason;
    if (kept[0])
        return;
    snprintf(kept, REASON_BYTES, "%.*s", REASON_BYTES - 1, reason);
    log_model(is_padding ? LEVEL_WARNING : LEVEL_INFO, version->name,
              "model '%s': requests %srun apart: %s", version->name,
              is_padding ? "of different lengths " : "", reason);
}

static void post_chore(struct service *service, size_t lane, struct chore *chore)
{
    pthread_mutex_lock(&service->lock);
    list_append(&service->crews[lane].chores, &chore->link);
    runners_unlock_and_wake(service);
}

struct warming {
    struct chore chore;
    struct request *request;
    bool has_run;
    sem_t done;
};

/* The CPU's time is kept, so that no client has to show how much slower than a GPU it is. */
static void learn_cpu_cost(struct service *service, struct request *request)
{
    struct batch batch = {.queue = &request->version->queue, .rows = request->ticket.rows};
    list_init(&batch.tickets);
    list_append(&batch.tickets, &request->ticket.link);
    pthread_mutex_lock(&service->lock);
    batch.idle_workers = service->scheduler.lanes[CPU_LANE].workers - 1;
    if (queue_is_shared(batch.queue))
        scheduler_record(&service->scheduler, &batch, request->times.ns[PHASE_INFER]);
    pthread_mutex_unlock(&service->lock);
}

static void run_warm_up(struct service *service, struct chore *chore, struct execution *execution)
{
    struct warming *warming = CONTAINER_OF(chore, struct warming, chore);
    warming->has_run = batch_run_alone(warming->request, execution);
    if (warming->has_run && !execution->slot)
        learn_cpu_cost(service, warming->request);
    sem_post(&warming->done);
}

/* `warm_up` is NULL for one invented row. It may name files, which no worker should wait for. */
static bool warm(struct service *service, struct version *version, size_t lane,
                 const struct warm_up *warm_up, struct error *err)
{
    OWNED(request) *request = rehearsal_invent(version, warm_up, &service->budget, 1, err);
    if (!request)
        return false;
    struct warming warming = {{.version = version, .run = run_warm_up}, .request = request};
    sem_init(&warming.done, 0, 0);
    post_chore(service, lane, &warming.chore);
    while (sem_wait(&warming.done) != 0)
        continue; /* a signal woke us */
    sem_destroy(&warming.done);
    if (!warming.has_run)
        *err = request->reply.error;
    return warming.has_run;
}

/* Values that we invent may be invalid, so only a sample of config.pbtxt fails the load. */
static bool warm_lane(struct service *service, struct version *version, size_t lane,
                      struct error *err)
{
    const struct model_settings *settings = &version->settings;
    if (settings->n_warm_ups == 0)
        warm(service, version, lane, NULL, err);
    for (size_t i = 0; i < settings->n_warm_ups; i++) {
        const struct warm_up *warm_up = &settings->warm_ups[i];
        bool has_run = true;
        for (int run = 0; has_run && run <= warm_up->repeats; run++)
            has_run = warm(service, version, lane, warm_up, err);
        if (has_run)
            continue;
        if (warm_up->place) {
            error_prefix(err, "%s: model_warmup", warm_up->place);
            if (err->code == ERROR_UNAVAILABLE) /* which would have the caller evict models */
                err->code = ERROR_NO_MEMORY;
            return false;
        }
        log_model(LEVEL_WARNING, version->name, "model '%s': warm-up %zu failed: %s", version->name,
                  i + 1, err->message);
    }
    return true;
}

static void run_trial(struct service *service, struct chore *chore, struct execution *execution)
{
    struct version *version = chore->version;
    struct error reason;
    enum merging verdict = rehearsal_try_merging(version, &service->budget, execution, &reason);
    pthread_mutex_lock(&service->lock);
    version->queue.merging = verdict;
    version->failed_trial = verdict == MERGING_NEVER;
    if (version->failed_trial)
        adoption_refuse_merging(version, false, reason.message);
    pthread_mutex_unlock(&service->lock);
    version_free(version);
    mem_free(chore);
}

static const char *find_obstacle_to_merging(const struct service *service,
                                            const struct version *version)
{
    if (version->info->unmerged_reason || version->settings.max_batch_rows > 1)
        return version->info->unmerged_reason;
    return service->limits.batch_rows == 1 ? "--max-batch-rows is 1"
                                           : "the model's max_batch_rows is 1";
}

/* The trial is about the model, so it spares the GPUs a binding that no request may need. */
static void open_queue(struct service *service, struct version *version)
{
    const struct model_settings *settings = &version->settings;
    struct queue *queue = &version->queue;
    pthread_mutex_lock(&service->lock);
    queue->max_rows = (size_t)settings->max_batch_rows;
    queue->max_length = (size_t)settings->max_queue_length;
    queue->preferred_rows = settings->n_preferred_rows ? (size_t)settings->preferred_rows[0] : 0;
    queue->awaits_full_batches = settings->batch_delay_ns > 0;
    const char *obstacle = find_obstacle_to_merging(service, version);
    if (obstacle) {
        adoption_refuse_merging(version, false, obstacle);
        pthread_mutex_unlock(&service->lock);
        return;
    }

    if (settings->padding.axis && version->info->has_plain_rows)
        queue->padding = MERGING_UNTRIED;
    else if (settings->padding.axis)
        adoption_refuse_merging(version, true, "a model with ragged inputs is not padded");
    struct chore *trial = mem_new(1, sizeof *trial);
    queue->merging = trial ? MERGING_ON_TRIAL : MERGING_UNTRIED;
    if (trial) {
        *trial = (struct chore){.version = version_retain(version), .run = run_trial};
        list_append(&service->crews[CPU_LANE].chores, &trial->link);
    }
    runners_unlock_and_wake(service);
}

/* ERROR_UNAVAILABLE would have the caller make room. */
static bool check_health(struct service *service, struct error *err)
{
    if (service_check_health(service, err))
        return true;
    err->code = ERROR_INTERNAL;
    return false;
}

bool service_adopt(struct service *service, struct version *version, struct error *err)
{
    if (!version->model) { /* an ensemble, whose members are warm */
        version->queue.merging = MERGING_NEVER;
        snprintf(version->unmerged_reason, REASON_BYTES, "%s", version->info->unmerged_reason);
        return check_health(service, err);
    }
    if (!check_health(service, err) || !devices_choose(service, version, err))
        return false;
    for (size_t lane = 0; lane < service->scheduler.n_lanes; lane++)
        if (version->queue.lanes & LANE_BIT(lane) && !warm_lane(service, version, lane, err))
            return false;
    if (!check_health(service, err))
        return false;
    open_queue(service, version);
    return true;
}

void service_rejoin(struct service *service, struct version *version, struct ensemble *ensemble)
{
    pthread_mutex_lock(&service->lock);
    struct ensemble *old = version->ensemble;
    version->ensemble = ensemble;
    version->queue.lanes = 0; /* only for the status, as nothing waits there */
    for (size_t i = 0; i < ensemble->n_steps; i++)
        version->queue.lanes |= ensemble->steps[i].member->queue.lanes;
    pthread_mutex_unlock(&service->lock);
    ensemble_free(old);
}
