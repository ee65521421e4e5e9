/* Settings, injected faults and the error state. */
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "tests/cuda/emulator/grid.h"
#include "tests/cuda/emulator/runtime.h"

namespace emulator
{

std::mutex runtime_lock;
Counters tally;

namespace
{

/* Fires at the Nth event from when it is set. */
struct Countdown {
    long left = 0;
    bool repeats = false;

    bool fires()
    {
        if (left == 1 && repeats)
            return true;
        return left > 0 && --left == 0;
    }
};

struct Faults {
    cudaError_t standing = cudaSuccess;
    bool hung = false;
    Countdown allocation, sticky, hang, download, graph_launch;
} faults;

thread_local cudaError_t last_error;

long number_from(const char *variable, long fallback)
{
    const char *text = getenv(variable);
    return text ? strtol(text, nullptr, 10) : fallback;
}

void set_fault(const std::string &fault)
{
    size_t colon = fault.find(':');
    std::string name = fault.substr(0, colon);
    long count = colon == std::string::npos ? 1 : strtol(&fault[colon + 1], nullptr, 10);
    if (name == "no-driver" || name == "old-driver")
        faults.standing = cudaErrorInsufficientDriver;
    else if (name == "out-of-memory" || name == "memory-full")
        faults.allocation = {count, name == "memory-full"};
    else if (name == "sticky")
        faults.sticky = {count};
    else if (name == "hang")
        faults.hang = {count};
    else if (name == "wrong")
        faults.download = {count, true};
    else if (name == "idle-graph")
        faults.graph_launch = {count, true};
    else if (name == "none")
        faults = {};
    else
        die("no such fault");
    driver_version = name == "no-driver" ? 0 : name == "old-driver" ? 11040 : CUDART_VERSION;
}

Settings read_environment()
{
    Settings read;
    read.gpus = (int)number_from("EMULATED_GPUS", read.gpus);
    read.arch = (int)number_from("EMULATED_ARCH", read.arch);
    read.memory_bytes = number_from("EMULATED_MEMORY_MB", (long)(read.memory_bytes >> 20)) << 20;
    read.order = number_from("EMULATED_ORDER", read.order);
    if (const char *fault = getenv("EMULATED_FAULT"))
        set_fault(fault);
    return read;
}

} // namespace

Settings &settings()
{
    static Settings current = read_environment();
    return current;
}

void inject_fault(const std::string &fault)
{
    std::lock_guard guard(runtime_lock);
    settings();
    set_fault(fault);
}

Counters counters()
{
    std::lock_guard guard(runtime_lock);
    return tally;
}

void die(const char *reason)
{
    fprintf(stderr, "CUDA emulator: %s\n", reason);
    if (current_thread)
        fprintf(stderr, "in block (%u, %u, %u), thread (%u, %u, %u), last paused at line %d\n",
                blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z,
                current_thread->line);
    abort();
}

cudaError_t standing_error()
{
    return settings().gpus == 0 && !faults.standing ? cudaErrorNoDevice : faults.standing;
}

cudaError_t api_call(const std::function<cudaError_t()> &body)
{
    std::lock_guard guard(runtime_lock);
    settings();
    cudaError_t error = standing_error() ? standing_error() : body();
    if (error && error != cudaErrorNotReady)
        last_error = error;
    return error;
}

void read_fault_file()
{
    static const char *const path = getenv("EMULATED_FAULT_FILE");
    std::string fault;
    if (path && std::ifstream(path) >> fault) {
        unlink(path);
        set_fault(fault);
    }
}

bool allocation_fails()
{
    read_fault_file();
    return faults.allocation.fires();
}

bool kernel_may_run()
{
    if (faults.sticky.fires())
        faults.standing = cudaErrorIllegalAddress;
    faults.hung |= faults.hang.fires();
    return !faults.standing && !faults.hung;
}

bool download_is_damaged()
{
    return faults.download.fires();
}

bool graph_is_idle()
{
    return faults.graph_launch.fires();
}

bool is_hung()
{
    return faults.hung;
}

} // namespace emulator

using namespace emulator;

cudaError_t cudaGetLastError()
{
    cudaError_t error = api_call([] { return last_error; });
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorInvalidValue:
        return "invalid argument";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorInvalidConfiguration:
        return "invalid configuration argument";
    case cudaErrorInsufficientDriver:
        return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorNoDevice:
        return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
        return "invalid device ordinal";
    case cudaErrorNoKernelImageForDevice:
        return "no kernel image is available for execution on the device";
    case cudaErrorInvalidResourceHandle:
        return "invalid resource handle";
    case cudaErrorIllegalAddress:
        return "an illegal memory access was encountered";
    case cudaErrorStreamCaptureUnsupported:
        return "operation not permitted when stream is capturing";
    case cudaErrorStreamCaptureInvalidated:
        return "operation failed due to a previous error during capture";
    default:
        return "unknown error";
    }
}
