/* kernels/depthwise.h: convolution that keeps each channel to itself. */
#pragma once
#include "kernels/elementwise.h"
#include "kernels/quantized.h"

/* Tap k of output i reads position i * stride - before + k * dilation, if that is below `in`. */
struct depthwise_axis {
    ptrdiff_t in, out, kernel, stride, dilation, before;
};

/* y = activation(clamp(sum + bias + addend)), over `down.out` rows. */
struct depthwise_f32 {
    size_t channels;
    struct depthwise_axis down, across;
    const float *x;
    const float *filter;        /* [height][width][channels], each tap padded to whole vectors */
    const float *bias, *addend; /* either may be NULL; the addend is dense, and may be y */
    float *y;
    size_t y_stride; /* from pixel to pixel */
    float lowest, highest;
    struct unary activation; /* none, or hard swish */
};

enum { DEPTHWISE_INTEGER_BLOCK = 8 };

/* Exact sums for part of an output row, over lanes that each hold a channel of several image rows.
 * Tap t of pixel i is at x[i * x_step + tap_offsets[t]]. It reads, and ignores, as far as whole
 * blocks of pixels and whole vectors of channels would reach. */
struct depthwise_integer {
    size_t pixels, channels, taps, x_step;
    const int32_t *x;
    const size_t *tap_offsets;
    const int32_t *filter;      /* [taps][channels], each tap padded to whole vectors */
    const int32_t *filter_sums; /* for bytes, which keep their offset; padded likewise */
    int32_t x_offset;
    void *y;
    size_t y_stride;
    const struct requantization *requantization; /* NULL to give the sums, as i32 */
};

struct depthwise_integer_kernels {
    size_t stacked_rows; /* two, as i16 steps from zero; or four, as u8 with i8 weights */
    /* Makes lane i of byte i of each of the rows, the first lowest. */
    void (*stack)(int32_t *y, const uint8_t *const *rows, size_t n, struct byte_coding coding);
    void (*sum)(const struct depthwise_integer *row);
};

struct depthwise_kernels {
    void (*f32)(const struct depthwise_f32 *layer);
    struct depthwise_integer_kernels words, bytes; /* `bytes` is empty if the CPU cannot */
};
