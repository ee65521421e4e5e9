/* What the emulated GPUs say of themselves. */
#include <cstdio>
#include <map>

#include "tests/cuda/emulator/runtime.h"

namespace emulator
{

thread_local int current_device;
int driver_version = CUDART_VERSION;

namespace
{

constexpr size_t DEFAULT_SHARED_BYTES = 48 << 10;
/* Few, so that small tests fill the GPU and reach the kernels meant for large batches. */
constexpr int MULTIPROCESSORS = 4;

auto &shared_limits = immortal<std::map<std::pair<int, const void *>, size_t>>();

/* The least of any chip that runs the same code: sm_86 and sm_89 run that of sm_80. */
int most_shared_bytes()
{
    return (settings().arch < 80 ? 64 : 99) << 10;
}

cudaError_t check_device(int device)
{
    return device >= 0 && device < settings().gpus ? cudaSuccess : cudaErrorInvalidDevice;
}

int attribute_value(cudaDeviceAttr attribute)
{
    switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
        return settings().arch / 10;
    case cudaDevAttrComputeCapabilityMinor:
        return settings().arch % 10;
    default:
        die("this device attribute is not emulated");
    }
}

} // namespace

size_t shared_bytes_allowed(const void *kernel)
{
    auto limit = shared_limits.find({current_device, kernel});
    return limit == shared_limits.end() ? DEFAULT_SHARED_BYTES : limit->second;
}

cudaError_t kernel_image_error()
{
    return settings().arch < 75 ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

} // namespace emulator

using namespace emulator;

cudaError_t cudaDriverGetVersion(int *version)
{
    std::lock_guard guard(runtime_lock);
    settings();
    *version = driver_version;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    return api_call([=] {
        *count = settings().gpus;
        return cudaSuccess;
    });
}

cudaError_t cudaSetDevice(int device)
{
    return api_call([=] {
        if (!check_device(device))
            current_device = device;
        return check_device(device);
    });
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int device)
{
    return api_call([=] {
        *value = attribute_value(attribute);
        return check_device(device);
    });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device)
{
    return api_call([=] {
        *properties = {};
        snprintf(properties->name, sizeof properties->name, "Emulated GPU");
        properties->major = attribute_value(cudaDevAttrComputeCapabilityMajor);
        properties->minor = attribute_value(cudaDevAttrComputeCapabilityMinor);
        properties->multiProcessorCount = MULTIPROCESSORS;
        properties->totalGlobalMem = settings().memory_bytes;
        properties->sharedMemPerBlock = DEFAULT_SHARED_BYTES;
        properties->sharedMemPerBlockOptin = most_shared_bytes();
        properties->warpSize = 32;
        properties->maxThreadsPerBlock = 1024;
        return check_device(device);
    });
}

cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute attribute, int value)
{
    require(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize,
            "this function attribute is not emulated");
    return api_call([=] {
        if (value > most_shared_bytes())
            return cudaErrorInvalidValue;
        shared_limits[{current_device, kernel}] = value;
        return kernel_image_error();
    });
}
