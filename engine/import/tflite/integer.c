#include "engine/import/tflite/integer.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "engine/ops/operands.h"
#include "engine/ops/quantization.h"

static bool has_one_scale(const struct tflite_tensor *tensor)
{
    return dtype_is_byte_integer(tensor->dtype) && tensor->affine.scales.count == 1;
}

static struct quantized_output output_of(struct operation *op, struct tflite_tensor *tensor,
                                         struct bounds real)
{
    struct quantized_output output = {tensor->dtype, affine_single(op, tensor),
                                      .rounding = ROUNDING_TFLITE};
    output.bounds[0] = quantized_bound(&output, real.lowest);
    output.bounds[1] = quantized_bound(&output, real.highest);
    return output;
}

static const struct bounds unbounded = {-INFINITY, INFINITY};

/* A function of one byte. It takes and gives steps from zero. */
struct mapping {
    int32_t (*function)(const struct mapping *mapping, int32_t steps);
    struct bounds bounds;
    float alpha;
    struct quantization x, y;
};

static struct value *emit_mapping(struct operation *op, size_t index, struct tflite_tensor *like,
                                  struct mapping mapping)
{
    struct tflite_tensor *x = op->inputs[index];
    struct quantized_output output = output_of(op, like, mapping.bounds);
    struct byte_range range = quantized_range(&output);
    mapping.x = affine_single(op, x);
    mapping.y = output.y;
    struct byte_coding coding = quantized_coding(x->dtype, mapping.x);
    uint8_t table[256];
    bool changes = x->dtype != like->dtype;
    for (int32_t byte = 0; byte < 256; byte++) {
        int32_t steps = mapping.function(&mapping, (byte ^ coding.flip) - coding.offset);
        table[byte] = byte_from_steps(steps, &range);
        changes |= table[byte] != byte;
    }
    if (!changes)
        return x->value;
    struct value *entries =
        graph_constant(op->graph, like->dtype, &(struct shape){1, {256}}, table);
    return graph_emit(op->graph, &op_lookup, NULL, x->value, entries);
}

static int32_t scale_by(int32_t steps, double factor)
{
    return fixed_point_scale(steps, fixed_point_from_double(fmin(fmax(factor, -FLT_MAX), FLT_MAX)));
}

static int32_t nearest(float steps)
{
    return (int32_t)fminf(fmaxf(roundf(steps), -0x1p16F), 0x1p16F);
}

static int32_t linear(const struct mapping *m, int32_t steps)
{
    return scale_by(steps, (double)m->x.scale / m->y.scale);
}

static int32_t leaky(const struct mapping *m, int32_t steps)
{
    return steps < 0 ? scale_by(steps, (double)m->x.scale * m->alpha / m->y.scale)
                     : linear(m, steps);
}

static int32_t absolute(const struct mapping *m, int32_t steps)
{
    return linear(m, steps < 0 ? -steps : steps);
}

static int32_t logistic(const struct mapping *m, int32_t steps)
{
    return nearest(1 / (1 + expf(-m->x.scale * (float)steps)) * (1 / m->y.scale));
}

static int32_t hyperbolic_tangent(const struct mapping *m, int32_t steps)
{
    return nearest(tanhf(m->x.scale * (float)steps) * (1 / m->y.scale));
}

static int32_t joined(const struct mapping *m, int32_t steps)
{
    float factor = m->x.scale * (1 / m->y.scale), zero_point = (float)m->x.zero_point;
    return nearest(((float)steps + zero_point) * factor - zero_point * factor);
}

/* By the top 16 bits of the factor's multiplier, leaving its shift to the caller. */
static int32_t multiply_i16(int32_t x, struct fixed_point factor)
{
    return (x * saturate_i16(shift_right_rounding(factor.multiplier, 16)) + (1 << 14)) >> 15;
}

/* All in 16 bits. The gate runs from -1 to 1 as x runs from -3 to 3, and is then moved to [0, 1].
 */
