#include "kernels/wide.h"

#include "base/half.h"
#include "base/macros.h"

#define INTEGER_TYPES(X)                        \
    X(DTYPE_U8, uint8_t, 0, UINT8_MAX)          \
    X(DTYPE_U16, uint16_t, 0, UINT16_MAX)       \
    X(DTYPE_U32, uint32_t, 0, UINT32_MAX)       \
    X(DTYPE_U64, uint64_t, 0, UINT64_MAX)       \
    X(DTYPE_I8, int8_t, INT8_MIN, INT8_MAX)     \
    X(DTYPE_I16, int16_t, INT16_MIN, INT16_MAX) \
    X(DTYPE_I32, int32_t, INT32_MIN, INT32_MAX) \
    X(DTYPE_I64, int64_t, INT64_MIN, INT64_MAX)

#define LOAD_CASE(dtype, type, field, convert)                       \
    case dtype:                                                      \
        for (size_t i = 0; i < n; i++)                               \
            to[i].field = convert(((const type *)from)[i * stride]); \
        break;
#define LOAD_INTEGER_CASE(dtype, type, lowest, highest) LOAD_CASE(dtype, type, i, (int64_t))

void wide_load(union wide *to, const void *from, enum dtype dtype, size_t stride, size_t n)
{
    switch (dtype) {
        INTEGER_TYPES(LOAD_INTEGER_CASE)
        LOAD_CASE(DTYPE_BOOL, uint8_t, i, (bool))
        LOAD_CASE(DTYPE_F16, uint16_t, f, half_to_float)
        LOAD_CASE(DTYPE_BF16, uint16_t, f, bfloat_to_float)
        LOAD_CASE(DTYPE_F32, float, f, (double))
        LOAD_CASE(DTYPE_F64, double, f, (double))
    default:
        break;
    }
}

#define SATURATE(x, type, lowest, highest) \
    ((x) >= (double)(highest)  ? (highest) \
     : (x) <= (double)(lowest) ? (lowest)  \
     : isnan(x)                ? 0         \
                               : (type)(x))
/* Each arm converts by itself, so that an integer is rounded once. */
#define CONVERT(x, type) (is_float ? (type)(x).f : source == DTYPE_U64 ? (type)(x).u : (type)(x).i)

#define STORE_CASE(dtype, type, element) \
    case dtype:                          \
        for (size_t i = 0; i < n; i++)   \
            ((type *)to)[i] = (element); \
        break;
#define STORE_INTEGER_CASE(dtype, type, lowest, highest) \
    STORE_CASE(dtype, type,                              \
               is_float ? (type)SATURATE(from[i].f, type, lowest, highest) : (type)from[i].u)

void wide_store(void *to, enum dtype dtype, const union wide *from, enum dtype source, size_t n)
{
    bool is_float = dtype_is_float(source);
    switch (dtype) {
        INTEGER_TYPES(STORE_INTEGER_CASE)
        STORE_CASE(DTYPE_BOOL, uint8_t, is_float ? from[i].f != 0 : from[i].u != 0)
        STORE_CASE(DTYPE_F16, uint16_t, half_from_double(CONVERT(from[i], double)))
        STORE_CASE(DTYPE_BF16, uint16_t, bfloat_from_double(CONVERT(from[i], double)))
        STORE_CASE(DTYPE_F32, float, CONVERT(from[i], float))
        STORE_CASE(DTYPE_F64, double, CONVERT(from[i], double))
    default:
        break;
    }
}

static inline bool is_less(union wide a, union wide b, bool is_signed)
{
    return is_signed ? a.i < b.i : a.u < b.u;
}

union wide wide_saturate(float bound, enum dtype dtype)
{
#define BOUND_CASE(dtype, type, lowest, highest) \
    case dtype:                                  \
        return (union wide){.i = (int64_t)SATURATE(bound, type, lowest, highest)};
    switch (dtype) {
        INTEGER_TYPES(BOUND_CASE)
    default:
        return (union wide){0};
    }
}

