/* engine/gpu.h: GPUs, and running models on them.
 *
 * A model that is loaded with GPUs in its options is still a whole CPU model, with the same ports
 * and bindings. Beside that it has a replica on each GPU that could take it. */
#pragma once
#include "engine/model.h"

enum { MAX_GPUS = 16, GPU_SLOTS = 3, EVERY_GPU = -1 };

struct gpus_options {
    const char *module_path;       /* NULL looks in the build tree, then where it is installed */
    int ordinal;                   /* of the one GPU to use, or EVERY_GPU */
    size_t budget_bytes;           /* for each GPU; 0 means 90% of what is free on it */
    const char *budget_setting;    /* what a refusal tells the user to raise */
    struct budget *host_budget;    /* for pinned memory and work on the CPU; may be NULL */
    void (*log)(const char *line); /* optional; any thread may call it */
};

struct gpu;
struct gpus {
    size_t count; /* at least 1 */
    struct gpu *at[MAX_GPUS];
};

/* Fails with the cause: no module, one of another build, no driver, an old one, or no such GPU. */
struct gpus *gpus_open(const struct gpus_options *options, struct error *err);
/* Free their models first. The module stays loaded. */
void gpus_free(struct gpus *gpus);
DEFINE_OWNED(gpus);

struct gpu_info {
    int ordinal;
    const char *name;        /* "cuda:0" */
    const char *description; /* "NVIDIA H100 80GB HBM3, sm_90" */
    size_t total_bytes, budget_bytes, used_bytes;
};
struct gpu_info gpu_info(const struct gpu *gpu);

/* False, with the cause, once the GPU is lost to this process: an error has poisoned its context,
 * or a run or a load has now waited on it for over `hang_ns` (0 for no limit). From then on every
 * run on it fails with ERROR_UNAVAILABLE, and a hung one may never return, so exit without joining
 * its thread. It never blocks: call it from a timer, and after a failed run. */
bool gpu_is_healthy(struct gpu *gpu, uint64_t hang_ns, struct error *err);

struct placement {
    /* Why the model does not run on this GPU, or NULL if it does. ERROR_UNSUPPORTED: none of it
     * gains from a GPU, and it belongs on the CPU. ERROR_TOO_LARGE or ERROR_UNAVAILABLE: it does
     * not fit the budget, ever or now. ERROR_INTERNAL: its results differ from the CPU's. */
    const struct error *refusal;
    enum precision precision;
    size_t n_partitions; /* stretches of work on the GPU, with the CPU's between them */
    size_t n_gpu_nodes, n_cpu_nodes;
    size_t device_bytes; /* what freeing the model gives back */
};
/* A model loads even if a GPU refuses it, so look here afterwards. A model that could not be
 * compared at load is compared on its first run, and may be refused from then on. */
struct placement model_placement(const struct model *model, const struct gpu *gpu);
/* Appends the graph that runs there, with each node's device. */
void model_print_placement(const struct model *model, const struct gpu *gpu, struct buffer *out);

/* A stream with its own arena, pinned memory and CUDA graphs, which serves every model. Give each
 * of a GPU's GPU_SLOTS a thread: one slot's copies then overlap another's kernels. */
struct gpu_slot;
struct gpu_slot *gpu_slot(struct gpu *gpu, size_t index);
/* Gives back its memory. For a slot that has been idle for some seconds. */
void gpu_slot_trim(struct gpu_slot *slot);

/* As binding_run, for the same bindings, and returns when the results are there. The calling thread
 * runs the CPU's partitions, or all of the model if the GPU has refused it or these shapes;
 * `*used_gpu` tells. A stop takes effect between partitions. Lack of GPU memory gives
 * ERROR_UNAVAILABLE or ERROR_TOO_LARGE, and harms nothing else. */
bool binding_run_on_gpu(const struct binding *binding, struct gpu_slot *slot, const struct run *run,
                        bool *used_gpu, struct error *err);

/* The same, but it waits after each step, and tells `note` how long that took with its launch. */
bool binding_time_on_gpu(const struct binding *binding, struct gpu_slot *slot,
                         const struct run *run,
                         void (*note)(void *context, const struct step_info *step, uint64_t ns),
                         void *context, struct error *err);
