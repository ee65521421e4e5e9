#include "tests/support/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/mem.h"

/* Reachable from here, what a test made is no leak when its process ends. */
static struct region kept;
static struct gpus *gpus;
static char logged[1 << 16], fault_file[64];

static void keep_line(const char *line)
{
    size_t used = strlen(logged);
    snprintf(logged + used, sizeof logged - used, "%s\n", line);
}

static void remove_fault_file(void)
{
    unlink(fault_file);
}

struct gpu *test_gpu(size_t budget_bytes)
{
    if (gpus)
        return gpus->at[0];
    snprintf(fault_file, sizeof fault_file, "gpu-fault-%d", (int)getpid());
    setenv("EMULATED_FAULT_FILE", fault_file, true);
    atexit(remove_fault_file);
    struct error err = {0};
    struct gpus_options options = {
        .module_path = getenv("INFERD_EMULATED_MODULE"),
        .budget_bytes = budget_bytes,
        .log = keep_line,
    };
    ASSERT_OK(gpus = gpus_open(&options, &err), err);
    return gpus->at[0];
}

const char *test_gpu_log(void)
{
    return logged;
}

void test_gpu_inject(const char *fault)
{
    test_gpu(0);
    const char *draft = test_format("%s.new", fault_file);
    FILE *file = fopen(draft, "w");
    ck_assert(file && fputs(fault, file) >= 0 && fclose(file) == 0);
    ck_assert(rename(draft, fault_file) == 0);
}

struct model *test_try_gpu_model(const char *text, enum precision precision, struct error *err)
{
    struct gpu *gpu = test_gpu(0);
    struct model_options options = {.gpus = &gpu, .n_gpus = 1, .precision = precision};
    return model_compile(test_graph(text), &options, err);
}

struct model *test_gpu_model(const char *text, enum precision precision)
{
    struct gpu *gpu = test_gpu(0);
    struct model *model = test_model(
        text, &(struct model_options){.gpus = &gpu, .n_gpus = 1, .precision = precision});
    const struct error *refusal = model_placement(model, gpu).refusal;
    ck_assert_msg(!refusal, "%s", refusal->message);
    return model;
}

const char *test_placement_text(const struct model *model)
{
    SCOPED(buffer) text = {0};
    model_print_placement(model, test_gpu(0), &text);
    return test_format("%s", text.data ? text.data : "");
}

static bool deliver(void *outputs, size_t index, const struct tensor *result, struct error *err)
{
    struct tensor *copy = (struct tensor *)outputs + index;
    *copy = *result;
    copy->data = region_copy(&kept, result->data, tensor_bytes(result), 1);
    return copy->data || error_no_memory(err);
}

const struct tensor *test_try_gpu_run(struct model *model, const struct tensor *inputs, size_t slot,
                                      bool *used_gpu, struct error *err)
{
    enum { MOST_OUTPUTS = 8 };
    OWNED(binding) *binding = model_bind(model, inputs, err);
    if (!binding)
        return NULL;
    size_t count = model_info(model)->n_outputs;
    struct tensor *outputs = region_new(&kept, count, sizeof *outputs);
    void *places[MOST_OUTPUTS];
    ck_assert(outputs && count <= MOST_OUTPUTS);
    for (size_t i = 0; binding_info(binding)->outputs && i < count; i++) {
        const struct tensor *type = &binding_info(binding)->outputs[i];
        outputs[i] = test_random_tensor(type->dtype, type->shape);
        places[i] = outputs[i].data;
    }
    struct run run = {.inputs = inputs, .outputs = places, .deliver = deliver, .context = outputs};
    return binding_run_on_gpu(binding, gpu_slot(test_gpu(0), slot), &run, used_gpu, err) ? outputs
                                                                                         : NULL;
}

void test_assert_gpu_agrees(struct model *model, const struct tensor *inputs, double tolerance)
{
    const struct tensor *want = test_run(model, inputs);
    for (int round = 0; round < 2; round++) {
        struct error err = {0};
        bool used_gpu;
        const struct tensor *got = test_try_gpu_run(model, inputs, 0, &used_gpu, &err);
        ASSERT_OK(got, err);
        ck_assert_msg(used_gpu, "it ran on the CPU: %s", logged);
        for (size_t i = 0; i < model_info(model)->n_outputs; i++)
            test_assert_close(&got[i], &want[i], tolerance);
    }
}
