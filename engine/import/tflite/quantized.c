#include "engine/import/tflite/quantized.h"

#include <inttypes.h>
#include <math.h>

static struct bounds dtype_bounds(enum dtype dtype)
{
    return dtype == DTYPE_U8 ? (struct bounds){0, UINT8_MAX} : (struct bounds){INT8_MIN, INT8_MAX};
}

/* Channels may share one zero point, or leave it out. */
static int64_t zero_point_at(const struct affine *affine, size_t channel)
{
    size_t count = affine->zero_points.count;
    return count ? flat_i64_at(affine->zero_points, count == 1 ? 0 : channel) : 0;
}

static bool check_affine(struct operation *op, const struct tflite_tensor *tensor)
{
    const struct affine *affine = &tensor->affine;
    size_t count = affine->scales.count;
    if (!count)
        operation_refuse(op, ERROR_INVALID, "tensor %s is %s, but has no scale", tensor->name,
                         dtype_name(tensor->dtype));
    else if (!dtype_is_byte_integer(tensor->dtype))
        operation_refuse(op, ERROR_UNSUPPORTED, "int%zu quantisation",
                         8 * dtype_size(tensor->dtype));
    else if (affine->zero_points.count > 1 && affine->zero_points.count != count)
        operation_refuse(op, ERROR_INVALID, "tensor %s has %zu scales, but %zu zero points",
                         tensor->name, count, affine->zero_points.count);

    struct bounds range = dtype_bounds(tensor->dtype);
    for (size_t i = 0; i < count && !graph_failed(op->graph); i++) {
        float scale = flat_f32_at(affine->scales, i);
        int64_t zero_point = zero_point_at(affine, i);
        if (!(scale > 0) || isinf(scale))
            operation_refuse(op, ERROR_INVALID, "tensor %s: scale %g is not positive and finite",
                             tensor->name, scale);
        if (zero_point < (int64_t)range.lowest || zero_point > (int64_t)range.highest)
            operation_refuse(op, ERROR_INVALID, "tensor %s: zero point %" PRId64 " is not a %s",
                             tensor->name, zero_point, dtype_name(tensor->dtype));
    }
    return !graph_failed(op->graph);
}

bool affine_prepare(struct operation *op, struct tflite_tensor *tensor)
{
    struct affine *affine = &tensor->affine;
    size_t count = affine->scales.count;
    if (affine->zero_point)
        return true;
    if (!operation_charge(op, count * sizeof(float)) || !check_affine(op, tensor))
        return false;

    struct shape shape = {count > 1, {(int64_t)count}};
    affine->scale = graph_constant(op->graph, DTYPE_F32, &shape, affine->scales.bytes);
    affine->zero_point = graph_constant(op->graph, tensor->dtype, &shape, NULL);
    if (!affine->zero_point)
        return false;
    uint8_t *zero_points = value_data(affine->zero_point);
    for (size_t i = 0; i < count; i++)
        zero_points[i] = (uint8_t)zero_point_at(affine, i);
    return true;
}

bool affine_prepare_single(struct operation *op, struct tflite_tensor *tensor)
{
    if (tensor->affine.scales.count > 1) {
        operation_refuse(op, ERROR_UNSUPPORTED, "per-channel scales on other than a filter");
        return false;
    }
    return affine_prepare(op, tensor);
}

struct quantization affine_single(struct operation *op, struct tflite_tensor *tensor)
{
    if (!affine_prepare_single(op, tensor))
        return (struct quantization){.scale = 1};
    return (struct quantization){flat_f32_at(tensor->affine.scales, 0),
                                 zero_point_at(&tensor->affine, 0)};
}

bool affine_is_symmetric(const struct affine *affine)
{
    for (size_t i = 0; i < affine->scales.count; i++)
        if (zero_point_at(affine, i))
            return false;
    return true;
}

bool affine_agree(const struct tflite_tensor *a, const struct tflite_tensor *b)
{
    if (!tensor_is_quantized(a) || !tensor_is_quantized(b))
        return true;
    return a->affine.scales.count == 1 && b->affine.scales.count == 1 &&
           flat_f32_at(a->affine.scales, 0) == flat_f32_at(b->affine.scales, 0) &&
           zero_point_at(&a->affine, 0) == zero_point_at(&b->affine, 0);
}

