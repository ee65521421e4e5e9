/* Quantised operators. Those with fixed scales become Dequantize, their float twin, and Quantize,
 * for a pass to fuse. The dynamic ones work on the integers from the start. */
#include <math.h>
#include <string.h>

#include "engine/import/onnx/operators.h"

/* `in` points at a tensor, its scale and its zero point. The axis counts only for vectors. */
static struct value *dequantize(struct graph *graph, struct value *const *in, int64_t axis)
{
    struct quantize_attrs attrs = {axis, ROUNDING_ONNX};
    return graph_emit_array(graph, &op_dequantize, &attrs, in, 3);
}

/* `in` points at a scale and a zero point. Without the latter, the result has type `otherwise`. */
static struct value *quantize(struct graph *graph, struct value *x, struct value *const *in,
                              int64_t axis, enum dtype otherwise)
{
    if (graph_failed(graph))
        return NULL;
    struct value *zero_point = in[1] ? in[1] : emit_zero(graph, otherwise);
    struct quantize_attrs attrs = {axis, ROUNDING_ONNX};
    return graph_emit(graph, &op_quantize, &attrs, x, in[0], zero_point);
}

/* A scale or zero point for each block along the axis, as an f32 for each element of input 0. */
static struct value *spread_blocks(struct onnx_node *node, struct value *blocks, int64_t block_size,
                                   int64_t axis)
{
    struct graph *graph = node->graph;
    struct value *places = count_up_to(graph, size_of(graph, node->inputs[0], axis));
    places = size_with(graph, places, BINARY_DIV, block_size);
    return graph_emit(graph, &op_gather, &(struct axis_attrs){axis},
                      emit_as(graph, blocks, DTYPE_F32), places);
}

static struct value *quantize_blocks(struct onnx_node *node, int64_t block_size, int64_t axis,
                                     enum dtype to)
{
    struct graph *graph = node->graph;
    struct value **in = node->inputs, *scale = spread_blocks(node, in[1], block_size, axis);
    struct value *y = emit_binary(graph, BINARY_DIV, emit_as(graph, in[0], DTYPE_F32), scale);
    y = emit_unary(graph, UNARY_ROUND, y);
    if (in[2])
        y = emit_binary(graph, BINARY_ADD, y, spread_blocks(node, in[2], block_size, axis));
    return emit_cast(graph, y, in[2] ? in[2]->type.dtype : to);
}

static struct value *dequantize_blocks(struct onnx_node *node, int64_t block_size, int64_t axis)
{
    struct graph *graph = node->graph;
    struct value **in = node->inputs, *y = emit_cast(graph, in[0], DTYPE_F32);
    if (in[2])
        y = emit_binary(graph, BINARY_SUB, y, spread_blocks(node, in[2], block_size, axis));
    return emit_binary(graph, BINARY_MUL, y, spread_blocks(node, in[1], block_size, axis));
}

/* 0 where the scales are not for blocks. */
static int64_t read_block_size(struct onnx_node *node)
{
    int64_t block_size = onnx_int(node, "block_size", 0);
    if (block_size < 0)
        onnx_invalid(node, "block_size is negative");
    return node->inputs[1] && type_is_single(&node->inputs[1]->type) ? 0 : block_size;
}

static struct value *lower_quantize(struct onnx_node *node)
{
    onnx_ignore(node, "saturate"); /* concerns only the 8-bit floats, which are refused */
    int64_t block_size = read_block_size(node);
    if (onnx_int(node, "precision", 0))
        onnx_expect(node, "precision", ELEMENT_TYPE_F32);
    int64_t axis = onnx_int(node, "axis", 1);
    enum dtype to = onnx_dtype_attribute(node, "output_dtype");
    if (to && node->inputs[2] && to != node->inputs[2]->type.dtype)
        return onnx_invalid(node, "output_dtype is not the zero point's type");
    if (block_size)
        return quantize_blocks(node, block_size, axis, to ? to : DTYPE_U8);
    return quantize(node->graph, node->inputs[0], node->inputs + 1, axis, to ? to : DTYPE_U8);
}

