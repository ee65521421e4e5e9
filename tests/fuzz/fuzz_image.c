/* Whole image files, each with a recipe drawn for it. */
#include <string.h>
#include <zlib.h>

#include "base/mem.h"
#include "daemon/image/image.h"
#include "daemon/util/bytes.h"
#include "tests/fuzz/target.h"

/* Keeps a PNG's checksums right, or few changes would get past them. */
static size_t mutate_image(uint8_t *data, size_t size, size_t max_size)
{
    enum { SIGNATURE_BYTES = 8, CHUNK_FRAME_BYTES = 12 };
    size = fuzz_mutate_bytes(data, size, max_size);
    if (size < SIGNATURE_BYTES || memcmp(data, "\x89PNG", 4) != 0)
        return size;
    for (size_t at = SIGNATURE_BYTES; at + CHUNK_FRAME_BYTES <= size;) {
        size_t length = big_endian(data + at, 4);
        if (length > size - at - CHUNK_FRAME_BYTES)
            break;
        uint32_t sum = __builtin_bswap32((uint32_t)crc32(0, data + at + 4, (uInt)length + 4));
        memcpy(data + at + 8 + length, &sum, sizeof sum);
        at += CHUNK_FRAME_BYTES + length;
    }
    return size;
}

FUZZ_MUTATOR(mutate_image);

static uint32_t draw_side(void)
{
    return 1 + (uint32_t)fuzz_below(fuzz_below(2) ? 4 : 100);
}

static struct image_recipe draw_recipe(void)
{
    static const enum dtype dtypes[] = {DTYPE_F32, DTYPE_F16, DTYPE_U8, DTYPE_I8};
    struct image_recipe recipe = IMAGE_RECIPE_DEFAULTS;
    recipe.width = draw_side();
    recipe.height = draw_side();
    recipe.fit = (enum image_fit)fuzz_below(IMAGE_LETTERBOX + 1);
    recipe.resize_width = draw_side() - 1;
    recipe.resize_height = draw_side() - 1;
    recipe.resize_edge = draw_side() - 1;
    recipe.has_background = fuzz_below(2);
    recipe.filter = (enum image_filter)fuzz_below(IMAGE_LANCZOS + 1);
    recipe.color = (enum image_color)fuzz_below(IMAGE_GREY + 1);
    recipe.layout = (enum image_layout)fuzz_below(IMAGE_NCHW + 1);
    recipe.dtype = dtypes[fuzz_below(COUNT_OF(dtypes))];
    return recipe;
}

static bool decode(const struct image *image, const struct image_recipe *recipe, struct error *err)
{
    enum { MAX_MEMORY_BYTES = 32 << 20, MAX_PIXELS = 16 << 20 };
    if (image_memory_bytes(image, recipe) > MAX_MEMORY_BYTES ||
        (uint64_t)image->width * image->height > MAX_PIXELS)
        return true;
    AUTO_FREE void *row = mem_aligned(image_recipe_bytes(recipe));
    return !row || image_decode(image, recipe, (enum kernel_family)fuzz_below(KERNEL_FAMILY_COUNT),
                                &fuzz_is_late, row, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_seed_by(data, size);
    struct image_recipe recipe = draw_recipe();
    struct error err = {0};
    struct image image;
    FUZZ_CHECK(image_recipe_check(&recipe, &err));
    if (!image_open(&image, data, size, &err) || !decode(&image, &recipe, &err))
        fuzz_check_error(&err);
    return 0;
}
