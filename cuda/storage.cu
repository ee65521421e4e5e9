/* cuda/storage.cu: moves floats between their two storage types. */
#include "cuda/host.h"
#include "cuda/kernel.cuh"

namespace
{

constexpr unsigned BLOCK_THREADS = 256;
constexpr float GREATEST_HALF = 65504;

/* A mask of -3.4e38 must stay finite: times zero, or less itself, an infinity gives NaN. */
__global__ void narrow(half *to, const float *from, unsigned count)
{
    unsigned at = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    if (at >= count)
        return;
    float x = from[at];
    if (fabsf(x) > GREATEST_HALF && fabsf(x) < INFINITY)
        x = copysignf(GREATEST_HALF, x);
    to[at] = __float2half_rn(x);
}

__global__ void widen(float *to, const half *from, unsigned count)
{
    unsigned at = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    if (at < count)
        to[at] = __half2float(from[at]);
}

} // namespace

bool queue_convert(cuda_queue *queue, const tensor *to, const tensor *from, error *err)
{
    auto count = (unsigned)shape_count(&from->shape);
    auto blocks = (unsigned)ceil_div(count, BLOCK_THREADS);
    cudaStream_t stream = queue_stream(queue);
    cudaError_t status = to->dtype == DTYPE_F16
                             ? launch(narrow, blocks, BLOCK_THREADS, 0, stream, (half *)to->data,
                                      (const float *)from->data, count)
                             : launch(widen, blocks, BLOCK_THREADS, 0, stream, (float *)to->data,
                                      (const half *)from->data, count);
    return cuda_check(status, "converting floats", err);
}
