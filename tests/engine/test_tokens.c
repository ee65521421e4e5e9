#include "base/mem.h"
#include "engine/trim.h"
#include "tests/support/graph_text.h"

enum { VOCABULARY = 20, ROWS = 2, LENGTH = 50 };

/* An encoder of one layer, in parts that a case may replace. */
struct encoder {
    const char *positions; /* makes p, from ids and its length n */
    const char *bias;      /* makes b, from mask */
    const char *head;      /* makes y, from h[N,T,8] */
};

#define BIAS_OF(lowest)                                                            \
    "u = Unsqueeze(mask, {1,2}); f = Cast(u) to=f32; off = Binary(1, f) kind=sub;" \
    "b = Binary(off, " lowest ") kind=mul"
#define POSITIONS "r = Range(zero, n, one);"
#define LOOK_UP "p = Gather(places, r)"
#define WEIGHTS "mu = Unsqueeze(mask, {2}); mf = Cast(mu) to=f32;"
#define MEAN_OF(x)      \
    "total = Reduce(" x \
    ", {1}) kind=sum; c = Reduce(mf, {1}) kind=sum; y = Binary(total, c) kind=div"
/* The mask repeated to [rows, 1, tokens, tokens], from a vector with ones at those axes. */
#define EXPANDED_BIAS(axes)                                                                  \
    "u = Unsqueeze(mask, " axes "); nu = Unsqueeze(n, {0}); square = Concat({1,1}, nu, nu);" \
    "wide = Expand(u, square); wb = Cast(wide) to=bool; b = Where(wb, 0, -3e38)"
/* How PyTorch exports mask[row, position]. */
#define INDEXED_BIAS(stride)                                                                       \
    "mb = Cast(mask) to=bool; flat = Flatten(mb) axis=2; nr = Gather(s, zero);"                    \
    "rr = Range(zero, nr, one); ru = Unsqueeze(rr, {1,2,3}); st = Binary(ru, " stride              \
    ") kind=mul; tr = Range(zero, n, one); tu = Unsqueeze(tr, {0,1,2});"                           \
    "at = Binary(tu, st) kind=add; g = Gather(flat, at); line = Reshape(g, {-1}); as = Shape(at);" \
    "keep = Reshape(line, as); qu = Unsqueeze(tr, {0,1,3});"                                       \
    "all = Binary(zero, qu) kind=less_equal; both = Binary(all, keep) kind=and;"                   \
    "b = Where(both, 0, -3e38)"

static struct model *model_of(struct encoder parts)
{
    return test_model(
        test_format(
            "input ids: i64[N,T]; input mask: i64[N,T]; const words: f32[20,8] = random;"
            "const places: f32[64,8] = random; const w: f32[8,8] = random;"
            "const zero: i64[] = 0; const one: i64[] = 1; s = Shape(ids); n = Gather(s, one); %s;"
            "e = Gather(words, ids); sum = Binary(e, p) kind=add; x = LayerNorm(sum) epsilon=1e-5;"
            "%s; d = Conv(x, w); heads = Reshape(d, {0,0,2,4}) zero_copies=true;"
            "q = Transpose(heads, {0,2,1,3}); k = Transpose(heads, {0,2,3,1});"
            "a = Attend(q, k, q, b) scale=0.1; t = Transpose(a, {0,2,1,3});"
            "h = Reshape(t, {0,0,8}) zero_copies=true; %s; output y",
            parts.positions ? parts.positions : POSITIONS LOOK_UP,
            parts.bias ? parts.bias : BIAS_OF("-3e38"),
            parts.head ? parts.head : "y = Gather(h, zero) axis=1"),
        NULL);
}

static const char *verdict_of(const struct model *model)
{
    SCOPED(buffer) out = {0};
    trim_describe(model, &out);
    return test_format("%.*s", (int)out.size, out.data);
}

struct texts {
    struct tensor inputs[2];
    int64_t *ids, *mask;
};

static struct texts texts_of(int64_t length, int64_t first_used, int64_t second_used)
{
    struct texts texts;
    for (size_t i = 0; i < 2; i++)
        texts.inputs[i] = test_random_tensor(DTYPE_I64, (struct shape){2, {ROWS, length}});
    texts.ids = texts.inputs[0].data;
    texts.mask = texts.inputs[1].data;
    for (int64_t i = 0; i < ROWS * length; i++) {
        texts.ids[i] = test_random_int(0, VOCABULARY - 1);
        texts.mask[i] = i % length < (i < length ? first_used : second_used);
    }
    return texts;
}

