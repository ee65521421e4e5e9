/* Stands in for the compiler's header under --enable-simulated-avx512: SIMDe's plain C, and what
 * its version 0.7 lacks. */
#pragma once
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <math.h>
#include <simde/x86/avx512.h>
#include <string.h>

typedef uint16_t __mmask16;
typedef uint64_t __mmask64;

#ifndef _MM_FROUND_NO_EXC
#define _MM_FROUND_NO_EXC SIMDE_MM_FROUND_NO_EXC
#endif
#undef _mm512_madd_epi16 /* its alias has the wrong parameters */
#define _mm512_madd_epi16 simde_mm512_madd_epi16

typedef int32_t simulated_words __attribute__((vector_size(64)));
typedef int16_t simulated_halves __attribute__((vector_size(64)));
typedef uint16_t simulated_16_halves __attribute__((vector_size(32)));
typedef uint8_t simulated_32_bytes __attribute__((vector_size(32)));
typedef uint8_t simulated_16_bytes __attribute__((vector_size(16)));

/* Touches only the lanes that the mask names, as the instructions do. */
static inline void *copy_lanes(void *to, const void *from, uint64_t mask, size_t lane_bytes)
{
    for (size_t at = 0; mask; mask >>= 1, at += lane_bytes)
        if (mask & 1)
            memcpy((char *)to + at, (const char *)from + at, lane_bytes);
    return to;
}

static inline __m512i round_to_words(__m512 x)
{
    simulated_words y;
    for (int lane = 0; lane < 16; lane++)
        y[lane] = fabsf(x[lane]) < 0x1p31F ? (int32_t)rintf(x[lane]) : INT32_MIN;
    return (__m512i)y;
}

static inline __m512i shuffle_words(__m512i kept, __mmask16 mask, __m512i x, int choices)
{
    simulated_words y = (simulated_words)kept;
    for (int lane = 0; lane < 16; lane++)
        if (mask >> lane & 1)
            y[lane] = ((simulated_words)x)[lane / 4 * 4 + (choices >> lane % 4 * 2 & 3)];
    return (__m512i)y;
}

static inline void store_aligned(float *to, __m512 x)
{
    if ((uintptr_t)to % sizeof x)
        __builtin_trap();
    memcpy(to, &x, sizeof x);
}

#define CONVERT(x, from, to) __builtin_convertvector((simulated_##from)(x), simulated_##to)
#define LOAD_LANES(type, mask, from, size) (*(type *)copy_lanes((type[]){{0}}, from, mask, size))
#define STORE_LANES(type, to, mask, x, size) copy_lanes(to, (type[]){x}, mask, size)

#define _MM_PERM_DDBB 0xf5
#define _mm512_cvtepi32_epi8(x) ((__m128i)CONVERT(x, words, 16_bytes))
#define _mm512_cvtepu16_epi32(x) ((__m512i)CONVERT(x, 16_halves, words))
#define _mm512_cvtepu8_epi16(x) ((__m512i)CONVERT(x, 32_bytes, halves))
#define _mm512_cvtepu8_epi32(x) ((__m512i)CONVERT(x, 16_bytes, words))
#define _mm512_cvtps_epi32 round_to_words
#define _mm512_mask_shuffle_epi32 shuffle_words
#define _mm512_mask_storeu_epi32(to, mask, x) STORE_LANES(__m512i, to, mask, x, 4)
#define _mm512_mask_storeu_ps(to, mask, x) STORE_LANES(__m512, to, mask, x, 4)
#define _mm512_maskz_loadu_epi8(mask, from) LOAD_LANES(__m512i, mask, from, 1)
#define _mm512_maskz_loadu_ps(mask, from) LOAD_LANES(__m512, mask, from, 4)
#define _mm512_stream_ps store_aligned
#define _mm_mask_storeu_epi8(to, mask, x) STORE_LANES(__m128i, to, mask, x, 1)
#define _mm_maskz_loadu_epi8(mask, from) LOAD_LANES(__m128i, mask, from, 1)
