#include "protocol/strings_json.h"

#include <ctype.h>
#include <string.h>

#include "base/checked.h"
#include "base/utf8.h"
#include "protocol/base64.h"
#include "protocol/json_string.h"
#include "protocol/json_walk.h"
#include "protocol/tensor_json.h"

enum { ESCAPE_BYTES = 6, HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATES = 0x400 };

/* These two find the text between the quotes, and return where the element ends. */

static const char *find_string(const char *at, const char *end, struct byte_string *text)
{
    const char *after = at && at < end && *at == '"' ? json_skip_string(at, end) : NULL;
    if (after)
        *text = (struct byte_string){at + 1, (size_t)(after - at) - 2};
    return after;
}

static const char *find_b64(const char *at, const char *end, struct byte_string *text)
{
    at = json_take_word(json_take_word(json_take_word(at, end, "{"), end, "\"b64\""), end, ":");
    at = find_string(at, end, text);
    at = at ? json_skip_space(at, end) : end;
    return at < end && *at == '}' ? at + 1 : NULL;
}

const char *strings_json_skip_b64(const char *at, const char *end, void *element UNUSED)
{
    struct byte_string text;
    const char *after = find_b64(at, end, &text);
    return after == end ? NULL : after;
}

const char *strings_json_skip(const char *at, const char *end, void *element)
{
    struct byte_string text;
    const char *after = find_string(at, end, &text);
    return after && after != end ? after : strings_json_skip_b64(at, end, element);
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

static char *unescape(char *out, struct byte_string text, struct error *err)
{
    for (const char *at = text.data, *end = at + text.size, *next; at < end; at = next) {
        next = put_character(&out, at, end);
        if (!next) {
            error_record(err, ERROR_INVALID,
                         "the string is not valid JSON at its byte %td; send bytes that are no "
                         "text as {\"b64\": \"...\"}, or as a binary tensor",
                         at - text.data);
            return NULL;
        }
    }
    return out;
}

char *strings_json_decode(char *out, const char *at, const char *after, struct error *err)
{
    for (size_t index = 0;; index++) {
        while (at < after && *at != '"' && *at != '{')
            at++;
        if (at >= after)
            return out;
        bool is_base64 = *at == '{';
        struct byte_string text = {"", 0};
        at = is_base64 ? find_b64(at, after, &text) : find_string(at, after, &text);
        char *bytes = out + LENGTH_PREFIX_BYTES;
        char *end = is_base64 ? (char *)base64_decode_json((uint8_t *)bytes, text.data,
                                                           text.data + text.size, err)
                              : unescape(bytes, text, err);
        uint32_t length;
        if (!end || !(checked_sub((uintptr_t)end, (uintptr_t)bytes, &length) ||
                      error_set(err, ERROR_TOO_LARGE, "it has 4 GiB or more"))) {
            error_prefix(err, "element %zu", index);
            return NULL;
        }
        byte_strings_put_length(out, length);
        out = end;
    }
}

void strings_json_print(struct buffer *out, struct byte_string raw)
{
    buffer_puts(out, "[");
    while (raw.size) {
        struct byte_string item = byte_strings_next(&raw);
        json_string_print_bytes(out, item.data, item.size);
        buffer_puts(out, raw.size ? "," : "");
    }
    buffer_puts(out, "]");
}

size_t strings_json_max_length(struct byte_string raw)
{
    return 2 + raw.size * JSON_STRING_MAX_GROWTH; /* a prefix pays for the quotes and the comma */
}
