/* JPEG, through libjpeg-turbo. The headers are ours to read, as the library would allocate. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "daemon/image/decoder.h"
#include "daemon/image/exif.h"
#include "daemon/util/bytes.h"

enum marker {
    MARKER_TEMPORARY = 0x01,
    MARKER_BASELINE = 0xc0,
    MARKER_HUFFMAN_TABLES = 0xc4,
    MARKER_RESERVED = 0xc8,
    MARKER_ARITHMETIC_TABLES = 0xcc,
    MARKER_LAST_FRAME = 0xcf,
    MARKER_SCAN = 0xda,
    MARKER_EXIF = JPEG_APP0 + 1,
};

/* The bits of a frame's marker. */
enum { PROCESS_MASK = 3, PROCESS_PROGRESSIVE = 2, PROCESS_LOSSLESS = 3, PROCESS_HIERARCHICAL = 4 };

/* Each scan walks the whole image, though it may take only a few bytes. Encoders write about ten.
 */
enum { MAX_SCANS = 100 };

struct segment {
    uint8_t marker;
    const uint8_t *data;
    size_t size_bytes, end;
};

static bool has_length(uint8_t marker)
{
    return marker > MARKER_TEMPORARY && marker != 0xff && (marker < JPEG_RST0 || marker > JPEG_EOI);
}

/* Where the next segment or the end marker begins, or else the file's size. Like the library, this
 * skips whatever lies between. */
static size_t find_marker(const struct image *image, size_t from)
{
    const uint8_t *at = image->bytes + from, *last = image->bytes + image->size_bytes - 1;
    for (; at < last && (at = memchr(at, 0xff, (size_t)(last - at))); at++)
        if (has_length(at[1]) || at[1] == JPEG_EOI)
            return (size_t)(at - image->bytes);
    return image->size_bytes;
}

/* Reads the one whose marker is there. Fails at the end of the image, or of the file. */
static bool read_segment(const struct image *image, size_t at, struct segment *segment)
{
    const uint8_t *marker = image->bytes + at;
    if (at + 4 > image->size_bytes || marker[1] == JPEG_EOI)
        return false;
    size_t length = MAX(big_endian(marker + 2, 2), 2);
    *segment = (struct segment){marker[1], marker + 4, length - 2, at + 2 + length};
    return segment->end <= image->size_bytes;
}

static bool is_frame(uint8_t marker)
{
    return marker >= MARKER_BASELINE && marker <= MARKER_LAST_FRAME &&
           marker != MARKER_HUFFMAN_TABLES && marker != MARKER_RESERVED &&
           marker != MARKER_ARITHMETIC_TABLES;
}

/* Of the whole image, which the library holds if there are several scans. */
static uint64_t coefficient_bytes(const struct image *image, const uint8_t *components,
                                  size_t count)
{
    size_t widest = 1, tallest = 1, blocks = 0;
    for (size_t c = 0; c < count; c++) {
        size_t across = components[3 * c + 1] >> 4, down = components[3 * c + 1] & 0xf;
        widest = MAX(widest, across);
        tallest = MAX(tallest, down);
        blocks += across * down;
    }
    return ceil_div(image->stored_width, widest * DCTSIZE) *
           ceil_div(image->stored_height, tallest * DCTSIZE) * blocks * sizeof(JBLOCK);
}

static bool read_frame(struct image *image, const struct segment *frame, size_t first_scan_count,
                       struct error *err)
{
    /* Tables, and rows of up to four components, 32 high, with their context and pointers. */
    enum { FIXED_BYTES = 256 << 10, COLUMN_BYTES = 192, ROW_BYTES = 8 };
    if (frame->size_bytes < 6 || frame->size_bytes != 6 + 3 * (size_t)frame->data[5])
        return decoder_corrupt(image, "its frame header is missing or malformed", err);
    int process = frame->marker & PROCESS_MASK, bits = frame->data[0], count = frame->data[5];
    if (process == PROCESS_LOSSLESS || frame->marker & PROCESS_HIERARCHICAL)
        return error_set(err, ERROR_UNSUPPORTED_MEDIA,
                         "the image is a lossless or hierarchical JPEG: convert it to PNG");
    if (bits != 8 || (count != 1 && count != 3 && count != 4))
        return error_set(err, ERROR_UNSUPPORTED_MEDIA,
                         "the JPEG image has %d channels of %d bits, not 1, 3 or 4 of 8", count,
                         bits);
    image->stored_height = big_endian(frame->data + 1, 2);
    image->stored_width = big_endian(frame->data + 3, 2);
    image->is_grey = count == 1;
    image->is_reducible = true;
    image->decoder_bytes =
        FIXED_BYTES + image->stored_width * COLUMN_BYTES + image->stored_height * ROW_BYTES;
    if (process == PROCESS_PROGRESSIVE || first_scan_count < (size_t)count)
        image->decoder_bytes += coefficient_bytes(image, frame->data + 6, (size_t)count);
    return true;
}

