/* Operators that make or take complex numbers, whose two parts are kept as a tensor each. */
#include "engine/import/tflite/operation.h"

static struct value *emit_transform(struct graph *graph, struct value *x, struct dim length,
                                    bool onesided)
{
    struct value *size = emit_i64(graph, length.size);
    return graph_emit(graph, &op_fourier, &(struct fourier_attrs){.onesided = onesided}, x, size);
}

static void lower_rfft2d(struct operation *op)
{
    struct graph *graph = op->graph;
    const struct type *lengths = &operation_input(op, 1)->type;
    int rank = operation_rank(op, 0);
    if (rank < 2 || operation_list_length(op, 1) != 2 || op->inputs[0]->imaginary ||
        !op->outputs[0]->imaginary) {
        operation_refuse(op, ERROR_INVALID, "it makes complex numbers of matrices and two lengths");
        return;
    }
    struct dim height = type_element(lengths, 0), width = type_element(lengths, 1);
    if (!dim_is_const(height) || !dim_is_const(width))
        operation_refuse(op, ERROR_UNSUPPORTED, "lengths that vary");

    struct value *x = operation_input(op, 0);
    struct value *y = emit_transform(graph, emit_unsqueeze(graph, x, INTS(-1)), width, true);
    if (y && !(dim_is(height, 1) && dim_is(x->type.dims[rank - 2], 1))) {
        y = emit_transform(graph, emit_swap_axes(graph, y, rank - 2, rank - 1), height, false);
        y = emit_swap_axes(graph, y, rank - 2, rank - 1);
    }
    operation_output(op, 0, slice_at(graph, y, -1, 0));
    op->outputs[0]->imaginary->value = slice_at(graph, y, -1, 1);
}

enum { PART_REAL, PART_IMAGINARY, PART_MAGNITUDE };

static void lower_part(struct operation *op)
{
    struct graph *graph = op->graph;
    if (!op->inputs[0]->imaginary || op->outputs[0]->imaginary) {
        operation_refuse(op, ERROR_INVALID, "it makes real numbers of complex ones");
        return;
    }
    struct value *real = op->inputs[0]->value, *imaginary = op->inputs[0]->imaginary->value;
    if (op->row->variant != PART_MAGNITUDE) {
        operation_output(op, 0, op->row->variant == PART_REAL ? real : imaginary);
        return;
    }
    real = emit_square(graph, real);
    imaginary = emit_square(graph, imaginary);
    operation_output(
        op, 0, emit_unary(graph, UNARY_SQRT, emit_binary(graph, BINARY_ADD, real, imaginary)));
}

const struct lowering spectrum_lowerings[] = {
    {"COMPLEX_ABS", lower_part, 1, 1, .variant = PART_MAGNITUDE, .complexes = COMPLEX_AWARE},
    {"IMAG", lower_part, 1, 1, .variant = PART_IMAGINARY, .complexes = COMPLEX_AWARE},
    {"REAL", lower_part, 1, 1, .variant = PART_REAL, .complexes = COMPLEX_AWARE},
    {"RFFT2D", lower_rfft2d, 2, 2, .complexes = COMPLEX_AWARE},
    {0},
};
