/* kernels/vec.h: vectors of 32-bit lanes. A kernel is written once over these, and compiled for
 * each instruction set. C's operators work on them, with a scalar on either side; a comparison
 * gives a vi32 of all ones or all zeros. Loads and stores need no alignment. */
#pragma once
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined VEC_AVX512
#define ISA(name) name##_avx512
#define VEC_LANES 16
#elif defined VEC_AVX2
#define ISA(name) name##_avx2
#define VEC_LANES 8
#elif defined VEC_NEON
#define ISA(name) name##_neon
#define VEC_LANES 4
#else
#define ISA(name) name##_portable
#define VEC_LANES 4
#endif

#if VEC_LANES > 4
#include <immintrin.h>
#endif

#ifdef VEC_SIMULATED /* each intrinsic is a loop, too long to be copied */
#define VEC_INLINE static inline
#else
#define VEC_INLINE static inline __attribute__((always_inline))
#endif
/* For loops over registers, whose bounds are constant once inlined. */
#if defined __SANITIZE_ADDRESS__ || defined VEC_SIMULATED /* which would compile for minutes */
#define VEC_UNROLL
#else
#define VEC_UNROLL _Pragma("GCC unroll 32")
#endif

/* Hides where an address comes from. Otherwise GCC works out each one of an unrolled loop ahead of
 * time, and keeps them on the stack. */
#define VEC_OPAQUE(address) __asm__("" : "+r"(address))

typedef float vf32 __attribute__((vector_size(4 * VEC_LANES)));
typedef int32_t vi32 __attribute__((vector_size(4 * VEC_LANES)));
typedef uint32_t vu32 __attribute__((vector_size(4 * VEC_LANES)));
typedef uint64_t vu64 __attribute__((vector_size(4 * VEC_LANES)));
typedef float vf32_unaligned __attribute__((vector_size(4 * VEC_LANES), aligned(1), may_alias));

VEC_INLINE vf32 vf32_splat(float x)
{
    return x - (vf32){0}; /* adding would lose the sign of -0 */
}

VEC_INLINE vi32 vi32_splat(int32_t x)
{
    return x + (vi32){0};
}

VEC_INLINE vf32 vf32_load(const float *from)
{
    return *(const vf32_unaligned *)from;
}

VEC_INLINE void vf32_store(float *to, vf32 x)
{
    *(vf32_unaligned *)to = x;
}

VEC_INLINE vi32 vi32_load(const void *from)
{
    return (vi32)vf32_load(from);
}

VEC_INLINE void vi32_store(void *to, vi32 x)
{
    vf32_store(to, (vf32)x);
}

VEC_INLINE vi32 vi32_select(vi32 mask, vi32 if_set, vi32 if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

VEC_INLINE vf32 vf32_select(vi32 mask, vf32 if_set, vf32 if_clear)
{
    return (vf32)vi32_select(mask, (vi32)if_set, (vi32)if_clear);
}

VEC_INLINE vf32 vf32_from_i32(vi32 x)
{
    return __builtin_convertvector(x, vf32);
}

/* Truncates; x must be in range. */
VEC_INLINE vi32 vi32_from_f32(vf32 x)
{
    return __builtin_convertvector(x, vi32);
}

/* Each instruction set defines the rest:
 *
 * vf32_load_first(from, n)    n <= VEC_LANES lanes and then zeros; touches n floats, maybe none
 * vf32_store_first(to, n, x)  likewise
 * vf32_fma(a, b, c)           a * b + c, rounded once where the CPU can
 * vf32_min(a, b), vf32_max    b where either is NaN, so pass the data last to keep its NaNs
 * vf32_round(x)               to the nearest whole number, halves to even
 * vf32_sqrt(x)
 * vi32_load_u8(from)          VEC_LANES bytes, widened
 * vi32_store_u8(to, x)        the low byte of each lane
 * vi32_load_u8_first(from, n), vi32_store_u8_first(to, n, x)
 * vi32_dot_i16(sum, a, b)     adds the products of the two i16 halves of each lane
 * vi32_clamp(x, low, high)
 * vu64_mul_even(a, b)         the signed 64-bit products of the even lanes
 * vi32_high_halves(even, odd) the top 32 bits of each, interleaved */
#if defined VEC_AVX512
#include "kernels/vec_avx512.h"
#elif defined VEC_AVX2
#include "kernels/vec_avx2.h"
#elif defined VEC_NEON
#include "kernels/vec_neon.h"
#else
#include "kernels/vec_portable.h"
#endif

#ifndef VEC_AVX512 /* which has masks for bytes */
VEC_INLINE vi32 vi32_load_u8_first(const uint8_t *from, size_t n)
{
    if (__builtin_expect(n == VEC_LANES, 1))
        return vi32_load_u8(from);
    uint8_t bytes[VEC_LANES] = {0};
    memcpy(bytes, from, n);
    return vi32_load_u8(bytes);
}

VEC_INLINE void vi32_store_u8_first(uint8_t *to, size_t n, vi32 x)
{
    uint8_t bytes[VEC_LANES];
    vi32_store_u8(n == VEC_LANES ? to : bytes, x);
    if (__builtin_expect(n != VEC_LANES, 0))
        memcpy(to, bytes, n);
}
#endif

VEC_INLINE vf32 vf32_clamp(vf32 x, vf32 lowest, vf32 highest)
{
    return vf32_min(highest, vf32_max(lowest, x));
}

/* sum + a * b. Written out so that the sum stays in its register: left to itself, GCC spills one of
 * twelve. */
VEC_INLINE vf32 vf32_accumulate(vf32 sum, vf32 a, vf32 b)
{
#if (defined VEC_AVX2 || defined VEC_AVX512) && !defined VEC_SIMULATED
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return vf32_fma(a, b, sum);
#endif
}
