#include "engine/meaning.h"

#include "base/mem.h"
#include "engine/ops/ops.h"

static bool is_single(const struct value *value)
{
    struct shape shape = type_shape(&value->type);
    return value->is_constant && value->type.data && shape_count(&shape) == 1;
}

/* Of a Quantize's bytes or a Dequantize's. */
static void note_quantization(const struct node *node, enum dtype stored, struct meaning *meaning)
{
    const struct value *scale = node->inputs[QUANT_SCALE], *zero = node->inputs[QUANT_ZERO_POINT];
    if (!dtype_is_byte_integer(stored) || !is_single(scale) || scale->type.dtype != DTYPE_F32 ||
        (zero && (!is_single(zero) || zero->type.dtype != stored)))
        return;
    meaning->quantum = *(const float *)scale->type.data;
    if (zero)
        meaning->zero_point = stored == DTYPE_I8 ? *(const int8_t *)zero->type.data
                                                 : *(const uint8_t *)zero->type.data;
}

/* What is joined from probabilities alone, as an ensemble's mean is, needs no second softmax. */
static enum ending common_ending(const struct node *node, const struct meaning *meanings)
{
    enum ending common = ENDING_UNKNOWN;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct value *input = node->inputs[i];
        if (!input || input->is_constant)
            continue;
        if (common != ENDING_UNKNOWN && common != meanings[input->id].ending)
            return ENDING_PLAIN;
        common = meanings[input->id].ending;
    }
    return common;
}

static bool is_unary(const struct value *value, enum unary_kind kind)
{
    const struct node *node = value_made_by(value, &op_unary);
    return node && ((const struct unary *)node->attrs)->kind == kind;
}

static enum ending ending_of_unary(const struct value *result, enum ending before)
{
    if (is_unary(result, UNARY_SIGMOID) || is_unary(result, UNARY_HARD_SIGMOID) ||
        (is_unary(result, UNARY_EXP) && before == ENDING_LOGARITHMS))
        return ENDING_PROBABILITIES;
    if (is_unary(result, UNARY_LOG) && before == ENDING_PROBABILITIES)
        return ENDING_LOGARITHMS;
    return is_unary(result, UNARY_CLAMP) || is_unary(result, UNARY_NONE) ? before : ENDING_PLAIN;
}

static bool is_spelled_out_softmax(const struct node *node)
{
    return node->op == &op_binary &&
           ((const struct binary_attrs *)node->attrs)->kind == BINARY_DIV &&
           is_unary(node->inputs[0], UNARY_EXP);
}

static enum ending ending_of(const struct node *node, const struct meaning *meanings)
{
    const struct op *op = node->op;
    if (op == &op_if || op == &op_loop || !node->n_inputs || !node->inputs[0])
        return ENDING_UNKNOWN;
    const struct value *x = node->inputs[0];
    const struct meaning *before = &meanings[x->id];
    if (op == &op_softmax && ((const struct softmax_attrs *)node->attrs)->log)
        return ENDING_LOGARITHMS;
    if (op == &op_softmax || op == &op_qsoftmax || is_spelled_out_softmax(node))
        return ENDING_PROBABILITIES;
    if (op == &op_dequantize && value_made_by(x, &op_lookup) &&
        meaning_spans_unit(before, x->type.dtype == DTYPE_I8))
        return ENDING_PROBABILITIES; /* the table is a sigmoid's */
    if (op == &op_unary)
        return ending_of_unary(node->outputs[0], before->ending);
    if (op == &op_binary || op == &op_qbinary || op == &op_concat)
        return common_ending(node, meanings);
    bool passes_on = op->traits & OP_MOVES_ELEMENTS || op->is_view || op == &op_cast ||
                     op == &op_quantize || op == &op_dequantize || op == &op_lookup ||
                     op == &op_reduce || op == &op_qreduce || op == &op_pool;
    return passes_on ? before->ending : ENDING_PLAIN;
}

static void visit(const struct node *node, struct meaning *meanings)
{
    const struct value *x = node->n_inputs ? node->inputs[0] : NULL;
    if (x && node->op == &op_dequantize)
        note_quantization(node, x->type.dtype, &meanings[x->id]);
    for (size_t i = 0; i < node->n_outputs; i++) {
        struct meaning *result = &meanings[node->outputs[i]->id];
        if (x && node->op->traits & OP_MOVES_ELEMENTS && node->op != &op_concat)
            *result = meanings[x->id];
        if (node->op == &op_quantize)
            note_quantization(node, node->outputs[i]->type.dtype, result);
        result->ending = ending_of(node, meanings);
    }
}

const struct meaning *meaning_find(struct graph *graph)
{
    struct meaning *ports =
        graph_alloc(graph, graph->n_inputs + graph->n_outputs + 1, sizeof *ports);
    AUTO_FREE struct meaning *meanings = mem_new(graph->n_values, sizeof *meanings);
    if (!meanings)
        graph_fail(graph, ERROR_NO_MEMORY, "out of memory");
    if (!meanings || graph_failed(graph))
        return NULL;
    for (size_t i = 0; i < graph->n_inputs; i++)
        meanings[graph->inputs[i].value->id].ending = ENDING_PLAIN;
    for (const struct node *node = graph->first; node; node = node->next)
        visit(node, meanings);
    for (size_t i = 0; i < graph->n_inputs; i++)
        ports[i] = meanings[graph->inputs[i].value->id];
    for (size_t i = 0; i < graph->n_outputs; i++)
        ports[graph->n_inputs + i] = meanings[graph->outputs[i].value->id];
    return ports;
}
