/* kernels/winograd.h: the transforms of Winograd's F(2, 3) and F(4, 3), in two dimensions.
 *
 * A tile of height x width outputs comes from (height + 2)(width + 2) products instead of nine for
 * each. It is 2x2, 4x2 or 4x4. */
#pragma once
#include <stddef.h>

/* F(4, 3) interpolates at 0, infinity and plus and minus these. They are exact in binary, and lose
 * several times less to rounding than the textbook's 1 and 2. F(2, 3) uses 0, infinity and +-1. */
#define WINOGRAD_A 0.625F
#define WINOGRAD_B 1.5F

enum { WINOGRAD_LARGEST_SPAN = 6 };

struct winograd_tile {
    size_t height, width;
};

struct winograd_input {
    struct winograd_tile size;
    size_t channels;
    /* Row by row; pixels outside the image point at zeros. */
    const float *pixels[WINOGRAD_LARGEST_SPAN * WINOGRAD_LARGEST_SPAN];
    float *out; /* the channels of each position, rounded up to whole vectors */
    size_t position_stride;
};

/* y = clamp(transform(products) + bias + addend), for the rows and columns inside the image. */
struct winograd_output {
    struct winograd_tile size;
    size_t channels, rows, columns;
    const float *products;
    size_t position_stride;
    const float *bias, *addend; /* either may be NULL; the addend may be y */
    float *y;
    size_t y_stride, addend_stride, image_width;
    float lowest, highest;
};

enum { WINOGRAD_LATE_TILES = 4 };

/* The products of F(4, 3) for a few tiles and one vector of output channels, from a filter that has
 * not been transformed. */
struct winograd_late {
    size_t depth;
    const float *inputs;   /* [depth][positions][tiles] */
    const float *filter;   /* [depth][3][3][lanes] */
    const float *upcoming; /* as many weights again, to fetch into the cache */
    float *products;       /* [positions][tiles][lanes] */
};

struct winograd_kernels {
    void (*input)(const struct winograd_input *tile);
    void (*output)(const struct winograd_output *tile);
    /* F(3, 4) down the rows alone, at the points of F(4, 3). The first turns n floats of six rows
     * into six lines. The second ignores `size`, and takes any number of columns, whose products
     * are each rounded up to whole vectors. */
    void (*input_rows)(float *lines, size_t line_stride, const float *const *rows, size_t n);
    void (*output_rows)(const struct winograd_output *tile);
    void (*multiply_late)(const struct winograd_late *product); /* NULL where it gains nothing */
};
