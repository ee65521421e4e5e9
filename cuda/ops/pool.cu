/* cuda/ops/pool.cu: Pool and Downsample. A thread makes a pack of one pixel's channels. */
#include <type_traits>

#include "cuda/ops/bytes.cuh"
#include "cuda/ops/general.h"

extern "C" {
#include "engine/ops/window.h"
}

struct pool_axis {
    divider out;
    int32_t in, kernel, stride, dilation, before;
    int32_t counted_begin, counted_end; /* the positions that count in a mean's divisor */
};

struct pooling {
    pool_axis height, width;
    divider packs; /* of a pixel */
    uint32_t channels, y_stride, n_threads;
    pool_kind kind;
};

/* The positions that an output reads inside the image, and its share of the divisor. */
struct pool_taps {
    int32_t begin, end, counted;
};

DEVICE_FN int32_t steps_to_cover(int32_t distance, int32_t dilation)
{
    distance = max(distance, 0);
    return dilation == 1 ? distance : (distance + dilation - 1) / dilation;
}

DEVICE_FN pool_taps taps_of(const pool_axis &axis, uint32_t output)
{
    int32_t origin = (int32_t)output * axis.stride - axis.before;
    int32_t end = origin + (axis.kernel - 1) * axis.dilation + 1;
    auto first_from = [&](int32_t lowest) {
        return origin + steps_to_cover(lowest - origin, axis.dilation) * axis.dilation;
    };
    return {
        first_from(0), min(end, axis.in),
        steps_to_cover(min(end, axis.counted_end) - first_from(axis.counted_begin), axis.dilation)};
}

template <class T> using pool_total = std::conditional_t<sizeof(T) == 1, int32_t, float>;

template <class T> DEVICE_FN pool_total<T> lowest_of()
{
    if constexpr (sizeof(T) == 1)
        return std::is_signed_v<T> ? INT8_MIN : 0;
    else
        return -INFINITY;
}

DEVICE_FN float pool_max(float a, float b)
{
    return max_or_nan(a, b);
}

DEVICE_FN int32_t pool_max(int32_t a, int32_t b)
{
    return max(a, b);
}

DEVICE_FN float pool_mean(float sum, int32_t divisor)
{
    return sum / (float)divisor;
}

DEVICE_FN int32_t pool_mean(int32_t sum, int32_t divisor)
{
    return divide_halves_away(sum, divisor);
}

template <int N, class T> static __global__ void pool_kernel(T *y, const T *x, pooling p)
{
    uint32_t pixel = thread_index();
    if (pixel >= p.n_threads)
        return;
    uint32_t channel = peel(pixel, p.packs) * N, image = pixel;
    pool_taps columns = taps_of(p.width, peel(image, p.width.out));
    pool_taps rows = taps_of(p.height, peel(image, p.height.out));
    bool is_max = p.kind == POOL_MAX;

    pool_total<T> totals[N];
#pragma unroll
    for (int j = 0; j < N; j++)
        totals[j] = is_max ? lowest_of<T>() : 0;
#pragma unroll 1
    for (int32_t row = rows.begin; row < rows.end; row += p.height.dilation) {
        uint32_t line = (image * p.height.in + row) * p.width.in;
#pragma unroll 2
        for (int32_t column = columns.begin; column < columns.end; column += p.width.dilation) {
            pack<T, N> tap = load_pack<N>(x + ((line + column) * p.channels + channel));
#pragma unroll
            for (int j = 0; j < N; j++) {
                pool_total<T> element = tap.at[j];
                totals[j] = is_max ? pool_max(totals[j], element) : totals[j] + element;
            }
        }
    }
    int32_t divisor = max(rows.counted * columns.counted, 1);
    pack<T, N> result;
#pragma unroll
    for (int j = 0; j < N; j++)
        result.at[j] = T(p.kind == POOL_MEAN ? pool_mean(totals[j], divisor) : totals[j]);
    store_pack(y + ((size_t)pixel * p.y_stride + channel), result);
}

template <class T> static bool pool_as(const cuda_step *step, pooling p, error *err)
{
    constexpr int N = MIN(WIDEST<T>, 8);
    void *y = step->out->data, *x = step->in->data;
    bool is_wide = (p.channels | p.y_stride) % N == 0 && are_aligned(N * sizeof(T), {y, x});
    p.packs = divider_of(is_wide ? p.channels / N : p.channels);
    p.n_threads = (uint32_t)(shape_count(&step->out->shape) / (is_wide ? N : 1));
    return launch_threads(step, err, is_wide ? pool_kernel<N, T> : pool_kernel<1, T>, p.n_threads,
                          y, x, p);
}

