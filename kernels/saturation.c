/* AVX2 multiplies bytes a third faster than words, but saturates the sum of each two products at 16
 * bits. That takes two inputs that add up to more than 256, which is rare after a rectifier. So the
 * lanes where it may happen are listed, and their sums put right afterwards. */
#include "base/macros.h"
#include "kernels/fill.h"

#ifdef VEC_AVX2
static size_t find_risks(struct gemm_risk *risks, size_t most, const uint8_t *a, size_t m,
                         size_t row_bytes)
{
    size_t row_lanes = row_bytes / sizeof(int32_t), lanes = m * row_lanes, count = 0;
    for (size_t first = 0; first < lanes; first += VEC_LANES) {
        const float *from = (const void *)(a + first * sizeof(int32_t));
        vf32 bytes =
            lanes - first >= VEC_LANES ? vf32_load(from) : vf32_load_first(from, lanes - first);
        __m256i pairs = _mm256_maddubs_epi16((__m256i)bytes, _mm256_set1_epi8(1));
        vi32 is_risky = (vi32)_mm256_cmpgt_epi16(pairs, _mm256_set1_epi16(256)) != 0;
        for (unsigned bits = (unsigned)_mm256_movemask_ps((vf32)is_risky); bits; bits &= bits - 1) {
            if (count == most)
                return SIZE_MAX;
            uint32_t lane = (uint32_t)first + (uint32_t)__builtin_ctz(bits);
            risks[count++] =
                (struct gemm_risk){lane / (uint32_t)row_lanes, lane % (uint32_t)row_lanes};
        }
    }
    return count;
}

VEC_INLINE vi32 sum_lane(int32_t a, vi32 b)
{
    __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi32(a), (__m256i)b);
    return (vi32)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

static void mend(const struct gemm_integer *product, const struct gemm_risk *risks, size_t count,
                 size_t first_row)
{
    size_t vectors = ceil_div(product->n, VEC_LANES);
    for (const struct gemm_risk *risk = risks; risk < risks + count; risk++) {
        size_t row = risk->row - first_row;
        int32_t a, *c = product->c + row * vectors * VEC_LANES;
        memcpy(&a, (const char *)product->a + row * product->row_bytes + risk->lane * sizeof a,
               sizeof a);
        const int32_t *panel = (const int32_t *)product->panel + risk->lane * vectors * VEC_LANES;
        for (size_t j = 0; j < vectors * VEC_LANES; j += VEC_LANES) {
            vi32 b = vi32_load(panel + j); /* a product alone cannot saturate */
            vi32 lost = sum_lane(a & 0x00ff00ff, b) + sum_lane(a & ~0x00ff00ff, b) - sum_lane(a, b);
            vi32_store(c + j, (vi32)((vu32)vi32_load(c + j) + (vu32)lost));
        }
    }
}

static void widen_panel(int32_t *words, const int32_t *bytes, size_t lanes, size_t columns)
{
    /* To the high half of each word, from where a shift extends the sign. */
    const vi32 low = (vi32){0, 4, 8, 12, 0, 4, 8, 12} * 0x01000100 + 0x01000000,
               high = low + 0x02000200;
    for (size_t k = 0; k < lanes; k++, bytes += columns, words += 2 * columns) {
        for (size_t j = 0; j < columns; j += VEC_LANES) {
            __m256i four = (__m256i)vi32_load(bytes + j);
            vi32_store(words + j,
                       (vi32)_mm256_srai_epi16(_mm256_shuffle_epi8(four, (__m256i)low), 8));
            vi32_store(words + columns + j,
                       (vi32)_mm256_srai_epi16(_mm256_shuffle_epi8(four, (__m256i)high), 8));
        }
    }
}
#endif

void ISA(saturation_fill)(struct kernels *kernels UNUSED)
{
#ifdef VEC_AVX2
    kernels->gemm.saturation = (struct saturation_kernels){find_risks, mend, widen_panel};
#endif
}
