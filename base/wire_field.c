#include "base/wire_field.h"

#include <inttypes.h>

enum { LARGEST_FIELD_NUMBER = (1 << 29) - 1 };

static void skip(struct span *rest, size_t size)
{
    rest->at += size;
    rest->size -= size;
}

bool wire_varint_take(struct span *rest, uint64_t *number, const char *subject, struct error *err)
{
    *number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (!rest->size)
            return error_set(err, ERROR_INVALID, "%s is cut short or damaged, in a number",
                             subject);
        uint8_t byte = *rest->at;
        skip(rest, 1);
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return error_set(err, ERROR_INVALID, "%s is damaged: a number has over 64 bits", subject);
}

bool wire_field_take(struct span *rest, struct wire_field *field, const char *subject,
                     struct error *err)
{
    const uint8_t *start = rest->at;
    uint64_t tag, value = 0, size = 0;
    if (!wire_varint_take(rest, &tag, subject, err))
        return false;
    uint64_t number = tag >> 3, type = tag & 7;
    if (number < 1 || number > LARGEST_FIELD_NUMBER)
        return error_set(err, ERROR_INVALID, "%s is damaged: a field has a bad number", subject);

    switch (type) {
    case WIRE_VARINT:
        if (!wire_varint_take(rest, &value, subject, err))
            return false;
        break;
    case WIRE_DELIMITED:
        if (!wire_varint_take(rest, &size, subject, err))
            return false;
        break;
    case WIRE_32_BITS:
        size = 4;
        break;
    case WIRE_64_BITS:
        size = 8;
        break;
    default:
        return error_set(err, ERROR_INVALID, "%s is damaged: a field has a bad type", subject);
    }
    if (size > rest->size)
        return error_set(err, ERROR_INVALID,
                         "%s is cut short or damaged: a field of %" PRIu64 " bytes ends after %zu",
                         subject, size, rest->size);

    field->number = (uint32_t)number;
    field->type = (enum wire_type)type;
    field->value = value;
    field->is_delimited = type == WIRE_DELIMITED;
    field->content = (struct span){rest->at, size};
    skip(rest, size);
    field->whole = (struct span){start, (size_t)(rest->at - start)};
    return true;
}
