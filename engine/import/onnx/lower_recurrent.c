/* LSTM, GRU and RNN. Each direction is a dense layer over all steps, and then a Recurrent. */
#include <inttypes.h>

#include "engine/import/onnx/activations.h"
#include "engine/import/onnx/operators.h"

enum { X, WEIGHTS, RECURRENCE, BIASES, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES };
enum direction { FORWARD, REVERSE, BIDIRECTIONAL };

/* Only the functions that have an alpha or a beta take one from its list. */
static void take_parameter(const struct value *list, int64_t *taken, float *parameter)
{
    if (list && *taken < list->type.dims[0].size)
        *parameter = ((const float *)value_data(list))[(*taken)++];
}

static void read_activations(struct onnx_node *node, struct recurrent_attrs *attrs,
                             size_t n_directions)
{
    const struct value *alphas = onnx_value(node, "activation_alpha", KIND_FLOATS);
    const struct value *betas = onnx_value(node, "activation_beta", KIND_FLOATS);
    size_t count, each = attrs->cell == CELL_LSTM ? 3 : attrs->cell == CELL_GRU ? 2 : 1;
    const ProtobufCBinaryData *names = onnx_strings(node, "activations", &count);
    /* An RNN's default is two names, whatever its direction, and some files write that out. */
    if (count && count != each * n_directions && !(each == 1 && count == 2)) {
        onnx_invalid(node, "it names %zu activations, not %zu", count, each * n_directions);
        return;
    }
    int64_t n_alphas = 0, n_betas = 0;
    for (size_t i = 0; i < each * n_directions; i++) {
        struct unary *function = &attrs[i / each].activations[i % each];
        function->kind = each > 1 && i % each == 0 ? UNARY_SIGMOID : UNARY_TANH;
        if (!count)
            continue;
        const struct onnx_activation *named = onnx_find_activation(node, names[i]);
        *function = named->function;
        if (named->n_parameters > 0)
            take_parameter(alphas, &n_alphas, &function->alpha);
        if (named->n_parameters > 1)
            take_parameter(betas, &n_betas, &function->beta);
    }
}

static struct value *first_state(struct onnx_node *node, size_t input, int64_t axis,
                                 int64_t direction, size_t n_directions)
{
    struct value *all = node->inputs[input];
    if (!all || n_directions == 1)
        return all;
    return emit_unsqueeze(node->graph, slice_at(node->graph, all, axis, direction), INTS(axis));
}

/* The file has a bias for the input and one for the state. Both join the dense layer, except where
 * a GRU's reset gate scales the latter. */
static struct value *dense_bias(struct graph *graph, const struct recurrent_attrs *attrs,
                                struct value *both, struct value **reset_bias)
{
    if (!both)
        return NULL;
    both = emit_reshape(graph, both, INTS(2, -1));
    struct value *for_input = slice_at(graph, both, 0, 0), *for_state = slice_at(graph, both, 0, 1);
    if (attrs->resets_product) {
        struct value *by_gate = emit_reshape(graph, for_state, INTS(3, -1));
        struct value *joins =
            graph_constant(graph, DTYPE_BOOL, &(struct shape){2, {3, 1}}, (uint8_t[]){1, 1, 0});
        struct value *zero = graph_scalar_f32(graph, 0);
        *reset_bias = slice_at(graph, by_gate, 0, 2);
        for_state =
            emit_reshape(graph, graph_emit(graph, &op_where, NULL, joins, by_gate, zero), INTS(-1));
    }
    return emit_binary(graph, BINARY_ADD, for_input, for_state);
}

static struct node *lower_direction(struct onnx_node *node, const struct recurrent_attrs *attrs,
                                    int64_t direction, size_t n_directions)
{
    struct value **in = node->inputs, *operands[RECURRENT_RESET_BIAS + 1] = {0};
    struct value *bias =
        dense_bias(node->graph, attrs, slice_at(node->graph, in[BIASES], 0, direction),
                   &operands[RECURRENT_RESET_BIAS]);
    struct value *filter = slice_at(node->graph, in[WEIGHTS], 0, direction);
    operands[RECURRENT_X] =
        graph_emit(node->graph, &op_conv, &(struct conv_attrs){.groups = 1}, in[X], filter, bias);
    operands[RECURRENT_WEIGHTS] = slice_at(node->graph, in[RECURRENCE], 0, direction);
    operands[RECURRENT_LENGTHS] = in[LENGTHS];
    operands[RECURRENT_H] = first_state(node, FIRST_H, attrs->batch_first, direction, n_directions);
    operands[RECURRENT_C] = first_state(node, FIRST_C, attrs->batch_first, direction, n_directions);
    operands[RECURRENT_PEEPHOLES] = slice_at(node->graph, in[PEEPHOLES], 0, direction);
    return graph_add_node(node->graph, &op_recurrent, attrs, operands, COUNT_OF(operands),
                          node->n_outputs);
}

