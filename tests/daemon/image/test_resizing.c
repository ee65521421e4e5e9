#include <math.h>

#include "base/half.h"
#include "base/mem.h"
#include "tests/daemon/image/encoders.h"

static int random_below(int limit)
{
    return (int)test_random_int(0, limit - 1);
}

static struct image_recipe random_recipe(void)
{
    struct image_recipe recipe = recipe_of_size(1 + random_below(90), 1 + random_below(90));
    recipe.fit = (enum image_fit)random_below(3);
    if (random_below(2)) {
        recipe.resize_edge = (uint32_t)(1 + random_below(60));
        recipe.resize_width = (uint32_t)(1 + random_below(100));
        recipe.resize_height = (uint32_t)(1 + random_below(100));
    }
    recipe.pad = (uint8_t)test_random();
    recipe.filter =
        (enum image_filter[]){IMAGE_BILINEAR, IMAGE_BICUBIC, IMAGE_LANCZOS}[random_below(3)];
    recipe.color = (enum image_color)random_below(3);
    recipe.layout = (enum image_layout)random_below(2);
    return recipe;
}

static struct picture *recolor(const struct picture *from, enum image_color color)
{
    struct picture *to = picture_new(from->width, from->height, color == IMAGE_GREY ? 1 : 3);
    for (int y = 0; y < to->height; y++)
        for (int x = 0; x < to->width; x++) {
            const uint8_t *old = picture_at(from, x, y);
            uint8_t *new = picture_at(to, x, y);
            if (from->channels == 1)
                memset(new, *old, (size_t)to->channels);
            else if (color == IMAGE_GREY)
                *new = (uint8_t)lround(0.299 * old[0] + 0.587 * old[1] + 0.114 * old[2]);
            else
                for (int c = 0; c < 3; c++)
                    new[c] = old[color == IMAGE_BGR ? 2 - c : c];
        }
    return to;
}

/* In the tensor's layout, whatever the picture's members say. */
static struct picture *arrange(const struct picture *resized, const struct image_placement *place,
                               const struct image_recipe *recipe)
{
    struct picture *to = picture_new((int)recipe->width, (int)recipe->height, resized->channels);
    for (int y = 0; y < to->height; y++)
        for (int x = 0; x < to->width; x++)
            for (int c = 0; c < to->channels; c++) {
                int from_x = x - (int)place->left, from_y = y - (int)place->top;
                bool is_inside = from_x >= 0 && from_x < resized->width && from_y >= 0 &&
                                 from_y < resized->height;
                int at = recipe->layout == IMAGE_NCHW ? (c * to->height + y) * to->width + x
                                                      : (y * to->width + x) * to->channels + c;
                to->pixels[at] = is_inside ? picture_at(resized, from_x, from_y)[c] : recipe->pad;
            }
    return to;
}

static void check_recipe(const struct picture *stored, int orientation,
                         const struct image_recipe *recipe)
{
    struct png_options options = {stored->channels == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB,
                                  8, .exif = exif_with(orientation, false, false)};
    SCOPED(buffer) file = encode_png(stored, options);
    struct error err;
    struct image image;
    ASSERT_OK(image_open(&image, file.data, file.size, &err), err);
    struct image_placement place = image_place(&image, recipe);
    OWNED(picture) *upright = picture_upright(stored, orientation);
    OWNED(picture) *colored = recolor(upright, recipe->color);
    OWNED(picture) *resized = picture_resize(colored, (int)place.width, (int)place.height,
                                             recipe->filter, orientation >= 5);
    OWNED(picture) *want = arrange(resized, &place, recipe);

    OWNED(picture) *got = picture_new(want->width, want->height, want->channels);
    OWNED(picture) *plain = picture_new(want->width, want->height, want->channels);
    ASSERT_OK(image_decode(&image, recipe, KERNELS_AUTO, NULL, got->pixels, &err), err);
    picture_compare(got, want, 1, 0.1); /* a sum near a half may round either way */
    for (int i = 0; i < 2; i++) {
        enum kernel_family family = i ? KERNELS_AVX2 : KERNELS_PORTABLE;
        ASSERT_OK(image_decode(&image, recipe, family, NULL, plain->pixels, &err), err);
        picture_compare(plain, got, 0, 0);
    }
}

TEST_ROUNDS(any_recipe_and_orientation_matches_the_definition, 8)
{
    for (int i = 0; i < 12; i++) {
        OWNED(picture) *stored =
            picture_noise(20 + random_below(150), 20 + random_below(150), i % 4 ? 3 : 1);
        struct image_recipe recipe = random_recipe();
        check_recipe(stored, round + 1, &recipe);
    }
}

