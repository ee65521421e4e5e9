/* engine/passes/quantize.c: makes integer nodes of Dequantize, operator, Quantize.
 *
 * One sweep delays each Dequantize past the operators that only move elements. The next looks back
 * from each Quantize. What neither recognises still runs, in float. */
#include <math.h>

#include "engine/ops/quantization.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

/* The constant, per-tensor parameters of a Quantize or Dequantize on bytes. */
static bool read_parameters(const struct node *node, struct quantization *out)
{
    if (!node)
        return false;
    const struct value *scale = node->inputs[QUANT_SCALE], *zero = node->inputs[QUANT_ZERO_POINT];
    const struct value *integers = node->op == &op_quantize ? node->outputs[0] : node->inputs[0];
    if (!dtype_is_byte_integer(integers->type.dtype) || !scale->is_constant ||
        !type_is_single(&scale->type) ||
        (zero && !(zero->is_constant && type_is_single(&zero->type))))
        return false;
    *out = (struct quantization){*(const float *)scale->type.data, match_integer(zero, 0)};
    return isnormal(out->scale) && out->scale > 0;
}

/* The bytes that `value` is a per-tensor dequantisation of, or NULL. */
static struct value *dequantized_from(const struct value *value, struct quantization *parameters)
{
    const struct node *node = value_made_by(value, &op_dequantize);
    return read_parameters(node, parameters) ? node->inputs[QUANT_X] : NULL;
}

static bool same_parameters(struct quantization a, struct quantization b)
{
    return a.scale == b.scale && a.zero_point == b.zero_point;
}

static struct value *dequantize_like(struct graph *graph, const struct node *model, int64_t axis,
                                     struct value *integers)
{
    return graph_emit(graph, &op_dequantize, &(struct quantize_attrs){.axis = axis}, integers,
                      model->inputs[QUANT_SCALE], model->inputs[QUANT_ZERO_POINT]);
}

/* Filters are dequantised per channel, so their axis has to follow. */
static struct value *sink_past_transpose(struct graph *graph, const struct node *node,
                                         const struct node *dequantize, const int64_t *perm)
{
    int rank = node->outputs[0]->type.rank;
    int64_t old_axis = ((const struct quantize_attrs *)dequantize->attrs)->axis, new_axis = 0;
    for (int axis = 0; axis < rank; axis++)
        if (perm[axis] == old_axis || perm[axis] - rank == old_axis)
            new_axis = axis;
    struct value *moved =
        emit_transpose(graph, dequantize->inputs[QUANT_X], (struct ints){(size_t)rank, perm});
    return dequantize_like(graph, dequantize, new_axis, moved);
}

static struct value *sink_past_mover(struct graph *graph, const struct node *node,
                                     const struct node *dequantize)
{
    struct quantization shared, own;
    bool is_max_pool =
        node->op == &op_pool && ((const struct pool_attrs *)node->attrs)->kind == POOL_MAX;
    const struct resize_attrs *resize = node->op == &op_resize ? node->attrs : NULL;
    bool picks = resize && resize->mode == RESIZE_NEAREST && resize->coordinates != RESIZE_CROP;
    bool commutes =
        is_max_pool || picks || node->op == &op_pad || node->op->traits & OP_MOVES_ELEMENTS;
    if (!commutes || node->n_outputs != 1 || !read_parameters(dequantize, &shared))
        return NULL;

    struct value **inputs = node_copy_inputs(graph, node);
    if (!inputs)
        return NULL;
    for (size_t i = 0; i < node->n_inputs; i++) {
        if (!inputs[i] || (op_input_in(node->op->parameter_inputs, i) &&
                           (picks || inputs[i]->type.dtype != DTYPE_F32)))
            continue;
        inputs[i] = dequantized_from(inputs[i], &own);
        if (!inputs[i] || !same_parameters(own, shared) ||
            inputs[i]->type.dtype != dequantize->inputs[QUANT_X]->type.dtype)
            return NULL;
    }
    if (node->op == &op_pad && !inputs[2])
        inputs[2] = dequantize->inputs[QUANT_ZERO_POINT]; /* the fill that stands for zero */
    struct value *moved = graph_emit_array(graph, node->op, node->attrs, inputs, node->n_inputs);
    return dequantize_like(graph, dequantize, 0, moved);
}