static int32_t hard_swish(const struct mapping *m, int32_t steps)
{
    float fine_scale = m->x.scale / 128;
    struct fixed_point to_y = fixed_point_from_double(MIN(fine_scale / m->y.scale, FLT_MAX));
    struct fixed_point to_gate = fixed_point_from_double(MIN(fine_scale / (3 / 32768.F), FLT_MAX));
    int32_t x = steps * 128, gate;
    if (to_gate.shift > 0) {
        int32_t half_shifted = saturate_i16(x * (INT64_C(1) << (to_gate.shift - 1)));
        gate = saturate_i16(INT64_C(2) * multiply_i16(half_shifted, to_gate));
    } else {
        gate = shift_right_rounding(multiply_i16(x, to_gate), -to_gate.shift);
    }
    int32_t product = ((gate + 32768) >> 1) * multiply_i16(x, to_y) / 32768;
    return to_y.shift > 0 ? saturate_i16(product * (INT64_C(1) << to_y.shift))
                          : shift_right_rounding(product, -to_y.shift);
}

struct value *integer_joined_input(struct operation *op, size_t index)
{
    struct tflite_tensor *like = operation_output_like(op);
    if (affine_agree(op->inputs[index], like) || !has_one_scale(op->inputs[index]))
        return operation_rescaled_input(op, index);
    return emit_mapping(op, index, like, (struct mapping){joined, .bounds = unbounded});
}

struct integer_form {
    const char *name;
    bool (*lower)(struct operation *op, const struct integer_form *form);
    int variant;
    struct mapping mapping;
};

static bool lower_mapping(struct operation *op, const struct integer_form *form)
{
    enum { ALPHA };
    struct mapping mapping = form->mapping;
    mapping.alpha = flat_f32(op->options, ALPHA);
    operation_output(op, 0, emit_mapping(op, 0, op->outputs[0], mapping));
    return true;
}

static bool lower_binary(struct operation *op, const struct integer_form *form)
{
    enum { ACTIVATION };
    if (!has_one_scale(op->inputs[1]))
        return false;
    struct bounds bounds = activation_bounds(op, flat_u8(op->options, ACTIVATION));
    struct qbinary_attrs attrs = {.kind = (enum qbinary_kind)form->variant};
    attrs.a = affine_single(op, op->inputs[0]);
    attrs.b = affine_single(op, op->inputs[1]);
    attrs.output = output_of(op, op->outputs[0], bounds);
    struct value *a = operation_input(op, 0), *b = operation_input(op, 1);
    operation_output(op, 0, graph_emit(op->graph, &op_qbinary, &attrs, a, b));
    return true;
}

static bool lower_reduce(struct operation *op, const struct integer_form *form)
{
    enum { KEEP_DIMS };
    struct graph *graph = op->graph;
    struct value *y = operation_input(op, 0), *list = operation_list(op, 1);
    struct error ignored; /* the float form reports it */
    int rank = y->type.rank;
    unsigned axes;
    if (!list || rank == RANK_UNKNOWN || !list_check(&list->type, "axes", &ignored) ||
        !list_is_known(&list->type) || !axes_resolve(&list->type, rank, true, &axes, &ignored) ||
        !axes)
        return false;

    /* Any kept axes that lie among the reduced ones move behind them. */
    struct qreduce_attrs attrs = {.begin = __builtin_ctz(axes),
                                  .is_mean = form->variant == REDUCE_MEAN};
    attrs.end = attrs.begin + __builtin_popcount(axes);
    attrs.x = affine_single(op, op->inputs[0]);
    attrs.output = output_of(op, op->outputs[0], unbounded);
    int64_t there[MAX_RANK], back[MAX_RANK], reduced = attrs.begin, kept = attrs.end;
    for (int axis = 0; axis < rank; axis++) {
        back[axis] = axis < attrs.begin ? axis : axes & AXIS_BIT(axis) ? reduced++ : kept++;
        there[back[axis]] = axis;
    }
    bool moves = axes >> attrs.end;
    y = moves ? emit_transpose(graph, y, (struct ints){(size_t)rank, there}) : y;
    y = graph_emit(graph, &op_qreduce, &attrs, y);
    y = moves ? emit_transpose(graph, y, (struct ints){(size_t)rank, back}) : y;
    if (!flat_u8(op->options, KEEP_DIMS))
        y = graph_emit(graph, &op_squeeze, NULL, y, list);
    operation_output(op, 0, y);
    return true;
}

