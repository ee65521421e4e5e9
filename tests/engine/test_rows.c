#include "tests/support/graph_text.h"

static const struct model_info *info_of(const char *text)
{
    return model_info(test_model(text, NULL));
}

TEST(independent_rows_are_proved)
{
    static const char *const bodies[] = {
        "y = Softmax(x) axis=1",
        "t = Transpose(x, {1,0,2}); u = Reduce(t, {0}) kind=sum; y = Transpose(u, {1,0,2})",
        "s = Shape(x); n = Gather(s, {0}); t = Concat(n, {-1}); y = Reshape(x, t)",
        "y = Reshape(x, {-1,2})",
        "t = Transpose(x, {0,2,1}); y = MatMul(x, t)",
        "const c: f32[1,4,1] = random; y = Binary(x, c) kind=mul",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        const char *reason =
            info_of(test_format("input x: f32[N,4,6]; %s; output y", bodies[i]))->unmerged_reason;
        ck_assert_msg(!reason, "%s: %s", bodies[i], reason);
    }
}

TEST(rows_that_meet_are_never_merged)
{
    static const char *const bodies[] = {
        "y = Softmax(x) axis=0",
        "m = Reduce(x, {0}) kind=mean; y = Binary(x, m) kind=sub",
        "y = Concat(x, x) axis=0",
        "y = Transpose(x, {1,0})",
        "t = Transpose(x, {1,0}); y = MatMul(x, t)",
        "t = Transpose(x, {1,0}); y = Reshape(t, {-1,4})",
        "s = Shape(x); n = Gather(s, {0}); f = Cast(n) to=f32; y = Binary(x, f) kind=div",
        "const c: f32[3,4] = random; y = Binary(x, c) kind=add",
        "u = Unsqueeze(x, {1}); y = Binary(u, x) kind=add",
        "y = Squeeze(x)",
        "y = Shape(x)",
        "y = Expand(1, {3})",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        ck_assert_msg(
            info_of(test_format("input x: f32[N,4]; %s; output y", bodies[i]))->unmerged_reason,
            "%s", bodies[i]);
}

TEST(a_flat_index_is_followed_only_while_it_stays_in_its_row)
{
    static const struct {
        const char *stride, *positions, *table, *result;
        bool merges;
    } cases[] = {
        {"t", "t", "x", "l = Reshape(g, {-1}); a = Shape(at); y = Reshape(l, a)", true},
        {"t", "t", "x", "y = Unary(g) kind=neg", true},
        {"one", "t", "x", "y = Unary(g) kind=neg", false},
        {"n", "t", "x", "y = Unary(g) kind=neg", false},
        {"t", "u", "x", "y = Unary(g) kind=neg", false},
        {"t", "t", "other", "y = Unary(g) kind=neg", false},
        {"t", "t", "turned", "y = Unary(g) kind=neg", false},
        {"t", "t", "x", "y = Binary(at, at) kind=add", false},
        {"t", "t", "x", "y = Unsqueeze(at, {2})", false},
        {"t", "t", "x", "y = Unsqueeze(rows, {1})", false},
        {"t", "t", "x", "y = Reshape(g, {-1})", false},
        {"t", "t", "x", "y = Softmax(flat) axis=0", false},
        {"t", "t", "x", "a = Shape(flat); f = Cast(a) to=f32; y = Binary(x, f) kind=div", false},
        {"t", "t", "x", "a = Concat(t1, n1); r = Reshape(flat, a); y = Transpose(r, {1,0})", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = test_format(
            "input x: f32[N,T]; input other: f32[N,U]; const zero: i64[] = 0; const one: i64[] = 1;"
            "s = Shape(x); n = Gather(s, zero); t = Gather(s, one); n1 = Gather(s, {0});"
            "t1 = Gather(s, {1}); os = Shape(other); u = Gather(os, one);"
            "turned = Transpose(x, {1,0}); rows = Range(zero, n, one); ru = Unsqueeze(rows, {1});"
            "starts = Binary(ru, %s) kind=mul; p = Range(zero, %s, one);"
            "at = Binary(p, starts) kind=add; flat = Reshape(%s, {-1}); g = Gather(flat, at);"
            "%s; output y",
            cases[i].stride, cases[i].positions, cases[i].table, cases[i].result);
        const char *reason = info_of(text)->unmerged_reason;
        ck_assert_msg(!reason == cases[i].merges, "case %zu: %s", i, reason ? reason : "merges");
    }
}

TEST(resizing_keeps_rows_apart_only_at_a_scale_of_one)
{
    static const struct {
        const char *body;
        bool merges;
    } cases[] = {
        {"const s: f32[2] = 1 2.5; y = Resize(x, s) mode=linear", true},
        {"const s: f32[2] = 2 1; y = Resize(x, s) mode=linear", false},
        {"s = Shape(x); n = Gather(s, {0}); t = Concat(n, {9}); y = Resize(x, _, t)", true},
        {"y = Resize(x, _, {2,9})", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = test_format("input x: f32[N,4]; %s; output y", cases[i].body);
        ck_assert_msg(!info_of(text)->unmerged_reason == cases[i].merges, "%s", cases[i].body);
    }
}

TEST(the_reason_names_the_node)
{
    ASSERT_MENTIONS(
        info_of("input x: f32[N,4]; total = Reduce(x) kind=sum; output total")->unmerged_reason,
        "node total (Reduce)");
    ASSERT_MENTIONS(info_of("input x: f32[8,4]; y = Unary(x) kind=neg; output y")->unmerged_reason,
                    "at 8");
}

TEST(a_model_for_one_row_takes_any_number)
{
    struct model *model =
        test_model("input x: f32[1,2,2]; const w: f32[4,1] = 1 10 100 1000; s = Shape(x);"
                   "n = Gather(s, {0}); t = Concat(n, {4}); r = Reshape(x, t);"
                   "m = MatMul(r, w); y = Reshape(m, {1,-1}); output y",
                   NULL);
    const struct model_info *info = model_info(model);
    ck_assert(info->rebatched && !info->unmerged_reason);
    ck_assert(info->inputs[0].shape.dims[0] == -1 && info->outputs[0].shape.dims[0] == -1);
    struct tensor x = test_tensor("f32[2,2,2] = 1 2 3 4 5 6 7 8"),
                  want = test_tensor("f32[2,1] = 4321 8765");
    test_assert_close(test_run(model, &x), &want, 0);
}

TEST(a_failed_proof_leaves_the_batch_as_the_file_has_it)
{
    struct model *model =
        test_model("input x: f32[1,2]; r = Reshape(x, {1,2,1}); y = Squeeze(r); output y", NULL);
    const struct model_info *info = model_info(model);
    ck_assert(!info->rebatched && info->unmerged_reason);
    ck_assert(shape_equal(&info->inputs[0].shape, &(struct shape){2, {1, 2}}));
    ck_assert(shape_equal(&info->outputs[0].shape, &(struct shape){1, {2}}));
}

static struct binding *bind_pair(struct model *model, struct shape a, struct shape b)
{
    struct error err = {0};
    struct binding *binding =
        model_bind(model, (struct tensor[]){{DTYPE_F32, a, NULL}, {DTYPE_F32, b, NULL}}, &err);
    ASSERT_OK(binding, err);
    return binding;
}

TEST(only_like_requests_merge)
{
    struct model *model = test_model(
        "input a: f32[N,W]; input b: f32[M,1]; y = Binary(a, b) kind=add; output y", NULL);
    OWNED(binding) *two = bind_pair(model, (struct shape){2, {2, 5}}, (struct shape){2, {2, 1}});
    OWNED(binding) *three = bind_pair(model, (struct shape){2, {3, 5}}, (struct shape){2, {3, 1}});
    OWNED(binding) *wider = bind_pair(model, (struct shape){2, {2, 6}}, (struct shape){2, {2, 1}});
    OWNED(binding) *broadcast =
        bind_pair(model, (struct shape){2, {3, 5}}, (struct shape){2, {1, 1}});
    ck_assert(binding_can_merge(two, three));
    ck_assert(!binding_can_merge(two, wider));
    ck_assert(!binding_can_merge(broadcast, broadcast));
    ck_assert_uint_eq(binding_info(three)->rows, 3);
}

TEST(ragged_requests_count_their_sequences)
{
    struct model *model = test_model("input x: f32[T]; input r: i64[B]; input c: i64[B];"
                                     "t = SequenceTopkAvgPooling(x, r, c) channel_num=1 topks=1;"
                                     "y = Unary(t) kind=neg; output y",
                                     NULL);
    struct tensor in[] = {test_tensor("f32[7] = random"), test_tensor("i64[2] = 2 1"),
                          test_tensor("i64[2] = 3 1")};
    struct error err = {0};
    OWNED(binding) *binding = model_bind(model, in, &err);
    ASSERT_OK(binding, err);
    ck_assert(binding_info(binding)->mergeable);
    ck_assert_uint_eq(binding_info(binding)->rows, 2);
}

TEST(ragged_inputs_share_a_batch_size_only_by_name)
{
    struct model *model =
        test_model("input x: f32[T]; input r: i64[B]; input a: f32[M]; input c: i64[B];"
                   "input b: f32[M]; y = SequenceTopkAvgPooling(x, r, c) channel_num=1 topks=1;"
                   "z = Binary(a, b) kind=add; output y, z",
                   NULL);
    static const char *const addends[] = {"f32[3] = 1 2 3", "f32[1] = 1"};
    for (size_t i = 0; i < COUNT_OF(addends); i++) {
        struct tensor in[] = {test_tensor("f32[7] = random"), test_tensor("i64[2] = 2 1"),
                              test_tensor("f32[3] = random"), test_tensor("i64[2] = 3 1"),
                              test_tensor(addends[i])};
        struct error err = {0};
        OWNED(binding) *binding = model_bind(model, in, &err);
        ASSERT_OK(binding, err);
        ck_assert_int_eq(binding_info(binding)->mergeable, i == 0);
        ck_assert_uint_eq(binding_info(binding)->rows, 2);
    }
}
