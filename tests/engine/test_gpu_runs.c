/* Slots, buckets, memory, faults and the comparison with the CPU. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "tests/support/gpu.h"

static const char layers[] =
    "input x: f32[N,8]; const w: f32[8,8] = random; const v: f32[4,8] = random\n"
    "a = Conv(x, w); b = Softmax(a) axis=1; y = Conv(b, v); output y";

static const char lookup[] = "input ids: i64[N,3]; const table: f32[10,8] = random\n"
                             "const w: f32[4,8] = random; e = Gather(table, ids); y = Conv(e, w)\n"
                             "output y";

static struct tensor rows_of(int count)
{
    return test_tensor(test_format("f32[%d,8] = random", count));
}

static size_t used_bytes(void)
{
    return gpu_info(test_gpu(0)).used_bytes;
}

TEST_ROUNDS(every_batch_size_gives_the_cpus_results, 2)
{
    setenv("INFERD_CUDA_GRAPHS", round ? "0" : "1", true);
    struct model *model = test_gpu_model(layers, PRECISION_FP32);
    static const int sizes[] = {1, 3, 2, 9, 13, 5, 100, 3, 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct tensor x = rows_of(sizes[i]);
        test_assert_gpu_agrees(model, &x, 1e-5);
    }
    ck_assert_str_eq(test_gpu_log(), "");
}

TEST(rows_that_affect_each_other_are_not_padded)
{
    struct model *model = test_gpu_model(
        "input x: f32[N,8]; const w: f32[8,8] = random; a = Conv(x, w); y = Softmax(a); output y",
        PRECISION_FP32);
    struct tensor x = rows_of(3);
    test_assert_gpu_agrees(model, &x, 1e-5);
}

TEST(a_warm_run_allocates_nothing_on_any_slot)
{
    struct model *model = test_gpu_model(layers, PRECISION_FP16);
    struct error err = {0};
    struct tensor x = rows_of(1), y = test_tensor("f32[1,4] = random");
    OWNED(binding) *binding = model_bind(model, &x, &err);
    struct run run = {.inputs = &x, .outputs = &y.data};
    test_gpu_inject("memory-full");
    uint64_t before = mem_allocation_count();
    for (size_t slot = 0; slot < GPU_SLOTS; slot++) {
        bool used_gpu;
        ASSERT_OK(binding_run_on_gpu(binding, gpu_slot(test_gpu(0), slot), &run, &used_gpu, &err),
                  err);
        ck_assert(used_gpu);
    }
    ck_assert_uint_eq(mem_allocation_count(), before);
    ck_assert_str_eq(test_gpu_log(), ""); /* so no graph was made, either */
}

TEST(more_shapes_than_the_caches_hold_still_run)
{
    struct model *model =
        test_gpu_model("input x: f32[1,L]; y = Unary(x) kind=neg; output y", PRECISION_FP32);
    for (int length = 1; length <= 300; length++) {
        struct tensor x = test_random_tensor(DTYPE_F32, (struct shape){2, {1, length % 280 + 1}});
        for (int use = 0; use < 2; use++) {
            struct error err;
            bool used_gpu = false;
            const struct tensor *y = test_try_gpu_run(model, &x, 0, &used_gpu, &err);
            size_t last = (size_t)length % 280;
            ck_assert(y && used_gpu && test_element(y, last) == -test_element(&x, last));
        }
    }
}

struct client {
    const struct binding *binding;
    struct tensor x, y;
    size_t slot;
    bool ok;
    struct error err;
};

static void *run_often(void *context)
{
    struct client *client = context;
    struct run run = {.inputs = &client->x, .outputs = &client->y.data};
    bool used_gpu = client->ok = true;
    for (int i = 0; i < 10 && client->ok; i++)
        client->ok = binding_run_on_gpu(client->binding, gpu_slot(test_gpu(0), client->slot), &run,
                                        &used_gpu, &client->err) &&
                     used_gpu;
    return NULL;
}

