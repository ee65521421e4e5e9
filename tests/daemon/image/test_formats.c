#include <webp/decode.h>

#include "daemon/image/exif.h"
#include "tests/daemon/image/encoders.h"

static void check_decoding(const struct buffer *file, const struct picture *want, int most,
                           double mean)
{
    OWNED(picture) *got = picture_decode(file, 0, 0);
    picture_compare(got, want, most, mean);
}

TEST_ROUNDS(every_orientation_is_turned_upright_in_either_byte_order, KIND_COUNT)
{
    OWNED(picture) *source = picture_noise(21, 13, 3);
    SCOPED(buffer) plain = encode_as((enum kind)round, source, (struct exif){0});
    OWNED(picture) *stored = picture_decode(&plain, 0, 0);
    for (int i = 0; i < 8 * 4; i++) {
        int orientation = 1 + i % 8;
        struct exif exif = exif_with(orientation, i & 8, i & 16 || round < KIND_PNG);
        SCOPED(buffer) file = encode_as((enum kind)round, source, exif);
        OWNED(picture) *want = picture_upright(stored, orientation);
        check_decoding(&file, want, 0, 0);
    }
}

TEST(damaged_exif_means_upright)
{
    enum {
        DIRECTORY_OFFSET = 4,
        ENTRY_COUNT = 8,
        TYPE = 24,
        COUNT = 26,
        VALUE = 30,
        ENTRY_END = 34
    };
    const struct exif good = exif_with(6, false, false);
    for (size_t size = 0; size <= good.size_bytes; size++)
        ck_assert_int_eq(exif_orientation(good.bytes, size), size < ENTRY_END ? 1 : 6);

    static const uint8_t changes[][3] = {
        {0, 'X', 1},         {DIRECTORY_OFFSET + 3, 0xff, 1},
        {ENTRY_COUNT, 1, 1}, {ENTRY_COUNT + 1, 0xff, 6},
        {TYPE, 2, 1},        {TYPE, 4, 6},
        {COUNT, 3, 1},       {VALUE, 0, 1},
        {VALUE, 9, 1},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct exif exif = good;
        exif.bytes[changes[i][0]] = changes[i][1];
        ck_assert_int_eq(exif_orientation(exif.bytes, exif.size_bytes), changes[i][2]);
    }
}

static const struct png_kind {
    int color_type, samples, bits;
} png_kinds[] = {
    {PNG_COLOR_TYPE_GRAY, 1, 1},        {PNG_COLOR_TYPE_GRAY, 1, 2},
    {PNG_COLOR_TYPE_GRAY, 1, 4},        {PNG_COLOR_TYPE_GRAY, 1, 8},
    {PNG_COLOR_TYPE_GRAY, 1, 16},       {PNG_COLOR_TYPE_PALETTE, 1, 1},
    {PNG_COLOR_TYPE_PALETTE, 1, 2},     {PNG_COLOR_TYPE_PALETTE, 1, 4},
    {PNG_COLOR_TYPE_PALETTE, 1, 8},     {PNG_COLOR_TYPE_RGB, 3, 8},
    {PNG_COLOR_TYPE_RGB, 3, 16},        {PNG_COLOR_TYPE_GRAY_ALPHA, 2, 8},
    {PNG_COLOR_TYPE_GRAY_ALPHA, 2, 16}, {PNG_COLOR_TYPE_RGB_ALPHA, 4, 8},
    {PNG_COLOR_TYPE_RGB_ALPHA, 4, 16},
};

/* Cuts the samples down to their bits, and gives the colours that they then stand for. */
static struct picture *colors_of(struct picture *samples, const struct png_kind *kind)
{
    struct picture *colors = picture_new(samples->width, samples->height, 3);
    int highest = (1 << MIN(kind->bits, 8)) - 1, sample_bytes = kind->bits == 16 ? 2 : 1;
    for (int y = 0; y < colors->height; y++)
        for (int x = 0; x < colors->width; x++) {
            uint8_t *sample = picture_at(samples, x, y), *color = picture_at(colors, x, y);
            *sample &= (uint8_t)highest;
            png_color entry = palette_color(*sample);
            for (int c = 0; c < 3; c++)
                color[c] = kind->color_type == PNG_COLOR_TYPE_PALETTE
                               ? (uint8_t[]){entry.red, entry.green, entry.blue}[c]
                               : sample[kind->samples < 3 ? 0 : c * sample_bytes] * 255 / highest;
        }
    return colors;
}

TEST_ROUNDS(every_kind_of_png_gives_its_colours, COUNT_OF(png_kinds))
{
    static const int sizes[][2] = {{1, 1}, {1, 6}, {7, 1}, {2, 2}, {35, 71}};
    const struct png_kind *kind = &png_kinds[round];
    for (size_t i = 0; i < COUNT_OF(sizes) * 4; i++) {
        OWNED(picture) *samples = picture_noise(sizes[i / 4][0], sizes[i / 4][1],
                                                kind->samples * (kind->bits == 16 ? 2 : 1));
        OWNED(picture) *want = colors_of(samples, kind);
        struct png_options options = {kind->color_type, kind->bits, .is_interlaced = i & 1};
        options.has_transparency = i & 2 && !(kind->color_type & PNG_COLOR_MASK_ALPHA);
        SCOPED(buffer) file = encode_png(samples, options);
        check_decoding(&file, want, 0, 0);
    }
}

