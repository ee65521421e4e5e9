/* Arithmetic, comparison, logic, activations and casts. */
#include <math.h>

#include "engine/import/onnx/half_floats.h"
#include "engine/import/onnx/known.h"
#include "engine/import/onnx/operators.h"

static struct value *lower_unary(struct onnx_node *node)
{
    return emit_unary(node->graph, node->variant, node->inputs[0]);
}

static struct value *activate(struct onnx_node *node, enum unary_kind kind, float alpha, float beta)
{
    struct unary function = {kind, alpha, beta};
    return graph_emit(node->graph, &op_unary, &function, node->inputs[0]);
}

static struct value *lower_relu(struct onnx_node *node)
{
    return emit_clamp(node->graph, node->inputs[0], 0, INFINITY);
}

static struct value *lower_leaky_relu(struct onnx_node *node)
{
    return activate(node, UNARY_LEAKY_RELU, onnx_float(node, "alpha", 0.01F), 0);
}

static struct value *lower_thresholded_relu(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    struct value *threshold = emit_number_like(graph, x, onnx_float(node, "alpha", 1));
    struct value *passes = emit_binary(graph, BINARY_LESS, threshold, x);
    struct value *zero = emit_number_like(graph, x, 0);
    return graph_emit(graph, &op_where, NULL, passes, x, zero);
}

static struct value *lower_elu(struct onnx_node *node)
{
    return activate(node, UNARY_ELU, onnx_float(node, "alpha", 1), 1);
}

static struct value *lower_selu(struct onnx_node *node)
{
    float alpha = onnx_float(node, "alpha", 1.6732632F);
    return activate(node, UNARY_ELU, alpha, onnx_float(node, "gamma", 1.050701F));
}

static struct value *lower_celu(struct onnx_node *node)
{
    float alpha = onnx_float(node, "alpha", 1);
    if (!(alpha > 0))
        return onnx_refuse(node, "alpha %g", alpha);
    node->inputs[0] = emit_with_number(node->graph, BINARY_DIV, node->inputs[0], alpha);
    return activate(node, UNARY_ELU, 1, alpha);
}

static struct value *lower_hard_sigmoid(struct onnx_node *node)
{
    float alpha = onnx_float(node, "alpha", 0.2F);
    return activate(node, UNARY_HARD_SIGMOID, alpha, onnx_float(node, "beta", 0.5F));
}

static struct value *lower_hard_swish(struct onnx_node *node)
{
    return activate(node, UNARY_HARD_SWISH, 1.0F / 6, 0.5F);
}

static struct value *lower_swish(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    float alpha = onnx_float(node, "alpha", 1);
    if (alpha == 1)
        return emit_unary(graph, UNARY_SILU, x);
    struct value *scaled = emit_with_number(graph, BINARY_MUL, x, alpha);
    return emit_binary(graph, BINARY_MUL, x, emit_unary(graph, UNARY_SIGMOID, scaled));
}

static struct value *lower_gelu(struct onnx_node *node)
{
    bool uses_tanh = onnx_choice(node, "approximate", CHOICES("none", "tanh"));
    return emit_unary(node->graph, uses_tanh ? UNARY_GELU_TANH : UNARY_GELU, node->inputs[0]);
}

static struct value *lower_mish(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0], *softplus = emit_unary(graph, UNARY_SOFTPLUS, x);
    return emit_binary(graph, BINARY_MUL, x, emit_unary(graph, UNARY_TANH, softplus));
}

static struct value *lower_softsign(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0], *magnitude = emit_unary(graph, UNARY_ABS, x);
    return emit_binary(graph, BINARY_DIV, x, emit_with_number(graph, BINARY_ADD, magnitude, 1));
}

/* Reads a bound that a clamp can hold. An absent one leaves `number` as it is. */
static bool read_bound(const struct value *bound, float *number)
{
    if (!onnx_is_single_constant(bound, DTYPE_F32))
        return !bound;
    *number = *(const float *)value_data(bound);
    return !isnan(*number);
}

