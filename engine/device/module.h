/* engine/device/module.h: the table through which the engine drives the CUDA module. */
#pragma once
#include "engine/device/op.h"

/* The module's only symbol, a `const struct cuda_module *(void)`. */
#define CUDA_MODULE_ENTRY "inferd_cuda_module_v1"

/* What the module may ask of the engine, from any thread, on behalf of one GPU. */
struct cuda_hooks {
    void *owner;
    bool (*charge)(void *owner, size_t size_bytes, struct error *err);
    void (*refund)(void *owner, size_t size_bytes);
    void (*poison)(void *owner, const char *cause);
    void (*log)(void *owner, const char *line);
};

struct cuda_memory {
    size_t free_bytes, total_bytes;
};

/* A stream, and the event on which its thread waits. */
struct cuda_queue;
struct cuda_graph;

struct cuda_module {
    /* The two sides share structs, so they must be of one build. This member stays the first. */
    const char *build;

    bool (*count_devices)(int *count, struct error *err);
    struct cuda_device *(*open)(int ordinal, const struct cuda_hooks *hooks,
                                struct cuda_memory *memory, struct error *err);
    void (*close)(struct cuda_device *device);
    /* The first operator that runs the node, or NULL. It needs no current device. */
    const struct cuda_op *(*find_op)(const struct cuda_node *node);

    /* Makes the device the calling thread's own. All that follows needs that. */
    bool (*enter)(const struct cuda_device *device, struct error *err);
    /* Device memory is charged through the hooks. Lack of it is ERROR_UNAVAILABLE. */
    void *(*alloc)(const struct cuda_device *device, size_t size_bytes, struct error *err);
    void (*free)(const struct cuda_device *device, void *memory, size_t size_bytes);
    size_t (*footprint)(size_t size_bytes); /* what such an allocation is charged */
    void *(*alloc_pinned)(size_t size_bytes, struct error *err);
    void (*free_pinned)(void *memory);

    struct cuda_queue *(*queue_new)(struct error *err);
    void (*queue_free)(struct cuda_queue *queue);
    struct CUstream_st *(*stream)(struct cuda_queue *queue);
    /* These queue work. Host memory must be pinned. */
    bool (*upload)(struct cuda_queue *queue, void *to, const void *from, size_t size_bytes,
                   struct error *err);
    bool (*download)(struct cuda_queue *queue, void *to, const void *from, size_t size_bytes,
                     struct error *err);
    bool (*zero)(struct cuda_queue *queue, void *memory, size_t size_bytes, struct error *err);
    /* Between f32 and f16. Finite numbers saturate. */
    bool (*convert)(struct cuda_queue *queue, const struct tensor *to, const struct tensor *from,
                    struct error *err);
    bool (*launch)(const struct cuda_op *op, const struct cuda_step *step, struct error *err);
    bool (*wait)(struct cuda_queue *queue, struct error *err);

    /* Records what `enqueue` queues, without running it. */
    struct cuda_graph *(*capture)(struct cuda_queue *queue,
                                  bool (*enqueue)(void *context, struct error *err), void *context,
                                  struct error *err);
    bool (*replay)(struct cuda_queue *queue, struct cuda_graph *graph, struct error *err);
    void (*graph_free)(struct cuda_graph *graph);
};
