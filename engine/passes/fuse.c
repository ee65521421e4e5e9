/* engine/passes/fuse.c: moves a convolution's neighbours into it, so that its output is written
 * once. Arithmetic on the weights is left as nodes, for constant folding. */
#include <math.h>

#include "engine/passes/match.h"
#include "engine/passes/passes.h"

/* A Conv that nothing has been applied to yet, beyond its bias and perhaps a residual. */
static const struct node *open_conv(const struct value *value)
{
    const struct node *conv = match_sole(value, &op_conv);
    return conv && ((const struct conv_attrs *)conv->attrs)->activation.kind == UNARY_NONE ? conv
                                                                                           : NULL;
}

/* Whether it is finite constants, one for all channels or one for each. */
static bool is_per_channel(const struct value *value, const struct type *image, bool may_be_zero)
{
    const struct type *type = &value->type;
    if (!value->is_constant || image->rank < 1 || type->rank > image->rank)
        return false;
    struct dim count = type_span(type, 0, type->rank);
    if (count.size != 1 && (!dim_same(count, type->dims[type->rank - 1]) ||
                            !dim_same(count, image->dims[image->rank - 1])))
        return false;
    const float *numbers = type->data;
    for (int64_t i = 0; i < count.size; i++)
        if (!isfinite(numbers[i]) || (!may_be_zero && !isnormal(numbers[i])))
            return false;
    return true;
}

/* This is how BatchNormalization, which importers lower to a product and a sum, disappears. */
static struct value *fuse_affine(struct graph *graph, enum binary_kind kind, const struct value *x,
                                 struct value *operand)
{
    const struct node *conv = open_conv(x);
    if (!conv || conv->inputs[CONV_RESIDUAL] ||
        !is_per_channel(operand, &x->type, kind != BINARY_DIV))
        return NULL;
    struct value *filter = conv->inputs[CONV_FILTER], *bias = conv->inputs[CONV_BIAS];
    if (!type_is_static(&filter->type))
        return NULL;

    int64_t channels = filter->type.dims[0].size;
    struct value *vector = emit_reshape(graph, operand, INTS(-1));
    if (kind == BINARY_MUL || kind == BINARY_DIV) {
        struct value *column = filter->type.rank == 2
                                   ? emit_reshape(graph, operand, INTS(-1, 1))
                                   : emit_reshape(graph, operand, INTS(-1, 1, 1, 1));
        filter = emit_binary(graph, kind, filter, column);
    } else if (!bias) {
        struct value *zero = graph_scalar_f32(graph, 0);
        bias = graph_emit(graph, &op_expand, NULL, zero, emit_ints(graph, INTS(channels)));
    }
    bias = bias ? emit_binary(graph, kind, bias, vector) : NULL;
    return graph_emit(graph, &op_conv, conv->attrs, conv->inputs[CONV_X], filter, bias);
}

static struct value *fuse_residual(struct graph *graph, const struct value *x, struct value *other)
{
    const struct node *conv = open_conv(x);
    if (!conv || conv->inputs[CONV_RESIDUAL] || !match_same_shape(x, other))
        return NULL;
    return graph_emit(graph, &op_conv, conv->attrs, conv->inputs[CONV_X], conv->inputs[CONV_FILTER],
                      conv->inputs[CONV_BIAS], other);
}

static bool is_affine(enum binary_kind kind)
{
    return kind == BINARY_ADD || kind == BINARY_SUB || kind == BINARY_MUL || kind == BINARY_DIV;
}

static struct value *fuse_binary(struct graph *graph, const struct node *node)
{
    enum binary_kind kind = binary_kind_of(node);
    bool commutes = kind == BINARY_ADD || kind == BINARY_MUL;
    if (!is_affine(kind))
        return NULL;
    struct value *result = NULL;
    for (size_t i = 0; !result && i < (commutes ? 2 : 1); i++) {
        result = fuse_affine(graph, kind, node->inputs[i], node->inputs[!i]);
        if (!result && kind == BINARY_ADD)
            result = fuse_residual(graph, node->inputs[i], node->inputs[!i]);
    }
    return result;
}

static struct value *fuse_activation(struct graph *graph, const struct node *node,
                                     const struct value *x)
{
    const struct node *conv = open_conv(x);
    if (!conv)
        return NULL;
    struct conv_attrs attrs = *(const struct conv_attrs *)conv->attrs;
    attrs.activation = *(const struct unary *)node->attrs;
    return graph_emit_array(graph, &op_conv, &attrs, conv->inputs, conv->n_inputs);
}

