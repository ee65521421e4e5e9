#include "base/macros.h"
#include "kernels/fill.h"
#include "kernels/vec_lanes.h"
#include "kernels/vec_math.h"

enum {
    GROUP = 4, /* vectors in flight, to hide latency */
    /* Totals are taken in blocks of steps, and in stretches of blocks, so that a long sum keeps its
     * precision. Over equal terms, as in a padded input, the roundings of one run all err one way.
     */
    BLOCK = 32,
    STRETCH = 128 * BLOCK,
};

VEC_INLINE vf32 neutral(enum fold_kind kind)
{
    const float numbers[] = {
        [FOLD_SUM] = 0, [FOLD_MAX] = -INFINITY, [FOLD_MIN] = INFINITY, [FOLD_PRODUCT] = 1};
    return vf32_splat(numbers[kind]);
}

VEC_INLINE vf32 combine(enum fold_kind kind, vf32 total, vf32 x)
{
    switch (kind) {
    case FOLD_SUM:
        return total + x;
    case FOLD_MAX:
        return vf32_max_or_nan(total, x);
    case FOLD_MIN:
        return vf32_min_or_nan(total, x);
    default:
        return total * x;
    }
}

/* Every lane gets the fold of them all. */
VEC_INLINE vf32 fold_lanes(enum fold_kind kind, vf32 x)
{
    VEC_UNROLL
    for (int level = 0; level < __builtin_ctz(VEC_LANES); level++)
        x = combine(kind, x, vf32_shuffle(x, x, vi32_lanes() ^ (1 << level)));
    return x;
}

VEC_INLINE vf32 keep_first(enum fold_kind kind, vf32 x, size_t n)
{
    return vf32_select(vi32_lanes() < (int32_t)n, x, neutral(kind));
}

VEC_INLINE void fold_stretch(enum fold_kind kind, vf32 *totals, const float *x, size_t n,
                             size_t stride, int vectors, size_t lanes)
{
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        totals[v] = neutral(kind);
    for (size_t begin = 0; begin < n; begin += BLOCK) {
        vf32 parts[GROUP];
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            parts[v] = neutral(kind);
        for (size_t i = begin; i < MIN(begin + BLOCK, n); i++) {
            VEC_UNROLL
            for (int v = 0; v < vectors; v++)
                parts[v] =
                    combine(kind, parts[v],
                            vec_load_elements(x + i * stride + v * VEC_LANES, lanes, DTYPE_F32));
        }
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            totals[v] = combine(kind, totals[v], parts[v]);
    }
}

/* Folds n steps of `vectors` adjacent vectors, of `lanes` numbers each. */
VEC_INLINE void fold_vectors(enum fold_kind kind, vf32 *totals, const float *x, size_t n,
                             size_t stride, int vectors, size_t lanes)
{
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        totals[v] = neutral(kind);
    for (size_t begin = 0; begin < n; begin += STRETCH) {
        vf32 parts[GROUP];
        fold_stretch(kind, parts, x + begin * stride, MIN(n - begin, STRETCH), stride, vectors,
                     lanes);
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            totals[v] = combine(kind, totals[v], parts[v]);
    }
}

VEC_INLINE vf32 fold_row(enum fold_kind kind, const float *x, size_t n)
{
    const size_t width = GROUP * VEC_LANES;
    vf32 totals[GROUP];
    fold_vectors(kind, totals, x, n / width, width, GROUP, VEC_LANES);
    vf32 total =
        combine(kind, combine(kind, totals[0], totals[1]), combine(kind, totals[2], totals[3]));
    size_t i = n - n % width;
    for (; i + VEC_LANES <= n; i += VEC_LANES)
        total = combine(kind, total, vf32_load(x + i));
    if (i < n)
        total = combine(kind, total, keep_first(kind, vf32_load_first(x + i, n - i), n - i));
    return fold_lanes(kind, total);
}

VEC_INLINE void fold_columns(enum fold_kind kind, float *y, const float *x, size_t n, size_t stride,
                             size_t columns)
{
    vf32 totals[GROUP];
    size_t c = 0;
    for (; c + GROUP * VEC_LANES <= columns; c += GROUP * VEC_LANES) {
        fold_vectors(kind, totals, x + c, n, stride, GROUP, VEC_LANES);
        VEC_UNROLL
        for (int v = 0; v < GROUP; v++)
            vf32_store(y + c + v * VEC_LANES, totals[v]);
    }
    for (; c + VEC_LANES <= columns; c += VEC_LANES) {
        fold_vectors(kind, totals, x + c, n, stride, 1, VEC_LANES);
        vf32_store(y + c, totals[0]);
    }
    if (c < columns) {
        fold_vectors(kind, totals, x + c, n, stride, 1, columns - c);
        vf32_store_first(y + c, columns - c, totals[0]);
    }
}

