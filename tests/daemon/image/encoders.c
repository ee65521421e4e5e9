#include "tests/daemon/image/encoders.h"

#include <stdlib.h>
#include <webp/encode.h>
#include <webp/mux.h>

struct exif exif_with(int orientation, bool is_big_endian, bool has_prefix)
{
    /* The header, and two entries: a width of 3, and the orientation. */
    const struct {
        int value, width;
    } numbers[] = {{is_big_endian ? 0x4d4d : 0x4949, 2},
                   {42, 2},
                   {8, 4},
                   {2, 2},
                   {0x100, 2},
                   {4, 2},
                   {1, 4},
                   {3, 4},
                   {0x112, 2},
                   {3, 2},
                   {1, 4},
                   {orientation, 2},
                   {0, 2},
                   {0, 4}};
    struct exif exif = {"Exif\0", has_prefix ? 6 : 0};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        for (int byte = 0; byte < numbers[i].width; byte++) {
            int place = is_big_endian ? numbers[i].width - 1 - byte : byte;
            exif.bytes[exif.size_bytes++] = (uint8_t)(numbers[i].value >> 8 * place);
        }
    return exif;
}

static struct buffer buffer_of(const void *bytes, size_t size_bytes)
{
    struct buffer buffer = {0};
    buffer_append(&buffer, bytes, size_bytes);
    ck_assert(size_bytes && !buffer.failed);
    return buffer;
}

static void plan_scans(struct jpeg_compress_struct *jpeg, const struct jpeg_options *options)
{
    static jpeg_scan_info scans[1 + 3 * 63];
    if (options->is_progressive) {
        jpeg_simple_progression(jpeg);
    } else if (options->has_scan_per_channel) {
        for (int c = 0; c < jpeg->num_components; c++)
            scans[jpeg->num_scans++] = (jpeg_scan_info){1, {c}, .Se = 63};
        jpeg->scan_info = scans;
    } else if (options->n_thin_scans) {
        scans[0] = (jpeg_scan_info){3, {0, 1, 2}, .Se = 0};
        for (int i = 0; i + 1 < options->n_thin_scans; i++)
            scans[i + 1] = (jpeg_scan_info){1, {i % 3}, .Ss = 1 + i / 3, .Se = 1 + i / 3};
        jpeg->num_scans = options->n_thin_scans;
        jpeg->scan_info = scans;
    }
}

struct buffer encode_jpeg(const struct picture *picture, struct jpeg_options options)
{
    static const J_COLOR_SPACE spaces[] = {[1] = JCS_GRAYSCALE, [3] = JCS_RGB, [4] = JCS_CMYK};
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *bytes = NULL;
    unsigned long size_bytes = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &size_bytes);
    jpeg.image_width = (JDIMENSION)picture->width;
    jpeg.image_height = (JDIMENSION)picture->height;
    jpeg.input_components = picture->channels;
    jpeg.in_color_space = spaces[picture->channels];
    jpeg_set_defaults(&jpeg);
    if (options.stored_as != JCS_UNKNOWN)
        jpeg_set_colorspace(&jpeg, options.stored_as);
    jpeg_set_quality(&jpeg, 100, TRUE);
    jpeg.comp_info[0].h_samp_factor = MAX(options.luma_across, 1);
    jpeg.comp_info[0].v_samp_factor = MAX(options.luma_down, 1);
    jpeg.arith_code = options.is_arithmetic;
    jpeg.restart_in_rows = options.restart_rows;
    plan_scans(&jpeg, &options);

    jpeg_start_compress(&jpeg, TRUE);
    if (options.exif.size_bytes) {
        static const JOCTET xmp[] = "http://ns.adobe.com/xap/1.0/"; /* it has the same marker */
        jpeg_write_marker(&jpeg, JPEG_APP0 + 1, xmp, sizeof xmp);
        jpeg_write_marker(&jpeg, JPEG_APP0 + 1, options.exif.bytes,
                          (unsigned)options.exif.size_bytes);
    }
    for (int y = 0; y < picture->height; y++)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){picture_at(picture, 0, y)}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    struct buffer file = buffer_of(bytes, size_bytes);
    free(bytes);
    return file;
}

png_color palette_color(int index)
{
    return (png_color){(png_byte)(index * 37), (png_byte)(255 - index), (png_byte)(index * 101)};
}

static void append_png(png_structp png, png_bytep bytes, size_t size_bytes)
{
    buffer_append(png_get_io_ptr(png), bytes, size_bytes);
}

