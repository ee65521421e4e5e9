/* Constants, shapes, views, and the operators that only move elements. */
#include <inttypes.h>

#include "engine/import/onnx/operators.h"

static struct value *lower_constant(struct onnx_node *node)
{
    static const struct {
        const char *name;
        enum attribute_kind kind;
    } forms[] = {
        {"value", KIND_TENSOR},        {"value_float", KIND_FLOAT}, {"value_int", KIND_INT},
        {"value_floats", KIND_FLOATS}, {"value_ints", KIND_INTS},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (onnx_has(node, forms[i].name))
            return onnx_value(node, forms[i].name, forms[i].kind);
    /* Any other form is refused by name, being unread. */
    return node->n_attributes ? NULL : onnx_invalid(node, "it has no value");
}

static struct value *lower_constant_of_shape(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *fill = onnx_value(node, "value", KIND_TENSOR);
    if (fill && !type_is_single(&fill->type))
        return onnx_invalid(node, "the value is %s, not one element", type_text(&fill->type).text);
    fill = fill ? graph_constant(graph, fill->type.dtype, &(struct shape){0}, value_data(fill))
                : graph_scalar_f32(graph, 0);
    return graph_emit(graph, &op_expand, NULL, fill, node->inputs[0]);
}

static struct value *lower_identity(struct onnx_node *node)
{
    return node->inputs[0];
}

static struct value *lower_dropout(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0], *training = node->inputs[2];
    onnx_ignore(node, "ratio");
    onnx_ignore(node, "seed");
    if (training &&
        (!onnx_is_single_constant(training, DTYPE_BOOL) || *(const uint8_t *)value_data(training)))
        return onnx_refuse_inputs(node, "training_mode");

    if (node->n_outputs > 1) {
        struct value *kept = emit_true(graph);
        if (node->opset < 10)
            kept = emit_cast(graph, kept, dtype_of(x));
        node->outputs[1] = graph_emit(graph, &op_expand, NULL, kept, emit_shape(graph, x));
    }
    return x;
}

static struct value *lower_shape(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    int64_t start = onnx_int(node, "start", 0), end = onnx_int(node, "end", INT64_MAX);
    if (start == 0 && end == INT64_MAX)
        return emit_shape(graph, node->inputs[0]);
    return sizes_between(graph, node->inputs[0], start, end);
}

static struct value *lower_size(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    const struct value *x = node->inputs[0];
    if (x && type_is_static(&x->type))
        return emit_i64(graph, type_span(&x->type, 0, x->type.rank).size);
    struct reduce_attrs product = {.kind = REDUCE_PRODUCT};
    struct value *sizes = emit_shape(graph, node->inputs[0]);
    return emit_squeeze(graph, graph_emit(graph, &op_reduce, &product, sizes), INTS(0));
}

static struct value *lower_reshape(struct onnx_node *node)
{
    struct reshape_attrs attrs = {.zero_copies = !onnx_flag(node, "allowzero", false)};
    return graph_emit(node->graph, &op_reshape, &attrs, node->inputs[0], node->inputs[1]);
}

static struct value *lower_flatten(struct onnx_node *node)
{
    struct axis_attrs attrs = {onnx_int(node, "axis", 1)};
    return graph_emit(node->graph, &op_flatten, &attrs, node->inputs[0]);
}

static struct value *lower_squeeze(struct onnx_node *node)
{
    struct value *axes = onnx_operand(node, "axes", KIND_INTS, 1);
    return graph_emit(node->graph, &op_squeeze, NULL, node->inputs[0], axes);
}

static struct value *lower_unsqueeze(struct onnx_node *node)
{
    struct value *axes = onnx_operand(node, "axes", KIND_INTS, 1);
    return graph_emit(node->graph, &op_unsqueeze, NULL, node->inputs[0], axes);
}

static struct value *lower_expand(struct onnx_node *node)
{
    return graph_emit(node->graph, &op_expand, NULL, node->inputs[0], node->inputs[1]);
}

static struct value *lower_transpose(struct onnx_node *node)
{
    struct value *perm = onnx_value(node, "perm", KIND_INTS);
    return graph_emit(node->graph, &op_transpose, NULL, node->inputs[0], perm);
}

