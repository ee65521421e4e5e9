#include "engine/ops/operands.h"
#include "kernels/kernels.h"

enum { X, SCALE, BIAS };

static bool infer(const struct inference *q, struct error *err)
{
    const struct type *x = q->in[X];
    if (x->rank < 1)
        return error_set(err, ERROR_INVALID, "a scalar cannot be normalised");
    type_copy_dims(q->out, x);
    struct dim *length = &q->out->dims[x->rank - 1];
    for (size_t i = SCALE; i < q->n_in; i++) {
        const struct type *vector = q->in[i];
        if (vector && (vector->rank != 1 || dim_conflict(vector->dims[0], *length)))
            return error_set(err, ERROR_INVALID, "%s does not match the last axis of %s",
                             type_text(vector).text, type_text(x).text);
        if (vector && dim_is_const(vector->dims[0]))
            *length = vector->dims[0];
    }
    return true;
}

static size_t row_length(const struct step *step)
{
    return (size_t)step->out->shape.dims[step->out->shape.rank - 1];
}

static void normalize_rows(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct step *step = context;
    const struct layer_norm_attrs *attrs = step->attrs;
    struct normalization how = {step->in[SCALE].data, step->in[BIAS].data, attrs->epsilon,
                                attrs->keeps_mean};
    size_t n = row_length(step);
    for (size_t row = begin; row < end; row++)
        step->kernels->fold.normalize_row((float *)step->out->data + row * n,
                                          (const float *)step->in[X].data + row * n, n, &how);
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    size_t n = row_length(step);
    step_parallel_ranges(step, shape_count(&step->out->shape) / n, 3 * n * sizeof(float),
                         normalize_rows, step);
    return true;
}

const struct op op_layer_norm = {
    .name = "LayerNorm",
    .min_inputs = 1,
    .max_inputs = 3,
    .parameter_inputs = INPUT_BIT(SCALE) | INPUT_BIT(BIAS),
    .in_place_inputs = INPUT_BIT(X),
    ATTRS(struct layer_norm_attrs, ATTR_F32(struct layer_norm_attrs, epsilon),
          ATTR_BOOL(struct layer_norm_attrs, keeps_mean)),
    .check = check_f32_inputs,
    .infer = infer,
    .run = run,
    .mixed_axes = mixes_last_axis,
};