/* x times a gate that vanishes faster than x grows. */
static double gated(double x, double gate)
{
    return x == -INFINITY ? 0 : x * gate;
}

static double clamp(double x, double lowest, double highest)
{
    x = x < lowest ? lowest : x;
    return x > highest ? highest : x;
}

static double float_function(const struct unary *function, double x)
{
    static double (*const from_libm[UNARY_KIND_COUNT])(double) = {
        [UNARY_TANH] = tanh,   [UNARY_ERF] = erf,     [UNARY_EXP] = exp,     [UNARY_LOG] = log,
        [UNARY_SQRT] = sqrt,   [UNARY_SIN] = sin,     [UNARY_COS] = cos,     [UNARY_TAN] = tan,
        [UNARY_ASIN] = asin,   [UNARY_ACOS] = acos,   [UNARY_ATAN] = atan,   [UNARY_SINH] = sinh,
        [UNARY_COSH] = cosh,   [UNARY_ASINH] = asinh, [UNARY_ACOSH] = acosh, [UNARY_ATANH] = atanh,
        [UNARY_FLOOR] = floor, [UNARY_CEIL] = ceil,   [UNARY_ABS] = fabs,    [UNARY_ROUND] = rint,
    };
    double alpha = function->alpha, beta = function->beta;
    switch (function->kind) {
    case UNARY_CLAMP:
        return clamp(x, alpha, beta);
    case UNARY_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case UNARY_ELU:
        return beta * (x < 0 ? alpha * expm1(x) : x);
    case UNARY_SIGMOID:
        return 1 / (1 + exp(-x));
    case UNARY_SILU:
        return gated(x, 1 / (1 + exp(-x)));
    case UNARY_HARD_SIGMOID:
        return clamp(alpha * x + beta, 0, 1);
    case UNARY_HARD_SWISH:
        return gated(x, clamp(alpha * x + beta, 0, 1));
    case UNARY_GELU:
        return gated(x, erfc(-x * M_SQRT1_2) / 2);
    case UNARY_GELU_TANH:
        return gated(x, (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x))) / 2);
    case UNARY_SOFTPLUS:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    case UNARY_SOFTSIGN:
        return isinf(x) ? copysign(1, x) : x / (1 + fabs(x));
    case UNARY_AFFINE:
        return alpha * x + beta;
    case UNARY_SCALED_TANH:
        return alpha * tanh(beta * x);
    case UNARY_THRESHOLD:
        return x <= alpha ? 0 : x;
    case UNARY_RECIPROCAL:
        return 1 / x;
    case UNARY_NEG:
        return -x;
    case UNARY_SIGN:
        return fabs(x) > 0 ? copysign(1, x) : x;
    default:
        return from_libm[function->kind] ? from_libm[function->kind](x) : x;
    }
}

void wide_unary(union wide *x, size_t n, enum dtype dtype, const struct unary *function)
{
    if (dtype_is_float(dtype)) {
        for (size_t i = 0; i < n; i++)
            x[i].f = float_function(function, x[i].f);
        return;
    }
    bool is_signed = dtype != DTYPE_U64;
    union wide lowest = wide_saturate(function->alpha, dtype);
    union wide highest = wide_saturate(function->beta, dtype);
    for (size_t i = 0; i < n; i++) {
        bool is_negative = is_signed && x[i].i < 0;
        switch (function->kind) {
        case UNARY_CLAMP:
            x[i] = is_less(x[i], lowest, is_signed) ? lowest : x[i];
            x[i] = is_less(highest, x[i], is_signed) ? highest : x[i];
            break;
        case UNARY_ABS:
            x[i].u = is_negative ? -x[i].u : x[i].u;
            break;
        case UNARY_NEG:
            x[i].u = -x[i].u;
            break;
        case UNARY_SIGN:
            x[i].i = is_negative ? -1 : x[i].u != 0;
            break;
        case UNARY_NOT:
            x[i].u = !x[i].u;
            break;
        default:
            return;
        }
    }
}