/* The small budget holds the weights and one slot's arena, but not two. */
TEST_ROUNDS(slots_run_at_once_or_take_turns_with_scarce_memory, 2)
{
    test_gpu(round ? 100 << 10 : 0);
    struct model *model = test_gpu_model(layers, PRECISION_FP32);
    struct client clients[GPU_SLOTS];
    struct binding *bindings[GPU_SLOTS];
    pthread_t threads[GPU_SLOTS];
    for (size_t i = 0; i < GPU_SLOTS; i++) {
        clients[i] = (struct client){.x = rows_of(1000), test_tensor("f32[1000,4] = random"), i};
        clients[i].binding = bindings[i] = model_bind(model, &clients[i].x, &clients[i].err);
    }
    for (size_t i = 0; i < GPU_SLOTS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_often, &clients[i]), 0);
    for (size_t i = 0; i < GPU_SLOTS; i++) {
        pthread_join(threads[i], NULL);
        ASSERT_OK(clients[i].ok, clients[i].err);
        test_assert_close(&clients[i].y, test_run(model, &clients[i].x), 1e-5);
        binding_free(bindings[i]);
    }
}

TEST(an_index_out_of_range_gets_the_cpus_message_and_harms_nothing)
{
    struct model *model = test_gpu_model(lookup, PRECISION_FP32);
    struct tensor bad = test_tensor("i64[1,3] = 1 4000000000 2"),
                  good = test_tensor("i64[1,3] = 1 -1 9");
    struct error want = {0}, got = {0};
    bool used_gpu;
    ck_assert(!test_try_run(model, &bad, &want));
    ck_assert(!test_try_gpu_run(model, &bad, 0, &used_gpu, &got));
    ck_assert_str_eq(got.message, want.message);
    test_assert_gpu_agrees(model, &good, 1e-5);
}

TEST(the_budget_refuses_a_model_or_a_request_by_itself)
{
    test_gpu(64 << 10);
    struct model *model = test_gpu_model(layers, PRECISION_FP32);
    struct error err = {0};
    OWNED(model) *large = test_try_gpu_model(
        "input x: f32[N,256]; const w: f32[256,256] = random; y = Conv(x, w); output y",
        PRECISION_FP32, &err);
    ASSERT_OK(large, err);
    ck_assert_int_eq(model_placement(large, test_gpu(0)).refusal->code, ERROR_TOO_LARGE);

    bool used_gpu;
    struct tensor many = rows_of(5000), few = rows_of(2);
    ck_assert(!test_try_gpu_run(model, &many, 0, &used_gpu, &err));
    ck_assert_int_eq(err.code, ERROR_TOO_LARGE);
    ASSERT_MENTIONS(err.message, "cuda:0");
    test_assert_gpu_agrees(model, &few, 1e-5);
}

TEST(freeing_a_model_gives_back_its_weights)
{
    struct error err = {0};
    struct model *model = test_try_gpu_model(layers, PRECISION_FP32, &err);
    ASSERT_OK(model, err);
    size_t held = model_placement(model, test_gpu(0)).device_bytes, before = used_bytes();
    ck_assert_uint_ge(held, (8 * 8 + 4 * 8) * sizeof(float));
    model_free(model);
    ck_assert_uint_eq(used_bytes(), before - held);
}

/* The larger input alone is more than the pinned memory that a slot may keep. */
TEST_ROUNDS(an_idle_slot_gives_back_much_memory_and_keeps_little, 2)
{
    bool is_much = round;
    struct model *model = test_gpu_model(
        "input x: f32[N,1024]; y = Slice(x, {0}, {1}, {1}); output y", PRECISION_FP32);
    struct tensor x = test_random_tensor(DTYPE_F32, (struct shape){2, {is_much ? 1100 : 2, 1024}});
    test_assert_gpu_agrees(model, &x, 0);
    size_t before = used_bytes();
    gpu_slot_trim(gpu_slot(test_gpu(0), 0));
    if (is_much)
        ck_assert_uint_le(used_bytes(), before - tensor_bytes(&x));
    else
        ck_assert_uint_eq(used_bytes(), before);
    test_assert_gpu_agrees(model, &x, 0); /* no graph may point into what was freed */
    ck_assert_str_eq(test_gpu_log(), "");
}

/* Returns whether all went well. Whatever did not must say that memory was lacking. */
static bool load_and_run(struct graph *graph, const struct tensor *x, const struct tensor *want)
{
    struct gpu *gpu = test_gpu(0);
    struct error err = {0};
    struct model_options options = {.gpus = &gpu, .n_gpus = 1, .precision = PRECISION_FP16};
    OWNED(model) *model = model_compile(graph, &options, &err);
    if (model && model_placement(model, gpu).refusal)
        err = *model_placement(model, gpu).refusal;
    bool used_gpu = false;
    if (model && !model_placement(model, gpu).refusal) {
        float elements[5 * 4];
        struct tensor y = {want->dtype, want->shape, elements};
        struct run run = {.inputs = x, .outputs = &y.data};
        OWNED(binding) *binding = model_bind(model, x, &err);
        for (int use = 0; binding && use < 2; use++) {
            if (!binding_run_on_gpu(binding, gpu_slot(gpu, 0), &run, &used_gpu, &err))
                break;
            test_assert_close(&y, want, 1e-2);
        }
    }
    if (!used_gpu)
        ASSERT_MENTIONS(err.message, "memory");
    return used_gpu;
}

