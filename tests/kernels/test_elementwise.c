#include <float.h>
#include <math.h>

#include "kernels/wide.h"
#include "tests/kernels/harness.h"

static const float alpha = 0.25F, beta = 0.75F;

/* x times a gate that vanishes faster than x grows. */
static double gated(double x, double gate)
{
    return x == -INFINITY ? 0 : x * gate;
}

static double unary_reference(enum unary_kind kind, double x)
{
    double hard_sigmoid = fmin(fmax(alpha * x + beta, 0), 1);
    const double results[UNARY_KIND_COUNT] = {
        [UNARY_NONE] = x,
        [UNARY_CLAMP] = fmin(fmax(x, alpha), beta),
        [UNARY_LEAKY_RELU] = x < 0 ? alpha * x : x,
        [UNARY_ELU] = beta * (x < 0 ? alpha * expm1(x) : x),
        [UNARY_SIGMOID] = 1 / (1 + exp(-x)),
        [UNARY_SILU] = gated(x, 1 / (1 + exp(-x))),
        [UNARY_HARD_SIGMOID] = hard_sigmoid,
        [UNARY_HARD_SWISH] = gated(x, hard_sigmoid),
        [UNARY_TANH] = tanh(x),
        [UNARY_GELU] = gated(x, erfc(-x / sqrt(2)) / 2),
        [UNARY_GELU_TANH] = gated(x, (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2),
        [UNARY_SOFTPLUS] = x > 100 ? x : log1p(exp(x)),
        [UNARY_SOFTSIGN] = isinf(x) ? copysign(1, x) : x / (1 + fabs(x)),
        [UNARY_AFFINE] = alpha * x + beta,
        [UNARY_SCALED_TANH] = alpha * tanh(beta * x),
        [UNARY_THRESHOLD] = x > alpha ? x : 0,
        [UNARY_ERF] = erf(x),
        [UNARY_EXP] = exp(x),
        [UNARY_LOG] = log(x),
        [UNARY_SQRT] = sqrt(x),
        [UNARY_RECIPROCAL] = 1 / x,
        [UNARY_SIN] = sin(x),
        [UNARY_COS] = cos(x),
        [UNARY_TAN] = tan(x),
        [UNARY_ASIN] = asin(x),
        [UNARY_ACOS] = acos(x),
        [UNARY_ATAN] = atan(x),
        [UNARY_SINH] = sinh(x),
        [UNARY_COSH] = cosh(x),
        [UNARY_ASINH] = asinh(x),
        [UNARY_ACOSH] = acosh(x),
        [UNARY_ATANH] = atanh(x),
        [UNARY_NEG] = -x,
        [UNARY_ABS] = fabs(x),
        [UNARY_SIGN] = (x > 0) - (x < 0),
        [UNARY_FLOOR] = floor(x),
        [UNARY_CEIL] = ceil(x),
        [UNARY_ROUND] = rint(x),
    };
    return isnan(x) ? x : (float)results[kind];
}

static void check_unary(const struct kernels *kernels, enum unary_kind kind, const float *x,
                        float *y, size_t n)
{
    /* Most are accurate relative to their result, down to where exp flushes to zero. These
     * are small where their terms are not. */
    bool cancels = kind == UNARY_HARD_SIGMOID || kind == UNARY_HARD_SWISH || kind == UNARY_GELU ||
                   kind == UNARY_GELU_TANH || kind == UNARY_AFFINE;
    kernels->elementwise.unary_f32(y, x, n, &(struct unary){kind, alpha, beta});
    for (size_t i = 0; i < n; i++) {
        double want = unary_reference(kind, x[i]);
        EXPECT(is_close(y[i], want, 5e-7, cancels ? 2e-7 : 1e-35), "%s %s(%.9g) is %.9g, not %.9g",
               kernel_family_name(kernels->family), unary_kind_name(kind), x[i], y[i], want);
    }
}

TEST_ROUNDS(unary_agrees_with_libm_at_every_magnitude, N_VECTOR_FAMILIES)
{
    enum { N = 6000 };
    static const float edges[] = {FLT_MAX, -FLT_MAX, FLT_MIN, 88.72F, 88.73F, -87.3F, -88.8F,
                                  0.5F,    1.5F,     -2.5F,   4,      -4,     8388609};
    float *x = guarded_floats(N, 1), *y = guarded_floats(N, 1);
    for (size_t i = 0; i < N; i++)
        x[i] = ldexpf(x[i], (int)(i % 4 ? test_random_int(-2, 7) : test_random_int(-126, 127)));
    sprinkle_specials(x, N, 50);
    memcpy(x, edges, sizeof edges);
    for (enum unary_kind kind = 0; kind < UNARY_NOT; kind++)
        check_unary(family_for_round(round), kind, x, y, N);
}

TEST(doubles_have_every_unary_function)
{
    static const double points[] = {-INFINITY, -2.5, -0.5, 0, 0.125, 0.5, 1.5, 3, INFINITY, NAN};
    for (enum unary_kind kind = 0; kind < UNARY_NOT; kind++) {
        for (size_t i = 0; i < COUNT_OF(points); i++) {
            union wide y = {.f = points[i]};
            wide_unary(&y, 1, DTYPE_F64, &(struct unary){kind, alpha, beta});
            double want = unary_reference(kind, points[i]); /* rounded to f32 */
            EXPECT(is_close(y.f, want, FLT_EPSILON, 0), "%s(%g) is %.9g, not %.9g",
                   unary_kind_name(kind), points[i], y.f, want);
        }
    }
}

TEST_ROUNDS(unary_gives_the_same_bits_in_any_tail_and_in_place, N_VECTOR_FAMILIES)
{
    enum { N = 3 * MAX_LANES };
    const struct kernels *kernels = family_for_round(round);
    float *x = guarded_floats(N, 5), *whole = guarded_floats(N, 1), *y = guarded_floats(N, 1);
    for (enum unary_kind kind = 0; kind < UNARY_NOT; kind++) {
        struct unary function = {kind, alpha, beta};
        check_unary(kernels, kind, x, whole, N);
        for (size_t skipped = 0; skipped <= N; skipped++) {
            memcpy(y, x, N * sizeof *y);
            kernels->elementwise.unary_f32(y + skipped, y + skipped, N - skipped, &function);
            for (size_t i = 0; i < N; i++)
                EXPECT(is_close(y[i], i < skipped ? x[i] : whole[i], 0, 0),
                       "%s: element %zu of %zu", unary_kind_name(kind), i, N - skipped);
        }
    }
}

/* Bit for bit, except that any NaN will do for another. */
static void expect_elements(const void *got, enum dtype dtype, size_t i, const void *want)
{
    union wide a, b;
    wide_load(&a, (const char *)got + i * dtype_size(dtype), dtype, 1, 1);
    wide_load(&b, want, dtype, 1, 1);
    EXPECT(a.u == b.u || (dtype_is_float(dtype) && isnan(a.f) && isnan(b.f)),
           "%s element %zu is %g or %ld, not %g or %ld", dtype_name(dtype), i, a.f, (long)a.i, b.f,
           (long)b.i);
}

static void expect_cast(const void *y, enum dtype to, const void *x, enum dtype from, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        union wide number, want;
        wide_load(&number, (const char *)x + i * dtype_size(from), from, 1, 1);
        wide_store(&want, to, &number, from, 1);
        expect_elements(y, to, i, &want);
    }
}

