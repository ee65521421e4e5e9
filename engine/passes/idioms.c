/* engine/passes/idioms.c: recognises layer normalisation, GELU and attention, which exporters spell
 * out in up to a dozen nodes and in many orders. Each rule returns what replaces the node's output,
 * or NULL. Most steps may have other users, which keep what they need alive. */
#include <math.h>

#include "engine/ops/operands.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

enum { NORM_X, NORM_SCALE, NORM_BIAS, NORM_INPUTS };

static struct value *unary_input(const struct value *value, enum unary_kind kind)
{
    const struct node *node = match_unary(value, kind);
    return node ? node->inputs[0] : NULL;
}

static struct value *base_of_power(const struct value *value, float exponent)
{
    float number;
    struct value *base = match_with_scalar(value, BINARY_POW, &number);
    return base && number == exponent ? base : NULL;
}

/* x, if the value is its mean along the last axis. */
static struct value *mean_input(const struct value *value)
{
    const struct node *node = value_made_by(value, &op_reduce);
    if (!node || ((const struct reduce_attrs *)node->attrs)->kind != REDUCE_MEAN ||
        !node->inputs[1] || list_length(&node->inputs[1]->type) != 1 || value->type.rank < 1)
        return NULL;
    struct dim axis = type_element(&node->inputs[1]->type, 0);
    return dim_is(axis, -1) || dim_is(axis, value->type.rank - 1) ? node->inputs[0] : NULL;
}

/* x, if the value is x - mean(x). */
static struct value *centered_input(const struct value *value)
{
    const struct node *node = match_binary(value, BINARY_SUB);
    return node && mean_input(node->inputs[1]) == node->inputs[0] ? node->inputs[0] : NULL;
}

static struct value *squared_input(const struct value *value)
{
    const struct node *node = match_binary(value, BINARY_MUL);
    return node && node->inputs[0] == node->inputs[1] ? node->inputs[0] : base_of_power(value, 2);
}

static struct value *root_input(const struct value *value)
{
    struct value *x = unary_input(value, UNARY_SQRT);
    return x ? x : base_of_power(value, 0.5F);
}

static struct value *inverse_root_input(const struct value *value)
{
    const struct node *quotient = match_binary(value, BINARY_DIV);
    float number;
    if (quotient && match_scalar(quotient->inputs[0], quotient->inputs[1], &number) && number == 1)
        return root_input(quotient->inputs[1]);
    struct value *x = root_input(unary_input(value, UNARY_RECIPROCAL));
    return x ? x : base_of_power(value, -0.5F);
}

/* x, if the value is mean(x * x) + epsilon. */
static struct value *energy_input(const struct value *value, float *epsilon)
{
    return squared_input(mean_input(match_with_scalar(value, BINARY_ADD, epsilon)));
}

/* For x / sqrt(energy). */
static struct value *normalized(struct graph *graph, struct value *x, const struct value *energy)
{
    struct layer_norm_attrs attrs = {0};
    const struct value *measured = energy_input(energy, &attrs.epsilon);
    struct value *source = centered_input(x);
    if (!measured || (measured != x && (!source || source != centered_input(measured))))
        return NULL;
    attrs.keeps_mean = !source;
    return graph_emit(graph, &op_layer_norm, &attrs, source ? source : x);
}

/* Whether it is a constant with one number for each place on the last axis of x. */
static bool runs_along_rows(const struct value *vector, const struct value *x)
{
    const struct type *type = &vector->type;
    return vector->is_constant && type->rank >= 1 && type->rank <= x->type.rank &&
           dim_is(type_span(type, 0, type->rank - 1), 1) &&
           dim_same(type->dims[type->rank - 1], x->type.dims[x->type.rank - 1]);
}

/* Makes the vector the NORM_SCALE or NORM_BIAS of a LayerNorm that lacks it. */
static struct value *with_vector(struct graph *graph, const struct value *x, struct value *vector,
                                 size_t input)
{
    const struct node *norm = match_sole(x, &op_layer_norm);
    if (!norm || norm->inputs[input] || norm->inputs[NORM_BIAS] || !runs_along_rows(vector, x))
        return NULL;
    struct value *inputs[NORM_INPUTS] = {norm->inputs[NORM_X], norm->inputs[NORM_SCALE]};
    inputs[input] = emit_reshape(graph, vector, INTS(-1));
    return graph_emit_array(graph, &op_layer_norm, norm->attrs, inputs, COUNT_OF(inputs));
}

static struct value *other_factor(const struct value *value, const struct value *factor)
{
    const struct node *node = match_binary(value, BINARY_MUL);
    for (size_t i = 0; node && i < 2; i++)
        if (node->inputs[i] == factor)
            return node->inputs[!i];
    return NULL;
}

