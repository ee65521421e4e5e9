/* tests/cuda/emulator/runtime.h: what the parts of the emulated runtime share.
 *
 * One lock guards it all. A kernel runs under that lock, on the host thread that waits for it.
 */
#pragma once
#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>

#include "tests/cuda/emulator/control.h"

namespace emulator
{

constexpr int POISON = 0xff; /* NaN, as a half and as a float */

/* Global state is never destroyed, because other threads may still call in during exit. */
template <class T> T &immortal()
{
    return *new T();
}

/* control.cc */

[[noreturn]] void die(const char *reason);

inline void require(bool condition, const char *reason)
{
    if (!condition)
        die(reason);
}

extern std::mutex runtime_lock;
extern Counters tally;

/* Runs the body of an API call under the lock, unless a fault makes every call fail. */
cudaError_t api_call(const std::function<cudaError_t()> &body);
cudaError_t standing_error();
void read_fault_file();
/* Each counts one such event toward the injected fault. */
bool allocation_fails();
bool kernel_may_run();
bool download_is_damaged();
bool graph_is_idle();
bool is_hung();

/* devices.cc */

extern thread_local int current_device;
extern int driver_version;
size_t shared_bytes_allowed(const void *kernel);
cudaError_t kernel_image_error();

/* memory.cc */

int device_holding(const void *start, size_t bytes); /* -1 if it is not within one allocation */
bool is_static_data(const void *address);

/* Device memory can be touched only while one of these lives. */
struct DeviceAccess {
    DeviceAccess();
    ~DeviceAccess();
};

/* streams.cc */

using Work = std::function<void()>;
cudaError_t submit(cudaStream_t stream, Work work);
/* For calls that may not be made during a capture. Spoils the captures that forbid them. */
cudaError_t check_not_capturing();

} // namespace emulator
