/* Operators that count, gather and scatter by index, or select by value. Most work on the stored
 * elements. */
#include "engine/import/indexing.h"
#include "engine/import/tflite/quantized.h"

static struct value *input_as_i64(struct operation *op, size_t index)
{
    return emit_cast(op->graph, operation_input(op, index), DTYPE_I64);
}

static void store_indices(struct operation *op, size_t output, struct value *indices)
{
    operation_output(op, output, emit_cast(op->graph, indices, op->outputs[output]->dtype));
}

static void lower_range(struct operation *op)
{
    struct value *start = operation_input(op, 0), *limit = operation_input(op, 1);
    operation_output(op, 0,
                     graph_emit(op->graph, &op_range, NULL, start, limit, operation_input(op, 2)));
}

static void lower_tile(struct operation *op)
{
    struct value *x = operation_input(op, 0), *repeats = operation_list(op, 1);
    operation_output_moved(op, 0, graph_emit(op->graph, &op_tile, NULL, x, repeats), op->inputs[0]);
}

static void lower_bucketize(struct operation *op)
{
    enum { BOUNDARIES };
    struct graph *graph = op->graph;
    struct flat_vector list = flat_vector(op->options, BOUNDARIES, sizeof(float));
    for (size_t i = 1; i < list.count; i++)
        if (!(flat_f32_at(list, i - 1) <= flat_f32_at(list, i))) {
            operation_refuse(op, ERROR_INVALID, "its boundaries are not sorted");
            return;
        }
    struct shape shape = {1, {(int64_t)list.count}};
    struct value *boundaries = graph_constant(graph, DTYPE_F32, &shape, list.bytes);
    struct value *x = operation_input(op, 0);
    if (dtype_is_integer(op->inputs[0]->dtype)) /* which TFLite compares as floats */
        x = emit_cast(graph, x, DTYPE_F32);
    operation_output(op, 0, graph_emit(graph, &op_bucketize, NULL, x, boundaries));
}

static void lower_cumsum(struct operation *op)
{
    enum { EXCLUSIVE, REVERSE };
    struct cumulate_attrs attrs = {.exclusive = flat_u8(op->options, EXCLUSIVE),
                                   .reverse = flat_u8(op->options, REVERSE)};
    struct value *x = operation_input(op, 0), *axis = operation_list(op, 1);
    operation_output(op, 0, graph_emit(op->graph, &op_cumulate, &attrs, x, axis));
}

static struct value *input_as_indices(struct operation *op, size_t index)
{
    return op->inputs[index]->dtype == DTYPE_I16 ? input_as_i64(op, index)
                                                 : operation_input(op, index);
}

static void lower_gather(struct operation *op)
{
    enum { AXIS, BATCH_DIMS };
    struct graph *graph = op->graph;
    struct value *y = operation_input(op, 0), *indices = input_as_indices(op, 1);
    int64_t axis = flat_i32(op->options, AXIS, 0), n_shared = flat_i32(op->options, BATCH_DIMS, 0);
    if (n_shared < 0)
        n_shared += operation_rank(op, 1);
    if (n_shared)
        y = graph_emit(graph, &op_pick, &((struct addressing){true, axis, n_shared}), y,
                       emit_unsqueeze(graph, indices, INTS(-1)));
    else
        y = graph_emit(graph, &op_gather, &(struct axis_attrs){axis}, y, indices);
    operation_output_moved(op, 0, y, op->inputs[0]);
}

static void lower_gather_nd(struct operation *op)
{
    struct value *x = operation_input(op, 0), *indices = input_as_indices(op, 1);
    struct addressing attrs = {.tuples = true};
    operation_output_moved(op, 0, graph_emit(op->graph, &op_pick, &attrs, x, indices),
                           op->inputs[0]);
}

/* A quantised table may give floats. Its bytes are then signed whatever it declares, and it has one
 * scale or one for each row. Only the rows that are asked for get converted. */
static void lower_embedding_lookup(struct operation *op)
{
    struct graph *graph = op->graph;
    struct tflite_tensor *table = op->inputs[1];
    struct value *ids = operation_input(op, 0);
    struct value *rows = graph_emit(graph, &op_gather, NULL, table->value, ids);
    if (!dtype_is_byte_integer(table->dtype) || op->outputs[0]->dtype != DTYPE_F32)
        return operation_output_moved(op, 0, rows, table);

    int rank = operation_rank(op, 1);
    size_t n_scales = table->affine.scales.count;
    if (!n_scales || (n_scales > 1 && table->affine.axis != 0) || operation_rank(op, 0) != 1)
        operation_refuse(op, ERROR_INVALID, "it needs a list of ids, and scales for whole rows");
    if (graph_failed(graph) || !affine_prepare(op, table))
        return;
    struct value *scales = table->affine.scale;
    if (n_scales > 1)
        scales = graph_emit(graph, &op_gather, NULL, scales, ids);
    for (int axis = 1; n_scales > 1 && axis < rank; axis++)
        scales = emit_unsqueeze(graph, scales, INTS(-1));
    rows = emit_cast(graph, emit_cast(graph, rows, DTYPE_I8), DTYPE_F32);
    operation_output(op, 0, emit_binary(graph, BINARY_MUL, rows, scales));
}

