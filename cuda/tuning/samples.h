/* cuda/tuning/samples.h: making and comparing a trial's data, without leaving the GPU. */
#pragma once
#include "cuda/op.h"

struct device_floats {
    enum dtype type;
    void *data;
    size_t count; /* below 2^32 */
};

/* Evenly within +-scale, and the same for the same seed. */
cudaError_t fill_randomly(const device_floats &to, uint32_t seed, float scale, cudaStream_t stream);
/* Sets `*differs` unless each is within tolerance * (1 + |want|), or NaN where `want` is. */
cudaError_t compare_floats(const device_floats &got, const void *want, float tolerance,
                           int *differs, cudaStream_t stream);