static pool_axis pool_axis_of(window_axis w, bool counts_padding)
{
    return {divider_of((size_t)w.out),
            (int32_t)w.in,
            (int32_t)w.kernel,
            (int32_t)w.stride,
            (int32_t)w.dilation,
            (int32_t)w.before,
            counts_padding ? (int32_t)-w.before : 0,
            (int32_t)(w.in + (counts_padding ? w.after : 0))};
}

/* These keep every position, divisor and sum of bytes within 32 bits, and each thread's work short.
 */
constexpr int64_t MOST_TAPS = 1 << 20, LONGEST_REACH = 1 << 24, LONGEST_SIDE = 1 << 30;

static bool supports_pool(const cuda_node *node)
{
    auto attrs = static_cast<const pool_attrs *>(node->node->attrs);
    const window *w = &attrs->window;
    for (int axis = 0; axis < 2; axis++)
        for (int64_t term :
             {attrs->kernel[axis], w->strides[axis], w->pads_before[axis], w->pads_after[axis],
              MIN(attrs->kernel[axis], LONGEST_REACH) * w->dilations[axis]})
            if (term < 0 || term > LONGEST_REACH)
                return false;
    return attrs->kernel[0] * attrs->kernel[1] <= MOST_TAPS;
}

static bool takes_image_means(const cuda_step *step)
{
    auto attrs = static_cast<const pool_attrs *>(step->attrs);
    const int64_t *x = step->in->shape.dims;
    const window *w = &attrs->window;
    for (int i = 0; i < 2; i++)
        if (attrs->kernel[i] != x[1 + i] || w->dilations[i] != 1 || w->pads_before[i] ||
            w->pads_after[i] || step->out->shape.dims[1 + i] != 1)
            return false;
    return attrs->kind == POOL_MEAN;
}

static size_t pool_workspace_bytes(const cuda_step *step)
{
    const int64_t *x = step->in->shape.dims;
    if (MAX(x[1], x[2]) > LONGEST_SIDE)
        return SIZE_MAX;
    return takes_image_means(step) ? image_means_workspace_bytes(step) : 0;
}

static bool launch_pool(const cuda_step *step, error *err)
{
    if (takes_image_means(step) && !step->out_row_stride)
        return launch_image_means(step, err);
    auto attrs = static_cast<const pool_attrs *>(step->attrs);
    const int64_t *x = step->in->shape.dims, *y = step->out->shape.dims;
    auto axis_of = [&](int i) {
        return pool_axis_of(window_resolve(&attrs->window, i, x[1 + i], attrs->kernel[i], y[1 + i]),
                            attrs->counts_padding);
    };
    uint32_t y_stride = (uint32_t)(step->out_row_stride ? step->out_row_stride : x[3]);
    pooling p = {axis_of(0), axis_of(1), {}, (uint32_t)x[3], y_stride, 0, attrs->kind};
    if (step->in->dtype == DTYPE_U8)
        return pool_as<uint8_t>(step, p, err);
    if (step->in->dtype == DTYPE_I8)
        return pool_as<int8_t>(step, p, err);
    return FOR_FLOATS(step, pool_as)(step, p, err);
}

static bool supports_downsample(const cuda_node *node)
{
    int64_t scale = static_cast<const downsample_attrs *>(node->node->attrs)->scale;
    return scale <= MOST_TAPS / scale;
}

/* The planes of a channels-first image are images of one channel. */
static bool launch_downsample(const cuda_step *step, error *err)
{
    auto attrs = static_cast<const downsample_attrs *>(step->attrs);
    const int64_t *x = step->in->shape.dims + attrs->channels_first, scale = attrs->scale;
    auto axis_of = [&](int i) {
        return pool_axis_of({x[1 + i], x[1 + i] / scale, scale, scale, 1, 0, 0}, false);
    };
    uint32_t channels = attrs->channels_first ? 1 : (uint32_t)x[3];
    pooling p = {axis_of(0), axis_of(1), {}, channels, channels, 0, POOL_MEAN};
    return FOR_FLOATS(step, pool_as)(step, p, err);
}

const cuda_op cuda_pool = plain_op("Pool", supports_pool, launch_pool, pool_workspace_bytes);
const cuda_op cuda_downsample = plain_op("Downsample", supports_downsample, launch_downsample);
