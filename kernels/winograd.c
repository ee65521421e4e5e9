#include "base/macros.h"
#include "kernels/fill.h"

enum { SPAN = WINOGRAD_LARGEST_SPAN };
static const float a = WINOGRAD_A, b = WINOGRAD_B;

VEC_INLINE vf32 scale_add(float factor, vf32 x, vf32 y)
{
    return vf32_fma(vf32_splat(factor), x, y);
}

/* The order of the points is 0, +a, -a, +b, -b, infinity. */
VEC_INLINE void transform_inputs(size_t size, const vf32 *d, vf32 *t)
{
    if (size == 2) {
        t[0] = d[0] - d[2];
        t[1] = d[2] + d[1];
        t[2] = d[2] - d[1];
        t[3] = d[3] - d[1];
        return;
    }
    vf32 even_a = scale_add(-b * b, d[2], d[4]), odd_a = scale_add(-b * b, d[1], d[3]);
    vf32 even_b = scale_add(-a * a, d[2], d[4]), odd_b = scale_add(-a * a, d[1], d[3]);
    t[0] = scale_add(a * a * b * b, d[0], scale_add(-a * a - b * b, d[2], d[4]));
    t[1] = scale_add(a, odd_a, even_a);
    t[2] = scale_add(-a, odd_a, even_a);
    t[3] = scale_add(b, odd_b, even_b);
    t[4] = scale_add(-b, odd_b, even_b);
    t[5] = scale_add(a * a * b * b, d[1], scale_add(-a * a - b * b, d[3], d[5]));
}

VEC_INLINE void transform_products(size_t size, const vf32 *m, vf32 *y)
{
    vf32 even_a = m[1] + m[2], odd_a = m[1] - m[2];
    if (size == 2) {
        y[0] = m[0] + even_a;
        y[1] = odd_a + m[3];
        return;
    }
    vf32 even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = scale_add(a, odd_a, b * odd_b);
    y[2] = scale_add(a * a, even_a, b * b * even_b);
    y[3] = scale_add(a * a * a, odd_a, scale_add(b * b * b, odd_b, m[5]));
}

VEC_INLINE void input_tile(const struct winograd_input *tile, size_t size)
{
    size_t span = size + 2, stride = tile->position_stride, channels = tile->channels;
    for (size_t c = 0; c < channels; c += VEC_LANES) {
        size_t lanes = MIN(channels - c, VEC_LANES);
        vf32 across[SPAN][SPAN], line[SPAN], result[SPAN];
        VEC_UNROLL
        for (size_t i = 0; i < span; i++) {
            VEC_UNROLL
            for (size_t j = 0; j < span; j++)
                line[j] = vf32_load_first(tile->pixels[i * span + j] + c, lanes);
            transform_inputs(size, line, across[i]);
        }
        float *out = tile->out + c;
        VEC_UNROLL
        for (size_t j = 0; j < span; j++) {
            VEC_UNROLL
            for (size_t i = 0; i < span; i++)
                line[i] = across[i][j];
            transform_inputs(size, line, result);
            VEC_UNROLL
            for (size_t i = 0; i < span; i++, out += stride)
                vf32_store(out, result[i]);
        }
    }
}

VEC_INLINE void store_row(const struct winograd_output *tile, size_t size, size_t row, size_t c,
                          size_t lanes, const vf32 *sums)
{
    vf32 bias = tile->bias ? vf32_load_first(tile->bias + c, lanes) : (vf32){0};
    VEC_UNROLL
    for (size_t j = 0; j < size; j++) {
        if (j >= tile->columns)
            break;
        size_t pixel = row * tile->image_width + j;
        vf32 y = sums[j] + bias;
        if (tile->addend)
            y += vf32_load_first(tile->addend + pixel * tile->addend_stride + c, lanes);
        y = vf32_clamp(y, vf32_splat(tile->lowest), vf32_splat(tile->highest));
        vf32_store_first(tile->y + pixel * tile->y_stride + c, lanes, y);
    }
}

/* Positions are in the order that input_tile wrote them: column by column. */
VEC_INLINE void output_tile(const struct winograd_output *shared, size_t size)
{
    const struct winograd_output tile = *shared; /* the output could alias the original */
    size_t span = size + 2;
    for (size_t c = 0; c < tile.channels; c += VEC_LANES) {
        size_t lanes = MIN(tile.channels - c, VEC_LANES);
        vf32 down[SPAN][SPAN], line[SPAN], sums[SPAN];
        const float *products = tile.products + c;
        VEC_UNROLL
        for (size_t j = 0; j < span; j++) {
            VEC_UNROLL
            for (size_t i = 0; i < span; i++, products += tile.position_stride)
                line[i] = vf32_load_first(products, lanes);
            transform_products(size, line, down[j]);
        }
        VEC_UNROLL
        for (size_t i = 0; i < size; i++) {
            if (i >= tile.rows)
                break;
            VEC_UNROLL
            for (size_t j = 0; j < span; j++)
                line[j] = down[j][i];
            transform_products(size, line, sums);
            store_row(&tile, size, i, c, lanes, sums);
        }
    }
}

static void winograd_input(const struct winograd_input *tile)
{
    if (tile->size == 2)
        input_tile(tile, 2);
    else
        input_tile(tile, 4);
}

static void winograd_output(const struct winograd_output *tile)
{
    if (tile->size == 2)
        output_tile(tile, 2);
    else
        output_tile(tile, 4);
}

void ISA(winograd_fill)(struct kernels *kernels)
{
    kernels->winograd.input = winograd_input;
    kernels->winograd.output = winograd_output;
}
