/* daemon/image/resizer.h: takes an image's rows as they are decoded, and makes the tensor. It holds
 * only a strip of them. */
#pragma once
#include "daemon/image/image.h"

enum { RASTER_RGBA = 4 };

/* What a decoder gives, in the stored orientation. */
struct raster {
    uint32_t width, height;
    /* The image's size in those pixels, of which the last may overhang. */
    double extent_x, extent_y;
    size_t channels; /* grey, RGB, or RGBA if the recipe has a background; a byte each */
};

struct resizer;

size_t resizer_bytes(const struct image *image, const struct raster *raster,
                     const struct image_recipe *recipe);
/* It borrows the recipe and the tensor. */
struct resizer *resizer_new(const struct image *image, const struct raster *raster,
                            const struct image_recipe *recipe, enum kernel_family family,
                            void *tensor, struct error *err);
void resizer_free(struct resizer *resizer);
DEFINE_OWNED(resizer);

/* Where to decode the next row. */
uint8_t *resizer_next_row(struct resizer *resizer);
void resizer_take_row(struct resizer *resizer);
/* After the last row. */
void resizer_finish(struct resizer *resizer);