/* A constant for each channel of a DepthToSpace's output, as one for each of its input's. */
static struct value *before_spreading(struct graph *graph, const struct node *spread,
                                      struct value *operand, struct allowance *allowance)
{
    const struct type *in = &spread->inputs[0]->type, *out = &spread->outputs[0]->type;
    if (!is_per_channel(operand, out, true))
        return NULL;
    if (type_is_single(&operand->type))
        return operand;
    int64_t wide = in->dims[in->rank - 1].size, channels = out->dims[out->rank - 1].size;
    int64_t groups = ((const struct depth_to_space_attrs *)spread->attrs)->groups;
    if ((size_t)wide * sizeof(float) > allowance->fold_bytes)
        return NULL;
    allowance->fold_bytes -= (size_t)wide * sizeof(float);
    struct value *repeated = graph_constant(graph, DTYPE_F32, &(struct shape){1, {wide}}, NULL);
    for (int64_t i = 0; repeated && i < wide; i++) {
        int64_t piece = groups ? channels / groups : 1, group = i / (wide / channels * piece);
        ((float *)value_data(repeated))[i] =
            ((const float *)operand->type.data)[group * piece + i % piece];
    }
    return repeated;
}

/* A transposed convolution ends in a DepthToSpace, which what follows has to pass. */
static struct value *fuse_past_spreading(struct graph *graph, const struct node *node,
                                         struct allowance *allowance)
{
    const struct node *spread = match_sole(node->inputs[0], &op_depth_to_space);
    const struct node *conv = spread ? open_conv(spread->inputs[0]) : NULL;
    if (!conv || !type_is_static(&conv->inputs[CONV_FILTER]->type))
        return NULL;
    struct value *y = NULL;
    if (node->op == &op_unary) {
        y = fuse_activation(graph, node, spread->inputs[0]);
    } else if (is_affine(binary_kind_of(node))) {
        struct value *operand = before_spreading(graph, spread, node->inputs[1], allowance);
        y = operand ? fuse_affine(graph, binary_kind_of(node), spread->inputs[0], operand) : NULL;
    }
    return y ? graph_emit(graph, &op_depth_to_space, spread->attrs, y) : NULL;
}

static bool pads_with(const struct node *pad, int64_t zero_point)
{
    const struct value *fill = pad->inputs[2];
    if (((const struct pad_attrs *)pad->attrs)->mode != PAD_CONSTANT ||
        !pad->inputs[1]->is_constant || pad->inputs[3] || (fill && !fill->is_constant))
        return false;
    if (fill && fill->type.dtype == DTYPE_F32)
        return *(const float *)fill->type.data == 0;
    return match_integer(fill, 0) == zero_point;
}

/* Keras and TensorFlow write uneven padding as a Pad before the convolution. */
static struct value *fuse_padding(struct graph *graph, const struct node *node)
{
    enum { WIDEST_PAD = 1 << 10 };
    bool is_float = node->op == &op_conv;
    const struct node *pad = match_sole(node->inputs[0], &op_pad);
    if (!pad || node->inputs[1]->type.rank != 4 || pad->inputs[0]->type.rank != 4 ||
        !pads_with(pad, is_float ? 0 : ((const struct qconv_attrs *)node->attrs)->x.zero_point))
        return NULL;

    void *attrs = node_copy_attrs(graph, node);
    struct value **inputs = node_copy_inputs(graph, node);
    if (!attrs || !inputs)
        return NULL;
    struct window *window =
        is_float ? &((struct conv_attrs *)attrs)->window : &((struct qconv_attrs *)attrs)->window;
    for (size_t i = 0; i < 8; i++) {
        int64_t size = type_element(&pad->inputs[1]->type, i).size;
        size_t axis = i % 4;
        bool is_spatial = axis == 1 || axis == 2;
        if (window->padding != PADDING_EXPLICIT || size < 0 || size > (is_spatial ? WIDEST_PAD : 0))
            return NULL;
        if (is_spatial)
            (i < 4 ? window->pads_before : window->pads_after)[axis - 1] += size;
    }
    inputs[0] = pad->inputs[0];
    return graph_emit_array(graph, node->op, attrs, inputs, node->n_inputs);
}

void fuse_visit(struct graph *graph, struct node *node, void *context)
{
    struct value *result = NULL;
    if (node->op == &op_binary)
        result = fuse_binary(graph, node);
    else if (node->op == &op_unary)
        result = fuse_activation(graph, node, node->inputs[0]);
    else if (node->op == &op_conv || node->op == &op_qconv)
        result = fuse_padding(graph, node);
    if (!result && (node->op == &op_binary || node->op == &op_unary))
        result = fuse_past_spreading(graph, node, context);
    if (result)
        graph_replace(graph, node->outputs[0], result);
}
