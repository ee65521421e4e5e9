/* engine/ops/quantize_rows.c: floats to bytes by each row's own range, before a ConvInteger. */
#include "engine/ops/operands.h"
#include "kernels/kernels.h"

enum { Y, SCALES, ZERO_POINTS }; /* the outputs */

static bool check(const struct inference *q, struct error *err)
{
    if (q->n_out == 2)
        return error_set(err, ERROR_INVALID, "it gives one output or three");
    if (q->n_out > 1) {
        q->out[Y].dtype = DTYPE_I8;
        q->out[ZERO_POINTS].dtype = DTYPE_I32;
    }
    return check_f32_input(q, err);
}

static bool infer(const struct inference *q, struct error *err)
{
    int first;
    if (!axis_resolve(((const struct quantize_rows_attrs *)q->attrs)->axis, q->in[0]->rank, &first,
                      err))
        return false;
    for (size_t i = 0; i < q->n_out; i++) {
        type_copy_dims(&q->out[i], q->in[0]);
        for (int axis = first; i != Y && axis < q->in[0]->rank; axis++)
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
        kernels->quantize((uint8_t *)step->out[Y].data + row * n, x, n, coding);
        ((float *)step->out[SCALES].data)[row] = coding.scale;
        ((int32_t *)step->out[ZERO_POINTS].data)[row] = (int32_t)coding.zero_point;
    }
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    step_parallel_ranges(step, shape_span(&step->in->shape, 0, first_row_axis(step)),
                         12 * (row_length(step) + 16), quantize_rows, step);
    return true;
}

static unsigned mixed_axes(const struct node *node)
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
    .check = check,
    .infer = infer,
    .run = run,
    .mixed_axes = mixed_axes,
};
