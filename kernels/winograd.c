#include "base/macros.h"
#include "kernels/fill.h"
#include "kernels/vec_math.h"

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

VEC_INLINE vf32 load_lanes(const float *from, size_t lanes)
{
    return lanes == VEC_LANES ? vf32_load(from) : vf32_load_first(from, lanes);
}

VEC_INLINE void input_vector(const struct winograd_input *tile, struct winograd_tile size, size_t c,
                             size_t lanes)
{
    size_t high = size.height + 2, wide = size.width + 2, stride = tile->position_stride;
    vf32 across[SPAN][SPAN], line[SPAN], result[SPAN];
    VEC_UNROLL
    for (size_t i = 0; i < high; i++) {
        VEC_UNROLL
        for (size_t j = 0; j < wide; j++)
            line[j] = load_lanes(tile->pixels[i * wide + j] + c, lanes);
        transform_inputs(size.width, line, across[i]);
    }
    float *out = tile->out + c;
    VEC_UNROLL
    for (size_t j = 0; j < wide; j++) {
        VEC_UNROLL
        for (size_t i = 0; i < high; i++)
            line[i] = across[i][j];
        transform_inputs(size.height, line, result);
        VEC_UNROLL
        for (size_t i = 0; i < high; i++, out += stride) {
            VEC_OPAQUE(out);
            vf32_store(out, result[i]);
        }
    }
}

VEC_INLINE void input_tile(const struct winograd_input *tile, struct winograd_tile size)
{
    size_t c = 0, channels = tile->channels;
    for (; c + VEC_LANES <= channels; c += VEC_LANES)
        input_vector(tile, size, c, VEC_LANES);
    if (c < channels)
        input_vector(tile, size, c, channels - c);
}

/* Finishes `count` pixels that lie `step` apart from `pixel` on, of which the image has `inside`.
 */
VEC_INLINE void store_pixels(const struct winograd_output *tile, vf32 *sums, size_t count,
                             size_t inside, size_t pixel, size_t step, size_t c, size_t lanes)
{
    vf32 bias = tile->bias ? load_lanes(tile->bias + c, lanes) : (vf32){0};
    VEC_UNROLL
    for (size_t j = 0; j < count; j++) {
        sums[j] += bias;
        if (tile->addend && j < inside)
            sums[j] +=
                load_lanes(tile->addend + (pixel + j * step) * tile->addend_stride + c, lanes);
    }
    vf32_activate_all(sums, count, tile->lowest, tile->highest, &(struct unary){0});
    float *y = tile->y + pixel * tile->y_stride + c;
    VEC_UNROLL
    for (size_t j = 0; j < count; j++)
        if (j < inside)
            vf32_store_first(y + j * step * tile->y_stride, lanes, sums[j]);
}

/* Positions are in the order that input_tile wrote them: column by column. */
VEC_INLINE void output_vector(const struct winograd_output *tile, struct winograd_tile size,
                              size_t c, size_t lanes)
{
    size_t high = size.height + 2, wide = size.width + 2;
    vf32 down[SPAN][SPAN], line[SPAN], sums[SPAN];
    const float *products = tile->products + c;
    VEC_UNROLL
    for (size_t j = 0; j < wide; j++) {
        VEC_UNROLL
        for (size_t i = 0; i < high; i++, products += tile->position_stride) {
            VEC_OPAQUE(products);
            line[i] = load_lanes(products, lanes);
        }
        transform_products(size.height, line, down[j]);
    }
    VEC_UNROLL
    for (size_t i = 0; i < size.height; i++) {
        if (i >= tile->rows)
            break;
        VEC_UNROLL
        for (size_t j = 0; j < wide; j++)
            line[j] = down[j][i];
        transform_products(size.width, line, sums);
        store_pixels(tile, sums, size.width, tile->columns, i * tile->image_width, 1, c, lanes);
    }
}

VEC_INLINE void output_tile(const struct winograd_output *shared, struct winograd_tile size)
{
    const struct winograd_output tile = *shared; /* the output could alias the original */
    size_t c = 0;
    for (; c + VEC_LANES <= tile.channels; c += VEC_LANES)
        output_vector(&tile, size, c, VEC_LANES);
    if (c < tile.channels)
        output_vector(&tile, size, c, tile.channels - c);
}

static void winograd_input(const struct winograd_input *tile)
{
    if (tile->size.height == 2)
        input_tile(tile, (struct winograd_tile){2, 2});
    else if (tile->size.width == 2)
        input_tile(tile, (struct winograd_tile){4, 2});
    else
        input_tile(tile, (struct winograd_tile){4, 4});
}

static void winograd_output(const struct winograd_output *tile)
{
    if (tile->size.height == 2)
        output_tile(tile, (struct winograd_tile){2, 2});
    else if (tile->size.width == 2)
        output_tile(tile, (struct winograd_tile){4, 2});
    else
        output_tile(tile, (struct winograd_tile){4, 4});
}

static void input_rows(float *lines, size_t line_stride, const float *const *rows, size_t n)
{
    for (size_t at = 0; at < n; at += VEC_LANES) {
        size_t lanes = MIN(n - at, VEC_LANES);
        vf32 column[SPAN], result[SPAN];
        VEC_UNROLL
        for (size_t i = 0; i < SPAN; i++)
            column[i] = vf32_load_first(rows[i] + at, lanes);
        transform_inputs(4, column, result);
        VEC_UNROLL
        for (size_t i = 0; i < SPAN; i++)
            vf32_store_first(lines + i * line_stride + at, lanes, result[i]);
    }
}

VEC_INLINE void output_column(const struct winograd_output *tile, const float *products,
                              size_t pixel, size_t c, size_t lanes)
{
    vf32 m[SPAN];
    VEC_UNROLL
    for (size_t i = 0; i < SPAN; i++)
        m[i] = vf32_load(products + i * tile->position_stride);
    vf32 even_a = m[1] + m[2], even_b = m[3] + m[4];
    vf32 sums[] = {m[0] + even_a + even_b, scale_add(a, m[1] - m[2], b * (m[3] - m[4])),
                   scale_add(a * a, even_a, scale_add(b * b, even_b, m[5]))};
    store_pixels(tile, sums, COUNT_OF(sums), tile->rows, pixel, tile->image_width, c, lanes);
}

static void output_rows(const struct winograd_output *shared)
{
    const struct winograd_output tile = *shared;
    const float *products = tile.products;
    for (size_t pixel = 0; pixel < tile.columns; pixel++) {
        size_t c = 0;
        for (; c + VEC_LANES <= tile.channels; c += VEC_LANES, products += VEC_LANES)
            output_column(&tile, products, pixel, c, VEC_LANES);
        if (c < tile.channels) {
            output_column(&tile, products, pixel, c, tile.channels - c);
            products += VEC_LANES;
        }
    }
}

void ISA(winograd_fill)(struct kernels *kernels)
{
    kernels->winograd.input = winograd_input;
    kernels->winograd.output = winograd_output;
    kernels->winograd.input_rows = input_rows;
    kernels->winograd.output_rows = output_rows;
}