void sink_dequantize_visit(struct graph *graph, struct node *node, void *context UNUSED)
{
    const struct node *dequantize = value_made_by(node->inputs[0], &op_dequantize);
    if (!dequantize)
        return;
    int64_t perm[MAX_RANK];
    struct value *result = match_transpose(node->outputs[0], perm)
                               ? sink_past_transpose(graph, node, dequantize, perm)
                               : sink_past_mover(graph, node, dequantize);
    if (result)
        graph_replace(graph, node->outputs[0], result);
}

/* Whether the Dequantize has constant parameters, single or along axis 0. */
static bool is_per_output_channel(const struct node *node)
{
    const struct value *scale = node->inputs[QUANT_SCALE], *zero = node->inputs[QUANT_ZERO_POINT];
    int64_t axis = ((const struct quantize_attrs *)node->attrs)->axis;
    if (!scale->is_constant || (zero && !zero->is_constant))
        return false;
    const float *scales = scale->type.data;
    for (int64_t i = 0; i < type_span(&scale->type, 0, scale->type.rank).size; i++)
        if (!isnormal(scales[i]) || scales[i] < 0)
            return false;
    return (type_is_single(&scale->type) && (!zero || type_is_single(&zero->type))) || axis == 0 ||
           axis == -node->inputs[QUANT_X]->type.rank;
}

static size_t channel_index(const struct value *parameter, int64_t channel)
{
    return parameter && !type_is_single(&parameter->type) ? (size_t)channel : 0;
}

static float channel_scale(const struct node *dequantize, int64_t channel)
{
    const struct value *scale = dequantize->inputs[QUANT_SCALE];
    return ((const float *)scale->type.data)[channel_index(scale, channel)];
}

/* Whether the bias counts in the same steps as the sums, so that it can be added to them. */
static bool bias_fits_sums(const struct node *bias, const struct node *filter, float x_scale)
{
    if (!bias || bias->inputs[QUANT_X]->type.dtype != DTYPE_I32 ||
        !type_is_static(&bias->inputs[QUANT_X]->type) || !is_per_output_channel(bias))
        return false;
    const struct value *zero = bias->inputs[QUANT_ZERO_POINT];
    bool varies = !type_is_single(&bias->inputs[QUANT_SCALE]->type) ||
                  !type_is_single(&filter->inputs[QUANT_SCALE]->type) ||
                  (zero && !type_is_single(&zero->type));
    for (int64_t o = 0; o < (varies ? filter->outputs[0]->type.dims[0].size : 1); o++) {
        float wanted = x_scale * channel_scale(filter, o);
        if (fabsf(channel_scale(bias, o) - wanted) > 1e-6F * wanted ||
            match_integer(zero, channel_index(zero, o)) != 0)
            return false;
    }
    return true;
}

static struct value *fuse_conv(struct graph *graph, const struct node *conv,
                               const struct quantized_output *output)
{
    const struct conv_attrs *from = conv->attrs;
    struct qconv_attrs attrs = {.window = from->window, .groups = from->groups, .output = *output};
    struct value *x = dequantized_from(conv->inputs[CONV_X], &attrs.x);
    const struct node *filter = value_made_by(conv->inputs[CONV_FILTER], &op_dequantize);
    const struct node *bias = value_made_by(conv->inputs[CONV_BIAS], &op_dequantize);
    if (!x || !filter || conv->inputs[CONV_RESIDUAL] || from->activation.kind != UNARY_NONE)
        return NULL;
    struct value *weights = filter->inputs[QUANT_X], *zero = filter->inputs[QUANT_ZERO_POINT];
    if (!dtype_is_byte_integer(weights->type.dtype) || !type_is_static(&weights->type) ||
        !is_per_output_channel(filter) ||
        (conv->inputs[CONV_BIAS] && !bias_fits_sums(bias, filter, attrs.x.scale)))
        return NULL;

    if (!zero)
        zero = graph_constant(graph, weights->type.dtype, &(struct shape){0}, &(uint8_t){0});
    return graph_emit(graph, &op_qconv, &attrs, x, weights, filter->inputs[QUANT_SCALE], zero,
                      bias ? bias->inputs[QUANT_X] : NULL);
}