static void check_casts(const struct kernels *kernels, enum dtype dtype, size_t n)
{
    static const float edges[] = {0x1p31F,  -0x1p31F,        0x1.fffffep30F, 65519.996F, 65520,
                                  0x1p-25F, 0x1.000002p-25F, 0x1.ffep-15F,   FLT_MAX,    -0.9F};
    void *narrow = guarded_bytes(n * dtype_size(dtype));
    float *floats = guarded_floats(n, 1);
    kernels->elementwise.to_f32(floats, narrow, n, dtype);
    expect_cast(floats, DTYPE_F32, narrow, dtype, n);

    /* Few bits make many ties. */
    for (size_t i = 0; i < n; i++)
        floats[i] = ldexpf((float)test_random_int(-5000, 5000), (int)test_random_int(-40, 22));
    sprinkle_specials(floats, n, 20);
    if (n > COUNT_OF(edges))
        memcpy(floats, edges, sizeof edges);
    kernels->elementwise.from_f32(narrow, floats, n, dtype);
    expect_cast(narrow, dtype, floats, DTYPE_F32, n);
}

TEST_ROUNDS(vector_casts_agree_with_the_plain_ones, N_VECTOR_FAMILIES)
{
    for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
        for (size_t n = 0; cast_is_vectorized(dtype) && n <= 2 * MAX_LANES; n++)
            check_casts(family_for_round(round), dtype, n == 2 * MAX_LANES ? 50000 : n);
}

/* With many equal elements. */
static struct row_operand random_row(enum dtype dtype, size_t n, bool is_splat)
{
    size_t count = is_splat ? 1 : n;
    uint8_t *x = guarded_bytes(count * dtype_size(dtype));
    for (size_t i = 0; i < count; i++)
        if (test_random() % 2)
            memset(x + i * dtype_size(dtype), 0, dtype_size(dtype));
    if (dtype == DTYPE_F32)
        sprinkle_specials((float *)x, count, 5);
    return (struct row_operand){x, is_splat};
}

static const void *row_element(struct row_operand x, enum dtype dtype, size_t i)
{
    return (const char *)x.at + (x.is_splat ? 0 : i * dtype_size(dtype));
}

