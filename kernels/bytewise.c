#include "base/macros.h"
#include "kernels/fill.h"
#include "kernels/vec_math.h"
#include "kernels/vec_quantized.h"

VEC_INLINE vi32 scale_by(vi32 x, struct fixed_point factor)
{
    if (factor.shift > 0)
        x = vi32_shift_left_saturating(x, vi32_splat(factor.shift));
    return vi32_scale_down(x, vi32_splat(factor.multiplier), vi32_splat(MAX(-factor.shift, 0)));
}

VEC_INLINE vi32 align_term(vi32 steps, struct fixed_point factor, int headroom)
{
    /* The term with the coarser scale always has a factor of one half. */
    if (factor.multiplier == 1 << 30 && factor.shift == 0)
        return (vi32)((vu32)steps << (headroom - 1));
    return vi32_scale_down((vi32)((vu32)steps << headroom), vi32_splat(factor.multiplier),
                           vi32_splat(-factor.shift));
}

VEC_INLINE vi32 combine_fixed(vi32 a, vi32 b, enum qbinary_kind kind, const struct qbinary *how)
{
    if (kind == QBINARY_MUL)
        return scale_by(a * b, how->y_factor);
    if (kind == QBINARY_PRELU)
        return vi32_select(a < 0, scale_by(a * b, how->y_factor), scale_by(a, how->a_factor));
    a = align_term(a, how->a_factor, how->headroom);
    b = align_term(b, how->b_factor, how->headroom);
    vi32 sum = kind == QBINARY_ADD ? a + b : a - b;
    return scale_by(kind == QBINARY_SQUARED_SUB ? sum * sum : sum, how->y_factor);
}

/* A fixed-point sum is slow, and matters only next to a tie. Elsewhere this rounds the same way. */
struct estimate {
    float a_factor, b_factor;
    float safe_distance; /* from a whole number */
};

static struct estimate estimate_of(const struct qbinary *how)
{
    float a = how->a_scale / how->y_scale, b = how->b_scale / how->y_scale;
    /* Fixed point errs by under 3 units of 2 * max(a, b) / 2^headroom, and floats by 4 ulps. */
    float error = 6 * MAX(a, b) / (float)(1 << how->headroom) + (a + b) * 0x1p-14F;
    return (struct estimate){a, how->kind == QBINARY_SUB ? -b : b, 0.5F - error};
}

VEC_INLINE vf32 add_fixed(vi32 a, vi32 b, struct estimate estimate, const struct qbinary *how)
{
    vf32 steps = vf32_fma(vf32_from_i32(a), vf32_splat(estimate.a_factor),
                          vf32_from_i32(b) * estimate.b_factor);
    vf32 distance = (vf32)((vi32)(steps - vf32_round(steps)) & INT32_MAX);
    if (__builtin_expect(vf32_all_below(distance, estimate.safe_distance), 1))
        return steps;
    return vf32_from_i32(combine_fixed(a, b, how->kind, how));
}

VEC_INLINE vf32 combine_floats(vi32 a, vi32 b, enum qbinary_kind kind, const struct qbinary *how)
{
    vf32 left = vf32_from_i32(a) * how->a_scale, right = vf32_from_i32(b) * how->b_scale;
    if (kind == QBINARY_MUL)
        return left * right / how->y_scale;
    return (kind == QBINARY_ADD ? left + right : left - right) / how->y_scale;
}

VEC_INLINE vi32 load_operand(const struct byte_operand *x, size_t column, size_t lanes)
{
    if (x->is_splat)
        return vi32_splat((*x->at ^ x->coding.flip) - x->coding.offset);
    return vi32_load_steps(x->at + column, lanes, x->coding);
}

VEC_INLINE void binary_of_kind(uint8_t *y, struct byte_operand a, struct byte_operand b,
                               size_t rows, size_t columns, enum qbinary_kind kind,
                               const struct qbinary *how)
{
    const struct qbinary own = *how; /* stores of bytes could alias the original */
    const struct estimate estimate = estimate_of(how);
    for (; rows; rows--, y += columns, a.at += a.row_stride, b.at += b.row_stride) {
        for (size_t i = 0; i < columns; i += VEC_LANES) {
            size_t lanes = MIN(columns - i, VEC_LANES);
            vi32 left = load_operand(&a, i, lanes), right = load_operand(&b, i, lanes);
            vf32 steps;
            if (!own.in_fixed_point)
                steps = combine_floats(left, right, kind, &own);
            else if (kind == QBINARY_ADD || kind == QBINARY_SUB)
                steps = add_fixed(left, right, estimate, how);
            else
                steps = vf32_from_i32(combine_fixed(left, right, kind, &own));
            vi32_store_u8_first(y + i, lanes, vi32_fit_range(steps, &own.range));
        }
    }
}

/* Four vectors of sums in float32, as ONNX defines them. The product with the reciprocal is within
 * an ulp or two of the quotient, so only a result next to a tie needs the slow division. */