static struct value *lower_dequantize(struct onnx_node *node)
{
    int64_t block_size = read_block_size(node), axis = onnx_int(node, "axis", 1);
    if (onnx_int(node, "output_dtype", 0))
        onnx_expect(node, "output_dtype", ELEMENT_TYPE_F32);
    return block_size ? dequantize_blocks(node, block_size, axis)
                      : dequantize(node->graph, node->inputs, axis);
}

/* Lowers the float twin on `operands`, and quantises by the two inputs from `output_scale` on. */
static struct value *requantized(struct onnx_node *node, const char *twin, struct value **operands,
                                 size_t n_operands, size_t output_scale)
{
    struct value *output[] = {node->inputs[output_scale], node->inputs[output_scale + 1]};
    enum dtype like_input = dtype_of(node->inputs[0]);
    struct value *y = onnx_lower_as(node, twin, operands, n_operands);
    return quantize(node->graph, y, output, 1, like_input);
}

/* A bias is in the units of the sums that it joins. */
static struct value *dequantize_bias(struct onnx_node *node, struct value *bias, float factor)
{
    enum { X_SCALE = 1, WEIGHT_SCALE = 4 };
    struct graph *graph = node->graph;
    if (!bias)
        return NULL;
    struct value *scale =
        emit_binary(graph, BINARY_MUL, node->inputs[X_SCALE], node->inputs[WEIGHT_SCALE]);
    scale = emit_scaled(graph, scale, factor);
    return dequantize(graph, (struct value *[]){bias, scale, NULL}, -1);
}

static struct value *lower_qlinear_conv(struct onnx_node *node)
{
    struct value *operands[3];
    operands[0] = dequantize(node->graph, node->inputs, 1);
    operands[1] = dequantize(node->graph, node->inputs + 3, 0);
    operands[2] = dequantize_bias(node, node->inputs[8], 1);
    return requantized(node, "Conv", operands, 3, 6);
}

static struct value *lower_qlinear_matmul(struct onnx_node *node)
{
    struct value *operands[2], *output[] = {node->inputs[6], node->inputs[7]};
    operands[0] = dequantize(node->graph, node->inputs, -2);
    operands[1] = dequantize(node->graph, node->inputs + 3, -1);
    return quantize(node->graph, onnx_lower_as(node, "MatMul", operands, 2), output, -2, DTYPE_U8);
}

/* The least or greatest of zero and all the elements, as a scalar. */
static struct value *range_end(struct graph *graph, struct value *x, bool is_top)
{
    struct reduce_attrs attrs = {.kind = is_top ? REDUCE_MAX : REDUCE_MIN};
    struct value *end =
        emit_reshape(graph, graph_emit(graph, &op_reduce, &attrs, x), (struct ints){0});
    return emit_clamp(graph, end, is_top ? 0 : -INFINITY, is_top ? INFINITY : 0);
}

/* Fills `out` with the bytes, their scale and their zero point. */
static void quantize_dynamically(struct graph *graph, struct value *x, struct value **out)
{
    struct value *bottom = range_end(graph, x, false);
    struct value *range = emit_binary(graph, BINARY_SUB, range_end(graph, x, true), bottom);
    struct value *is_flat = emit_with_number(graph, BINARY_EQUAL, range, 0);
    struct value *step = emit_with_number(graph, BINARY_DIV, range, UINT8_MAX);
    out[1] = graph_emit(graph, &op_where, NULL, is_flat, graph_scalar_f32(graph, 1), step);
    out[2] = quantize(graph, emit_unary(graph, UNARY_NEG, bottom), (struct value *[]){out[1], NULL},
                      0, DTYPE_U8);
    out[0] = quantize(graph, x, out + 1, 0, DTYPE_U8);
}

static struct value *lower_dynamic_quantize(struct onnx_node *node)
{
    struct value *results[3];
    quantize_dynamically(node->graph, node->inputs[0], results);
    onnx_set_output(node, 1, results[1]);
    onnx_set_output(node, 2, results[2]);
    return results[0];
}

static struct value *steps_from_zero(struct graph *graph, struct value *x, struct value *zero)
{
    x = emit_cast(graph, x, DTYPE_F64);
    return zero ? emit_binary(graph, BINARY_SUB, x, emit_cast(graph, zero, DTYPE_F64)) : x;
}

