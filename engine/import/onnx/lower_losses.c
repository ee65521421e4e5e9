/* The two losses, which score a model's answers against labels. */
#include "engine/import/onnx/operators.h"

enum { SCORES, LABELS, WEIGHTS };

static struct value *sum_all(struct graph *graph, struct value *x)
{
    struct value *sum =
        graph_emit(graph, &op_reduce, &(struct reduce_attrs){.kind = REDUCE_SUM}, x);
    return emit_reshape(graph, sum, (struct ints){0});
}

static struct value *lower_likelihood_loss(struct onnx_node *node)
{
    enum { MEAN, SUM, NONE };
    struct graph *graph = node->graph;
    struct value **in = node->inputs;
    int reduction = onnx_choice(node, "reduction", CHOICES("mean", "sum", "none"));
    int64_t ignored = onnx_int(node, "ignore_index", 0);

    /* An ignored label need not be a class, so class 0 stands in for it. */
    struct value *labels = emit_as(graph, in[LABELS], DTYPE_I64), *is_ignored = NULL;
    if (onnx_has(node, "ignore_index")) {
        struct value *first = emit_i64(graph, 0);
        is_ignored = emit_binary(graph, BINARY_EQUAL, labels, emit_ints(graph, INTS(ignored)));
        labels = graph_emit(graph, &op_where, NULL, is_ignored, first, labels);
    }
    struct value *losses = graph_emit(graph, &op_pick, &(struct addressing){.axis = 1}, in[SCORES],
                                      emit_unsqueeze(graph, labels, INTS(1)));
    losses = emit_unary(graph, UNARY_NEG, emit_squeeze(graph, losses, INTS(1)));

    struct value *weights;
    if (in[WEIGHTS]) {
        weights = graph_emit(graph, &op_gather, NULL, in[WEIGHTS], labels);
        losses = emit_binary(graph, BINARY_MUL, losses, weights);
    } else {
        struct value *one = emit_number_like(graph, losses, 1);
        weights = graph_emit(graph, &op_expand, NULL, one, emit_shape(graph, labels));
    }
    if (is_ignored) {
        struct value *zero = emit_number_like(graph, losses, 0);
        losses = graph_emit(graph, &op_where, NULL, is_ignored, zero, losses);
        weights = graph_emit(graph, &op_where, NULL, is_ignored, zero, weights);
    }
    if (reduction == NONE)
        return losses;
    struct value *total = sum_all(graph, losses);
    return reduction == SUM ? total
                            : emit_binary(graph, BINARY_DIV, total, sum_all(graph, weights));
}

static struct value *lower_cross_entropy_loss(struct onnx_node *node)
{
    struct softmax_attrs attrs = {.axis = 1, .log = true};
    node->inputs[SCORES] = onnx_softmax(node->graph, node->inputs[SCORES], attrs);
    onnx_set_output(node, 1, node->inputs[SCORES]);
    return lower_likelihood_loss(node);
}

const struct onnx_operator onnx_loss_operators[] = {
    {"NegativeLogLikelihoodLoss", 2, 3, .lower = lower_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", 2, 3, .lower = lower_cross_entropy_loss},
    {0},
};
