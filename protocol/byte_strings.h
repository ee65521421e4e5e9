/* protocol/byte_strings.h: the elements of a BYTES tensor. In raw form each is a length of four
 * bytes, little-endian, and then that many bytes. The engine has no such type. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "base/tensor.h"

#define BYTES_DATATYPE "BYTES"
enum { LENGTH_PREFIX_BYTES = 4 };

struct byte_string {
    const char *data; /* borrowed, with no NUL after it */
    size_t size;
};

struct string_tensor {
    struct shape shape;
    const struct byte_string *items; /* as many as the shape has elements */
};

/* Checks that the raw form holds exactly the elements of a valid shape. Do this before making room
 * for them: it bounds their count. */
bool byte_strings_check(struct byte_string raw, const struct shape *shape, struct error *err);
/* Cuts the first element off a raw form that was checked. */
struct byte_string byte_strings_next(struct byte_string *raw);
/* Writes an element's prefix, and returns where its bytes go. */
char *byte_strings_put_length(char *at, uint32_t size);

/* A tensor of any datatype, as it travels. */
struct wire_tensor {
    enum dtype dtype; /* DTYPE_NONE for BYTES */
    struct shape shape;
    struct byte_string raw;
};

static inline const char *wire_datatype(enum dtype dtype)
{
    return dtype == DTYPE_NONE ? BYTES_DATATYPE : dtype_wire_name(dtype);
}

/* Gives DTYPE_NONE for BYTES. The error lists the names that there are. */
bool wire_datatype_parse(const char *name, enum dtype *dtype, struct error *err);
