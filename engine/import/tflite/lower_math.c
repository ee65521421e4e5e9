/* Elementwise arithmetic, activations, reductions and conversions. */
#include <math.h>

#include "engine/import/tflite/quantized.h"

static void lower_function(struct operation *op, struct unary function)
{
    struct value *y = graph_emit(op->graph, &op_unary, &function, operation_real_input(op, 0));
    operation_real_output(op, y, FUSED_NONE);
}

static void lower_unary(struct operation *op)
{
    lower_function(op, (struct unary){.kind = (enum unary_kind)op->row->variant});
}

static void lower_relu(struct operation *op)
{
    operation_real_output(op, operation_real_input(op, 0), (unsigned)op->row->variant);
}

static void lower_relu_0_to_1(struct operation *op)
{
    lower_function(op, (struct unary){UNARY_CLAMP, 0, 1});
}

static void lower_leaky_relu(struct operation *op)
{
    enum { ALPHA };
    lower_function(op, (struct unary){UNARY_LEAKY_RELU, flat_f32(op->options, ALPHA), 0});
}

static void lower_elu(struct operation *op)
{
    lower_function(op, (struct unary){UNARY_ELU, 1, 1});
}

static void lower_hard_swish(struct operation *op)
{
    lower_function(op, (struct unary){UNARY_HARD_SWISH, 1.0F / 6, 0.5F});
}

static void lower_gelu(struct operation *op)
{
    enum { APPROXIMATE };
    enum unary_kind kind = flat_u8(op->options, APPROXIMATE) ? UNARY_GELU_TANH : UNARY_GELU;
    lower_function(op, (struct unary){.kind = kind});
}

static void lower_rsqrt(struct operation *op)
{
    struct value *root = emit_unary(op->graph, UNARY_SQRT, operation_real_input(op, 0));
    operation_real_output(op, emit_unary(op->graph, UNARY_RECIPROCAL, root), FUSED_NONE);
}

static void lower_square(struct operation *op)
{
    operation_real_output(op, emit_square(op->graph, operation_real_input(op, 0)), FUSED_NONE);
}

/* Joins the input at `first` with the other one, by the row's kind of Binary. */
static struct value *combine(struct operation *op, size_t first)
{
    struct value *a = operation_real_input(op, first);
    struct value *b = operation_real_input(op, 1 - first);
    return emit_binary(op->graph, (enum binary_kind)op->row->variant, a, b);
}

static void lower_binary(struct operation *op)
{
    enum { ACTIVATION }; /* the only other option concerns int16 */
    operation_real_output(op, combine(op, 0), flat_u8(op->options, ACTIVATION));
}

static void lower_swapped(struct operation *op)
{
    operation_output(op, 0, combine(op, 1));
}

static void lower_negated(struct operation *op)
{
    operation_output(op, 0, emit_unary(op->graph, UNARY_NOT, combine(op, 0)));
}

static void lower_squared(struct operation *op)
{
    operation_real_output(op, emit_square(op->graph, combine(op, 0)), FUSED_NONE);
}

/* Dividing integers truncates, which is one too high just where the two remainders differ, by b. No
 * step of this can overflow, as taking the remainder off `a` first could. */
static struct value *emit_floored_quotient(struct graph *graph, struct value *a, struct value *b)
{
    struct value *quotient = emit_binary(graph, BINARY_DIV, a, b);
    if (!dtype_is_integer(dtype_of(a)))
        return emit_unary(graph, UNARY_FLOOR, quotient);
    struct value *floored = emit_binary(graph, BINARY_MOD, a, b);
    struct value *truncated = emit_binary(graph, BINARY_REMAINDER, a, b);
    struct value *gap = emit_binary(graph, BINARY_SUB, floored, truncated);
    return emit_binary(graph, BINARY_SUB, quotient, emit_binary(graph, BINARY_DIV, gap, b));
}

static void lower_floor_div(struct operation *op)
{
    struct value *a = operation_real_input(op, 0);
    struct value *b = operation_real_input(op, 1);
    operation_real_output(op, emit_floored_quotient(op->graph, a, b), FUSED_NONE);
}

static struct value *emit_is_negative(struct graph *graph, struct value *x)
{
    return x ? emit_binary(graph, BINARY_LESS, x, emit_zero(graph, x->type.dtype)) : NULL;
}

/* A zero shows its sign in its reciprocal. */
static struct value *emit_has_sign_bit(struct graph *graph, struct value *x)
{
    struct value *inverse = emit_unary(graph, UNARY_RECIPROCAL, x);
    return emit_is_negative(graph, emit_binary(graph, BINARY_ADD, x, inverse));
}

