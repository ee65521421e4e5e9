#include <math.h>

#include "tests/engine/conv_case.h"

struct activation {
    const char *attrs;
    double (*function)(double x);
};

static double identity(double x)
{
    return x;
}

static double relu1(double x)
{
    return x < 0 ? 0 : x > 1 ? 1 : x;
}

static double silu(double x)
{
    return x / (1 + exp(-x));
}

static double hard_swish(double x)
{
    return x * relu1(x / 4 + 0.5);
}

static const struct activation activations[] = {
    {"", identity},
    {"activation=clamp alpha=0 beta=1", relu1},
    {"activation=silu", silu},
    {"activation=hard_swish alpha=0.25 beta=0.5", hard_swish},
};

static void check_against_definition(const struct conv_case *c, const struct activation *activation,
                                     bool has_residual, bool filter_is_input)
{
    struct shape out = conv_case_output(c), filter = conv_case_filter(c);
    struct tensor x = test_random_tensor(DTYPE_F32, conv_case_input(c));
    struct tensor residual = test_random_tensor(DTYPE_F32, out);
    struct tensor w = test_random_tensor(DTYPE_F32, filter);
    struct tensor b = test_random_tensor(DTYPE_F32, (struct shape){1, {c->filters}});
    for (size_t i = 0; i < shape_count(&filter); i++) /* keeps the outputs near 1 */
        ((float *)w.data)[i] *= 3 / sqrtf((float)shape_span(&filter, 1, 4));

    struct tensor want = test_random_tensor(DTYPE_F32, out);
    for (size_t i = 0; i < shape_count(&out); i++) {
        double sum = conv_case_sum(c, &x, 0, &w, 0, i) + test_element(&b, i % (size_t)c->filters);
        sum += has_residual ? test_element(&residual, i) : 0;
        ((float *)want.data)[i] = (float)activation->function(sum);
    }

    const char *text = test_format(
        "input x: f32%s; input r: f32%s; %s w: f32%s%s; const b: f32[%d] = random;"
        "y = Conv(x, w, b%s) %s %s; output y",
        shape_text(&x.shape).text, shape_text(&out).text, filter_is_input ? "input" : "const",
        shape_text(&filter).text, filter_is_input ? "" : " = random", c->filters,
        has_residual ? ", r" : "", conv_case_attrs(c), activation->attrs);
    FOR_EACH_FAMILY (family) {
        OWNED(model) *model = model_with_constants(text, family, (const char *[]){"w", "b"},
                                                   (struct tensor[]){w, b}, 2);
        test_assert_close(test_run(model, (struct tensor[]){x, residual, w}), &want, 5e-5);
    }
}

TEST_ROUNDS(every_family_computes_the_definition, 120)
{
    struct conv_case c = conv_case_random();
    check_against_definition(&c, &activations[round / 2 % 4], round % 2, round % 5 == 0);
}

