/* daemon/util/bytes.h: the numbers in files' headers, of up to four bytes. They come as size_t,
 * so that sums of them do not wrap. */
#pragma once
#include <stddef.h>
#include <stdint.h>

static inline size_t big_endian(const uint8_t *bytes, size_t width)
{
    size_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | bytes[i];
    return value;
}

static inline size_t little_endian(const uint8_t *bytes, size_t width)
{
    size_t value = 0;
    while (width--)
        value = value << 8 | bytes[width];
    return value;
}