static struct value *lower_clip(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    struct value *min = onnx_operand(node, "min", KIND_FLOAT, 1);
    struct value *max = onnx_operand(node, "max", KIND_FLOAT, 2);
    float lowest = -INFINITY, highest = INFINITY;
    if (read_bound(min, &lowest) && read_bound(max, &highest))
        return min || max ? emit_clamp(graph, x, lowest, highest) : x;
    x = min ? emit_binary(graph, BINARY_MAX, x, min) : x;
    return max ? emit_binary(graph, BINARY_MIN, x, max) : x;
}

/* Joins any number of inputs, from the left. */
static struct value *lower_binary(struct onnx_node *node)
{
    struct value *result = node->inputs[0];
    for (size_t i = 1; i < node->n_inputs; i++)
        result = emit_binary(node->graph, node->variant, result, node->inputs[i]);
    return result;
}

static struct value *lower_swapped(struct onnx_node *node)
{
    return emit_binary(node->graph, node->variant, node->inputs[1], node->inputs[0]);
}

static struct value *lower_mean(struct onnx_node *node)
{
    return emit_with_number(node->graph, BINARY_DIV, lower_binary(node), (double)node->n_inputs);
}

static struct value *lower_mod(struct onnx_node *node)
{
    enum binary_kind kind = onnx_flag(node, "fmod", false) ? BINARY_REMAINDER : BINARY_MOD;
    return emit_binary(node->graph, kind, node->inputs[0], node->inputs[1]);
}

static bool is_exact_in_f32(const struct value *x)
{
    int64_t number;
    if (known_number(x, &number))
        return number > -(1 << 24) && number < 1 << 24;
    return x && dtype_size(x->type.dtype) < sizeof(float);
}

/* The exponent may have another type than the base, whose type the result has. */
static struct value *lower_pow(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    enum dtype result = dtype_of(node->inputs[0]);
    enum dtype other = dtype_of(node->inputs[1]), common = DTYPE_F64;
    if (result == other || (result == DTYPE_F32 && is_exact_in_f32(node->inputs[1])))
        common = result;
    else if (dtype_is_integer(result) && dtype_is_integer(other))
        common = DTYPE_I64;
    struct value *base = emit_as(graph, node->inputs[0], common);
    struct value *exponent = emit_as(graph, node->inputs[1], common);
    return emit_as(graph, emit_binary(graph, BINARY_POW, base, exponent), result);
}

static struct value *lower_bitwise_not(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    if (graph_failed(graph))
        return NULL;
    struct value *ones = graph_constant(graph, x->type.dtype, &(struct shape){0}, &(int64_t){-1});
    return emit_binary(graph, BINARY_XOR, x, ones);
}

static struct value *lower_bit_shift(struct onnx_node *node)
{
    bool is_right = onnx_choice(node, onnx_required(node, "direction"), CHOICES("LEFT", "RIGHT"));
    return emit_binary(node->graph, is_right ? BINARY_SHIFT_RIGHT : BINARY_SHIFT_LEFT,
                       node->inputs[0], node->inputs[1]);
}

static struct value *lower_is_nan(struct onnx_node *node)
{
    struct value *x = node->inputs[0];
    return emit_unary(node->graph, UNARY_NOT, emit_binary(node->graph, BINARY_EQUAL, x, x));
}

static struct value *lower_is_inf(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    bool positive = onnx_flag(node, "detect_positive", true);
    bool negative = onnx_flag(node, "detect_negative", true);
    if (!positive && !negative)
        return emit_binary(graph, BINARY_LESS, x, x);
    if (positive && negative)
        x = emit_unary(graph, UNARY_ABS, x);
    return emit_with_number(graph, BINARY_EQUAL, x, positive ? INFINITY : -INFINITY);
}

