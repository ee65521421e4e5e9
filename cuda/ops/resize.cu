/* cuda/ops/resize.cu: Resize. The host works out the taps with the CPU back end's own code, since
 * a coordinate's last bit decides which pixel is nearest. */
#include "cuda/ops/bytes.cuh"
#include "cuda/ops/general.h"
#include "cuda/ops/remap.cuh"

extern "C" {
#include "engine/ops/resize/resize.h"
}

struct resize_plan {
    resize_axis axes[MAX_RANK];
    int changing[MAX_RANK], n_changing; /* in order */
    size_t table_bytes;
};

/* The axes' spans and weights lie in `table`, which may be on either side. */
static resize_plan plan_of(const cuda_step *step, const void *table)
{
    const tensor *in = step->in;
    const shape *x = &in[RESIZE_X].shape, *y = &step->out->shape;
    resize_plan plan = {};
    for (int i = 0; i < x->rank; i++) {
        resize_axis *axis = &plan.axes[i];
        axis->in = (size_t)x->dims[i];
        axis->out = (size_t)y->dims[i];
        axis->scale = axis->in == axis->out ? 1 : (float)axis->out / (float)axis->in;
    }
    const float *scales = static_cast<const float *>(in[RESIZE_SCALES].data);
    for (size_t i = 0; scales && i < shape_count(&in[RESIZE_SCALES].shape); i++)
        plan.axes[axis_from_start(list_element(&in[RESIZE_AXES], i, (int64_t)i), x->rank)].scale =
            scales[i];

    for (int i = 0; i < x->rank; i++) {
        resize_axis *axis = &plan.axes[i];
        axis->changes = axis->scale != 1 || axis->in != axis->out;
        if (!axis->changes)
            continue;
        plan.changing[plan.n_changing++] = i;
        axis->weights_step =
            resize_most_taps(static_cast<const resize_attrs *>(step->attrs), axis->in, axis->out);
        auto claim = [&](size_t bytes) {
            plan.table_bytes += round_up(bytes, sizeof(blend_span));
            return table ? (char *)table + plan.table_bytes - round_up(bytes, sizeof(blend_span))
                         : nullptr;
        };
        axis->spans = reinterpret_cast<blend_span *>(claim(axis->out * sizeof(blend_span)));
        axis->weights =
            reinterpret_cast<float *>(claim(axis->out * axis->weights_step * sizeof(float)));
    }
    return plan;
}

static size_t resize_table_bytes(const cuda_step *step)
{
    return shape_count(&step->out->shape) ? plan_of(step, nullptr).table_bytes : 0;
}

static void run_in_turn(parallel *, size_t n_tasks, task_function *function, const void *context)
{
    for (size_t task = 0; task < n_tasks; task++)
        function(context, task, nullptr);
}

static bool fill_resize_table(const cuda_step *step, void *table, error *)
{
    tensor x = step->in[RESIZE_X];
    x.dtype = dtype_is_float(x.dtype) ? DTYPE_F32 : x.dtype;
    parallel serial = {run_in_turn, 1};
    struct step on_host = {};
    on_host.attrs = step->attrs;
    on_host.in = &x;
    on_host.parallel = &serial;
    resize_plan plan = plan_of(step, table);
    for (int i = 0; i < plan.n_changing && shape_count(&step->out->shape); i++)
        resize_tabulate(&on_host, &plan.axes[plan.changing[i]]);
    return true;
}

struct nearest_rule {
    const blend_span *spans; /* NULL if the axis does not change */
    uint32_t stride;

    __device__ int32_t operator()(uint32_t coordinate) const
    {
        return (int32_t)((spans ? (uint32_t)spans[coordinate].first : coordinate) * stride);
    }
};

static bool pick_nearest(const cuda_step *step, const resize_plan &plan, error *err)
{
    const shape *x = &step->in->shape, *y = &step->out->shape;
    int outer = plan.n_changing ? plan.changing[plan.n_changing - 1] + 1 : 0;
    remapping<nearest_rule> map = {};
    for (int axis = outer - 1; axis >= 0; axis--)
        remapping_add(&map, y->dims[axis],
                      {plan.axes[axis].spans, (uint32_t)shape_span(x, axis + 1, outer)});
    return remap(step, map, shape_span(y, outer, y->rank), nullptr, err);
}

struct blend_axis {
    const blend_span *spans; /* NULL if the axis does not change */
    const float *weights;
    uint32_t weights_step, in;
    divider out;
};

/* The tensors as [outer, first, between, second, inner]. */
struct blending {
    blend_axis first, second;
    divider between, packs;
    uint32_t n_threads;
};

struct taps {
    uint32_t first, count;
    const float *weights;
};

DEVICE_FN taps taps_at(const blend_axis &axis, uint32_t at)
{
    if (!axis.spans)
        return {at, 1, nullptr};
    blend_span span = axis.spans[at];
    return {(uint32_t)span.first, (uint32_t)span.count, axis.weights + at * axis.weights_step};
}