struct value *onnx_multiply_integers(struct graph *graph, struct value *a, struct value *b,
                                     struct value *a_zero, struct value *b_zero)
{
    if (graph_failed(graph))
        return NULL;
    bool is_per_row = a_zero && !type_is_single(&a_zero->type);
    if (b->type.rank == 2 && !is_per_row)
        return emit_conv_integer(graph, &(struct conv_attrs){.groups = 1}, a,
                                 emit_transpose(graph, b, INTS(1, 0)), b_zero, a_zero);

    /* In f64 the sums are exact, and OpenBLAS does the work. */
    if (is_per_row && a_zero->type.rank == 1)
        a_zero = emit_unsqueeze(graph, a_zero, INTS(1));
    struct value *left = steps_from_zero(graph, a, a_zero);
    struct value *right = steps_from_zero(graph, b, b_zero);
    return emit_cast(graph, graph_emit(graph, &op_matmul, NULL, left, right), DTYPE_I32);
}

static struct value *lower_matmul_integer(struct onnx_node *node)
{
    struct value **in = node->inputs;
    return onnx_multiply_integers(node->graph, in[0], in[1], in[2], in[3]);
}

const struct onnx_operator onnx_quantized_operators[] = {
    {"DequantizeLinear", 2, 3, .lower = lower_dequantize},
    {"DynamicQuantizeLinear", 1, 1, .lower = lower_dynamic_quantize, .only_f32 = true},
    {"MatMulInteger", 2, 4, .lower = lower_matmul_integer},
    {"QLinearConv", 8, 9, .lower = lower_qlinear_conv},
    {"QLinearMatMul", 8, 8, .lower = lower_qlinear_matmul},
    {"QuantizeLinear", 2, 3, .lower = lower_quantize},
    {0},
};

static const char *twin_name(const struct onnx_node *node)
{
    return node->op_type + strlen("QLinear");
}

static struct value *lower_qlinear_unary(struct onnx_node *node)
{
    onnx_expect(node, "channels_last", 0);
    struct value *x = dequantize(node->graph, node->inputs, 1);
    return requantized(node, twin_name(node), &x, 1, 3);
}

static struct value *lower_qlinear_softmax(struct onnx_node *node)
{
    /* Its axis is the last by default, whichever opset's Softmax it stands for. */
    int64_t opset = onnx_int(node, onnx_required(node, "opset"), 0);
    node->opset = onnx_has(node, "axis") ? opset : 13;
    return lower_qlinear_unary(node);
}

static struct value *lower_qlinear_binary(struct onnx_node *node)
{
    struct value *operands[2];
    operands[0] = dequantize(node->graph, node->inputs, 1);
    operands[1] = dequantize(node->graph, node->inputs + 3, 1);
    return requantized(node, twin_name(node), operands, 2, 6);
}

/* The output's scale and zero point come first, then three inputs for each part. */
static struct value *lower_qlinear_concat(struct onnx_node *node)
{
    struct value **in = node->inputs, *output[] = {in[0], in[1]};
    size_t n_parts = node->n_inputs / 3;
    if (node->n_inputs % 3 != 2)
        onnx_invalid(node, "a part lacks its scale or zero point");
    for (size_t i = 0; i < n_parts && !graph_failed(node->graph); i++)
        in[i] = dequantize(node->graph, in + 2 + 3 * i, 1);
    return quantize(node->graph, onnx_lower_as(node, "Concat", in, n_parts), output, 1, DTYPE_U8);
}

static struct value *lower_qgemm(struct onnx_node *node)
{
    struct value *operands[3];
    operands[0] = dequantize(node->graph, node->inputs, onnx_flag(node, "transA", false) ? 1 : 0);
    operands[1] =
        dequantize(node->graph, node->inputs + 3, onnx_flag(node, "transB", false) ? 0 : 1);
    operands[2] = dequantize_bias(node, node->inputs[6], onnx_float(node, "alpha", 1));
    if (!node->inputs[7])
        return onnx_lower_as(node, "Gemm", operands, 3);
    return requantized(node, "Gemm", operands, 3, 7);
}

