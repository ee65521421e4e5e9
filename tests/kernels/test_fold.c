#include <math.h>

#include "tests/kernels/harness.h"

static double fold_reference(enum fold_kind kind, const float *x, size_t n, size_t stride)
{
    double totals[] = {
        [FOLD_SUM] = 0, [FOLD_MAX] = -INFINITY, [FOLD_MIN] = INFINITY, [FOLD_PRODUCT] = 1};
    for (size_t i = 0; i < n; i++) {
        double number = x[i * stride];
        if (isnan(number))
            return NAN;
        totals[FOLD_SUM] += number;
        totals[FOLD_MAX] = fmax(totals[FOLD_MAX], number);
        totals[FOLD_MIN] = fmin(totals[FOLD_MIN], number);
        totals[FOLD_PRODUCT] *= number;
    }
    return totals[kind];
}

/* Near 1 or near -1, so that sums don't cancel and products stay in range. */
static float *random_terms(size_t count, int specials_period)
{
    float *x = guarded_floats(count, 0.1F), centre = test_random() % 2 ? 1 : -1;
    for (size_t i = 0; i < count; i++)
        x[i] += centre;
    sprinkle_specials(x, count, specials_period);
    return x;
}

static void check_fold(float got, enum fold_kind kind, const float *x, size_t n, size_t stride)
{
    double want = fold_reference(kind, x, n, stride);
    EXPECT(is_close(got, want, kind == FOLD_MAX || kind == FOLD_MIN ? 0 : 1e-5, 0),
           "fold %d of %zu numbers is %.9g, not %.9g", kind, n, got, want);
}

TEST_ROUNDS(rows_and_columns_fold_with_every_tail, N_VECTOR_FAMILIES)
{
    const struct fold_kernels *kernels = &family_for_round(round)->fold;
    for (size_t width = 0; width <= 9 * MAX_LANES; width++) {
        size_t height = width % 7 ? width % 7 - 1 : 300;
        const float *row = random_terms(width, 150), *x = random_terms(height * width, 500);
        float *y = guarded_floats(width, 1);
        for (enum fold_kind kind = FOLD_SUM; kind <= FOLD_PRODUCT; kind++) {
            check_fold(kernels->row(row, width, kind), kind, row, width, 1);
            kernels->columns(y, x, height, width, width, kind);
            for (size_t c = 0; c < width; c++)
                check_fold(y[c], kind, x + c, height, width);
        }
    }
}

TEST_ROUNDS(a_long_sum_keeps_its_precision, N_VECTOR_FAMILIES)
{
    enum { N = 1 << 19 };
    const struct fold_kernels *kernels = &family_for_round(round)->fold;
    float *x = guarded_floats(N, 0), column;
    for (size_t i = 0; i < N; i++)
        x[i] = 0.1F; /* one running total ends half a per cent off */
    kernels->columns(&column, x, N, 1, 1, FOLD_SUM);
    ck_assert_float_eq_tol(column / N, 0.1F, 5e-6F);
    ck_assert_float_eq_tol(kernels->row(x, N, FOLD_SUM) / N, 0.1F, 5e-6F);
}

static void check_softmax(const float *y, const float *x, size_t n, size_t stride, bool is_log)
{
    double highest = fold_reference(FOLD_MAX, x, n, stride), sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += exp(x[i * stride] - highest);
    for (size_t i = 0; i < n; i++) {
        double want = x[i * stride] - highest - log(sum);
        EXPECT(is_log ? is_close(y[i * stride], want, 1e-6, 1e-6)
                      : is_close(y[i * stride], exp(want), 3e-6, 0),
               "element %zu of %zu is %.9g; its logarithm should be %.9g", i, n, y[i * stride],
               want);
    }
}

TEST_ROUNDS(powers_times_their_factor_are_the_softmax, 3 * N_VECTOR_FAMILIES)
{
    enum { ROWS = 4 };
    const struct fold_kernels *kernels = &family_for_round(round)->fold;
    for (size_t n = 1; n <= 3 * MAX_LANES + 1; n++) {
        size_t stride = round / N_VECTOR_FAMILIES == 2 ? n : 0;
        float *x = guarded_floats(ROWS * n, 5), *sums = guarded_floats(ROWS * n, 0), factors[ROWS];
        const float *bias =
            round < N_VECTOR_FAMILIES ? NULL : guarded_floats(stride * (ROWS - 1) + n, 5);
        x[n / 2] = NAN;
        for (size_t i = 0; i < ROWS * n; i++) {
            x[i] = i / n == 1 ? -INFINITY : x[i] - 200;
            sums[i] = x[i] + (bias ? bias[i / n * stride + i % n] : 0);
        }
        kernels->exponentiate_rows(x, ROWS, n, bias, stride, factors);
        ck_assert(isnan(factors[0]) && isnan(factors[1]));
        for (size_t i = 0; i < ROWS * n; i++)
            x[i] *= factors[i / n];
        for (size_t row = 2; row < ROWS; row++)
            check_softmax(x + row * n, sums + row * n, n, 1, false);
    }
}

TEST_ROUNDS(softmax_agrees_with_libm_far_from_zero, 2 * N_VECTOR_FAMILIES)
{
    const struct fold_kernels *kernels = &family_for_round(round)->fold;
    bool is_log = round >= N_VECTOR_FAMILIES;
    for (size_t width = 1; width <= 5 * MAX_LANES + 1; width++) {
        size_t height = width % 9 ? width % 9 : 300, count = height * width;
        float *x = guarded_floats(count, 10), *y = guarded_floats(count, 1);
        for (size_t i = 0; i < count; i++)
            x[i] += width % 2 ? 1000 : -1000;
        for (size_t i = 3; i < count; i += 11)
            x[i] = -INFINITY; /* a mask */
        if (count > 1 && width % 5 == 0)
            x[1] = width % 2 ? NAN : INFINITY;

        kernels->softmax_columns(y, x, height, width, width, is_log);
        for (size_t c = 0; c < width; c++)
            check_softmax(y + c, x + c, height, width, is_log);
        memcpy(y, x, count * sizeof *y);
        kernels->softmax_row(y + count - width, y + count - width, width, is_log);
        check_softmax(y + count - width, x + count - width, width, 1, is_log);
        kernels->softmax_row(y, x, count, is_log);
        check_softmax(y, x, count, 1, is_log);
    }
}
