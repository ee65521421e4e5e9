#include "base/macros.h"
#include "kernels/fill.h"
#include "kernels/vec_quantized.h"

static void quantize(uint8_t *y, const float *x, size_t n, float scale, bool halves_away,
                     const struct byte_range *range)
{
    const struct byte_range bounds = *range;
    for (size_t i = 0; i < n; i += VEC_LANES) {
        size_t lanes = MIN(n - i, VEC_LANES);
        vf32 steps = vf32_load_first(x + i, lanes) / scale;
        steps = halves_away ? vf32_round_halves_away(steps) : steps;
        vi32_store_u8_first(y + i, lanes, vi32_fit_range(steps, &bounds));
    }
}

static void dequantize(float *y, const uint8_t *x, size_t n, float scale, struct byte_coding coding)
{
    for (size_t i = 0; i < n; i += VEC_LANES) {
        size_t lanes = MIN(n - i, VEC_LANES);
        vf32_store_first(y + i, lanes,
                         vf32_from_i32(vi32_load_steps(x + i, lanes, coding)) * scale);
    }
}

static void widen(int16_t *y, const uint8_t *x, size_t n, struct byte_coding coding)
{
    typedef uint8_t bytes __attribute__((vector_size(2 * VEC_LANES)));
    typedef int16_t halves __attribute__((vector_size(4 * VEC_LANES)));
    size_t i = 0;
    for (; i + sizeof(bytes) <= n; i += sizeof(bytes)) {
#if defined VEC_AVX512
        halves wide = (halves)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)(x + i)));
#elif defined VEC_AVX2
        halves wide = (halves)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)(x + i)));
#else
        bytes narrow;
        memcpy(&narrow, x + i, sizeof narrow);
        halves wide = __builtin_convertvector(narrow, halves);
#endif
        vi32_store(y + i, (vi32)((wide ^ (int16_t)coding.flip) - (int16_t)coding.offset));
    }
    for (; i < n; i++)
        y[i] = (int16_t)((x[i] ^ coding.flip) - coding.offset);
}

static void flip(uint8_t *y, const uint8_t *x, size_t n)
{
    size_t i = 0;
    for (; i + sizeof(vi32) <= n; i += sizeof(vi32))
        vi32_store(y + i, vi32_load(x + i) ^ (int32_t)0x80808080);
    for (; i < n; i++)
        y[i] = x[i] ^ 0x80;
}

struct sums {
    const int32_t *at;
    size_t stride, m, n, first;
};

VEC_INLINE void requantize_four(enum scaling scaling, uint8_t *y, size_t y_stride,
                                const int32_t *sums, size_t sums_stride, size_t rows, size_t lanes,
                                const struct requantizer *channels, const struct byte_range *range)
{
    vi32 steps[4];
    VEC_UNROLL
    for (size_t i = 0; i < 4; i++) {
        const int32_t *from = sums + MIN(i, rows - 1) * sums_stride;
        vu32 sum = (vu32)(lanes == VEC_LANES ? vi32_load(from) : vi32_load_some(from, lanes));
        steps[i] = requantizer_steps(scaling, channels, (vi32)(sum + (vu32)channels->bias));
    }
    vi32_store_four_steps(y, y_stride, rows, lanes, steps, range);
}

VEC_INLINE void requantize_column(enum scaling scaling, uint8_t *y, size_t y_stride,
                                  struct sums sums, size_t j, size_t lanes,
                                  const struct requantization *how)
{
    const struct byte_range range = how->range; /* stores of bytes could alias the original */
    struct requantizer channels = requantizer_load(scaling, how, sums.first + j, lanes);
    size_t i = 0;
    for (; i + 4 <= sums.m; i += 4)
        requantize_four(scaling, y + i * y_stride + j, y_stride, sums.at + i * sums.stride + j,
                        sums.stride, 4, lanes, &channels, &range);
    if (i < sums.m)
        requantize_four(scaling, y + i * y_stride + j, y_stride, sums.at + i * sums.stride + j,
                        sums.stride, sums.m - i, lanes, &channels, &range);
}

/* Three or four whole vectors of each row, whose bytes are then stored side by side. */
VEC_INLINE void requantize_rows(enum scaling scaling, uint8_t *y, size_t y_stride, struct sums sums,
                                size_t vectors, const struct requantization *how)
{
    const struct byte_range range = how->range;
    struct requantizer channels[4];
    VEC_UNROLL
    for (size_t v = 0; v < vectors; v++)
        channels[v] = requantizer_load(scaling, how, sums.first + v * VEC_LANES, VEC_LANES);
    const int32_t *from = sums.at;
    for (size_t i = 0; i < sums.m; i++, from += sums.stride, y += y_stride) {
        vi32 steps[4] = {0};
        VEC_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            vu32 sum = (vu32)vi32_load(from + v * VEC_LANES) + (vu32)channels[v].bias;
            steps[v] = requantizer_steps(scaling, &channels[v], (vi32)sum);
        }
        vi32_store_four_steps(y, VEC_LANES, vectors, VEC_LANES, steps, &range);
    }
}

VEC_INLINE void requantize_all(enum scaling scaling, uint8_t *y, size_t y_stride, struct sums sums,
                               const struct requantization *how)
{
    size_t j = 0;
    if (VEC_LANES == 16 && sums.n == 4 * VEC_LANES) { /* other sets have no panels as wide */
        requantize_rows(scaling, y, y_stride, sums, 4, how);
        return;
    }
    if (VEC_LANES == 16 && sums.n == 3 * VEC_LANES) {
        requantize_rows(scaling, y, y_stride, sums, 3, how);
        return;
    }
    for (; j + VEC_LANES <= sums.n; j += VEC_LANES)
        requantize_column(scaling, y, y_stride, sums, j, VEC_LANES, how);
    if (j < sums.n)
        requantize_column(scaling, y, y_stride, sums, j, sums.n - j, how);
}

static void requantize(uint8_t *y, size_t y_stride, const int32_t *sums, size_t sums_stride,
                       size_t m, size_t n, size_t first, const struct requantization *how)
{
    WITH_SCALING(how, requantize_all, y, y_stride, (struct sums){sums, sums_stride, m, n, first},
                 how);
}

void ISA(quantized_fill)(struct kernels *kernels)
{
    kernels->quantized = (struct quantized_kernels){quantize, dequantize, widen, flip, requantize};
}