static bool lower_softmax(struct operation *op, const struct integer_form *form UNUSED)
{
    enum { BETA };
    struct tflite_tensor *x = op->inputs[0], *y = op->outputs[0];
    struct quantization output = affine_single(op, y);
    double step = ldexp((double)flat_f32(op->options, BETA) * affine_single(op, x).scale,
                        FIXED_EXP_FRACTION_BITS);
    if (x->dtype != y->dtype || output.scale != 1 / 256.F || !(step > 1) ||
        quantized_coding(y->dtype, output).offset)
        return false;

    struct fixed_point factor = fixed_point_from_double(fmin(step, INT32_MAX));
    int64_t reach = (INT64_C(31) << FIXED_EXP_FRACTION_BITS) >> factor.shift;
    int32_t powers[256] = {0};
    for (int32_t below_top = 0; below_top <= MIN(reach, UINT8_MAX); below_top++)
        powers[below_top] = fixed_point_exp(fixed_point_scale(-below_top, factor));
    struct value *table = graph_constant(op->graph, DTYPE_I32, &(struct shape){1, {256}}, powers);
    operation_output(op, 0, graph_emit(op->graph, &op_qsoftmax, NULL, x->value, table));
    return true;
}

bool integer_lower(struct operation *op)
{
    static const struct integer_form forms[] = {
        {"ABS", lower_mapping, .mapping = {absolute, .bounds = {-INFINITY, INFINITY}}},
        {"ADD", lower_binary, .variant = QBINARY_ADD},
        {"HARD_SWISH", lower_mapping, .mapping = {hard_swish, .bounds = {-INFINITY, INFINITY}}},
        {"LEAKY_RELU", lower_mapping, .mapping = {leaky, .bounds = {-INFINITY, INFINITY}}},
        {"LOGISTIC", lower_mapping, .mapping = {logistic, .bounds = {0, 1}}},
        {"MEAN", lower_reduce, .variant = REDUCE_MEAN},
        {"MUL", lower_binary, .variant = QBINARY_MUL},
        {"PRELU", lower_binary, .variant = QBINARY_PRELU},
        {"QUANTIZE", lower_mapping, .mapping = {linear, .bounds = {-INFINITY, INFINITY}}},
        {"RELU", lower_mapping, .mapping = {linear, .bounds = {0, INFINITY}}},
        {"RELU6", lower_mapping, .mapping = {linear, .bounds = {0, 6}}},
        {"RELU_0_TO_1", lower_mapping, .mapping = {linear, .bounds = {0, 1}}},
        {"RELU_N1_TO_1", lower_mapping, .mapping = {linear, .bounds = {-1, 1}}},
        {"SOFTMAX", .lower = lower_softmax},
        {"SQUARED_DIFFERENCE", lower_binary, .variant = QBINARY_SQUARED_SUB},
        {"SUB", lower_binary, .variant = QBINARY_SUB},
        {"SUM", lower_reduce, .variant = REDUCE_SUM},
        {"TANH", lower_mapping, .mapping = {hyperbolic_tangent, .bounds = {-INFINITY, INFINITY}}},
    };
    for (const struct integer_form *form = forms; form < forms + COUNT_OF(forms); form++)
        if (strcmp(form->name, op->row->name) == 0)
            return has_one_scale(op->inputs[0]) && has_one_scale(op->outputs[0]) &&
                   form->lower(op, form);
    return false;
}

static struct value *emit_steps(struct operation *op, struct value *stored, size_t index)
{
    struct affine unit = op->inputs[index]->affine;
    unit.scale = graph_scalar_f32(op->graph, 1);
    return emit_dequantize(op->graph, stored, &unit);
}

/* Sums of whole numbers are exact in float32 up to 2^24, which few layers reach. */
void integer_product(struct operation *op, struct value *a, struct value *b)
{
    struct requantize_attrs attrs = {.a_scale = affine_single(op, op->inputs[0]).scale};
    attrs.b_scale = affine_single(op, op->inputs[1]).scale;
    attrs.output = output_of(op, op->outputs[0], unbounded);
    a = emit_steps(op, a, 0);
    b = emit_steps(op, b, 1);
    struct value *sums = graph_emit(op->graph, &op_matmul, NULL, a, b);
    operation_output(op, 0, graph_emit(op->graph, &op_requantize, &attrs, sums));
}
