/* engine/import/sizes.h: short ways to compute with sizes that a request may decide. A size is
 * an i64 vector of one element, so that sizes can be joined into a shape. */
#pragma once
#include "engine/import/shorthand.h"

static inline struct value *size_fixed(struct graph *graph, int64_t size)
{
    return emit_ints(graph, INTS(size));
}

static inline struct value *emit_shape(struct graph *graph, struct value *x)
{
    return graph_emit(graph, &op_shape, NULL, x);
}

/* The sizes of axes [begin, end), which count as Slice's do. */
static inline struct value *sizes_between(struct graph *graph, struct value *x, int64_t begin,
                                          int64_t end)
{
    struct value *shape = emit_shape(graph, x);
    struct value *starts = size_fixed(graph, begin), *ends = size_fixed(graph, end);
    return graph_emit(graph, &op_slice, NULL, shape, starts, ends);
}

/* The sizes of those axes. */
static inline struct value *sizes_of(struct graph *graph, struct value *x, struct ints axes)
{
    struct value *shape = emit_shape(graph, x);
    return graph_emit(graph, &op_gather, NULL, shape, emit_ints(graph, axes));
}

static inline struct value *size_of(struct graph *graph, struct value *x, int64_t axis)
{
    return sizes_of(graph, x, INTS(axis));
}

static inline struct value *size_with(struct graph *graph, struct value *size,
                                      enum binary_kind kind, int64_t number)
{
    return emit_binary(graph, kind, size, size_fixed(graph, number));
}

/* So many sizes of 1, at most MAX_RANK. */
static inline struct value *sizes_all_one(struct graph *graph, int count)
{
    static const int64_t ones[MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    return graph_vector_i64(graph, ones, (size_t)count);
}

#define sizes_join(graph, ...) graph_emit(graph, &op_concat, NULL, __VA_ARGS__)

/* 0, 1, ... size - 1, as i64. */
static inline struct value *count_up_to(struct graph *graph, struct value *size)
{
    struct value *zero = size_fixed(graph, 0), *one = size_fixed(graph, 1);
    return graph_emit(graph, &op_range, NULL, zero, size, one);
}

static inline struct value *reshape_to(struct graph *graph, struct value *x, struct value *shape)
{
    return graph_emit(graph, &op_reshape, NULL, x, shape);
}

/* A size of 0 keeps x's on that axis. */
static inline struct value *reshape_keeping(struct graph *graph, struct value *x, struct ints sizes)
{
    struct value *shape = emit_ints(graph, sizes);
    return graph_emit(graph, &op_reshape, &(struct reshape_attrs){.zero_copies = true}, x, shape);
}

/* Places [begin, end) of an axis. */
static inline struct value *slice_between(struct graph *graph, struct value *x, int64_t axis,
                                          struct value *begin, struct value *end)
{
    return graph_emit(graph, &op_slice, NULL, x, begin, end, emit_ints(graph, INTS(axis)));
}

/* One place of an axis, which goes. NULL stays NULL, as for an absent input. */
static inline struct value *slice_at(struct graph *graph, struct value *x, int64_t axis,
                                     int64_t index)
{
    if (!x)
        return NULL;
    return graph_emit(graph, &op_gather, &(struct axis_attrs){axis}, x, emit_i64(graph, index));
}