static void lower_atan2(struct operation *op)
{
    struct graph *graph = op->graph;
    struct value *y = operation_input(op, 0), *x = operation_input(op, 1);
    struct value *rise = emit_unary(graph, UNARY_ABS, y), *run = emit_unary(graph, UNARY_ABS, x);
    /* Two zeros, or two infinities, have no quotient. */
    struct value *are_equal = emit_binary(graph, BINARY_EQUAL, rise, run);
    struct value *diagonal = emit_unary(graph, UNARY_SIGN, rise);
    struct value *slope = emit_binary(graph, BINARY_DIV, rise, run);
    struct value *angle = emit_unary(
        graph, UNARY_ATAN, graph_emit(graph, &op_where, NULL, are_equal, diagonal, slope));

    struct value *half_turn = emit_number_like(graph, x, M_PI);
    struct value *mirrored = emit_binary(graph, BINARY_SUB, half_turn, angle);
    angle = graph_emit(graph, &op_where, NULL, emit_has_sign_bit(graph, x), mirrored, angle);
    mirrored = emit_unary(graph, UNARY_NEG, angle);
    operation_output(
        op, 0, graph_emit(graph, &op_where, NULL, emit_has_sign_bit(graph, y), mirrored, angle));
}

/* Counts are clamped to the type's width. A negative number shifts as its complement does. */
static void lower_right_shift(struct operation *op)
{
    struct graph *graph = op->graph;
    struct value *x = operation_input(op, 0);
    enum dtype dtype = x->type.dtype;
    if (!dtype_is_integer(dtype))
        operation_refuse(op, ERROR_INVALID, "it shifts integers, not %s", dtype_name(dtype));
    float last_bit = (float)(8 * dtype_size(dtype) - 1);
    struct value *count = emit_clamp(graph, operation_input(op, 1), 0, last_bit);
    struct value *signs = emit_binary(graph, BINARY_SUB, emit_zero(graph, x->type.dtype),
                                      emit_cast(graph, emit_is_negative(graph, x), dtype));
    struct value *y = emit_cast(graph, emit_binary(graph, BINARY_XOR, x, signs), DTYPE_U64);
    y = emit_binary(graph, BINARY_SHIFT_RIGHT, y, emit_cast(graph, count, DTYPE_U64));
    operation_output(op, 0, emit_binary(graph, BINARY_XOR, emit_cast(graph, y, dtype), signs));
}

static void lower_add_n(struct operation *op)
{
    struct value *sum = operation_real_input(op, 0);
    for (size_t i = 1; i < op->n_inputs; i++)
        sum = emit_binary(op->graph, BINARY_ADD, sum, operation_real_input(op, i));
    operation_real_output(op, sum, FUSED_NONE);
}

static void lower_select_v2(struct operation *op)
{
    struct value *a = operation_real_input(op, 1);
    struct value *b = operation_real_input(op, 2);
    struct value *y = graph_emit(op->graph, &op_where, NULL, operation_input(op, 0), a, b);
    operation_real_output(op, y, FUSED_NONE);
}

static void lower_softmax(struct operation *op)
{
    enum { BETA };
    struct softmax_attrs attrs = {.axis = -1, .log = op->row->options != OPTIONS_SOFTMAX};
    float beta = attrs.log ? 1 : flat_f32(op->options, BETA);
    struct value *x = operation_real_input(op, 0);
    x = emit_scaled(op->graph, x, beta);
    operation_real_output(op, graph_emit(op->graph, &op_softmax, &attrs, x), FUSED_NONE);
}

static void lower_l2_normalization(struct operation *op)
{
    enum { ACTIVATION };
    const float least_norm = 1e-6F;
    struct graph *graph = op->graph;
    struct value *x = operation_real_input(op, 0), *last_axis = emit_ints(graph, INTS(-1));
    struct reduce_attrs attrs = {.kind = REDUCE_SUM};
    struct value *sum = graph_emit(graph, &op_reduce, &attrs, emit_square(graph, x), last_axis);
    struct value *norm =
        emit_clamp(graph, emit_unary(graph, UNARY_SQRT, sum), least_norm, INFINITY);
    operation_real_output(op, emit_binary(graph, BINARY_DIV, x, norm),
                          flat_u8(op->options, ACTIVATION));
}

