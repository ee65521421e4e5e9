/* engine/plan/plan.h: a program fitted to one set of input shapes, as a flat list of steps. */
#pragma once
#include "engine/plan/program.h"

/* Threads share a plan, so it names places, which each run turns into pointers. */
struct place {
    enum { PLACE_FIXED, PLACE_ARENA, PLACE_INPUT, PLACE_OUTPUT } space;
    size_t index; /* of the input or output */
    size_t offset;
    void *fixed; /* a constant's data, or NULL */
};

struct plan_step {
    const struct instruction *instruction;
    struct tensor *operands; /* inputs, then outputs; only constants have data */
    struct place *places;
    size_t out_row_stride, workspace_bytes, workspace_offset;
};

struct plan {
    const struct program *program;
    struct plan_step *steps;
    size_t n_steps, arena_bytes;
    struct tensor *inputs; /* with data only for those that decide a shape */
    struct tensor *outputs;
    struct place *output_places; /* one that is not the output's own buffer is copied there */
    size_t constant_bytes, copied_bytes; /* of what binding computed, and of inputs */
    struct region region;
};

/* The inputs must have the types and ranks that the graph declares. */
bool plan_init(struct plan *plan, const struct program *program, const struct tensor *inputs,
               struct error *err);
/* The first half of that, without places. Returns the values by id, for the caller to free. */
struct bound_value *plan_list_steps(struct plan *plan, const struct program *program,
                                    const struct tensor *inputs, struct error *err);
void plan_clear(struct plan *plan);
