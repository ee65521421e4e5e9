#include <math.h>

#include "kernels/pixels.h"
#include "tests/kernels/harness.h"

static struct pixel_kernels kernels_for_round(int round)
{
    return pixel_kernels_get(family_for_round(round)->family);
}

TEST_ROUNDS(lines_of_bytes_blend_and_saturate_with_every_tail, N_VECTOR_FAMILIES)
{
    enum { SOURCES = 4, FIRST = 10, TAPS = 3, ONE = 1 << PIXEL_WEIGHT_BITS };
    static const struct pixel_span spans[] = {{FIRST + 1, 3}, {FIRST + 3, 1}};
    static const int32_t weights[][TAPS] = {{-ONE / 3, ONE + ONE / 2, -ONE / 6}, {ONE}};
    for (size_t n = 1; n <= 6 * MAX_LANES; n++) {
        const uint8_t *x = guarded_bytes(SOURCES * n);
        uint8_t *y = guarded_bytes(COUNT_OF(spans) * n);
        kernels_for_round(round).blend(&(struct pixel_blend){y + n, x, .y_step = -(ptrdiff_t)n, n,
                                                             FIRST, spans, weights[0], TAPS,
                                                             COUNT_OF(spans), n});
        for (size_t i = 0; i < n; i++) {
            double sum = 0;
            for (size_t t = 0; t < TAPS; t++)
                sum += (double)weights[0][t] * x[(1 + t) * n + i];
            double want = fmin(fmax(floor(sum / ONE + 0.5), 0), 255);
            EXPECT(y[n + i] == want, "%zu of %zu is %d, not %g", i, n, y[n + i], want);
            EXPECT(y[i] == x[3 * n + i], "%zu of %zu is not copied", i, n);
        }
    }
}

TEST_ROUNDS(pixels_scale_by_channel_with_every_tail, N_VECTOR_FAMILIES)
{
    struct pixel_scaling s = {0.01F, {0.5F, 1, 2}, {0.3F, 0.7F, 0.2F}, 0.04F, .zero_point = -7};
    for (size_t n = 0; n <= 4 * MAX_LANES; n++) {
        const uint8_t *x = guarded_bytes(n);
        float *floats = guarded_floats(n, 1);
        int8_t *bytes = guarded_bytes(n);
        s.dtype = DTYPE_F32;
        kernels_for_round(round).scale(floats, x, n, &s);
        s.dtype = DTYPE_I8;
        kernels_for_round(round).scale(bytes, x, n, &s);
        for (size_t i = 0; i < n; i++) {
            float want = ((float)x[i] * s.scale - s.mean[i % 3]) / s.std[i % 3];
            float step = fminf(fmaxf(rintf(want / s.quantum) + s.zero_point, -128), 127);
            EXPECT(floats[i] == want && bytes[i] == step, "%zu is %g and %d, not %g and %g", i,
                   floats[i], bytes[i], want, step);
        }
    }
}
