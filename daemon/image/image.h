/* daemon/image/image.h: from the bytes of a JPEG, PNG or WebP file to one row of a tensor. It knows
 * no models or requests, keeps no state, and any thread may call it.
 *
 * The caller opens an image, checks its size against the limits, charges image_memory_bytes to its
 * budget, and only then decodes. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

#include "base/dtype.h"
#include "base/error.h"
#include "kernels/family.h"

enum image_encoding { IMAGE_JPEG, IMAGE_PNG, IMAGE_WEBP };

/* What the headers say. */
struct image {
    const uint8_t *bytes; /* borrowed, and nobody may write to them */
    size_t size_bytes;
    enum image_encoding format;
    uint32_t width, height; /* once upright; never 0 */
    int orientation;        /* as EXIF numbers them, from 1 to 8 */

    /* The decoder's. */
    uint32_t stored_width, stored_height;
    uint64_t decoder_bytes; /* what it needs at any scale */
    uint64_t alpha_bytes;   /* and beside that, if the alpha is wanted too */
    bool is_grey, has_alpha;
    bool is_reducible; /* it can be decoded at a smaller scale */
    struct image_frame {
        size_t offset, size_bytes;
        size_t alpha_offset; /* of a chunk just before it, or 0 */
        uint32_t left, top, width, height;
    } frame; /* a WebP's first, which may not fill the canvas */
};

enum image_fit {
    /* Resizes to resize_width by resize_height, and takes the centre. Where those are 0 they are
     * the tensor's, so that nothing is cut off. */
    IMAGE_STRETCH,
    /* Resizes the shorter edge to resize_edge, rounds the longer one down, and takes the centre.
     * With 0, resizes to the least size that covers the tensor. */
    IMAGE_CROP,
    /* Resizes to the largest size that fits in the tensor, and pads the rest. */
    IMAGE_LETTERBOX,
};

/* As Pillow has them: all but the nearest widen as the image shrinks, which antialiases. */
enum image_filter { IMAGE_BILINEAR, IMAGE_BICUBIC, IMAGE_NEAREST, IMAGE_LANCZOS };

enum image_color { IMAGE_RGB, IMAGE_BGR, IMAGE_GREY };
enum image_layout { IMAGE_NHWC, IMAGE_NCHW };

enum { IMAGE_MAX_TENSOR_SIDE = 1 << 14 }; /* bounds every size in a recipe */

/* A pixel p of the resized image is a whole number from 0 to 255, and becomes
 *     x = (p * scale - mean[c]) / std[c]
 * where c counts the tensor's channels, in its own order. A float tensor holds x, and an integer
 * one round(x / quantum) + zero_point, saturated. */
struct image_recipe {
    uint32_t width, height; /* the tensor's */
    enum image_fit fit;
    uint32_t resize_width, resize_height, resize_edge;
    uint8_t pad; /* the pixel wherever the resized image does not cover the tensor */
    enum image_filter filter;
    bool has_background;   /* or else alpha is dropped */
    uint8_t background[3]; /* the red, green and blue that show through what is transparent */

    enum image_color color;
    enum image_layout layout;
    float scale, mean[3], std[3];
    enum dtype dtype; /* f32, f16, u8 or i8 */
    float quantum;
    int32_t zero_point;
};

/* Plain RGB pixels, stretched; only the size is missing. */
#define IMAGE_RECIPE_DEFAULTS \
    ((struct image_recipe){.scale = 1, .std = {1, 1, 1}, .dtype = DTYPE_U8, .quantum = 1})

/* Fails with ERROR_INVALID. The functions below take only recipes that pass. */
bool image_recipe_check(const struct image_recipe *recipe, struct error *err);
size_t image_recipe_channels(const struct image_recipe *recipe);
/* The size of what image_decode writes. */
size_t image_recipe_bytes(const struct image_recipe *recipe);

/* Whether the bytes begin as an image of a format that we read, or can at least name. */
bool image_has_signature(const void *bytes, size_t size_bytes);

/* Reads the headers. It allocates nothing, but may step through the whole of a hostile file, so a
 * large one is no work for an event loop. Fails with ERROR_UNSUPPORTED_MEDIA for another format,
 * which it names if it can, and with ERROR_INVALID for damage. It sets no limit on the size. */
bool image_open(struct image *image, const void *bytes, size_t size_bytes, struct error *err);

/* The most that image_decode holds at once, the libraries' memory included and `row` left out. */
size_t image_memory_bytes(const struct image *image, const struct image_recipe *recipe);

/* Writes image_recipe_bytes to `row`, which is aligned for its type. `stop` may be NULL; once it is
 * set, the call soon fails with ERROR_CANCELLED. The other codes are ERROR_INVALID for a cut or
 * corrupt file, ERROR_UNSUPPORTED_MEDIA and ERROR_NO_MEMORY. */
bool image_decode(const struct image *image, const struct image_recipe *recipe,
                  enum kernel_family family, const atomic_bool *stop, void *row, struct error *err);

/* Where the resized, upright image lies, in the tensor's pixels. It may overhang. */
struct image_placement {
    int64_t left, top, width, height;
    uint32_t original_width, original_height;
};

struct image_placement image_place(const struct image *image, const struct image_recipe *recipe);

/* Takes a point from the tensor's pixels to the upright original's, and clamps it to the original.
 * In both, (0, 0) is the top left corner of the first pixel, and (width, height) the far corner. */
void image_map_back(const struct image_placement *placement, double *x, double *y);
