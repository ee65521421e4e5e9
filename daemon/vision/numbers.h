/* daemon/vision/numbers.h: an output's elements as the real numbers that they stand for. */
#pragma once
#include "base/half.h"
#include "base/tensor.h"
#include "engine/meaning.h"

struct numbers {
    const void *data;
    enum dtype dtype;
    float quantum, zero_point;
};

static inline struct numbers numbers_of(const struct tensor *tensor, const struct meaning *meaning)
{
    bool is_quantized = meaning->quantum > 0;
    return (struct numbers){tensor->data, tensor->dtype, is_quantized ? meaning->quantum : 1,
                            is_quantized ? (float)meaning->zero_point : 0};
}

static inline float numbers_at(const struct numbers *numbers, size_t index)
{
    const void *data = numbers->data;
    float stored;
    switch (numbers->dtype) {
    case DTYPE_F32:
        return ((const float *)data)[index];
    case DTYPE_F16:
        return half_to_float(((const uint16_t *)data)[index]);
    case DTYPE_BF16:
        return bfloat_to_float(((const uint16_t *)data)[index]);
    case DTYPE_F64:
        return (float)((const double *)data)[index];
    case DTYPE_I8:
        stored = ((const int8_t *)data)[index];
        break;
    case DTYPE_I16:
        stored = ((const int16_t *)data)[index];
        break;
    case DTYPE_U16:
        stored = ((const uint16_t *)data)[index];
        break;
    case DTYPE_I32:
        stored = (float)((const int32_t *)data)[index];
        break;
    case DTYPE_U32:
        stored = (float)((const uint32_t *)data)[index];
        break;
    case DTYPE_I64:
        stored = (float)((const int64_t *)data)[index];
        break;
    case DTYPE_U64:
        stored = (float)((const uint64_t *)data)[index];
        break;
    default:
        stored = ((const uint8_t *)data)[index];
    }
    return (stored - numbers->zero_point) * numbers->quantum;
}

/* Rounding and quantisation may take a probability a little beyond 0 or 1. NaN is none. */
static inline bool is_probability(float number)
{
    return number >= -0.05F && number <= 1.05F;
}
