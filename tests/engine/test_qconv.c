#include <math.h>

#include "tests/engine/conv_case.h"

static int64_t floor_shift(int64_t x, int bits)
{
    return (int64_t)floorl(ldexpl((long double)x, -bits));
}

/* TFLite's reference rule, step by step. */
static int64_t scale_like_tflite(int64_t sum, double factor)
{
    int e;
    int64_t q = (int64_t)floor(frexp(factor, &e) * 0x1p31 + 0.5);
    if (q == INT64_C(1) << 31) {
        q /= 2;
        e++;
    }
    if (e < -31)
        q = e = 0;
    int64_t a = (int64_t)fmin(fmax(ldexp((double)sum, MAX(e, 0)), INT32_MIN), INT32_MAX);
    int64_t h = floor_shift(a * q + (1 << 30), 31);
    return llround(ldexp((double)h, -MAX(-e, 0)));
}

static void check_bit_exact(const struct conv_case *c, enum dtype dtype, bool is_tflite,
                            bool filter_is_input)
{
    struct shape out = conv_case_output(c), filter = conv_case_filter(c);
    int lowest = dtype == DTYPE_I8 ? -128 : 0, n_scales = dtype == DTYPE_I8 ? c->filters : 1;
    int x_zero = lowest + (int)test_random_int(0, 255),
        y_zero = lowest + (int)test_random_int(64, 192);
    int w_zero = dtype == DTYPE_I8 ? 0 : (int)test_random_int(0, 255);
    float x_scale = 0.02F, y_scale = 0.02F * sqrtf((float)shape_span(&filter, 1, 4));

    struct tensor x = test_random_tensor(dtype, conv_case_input(c));
    struct tensor constants[] = {
        test_random_tensor(dtype, filter),
        test_random_tensor(DTYPE_F32, (struct shape){1, {n_scales}}),
        test_random_tensor(DTYPE_I32, (struct shape){1, {c->filters}}),
    };
    float *scales = constants[1].data;
    for (int i = 0; i < n_scales; i++)
        scales[i] = 0.006F + 0.005F * scales[i];

    struct tensor want = test_random_tensor(dtype, out);
    for (size_t i = 0; i < shape_count(&out); i++) {
        size_t o = i % (size_t)c->filters;
        float scale = scales[o % (size_t)n_scales];
        double sum =
            conv_case_sum(c, &x, x_zero, &constants[0], w_zero, i) + test_element(&constants[2], o);
        double product = dtype == DTYPE_U8 ? (double)(x_scale * scale) : (double)x_scale * scale;
        int64_t y = y_zero + (is_tflite ? scale_like_tflite((int64_t)sum, product / y_scale)
                                        : lrintf((float)sum * (x_scale * scale / y_scale)));
        ((uint8_t *)want.data)[i] = (uint8_t)MIN(MAX(y, lowest + 3), lowest + 250);
    }

    const char *name = dtype_name(dtype);
    const char *text = test_format(
        "input x: %s%s; %s w: %s%s%s; const s: f32[%d] = random; const z: %s[] = %d;"
        "const b: i32[%d] = random; y = QConv(x, w, s, z, b) %s x_scale=%a x_zero=%d to=%s"
        " y_scale=%a y_zero=%d bounds=%d,%d rounding=%s; output y",
        name, shape_text(&x.shape).text, filter_is_input ? "input" : "const", name,
        shape_text(&filter).text, filter_is_input ? "" : " = random", n_scales, name, w_zero,
        c->filters, conv_case_attrs(c), x_scale, x_zero, name, y_scale, y_zero, lowest + 3,
        lowest + 250, is_tflite ? "tflite" : "onnx");
    FOR_EACH_FAMILY (family) {
        OWNED(model) *model =
            model_with_constants(text, family, (const char *[]){"w", "s", "b"}, constants, 3);
        test_assert_close(test_run(model, (struct tensor[]){x, constants[0]}), &want, 0);
    }
}

