/* A block is a few neighbouring output pixels, by one vector of channels. With the kernel's width
 * and stride constant, each input is loaded once for all the outputs that it touches. Blocks go
 * down the image in columns, so that the rows that they share stay in the first-level cache. */
#include "base/macros.h"
#include "kernels/fill.h"
#include "kernels/vec_math.h"

enum { WIDEST_BLOCK = 8, WIDEST_KERNEL = 7, COLUMN_BYTES = 48 << 10 };

/* Blocks in one row of the output, for a range of channels. */
struct blocks {
    ptrdiff_t pixels;
    ptrdiff_t origin; /* the column under the first tap of the first pixel */
    size_t first_channel, end_channel;
    size_t rows;         /* of the kernel that fall inside the image */
    const float *x;      /* the image row under the first of them */
    const float *filter; /* and its taps */
    size_t first_output; /* counting pixels */
};

/* What is constant in a copy of the loops. A kernel of 0 stands for any width, stride and dilation.
 * A whole block has all its pixels and lanes, and lacks only columns of the usual padding. */
struct variant {
    ptrdiff_t kernel, stride, block;
    bool is_whole;
};

VEC_INLINE vf32 load_lanes(struct variant v, const float *from, size_t lanes)
{
    return v.is_whole ? vf32_load(from) : vf32_load_first(from, lanes);
}

VEC_INLINE ptrdiff_t columns_of(struct variant v)
{
    return (v.block - 1) * v.stride + v.kernel;
}

VEC_INLINE void sum_sliding(struct variant v, const struct depthwise_f32 *layer,
                            const struct blocks *at, size_t channel, size_t lanes, vf32 *sums)
{
    size_t step = layer->channels, tap_stride = round_up(step, VEC_LANES);
    size_t width = (size_t)layer->across.in, row_step = (size_t)layer->down.dilation * width * step;
    const float *filter = at->filter + channel;
    size_t start = (size_t)at->origin * step + channel; /* may wrap, and back */
    for (size_t r = 0; r < at->rows; r++, start += row_step) {
        vf32 taps[WIDEST_KERNEL];
        VEC_UNROLL
        for (ptrdiff_t k = 0; k < v.kernel; k++, filter += tap_stride)
            taps[k] = vf32_load(filter);
        size_t index = start;
        VEC_UNROLL
        for (ptrdiff_t column = 0; column < columns_of(v); column++, index += step) {
            VEC_OPAQUE(index);
            bool is_inner = column >= v.kernel / 2 && column < columns_of(v) - v.kernel / 2;
            if (!(v.is_whole && is_inner) && (size_t)(at->origin + column) >= width)
                continue;
            vf32 x = load_lanes(v, at->x + index, lanes);
            VEC_UNROLL
            for (ptrdiff_t i = 0; i < v.block; i++)
                if (column >= i * v.stride && column - i * v.stride < v.kernel)
                    sums[i] = vf32_accumulate(sums[i], x, taps[column - i * v.stride]);
        }
    }
}

VEC_INLINE void sum_any(struct variant v, const struct depthwise_f32 *layer,
                        const struct blocks *at, size_t channel, size_t lanes, vf32 *sums)
{
    const struct depthwise_axis *across = &layer->across;
    const float *filter = at->filter + channel;
    for (size_t r = 0; r < at->rows; r++) {
        size_t row = r * (size_t)(layer->down.dilation * across->in);
        for (ptrdiff_t k = 0; k < across->kernel;
             k++, filter += round_up(layer->channels, VEC_LANES)) {
            vf32 tap = vf32_load(filter);
            VEC_UNROLL
            for (ptrdiff_t i = 0; i < v.block; i++) {
                size_t column = (size_t)(at->origin + i * across->stride + k * across->dilation);
                if (column < (size_t)across->in)
                    sums[i] = vf32_fma(
                        load_lanes(v, at->x + (row + column) * layer->channels + channel, lanes),
                        tap, sums[i]);
            }
        }
    }
}

VEC_INLINE void store_block(struct variant v, const struct depthwise_f32 *layer,
                            const struct blocks *at, size_t channel, size_t lanes, vf32 *sums)
{
    ptrdiff_t pixels = v.is_whole ? v.block : at->pixels;
    if (layer->addend) {
        const float *addend = layer->addend + at->first_output * layer->channels + channel;
        VEC_UNROLL
        for (ptrdiff_t i = 0; i < v.block; i++)
            if (i < pixels)
                sums[i] += load_lanes(v, addend + (size_t)i * layer->channels, lanes);
    }
    vf32_activate_all(sums, (size_t)v.block, layer->lowest, layer->highest, &layer->activation);
    size_t stride = layer->y_stride;
    float *y = layer->y + at->first_output * stride + channel;
    VEC_UNROLL
    for (ptrdiff_t i = 0; i < v.block; i++)
        if (i < pixels)
            vf32_store_first(y + (size_t)i * stride, lanes, sums[i]);
}

