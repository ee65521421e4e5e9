/* Fourier transforms, their windows, and the mel scale's filters. */
#include <math.h>

#include "engine/import/onnx/operators.h"

/* The permutation that swaps the transform's axis with the last but one, for an axis that is known
 * only at bind. Transpose refuses it for the last axis, which holds the parts of complex numbers.
 */
static struct value *swap_by_table(struct graph *graph, int rank, struct value *axis)
{
    int64_t orders[MAX_RANK * MAX_RANK] = {0};
    for (int row = 0; row < rank - 1; row++)
        for (int i = 0; i < rank; i++)
            orders[row * rank + i] = i == row ? rank - 2 : i == rank - 2 ? row : i;
    struct value *table =
        graph_constant(graph, DTYPE_I64, &(struct shape){2, {rank, rank}}, orders);
    return emit_reshape(graph, graph_emit(graph, &op_gather, NULL, table, axis), INTS(rank));
}

static struct value *swap_order(struct onnx_node *node, struct value *x)
{
    struct value *given = onnx_operand(node, "axis", KIND_INT, 2);
    int rank = onnx_rank(node, x);
    if (given && !onnx_is_single_constant(given, DTYPE_I64))
        return swap_by_table(node->graph, rank, given);
    int64_t usual = node->opset < 20 ? 1 : -2;
    int axis = onnx_axis(node, x, given ? type_element(&given->type, 0).size : usual);
    if (axis > rank - 2)
        return onnx_invalid(node, "the last axis holds the parts of complex numbers");
    int64_t order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[axis] = rank - 2;
    order[rank - 2] = axis;
    return graph_vector_i64(node->graph, order, (size_t)rank);
}

static struct value *lower_dft(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct fourier_attrs attrs = {onnx_flag(node, "inverse", false),
                                  onnx_flag(node, "onesided", false)};
    struct value *swap = swap_order(node, node->inputs[0]), *length = node->inputs[1];
    struct value *x = graph_emit(graph, &op_transpose, NULL, node->inputs[0], swap);
    if (!length) {
        length = size_of(graph, x, -2);
        if (attrs.inverse && attrs.onesided)
            length = size_with(graph, size_with(graph, length, BINARY_SUB, 1), BINARY_MUL, 2);
    }
    struct value *y = graph_emit(graph, &op_fourier, &attrs, x, length);
    return graph_emit(graph, &op_transpose, NULL, y, swap);
}

static struct value *lower_stft(struct onnx_node *node)
{
    enum { SIGNAL, HOP, WINDOW, LENGTH };
    struct graph *graph = node->graph;
    struct value **in = node->inputs, *x = in[SIGNAL], *length = in[LENGTH];
    struct fourier_attrs attrs = {.onesided = onnx_flag(node, "onesided", true)};
    if (x && x->type.rank == 2) /* as PyTorch writes real signals */
        x = emit_unsqueeze(graph, x, INTS(2));
    if (!length)
        length = in[WINDOW] ? size_of(graph, in[WINDOW], 0) : size_of(graph, x, 1);
    return graph_emit(graph, &op_fourier, &attrs, x, length, in[HOP], in[WINDOW]);
}

static struct value *as_f64(struct graph *graph, struct value *x)
{
    return emit_cast(graph, x, DTYPE_F64);
}

static enum dtype output_type(struct onnx_node *node)
{
    enum dtype dtype = onnx_dtype_attribute(node, "output_datatype");
    return dtype ? dtype : DTYPE_F32;
}

enum window_kind { WINDOW_HANN, WINDOW_HAMMING, WINDOW_BLACKMAN };

static struct value *lower_window(struct onnx_node *node)
{
    /* Of cos(0), cos(angle) and cos(2 * angle). */
    static const double weights[][3] = {
        [WINDOW_HANN] = {0.5, -0.5, 0},
        [WINDOW_HAMMING] = {25.0 / 46, -21.0 / 46, 0},
        [WINDOW_BLACKMAN] = {0.42, -0.5, 0.08},
    };
    struct graph *graph = node->graph;
    struct value *size = emit_cast(graph, node->inputs[0], DTYPE_I64);
    struct value *period = size_with(graph, size, BINARY_SUB, !onnx_flag(node, "periodic", true));
    struct value *places = as_f64(graph, count_up_to(graph, size));
    struct value *turns = emit_binary(graph, BINARY_DIV, places, as_f64(graph, period));
    enum dtype precision = output_type(node) == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    struct value *y = emit_f64(graph, weights[node->variant][0]);
    for (int k = 1; k < 3 && weights[node->variant][k] != 0; k++) {
        struct value *angles = emit_with_number(graph, BINARY_MUL, turns, 2 * M_PI * k);
        struct value *wave =
            as_f64(graph, emit_unary(graph, UNARY_COS, emit_cast(graph, angles, precision)));
        y = emit_binary(graph, BINARY_ADD, y,
                        emit_with_number(graph, BINARY_MUL, wave, weights[node->variant][k]));
    }
    return emit_cast(graph, y, output_type(node));
}