TEST_ROUNDS(every_family_is_bit_exact, 100)
{
    struct conv_case c = conv_case_random();
    check_bit_exact(&c, round % 2 ? DTYPE_I8 : DTYPE_U8, round % 3, round % 5 == 0);
}

TEST_ROUNDS(large_layers_are_bit_exact, 16)
{
    static const struct conv_case cases[] = {
        {1, 1, 1101, 70, {9, 9}, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}},
        {1, 1, 32, 130, {30, 30}, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}},
        {2, 1, 3, 32, {21, 40}, {3, 3}, {2, 2}, {1, 1}, {0, 1}, {1, 1}},
        {1, 300, 1, 300, {3, 70}, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}},
        {1, 20, 1, 20, {18, 18}, {17, 17}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
        {1, 77, 1, 77, {6, 90}, {5, 5}, {1, 1}, {1, 1}, {2, 2}, {2, 2}},
        /* Their taps, or their pixels, lie too far apart for a line in scratch memory. */
        {1, 200, 1, 200, {2, 9}, {2, 3}, {1, 1}, {1, 3000}, {0, 3000}, {0, 3000}},
        {1, 200, 1, 200, {3, 1300}, {3, 2}, {1, 600}, {1, 1}, {1, 1}, {1, 0}},
    };
    check_bit_exact(&cases[round / 2], round % 2 ? DTYPE_I8 : DTYPE_U8, true, false);
}

TEST_ROUNDS(every_family_gives_exact_sums, 30)
{
    struct conv_case c = conv_case_random();
    struct shape out = conv_case_output(&c), filter = conv_case_filter(&c);
    struct tensor in[] = {test_random_tensor(DTYPE_U8, conv_case_input(&c)),
                          test_tensor("u8[] = random")};
    struct tensor constants[] = {test_random_tensor(DTYPE_I8, filter),
                                 test_random_tensor(DTYPE_I8, (struct shape){1, {c.filters}})};
    struct tensor want = test_random_tensor(DTYPE_I32, out);
    for (size_t i = 0; i < shape_count(&out); i++)
        ((int32_t *)want.data)[i] =
            (int32_t)conv_case_sum(&c, &in[0], test_element(&in[1], 0), &constants[0],
                                   test_element(&constants[1], i % (size_t)c.filters), i);

    const char *text = test_format(
        "input x: u8%s; input xz: u8[]; const w: i8%s = random; const wz: i8[%d] = random;"
        "y = ConvInteger(x, w, wz, xz) %s; output y",
        shape_text(&in[0].shape).text, shape_text(&filter).text, c.filters, conv_case_attrs(&c));
    FOR_EACH_FAMILY (family) {
        OWNED(model) *model =
            model_with_constants(text, family, (const char *[]){"w", "wz"}, constants, 2);
        test_assert_close(test_run(model, in), &want, 0);
    }
}

static void check_dense(const char *text, const char *input, const char *expected)
{
    struct tensor x = test_tensor(input), want = test_tensor(expected);
    FOR_EACH_FAMILY (family)
        test_assert_close(
            test_run(test_model(text, &(struct model_options){.kernels = family}), &x), &want, 0);
}

TEST(the_two_roundings_differ_from_one)
{
    const char *graph = "input x: i8[N,1]; const w: i8[1,1] = 1; const z: i8[] = 0;"
                        "y = QConv(x, w, 0.25, z) x_scale=1 to=i8 y_scale=1 bounds=-128,127"
                        " rounding=%s; output y";
    check_dense(test_format(graph, "tflite"), "i8[3,1] = 5 -6 10", "i8[3,1] = 2 -2 3");
    check_dense(test_format(graph, "onnx"), "i8[3,1] = 5 -6 10", "i8[3,1] = 1 -2 2");
}

