/* Which nodes go to the GPU, how they store floats, and that the results stay the CPU's. */
#include "tests/support/gpu.h"

#define DENSE "const w: f32[8,8] = random; const v: f32[8,8] = random; "

static struct placement placement_of(const struct model *model)
{
    return model_placement(model, test_gpu(0));
}

static size_t count_in(const char *text, const char *word)
{
    size_t count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

TEST_ROUNDS(a_network_is_one_partition, 3)
{
    struct model *model = test_gpu_model(
        "input x: f32[N,3,8,8]; const a: f32[8,3,3,3] = random; const b: f32[4,1,1,8] = random\n"
        "const c: f32[4,1,1,8] = random; const d: f32[5,8] = random\n"
        "t = Transpose(x, {0,2,3,1}); h = Conv(t, a) activation=clamp beta=6\n"
        "p = Conv(h, b); q = Conv(h, c); j = Concat(p, q) axis=3; s = Binary(j, h) kind=add\n"
        "m = Reduce(s, {1,2}) kind=mean; f = Flatten(m) axis=1; y = Conv(f, d); output y",
        (enum precision)round);
    ck_assert_uint_eq(placement_of(model).n_partitions, 1);
    ck_assert_uint_eq(placement_of(model).n_cpu_nodes, 0);
    struct tensor x = test_tensor("f32[2,3,8,8] = random");
    test_assert_gpu_agrees(model, &x, round == PRECISION_FP32 ? 1e-5 : 2e-2);
}

TEST_ROUNDS(what_the_gpu_lacks_runs_on_the_cpu_between_partitions, 3)
{
    struct model *model = test_gpu_model(
        "input x: f32[N,2,8]; const m: f32[8,2] = random; " DENSE
        "a = Conv(x, w); s = MatMul(a, m); d = Determinant(s); e = Reshape(d, {-1,1,1})\n"
        "f = Binary(a, e) kind=mul; y = Conv(f, v); output y, d, a",
        (enum precision)round);
    ck_assert_uint_eq(placement_of(model).n_partitions, 2);
    ASSERT_MENTIONS(test_placement_text(model), "cpu        d:");
    struct tensor x = test_tensor("f32[3,2,8] = random");
    test_assert_gpu_agrees(model, &x, round == PRECISION_FP32 ? 1e-4 : 1e-1);
}

TEST(light_nodes_make_no_trip_of_their_own)
{
    struct model *model = test_gpu_model(
        "input x: f32[N,8,8]; " DENSE
        "a = Unary(x) kind=tanh; d = Determinant(a); e = Reshape(d, {-1,1,1})\n"
        "b = Binary(x, e) kind=add; c = Conv(b, w); g = Determinant(c); h = Unary(g) kind=tanh\n"
        "k = Reduce(c, {1,2}) kind=max; l = Reshape(k, {-1}); y = Binary(h, l) kind=add; output y",
        PRECISION_FP32);
    const char *text = test_placement_text(model);
    ck_assert_uint_eq(placement_of(model).n_partitions, 1);
    ASSERT_MENTIONS(text, "cpu        a:");
    ASSERT_MENTIONS(text, "gpu 1      b:");
    ASSERT_MENTIONS(text, "gpu 1      k:");
    ASSERT_MENTIONS(text, "cpu        y:");
    struct tensor x = test_tensor("f32[2,8,8] = random");
    test_assert_gpu_agrees(model, &x, 1e-3);
}

TEST(the_order_of_the_file_does_not_split_a_partition)
{
    struct model *model = test_gpu_model(
        "input x: f32[N,8]; input z: f32[N,1,2,2]; " DENSE
        "a = Conv(x, w); d = Determinant(z); b = Binary(a, d) kind=mul; y = Conv(b, v); output y",
        PRECISION_FP32);
    ck_assert_uint_eq(placement_of(model).n_partitions, 1);
    struct tensor inputs[] = {test_tensor("f32[4,8] = random"),
                              test_tensor("f32[4,1,2,2] = random")};
    test_assert_gpu_agrees(model, inputs, 1e-5);
}

TEST(a_model_that_would_gain_nothing_stays_on_the_cpu)
{
    struct error err = {0};
    OWNED(model) *model = test_try_gpu_model(
        "input x: f32[N,2,2]; a = Unary(x) kind=tanh; y = Determinant(a); output y", PRECISION_FP32,
        &err);
    ASSERT_OK(model, err);
    ck_assert_int_eq(placement_of(model).refusal->code, ERROR_UNSUPPORTED);
    ASSERT_MENTIONS(placement_of(model).refusal->message, "node y (Determinant)");

    bool used_gpu = true;
    struct tensor x = test_tensor("f32[1,2,2] = random");
    const struct tensor *got = test_try_gpu_run(model, &x, 0, &used_gpu, &err);
    ASSERT_OK(got, err);
    ck_assert(!used_gpu);
    test_assert_close(got, test_run(model, &x), 0);
}

TEST_ROUNDS(sizes_views_and_slices_of_constants_reach_the_gpu, 3)
{
    struct model *model = test_gpu_model(
        "input x: f32[N,L,8]; const places: f32[1,40,8] = random; " DENSE
        "a = Conv(x, w); s = Shape(a); l = Slice(s, {1}, {2}); e = Binary(l, {3}) kind=add\n"
        "p = Slice(places, {3}, e, {1}); b = Binary(a, p) kind=add; n = Cast(l) to=f32\n"
        "c = Binary(b, n) kind=div; y = Conv(c, v); z = Slice(y, {1}, {2}, {0}); output y, z, p, s",
        (enum precision)round);
    ck_assert_uint_eq(placement_of(model).n_partitions, 1);
    for (int length = 0; length < 20; length += 7) {
        struct tensor x = test_tensor(test_format("f32[2,%d,8] = random", length + 1));
        test_assert_gpu_agrees(model, &x, round == PRECISION_FP32 ? 1e-5 : 2e-2);
    }
}

TEST(an_input_may_decide_a_shape_and_be_data_too)
{
    struct model *model = test_gpu_model(
        "input x: f32[4,8]; input sizes: i64[2]; " DENSE
        "a = Conv(x, w); r = Reshape(a, sizes); g = Gather(x, sizes) axis=1; output r, g, x",
        PRECISION_FP32);
    struct tensor inputs[] = {test_tensor("f32[4,8] = random"), test_tensor("i64[2] = -1 4")};
    test_assert_gpu_agrees(model, inputs, 1e-5);
    inputs[1] = test_tensor("i64[2] = 2 -1");
    test_assert_gpu_agrees(model, inputs, 1e-5);
}

TEST(a_model_in_stages_runs_its_layers_on_the_gpu)
{
    struct model *model = test_gpu_model(
        "input x: f32[N,8]; " DENSE
        "a = Conv(x, w); f = Reshape(a, {-1}); m = Binary(0, f) kind=less; at, n = NonZero(m)\n"
        "i = Slice(at, {0}, n); g = Gather(f, i); u = Reshape(g, {-1,1})\n"
        "const row: f32[1,8] = random; b = Binary(u, row) kind=mul; y = Conv(b, v); output y",
        PRECISION_FP32);
    ck_assert_uint_eq(placement_of(model).n_partitions, 2);
    struct tensor x = test_tensor("f32[3,8] = random");
    test_assert_gpu_agrees(model, &x, 1e-5);
}

TEST(a_mask_of_the_lowest_float_survives_fp16)
{
    struct model *model = test_gpu_model(
        "input x: f32[N,4,8]; input mask: i64[N,1,8]; " DENSE
        "m = Cast(mask) to=f32; k = Binary(1, m) kind=sub; bias = Binary(k, -3.4e38) kind=mul\n"
        "a = Conv(x, w); b = Binary(a, bias) kind=add; p = Softmax(b) axis=2; y = Conv(p, v)\n"
        "output y",
        PRECISION_FP16);
    ck_assert_uint_eq(count_in(test_placement_text(model), " f16  y:"), 1);
    struct tensor inputs[] = {test_tensor("f32[2,4,8] = random"),
                              test_tensor("i64[2,1,8] = 1 1 1 0 0 0 0 0 0 0 0 0 0 0 0 0")};
    test_assert_gpu_agrees(model, inputs, 1e-2);
}

TEST(floats_that_carry_integers_stay_exact_in_fp16)
{
    struct model *model =
        test_gpu_model("input x: f32[N,8]; input ids: i32[N,1]; input size: f32[N,1]; " DENSE
                       "a = Conv(x, w); f = Cast(ids) to=f32; g = Binary(f, size) kind=add; back = "
                       "Cast(g) to=i32\n"
                       "y = Concat(a, g) axis=1; output back, y",
                       PRECISION_FP16);
    struct tensor inputs[] = {test_tensor("f32[2,8] = random"),
                              test_tensor("i32[2,1] = 2049 100001"),
                              test_tensor("f32[2,1] = 4097 70001")};
    struct error err = {0};
    bool used_gpu;
    const struct tensor *got = test_try_gpu_run(model, inputs, 0, &used_gpu, &err);
    ASSERT_OK(got, err);
    ck_assert(used_gpu);
    ck_assert(test_element(&got[0], 0) == 6146 && test_element(&got[0], 1) == 170002);
    ck_assert(test_element(&got[1], 8) == 6146 && test_element(&got[1], 17) == 170002);
}

TEST(a_tiny_divisor_does_not_become_zero_in_fp16)
{
    struct model *model =
        test_gpu_model("input x: f32[N,8]; " DENSE
                       "a = Conv(x, w); b = Unary(a) kind=abs; c = Binary(b, 1e-12) kind=add\n"
                       "y = Binary(a, c) kind=div; output y",
                       PRECISION_FP16);
    struct tensor x = test_tensor("f32[1,8] = 0 0 0 0 0 0 0 0");
    test_assert_gpu_agrees(model, &x, 0);
}
