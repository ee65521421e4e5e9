/* WebP, through libwebp. It is given only the first frame, and its plane of alpha only if that is
 * wanted, so that the rest costs nothing. */
#include <errno.h>
#include <string.h>
#include <webp/decode.h>

#include "base/mem.h"
#include "daemon/image/decoder.h"
#include "daemon/image/exif.h"
#include "daemon/image/webp_groups.h"
#include "daemon/util/bytes.h"

enum { FILE_HEADER_BYTES = 12, CHUNK_HEADER_BYTES = 8, CANVAS_BYTES = 10, FRAME_HEADER_BYTES = 16 };

static bool is_chunk(const uint8_t *chunk, const char *type)
{
    return memcmp(chunk, type, 4) == 0;
}

static bool read_chunks(struct image *image, size_t end, struct error *err)
{
    struct image_frame *frame = &image->frame;
    bool has_exif = false;
    for (size_t at = FILE_HEADER_BYTES, before = 0; at + CHUNK_HEADER_BYTES <= end;) {
        const uint8_t *chunk = image->bytes + at, *data = chunk + CHUNK_HEADER_BYTES;
        size_t length = little_endian(chunk + 4, 4), skipped = length + length % 2;
        if (length > end - at - CHUNK_HEADER_BYTES)
            return decoder_corrupt(image, "a chunk is longer than the file", err);
        if (is_chunk(chunk, "VP8X") && at == FILE_HEADER_BYTES && length >= CANVAS_BYTES) {
            image->stored_width = little_endian(data + 4, 3) + 1;
            image->stored_height = little_endian(data + 7, 3) + 1;
        } else if (is_chunk(chunk, "ANMF") && !frame->offset && length >= FRAME_HEADER_BYTES) {
            frame->left = 2 * little_endian(data, 3);
            frame->top = 2 * little_endian(data + 3, 3);
            skipped = FRAME_HEADER_BYTES; /* its own chunks follow */
        } else if ((is_chunk(chunk, "VP8 ") || is_chunk(chunk, "VP8L")) && !frame->offset) {
            frame->offset = at;
            frame->size_bytes = MIN(CHUNK_HEADER_BYTES + skipped, end - at);
            if (is_chunk(chunk, "VP8 ") && is_chunk(image->bytes + before, "ALPH"))
                frame->alpha_offset = before;
        } else if (is_chunk(chunk, "EXIF") && !has_exif) {
            has_exif = true;
            image->orientation = exif_orientation(data, length);
        }
        before = at;
        at += CHUNK_HEADER_BYTES + skipped;
    }
    return frame->offset || decoder_corrupt(image, "it has no pixels", err);
}

static bool fills_canvas(const struct image *image)
{
    return image->frame.width == image->stored_width && image->frame.height == image->stored_height;
}

/* Such a stream is held whole, at four bytes a pixel, beside its transforms' small images and its
 * groups of codes. It begins after a header of its own in the chunk. */
static uint64_t lossless_bytes(const struct image_frame *frame, const uint8_t *chunk,
                               size_t header_bytes)
{
    enum { PIXEL_BYTES = 5, GROUP_BYTES = 21 << 10 };
    size_t length = little_endian(chunk + 4, 4), skipped = MIN(header_bytes, length);
    size_t groups = webp_count_groups(chunk + CHUNK_HEADER_BYTES + skipped, length - skipped,
                                      frame->width, frame->height);
    /* No memory is touched for a group that the file has no room to describe. */
    return (uint64_t)frame->width * frame->height * PIXEL_BYTES + MIN(groups, length) * GROUP_BYTES;
}

/* A lossy image needs only some rows. Its alpha is a plane, which may be a lossless stream. */
static void foretell_memory(struct image *image, bool is_lossless)
{
    enum { FIXED_BYTES = 1 << 20, COLUMN_BYTES = 160 };
    enum { LOSSLESS_HEADER_BYTES = 5, ALPHA_HEADER_BYTES = 1, ALPHA_PACKING_MASK = 3 };
    const struct image_frame *frame = &image->frame;
    image->decoder_bytes = FIXED_BYTES + (uint64_t)frame->width * COLUMN_BYTES;
    if (is_lossless)
        image->decoder_bytes +=
            lossless_bytes(frame, image->bytes + frame->offset, LOSSLESS_HEADER_BYTES);
    if (!frame->alpha_offset)
        return;
    const uint8_t *alpha = image->bytes + frame->alpha_offset;
    image->alpha_bytes = (uint64_t)frame->width * frame->height;
    if (alpha[CHUNK_HEADER_BYTES] & ALPHA_PACKING_MASK)
        image->alpha_bytes += lossless_bytes(frame, alpha, ALPHA_HEADER_BYTES);
}