static struct quantize_attrs affine_attrs(const struct affine *affine)
{
    return (struct quantize_attrs){affine->scales.count > 1 ? affine->axis : 0, ROUNDING_TFLITE};
}

struct value *emit_dequantize(struct graph *graph, struct value *stored,
                              const struct affine *affine)
{
    struct quantize_attrs attrs = affine_attrs(affine);
    return graph_emit(graph, &op_dequantize, &attrs, stored, affine->scale, affine->zero_point);
}

struct value *emit_quantize(struct graph *graph, struct value *real, const struct affine *affine)
{
    struct quantize_attrs attrs = affine_attrs(affine);
    return graph_emit(graph, &op_quantize, &attrs, real, affine->scale, affine->zero_point);
}

struct value *operation_output_zero_point(struct operation *op)
{
    struct tflite_tensor *like = operation_output_like(op);
    return tensor_is_quantized(like) && affine_prepare_single(op, like) ? like->affine.zero_point
                                                                        : NULL;
}

struct value *operation_real_input(struct operation *op, size_t index)
{
    struct tflite_tensor *tensor = op->inputs[index];
    if (!tensor_is_quantized(tensor))
        return tensor->value;
    affine_prepare_single(op, tensor);
    return emit_dequantize(op->graph, tensor->value, &tensor->affine);
}

struct value *operation_rescaled_input(struct operation *op, size_t index)
{
    struct tflite_tensor *like = operation_output_like(op);
    if (affine_agree(op->inputs[index], like))
        return op->inputs[index]->value;
    affine_prepare_single(op, like);
    return emit_quantize(op->graph, operation_real_input(op, index), &like->affine);
}

struct bounds activation_bounds(struct operation *op, unsigned activation)
{
    static const struct bounds bounds[] = {
        [FUSED_NONE] = {-INFINITY, INFINITY},
        [FUSED_RELU] = {0, INFINITY},
        [FUSED_RELU_N1_TO_1] = {-1, 1},
        [FUSED_RELU6] = {0, 6},
    };
    /* TensorFlow Lite skips these silently, so nobody can know what the file's author wanted. */
    static const char *const others[] = {"TANH", "SIGN_BIT"};
    if (activation < COUNT_OF(bounds))
        return bounds[activation];
    if (activation - COUNT_OF(bounds) < COUNT_OF(others))
        operation_refuse(op, ERROR_UNSUPPORTED, "fused activation %s",
                         others[activation - COUNT_OF(bounds)]);
    else
        operation_refuse(op, ERROR_UNSUPPORTED, "fused activation number %u", activation);
    return bounds[FUSED_NONE];
}

void operation_real_output(struct operation *op, struct value *real, unsigned activation)
{
    struct tflite_tensor *output = op->outputs[0];
    struct bounds bounds = activation_bounds(op, activation);
    if (activation != FUSED_NONE)
        real = emit_clamp(op->graph, real, bounds.lowest, bounds.highest);
    if (tensor_is_quantized(output) && affine_prepare_single(op, output))
        real = emit_quantize(op->graph, real, &output->affine);
    operation_output(op, 0, real);
}

void operation_stored_output(struct operation *op, struct value *stored, unsigned activation)
{
    struct tflite_tensor *like = operation_output_like(op);
    struct bounds bounds = activation_bounds(op, activation);
    bool clamps = activation != FUSED_NONE;
    if (clamps && tensor_is_quantized(like) && affine_prepare_single(op, like)) {
        float scale = flat_f32_at(like->affine.scales, 0);
        float zero_point = (float)zero_point_at(&like->affine, 0);
        struct bounds range = dtype_bounds(like->dtype);
        bounds.lowest = fmaxf(zero_point + roundf(bounds.lowest / scale), range.lowest);
        bounds.highest = fminf(zero_point + roundf(bounds.highest / scale), range.highest);
        clamps = bounds.lowest > range.lowest || bounds.highest < range.highest;
    }
    if (clamps)
        stored = emit_clamp(op->graph, stored, bounds.lowest, bounds.highest);
    operation_output_moved(op, 0, stored, op->inputs[0]);
}
