/* kernels/vec_dot.h: exact sums of products of the small integers within each 32-bit lane.
 *
 * The exception is the older instruction for bytes, which saturates: see kernels/saturation.c. */
#pragma once
#include <stdbool.h>

#include "kernels/vec.h"

#ifdef VEC_NEON
#include <sys/auxv.h>
#ifdef __ARM_FEATURE_DOTPROD
#define ALLOW_DOT_PRODUCTS ""
#else /* tells the assembler alone, so the compiler still writes code for any AArch64 CPU */
#define ALLOW_DOT_PRODUCTS ".arch armv8.2-a+dotprod\n\t"
#endif
#endif

/* Those for bytes take u8 for `a` and i8 for `b`. The others take i16. */
enum instruction { MULTIPLY_THEN_ADD, VNNI_WORDS, SATURATING_BYTES, DOT_BYTES };

/* Arm multiplies signed bytes alone, so DOT_BYTES first takes this from each byte of `a`. */
#ifdef VEC_NEON
enum { DOT_BYTES_BIAS = 128 };
#else
enum { DOT_BYTES_BIAS = 0 };
#endif

#if defined VEC_AVX512 || defined VEC_NEON
#define VEC_MAY_DOT_BYTES 1

static inline bool cpu_dots_bytes(void)
{
#ifdef VEC_NEON
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#elif defined VEC_SIMULATED
    return true;
#else
    return __builtin_cpu_supports("avx512vnni");
#endif
}
#endif

/* Written out for the same reason as vf32_accumulate, and so that no compiler flag is needed. */
VEC_INLINE vi32 vi32_accumulate(enum instruction instruction UNUSED, vi32 sum, vi32 a, vi32 b)
{
#if defined VEC_SIMULATED
    if (instruction == DOT_BYTES)
        return (vi32)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
    return vi32_dot_i16(sum, a, b);
#elif defined VEC_AVX2 || defined VEC_AVX512
    /* In memory, as no register is left. */
    static _Alignas(32) const int16_t ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    vi32 products;
    if (instruction == DOT_BYTES)
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    else if (instruction == VNNI_WORDS)
        __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    else if (instruction == SATURATING_BYTES)
        __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                : "+v"(sum), "=&v"(products)
                : "v"(a), "v"(b), "m"(ones));
    else
        __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                : "+v"(sum), "=&v"(products)
                : "v"(a), "v"(b));
    return sum;
#elif defined VEC_NEON
    if (instruction != DOT_BYTES)
        return vi32_dot_i16(sum, a, b);
    __asm__(ALLOW_DOT_PRODUCTS "sdot %0.4s, %1.16b, %2.16b"
            : "+w"(sum)
            : "w"((uint8x16_t)a ^ DOT_BYTES_BIAS), "w"(b));
    return sum;
#else
    return vi32_dot_i16(sum, a, b);
#endif
}
