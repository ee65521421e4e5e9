/* engine/routine.h: a graph that cannot be planned ahead of its run, cut into stages that can.
 *
 * A stage is an If, a Loop, or a run of nodes that ends where a shape comes to depend on a result.
 * Each is a model of its own, bound once the stages before it have run. */
#pragma once
#include "engine/compiled.h"

/* Indices into the routine's `slots`. */
struct slots {
    size_t count, *at;
};

struct routine_stage {
    const struct node *control; /* the If or Loop, or NULL */
    struct model *models[2];    /* the nodes, the body, or the two branches */
    struct slots inputs, outputs;
};

/* A value that passes between stages. */
struct slot_info {
    const struct value *value;
    size_t last_stage; /* that reads it, counted from 1 */
};

struct routine {
    struct graph *graph;
    struct routine_stage *stages;
    struct slot_info *slots;
    size_t n_stages, n_slots, weight_bytes, max_tensor_bytes;
    struct slots inputs, outputs;
};

/* On lack of memory, the graph fails. */
bool routine_is_needed(struct graph *graph);

/* Takes the optimised graph, even when it fails. */
struct routine *routine_new(struct graph *graph, struct compilation *compilation,
                            struct error *err);
void routine_free(struct routine *routine);
DEFINE_OWNED(routine);

void routine_print(const struct routine *routine, struct buffer *out);

/* As binding_run. The outputs go to `run->deliver`. */
bool routine_run(const struct routine *routine, struct worker *worker, const struct run *run,
                 struct error *err);
