/* engine/import/shorthand.h: short ways to add the constants and nodes that lowerings often need,
 * beyond those of emit.h. As in graph.h, failure is sticky and values may be NULL. */
#pragma once
#include "engine/ops/emit.h"

static inline enum dtype dtype_of(const struct value *value)
{
    return value ? value->type.dtype : DTYPE_NONE;
}

/* An array of NULLs that lasts as long as the graph. */
static inline struct value **values_new(struct graph *graph, size_t count)
{
    return graph_alloc(graph, count, sizeof(struct value *));
}

/* Scalar constants. */
struct value *emit_i64(struct graph *graph, int64_t number);
struct value *emit_f64(struct graph *graph, double number);
struct value *emit_zero(struct graph *graph, enum dtype dtype);
struct value *emit_true(struct graph *graph);
/* For arithmetic with `x`: f64 beside f64, and otherwise f32. */
struct value *emit_number_like(struct graph *graph, const struct value *x, double number);

/* A Cast, where one is needed. */
struct value *emit_as(struct graph *graph, struct value *x, enum dtype to);
/* Binary(x, number), for a float x. */
struct value *emit_with_number(struct graph *graph, enum binary_kind kind, struct value *x,
                               double number);
/* The same for a product, which a factor of 1 spares. */
struct value *emit_scaled(struct graph *graph, struct value *x, float factor);
/* Adds an optional input, if it is there. */
struct value *emit_biased(struct graph *graph, struct value *x, struct value *bias);
struct value *emit_square(struct graph *graph, struct value *x);

/* Transposes, for an x of known rank. The axes are counted from the front, and have been checked.
 */
struct value *emit_swap_axes(struct graph *graph, struct value *x, int first, int second);
struct value *emit_move_axis(struct graph *graph, struct value *x, int from, int to);
