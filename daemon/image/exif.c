#include "daemon/image/exif.h"

#include <string.h>

#include "daemon/util/bytes.h"

enum { PREFIX_BYTES = 6, HEADER_BYTES = 8, ENTRY_BYTES = 12, UPRIGHT = 1 };
enum { TAG_ORIENTATION = 0x112, TYPE_BYTE = 1, TYPE_SHORT = 3, TYPE_LONG = 4 };

bool exif_has_prefix(const uint8_t *bytes, size_t size_bytes)
{
    return size_bytes >= PREFIX_BYTES && memcmp(bytes, "Exif\0", PREFIX_BYTES) == 0;
}

int exif_orientation(const uint8_t *bytes, size_t size_bytes)
{
    for (; exif_has_prefix(bytes, size_bytes); size_bytes -= PREFIX_BYTES)
        bytes += PREFIX_BYTES;
    if (size_bytes < HEADER_BYTES ||
        (memcmp(bytes, "II*", 4) != 0 && memcmp(bytes, "MM\0*", 4) != 0))
        return UPRIGHT;
    size_t (*number)(const uint8_t *, size_t) = bytes[0] == 'I' ? little_endian : big_endian;

    /* Only the first directory is the image's own. The next describes its thumbnail. */
    size_t at = number(bytes + 4, 4);
    if (at + 2 > size_bytes)
        return UPRIGHT;
    size_t count = number(bytes + at, 2);
    for (at += 2; count && at + ENTRY_BYTES <= size_bytes; count--, at += ENTRY_BYTES) {
        const uint8_t *entry = bytes + at;
        if (number(entry, 2) != TAG_ORIENTATION || number(entry + 4, 4) != 1)
            continue;
        size_t type = number(entry + 2, 2); /* the standard says short, but writers stray */
        size_t width = type == TYPE_SHORT ? 2 : type == TYPE_LONG ? 4 : type == TYPE_BYTE;
        size_t value = number(entry + 8, width);
        return value >= 1 && value <= 8 ? (int)value : UPRIGHT;
    }
    return UPRIGHT;
}
