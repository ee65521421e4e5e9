/* cuda/kernel.cuh: what every kernel includes, so that both nvcc and the emulator can build it.
 *
 * Kernels are plain CUDA C++, except that they are started by launch() and not by <<< >>>. An
 * intrinsic that the emulator lacks fails to compile there: add it to tests/cuda/emulator/device.h.
 */
#pragma once
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>
#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__

#define DEVICE_FN __device__ __forceinline__
#define HOST_DEVICE_FN __host__ __device__ __forceinline__
/* Declares `unsigned char name[]`, of the size given to launch(). */
#define DYNAMIC_SHARED(name) extern __shared__ __align__(128) unsigned char name[]

/* 750 for sm_75. Test it with `if`, not `#if`: one emulated build plays every architecture. */
#ifdef __CUDA_ARCH__
#define DEVICE_ARCH __CUDA_ARCH__
#else
#define DEVICE_ARCH 0
#endif

template <class... Parameters>
cudaError_t launch_exactly(void (*kernel)(Parameters...), dim3 grid, dim3 block,
                           size_t shared_bytes, cudaStream_t stream, Parameters... arguments)
{
    void *addresses[] = {(void *)&arguments..., nullptr};
    return cudaLaunchKernel((const void *)kernel, grid, block, addresses, shared_bytes, stream);
}

#else
#include <tests/cuda/emulator/device.h>
#endif

constexpr int WARP_SIZE = 32;
constexpr unsigned ALL_LANES = 0xffffffffU;

/* Queues a kernel. An empty grid is an error, as in CUDA. The emulator checks the pointers that are
 * passed as arguments of their own, but not those inside a struct. */
template <class... Parameters, class... Arguments>
[[nodiscard]] cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, dim3 block,
                                 size_t shared_bytes, cudaStream_t stream,
                                 const Arguments &...arguments)
{
    return launch_exactly<Parameters...>(kernel, grid, block, shared_bytes, stream, arguments...);
}

/* Needed on each device before a launch with over 48 KiB of shared memory. The most that every GPU
 * grants is 64 KiB, and from sm_80 on 99 KiB. */
template <class... Parameters>
[[nodiscard]] cudaError_t allow_shared_bytes(void (*kernel)(Parameters...), size_t bytes)
{
    return cudaFuncSetAttribute((const void *)kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                (int)bytes);
}
