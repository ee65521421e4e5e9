/* kernels/vec_lanes.h: moving numbers between lanes, and between lanes and bytes in memory. */
#pragma once
#include "base/dtype.h"
#include "kernels/vec.h"

/* 0, 1, 2... */
VEC_INLINE vi32 vi32_lanes(void)
{
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vi32_load(numbers);
}

/* Lane i is lane index[i] of a and b joined, modulo their length. A constant index compiles to the
 * instruction set's best shuffle. */
VEC_INLINE vf32 vf32_shuffle(vf32 a, vf32 b, vi32 index)
{
#ifdef __clang__
    vf32 result = {0};
    VEC_UNROLL
    for (int lane = 0; lane < VEC_LANES; lane++)
        result[lane] = (index[lane] & VEC_LANES ? b : a)[index[lane] & (VEC_LANES - 1)];
    return result;
#else
    return __builtin_shuffle(a, b, index);
#endif
}

/* Bit i is lane i of a comparison's result. */
VEC_INLINE uint32_t vi32_mask_bits(vi32 mask)
{
#if defined VEC_AVX512
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined VEC_AVX2
    return (uint32_t)_mm256_movemask_ps((vf32)mask);
#else
    vi32 bits = mask & (vi32){1, 2, 4, 8};
    return (uint32_t)(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

/* from[0] in the even lanes, and from[1] in the odd ones. */
VEC_INLINE vf32 vf32_load_pair(const float *from)
{
    uint64_t pair;
    memcpy(&pair, from, sizeof pair);
    return (vf32)(pair + (vu64){0});
}

/* False for NaN. */
VEC_INLINE bool vf32_all_below(vf32 x, float limit)
{
#if defined VEC_AVX512
    return !_mm512_cmp_ps_mask(x, vf32_splat(limit), _CMP_NLT_UQ);
#else
    return vi32_mask_bits(x < limit) == (1U << VEC_LANES) - 1;
#endif
}

enum { VEC_PICK_MAX = 4 };

/* The same for 2 to VEC_PICK_MAX vectors. */
VEC_INLINE vf32 vf32_pick(const vf32 *from, int count, vi32 index)
{
    vf32 early = vf32_shuffle(from[0], from[1], index);
    if (count == 2)
        return early;
    vf32 late = vf32_shuffle(from[2], from[count - 1], index);
    return vf32_shuffle(early, late, vi32_lanes() + ((index >= 2 * VEC_LANES) & VEC_LANES));
}

/* Loads n elements of f32, u8 or i8. A byte comes as its value in a vi32, cast. */
VEC_INLINE vf32 vec_load_elements(const void *from, size_t n, enum dtype dtype)
{
    if (dtype == DTYPE_F32)
        return n == VEC_LANES ? vf32_load(from) : vf32_load_first(from, n);
    uint8_t bytes[VEC_LANES] = {0};
    vi32 x = vi32_load_u8(n == VEC_LANES ? from : memcpy(bytes, from, n));
    return (vf32)(dtype == DTYPE_I8 ? (x ^ 0x80) - 0x80 : x);
}

VEC_INLINE void vec_store_elements(void *to, size_t n, vf32 x, enum dtype dtype)
{
    if (dtype == DTYPE_F32 && n == VEC_LANES) {
        vf32_store(to, x);
    } else if (dtype == DTYPE_F32) {
        vf32_store_first(to, n, x);
    } else if (n == VEC_LANES) {
        vi32_store_u8(to, (vi32)x);
    } else {
        uint8_t bytes[VEC_LANES];
        vi32_store_u8(bytes, (vi32)x);
        memcpy(to, bytes, n);
    }
}

#define VEC_CAN_STREAM (VEC_LANES > 4)

/* Stores to an aligned place without first reading its cache line. Other threads are sure to see it
 * only after vec_finish_streams. */
VEC_INLINE void vf32_stream(float *to, vf32 x)
{
#if defined VEC_AVX512
    _mm512_stream_ps(to, x);
#elif defined VEC_AVX2
    _mm256_stream_ps(to, x);
#else
    vf32_store(to, x);
#endif
}

VEC_INLINE void vec_finish_streams(void)
{
#if VEC_CAN_STREAM
    _mm_sfence();
#endif
}

VEC_INLINE size_t vec_element_size(enum dtype dtype)
{
    return dtype == DTYPE_F32 ? sizeof(float) : 1;
}