/* A timed run takes every column. */
static void assert_same_as_whole(struct model *model, const struct texts *texts)
{
    struct error err = {0};
    OWNED(worker) *worker = worker_new(NULL, &err);
    OWNED(binding) *binding = model_bind(model, texts->inputs, &err);
    ASSERT_OK(worker && binding, err);
    const struct binding_info *info = binding_info(binding);
    struct tensor whole = test_random_tensor(DTYPE_F32, info->outputs[0].shape);
    AUTO_FREE uint64_t *step_ns = mem_new(info->n_steps, sizeof *step_ns);
    struct run run = {.inputs = texts->inputs, .outputs = &whole.data, .step_ns = step_ns};
    ASSERT_OK(binding_run(binding, worker, &run, &err), err);
    test_assert_close(test_run(model, texts->inputs), &whole, 1e-5);
}

/* An id out of range fails the run, if it is read. */
static bool reads_column(struct model *model, const struct texts *texts, size_t column)
{
    struct error err = {0};
    int64_t id = texts->ids[column];
    texts->ids[column] = VOCABULARY;
    bool has_run = test_try_run(model, texts->inputs, &err) != NULL;
    texts->ids[column] = id;
    return !has_run;
}

static const struct encoder qualifying[] = {
    {0},
    {.positions = "nu = Unsqueeze(n, {0}); p = Slice(places, {0}, nu, {0})"},
    {.positions = "r = Cumulate(mask, one);" LOOK_UP},
    {.positions = "const end: i64[] = 64; all = Range(zero, end, one); up = Range(zero, n, one);"
                  "r = Pick(all, up) axis=0;" LOOK_UP},
    {.bias = "u = Unsqueeze(mask, {1,2}); ub = Cast(u) to=bool; b = Where(ub, 0, -inf)"},
    {.bias = INDEXED_BIAS("n")},
    {.bias = EXPANDED_BIAS("{1,2}")},
    {.head = "y = Slice(h, {0}, {1}, {1})"},
    {.head = WEIGHTS "hm = Binary(h, mf) kind=mul;" MEAN_OF("hm")},
};

TEST_ROUNDS(padding_is_skipped_and_changes_nothing, COUNT_OF(qualifying))
{
    struct model *model = model_of(qualifying[round]);
    ASSERT_MENTIONS(verdict_of(model), "skipped on the CPU, where mask ends");
    static const int64_t used[][2] = {{1, 1}, {5, 16}, {17, 3}, {48, 2}, {4, 49}, {50, 50}};
    for (size_t i = 0; i < COUNT_OF(used); i++) {
        struct texts texts = texts_of(LENGTH, used[i][0], used[i][1]);
        assert_same_as_whole(model, &texts);
    }
    struct texts texts = texts_of(LENGTH, 3, 20);
    texts.mask[0] = texts.mask[LENGTH + 7] = 0;
    assert_same_as_whole(model, &texts);
    ck_assert(reads_column(model, &texts, 31));
    ck_assert(!reads_column(model, &texts, 32));
}