/* TensorFlow's x * gain + (bias - mean(x) * gain), where gain is scale / sqrt(energy). */
static struct value *distributed_norm(struct graph *graph, const struct value *scaled,
                                      const struct value *offset)
{
    const struct node *product = match_binary(scaled, BINARY_MUL);
    const struct node *difference = match_binary(offset, BINARY_SUB);
    for (size_t i = 0; product && difference && i < 4; i++) {
        struct value *x = product->inputs[i % 2], *gain = product->inputs[!(i % 2)];
        const struct node *parts = match_binary(gain, BINARY_MUL);
        if (!parts || !x || mean_input(other_factor(difference->inputs[1], gain)) != x)
            continue;
        struct layer_norm_attrs attrs = {0};
        struct value *scale = parts->inputs[i / 2], *bias = difference->inputs[0];
        const struct value *energy = inverse_root_input(parts->inputs[!(i / 2)]);
        if (centered_input(energy_input(energy, &attrs.epsilon)) != x ||
            !runs_along_rows(scale, x) || !runs_along_rows(bias, x))
            continue;
        scale = emit_reshape(graph, scale, INTS(-1));
        bias = emit_reshape(graph, bias, INTS(-1));
        return graph_emit(graph, &op_layer_norm, &attrs, x, scale, bias);
    }
    return NULL;
}

enum { TERMS = 4, DEEPEST = 6 };

/* Coefficients from the constant up. */
struct cubic {
    double of[TERMS];
};

static bool multiply_cubics(struct cubic *product, struct cubic a, struct cubic b)
{
    *product = (struct cubic){0};
    for (int i = 0; i < TERMS; i++) {
        for (int k = 0; k < TERMS; k++) {
            if (i + k < TERMS)
                product->of[i + k] += a.of[i] * b.of[k];
            else if (a.of[i] != 0 && b.of[k] != 0)
                return false;
        }
    }
    return true;
}

/* Reads the value as a polynomial in x, so that the order of its operations does not matter. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static bool read_cubic(const struct value *value, const struct value *x, int depth, struct cubic *y)
{
    float number = 0;
    if (value == x || match_scalar(value, x, &number)) {
        *y = (struct cubic){{number, value == x}};
        return true;
    }
    const struct node *node = value_made_by(value, &op_binary);
    struct cubic a, b;
    if (!node || !depth || !read_cubic(node->inputs[0], x, depth - 1, &a) ||
        !read_cubic(node->inputs[1], x, depth - 1, &b))
        return false;
    bool by_number = match_scalar(node->inputs[1], x, &number);
    switch (binary_kind_of(node)) {
    case BINARY_ADD:
        for (int i = 0; i < TERMS; i++)
            y->of[i] = a.of[i] + b.of[i];
        return true;
    case BINARY_MUL:
        return multiply_cubics(y, a, b);
    case BINARY_DIV:
        return by_number && multiply_cubics(y, a, (struct cubic){{1.0 / number}});
    case BINARY_POW:
        return by_number && (number == 2 || number == 3) && multiply_cubics(y, a, a) &&
               (number == 2 || multiply_cubics(y, *y, a));
    default:
        return false;
    }
}

static bool is_cubic(const struct value *value, const struct value *x, struct cubic wanted)
{
    const double tolerance = 1e-6; /* some files give the constants to six digits */
    struct cubic found;
    if (!value || !read_cubic(value, x, DEEPEST, &found))
        return false;
    for (int i = 0; i < TERMS; i++)
        if (!(fabs(found.of[i] - wanted.of[i]) <= tolerance * wanted.of[i]))
            return false;
    return true;
}

/* Takes a scalar factor off a value that nothing else uses. */
static struct value *unscaled(struct value *value, float *factor)
{
    float number;
    struct value *rest = value->n_uses == 1 ? match_with_scalar(value, BINARY_MUL, &number) : NULL;
    if (rest)
        *factor *= number;
    return rest ? rest : value;
}

/* For factor * a * b, if that is x / 2 * (1 + erf(...)) or x / 2 * (1 + tanh(...)). */
static struct value *gelu(struct graph *graph, float factor, struct value *a, struct value *b)
{
    const double slope = M_2_SQRTPI * M_SQRT1_2, bend = 0.044715;
    float one = 0;
    struct value *x = unscaled(a, &factor);
    const struct value *step = match_with_scalar(unscaled(b, &factor), BINARY_ADD, &one);
    if (!step || one != 1 || factor != 0.5F)
        return NULL;
    if (is_cubic(unary_input(step, UNARY_ERF), x, (struct cubic){{0, M_SQRT1_2}}))
        return emit_unary(graph, UNARY_GELU, x);
    if (is_cubic(unary_input(step, UNARY_TANH), x, (struct cubic){{0, slope, 0, slope * bend}}))
        return emit_unary(graph, UNARY_GELU_TANH, x);
    return NULL;
}