/* Tall ones slide the window of rows many times. */
TEST_ROUNDS(extreme_shapes_match_the_definition, 8)
{
    static const int sizes[][4] = {{1, 1, 9, 7},     {1, 900, 5, 70},  {900, 1, 70, 5},
                                   {3, 2000, 2, 1},  {5, 700, 5, 700}, {4, 300, 3, 900},
                                   {2, 1500, 4, 500}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        OWNED(picture) *stored = picture_noise(sizes[i][0], sizes[i][1], 3);
        bool is_turned = round >= 4;
        struct image_recipe recipe =
            recipe_of_size(sizes[i][2 + is_turned], sizes[i][3 - is_turned]);
        recipe.filter = round % 2 ? IMAGE_BICUBIC : IMAGE_LANCZOS;
        check_recipe(stored, round + 1, &recipe);
    }
}

/* With odd sizes to even ones, no centre falls between two pixels. */
TEST_ROUNDS(nearest_takes_the_pixel_under_each_centre, 8)
{
    OWNED(picture) *stored = picture_noise(301, 37, 3);
    struct image_recipe recipe = recipe_of_size(50, 64);
    recipe.filter = IMAGE_NEAREST;
    check_recipe(stored, round + 1, &recipe);
}

TEST(every_filter_gives_pillows_bytes)
{
    /* From Pillow 12.3: Image.resize((4, 3), filter), of the pixels below. */
    static const uint8_t wanted[][12] = {
        [IMAGE_BILINEAR] = {97, 124, 124, 77, 110, 136, 115, 135, 120, 118, 125, 137},
        [IMAGE_BICUBIC] = {91, 124, 126, 68, 111, 142, 114, 139, 120, 115, 127, 138},
        [IMAGE_NEAREST] = {165, 206, 252, 46, 64, 197, 78, 220, 174, 124, 78, 37},
        [IMAGE_LANCZOS] = {88, 127, 125, 65, 114, 147, 116, 140, 116, 112, 127, 137},
    };
    OWNED(picture) *stored = picture_new(16, 14, 1);
    for (int i = 0; i < 16 * 14; i++)
        stored->pixels[i] = (uint8_t)(i * i / 7);
    SCOPED(buffer) file = encode_png(stored, (struct png_options){PNG_COLOR_TYPE_GRAY, .bits = 8});
    struct image_recipe recipe = recipe_of_size(4, 3);
    recipe.color = IMAGE_GREY;
    for (recipe.filter = 0; recipe.filter < COUNT_OF(wanted); recipe.filter++) {
        uint8_t got[12];
        struct error err;
        ASSERT_OK(decode_bytes(file.data, file.size, &recipe, got, &err), err);
        ck_assert_mem_eq(got, wanted[recipe.filter], sizeof got);
    }
}

/* The sizes are odd, so that a reduced image's last pixels overhang: at any side, once upright. */
TEST_ROUNDS(decoding_at_a_reduced_scale_keeps_everything_in_place, 8)
{
    OWNED(picture) *stored = picture_waves(385, 289, 3);
    OWNED(picture) *upright = picture_upright(stored, round + 1);
    struct exif exif = exif_with(round + 1, true, true);
    SCOPED(buffer) jpeg = encode_jpeg(stored, (struct jpeg_options){.exif = exif});
    SCOPED(buffer) webp = encode_webp(stored, false, exif);
    for (int side = 24; side <= 96; side *= 2) {
        OWNED(picture) *want = picture_resize(upright, side, side, IMAGE_BILINEAR, false);
        OWNED(picture) *from_jpeg = picture_decode(&jpeg, side, side);
        OWNED(picture) *from_webp = picture_decode(&webp, side, side);
        picture_compare(from_jpeg, want, 3, 0.6);
        picture_compare(from_webp, want, 6, 1.2);
    }
}

static double element_at(const void *tensor, enum dtype dtype, size_t i)
{
    switch (dtype) {
    case DTYPE_F32:
        return ((const float *)tensor)[i];
    case DTYPE_F16:
        return half_to_float(((const uint16_t *)tensor)[i]);
    case DTYPE_I8:
        return ((const int8_t *)tensor)[i];
    default:
        return ((const uint8_t *)tensor)[i];
    }
}

