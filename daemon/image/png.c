/* PNG, through libpng. Of an animation, that reads the image which still viewers show. */
#include <png.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/image/decoder.h"
#include "daemon/image/exif.h"
#include "daemon/util/bytes.h"

enum { SIGNATURE_BYTES = 8, CHUNK_FRAME_BYTES = 12, HEADER_BYTES = 13 };
enum { WIDEST_PIXEL_BYTES = 8 }; /* four channels of 16 bits */

/* All but the last pass of an interlaced image make up its even rows. */
static size_t even_rows_bytes(const struct image *image, size_t channels)
{
    return ceil_div(image->stored_height, 2) * image->stored_width * channels;
}

static bool read_header(struct image *image, const uint8_t *header, struct error *err)
{
    enum { FIXED_BYTES = 128 << 10, ROWS_HELD = 3 };
    image->stored_width = big_endian(header, 4);
    image->stored_height = big_endian(header + 4, 4);
    if (MAX(image->stored_width, image->stored_height) > PNG_UINT_31_MAX)
        return decoder_corrupt(image, "its width or height is out of range", err);
    image->is_grey = !(header[9] & PNG_COLOR_MASK_COLOR);
    image->has_alpha = header[9] & PNG_COLOR_MASK_ALPHA;
    image->decoder_bytes =
        FIXED_BYTES + (uint64_t)image->stored_width * WIDEST_PIXEL_BYTES * ROWS_HELD;
    if (header[12] != PNG_INTERLACE_NONE) {
        size_t channels = image->is_grey ? 1 : 3;
        image->decoder_bytes += even_rows_bytes(image, channels);
        image->alpha_bytes = even_rows_bytes(image, RASTER_RGBA - channels);
    }
    return true;
}

/* The orientation may follow the pixels, so this steps through every chunk. */
static bool open_png(struct image *image, struct error *err)
{
    if (png_sig_cmp(image->bytes, 0, MIN(image->size_bytes, SIGNATURE_BYTES)) != 0)
        return decoder_corrupt(image, "its bytes were changed as if they were text", err);
    bool has_exif = false;
    for (size_t at = SIGNATURE_BYTES; at + CHUNK_FRAME_BYTES <= image->size_bytes;) {
        const uint8_t *type = image->bytes + at + 4, *data = type + 4;
        size_t length = big_endian(image->bytes + at, 4);
        if (length > image->size_bytes - at - CHUNK_FRAME_BYTES)
            break;
        if (at == SIGNATURE_BYTES) {
            if (memcmp(type, "CgBI", 4) == 0)
                return error_set(
                    err, ERROR_UNSUPPORTED_MEDIA,
                    "the image is Apple's CgBI variant of PNG: convert it to plain PNG");
            if (memcmp(type, "IHDR", 4) != 0 || length != HEADER_BYTES)
                return decoder_corrupt(image, "it does not begin with its header", err);
            if (!read_header(image, data, err))
                return false;
        } else if (memcmp(type, "eXIf", 4) == 0 && !has_exif) {
            has_exif = true;
            image->orientation = exif_orientation(data, length);
        } else if (memcmp(type, "tRNS", 4) == 0) {
            image->has_alpha = true;
        } else if (memcmp(type, "IEND", 4) == 0) {
            return true;
        }
        at += CHUNK_FRAME_BYTES + length;
    }
    return decoder_cut_short(image, err);
}

struct reader {
    png_structp png;
    png_infop info;
    const struct decoding *decoding;
    size_t position;
    size_t allowed_bytes; /* of chunks' data */
    uint8_t *even_rows;
    bool lacks_memory;
};

static void *allocate(png_structp png, png_alloc_size_t size_bytes)
{
    struct reader *reader = png_get_mem_ptr(png);
    void *memory = mem_aligned(size_bytes);
    reader->lacks_memory |= !memory;
    return memory;
}

static void release(png_structp png UNUSED, void *memory)
{
    mem_free(memory);
}

static void fail(png_structp png, const char *message)
{
    struct reader *reader = png_get_error_ptr(png);
    decoder_corrupt(reader->decoding->image, message, reader->decoding->err);
    png_longjmp(png, 1);
}

