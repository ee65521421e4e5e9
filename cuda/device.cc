/* cuda/device.cc: finds and opens GPUs, allocates their memory, and sorts their errors. */
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "cuda/host.h"

namespace
{

constexpr int OLDEST_CAPABILITY = 75;

struct OpenDevice : cuda_device {
    cuda_hooks hooks;
};

/* Those of the device that this thread last entered. A copy, as the device may be closed since. */
thread_local cuda_hooks current_hooks;

const cuda_hooks &hooks_of(const cuda_device *device)
{
    return static_cast<const OpenDevice *>(device)->hooks;
}

/* After these, driver_types.h says, the process must be relaunched; or the GPU itself is gone. */
bool is_sticky(cudaError_t status)
{
    switch (status) {
    case cudaErrorAssert:
    case cudaErrorContextIsDestroyed:
    case cudaErrorECCUncorrectable:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorMpsClientTerminated:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorExternalDevice:
    case cudaErrorUnknown:
#if CUDART_VERSION >= 12080
    case cudaErrorContained:
    case cudaErrorTensorMemoryLeak:
#endif
        return true;
    default:
        return false;
    }
}

bool is_switched_on(const char *variable)
{
    const char *value = getenv(variable);
    return !value || strcmp(value, "0") != 0;
}

bool describe(cuda_device *device, int ordinal, error *err)
{
    cudaDeviceProp properties;
    if (!cuda_check(cudaGetDeviceProperties(&properties, ordinal), "describing the GPU", err))
        return false;
    device->ordinal = ordinal;
    snprintf(device->name, sizeof device->name, "%s", properties.name);
    device->capability = 10 * properties.major + properties.minor;
    device->n_multiprocessors = properties.multiProcessorCount;
    device->uses_tensor_cores = is_switched_on("INFERD_CUDA_TENSOR_CORES");
    device->uses_libraries = is_switched_on("INFERD_CUDA_LIBRARIES");
    return device->capability >= OLDEST_CAPABILITY ||
           error_set(err, ERROR_UNSUPPORTED, "%s is sm_%d, and the oldest supported is sm_%d",
                     device->name, device->capability, OLDEST_CAPABILITY);
}

} // namespace

bool cuda_check(cudaError_t status, const char *what, error *err)
{
    if (status == cudaSuccess)
        return true;
    (void)cudaGetLastError(); /* or the next launch would be blamed for it */
    bool is_passing = status == cudaErrorMemoryAllocation;
    error_record(err, is_passing || is_sticky(status) ? ERROR_UNAVAILABLE : ERROR_INTERNAL,
                 "%s: %s (CUDA error %d)", what, cudaGetErrorString(status), (int)status);
    if (is_sticky(status) && current_hooks.poison)
        current_hooks.poison(current_hooks.owner, err->message);
    return false;
}

void cuda_check_release(cudaError_t status)
{
    error ignored;
    cuda_check(status, "releasing a resource", &ignored);
}

void cuda_log(const char *format, ...) /* NOLINT(cert-dcl50-cpp): the format is checked */
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (current_hooks.log)
        current_hooks.log(current_hooks.owner, line);
}

bool device_count(int *count, error *err)
{
    current_hooks = {};
    cudaError_t status = cudaGetDeviceCount(count);
    if (status != cudaErrorInsufficientDriver)
        return cuda_check(status, "looking for GPUs", err);

    int driver = 0; /* stays 0 if there is none */
    (void)cudaDriverGetVersion(&driver);
    (void)cudaGetLastError();
    if (!driver)
        return error_set(err, ERROR_UNAVAILABLE, "no NVIDIA driver is installed");
    return error_set(err, ERROR_UNAVAILABLE,
                     "the NVIDIA driver is too old: it is for CUDA %d.%d, and this build needs %d",
                     driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
}

cuda_device *device_open(int ordinal, const cuda_hooks *hooks, cuda_memory *memory, error *err)
{
    auto *device = new (std::nothrow) OpenDevice{{}, *hooks};
    if (!device) {
        error_no_memory(err);
        return nullptr;
    }
    current_hooks = *hooks; /* or the GPU opened before would be blamed for this one's errors */
    if (describe(device, ordinal, err) && device_enter(device, err) &&
        cuda_check(cudaMemGetInfo(&memory->free_bytes, &memory->total_bytes),
                   "measuring the GPU's memory", err))
        return device;
    device_close(device);
    return nullptr;
}

void device_close(cuda_device *device)
{
    current_hooks = {};
    delete static_cast<OpenDevice *>(device);
}

bool device_enter(const cuda_device *device, error *err)
{
    current_hooks = hooks_of(device);
    return cuda_check(cudaSetDevice(device->ordinal), "choosing the GPU", err);
}

/* The driver maps pages of 2 MiB, and shares one only among small allocations. */
size_t device_footprint(size_t size_bytes)
{
    constexpr size_t PAGE_BYTES = 2 << 20, GRAIN_BYTES = 512;
    return round_up(MAX(size_bytes, 1), size_bytes > PAGE_BYTES / 2 ? PAGE_BYTES : GRAIN_BYTES);
}

void *cuda_alloc(const cuda_device *device, size_t size_bytes, error *err)
{
    const cuda_hooks &hooks = hooks_of(device);
    size_t footprint = device_footprint(MIN(size_bytes, (size_t)PTRDIFF_MAX));
    if (hooks.charge && !hooks.charge(hooks.owner, footprint, err))
        return nullptr;
    void *memory = nullptr;
    if (cuda_check(cudaMalloc(&memory, MAX(size_bytes, 1)), "allocating GPU memory", err))
        return memory;
    if (hooks.refund)
        hooks.refund(hooks.owner, footprint);
    return nullptr;
}

void cuda_free(const cuda_device *device, void *memory, size_t size_bytes)
{
    if (!memory)
        return;
    cuda_check_release(cudaFree(memory));
    const cuda_hooks &hooks = hooks_of(device);
    if (hooks.refund)
        hooks.refund(hooks.owner, device_footprint(size_bytes));
}

void *pinned_alloc(size_t size_bytes, error *err)
{
    void *memory = nullptr;
    cudaError_t status = cudaHostAlloc(&memory, size_bytes, cudaHostAllocDefault);
    return cuda_check(status, "allocating pinned memory", err) ? memory : nullptr;
}

void pinned_free(void *memory)
{
    if (memory)
        cuda_check_release(cudaFreeHost(memory));
}
