/* engine/ops/hybrid.c: QuantizeRows and ScaleSums, which stand before and after a ConvInteger. */
#include "engine/ops/operands.h"
#include "kernels/kernels.h"

enum { ROWS_Y, ROWS_SCALES, ROWS_ZERO_POINTS };

static bool check_rows(const struct inference *q, struct error *err)
{
    if (q->n_out == 2)
        return error_set(err, ERROR_INVALID, "it gives one output or three");
    if (q->n_out > 1) {
        q->out[ROWS_Y].dtype = DTYPE_I8;
        q->out[ROWS_ZERO_POINTS].dtype = DTYPE_I32;
    }
    return check_f32_input(q, err);
}

static bool infer_rows(const struct inference *q, struct error *err)
{
    int first;
    if (!axis_resolve(((const struct quantize_rows_attrs *)q->attrs)->axis, q->in[0]->rank, &first,
                      err))
        return false;
    for (size_t i = 0; i < q->n_out; i++) {
        type_copy_dims(&q->out[i], q->in[0]);
        for (int axis = first; i != ROWS_Y && axis < q->in[0]->rank; axis++)
            q->out[i].dims[axis] = dim_const(1);
    }
    return true;
}

static int first_row_axis(const struct step *step)
{
    const struct quantize_rows_attrs *attrs = step->attrs;
    return axis_from_start(attrs->axis, step->in->shape.rank);
}

static size_t row_length(const struct step *step)
{
    return shape_span(&step->in->shape, first_row_axis(step), step->in->shape.rank);
}

static void quantize_rows(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct step *step = context;
    const struct hybrid_kernels *kernels = &step->kernels->hybrid;
    bool asymmetric = ((const struct quantize_rows_attrs *)step->attrs)->asymmetric;
    size_t n = row_length(step);
    for (size_t row = begin; row < end; row++) {
        const float *x = (const float *)step->in->data + row * n;
        struct row_coding coding = kernels->measure(x, n, asymmetric);
        if (step->n_out == 1) {
            kernels->round((float *)step->out->data + row * n, x, n, coding);
            continue;
        }
        kernels->quantize((uint8_t *)step->out[ROWS_Y].data + row * n, x, n, coding);
        ((float *)step->out[ROWS_SCALES].data)[row] = coding.scale;
        ((int32_t *)step->out[ROWS_ZERO_POINTS].data)[row] = (int32_t)coding.zero_point;
    }
}

static bool run_rows(const struct step *step, struct error *err UNUSED)
{
    step_parallel_ranges(step, shape_span(&step->in->shape, 0, first_row_axis(step)),
                         12 * (row_length(step) + 16), quantize_rows, step);
    return true;
}

static unsigned rows_mixed_axes(const struct node *node)
{
    const struct quantize_rows_attrs *attrs = node->attrs;
    return ~0U << axis_from_start(attrs->axis, node->inputs[0]->type.rank);
}

const struct op op_quantize_rows = {
    .name = "QuantizeRows",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 3,
    ATTRS(struct quantize_rows_attrs, ATTR_I64(struct quantize_rows_attrs, axis),
          ATTR_BOOL(struct quantize_rows_attrs, asymmetric)),
    .check = check_rows,
    .infer = infer_rows,
    .run = run_rows,
    .mixed_axes = rows_mixed_axes,
};

enum { SUMS, X_SCALES, X_ZERO_POINTS, FILTER_SCALES, FILTER_SUMS, BIAS };

static bool check_sums(const struct inference *q, struct error *err)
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

static bool infer_sums(const struct inference *q, struct error *err)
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

static bool run_sums(const struct step *step, struct error *err UNUSED)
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
    .check = check_sums,
    .infer = infer_sums,
    .run = run_sums,
    .mixed_axes = mixes_last_axis,
};