static bool open_jpeg(struct image *image, struct error *err)
{
    struct segment segment = {.end = 2}, frame = {0};
    bool has_exif = false;
    while (segment.marker != MARKER_SCAN) {
        if (!read_segment(image, find_marker(image, segment.end), &segment))
            return decoder_cut_short(image, err);
        if (is_frame(segment.marker) && !frame.marker)
            frame = segment;
        if (segment.marker == MARKER_EXIF && !has_exif &&
            exif_has_prefix(segment.data, segment.size_bytes)) {
            has_exif = true;
            image->orientation = exif_orientation(segment.data, segment.size_bytes);
        }
    }
    return read_frame(image, &frame, segment.size_bytes ? segment.data[0] : 0, err);
}

struct reader {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    const struct decoding *decoding;
    bool may_lack_end, has_run_out;

    /* While scans are skipped. */
    size_t shown_end;
    boolean (*run_out)(j_decompress_ptr jpeg);
};

static void fail(j_common_ptr jpeg)
{
    struct reader *reader = jpeg->client_data;
    const struct decoding *decoding = reader->decoding;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        (void)error_no_memory(decoding->err);
    else if (jpeg->err->msg_code == JERR_IMAGE_TOO_BIG)
        error_record(decoding->err, ERROR_TOO_LARGE, "no JPEG image may be over %ld pixels a side",
                     JPEG_MAX_DIMENSION);
    else if (reader->has_run_out)
        decoder_cut_short(decoding->image, decoding->err);
    else
        decoder_corrupt(decoding->image, message, decoding->err);
    longjmp(reader->escape, 1);
}

/* After most warnings the library would make up pixels. Those let through are the habits of some
 * cameras, and spoil nothing. */
static void warn(j_common_ptr jpeg, int level)
{
    struct reader *reader = jpeg->client_data;
    int code = jpeg->err->msg_code;
    if (level >= 0 || code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
        code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL)
        return;
    reader->has_run_out |= code == JWRN_JPEG_EOF;
    if (code != JWRN_JPEG_EOF || !reader->may_lack_end)
        fail(jpeg);
}

/* Called for each row of blocks or pixels. */
static void check_progress(j_common_ptr jpeg)
{
    struct reader *reader = jpeg->client_data;
    if (reader->jpeg.input_scan_number > MAX_SCANS)
        error_record(reader->decoding->err, ERROR_INVALID, "the JPEG image has over %d scans",
                     MAX_SCANS);
    else if (decoder_may_go_on(reader->decoding))
        return;
    longjmp(reader->escape, 1);
}

/* At an eighth of the size, a block of a channel at full resolution is just its average. The scans
 * that add its detail are most of a progressive file, so the library is shown only the others. */

static bool is_needless(const struct jpeg_decompress_struct *jpeg, const struct segment *segment)
{
    enum { LONE_SCAN_BYTES = 6, COMPONENT = 1, FIRST_COEFFICIENT = 3 };
    if (segment->marker != MARKER_SCAN || segment->size_bytes != LONE_SCAN_BYTES ||
        segment->data[FIRST_COEFFICIENT] == 0)
        return false;
    for (int c = 0; c < jpeg->num_components; c++) {
        const jpeg_component_info *component = &jpeg->comp_info[c];
        if (component->component_id == segment->data[COMPONENT])
            return component->h_samp_factor == jpeg->max_h_samp_factor &&
                   component->v_samp_factor == jpeg->max_v_samp_factor;
    }
    return false;
}