/* Powers of two make both roundings meet ties all the time. */
TEST_ROUNDS(ties_round_as_tflite_does_at_every_shift, 12)
{
    double factor = ldexp(round % 2 ? 0.75 : 0.5, 1 - round / 2);
    struct tensor x = test_tensor("i8[256,1] = random"), want = test_tensor("i8[256,1] = random");
    for (int lowest = -128; lowest <= 0; lowest += 128) {
        for (int i = 0; i < 256; i++) {
            int64_t y = scale_like_tflite(i - 128, factor);
            ((int8_t *)x.data)[i] = (int8_t)(i - 128);
            ((int8_t *)want.data)[i] = (int8_t)MIN(MAX(y, lowest), 127);
        }
        const char *text = test_format("input x: i8[N,1]; const w: i8[1,1] = 1; const z: i8[] = 0;"
                                       "y = QConv(x, w, %a, z) x_scale=1 to=i8 y_scale=1 "
                                       "bounds=%d,127 rounding=tflite; output y",
                                       factor, lowest);
        FOR_EACH_FAMILY (family)
            test_assert_close(
                test_run(test_model(text, &(struct model_options){.kernels = family}), &x), &want,
                0);
    }
}

TEST(extreme_bytes_do_not_saturate_the_sums)
{
    /* 255 * -128 * 4 = -130560, which is -102 steps of 1280. */
    check_dense("input x: u8[N,4]; const w: i8[1,4] = -128 -128 -128 -128; const z: i8[] = 0;"
                "y = QConv(x, w, 1, z) x_scale=1 to=i8 y_scale=1280 bounds=-128,127; output y",
                "u8[1,4] = 255 255 255 255", "i8[1,1] = -102");
}

/* From no large bytes, through a few that are mended, to so many that the tile is widened. */
TEST_ROUNDS(large_bytes_among_small_ones_give_exact_sums, 8)
{
    struct conv_case c = {1,      1,      37,     27,    {15, 11}, {1 + round % 2 * 2, 3},
                          {1, 1}, {1, 1}, {0, 1}, {0, 1}};
    struct tensor x = test_random_tensor(DTYPE_U8, conv_case_input(&c));
    struct tensor w = test_random_tensor(DTYPE_I8, conv_case_filter(&c));
    uint8_t *bytes = x.data;
    for (size_t i = 0; i < shape_count(&x.shape); i++)
        bytes[i] = test_random_int(0, 99) < round / 2 * (round / 2) ? 255 : bytes[i] % 4 ? 128 : 0;
    for (size_t i = 0; i < shape_count(&w.shape); i += (size_t)test_random_int(1, 2))
        ((int8_t *)w.data)[i] = (int8_t)(i / 50 % 2 ? -128 : 127);

    struct tensor want = test_random_tensor(DTYPE_I32, conv_case_output(&c));
    for (size_t i = 0; i < shape_count(&want.shape); i++)
        ((int32_t *)want.data)[i] = (int32_t)conv_case_sum(&c, &x, 3, &w, 0, i);
    const char *text =
        test_format("input x: u8%s; const w: i8%s = random; const wz: i8[] = 0;"
                    "const xz: u8[] = 3; y = ConvInteger(x, w, wz, xz) %s; output y",
                    shape_text(&x.shape).text, shape_text(&w.shape).text, conv_case_attrs(&c));
    FOR_EACH_FAMILY (family) {
        OWNED(model) *model = model_with_constants(text, family, (const char *[]){"w"}, &w, 1);
        test_assert_close(test_run(model, &x), &want, 0);
    }
}

TEST(parameters_that_miss_channels_are_refused_before_the_weights_are_packed)
{
    static const char *const layers[] = {
        "y = ConvInteger(x, w, few_zeros) groups=1",
        "y = QConv(x, w, 1, few_zeros) groups=1 x_scale=1 to=i8 y_scale=1",
        "y = QConv(x, w, few_scales, zero) groups=1 x_scale=1 to=i8 y_scale=1",
    };
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        const char *text = test_format(
            "input x: i8[...]; const w: i8[9,4] = random; const zero: i8[] = 0;"
            "const few_zeros: i8[2] = 0 0; const few_scales: f32[2] = 1 1; %s; output y",
            layers[i]);
        ASSERT_MENTIONS(test_refusal(text, NULL), "not one for each channel");
    }
}