static struct value *lower_shrink(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    float bias = onnx_float(node, "bias", 0), limit = onnx_float(node, "lambd", 0.5F);
    enum dtype dtype = dtype_of(node->inputs[0]);
    if (dtype == DTYPE_I64 || dtype == DTYPE_U64)
        return onnx_refuse_inputs(node, "input is %s", dtype_name(dtype));
    struct value *x = emit_as(graph, node->inputs[0], dtype == DTYPE_F32 ? dtype : DTYPE_F64);
    struct value *is_above = emit_binary(graph, BINARY_LESS, emit_number_like(graph, x, limit), x);
    struct value *lowered = emit_with_number(graph, BINARY_SUB, x, bias);
    struct value *zero = emit_number_like(graph, x, 0);
    struct value *y = graph_emit(graph, &op_where, NULL, is_above, lowered, zero);
    struct value *is_below = emit_with_number(graph, BINARY_LESS, x, -limit);
    struct value *raised = emit_with_number(graph, BINARY_ADD, x, bias);
    return emit_as(graph, graph_emit(graph, &op_where, NULL, is_below, raised, y), dtype);
}

static struct value *lower_where(struct onnx_node *node)
{
    return graph_emit_array(node->graph, &op_where, NULL, node->inputs, node->n_inputs);
}

static struct value *cast_to(struct onnx_node *node, enum dtype to)
{
    /* These two concern only the 8-bit floats, which are refused. */
    onnx_ignore(node, "saturate");
    onnx_ignore(node, "round_mode");
    return emit_as(node->graph, half_floats_cast_source(node->inputs[0], to), to);
}

static struct value *lower_cast(struct onnx_node *node)
{
    enum dtype to = onnx_dtype_attribute(node, "to");
    if (!to)
        onnx_invalid(node, "attribute to names no type");
    return cast_to(node, to);
}

static struct value *lower_bit_cast(struct onnx_node *node)
{
    enum dtype to = onnx_dtype_attribute(node, onnx_required(node, "to"));
    struct cast_attrs attrs = {.to = to == DTYPE_BOOL ? DTYPE_U8 : to}; /* a bool must be 0 or 1 */
    struct value *bits = graph_emit(node->graph, &op_bitcast, &attrs, node->inputs[0]);
    return emit_as(node->graph, bits, to);
}

static struct value *lower_cast_like(struct onnx_node *node)
{
    return cast_to(node, dtype_of(node->inputs[1]));
}

