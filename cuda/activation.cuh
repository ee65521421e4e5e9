/* cuda/activation.cuh: `struct unary` on the device. NaN in gives NaN out. */
#pragma once
#include <float.h>

#include "cuda/kernel.cuh"
#include "cuda/op.h"

/* Unlike fminf and fmaxf, this keeps NaN. */
DEVICE_FN float clamp_between(float x, float lowest, float highest)
{
    x = x < lowest ? lowest : x;
    return x > highest ? highest : x;
}

/* x times a gate from 0 to 1. A shut gate gives zero even for minus infinity. */
DEVICE_FN float gated(float x, float gate)
{
    return (x < -FLT_MAX ? -FLT_MAX : x) * gate;
}

DEVICE_FN float logistic(float x)
{
    return __fdividef(1.0F, 1.0F + __expf(-x));
}

/* The kinds that real layers end in. They are short enough to be part of any kernel. */
inline bool is_common_activation(enum unary_kind kind)
{
    return kind == UNARY_NONE || kind == UNARY_CLAMP || kind == UNARY_LEAKY_RELU ||
           kind == UNARY_SIGMOID || kind == UNARY_SILU || kind == UNARY_HARD_SIGMOID ||
           kind == UNARY_HARD_SWISH || kind == UNARY_GELU || kind == UNARY_GELU_TANH;
}

template <int N, class Function> DEVICE_FN void replace_each(float (&values)[N], Function function)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        values[i] = function(values[i]);
}

/* For the common kinds; any other changes nothing. */
template <int N> DEVICE_FN void activate_all(const unary &function, float (&values)[N])
{
    const float alpha = function.alpha, beta = function.beta;
    constexpr float GELU_SLOPE = (float)(2 * M_2_SQRTPI * M_SQRT1_2);
    switch (function.kind) {
    case UNARY_CLAMP:
        return replace_each(values, [=](float x) { return clamp_between(x, alpha, beta); });
    case UNARY_LEAKY_RELU:
        return replace_each(values, [=](float x) { return x < 0 ? alpha * x : x; });
    case UNARY_SIGMOID:
        return replace_each(values, [](float x) { return logistic(x); });
    case UNARY_SILU:
        return replace_each(values, [](float x) { return gated(x, logistic(x)); });
    case UNARY_HARD_SIGMOID:
        return replace_each(values, [=](float x) { return clamp_between(alpha * x + beta, 0, 1); });
    case UNARY_HARD_SWISH:
        return replace_each(
            values, [=](float x) { return gated(x, clamp_between(alpha * x + beta, 0, 1)); });
    case UNARY_GELU:
        return replace_each(
            values, [](float x) { return gated(x, 0.5F + 0.5F * erff(x * (float)M_SQRT1_2)); });
    case UNARY_GELU_TANH: /* (1 + tanh(u)) / 2 is logistic(2 * u) */
        return replace_each(values, [=](float x) {
            return gated(x, logistic(GELU_SLOPE * x * (1 + 0.044715F * x * x)));
        });
    default:
        return;
    }
}

DEVICE_FN float activate(const unary &function, float x)
{
    float values[1] = {x};
    activate_all(function, values);
    return values[0];
}

/* For every kind that takes floats. */
DEVICE_FN float unary_apply(const unary &function, float x)
{
    const float alpha = function.alpha, beta = function.beta;
    // clang-format off
    switch (function.kind) {
    case UNARY_ELU:         return beta * (x < 0 ? alpha * expm1f(x) : x);
    case UNARY_TANH:        return tanhf(x);
    case UNARY_SOFTPLUS:    return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
    case UNARY_SOFTSIGN:    return isinf(x) ? copysignf(1, x) : x / (1 + fabsf(x));
    case UNARY_AFFINE:      return fmaf(x, alpha, beta);
    case UNARY_SCALED_TANH: return alpha * tanhf(beta * x);
    case UNARY_THRESHOLD:   return x <= alpha ? 0 : x;
    case UNARY_ERF:         return erff(x);
    case UNARY_EXP:         return expf(x);
    case UNARY_LOG:         return logf(x);
    case UNARY_SQRT:        return sqrtf(x);
    case UNARY_RECIPROCAL:  return 1 / x;
    case UNARY_SIN:         return sinf(x);
    case UNARY_COS:         return cosf(x);
    case UNARY_TAN:         return tanf(x);
    case UNARY_ASIN:        return asinf(x);
    case UNARY_ACOS:        return acosf(x);
    case UNARY_ATAN:        return atanf(x);
    case UNARY_SINH:        return sinhf(x);
    case UNARY_COSH:        return coshf(x);
    case UNARY_ASINH:       return asinhf(x);
    case UNARY_ACOSH:       return acoshf(x);
    case UNARY_ATANH:       return atanhf(x);
    case UNARY_NEG:         return -x;
    case UNARY_ABS:         return fabsf(x);
    case UNARY_SIGN:        return fabsf(x) > 0 ? copysignf(1, x) : x;
    case UNARY_FLOOR:       return floorf(x);
    case UNARY_CEIL:        return ceilf(x);
    case UNARY_ROUND:       return rintf(x);
    default:                return activate(function, x);
    }
    // clang-format on
}
