#include "base/macros.h"
#include "kernels/fill.h"
#include "kernels/vec_quantized.h"

static struct row_coding symmetric_coding(float lowest, float highest)
{
    float reach = fmaxf(-lowest, highest);
    return (struct row_coding){reach / INT8_MAX, INT8_MAX / reach, 0};
}

static struct row_coding asymmetric_coding(double lowest, double highest)
{
    double scale = (highest - lowest) / UINT8_MAX, below = -lowest / scale, above = highest / scale;
    /* The two ends agree except on a tie, which goes by the end that is nearer to zero. */
    double zero_point = below + 1 < above ? INT8_MIN + below : INT8_MAX - above;
    return (struct row_coding){(float)scale, 1 / (float)scale, (float)round(zero_point)};
}

static struct row_coding measure(const float *x, size_t n, bool asymmetric)
{
    vf32 low = {0}, high = {0};
    vi32 is_nonfinite = {0};
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vf32 some = vf32_load_first(x + i, MIN(n - i, VEC_LANES));
        low = vf32_min(some, low);
        high = vf32_max(some, high);
        is_nonfinite |= ((vi32)some & INT32_MAX) >= (vi32)vf32_splat(INFINITY);
    }
    float lowest = 0, highest = 0;
    int32_t any_nonfinite = 0;
    for (int lane = 0; lane < VEC_LANES; lane++) {
        lowest = low[lane] < lowest ? low[lane] : lowest;
        highest = high[lane] > highest ? high[lane] : highest;
        any_nonfinite |= is_nonfinite[lane];
    }
    if (any_nonfinite || lowest == highest)
        return (struct row_coding){any_nonfinite ? NAN : 1, 1, 0};
    return asymmetric ? asymmetric_coding(lowest, highest) : symmetric_coding(lowest, highest);
}

VEC_INLINE vf32 bytes_for(vf32 x, struct row_coding coding)
{
    vf32 bytes = vf32_round_halves_away(x * coding.inverse_scale + coding.zero_point);
    return vf32_min(vf32_max(bytes, vf32_splat(INT8_MIN)), vf32_splat(INT8_MAX));
}

static void quantize(uint8_t *y, const float *x, size_t n, struct row_coding coding)
{
    for (size_t i = 0; i < n; i += VEC_LANES) {
        size_t lanes = MIN(n - i, VEC_LANES);
        vf32 bytes = bytes_for(vf32_load_first(x + i, lanes), coding);
        vi32_store_u8_first(y + i, lanes, vi32_from_f32(bytes));
    }
}

static void round_row(float *y, const float *x, size_t n, struct row_coding coding)
{
    for (size_t i = 0; i < n; i += VEC_LANES) {
        size_t lanes = MIN(n - i, VEC_LANES);
        vf32 bytes = bytes_for(vf32_load_first(x + i, lanes), coding);
        vf32_store_first(y + i, lanes, (bytes - coding.zero_point) * coding.scale);
    }
}

static void scale_sums(float *y, const int32_t *sums, size_t channels, float x_scale,
                       int32_t x_zero_point, const struct sums_scaling *how)
{
    const struct sums_scaling own = *how;
    for (size_t i = 0; i < channels; i += VEC_LANES) {
        size_t lanes = MIN(channels - i, VEC_LANES);
        vu32 steps = (vu32)vi32_load_some(sums + i, lanes);
        if (own.weight_sums)
            steps -= (vu32)vi32_load_some(own.weight_sums + i, lanes) * (uint32_t)x_zero_point;
        vf32 real = vf32_from_i32((vi32)steps) * (vf32_load_first(own.scales + i, lanes) * x_scale);
        if (own.bias)
            real += vf32_load_first(own.bias + i, lanes);
        vf32_store_first(y + i, lanes,
                         vf32_clamp(real, vf32_splat(own.lowest), vf32_splat(own.highest)));
    }
}

void ISA(hybrid_fill)(struct kernels *kernels)
{
    kernels->hybrid = (struct hybrid_kernels){measure, quantize, round_row, scale_sums};
}