VEC_INLINE void compute_blocks(struct variant v, const struct depthwise_f32 *restrict layer,
                               const struct blocks *restrict at)
{
    for (size_t channel = at->first_channel; channel < at->end_channel; channel += VEC_LANES) {
        size_t lanes = v.is_whole ? VEC_LANES : MIN(at->end_channel - channel, VEC_LANES);
        vf32 sums[WIDEST_BLOCK], bias = {0};
        if (layer->bias)
            bias = load_lanes(v, layer->bias + channel, lanes);
        VEC_UNROLL
        for (ptrdiff_t i = 0; i < v.block; i++)
            sums[i] = bias;
        if (v.kernel)
            sum_sliding(v, layer, at, channel, lanes, sums);
        else
            sum_any(v, layer, at, channel, lanes, sums);
        store_block(v, layer, at, channel, lanes, sums);
    }
}

typedef void blocks_function(const struct depthwise_f32 *layer, const struct blocks *at);

#define DEFINE_BLOCKS(name, ...)                                                                   \
    static void name(const struct depthwise_f32 *restrict layer, const struct blocks *restrict at) \
    {                                                                                              \
        compute_blocks((struct variant){__VA_ARGS__}, layer, at);                                  \
    }
#define DEFINE_SHAPE(kernel, stride)                                  \
    DEFINE_BLOCKS(seven_##kernel##_##stride, kernel, stride, 7, true) \
    DEFINE_BLOCKS(eight_##kernel##_##stride, kernel, stride, 8, true) \
    DEFINE_BLOCKS(partial_##kernel##_##stride, kernel, stride, WIDEST_BLOCK, false)
#define EACH_SHAPE(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)
EACH_SHAPE(DEFINE_SHAPE)
DEFINE_BLOCKS(partial_any, 0, 0, WIDEST_BLOCK, false)

struct shape_functions {
    ptrdiff_t kernel, stride;
    blocks_function *seven, *eight, *partial;
};

static const struct shape_functions *functions_for(const struct depthwise_axis *across)
{
#define LIST_SHAPE(kernel, stride)                                         \
    {kernel, stride, seven_##kernel##_##stride, eight_##kernel##_##stride, \
     partial_##kernel##_##stride},
    static const struct shape_functions all[] = {EACH_SHAPE(LIST_SHAPE){.partial = partial_any}};
    const struct shape_functions *shape = all;
    while (shape->kernel && (across->dilation != 1 || shape->kernel != across->kernel ||
                             shape->stride != across->stride))
        shape++;
    return shape;
}

static blocks_function *whole_function(const struct shape_functions *shape,
                                       const struct depthwise_axis *across, const struct blocks *at)
{
    ptrdiff_t end = at->origin + (at->pixels - 1) * across->stride + across->kernel;
    if (at->pixels < 7 || at->origin < -(across->kernel / 2) ||
        end > across->in + across->kernel / 2)
        return NULL;
    return at->pixels == 7 ? shape->seven : shape->eight;
}

static void compute_column(const struct depthwise_f32 *layer, blocks_function *function,
                           struct blocks at)
{
    const struct depthwise_axis *down = &layer->down;
    size_t filter_row = (size_t)layer->across.kernel * round_up(layer->channels, VEC_LANES);
    for (ptrdiff_t row = 0; row < down->out; row++, at.first_output += (size_t)layer->across.out) {
        ptrdiff_t top = row * down->stride - down->before, begin = 0, end = down->kernel;
        while (begin < end && top + begin * down->dilation < 0)
            begin++;
        while (begin < end && top + (end - 1) * down->dilation >= down->in)
            end--;
        at.rows = layer->across.in ? (size_t)(end - begin) : 0;
        if (at.rows)
            at.x = layer->x +
                   (size_t)((top + begin * down->dilation) * layer->across.in) * layer->channels;
        at.filter = layer->filter + (size_t)begin * filter_row;
        function(layer, &at);
    }
}

static void depthwise_f32(const struct depthwise_f32 *layer)
{
    const struct depthwise_axis *across = &layer->across;
    const struct shape_functions *shape = functions_for(across);
    size_t live_pixels =
        (size_t)((WIDEST_BLOCK * across->stride + across->kernel) * (layer->down.kernel + 1));
    size_t most_vectors = MAX(COLUMN_BYTES / sizeof(vf32) / live_pixels, 2);
    size_t vectors = ceil_div(layer->channels, VEC_LANES);
    size_t range = ceil_div(vectors, ceil_div(vectors, most_vectors)) * VEC_LANES;

    struct blocks at = {0};
    for (ptrdiff_t first = 0; first < across->out; first += at.pixels) {
        ptrdiff_t left = across->out - first; /* sevens and eights add up to most widths */
        at.pixels = MIN(left, left % WIDEST_BLOCK ? 7 : WIDEST_BLOCK);
        at.origin = first * across->stride - across->before;
        at.first_output = (size_t)first;
        blocks_function *whole = whole_function(shape, across, &at);
        size_t whole_end = whole ? layer->channels / VEC_LANES * VEC_LANES : 0;
        for (at.first_channel = 0; at.first_channel < layer->channels;
             at.first_channel = at.end_channel) {
            bool is_whole = at.first_channel < whole_end;
            at.end_channel = MIN(at.first_channel + range, is_whole ? whole_end : layer->channels);
            compute_column(layer, is_whole ? whole : shape->partial, at);
        }
    }
}

void ISA(depthwise_fill)(struct kernels *kernels)
{
    kernels->depthwise.f32 = depthwise_f32;
}
