/* engine/ops/qsoftmax.c: TFLite's fixed-point softmax of bytes. */
#include "engine/ops/operands.h"
#include "engine/ops/quantization.h"

enum { SUM_WHOLE_BITS = 12 };

static bool check(const struct inference *q, struct error *err)
{
    if (q->in[1]->dtype != DTYPE_I32)
        return refuse_dtype(q->in[1]->dtype, err);
    return quantized_check(q, 1, q->in[0]->dtype, err);
}

static bool infer(const struct inference *q, struct error *err)
{
    type_copy_dims(q->out, q->in[0]);
    if (q->in[0]->rank < 1)
        return error_set(err, ERROR_INVALID, "the input has no axis");
    return check_byte_table(q->in[1], err);
}

/* The table's indices wrap, so that bytes which change meanwhile can do no harm. */
static void softmax_row(uint8_t *y, const uint8_t *x, size_t n, const int32_t *powers, uint8_t flip)
{
    uint8_t top = 0;
    for (size_t i = 0; i < n; i++)
        top = MAX(top, (uint8_t)(x[i] ^ flip));
    top ^= flip;
    uint64_t sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += ((uint32_t)powers[(uint8_t)(top - x[i])] + (1 << (SUM_WHOLE_BITS - 1))) >>
               SUM_WHOLE_BITS;

    sum = MAX(sum, 1U << (31 - SUM_WHOLE_BITS));
    int zeros = __builtin_clzll(sum), whole_bits = SUM_WHOLE_BITS + 32 - zeros;
    int32_t reciprocal = fixed_point_reciprocal((uint32_t)(sum << zeros >> 32));
    int shift = MIN(whole_bits + 31 - 8, 62);
    int64_t half = INT64_C(1) << (shift - 1);
    for (size_t i = 0; i < n; i++) {
        int64_t share = (q31_multiply(reciprocal, powers[(uint8_t)(top - x[i])]) + half) >> shift;
        y[i] = (uint8_t)(MIN(share, UINT8_MAX) ^ flip);
    }
}

static void softmax_rows(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct step *step = context;
    size_t n = (size_t)step->in->shape.dims[step->in->shape.rank - 1];
    for (size_t row = begin; row < end; row++)
        softmax_row((uint8_t *)step->out->data + row * n, (const uint8_t *)step->in->data + row * n,
                    n, step->in[1].data, step->in->dtype == DTYPE_I8 ? 0x80 : 0);
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    const struct shape *shape = &step->in->shape;
    step_parallel_ranges(step, shape_span(shape, 0, shape->rank - 1),
                         32 * (size_t)shape->dims[shape->rank - 1], softmax_rows, step);
    return true;
}

const struct op op_qsoftmax = {
    .name = "QSoftmax",
    .min_inputs = 2,
    .max_inputs = 2,
    .parameter_inputs = INPUT_BIT(1),
    .in_place_inputs = INPUT_BIT(0),
    .check = check,
    .infer = infer,
    .run = run,
    .mixed_axes = mixes_last_axis,
};
