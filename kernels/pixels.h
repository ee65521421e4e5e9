/* kernels/pixels.h: resizing and normalising images of bytes. The daemon uses these without the
 * engine, so they have a table of their own. */
#pragma once
#include <stdint.h>

#include "base/dtype.h"
#include "kernels/family.h"
#include "kernels/transpose.h"

/* As in Pillow, whose results we then match bit for bit. It leaves room for a filter's overshoot.
 */
enum { PIXEL_WEIGHT_BITS = 22 };

struct pixel_span {
    uint32_t first, count;
};

/* Line i of y is the sum over t of weights[i * weights_step + t] times line
 * spans[i].first - x_first + t of x, rounded and saturated. Each line has n bytes. */
struct pixel_blend {
    uint8_t *y;
    const uint8_t *x;
    ptrdiff_t y_step;
    size_t x_step, x_first;
    const struct pixel_span *spans;
    const int32_t *weights;
    size_t weights_step, lines, n;
};

/* Byte i becomes (p * scale - mean[i % 3]) / std[i % 3]. For u8 and i8, that is then divided by
 * the quantum, rounded to even, added to the zero point and saturated. */
struct pixel_scaling {
    float scale, mean[3], std[3], quantum, zero_point;
    enum dtype dtype; /* f32, u8 or i8 */
};

typedef void pixel_blend_kernel(const struct pixel_blend *blend);
/* y may be x, if its elements are bytes. */
typedef void pixel_scale_kernel(void *y, const uint8_t *x, size_t n,
                                const struct pixel_scaling *scaling);

struct pixel_kernels {
    pixel_blend_kernel *blend;
    pixel_scale_kernel *scale;
    transpose_kernel *transpose;
    void (*from_f32)(void *y, const float *x, size_t n, enum dtype dtype);
};

/* Those of kernel_family_resolve(cap). All families give the same bits. */
struct pixel_kernels pixel_kernels_get(enum kernel_family cap);

pixel_blend_kernel pixel_blend_portable, pixel_blend_avx2, pixel_blend_avx512, pixel_blend_neon;
pixel_scale_kernel pixel_scale_portable, pixel_scale_avx2, pixel_scale_avx512, pixel_scale_neon;
