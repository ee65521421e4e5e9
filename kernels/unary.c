/* Functions of one float. */
#include "kernels/fill.h"
#include "kernels/vec_math.h"

VEC_INLINE vf32 each_lane(float (*function)(float), vf32 x)
{
    for (int lane = 0; lane < VEC_LANES; lane++)
        x[lane] = function(x[lane]);
    return x;
}

VEC_INLINE vf32 apply(enum unary_kind kind, vf32 x, vf32 alpha, vf32 beta)
{
    const float gelu_slope = (float)(2 * M_2_SQRTPI * M_SQRT1_2);
    switch (kind) {
    case UNARY_CLAMP:
        return vf32_clamp(x, alpha, beta);
    case UNARY_LEAKY_RELU:
        return vf32_select(x < 0, alpha * x, x);
    case UNARY_ELU:
        return beta * vf32_select(x < 0, alpha * vf32_expm1(x), x);
    case UNARY_SIGMOID:
        return 1 / (1 + vf32_exp(-x));
    case UNARY_SILU:
        return vf32_gated(x, x);
    case UNARY_HARD_SIGMOID:
        return vf32_hard_sigmoid(x, alpha, beta);
    case UNARY_HARD_SWISH:
        return vf32_hard_swish(x, alpha, beta);
    case UNARY_TANH:
        return vf32_tanh(x);
    case UNARY_GELU:
        return vf32_gelu(x);
    case UNARY_GELU_TANH: /* (1 + tanh(u)) / 2 is sigmoid(2 * u) */
        return vf32_gated(x, x * VF32_POLYNOMIAL(x * x, 0.044715F * gelu_slope, gelu_slope));
    case UNARY_SOFTPLUS:
        return vf32_softplus(x);
    case UNARY_SOFTSIGN: /* the bounds give an infinity its limit */
        x = vf32_clamp(x, vf32_splat(-FLT_MAX), vf32_splat(FLT_MAX));
        return x / (1 + vf32_abs(x));
    case UNARY_AFFINE:
        return vf32_fma(x, alpha, beta);
    case UNARY_SCALED_TANH:
        return alpha * vf32_tanh(beta * x);
    case UNARY_THRESHOLD:
        return vf32_select(x <= alpha, vf32_splat(0), x);
    case UNARY_ERF:
        return vf32_erf(x);
    case UNARY_EXP:
        return vf32_exp(x);
    case UNARY_LOG:
        return vf32_log(x);
    case UNARY_SQRT:
        return vf32_sqrt(x);
    case UNARY_RECIPROCAL:
        return 1 / x;
    case UNARY_SIN:
        return each_lane(sinf, x);
    case UNARY_COS:
        return each_lane(cosf, x);
    case UNARY_TAN:
        return each_lane(tanf, x);
    case UNARY_ASIN:
        return each_lane(asinf, x);
    case UNARY_ACOS:
        return each_lane(acosf, x);
    case UNARY_ATAN:
        return each_lane(atanf, x);
    case UNARY_SINH:
        return each_lane(sinhf, x);
    case UNARY_COSH:
        return each_lane(coshf, x);
    case UNARY_ASINH:
        return each_lane(asinhf, x);
    case UNARY_ACOSH:
        return each_lane(acoshf, x);
    case UNARY_ATANH:
        return each_lane(atanhf, x);
    case UNARY_NEG:
        return -x;
    case UNARY_ABS:
        return vf32_abs(x);
    case UNARY_SIGN:
        return vf32_select(vf32_abs(x) > 0, vf32_copy_sign(vf32_splat(1), x), x);
    case UNARY_FLOOR:
        return vf32_floor(x);
    case UNARY_CEIL:
        return -vf32_floor(-x);
    case UNARY_ROUND:
        return vf32_round(x);
    default:
        return x;
    }
}

VEC_INLINE void map(enum unary_kind kind, float *y, const float *x, size_t n,
                    const struct unary *function)
{
    vf32 alpha = vf32_splat(function->alpha), beta = vf32_splat(function->beta);
    for (; n >= VEC_LANES; n -= VEC_LANES, x += VEC_LANES, y += VEC_LANES)
        vf32_store(y, apply(kind, vf32_load(x), alpha, beta));
    if (n)
        vf32_store_first(y, n, apply(kind, vf32_load_first(x, n), alpha, beta));
}

#define FLOAT_KINDS(X)    \
    X(UNARY_NONE)         \
    X(UNARY_CLAMP)        \
    X(UNARY_LEAKY_RELU)   \
    X(UNARY_ELU)          \
    X(UNARY_SIGMOID)      \
    X(UNARY_SILU)         \
    X(UNARY_HARD_SIGMOID) \
    X(UNARY_HARD_SWISH)   \
    X(UNARY_TANH)         \
    X(UNARY_GELU)         \
    X(UNARY_GELU_TANH)    \
    X(UNARY_SOFTPLUS)     \
    X(UNARY_SOFTSIGN)     \
    X(UNARY_AFFINE)       \
    X(UNARY_SCALED_TANH)  \
    X(UNARY_THRESHOLD)    \
    X(UNARY_ERF)          \
    X(UNARY_EXP)          \
    X(UNARY_LOG)          \
    X(UNARY_SQRT)         \
    X(UNARY_RECIPROCAL)   \
    X(UNARY_SIN)          \
    X(UNARY_COS)          \
    X(UNARY_TAN)          \
    X(UNARY_ASIN)         \
    X(UNARY_ACOS)         \
    X(UNARY_ATAN)         \
    X(UNARY_SINH)         \
    X(UNARY_COSH)         \
    X(UNARY_ASINH)        \
    X(UNARY_ACOSH)        \
    X(UNARY_ATANH)        \
    X(UNARY_NEG)          \
    X(UNARY_ABS)          \
    X(UNARY_SIGN)         \
    X(UNARY_FLOOR)        \
    X(UNARY_CEIL)         \
    X(UNARY_ROUND)

/* A function for each kind, so that a cheap kind does not pay for a dear one's stack frame. */
#define DEFINE_MAP(kind)                                                                     \
    static void map_##kind(float *y, const float *x, size_t n, const struct unary *function) \
    {                                                                                        \
        map(kind, y, x, n, function);                                                        \
    }
FLOAT_KINDS(DEFINE_MAP)

static void unary_f32(float *y, const float *x, size_t n, const struct unary *function)
{
#define MAP_ENTRY(kind) [kind] = map_##kind,
    static __typeof__(unary_f32) *const maps[UNARY_KIND_COUNT] = {FLOAT_KINDS(MAP_ENTRY)};
    maps[function->kind](y, x, n, function);
}

void ISA(unary_fill)(struct kernels *kernels)
{
    kernels->elementwise.unary_f32 = unary_f32;
}
