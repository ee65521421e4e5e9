/* engine/ops/conv_integer.c: convolution and dense layers on bytes that give their i32 sums, for
 * models that find their activations' scales as they run. */
#include "engine/ops/conv/conv.h"
#include "engine/ops/operands.h"
#include "engine/ops/quantization.h"

static bool check(const struct inference *q, struct error *err)
{
    const struct conv_attrs *attrs = q->attrs;
    const struct type *x = q->in[CONV_X], *filter = q->in[CONV_FILTER];
    const struct type *x_zero = q->in[CONV_INTEGER_X_ZERO];
    if (!quantized_check(q, 2, DTYPE_U8, err))
        return false;
    q->out->dtype = DTYPE_I32;
    return check_same_dtype(filter, q->in[CONV_INTEGER_FILTER_ZERO], err) &&
           (!x_zero || check_same_dtype(x, x_zero, err)) &&
           conv_check(&attrs->window, attrs->groups, filter, err) &&
           conv_check_per_channel(q->in[CONV_INTEGER_FILTER_ZERO], filter, err);
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct conv_attrs *attrs = q->attrs;
    const struct type *filter = q->in[CONV_FILTER], *x_zero = q->in[CONV_INTEGER_X_ZERO];
    if (x_zero && dim_conflict(type_span(x_zero, 0, x_zero->rank), dim_const(1)))
        return error_set(err, ERROR_INVALID, "the input's zero point is %s, not single",
                         type_text(x_zero).text);
    return conv_infer(&attrs->window, attrs->groups, q->in[CONV_X], filter, NULL, q->out, err);
}

static bool prepare(const struct node *node, const struct kernels *kernels, struct prepared *out,
                    struct error *err)
{
    const struct conv_attrs *attrs = node->attrs;
    struct conv_filter filter;
    return !conv_quantized_filter_is_fixed(node, attrs->groups, CONV_INTEGER_FILTER_ZERO,
                                           &filter) ||
           conv_weights_prepare(&filter, kernels, out, err);
}

static size_t workspace_bytes(const struct step *step)
{
    const struct conv_attrs *attrs = step->attrs;
    struct conv_filter filter =
        conv_step_quantized_filter(step, attrs->groups, CONV_INTEGER_FILTER_ZERO);
    return step->prepared ? 0 : conv_weights_bytes(&filter, step->kernels);
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    const struct conv_attrs *attrs = step->attrs;
    struct conv_filter filter =
        conv_step_quantized_filter(step, attrs->groups, CONV_INTEGER_FILTER_ZERO);
    const struct conv_weights *weights = conv_weights_of(step, &filter);
    struct conv_job job = conv_job(step, &attrs->window, &filter);
    job.coding = byte_coding(step->in[CONV_X].dtype == DTYPE_I8,
                             (int32_t)quantized_element(&step->in[CONV_INTEGER_X_ZERO], 0));
    conv_run(&job, weights);
    return true;
}

const struct op op_conv_integer = {
    .name = "ConvInteger",
    .min_inputs = 3,
    .max_inputs = 4,
    .traits = OP_STRIDED_OUTPUT,
    .parameter_inputs = ~INPUT_BIT(CONV_X),
    ATTRS(struct conv_attrs, WINDOW_ATTRS(struct conv_attrs), ATTR_I64(struct conv_attrs, groups)),
    .check = check,
    .infer = infer,
    .run = run,
    .workspace_bytes = workspace_bytes,
    .operations = conv_operations,
    .prepare = prepare,
    .mixed_axes = conv_mixed_axes,
};
