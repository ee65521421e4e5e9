#include "tests/fuzz/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "engine/cpu/worker.h"
#include "engine/model.h"

enum { MAX_TENSOR_BYTES = 1 << 20, MAX_REQUEST_BYTES = 32 << 20, N_REQUESTS = 3 };

/* Not from base/mem.h, where allocations are made to fail. */
static void *allocate(size_t size_bytes)
{
    void *memory = calloc(1, MAX(size_bytes, 1));
    FUZZ_CHECK(memory);
    return memory;
}

/* The first request is tame, so that it is likely to run. The last has wild values. */
static void fill(const struct tensor *tensor, int request)
{
    static const float wild_floats[] = {0, -1, 1e-40F, 3e9F, -3e38F, 1e19F, INFINITY, NAN};
    size_t width = dtype_size(tensor->dtype), count = shape_count(&tensor->shape);
    size_t period = MIN(count, 61);
    char *elements = tensor->data;
    for (size_t i = 0; i < period; i++) {
        bool is_wild = request == N_REQUESTS - 1 && fuzz_below(2);
        float real = is_wild ? wild_floats[fuzz_below(COUNT_OF(wild_floats))]
                             : (float)fuzz_below(17) / 4 - (float)request;
        int64_t bits = is_wild ? fuzz_awkward_number() : (int64_t)fuzz_below(2 + request);
        if (tensor->dtype == DTYPE_F32)
            memcpy(&bits, &real, sizeof real);
        else if (tensor->dtype == DTYPE_F64)
            memcpy(&bits, &(double){real}, sizeof(double));
        else if (tensor->dtype == DTYPE_BOOL)
            bits &= 1;
        memcpy(elements + i * width, &bits, width);
    }
    for (size_t done = period; done < count; done *= 2)
        memcpy(elements + done * width, elements, MIN(done, count - done) * width);
}

/* Open sizes mostly agree, since most models need them to. */
static bool make_inputs(const struct model_info *info, struct tensor *inputs, int request)
{
    static const int64_t sizes[] = {0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 8, 17};
    int64_t usual = request ? sizes[fuzz_below(COUNT_OF(sizes))] : 1 + (int64_t)fuzz_below(4);
    size_t total_bytes = 0;
    for (size_t i = 0; i < info->n_inputs; i++) {
        struct tensor *input = &inputs[i];
        *input = (struct tensor){info->inputs[i].dtype, info->inputs[i].shape, NULL};
        bool has_rank = input->shape.rank != RANK_UNKNOWN;
        if (!has_rank)
            input->shape.rank = (int)fuzz_below(5);
        for (int axis = 0; axis < input->shape.rank; axis++)
            if (!has_rank || input->shape.dims[axis] < 0)
                input->shape.dims[axis] =
                    request && fuzz_below(4) == 0 ? sizes[fuzz_below(COUNT_OF(sizes))] : usual;
        if (!shape_is_valid(&input->shape))
            return false;
        total_bytes += tensor_bytes(input);
        if (total_bytes > MAX_TENSOR_BYTES)
            return false;
        input->data = allocate(tensor_bytes(input));
        fill(input, request);
    }
    return true;
}

/* What a model has answered so far. */
struct trial {
    const struct model_info *info;
    uint64_t digest;
};

static void note(struct trial *trial, const void *bytes, size_t size)
{
    trial->digest = fuzz_hash(trial->digest, bytes, size);
}

static void note_error(struct trial *trial, const struct error *err)
{
    fuzz_check_error(err);
    note(trial, &err->code, sizeof err->code);
    note(trial, err->message, strlen(err->message));
}

static bool deliver(void *context, size_t output, const struct tensor *result,
                    struct error *err UNUSED)
{
    struct trial *trial = context;
    FUZZ_CHECK(result->dtype == trial->info->outputs[output].dtype);
    FUZZ_CHECK(shape_is_valid(&result->shape));
    note(trial, result->shape.dims, (size_t)result->shape.rank * sizeof(int64_t));
    note(trial, result->data, tensor_bytes(result));
    return true;
}

