/* engine/compiled.h: the inside of a model, for the files of this folder alone. */
#pragma once
#include <pthread.h>

#include "engine/model.h"
#include "engine/passes/rows.h"
#include "engine/passes/tokens.h"
#include "engine/plan/plan.h"

enum { CACHED_BINDINGS = 64 };

struct model {
    struct program *program; /* or else, if it runs in stages: */
    struct routine *routine;
    const struct kernels *kernels;
    size_t max_tensor_bytes;
    struct model_info info;
    struct rows_proof rows;
    struct tokens_proof tokens;

    struct replica *replicas; /* of a whole model, one for each GPU */
    size_t n_replicas;
    struct gpu_program *on_gpu; /* in a replica: the program's share there, if it has one */

    pthread_mutex_t cache_lock;
    struct binding *cache[CACHED_BINDINGS]; /* the most recently used first, then NULLs */
    atomic_size_t *cached_bytes; /* of all the caches of the whole model, which holds it as: */
    atomic_size_t total_cached_bytes;
};

struct binding {
    atomic_size_t references;
    struct model *model;
    struct plan plan;
    struct gpu_plan *on_gpu; /* if the model has a share there; then `plan` has no places */
    struct binding_info info;
    size_t held_bytes; /* about; set when it is cached */
    bool may_trim;     /* a run looks for padding to skip */
};

/* As model_bind. A replica is bound and run only by the worker of a slot on its GPU. */
struct binding *model_bind_for(struct model *model, const struct tensor *inputs,
                               struct worker *worker, struct error *err);

struct step_info step_describe(const struct node *node, const struct tensor *operands,
                               const struct kernels *kernels);

/* Shared by a model and all of its parts. */
struct compilation {
    const struct kernels *kernels;
    size_t max_tensor_bytes;
    unsigned skipped_passes;
    struct allowance allowance;
    struct gpu_target *target;   /* for a replica */
    atomic_size_t *cached_bytes; /* the whole model's, once that exists */
};

enum model_part {
    PART_WHOLE,    /* what users call */
    PART_SUBGRAPH, /* a branch or a body, which is never batched */
    PART_STAGE,    /* a run of nodes that are optimised already */
};

/* Takes the graph, even when it fails. */
struct model *model_compile_part(struct graph *graph, enum model_part part,
                                 struct compilation *compilation, struct error *err);