static struct value *lower_concat(struct onnx_node *node)
{
    struct axis_attrs attrs = {onnx_int(node, onnx_required(node, "axis"), 0)};
    return graph_emit_array(node->graph, &op_concat, &attrs, node->inputs, node->n_inputs);
}

static struct value *lower_gather(struct onnx_node *node)
{
    struct axis_attrs attrs = {onnx_int(node, "axis", 0)};
    return graph_emit(node->graph, &op_gather, &attrs, node->inputs[0], node->inputs[1]);
}

static struct value *lower_slice(struct onnx_node *node)
{
    struct value *starts = onnx_operand(node, "starts", KIND_INTS, 1);
    struct value *ends = onnx_operand(node, "ends", KIND_INTS, 2);
    struct value *axes = onnx_operand(node, "axes", KIND_INTS, 3);
    return graph_emit(node->graph, &op_slice, NULL, node->inputs[0], starts, ends, axes,
                      node->inputs[4]);
}

static struct value *lower_pad(struct onnx_node *node)
{
    static const enum pad_mode modes[] = {PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP};
    int mode = onnx_choice(node, "mode", CHOICES("constant", "reflect", "edge", "wrap"));
    struct value *x = node->inputs[0], *pads = onnx_operand(node, "pads", KIND_INTS, 1);
    struct value *fill = onnx_operand(node, "value", KIND_FLOAT, 2);
    if (onnx_has(node, "value") && dtype_of(x) != DTYPE_F32)
        fill = emit_cast(node->graph, fill, dtype_of(x));
    struct pad_attrs attrs = {modes[mode]};
    return graph_emit(node->graph, &op_pad, &attrs, x, pads, fill, node->inputs[3]);
}

/* Split works out its sizes as lists of one number: constants where it can, and else by nodes. */

static struct dim size_in(const struct value *list)
{
    return list ? type_element(&list->type, 0) : dim_unknown();
}

static struct value *element_of(struct graph *graph, struct value *list, int64_t index)
{
    struct dim known =
        list && index >= 0 ? type_element(&list->type, (size_t)index) : dim_unknown();
    if (dim_is_const(known))
        return emit_ints(graph, INTS(known.size));
    return graph_emit(graph, &op_gather, NULL, list, emit_ints(graph, INTS(index)));
}

static struct value *add_sizes(struct graph *graph, struct value *a, struct value *b)
{
    struct dim sum = dim_add(size_in(a), size_in(b));
    return dim_is_const(sum) ? emit_ints(graph, INTS(sum.size))
                             : emit_binary(graph, BINARY_ADD, a, b);
}

/* The axis's size divided among the outputs, and rounded up. */
static struct value *even_size(struct onnx_node *node, int64_t axis)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    int64_t n = (int64_t)node->n_outputs;
    if (x->type.rank != RANK_UNKNOWN && dim_is_const(x->type.dims[axis]))
        return emit_ints(graph, INTS((x->type.dims[axis].size + n - 1) / n));
    struct value *size = element_of(graph, emit_shape(graph, x), axis);
    size = add_sizes(graph, size, emit_ints(graph, INTS(n - 1)));
    return emit_binary(graph, BINARY_DIV, size, emit_ints(graph, INTS(n)));
}

static struct value *listed_size(struct onnx_node *node, struct value *sizes, size_t index)
{
    struct value *size = element_of(node->graph, sizes, (int64_t)index);
    if (!dim_is_const(size_in(size)))
        return emit_unary(node->graph, UNARY_ABS, size); /* so a negative one spoils the total */
    return size_in(size).size < 0 ? onnx_invalid(node, "a size is negative") : size;
}

/* Zero, if input 0's axis has that size. Otherwise an index is out of range, and the run fails. */
static struct value *zero_if_size_is(struct onnx_node *node, int64_t axis, struct value *total)
{
    struct graph *graph = node->graph;
    struct value *size = element_of(graph, emit_shape(graph, node->inputs[0]), axis);
    struct value *gap = emit_unary(graph, UNARY_ABS, emit_binary(graph, BINARY_SUB, size, total));
    return graph_emit(graph, &op_gather, NULL, emit_ints(graph, INTS(0)), gap);
}