/* A request that cannot fit makes every slot give up its memory. */
static void empty_the_slots(void)
{
    struct error err = {0};
    test_gpu_inject("memory-full");
    OWNED(model) *model = test_try_gpu_model(layers, PRECISION_FP32, &err);
    ASSERT_OK(model, err);
    test_gpu_inject("none");
}

static struct graph *same_layers(void)
{
    test_seed(1);
    return test_graph(layers);
}

TEST_ROUNDS(any_one_allocation_may_fail, 3)
{
    struct tensor x = rows_of(5);
    test_seed(1);
    const struct tensor *want = test_run(test_model(layers, NULL), &x);
    test_gpu(0);
    uint64_t start = mem_allocation_count();
    ck_assert(load_and_run(same_layers(), &x, want));
    uint64_t points = round == 2 ? mem_allocation_count() - start : 24;

    size_t failures = 0;
    for (uint64_t n = 1; n <= points; n++) {
        empty_the_slots();
        ck_assert_uint_eq(used_bytes(), 0);
        struct graph *graph = same_layers();
        if (round == 2)
            mem_fail_allocation(mem_allocation_count() + n);
        else
            test_gpu_inject(test_format("%s:%d", round ? "memory-full" : "out-of-memory", (int)n));
        bool ran = load_and_run(graph, &x, want);
        mem_fail_allocation(0);
        failures += !ran;
        ck_assert_msg(ran || n < points, "there are more allocations than were tried");
    }
    ck_assert_uint_gt(failures, 1);
    test_gpu_inject("none");
    ck_assert(load_and_run(same_layers(), &x, want));
}

TEST(a_sticky_error_gives_no_result_and_loses_the_gpu)
{
    struct model *model = test_gpu_model(layers, PRECISION_FP32);
    struct tensor x = rows_of(1);
    struct error err = {0};
    bool used_gpu;
    test_gpu_inject("sticky:2");
    for (size_t slot = 0; slot < GPU_SLOTS; slot++) {
        ck_assert(!test_try_gpu_run(model, &x, slot, &used_gpu, &err));
        ck_assert_int_eq(err.code, ERROR_UNAVAILABLE);
    }
    ck_assert(!gpu_is_healthy(test_gpu(0), 0, &err));
    ASSERT_MENTIONS(err.message, "cuda:0 is lost");
    ASSERT_MENTIONS(err.message, "illegal");
}

TEST(a_hang_is_seen_from_another_thread)
{
    struct model *model = test_gpu_model(layers, PRECISION_FP32);
    static struct client client;
    client = (struct client){.x = rows_of(1), test_tensor("f32[1,4] = random")};
    client.binding = model_bind(model, &client.x, &client.err);
    struct error err = {0};
    ck_assert(gpu_is_healthy(test_gpu(0), 1, &err));

    test_gpu_inject("hang");
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, run_often, &client), 0);
    while (gpu_is_healthy(test_gpu(0), 20 * NS_PER_MS, &err))
        usleep(1000);
    ASSERT_MENTIONS(err.message, "hangs");
    bool used_gpu;
    ck_assert(!test_try_gpu_run(model, &client.x, 1, &used_gpu, &err));
    ck_assert_int_eq(err.code, ERROR_UNAVAILABLE);
}

TEST_ROUNDS(wrong_results_at_load_are_never_served, 3)
{
    struct error err = {0};
    test_gpu_inject("wrong");
    OWNED(model) *model = test_try_gpu_model(layers, (enum precision)round, &err);
    ASSERT_OK(model, err);
    const struct error *refusal = model_placement(model, test_gpu(0)).refusal;
    ck_assert(refusal && refusal->code == ERROR_INTERNAL);
    ASSERT_MENTIONS(refusal->message, "fails the comparison with the CPU");

    bool used_gpu;
    struct tensor x = rows_of(2);
    const struct tensor *got = test_try_gpu_run(model, &x, 0, &used_gpu, &err);
    ASSERT_OK(got && !used_gpu, err);
    test_assert_close(got, test_run(model, &x), 0);
}

