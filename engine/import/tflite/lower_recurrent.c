/* The fused recurrent layers. Their states are variable tensors, which start each request at zero.
 */
#include <math.h>

#include "engine/import/tflite/hybrid.h"
#include "engine/import/tflite/recurrent.h"

enum { INPUT_X };
enum { RNN_WEIGHTS, RNN_RECURRENT, RNN_BIAS, RNN_STATE, RNN_PARAMETERS };

struct direction {
    struct recurrent_attrs attrs;
    bool asymmetric;
    size_t parameters, states; /* the first input of each */
};

void recurrent_refuse_inputs(struct operation *op, size_t begin, size_t end, const char *what)
{
    for (size_t i = begin; i < end; i++) {
        const struct value *value = operation_input(op, i);
        /* Converters write an absent input as an empty one too. */
        if (value && !dim_is(type_span(&value->type, 0, value->type.rank), 0))
            operation_refuse(op, ERROR_UNSUPPORTED, "%s", what);
    }
}

struct tflite_tensor *recurrent_parameter(struct operation *op, size_t index)
{
    struct tflite_tensor *tensor = operation_tensor(op, index);
    if (!tensor)
        operation_refuse(op, ERROR_INVALID, "input %zu is missing", index);
    return tensor;
}

static struct value *real_parameter(struct operation *op, size_t index)
{
    struct tflite_tensor *tensor = recurrent_parameter(op, index);
    if (!tensor)
        return NULL;
    if (!is_hybrid(op->inputs[INPUT_X], tensor))
        return tensor->value;
    affine_prepare_single(op, tensor);
    return hybrid_real_weights(op, tensor, tensor->value);
}

/* Joins a group in the core operator's order. Without an input gate, an LSTM takes 1 less its
 * forget gate, which is the gate with all its parameters negated. */
static struct value *join_gates(struct operation *op, size_t first, size_t n_gates, bool is_coupled)
{
    struct value *forget = real_parameter(op, first + 1);
    struct value *gates[4] = {NULL, real_parameter(op, first + n_gates - 1), forget};
    gates[0] = is_coupled ? emit_unary(op->graph, UNARY_NEG, forget) : real_parameter(op, first);
    gates[3] = n_gates == 4 ? real_parameter(op, first + 2) : NULL;
    return graph_emit_array(op->graph, &op_concat, NULL, gates, n_gates);
}

static struct unary read_activation(struct operation *op, size_t field)
{
    uint8_t activation = flat_u8(op->options, field);
    if (activation == FUSED_NONE || activation == FUSED_TANH)
        return (struct unary){.kind = activation ? UNARY_TANH : UNARY_NONE};
    struct bounds bounds = activation_bounds(op, activation);
    return (struct unary){UNARY_CLAMP, bounds.lowest, bounds.highest};
}

struct value *recurrent_read_state(struct operation *op, size_t index, bool batch_first)
{
    struct tflite_tensor *state = operation_tensor(op, index);
    if (!state || !state->is_variable) {
        operation_refuse(op, ERROR_INVALID, "input %zu is not a variable tensor", index);
        return NULL;
    }
    return state->is_updated ? emit_unsqueeze(op->graph, state->value, INTS(batch_first)) : NULL;
}

void recurrent_write_state(struct operation *op, size_t index, struct value *state,
                           bool batch_first)
{
    op->inputs[index]->value = emit_squeeze(op->graph, state, INTS(batch_first));
    op->inputs[index]->is_updated = true;
}

/* `inputs` are Recurrent's, with the layer's own input for x, and as yet no states. */
static struct value *emit_direction(struct operation *op, struct direction *direction,
                                    struct value **inputs, struct value *weights,
                                    struct value *bias)
{
    struct graph *graph = op->graph;
    struct recurrent_attrs *attrs = &direction->attrs;
    size_t n_states = attrs->cell == CELL_LSTM ? 2 : 1;
    if (op->inputs[INPUT_X]->dtype != DTYPE_F32)
        operation_refuse(op, ERROR_UNSUPPORTED, "%s input", dtype_name(op->inputs[INPUT_X]->dtype));
    for (size_t i = 0; i < n_states; i++)
        inputs[RECURRENT_H + i] =
            recurrent_read_state(op, direction->states + i, attrs->batch_first);
    if (graph_failed(graph))
        return NULL;

