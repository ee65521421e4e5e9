#include "daemon/commands/trial_gpu.h"

#include "daemon/commands/report.h"
#include "daemon/repository/model_source.h"
#include "daemon/util/log.h"

static void log_from_gpu(const char *line)
{
    log_line("%s", line);
}

bool trial_gpu_init(struct trial_gpu *trial, const struct settings *settings, const char *path,
                    struct model_options *options, struct error *err)
{
    if (settings->device.choice == DEVICE_CPU)
        return true;
    struct gpus_options wanted = settings_gpus_options(settings);
    wanted.log = log_from_gpu;
    trial->gpus = gpus_open(&wanted, &trial->absence);
    if (!trial->gpus) {
        *err = trial->absence;
        return settings->device.choice == DEVICE_AUTO;
    }
    trial->gpu = trial->gpus->at[0];
    options->gpus = &trial->gpu;
    options->n_gpus = 1;

    SCOPED(model_source) source = {0};
    if (!catalog_find_settings(path, &source.found, err) ||
        !model_source_read_settings(&source, settings, err))
        return false;
    options->precision = source.settings.precision;
    return true;
}

void trial_gpu_clear(struct trial_gpu *trial)
{
    gpus_free(trial->gpus);
}

void trial_gpu_describe(const struct trial_gpu *trial, const struct model *model,
                        struct buffer *out)
{
    if (!trial->gpu) {
        bool has_cause = trial->absence.code != ERROR_NONE;
        buffer_printf(out, "device   cpu%s%s\n", has_cause ? ": " : "",
                      has_cause ? trial->absence.message : "");
        return;
    }
    struct gpu_info info = gpu_info(trial->gpu);
    struct placement placement = model_placement(model, trial->gpu);
    if (placement.refusal) {
        buffer_printf(out, "device   cpu, not %s: %s\n", info.name, placement.refusal->message);
        return;
    }
    buffer_printf(out, "device   %s (%s) in %s, with %s of weights\n", info.name, info.description,
                  precision_name(placement.precision), size_text(placement.device_bytes).text);
    buffer_printf(out, "placed   %zu GPU partition%s; nodes: %zu on the GPU, %zu on the CPU\n",
                  placement.n_partitions, placement.n_partitions == 1 ? "" : "s",
                  placement.n_gpu_nodes, placement.n_cpu_nodes);
}
