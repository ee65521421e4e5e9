#include "daemon/service.h"

#include <assert.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/dispatch.h"

enum { MAX_CODEC_THREADS = 32 };

void service_abort(struct service *service)
{
    pthread_mutex_lock(&service->lock);
    service->aborted = true;
    watcher_enforce(service, NO_DEADLINE);
    pthread_mutex_unlock(&service->lock);
}

void service_apply_limits(struct service *service, const struct settings *settings)
{
    pthread_mutex_lock(&service->lock);
    service->limits = (struct limits){
        .queue_length = (size_t)settings->max_queue_length,
        .batch_rows = (size_t)settings->max_batch_rows,
        .queue_wait_ns = settings->max_queue_wait_ns,
        .execution_ns = settings->max_execution_ns,
    };
    service->scheduler.max_batch_rows = service->limits.batch_rows;
    service->budget.limit_bytes = settings->max_request_memory_bytes;
    pthread_mutex_unlock(&service->lock);
}

bool service_check_health(struct service *service, struct error *err)
{
    pthread_mutex_lock(&service->lock);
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

void service_devices(struct service *service, struct devices_status *out)
{
    *out = (struct devices_status){.count = 1};
    struct device_status *cpu = &out->devices[0];
    *cpu = (struct device_status){
        .id = "cpu",
        .workers = (size_t)service->settings->threads,
        .used_bytes = service->budget.used_bytes,
        .limit_bytes = service->budget.limit_bytes,
    };
    snprintf(cpu->name, sizeof cpu->name, "%s kernels",
             kernel_family_name(kernel_family_resolve(service->settings->kernels)));
}

bool service_can_cut_rows(struct service *service, const struct version *version)
{
    pthread_mutex_lock(&service->lock);
    bool can_cut = version->info->has_plain_rows && !version->failed_trial;
    pthread_mutex_unlock(&service->lock);
    return can_cut;
}

void service_status(struct service *service, struct version *version, struct version_status *out)
{
    pthread_mutex_lock(&service->lock);
    enum merging merging = version->queue.merging;
    out->waiting_requests = version->queue.length;
    out->running_requests = version->running_requests;
    out->merges = merging == MERGING_FREELY;
    snprintf(out->unmerged_reason, REASON_BYTES, "%s",
             merging == MERGING_UNTRIED    ? "merging will be tried when two requests wait together"
             : merging == MERGING_ON_TRIAL ? "merging is being tried"
                                           : version->unmerged_reason);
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

static bool can_merge(const struct ticket *a, const struct ticket *b)
{
    return binding_can_merge(request_of_ticket(a)->binding, request_of_ticket(b)->binding);
}

static void init_state(struct service *service, const struct settings *settings)
{
    service->settings = settings;
    service->budget.setting = "--max-request-memory";
    pthread_mutex_init(&service->lock, NULL);
    scheduler_init(&service->scheduler, (size_t)settings->max_batch_rows, can_merge);
    service_apply_limits(service, settings);
    list_init(&service->chores);
    list_init(&service->parked);
    for (int i = 0; i < settings->threads; i++) {
        struct runner *runner = &service->runners[i];
        runner->job.run = runner_main;
        runner->service = service;
        runner->stop_at_ns = NO_DEADLINE;
        list_append(&service->parked, &runner->link);
    }

    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&service->alarm_moved, &attributes);
    pthread_condattr_destroy(&attributes);
    service->alarm_ns = NO_DEADLINE;
}

struct service *service_new(const struct settings *settings, struct error *err)
{
    if (settings->device.choice == DEVICE_CUDA) {
        error_record(err, ERROR_UNSUPPORTED, "--device: this build has no CUDA back end");
        return NULL;
    }
    struct service *service =
        mem_new(1, sizeof *service + (size_t)settings->threads * sizeof(struct runner));
    if (!service) {
        error_no_memory(err);
        return NULL;
    }
    init_state(service, settings);
    /* At least two, so that one huge body does not hold up all the others. */
    int codec_threads = MAX(MIN(settings->threads, MAX_CODEC_THREADS), 2);
    service->codecs = task_threads_new(codec_threads, "inferd-codec", err);
    service->pool = service->codecs ? pool_new(settings->threads, &service->budget, err) : NULL;
    service->has_watcher = service->pool && thread_start(&service->watcher, "inferd-watch",
                                                         watcher_main, service, err);
    if (service->has_watcher)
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
    pthread_mutex_unlock(&service->lock);
    if (service->has_watcher)
        pthread_join(service->watcher, NULL);
    pool_free(service->pool);
    task_threads_free(service->codecs);
    assert(atomic_load(&service->budget.used_bytes) == 0);
    pthread_cond_destroy(&service->alarm_moved);
    pthread_mutex_destroy(&service->lock);
    mem_free(service);
}
