#include "kernels/pixels.h"

#include "kernels/vec_lanes.h"

enum { BLOCK_VECTORS = 4, BLOCK_BYTES = BLOCK_VECTORS * VEC_LANES };

/* The last of the vectors has that many lanes. */
VEC_INLINE void blend_vectors(uint8_t *y, const uint8_t *x, size_t x_step, const int32_t *weights,
                              size_t count, size_t vectors, size_t lanes)
{
    vi32 sums[BLOCK_VECTORS];
    VEC_UNROLL
    for (size_t v = 0; v < vectors; v++)
        sums[v] = vi32_splat(1 << (PIXEL_WEIGHT_BITS - 1));
    for (size_t t = 0; t < count; t++, x += x_step) {
        VEC_UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] += weights[t] * (lanes == VEC_LANES ? vi32_load_u8(x + v * VEC_LANES)
                                                        : vi32_load_u8_first(x, lanes));
    }
    VEC_UNROLL
    for (size_t v = 0; v < vectors; v++)
        vi32_store_u8_first(y + v * VEC_LANES, lanes,
                            vi32_clamp(sums[v] >> PIXEL_WEIGHT_BITS, 0, UINT8_MAX));
}

void ISA(pixel_blend)(const struct pixel_blend *blend)
{
    const struct pixel_blend b = *blend; /* stores of bytes could alias the original */
    for (size_t line = 0; line < b.lines; line++) {
        struct pixel_span span = b.spans[line];
        const int32_t *weights = b.weights + line * b.weights_step;
        const uint8_t *x = b.x + (span.first - b.x_first) * b.x_step;
        uint8_t *y = b.y + (ptrdiff_t)line * b.y_step;
        size_t i = 0;
        for (; i + BLOCK_BYTES <= b.n; i += BLOCK_BYTES)
            blend_vectors(y + i, x + i, b.x_step, weights, span.count, BLOCK_VECTORS, VEC_LANES);
        for (; i < b.n; i += VEC_LANES)
            blend_vectors(y + i, x + i, b.x_step, weights, span.count, 1,
                          MIN(b.n - i, (size_t)VEC_LANES));
    }
}

VEC_INLINE void scale_as(char *y, const uint8_t *x, size_t n, const struct pixel_scaling *scaling,
                         enum dtype dtype)
{
    const struct pixel_scaling s = *scaling;
    float means[VEC_LANES + 2], stds[VEC_LANES + 2];
    for (size_t i = 0; i < COUNT_OF(means); i++) {
        means[i] = s.mean[i % 3];
        stds[i] = s.std[i % 3];
    }
    vf32 lowest = vf32_splat(dtype == DTYPE_I8 ? INT8_MIN : 0), highest = lowest + UINT8_MAX;
    for (size_t i = 0, phase = 0; i < n; i += VEC_LANES, phase = (phase + VEC_LANES) % 3) {
        size_t lanes = MIN(n - i, (size_t)VEC_LANES);
        vf32 value = vf32_from_i32(vi32_load_u8_first(x + i, lanes));
        value = (value * s.scale - vf32_load(means + phase)) / vf32_load(stds + phase);
        if (dtype != DTYPE_F32)
            value = (vf32)vi32_from_f32(
                vf32_clamp(vf32_round(value / s.quantum) + s.zero_point, lowest, highest));
        vec_store_elements(y + i * vec_element_size(dtype), lanes, value, dtype);
    }
}

void ISA(pixel_scale)(void *y, const uint8_t *x, size_t n, const struct pixel_scaling *scaling)
{
    if (scaling->dtype == DTYPE_F32)
        scale_as(y, x, n, scaling, DTYPE_F32);
    else
        scale_as(y, x, n, scaling, scaling->dtype == DTYPE_I8 ? DTYPE_I8 : DTYPE_U8);
}
