/* engine/ops/qconv.c: convolution and dense layers on bytes, with exact sums. */
#include "base/mem.h"
#include "engine/ops/conv/conv.h"
#include "engine/ops/quantization.h"

/* The prepared block starts with this, and goes on with the packed weights. */
struct channel_factors {
    bool all_shift_right;
    int32_t words[]; /* the channels' float factors; or their multipliers, then their shifts */
};

static bool check(const struct inference *q, struct error *err)
{
    const struct qconv_attrs *attrs = q->attrs;
    const struct type *filter = q->in[QCONV_FILTER], *bias = q->in[QCONV_BIAS];
    if (q->in[QCONV_SCALES]->dtype != DTYPE_F32 ||
        q->in[QCONV_ZERO_POINTS]->dtype != filter->dtype || (bias && bias->dtype != DTYPE_I32))
        return error_set(err, ERROR_INVALID, "the scales, zero points or bias have the wrong type");
    return quantized_check(q, 2, attrs->output.to, err) &&
           conv_check(&attrs->window, attrs->groups, filter, err) &&
           conv_check_per_channel(q->in[QCONV_SCALES], filter, err) &&
           conv_check_per_channel(q->in[QCONV_ZERO_POINTS], filter, err);
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct qconv_attrs *attrs = q->attrs;
    return conv_infer(&attrs->window, attrs->groups, q->in[QCONV_X], q->in[QCONV_FILTER],
                      q->in[QCONV_BIAS], q->out, err);
}

static size_t factors_bytes(const struct conv_filter *filter)
{
    return round_up(sizeof(struct channel_factors) + 2 * filter->filters * sizeof(int32_t),
                    MEM_ALIGNMENT);
}

static size_t block_bytes(const struct conv_filter *filter, const struct kernels *kernels)
{
    return factors_bytes(filter) + conv_weights_bytes(filter, kernels);
}

static void fill_block(void *block, const struct qconv_attrs *attrs,
                       const struct conv_filter *filter, const struct tensor *scales,
                       const struct kernels *kernels)
{
    struct channel_factors *factors = block;
    factors->all_shift_right = true;
    for (size_t o = 0; o < filter->filters; o++) {
        float scale = ((const float *)scales->data)[shape_count(&scales->shape) > 1 ? o : 0];
        if (attrs->output.rounding == ROUNDING_ONNX) {
            ((float *)factors->words)[o] = qconv_float_factor(attrs, scale);
            continue;
        }
        struct fixed_point factor = qconv_fixed_factor(attrs, scale, filter->weights.dtype);
        factors->words[o] = factor.multiplier;
        factors->words[filter->filters + o] = factor.shift;
        factors->all_shift_right &= factor.shift < 0;
    }
    conv_weights_init((void *)((char *)block + factors_bytes(filter)), filter, kernels);
}

static bool prepare(const struct node *node, const struct kernels *kernels, struct prepared *out,
                    struct error *err)
{
    const struct qconv_attrs *attrs = node->attrs;
    struct conv_filter filter;
    if (!node->inputs[QCONV_SCALES]->is_constant ||
        !conv_quantized_filter_is_fixed(node, attrs->groups, QCONV_ZERO_POINTS, &filter))
        return true;
    size_t size_bytes = block_bytes(&filter, kernels);
    if (size_bytes > out->max_bytes)
        return true;
    *out = (struct prepared){mem_aligned(size_bytes), size_bytes,
                             .packed_inputs = INPUT_BIT(QCONV_FILTER)};
    if (!out->data)
        return error_no_memory(err);
    struct tensor scales = value_tensor(node->inputs[QCONV_SCALES]);
    fill_block(out->data, attrs, &filter, &scales, kernels);
    return true;
}

static size_t workspace_bytes(const struct step *step)
{
    const struct qconv_attrs *attrs = step->attrs;
    struct conv_filter filter = conv_step_quantized_filter(step, attrs->groups, QCONV_ZERO_POINTS);
    return step->prepared ? 0 : block_bytes(&filter, step->kernels);
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    const struct qconv_attrs *attrs = step->attrs;
    struct conv_filter filter = conv_step_quantized_filter(step, attrs->groups, QCONV_ZERO_POINTS);
    if (!step->prepared)
        fill_block(step->workspace, attrs, &filter, &step->in[QCONV_SCALES], step->kernels);
    const struct channel_factors *factors = step->prepared ? step->prepared : step->workspace;
    const struct conv_weights *weights =
        (const void *)((const char *)factors + factors_bytes(&filter));

    struct conv_job job = conv_job(step, &attrs->window, &filter);
    job.coding = quantized_coding(step->in[QCONV_X].dtype, attrs->x);
    job.requantization = &(struct requantization){
        .bias = step->in[QCONV_BIAS].data,
        .factors = attrs->output.rounding == ROUNDING_ONNX ? (const float *)factors->words : NULL,
        .multipliers = factors->words,
        .shifts = factors->words + filter.filters,
        .all_shift_right = factors->all_shift_right,
        .range = quantized_range(&attrs->output),
    };
    conv_run(&job, weights);
    return true;
}

const struct op op_qconv = {
    .name = "QConv",
    .min_inputs = 4,
    .max_inputs = 5,
    .traits = OP_STRIDED_OUTPUT,
    .parameter_inputs = ~INPUT_BIT(QCONV_X),
    ATTRS(struct qconv_attrs, WINDOW_ATTRS(struct qconv_attrs),
          ATTR_I64(struct qconv_attrs, groups), QUANTIZATION_ATTRS("x", struct qconv_attrs, x),
          QUANTIZED_OUTPUT_ATTRS(struct qconv_attrs)),
    .check = check,
    .infer = infer,
    .run = run,
    .workspace_bytes = workspace_bytes,
    .operations = conv_operations,
    .prepare = prepare,
    .mixed_axes = conv_mixed_axes,
};
