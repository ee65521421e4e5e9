/* engine/device/device.c: opens the CUDA module and its GPUs, and keeps track of their health. */
#include "engine/device/device.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/device/build_id.h"

#define MODULE_FILE "libinferd-cuda.so"

struct path {
    char text[PATH_MAX + sizeof "/../lib/inferd/" MODULE_FILE];
};

static bool find_module(struct path *path, struct error *err)
{
    char program[PATH_MAX] = "";
    bool is_known = readlink("/proc/self/exe", program, sizeof program - 1) > 0;
    const char *folder = dirname(program);
    static const char *const neighbours[] = {"", "../lib/inferd/"};
    for (size_t i = 0; is_known && i < COUNT_OF(neighbours); i++) {
        snprintf(path->text, sizeof path->text, "%s/%s" MODULE_FILE, folder, neighbours[i]);
        if (access(path->text, F_OK) == 0)
            return true;
    }
    snprintf(path->text, sizeof path->text, "%s", MODULE_FOLDER "/" MODULE_FILE);
    return access(path->text, F_OK) == 0 ||
           error_set(err, ERROR_NOT_FOUND, "the CUDA module, %s, is not installed", path->text);
}

/* The module is large, and a host without a driver need not pay for loading it. */
static bool find_driver(struct error *err)
{
    return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) ||
           error_set(err, ERROR_UNAVAILABLE, "no NVIDIA driver is installed (%s)", dlerror());
}

static bool load_module(const char *given, const struct cuda_module **module, struct error *err)
{
    struct path path;
    if (given) /* dlopen would search the system's folders for a bare name */
        snprintf(path.text, sizeof path.text, "%s%s", strchr(given, '/') ? "" : "./", given);
    else if (!find_driver(err) || !find_module(&path, err))
        return false;

    /* It is never closed: the CUDA runtime leaves threads and exit handlers behind. */
    void *handle = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return error_set(err, ERROR_IO, "cannot open the CUDA module: %s", dlerror());
    const struct cuda_module *(*entry)(void) = dlsym(handle, CUDA_MODULE_ENTRY);
    if (!entry)
        return error_set(err, ERROR_INVALID, "%s is not a CUDA module for this inferd", path.text);
    *module = entry();
    return strcmp((*module)->build, BUILD_ID) == 0 ||
           error_set(err, ERROR_INVALID, "the CUDA module %s is of build %s, but inferd is of %s",
                     path.text, (*module)->build, BUILD_ID);
}

static bool charge(void *owner, size_t size_bytes, struct error *err)
{
    struct gpu *gpu = owner;
    if (budget_charge(&gpu->budget, size_bytes, err))
        return true;
    error_prefix(err, "%s", gpu->name);
    return false;
}

static void refund(void *owner, size_t size_bytes)
{
    budget_refund(&((struct gpu *)owner)->budget, size_bytes);
}

static void poison(void *owner, const char *cause)
{
    struct gpu *gpu = owner;
    if (atomic_exchange(&gpu->is_failing, true))
        return;
    snprintf(gpu->cause, sizeof gpu->cause, "%s", cause);
    gpu->is_lost = true;
}

static void log_line(void *owner, const char *line)
{
    gpu_log(owner, "%s", line);
}

void gpu_log(const struct gpu *gpu, const char *format, ...)
{
    char line[sizeof(struct error) + 256];
    size_t used = (size_t)snprintf(line, sizeof line, "%s: ", gpu->name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, sizeof line - used, format, arguments);
    va_end(arguments);
    if (gpu->log)
        gpu->log(line);
}

bool gpu_is_healthy(struct gpu *gpu, uint64_t hang_ns, struct error *err)
{
    for (size_t i = 0; hang_ns && i < gpu->n_slots; i++) {
        uint64_t since_ns = gpu->slots[i].busy_since_ns;
        if (!since_ns || clock_now_ns() <= since_ns + hang_ns)
            continue;
        char cause[80];
        snprintf(cause, sizeof cause, "it hangs: its work has not ended within %" PRIu64 " ms",
                 hang_ns / NS_PER_MS);
        poison(gpu, cause);
    }
    return !gpu->is_failing || error_set(err, ERROR_UNAVAILABLE, "%s is lost: %s", gpu->name,
                                         gpu->is_lost ? gpu->cause : "it has just failed");
}

