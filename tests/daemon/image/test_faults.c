#include <zlib.h>

#include "base/mem.h"
#include "tests/daemon/image/encoders.h"

enum { SIDE = 8 };

static enum error_code try_bytes(const void *bytes, size_t size_bytes, struct error *err)
{
    uint8_t row[SIDE * SIDE * 3];
    struct image_recipe recipe = recipe_of_size(SIDE, SIDE);
    return decode_bytes(bytes, size_bytes, &recipe, row, err) ? ERROR_NONE : err->code;
}

static void check_refusal(const struct buffer *file, enum error_code code, const char *words)
{
    struct error err;
    ck_assert_int_eq(try_bytes(file->data, file->size, &err), code);
    ASSERT_MENTIONS(err.message, words);
}

static struct buffer sample_of(enum kind kind)
{
    OWNED(picture) *source = picture_noise(17, 10, 3);
    return encode_as(kind, source, exif_with(6, false, true));
}

static uint8_t *find(const struct buffer *file, const char *text)
{
    uint8_t *found = memmem(file->data, file->size, text, strlen(text));
    ck_assert(found);
    return found;
}

static void put_big_endian(uint8_t *at, uint32_t value, int width)
{
    for (int i = 0; i < width; i++)
        at[i] = (uint8_t)(value >> 8 * (width - 1 - i));
}

static void set_png_size(const struct buffer *file, uint32_t width, uint32_t height)
{
    uint8_t *header = find(file, "IHDR");
    put_big_endian(header + 4, width, 4);
    put_big_endian(header + 8, height, 4);
    put_big_endian(header + 17, (uint32_t)crc32(0, header, 17), 4);
}

TEST_ROUNDS(a_file_cut_anywhere_is_refused_as_such, KIND_COUNT)
{
    enum { SIGNATURE_BYTES = 12, JPEG_END_BYTES = 2 };
    SCOPED(buffer) file = sample_of((enum kind)round);
    for (size_t size = 0; size < file.size - (round == KIND_JPEG ? JPEG_END_BYTES : 0); size++) {
        struct error err;
        enum error_code code = try_bytes(file.data, size, &err);
        if (!code || (size >= SIGNATURE_BYTES &&
                      (code != ERROR_INVALID || !strstr(err.message, "cut short"))))
            ck_abort_msg("%zu of %zu bytes: %s", size, file.size, code ? err.message : "accepted");
    }
}

TEST(a_cut_is_noticed_even_in_a_scan_that_is_not_needed)
{
    OWNED(picture) *source = picture_waves(SIDE * 12, SIDE * 12, 3);
    SCOPED(buffer) file = encode_jpeg(source, (struct jpeg_options){.is_progressive = true});
    for (file.size--; file.size > 12; file.size -= 7)
        check_refusal(&file, ERROR_INVALID, "cut short");
}

/* Only PNG has checksums, so the others may give wrong pixels. */
TEST_ROUNDS(any_one_wrong_byte_is_survived_and_a_png_never_misread, KIND_COUNT)
{
    OWNED(picture) *source = picture_noise(SIDE, SIDE, 3);
    SCOPED(buffer) file = encode_as((enum kind)round, source, (struct exif){0});
    struct image_recipe recipe = recipe_of_size(SIDE, SIDE);
    size_t n_refused = 0;
    for (size_t i = 0; i < file.size; i++) {
        uint8_t row[SIDE * SIDE * 3], *byte = (uint8_t *)file.data + i, flip = 1 << i % 4;
        struct error err;
        *byte ^= flip;
        bool is_read = decode_bytes(file.data, file.size, &recipe, row, &err);
        *byte ^= flip;
        n_refused += !is_read;
        if (is_read && (round == KIND_PNG || round == KIND_INTERLACED_PNG))
            ck_assert_mem_eq(row, source->pixels, sizeof row);
        if (!is_read && err.code != ERROR_INVALID && err.code != ERROR_TOO_LARGE &&
            err.code != ERROR_UNSUPPORTED_MEDIA)
            ck_abort_msg("byte %zu: %s", i, err.message);
    }
    ck_assert_uint_gt(n_refused, 10);
}