static uint64_t integer_power(union wide base, union wide exponent, bool is_signed)
{
    /* The inverse of anything but 1 and -1 truncates to 0. */
    if (is_signed && exponent.i < 0 && base.i != 1 && base.i != -1)
        return 0;
    uint64_t result = 1;
    for (; exponent.u; exponent.u >>= 1, base.u *= base.u)
        result *= exponent.u & 1 ? base.u : 1;
    return result;
}

static uint64_t integer_division(enum binary_kind kind, union wide a, union wide b, bool is_signed)
{
    if (b.u == 0)
        return 0;
    if (!is_signed)
        return kind == BINARY_DIV ? a.u / b.u : a.u % b.u;
    if (b.i == -1) /* the one divisor that can overflow */
        return kind == BINARY_DIV ? -a.u : 0;
    if (kind == BINARY_DIV)
        return (uint64_t)(a.i / b.i);
    int64_t rest = a.i % b.i;
    return (uint64_t)(kind == BINARY_MOD && rest && (rest < 0) != (b.i < 0) ? rest + b.i : rest);
}

static inline uint64_t integer_result(enum binary_kind kind, union wide a, union wide b,
                                      bool is_signed)
{
    switch (kind) {
    case BINARY_ADD:
        return a.u + b.u;
    case BINARY_SUB:
        return a.u - b.u;
    case BINARY_MUL:
        return a.u * b.u;
    case BINARY_MIN:
        return is_less(a, b, is_signed) ? a.u : b.u;
    case BINARY_MAX:
        return is_less(a, b, is_signed) ? b.u : a.u;
    case BINARY_POW:
        return integer_power(a, b, is_signed);
    case BINARY_PRELU:
        return is_signed && a.i < 0 ? a.u * b.u : a.u;
    case BINARY_EQUAL:
        return a.u == b.u;
    case BINARY_LESS:
        return is_less(a, b, is_signed);
    case BINARY_LESS_EQUAL:
        return !is_less(b, a, is_signed);
    case BINARY_AND:
        return a.u & b.u;
    case BINARY_OR:
        return a.u | b.u;
    case BINARY_XOR:
        return a.u ^ b.u;
    case BINARY_SHIFT_LEFT:
        return b.u < 64 ? a.u << b.u : 0;
    case BINARY_SHIFT_RIGHT:
        return b.u < 64 ? a.u >> b.u : 0;
    default:
        return integer_division(kind, a, b, is_signed);
    }
}

static double float_mod(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : copysign(rest, b);
}

static inline double float_result(enum binary_kind kind, double a, double b)
{
    switch (kind) {
    case BINARY_ADD:
        return a + b;
    case BINARY_SUB:
        return a - b;
    case BINARY_MUL:
        return a * b;
    case BINARY_DIV:
        return a / b;
    case BINARY_MIN:
        return isnan(a) ? a : MIN(a, b);
    case BINARY_MAX:
        return isnan(a) ? a : MAX(a, b);
    case BINARY_POW:
        return pow(a, b);
    case BINARY_PRELU:
        return a < 0 ? a * b : a;
    case BINARY_MOD:
        return float_mod(a, b);
    case BINARY_REMAINDER:
        return fmod(a, b);
    case BINARY_EQUAL:
        return a == b;
    case BINARY_LESS:
        return a < b;
    default:
        return a <= b;
    }
}

void wide_binary(union wide *a, const union wide *b, size_t n, enum dtype dtype,
                 enum binary_kind kind)
{
    if (dtype_is_float(dtype))
        for (size_t i = 0; i < n; i++)
            a[i].f = float_result(kind, a[i].f, b[i].f);
    else
        for (size_t i = 0; i < n; i++)
            a[i].u = integer_result(kind, a[i], b[i], dtype != DTYPE_U64);
}
