/* Operators that reshape, reorder, join or pad. They work on the stored elements. */
#include "engine/import/tflite/integer.h"

static bool inherits_channels(const struct operation *op)
{
    const struct tflite_tensor *x = op->inputs[0];
    return !op->outputs[0]->affine.scales.count && x->affine.scales.count > 1 &&
           x->affine.axis >= 0 && x->affine.axis < x->value->type.rank;
}

static void inherit_channels(struct operation *op, int axis)
{
    op->outputs[0]->affine = op->inputs[0]->affine;
    op->outputs[0]->affine.axis = axis;
}

/* Per-channel scales survive a view that leaves their axis whole. */
static void store_view(struct operation *op, struct value *view)
{
    const struct type *x = &op->inputs[0]->value->type;
    for (int axis = 0; view && axis < view->type.rank && inherits_channels(op); axis++) {
        int channel_axis = (int)op->inputs[0]->affine.axis;
        if (dim_same(view->type.dims[axis], x->dims[channel_axis]) &&
            dim_same(type_span(&view->type, 0, axis), type_span(x, 0, channel_axis)))
            inherit_channels(op, axis);
    }
    operation_output_moved(op, 0, view, op->inputs[0]);
}

static void lower_reshape(struct operation *op)
{
    enum { NEW_SHAPE };
    struct value *sizes = operation_input(op, 1);
    if (!sizes || (sizes->type.rank != 1 && flat_has(op->options, NEW_SHAPE))) {
        struct flat_vector list = flat_i32s(op->options, NEW_SHAPE);
        /* Old converters wrote a scalar's shape as [0]. */
        if (list.count == 1 && flat_i32_at(list, 0) == 0)
            list.count = 0;
        sizes = operation_options_list(op, list);
    } else {
        sizes = operation_list(op, 1);
    }
    store_view(op, reshape_to(op->graph, operation_input(op, 0), sizes));
}

static void lower_squeeze(struct operation *op)
{
    enum { SQUEEZE_DIMS };
    struct flat_vector list = flat_i32s(op->options, SQUEEZE_DIMS);
    struct value *axes = list.count ? operation_options_list(op, list) : NULL;
    store_view(op, graph_emit(op->graph, &op_squeeze, NULL, operation_input(op, 0), axes));
}

static void lower_expand_dims(struct operation *op)
{
    if (operation_list_length(op, 1) != 1)
        operation_refuse(op, ERROR_INVALID, "it takes exactly one axis");
    struct value *axes = operation_list(op, 1);
    store_view(op, graph_emit(op->graph, &op_unsqueeze, NULL, operation_input(op, 0), axes));
}

static void lower_transpose(struct operation *op)
{
    struct value *x = operation_input(op, 0), *perm = operation_input(op, 1);
    struct transpose_attrs attrs = {.negative_axes = true};
    struct value *y = graph_emit(op->graph, &op_transpose, &attrs, x, perm);
    for (int axis = 0; y && axis < y->type.rank && inherits_channels(op); axis++) {
        struct dim source = type_element(&perm->type, (size_t)axis);
        int64_t channel_axis = op->inputs[0]->affine.axis;
        if (dim_is(source, channel_axis) || dim_is(source, channel_axis - x->type.rank))
            inherit_channels(op, axis);
    }
    operation_output_moved(op, 0, y, op->inputs[0]);
}

static void store_shape(struct operation *op, struct value *x)
{
    struct value *sizes = emit_shape(op->graph, x);
    if (op->outputs[0]->dtype == DTYPE_I32)
        sizes = emit_cast(op->graph, sizes, DTYPE_I32);
    operation_output(op, 0, sizes);
}

static void lower_shape(struct operation *op)
{
    store_shape(op, operation_input(op, 0));
}

/* Expand checks the sizes, and keeps what is known of them at load. */
static void lower_broadcast_args(struct operation *op)
{
    struct value *x = emit_zero(op->graph, DTYPE_U8);
    for (size_t i = 0; i < 2; i++)
        x = graph_emit(op->graph, &op_expand, NULL, x, operation_input(op, i));
    store_shape(op, x);
}

static void lower_rank(struct operation *op)
{
    int32_t rank = operation_rank(op, 0);
    operation_output(op, 0, graph_constant(op->graph, DTYPE_I32, &(struct shape){0}, &rank));
}

static void lower_zeros_like(struct operation *op)
{
    struct graph *graph = op->graph;
    struct value *zero = operation_output_zero_point(op);
    if (!zero)
        zero = emit_zero(graph, op->inputs[0]->dtype);
    struct value *sizes = emit_shape(graph, operation_input(op, 0));
    operation_output_moved(op, 0, graph_emit(graph, &op_expand, NULL, zero, sizes), op->inputs[0]);
}

/* A sparse constant is expanded as it is read. */
static void lower_densify(struct operation *op)
{
    store_view(op, operation_input(op, 0));
}

/* The row's variant says which input holds the elements; the other holds the sizes. */
static void lower_broadcast(struct operation *op)
{
    size_t source = (size_t)op->row->variant;
    struct value *x = operation_input(op, source), *sizes = operation_input(op, 1 - source);
    operation_output_moved(op, 0, graph_emit(op->graph, &op_expand, NULL, x, sizes),
                           op->inputs[source]);
}

