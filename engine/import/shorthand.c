#include "engine/import/shorthand.h"

struct value *emit_i64(struct graph *graph, int64_t number)
{
    return graph_constant(graph, DTYPE_I64, &(struct shape){0}, &number);
}

struct value *emit_f64(struct graph *graph, double number)
{
    return graph_constant(graph, DTYPE_F64, &(struct shape){0}, &number);
}

struct value *emit_zero(struct graph *graph, enum dtype dtype)
{
    return graph_constant(graph, dtype, &(struct shape){0}, &(uint64_t){0});
}

struct value *emit_true(struct graph *graph)
{
    return graph_constant(graph, DTYPE_BOOL, &(struct shape){0}, &(uint8_t){1});
}

struct value *emit_number_like(struct graph *graph, const struct value *x, double number)
{
    return dtype_of(x) == DTYPE_F64 ? emit_f64(graph, number)
                                    : graph_scalar_f32(graph, (float)number);
}

struct value *emit_as(struct graph *graph, struct value *x, enum dtype to)
{
    return dtype_of(x) == to ? x : emit_cast(graph, x, to);
}

struct value *emit_with_number(struct graph *graph, enum binary_kind kind, struct value *x,
                               double number)
{
    return emit_binary(graph, kind, x, emit_number_like(graph, x, number));
}

struct value *emit_scaled(struct graph *graph, struct value *x, float factor)
{
    return factor == 1 ? x : emit_with_number(graph, BINARY_MUL, x, factor);
}

struct value *emit_biased(struct graph *graph, struct value *x, struct value *bias)
{
    return bias ? emit_binary(graph, BINARY_ADD, x, bias) : x;
}

struct value *emit_square(struct graph *graph, struct value *x)
{
    return emit_binary(graph, BINARY_MUL, x, x);
}

struct value *emit_swap_axes(struct graph *graph, struct value *x, int first, int second)
{
    if (!x || graph_failed(graph))
        return NULL;
    if (first == second)
        return x;
    int64_t perm[MAX_RANK] = {0};
    for (int axis = 0; axis < x->type.rank; axis++)
        perm[axis] = axis;
    perm[first] = second;
    perm[second] = first;
    return emit_transpose(graph, x, (struct ints){(size_t)x->type.rank, perm});
}

struct value *emit_move_axis(struct graph *graph, struct value *x, int from, int to)
{
    if (!x || graph_failed(graph))
        return NULL;
    if (from == to)
        return x;
    int64_t perm[MAX_RANK] = {0};
    for (int axis = 0; axis < x->type.rank; axis++) {
        int among_others = axis - (axis > to);
        perm[axis] = axis == to ? from : among_others + (among_others >= from);
    }
    return emit_transpose(graph, x, (struct ints){(size_t)x->type.rank, perm});
}
