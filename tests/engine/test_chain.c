#include "engine/passes/passes.h"
#include "tests/engine/conv_case.h"

/* Sizes vary, and 48 channels or more lie between the layers, so these make a Chain at any size of
 * cache. Each has `x` for its one input. */
static const struct chain_case {
    const char *layers, *text;
    const char *input; /* with the batch, height and width to fill in */
} cases[] = {
    {"layer0=transpose layer1=conv layer2=pool",
     "input x: f32[N,3,H,W]; const w: f32[48,7,7,3] = random; t = Transpose(x, {0,2,3,1});"
     "c = Conv(t, w) strides=2,2 before=3,3 after=3,3 activation=clamp beta=inf;"
     "y = Pool(c) kind=max kernel=3,3 strides=2,2 before=1,1 after=1,1 ceil_mode=true; output y",
     "f32[%d,3,%d,%d] = random"},
    {"layer0=conv layer1=conv layer2=conv",
     "input x: f32[N,H,W,10]; const e: f32[50,1,1,10] = random; const b: f32[50] = random;"
     "const d: f32[50,5,5,1] = random; const p: f32[10,50] = random;"
     "wide = Conv(x, e, b) activation=hard_swish alpha=0.25 beta=0.5;"
     "slid = Conv(wide, d, b) padding=same_upper groups=50 activation=silu;"
     "y = Conv(slid, p, _, x); output y",
     "f32[%d,%d,%d,10] = random"},
    {"=concat layer",
     "input x: f32[N,H,W,5]; const s: f32[16,1,1,5] = random; const a: f32[33,1,1,16] = random;"
     "const w: f32[32,3,3,16] = random; thin = Conv(x, s); one = Conv(thin, a);"
     "three = Conv(thin, w) before=1,1 after=1,1; both = Concat(one, three) axis=3;"
     "y = Pool(both) kind=mean kernel=3,2 strides=2,1 padding=same_lower counts_padding=true;"
     "output y",
     "f32[%d,%d,%d,5] = random"},
    {"layer0=conv layer1=unary layer2=conv layer3=binary layer4=conv",
     "input x: f32[N,H,W,4]; const e: f32[48,2,1,4] = random; const d: f32[48,3,3,1] = random;"
     "const p: f32[8,1,1,48] = random; wide = Conv(x, e) before=1,0; bent = Unary(wide) kind=tanh;"
     "slid = Conv(bent, d) before=2,1 after=0,1 groups=48; both = Binary(slid, wide) kind=mul;"
     "y = Conv(both, p) strides=3,2; output y",
     "f32[%d,%d,%d,4] = random"},
    {"Chain(", /* Winograd, where the cache has room for its weights, between two layers */
     "input x: f32[N,H,W,3]; const e: f32[48,1,1,3] = random; const w: f32[16,3,3,48] = random;"
     "wide = Conv(x, e); slid = Pool(wide) kind=max kernel=2,1 before=1,0;"
     "bent = Conv(slid, w) before=1,1 after=1,1; y = Pool(bent) kind=sum kernel=3,1 before=2,0;"
     "output y",
     "f32[%d,%d,%d,3] = random"},
    {"layer0=binary layer1=conv",
     "input x: f32[N,H,W,48]; const p: f32[9,1,1,48] = random; gate = Reduce(x, {1,2}) kind=max;"
     "scaled = Binary(gate, x) kind=mul; thin = Conv(scaled, p); other = Unary(thin) kind=neg;"
     "y = Concat(other, thin) axis=1; output y",
     "f32[%d,%d,%d,48] = random"},
    {"layer0=conv layer1=conv", /* it writes into a wider Concat */
     "input x: f32[N,H,W,3]; const e: f32[48,1,1,3] = random; const p: f32[5,3,1,48] = random;"
     "wide = Conv(x, e); thin = Conv(wide, p) before=1,0 after=1,0; y = Concat(x, thin) axis=3;"
     "output y",
     "f32[%d,%d,%d,3] = random"},
};

static struct model *seeded_model(const char *text, enum kernel_family family, unsigned skipped)
{
    test_seed(1);
    return test_model(text, &(struct model_options){.kernels = family, .skipped_passes = skipped});
}

static void check_same_bits(const struct chain_case *c, enum kernel_family family,
                            const int (*sizes)[3], size_t n_sizes)
{
    struct model *chained = seeded_model(c->text, family, 0);
    struct model *apart = seeded_model(c->text, family, PASS_CHAIN);
    ASSERT_MENTIONS(test_model_text(chained), c->layers);
    ck_assert_ptr_null(strstr(test_model_text(apart), "Chain"));
    ck_assert_ptr_null(model_info(chained)->unmerged_reason);
    for (size_t i = 0; i < n_sizes; i++) {
        /* NOLINTNEXTLINE(clang-diagnostic-format-nonliteral): the table above has the formats */
        struct tensor x = test_tensor(test_format(c->input, sizes[i][0], sizes[i][1], sizes[i][2]));
        test_assert_close(test_run(chained, &x), test_run(apart, &x), 0);
    }
}

TEST_ROUNDS(a_chain_gives_the_bits_of_its_layers, COUNT_OF(cases))
{
    static const int sizes[][3] = {{1, 1, 2}, {1, 5, 9}, {3, 13, 4}, {1, 61, 15}, {2, 30, 33}};
    FOR_EACH_FAMILY (family)
        if (family != KERNELS_REFERENCE && family != KERNELS_BLAS)
            check_same_bits(&cases[round], family, sizes, COUNT_OF(sizes));
}

TEST(rows_too_wide_for_a_threads_memory_give_the_same)
{
    check_same_bits(&cases[COUNT_OF(cases) - 1], KERNELS_AUTO, (const int[][3]){{1, 13, 3800}}, 1);
}

TEST(a_chain_takes_the_means_for_squeeze_and_excite)
{
    const char *text =
        "input x: f32[N,H,W,6]; const e: f32[50,1,1,6] = random; const d: f32[50,3,3,1] = random;"
        "wide = Conv(x, e); slid = Conv(wide, d) before=1,1 after=1,1 groups=50;"
        "mean = Reduce(slid, {1,2}) kind=mean; output mean; output slid";
    struct model *chained = seeded_model(text, KERNELS_AUTO, 0);
    ASSERT_MENTIONS(test_model_text(chained), ",1,50] = Chain(");
    struct tensor x = test_tensor("f32[2,23,11,6] = random");
    const struct tensor *got = test_run(chained, &x);
    const struct tensor *want = test_run(seeded_model(text, KERNELS_REFERENCE, PASS_ALL), &x);
    test_assert_close(&got[0], &want[0], 1e-5);
    test_assert_close(&got[1], &want[1], 1e-5);
}

TEST(small_images_and_those_used_elsewhere_stay_out_of_chains)
{
    const char *text = "input x: f32[N,%s,4]; const e: f32[64,1,1,4] = random;"
                       "const p: f32[4,1,1,64] = random; wide = Conv(x, e); y = Conv(wide, p);"
                       "output y; %s";
    ASSERT_MENTIONS(test_model_text(test_model(test_format(text, "80,80", ""), NULL)), "Chain");
    ck_assert(!strstr(test_model_text(test_model(test_format(text, "8,8", ""), NULL)), "Chain"));
    ck_assert(!strstr(test_model_text(test_model(test_format(text, "80,80", "output wide"), NULL)),
                      "Chain"));
}