static void show_from(struct reader *reader, size_t start)
{
    const struct image *image = reader->decoding->image;
    struct segment segment;
    size_t at = find_marker(image, start);
    bool has_segment;
    while ((has_segment = read_segment(image, at, &segment)) &&
           !is_needless(&reader->jpeg, &segment))
        at = find_marker(image, segment.end);
    reader->shown_end = has_segment ? at : image->size_bytes;
    reader->jpeg.src->next_input_byte = image->bytes + start;
    reader->jpeg.src->bytes_in_buffer = reader->shown_end - start;
}

static boolean show_more(j_decompress_ptr jpeg)
{
    struct reader *reader = jpeg->client_data;
    const struct image *image = reader->decoding->image;
    struct segment segment;
    size_t at = reader->shown_end;
    while (read_segment(image, at, &segment) && is_needless(jpeg, &segment))
        at = find_marker(image, segment.end);
    if (at == image->size_bytes)
        return reader->run_out(jpeg);
    show_from(reader, at);
    return TRUE;
}

static void skip_needless_scans(struct reader *reader)
{
    struct jpeg_source_mgr *source = reader->jpeg.src;
    reader->jpeg.do_block_smoothing = FALSE; /* which would guess at the missing detail */
    reader->run_out = source->fill_input_buffer;
    source->fill_input_buffer = show_more;
    show_from(reader, (size_t)(source->next_input_byte - reader->decoding->image->bytes));
}

/* The inks are stored inverted, as Adobe's programs have always written them. */
static void rgb_from_inks(uint8_t *rgb, const uint8_t *inks, size_t pixels)
{
    for (size_t i = 0; i < pixels; i++, inks += 4)
        for (size_t c = 0; c < 3; c++)
            *rgb++ = (uint8_t)((inks[c] * inks[3] + 127) / 255);
}

static bool read_rows(struct reader *reader)
{
    const struct decoding *decoding = reader->decoding;
    const struct image *image = decoding->image;
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg->mem->max_memory_to_use = (long)image->decoder_bytes;
    jpeg_mem_src(jpeg, image->bytes, image->size_bytes);
    jpeg_read_header(jpeg, TRUE);
    /* Only in a lone Huffman scan does the library notice when it is data that is missing. */
    reader->may_lack_end = !jpeg->arith_code && !jpeg_has_multiple_scans(jpeg);

    bool has_inks = jpeg->num_components == 4;
    jpeg->out_color_space = has_inks ? JCS_CMYK : image->is_grey ? JCS_GRAYSCALE : JCS_RGB;
    jpeg->scale_num = 1;
    jpeg->scale_denom = decoding->reduction;
    jpeg_calc_output_dimensions(jpeg);
    if (jpeg->output_width != decoding->raster.width ||
        jpeg->output_height != decoding->raster.height)
        return decoder_corrupt(image, "its headers contradict each other", decoding->err);
    JSAMPARRAY inks = has_inks ? jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE,
                                                         4 * jpeg->output_width, 1)
                               : NULL;

    if (jpeg->progressive_mode && decoding->reduction == DCTSIZE && !reader->has_run_out)
        skip_needless_scans(reader);
    jpeg_start_decompress(jpeg);
    for (uint32_t y = 0; y < decoding->raster.height; y++) {
        uint8_t *row = resizer_next_row(decoding->resizer);
        jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
        if (inks)
            rgb_from_inks(row, inks[0], jpeg->output_width);
        resizer_take_row(decoding->resizer);
    }
    return true;
}

/* Apart from its caller, whose variables a jump must not disturb. */
__attribute__((noinline)) static bool try_reading(struct reader *reader)
{
    if (setjmp(reader->escape))
        return false;
    return read_rows(reader);
}

static bool decode_jpeg(const struct decoding *decoding)
{
    struct reader reader = {.decoding = decoding, .progress.progress_monitor = check_progress};
    reader.jpeg.client_data = &reader;
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = fail;
    reader.errors.emit_message = warn;
    bool is_done = try_reading(&reader);
    jpeg_destroy_decompress(&reader.jpeg);
    return is_done;
}

const struct decoder decoder_jpeg = {
    .name = "JPEG",
    .open = open_jpeg,
    .max_reduction = DCTSIZE,
    .decode = decode_jpeg,
};
