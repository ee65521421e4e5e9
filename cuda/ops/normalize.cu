/* cuda/ops/normalize.cu: Softmax, QSoftmax and LayerNorm.
 *
 * A team goes over its line three times, and the cache serves the last two. Each element is read
 * and written by one member alone, so the output may be the input. */
#include "cuda/ops/bytes.cuh"
#include "cuda/ops/general.h"
#include "cuda/ops/team.cuh"

/* A member's share of a line: the offsets of its packs. */
struct share {
    uint32_t line, begin, end, step;
};

/* A line has `packs` packs of N. Only one along the last axis has an N above 1. */
template <int N> DEVICE_FN share share_of(const teams &t, uint32_t packs)
{
    member m = team_member(t);
    uint32_t stride = t.columns * N, line = m.outer * packs * stride + m.column;
    uint32_t begin = line + m.rank * stride;
    bool has_work = m.has_line && m.rank < packs;
    return {line, begin, has_work ? line + (packs - 1) * stride + 1 : 0, m.team_size * stride};
}

template <int N, class T, class Visit> DEVICE_FN void visit_share(const T *x, share s, Visit visit)
{
#pragma unroll 2
    for (uint32_t at = s.begin; at < s.end; at += s.step) {
        pack<T, N> elements = load_pack<N>(x + at);
#pragma unroll
        for (int j = 0; j < N; j++)
            visit(elements.at[j]);
    }
}

template <int N, class T>
static __global__ void softmax_kernel(T *y, const T *x, teams t, uint32_t packs, bool takes_log)
{
    share s = share_of<N>(t, packs);
    /* A NaN is passed over here, but then spoils the sum. */
    float highest = -INFINITY, sum = 0;
    visit_share<N>(x, s, [&](float element) { highest = fmaxf(highest, element); });
    highest = team_combine(t, highest, greater_of{});
    visit_share<N>(x, s, [&](float element) { sum += __expf(element - highest); });
    sum = team_combine(t, sum, add{});

    float term = takes_log ? logf(sum) : 1 / sum;
    for (uint32_t at = s.begin; at < s.end; at += s.step) {
        pack<T, N> elements = load_pack<N>(x + at);
#pragma unroll
        for (T &element : elements.at) {
            float shifted = (float)element - highest;
            element = takes_log ? shifted - term : __expf(shifted) * term;
        }
        store_pack(y + at, elements);
    }
}

template <class T> static bool softmax(const cuda_step *step, error *err)
{
    auto attrs = static_cast<const softmax_attrs *>(step->attrs);
    const tensor *x = step->in, *y = step->out;
    int rank = x->shape.rank, axis = axis_from_start(attrs->axis, rank);
    size_t length = (size_t)x->shape.dims[axis], inner = shape_span(&x->shape, axis + 1, rank);
    bool is_wide =
        inner == 1 && length % WIDEST<T> == 0 && are_aligned(WIDEST_BYTES, {x->data, y->data});
    size_t packs = is_wide ? length / WIDEST<T> : length;
    teams t = teams_for(shape_span(&x->shape, 0, axis), packs, inner);
    return launch_blocks(step, err, is_wide ? softmax_kernel<WIDEST<T>, T> : softmax_kernel<1, T>,
                         teams_blocks(t), y->data, x->data, t, packs, attrs->log);
}

static bool launch_softmax(const cuda_step *step, error *err)
{
    return FOR_FLOATS(step, softmax)(step, err);
}

/* As fixed_point_reciprocal: Newton's method from the line 48/17 - 32/17 x. */
DEVICE_FN int32_t reciprocal_q31(uint32_t x)
{
    const int32_t intercept = (int32_t)(0x1p31 * 12 / 17), slope = (int32_t)(0x1p31 * -8 / 17);
    int32_t halved = (int32_t)(x / 2), guess = intercept + on_device::q31_multiply(halved, slope);
    for (int i = 0; i < 3; i++)
        guess +=
            4 * on_device::q31_multiply(guess, (1 << 29) - on_device::q31_multiply(halved, guess));
    return (int32_t)MIN(2 * (int64_t)guess, INT32_MAX);
}

