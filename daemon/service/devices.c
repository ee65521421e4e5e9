/* daemon/service/devices.c: which GPUs the daemon uses, and which devices run each version. */
#include <string.h>

#include "daemon/service/dispatch.h"
#include "daemon/util/log.h"

_Static_assert(MAX_LANES == 1 + MAX_GPUS, "each GPU has a lane");

static void log_from_engine(const char *line)
{
    log_warning("%s", line);
}

static unsigned breed_of(const struct gpus *gpus, size_t index)
{
    const char *description = gpu_info(gpus->at[index]).description;
    unsigned first = 0;
    while (strcmp(gpu_info(gpus->at[first]).description, description) != 0)
        first++;
    return first;
}

bool devices_open(struct service *service, struct error *err)
{
    const struct settings *settings = service->settings;
    if (settings->device.choice == DEVICE_CPU)
        return true;
    struct gpus_options options = settings_gpus_options(settings);
    options.host_budget = &service->budget;
    options.log = log_from_engine;
    service->gpus = gpus_open(&options, err);
    if (!service->gpus && settings->device.choice == DEVICE_CUDA) {
        error_prefix(err, "--device cuda");
        return false;
    }
    if (!service->gpus) {
        snprintf(service->fallback_reason, REASON_BYTES, "%.*s", REASON_BYTES - 1, err->message);
        log_line("using no GPU: %s", err->message);
        return true;
    }
    for (size_t i = 0; i < service->gpus->count; i++) {
        struct gpu_info info = gpu_info(service->gpus->at[i]);
        service->crews[service->scheduler.n_lanes].gpu = service->gpus->at[i];
        scheduler_add_gpu(&service->scheduler, GPU_SLOTS, breed_of(service->gpus, i));
        log_line("computing on %s (%s) with a budget of %zu MiB", info.name, info.description,
                 info.budget_bytes >> 20);
    }
    return true;
}

/* The lanes from `first` up to `end`. */
struct lane_range {
    size_t first, end;
};

static struct lane_range wanted_gpus(const struct service *service,
                                     const struct model_settings *settings)
{
    struct lane_range all = {CPU_LANE + 1, service->scheduler.n_lanes},
                      none = {all.first, all.first};
    if (settings->device == DEVICE_CPU)
        return none;
    if (settings->gpu < 0)
        return all;
    for (size_t lane = all.first; lane < all.end; lane++)
        if (gpu_info(service->crews[lane].gpu).ordinal == settings->gpu)
            return (struct lane_range){lane, lane + 1};
    return settings->device == DEVICE_AUTO ? all : none;
}

static bool refuse_device(const struct service *service, const struct model_settings *settings,
                          struct error *err)
{
    if (service->gpus)
        return error_set(err, ERROR_UNSUPPORTED,
                         "its device is cuda:%d, which is absent or left out by --device",
                         settings->gpu);
    return error_set(err, ERROR_UNSUPPORTED, "its device is cuda, but no GPU is in use: %s",
                     service->fallback_reason[0] ? service->fallback_reason : "--device is cpu");
}

bool service_begin_load(struct service *service, const struct model_settings *settings,
                        struct model_options *options, struct error *err)
{
    struct lane_range wanted = wanted_gpus(service, settings);
    options->n_gpus = wanted.end - wanted.first;
    options->gpus = options->n_gpus ? &service->gpus->at[wanted.first - 1] : NULL;
    options->precision = settings->precision;
    if (settings->device == DEVICE_CUDA && !options->n_gpus)
        return refuse_device(service, settings, err);
    pthread_mutex_lock(&service->lock);
    if (service->gpus && service->n_loads++ == 0)
        watcher_set_alarm(service, 0);
    pthread_mutex_unlock(&service->lock);
    return true;
}

void service_end_load(struct service *service)
{
    pthread_mutex_lock(&service->lock);
    service->n_loads -= service->gpus != NULL;
    watcher_check_gpus(service);
    pthread_mutex_unlock(&service->lock);
}

static void note_refusal(struct version *version, const struct gpu *gpu,
                         const struct error *refusal)
{
    const char *name = gpu_info(gpu).name;
    log_model(refusal->code == ERROR_UNSUPPORTED ? LEVEL_INFO : LEVEL_WARNING, version->name,
              "model '%s' does not run on %s: %s", version->name, name, refusal->message);
    snprintf(version->gpu_refusal, REASON_BYTES, "%.16s: %.*s", name, REASON_BYTES - 20,
             refusal->message);
}

