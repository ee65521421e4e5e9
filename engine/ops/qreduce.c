/* engine/ops/qreduce.c: sums and means of quantised bytes, rounded as TFLite rounds them. */
#include "engine/ops/lines.h"
#include "engine/ops/operands.h"
#include "engine/ops/quantization.h"
#include "kernels/kernels.h"

enum { MAX_TERMS = INT32_MAX / UINT8_MAX, CHUNK = 64 };

static bool check(const struct inference *q, struct error *err)
{
    return quantized_check(q, 1, ((const struct qreduce_attrs *)q->attrs)->output.to, err);
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct qreduce_attrs *attrs = q->attrs;
    if (attrs->begin < 0 || attrs->begin >= attrs->end || attrs->end > q->in[0]->rank)
        return error_set(err, ERROR_INVALID, "the axes do not fit %s", type_text(q->in[0]).text);
    if (type_span(q->in[0], (int)attrs->begin, (int)attrs->end).size > MAX_TERMS)
        return error_set(err, ERROR_TOO_LARGE, "a quantised sum of over %d terms", MAX_TERMS);
    type_copy_dims(q->out, q->in[0]);
    for (int64_t axis = attrs->begin; axis < attrs->end; axis++)
        q->out->dims[axis] = dim_const(1);
    return true;
}

struct job {
    const struct step *step;
    struct lines lines;
    struct fixed_point factor;
};

static void reduce_lines(const void *context, size_t line, size_t offset, size_t count)
{
    const struct job *job = context;
    const struct qreduce_attrs *attrs = job->step->attrs;
    const struct bytewise_kernels *kernels = &job->step->kernels->bytewise;
    struct byte_coding coding = quantized_coding(job->step->in->dtype, attrs->x);
    struct byte_range range = quantized_range(&attrs->output);
    struct lines lines = job->lines;
    uint8_t *y = (uint8_t *)job->step->out->data + line;
    for (size_t done = 0; done < count; done += CHUNK) {
        const uint8_t *x =
            (const uint8_t *)job->step->in->data + offset + done * lines_spacing(lines);
        size_t n = MIN(count - done, CHUNK);
        int32_t sums[CHUNK];
        if (!lines.are_rows)
            kernels->sum_columns(sums, x, lines.length, lines.inner, n, coding);
        for (size_t i = 0; i < n; i++) {
            int32_t sum = lines.are_rows
                              ? kernels->sum_row(x + i * lines.length, lines.length, coding)
                              : sums[i];
            y[done + i] = byte_from_steps(fixed_point_scale(sum, job->factor), &range);
        }
    }
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    const struct qreduce_attrs *attrs = step->attrs;
    struct job job = {
        .step = step,
        .lines = lines_along(&step->in->shape, (int)attrs->begin, (int)attrs->end),
    };
    job.factor = qreduce_factor(attrs, job.lines.length);
    lines_run(step, job.lines, 2, reduce_lines, &job);
    return true;
}

static unsigned mixed_axes(const struct node *node)
{
    const struct qreduce_attrs *attrs = node->attrs;
    return AXIS_BIT(attrs->end) - AXIS_BIT(attrs->begin);
}

const struct op op_qreduce = {
    .name = "QReduce",
    .min_inputs = 1,
    .max_inputs = 1,
    ATTRS(struct qreduce_attrs, ATTR_I64(struct qreduce_attrs, begin),
          ATTR_I64(struct qreduce_attrs, end), ATTR_BOOL(struct qreduce_attrs, is_mean),
          QUANTIZATION_ATTRS("x", struct qreduce_attrs, x),
          QUANTIZED_OUTPUT_ATTRS(struct qreduce_attrs)),
    .check = check,
    .infer = infer,
    .run = run,
    .mixed_axes = mixed_axes,
};
