#include "protocol/byte_strings.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

static size_t read_length(const char *at)
{
    uint32_t length;
    memcpy(&length, at, sizeof length);
    return le32toh(length);
}

bool byte_strings_check(struct byte_string raw, const struct shape *shape, struct error *err)
{
    size_t count = shape_count(shape);
    for (size_t i = 0; i < count; i++) {
        if (raw.size < LENGTH_PREFIX_BYTES)
            return error_set(err, ERROR_INVALID,
                             "BYTES of shape %s has %zu elements, but the data ends after %zu",
                             shape_text(shape).text, count, i);
        if (read_length(raw.data) > raw.size - LENGTH_PREFIX_BYTES)
            return error_set(err, ERROR_INVALID,
                             "BYTES element %zu has a length of %zu, but only %zu bytes follow; "
                             "each element starts with its length, in 4 bytes, little-endian",
                             i, read_length(raw.data), raw.size - LENGTH_PREFIX_BYTES);
        byte_strings_next(&raw);
    }
    return raw.size == 0 ||
           error_set(err, ERROR_INVALID, "%zu bytes are left over after the BYTES of shape %s",
                     raw.size, shape_text(shape).text);
}

struct byte_string byte_strings_next(struct byte_string *raw)
{
    struct byte_string item = {raw->data + LENGTH_PREFIX_BYTES, read_length(raw->data)};
    raw->data = item.data + item.size;
    raw->size -= LENGTH_PREFIX_BYTES + item.size;
    return item;
}

char *byte_strings_put_length(char *at, uint32_t size)
{
    uint32_t length = htole32(size);
    return mempcpy(at, &length, sizeof length);
}

bool wire_datatype_parse(const char *name, enum dtype *dtype, struct error *err)
{
    *dtype = dtype_from_wire_name(name);
    if (*dtype != DTYPE_NONE || strcmp(name, BYTES_DATATYPE) == 0)
        return true;
    char known[DTYPE_COUNT * sizeof "UINT64, "];
    size_t length = 0;
    for (enum dtype each = DTYPE_BOOL; each < DTYPE_COUNT; each++)
        length +=
            (size_t)snprintf(known + length, sizeof known - length, "%s, ", dtype_wire_name(each));
    return error_set(err, ERROR_INVALID, "datatype '%.40s' is none of %s" BYTES_DATATYPE, name,
                     known);
}