static float fold_row_f32(const float *x, size_t n, enum fold_kind kind)
{
    switch (kind) {
    case FOLD_SUM:
        return fold_row(FOLD_SUM, x, n)[0];
    case FOLD_MAX:
        return fold_row(FOLD_MAX, x, n)[0];
    case FOLD_MIN:
        return fold_row(FOLD_MIN, x, n)[0];
    default:
        return fold_row(FOLD_PRODUCT, x, n)[0];
    }
}

static void fold_columns_f32(float *y, const float *x, size_t n, size_t stride, size_t columns,
                             enum fold_kind kind)
{
    switch (kind) {
    case FOLD_SUM:
        return fold_columns(FOLD_SUM, y, x, n, stride, columns);
    case FOLD_MAX:
        return fold_columns(FOLD_MAX, y, x, n, stride, columns);
    case FOLD_MIN:
        return fold_columns(FOLD_MIN, y, x, n, stride, columns);
    default:
        return fold_columns(FOLD_PRODUCT, y, x, n, stride, columns);
    }
}

/* Softmax's second pass over a vector: stores what the last pass needs, and gives the powers. */
VEC_INLINE vf32 exponentiate(float *y, const float *x, size_t lanes, vf32 highest, bool log)
{
    vf32 shifted = vec_load_elements(x, lanes, DTYPE_F32) - highest, power = vf32_exp(shifted);
    vec_store_elements(y, lanes, log ? shifted : power, DTYPE_F32);
    return power;
}

VEC_INLINE void normalize(float *y, size_t lanes, vf32 term, bool log)
{
    vf32 stored = vec_load_elements(y, lanes, DTYPE_F32);
    vec_store_elements(y, lanes, log ? stored - term : stored * term, DTYPE_F32);
}

static void softmax_row(float *y, const float *x, size_t n, bool log)
{
    size_t rest = n % VEC_LANES, whole = n - rest;
    vf32 highest = fold_row(FOLD_MAX, x, n), sum = {0};
    for (size_t begin = 0; begin < whole; begin += BLOCK * VEC_LANES) {
        vf32 part = {0};
        for (size_t i = begin; i < MIN(begin + BLOCK * VEC_LANES, whole); i += VEC_LANES)
            part += exponentiate(y + i, x + i, VEC_LANES, highest, log);
        sum += part;
    }
    /* The tail stays in a register: a load would wait long for a masked store. */
    vf32 shifted = vf32_load_first(x + whole, rest) - highest, power = vf32_exp(shifted);
    sum = fold_lanes(FOLD_SUM, sum + keep_first(FOLD_SUM, power, rest));

    vf32 term = vf32_splat(log ? logf(sum[0]) : 1 / sum[0]);
    for (size_t i = 0; i < whole; i += VEC_LANES)
        normalize(y + i, VEC_LANES, term, log);
    vf32_store_first(y + whole, rest, log ? shifted - term : power * term);
}

VEC_INLINE vf32 add_bias(float *x, const float *bias, size_t at, size_t lanes)
{
    vf32 sum = vec_load_elements(x + at, lanes, DTYPE_F32);
    if (bias) {
        sum += vec_load_elements(bias + at, lanes, DTYPE_F32);
        vec_store_elements(x + at, lanes, sum, DTYPE_F32);
    }
    return sum;
}

