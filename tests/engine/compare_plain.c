/* Usage: compare_plain [--cuda-module FILE] [MODEL_FILE SHAPE]...
 *
 * Runs each model on random input, fully optimised and on plain kernels without passes, and prints
 * any difference. Where requests may merge, it also checks that merging changes no answer.
 * With a module the optimised model runs on the GPU, which must accept it in fp16 as well. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/region.h"
#include "engine/gpu.h"
#include "engine/passes/passes.h"

static struct tensor random_input(enum dtype dtype, struct shape shape, struct region *memory)
{
    static uint64_t state;
    struct tensor x = {dtype, shape, region_new(memory, shape_count(&shape), dtype_size(dtype))};
    for (size_t i = 0; x.data && i < shape_count(&shape); i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        if (dtype == DTYPE_F32)
            ((float *)x.data)[i] = (float)(state >> 40) * 0x1p-22F - 2;
        else
            ((uint8_t *)x.data)[i] = (uint8_t)(state >> 56);
    }
    return x;
}

struct call {
    struct model *model;
    struct gpu_slot *slot; /* or NULL */
    const struct tensor *x;
    struct region *memory;
    struct error *err;
    struct tensor outputs[2];
    bool mergeable, ran;
};

static void call_model(void *context, struct worker *worker)
{
    struct call *call = context;
    OWNED(binding) *binding = model_bind(call->model, call->x, call->err);
    void *places[COUNT_OF(call->outputs)];
    for (size_t i = 0; binding && i < model_info(call->model)->n_outputs; i++) {
        call->outputs[i] = binding_info(binding)->outputs[i];
        places[i] = call->outputs[i].data =
            region_new(call->memory, tensor_bytes(&call->outputs[i]), 1);
    }
    call->mergeable = binding && binding_info(binding)->mergeable;
    struct run run = {.inputs = call->x, .outputs = places};
    bool used_gpu = false;
    call->ran =
        binding && (call->slot ? binding_run_on_gpu(binding, call->slot, &run, &used_gpu, call->err)
                               : binding_run(binding, worker, &run, call->err));
    if (call->ran && call->slot && !used_gpu)
        call->ran = error_set(call->err, ERROR_INTERNAL, "it fell back to the CPU");
}

static bool agree(const struct call *got, const struct call *want, const char *what,
                  struct error *err)
{
    for (size_t i = 0; i < model_info(got->model)->n_outputs; i++) {
        const struct tensor *a = &got->outputs[i], *b = &want->outputs[i];
        if (a->dtype != b->dtype || !shape_equal(&a->shape, &b->shape))
            return error_set(err, ERROR_INTERNAL, "%s: output %zu has another type", what, i);
        double largest = 1,
               worst = a->dtype != DTYPE_F32 && memcmp(a->data, b->data, tensor_bytes(a)) != 0;
        for (size_t k = 0; a->dtype == DTYPE_F32 && k < shape_count(&a->shape); k++) {
            float wanted = ((const float *)b->data)[k],
                  error = fabsf(((const float *)a->data)[k] - wanted);
            largest = fmax(largest, fabsf(wanted));
            worst = isnan(error) ? INFINITY : fmax(worst, error);
        }
        if (worst > 1e-4 * largest)
            return error_set(err, ERROR_INTERNAL, "%s: output %zu is off by %g", what, i, worst);
    }
    return true;
}

/* Puts the request behind another of its size, and compares its half of the answer. */
static bool check_merging(struct pool *pool, const struct call *alone, struct error *err)
{
    struct shape doubled = alone->x->shape;
    doubled.dims[0] *= 2;
    struct tensor x = random_input(alone->x->dtype, doubled, alone->memory);
    memcpy((char *)x.data + tensor_bytes(alone->x), alone->x->data, tensor_bytes(alone->x));
    struct call merged = {alone->model, alone->slot, .x = &x, .memory = alone->memory, .err = err};
    pool_call(pool, call_model, &merged);
    for (size_t i = 0; merged.ran && i < model_info(alone->model)->n_outputs; i++) {
        merged.outputs[i].shape.dims[0] -= alone->outputs[i].shape.dims[0];
        merged.outputs[i].data = (char *)merged.outputs[i].data + tensor_bytes(&alone->outputs[i]);
    }
    return merged.ran && agree(&merged, alone, "merged", err);
}

/* A GPU may only refuse a model that has nothing for it. */
static struct model *load_fast(const char *path, struct gpu *gpu, enum precision precision,
                               struct error *err)
{
    struct model_options options = {.gpus = &gpu, .n_gpus = gpu != NULL, .precision = precision};
    OWNED(model) *model = model_load(path, &options, err);
    const struct error *refusal = model && gpu ? model_placement(model, gpu).refusal : NULL;
    if (!refusal || refusal->code == ERROR_UNSUPPORTED)
        return MOVE(model);
    *err = *refusal;
    return NULL;
}

static bool compare(struct pool *pool, struct gpu *gpu, const char *path, struct shape shape,
                    struct error *err)
{
    OWNED(model) *fast = load_fast(path, gpu, PRECISION_FP32, err);
    OWNED(model) *halved = fast && gpu ? load_fast(path, gpu, PRECISION_FP16, err) : NULL;
    if (!fast || (gpu && !halved))
        return false;
    enum dtype dtype = model_info(fast)->inputs[0].dtype;
    /* Integer nodes are what TFLite's roundings mean, so its quantised models keep that pass. */
    unsigned skipped = dtype == DTYPE_F32 ? PASS_ALL : PASS_ALL & ~(PASS_QUANTIZE | PASS_FOLD);
    OWNED(model) *plain = model_load(
        path, &(struct model_options){.kernels = KERNELS_REFERENCE, .skipped_passes = skipped},
        err);
    if (!plain)
        return false;

    SCOPED(region) memory = {0};
    struct tensor x = random_input(dtype, shape, &memory);
    struct call got = {.model = fast, .x = &x, .memory = &memory, .err = err}, want = got;
    want.model = plain;
    got.slot = gpu && !model_placement(fast, gpu).refusal ? gpu_slot(gpu, 0) : NULL;
    pool_call(pool, call_model, &got);
    pool_call(pool, call_model, &want);
    return got.ran && want.ran && agree(&got, &want, "optimised", err) &&
           (!got.mergeable || check_merging(pool, &got, err));
}

int main(int argc, char **argv)
{
    struct error err = {0};
    OWNED(pool) *pool = pool_new(2, NULL, &err);
    bool has_module = argc > 2 && strcmp(argv[1], "--cuda-module") == 0;
    OWNED(gpus) *gpus =
        pool && has_module ? gpus_open(&(struct gpus_options){.module_path = argv[2]}, &err) : NULL;
    if (!pool || (has_module && !gpus)) {
        puts(err.message);
        return EXIT_FAILURE;
    }
    int failures = 0;
    for (int i = has_module ? 3 : 1; i + 1 < argc; i += 2) {
        struct shape shape = {0};
        for (char *at = argv[i + 1]; *at && shape.rank < MAX_RANK; at += *at == ',')
            shape.dims[shape.rank++] = strtoll(at, &at, 10);
        if (!compare(pool, gpus ? gpus->at[0] : NULL, argv[i], shape, &err)) {
            printf("%s: %s\n", argv[i], err.message);
            failures++;
        }
    }
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
