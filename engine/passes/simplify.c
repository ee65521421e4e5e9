/* engine/passes/simplify.c: turns the ways that exporters spell a function into one node. Each
 * rule returns what replaces the node's output, or NULL. */
#include <math.h>

#include "engine/passes/match.h"
#include "engine/passes/passes.h"

static struct value *emit_function(struct graph *graph, struct unary function, struct value *x)
{
    return graph_emit(graph, &op_unary, &function, x);
}

static struct value *clamp(struct graph *graph, struct value *x, float lowest, float highest)
{
    const struct node *inner = match_sole_unary(x, UNARY_CLAMP);
    const struct unary *first = inner ? inner->attrs : NULL;
    if (first && fmaxf(lowest, first->alpha) <= fminf(highest, first->beta))
        return emit_clamp(graph, inner->inputs[0], fmaxf(lowest, first->alpha),
                          fminf(highest, first->beta));
    return emit_clamp(graph, x, lowest, highest);
}

/* x, if the value is clamp(x + 3, 0, 6). */
static struct value *shifted_relu6_input(const struct value *value)
{
    const struct node *node = match_sole_unary(value, UNARY_CLAMP);
    const struct unary *bounds = node ? node->attrs : NULL;
    if (!bounds || bounds->alpha != 0 || bounds->beta != 6 || node->inputs[0]->n_uses != 1)
        return NULL;
    float shift;
    struct value *x = match_with_scalar(node->inputs[0], BINARY_ADD, &shift);
    return x && shift == 3 ? x : NULL;
}

/* For x / 6. */
static struct value *sixth_of(struct graph *graph, const struct value *x)
{
    struct value *input = shifted_relu6_input(x);
    if (input)
        return emit_function(graph, (struct unary){UNARY_HARD_SIGMOID, 1 / 6.F, 0.5F}, input);
    const struct node *product = match_sole_binary(x, BINARY_MUL);
    for (size_t i = 0; product && i < 2; i++)
        if (shifted_relu6_input(product->inputs[i]) == product->inputs[!i])
            return emit_function(graph, (struct unary){UNARY_HARD_SWISH, 1 / 6.F, 0.5F},
                                 product->inputs[!i]);
    return NULL;
}

/* For x * gate(x). */
static struct value *gated(struct graph *graph, struct value *x, const struct value *gate)
{
    const struct node *node = match_sole(gate, &op_unary);
    if (!node || node->inputs[0] != x)
        return NULL;
    struct unary function = *(const struct unary *)node->attrs;
    if (function.kind != UNARY_SIGMOID && function.kind != UNARY_HARD_SIGMOID)
        return NULL;
    function.kind = function.kind == UNARY_SIGMOID ? UNARY_SILU : UNARY_HARD_SWISH;
    return emit_function(graph, function, x);
}

/* A dense layer gets its bias here, before quantisation looks for one. */
static struct value *with_bias(struct graph *graph, const struct value *x, struct value *bias)
{
    const struct node *conv = match_sole(x, &op_conv);
    if (!conv || conv->inputs[CONV_BIAS] || conv->inputs[CONV_RESIDUAL] ||
        ((const struct conv_attrs *)conv->attrs)->activation.kind != UNARY_NONE ||
        !match_weights(bias) || bias->type.rank != 1 || x->type.rank < 1 ||
        !dim_same(bias->type.dims[0], x->type.dims[x->type.rank - 1]))
        return NULL;
    return graph_emit(graph, &op_conv, conv->attrs, conv->inputs[CONV_X], conv->inputs[CONV_FILTER],
                      bias);
}

static struct value *simplify_ordered(struct graph *graph, enum binary_kind kind, struct value *a,
                                      struct value *b)
{
    float number = NAN;
    match_scalar(b, a, &number);
    switch (kind) {
    case BINARY_ADD:
        return with_bias(graph, a, b);
    case BINARY_MUL:
        if (number == 1)
            return a;
        return number == 1 / 6.F ? sixth_of(graph, a) : gated(graph, a, b);
    case BINARY_DIV:
        return number == 6 ? sixth_of(graph, a) : NULL;
    case BINARY_MAX:
        return isnan(number) ? NULL : clamp(graph, a, number, INFINITY);
    case BINARY_MIN:
        return isnan(number) ? NULL : clamp(graph, a, -INFINITY, number);
    case BINARY_PRELU:
        return isnan(number) ? NULL
                             : emit_function(graph, (struct unary){UNARY_LEAKY_RELU, number, 0}, a);
    default:
        return NULL;
    }
}

static struct value *simplify_binary(struct graph *graph, const struct node *node)
{
    enum binary_kind kind = binary_kind_of(node);
    bool commutes =
        kind == BINARY_ADD || kind == BINARY_MUL || kind == BINARY_MAX || kind == BINARY_MIN;
    struct value *result = simplify_ordered(graph, kind, node->inputs[0], node->inputs[1]);
    if (!result && commutes)
        result = simplify_ordered(graph, kind, node->inputs[1], node->inputs[0]);
    return result;
}

/* PyTorch asks of each size that it expands to whether it is -1. One that varies never is. */
static struct value *compare_sizes(struct graph *graph, const struct node *node)
{
    const struct type *a = &node->inputs[0]->type, *b = &node->inputs[1]->type;
    if (!a->has_elements || !match_same_shape(node->inputs[0], node->inputs[1]))
        return NULL;
    struct shape shape = type_shape(a);
    uint8_t are_equal[MAX_RANK];
    for (size_t i = 0; i < shape_count(&shape); i++) {
        struct dim size = type_element(a, i), number = type_element(b, i);
        bool is_size = size.symbol != SYMBOL_UNKNOWN && size.size > 0;
        if (!dim_is_const(number) || !(dim_is_const(size) || (is_size && number.size < 0)))
            return NULL;
        are_equal[i] = dim_same(size, number);
    }
    return graph_constant(graph, DTYPE_BOOL, &shape, are_equal);
}

/* A product with weights is a dense layer, whose weights get packed at load. */
static struct value *simplify_matmul(struct graph *graph, const struct node *node)
{
    struct value *x = node->inputs[0], *weights = node->inputs[1];
    if (weights->type.rank != 2 || !match_weights(weights))
        return NULL;
    int64_t perm[MAX_RANK];
    struct value *filter = match_transpose(weights, perm) && perm[0] == 1
                               ? weights->producer->inputs[0]
                               : emit_transpose(graph, weights, INTS(1, 0));
    return graph_emit(graph, &op_conv, &(struct conv_attrs){.groups = 1}, x, filter);
}

void simplify_visit(struct graph *graph, struct node *node, void *context UNUSED)
{
    struct value *input = node->inputs[0], *output = node->outputs[0], *result = NULL;
    if (node->op == &op_identity ||
        (node->op == &op_cast && input->type.dtype == output->type.dtype))
        result = input;
    else if (node->op == &op_binary && output->type.dtype == DTYPE_F32)
        result = simplify_binary(graph, node);
    else if (node->op == &op_binary && binary_kind_of(node) == BINARY_EQUAL)
        result = compare_sizes(graph, node);
    else if (node->op == &op_matmul && output->type.dtype == DTYPE_F32)
        result = simplify_matmul(graph, node);
    if (result)
        graph_replace(graph, output, result);
}