static void ignore(png_structp png UNUSED, const char *message UNUSED)
{
}

static void read_bytes(png_structp png, png_bytep to, size_t size_bytes)
{
    struct reader *reader = png_get_io_ptr(png);
    const struct image *image = reader->decoding->image;
    if (!decoder_may_go_on(reader->decoding))
        png_longjmp(png, 1);
    if (size_bytes > image->size_bytes - reader->position)
        png_error(png, "it ends before its pixels do");
    if (png_get_io_state(png) & PNG_IO_CHUNK_DATA) {
        if (size_bytes > reader->allowed_bytes)
            png_error(png, "it has far more pixels than its header says");
        reader->allowed_bytes -= size_bytes;
    }
    memcpy(to, image->bytes + reader->position, size_bytes);
    reader->position += size_bytes;
}

/* Reads row y of the last pass. After the last row the library inflates whatever is left, which
 * may be a thousand times the file's size. */
static void read_final_row(struct reader *reader, uint32_t y, uint8_t *row)
{
    enum { SLACK_BYTES = 64 << 10 };
    const struct raster *raster = &reader->decoding->raster;
    if (y + 1 == raster->height)
        reader->allowed_bytes = SLACK_BYTES + (size_t)raster->width * WIDEST_PIXEL_BYTES * 2;
    png_read_row(reader->png, row, NULL);
}

/* Asks for the raster's channels, and gives the number of passes. Gamma and colour profiles are not
 * applied, as they were not when models were trained. */
static int start_reading(struct reader *reader)
{
    png_structp png = reader->png;
    const struct raster *raster = &reader->decoding->raster;
    png_set_read_fn(png, reader, read_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    /* That skips text and profiles, which could take very long to inflate. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, reader->info);
    png_set_expand(png);
    png_set_strip_16(png);
    if (raster->channels == RASTER_RGBA) {
        png_set_gray_to_rgb(png);
        png_set_add_alpha(png, UINT8_MAX, PNG_FILLER_AFTER); /* in case tRNS is damaged */
    } else {
        png_set_strip_alpha(png);
    }
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, reader->info);
    if (png_get_rowbytes(png, reader->info) != raster->width * raster->channels)
        png_error(png, "its headers contradict each other");
    return passes;
}

static bool read_rows(struct reader *reader)
{
    const struct decoding *decoding = reader->decoding;
    int passes = start_reading(reader);
    size_t row_bytes = decoding->raster.width * decoding->raster.channels;
    size_t even_bytes = even_rows_bytes(decoding->image, decoding->raster.channels);
    if (passes > 1 && !(reader->even_rows = allocate(reader->png, even_bytes)))
        return false;
    for (int pass = 0; pass < passes - 1; pass++)
        for (uint32_t y = 0; y < decoding->raster.height; y++)
            png_read_row(reader->png, y % 2 ? NULL : reader->even_rows + y / 2 * row_bytes, NULL);

    for (uint32_t y = 0; y < decoding->raster.height; y++) {
        if (!decoder_may_go_on(decoding))
            return false;
        uint8_t *row = resizer_next_row(decoding->resizer);
        read_final_row(reader, y, row);
        if (reader->even_rows && y % 2 == 0)
            memcpy(row, reader->even_rows + y / 2 * row_bytes, row_bytes);
        resizer_take_row(decoding->resizer);
    }
    return true;
}

/* Apart from its caller, whose variables a jump must not disturb. */
__attribute__((noinline)) static bool try_reading(struct reader *reader)
{
    if (setjmp(png_jmpbuf(reader->png)))
        return false;
    return read_rows(reader);
}

static bool decode_png(const struct decoding *decoding)
{
    struct reader reader = {.decoding = decoding, .allowed_bytes = SIZE_MAX};
    reader.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, fail, ignore, &reader,
                                          allocate, release);
    reader.info = png_create_info_struct(reader.png);
    bool is_done = reader.info && try_reading(&reader);
    if (!is_done && (reader.lacks_memory || !reader.info))
        (void)error_no_memory(decoding->err);
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    mem_free(reader.even_rows);
    return is_done;
}

const struct decoder decoder_png = {
    .name = "PNG",
    .open = open_png,
    .max_reduction = 1,
    .decode = decode_png,
};
