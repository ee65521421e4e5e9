/* kernels/vec_quantized.h: bytes to steps and sums to bytes, a vector at a time. */
#pragma once
#include "base/macros.h"
#include "kernels/quantized.h"
#include "kernels/vec_lanes.h"

VEC_INLINE vi32 vi32_load_steps(const uint8_t *from, size_t n, struct byte_coding coding)
{
    return (vi32_load_u8_first(from, n) ^ coding.flip) - coding.offset;
}

/* A byte in the low bits of 2^23 is a float already. */
VEC_INLINE vf32 vf32_load_steps(const uint8_t *from, size_t n, struct byte_coding coding)
{
    return (vf32)(vi32_load_u8_first(from, n) ^ (coding.flip | 0x4b000000)) -
           (0x1p23F + (float)coding.offset);
}

VEC_INLINE vi32 vi32_load_some(const int32_t *from, size_t n)
{
    return (vi32)vf32_load_first((const void *)from, n);
}

VEC_INLINE void vi32_store_some(int32_t *to, size_t n, vi32 x)
{
    vf32_store_first((void *)to, n, (vf32)x);
}

/* (a * b + 2^30) >> 31, for b >= 0. */
VEC_INLINE vi32 vi32_mul_q31(vi32 a, vi32 b)
{
    vu64 even = vu64_mul_even(a, b) + (1 << 30);
    vu64 odd = vu64_mul_even((vi32)((vu64)a >> 32), (vi32)((vu64)b >> 32)) + (1 << 30);
    return vi32_high_halves(even + even, odd + odd);
}

VEC_INLINE vf32 vf32_round_halves_away(vf32 x)
{
    vf32 even = vf32_round(x), excess = x - even;
    vf32 half = vf32_select(x < 0, vf32_splat(-0.5F), vf32_splat(0.5F));
    return vf32_select(excess == half, x + half, even);
}

/* x * multiplier * 2^(-31 - right): halves go up in the product, and away from zero after it. */
VEC_INLINE vi32 vi32_scale_down(vi32 x, vi32 multiplier, vi32 right)
{
    vi32 product = vi32_mul_q31(x, multiplier);
    vi32 mask = (vi32)(((vu32)vi32_splat(1) << (vu32)right) - 1);
    vi32 threshold = (mask >> 1) - (product >> 31);
    return (product >> right) - ((product & mask) > threshold);
}

VEC_INLINE vi32 vi32_shift_left_saturating(vi32 x, vi32 left)
{
    vi32 limit = INT32_MAX >> left, sign = x >> 31;
    return vi32_select((x ^ sign) > limit, sign ^ INT32_MAX, (vi32)((vu32)x << (vu32)left));
}

/* Takes steps that are whole already, or rounds them to even. */
VEC_INLINE vi32 vi32_fit_range(vf32 steps, const struct byte_range *range)
{
    vf32 lowest = vf32_splat((float)(range->lowest - range->zero_point));
    vf32 highest = vf32_splat((float)(range->highest - range->zero_point));
    /* Adding 1.5 * 2^23 leaves the rounded number in the low bits. */
    vf32 biased = vf32_min(vf32_max(steps, lowest), highest) + 0x1.8p23F;
    return (vi32)biased - (0x4b400000 - range->zero_point);
}

/* Halves go to even. What lies far outside any byte's range stays outside it, and NaN goes below.
 */
VEC_INLINE vi32 vi32_round_steps(vf32 steps)
{
#if defined VEC_AVX512
    return (vi32)_mm512_cvtps_epi32(vf32_min(vf32_splat(0x1p20F), steps));
#elif defined VEC_AVX2
    return (vi32)_mm256_cvtps_epi32(vf32_min(vf32_splat(0x1p20F), steps));
#else
    vf32 bounded = vf32_min(vf32_max(steps, vf32_splat(-0x1p20F)), vf32_splat(0x1p20F));
    return (vi32)(bounded + 0x1.8p23F) - 0x4b400000;
#endif
}

#if defined VEC_AVX512 || defined VEC_AVX2
#ifdef VEC_AVX512
#define X86(name) _mm512_##name
typedef __m512i x86_integers;
#else
#define X86(name) _mm256_##name
typedef __m256i x86_integers;
#endif

/* The bytes for four vectors of steps, in order. Counted from the lowest byte, the packing
 * instructions' saturation is half of the clamp. */
VEC_INLINE vi32 vi32_pack_steps(const vi32 steps[4], const struct byte_range *range)
{
    int32_t lowest = MIN(range->lowest, range->highest);
    x86_integers shift = X86(set1_epi16)((short)(range->zero_point - lowest)), words[2];
    VEC_UNROLL
    for (int i = 0; i < 2; i++)
        words[i] = X86(adds_epi16)(
            X86(packs_epi32)((x86_integers)steps[2 * i], (x86_integers)steps[2 * i + 1]), shift);
    x86_integers bytes = X86(min_epu8)(X86(packus_epi16)(words[0], words[1]),
                                       X86(set1_epi8)((char)(range->highest - lowest)));
    vf32 mixed = (vf32)X86(add_epi8)(bytes, X86(set1_epi8)((char)lowest));
    vi32 order = vi32_lanes() % (VEC_LANES / 4) * 4 + vi32_lanes() / (VEC_LANES / 4);
    return (vi32)vf32_shuffle(mixed, mixed, order);
}

