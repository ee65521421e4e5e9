/* engine/ops/scale_sums.c: the sums of a ConvInteger of QuantizeRows' bytes, back to floats. */
#include "engine/ops/operands.h"
#include "kernels/kernels.h"

enum { SUMS, X_SCALES, X_ZERO_POINTS, FILTER_SCALES, FILTER_SUMS, BIAS };

static bool check(const struct inference *q, struct error *err)
{
    for (size_t i = 0; i < q->n_in; i++) {
        bool is_integer = i == SUMS || i == X_ZERO_POINTS || i == FILTER_SUMS;
        if (q->in[i] && q->in[i]->dtype != (is_integer ? DTYPE_I32 : DTYPE_F32))
            return refuse_dtype(q->in[i]->dtype, err);
    }
    q->out->dtype = DTYPE_F32;
    return true;
}

/* Whether it has the sizes of some leading axes of the sums, and then only sizes of 1. */
static bool fits_rows(const struct type *parameter, const struct type *sums)
{
    int n_leading = parameter->rank;
    while (n_leading && dim_is(parameter->dims[n_leading - 1], 1))
        n_leading--;
    bool fits = parameter->rank == sums->rank && n_leading < sums->rank;
    for (int axis = 0; fits && axis < n_leading; axis++)
        fits = !dim_conflict(parameter->dims[axis], sums->dims[axis]);
    return fits;
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct type *sums = q->in[SUMS], *scales = q->in[X_SCALES], *zeros = q->in[X_ZERO_POINTS];
    if (!fits_rows(scales, sums) ||
        dim_conflict(type_span(scales, 0, scales->rank), type_span(zeros, 0, zeros->rank)))
        return error_set(err, ERROR_INVALID, "the scales and zero points do not fit %s",
                         type_text(sums).text);
    for (size_t i = FILTER_SCALES; i <= BIAS; i++)
        if (q->in[i] &&
            (q->in[i]->rank != 1 || dim_conflict(q->in[i]->dims[0], sums->dims[sums->rank - 1])))
            return error_set(err, ERROR_INVALID, "%s is not one for each channel of %s",
                             type_text(q->in[i]).text, type_text(sums).text);
    return infer_same_shape(q, err);
}

static size_t count_channels(const struct step *step)
{
    return shape_count(&step->in[FILTER_SCALES].shape);
}

static void scale_places(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct step *step = context;
    const struct tensor *in = step->in;
    const struct scale_sums_attrs *attrs = step->attrs;
    struct sums_scaling how = {in[FILTER_SCALES].data, in[BIAS].data, in[FILTER_SUMS].data,
                               attrs->lowest, attrs->highest};
    size_t n = count_channels(step);
    size_t places_per_row = shape_count(&in[SUMS].shape) / n / shape_count(&in[X_SCALES].shape);
    for (size_t row = begin / places_per_row; begin < end; row++)
        for (; begin < MIN(end, (row + 1) * places_per_row); begin++)
            step->kernels->hybrid.scale_sums((float *)step->out->data + begin * n,
                                             (const int32_t *)in[SUMS].data + begin * n, n,
                                             ((const float *)in[X_SCALES].data)[row],
                                             ((const int32_t *)in[X_ZERO_POINTS].data)[row], &how);
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    size_t n = count_channels(step);
    step_parallel_ranges(step, shape_count(&step->out->shape) / n, 8 * n, scale_places, step);
    return true;
}

const struct op op_scale_sums = {
    .name = "ScaleSums",
    .min_inputs = FILTER_SCALES + 1,
    .max_inputs = BIAS + 1,
    .parameter_inputs = INPUT_BIT(FILTER_SCALES) | INPUT_BIT(FILTER_SUMS) | INPUT_BIT(BIAS),
    .in_place_inputs = INPUT_BIT(SUMS),
    ATTRS(struct scale_sums_attrs, ATTR_F32(struct scale_sums_attrs, lowest),
          ATTR_F32(struct scale_sums_attrs, highest)),
    .check = check,
    .infer = infer,
    .run = run,
    .mixed_axes = mixes_last_axis,
};