TEST_ROUNDS(pixels_are_normalised_and_quantised_by_channel, 4 * 2 * 3)
{
    enum { WIDTH = 41, HEIGHT = 43, PIXELS = WIDTH * HEIGHT };
    static const enum dtype dtypes[] = {DTYPE_F32, DTYPE_F16, DTYPE_U8, DTYPE_I8};
    static const enum kernel_family families[] = {KERNELS_PORTABLE, KERNELS_AVX2, KERNELS_AUTO};
    const struct image_recipe recipe = {WIDTH,
                                        HEIGHT,
                                        .color = IMAGE_BGR,
                                        .layout = (enum image_layout)(round / 4 % 2),
                                        .scale = 1 / 255.F,
                                        .mean = {0.485F, 0.456F, 0.406F},
                                        .std = {0.229F, 0.224F, 0.225F},
                                        .dtype = dtypes[round % 4],
                                        .quantum = 0.015F,
                                        .zero_point = round % 4 == 2 ? 120 : -8};
    OWNED(picture) *stored = picture_noise(WIDTH, HEIGHT, 3);
    SCOPED(buffer) file = encode_png(stored, (struct png_options){0});
    AUTO_FREE void *tensor = mem_aligned(image_recipe_bytes(&recipe));
    struct error err;
    struct image image;
    ASSERT_OK(image_open(&image, file.data, file.size, &err) &&
                  image_decode(&image, &recipe, families[round / 8], NULL, tensor, &err),
              err);

    double lowest = recipe.dtype == DTYPE_I8 ? -128 : 0;
    double tolerance = recipe.dtype == DTYPE_F32 ? 1e-6 : recipe.dtype == DTYPE_F16 ? 1e-3 : 0.5001;
    for (size_t p = 0; p < PIXELS; p++)
        for (size_t c = 0; c < 3; c++) {
            double want = (stored->pixels[3 * p + 2 - c] / 255.0 - recipe.mean[c]) / recipe.std[c];
            if (dtype_is_integer(recipe.dtype))
                want = fmin(fmax(want / recipe.quantum + recipe.zero_point, lowest), lowest + 255);
            size_t at = recipe.layout == IMAGE_NCHW ? c * PIXELS + p : 3 * p + c;
            double got = element_at(tensor, recipe.dtype, at);
            if (!(fabs(got - want) <= tolerance))
                ck_abort_msg("element %zu is %g, not %g", at, got, want);
        }
}

static struct image_placement check_placement(uint32_t width, uint32_t height,
                                              struct image_recipe recipe, const int64_t want[4])
{
    struct image_placement place =
        image_place(&(struct image){.width = width, .height = height}, &recipe);
    const int64_t got[] = {place.left, place.top, place.width, place.height};
    for (size_t i = 0; i < COUNT_OF(got); i++)
        ck_assert_int_eq(got[i], want[i]);
    return place;
}

static void check_way_back(const struct image_placement *place, double x, double y, double want_x,
                           double want_y)
{
    image_map_back(place, &x, &y);
    ck_assert_double_eq_tol(x, want_x, 1e-9);
    ck_assert_double_eq_tol(y, want_y, 1e-9);
}

TEST(crops_lie_where_transformers_puts_them)
{
    struct image_recipe recipe = {224, 224, IMAGE_CROP, .resize_edge = 256};
    check_placement(500, 375, recipe, (int64_t[]){-58, -16, 341, 256});
    struct image_placement place =
        check_placement(512, 1023, recipe, (int64_t[]){-16, -143, 256, 511});
    check_way_back(&place, 0, 0, 32, 143 * 1023.0 / 511);
    check_placement(900, 100, (struct image_recipe){60, 20, .fit = IMAGE_CROP},
                    (int64_t[]){-60, 0, 180, 20});
    recipe =
        (struct image_recipe){224, 224, IMAGE_STRETCH, .resize_width = 256, .resize_height = 240};
    check_placement(10, 900, recipe, (int64_t[]){-16, -8, 256, 240});
}

TEST(letterboxes_map_back_to_the_original_and_no_further)
{
    struct image_recipe recipe = {640, 640, .fit = IMAGE_LETTERBOX};
    struct image_placement place =
        check_placement(1920, 1080, recipe, (int64_t[]){0, 140, 640, 360});
    check_way_back(&place, 100, 150, 300, 30);
    check_way_back(&place, -5, 639, 0, 1080);
    check_way_back(&place, NAN, INFINITY, 0, 1080);
    check_placement(1, 60000, recipe, (int64_t[]){319, 0, 1, 640});
}

TEST(a_recipe_that_cannot_work_is_refused)
{
    static const char *const words[] = {"0x5", "16385", "INT32", "std 0", "quantisation", "nan"};
    struct image_recipe recipes[COUNT_OF(words)];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        recipes[i] = recipe_of_size(5, 5);
    recipes[0].width = 0;
    recipes[1].resize_edge = IMAGE_MAX_TENSOR_SIDE + 1;
    recipes[2].dtype = DTYPE_I32;
    recipes[3].std[2] = 0;
    recipes[4].quantum = 0;
    recipes[5].mean[1] = NAN;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        struct error err;
        ck_assert(!image_recipe_check(&recipes[i], &err));
        ASSERT_MENTIONS(err.message, words[i]);
    }
}
