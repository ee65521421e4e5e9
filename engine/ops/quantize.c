/* engine/ops/quantize.c: Quantize and Dequantize, between floats and the integers that stand for
 * them: real = (integer - zero_point) * scale. */
#include <inttypes.h>
#include <math.h>

#include "engine/ops/quantization.h"
#include "kernels/kernels.h"

static bool is_narrow_integer(enum dtype dtype)
{
    return dtype_is_integer(dtype) && dtype_size(dtype) <= 2;
}

static bool check_scale(const struct inference *q, struct error *err)
{
    enum dtype dtype = q->in[QUANT_SCALE]->dtype;
    return dtype == DTYPE_F32 ||
           error_set(err, ERROR_UNSUPPORTED, "the scale is %s, not f32", dtype_name(dtype));
}

static bool check_quantize(const struct inference *q, struct error *err)
{
    q->out->dtype = q->in[QUANT_ZERO_POINT]->dtype;
    if (q->in[QUANT_X]->dtype != DTYPE_F32 || !is_narrow_integer(q->out->dtype))
        return error_set(err, ERROR_UNSUPPORTED, "quantising %s to %s",
                         dtype_name(q->in[QUANT_X]->dtype), dtype_name(q->out->dtype));
    return check_scale(q, err);
}

static bool check_dequantize(const struct inference *q, struct error *err)
{
    enum dtype dtype = q->in[QUANT_X]->dtype;
    const struct type *zero_point = q->in[QUANT_ZERO_POINT];
    q->out->dtype = DTYPE_F32;
    if (!is_narrow_integer(dtype) && dtype != DTYPE_I32)
        return error_set(err, ERROR_UNSUPPORTED, "dequantising %s", dtype_name(dtype));
    if (zero_point && zero_point->dtype != dtype)
        return error_set(err, ERROR_INVALID, "the zero point is %s, but the input is %s",
                         dtype_name(zero_point->dtype), dtype_name(dtype));
    return check_scale(q, err);
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct quantize_attrs *attrs = q->attrs;
    const struct type *x = q->in[QUANT_X];
    type_copy_dims(q->out, x);
    for (size_t i = QUANT_SCALE; i <= QUANT_ZERO_POINT; i++) {
        const struct type *parameter = q->in[i];
        if (!parameter || type_is_single(parameter))
            continue;
        if (parameter->rank != 1)
            return error_set(err, ERROR_UNSUPPORTED, "scales by block");
        if (!dim_is_const(parameter->dims[0]))
            continue;
        if (attrs->axis < -x->rank || attrs->axis >= x->rank ||
            dim_conflict(parameter->dims[0], x->dims[axis_from_start(attrs->axis, x->rank)]))
            return error_set(err, ERROR_INVALID,
                             "%" PRId64 " scales or zero points do not fit axis %" PRId64 " of %s",
                             parameter->dims[0].size, attrs->axis, type_text(x).text);
    }
    return true;
}

/* Converts elements [begin, end), which share their parameters. */
typedef void run_converter(const struct step *step, size_t begin, size_t end, float scale,
                           int32_t zero_point);

static void quantize_run(const struct step *step, size_t begin, size_t end, float scale,
                         int32_t zero_point)
{
    const struct tensor *y = &step->out[0];
    const float *x = step->in[QUANT_X].data;
    bool away = ((const struct quantize_attrs *)step->attrs)->rounding == ROUNDING_TFLITE;
    int32_t span = 1 << 8 * dtype_size(y->dtype);
    int32_t lowest = dtype_is_signed_integer(y->dtype) ? -span / 2 : 0;
    struct byte_range range = {zero_point, lowest, lowest + span - 1};
    if (dtype_is_byte_integer(y->dtype)) {
        step->kernels->quantized.quantize((uint8_t *)y->data + begin, x + begin, end - begin, scale,
                                          away, &range);
        return;
    }
    for (size_t i = begin; i < end; i++) {
        float whole = (away ? roundf(x[i] / scale) : rintf(x[i] / scale)) + (float)zero_point;
        whole = fminf(fmaxf(whole, (float)range.lowest), (float)range.highest);
        ((uint16_t *)y->data)[i] = (uint16_t)(int32_t)whole;
    }
}

