#include "protocol/json_string.h"

#include <string.h>

#include "base/utf8.h"

void json_string_print(struct buffer *out, const char *text)
{
    json_string_print_bytes(out, text, strlen(text));
}

void json_string_print_bytes(struct buffer *out, const char *text, size_t size)
{
    buffer_puts(out, "\"");
    for (const uint8_t *at = (const uint8_t *)text, *end = at + size; at < end;) {
        size_t length = utf8_character_bytes(at, (size_t)(end - at));
        if (length == 0)
            buffer_puts(out, "\\ufffd");
        else if (*at == '"' || *at == '\\')
            buffer_printf(out, "\\%c", *at);
        else if (*at == '\n')
            buffer_puts(out, "\\n");
        else if (*at < ' ')
            buffer_printf(out, "\\u%04x", *at);
        else
            buffer_append(out, at, length);
        at += MAX(length, 1);
    }
    buffer_puts(out, "\"");
}