/* Stores the first n bytes of one quarter of a vector. */
VEC_INLINE void vi32_store_quarter(uint8_t *to, size_t n, vi32 bytes, int quarter)
{
#ifdef VEC_AVX512
    __m128i part = quarter == 0   ? _mm512_castsi512_si128((__m512i)bytes)
                   : quarter == 1 ? _mm512_extracti32x4_epi32((__m512i)bytes, 1)
                   : quarter == 2 ? _mm512_extracti32x4_epi32((__m512i)bytes, 2)
                                  : _mm512_extracti32x4_epi32((__m512i)bytes, 3);
    if (__builtin_expect(n == VEC_LANES, 1))
        _mm_storeu_si128((void *)to, part);
    else
        _mm_mask_storeu_epi8(to, vec_first_lanes(n), part);
#else
    uint64_t part = ((vu64)bytes)[quarter];
    if (__builtin_expect(n == VEC_LANES, 1))
        memcpy(to, &part, sizeof part);
    else
        for (size_t i = 0; i < n; i++)
            to[i] = (uint8_t)(part >> 8 * i);
#endif
}
#endif

/* Stores n bytes for each of the first `count` of four vectors of steps, `stride` apart. */
VEC_INLINE void vi32_store_four_steps(uint8_t *to, size_t stride, size_t count, size_t n,
                                      const vi32 steps[4], const struct byte_range *range)
{
#if defined VEC_AVX512 || defined VEC_AVX2
    vi32 bytes = vi32_pack_steps(steps, range);
    if (stride == VEC_LANES && n == VEC_LANES && count >= 4) {
        vi32_store(to, bytes);
        return;
    }
    VEC_UNROLL
    for (int i = 0; i < 4; i++)
        if ((size_t)i < count)
            vi32_store_quarter(to + i * stride, n, bytes, i);
#else
    int32_t zero = range->zero_point;
    VEC_UNROLL
    for (size_t i = 0; i < 4; i++)
        if (i < count)
            vi32_store_u8_first(to + i * stride, n,
                                vi32_clamp(steps[i], range->lowest - zero, range->highest - zero) +
                                    zero);
#endif
}

/* Kernels have a copy of their loop for each of these. */
enum scaling {
    SCALING_NONE, /* the sums are the result */
    SCALING_FLOAT,
    SCALING_FIXED,
    SCALING_DOWN,           /* fixed, with every shift to the right */
    SCALING_DOWN_RECTIFIED, /* and negative results are clamped to zero anyway */
};

VEC_INLINE enum scaling scaling_of(const struct requantization *how)
{
    if (how->factors || !how->all_shift_right)
        return how->factors ? SCALING_FLOAT : SCALING_FIXED;
    return how->range.lowest >= how->range.zero_point ? SCALING_DOWN_RECTIFIED : SCALING_DOWN;
}

/* Calls an inline function with the scaling as a constant first argument. */
#define WITH_SCALING(how, function, ...)                   \
    do {                                                   \
        switch (scaling_of(how)) {                         \
        case SCALING_FLOAT:                                \
            function(SCALING_FLOAT, __VA_ARGS__);          \
            break;                                         \
        case SCALING_FIXED:                                \
            function(SCALING_FIXED, __VA_ARGS__);          \
            break;                                         \
        case SCALING_DOWN:                                 \
            function(SCALING_DOWN, __VA_ARGS__);           \
            break;                                         \
        default:                                           \
            function(SCALING_DOWN_RECTIFIED, __VA_ARGS__); \
        }                                                  \
    } while (0)

/* The parameters of one vector of channels. */
struct requantizer {
    vi32 bias, multiplier, left, right;
    vf32 factor;
    vu64 even_nudge, odd_nudge;
};

VEC_INLINE struct requantizer
requantizer_load(enum scaling scaling, const struct requantization *how, size_t first, size_t n)
{
    struct requantizer lanes = {0};
    if (how->bias)
        lanes.bias = vi32_load_some(how->bias + first, n);
    if (scaling == SCALING_FLOAT) {
        lanes.factor = vf32_load_first(how->factors + first, n);
        return lanes;
    }
    vi32 shift = vi32_load_some(how->shifts + first, n);
    lanes.multiplier = vi32_load_some(how->multipliers + first, n);
    if (scaling == SCALING_FIXED) {
        lanes.left = shift & (shift > 0);
        lanes.right = lanes.left - shift;
        return lanes;
    }
    /* Both roundings become one addition to the 64-bit product: half of each step. */
    lanes.right = ~shift & 31;
    vu64 halves = (vu64)((vu32)vi32_splat(1) << (vu32)lanes.right);
    lanes.even_nudge = (halves << 32 >> 1) + (1 << 30);
    lanes.odd_nudge = (halves >> 32 << 31) + (1 << 30);
    return lanes;
}

VEC_INLINE vu64 nudged_product(enum scaling scaling, vi32 a, vi32 b, vu64 nudge)
{
    vu64 product = vu64_mul_even(a, b);
    if (scaling == SCALING_DOWN) /* below zero, the second rounding sends halves down */
        nudge -= product >> 32 & 1U << 31;
    return product + nudge;
}

/* Takes sums that include the bias. */
VEC_INLINE vi32 requantizer_steps(enum scaling scaling, const struct requantizer *lanes, vi32 sums)
{
    if (scaling == SCALING_FLOAT)
        return vi32_round_steps(vf32_from_i32(sums) * lanes->factor);
    if (scaling == SCALING_FIXED)
        return vi32_scale_down(vi32_shift_left_saturating(sums, lanes->left), lanes->multiplier,
                               lanes->right);
    vu64 even = nudged_product(scaling, sums, lanes->multiplier, lanes->even_nudge);
    vu64 odd = nudged_product(scaling, (vi32)((vu64)sums >> 32),
                              (vi32)((vu64)lanes->multiplier >> 32), lanes->odd_nudge);
    return vi32_high_halves(even, odd) >> lanes->right;
}
