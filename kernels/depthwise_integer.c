/* Depthwise sums of bytes. Stacking rows of the image into 32-bit lanes lets one instruction
 * multiply several taps of a column of the kernel, and costs less than widening each row. */
#include "base/macros.h"
#include "kernels/fill.h"
#include "kernels/vec_dot.h"
#include "kernels/vec_quantized.h"

enum { BLOCK = DEPTHWISE_INTEGER_BLOCK };

static void stack_words(int32_t *y, const uint8_t *const *rows, size_t n, struct byte_coding coding)
{
    const uint8_t *low = rows[0], *high = rows[1];
    size_t i = 0;
#ifdef VEC_AVX2
    for (; i + 2 * VEC_LANES <= n; i += 2 * VEC_LANES) {
        __m128i flip = _mm_set1_epi8((char)coding.flip);
        __m128i a = _mm_loadu_si128((const void *)(low + i)) ^ flip;
        __m128i b = _mm_loadu_si128((const void *)(high + i)) ^ flip;
        __m256i offset = _mm256_set1_epi16((short)coding.offset);
        vi32_store(y + i,
                   (vi32)_mm256_sub_epi16(_mm256_cvtepu8_epi16(_mm_unpacklo_epi8(a, b)), offset));
        vi32_store(y + i + VEC_LANES,
                   (vi32)_mm256_sub_epi16(_mm256_cvtepu8_epi16(_mm_unpackhi_epi8(a, b)), offset));
    }
#endif
    typedef int16_t halves __attribute__((vector_size(sizeof(vi32))));
    for (; i < n; i += VEC_LANES) {
        size_t lanes = MIN(n - i, VEC_LANES);
        vi32 both = vi32_load_u8_first(low + i, lanes) | vi32_load_u8_first(high + i, lanes) << 16;
        vi32_store_some(y + i, lanes,
                        (vi32)(((halves)both ^ (int16_t)coding.flip) - (int16_t)coding.offset));
    }
}

#ifdef VEC_AVX512
static void stack_bytes(int32_t *y, const uint8_t *const *rows, size_t n, struct byte_coding coding)
{
    /* Unpacking works within quarters of a vector, so deal the groups of four bytes out to those.
     */
    const __m512i deal = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m512i flip = _mm512_set1_epi8((char)coding.flip);
    const uint8_t *const from[4] = {rows[0], rows[1], rows[2], rows[3]};
    for (size_t i = 0; i < n; i += sizeof(vi32)) {
        bool is_whole = n - i >= sizeof(vi32);
        __mmask64 mask = is_whole ? ~0ULL : (1ULL << (n - i)) - 1;
        __m512i x[4];
        VEC_UNROLL
        for (int r = 0; r < 4; r++)
            x[r] =
                _mm512_permutexvar_epi32(deal, _mm512_maskz_loadu_epi8(mask, from[r] + i)) ^ flip;
        __m512i upper[] = {_mm512_unpacklo_epi8(x[0], x[1]), _mm512_unpackhi_epi8(x[0], x[1])};
        __m512i lower[] = {_mm512_unpacklo_epi8(x[2], x[3]), _mm512_unpackhi_epi8(x[2], x[3])};
        VEC_UNROLL
        for (size_t j = 0; j < 4; j++) {
            __m512i lanes = j % 2 ? _mm512_unpackhi_epi16(upper[j / 2], lower[j / 2])
                                  : _mm512_unpacklo_epi16(upper[j / 2], lower[j / 2]);
            if (is_whole)
                vi32_store(y + i + j * VEC_LANES, (vi32)lanes);
            else
                _mm512_mask_storeu_epi32(y + i + j * VEC_LANES, (__mmask16)(mask >> j * VEC_LANES),
                                         lanes);
        }
    }
}
#elif defined VEC_NEON
static void stack_bytes(int32_t *y, const uint8_t *const *rows, size_t n, struct byte_coding coding)
{
    size_t i = 0;
    for (; i + sizeof(vi32) <= n; i += sizeof(vi32)) {
        uint8x16x4_t x;
        VEC_UNROLL
        for (int r = 0; r < 4; r++)
            x.val[r] = vld1q_u8(rows[r] + i) ^ (uint8_t)coding.flip;
        vst4q_u8((uint8_t *)(y + i), x);
    }
    for (; i < n; i++)
        for (int r = 0; r < 4; r++)
            ((uint8_t *)(y + i))[r] = (uint8_t)(rows[r][i] ^ coding.flip);
}
#endif