/* Reduces along the axes of input 1, by the row's kind of Reduce. */
static struct value *reduce(struct operation *op, struct value *x, bool keep_dims)
{
    struct reduce_attrs attrs = {.kind = (enum reduce_kind)op->row->variant, .empty_is_none = true};
    struct value *axes = operation_list(op, 1);
    struct value *y = graph_emit(op->graph, &op_reduce, &attrs, x, axes);
    /* With an empty list, Squeeze would drop every axis of size 1. */
    if (keep_dims || operation_list_length(op, 1) == 0)
        return y;
    return graph_emit(op->graph, &op_squeeze, NULL, y, axes);
}

static void lower_reduce(struct operation *op)
{
    enum { KEEP_DIMS };
    struct value *y = reduce(op, operation_real_input(op, 0), flat_u8(op->options, KEEP_DIMS));
    operation_real_output(op, y, FUSED_NONE);
}

static void lower_reduce_bools(struct operation *op)
{
    enum { KEEP_DIMS };
    struct value *bytes = emit_cast(op->graph, operation_input(op, 0), DTYPE_U8);
    bytes = reduce(op, bytes, flat_u8(op->options, KEEP_DIMS));
    operation_output(op, 0, emit_cast(op->graph, bytes, DTYPE_BOOL));
}

/* Options that name a type, here and in CAST and SHAPE, only repeat what the output declares. */
static void lower_arg_extreme(struct operation *op)
{
    /* With one positive scale, stored integers rank as their real numbers do. */
    if (tensor_is_quantized(op->inputs[0]))
        affine_prepare_single(op, op->inputs[0]);
    struct value *indices = reduce(op, operation_input(op, 0), false);
    if (op->outputs[0]->dtype == DTYPE_I32)
        indices = emit_cast(op->graph, indices, DTYPE_I32);
    operation_output(op, 0, indices);
}

static void lower_cast(struct operation *op)
{
    operation_output(op, 0, emit_cast(op->graph, operation_input(op, 0), op->outputs[0]->dtype));
}

static void lower_quantize(struct operation *op)
{
    struct value *real = operation_real_input(op, 0);
    affine_prepare(op, op->outputs[0]);
    operation_output(op, 0, emit_quantize(op->graph, real, &op->outputs[0]->affine));
}

static void lower_dequantize(struct operation *op)
{
    struct tflite_tensor *x = op->inputs[0];
    if (dtype_is_float(x->dtype))
        operation_output(op, 0, emit_cast(op->graph, x->value, DTYPE_F32));
    else if (affine_prepare(op, x))
        operation_output(op, 0, emit_dequantize(op->graph, x->value, &x->affine));
}

