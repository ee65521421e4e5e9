#include "daemon/service/service.h"

#include <assert.h>

#include "base/mem.h"
#include "daemon/service/dispatch.h"
#include "daemon/service/likeness.h"

enum { MAX_CODEC_THREADS = 32 };

void service_abort(struct service *service)
{
    pthread_mutex_lock(&service->lock);
    service->aborted = true;
    watcher_set_alarm(service, 0);
    pthread_mutex_unlock(&service->lock);
}

void service_apply_limits(struct service *service, const struct settings *settings)
{
    pthread_mutex_lock(&service->lock);
    service->limits = (struct limits){
        .queue_length = settings->max_queue_length,
        .batch_rows = settings->max_batch_rows,
        .queue_wait_ns = settings->max_queue_wait_ns,
        .execution_ns = settings->max_execution_ns,
    };
    service->budget.limit_bytes = settings->max_request_memory_bytes;
    pthread_mutex_unlock(&service->lock);
}

bool service_check_health(struct service *service, struct error *err)
{
    pthread_mutex_lock(&service->lock);
    watcher_check_gpus(service);
    bool is_well = service->fault.code == ERROR_NONE;
    if (!is_well)
        *err = service->fault;
    pthread_mutex_unlock(&service->lock);
    return is_well;
}

void service_on_fault(struct service *service,
                      void (*notify)(void *context, const struct error *cause), void *context)
{
    pthread_mutex_lock(&service->lock);
    service->on_fault = notify;
    service->fault_context = context;
    pthread_mutex_unlock(&service->lock);
}

bool service_can_cut_rows(struct service *service, const struct version *version)
{
    pthread_mutex_lock(&service->lock);
    bool can_cut = version->info->has_plain_rows && !version->failed_trial;
    pthread_mutex_unlock(&service->lock);
    return can_cut;
}

static const char *explain_merging(const struct version *version)
{
    enum merging merging = version->queue.merging;
    return merging == MERGING_UNTRIED    ? "merging will be tried when two requests wait together"
           : merging == MERGING_ON_TRIAL ? "merging is being tried"
                                         : version->unmerged_reason;
}

static const char *explain_padding(const struct version *version)
{
    enum merging padding = version->queue.padding;
    if (version->settings.padding.axis && version->queue.merging == MERGING_NEVER)
        return version->unmerged_reason;
    return padding == MERGING_UNTRIED || padding == MERGING_ON_TRIAL
               ? "padding is tried when requests of different lengths wait together"
               : version->unpadded_reason;
}

void service_status(struct service *service, struct version *version, struct version_status *out)
{
    pthread_mutex_lock(&service->lock);
    out->waiting_requests = version->queue.length;
    out->running_requests = version->running_requests;
    out->merges = version->queue.merging == MERGING_FREELY;
    out->pads = out->merges && version->queue.padding == MERGING_FREELY;
    snprintf(out->unmerged_reason, REASON_BYTES, "%s", explain_merging(version));
    snprintf(out->unpadded_reason, REASON_BYTES, "%s", explain_padding(version));
    devices_describe(service, version, out);
    pthread_mutex_unlock(&service->lock);

    pthread_mutex_lock(&version->stats_lock);
    out->stats = version->stats;
    pthread_mutex_unlock(&version->stats_lock);
}

const struct settings *service_settings(const struct service *service)
{
    return service->settings;
}

struct budget *service_budget(struct service *service)
{
    return &service->budget;
}

struct task_threads *service_codecs(struct service *service)
{
    return service->codecs;
}

struct shm_regions *service_shm(struct service *service)
{
    return service->shm;
}

static bool start_threads(struct service *service, struct error *err)
{
    /* At least two, so that one huge body does not hold up all the others. */
    int codec_threads = MAX(MIN(service->settings->threads, MAX_CODEC_THREADS), 2);
    /* One more, as a client may hold all but one. */
    service->codecs = task_threads_new(codec_threads + 1, "inferd-codec", err);
    service->has_watcher =
        service->codecs && decoding_start(service, codec_threads, err) &&
        runners_start(service, err) &&
        thread_start(&service->watcher, "inferd-watch", watcher_main, service, err);
    return service->has_watcher;
}

struct service *service_new(const struct settings *settings, struct error *err)
{
    struct service *service = mem_new(1, sizeof *service);
    if (!service) {
        error_no_memory(err);
        return NULL;
    }
    service->settings = settings;
    service->budget.setting = "--max-request-memory";
    service->alarm_ns = NO_DEADLINE;
    pthread_mutex_init(&service->lock, NULL);
    pthread_cond_init(&service->alarm_moved, NULL);
    scheduler_init(&service->scheduler, (size_t)settings->threads, likeness_can_merge);
    service_apply_limits(service, settings);
    service->shm = shm_regions_new(settings->allows_client_shm, err);
    if (service->shm && devices_open(service, err) && start_threads(service, err))
        return service;
    service_free(service);
    return NULL;
}

void service_free(struct service *service)
{
    if (!service)
        return;
    pthread_mutex_lock(&service->lock);
    service->ending = true;
    pthread_cond_signal(&service->alarm_moved);
    runners_await_rest(service);
    pthread_mutex_unlock(&service->lock);
    if (service->has_watcher)
        pthread_join(service->watcher, NULL);
    decoding_end(service);
    /* These free the last versions, and one may still be in the act of waking a runner. */
    task_threads_free(service->codecs);
    runners_end(service);
    gpus_free(service->gpus);
    shm_regions_free(service->shm);
    assert(atomic_load(&service->budget.used_bytes) == 0);
    pthread_cond_destroy(&service->alarm_moved);
    pthread_mutex_destroy(&service->lock);
    mem_free(service);
}