const struct onnx_operator onnx_elementwise_operators[] = {
    {"Abs", 1, 1, .lower = lower_unary, .variant = UNARY_ABS},
    {"Acos", 1, 1, .lower = lower_unary, .variant = UNARY_ACOS},
    {"Acosh", 1, 1, .lower = lower_unary, .variant = UNARY_ACOSH},
    {"Add", 2, 2, .lower = lower_binary, .variant = BINARY_ADD},
    {"And", 2, 2, .lower = lower_binary, .variant = BINARY_AND},
    {"Asin", 1, 1, .lower = lower_unary, .variant = UNARY_ASIN},
    {"Asinh", 1, 1, .lower = lower_unary, .variant = UNARY_ASINH},
    {"Atan", 1, 1, .lower = lower_unary, .variant = UNARY_ATAN},
    {"Atanh", 1, 1, .lower = lower_unary, .variant = UNARY_ATANH},
    {"BitCast", 1, 1, .lower = lower_bit_cast, .takes_half_floats = true},
    {"BitShift", 2, 2, .lower = lower_bit_shift},
    {"BitwiseAnd", 2, 2, .lower = lower_binary, .variant = BINARY_AND},
    {"BitwiseNot", 1, 1, .lower = lower_bitwise_not},
    {"BitwiseOr", 2, 2, .lower = lower_binary, .variant = BINARY_OR},
    {"BitwiseXor", 2, 2, .lower = lower_binary, .variant = BINARY_XOR},
    {"Cast", 1, 1, .lower = lower_cast, .takes_half_floats = true},
    {"CastLike", 2, 2, .lower = lower_cast_like, .takes_half_floats = true},
    {"Ceil", 1, 1, .lower = lower_unary, .variant = UNARY_CEIL},
    {"Celu", 1, 1, .lower = lower_celu, .only_floats = true},
    {"Clip", 1, 3, .lower = lower_clip},
    {"Cos", 1, 1, .lower = lower_unary, .variant = UNARY_COS},
    {"Cosh", 1, 1, .lower = lower_unary, .variant = UNARY_COSH},
    {"Div", 2, 2, .lower = lower_binary, .variant = BINARY_DIV},
    {"Elu", 1, 1, .lower = lower_elu},
    {"Equal", 2, 2, .lower = lower_binary, .variant = BINARY_EQUAL},
    {"Erf", 1, 1, .lower = lower_unary, .variant = UNARY_ERF},
    {"Exp", 1, 1, .lower = lower_unary, .variant = UNARY_EXP},
    {"Floor", 1, 1, .lower = lower_unary, .variant = UNARY_FLOOR},
    {"Gelu", 1, 1, .lower = lower_gelu},
    {"Greater", 2, 2, .lower = lower_swapped, .variant = BINARY_LESS},
    {"GreaterOrEqual", 2, 2, .lower = lower_swapped, .variant = BINARY_LESS_EQUAL},
    {"HardSigmoid", 1, 1, .lower = lower_hard_sigmoid},
    {"HardSwish", 1, 1, .lower = lower_hard_swish},
    {"IsInf", 1, 1, .lower = lower_is_inf, .only_floats = true},
    {"IsNaN", 1, 1, .lower = lower_is_nan, .only_floats = true},
    {"LeakyRelu", 1, 1, .lower = lower_leaky_relu},
    {"Less", 2, 2, .lower = lower_binary, .variant = BINARY_LESS},
    {"LessOrEqual", 2, 2, .lower = lower_binary, .variant = BINARY_LESS_EQUAL},
    {"Log", 1, 1, .lower = lower_unary, .variant = UNARY_LOG},
    {"Max", 1, ANY_NUMBER, .lower = lower_binary, .variant = BINARY_MAX},
    {"Mean", 1, ANY_NUMBER, .lower = lower_mean, .variant = BINARY_ADD, .only_floats = true},
    {"Min", 1, ANY_NUMBER, .lower = lower_binary, .variant = BINARY_MIN},
    {"Mish", 1, 1, .lower = lower_mish},
    {"Mod", 2, 2, .lower = lower_mod},
    {"Mul", 2, 2, .lower = lower_binary, .variant = BINARY_MUL},
    {"Neg", 1, 1, .lower = lower_unary, .variant = UNARY_NEG},
    {"Not", 1, 1, .lower = lower_unary, .variant = UNARY_NOT},
    {"Or", 2, 2, .lower = lower_binary, .variant = BINARY_OR},
    {"Pow", 2, 2, .lower = lower_pow},
    {"PRelu", 2, 2, .lower = lower_binary, .variant = BINARY_PRELU},
    {"Reciprocal", 1, 1, .lower = lower_unary, .variant = UNARY_RECIPROCAL},
    {"Relu", 1, 1, .lower = lower_relu},
    {"Round", 1, 1, .lower = lower_unary, .variant = UNARY_ROUND},
    {"Selu", 1, 1, .lower = lower_selu},
    {"Shrink", 1, 1, .lower = lower_shrink},
    {"Sigmoid", 1, 1, .lower = lower_unary, .variant = UNARY_SIGMOID},
    {"Sign", 1, 1, .lower = lower_unary, .variant = UNARY_SIGN},
    {"Sin", 1, 1, .lower = lower_unary, .variant = UNARY_SIN},
    {"Sinh", 1, 1, .lower = lower_unary, .variant = UNARY_SINH},
    {"Softplus", 1, 1, .lower = lower_unary, .variant = UNARY_SOFTPLUS},
    {"Softsign", 1, 1, .lower = lower_softsign, .only_floats = true},
    {"Sqrt", 1, 1, .lower = lower_unary, .variant = UNARY_SQRT},
    {"Sub", 2, 2, .lower = lower_binary, .variant = BINARY_SUB},
    {"Sum", 1, ANY_NUMBER, .lower = lower_binary, .variant = BINARY_ADD},
    {"Swish", 1, 1, .lower = lower_swish, .only_floats = true},
    {"Tan", 1, 1, .lower = lower_unary, .variant = UNARY_TAN},
    {"Tanh", 1, 1, .lower = lower_unary, .variant = UNARY_TANH},
    {"ThresholdedRelu", 1, 1, .lower = lower_thresholded_relu, .only_floats = true},
    {"Where", 3, 3, .lower = lower_where},
    {"Xor", 2, 2, .lower = lower_binary, .variant = BINARY_XOR},
    {0},
};
