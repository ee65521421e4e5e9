/* engine/ops/bucketize.c: for each element, how many of some sorted boundaries it has reached. */
#include "engine/ops/operands.h"

static bool check(const struct inference *q, struct error *err)
{
    q->out->dtype = DTYPE_I32;
    if (q->in[0]->dtype != DTYPE_F32 && q->in[0]->dtype != DTYPE_F64)
        return refuse_dtype(q->in[0]->dtype, err);
    return q->in[1]->dtype == DTYPE_F32 || refuse_dtype(q->in[1]->dtype, err);
}

/* NaN is below none, so it goes in the last bucket. */
static size_t find_bucket(double x, const float *boundaries, size_t count)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (x < boundaries[middle])
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void bucketize_range(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct step *step = context;
    const struct tensor *x = &step->in[0], *boundaries = &step->in[1];
    size_t count = shape_count(&boundaries->shape);
    int32_t *y = step->out->data;
    for (size_t i = begin; i < end; i++) {
        double value = x->dtype == DTYPE_F32 ? ((float *)x->data)[i] : ((double *)x->data)[i];
        y[i] = (int32_t)find_bucket(value, boundaries->data, count);
    }
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    step_parallel_ranges(step, shape_count(&step->out->shape), 32, bucketize_range, step);
    return true;
}

const struct op op_bucketize = {
    .name = "Bucketize",
    .min_inputs = 2,
    .max_inputs = 2,
    .traits = OP_ELEMENTWISE,
    .parameter_inputs = INPUT_BIT(1),
    .check = check,
    .infer = infer_same_shape,
    .run = run,
};