static struct value *join_inputs(struct operation *op, int64_t axis, bool along_new_axis)
{
    struct value **parts = values_new(op->graph, op->n_inputs);
    if (!parts)
        return NULL;
    for (size_t i = 0; i < op->n_inputs; i++) {
        parts[i] = integer_joined_input(op, i);
        if (along_new_axis)
            parts[i] = emit_unsqueeze(op->graph, parts[i], INTS(axis));
    }
    return graph_emit_array(op->graph, &op_concat, &(struct axis_attrs){axis}, parts, op->n_inputs);
}

static void lower_concatenation(struct operation *op)
{
    enum { AXIS, ACTIVATION };
    struct value *y = join_inputs(op, flat_i32(op->options, AXIS, 0), false);
    operation_stored_output(op, y, flat_u8(op->options, ACTIVATION));
}

static void lower_pack(struct operation *op)
{
    enum { VALUES_COUNT, AXIS };
    int32_t count = flat_i32(op->options, VALUES_COUNT, 0);
    if ((size_t)count != op->n_inputs)
        operation_refuse(op, ERROR_INVALID, "values_count is %d, but it has %zu inputs", count,
                         op->n_inputs);
    operation_stored_output(op, join_inputs(op, flat_i32(op->options, AXIS, 0), true), FUSED_NONE);
}

/* The file has a row of before and after for each axis, where Pad wants the columns. */
static struct value *read_pads(struct operation *op)
{
    struct value *pairs = operation_input(op, 1);
    int64_t count = operation_list_length(op, 1), pads[2 * MAX_RANK];
    if (pairs->type.rank != 2 || !dim_is(pairs->type.dims[1], 2) || count > (int64_t)COUNT_OF(pads))
        operation_refuse(op, ERROR_INVALID, "the paddings are %s, not a pair for each axis",
                         type_text(&pairs->type).text);
    if (graph_failed(op->graph))
        return NULL;
    if (!pairs->is_constant)
        return emit_reshape(op->graph, emit_transpose(op->graph, pairs, INTS(1, 0)), INTS(count));

    for (int64_t i = 0; i < count; i++) {
        int64_t pad = type_element(&pairs->type, (size_t)i).size;
        if (pad < 0)
            operation_refuse(op, ERROR_INVALID, "a padding is negative");
        pads[i % 2 * (count / 2) + i / 2] = pad;
    }
    return graph_vector_i64(op->graph, pads, (size_t)count);
}

static void emit_pad(struct operation *op, enum pad_mode mode, struct value *fill)
{
    struct value *x = operation_rescaled_input(op, 0), *pads = read_pads(op);
    struct value *y = graph_emit(op->graph, &op_pad, &(struct pad_attrs){mode}, x, pads, fill);
    operation_stored_output(op, y, FUSED_NONE);
}

static void lower_pad(struct operation *op)
{
    struct value *fill =
        operation_input(op, 2) ? operation_rescaled_input(op, 2) : operation_output_zero_point(op);
    emit_pad(op, PAD_CONSTANT, fill);
}

static void lower_mirror_pad(struct operation *op)
{
    enum { MODE };
    enum { REFLECT, SYMMETRIC };
    uint8_t mode = flat_u8(op->options, MODE);
    if (mode > SYMMETRIC)
        operation_refuse(op, ERROR_UNSUPPORTED, "mode number %d", mode);
    emit_pad(op, mode == REFLECT ? PAD_REFLECT : PAD_SYMMETRIC, NULL);
}

const struct lowering shape_lowerings[] = {
    {"BROADCAST_ARGS", lower_broadcast_args, 2, 2, .options = OPTIONS_NONE},
    {"BROADCAST_TO", lower_broadcast, 2, 2, .variant = 0},
    {"CONCATENATION", lower_concatenation, 1, ANY_NUMBER, .options = OPTIONS_CONCATENATION},
    {"DENSIFY", lower_densify, 1, 1, .options = OPTIONS_NONE},
    {"EXPAND_DIMS", lower_expand_dims, 2, 2, .options = OPTIONS_NONE, .complexes = COMPLEX_MOVED},
    {"FILL", lower_broadcast, 2, 2, .variant = 1},
    {"MIRROR_PAD", lower_mirror_pad, 2, 2, .options = OPTIONS_MIRROR_PAD},
    {"PACK", lower_pack, 1, ANY_NUMBER, .options = OPTIONS_PACK},
    {"PAD", lower_pad, 2, 3, .options = OPTIONS_NONE},
    {"PADV2", lower_pad, 2, 3, .options = OPTIONS_NONE},
    {"RANK", lower_rank, 1, 1, .options = OPTIONS_NONE},
    {"RESHAPE", lower_reshape, 1, 2, .options = OPTIONS_RESHAPE, .complexes = COMPLEX_MOVED},
    {"SHAPE", lower_shape, 1, 1, .options = OPTIONS_SHAPE, .complexes = COMPLEX_AWARE},
    {"SQUEEZE", lower_squeeze, 1, 1, .options = OPTIONS_SQUEEZE, .complexes = COMPLEX_MOVED},
    {"TRANSPOSE", lower_transpose, 2, 2, .options = OPTIONS_NONE, .complexes = COMPLEX_MOVED},
    {"ZEROS_LIKE", lower_zeros_like, 1, 1, .options = OPTIONS_NONE},
    {0},
};
