/* engine/ops/requantize.c: whole sums to bytes, in TFLite's fixed point. */
#include "engine/ops/operands.h"
#include "engine/ops/quantization.h"
#include "kernels/kernels.h"

static bool check(const struct inference *q, struct error *err)
{
    const struct requantize_attrs *attrs = q->attrs;
    return check_f32_input(q, err) && quantized_check(q, 0, attrs->output.to, err);
}

static void scale_range(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct step *step = context;
    const struct requantize_attrs *attrs = step->attrs;
    struct byte_range range = quantized_range(&attrs->output);
    step->kernels->bytewise.requantize((uint8_t *)step->out->data + begin,
                                       (const float *)step->in->data + begin, end - begin,
                                       requantize_factor(attrs), &range);
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    step_parallel_ranges(step, shape_count(&step->out->shape), 8, scale_range, step);
    return true;
}

const struct op op_requantize = {
    .name = "Requantize",
    .min_inputs = 1,
    .max_inputs = 1,
    .traits = OP_ELEMENTWISE,
    ATTRS(struct requantize_attrs, ATTR_F32(struct requantize_attrs, a_scale),
          ATTR_F32(struct requantize_attrs, b_scale),
          QUANTIZED_OUTPUT_ATTRS(struct requantize_attrs)),
    .check = check,
    .infer = infer_same_shape,
    .run = run,
};