static void lower_scatter_nd(struct operation *op)
{
    enum { INDICES, UPDATES, SIZES };
    struct graph *graph = op->graph;
    struct value *zero = emit_zero(graph, op->inputs[UPDATES]->dtype);
    struct value *zeros = graph_emit(graph, &op_expand, NULL, zero, operation_list(op, SIZES));
    struct scatter_attrs attrs = {.addressing.tuples = true, .combines = true, .kind = BINARY_ADD};
    struct value *y = graph_emit(graph, &op_scatter, &attrs, zeros, operation_input(op, INDICES),
                                 operation_input(op, UPDATES));
    operation_output_moved(op, 0, y, op->inputs[UPDATES]);
}

static void lower_sparse_to_dense(struct operation *op)
{
    enum { INDICES, SIZES, VALUES, BACKGROUND };
    struct graph *graph = op->graph;
    struct value *indices = operation_input(op, INDICES);
    if (operation_rank(op, INDICES) < 2)
        indices = emit_reshape(graph, indices, INTS(-1, 1));
    struct value *count = indexing_size(graph, indices, 0);
    struct value *values = graph_emit(graph, &op_expand, NULL, operation_input(op, VALUES), count);
    struct value *background = emit_reshape(graph, operation_input(op, BACKGROUND), INTS(1));
    background = graph_emit(graph, &op_expand, NULL, background, operation_list(op, SIZES));
    struct scatter_attrs attrs = {.addressing.tuples = true};
    operation_output_moved(op, 0,
                           graph_emit(graph, &op_scatter, &attrs, background, indices, values),
                           op->inputs[VALUES]);
}

/* Where DYNAMIC_UPDATE_SLICE's update lies along an axis: its start is moved until it fits. */
static struct value *updated_places(struct operation *op, int axis, int n_after)
{
    struct graph *graph = op->graph;
    struct value *length = indexing_size(graph, operation_input(op, 1), axis);
    struct value *size = indexing_size(graph, operation_input(op, 0), axis);
    struct value *starts = emit_cast(graph, operation_list(op, 2), DTYPE_I64);
    struct value *start = slice_at(graph, starts, 0, axis);
    start = emit_binary(graph, BINARY_MIN, start, emit_binary(graph, BINARY_SUB, size, length));
    start = emit_binary(graph, BINARY_MAX, start, emit_i64(graph, 0));
    return emit_binary(graph, BINARY_ADD, indexing_count_up(graph, length, n_after), start);
}

static void lower_dynamic_update_slice(struct operation *op)
{
    struct graph *graph = op->graph;
    struct value *x = operation_input(op, 0), *update = operation_input(op, 1), *tuples = NULL;
    int first = 0, end = operation_rank(op, 0);
    if (operation_rank(op, 1) != end || operation_list_length(op, 2) != end)
        operation_refuse(op, ERROR_INVALID, "the update and its start must have %d axes", end);
    if (graph_failed(graph))
        return;

    /* Axes that the update spans need no coordinates. */
    while (first < end && dim_same(x->type.dims[first], update->type.dims[first]))
        first++;
    while (first < end && dim_same(x->type.dims[end - 1], update->type.dims[end - 1]))
        end--;
    for (int axis = first; axis < end; axis++) {
        int64_t unit[MAX_RANK] = {0};
        unit[axis - first] = 1;
        struct value *places = updated_places(op, axis, end - axis);
        places = emit_binary(graph, BINARY_MUL, places,
                             graph_vector_i64(graph, unit, (size_t)(end - first)));
        tuples = tuples ? emit_binary(graph, BINARY_ADD, tuples, places) : places;
    }
    struct scatter_attrs attrs = {.addressing = {.tuples = true, .axis = first}};
    operation_output_moved(
        op, 0, first < end ? graph_emit(graph, &op_scatter, &attrs, x, tuples, update) : update,
        op->inputs[0]);
}

static void lower_reverse(struct operation *op)
{
    struct graph *graph = op->graph;
    struct value *axes = operation_list(op, 1), *count = emit_shape(graph, axes);
    struct value *back = graph_emit(graph, &op_expand, NULL, emit_i64(graph, -1), count);
    struct value *ends = graph_emit(graph, &op_expand, NULL, emit_i64(graph, INT64_MIN), count);
    struct value *y =
        graph_emit(graph, &op_slice, NULL, operation_input(op, 0), back, ends, axes, back);
    operation_output_moved(op, 0, y, op->inputs[0]);
}

static void lower_reverse_sequence(struct operation *op)
{
    enum { TIME_AXIS, BATCH_AXIS };
    int time = flat_i32(op->options, TIME_AXIS, 0), batch = flat_i32(op->options, BATCH_AXIS, 0);
    if (MIN(time, batch) < 0 || MAX(time, batch) >= operation_rank(op, 0) || time == batch)
        return operation_refuse(op, ERROR_INVALID, "%d and %d are not two of the input's axes",
                                time, batch);
    struct value *y = indexing_reverse_sequences(op->graph, operation_input(op, 0),
                                                 operation_input(op, 1), batch, time);
    operation_output_moved(op, 0, y, op->inputs[0]);
}

