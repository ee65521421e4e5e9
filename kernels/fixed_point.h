/* kernels/fixed_point.h: TFLite's fixed-point arithmetic, a number at a time. A "q31" is a fraction
 * in units of 2^-31. */
#pragma once
#include <stdint.h>

/* TFLite's form of a factor: multiplier * 2^(shift - 31). */
struct fixed_point {
    int32_t multiplier, shift;
};
struct fixed_point fixed_point_from_double(double factor);

static inline int16_t saturate_i16(int64_t x)
{
    return (int16_t)(x < INT16_MIN ? INT16_MIN : x > INT16_MAX ? INT16_MAX : x);
}

/* Halves go up. They must not both be -1. */
static inline int32_t q31_multiply(int32_t a, int32_t b)
{
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
}

/* Halves go away from zero. The count is below 63. */
static inline int32_t shift_right_rounding(int32_t x, int count)
{
    int64_t half = INT64_C(1) << count >> 1;
    return (int32_t)((x + half - (x < 0 && count)) >> count);
}

/* Rounds twice, by the two functions above. */
int32_t fixed_point_scale(int32_t x, struct fixed_point factor);

/* e^x as a q31, for an x of at most 0 that has this many bits of fraction. */
enum { FIXED_EXP_FRACTION_BITS = 26 };
int32_t fixed_point_exp(int32_t x);
/* 1 / x as a q31, for an x from 1 up to 2, in units of 2^-31. */
int32_t fixed_point_reciprocal(uint32_t x);