/* Input 0, whose axis must have that size: Slice would quietly clamp or drop the difference. */
static struct value *input_with_size(struct onnx_node *node, int axis, struct value *total)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    if (dim_conflict(x->type.dims[axis], size_in(total)))
        return onnx_invalid(node, "the parts add up to %" PRId64 ", but axis %d has size %" PRId64,
                            size_in(total).size, axis, x->type.dims[axis].size);
    if (dim_same(x->type.dims[axis], size_in(total)))
        return x;

    struct value *parts[MAX_RANK], *unchanged = emit_ints(graph, INTS(0));
    for (int i = 0; i < x->type.rank; i++)
        parts[i] = i == axis ? total : unchanged;
    struct value *sizes = graph_emit_array(graph, &op_concat, NULL, parts, (size_t)x->type.rank);
    return graph_emit(graph, &op_reshape, &(struct reshape_attrs){.zero_copies = true}, x, sizes);
}

static struct value *lower_split(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    int64_t n = (int64_t)node->n_outputs;
    int64_t axis = onnx_int(node, "axis", 0);
    bool has_rank = node->inputs[0] && node->inputs[0]->type.rank != RANK_UNKNOWN;
    if (has_rank)
        axis = onnx_axis(node, node->inputs[0], axis);
    struct value *sizes = onnx_operand(node, "split", KIND_INTS, 1);
    if (onnx_int(node, "num_outputs", n) != n)
        onnx_invalid(node, "num_outputs is not %" PRId64 ", the number of outputs", n);
    if (sizes && (sizes->type.dtype != DTYPE_I64 || onnx_rank(node, sizes) != 1 ||
                  dim_conflict(sizes->type.dims[0], dim_const(n))))
        onnx_invalid(node, "split is %s, not one i64 for each of %" PRId64 " outputs",
                     type_text(&sizes->type).text, n);
    if (graph_failed(graph))
        return NULL;

    /* Each output's place first holds where it ends. */
    struct value *zero = emit_ints(graph, INTS(0)), *total = zero;
    struct value *even = sizes ? NULL : even_size(node, axis);
    for (size_t i = 0; i < node->n_outputs; i++)
        node->outputs[i] = total =
            add_sizes(graph, total, sizes ? listed_size(node, sizes, i) : even);

    bool last_may_be_short = !sizes && onnx_has(node, "num_outputs");
    struct value *x = node->inputs[0], *start = zero, *axes = emit_ints(graph, INTS(axis));
    if (!last_may_be_short && has_rank)
        x = input_with_size(node, (int)axis, total);
    else if (!last_may_be_short)
        start = zero_if_size_is(node, axis, total);
    for (size_t i = 0; i < node->n_outputs; i++) {
        struct value *end = node->outputs[i];
        node->outputs[i] = graph_emit(graph, &op_slice, NULL, x, start, end, axes);
        start = end;
    }
    return node->outputs[0];
}

const struct onnx_operator onnx_movement_operators[] = {
    {"Concat", 1, ANY_NUMBER, .lower = lower_concat},
    {"Constant", 0, 0, .lower = lower_constant},
    {"ConstantOfShape", 1, 1, .lower = lower_constant_of_shape},
    {"Dropout", 1, 3, .lower = lower_dropout},
    {"Expand", 2, 2, .lower = lower_expand},
    {"Flatten", 1, 1, .lower = lower_flatten},
    {"Gather", 2, 2, .lower = lower_gather},
    {"Identity", 1, 1, .lower = lower_identity},
    {"Pad", 1, 4, .lower = lower_pad},
    {"Reshape", 2, 2, .lower = lower_reshape},
    {"Shape", 1, 1, .lower = lower_shape},
    {"Size", 1, 1, .lower = lower_size},
    {"Slice", 1, 5, .lower = lower_slice},
    {"Split", 1, 2, .lower = lower_split},
    {"Squeeze", 1, 2, .lower = lower_squeeze},
    {"Transpose", 1, 1, .lower = lower_transpose},
    {"Unsqueeze", 1, 2, .lower = lower_unsqueeze},
    {0},
};
