/* Usage: layout_speed [KERNELS]
 *
 * Times Downsample and Transpose on one thread beside a memcpy of their input, in alternating
 * rounds, once their results agree with the definitions. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "engine/cpu/worker.h"
#include "engine/ir/graph.h"
#include "engine/model.h"
#include "engine/ops/emit.h"
#include "engine/ops/ops.h"

enum { MIN_ROUNDS = 12, CHECKED_ELEMENTS = 100000 };
static const uint64_t min_race_ns = 300 * NS_PER_MS;

struct workload {
    const char *title;
    int64_t dims[4];
    int64_t scale; /* of a Downsample of channels-last images, or 0 */
    int64_t perm[4];
};

static const struct workload workloads[] = {
    {"Downsample 8x512x512x3 by 2", {8, 512, 512, 3}, 2, {0}},
    {"Downsample 8x512x512x3 by 4", {8, 512, 512, 3}, 4, {0}},
    {"Downsample 1x224x224x3 by 2", {1, 224, 224, 3}, 2, {0}},
    {"Downsample 8x512x512x64 by 2", {8, 512, 512, 64}, 2, {0}},
    {"Downsample 8x512x512x64 by 4", {8, 512, 512, 64}, 4, {0}},
    {"Downsample 1x56x56x64 by 2", {1, 56, 56, 64}, 2, {0}},
    {"8x3x512x512 to channels last", {8, 3, 512, 512}, 0, {0, 2, 3, 1}},
    {"8x512x512x3 to channels first", {8, 512, 512, 3}, 0, {0, 3, 1, 2}},
    {"1x3x224x224 to channels last", {1, 3, 224, 224}, 0, {0, 2, 3, 1}},
    {"8x64x112x112 to channels last", {8, 64, 112, 112}, 0, {0, 2, 3, 1}},
    {"8x112x112x64 to channels first", {8, 112, 112, 64}, 0, {0, 3, 1, 2}},
    {"1x64x112x112 to channels last", {1, 64, 112, 112}, 0, {0, 2, 3, 1}},
    {"1x112x112x64 to channels first", {1, 112, 112, 64}, 0, {0, 3, 1, 2}},
    {"Transpose 4096x4096", {1, 1, 4096, 4096}, 0, {0, 1, 3, 2}},
};

static struct model *compile(const struct workload *work, const struct shape *shape,
                             enum kernel_family kernels, struct error *err)
{
    struct graph *graph = graph_new("onnx", err);
    if (!graph)
        return NULL;
    struct value *x = graph_add_input(graph, "x", DTYPE_F32, shape, NULL);
    struct downsample_attrs attrs = {.scale = work->scale};
    graph_add_output(graph, "y",
                     work->scale
                         ? graph_emit(graph, &op_downsample, &attrs, x)
                         : emit_transpose(graph, x, (struct ints){.at = work->perm, .count = 4}));
    return model_compile(graph, &(struct model_options){.kernels = kernels}, err);
}

static float element(const struct tensor *x, const int64_t *at)
{
    const int64_t *dims = x->shape.dims;
    return (
        (const float *)x->data)[((at[0] * dims[1] + at[1]) * dims[2] + at[2]) * dims[3] + at[3]];
}

static double by_definition(const struct workload *work, const struct tensor *x, const int64_t *at)
{
    int64_t from[4], scale = work->scale;
    if (!scale) {
        for (int axis = 0; axis < 4; axis++)
            from[work->perm[axis]] = at[axis];
        return element(x, from);
    }
    double sum = 0;
    for (int64_t i = 0; i < scale * scale; i++)
        sum += element(
            x, (int64_t[]){at[0], at[1] * scale + i / scale, at[2] * scale + i % scale, at[3]});
    return sum / (double)(scale * scale);
}

static bool agrees(const struct workload *work, const struct tensor *x, const struct tensor *y,
                   struct error *err)
{
    for (int i = 0; i < CHECKED_ELEMENTS; i++) {
        int64_t at[4];
        for (int axis = 0; axis < 4; axis++)
            at[axis] = lrand48() % y->shape.dims[axis];
        if (!(fabs(element(y, at) - by_definition(work, x, at)) < 1e-6))
            return error_set(err, ERROR_INTERNAL, "the result is wrong");
    }
    return true;
}

static bool race(const struct workload *work, enum kernel_family kernels, struct worker *worker,
                 struct error *err)
{
    struct tensor x = {.dtype = DTYPE_F32, .shape.rank = 4};
    memcpy(x.shape.dims, work->dims, sizeof work->dims);
    size_t size_bytes = tensor_bytes(&x);
    AUTO_FREE float *from = mem_aligned(size_bytes);
    AUTO_FREE float *to = mem_aligned(size_bytes);
    if (!from || !to)
        return error_no_memory(err);
    for (size_t i = 0; i < size_bytes / sizeof(float); i++)
        from[i] = (float)(i * 40503 % 65521) / 65521;
    x.data = from;

    OWNED(model) *model = compile(work, &x.shape, kernels, err);
    OWNED(binding) *binding = model ? model_bind(model, &x, err) : NULL;
    if (!binding)
        return false;
    struct tensor y = binding_info(binding)->outputs[0];
    y.data = to;

    uint64_t copy_ns = UINT64_MAX, our_ns = UINT64_MAX, end_ns = clock_now_ns() + min_race_ns;
    for (int round = 0; round < MIN_ROUNDS || clock_now_ns() < end_ns; round++) {
        uint64_t start_ns = clock_now_ns();
        memcpy(to, from, size_bytes);
        uint64_t copied_ns = clock_now_ns();
        if (!binding_run(binding, worker, &(struct run){.inputs = &x, .outputs = &y.data}, err))
            return false;
        our_ns = MIN(our_ns, clock_now_ns() - copied_ns);
        copy_ns = MIN(copy_ns, copied_ns - start_ns);
    }
    if (!agrees(work, &x, &y, err))
        return false;
    printf("| %s | %.3g | %.3g | %.2f |\n", work->title, (double)copy_ns / 1e6,
           (double)our_ns / 1e6, (double)our_ns / (double)copy_ns);
    return true;
}

int main(int argc, char **argv)
{
    struct error err = {0};
    enum kernel_family kernels = KERNELS_AUTO;
    OWNED(worker) *worker = worker_new(NULL, &err);
    bool ok = worker && (argc < 2 || kernel_family_parse(argv[1], &kernels, &err));
    if (ok)
        printf("| Float32 | memcpy, ms | inferd, ms | Ratio |\n|---|---|---|---|\n");
    for (size_t i = 0; ok && i < COUNT_OF(workloads); i++)
        ok = race(&workloads[i], kernels, worker, &err);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
