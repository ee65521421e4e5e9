#include "daemon/model/version.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/model/ensemble.h"

static bool show_ports(struct version *version, struct ports ports, struct error *err)
{
    version->ports = ports;
    version->first_size = ports_first_size(&ports);
    port_map_clear(&version->inputs);
    port_map_clear(&version->outputs);
    return port_map_init(&version->inputs, ports.inputs, ports.n_inputs, err) &&
           port_map_init(&version->outputs, ports.outputs, ports.n_outputs, err);
}

struct version *version_new(const char *name, int64_t number, struct model *model,
                            struct task_threads *disposer, struct error *err)
{
    OWNED(version) *version = mem_new(1, sizeof *version);
    if (!version) {
        model_free(model);
        error_no_memory(err);
        return NULL;
    }
    version->name = mem_strdup(name);
    version->number = number;
    snprintf(version->number_text, sizeof version->number_text, "%" PRId64, number);
    version->model = model;
    version->ensemble_info = (struct model_info){
        .format = "ensemble",
        .unmerged_reason = "each step of an ensemble merges in its own model's queue",
    };
    version->info = model ? model_info(model) : &version->ensemble_info;
    model_settings_init(&version->settings, NULL);
    version->references = 1;
    version->disposer = disposer;
    pthread_mutex_init(&version->stats_lock, NULL);
    version->stats.load_ms = clock_epoch_ms();
    queue_init(&version->queue);
    if (!version->name || !show_ports(version, ports_of_model(version->info), err)) {
        error_no_memory(err);
        return NULL;
    }
    return MOVE(version);
}

bool version_apply_settings(struct version *version, struct error *err)
{
    const struct ports *ports = &version->settings.ports;
    if (!version->model) {
        version->ensemble_info.inputs = ports->inputs;
        version->ensemble_info.n_inputs = ports->n_inputs;
        version->ensemble_info.outputs = ports->outputs;
        version->ensemble_info.n_outputs = ports->n_outputs;
    }
    return !ports->input_terms || show_ports(version, *ports, err);
}

struct version *version_retain(struct version *version)
{
    atomic_fetch_add(&version->references, 1);
    return version;
}

static void dispose(struct task *task)
{
    struct version *version = CONTAINER_OF(task, struct version, disposal);
    port_map_clear(&version->inputs);
    port_map_clear(&version->outputs);
    model_free(version->model);
    ensemble_free(version->ensemble);
    model_settings_clear(&version->settings);
    pthread_mutex_destroy(&version->stats_lock);
    mem_free(version->name);
    mem_free(version);
}

void version_free(struct version *version)
{
    if (version && atomic_fetch_sub(&version->references, 1) == 1)
        task_threads_post(version->disposer, &version->disposal, dispose);
}

bool version_free_if_unused(struct version *version)
{
    if (atomic_load(&version->references) != 1)
        return false;
    dispose(&version->disposal);
    return true;
}

void version_count_run(struct version *version, size_t rows, const struct run_times *times,
                       bool used_gpu)
{
    pthread_mutex_lock(&version->stats_lock);
    stats_add_run(&version->stats, rows, times);
    version->stats.device_runs += used_gpu;
    pthread_mutex_unlock(&version->stats_lock);
}

const char *version_label(const struct version *version, size_t output, size_t index)
{
    const struct labels *labels = version->settings.labels;
    return labels ? labels_get(&labels[output], index) : NULL;
}

const char *version_platform(const struct version *version)
{
    if (!version->model)
        return "ensemble";
    if (version->settings.platform)
        return version->settings.platform;
    return strcmp(version->info->format, "onnx") == 0 ? "onnx_onnxv1" : "tensorflow_lite";
}