static __global__ void qsoftmax_kernel(uint8_t *y, const uint8_t *x, const int32_t *powers, teams t,
                                       uint32_t length, int flip)
{
    enum { SUM_WHOLE_BITS = 12 };
    share s = share_of<1>(t, length);
    int top = 0;
    visit_share<1>(x, s, [&](uint8_t byte) { top = max(top, byte ^ flip); });
    top = team_combine(t, top, greater_of{}) ^ flip;
    auto power = [&](uint8_t byte) { return powers[(uint8_t)(top - byte)]; };
    uint64_t sum = 0;
    visit_share<1>(x, s, [&](uint8_t byte) {
        sum += ((uint32_t)power(byte) + (1 << (SUM_WHOLE_BITS - 1))) >> SUM_WHOLE_BITS;
    });
    sum = team_combine(t, sum, add{});

    sum = MAX(sum, 1U << (31 - SUM_WHOLE_BITS));
    int zeros = __clzll((long long)sum), shift = min(SUM_WHOLE_BITS + 32 - zeros + 31 - 8, 62);
    int32_t reciprocal = reciprocal_q31((uint32_t)(sum << zeros >> 32));
    for (uint32_t at = s.begin; at < s.end; at += s.step) {
        int64_t steps =
            (on_device::q31_multiply(reciprocal, power(x[at])) + (INT64_C(1) << (shift - 1))) >>
            shift;
        y[at] = (uint8_t)(MIN(steps, UINT8_MAX) ^ flip);
    }
}

static size_t row_length(const cuda_step *step)
{
    return (size_t)step->out->shape.dims[step->out->shape.rank - 1];
}

static teams teams_for_rows(const cuda_step *step, size_t packs)
{
    return teams_for(shape_count(&step->out->shape) / row_length(step), packs, 1);
}

static bool launch_qsoftmax(const cuda_step *step, error *err)
{
    teams t = teams_for_rows(step, row_length(step));
    return launch_blocks(step, err, qsoftmax_kernel, teams_blocks(t), step->out->data,
                         step->in[0].data, step->in[1].data, t, row_length(step),
                         step->in->dtype == DTYPE_I8 ? 0x80 : 0);
}

template <int N, class T>
static __global__ void layer_norm_kernel(T *y, const T *x, const T *scale, const T *bias, teams t,
                                         uint32_t packs, layer_norm_attrs attrs)
{
    share s = share_of<N>(t, packs);
    float length = (float)(packs * N), mean = 0, squares = 0;
    if (!attrs.keeps_mean) {
        visit_share<N>(x, s, [&](float element) { mean += element; });
        mean = team_combine(t, mean, add{}) / length;
    }
    visit_share<N>(x, s, [&](float element) { squares += (element - mean) * (element - mean); });
    float gain = rsqrtf(team_combine(t, squares, add{}) / length + attrs.epsilon);

    for (uint32_t at = s.begin; at < s.end; at += s.step) {
        pack<T, N> elements = load_pack<N>(x + at);
        pack<T, N> scales = scale ? load_pack<N>(scale + (at - s.line)) : elements;
        pack<T, N> biases = bias ? load_pack<N>(bias + (at - s.line)) : elements;
#pragma unroll
        for (int j = 0; j < N; j++)
            elements.at[j] =
                ((float)elements.at[j] - mean) * gain * (scale ? (float)scales.at[j] : 1) +
                (bias ? (float)biases.at[j] : 0);
        store_pack(y + at, elements);
    }
}

template <class T> static bool layer_norm(const cuda_step *step, error *err)
{
    void *y = step->out->data, *x = step->in[0].data;
    void *scale = step->in[1].data, *bias = step->in[2].data;
    bool is_wide =
        row_length(step) % WIDEST<T> == 0 && are_aligned(WIDEST_BYTES, {y, x, scale, bias});
    size_t packs = row_length(step) / (is_wide ? WIDEST<T> : 1);
    teams t = teams_for_rows(step, packs);
    return launch_blocks(step, err,
                         is_wide ? layer_norm_kernel<WIDEST<T>, T> : layer_norm_kernel<1, T>,
                         teams_blocks(t), y, x, scale, bias, t, packs,
                         *static_cast<const layer_norm_attrs *>(step->attrs));
}

static bool launch_layer_norm(const cuda_step *step, error *err)
{
    return FOR_FLOATS(step, layer_norm)(step, err);
}

const cuda_op cuda_softmax = plain_op("Softmax", supports_always, launch_softmax);
const cuda_op cuda_qsoftmax = plain_op("QSoftmax", supports_always, launch_qsoftmax);
const cuda_op cuda_layer_norm = plain_op("LayerNorm", supports_always, launch_layer_norm);