static struct value *halved_gelu(struct graph *graph, const struct value *twice)
{
    const struct node *product = match_sole_binary(twice, BINARY_MUL);
    struct value *result = NULL;
    for (size_t i = 0; product && !result && i < 2; i++)
        result = gelu(graph, 0.5F, product->inputs[i], product->inputs[!i]);
    return result;
}

/* Takes a scalar factor or divisor off a value that nothing else uses. */
static struct value *without_scale(struct value *value, float *scale)
{
    float number, factor = 1;
    struct value *rest = value->n_uses == 1 ? match_with_scalar(value, BINARY_DIV, &number) : NULL;
    if (rest)
        factor = 1 / number;
    else
        rest = unscaled(value, &factor);
    if (!isnormal(*scale * factor))
        return value;
    *scale *= factor;
    return rest;
}

/* x, if the value is Where(x is NaN, 0, x) and x has no other use. */
static const struct value *without_nan_guard(const struct value *value)
{
    const struct node *where = match_sole(value, &op_where);
    const struct node *unequal = where ? match_sole_unary(where->inputs[0], UNARY_NOT) : NULL;
    const struct node *equal = unequal ? match_sole_binary(unequal->inputs[0], BINARY_EQUAL) : NULL;
    if (!equal)
        return NULL;
    const struct value *x = where->inputs[2];
    float number;
    return equal->inputs[0] == x && equal->inputs[1] == x && x->n_uses == 3 &&
                   match_scalar(where->inputs[1], x, &number) && number == 0
               ? x
               : NULL;
}

static struct value *attend(struct graph *graph, struct attend_attrs attrs, struct value *scores,
                            struct value *bias, struct value *values)
{
    const struct node *product = match_sole(without_scale(scores, &attrs.scale), &op_matmul);
    if (!product || product->inputs[0]->type.rank < 2 || product->inputs[1]->type.rank < 2 ||
        values->type.rank < 2 || dim_is(scores->type.dims[scores->type.rank - 1], 1))
        return NULL;
    struct value *queries = without_scale(product->inputs[0], &attrs.scale);
    struct value *keys = without_scale(product->inputs[1], &attrs.scale);
    return graph_emit(graph, &op_attend, &attrs, queries, keys, values, bias);
}

/* For weights * values. */
static struct value *attention(struct graph *graph, const struct value *weights,
                               struct value *values)
{
    const struct value *guarded = without_nan_guard(weights);
    const struct node *softmax =
        guarded ? value_made_by(guarded, &op_softmax) : match_sole(weights, &op_softmax);
    const struct softmax_attrs *along = softmax ? softmax->attrs : NULL;
    int rank = weights->type.rank;
    if (!along || along->log || rank < 2 || axis_from_start(along->axis, rank) != rank - 1)
        return NULL;
    struct attend_attrs attrs = {.scale = 1, .zeroes_nan = guarded != NULL};
    const struct node *sum = match_sole_binary(softmax->inputs[0], BINARY_ADD);
    if (!sum)
        return attend(graph, attrs, softmax->inputs[0], NULL, values);
    struct value *result = attend(graph, attrs, sum->inputs[0], sum->inputs[1], values);
    return result ? result : attend(graph, attrs, sum->inputs[1], sum->inputs[0], values);
}

static struct value *recognize(struct graph *graph, enum binary_kind kind, struct value *a,
                               struct value *b)
{
    float number = NAN;
    match_scalar(b, a, &number);
    struct value *result;
    switch (kind) {
    case BINARY_ADD:
        result = with_vector(graph, a, b, NORM_BIAS);
        return result ? result : distributed_norm(graph, a, b);
    case BINARY_MUL:
        result = number == 0.5F ? halved_gelu(graph, a) : gelu(graph, 1, a, b);
        result = result ? result : normalized(graph, a, inverse_root_input(b));
        return result ? result : with_vector(graph, a, b, NORM_SCALE);
    case BINARY_DIV:
        return number == 2 ? halved_gelu(graph, a) : normalized(graph, a, root_input(b));
    default:
        return NULL;
    }
}

static struct value *recognize_binary(struct graph *graph, const struct node *node)
{
    enum binary_kind kind = binary_kind_of(node);
    struct value *result = recognize(graph, kind, node->inputs[0], node->inputs[1]);
    if (!result && kind != BINARY_DIV)
        result = recognize(graph, kind, node->inputs[1], node->inputs[0]);
    return result;
}

void idioms_visit(struct graph *graph, struct node *node, void *context UNUSED)
{
    struct value *result = NULL;
    if (node->op == &op_binary && node->outputs[0]->type.dtype == DTYPE_F32)
        result = recognize_binary(graph, node);
    else if (node->op == &op_matmul && node->outputs[0]->type.dtype == DTYPE_F32)
        result = attention(graph, node->inputs[0], node->inputs[1]);
    if (result)
        graph_replace(graph, node->outputs[0], result);
}
