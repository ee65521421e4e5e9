/* kernels/vec_math.h: elementary functions of vectors, good to a few units in the last place.
 * All of them keep NaN, and give the function's limit at an infinity. */
#pragma once
#include <float.h>

#include "kernels/elementwise.h"
#include "kernels/vec.h"

VEC_INLINE vi32 vf32_is_nan(vf32 x)
{
    return x != x; /* NOLINT(misc-redundant-expression): only NaN differs from itself */
}

/* Unlike vf32_max and vf32_min, these give NaN where either is NaN. */
VEC_INLINE vf32 vf32_max_or_nan(vf32 a, vf32 b)
{
    return (vf32)((vi32)vf32_max(b, a) | vf32_is_nan(b));
}

VEC_INLINE vf32 vf32_min_or_nan(vf32 a, vf32 b)
{
    return (vf32)((vi32)vf32_min(b, a) | vf32_is_nan(b));
}

VEC_INLINE vf32 vf32_abs(vf32 x)
{
    return (vf32)((vi32)x & INT32_MAX);
}

VEC_INLINE vf32 vf32_copy_sign(vf32 magnitude, vf32 sign)
{
    return (vf32)((vi32)vf32_abs(magnitude) | ((vi32)sign & INT32_MIN));
}

VEC_INLINE vf32 vf32_floor(vf32 x)
{
    vf32 nearest = vf32_round(x);
    return vf32_select(nearest > x, nearest - 1, nearest);
}

