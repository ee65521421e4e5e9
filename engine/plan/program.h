/* engine/plan/program.h: an optimised graph with its weights packed. */
#pragma once
#include "engine/ir/allowance.h"

enum computed {
    COMPUTED_NEVER,   /* only its outputs' shapes are needed */
    COMPUTED_AT_BIND, /* its outputs decide a shape */
    COMPUTED_AT_RUN,
};

struct instruction {
    const struct node *node;
    enum computed computed;
    bool is_elsewhere; /* another device runs it, so the CPU packs and reserves nothing */
    struct prepared prepared;
};

struct program {
    struct graph *graph; /* its values are numbered without gaps */
    const struct kernels *kernels;
    size_t max_tensor_bytes;

    struct instruction *instructions;
    size_t n_instructions, n_values, max_inputs, weight_bytes;
    const struct value **values; /* by id */
    bool *decides_shape;         /* by id; such inputs are part of a plan's key */
};

/* Lists the instructions. Takes the graph, even when it fails. */
struct program *program_new(struct graph *graph, const struct kernels *kernels,
                            size_t max_tensor_bytes, struct error *err);
void program_free(struct program *program);
DEFINE_OWNED(program);

static inline bool program_input_decides_shape(const struct program *program, size_t input)
{
    return program->decides_shape[program->graph->inputs[input].value->id];
}

/* Lists them anew, after the graph has changed. */
bool program_list(struct program *program, struct error *err);
/* Packs the weights. That finishes the program. */
bool program_pack(struct program *program, struct allowance *allowance, struct error *err);
