#include "daemon/image/image.h"

#include "daemon/image/decoder.h"
#include "daemon/image/exif.h"
#include "daemon/image/signature.h"

/* Only a PNG can claim more. Below it, no size overflows. */
enum { MAX_SIDE = 1 << 24 };

/* A decoder's own reduction is a cruder filter than the recipe's, so it stops while this much
 * shrinking is left. */
static const double LEAST_SHRINKING = 1.4;

static const struct decoder *const decoders[] = {
    [IMAGE_JPEG] = &decoder_jpeg,
    [IMAGE_PNG] = &decoder_png,
    [IMAGE_WEBP] = &decoder_webp,
};

bool decoder_cut_short(const struct image *image, struct error *err)
{
    return error_set(err, ERROR_INVALID, "the %s image is cut short after %zu bytes",
                     decoders[image->format]->name, image->size_bytes);
}

bool decoder_corrupt(const struct image *image, const char *why, struct error *err)
{
    return error_set(err, ERROR_INVALID, "the %s image is corrupt: %s",
                     decoders[image->format]->name, why);
}

bool decoder_may_go_on(const struct decoding *decoding)
{
    return !decoding->stop || !atomic_load_explicit(decoding->stop, memory_order_relaxed) ||
           error_set(decoding->err, ERROR_CANCELLED, "the decoding of the image was stopped");
}

bool image_open(struct image *image, const void *bytes, size_t size_bytes, struct error *err)
{
    *image = (struct image){.bytes = bytes, .size_bytes = size_bytes, .orientation = 1};
    if (!signature_find_format(bytes, size_bytes, &image->format, err) ||
        !decoders[image->format]->open(image, err))
        return false;
    if (!image->stored_width || !image->stored_height)
        return decoder_corrupt(image, "its width or height is 0", err);
    bool is_transposed = exif_transposes(image->orientation);
    image->width = is_transposed ? image->stored_height : image->stored_width;
    image->height = is_transposed ? image->stored_width : image->stored_height;
    return true;
}

static bool wants_alpha(const struct image *image, const struct image_recipe *recipe)
{
    return image->has_alpha && recipe->has_background;
}

static uint32_t choose_reduction(const struct image *image, const struct image_recipe *recipe)
{
    /* A reduction would mix in the colours of what is transparent. */
    if (!image->is_reducible || recipe->filter == IMAGE_NEAREST || wants_alpha(image, recipe))
        return 1;
    struct image_placement place = image_place(image, recipe);
    double shrinking =
        MIN(image->width / (double)place.width, image->height / (double)place.height);
    uint32_t reduction = decoders[image->format]->max_reduction;
    while (reduction > 1 && shrinking < reduction * LEAST_SHRINKING)
        reduction /= 2;
    return reduction;
}

static struct raster raster_for(const struct image *image, const struct image_recipe *recipe)
{
    uint32_t reduction = choose_reduction(image, recipe);
    bool rounds = decoders[image->format]->rounds_extent;
    struct raster raster = {
        .width = (uint32_t)ceil_div(image->stored_width, reduction),
        .height = (uint32_t)ceil_div(image->stored_height, reduction),
        .channels = wants_alpha(image, recipe) ? RASTER_RGBA
                    : image->is_grey           ? 1
                                               : 3,
    };
    raster.extent_x = rounds ? raster.width : image->stored_width / (double)reduction;
    raster.extent_y = rounds ? raster.height : image->stored_height / (double)reduction;
    return raster;
}

size_t image_memory_bytes(const struct image *image, const struct image_recipe *recipe)
{
    if (MAX(image->width, image->height) > MAX_SIDE)
        return SIZE_MAX / 2; /* beyond any budget, and safe to add to */
    struct raster raster = raster_for(image, recipe);
    size_t size_bytes = image->decoder_bytes + resizer_bytes(image, &raster, recipe);
    if (wants_alpha(image, recipe))
        size_bytes += image->alpha_bytes;
    if (decoders[image->format]->holds_raster)
        size_bytes += raster.channels * raster.width * raster.height;
    return size_bytes;
}

bool image_decode(const struct image *image, const struct image_recipe *recipe,
                  enum kernel_family family, const atomic_bool *stop, void *row, struct error *err)
{
    if (MAX(image->width, image->height) > MAX_SIDE)
        return error_set(err, ERROR_TOO_LARGE, "no image may be over %d pixels a side", MAX_SIDE);
    struct decoding decoding = {.image = image, .stop = stop, .err = err};
    decoding.reduction = choose_reduction(image, recipe);
    decoding.raster = raster_for(image, recipe);
    OWNED(resizer) *resizer = resizer_new(image, &decoding.raster, recipe, family, row, err);
    decoding.resizer = resizer;
    if (!resizer || !decoders[image->format]->decode(&decoding))
        return false;
    resizer_finish(resizer);
    return true;
}
