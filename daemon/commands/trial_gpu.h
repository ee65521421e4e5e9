/* daemon/commands/trial_gpu.h: the GPU on which --inspect and --profile load a model. */
#pragma once
#include "daemon/settings/settings.h"
#include "engine/gpu.h"

struct trial_gpu {
    struct gpus *gpus;
    struct gpu *gpu;      /* the first of them, or NULL */
    struct error absence; /* why there is none, unless the settings ask for the CPU */
};

/* Opens what --device names, and adds it to the options with the precision in the settings of the
 * model at `path`. Without a GPU, only `cuda` fails. Clear this after freeing the model. */
bool trial_gpu_init(struct trial_gpu *trial, const struct settings *settings, const char *path,
                    struct model_options *options, struct error *err);
void trial_gpu_clear(struct trial_gpu *trial);

/* Appends a report's "device" line. */
void trial_gpu_describe(const struct trial_gpu *trial, const struct model *model,
                        struct buffer *out);
