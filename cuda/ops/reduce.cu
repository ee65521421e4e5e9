/* cuda/ops/reduce.cu: Reduce on floats, along adjacent axes, and QReduce. */
#include "cuda/ops/bytes.cuh"
#include "cuda/ops/general.h"
#include "cuda/ops/team.cuh"

/* A fold has a `total`, which it starts, makes of an element, combines, and finishes. */
struct float_fold {
    using total = float;
    reduce_kind kind;
    float divisor;

    __device__ float start() const
    {
        return kind == REDUCE_MAX   ? -INFINITY
               : kind == REDUCE_MIN ? INFINITY
                                    : kind == REDUCE_PRODUCT;
    }

    __device__ float take(float x, uint32_t) const
    {
        return x;
    }

    __device__ float operator()(float a, float b) const
    {
        if (kind <= REDUCE_MEAN)
            return a + b;
        return kind == REDUCE_MAX   ? max_or_nan(a, b)
               : kind == REDUCE_MIN ? min_or_nan(a, b)
                                    : a * b;
    }

    __device__ float finish(float sum) const
    {
        return sum / divisor;
    }
};

struct index_fold {
    struct total {
        float value;
        int32_t index; /* -1 for none */
    };
    float sign; /* -1 seeks the least */
    bool takes_last;

    __device__ total start() const
    {
        return {0, -1};
    }

    __device__ total take(float x, uint32_t index) const
    {
        return {sign * x, (int32_t)index};
    }

    /* NaN beats every number. */
    __device__ total operator()(total a, total b) const
    {
        if (a.index < 0 || b.index < 0)
            return a.index < 0 ? b : a;
        if (a.value == b.value || (isnan(a.value) && isnan(b.value)))
            return (a.index > b.index) == takes_last ? a : b;
        return a.value > b.value || isnan(a.value) ? a : b;
    }

    __device__ int64_t finish(total best) const
    {
        return best.index;
    }
};

struct byte_fold : add {
    using total = int32_t;
    struct byte_coding coding;
    fixed_point factor;
    byte_range range;

    __device__ int32_t start() const
    {
        return 0;
    }

    __device__ int32_t take(uint8_t x, uint32_t) const
    {
        return steps_of(x, coding);
    }

    __device__ uint8_t finish(int32_t sum) const
    {
        return on_device::byte_from_steps(on_device::fixed_point_scale(sum, factor), range);
    }
};

/* As Pool rounds the mean of bytes. They count as they are, without a zero point. */
struct byte_mean_fold : byte_fold {
    int32_t count;

    __device__ uint8_t finish(int32_t sum) const
    {
        return (uint8_t)divide_halves_away(sum, count);
    }
};

/* Folds [outer, length, inner] into [outer, parts, inner]. */
struct folding {
    size_t outer, length, inner, parts;
};

struct fold_plan {
    teams t;
    divider parts;
    uint32_t length, part_length;
};

template <int N, class Y, class X, class Fold>
static __global__ void fold_kernel(Y *y, const X *x, fold_plan plan, Fold fold)
{
    member m = team_member(plan.t);
    uint32_t outer = m.outer, begin = peel(outer, plan.parts) * plan.part_length;
    uint32_t end = m.has_line ? MIN(begin + plan.part_length, plan.length) : 0;
    uint32_t inner = plan.t.columns * N, first = outer * plan.length * inner + m.column * N;
    using totals = pack<typename Fold::total, N>;
    auto combine = [&](totals a, totals b) {
#pragma unroll
        for (int j = 0; j < N; j++)
            a.at[j] = fold(a.at[j], b.at[j]);
        return a;
    };
    totals own;
#pragma unroll
    for (int j = 0; j < N; j++)
        own.at[j] = fold.start();
    /* Four steps go together, as a tree. Their loads overlap, and a sum of equal terms, such as a
     * padded input has, does not round the same way at each of them. */
    for (uint32_t i = begin + m.rank; i < end; i += 4 * m.team_size) {
        totals steps[4];
#pragma unroll
        for (uint32_t step = 0; step < 4; step++) {
            uint32_t at = i + step * m.team_size;
            pack<X, N> elements = load_pack<N>(x + (first + (at < end ? at : i) * inner));
#pragma unroll
            for (int j = 0; j < N; j++)
                steps[step].at[j] = at < end ? fold.take(elements.at[j], at) : fold.start();
        }
        own = combine(own, combine(combine(steps[0], steps[1]), combine(steps[2], steps[3])));
    }
    own = team_combine(plan.t, own, combine);
    if (!m.has_line || m.rank)
        return;
#pragma unroll
    for (int j = 0; j < N; j++)
        y[m.outer * inner + m.column * N + j] = Y(fold.finish(own.at[j]));
}

template <int N, class Y, class X, class Fold>
static bool fold_packs(const cuda_step *step, void *y, const void *x, folding f, Fold fold,
                       error *err)
{
    size_t part_length = ceil_div(f.length, f.parts);
    fold_plan plan = {teams_for(f.outer * f.parts, part_length, f.inner / N), divider_of(f.parts),
                      (uint32_t)f.length, (uint32_t)part_length};
    return launch_blocks(step, err, fold_kernel<N, Y, X, Fold>, teams_blocks(plan.t), y, x, plan,
                         fold);
}