TEST(a_huge_factor_saturates_rather_than_wraps)
{
    check_dense("input x: i8[N,1]; const w: i8[1,1] = 100; const z: i8[] = 0;"
                "y = QConv(x, w, 1e6, z) x_scale=1 to=i8 y_scale=1 bounds=-128,127 rounding=tflite;"
                "output y",
                "i8[3,1] = 100 0 -100", "i8[3,1] = 127 0 -128");
}

TEST_ROUNDS(sums_follow_tflite, 8)
{
    float a_scale = 0.05F + 0.04F * test_random_float(), b_scale = 0.03F, y_scale = 0.07F;
    struct tensor in[] = {test_tensor("i8[1001] = random"), test_tensor("i8[1001] = random")};
    struct tensor want = test_tensor("i8[1001] = random");
    double common = 2.0 * fmaxf(a_scale, b_scale);
    for (size_t i = 0; i < 1001; i++) {
        int64_t a =
            scale_like_tflite((int64_t)(test_element(&in[0], i) + 7) * (1 << 20), a_scale / common);
        int64_t b = scale_like_tflite((int64_t)(test_element(&in[1], i) - 30) * (1 << 20),
                                      b_scale / common);
        int64_t y = scale_like_tflite(a + b, common / (0x1p20 * y_scale)) - 5;
        ((int8_t *)want.data)[i] = (int8_t)MIN(MAX(y, -100), 127);
    }
    const char *text = test_format(
        "input a: i8[1001]; input b: i8[1001]; y = QBinary(a, b) a_scale=%a a_zero=-7 b_scale=%a"
        " b_zero=30 to=i8 y_scale=%a y_zero=-5 bounds=-100,127 rounding=tflite; output y",
        a_scale, b_scale, y_scale);
    FOR_EACH_FAMILY (family)
        test_assert_close(
            test_run(test_model(text, &(struct model_options){.kernels = family}), in), &want, 0);
}

/* Every pair of bytes. Simple ratios of the scales make results fall on ties, or an ulp from them.
 */
TEST_ROUNDS(sums_follow_onnx, 6)
{
    enum { N = 256 * 256 + 7 };
    static const float y_scales[] = {0.06F, 0.1F, 0.0731F, 0.5F, 0.003F, 1e-7F};
    float a_scale = round == 3 ? 0.25F : 0.03F, b_scale = round == 3 ? 0.75F : 0.05F;
    struct shape shape = {1, {N}};
    struct tensor in[] = {test_random_tensor(DTYPE_U8, shape), test_random_tensor(DTYPE_U8, shape)};
    struct tensor want = test_random_tensor(DTYPE_U8, shape);
    for (size_t i = 0; i < N; i++) {
        int a = ((uint8_t *)in[0].data)[i] = (uint8_t)i,
            b = ((uint8_t *)in[1].data)[i] = (uint8_t)(i / 256);
        float sum = (float)(a - 100) * a_scale + (float)(b - 131) * b_scale;
        ((uint8_t *)want.data)[i] =
            (uint8_t)fminf(fmaxf(rintf(sum / y_scales[round]) + 121, 4), 250);
    }
    const char *text = test_format(
        "input a: u8[%d]; input b: u8[%d]; y = QBinary(a, b) a_scale=%a a_zero=100 b_scale=%a"
        " b_zero=131 to=u8 y_scale=%a y_zero=121 bounds=4,250 rounding=onnx; output y",
        N, N, a_scale, b_scale, y_scales[round]);
    FOR_EACH_FAMILY (family)
        test_assert_close(
            test_run(test_model(text, &(struct model_options){.kernels = family}), in), &want, 0);
}
