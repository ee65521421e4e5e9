/* kernels/vec_dot.h: exact sums of products of the small integers within each 32-bit lane.
 *
 * The exception is the older instruction for bytes, which saturates: see kernels/saturation.c. */
#pragma once
#include "kernels/vec.h"

enum instruction { MULTIPLY_THEN_ADD, SATURATING_BYTES, VNNI_WORDS, VNNI_BYTES };

/* Written out for the same reason as vf32_accumulate, and so that VNNI needs no compiler flag. */
VEC_INLINE vi32 vi32_accumulate(enum instruction instruction UNUSED, vi32 sum, vi32 a, vi32 b)
{
#if defined VEC_AVX2 || defined VEC_AVX512
    /* In memory, as no register is left. */
    static _Alignas(32) const int16_t ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    vi32 products;
    if (instruction == VNNI_BYTES)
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
#else
    return vi32_dot_i16(sum, a, b);
#endif
}
