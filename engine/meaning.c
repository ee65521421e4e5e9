#include "engine/meaning.h"

#include "base/mem.h"
#include "engine/ops/ops.h"

struct trace {
    struct meaning meaning;
    bool varies; /* with the inputs' elements, unlike what is made of constants and shapes */
};

static bool is_known_number(const struct value *value)
{
    return value->is_constant && value->type.data && type_is_single(&value->type);
}

/* Of a Quantize's bytes or a Dequantize's. */
static void note_quantization(const struct node *node, enum dtype stored, struct meaning *meaning)
{
    const struct value *scale = node->inputs[QUANT_SCALE], *zero = node->inputs[QUANT_ZERO_POINT];
    if (!dtype_is_byte_integer(stored) || !is_known_number(scale) ||
        scale->type.dtype != DTYPE_F32 ||
        (zero && (!is_known_number(zero) || zero->type.dtype != stored)))
        return;
    meaning->quantum = *(const float *)scale->type.data;
    if (zero)
        meaning->zero_point = stored == DTYPE_I8 ? *(const int8_t *)zero->type.data
                                                 : *(const uint8_t *)zero->type.data;
}

/* What is joined from probabilities alone, as an ensemble's mean is, needs no second softmax. */
static enum ending common_ending(const struct node *node, const struct trace *traces)
{
    unsigned seen = 0;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (node->inputs[i] && traces[node->inputs[i]->id].varies)
            seen |= 1U << traces[node->inputs[i]->id].meaning.ending;
    if (seen == 1U << ENDING_PROBABILITIES)
        return ENDING_PROBABILITIES;
    if (seen == 1U << ENDING_LOGARITHMS)
        return ENDING_LOGARITHMS;
    bool is_open = seen & 1U << ENDING_UNKNOWN && !(seen & 1U << ENDING_PLAIN);
    return is_open ? ENDING_UNKNOWN : ENDING_PLAIN;
}

/* However a softmax or a sigmoid is spelled out, it is made of powers of e, and logits are not. */
static enum ending ending_of_unary(enum unary_kind kind, enum ending before)
{
    switch (kind) {
    case UNARY_EXP:
    case UNARY_HARD_SIGMOID:
    case UNARY_SIGMOID:
        return ENDING_PROBABILITIES;
    case UNARY_LOG:
        return before == ENDING_PROBABILITIES ? ENDING_LOGARITHMS : ENDING_PLAIN;
    case UNARY_CLAMP:
    case UNARY_NONE:
    case UNARY_RECIPROCAL:
        return before;
    default:
        return ENDING_PLAIN;
    }
}

static enum ending ending_of(const struct node *node, const struct trace *traces)
{
    const struct op *op = node->op;
    if (op == &op_if || op == &op_loop)
        return ENDING_UNKNOWN;
    const struct value *x = node->inputs[0];
    const struct meaning *before = &traces[x->id].meaning;
    if (op == &op_softmax && ((const struct softmax_attrs *)node->attrs)->log)
        return ENDING_LOGARITHMS;
    if (op == &op_softmax || op == &op_qsoftmax)
        return ENDING_PROBABILITIES;
    if (op == &op_dequantize && value_made_by(x, &op_lookup) &&
        meaning_spans_unit(before, x->type.dtype == DTYPE_I8))
        return ENDING_PROBABILITIES; /* the table is a sigmoid's */
    if (op == &op_unary)
        return ending_of_unary(((const struct unary *)node->attrs)->kind, before->ending);
    if (op == &op_binary || op == &op_qbinary || op == &op_concat)
        return common_ending(node, traces);
    bool passes_on = op->traits & OP_MOVES_ELEMENTS || op->is_view || op == &op_cast ||
                     op == &op_quantize || op == &op_dequantize || op == &op_lookup ||
                     op == &op_reduce || op == &op_qreduce || op == &op_pool;
    return passes_on ? before->ending : ENDING_PLAIN;
}

static bool varies(const struct node *node, const struct trace *traces)
{
    for (size_t i = 0; i < node->n_inputs && node->op != &op_shape; i++)
        if (node->inputs[i] && traces[node->inputs[i]->id].varies)
            return true;
    return node->op == &op_if || node->op == &op_loop;
}

static void visit(const struct node *node, struct trace *traces)
{
    const struct value *x = node->inputs[0];
    if (node->op == &op_dequantize)
        note_quantization(node, x->type.dtype, &traces[x->id].meaning);
    bool results_vary = varies(node, traces);
    for (size_t i = 0; i < node->n_outputs; i++) {
        traces[node->outputs[i]->id].varies = results_vary;
        struct meaning *result = &traces[node->outputs[i]->id].meaning;
        if (node->op->traits & OP_MOVES_ELEMENTS && node->op != &op_concat)
            *result = traces[x->id].meaning;
        if (node->op == &op_quantize)
            note_quantization(node, node->outputs[i]->type.dtype, result);
        result->ending = ending_of(node, traces);
    }
}

const struct meaning *meaning_find(struct graph *graph)
{
    struct meaning *ports = graph_alloc(graph, graph->n_inputs + graph->n_outputs, sizeof *ports);
    AUTO_FREE struct trace *traces = mem_new(graph->n_values, sizeof *traces);
    if (!traces)
        graph_fail(graph, ERROR_NO_MEMORY, "out of memory");
    if (!traces || graph_failed(graph))
        return NULL;
    for (size_t i = 0; i < graph->n_inputs; i++)
        traces[graph->inputs[i].value->id] = (struct trace){{.ending = ENDING_PLAIN}, true};
    for (const struct node *node = graph->first; node; node = node->next)
        visit(node, traces);
    for (size_t i = 0; i < graph->n_inputs; i++)
        ports[i] = traces[graph->inputs[i].value->id].meaning;
    for (size_t i = 0; i < graph->n_outputs; i++)
        ports[graph->n_inputs + i] = traces[graph->outputs[i].value->id].meaning;
    return ports;
}
