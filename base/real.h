/* base/real.h: an element of a tensor of any float type, where speed does not matter. */
#pragma once
#include "base/half.h"
#include "base/tensor.h"

static inline double real_at(const struct tensor *tensor, size_t index)
{
    switch (tensor->dtype) {
    case DTYPE_F16:
        return half_to_float(((const uint16_t *)tensor->data)[index]);
    case DTYPE_BF16:
        return bfloat_to_float(((const uint16_t *)tensor->data)[index]);
    case DTYPE_F32:
        return ((const float *)tensor->data)[index];
    default:
        return ((const double *)tensor->data)[index];
    }
}
