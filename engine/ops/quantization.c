#include "engine/ops/quantization.h"

#include <float.h>
#include <math.h>

const char *rounding_name(int rounding)
{
    static const char *const names[] = {[ROUNDING_ONNX] = "onnx", [ROUNDING_TFLITE] = "tflite"};
    return (size_t)rounding < COUNT_OF(names) ? names[rounding] : NULL;
}

bool quantized_check(const struct inference *q, size_t count, enum dtype to, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!dtype_is_byte_integer(q->in[i]->dtype))
            return error_set(err, ERROR_UNSUPPORTED, "input is %s, not u8 or i8",
                             dtype_name(q->in[i]->dtype));
    q->out->dtype = to;
    return dtype_is_byte_integer(to) ||
           error_set(err, ERROR_UNSUPPORTED, "output is %s, not u8 or i8", dtype_name(to));
}

int64_t quantized_element(const struct tensor *tensor, size_t index)
{
    switch (tensor->dtype) {
    case DTYPE_U8:
        return ((const uint8_t *)tensor->data)[index];
    case DTYPE_I8:
        return ((const int8_t *)tensor->data)[index];
    case DTYPE_U16:
        return ((const uint16_t *)tensor->data)[index];
    case DTYPE_I16:
        return ((const int16_t *)tensor->data)[index];
    case DTYPE_I32:
        return ((const int32_t *)tensor->data)[index];
    default:
        return 0;
    }
}

int64_t quantized_bound(const struct quantized_output *output, float bound)
{
    float steps = bound / output->y.scale;
    steps = output->rounding == ROUNDING_TFLITE ? roundf(steps) : rintf(steps);
    float lowest = output->to == DTYPE_I8 ? INT8_MIN : 0;
    return (int64_t)fminf(fmaxf(steps + (float)output->y.zero_point, lowest), lowest + UINT8_MAX);
}

static void choose_factors(struct qbinary *how)
{
    double a = how->a_scale, b = how->b_scale, y = how->y_scale;
    if (how->kind == QBINARY_MUL || how->kind == QBINARY_PRELU) {
        how->a_factor = fixed_point_from_double(MIN(a / y, FLT_MAX));
        how->y_factor = fixed_point_from_double(MIN(a * b / y, FLT_MAX));
        return;
    }
    bool squares = how->kind == QBINARY_SQUARED_SUB;
    how->headroom = squares ? 7 : 20;
    double common = 2.0 * MAX(a, b), unit = common / (1 << how->headroom);
    how->a_factor = fixed_point_from_double(a / common);
    how->b_factor = fixed_point_from_double(b / common);
    how->y_factor = fixed_point_from_double((squares ? unit * unit : unit) / y);
}

struct qbinary qbinary_of(const struct qbinary_attrs *attrs)
{
    struct qbinary how = {
        .kind = attrs->kind,
        .in_fixed_point = attrs->output.rounding == ROUNDING_TFLITE,
        .a_scale = attrs->a.scale,
        .b_scale = attrs->b.scale,
        .y_scale = attrs->output.y.scale,
        .range = quantized_range(&attrs->output),
    };
    if (how.in_fixed_point)
        choose_factors(&how);
    return how;
}

struct fixed_point qreduce_factor(const struct qreduce_attrs *attrs, size_t count)
{
    struct fixed_point factor =
        fixed_point_from_double((double)attrs->x.scale / attrs->output.y.scale);
    if (!attrs->is_mean || !count)
        return factor;
    /* The multiplier takes the division, keeping as many bits as the shift allows. */
    int bits = MIN(63 - __builtin_clzll(count), 31 + factor.shift);
    return (struct fixed_point){(int32_t)(((uint64_t)factor.multiplier << bits) / count),
                                factor.shift - bits};
}

struct fixed_point requantize_factor(const struct requantize_attrs *attrs)
{
    return fixed_point_from_double((double)attrs->a_scale * attrs->b_scale / attrs->output.y.scale);
}

float qconv_float_factor(const struct qconv_attrs *attrs, float filter_scale)
{
    return attrs->x.scale * filter_scale / attrs->output.y.scale;
}

struct fixed_point qconv_fixed_factor(const struct qconv_attrs *attrs, float filter_scale,
                                      enum dtype filter_type)
{
    /* TFLite's uint8 kernels round this product to float32, and its int8 kernels don't. */
    double product = (double)attrs->x.scale * filter_scale;
    if (filter_type == DTYPE_U8 && product <= FLT_MAX)
        product = (float)product;
    return fixed_point_from_double(product / attrs->output.y.scale);
}