TEST(a_graph_cannot_pass_on_the_results_of_the_run_before)
{
    struct error err = {0};
    test_gpu_inject("idle-graph");
    OWNED(model) *model = test_try_gpu_model(layers, PRECISION_FP32, &err);
    ASSERT_OK(model, err);
    ck_assert(model_placement(model, test_gpu(0)).refusal);
}

TEST(a_model_that_needs_real_inputs_is_compared_on_its_first_run)
{
    struct model *model = test_gpu_model(
        "input x: f32[...]; const w: f32[8,8] = random; y = Conv(x, w); output y", PRECISION_FP32);
    struct tensor x = rows_of(2);
    struct error err = {0};
    bool used_gpu;
    test_gpu_inject("wrong");
    const struct tensor *got = test_try_gpu_run(model, &x, 0, &used_gpu, &err);
    ASSERT_OK(got && !used_gpu, err);
    test_assert_close(got, test_run(model, &x), 0);
    ck_assert(model_placement(model, test_gpu(0)).refusal);
    ASSERT_MENTIONS(test_gpu_log(), "fails the comparison with the CPU");
}

/* The difference of two nearly equal layers keeps their rounding errors, and little else. */
static const char *cancelling(const char *factor)
{
    return test_format("input x: f32[N,64]; const w: f32[256,64] = random; a = Conv(x, w)\n"
                       "z = Binary(x, %s) kind=mul; b = Conv(z, w); c = Unary(a) kind=abs\n"
                       "d = Unary(b) kind=abs; y = Binary(c, d) kind=sub; output y",
                       factor);
}

TEST(rounding_that_a_model_magnifies_is_told_from_a_wrong_kernel)
{
    test_gpu_model(cancelling("1.015625"), PRECISION_FP16);
    ASSERT_MENTIONS(test_gpu_log(), "each kernel is right");

    struct error err = {0};
    OWNED(model) *useless = test_try_gpu_model(cancelling("1.0002"), PRECISION_FP16, &err);
    ASSERT_OK(useless, err);
    ck_assert(model_placement(useless, test_gpu(0)).refusal);
    ASSERT_MENTIONS(model_placement(useless, test_gpu(0)).refusal->message, "the bound is 0.1");
}

TEST(fp32_pardons_no_mismatch)
{
    struct error err = {0};
    OWNED(model) *model = test_try_gpu_model(cancelling("1.0001"), PRECISION_FP32, &err);
    ASSERT_OK(model, err);
    ck_assert(model_placement(model, test_gpu(0)).refusal);
    ASSERT_MENTIONS(model_placement(model, test_gpu(0)).refusal->message, "each kernel is right");
}

TEST_ROUNDS(results_that_are_all_nan_prove_nothing, 2)
{
    /* The made-up row lies in [0, 1), and has no such roots. */
    struct model *model =
        test_gpu_model("input x: f32[N,8]; const w: f32[8,8] = random; a = Unary(x) kind=neg\n"
                       "b = Unary(a) kind=sqrt; y = Conv(b, w); output y",
                       PRECISION_FP32);
    float elements[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    struct tensor x = {DTYPE_F32, {.rank = 2, .dims = {1, 8}}, elements};
    struct error err = {0};
    bool used_gpu, is_faulty = round;
    ASSERT_OK(test_try_gpu_run(model, &x, 0, &used_gpu, &err) && !used_gpu, err);

    for (size_t i = 0; i < COUNT_OF(elements); i++)
        elements[i] = -elements[i];
    test_gpu_inject(is_faulty ? "wrong" : "none");
    ASSERT_OK(test_try_gpu_run(model, &x, 0, &used_gpu, &err), err);
    ck_assert(used_gpu == !is_faulty);
    ck_assert(!model_placement(model, test_gpu(0)).refusal == !is_faulty);
}

TEST(a_missing_module_or_gpu_is_named)
{
    struct error err = {0};
    ck_assert(!gpus_open(&(struct gpus_options){.module_path = "absent.so"}, &err));
    ASSERT_MENTIONS(err.message, "absent.so");
    struct gpus_options options = {.module_path = getenv("INFERD_EMULATED_MODULE"), .ordinal = 5};
    ck_assert(!gpus_open(&options, &err));
    ASSERT_MENTIONS(err.message, "there is no cuda:5");
}
