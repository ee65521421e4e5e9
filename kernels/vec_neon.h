/* kernels/vec_neon.h: the part of vec.h for AArch64. */
#pragma once
#include <arm_neon.h>

typedef float vec_unaligned_float __attribute__((aligned(1), may_alias));

VEC_INLINE vf32 vf32_load_first(const float *from, size_t n)
{
    if (__builtin_expect(n == VEC_LANES, 1))
        return vf32_load(from);
    vf32 x = {0};
    VEC_UNROLL
    for (size_t lane = 0; lane < VEC_LANES - 1; lane++)
        if (lane < n)
            x[lane] = ((const vec_unaligned_float *)from)[lane];
    return x;
}

VEC_INLINE void vf32_store_first(float *to, size_t n, vf32 x)
{
    if (__builtin_expect(n == VEC_LANES, 1)) {
        vf32_store(to, x);
        return;
    }
    VEC_UNROLL
    for (size_t lane = 0; lane < VEC_LANES - 1; lane++)
        if (lane < n)
            ((vec_unaligned_float *)to)[lane] = x[lane];
}

VEC_INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    return vfmaq_f32(c, a, b);
}

/* Neither of NEON's own minima and maxima treats NaN as vec.h promises. */
VEC_INLINE vf32 vf32_min(vf32 a, vf32 b)
{
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

VEC_INLINE vf32 vf32_max(vf32 a, vf32 b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

VEC_INLINE vf32 vf32_round(vf32 x)
{
    return vrndnq_f32(x);
}

VEC_INLINE vf32 vf32_sqrt(vf32 x)
{
    return vsqrtq_f32(x);
}

VEC_INLINE vi32 vi32_load_u8(const uint8_t *from)
{
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (vi32)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(bytes))));
}

VEC_INLINE void vi32_store_u8(uint8_t *to, vi32 x)
{
    uint32_t bytes = ((uint32x2_t)vqtbl1_u8((uint8x16_t)x, (uint8x8_t){0, 4, 8, 12}))[0];
    memcpy(to, &bytes, sizeof bytes);
}

/* The low halves and then the high ones. A tile does this once for each of its operands. */
VEC_INLINE int16x8_t vec_part_halves(vi32 x)
{
    return vshrn_high_n_s32(vmovn_s32(x), x, 16);
}

VEC_INLINE vi32 vi32_dot_i16(vi32 sum, vi32 a, vi32 b)
{
    int16x8_t left = vec_part_halves(a), right = vec_part_halves(b);
    return vmlal_high_s16(vmlal_s16(sum, vget_low_s16(left), vget_low_s16(right)), left, right);
}

VEC_INLINE vi32 vi32_clamp(vi32 x, int32_t lowest, int32_t highest)
{
    return vminq_s32(vmaxq_s32(x, vi32_splat(lowest)), vi32_splat(highest));
}

VEC_INLINE vu64 vu64_mul_even(vi32 a, vi32 b)
{
    return (vu64)vmull_s32(vmovn_s64((int64x2_t)a), vmovn_s64((int64x2_t)b));
}

VEC_INLINE vi32 vi32_high_halves(vu64 even, vu64 odd)
{
    return vtrn2q_s32((vi32)even, (vi32)odd);
}