static const struct {
    int channels;
    struct jpeg_options options;
} jpeg_kinds[] = {
    {1, {0}},
    {1, {.is_progressive = true, .luma_across = 2, .luma_down = 2}},
    {3, {0}},
    {3, {.luma_across = 2}},
    {3, {.luma_down = 2}},
    {3, {.luma_across = 4}},
    {3, {.luma_across = 2, .luma_down = 2, .restart_rows = 1}},
    {3, {.luma_across = 2, .luma_down = 2, .is_progressive = true}},
    {3, {.is_arithmetic = true, .is_progressive = true}},
    {3, {.has_scan_per_channel = true}},
    {3, {.stored_as = JCS_RGB}},
    {4, {.stored_as = JCS_CMYK}},
    {4, {.stored_as = JCS_YCCK}},
    {4, {.stored_as = JCS_YCCK, .is_progressive = true}},
};

/* A stored ink of 255 is none at all. Big enough that several scans need the memory foretold. */
TEST_ROUNDS(every_kind_of_jpeg_gives_its_colours_at_any_scale, COUNT_OF(jpeg_kinds))
{
    OWNED(picture) *source = picture_waves(331, 301, jpeg_kinds[round].channels);
    OWNED(picture) *want = picture_new(source->width, source->height, 3);
    for (int y = 0; y < want->height; y++)
        for (int x = 0; x < want->width; x++)
            for (int c = 0; c < 3; c++) {
                const uint8_t *pixel = picture_at(source, x, y);
                double shade = source->channels == 4 ? pixel[3] / 255.0 : 1;
                picture_at(want, x, y)[c] = (uint8_t)(pixel[c % source->channels] * shade + 0.5);
            }
    SCOPED(buffer) file = encode_jpeg(source, jpeg_kinds[round].options);
    check_decoding(&file, want, 6, 1.2);
    OWNED(picture) *small = picture_resize(want, 20, 20, IMAGE_BILINEAR, false);
    OWNED(picture) *got = picture_decode(&file, 20, 20);
    picture_compare(got, small, 16, 2.5); /* a sample of chroma may span 32 pixels */
}

/* The two hold the same coefficients. At an eighth, most scans of the one are never read. */
TEST_ROUNDS(a_progressive_jpeg_gives_the_bytes_of_a_plain_one_at_any_scale, 8)
{
    OWNED(picture) *source = picture_noise(131, 99, round == 0 ? 1 : round == 1 ? 4 : 3);
    struct jpeg_options options = {.luma_across = 1 + (round >= 4),
                                   .luma_down = 1 + round % 2,
                                   .restart_rows = round == 5,
                                   .is_arithmetic = round == 7};
    SCOPED(buffer) plain = encode_jpeg(source, options);
    options.is_progressive = true;
    SCOPED(buffer) progressive = encode_jpeg(source, options);
    buffer_append(&progressive, plain.data, round % 3 ? plain.size : 0);
    for (int side = 8; side <= 64; side *= 2) {
        OWNED(picture) *want = picture_decode(&plain, side, side);
        OWNED(picture) *got = picture_decode(&progressive, side, side);
        picture_compare(got, want, 0, 0);
    }
}

/* The noise is larger than one step of the feeding. */
TEST_ROUNDS(webp_matches_the_librarys_plain_decoder, 4)
{
    OWNED(picture) *source = picture_noise(500, 401, round & 2 ? 4 : 3);
    SCOPED(buffer) file = encode_webp(source, round & 1, (struct exif){0});
    OWNED(picture) *want = picture_new(500, 401, 3);
    ck_assert(WebPDecodeRGBInto((uint8_t *)file.data, file.size, want->pixels,
                                (size_t)500 * 401 * 3, 500 * 3));
    ck_assert_uint_gt(file.size, 256 << 10);
    check_decoding(&file, want, 0, 0);
}

static const uint8_t BACKGROUND[3] = {250, 130, 7};

/* `want` has the colours that the file stores, and `alphas` their opacity, in its last channel. */
static void check_on_background(const struct buffer *file, struct picture *want,
                                const struct picture *alphas)
{
    for (int y = 0; y < want->height; y++)
        for (int x = 0; x < want->width; x++) {
            double opacity = picture_at(alphas, x, y)[alphas->channels - 1] / 255.0;
            uint8_t *color = picture_at(want, x, y);
            for (int c = 0; c < 3; c++)
                color[c] = (uint8_t)(color[c] * opacity + BACKGROUND[c] * (1 - opacity) + 0.5);
        }
    struct image_recipe recipe = recipe_of_size(want->width, want->height);
    recipe.has_background = true;
    memcpy(recipe.background, BACKGROUND, sizeof BACKGROUND);
    OWNED(picture) *got = picture_new(want->width, want->height, 3);
    struct error err;
    ASSERT_OK(decode_bytes(file->data, file->size, &recipe, got->pixels, &err), err);
    picture_compare(got, want, 0, 0);
}