/* Deep enough to be cut into blocks, and large enough to be shared among threads. */
static const struct conv_case large_cases[] = {
    {1, 1, 1100, 70, {5, 5}, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}},
    {1, 1, 130, 200, {5, 6}, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}},
    {2, 1, 3, 32, {60, 50}, {7, 7}, {2, 2}, {1, 1}, {3, 3}, {3, 3}},
    {1, 96, 1, 96, {40, 40}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
    {2, 1, 40, 50, {7, 7}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
    {1, 1, 32, 72, {30, 21}, {3, 3}, {1, 1}, {1, 1}, {1, 0}, {2, 0}},
    {3, 1, 35, 33, {14, 15}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
    {1, 1, 530, 40, {6, 7}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
    {2, 1, 150, 101, {7, 5}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
    {1, 1, 130, 120, {11, 6}, {3, 3}, {1, 1}, {1, 1}, {2, 0}, {0, 0}},
    {1, 1, 3, 70, {9, 260}, {7, 7}, {2, 2}, {1, 1}, {3, 9}, {2, 0}},
    {2, 1, 4, 33, {21, 12}, {8, 5}, {2, 1}, {1, 1}, {0, 1}, {9, 6}},
    {1, 1, 64, 50, {13, 13}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
    {1, 1, 1030, 24, {5, 5}, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}},
    {1, 70, 1, 70, {35, 29}, {5, 5}, {2, 2}, {1, 1}, {2, 2}, {2, 2}},
};

TEST_ROUNDS(large_layers_compute_the_definition, 2 * COUNT_OF(large_cases))
{
    check_against_definition(&large_cases[round / 2], &activations[1 + round % 2], round % 2,
                             false);
}

TEST_ROUNDS(a_row_gives_the_same_bits_in_any_batch, COUNT_OF(large_cases))
{
    struct conv_case c = large_cases[round];
    struct shape filter = conv_case_filter(&c);
    struct model *model = test_model(
        test_format(
            "input x: f32[N,%d,%d,%d]; const w: f32%s = random; y = Conv(x, w) %s; output y",
            c.in[0], c.in[1], c.groups * c.depth, shape_text(&filter).text, conv_case_attrs(&c)),
        NULL);
    c.batch = 3;
    struct tensor x = test_random_tensor(DTYPE_F32, conv_case_input(&c));
    struct tensor last = *test_run(model, &x);
    last.shape.dims[0] = x.shape.dims[0] = 1;
    last.data = (char *)last.data + 2 * tensor_bytes(&last);
    x.data = (char *)x.data + 2 * tensor_bytes(&x);
    test_assert_close(test_run(model, &x), &last, 0);
}

TEST(same_padding_puts_the_odd_one_after_or_before)
{
    const char *graph = "input x: f32[1,1,4,1]; const w: f32[1,1,3,1] = 1 1 1;"
                        "y = Conv(x, w) strides=2,2 padding=%s; output y";
    struct tensor x = test_tensor("f32[1,1,4,1] = 1 2 3 4");
    struct tensor upper = test_tensor("f32[1,1,2,1] = 6 7"),
                  lower = test_tensor("f32[1,1,2,1] = 3 9");
    test_assert_close(test_run(test_model(test_format(graph, "same_upper"), NULL), &x), &upper, 0);
    test_assert_close(test_run(test_model(test_format(graph, "same_lower"), NULL), &x), &lower, 0);
}

TEST(a_clamp_lets_nan_through)
{
    struct tensor x = test_tensor("f32[3,1] = nan inf -inf"),
                  want = test_tensor("f32[3,1] = nan 6 0");
    FOR_EACH_FAMILY (family) {
        struct model *model = test_model("input x: f32[N,1]; const w: f32[1,1] = 2;"
                                         "y = Conv(x, w) activation=clamp beta=6; output y",
                                         &(struct model_options){.kernels = family});
        test_assert_close(test_run(model, &x), &want, 0);
    }
}

TEST(empty_sums_give_the_bias)
{
    struct tensor want = test_tensor("f32[1,2,1,2] = 5 7 5 7");
    struct tensor no_channels = test_tensor("f32[1,2,1,0]"), no_rows = test_tensor("f32[1,0,1,2]");
    const char *graph = "input x: f32[1,H,1,%d]; const w: f32[2,1,1,%d] = random;"
                        "const b: f32[2] = 5 7; y = Conv(x, w, b) %s; output y";
    FOR_EACH_FAMILY (family) {
        struct model_options options = {.kernels = family};
        struct model *model = test_model(test_format(graph, 0, 0, ""), &options);
        test_assert_close(test_run(model, &no_channels), &want, 0);
        for (int depth = 1; depth <= 2; depth++) {
            model = test_model(test_format(graph, 2, depth, "before=2,0"), &options);
            test_assert_close(test_run(model, &no_rows), &want, 0);
        }
    }
}

/* The bias's unknown rank puts the check off until after the weights would be packed. */
TEST(a_filter_deeper_than_the_image_is_refused)
{
    struct tensor in[] = {test_tensor("f32[1,3,3,2] = random"), test_tensor("f32[4] = random")};
    ASSERT_MENTIONS(test_refusal("input x: f32[1,3,3,2]; input b: f32[...];"
                                 "const w: f32[4,1,1,3] = random; y = Conv(x, w, b); output y",
                                 in),
                    "channels");
}

TEST(bad_geometry_is_refused_by_name)
{
    const char *graph =
        "input x: f32[N,H,W,6]; const w: f32[%s] = random; y = Conv(x, w) %s; output y";
    ASSERT_MENTIONS(test_refusal(test_format(graph, "4,3,3,6", "strides=0,1"), NULL), "stride");
    ASSERT_MENTIONS(test_refusal(test_format(graph, "4,3,3,6", "dilations=1,0"), NULL), "dilation");
    ASSERT_MENTIONS(test_refusal(test_format(graph, "4,3,3,4", ""), NULL), "channel");
    ASSERT_MENTIONS(test_refusal(test_format(graph, "4,3,3,2", ""), NULL), "channel");
    ASSERT_MENTIONS(test_refusal(test_format(graph, "4,3,3,3", "groups=1"), NULL), "channel");
    ASSERT_MENTIONS(test_refusal(test_format(graph, "4,3,6", ""), NULL), "rank");
    struct tensor small = test_tensor("f32[1,2,9,6] = random");
    ASSERT_MENTIONS(test_refusal(test_format(graph, "4,3,3,6", ""), &small), "kernel");
}