static struct value *fuse_binary(struct graph *graph, const struct node *binary,
                                 const struct quantized_output *output)
{
    enum binary_kind kind = binary_kind_of(binary);
    if (kind != BINARY_ADD && kind != BINARY_SUB && kind != BINARY_MUL)
        return NULL;
    static const enum qbinary_kind kinds[] = {
        [BINARY_ADD] = QBINARY_ADD, [BINARY_SUB] = QBINARY_SUB, [BINARY_MUL] = QBINARY_MUL};
    struct qbinary_attrs attrs = {.kind = kinds[kind], .output = *output};
    struct value *a = dequantized_from(binary->inputs[0], &attrs.a);
    struct value *b = dequantized_from(binary->inputs[1], &attrs.b);
    /* TFLite's fixed-point sum has 19 bits to spare for a finer output scale. */
    if (!a || !b || fmaxf(attrs.a.scale, attrs.b.scale) >= 0x1p18F * output->y.scale)
        return NULL;
    return graph_emit(graph, &op_qbinary, &attrs, a, b);
}

/* Any function of one byte is a table. Feeding all 256 through the same nodes leaves the
 * arithmetic to constant folding. */
static struct value *fuse_function(struct graph *graph, const struct node *quantize,
                                   const struct quantized_output *output)
{
    const struct node *chain[4];
    size_t length = 0;
    const struct value *value = quantize->inputs[QUANT_X];
    for (; length < COUNT_OF(chain) && value_made_by(value, &op_unary); length++) {
        chain[length] = value->producer;
        value = value->producer->inputs[0];
    }
    struct quantization parameters;
    struct value *x = dequantized_from(value, &parameters);
    if (!x)
        return NULL;
    if (!length && x->type.dtype == output->to && same_parameters(parameters, output->y))
        return x;

    uint8_t bytes[256];
    for (size_t i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = (uint8_t)i;
    struct value *table = graph_constant(graph, x->type.dtype, &(struct shape){1, {256}}, bytes);
    table = dequantize_like(graph, value->producer, 0, table);
    while (length--)
        table = graph_emit(graph, &op_unary, chain[length]->attrs, table);
    struct quantize_attrs attrs = {.rounding = output->rounding};
    table = graph_emit(graph, &op_quantize, &attrs, table, quantize->inputs[QUANT_SCALE],
                       quantize->inputs[QUANT_ZERO_POINT]);
    return graph_emit(graph, &op_lookup, NULL, x, table);
}

void quantize_visit(struct graph *graph, struct node *node, void *context UNUSED)
{
    struct quantized_output output = {.to = node->outputs[0]->type.dtype};
    if (node->op != &op_quantize || !read_parameters(node, &output.y))
        return;
    output.rounding = ((const struct quantize_attrs *)node->attrs)->rounding;

    const struct value *real = node->inputs[QUANT_X];
    const struct node *clamp = match_sole_unary(real, UNARY_CLAMP);
    const struct unary *bounds = clamp ? clamp->attrs : NULL;
    output.bounds[0] = quantized_bound(&output, bounds ? bounds->alpha : -INFINITY);
    output.bounds[1] = quantized_bound(&output, bounds ? bounds->beta : INFINITY);
    real = clamp ? clamp->inputs[0] : real;

    struct value *result;
    if (match_sole(real, &op_conv))
        result = fuse_conv(graph, real->producer, &output);
    else if (match_sole(real, &op_binary))
        result = fuse_binary(graph, real->producer, &output);
    else
        result = fuse_function(graph, node, &output);
    if (result)
        graph_replace(graph, node->outputs[0], result);
}