TEST(a_jpeg_with_a_hole_is_refused_rather_than_filled_in)
{
    OWNED(picture) *source = picture_noise(32, 64, 3);
    SCOPED(buffer) file = encode_jpeg(source, (struct jpeg_options){.restart_rows = 1});
    uint8_t *from = find(&file, "\xff\xd2"), *to = find(&file, "\xff\xd4");
    memmove(from, to, file.size - (size_t)(to - (uint8_t *)file.data));
    file.size -= (size_t)(to - from);
    check_refusal(&file, ERROR_INVALID, "the JPEG image is corrupt");
}

TEST(other_formats_are_named)
{
    static const char files[][2][32] = {
        {"GIF89a", "GIF"},
        {"\0\0\0\030ftypheic", "HEIC"},
        {"\0\0\0\030ftypmif1\0\0\0\0mif1heic", "HEIC"},
        {"\0\0\0\034ftypavif", "AVIF"},
        {"\0\0\0\030ftypmif1\0\0\0\0mif1avif", "AVIF"},
        {"II*", "TIFF"},
        {"MM\0*", "TIFF"},
        {"BM6\1\0\0\0\0\0\0006\0\0\0(", "BMP"},
        {"/9j/4AAQSkZJRg", "base64"},
        {"<svg", "SVG"},
        {"RIFF\0\0\0\0WAVE", "not JPEG, PNG or WebP"},
        {"BMW parked outside a house", "not JPEG, PNG or WebP"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct buffer file = {.data = (char *)files[i][0], .size = sizeof files[i][0]};
        check_refusal(&file, ERROR_UNSUPPORTED_MEDIA, files[i][1]);
        ck_assert_int_eq(image_has_signature(file.data, file.size), i < 8);
    }
    check_refusal(&(struct buffer){.data = ""}, ERROR_INVALID, "empty");
}

TEST(kinds_of_jpeg_that_the_library_lacks_are_named)
{
    SCOPED(buffer) file = sample_of(KIND_JPEG);
    uint8_t *frame = find(&file, "\xff\xc0");
    frame[4] = 12;
    check_refusal(&file, ERROR_UNSUPPORTED_MEDIA, "12 bits");
    frame[1] = 0xc3;
    check_refusal(&file, ERROR_UNSUPPORTED_MEDIA, "lossless");
}

static size_t memory_of(const struct buffer *file, uint32_t width, uint32_t height)
{
    struct error err;
    struct image image;
    struct image_recipe recipe = recipe_of_size(224, 224);
    uint64_t allocations = mem_allocation_count();
    ASSERT_OK(image_open(&image, file->data, file->size, &err), err);
    ck_assert(image.width == width && image.height == height);
    ck_assert_uint_eq(mem_allocation_count(), allocations);
    return image_memory_bytes(&image, &recipe);
}

TEST(the_header_tells_the_size_and_the_memory)
{
    enum { WIDTH = 30000, HEIGHT = 12000, PIXELS = WIDTH * HEIGHT, LITTLE_BYTES = 16 << 20 };
    for (int is_whole = 0; is_whole < 2; is_whole++) {
        SCOPED(buffer) jpeg = sample_of(is_whole ? KIND_PROGRESSIVE_JPEG : KIND_JPEG);
        uint8_t *frame = find(&jpeg, is_whole ? "\xff\xc2" : "\xff\xc0");
        put_big_endian(frame + 5, HEIGHT, 2);
        put_big_endian(frame + 7, WIDTH, 2);
        SCOPED(buffer) png = sample_of(is_whole ? KIND_INTERLACED_PNG : KIND_PNG);
        set_png_size(&png, WIDTH, HEIGHT);

        /* Two bytes for each coefficient, and three for each pixel of the even rows. */
        size_t jpeg_bytes = is_whole ? (size_t)PIXELS * 6 : 0;
        size_t png_bytes = is_whole ? (size_t)PIXELS * 3 / 2 : 0;
        ck_assert_uint_lt(memory_of(&jpeg, HEIGHT, WIDTH) - jpeg_bytes, LITTLE_BYTES);
        ck_assert_uint_lt(memory_of(&png, HEIGHT, WIDTH) - png_bytes, LITTLE_BYTES);
    }
}

TEST(sizes_beyond_all_limits_neither_overflow_nor_allocate)
{
    SCOPED(buffer) png = sample_of(KIND_INTERLACED_PNG);
    set_png_size(&png, INT32_MAX, INT32_MAX);
    ck_assert_uint_ge(memory_of(&png, INT32_MAX, INT32_MAX), SIZE_MAX / 2);
    check_refusal(&png, ERROR_TOO_LARGE, "pixels a side");
    set_png_size(&png, 0, 5);
    check_refusal(&png, ERROR_INVALID, "is 0");

    SCOPED(buffer) jpeg = sample_of(KIND_JPEG);
    put_big_endian(find(&jpeg, "\xff\xc0") + 5, 65501, 2);
    check_refusal(&jpeg, ERROR_TOO_LARGE, "65500");
}

TEST(a_flood_of_scans_is_refused)
{
    struct error err;
    OWNED(picture) *source = picture_noise(16, 16, 3);
    SCOPED(buffer) most = encode_jpeg(source, (struct jpeg_options){.n_thin_scans = 100});
    SCOPED(buffer) flood = encode_jpeg(source, (struct jpeg_options){.n_thin_scans = 101});
    ck_assert_int_eq(try_bytes(most.data, most.size, &err), ERROR_NONE);
    check_refusal(&flood, ERROR_INVALID, "over 100 scans");
}

TEST(pixels_beyond_a_pngs_last_row_are_not_all_inflated)
{
    OWNED(picture) *source = picture_noise(100, 400, 3);
    SCOPED(buffer) file = encode_png(source, (struct png_options){0});
    set_png_size(&file, 100, 2);
    check_refusal(&file, ERROR_INVALID, "far more pixels");
}

static uint64_t count_allocations(const struct buffer *file)
{
    struct error err;
    uint64_t before = mem_allocation_count();
    ASSERT_OK(!try_bytes(file->data, file->size, &err), err);
    return mem_allocation_count() - before;
}

/* It would need room. */
TEST(compressed_text_is_never_inflated)
{
    OWNED(picture) *source = picture_noise(4, 4, 3);
    SCOPED(buffer) plain = encode_png(source, (struct png_options){0});
    SCOPED(buffer) wordy = encode_png(source, (struct png_options){.text = "a long story"});
    find(&wordy, "zTXt");
    ck_assert_uint_eq(count_allocations(&wordy), count_allocations(&plain));
}

TEST_ROUNDS(any_one_allocation_may_fail, KIND_COUNT)
{
    SCOPED(buffer) file = sample_of((enum kind)round);
    uint64_t count = count_allocations(&file);
    ck_assert_uint_gt(count, 0);
    for (uint64_t i = 1; i <= count; i++) {
        mem_fail_allocation(mem_allocation_count() + i);
        check_refusal(&file, ERROR_NO_MEMORY, "out of memory");
    }
}

TEST_ROUNDS(the_stop_flag_ends_decoding, KIND_COUNT)
{
    SCOPED(buffer) file = sample_of((enum kind)round);
    struct image_recipe recipe = recipe_of_size(SIDE, SIDE);
    uint8_t row[SIDE * SIDE * 3];
    struct error err;
    struct image image;
    atomic_bool stop = false;
    ASSERT_OK(image_open(&image, file.data, file.size, &err) &&
                  image_decode(&image, &recipe, KERNELS_AUTO, &stop, row, &err),
              err);
    stop = true;
    ck_assert(!image_decode(&image, &recipe, KERNELS_AUTO, &stop, row, &err));
    ck_assert_int_eq(err.code, ERROR_CANCELLED);
}
