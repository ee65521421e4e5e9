#include "engine/import/indexing.h"

struct value *indexing_size(struct graph *graph, struct value *x, int64_t axis)
{
    return slice_at(graph, emit_shape(graph, x), 0, axis);
}

struct value *indexing_count_up(struct graph *graph, struct value *count, int n_after)
{
    static const int64_t later_axes[MAX_RANK] = {1, 2, 3, 4, 5, 6, 7, 8};
    struct value *zero = emit_i64(graph, 0), *one = emit_i64(graph, 1);
    struct value *numbers = graph_emit(graph, &op_range, NULL, zero, count, one);
    return n_after ? emit_unsqueeze(graph, numbers, (struct ints){(size_t)n_after, later_axes})
                   : numbers;
}

struct value *indexing_first(struct graph *graph, struct value *list, struct value *count)
{
    return graph_emit(graph, &op_slice, NULL, list, emit_ints(graph, INTS(0)), count);
}

struct value *indexing_nonzero(struct graph *graph, struct value *x)
{
    struct node *search = graph_add_node(graph, &op_nonzero, NULL, &x, 1, 2);
    return search ? indexing_first(graph, search->outputs[0], search->outputs[1]) : NULL;
}

struct value *indexing_coordinates(struct graph *graph, struct value *places, struct value *sizes,
                                   int64_t places_axis)
{
    struct cumulate_attrs later = {.product = true, .exclusive = true, .reverse = true};
    struct value *strides = graph_emit(graph, &op_cumulate, &later, sizes, emit_i64(graph, 0));
    places = emit_unsqueeze(graph, places, INTS(1 - places_axis));
    strides = emit_unsqueeze(graph, strides, INTS(places_axis));
    sizes = emit_unsqueeze(graph, sizes, INTS(places_axis));
    return emit_binary(graph, BINARY_REMAINDER, emit_binary(graph, BINARY_DIV, places, strides),
                       sizes);
}

struct value *indexing_one_hot(struct graph *graph, struct value *indices, struct value *depth,
                               struct value *off, struct value *on, int n_after)
{
    struct value *zero = emit_i64(graph, 0);
    depth = emit_reshape(graph, depth, INTS(1));
    indices = emit_unsqueeze(graph, indices, INTS(-1 - n_after));
    struct value *is_inside = emit_binary(graph, BINARY_LESS, indices, depth);
    is_inside = emit_binary(graph, BINARY_AND, is_inside,
                            emit_binary(graph, BINARY_LESS_EQUAL, zero, indices));

    struct value *sizes = sizes_join(graph, depth, sizes_all_one(graph, n_after));
    struct value *y = graph_emit(graph, &op_expand, NULL, off, emit_shape(graph, indices));
    y = graph_emit(graph, &op_expand, NULL, y, sizes);
    struct value *places = graph_emit(graph, &op_where, NULL, is_inside, indices, zero);
    struct value *updates = graph_emit(graph, &op_where, NULL, is_inside, on, off);
    struct scatter_attrs attrs = {.addressing.axis = -1 - n_after};
    return graph_emit(graph, &op_scatter, &attrs, y, places, updates);
}

struct value *indexing_reverse_sequences(struct graph *graph, struct value *x,
                                         struct value *lengths, int batch_axis, int time_axis)
{
    struct value *times = indexing_count_up(graph, indexing_size(graph, x, time_axis), 1);
    lengths = emit_unsqueeze(graph, emit_cast(graph, lengths, DTYPE_I64), INTS(1, 2));
    struct value *last = emit_binary(graph, BINARY_SUB, lengths, emit_i64(graph, 1));
    struct value *mirrored = emit_binary(graph, BINARY_SUB, last, times);
    struct value *is_inside = emit_binary(graph, BINARY_LESS, times, lengths);
    struct value *sources = graph_emit(graph, &op_where, NULL, is_inside, mirrored, times);

    struct addressing attrs = {true, time_axis ? time_axis : batch_axis, .batch_axes = 1};
    x = emit_swap_axes(graph, x, 0, batch_axis);
    return emit_swap_axes(graph, graph_emit(graph, &op_pick, &attrs, x, sources), 0, batch_axis);
}