static void check_sizes(struct onnx_node *node, size_t n_directions, bool batch_first)
{
    static const int ranks[] = {[WEIGHTS] = 3, [RECURRENCE] = 3, [BIASES] = 2,
                                [FIRST_H] = 3, [FIRST_C] = 3,    [PEEPHOLES] = 2};
    int64_t size = onnx_int(node, "hidden_size", 0);
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        const struct type *type = node->inputs[i] ? &node->inputs[i]->type : NULL;
        if (!ranks[i] || !type || type->rank == RANK_UNKNOWN)
            continue;
        int axis = batch_first && (i == FIRST_H || i == FIRST_C);
        if (type->rank != ranks[i] ||
            dim_conflict(type->dims[axis], dim_const((int64_t)n_directions)))
            onnx_invalid(node, "input %zu, %s, does not have rank %d and %zu directions", i,
                         type_text(type).text, ranks[i], n_directions);
        else if (i == RECURRENCE && size && dim_conflict(type->dims[2], dim_const(size)))
            onnx_invalid(node, "hidden_size %" PRId64 " does not match the weights, %s", size,
                         type_text(type).text);
    }
}

struct value *onnx_recurrent(struct onnx_node *node, enum cell_kind cell,
                             enum state_rounding rounding)
{
    struct graph *graph = node->graph;
    enum direction direction =
        onnx_choice(node, "direction", CHOICES("forward", "reverse", "bidirectional"));
    size_t n_directions = direction == BIDIRECTIONAL ? 2 : 1;
    struct recurrent_attrs attrs[2] = {{
        .cell = cell,
        .state_rounding = rounding,
        .gate_clip = onnx_float(node, "clip", 0),
        .batch_first = onnx_flag(node, "layout", false),
        .reverse = direction == REVERSE,
        .couples_forget = cell == CELL_LSTM && onnx_flag(node, "input_forget", false),
        .resets_product = cell == CELL_GRU && onnx_int(node, "linear_before_reset", 0),
    }};
    attrs[1] = attrs[0];
    attrs[1].reverse = true;
    read_activations(node, attrs, n_directions);
    check_sizes(node, n_directions, attrs->batch_first);
    if (node->n_outputs > (attrs->cell == CELL_LSTM ? 3 : 2))
        return onnx_invalid(node, "%zu outputs are too many", node->n_outputs);

    struct node *made[2] = {0};
    for (size_t d = 0; d < n_directions; d++)
        made[d] = lower_direction(node, &attrs[d], (int64_t)d, n_directions);
    for (size_t i = 0; i < node->n_outputs && !graph_failed(graph); i++) {
        struct axis_attrs directions = {attrs->batch_first + (i == 0)};
        struct value *parts[2] = {0};
        for (size_t d = 0; d < n_directions; d++)
            parts[d] = i ? made[d]->outputs[i]
                         : emit_unsqueeze(graph, made[d]->outputs[0], INTS(directions.axis));
        node->outputs[i] = n_directions == 1
                               ? parts[0]
                               : graph_emit_array(graph, &op_concat, &directions, parts, 2);
    }
    return graph_failed(graph) ? NULL : node->outputs[0];
}

static struct value *lower_recurrent(struct onnx_node *node)
{
    return onnx_recurrent(node, node->variant, STATE_EXACT);
}

const struct onnx_operator onnx_recurrent_operators[] = {
    {"GRU", 3, 6, .lower = lower_recurrent, .variant = CELL_GRU},
    {"LSTM", 3, 8, .lower = lower_recurrent, .variant = CELL_LSTM},
    {"RNN", 3, 6, .lower = lower_recurrent, .variant = CELL_PLAIN},
    {0},
};
