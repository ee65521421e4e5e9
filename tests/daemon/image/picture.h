/* tests/daemon/image/picture.h: pixels to encode, and plain references for what becomes of them. */
#pragma once
#include "base/buffer.h"
#include "daemon/image/image.h"
#include "tests/support/test.h"

struct picture {
    int width, height, channels;
    uint8_t pixels[];
};

struct picture *picture_new(int width, int height, int channels);
struct picture *picture_noise(int width, int height, int channels);
/* Slow waves, which lossy formats keep well. No two channels are alike, and no flip looks alike. */
struct picture *picture_waves(int width, int height, int channels);
void picture_free(struct picture *picture);
DEFINE_OWNED(picture);

uint8_t *picture_at(const struct picture *picture, int x, int y);
/* What a viewer shows for stored pixels with that EXIF orientation. */
struct picture *picture_upright(const struct picture *stored, int orientation);
/* By the definition, in doubles: one axis and then the other, rounding to bytes after each. */
struct picture *picture_resize(const struct picture *picture, int width, int height,
                               enum image_filter filter, bool goes_down_first);

/* Fails the test if any byte is further off than `most`, or the average further than `mean`. */
void picture_compare(const struct picture *got, const struct picture *want, int most, double mean);

/* Plain RGB of that size. */
struct image_recipe recipe_of_size(int width, int height);
/* Opens and decodes a copy of just that size, so that the sanitizers see any overrun. */
bool decode_bytes(const void *bytes, size_t size_bytes, const struct image_recipe *recipe,
                  void *row, struct error *err);
/* To RGB, stretched. A width of 0 keeps the upright size. */
struct picture *picture_decode(const struct buffer *file, int width, int height);
