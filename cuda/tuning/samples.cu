#include "cuda/tuning/samples.h"

#include <type_traits>

#include "cuda/ops/threads.cuh"

namespace
{

template <class T> __global__ void fill(T *to, size_t count, uint32_t seed, float scale)
{
    uint32_t index = thread_index(), bits = index + seed * 0x9e3779b9U;
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 15) * 0x2c1b3c6dU;
    if (index < count)
        to[index] = (T)((float)(int32_t)bits * 0x1p-31F * scale);
}

template <class T>
__global__ void compare(const T *got, const T *want, size_t count, float tolerance, int *differs)
{
    uint32_t index = thread_index();
    if (index >= count)
        return;
    float a = (float)got[index], b = (float)want[index];
    if (!(a == b || fabsf(a - b) <= tolerance * (1 + fabsf(b)) || (isnan(a) && isnan(b))))
        *differs = 1;
}

unsigned blocks_for(const device_floats &floats)
{
    return (unsigned)MAX(ceil_div(floats.count, BLOCK_THREADS), 1);
}

} // namespace

cudaError_t fill_randomly(const device_floats &to, uint32_t seed, float scale, cudaStream_t stream)
{
    auto run = [&](auto *data) {
        return launch(fill<std::remove_pointer_t<decltype(data)>>, blocks_for(to), BLOCK_THREADS, 0,
                      stream, data, to.count, seed, scale);
    };
    return to.type == DTYPE_F16 ? run((__half *)to.data) : run((float *)to.data);
}

cudaError_t compare_floats(const device_floats &got, const void *want, float tolerance,
                           int *differs, cudaStream_t stream)
{
    auto run = [&](auto *data) {
        using T = std::remove_pointer_t<decltype(data)>;
        return launch(compare<T>, blocks_for(got), BLOCK_THREADS, 0, stream, data, (const T *)want,
                      got.count, tolerance, differs);
    };
    return got.type == DTYPE_F16 ? run((__half *)got.data) : run((float *)got.data);
}