/* One pass over all the rows at a time, so that a short row's folds overlap the next row's work. */
static void exponentiate_rows(float *x, size_t m, size_t n, const float *bias, size_t bias_stride,
                              float *factors)
{
    size_t rest = n % VEC_LANES, whole = n - rest;
    for (size_t row = 0; row < m; row++) {
        const float *own_bias = bias ? bias + row * bias_stride : NULL;
        vf32 highest = neutral(FOLD_MAX); /* it may miss a NaN, but the sum will not */
        for (size_t i = 0; i < whole; i += VEC_LANES)
            highest = vf32_max(add_bias(x + row * n, own_bias, i, VEC_LANES), highest);
        if (rest)
            highest = vf32_max(
                keep_first(FOLD_MAX, add_bias(x + row * n, own_bias, whole, rest), rest), highest);
        factors[row] = fold_lanes(FOLD_MAX, highest)[0];
    }
    for (size_t row = 0; row < m; row++, x += n) {
        vf32 highest = vf32_splat(factors[row]), sum = {0};
        for (size_t begin = 0; begin < whole; begin += BLOCK * VEC_LANES) {
            vf32 part = {0};
            for (size_t i = begin; i < MIN(begin + BLOCK * VEC_LANES, whole); i += VEC_LANES)
                part += exponentiate(x + i, x + i, VEC_LANES, highest, false);
            sum += part;
        }
        if (rest)
            sum += keep_first(FOLD_SUM, exponentiate(x + whole, x + whole, rest, highest, false),
                              rest);
        factors[row] = 1 / fold_lanes(FOLD_SUM, sum)[0];
    }
}

VEC_INLINE void softmax_lanes(float *y, const float *x, size_t n, size_t stride, size_t lanes,
                              bool log)
{
    vf32 highest, sum = {0};
    fold_vectors(FOLD_MAX, &highest, x, n, stride, 1, lanes);
    for (size_t begin = 0; begin < n; begin += BLOCK) {
        vf32 part = {0};
        for (size_t i = begin; i < MIN(begin + BLOCK, n); i++)
            part += exponentiate(y + i * stride, x + i * stride, lanes, highest, log);
        sum += part;
    }
    vf32 term = 1 / sum;
    for (size_t lane = 0; log && lane < lanes; lane++)
        term[lane] = logf(sum[lane]);
    for (size_t i = 0; i < n; i++)
        normalize(y + i * stride, lanes, term, log);
}

static void softmax_columns(float *y, const float *x, size_t n, size_t stride, size_t columns,
                            bool log)
{
    size_t c = 0;
    for (; c + VEC_LANES <= columns; c += VEC_LANES)
        softmax_lanes(y + c, x + c, n, stride, VEC_LANES, log);
    if (c < columns)
        softmax_lanes(y + c, x + c, n, stride, columns - c, log);
}

/* The sum of the squares of x - mean, in every lane. */
VEC_INLINE vf32 sum_squares(const float *x, size_t n, vf32 mean)
{
    size_t rest = n % VEC_LANES, whole = n - rest;
    vf32 last = keep_first(FOLD_SUM, vf32_load_first(x + whole, rest) - mean, rest);
    vf32 sum = last * last;
    for (size_t begin = 0; begin < whole; begin += BLOCK * VEC_LANES) {
        vf32 part = {0};
        for (size_t i = begin; i < MIN(begin + BLOCK * VEC_LANES, whole); i += VEC_LANES) {
            vf32 deviation = vf32_load(x + i) - mean;
            part = vf32_fma(deviation, deviation, part);
        }
        sum += part;
    }
    return fold_lanes(FOLD_SUM, sum);
}

VEC_INLINE void rescale(float *y, const float *x, size_t at, size_t lanes, vf32 mean, vf32 gain,
                        struct normalization how)
{
    vf32 result = (vec_load_elements(x + at, lanes, DTYPE_F32) - mean) * gain;
    if (how.scale)
        result *= vec_load_elements(how.scale + at, lanes, DTYPE_F32);
    if (how.bias)
        result += vec_load_elements(how.bias + at, lanes, DTYPE_F32);
    vec_store_elements(y + at, lanes, result, DTYPE_F32);
}

static void normalize_row(float *y, const float *x, size_t n, const struct normalization *given)
{
    struct normalization how = *given;
    vf32 mean = how.keeps_mean ? vf32_splat(0) : fold_row(FOLD_SUM, x, n) / (float)n;
    vf32 gain = vf32_splat(1 / sqrtf(sum_squares(x, n, mean)[0] / (float)n + how.epsilon));
    size_t i = 0;
    for (; i + VEC_LANES <= n; i += VEC_LANES)
        rescale(y, x, i, VEC_LANES, mean, gain, how);
    if (i < n)
        rescale(y, x, i, n - i, mean, gain, how);
}

void ISA(fold_fill)(struct kernels *kernels)
{
    kernels->fold = (struct fold_kernels){fold_row_f32,    fold_columns_f32,  softmax_row,
                                          softmax_columns, exponentiate_rows, normalize_row};
}