static bool demands_gpu(const struct service *service, const struct version *version)
{
    return version->settings.device == DEVICE_CUDA ||
           service->settings->device.choice == DEVICE_CUDA;
}

static bool may_run_on_cpu(const struct service *service, const struct version *version,
                           const struct error *refusal)
{
    if (refusal->code == ERROR_UNSUPPORTED)
        return true;
    return !demands_gpu(service, version) &&
           (refusal->code != ERROR_UNAVAILABLE || version->settles_for_cpu);
}

static void set_lanes(struct version *version, unsigned lanes)
{
    version->queue.lanes = lanes;
    version->is_on_gpu = lanes != LANE_BIT(CPU_LANE);
}

bool devices_choose(struct service *service, struct version *version, struct error *err)
{
    struct lane_range wanted = wanted_gpus(service, &version->settings);
    const struct error *obstacle = NULL;
    unsigned lanes = 0;
    for (size_t lane = wanted.first; lane < wanted.end; lane++) {
        const struct gpu *gpu = service->crews[lane].gpu;
        const struct error *refusal = model_placement(version->model, gpu).refusal;
        if (!refusal) {
            lanes |= LANE_BIT(lane);
            continue;
        }
        note_refusal(version, gpu, refusal);
        if (!may_run_on_cpu(service, version, refusal))
            obstacle = refusal;
    }
    if (!lanes && obstacle)
        return error_set(err, obstacle->code, "%s", version->gpu_refusal);
    /* At a lower precision, an answer would depend on which device was free. */
    bool is_exact = version->settings.precision == PRECISION_FP32;
    if (!lanes || (is_exact && !demands_gpu(service, version)))
        lanes |= LANE_BIT(CPU_LANE);
    set_lanes(version, lanes);
    return true;
}

void devices_recheck(struct service *service, struct version *version, size_t lane)
{
    const struct gpu *gpu = service->crews[lane].gpu;
    const struct error *refusal = model_placement(version->model, gpu).refusal;
    if (!refusal || !(version->queue.lanes & LANE_BIT(lane)))
        return;
    note_refusal(version, gpu, refusal);
    unsigned others = version->queue.lanes & ~LANE_BIT(lane);
    set_lanes(version, others ? others : LANE_BIT(CPU_LANE));
}

static const char *lane_id(const struct service *service, size_t lane)
{
    return lane == CPU_LANE ? "cpu" : gpu_info(service->crews[lane].gpu).name;
}

void devices_describe(const struct service *service, const struct version *version,
                      struct version_status *out)
{
    out->n_devices = out->device_bytes = 0;
    for (size_t lane = 0; lane < service->scheduler.n_lanes; lane++)
        if (version->queue.lanes & LANE_BIT(lane))
            out->devices[out->n_devices++] = lane_id(service, lane);
    struct lane_range wanted = wanted_gpus(service, &version->settings);
    for (size_t lane = wanted.first; version->model && lane < wanted.end; lane++)
        out->device_bytes += model_placement(version->model, service->crews[lane].gpu).device_bytes;
    memcpy(out->gpu_refusal, version->gpu_refusal, REASON_BYTES);
}

static void describe_device(const struct service *service, size_t index, struct device_status *out)
{
    const struct lane *lane = &service->scheduler.lanes[index];
    *out = (struct device_status){
        .workers = lane->workers, .busy_workers = lane->busy, .busy_ns = lane->busy_ns};
    snprintf(out->id, sizeof out->id, "%s", lane_id(service, index));
    if (index == CPU_LANE) {
        snprintf(out->name, sizeof out->name, "%s kernels",
                 kernel_family_name(kernel_family_resolve(service->settings->kernels)));
        out->used_bytes = service->budget.used_bytes;
        out->limit_bytes = service->budget.limit_bytes;
        return;
    }
    struct gpu_info info = gpu_info(service->crews[index].gpu);
    snprintf(out->name, sizeof out->name, "%s", info.description);
    out->used_bytes = info.used_bytes;
    out->limit_bytes = info.budget_bytes;
    out->total_bytes = info.total_bytes;
}

void service_devices(struct service *service, struct devices_status *out)
{
    pthread_mutex_lock(&service->lock);
    out->count = service->scheduler.n_lanes;
    for (size_t lane = 0; lane < out->count; lane++)
        describe_device(service, lane, &out->devices[lane]);
    pthread_mutex_unlock(&service->lock);
    memcpy(out->fallback_reason, service->fallback_reason, REASON_BYTES);
}
