/* engine/ops/conv.c: float convolution and dense layers. The algorithms are in conv/. */
#include "engine/ops/conv/conv.h"

#include <math.h>

static bool check(const struct inference *q, struct error *err)
{
    const struct conv_attrs *attrs = q->attrs;
    for (size_t i = 0; i < q->n_in; i++)
        if (q->in[i] && q->in[i]->dtype != DTYPE_F32)
            return error_set(err, ERROR_UNSUPPORTED, "input is %s, not f32",
                             dtype_name(q->in[i]->dtype));
    return conv_check(&attrs->window, attrs->groups, q->in[CONV_FILTER], err);
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct conv_attrs *attrs = q->attrs;
    const struct type *residual = q->in[CONV_RESIDUAL];
    if (!conv_infer(&attrs->window, attrs->groups, q->in[CONV_X], q->in[CONV_FILTER],
                    q->in[CONV_BIAS], q->out, err))
        return false;
    for (int axis = 0; residual && axis < q->out->rank; axis++)
        if (residual->rank != q->out->rank ||
            dim_conflict(residual->dims[axis], q->out->dims[axis]))
            return error_set(err, ERROR_INVALID, "the residual is %s, but the output is %s",
                             type_text(residual).text, type_text(q->out).text);
    for (int axis = 0; residual && axis < q->out->rank; axis++)
        if (!dim_is_const(q->out->dims[axis]))
            q->out->dims[axis] = residual->dims[axis]; /* later sums can then prove their shapes */
    return true;
}

static bool prepare(const struct node *node, const struct kernels *kernels, struct prepared *out,
                    struct error *err)
{
    const struct conv_attrs *attrs = node->attrs;
    struct conv_filter filter;
    if (!conv_filter_is_fixed(node, attrs->groups, &filter))
        return true;
    struct shape output = type_shape(&node->outputs[0]->type);
    conv_choose_winograd(&filter, &attrs->window, &output, kernels);
    return conv_weights_prepare(&filter, kernels, out, err);
}

static struct conv_filter step_filter(const struct step *step)
{
    const struct conv_attrs *attrs = step->attrs;
    struct conv_filter filter = conv_step_filter(step, attrs->groups);
    if (step->prepared)
        filter.shortcut = ((const struct conv_weights *)step->prepared)->shortcut;
    return filter;
}

static size_t workspace_bytes(const struct step *step)
{
    const struct conv_weights *weights = step->prepared;
    struct conv_filter filter = step_filter(step);
    if (!weights) /* a filter that is not constant gets packed anew in each run */
        return conv_weights_bytes(&filter, step->kernels);
    struct conv_job job =
        conv_job(step, &((const struct conv_attrs *)step->attrs)->window, &filter);
    return weights->algorithm->workspace_bytes ? weights->algorithm->workspace_bytes(&job) : 0;
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    const struct conv_attrs *attrs = step->attrs;
    struct conv_filter filter = step_filter(step);
    const struct conv_weights *weights = conv_weights_of(step, &filter);

    struct conv_job job = conv_job(step, &attrs->window, &filter);
    bool clamps = attrs->activation.kind == UNARY_CLAMP;
    job.bias = step->in[CONV_BIAS].data;
    job.residual = step->in[CONV_RESIDUAL].data;
    job.lowest = clamps ? attrs->activation.alpha : -INFINITY;
    job.highest = clamps ? attrs->activation.beta : INFINITY;
    if (!clamps)
        job.activation = attrs->activation;
    conv_run(&job, weights);
    return true;
}

const struct op op_conv = {
    .name = "Conv",
    .min_inputs = 2,
    .max_inputs = 4,
    .traits = OP_STRIDED_OUTPUT,
    .parameter_inputs = INPUT_BIT(CONV_FILTER) | INPUT_BIT(CONV_BIAS),
    .in_place_inputs = INPUT_BIT(CONV_RESIDUAL),
    ATTRS(struct conv_attrs, WINDOW_ATTRS(struct conv_attrs), ATTR_I64(struct conv_attrs, groups),
          ATTR_NAMED("activation", ATTR_KIND_ENUM, struct conv_attrs, activation.kind,
                     unary_kind_name),
          ATTR_NAMED("alpha", ATTR_KIND_F32, struct conv_attrs, activation.alpha, NULL),
          ATTR_NAMED("beta", ATTR_KIND_F32, struct conv_attrs, activation.beta, NULL)),
    .check = check,
    .infer = infer,
    .run = run,
    .workspace_bytes = workspace_bytes,
    .operations = conv_operations,
    .prepare = prepare,
    .mixed_axes = conv_mixed_axes,
};
