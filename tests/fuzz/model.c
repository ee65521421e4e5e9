#include "tests/fuzz/model.h"

#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "base/region.h"
#include "engine/model.h"

enum { MAX_TENSOR_BYTES = 1 << 20, MAX_REQUEST_BYTES = 32 << 20, N_REQUESTS = 3 };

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
static bool make_inputs(const struct model_info *info, struct tensor *inputs, int request,
                        struct region *memory)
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
        input->data = region_new(memory, tensor_bytes(input), 1);
        FUZZ_CHECK(input->data);
        fill(input, request);
    }
    return true;
}

static bool deliver(void *context, size_t output, const struct tensor *result,
                    struct error *err UNUSED)
{
    const struct port *port = &((const struct model_info *)context)->outputs[output];
    FUZZ_CHECK(result->dtype == port->dtype && shape_is_valid(&result->shape));
    fuzz_touch(result->data, tensor_bytes(result));
    return true;
}

static void try_request(struct model *model, struct worker *worker, int request)
{
    const struct model_info *info = model_info(model);
    SCOPED(region) memory = {0};
    struct tensor *inputs = region_new(&memory, info->n_inputs, sizeof *inputs);
    void **outputs = region_new(&memory, info->n_outputs, sizeof *outputs);
    FUZZ_CHECK(inputs && outputs);
    if (!make_inputs(info, inputs, request, &memory))
        return;

    struct error err = {0};
    OWNED(binding) *binding = model_bind(model, inputs, &err);
    const struct tensor *known = binding ? binding_info(binding)->outputs : NULL;
    for (size_t i = 0, total_bytes = 0; known && i < info->n_outputs; i++) {
        FUZZ_CHECK(known[i].dtype == info->outputs[i].dtype && shape_is_valid(&known[i].shape));
        total_bytes += tensor_bytes(&known[i]);
        if (total_bytes > MAX_REQUEST_BYTES)
            return;
        outputs[i] = region_new(&memory, tensor_bytes(&known[i]), 1);
        FUZZ_CHECK(outputs[i]);
    }
    struct run run = {inputs, outputs, &fuzz_is_late, .deliver = deliver, .context = (void *)info};
    if (!binding || !binding_run(binding, worker, &run, &err))
        fuzz_check_error(&err);
}

void fuzz_model(const uint8_t *data, size_t size)
{
    static const enum kernel_family families[] = {KERNELS_AUTO,      KERNELS_AUTO,
                                                  KERNELS_AVX2,      KERNELS_PORTABLE,
                                                  KERNELS_REFERENCE, KERNELS_BLAS};
    static struct budget budget = {.limit_bytes = MAX_REQUEST_BYTES, .setting = "the limit"};
    static struct worker *worker;
    struct error err = {0};
    if (!worker)
        worker = worker_new(&budget, &err);
    FUZZ_CHECK(worker);

    fuzz_seed_by(data, size);
    struct model_options options = {
        .kernels = families[fuzz_below(COUNT_OF(families))],
        .max_tensor_bytes = MAX_TENSOR_BYTES,
    };
    OWNED(model) *model = model_load_bytes(data, size, &options, &err);
    if (!model) {
        fuzz_check_error(&err);
        return;
    }
    if (fuzz_below(8) == 0) {
        SCOPED(buffer) text = {0};
        model_print_graph(model, &text);
    }
    for (int request = 0; request < N_REQUESTS && !fuzz_is_late; request++)
        try_request(model, worker, request);
}