static uint8_t alpha_of(const uint8_t *sample, const struct png_kind *kind)
{
    if (kind->color_type & PNG_COLOR_MASK_ALPHA)
        return sample[(kind->samples - 1) * kind->bits / 8];
    if (kind->color_type == PNG_COLOR_TYPE_PALETTE)
        return *sample < 2 ? *sample * 128 : 255;
    static const uint8_t black[6] = {0};
    if (kind->color_type == PNG_COLOR_TYPE_RGB)
        return memcmp(sample, black, (size_t)kind->bits * 3 / 8) ? 255 : 0;
    return (kind->bits == 16 ? sample[0] << 8 | sample[1] : *sample) == 1 ? 0 : 255;
}

TEST_ROUNDS(a_background_shows_through_every_kind_of_png, COUNT_OF(png_kinds))
{
    const struct png_kind *kind = &png_kinds[round];
    for (int is_interlaced = 0; is_interlaced < 2; is_interlaced++) {
        OWNED(picture) *samples = picture_noise(35, 71, kind->samples * (kind->bits == 16 ? 2 : 1));
        memset(samples->pixels, 0, 2 * (size_t)samples->channels);
        picture_at(samples, 1, 0)[samples->channels - 1] = 1; /* one of the two is the key */
        OWNED(picture) *want = colors_of(samples, kind);
        OWNED(picture) *alphas = picture_new(35, 71, 1);
        for (int y = 0; y < 71; y++)
            for (int x = 0; x < 35; x++)
                *picture_at(alphas, x, y) = alpha_of(picture_at(samples, x, y), kind);
        struct png_options options = {kind->color_type, kind->bits, .is_interlaced = is_interlaced};
        options.has_transparency = !(kind->color_type & PNG_COLOR_MASK_ALPHA);
        SCOPED(buffer) file = encode_png(samples, options);
        check_on_background(&file, want, alphas);
    }
}

TEST_ROUNDS(a_background_shows_through_lossy_and_lossless_webp, 2)
{
    OWNED(picture) *source = picture_noise(500, 401, 4);
    for (int y = 0; y < 200; y++) /* so that a plane of alpha is worth packing */
        for (int x = 0; x < 500; x++)
            picture_at(source, x, y)[3] = 0;
    SCOPED(buffer) file = encode_webp(source, round, (struct exif){0});
    OWNED(picture) *want = picture_decode(&file, 0, 0);
    check_on_background(&file, want, source);
}

TEST(an_animation_gives_its_first_frame_on_black_or_the_background)
{
    OWNED(picture) *first = picture_noise(9, 5, 3);
    OWNED(picture) *second = picture_noise(20, 11, 3);
    SCOPED(buffer) file = encode_webp_animation(first, 4, 6, second);
    OWNED(picture) *want = picture_new(20, 11, 3);
    for (int y = 0; y < first->height; y++)
        memcpy(picture_at(want, 4, 6 + y), picture_at(first, 0, y), (size_t)first->width * 3);
    check_decoding(&file, want, 0, 0);

    OWNED(picture) *alphas = picture_new(20, 11, 1);
    for (int y = 0; y < first->height; y++)
        memset(picture_at(alphas, 4, 6 + y), 255, (size_t)first->width);
    check_on_background(&file, want, alphas);
}

/* Phones append videos and depth maps. */
TEST_ROUNDS(bytes_after_the_image_are_ignored, KIND_COUNT)
{
    OWNED(picture) *source = picture_noise(21, 13, 3);
    SCOPED(buffer) file = encode_as((enum kind)round, source, (struct exif){0});
    SCOPED(buffer) other = encode_as((enum kind)round, source, exif_with(6, true, true));
    OWNED(picture) *want = picture_decode(&file, 0, 0);
    buffer_append(&file, other.data, other.size);
    check_decoding(&file, want, 0, 0);
}

TEST(a_webcams_jpeg_may_lack_its_end_and_have_stray_bytes)
{
    OWNED(picture) *source = picture_noise(21, 13, 3);
    SCOPED(buffer) clean = encode_jpeg(source, (struct jpeg_options){0});
    OWNED(picture) *want = picture_decode(&clean, 0, 0);
    const char *tables = memmem(clean.data, clean.size, "\xff\xdb", 2);
    size_t head_bytes = (size_t)(tables - clean.data);
    SCOPED(buffer) file = {0};
    buffer_append(&file, clean.data, head_bytes);
    buffer_append(&file, "\0stray\xff\0\xff\xff", 10);
    buffer_append(&file, tables, clean.size - head_bytes - 2);
    check_decoding(&file, want, 0, 0);
}