bool gpu_enter(struct gpu *gpu, struct error *err)
{
    return gpu_is_healthy(gpu, 0, err) && gpu->module->enter(gpu->device, err);
}

static void gpu_free(struct gpu *gpu)
{
    if (!gpu)
        return;
    for (size_t i = 0; i < gpu->n_slots; i++)
        slot_clear(&gpu->slots[i]);
    if (gpu->device)
        gpu->module->close(gpu->device);
    mem_free(gpu);
}
DEFINE_OWNED(gpu);

static struct gpu *gpu_open(const struct cuda_module *module, int ordinal,
                            const struct gpus_options *options, struct error *err)
{
    OWNED(gpu) *gpu = mem_aligned(sizeof *gpu);
    if (!gpu) {
        error_no_memory(err);
        return NULL;
    }
    const char *graphs = getenv("INFERD_CUDA_GRAPHS");
    *gpu = (struct gpu){
        .module = module,
        .host_budget = options->host_budget,
        .log = options->log,
        .uses_graphs = !graphs || strcmp(graphs, "0") != 0,
    };
    snprintf(gpu->name, sizeof gpu->name, "cuda:%d", ordinal);

    struct cuda_memory memory;
    struct cuda_hooks hooks = {gpu, charge, refund, poison, log_line};
    gpu->device = module->open(ordinal, &hooks, &memory, err);
    if (!gpu->device)
        return NULL;
    snprintf(gpu->description, sizeof gpu->description, "%s, sm_%d", gpu->device->name,
             gpu->device->capability);
    gpu->total_bytes = memory.total_bytes;
    /* The rest is for code, graphs and libraries, which cannot be counted. */
    gpu->budget.limit_bytes =
        options->budget_bytes ? options->budget_bytes : memory.free_bytes / 10 * 9;
    gpu->budget.setting = options->budget_setting ? options->budget_setting : "the GPU's budget";

    while (gpu->n_slots < COUNT_OF(gpu->slots))
        if (!slot_init(&gpu->slots[gpu->n_slots++], gpu, err))
            return NULL;
    return MOVE(gpu);
}

struct gpus *gpus_open(const struct gpus_options *options, struct error *err)
{
    const struct cuda_module *module;
    int count;
    if (!load_module(options->module_path, &module, err) || !module->count_devices(&count, err))
        return NULL;
    if (count <= MAX(options->ordinal, 0)) {
        error_record(err, ERROR_NOT_FOUND, "there is no cuda:%d: the driver shows %d GPU%s",
                     MAX(options->ordinal, 0), count, count == 1 ? "" : "s");
        return NULL;
    }
    OWNED(gpus) *gpus = mem_new(1, sizeof *gpus);
    if (!gpus) {
        error_no_memory(err);
        return NULL;
    }
    for (int ordinal = 0; ordinal < count && gpus->count < MAX_GPUS; ordinal++) {
        if (options->ordinal != EVERY_GPU && options->ordinal != ordinal)
            continue;
        struct gpu *gpu = gpu_open(module, ordinal, options, err);
        if (gpu) {
            gpus->at[gpus->count++] = gpu;
            continue;
        }
        /* One that is too old, or another process's alone, need not stop the others. */
        error_prefix(err, "cuda:%d", ordinal);
        if (options->ordinal == EVERY_GPU && count > 1 && options->log)
            options->log(err->message);
    }
    return gpus->count ? MOVE(gpus) : NULL;
}

void gpus_free(struct gpus *gpus)
{
    for (size_t i = 0; gpus && i < gpus->count; i++)
        gpu_free(gpus->at[i]);
    mem_free(gpus);
}

struct gpu_info gpu_info(const struct gpu *gpu)
{
    return (struct gpu_info){
        .ordinal = gpu->device->ordinal,
        .name = gpu->name,
        .description = gpu->description,
        .total_bytes = gpu->total_bytes,
        .budget_bytes = gpu->budget.limit_bytes,
        .used_bytes = gpu->budget.used_bytes,
    };
}

struct gpu_slot *gpu_slot(struct gpu *gpu, size_t index)
{
    return &gpu->slots[index];
}
