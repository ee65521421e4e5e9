#include "engine/import/tflite/curves16.h"

#include <math.h>

#include "base/macros.h"
#include "kernels/fixed_point.h"

enum { ONE = INT16_MAX, GUESS_ONE = 1 << 13 /* with two whole bits */ };

static int32_t q15(double x)
{
    return (int32_t)lround(ldexp(x, 15));
}

static int32_t multiply(int32_t a, int32_t b)
{
    return (a * b + (1 << 14)) >> 15;
}

/* Four terms of the series around -1/8, for x in [-1/4, 0). */
static int32_t exp_near_zero(int32_t x)
{
    int32_t centre = q15(exp(-0.125)), offset = x + (1 << 12), square = multiply(offset, offset);
    int32_t high_terms =
        shift_right_rounding(multiply(square, square), 2) + multiply(square, offset);
    int32_t rest = multiply(high_terms, q15(1 / 3.)) + square;
    return saturate_i16(centre + multiply(centre, offset + shift_right_rounding(rest, 1)));
}

/* For an x of at most 0. */
static int32_t exp_of(int32_t x, int whole_bits)
{
    int fraction_bits = 15 - whole_bits;
    if (x == 0 || x < -32 * (1 << fraction_bits))
        return x ? 0 : ONE;
    int32_t quarter = 1 << (fraction_bits - 2), fraction = (x & (quarter - 1)) - quarter;
    int32_t result = exp_near_zero(fraction * (1 << whole_bits));
    for (int power = -2; power < MIN(whole_bits, 5); power++)
        if ((fraction - x) >> (fraction_bits + power) & 1)
            result = multiply(result, q15(exp(-ldexp(1, power))));
    return result;
}

/* 2 / (1 + x) with two whole bits, by Newton's method from the line 48/17 - 32/17 x. */
static int32_t twice_reciprocal(int32_t x)
{
    int32_t half = (x + ONE + 1) / 2, guess = q15(12 / 17.) + multiply(half, q15(-8 / 17.));
    for (int i = 0; i < 3; i++)
        guess += 4 * multiply(guess, GUESS_ONE - multiply(half, guess));
    return guess;
}

void curve16_logistic(int16_t *table, int whole_bits)
{
    for (int32_t size = 1; size <= -INT16_MIN; size++) {
        table[size] = saturate_i16(2 * twice_reciprocal(exp_of(-size, whole_bits)));
        table[CURVE16_ENTRIES - size] = (int16_t)(ONE - table[size]);
    }
    table[0] = 1 << 14;
}

void curve16_tanh(int16_t *table, int whole_bits)
{
    for (int32_t size = 1; size <= -INT16_MIN; size++) {
        /* One more whole bit doubles the argument. */
        table[size] =
            saturate_i16(4 * (twice_reciprocal(exp_of(-size, whole_bits + 1)) - GUESS_ONE));
        table[CURVE16_ENTRIES - size] = (int16_t)-table[size];
    }
    table[0] = 0;
}
