#include <pthread.h>

#include "kernels/blas.h"
#include "tests/engine/conv_case.h"

static void check_product(const char *a, const char *b, const char *expected)
{
    struct tensor in[] = {test_tensor(a), test_tensor(b)}, want = test_tensor(expected);
    FOR_EACH_FAMILY (family) {
        struct model *model =
            test_model("input a: f32[...]; input b: f32[...]; y = MatMul(a, b); output y",
                       &(struct model_options){.kernels = family});
        test_assert_close(test_run(model, in), &want, 0);
    }
}

TEST(vectors_and_batches_follow_numpy)
{
    check_product("f32[2] = 1 2", "f32[2] = 3 4", "f32[] = 11");
    check_product("f32[2] = 1 2", "f32[2,2,1] = 3 4 5 6", "f32[2,1] = 11 17");
    check_product("f32[2,2] = 1 2 3 4", "f32[2] = 1 10", "f32[2] = 21 43");
    check_product("f32[2,1,1,1] = 1 2", "f32[3,1,1] = 1 10 100",
                  "f32[2,3,1,1] = 1 10 100 2 20 200");
    check_product("f32[1,0]", "f32[0,2]", "f32[1,2] = 0 0");
}

TEST(wide_types_keep_every_bit)
{
    static const char *const cases[][4] = {
        {"i64", "9007199254740993 -1", "1 2", "9007199254740991"},
        {"i32", "2147483647 1", "1 1", "-2147483648"},
        {"f64", "1 1e-12", "1 1", "1.000000000001"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *type = cases[i][0];
        struct tensor in[] = {test_tensor(test_format("%s[2] = %s", type, cases[i][1])),
                              test_tensor(test_format("%s[2] = %s", type, cases[i][2]))};
        struct tensor want = test_tensor(test_format("%s[] = %s", type, cases[i][3]));
        const char *text =
            test_format("input a: %s[2]; input b: %s[2]; y = MatMul(a, b); output y", type, type);
        FOR_EACH_FAMILY (family) {
            struct model *model = test_model(text, &(struct model_options){.kernels = family});
            test_assert_close(test_run(model, in), &want, 0);
        }
    }
}

TEST(a_product_of_many_blocks_is_whole)
{
    enum { M = 130, K = 7, N = 520 };
    struct tensor in[] = {test_tensor("f32[130,7] = random"), test_tensor("f32[7,520] = random")};
    struct tensor want = test_tensor("f32[130,520] = random");
    for (size_t i = 0; i < (size_t)M * N; i++) {
        double sum = 0;
        for (size_t k = 0; k < K; k++)
            sum += test_element(&in[0], i / N * K + k) * test_element(&in[1], k * N + i % N);
        ((float *)want.data)[i] = (float)sum;
    }
    struct model *model =
        test_model("input a: f32[M,K]; input b: f32[K,N]; y = MatMul(a, b); output y", NULL);
    test_assert_close(test_run(model, in), &want, 1e-6);
}

TEST(inner_sizes_must_agree)
{
    ASSERT_MENTIONS(
        test_refusal("input a: f32[N,3]; input b: f32[4,5]; y = MatMul(a, b); output y", NULL),
        "cannot multiply");
}

/* Squares a multiple of the identity, over and over. Returns NULL if a result is wrong. */
static void *square_often(void *factor)
{
    enum { SIDE = 4, ROUNDS = 30000 };
    float x[SIDE][SIDE] = {0}, y[SIDE][SIDE];
    for (int i = 0; i < SIDE; i++)
        x[i][i] = *(float *)factor;
    struct matrix_product product = {DTYPE_F32, SIDE, SIDE, SIDE, x, x, y, SIDE, SIDE, SIDE, false};
    for (int round = 0; round < ROUNDS; round++) {
        multiply_blas(&product);
        for (int i = 0; i < SIDE; i++)
            if (y[i][i] != x[i][i] * x[i][i])
                return NULL;
    }
    return factor;
}

/* "scripts/test-kernels neon" links OpenBLAS's serial build, which has no lock of its own. */
TEST(threads_may_call_any_build_of_openblas_at_once)
{
    float factors[] = {2, 3, 4, 5};
    pthread_t threads[COUNT_OF(factors)];
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, square_often, &factors[i]), 0);
    size_t n_right = 0;
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        void *outcome;
        pthread_join(threads[i], &outcome);
        n_right += outcome != NULL;
    }
    ck_assert_uint_eq(n_right, COUNT_OF(factors));
}
