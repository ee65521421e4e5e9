/* cuda/fixed_point.cuh: the arithmetic of kernels/fixed_point.h on the device, bit for bit. */
#pragma once
#include "cuda/kernel.cuh"
#include "cuda/op.h"

namespace on_device
{

DEVICE_FN int32_t q31_multiply(int32_t a, int32_t b)
{
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
}

DEVICE_FN int32_t shift_right_rounding(int32_t x, int count)
{
    int64_t half_step = INT64_C(1) << count >> 1;
    return (int32_t)((x + half_step - (x < 0 && count)) >> count);
}

DEVICE_FN int32_t fixed_point_scale(int32_t x, fixed_point factor)
{
    if (factor.shift <= 0)
        return on_device::shift_right_rounding(on_device::q31_multiply(x, factor.multiplier),
                                               -factor.shift);
    int64_t wide = x * (INT64_C(1) << factor.shift);
    int32_t saturated = wide > INT32_MAX ? INT32_MAX : wide < -INT32_MAX ? -INT32_MAX : (int)wide;
    return on_device::q31_multiply(saturated, factor.multiplier);
}

DEVICE_FN uint8_t byte_from_steps(int32_t steps, const byte_range &range)
{
    steps = min(max(steps, range.lowest - range.zero_point), range.highest - range.zero_point);
    return (uint8_t)(steps + range.zero_point);
}

} // namespace on_device