const struct lowering math_lowerings[] = {
    {"ABS", lower_unary, 1, 1, .variant = UNARY_ABS},
    {"ADD", lower_binary, 2, 2, .options = OPTIONS_ADD, .variant = BINARY_ADD},
    {"ADD_N", lower_add_n, 1, ANY_NUMBER, .options = OPTIONS_NONE},
    {"ARG_MAX", lower_arg_extreme, 2, 2, .options = OPTIONS_ARG_MAX, .variant = REDUCE_ARG_MAX},
    {"ARG_MIN", lower_arg_extreme, 2, 2, .options = OPTIONS_ARG_MIN, .variant = REDUCE_ARG_MIN},
    {"ATAN2", lower_atan2, 2, 2, .options = OPTIONS_NONE},
    {"BITWISE_XOR", lower_binary, 2, 2, .variant = BINARY_XOR},
    {"CAST", lower_cast, 1, 1, .options = OPTIONS_CAST},
    {"CEIL", lower_unary, 1, 1, .variant = UNARY_CEIL},
    {"COS", lower_unary, 1, 1, .variant = UNARY_COS},
    {"DEQUANTIZE", lower_dequantize, 1, 1, .options = OPTIONS_NONE},
    {"DIV", lower_binary, 2, 2, .options = OPTIONS_DIV, .variant = BINARY_DIV},
    {"ELU", lower_elu, 1, 1, .options = OPTIONS_NONE},
    {"EQUAL", lower_binary, 2, 2, .variant = BINARY_EQUAL},
    {"EXP", lower_unary, 1, 1, .variant = UNARY_EXP},
    {"FLOOR", lower_unary, 1, 1, .variant = UNARY_FLOOR},
    {"FLOOR_DIV", lower_floor_div, 2, 2, .options = OPTIONS_NONE},
    {"FLOOR_MOD", lower_binary, 2, 2, .variant = BINARY_MOD},
    {"GELU", lower_gelu, 1, 1, .options = OPTIONS_GELU},
    {"GREATER", lower_swapped, 2, 2, .variant = BINARY_LESS},
    {"GREATER_EQUAL", lower_swapped, 2, 2, .variant = BINARY_LESS_EQUAL},
    {"HARD_SWISH", lower_hard_swish, 1, 1, .options = OPTIONS_NONE},
    {"L2_NORMALIZATION", lower_l2_normalization, 1, 1, .options = OPTIONS_L2_NORM},
    {"LEAKY_RELU", lower_leaky_relu, 1, 1, .options = OPTIONS_LEAKY_RELU},
    {"LESS", lower_binary, 2, 2, .variant = BINARY_LESS},
    {"LESS_EQUAL", lower_binary, 2, 2, .variant = BINARY_LESS_EQUAL},
    {"LOG", lower_unary, 1, 1, .variant = UNARY_LOG},
    {"LOGICAL_AND", lower_binary, 2, 2, .variant = BINARY_AND},
    {"LOGICAL_NOT", lower_unary, 1, 1, .variant = UNARY_NOT},
    {"LOGICAL_OR", lower_binary, 2, 2, .variant = BINARY_OR},
    {"LOGISTIC", lower_unary, 1, 1, .variant = UNARY_SIGMOID},
    {"LOG_SOFTMAX", lower_softmax, 1, 1, .options = OPTIONS_NONE},
    {"MAXIMUM", lower_binary, 2, 2, .variant = BINARY_MAX},
    {"MEAN", lower_reduce, 2, 2, .options = OPTIONS_REDUCER, .variant = REDUCE_MEAN},
    {"MINIMUM", lower_binary, 2, 2, .variant = BINARY_MIN},
    {"MUL", lower_binary, 2, 2, .options = OPTIONS_MUL, .variant = BINARY_MUL},
    {"NEG", lower_unary, 1, 1, .variant = UNARY_NEG},
    {"NOT_EQUAL", lower_negated, 2, 2, .variant = BINARY_EQUAL},
    {"POW", lower_binary, 2, 2, .variant = BINARY_POW},
    {"PRELU", lower_binary, 2, 2, .variant = BINARY_PRELU},
    {"QUANTIZE", lower_quantize, 1, 1, .options = OPTIONS_NONE},
    {"REDUCE_ALL", lower_reduce_bools, 2, 2, .options = OPTIONS_REDUCER, .variant = REDUCE_MIN},
    {"REDUCE_ANY", lower_reduce_bools, 2, 2, .options = OPTIONS_REDUCER, .variant = REDUCE_MAX},
    {"REDUCE_MAX", lower_reduce, 2, 2, .options = OPTIONS_REDUCER, .variant = REDUCE_MAX},
    {"REDUCE_MIN", lower_reduce, 2, 2, .options = OPTIONS_REDUCER, .variant = REDUCE_MIN},
    {"REDUCE_PROD", lower_reduce, 2, 2, .options = OPTIONS_REDUCER, .variant = REDUCE_PRODUCT},
    {"RELU", lower_relu, 1, 1, .variant = FUSED_RELU},
    {"RELU6", lower_relu, 1, 1, .variant = FUSED_RELU6},
    {"RELU_0_TO_1", lower_relu_0_to_1, 1, 1, .options = OPTIONS_NONE},
    {"RELU_N1_TO_1", lower_relu, 1, 1, .variant = FUSED_RELU_N1_TO_1},
    {"RIGHT_SHIFT", lower_right_shift, 2, 2, .options = OPTIONS_NONE},
    {"ROUND", lower_unary, 1, 1, .variant = UNARY_ROUND},
    {"RSQRT", lower_rsqrt, 1, 1, .options = OPTIONS_NONE},
    {"SELECT_V2", lower_select_v2, 3, 3, .options = OPTIONS_NONE},
    {"SIGN", lower_unary, 1, 1, .variant = UNARY_SIGN},
    {"SIN", lower_unary, 1, 1, .variant = UNARY_SIN},
    {"SOFTMAX", lower_softmax, 1, 1, .options = OPTIONS_SOFTMAX},
    {"SQRT", lower_unary, 1, 1, .variant = UNARY_SQRT},
    {"SQUARE", lower_square, 1, 1, .options = OPTIONS_NONE},
    {"SQUARED_DIFFERENCE", lower_squared, 2, 2, .variant = BINARY_SUB},
    {"SUB", lower_binary, 2, 2, .options = OPTIONS_SUB, .variant = BINARY_SUB},
    {"SUM", lower_reduce, 2, 2, .options = OPTIONS_REDUCER, .variant = REDUCE_SUM},
    {"TANH", lower_unary, 1, 1, .variant = UNARY_TANH},
    {0},
};