    struct value *x = inputs[RECURRENT_X];
    if (is_hybrid(op->inputs[INPUT_X], op->inputs[direction->parameters + 1])) {
        x = hybrid_round_rows(graph, x, direction->asymmetric);
        attrs->state_rounding = direction->asymmetric ? STATE_ASYMMETRIC : STATE_SYMMETRIC;
    }
    inputs[RECURRENT_X] =
        graph_emit(graph, &op_conv, &(struct conv_attrs){.groups = 1}, x, weights, bias);
    struct node *node =
        graph_add_node(graph, &op_recurrent, attrs, inputs, RECURRENT_PEEPHOLES + 1, 1 + n_states);
    for (size_t i = 0; node && i < n_states; i++)
        recurrent_write_state(op, direction->states + i, node->outputs[1 + i], attrs->batch_first);
    return node ? node->outputs[0] : NULL;
}

static struct value *emit_lstm(struct operation *op, struct direction direction, struct value *x)
{
    size_t first = direction.parameters;
    struct unary activation = read_activation(op, LSTM_OPTION_ACTIVATION);
    direction.attrs.cell = CELL_LSTM;
    direction.attrs.activations[0].kind = UNARY_SIGMOID;
    direction.attrs.activations[1] = direction.attrs.activations[2] = activation;
    direction.attrs.cell_clip = fmaxf(flat_f32(op->options, LSTM_OPTION_CELL_CLIP), 0);
    recurrent_refuse_inputs(op, first + LSTM_PROJECTION, first + LSTM_PARAMETERS, "a projection");
    if (op->inputs[INPUT_X]->dtype == DTYPE_I8 && op->row->options != OPTIONS_BIDIRECTIONAL_LSTM)
        return integer_lstm(op, x, direction.attrs.batch_first);

    bool is_coupled = !operation_tensor(op, first + LSTM_WEIGHTS);
    struct value *inputs[RECURRENT_PEEPHOLES + 1] = {x};
    inputs[RECURRENT_WEIGHTS] = join_gates(op, first + LSTM_RECURRENT, 4, is_coupled);
    if (operation_tensor(op, first + LSTM_PEEPHOLES + 2))
        inputs[RECURRENT_PEEPHOLES] = join_gates(op, first + LSTM_PEEPHOLES, 3, is_coupled);
    struct value *weights = join_gates(op, first + LSTM_WEIGHTS, 4, is_coupled);
    struct value *bias = join_gates(op, first + LSTM_BIASES, 4, is_coupled);
    return emit_direction(op, &direction, inputs, weights, bias);
}

static struct value *emit_rnn(struct operation *op, struct direction direction, struct value *x,
                              size_t activation_field)
{
    size_t first = direction.parameters;
    direction.attrs.activations[0] = read_activation(op, activation_field);
    direction.states = first + RNN_STATE;
    struct value *inputs[RECURRENT_PEEPHOLES + 1] = {x, real_parameter(op, first + RNN_RECURRENT)};
    struct value *weights = real_parameter(op, first + RNN_WEIGHTS);
    return emit_direction(op, &direction, inputs, weights, real_parameter(op, first + RNN_BIAS));
}

static struct direction forwards(const struct operation *op, bool is_time_major,
                                 size_t asymmetric_field)
{
    return (struct direction){.attrs.batch_first = !is_time_major,
                              .asymmetric = flat_u8(op->options, asymmetric_field),
                              .parameters = 1,
                              .states = 1 + LSTM_PARAMETERS};
}

/* A lone step is a sequence of one. */
static struct value *step_as_sequence(struct operation *op)
{
    return emit_unsqueeze(op->graph, operation_input(op, INPUT_X), INTS(1));
}

static void lower_lstm(struct operation *op)
{
    enum { KERNEL_TYPE = 3, TIME_MAJOR = 3, ASYMMETRIC, DIAGONAL };
    enum { NORMALIZATION = 1 + LSTM_PARAMETERS + 2 };
    bool is_step = op->row->options == OPTIONS_LSTM;
    if (is_step && flat_u8(op->options, KERNEL_TYPE))
        operation_refuse(op, ERROR_UNSUPPORTED, "the basic kernel");
    if (flat_u8(op->options, DIAGONAL))
        operation_refuse(op, ERROR_UNSUPPORTED, "diagonal recurrent weights");
    recurrent_refuse_inputs(op, NORMALIZATION, op->n_inputs, "layer normalisation");
    if (op->n_outputs > 1)
        operation_refuse(op, ERROR_UNSUPPORTED, "states as outputs");
    struct value *x = is_step ? step_as_sequence(op) : operation_input(op, INPUT_X);
    struct value *y = emit_lstm(op, forwards(op, flat_u8(op->options, TIME_MAJOR), ASYMMETRIC), x);
    operation_output(op, 0, is_step ? emit_squeeze(op->graph, y, INTS(1)) : y);
}

