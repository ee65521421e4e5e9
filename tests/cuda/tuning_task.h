/* tests/cuda/tuning_task.h: layers to tune. */
#pragma once
#include "cuda/host.h"
#include "cuda/tuning/candidate.h"
#include "tests/cuda/harness.h"

/* Opened once, although the emulator's architecture changes from round to round. */
inline const cuda_device *test_device()
{
    const cuda_hooks no_hooks = {};
    cuda_memory memory;
    error err;
    static cuda_device *const device = device_open(0, &no_hooks, &memory, &err);
    EXPECT(device);
    device->capability = test_arch();
    device->uses_tensor_cores = true;
    device->uses_libraries = !test_is_emulated();
    return device;
}

/* A square layer with a bias, a residual and a ReLU. */
inline tuning_task task_of(enum precision precision, int side, filter_shape filter, int stride = 1)
{
    layer l = {};
    l.type = precision == PRECISION_FP16 ? DTYPE_F16 : DTYPE_F32;
    l.filter = filter;
    l.layout = packed_layout(filter, l.type);
    l.images = 1;
    l.down = l.across = {side, side / stride, stride, 1, filter.height / 2};
    l.y_stride = filter.filters;
    l.activation = {UNARY_CLAMP, 0, INFINITY};
    return {l, true, true, precision, test_device(), test_stream()};
}