static bool open_webp(struct image *image, struct error *err)
{
    size_t end = CHUNK_HEADER_BYTES + little_endian(image->bytes + 4, 4);
    if (end > image->size_bytes)
        return decoder_cut_short(image, err);
    if (!read_chunks(image, end, err))
        return false;

    struct image_frame *frame = &image->frame;
    const uint8_t *chunk = image->bytes + frame->offset;
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(chunk, frame->size_bytes, &features) != VP8_STATUS_OK)
        return decoder_corrupt(image, "its frame header is malformed", err);
    frame->width = (uint32_t)features.width;
    frame->height = (uint32_t)features.height;
    if (!image->stored_width) {
        image->stored_width = frame->width;
        image->stored_height = frame->height;
    }
    if (frame->left + frame->width > image->stored_width ||
        frame->top + frame->height > image->stored_height)
        return decoder_corrupt(image, "its frame lies outside its canvas", err);

    /* Reducing a lossless image would save no time, and would blacken what is transparent. */
    bool is_lossless = is_chunk(chunk, "VP8L");
    image->is_reducible = !is_lossless && fills_canvas(image);
    image->has_alpha = features.has_alpha || frame->alpha_offset || !fills_canvas(image);
    foretell_memory(image, is_lossless);
    return true;
}

/* Shows the library a little more at a time, to look at the stop flag in between. */
static bool feed(const struct decoding *decoding, WebPDecoderConfig *config)
{
    enum { STEP_BYTES = 256 << 10 };
    const struct image *image = decoding->image;
    const struct image_frame *frame = &image->frame;
    bool shows_alpha = decoding->raster.channels == RASTER_RGBA && frame->alpha_offset;
    size_t start = shows_alpha ? frame->alpha_offset : frame->offset;
    size_t size_bytes = frame->offset + frame->size_bytes - start;
    WebPIDecoder *webp = WebPIDecode(NULL, 0, config);
    if (!webp)
        return error_no_memory(decoding->err);
    VP8StatusCode status = VP8_STATUS_SUSPENDED;
    errno = 0;
    for (size_t shown = 0; status == VP8_STATUS_SUSPENDED && shown < size_bytes;) {
        shown = MIN(shown + STEP_BYTES, size_bytes);
        status = decoder_may_go_on(decoding) ? WebPIUpdate(webp, image->bytes + start, shown)
                                             : VP8_STATUS_USER_ABORT;
    }
    /* The library reports some failed allocations as corruption, and some corruption as an abort.
     */
    bool lacked_memory = status == VP8_STATUS_OUT_OF_MEMORY || errno == ENOMEM;
    WebPIDelete(webp);
    if (status == VP8_STATUS_OK)
        return true;
    if (lacked_memory)
        return error_no_memory(decoding->err);
    return decoder_may_go_on(decoding) &&
           decoder_corrupt(image, "its pixels cannot be decoded", decoding->err);
}

static bool decode_webp(const struct decoding *decoding)
{
    const struct image *image = decoding->image;
    const struct raster *raster = &decoding->raster;
    size_t row_bytes = raster->width * raster->channels, size_bytes = row_bytes * raster->height;
    AUTO_FREE uint8_t *pixels =
        fills_canvas(image) ? mem_aligned(size_bytes) : mem_new(size_bytes, 1);
    if (!pixels)
        return error_no_memory(decoding->err);

    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return error_set(decoding->err, ERROR_INTERNAL, "libwebp is not the version built against");
    size_t corner = image->frame.top * row_bytes + image->frame.left * raster->channels;
    config.output.colorspace = raster->channels == RASTER_RGBA ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){pixels + corner, (int)row_bytes, size_bytes - corner};
    config.options.use_scaling = decoding->reduction > 1;
    config.options.scaled_width = (int)raster->width;
    config.options.scaled_height = (int)raster->height;
    if (!feed(decoding, &config))
        return false;

    for (uint32_t y = 0; y < raster->height; y++) {
        if (!decoder_may_go_on(decoding))
            return false;
        memcpy(resizer_next_row(decoding->resizer), pixels + y * row_bytes, row_bytes);
        resizer_take_row(decoding->resizer);
    }
    return true;
}

const struct decoder decoder_webp = {
    .name = "WebP",
    .open = open_webp,
    .max_reduction = 16,
    .rounds_extent = true,
    .holds_raster = true,
    .decode = decode_webp,
};
