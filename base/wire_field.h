/* base/wire_field.h: the fields of a protobuf message, found where they lie.
 *
 * A `subject`, like "the file", says in messages what is damaged. */
#pragma once
#include <stdint.h>

#include "base/error.h"

struct span {
    const uint8_t *at;
    size_t size;
};

enum wire_type { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_DELIMITED = 2, WIRE_32_BITS = 5 };

struct wire_field {
    uint32_t number;
    enum wire_type type;
    bool is_delimited;
    uint64_t value;             /* of a varint */
    struct span whole, content; /* with and without its tag and length */
};

/* These take the first number or field off `rest`. */
bool wire_varint_take(struct span *rest, uint64_t *number, const char *subject, struct error *err);
bool wire_field_take(struct span *rest, struct wire_field *field, const char *subject,
                     struct error *err);
