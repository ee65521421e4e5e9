/* engine/device/device.h: the inside of a GPU and of its slots. */
#pragma once
#include <pthread.h>

#include "engine/cpu/worker.h"
#include "engine/device/module.h"
#include "engine/gpu.h"

enum {
    DEVICE_ALIGNMENT = 256,
    /* A slot's arena and its pinned memory both begin with the kernels' fault flag. */
    FAULT_FLAG_BYTES = DEVICE_ALIGNMENT,
    CACHED_GRAPHS = 256,
};

struct cached_graph {
    uint64_t key;             /* 0 if the entry is free */
    struct cuda_graph *graph; /* NULL if its capture failed */
    uint64_t last_use;
};

struct step_watcher;

struct gpu_slot {
    struct worker worker; /* for the CPU's share of a run */
    struct gpu *gpu;
    _Atomic uint64_t busy_since_ns; /* or 0 while the GPU is not being waited for */

    pthread_mutex_t lock; /* held for a whole run; it guards the rest */
    struct cuda_queue *queue;
    char *arena, *pinned;
    size_t arena_bytes, pinned_bytes;
    bool flag_is_stale; /* the arena's may not be zero */
    struct tensor *tensors;
    size_t tensor_capacity;
    /* Addresses are baked into these, so they go whenever the memory does. */
    struct cached_graph graphs[CACHED_GRAPHS];
    uint64_t graph_uses;

    struct step_watcher *watcher; /* optional */
    bool has_launched;            /* set by runs, for their caller to clear */
};

struct gpu {
    struct gpu_slot slots[GPU_SLOTS + 1]; /* the last is for loading models */
    size_t n_slots;
    const struct cuda_module *module;
    struct cuda_device *device;
    char name[24], description[280];
    size_t total_bytes;
    struct budget budget, *host_budget;
    void (*log)(const char *line);
    bool uses_graphs;

    atomic_bool is_failing, is_lost; /* the first to set the one writes the cause, then the other */
    char cause[512];
};

PRINTF_LIKE(2) void gpu_log(const struct gpu *gpu, const char *format, ...);
/* Makes it the calling thread's device, unless it is lost. */
bool gpu_enter(struct gpu *gpu, struct error *err);

static inline struct gpu_slot *gpu_loading_slot(struct gpu *gpu)
{
    return &gpu->slots[GPU_SLOTS];
}

/* Only for a worker that is a slot's. */
static inline struct gpu_slot *slot_of_worker(struct worker *worker)
{
    return CONTAINER_OF(worker, struct gpu_slot, worker);
}

/* On failure the slot still needs clearing. */
bool slot_init(struct gpu_slot *slot, struct gpu *gpu, struct error *err);
void slot_clear(struct gpu_slot *slot);

/* The rest need the slot's lock, and its GPU entered. */

/* Device memory. If there is too little, idle slots give up theirs. */
void *slot_alloc(struct gpu_slot *slot, size_t size_bytes, struct error *err);
/* Makes the arena and the pinned memory at least that large. Their contents may be lost. */
bool slot_reserve(struct gpu_slot *slot, size_t arena_bytes, size_t pinned_bytes,
                  struct error *err);
void slot_release(struct gpu_slot *slot);
/* Overwrites what the last run left in the arena and the pinned memory. Graphs stay valid. */
bool slot_wipe(struct gpu_slot *slot, struct error *err);
/* Room for that many tensors, until the next call. */
struct tensor *slot_tensors(struct gpu_slot *slot, size_t count, struct error *err);

/* Bracket whatever may block on the GPU, so that a hang shows. */
void slot_begin(struct gpu_slot *slot);
/* Waits for the queue even if queuing failed, as the memory is about to be reused. */
bool slot_finish(struct gpu_slot *slot, bool was_queued, struct error *err);

/* The entry with that key. If `*is_new`, it has just replaced the least recently used one. */
struct cached_graph *slot_graph(struct gpu_slot *slot, uint64_t key, bool *is_new);