/* `a` and `b` each point at a tensor, its scale and its zero point. */
static struct value *multiply_to_floats(struct graph *graph, struct value *const *a,
                                        struct value *const *b, struct value *bias)
{
    struct value *sums = onnx_multiply_integers(graph, a[0], b[0], a[2], b[2]);
    struct value *scale = emit_binary(graph, BINARY_MUL, a[1], b[1]);
    struct value *y = emit_binary(graph, BINARY_MUL, emit_cast(graph, sums, DTYPE_F32), scale);
    return emit_biased(graph, y, bias);
}

static struct value *lower_matmul_integer_to_float(struct onnx_node *node)
{
    struct value **in = node->inputs, *a[] = {in[0], in[2], in[4]}, *b[] = {in[1], in[3], in[5]};
    if (in[2] && in[2]->type.rank == 1 && !type_is_single(&in[2]->type))
        return onnx_refuse_inputs(node, "a vector of scales for A");
    return multiply_to_floats(node->graph, a, b, in[6]);
}

static struct value *lower_dynamic_quantize_matmul(struct onnx_node *node)
{
    struct value *a[3];
    quantize_dynamically(node->graph, node->inputs[0], a);
    return multiply_to_floats(node->graph, a, node->inputs + 1, node->inputs[4]);
}

/* Weights are [directions, depth, gates], with a scale for each direction, or each of its columns.
 */
static struct value *real_lstm_weights(struct graph *graph, struct value *stored,
                                       struct value *const *parameters)
{
    struct value *scale = reshape_keeping(graph, parameters[0], INTS(0, 1, -1));
    struct value *zero =
        emit_cast(graph, reshape_keeping(graph, parameters[1], INTS(0, 1, -1)), DTYPE_F32);
    struct value *steps = emit_binary(graph, BINARY_SUB, emit_cast(graph, stored, DTYPE_F32), zero);
    return emit_transpose(graph, emit_binary(graph, BINARY_MUL, steps, scale), INTS(0, 2, 1));
}

/* The input is rounded by the range of all of it, and each sequence's state by its own. */
static struct value *lower_dynamic_quantize_lstm(struct onnx_node *node)
{
    enum { X, WEIGHTS, RECURRENCE, WEIGHTS_SCALE = 8, RECURRENCE_SCALE = 10, N_INPUTS = 12 };
    struct value **in = node->inputs, *x[3];
    for (size_t i = WEIGHTS_SCALE; i < N_INPUTS; i++)
        if (!in[i])
            return onnx_invalid(node, "input %zu is missing", i);
    quantize_dynamically(node->graph, in[X], x);
    in[X] = dequantize(node->graph, x, 0);
    in[WEIGHTS] = real_lstm_weights(node->graph, in[WEIGHTS], in + WEIGHTS_SCALE);
    in[RECURRENCE] = real_lstm_weights(node->graph, in[RECURRENCE], in + RECURRENCE_SCALE);
    return onnx_recurrent(node, CELL_LSTM, STATE_ASYMMETRIC);
}

const struct onnx_operator onnx_microsoft_operators[] = {
    {"DequantizeLinear", 2, 3, .lower = lower_dequantize},
    {"DynamicQuantizeLSTM", 3, 12, .lower = lower_dynamic_quantize_lstm},
    {"DynamicQuantizeMatMul", 3, 5, .lower = lower_dynamic_quantize_matmul},
    {"MatMulIntegerToFloat", 4, 7, .lower = lower_matmul_integer_to_float},
    {"QGemm", 6, 9, .lower = lower_qgemm},
    {"QLinearAdd", 2, 8, .lower = lower_qlinear_binary},
    {"QLinearAveragePool", 2, 5, .lower = lower_qlinear_unary},
    {"QLinearConcat", 5, ANY_NUMBER, .lower = lower_qlinear_concat},
    {"QLinearGlobalAveragePool", 5, 5, .lower = lower_qlinear_unary},
    {"QLinearLeakyRelu", 2, 5, .lower = lower_qlinear_unary},
    {"QLinearMul", 2, 8, .lower = lower_qlinear_binary},
    {"QLinearSigmoid", 2, 5, .lower = lower_qlinear_unary},
    {"QLinearSoftmax", 2, 5, .lower = lower_qlinear_softmax},
    {"QuantizeLinear", 2, 3, .lower = lower_quantize},
    {0},
};
