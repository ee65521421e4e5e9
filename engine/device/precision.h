/* engine/device/precision.h: how exactly a GPU computes a model's floats. */
#pragma once

enum precision {
    PRECISION_FP32, /* float32 throughout */
    PRECISION_TF32, /* products on tensor cores, of operands with 10 bits of fraction */
    PRECISION_FP16, /* weights and activations stored as halves; sums in float32 */
};

static inline const char *precision_name(enum precision precision)
{
    return precision == PRECISION_FP16 ? "fp16" : precision == PRECISION_TF32 ? "tf32" : "fp32";
}