static void describe_png(png_structp png, png_infop info, const struct png_options *options)
{
    png_color palette[256];
    for (int i = 0; i < 256; i++)
        palette[i] = palette_color(i);
    if (options->color_type == PNG_COLOR_TYPE_PALETTE)
        png_set_PLTE(png, info, palette, 1 << options->bits);
    if (options->has_transparency)
        png_set_tRNS(png, info, (png_byte[]){0, 128}, 2, &(png_color_16){.gray = 1});
    if (options->text)
        png_set_text(
            png, info,
            &(png_text){PNG_TEXT_COMPRESSION_zTXt, "Comment", .text = (char *)options->text}, 1);
    png_set_gAMA(png, info, 1.0); /* which is to be ignored */
}

struct buffer encode_png(const struct picture *picture, struct png_options options)
{
    if (!options.bits) {
        options.color_type = PNG_COLOR_TYPE_RGB;
        options.bits = 8;
    }
    struct buffer file = {0};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, &file, append_png, NULL);
    png_set_compression_level(png, 1);
    png_set_IHDR(png, info, (png_uint_32)picture->width, (png_uint_32)picture->height, options.bits,
                 options.color_type, options.is_interlaced, 0, 0);
    describe_png(png, info, &options);
    png_write_info(png, info);
    if (options.exif.size_bytes && !options.has_exif_last)
        png_write_chunk(png, (png_const_bytep) "eXIf", options.exif.bytes, options.exif.size_bytes);
    png_set_packing(png);
    for (int pass = png_set_interlace_handling(png); pass > 0; pass--)
        for (int y = 0; y < picture->height; y++)
            png_write_row(png, picture_at(picture, 0, y));
    if (options.exif.size_bytes && options.has_exif_last)
        png_write_chunk(png, (png_const_bytep) "eXIf", options.exif.bytes, options.exif.size_bytes);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    return file;
}

static WebPData compress_webp(const struct picture *picture, bool is_lossless)
{
    WebPConfig config;
    WebPPicture frame;
    WebPMemoryWriter writer;
    ck_assert(WebPConfigInit(&config) && WebPPictureInit(&frame));
    WebPMemoryWriterInit(&writer);
    config.lossless = frame.use_argb = is_lossless;
    config.quality = is_lossless ? 0 : 100; /* of a lossless one, the effort */
    config.method = 0;
    config.exact = true;
    frame.width = picture->width;
    frame.height = picture->height;
    frame.writer = WebPMemoryWrite;
    frame.custom_ptr = &writer;
    ck_assert((picture->channels == 4 ? WebPPictureImportRGBA : WebPPictureImportRGB)(
        &frame, picture->pixels, picture->width * picture->channels));
    ck_assert(WebPEncode(&config, &frame));
    WebPPictureFree(&frame);
    return (WebPData){writer.mem, writer.size};
}

static struct buffer assemble_webp(WebPMux *mux)
{
    WebPData whole;
    ck_assert_int_eq(WebPMuxAssemble(mux, &whole), WEBP_MUX_OK);
    struct buffer file = buffer_of(whole.bytes, whole.size);
    WebPDataClear(&whole);
    WebPMuxDelete(mux);
    return file;
}

struct buffer encode_webp(const struct picture *picture, bool is_lossless, struct exif exif)
{
    WebPData still = compress_webp(picture, is_lossless);
    WebPMux *mux = WebPMuxCreate(&still, true);
    WebPDataClear(&still);
    if (exif.size_bytes)
        WebPMuxSetChunk(mux, "EXIF", &(WebPData){exif.bytes, exif.size_bytes}, true);
    return assemble_webp(mux);
}

struct buffer encode_webp_animation(const struct picture *first, int left, int top,
                                    const struct picture *second)
{
    WebPMux *mux = WebPMuxNew();
    WebPMuxFrameInfo frames[] = {
        {compress_webp(first, true), left, top, .duration = 100, .id = WEBP_CHUNK_ANMF},
        {compress_webp(second, false), 0, 0, .duration = 100, .id = WEBP_CHUNK_ANMF},
    };
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        ck_assert_int_eq(WebPMuxPushFrame(mux, &frames[i], true), WEBP_MUX_OK);
        WebPDataClear(&frames[i].bitstream);
    }
    WebPMuxSetAnimationParams(mux, &(WebPMuxAnimParams){.bgcolor = 0xffffffff});
    return assemble_webp(mux);
}

struct buffer encode_as(enum kind kind, const struct picture *picture, struct exif exif)
{
    if (kind >= KIND_LOSSY_WEBP)
        return encode_webp(picture, kind == KIND_LOSSLESS_WEBP, exif);
    if (kind >= KIND_PNG)
        return encode_png(picture, (struct png_options){.is_interlaced = kind != KIND_PNG,
                                                        .has_exif_last = kind != KIND_PNG,
                                                        .exif = exif});
    return encode_jpeg(picture,
                       (struct jpeg_options){.is_progressive = kind == KIND_PROGRESSIVE_JPEG,
                                             .is_arithmetic = kind == KIND_ARITHMETIC_JPEG,
                                             .exif = exif});
}