static const struct encoder near_misses[] = {
    {.head = "y = Identity(h)"},
    {.head = "y = Gather(h, zero) axis=1; output h"},
    {.head = "y = Gather(h, {-1}) axis=1"},
    {.head = "y = Gather(h, {40}) axis=1"},
    {.head = "y = Slice(h, {0}, {40}, {1})"},
    {.head = "y = Slice(h, {-1}, {1000}, {1})"},
    {.head = "y = Reduce(h, {1}) kind=mean"},
    {.head = WEIGHTS MEAN_OF("h")},
    {.head = WEIGHTS "hm = Binary(h, mf) kind=mul; y = Reduce(hm, {1}) kind=mean"},
    {.head = WEIGHTS "hm = Binary(h, mf) kind=mul; y = Reduce(hm, {1}) kind=max"},
    {.head = WEIGHTS "mo = Binary(1, mf) kind=sub; hm = Binary(h, mo) kind=mul;" MEAN_OF("hm")},
    {.head = WEIGHTS "hm = Binary(h, mf) kind=mul; hp = Binary(hm, 1) kind=add;" MEAN_OF("hp")},
    {.head = "z = Softmax(h) axis=1; y = Gather(z, zero) axis=1"},
    {.head = "z = Gather(h, zero) axis=1; nf = Cast(n) to=f32; y = Binary(z, nf) kind=div"},
    {.head = "z = Reshape(h, {0,8,-1}) zero_copies=true; y = Gather(z, zero) axis=2"},
    {.head = "ht = Transpose(h, {0,2,1}); y = MatMul(ht, h)"},
    {.positions = "r = Cumulate(ids, one) reverse=true; rm = Binary(r, one) kind=and;"
                  "p = Gather(places, rm)"},
    {.positions = "up = Range(zero, n, one); r = Binary(n, up) kind=sub;" LOOK_UP},
    {.positions = "twice = Binary(n, n) kind=add; far = Range(n, twice, one);"
                  "const last: i64[] = 63; r = Binary(far, last) kind=min;" LOOK_UP},
    {.bias = BIAS_OF("-10000")},
    {.bias = BIAS_OF("-1")},
    {.bias = "b = Identity(0)"},
    {.bias = "u = Unsqueeze(mask, {1,2}); ub = Cast(u) to=bool; b = Where(ub, -3e38, 0)"},
    {.bias = "u = Unsqueeze(mask, {1,2}); ub = Cast(u) to=bool; b = Where(ub, -3e38, -3e38)"},
    {.bias = "u = Unsqueeze(mask, {1,3}); ub = Cast(u) to=bool; b = Where(ub, 0, -3e38)"},
    {.bias = "u = Unsqueeze(mask, {1,2}); v = Unsqueeze(mask, {1,3}); uv = Binary(u, v) kind=mul;"
             "ub = Cast(uv) to=bool; b = Where(ub, 0, -3e38)"},
    {.bias = "u = Unsqueeze(mask, {1,2}); v = Unsqueeze(mask, {0,2}); uv = Binary(u, v) kind=mul;"
             "ub = Cast(uv) to=bool; b = Where(ub, 0, -3e38)"},
    {.bias = INDEXED_BIAS("nr")},
    {.bias = EXPANDED_BIAS("{1,3}")},
    {.head = "const last: i64[1,1,8] = 9 9 9 9 9 9 9 49; y = Pick(h, last) axis=1"},
};

TEST_ROUNDS(what_may_depend_on_padding_runs_whole, COUNT_OF(near_misses))
{
    struct model *model = model_of(near_misses[round]);
    ASSERT_MENTIONS(verdict_of(model), "padding  computed: ");
    struct texts texts = texts_of(LENGTH, 3, 9);
    test_run(model, texts.inputs);
    ck_assert(reads_column(model, &texts, LENGTH - 1));
}

TEST(odd_masks_run_whole)
{
    struct model *model = model_of((struct encoder){0});
    static const struct {
        int64_t used[2];
        size_t at;
        int64_t number;
    } cases[] = {
        {{0, 0}, 0, 0}, {{5, 0}, 0, 1}, {{5, 5}, 2, 2}, {{1, 5}, 0, -1}, {{5, 5}, LENGTH - 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct texts texts = texts_of(LENGTH, cases[i].used[0], cases[i].used[1]);
        texts.mask[cases[i].at] = cases[i].number;
        assert_same_as_whole(model, &texts);
        ck_assert(reads_column(model, &texts, LENGTH - 1));
    }
}

TEST(inputs_of_unlike_shapes_run_whole)
{
    struct texts texts = texts_of(LENGTH, 5, 5);
    texts.inputs[1].shape.dims[0] = 1;
    struct model *model = model_of((struct encoder){0});
    assert_same_as_whole(model, &texts);
    ck_assert(reads_column(model, &texts, LENGTH - 1));
}

TEST(a_warm_short_run_allocates_nothing)
{
    struct model *model = model_of((struct encoder){0});
    struct texts texts = texts_of(LENGTH, 5, 20);
    struct error err = {0};
    OWNED(worker) *worker = worker_new(NULL, &err);
    OWNED(binding) *binding = model_bind(model, texts.inputs, &err);
    ASSERT_OK(worker && binding, err);
    ck_assert(binding_info(binding)->cost_varies);
    struct tensor y = test_tensor("f32[2,8] = random");
    struct run run = {.inputs = texts.inputs, .outputs = &y.data};
    ASSERT_OK(binding_run(binding, worker, &run, &err), err);
    uint64_t before = mem_allocation_count();
    ASSERT_OK(binding_run(binding, worker, &run, &err), err);
    ck_assert_uint_eq(mem_allocation_count(), before);
}