enum { FOLD_WIDTH = 4 };

template <class Y, class X, class Fold>
static bool fold_input(const cuda_step *step, void *y, folding f, Fold fold, error *err)
{
    const void *x = step->in->data;
    if (f.inner % FOLD_WIDTH == 0 && are_aligned(FOLD_WIDTH * sizeof(X), {x}))
        return fold_packs<FOLD_WIDTH, Y, X>(step, y, x, f, fold, err);
    return fold_packs<1, Y, X>(step, y, x, f, fold, err);
}

/* The reduced axes are those whose size changes. */
static folding folding_of(const cuda_step *step)
{
    const shape *x = &step->in->shape, *y = &step->out->shape;
    int begin = 0, end = x->rank;
    while (begin < end && x->dims[begin] == y->dims[begin])
        begin++;
    while (begin < end && x->dims[end - 1] == y->dims[end - 1])
        end--;
    return {shape_span(x, 0, begin), shape_span(x, begin, end), shape_span(x, end, x->rank), 1};
}

static bool gives_index(const cuda_step *step)
{
    return step->out->dtype == DTYPE_I64;
}

/* A long line is shared among blocks, or the mean of one large image would keep one multiprocessor
 * busy. Their number does not depend on the batch, and so the rounding does not either. */
static size_t count_parts(folding f)
{
    constexpr size_t MEMBER_STEPS = 16, MOST_PARTS = 256;
    size_t columns = f.inner % FOLD_WIDTH ? f.inner : f.inner / FOLD_WIDTH;
    size_t parts = f.length / (MEMBER_STEPS << teams_for(1, f.length, columns).member_bits);
    return parts < 3 ? 1 : MIN(parts, MOST_PARTS);
}

static size_t reduce_workspace_bytes(const cuda_step *step)
{
    size_t parts = gives_index(step) ? 1 : count_parts(folding_of(step));
    return parts > 1 ? parts * shape_count(&step->out->shape) * sizeof(float) : 0;
}

template <class T> static bool reduce(const cuda_step *step, error *err)
{
    auto attrs = static_cast<const reduce_attrs *>(step->attrs);
    void *y = step->out->data;
    folding f = folding_of(step);
    if (gives_index(step)) {
        index_fold fold = {attrs->kind == REDUCE_ARG_MAX ? 1.0F : -1.0F, attrs->last_index};
        return fold_packs<1, int64_t, T>(step, y, step->in->data, f, fold, err);
    }
    float_fold fold = {attrs->kind, attrs->kind == REDUCE_MEAN ? (float)f.length : 1};
    f.parts = count_parts(f);
    if (f.parts == 1)
        return fold_input<T, T>(step, y, f, fold, err);
    return fold_input<float, T>(step, step->workspace, f, float_fold{attrs->kind, 1}, err) &&
           fold_packs<1, T, float>(step, y, step->workspace, {f.outer, f.parts, f.inner, 1}, fold,
                                   err);
}

static bool launch_reduce(const cuda_step *step, error *err)
{
    return FOR_FLOATS(step, reduce)(step, err);
}

/* No axis that stays may lie between two that go. Inference has marked those with a size of 1. */
static bool supports_reduce(const cuda_node *node)
{
    const type *x = &node->node->inputs[0]->type, *y = &node->node->outputs[0]->type;
    const value *axes = node->node->inputs[1];
    if (x->dtype != DTYPE_F32 || x->rank == RANK_UNKNOWN || (axes && !axes->type.data))
        return false;
    int runs = 0;
    bool is_in_run = false;
    for (int axis = 0; axis < x->rank; axis++) {
        if (dim_is(x->dims[axis], 1))
            continue;
        bool goes = dim_is(y->dims[axis], 1);
        runs += goes && !is_in_run;
        is_in_run = goes;
    }
    return runs <= 1;
}

static bool launch_qreduce(const cuda_step *step, error *err)
{
    auto attrs = static_cast<const qreduce_attrs *>(step->attrs);
    folding f = folding_of(step);
    byte_fold fold = {{},
                      quantized_coding(step->in->dtype, attrs->x),
                      qreduce_factor(attrs, f.length),
                      quantized_range(&attrs->output)};
    return fold_input<uint8_t, uint8_t>(step, step->out->data, f, fold, err);
}

size_t image_means_workspace_bytes(const cuda_step *step)
{
    return dtype_is_float(step->in->dtype) ? reduce_workspace_bytes(step) : 0;
}

bool launch_image_means(const cuda_step *step, error *err)
{
    if (dtype_is_float(step->in->dtype)) {
        reduce_attrs attrs = {REDUCE_MEAN, false, false};
        cuda_step mean = *step;
        mean.attrs = &attrs;
        return launch_reduce(&mean, err);
    }
    folding f = folding_of(step);
    byte_mean_fold fold = {};
    fold.coding = byte_coding(step->in->dtype == DTYPE_I8, 0);
    fold.count = (int32_t)f.length;
    return fold_input<uint8_t, uint8_t>(step, step->out->data, f, fold, err);
}

const cuda_op cuda_reduce =
    plain_op("Reduce", supports_reduce, launch_reduce, reduce_workspace_bytes);
const cuda_op cuda_qreduce = plain_op("QReduce", supports_always, launch_qreduce);
