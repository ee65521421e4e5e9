/* The LSTM that the converter writes for int8: its gates count 2^-12, and its cell a power of two.
 */
#include <math.h>

#include "engine/import/tflite/curves16.h"
#include "engine/import/tflite/recurrent.h"
#include "kernels/fixed_point.h"

enum { X, PARAMETERS, STATE_H = PARAMETERS + LSTM_PARAMETERS, STATE_C };
enum { GATES = 4, GATE_WHOLE_BITS = 3, INTERMEDIATES = 5 };

static struct quantization quantization_of(struct operation *op, struct tflite_tensor *tensor)
{
    if (tensor && (tensor->dtype != DTYPE_I8 || !tensor_is_quantized(tensor)))
        operation_refuse(op, ERROR_UNSUPPORTED, "tensor %s is not quantised int8", tensor->name);
    if (graph_failed(op->graph) || !tensor)
        return (struct quantization){.scale = 1};
    return affine_single(op, tensor);
}

/* Without an input gate, the forget gate stands in its place, to be ignored. */
static struct tflite_tensor *gate_parameter(struct operation *op, size_t group, size_t gate)
{
    bool is_coupled = !operation_input(op, PARAMETERS + LSTM_WEIGHTS);
    return recurrent_parameter(op, PARAMETERS + group + (is_coupled && !gate ? 1 : gate));
}

static struct value *join_gates(struct operation *op, size_t group)
{
    struct value *gates[GATES];
    for (size_t gate = 0; gate < GATES; gate++) {
        const struct tflite_tensor *tensor = gate_parameter(op, group, gate);
        gates[gate] = tensor ? tensor->value : NULL;
    }
    return graph_emit_array(op->graph, &op_concat, NULL, gates, GATES);
}

/* These products are in float32, as TFLite's are. */
static void find_factors(struct operation *op, size_t group, float scale,
                         struct fixed_point *factors)
{
    for (size_t gate = 0; gate < GATES; gate++) {
        struct quantization weights = quantization_of(op, gate_parameter(op, group, gate));
        if (weights.zero_point)
            operation_refuse(op, ERROR_UNSUPPORTED, "weights with a zero point");
        factors[gate] = fixed_point_from_double(fminf(weights.scale * scale * 0x1p12F, 0x1p31F));
    }
}

static int cell_whole_bits(struct operation *op)
{
    const struct tflite_tensor *cell = op->inputs[STATE_C];
    float scale = cell->affine.scales.count ? flat_f32_at(cell->affine.scales, 0) : 0;
    for (int bits = 0; cell->dtype == DTYPE_I16 && bits <= CURVE16_MAX_WHOLE_BITS; bits++)
        if (fabsf(log2f(scale) + 15 - (float)bits) < 1e-3F)
            return bits;
    operation_refuse(
        op, ERROR_UNSUPPORTED,
        "a cell that is not int16, with a power of two from 2^-15 to 2^-9 for its scale");
    return 0;
}

static struct value *make_curves(struct operation *op, int whole_bits)
{
    struct shape shape = {2, {3, CURVE16_ENTRIES}};
    operation_charge(op, shape_count(&shape) * sizeof(int16_t));
    struct value *curves = graph_constant(op->graph, DTYPE_I16, &shape, NULL);
    if (curves) {
        int16_t(*tables)[CURVE16_ENTRIES] = value_data(curves);
        curve16_logistic(tables[0], GATE_WHOLE_BITS);
        curve16_tanh(tables[1], GATE_WHOLE_BITS);
        curve16_tanh(tables[2], whole_bits);
    }
    return curves;
}

struct value *integer_lstm(struct operation *op, struct value *x, bool batch_first)
{
    struct graph *graph = op->graph;
    recurrent_refuse_inputs(op, PARAMETERS + LSTM_PEEPHOLES, PARAMETERS + LSTM_BIASES,
                            "peepholes, with int8");
    if (flat_u8(op->options, LSTM_OPTION_ACTIVATION) != FUSED_TANH)
        operation_refuse(op, ERROR_UNSUPPORTED, "an activation other than tanh, with int8");
    struct value *inputs[] = {[QLSTM_H] = recurrent_read_state(op, STATE_H, batch_first),
                              [QLSTM_C] = recurrent_read_state(op, STATE_C, batch_first)};
    struct tflite_tensor *output = operation_intermediate(op, INTERMEDIATES - 1, INTERMEDIATES);
    if (graph_failed(graph))
        return NULL;

    struct quantization h = quantization_of(op, op->inputs[STATE_H]);
    struct quantization y = quantization_of(op, output);
    int whole_bits = cell_whole_bits(op);
    float clip = fmaxf(flat_f32(op->options, LSTM_OPTION_CELL_CLIP), 0);
    struct qlstm_attrs attrs = {
        .h_zero = h.zero_point,
        .y_zero = y.zero_point,
        .cell_whole_bits = whole_bits,
        .cell_clip = (int64_t)fminf(ldexpf(clip, 15 - whole_bits), INT16_MAX),
        .batch_first = batch_first,
        .couples_forget = !operation_input(op, PARAMETERS + LSTM_WEIGHTS),
    };
    struct fixed_point factors[2 * GATES + 1];
    find_factors(op, LSTM_WEIGHTS, quantization_of(op, op->inputs[X]).scale, factors);
    find_factors(op, LSTM_RECURRENT, h.scale, factors + GATES);
    factors[2 * GATES] = fixed_point_from_double(fminf((float)(0x1p-30 / y.scale), 0x1p31F));

    struct value *products =
        emit_conv_integer(graph, &(struct conv_attrs){.groups = 1}, x, join_gates(op, LSTM_WEIGHTS),
                          NULL, op->inputs[X]->affine.zero_point);
    inputs[QLSTM_SUMS] = emit_binary(graph, BINARY_ADD, products, join_gates(op, LSTM_BIASES));
    inputs[QLSTM_WEIGHTS] = join_gates(op, LSTM_RECURRENT);
    inputs[QLSTM_FACTORS] =
        graph_constant(graph, DTYPE_I32, &(struct shape){2, {COUNT_OF(factors), 2}}, factors);
    inputs[QLSTM_CURVES] = make_curves(op, whole_bits);
    struct node *node = graph_add_node(graph, &op_qlstm, &attrs, inputs, COUNT_OF(inputs), 3);
    if (!node)
        return NULL;
    recurrent_write_state(op, STATE_H, node->outputs[1], batch_first);
    recurrent_write_state(op, STATE_C, node->outputs[2], batch_first);
    return node->outputs[0];
}
