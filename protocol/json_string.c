#include "protocol/json_string.h"

#include <ctype.h>
#include <string.h>

#include "base/utf8.h"

enum { ESCAPE_BYTES = 6, HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATES = 0x400 };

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

/* The number of a \uXXXX, or -1. */
static int32_t read_unit(const char *at, const char *end)
{
    if (end - at < ESCAPE_BYTES || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < ESCAPE_BYTES; i++) {
        if (!isxdigit((uint8_t)at[i]))
            return -1;
        unit = unit * 16 + (at[i] <= '9' ? at[i] - '0' : (at[i] | ' ') - 'a' + 10);
    }
    return unit;
}

static bool is_among(int32_t unit, int32_t first)
{
    return unit >= first && unit < first + SURROGATES;
}

static char *put_utf8(char *out, int32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int followers = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[followers] | code >> 6 * followers);
    while (followers--)
        *out++ = (char)(0x80 | (code >> 6 * followers & 0x3f));
    return out;
}

/* Returns where the escape ends, or NULL. */
static const char *put_escaped(char **out, const char *at, const char *end)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = at[1] ? strchr(letters, at[1]) : NULL;
    if (letter) {
        *(*out)++ = meanings[letter - letters];
        return at + 2;
    }
    int32_t code = read_unit(at, end);
    if (code < 0 || is_among(code, LOW_SURROGATE))
        return NULL;
    at += ESCAPE_BYTES;
    if (is_among(code, HIGH_SURROGATE)) {
        int32_t low = read_unit(at, end);
        if (!is_among(low, LOW_SURROGATE))
            return NULL;
        code = 0x10000 + (code - HIGH_SURROGATE) * SURROGATES + low - LOW_SURROGATE;
        at += ESCAPE_BYTES;
    }
    *out = put_utf8(*out, code);
    return at;
}

static const char *put_character(char **out, const char *at, const char *end)
{
    if (*at == '\\')
        return put_escaped(out, at, end);
    size_t length = utf8_character_bytes((const uint8_t *)at, (size_t)(end - at));
    if (length == 0 || (uint8_t)*at < ' ')
        return NULL;
    while (length--)
        *(*out)++ = *at++;
    return at;
}

const char *json_string_unescape(char **out, const char *at, const char *end)
{
    for (const char *next; at < end && (next = put_character(out, at, end));)
        at = next;
    return at;
}
