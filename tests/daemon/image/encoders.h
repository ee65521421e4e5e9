/* tests/daemon/image/encoders.h: image files, made by the libraries' own encoders. */
#pragma once
#include <stdio.h>

#include <jpeglib.h>
#include <png.h>

#include "tests/daemon/image/picture.h"

struct exif {
    uint8_t bytes[64];
    size_t size_bytes; /* 0 for none */
};

/* A directory that has the orientation as its second entry. */
struct exif exif_with(int orientation, bool is_big_endian, bool has_prefix);

struct jpeg_options {
    J_COLOR_SPACE stored_as;    /* or JCS_UNKNOWN for the usual one */
    int luma_across, luma_down; /* samples for each of chroma; 0 for 1 */
    bool is_progressive, is_arithmetic, has_scan_per_channel;
    int restart_rows;
    int n_thin_scans; /* if not 0, a progression of so many */
    struct exif exif;
};

/* Of grey, RGB or CMYK, at the best quality. */
struct buffer encode_jpeg(const struct picture *picture, struct jpeg_options options);

struct png_options {
    int color_type, bits; /* with 0 bits, RGB of 8 */
    bool is_interlaced, has_transparency, has_exif_last;
    const char *text; /* to compress */
    struct exif exif;
};

/* The picture has a byte for each sample, or two, the high one first. */
struct buffer encode_png(const struct picture *picture, struct png_options options);
/* The colours of any palette. */
png_color palette_color(int index);

/* Of RGB or RGBA. */
struct buffer encode_webp(const struct picture *picture, bool is_lossless, struct exif exif);
/* The second frame is the whole canvas. */
struct buffer encode_webp_animation(const struct picture *first, int left, int top,
                                    const struct picture *second);

/* One of each way through the decoders. */
enum kind {
    KIND_JPEG,
    KIND_PROGRESSIVE_JPEG,
    KIND_ARITHMETIC_JPEG,
    KIND_PNG,
    KIND_INTERLACED_PNG,
    KIND_LOSSY_WEBP,
    KIND_LOSSLESS_WEBP,
    KIND_COUNT,
};

/* Of RGB. */
struct buffer encode_as(enum kind kind, const struct picture *picture, struct exif exif);