template <class T> struct blender {
    using total = float;

    static __device__ float weight(taps t, uint32_t i)
    {
        return t.weights ? t.weights[i] : 1;
    }

    static __device__ T finish(float sum)
    {
        return sum;
    }
};

/* TensorFlow Lite's fixed point. */
template <> struct blender<int8_t> {
    using total = int32_t;

    static __device__ int32_t weight(taps t, uint32_t i)
    {
        int32_t second = t.count < 2 ? 0 : (int32_t)(t.weights[1] * RESIZE_FIXED_ONE);
        return i == 0 ? RESIZE_FIXED_ONE - second : second;
    }

    static __device__ int8_t finish(int32_t sum)
    {
        return (int8_t)divide_halves_away(sum, RESIZE_FIXED_ONE * RESIZE_FIXED_ONE);
    }
};

template <int N, class T> static __global__ void blend_kernel(T *y, const T *x, blending b)
{
    using total = typename blender<T>::total;
    uint32_t i = thread_index(), outer = i;
    if (i >= b.n_threads)
        return;
    uint32_t own_pack = peel(outer, b.packs);
    taps second = taps_at(b.second, peel(outer, b.second.out));
    uint32_t between = peel(outer, b.between);
    taps first = taps_at(b.first, peel(outer, b.first.out));

    total sums[N] = {};
#pragma unroll 1
    for (uint32_t row = 0; row < first.count; row++) {
        uint32_t line = (outer * b.first.in + first.first + row) * b.between.divisor + between;
        uint32_t pixel = line * b.second.in + second.first;
#pragma unroll 1
        for (uint32_t column = 0; column < second.count; column++) {
            total weight = blender<T>::weight(first, row) * blender<T>::weight(second, column);
            pack<T, N> tap = load_pack<N>(x + ((pixel + column) * b.packs.divisor + own_pack) * N);
#pragma unroll
            for (int j = 0; j < N; j++)
                sums[j] += weight * (total)tap.at[j];
        }
    }
    pack<T, N> result;
#pragma unroll
    for (int j = 0; j < N; j++)
        result.at[j] = blender<T>::finish(sums[j]);
    store_pack(y + i * N, result);
}

static blend_axis blend_axis_of(const resize_axis &axis)
{
    return {axis.spans, axis.weights, (uint32_t)axis.weights_step, (uint32_t)axis.in,
            divider_of(axis.out)};
}

template <class T> static bool blend_as(const cuda_step *step, const resize_plan &plan, error *err)
{
    constexpr int N = MIN(WIDEST<T>, 8);
    const tensor *x = step->in, *y = step->out;
    int first = plan.changing[0], second = plan.changing[plan.n_changing - 1];
    size_t inner = shape_span(&y->shape, second + 1, y->shape.rank);
    bool is_wide = inner % N == 0 && are_aligned(N * sizeof(T), {y->data, x->data});
    blend_axis none = {nullptr, nullptr, 0, 1, divider_of(1)};
    blending b = {first == second ? none : blend_axis_of(plan.axes[first]),
                  blend_axis_of(plan.axes[second]),
                  divider_of(shape_span(&y->shape, first + 1, second)),
                  divider_of(is_wide ? inner / N : inner),
                  (uint32_t)(shape_count(&y->shape) / (is_wide ? N : 1))};
    return launch_threads(step, err, is_wide ? blend_kernel<N, T> : blend_kernel<1, T>, b.n_threads,
                          y->data, x->data, b);
}

static bool is_nearest(const void *attrs)
{
    return static_cast<const resize_attrs *>(attrs)->mode == RESIZE_NEAREST;
}

static bool launch_resize(const cuda_step *step, error *err)
{
    resize_plan plan = plan_of(step, step->table);
    if (is_nearest(step->attrs) || !plan.n_changing)
        return pick_nearest(step, plan, err);
    if (step->in->dtype == DTYPE_I8)
        return blend_as<int8_t>(step, plan, err);
    return FOR_FLOATS(step, blend_as)(step, plan, err);
}

static bool supports_resize(const cuda_node *node)
{
    auto attrs = static_cast<const resize_attrs *>(node->node->attrs);
    int rank = node->node->inputs[RESIZE_X]->type.rank;
    return attrs->coordinates != RESIZE_CROP && attrs->aspect == RESIZE_STRETCH &&
           (is_nearest(attrs) || (rank != RANK_UNKNOWN && rank <= 4));
}

/* One thread blends along two axes at most, and not for long. */
static size_t decline_long_blends(const cuda_step *step)
{
    enum { MOST_TAPS = 1 << 16 };
    if (is_nearest(step->attrs) || !shape_count(&step->out->shape))
        return 0;
    resize_plan plan = plan_of(step, nullptr);
    size_t taps = 1;
    for (int i = 0; i < plan.n_changing; i++)
        taps *= plan.axes[plan.changing[i]].weights_step;
    return plan.n_changing > 2 || taps > MOST_TAPS || plan.table_bytes > INT32_MAX ? SIZE_MAX : 0;
}

const cuda_op cuda_resize =
    with_table(plain_op("Resize", supports_resize, launch_resize, decline_long_blends),
               resize_table_bytes, fill_resize_table);
