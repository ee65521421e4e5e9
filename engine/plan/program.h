/* engine/plan/program.h: an optimised graph with its weights packed for a back end. */
#pragma once
#include "engine/ir/allowance.h"
#include "engine/plan/backend.h"

enum stage {
    STAGE_NEVER, /* only its outputs' shapes are needed */
    STAGE_BIND,  /* its outputs decide a shape */
    STAGE_RUN,
};

struct instruction {
    const struct node *node;
    enum stage stage;
    bool is_elsewhere; /* another device runs it, so the back end is not asked about it */
    struct prepared prepared;
};

struct program {
    struct graph *graph; /* its values are numbered without gaps */
    const struct backend *backend;
    const struct kernels *kernels;
    size_t max_tensor_bytes;

    struct instruction *instructions;
    size_t n_instructions, n_values, max_inputs, weight_bytes;
    const struct value **values; /* by id */
    bool *decides_shape;         /* by id; such inputs are part of a plan's key */
};

/* Lists the instructions. Takes the graph, even when it fails. */
struct program *program_new(struct graph *graph, const struct backend *backend,
                            const struct kernels *kernels, size_t max_tensor_bytes,
                            struct error *err);
void program_free(struct program *program);
DEFINE_OWNED(program);

/* Lists them anew, after the graph has changed. */
bool program_list(struct program *program, struct error *err);
/* Packs the weights. That finishes the program. */
bool program_pack(struct program *program, struct allowance *allowance, struct error *err);
