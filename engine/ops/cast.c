#include "engine/ops/view.h"
#include "kernels/kernels.h"
#include "kernels/wide.h"

static bool check(const struct inference *q, struct error *err)
{
    q->out->dtype = ((const struct cast_attrs *)q->attrs)->to;
    return q->out->dtype != DTYPE_NONE || refuse_dtype(DTYPE_NONE, err);
}

static bool is_view(const struct step *step)
{
    return step->in->dtype == step->out->dtype;
}

/* Whether f32 holds every number of the first type, and the second needs none of them wrapped. */
static bool may_pass_through_f32(enum dtype from, enum dtype to)
{
    return cast_is_vectorized(from) && cast_is_vectorized(to) && from != DTYPE_I32 &&
           (from == DTYPE_BOOL || dtype_is_float(from) || !dtype_is_integer(to) || to == DTYPE_I32);
}

static void cast_range(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct step *step = context;
    const struct elementwise_kernels *kernels = &step->kernels->elementwise;
    enum dtype from = step->in->dtype, to = step->out->dtype;
    for (size_t n; begin < end; begin += n) {
        const void *x = (const char *)step->in->data + begin * dtype_size(from);
        void *y = (char *)step->out->data + begin * dtype_size(to);
        if (to == DTYPE_F32 && cast_is_vectorized(from))
            return kernels->to_f32(y, x, end - begin, from);
        if (from == DTYPE_F32 && cast_is_vectorized(to))
            return kernels->from_f32(y, x, end - begin, to);

        n = MIN(end - begin, WIDE_CHUNK);
        if (may_pass_through_f32(from, to)) {
            float numbers[WIDE_CHUNK];
            kernels->to_f32(numbers, x, n, from);
            kernels->from_f32(y, numbers, n, to);
        } else {
            union wide numbers[WIDE_CHUNK];
            wide_load(numbers, x, from, 1, n);
            wide_store(y, to, numbers, from, n);
        }
    }
}

static bool run(const struct step *step, struct error *err)
{
    if (is_view(step))
        return view_run(step, err);
    step_parallel_ranges(step, shape_count(&step->out->shape), sizeof(union wide), cast_range,
                         step);
    return true;
}

const struct op op_cast = {
    .name = "Cast",
    .min_inputs = 1,
    .max_inputs = 1,
    .traits = OP_ELEMENTWISE,
    ATTRS(struct cast_attrs, ATTR_ENUM(struct cast_attrs, to, dtype_attr_name)),
    .check = check,
    .infer = view_infer_same,
    .run = run,
    .is_view = is_view,
};