/* The coefficients run from the highest power down. */
VEC_INLINE vf32 vf32_polynomial(vf32 x, const float *coefficients, int count)
{
    vf32 sum = vf32_splat(coefficients[0]);
    VEC_UNROLL
    for (int i = 1; i < count; i++)
        sum = vf32_fma(sum, x, vf32_splat(coefficients[i]));
    return sum;
}
#define VF32_POLYNOMIAL(x, ...)                      \
    vf32_polynomial(x, (const float[]){__VA_ARGS__}, \
                    sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

/* exp(x) = 2 * half_scale * (1 + excess). Halving keeps the scale finite wherever exp(x) is, and
 * makes it zero where exp(x) is near the subnormals, which would cost a hundred cycles each. */
struct exp_parts {
    vf32 half_scale, excess;
};

VEC_INLINE struct exp_parts vf32_exp_parts(vf32 x)
{
    /* Adding this rounds to a whole number n, and leaves the exponent field of 2^(n-1) lowest. */
    const float shifter = 0x1.8p23F + 126;
    const float ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
    x = vf32_clamp(x, vf32_splat(-87.4F), vf32_splat(89));
    vf32 shifted = vf32_fma(x, vf32_splat((float)M_LOG2E), vf32_splat(shifter));
    vf32 n = shifted - shifter;
    vf32 r = vf32_fma(n, vf32_splat(-ln2_low), vf32_fma(n, vf32_splat(-ln2_high), x));
    /* A minimax fit of (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2. */
    vf32 curve = VF32_POLYNOMIAL(r, 0.00138825225F, 0.00836656056F, 0.0416672006F, 0.166665435F,
                                 0.49999997F);
    return (struct exp_parts){(vf32)((vu32)shifted << 23), vf32_fma(r * r, curve, r)};
}

VEC_INLINE vf32 vf32_exp(vf32 x)
{
    struct exp_parts parts = vf32_exp_parts(x);
    return vf32_fma(parts.excess, vf32_splat(2), vf32_splat(2)) * parts.half_scale;
}

/* exp(x) - 1, for x below 88. */
VEC_INLINE vf32 vf32_expm1(vf32 x)
{
    struct exp_parts parts = vf32_exp_parts(vf32_max(vf32_splat(-20), x));
    vf32 scale = parts.half_scale + parts.half_scale;
    return vf32_fma(scale, parts.excess, scale - 1);
}

VEC_INLINE vf32 vf32_log(vf32 x)
{
    /* x = m * 2^n, with m within a factor of sqrt(2) of 1. Subnormals are scaled up first. */
    vi32 is_tiny = x < FLT_MIN;
    vu32 bits = (vu32)vf32_select(is_tiny, x * 0x1p23F, x);
    vi32 n = (vi32)(bits - (vu32)vf32_splat((float)M_SQRT1_2)) >> 23;
    vf32 f = (vf32)(bits - ((vu32)n << 23)) - 1;
    /* log(1 + f) = 2 * atanh(s) = f - s * (f - rest of the series). */
    vf32 s = f / (f + 2), square = s * s;
    vf32 rest = square * VF32_POLYNOMIAL(square, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3);
    vf32 y = vf32_fma(vf32_from_i32(n - (is_tiny & 23)), vf32_splat((float)M_LN2),
                      vf32_fma(s, rest - f, f));
    vf32 edge = vf32_select(x == 0, vf32_splat(-INFINITY), vf32_select(x < 0, vf32_splat(NAN), x));
    return vf32_select((x > 0) & (x < INFINITY), y, edge);
}

VEC_INLINE vf32 vf32_tanh(vf32 x)
{
    vf32 less_one = vf32_expm1(-2 * vf32_abs(x));
    return vf32_copy_sign(less_one / (less_one + 2), x);
}

/* log(erfc(x)) for x >= 0: a minimax fit, weighted for erf, up to where erf(x) rounds to 1. */
VEC_INLINE vf32 vf32_log_erfc(vf32 x)
{
    return x * VF32_POLYNOMIAL(vf32_min(vf32_splat(4), x), -3.05345857e-05F, 0.000315357378F,
                               -0.00109157071F, -0.000391644775F, 0.019427564F, -0.10284169F,
                               -0.636614025F, -1.12837923F);
}

VEC_INLINE vf32 vf32_erf(vf32 x)
{
    return vf32_copy_sign(vf32_expm1(vf32_log_erfc(vf32_abs(x))), x);
}

/* For a factor that meets a zero at minus infinity, where the product would be NaN. */
VEC_INLINE vf32 vf32_finite_below(vf32 x)
{
    return vf32_max(vf32_splat(-FLT_MAX), x);
}

VEC_INLINE vf32 vf32_hard_sigmoid(vf32 x, vf32 alpha, vf32 beta)
{
    return vf32_clamp(vf32_fma(x, alpha, beta), vf32_splat(0), vf32_splat(1));
}

VEC_INLINE vf32 vf32_hard_swish(vf32 x, vf32 alpha, vf32 beta)
{
    return vf32_finite_below(x) * vf32_hard_sigmoid(x, alpha, beta);
}

/* How a layer ends while its sums are in registers: in a hard swish, or else within bounds. */
VEC_INLINE void vf32_activate_all(vf32 *sums, size_t count, float lowest, float highest,
                                  const struct unary *function)
{
    if (function->kind == UNARY_HARD_SWISH) {
        VEC_UNROLL
        for (size_t i = 0; i < count; i++)
            sums[i] =
                vf32_hard_swish(sums[i], vf32_splat(function->alpha), vf32_splat(function->beta));
        return;
    }
    if (lowest > -INFINITY) {
        VEC_UNROLL
        for (size_t i = 0; i < count; i++)
            sums[i] = vf32_max(vf32_splat(lowest), sums[i]);
    }
    if (highest < INFINITY) {
        VEC_UNROLL
        for (size_t i = 0; i < count; i++)
            sums[i] = vf32_min(vf32_splat(highest), sums[i]);
    }
}

/* x * sigmoid(gate) */
VEC_INLINE vf32 vf32_gated(vf32 x, vf32 gate)
{
    struct exp_parts parts = vf32_exp_parts(-gate);
    vf32 doubled = vf32_fma(parts.excess, vf32_splat(2), vf32_splat(2));
    return vf32_finite_below(x) / vf32_fma(doubled, parts.half_scale, vf32_splat(1));
}

VEC_INLINE vf32 vf32_gelu(vf32 x)
{
    vf32 tail = 0.5F * vf32_exp(vf32_log_erfc(vf32_abs(x) * (float)M_SQRT1_2));
    return vf32_finite_below(x) * vf32_select(x < 0, tail, 1 - tail);
}

VEC_INLINE vf32 vf32_softplus(vf32 x)
{
    /* log(1 + u) = 2 * atanh(s), whose series is short, as s is at most a third. The bound keeps
     * the square clear of the subnormals. */
    vf32 u = vf32_exp(-vf32_abs(x)), s = u / (u + 2), bounded = vf32_max(vf32_splat(1e-9F), s);
    vf32 series = VF32_POLYNOMIAL(bounded * bounded, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7,
                                  2.0F / 5, 2.0F / 3, 2);
    return vf32_fma(s, series, vf32_max(vf32_splat(0), x));
}