static void lower_rnn_step(struct operation *op)
{
    enum { ACTIVATION, ASYMMETRIC };
    struct value *y =
        emit_rnn(op, forwards(op, false, ASYMMETRIC), step_as_sequence(op), ACTIVATION);
    operation_output(op, 0, emit_squeeze(op->graph, y, INTS(1)));
}

static void lower_rnn(struct operation *op)
{
    enum { TIME_MAJOR, ACTIVATION, ASYMMETRIC };
    struct direction direction = forwards(op, flat_u8(op->options, TIME_MAJOR), ASYMMETRIC);
    operation_output(op, 0, emit_rnn(op, direction, operation_input(op, INPUT_X), ACTIVATION));
}

static void store_directions(struct operation *op, struct value *forward, struct value *backward,
                             bool merges)
{
    if (op->n_outputs != (merges ? 1 : 2)) {
        operation_refuse(op, ERROR_INVALID, "it cannot have %zu outputs", op->n_outputs);
    } else if (merges) {
        struct axis_attrs last = {-1};
        operation_output(op, 0, graph_emit(op->graph, &op_concat, &last, forward, backward));
    } else {
        operation_output(op, 0, forward);
        operation_output(op, 1, backward);
    }
}

static void lower_bidirectional_lstm(struct operation *op)
{
    enum { MERGES = 3, TIME_MAJOR, ASYMMETRIC };
    enum { STATES = 1 + 2 * LSTM_PARAMETERS, AUXILIARY = STATES + 4 };
    bool is_time_major = !flat_has(op->options, TIME_MAJOR) || flat_u8(op->options, TIME_MAJOR);
    struct direction direction = forwards(op, is_time_major, ASYMMETRIC);
    recurrent_refuse_inputs(op, AUXILIARY, op->n_inputs, "an auxiliary input");
    direction.states = STATES;
    struct value *x = operation_input(op, INPUT_X), *forward = emit_lstm(op, direction, x);
    direction.attrs.reverse = true;
    direction.parameters += LSTM_PARAMETERS;
    direction.states += 2;
    store_directions(op, forward, emit_lstm(op, direction, x), flat_u8(op->options, MERGES));
}

static void lower_bidirectional_rnn(struct operation *op)
{
    enum { TIME_MAJOR, ACTIVATION, MERGES, ASYMMETRIC };
    struct direction direction = forwards(op, flat_u8(op->options, TIME_MAJOR), ASYMMETRIC);
    recurrent_refuse_inputs(op, 1 + 2 * RNN_PARAMETERS, op->n_inputs, "an auxiliary input");
    struct value *x = operation_input(op, INPUT_X);
    struct value *forward = emit_rnn(op, direction, x, ACTIVATION);
    direction.attrs.reverse = true;
    direction.parameters += RNN_PARAMETERS;
    store_directions(op, forward, emit_rnn(op, direction, x, ACTIVATION),
                     flat_u8(op->options, MERGES));
}

const struct lowering recurrent_lowerings[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", lower_bidirectional_lstm, 1, 48,
     .options = OPTIONS_BIDIRECTIONAL_LSTM, .many_outputs = true},
    {"BIDIRECTIONAL_SEQUENCE_RNN", lower_bidirectional_rnn, 9, 12,
     .options = OPTIONS_BIDIRECTIONAL_RNN, .many_outputs = true},
    {"LSTM", lower_lstm, 1, 24, .options = OPTIONS_LSTM, .many_outputs = true},
    {"RNN", lower_rnn_step, 5, 5, .options = OPTIONS_RNN},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", lower_lstm, 1, 24, .options = OPTIONS_SEQUENCE_LSTM},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", lower_rnn, 5, 5, .options = OPTIONS_SEQUENCE_RNN},
    {0},
};
