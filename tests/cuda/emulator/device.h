/* tests/cuda/emulator/device.h: the CUDA language for g++. Reached through cuda/kernel.cuh.
 *
 * Vector types, half arithmetic and the runtime's prototypes are the toolkit's own.
 */
#pragma once
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <vector_functions.h>

#include <functional>
#include <initializer_list>
#include <type_traits>
#include <utility>

#undef __shared__
#undef __launch_bounds__
/* One block runs at a time. Unlike dynamic shared memory, this keeps the last block's values. */
#define __shared__ static
#define __launch_bounds__(...)
#define DEVICE_FN inline
#define HOST_DEVICE_FN inline
#define DYNAMIC_SHARED(name) unsigned char *const name = emulator::dynamic_shared
#define DEVICE_ARCH emulator::device_arch

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator
{

extern unsigned char *dynamic_shared;
extern int device_arch;

cudaError_t enqueue_kernel(const void *kernel, dim3 grid, dim3 block, size_t shared_bytes,
                           cudaStream_t stream, std::initializer_list<const void *> pointers,
                           std::function<void()> thread_body);

template <class T> const void *pointer_in(const T &argument)
{
    if constexpr (std::is_pointer_v<T>)
        return argument;
    else
        return nullptr;
}

template <class To, class From> To bits_as(const From &from)
{
    To to{};
    memcpy((void *)&to, (const void *)&from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

/* `line` shows threads that meet at different places in the source. */
uint64_t read_lane(unsigned mask, uint64_t value, int lane, int line);
unsigned ballot(unsigned mask, bool vote, int line);
int barrier_count(bool vote, int line);
int own_lane();

template <class T> T shuffle(unsigned mask, T value, int lane, int line)
{
    static_assert(sizeof(T) <= sizeof(uint64_t));
    return bits_as<T>(read_lane(mask, bits_as<uint64_t>(value), lane, line));
}

} // namespace emulator

template <class... Parameters>
cudaError_t launch_exactly(void (*kernel)(Parameters...), dim3 grid, dim3 block,
                           size_t shared_bytes, cudaStream_t stream, Parameters... arguments)
{
    static_assert((sizeof(Parameters) + ... + 0) <= 4096, "the arguments are too large");
    return emulator::enqueue_kernel((const void *)kernel, grid, block, shared_bytes, stream,
                                    {emulator::pointer_in(arguments)...},
                                    [=] { kernel(arguments...); });
}

/* Barriers, votes and shuffles. */

#define CALLER_LINE int line = __builtin_LINE()

inline void __syncthreads(CALLER_LINE)
{
    emulator::barrier_count(false, line);
}

inline int __syncthreads_or(int vote, CALLER_LINE)
{
    return emulator::barrier_count(vote, line) != 0;
}

inline void __syncwarp(unsigned mask = ~0U, CALLER_LINE)
{
    emulator::ballot(mask, false, line);
}

inline unsigned __ballot_sync(unsigned mask, int vote, CALLER_LINE)
{
    return emulator::ballot(mask, vote, line);
}

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = 32, CALLER_LINE)
{
    int first = emulator::own_lane() & -width;
    return emulator::shuffle(mask, value, first + (source & (width - 1)), line);
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32, CALLER_LINE)
{
    int lane = emulator::own_lane(), source = lane ^ flip;
    return emulator::shuffle(mask, value, source / width > lane / width ? lane : source, line);
}

template <class T> T __shfl_down_sync(unsigned mask, T value, int by, int width = 32, CALLER_LINE)
{
    int lane = emulator::own_lane();
    return emulator::shuffle(mask, value, lane % width + by < width ? lane + by : lane, line);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, int by, int width = 32, CALLER_LINE)
{
    int lane = emulator::own_lane();
    return emulator::shuffle(mask, value, lane % width >= by ? lane - by : lane, line);
}

/* The rest is one expression each. Only one thread runs at a time, so atomics are plain code. */

// clang-format off
template <class T> T __ldg(const T *from) { return *from; }

template <class T> T min(T a, T b) { return b < a || a != a ? b : a; }
template <class T> T max(T a, T b) { return b > a || a != a ? b : a; }

template <class T> T atomicAdd(T *at, T value) { return std::exchange(*at, *at + value); }

inline float __uint_as_float(unsigned x) { return emulator::bits_as<float>(x); }
inline unsigned __float_as_uint(float x) { return emulator::bits_as<unsigned>(x); }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (uint64_t)a * b >> 32; }

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
// clang-format on

/* glibc declares this name, but does not export it. */
#define __expf expf

inline int __float2int_rn(float x)
{
    return isnan(x) ? 0 : (int)fmin(fmax(nearbyint((double)x), INT32_MIN), INT32_MAX);
}
