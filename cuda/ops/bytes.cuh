/* cuda/ops/bytes.cuh: quantised bytes on the device, bit for bit as in kernels/quantized.h. */
#pragma once
#include "cuda/fixed_point.cuh"
#include "cuda/ops/threads.cuh"

extern "C" {
#include "engine/ops/operands.h"
#include "engine/ops/quantization.h"
}

DEVICE_FN int32_t steps_of(uint8_t byte, struct byte_coding coding)
{
    return (byte ^ coding.flip) - coding.offset;
}

/* Halves go to even, and NaN becomes the lowest byte. */
DEVICE_FN uint8_t nearest_byte(float steps, byte_range range)
{
    return on_device::byte_from_steps(__float2int_rn(fmaxf(steps, -0x1p20F)), range);
}

DEVICE_FN int32_t divide_halves_away(int32_t sum, int32_t divisor)
{
    return (sum + (sum < 0 ? -divisor : divisor) / 2) / divisor;
}
