#include "protocol/strings_json.h"

#include "base/checked.h"
#include "protocol/base64.h"
#include "protocol/json_string.h"
#include "protocol/json_walk.h"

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

static char *unescape(char *out, struct byte_string text, struct error *err)
{
    const char *end = text.data + text.size, *stop = json_string_unescape(&out, text.data, end);
    if (stop == end)
        return out;
    error_record(err, ERROR_INVALID,
                 "the string is not valid JSON at its byte %td; send bytes that are no text as "
                 "{\"b64\": \"...\"}, or as a binary tensor",
                 stop - text.data);
    return NULL;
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