static void lower_one_hot(struct operation *op)
{
    enum { INDICES, DEPTH, ON, OFF };
    enum { AXIS };
    struct graph *graph = op->graph;
    const struct ints scalar = {0};
    int axis = flat_i32(op->options, AXIS, 0), rank = operation_rank(op, INDICES);
    if (axis < -1 || axis > rank)
        return operation_refuse(op, ERROR_INVALID, "axis %d is outside rank %d", axis, rank + 1);
    struct value *indices = input_as_i64(op, INDICES), *depth = input_as_i64(op, DEPTH);
    struct value *on = emit_reshape(graph, operation_input(op, ON), scalar);
    struct value *off = emit_reshape(graph, operation_input(op, OFF), scalar);
    struct value *y = indexing_one_hot(graph, indices, depth, off, on, axis < 0 ? 0 : rank - axis);
    operation_output_moved(op, 0, y, op->inputs[ON]);
}

/* A vector of conditions chooses along the first axis. */
static void lower_select(struct operation *op)
{
    struct graph *graph = op->graph;
    struct value *condition = operation_input(op, 0);
    for (int axis = 1; operation_rank(op, 0) == 1 && axis < operation_rank(op, 1); axis++)
        condition = emit_unsqueeze(graph, condition, INTS(-1));
    struct value *a = operation_input(op, 1), *b = operation_input(op, 2);
    operation_output_moved(op, 0, graph_emit(graph, &op_where, NULL, condition, a, b),
                           op->inputs[1]);
}

static void lower_where(struct operation *op)
{
    struct graph *graph = op->graph;
    struct value *x = operation_input(op, 0), *sizes = emit_shape(graph, x);
    store_indices(op, 0, indexing_coordinates(graph, indexing_nonzero(graph, x), sizes, 0));
}

static void lower_top_k(struct operation *op)
{
    struct value *inputs[] = {operation_input(op, 0), input_as_indices(op, 1)};
    struct node *top =
        graph_add_node(op->graph, &op_topk, &(struct topk_attrs){.axis = -1}, inputs, 2, 2);
    if (!top || !operation_has_outputs(op, 2))
        return;
    operation_output_moved(op, 0, top->outputs[0], op->inputs[0]);
    store_indices(op, 1, top->outputs[1]);
}

static void lower_unique(struct operation *op)
{
    enum { FIRSTS, COUNT, INVERSE };
    struct graph *graph = op->graph;
    struct value *x = operation_input(op, 0);
    struct node *unique = graph_add_node(graph, &op_unique, NULL, &x, 1, 4);
    if (!unique || !operation_has_outputs(op, 2))
        return;
    store_indices(op, 1, unique->outputs[INVERSE]);
    struct value *firsts = indexing_first(graph, unique->outputs[FIRSTS], unique->outputs[COUNT]);
    operation_output_moved(op, 0, graph_emit(graph, &op_gather, NULL, x, firsts), op->inputs[0]);
}

const struct lowering indexing_lowerings[] = {
    {"BUCKETIZE", lower_bucketize, 1, 1, .options = OPTIONS_BUCKETIZE},
    {"CUMSUM", lower_cumsum, 2, 2, .options = OPTIONS_CUMSUM},
    {"DYNAMIC_UPDATE_SLICE", lower_dynamic_update_slice, 3, 3, .options = OPTIONS_NONE},
    {"EMBEDDING_LOOKUP", lower_embedding_lookup, 2, 2, .options = OPTIONS_NONE},
    {"GATHER", lower_gather, 2, 2, .options = OPTIONS_GATHER},
    {"GATHER_ND", lower_gather_nd, 2, 2, .options = OPTIONS_NONE},
    {"ONE_HOT", lower_one_hot, 4, 4, .options = OPTIONS_ONE_HOT},
    {"RANGE", lower_range, 3, 3, .options = OPTIONS_NONE},
    {"REVERSE_SEQUENCE", lower_reverse_sequence, 2, 2, .options = OPTIONS_REVERSE_SEQUENCE},
    {"REVERSE_V2", lower_reverse, 2, 2, .options = OPTIONS_NONE},
    {"SCATTER_ND", lower_scatter_nd, 3, 3, .options = OPTIONS_NONE},
    {"SELECT", lower_select, 3, 3, .options = OPTIONS_NONE},
    {"SPARSE_TO_DENSE", lower_sparse_to_dense, 4, 4, .options = OPTIONS_SPARSE_TO_DENSE},
    {"TILE", lower_tile, 2, 2, .options = OPTIONS_NONE},
    {"TOPK_V2", lower_top_k, 2, 2, .options = OPTIONS_NONE, .many_outputs = true},
    {"UNIQUE", lower_unique, 1, 1, .options = OPTIONS_UNIQUE, .many_outputs = true},
    {"WHERE", lower_where, 1, 1, .options = OPTIONS_NONE},
    {0},
};