static bool infer(struct trial *trial, struct model *model, struct worker *worker,
                  const struct tensor *inputs, struct error *err)
{
    OWNED(binding) *binding = model_bind(model, inputs, err);
    if (!binding)
        return false;
    const struct tensor *known = binding_info(binding)->outputs;
    size_t n_known = known ? trial->info->n_outputs : 0, total_bytes = 0;
    for (size_t i = 0; i < n_known; i++)
        total_bytes += tensor_bytes(&known[i]);
    if (total_bytes > MAX_REQUEST_BYTES)
        return true;

    void **outputs = allocate(n_known * sizeof *outputs);
    for (size_t i = 0; i < n_known; i++)
        outputs[i] = allocate(tensor_bytes(&known[i]));
    struct run run = {inputs, outputs, &fuzz_is_late, .deliver = deliver, .context = trial};
    bool ran = binding_run(binding, worker, &run, err);
    for (size_t i = 0; i < n_known; i++) {
        if (ran)
            deliver(trial, i, &(struct tensor){known[i].dtype, known[i].shape, outputs[i]}, err);
        free(outputs[i]);
    }
    free(outputs);
    return ran;
}

static void try_request(struct trial *trial, struct model *model, struct worker *worker,
                        int request)
{
    size_t n_inputs = trial->info->n_inputs;
    struct tensor *inputs = allocate(n_inputs * sizeof *inputs);
    struct error err = {0};
    if (make_inputs(trial->info, inputs, request) && !infer(trial, model, worker, inputs, &err) &&
        (err.code != ERROR_NO_MEMORY || !infer(trial, model, worker, inputs, &err)))
        note_error(trial, &err);
    for (size_t i = 0; i < n_inputs; i++)
        free(inputs[i].data);
    free(inputs);
}

uint64_t fuzz_model_once(const uint8_t *data, size_t size, struct worker *worker)
{
    static const enum kernel_family families[] = {
        KERNELS_AUTO, KERNELS_AUTO, KERNELS_AVX2, KERNELS_PORTABLE, KERNELS_REFERENCE, KERNELS_BLAS,
    };
    fuzz_seed_by(data, size);
    struct model_options options = {
        .kernels = families[fuzz_below(COUNT_OF(families))],
        .max_tensor_bytes = MAX_TENSOR_BYTES,
    };
    struct error err = {0};
    OWNED(model) *model = model_load_bytes(data, size, &options, &err);
    if (!model && err.code == ERROR_NO_MEMORY)
        model = model_load_bytes(data, size, &options, &err);
    struct trial trial = {model ? model_info(model) : NULL, 0};
    if (!model) {
        note_error(&trial, &err);
        return trial.digest;
    }
    note(&trial, &(bool){trial.info->unmerged_reason != NULL}, sizeof(bool));
    if (fuzz_below(8) == 0) {
        SCOPED(buffer) text = {0};
        model_print_graph(model, &text);
    }
    for (int request = 0; request < N_REQUESTS && !fuzz_is_late; request++)
        try_request(&trial, model, worker, request);
    return trial.digest;
}

struct worker *fuzz_model_worker(void)
{
    static struct budget budget = {.limit_bytes = MAX_REQUEST_BYTES, .setting = "the limit"};
    static struct worker *worker;
    struct error err;
    if (!worker)
        worker = worker_new(&budget, &err);
    FUZZ_CHECK(worker && budget.used_bytes == worker->arena.size_bytes);
    return worker;
}

void fuzz_model(const uint8_t *data, size_t size)
{
    uint64_t first = mem_allocation_count();
    fuzz_model_once(data, size, fuzz_model_worker());
    if (fuzz_is_late || fuzz_below(8))
        return;
    uint64_t count = mem_allocation_count() - first;
    mem_fail_allocation(first + count + 1 + fuzz_below(count));
    fuzz_model_once(data, size, fuzz_model_worker());
    mem_fail_allocation(0);
}
