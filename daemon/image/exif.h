/* daemon/image/exif.h: the one thing that we read of a camera's notes. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the bytes begin with "Exif" and two zeros. JPEG needs that; the others' writers vary. */
bool exif_has_prefix(const uint8_t *bytes, size_t size_bytes);

/* From 1 to 8. Missing or damaged notes give 1, upright, as they do in viewers. */
int exif_orientation(const uint8_t *bytes, size_t size_bytes);

/* Whether the stored rows are the upright image's columns. */
static inline bool exif_transposes(int orientation)
{
    return orientation >= 5;
}

/* Whether the stored columns, or rows, come in the reverse of their upright order. */
static inline bool exif_reverses_columns(int orientation)
{
    return orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
}

static inline bool exif_reverses_rows(int orientation)
{
    return orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
}
