/* kernels/winograd.h: the transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3).
 *
 * A tile of `size` x `size` outputs comes from (size + 2)^2 products instead of 9 size^2. */
#pragma once
#include <stddef.h>

/* F(4, 3) interpolates at 0, infinity and plus and minus these. They are exact in binary, and lose
 * several times less to rounding than the textbook's 1 and 2. F(2, 3) uses 0, infinity and +-1. */
#define WINOGRAD_A 0.625F
#define WINOGRAD_B 1.5F

enum { WINOGRAD_LARGEST_SPAN = 6 };

struct winograd_input {
    size_t size, channels;
    /* Row by row; pixels outside the image point at zeros. */
    const float *pixels[WINOGRAD_LARGEST_SPAN * WINOGRAD_LARGEST_SPAN];
    float *out; /* the channels of each position, rounded up to whole vectors */
    size_t position_stride;
};

/* y = clamp(transform(products) + bias + addend), for the rows and columns inside the image. */
struct winograd_output {
    size_t size, channels, rows, columns;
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
    void (*multiply_late)(const struct winograd_late *product); /* NULL where it gains nothing */
};