static void dequantize_run(const struct step *step, size_t begin, size_t end, float scale,
                           int32_t zero_point)
{
    const struct tensor *x = &step->in[QUANT_X];
    float *y = step->out[0].data;
    if (dtype_is_byte_integer(x->dtype)) {
        step->kernels->quantized.dequantize(y + begin, (const uint8_t *)x->data + begin,
                                            end - begin, scale,
                                            byte_coding(x->dtype == DTYPE_I8, zero_point));
        return;
    }
    for (size_t i = begin; i < end; i++)
        y[i] = (float)(quantized_element(x, i) - zero_point) * scale;
}

struct job {
    const struct step *step;
    run_converter *convert;
    size_t channels, run_length;
    bool scale_varies, zero_point_varies;
};

static void convert_range(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct job *job = context;
    const struct tensor *in = job->step->in;
    size_t run = begin / job->run_length, channel = run % job->channels;
    while (begin < end) {
        size_t run_end = ++run * job->run_length;
        float scale = ((const float *)in[QUANT_SCALE].data)[job->scale_varies ? channel : 0];
        int64_t zero =
            quantized_element(&in[QUANT_ZERO_POINT], job->zero_point_varies ? channel : 0);
        job->convert(job->step, begin, MIN(run_end, end), scale, (int32_t)zero);
        begin = run_end;
        channel = channel + 1 < job->channels ? channel + 1 : 0;
    }
}

static bool convert(const struct step *step, run_converter *converter)
{
    const struct shape *shape = &step->out[0].shape;
    struct job job = {
        .step = step,
        .convert = converter,
        .channels = 1,
        .run_length = shape_count(shape),
        .scale_varies = shape_count(&step->in[QUANT_SCALE].shape) > 1,
        .zero_point_varies = shape_count(&step->in[QUANT_ZERO_POINT].shape) > 1,
    };
    if (job.scale_varies || job.zero_point_varies) {
        const struct quantize_attrs *attrs = step->attrs;
        int axis = axis_from_start(attrs->axis, shape->rank);
        job.channels = (size_t)shape->dims[axis];
        job.run_length = shape_span(shape, axis + 1, shape->rank);
    }
    step_parallel_ranges(step, shape_count(shape), 5, convert_range, &job);
    return true;
}

static bool run_quantize(const struct step *step, struct error *err UNUSED)
{
    return convert(step, quantize_run);
}

static bool run_dequantize(const struct step *step, struct error *err UNUSED)
{
    return convert(step, dequantize_run);
}

static unsigned mixed_axes(const struct node *node)
{
    const struct value *zero_point = node->inputs[QUANT_ZERO_POINT];
    if (type_is_single(&node->inputs[QUANT_SCALE]->type) &&
        (!zero_point || type_is_single(&zero_point->type)))
        return 0;
    const struct quantize_attrs *attrs = node->attrs;
    int rank = node->outputs[0]->type.rank;
    return attrs->axis >= -rank && attrs->axis < rank ? AXIS_BIT(axis_from_start(attrs->axis, rank))
                                                      : ALL_AXES;
}

static bool permute(struct graph *graph UNUSED, const struct node *node, const int64_t *perm,
                    void *attrs, struct value **inputs UNUSED)
{
    unsigned axes = mixed_axes(node);
    if (axes && axes != ALL_AXES)
        ((struct quantize_attrs *)attrs)->axis = perm[__builtin_ctz(axes)];
    return axes != ALL_AXES;
}

#define SHARED_FIELDS                                                                         \
    .max_inputs = 3, .traits = OP_ELEMENTWISE,                                                \
    .parameter_inputs = INPUT_BIT(QUANT_SCALE) | INPUT_BIT(QUANT_ZERO_POINT), .infer = infer, \
    .mixed_axes = mixed_axes, .permute = permute

const struct op op_quantize = {
    .name = "Quantize",
    .min_inputs = 3,
    ATTRS(struct quantize_attrs, ATTR_I64(struct quantize_attrs, axis),
          ATTR_ENUM(struct quantize_attrs, rounding, rounding_name)),
    .check = check_quantize,
    .run = run_quantize,
    SHARED_FIELDS,
};

const struct op op_dequantize = {
    .name = "Dequantize",
    .min_inputs = 2,
    ATTRS(struct quantize_attrs, ATTR_I64(struct quantize_attrs, axis)),
    .check = check_dequantize,
    .run = run_dequantize,
    SHARED_FIELDS,
};