VEC_INLINE void sum_block(enum instruction instruction, const struct depthwise_integer *row,
                          const int32_t *x, const int32_t *filter, vi32 *sums)
{
    size_t tap_stride = round_up(row->channels, VEC_LANES);
    for (size_t tap = 0; tap < row->taps; tap++, filter += tap_stride) {
        vi32 weights = vi32_load(filter);
        const int32_t *from = x + row->tap_offsets[tap];
        VEC_UNROLL
        for (size_t i = 0; i < BLOCK; i++)
            sums[i] =
                vi32_accumulate(instruction, sums[i], vi32_load(from + i * row->x_step), weights);
    }
}

VEC_INLINE void compute_channels(enum scaling scaling, enum instruction instruction,
                                 const struct depthwise_integer *row, size_t channel)
{
    size_t lanes = MIN(row->channels - channel, VEC_LANES);
    vi32 start = {0};
    if (instruction == DOT_BYTES)
        start = vi32_load(row->filter_sums + channel) * (DOT_BYTES_BIAS - row->x_offset);
    struct requantizer requantizer = {0};
    struct byte_range range = {0};
    if (scaling != SCALING_NONE) {
        requantizer = requantizer_load(scaling, row->requantization, channel, lanes);
        range = row->requantization->range;
        start = (vi32)((vu32)start + (vu32)requantizer.bias);
    }
    for (size_t first = 0; first < row->pixels; first += BLOCK) {
        vi32 sums[BLOCK];
        VEC_UNROLL
        for (size_t i = 0; i < BLOCK; i++)
            sums[i] = start;
        sum_block(instruction, row, row->x + first * row->x_step + channel, row->filter + channel,
                  sums);
        size_t at = first * row->y_stride + channel, left = row->pixels - first;
        VEC_UNROLL
        for (size_t i = 0; i < BLOCK; i++) {
            if (scaling != SCALING_NONE)
                sums[i] = requantizer_steps(scaling, &requantizer, sums[i]);
            else if (i < left)
                vi32_store_some((int32_t *)row->y + at + i * row->y_stride, lanes, sums[i]);
        }
        VEC_UNROLL
        for (size_t i = 0; scaling != SCALING_NONE && i < BLOCK; i += 4)
            if (i < left)
                vi32_store_four_steps((uint8_t *)row->y + at + i * row->y_stride, row->y_stride,
                                      left - i, lanes, sums + i, &range);
    }
}

VEC_INLINE void compute_row(enum scaling scaling, enum instruction instruction,
                            const struct depthwise_integer *shared)
{
    const struct depthwise_integer row = *shared; /* stores of bytes could alias the original */
    for (size_t channel = 0; channel < row.channels; channel += VEC_LANES)
        compute_channels(scaling, instruction, &row, channel);
}

#define DEFINE_ROW(name, instruction)                                         \
    static void name(const struct depthwise_integer *row)                     \
    {                                                                         \
        if (row->requantization)                                              \
            WITH_SCALING(row->requantization, compute_row, instruction, row); \
        else                                                                  \
            compute_row(SCALING_NONE, instruction, row);                      \
    }

DEFINE_ROW(sum_words, MULTIPLY_THEN_ADD)
#ifdef VEC_AVX512
DEFINE_ROW(sum_words_vnni, VNNI_WORDS)
#endif
#ifdef VEC_MAY_DOT_BYTES
DEFINE_ROW(sum_bytes, DOT_BYTES)
#endif

void ISA(depthwise_integer_fill)(struct kernels *kernels)
{
    kernels->depthwise.words = (struct depthwise_integer_kernels){2, stack_words, sum_words};
#ifdef VEC_AVX512
    if (cpu_dots_bytes())
        kernels->depthwise.words.sum = sum_words_vnni;
#endif
#ifdef VEC_MAY_DOT_BYTES
    if (cpu_dots_bytes())
        kernels->depthwise.bytes = (struct depthwise_integer_kernels){4, stack_bytes, sum_bytes};
#endif
}
