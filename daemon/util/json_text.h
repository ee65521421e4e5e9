/* daemon/util/json_text.h: writing small JSON answers. They are not built with jansson, which
 * refuses the invalid UTF-8 that a name from a file may hold. */
#pragma once
#include <string.h>

#include "protocol/json_string.h"

/* Appends a comma, unless this is the start of the text, an array or an object. */
static inline void json_separate(struct buffer *out)
{
    if (out->size && !strchr("[{", out->data[out->size - 1]))
        buffer_puts(out, ",");
}

/* Opens an object whose first member is its name. */
static inline void json_begin_named(struct buffer *out, const char *name)
{
    json_separate(out);
    buffer_puts(out, "{\"name\":");
    json_string_print(out, name);
}