VEC_INLINE void add_four_floats(uint8_t *y, const struct byte_operand *a,
                                const struct byte_operand *b, size_t at, float reciprocal,
                                const struct qbinary *how)
{
    vf32 sums[4], furthest = {0};
    vi32 steps[4];
    VEC_UNROLL
    for (size_t j = 0; j < 4; j++, at += VEC_LANES) {
        sums[j] = vf32_load_steps(a->at + at, VEC_LANES, a->coding) * how->a_scale +
                  vf32_load_steps(b->at + at, VEC_LANES, b->coding) * how->b_scale;
        vf32 biased = vf32_fma(sums[j], vf32_splat(reciprocal), vf32_splat(0x1.8p23F));
        vf32 excess = vf32_fma(sums[j], vf32_splat(reciprocal), 0x1.8p23F - biased);
        furthest = vf32_max(furthest, vf32_abs(excess));
        steps[j] = (vi32)biased - 0x4b400000;
    }
    if (__builtin_expect(!vf32_all_below(furthest, 0.5F - 0x1p-13F), 0)) {
        VEC_UNROLL
        for (size_t j = 0; j < 4; j++)
            steps[j] = vi32_round_steps(sums[j] / how->y_scale);
    }
    vi32_store_four_steps(y, VEC_LANES, 4, VEC_LANES, steps, &how->range);
}

static void add_row_of_floats(uint8_t *y, struct byte_operand a, struct byte_operand b, size_t n,
                              const struct qbinary *how)
{
    const struct qbinary own = *how;
    size_t i = 0;
    for (; i + 4 * VEC_LANES <= n; i += 4 * VEC_LANES)
        add_four_floats(y + i, &a, &b, i, 1 / own.y_scale, &own);
    a.at += i;
    b.at += i;
    binary_of_kind(y + i, a, b, 1, n - i, QBINARY_ADD, how);
}

/* Whether every sum is a modest number of steps, and the reciprocal a normal number. */
static bool has_tame_scales(const struct qbinary *how)
{
    return how->y_scale > 0x1p-60F && how->y_scale < 0x1p60F &&
           fabsf(how->a_scale) + fabsf(how->b_scale) < 0x1p12F * how->y_scale;
}

static void binary(uint8_t *y, struct byte_operand a, struct byte_operand b, size_t rows,
                   size_t columns, const struct qbinary *how)
{
    if (how->kind == QBINARY_ADD && !how->in_fixed_point && rows == 1 && !a.is_splat &&
        !b.is_splat && has_tame_scales(how))
        add_row_of_floats(y, a, b, columns, how);
    else if (how->kind == QBINARY_ADD)
        binary_of_kind(y, a, b, rows, columns, QBINARY_ADD, how);
    else if (how->kind == QBINARY_MUL)
        binary_of_kind(y, a, b, rows, columns, QBINARY_MUL, how);
    else
        binary_of_kind(y, a, b, rows, columns, how->kind, how);
}

static void look_up(uint8_t *y, const uint8_t *x, size_t n, const uint8_t table[256])
{
    size_t i = 0;
#if VEC_LANES == 16 /* four registers hold the table, four entries to a lane */
    vf32 words[4];
    memcpy(words, table, sizeof words);
    for (; i + VEC_LANES <= n; i += VEC_LANES) {
        vi32 index = vi32_load_u8(x + i);
        vi32_store_u8(y + i, (vi32)vf32_pick(words, 4, index >> 2) >> ((index & 3) << 3));
    }
#endif
#pragma GCC unroll 8
    for (size_t rest = i; rest < n; rest++)
        y[rest] = table[x[rest]];
}

static int32_t sum_row(const uint8_t *x, size_t n, struct byte_coding coding)
{
    vi32 sums = {0};
    for (size_t i = 0; i < n; i += VEC_LANES) {
        size_t lanes = MIN(n - i, VEC_LANES);
        sums += vi32_load_steps(x + i, lanes, coding) & (vi32_lanes() < (int32_t)lanes);
    }
    int32_t sum = 0;
    for (int lane = 0; lane < VEC_LANES; lane++)
        sum += sums[lane];
    return sum;
}

static void sum_columns(int32_t *y, const uint8_t *x, size_t n, size_t stride, size_t columns,
                        struct byte_coding coding)
{
    for (size_t column = 0; column < columns; column += VEC_LANES) {
        size_t lanes = MIN(columns - column, VEC_LANES);
        vi32 sums = {0};
        for (size_t i = 0; i < n; i++)
            sums += vi32_load_steps(x + i * stride + column, lanes, coding);
        vf32_store_first((void *)(y + column), lanes, (vf32)sums);
    }
}

static void requantize(uint8_t *y, const float *x, size_t n, struct fixed_point factor,
                       const struct byte_range *range)
{
    const struct byte_range bounds = *range;
    for (size_t i = 0; i < n; i += VEC_LANES) {
        size_t lanes = MIN(n - i, VEC_LANES);
        vf32 sums = vf32_max(vf32_load_first(x + i, lanes), vf32_splat(-0x1p30F));
        vi32 steps = scale_by(vi32_from_f32(vf32_min(sums, vf32_splat(0x1p30F))), factor);
        vi32_store_u8_first(y + i, lanes, vi32_fit_range(vf32_from_i32(steps), &bounds));
    }
}

void ISA(bytewise_fill)(struct kernels *kernels)
{
    kernels->bytewise =
        (struct bytewise_kernels){binary, look_up, sum_row, sum_columns, requantize};
}
