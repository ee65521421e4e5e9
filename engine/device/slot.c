/* engine/device/slot.c: a slot's memory and its cache of graphs. */
#include <string.h>

#include "base/clock.h"
#include "engine/device/device.h"

/* An idle slot keeps this much, and so its graphs: a lone request then starts at once. */
enum { KEPT_ARENA_BYTES = 64 << 20, KEPT_PINNED_BYTES = 4 << 20 };

bool slot_init(struct gpu_slot *slot, struct gpu *gpu, struct error *err)
{
    *slot = (struct gpu_slot){.gpu = gpu};
    pthread_mutex_init(&slot->lock, NULL);
    if (!worker_init(&slot->worker, 0, 1, gpu->host_budget))
        return error_no_memory(err);
    slot->queue = gpu->module->queue_new(err);
    return slot->queue != NULL;
}

void slot_clear(struct gpu_slot *slot)
{
    struct error ignored;
    if (gpu_enter(slot->gpu, &ignored)) {
        slot_release(slot);
        slot->gpu->module->queue_free(slot->queue);
    }
    worker_clear(&slot->worker);
    mem_free(slot->tensors);
    pthread_mutex_destroy(&slot->lock);
}

static void drop_graphs(struct gpu_slot *slot)
{
    for (size_t i = 0; i < CACHED_GRAPHS; i++) {
        slot->gpu->module->graph_free(slot->graphs[i].graph);
        slot->graphs[i] = (struct cached_graph){0};
    }
}

static void release_arena(struct gpu_slot *slot)
{
    drop_graphs(slot);
    slot->gpu->module->free(slot->gpu->device, MOVE(slot->arena), slot->arena_bytes);
    slot->arena_bytes = 0;
}

static void release_pinned(struct gpu_slot *slot)
{
    drop_graphs(slot);
    slot->gpu->module->free_pinned(MOVE(slot->pinned));
    budget_refund(slot->gpu->host_budget, slot->pinned_bytes);
    slot->pinned_bytes = 0;
}

void slot_release(struct gpu_slot *slot)
{
    release_arena(slot);
    release_pinned(slot);
    arena_clear(&slot->worker.arena);
}

void gpu_slot_trim(struct gpu_slot *slot)
{
    struct error ignored;
    pthread_mutex_lock(&slot->lock);
    arena_clear(&slot->worker.arena);
    if ((slot->arena_bytes > KEPT_ARENA_BYTES || slot->pinned_bytes > KEPT_PINNED_BYTES) &&
        gpu_enter(slot->gpu, &ignored))
        slot_release(slot);
    pthread_mutex_unlock(&slot->lock);
}

/* Returns whether any had memory to give. */
static bool release_idle_slots(const struct gpu_slot *busy)
{
    bool any = false;
    for (size_t i = 0; i < busy->gpu->n_slots; i++) {
        struct gpu_slot *slot = &busy->gpu->slots[i];
        if (slot == busy || pthread_mutex_trylock(&slot->lock) != 0)
            continue;
        any |= slot->arena != NULL;
        slot_release(slot);
        pthread_mutex_unlock(&slot->lock);
    }
    return any;
}

void *slot_alloc(struct gpu_slot *slot, size_t size_bytes, struct error *err)
{
    struct gpu *gpu = slot->gpu;
    void *memory = gpu->module->alloc(gpu->device, size_bytes, err);
    if (!memory && err->code == ERROR_UNAVAILABLE && !gpu->is_failing && release_idle_slots(slot))
        memory = gpu->module->alloc(gpu->device, size_bytes, err);
    return memory;
}

/* Growing costs the slot its graphs, so it takes half as much again while memory is plentiful. */
static size_t grown_size(size_t old_bytes, size_t needed_bytes, const struct budget *budget)
{
    size_t roomy = MAX(needed_bytes, old_bytes + old_bytes / 2);
    bool is_plentiful = !budget || budget->used_bytes + roomy < budget->limit_bytes / 2;
    return is_plentiful ? roomy : needed_bytes;
}

static bool grow_arena(struct gpu_slot *slot, size_t needed_bytes, struct error *err)
{
    struct gpu *gpu = slot->gpu;
    size_t size_bytes =
        gpu->module->footprint(grown_size(slot->arena_bytes, needed_bytes, &gpu->budget));
    release_arena(slot);
    slot->arena = slot_alloc(slot, size_bytes, err);
    slot->arena_bytes = slot->arena ? size_bytes : 0;
    slot->flag_is_stale = true;
    return slot->arena != NULL;
}

static bool grow_pinned(struct gpu_slot *slot, size_t needed_bytes, struct error *err)
{
    struct gpu *gpu = slot->gpu;
    size_t size_bytes = grown_size(slot->pinned_bytes, needed_bytes, gpu->host_budget);
    release_pinned(slot);
    if (!budget_charge(gpu->host_budget, size_bytes, err))
        return false;
    slot->pinned_bytes = size_bytes;
    slot->pinned = gpu->module->alloc_pinned(size_bytes, err);
    if (slot->pinned)
        return true;
    release_pinned(slot);
    return false;
}

bool slot_reserve(struct gpu_slot *slot, size_t arena_bytes, size_t pinned_bytes, struct error *err)
{
    return (arena_bytes <= slot->arena_bytes || grow_arena(slot, arena_bytes, err)) &&
           (pinned_bytes <= slot->pinned_bytes || grow_pinned(slot, pinned_bytes, err));
}

bool slot_wipe(struct gpu_slot *slot, struct error *err)
{
    if (slot->pinned)
        memset(slot->pinned, 0xff, slot->pinned_bytes);
    if (!slot->arena)
        return true;
    slot_begin(slot);
    bool queued = slot->gpu->module->zero(slot->queue, slot->arena, slot->arena_bytes, err);
    return slot_finish(slot, queued, err);
}

struct tensor *slot_tensors(struct gpu_slot *slot, size_t count, struct error *err)
{
    if (slot->tensors && count <= slot->tensor_capacity)
        return slot->tensors;
    struct tensor *tensors = mem_resize(slot->tensors, count, sizeof *tensors);
    if (!tensors) {
        error_no_memory(err);
        return NULL;
    }
    slot->tensor_capacity = count;
    slot->tensors = tensors;
    return tensors;
}

void slot_begin(struct gpu_slot *slot)
{
    slot->busy_since_ns = clock_now_ns();
}

bool slot_finish(struct gpu_slot *slot, bool was_queued, struct error *err)
{
    struct error later;
    bool is_done = slot->gpu->module->wait(slot->queue, was_queued ? err : &later) && was_queued;
    slot->busy_since_ns = 0;
    return gpu_is_healthy(slot->gpu, 0, err) && is_done;
}

struct cached_graph *slot_graph(struct gpu_slot *slot, uint64_t key, bool *is_new)
{
    struct cached_graph *entry = slot->graphs;
    for (size_t i = 1; i < CACHED_GRAPHS && entry->key != key; i++)
        if (slot->graphs[i].key == key || slot->graphs[i].last_use < entry->last_use)
            entry = &slot->graphs[i];
    *is_new = entry->key != key;
    if (*is_new)
        slot->gpu->module->graph_free(MOVE(entry->graph));
    entry->key = key;
    entry->last_use = ++slot->graph_uses;
    return entry;
}