/* The bins at the filters' corners. Equal steps in mels are equal ratios of 700 Hz plus the
 * frequency. As in the standard, the last corner is a step short of the upper edge. */
static struct value *mel_corners(struct onnx_node *node, struct value *count)
{
    enum { LENGTH = 1, RATE, LOWEST, HIGHEST };
    const double knee_hz = 700;
    struct graph *graph = node->graph;
    struct value **in = node->inputs;
    struct value *low = emit_with_number(graph, BINARY_ADD, as_f64(graph, in[LOWEST]), knee_hz);
    struct value *high = emit_with_number(graph, BINARY_ADD, as_f64(graph, in[HIGHEST]), knee_hz);
    struct value *steps = as_f64(graph, count_up_to(graph, count));
    steps = emit_binary(graph, BINARY_DIV, steps, as_f64(graph, count));
    struct value *x =
        emit_binary(graph, BINARY_POW, emit_binary(graph, BINARY_DIV, high, low), steps);
    x = emit_with_number(graph, BINARY_SUB, emit_binary(graph, BINARY_MUL, x, low), knee_hz);
    x = emit_binary(graph, BINARY_MUL, x,
                    emit_with_number(graph, BINARY_ADD, as_f64(graph, in[LENGTH]), 1));
    x = emit_binary(graph, BINARY_DIV, x, as_f64(graph, in[RATE]));
    return as_f64(graph, emit_cast(graph, x, DTYPE_I64));
}

/* One side of the triangles: 1 at the peak, and falling towards the foot or the peak's neighbour.
 */
static struct value *slope(struct graph *graph, struct value *past_peak, struct value *width)
{
    width = emit_with_number(graph, BINARY_MAX, width, 1);
    struct value *drop = emit_binary(graph, BINARY_DIV, past_peak, width);
    return emit_binary(graph, BINARY_SUB, emit_f64(graph, 1), drop);
}

static struct value *lower_mel_weights(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *filters = emit_cast(graph, node->inputs[0], DTYPE_I64), *corner[3];
    struct value *corners = mel_corners(node, size_with(graph, filters, BINARY_ADD, 2));
    for (int i = 0; i < 3; i++) {
        struct value *end = size_with(graph, filters, BINARY_ADD, i);
        corner[i] = slice_between(graph, corners, 0, size_fixed(graph, i), end);
    }
    struct value *half =
        size_with(graph, emit_cast(graph, node->inputs[1], DTYPE_I64), BINARY_DIV, 2);
    struct value *bins = as_f64(graph, count_up_to(graph, size_with(graph, half, BINARY_ADD, 1)));
    bins = emit_unsqueeze(graph, bins, INTS(1));

    struct value *below = emit_binary(graph, BINARY_SUB, corner[1], bins);
    struct value *above = emit_binary(graph, BINARY_SUB, bins, corner[1]);
    struct value *rise = slope(graph, below, emit_binary(graph, BINARY_SUB, corner[1], corner[0]));
    struct value *fall = slope(graph, above, emit_binary(graph, BINARY_SUB, corner[2], corner[1]));
    struct value *y = emit_binary(graph, BINARY_MIN, rise, fall);
    return emit_cast(graph, emit_with_number(graph, BINARY_MAX, y, 0), output_type(node));
}

const struct onnx_operator onnx_signal_operators[] = {
    {"BlackmanWindow", 1, 1, .lower = lower_window, .variant = WINDOW_BLACKMAN},
    {"DFT", 1, 3, .lower = lower_dft},
    {"HammingWindow", 1, 1, .lower = lower_window, .variant = WINDOW_HAMMING},
    {"HannWindow", 1, 1, .lower = lower_window, .variant = WINDOW_HANN},
    {"MelWeightMatrix", 5, 5, .lower = lower_mel_weights},
    {"STFT", 2, 4, .lower = lower_stft},
    {0},
};