static void check_rows(const struct kernels *kernels, enum dtype dtype, size_t n, int splats)
{
    struct row_operand a = random_row(dtype, n, splats & 1), b = random_row(dtype, n, splats & 2);
    void *words = guarded_bytes(4 * n), *bytes = guarded_bytes(n);
    for (enum binary_kind kind = 0; kind < BINARY_KIND_COUNT; kind++) {
        binary_row_function *map = kernels->elementwise.binary_row(kind, dtype);
        enum dtype result = binary_compares(kind) ? DTYPE_BOOL : dtype;
        void *y = result == DTYPE_BOOL ? bytes : words;
        EXPECT(map || kind != BINARY_EQUAL, "%s has no kernel", dtype_name(dtype));
        if (map)
            map(y, a, b, n);
        for (size_t i = 0; map && i < n; i++) {
            union wide left, right, want;
            wide_load(&left, row_element(a, dtype, i), dtype, 1, 1);
            wide_load(&right, row_element(b, dtype, i), dtype, 1, 1);
            wide_binary(&left, &right, 1, dtype, kind);
            wide_store(&want, result, &left, dtype, 1);
            expect_elements(y, result, i, &want);
        }
    }
    if (dtype != DTYPE_I32)
        return;
    struct row_operand condition = random_row(DTYPE_BOOL, n, n % 5 == 0);
    kernels->elementwise.choose_32(words, condition, a, b, n);
    for (size_t i = 0; i < n; i++) {
        bool is_set = *(const uint8_t *)row_element(condition, DTYPE_BOOL, i);
        expect_elements(words, dtype, i, row_element(is_set ? a : b, dtype, i));
    }
}

TEST_ROUNDS(comparisons_logic_and_choices_agree_with_the_plain_ones, N_VECTOR_FAMILIES)
{
    static const enum dtype dtypes[] = {DTYPE_F32, DTYPE_I32, DTYPE_BOOL};
    for (size_t n = 1; n <= 2 * MAX_LANES + 1; n++)
        for (int variant = 0; variant < 12; variant++)
            check_rows(family_for_round(round), dtypes[variant / 4], n, variant % 4);
}

static float binary_reference(enum binary_kind kind, float a, float b)
{
    bool has_nan = isnan(a) || isnan(b);
    const float results[] = {
        [BINARY_ADD] = a + b,
        [BINARY_SUB] = a - b,
        [BINARY_MUL] = a * b,
        [BINARY_DIV] = a / b,
        [BINARY_MIN] = has_nan ? NAN : fminf(a, b),
        [BINARY_MAX] = has_nan ? NAN : fmaxf(a, b),
        [BINARY_POW] = powf(a, b),
        [BINARY_PRELU] = a < 0 ? a * b : a,
    };
    return results[kind];
}

/* Dense, one row for all, one number for each row, or one number for all. */
static struct binary_operand random_operand(int layout, size_t rows, size_t columns)
{
    bool repeats_rows = layout & 1, is_splat = layout & 2;
    size_t width = is_splat ? 1 : columns, count = repeats_rows ? width : rows * width;
    float *x = guarded_floats(count, 4);
    for (size_t i = 0; i < count; i++)
        x[i] = test_random() % 2 ? rintf(x[i]) : x[i]; /* ties, squares and cubes */
    sprinkle_specials(x, count, 10);
    return (struct binary_operand){x, repeats_rows ? 0 : width, is_splat};
}

static float operand_at(struct binary_operand operand, size_t row, size_t column)
{
    return operand.at[row * operand.row_stride + (operand.is_splat ? 0 : column)];
}

static void check_binary(const struct kernels *kernels, int layouts, size_t rows, size_t columns)
{
    struct binary_operand a = random_operand(layouts % 4, rows, columns);
    struct binary_operand b = random_operand(layouts / 4, rows, columns);
    float *y = guarded_floats(rows * columns, 1);
    for (enum binary_kind kind = 0; binary_is_vectorized(kind); kind++) {
        kernels->elementwise.binary_f32(y, a, b, rows, columns, kind);
        for (size_t i = 0; i < rows * columns; i++) {
            float left = operand_at(a, i / columns, i % columns);
            float right = operand_at(b, i / columns, i % columns);
            EXPECT(is_close(y[i], binary_reference(kind, left, right),
                            kind == BINARY_POW ? 2 * FLT_EPSILON : 0, 0),
                   "%s(%g, %g) is %g, at %zu of %zu by %zu", binary_kind_name(kind), left, right,
                   y[i], i, rows, columns);
        }
    }
}

TEST_ROUNDS(binary_broadcasts_every_way_with_every_tail, N_VECTOR_FAMILIES)
{
    for (size_t columns = 1; columns <= 2 * MAX_LANES + 1; columns++)
        for (int layouts = 0; layouts < 16; layouts++)
            check_binary(family_for_round(round), layouts, columns % 4 == 3 ? 69 : 2, columns);
}
