#include "protocol/base64.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Each digit's value plus one, so that all other characters have 0. */
#define TWO(c, value) [c] = (value) + 1, [(c) + 1] = (value) + 2
#define TEN(c, value)                                                    \
    TWO(c, value), TWO((c) + 2, (value) + 2), TWO((c) + 4, (value) + 4), \
        TWO((c) + 6, (value) + 6), TWO((c) + 8, (value) + 8)
#define LETTERS(c, value)                                                    \
    TEN(c, value), TEN((c) + 10, (value) + 10), TWO((c) + 20, (value) + 20), \
        TWO((c) + 22, (value) + 22), TWO((c) + 24, (value) + 24)
static const uint8_t digits[256] = {
    LETTERS('A', 0), LETTERS('a', 26), TEN('0', 52), ['+'] = 63, ['-'] = 63, ['/'] = 64, ['_'] = 64,
};

/* Negative for what is no digit. */
static int value_of(char c)
{
    return digits[(uint8_t)c] - 1;
}

static uint8_t *put_group(uint8_t *out, uint32_t bits, int size)
{
    for (int i = 0; i < size; i++)
        *out++ = (uint8_t)(bits >> (16 - 8 * i));
    return out;
}

/* Takes groups of four plain digits, where nearly all the time is spent. */
static const char *decode_groups(uint8_t **out, const char *at, const char *end)
{
    uint8_t *next = *out;
    for (; end - at >= 4; at += 4) {
        int a = value_of(at[0]), b = value_of(at[1]), c = value_of(at[2]), d = value_of(at[3]);
        if ((a | b | c | d) < 0)
            break;
        next = put_group(next, (uint32_t)(a << 18 | b << 12 | c << 6 | d), 3);
    }
    *out = next;
    return at;
}

/* Takes one character, and gives '?' for an escape that stands for none of base64's. */
static char take_character(const char **at, const char *end)
{
    char c = *(*at)++;
    if (c != '\\' || *at == end)
        return c;
    c = *(*at)++;
    if (c == 'n' || c == 'r' || c == 't')
        return ' ';
    const char *hex = *at;
    if (c != 'u' || end - hex < 4 || memcmp(hex, "00", 2) != 0 || !isxdigit((uint8_t)hex[2]) ||
        !isxdigit((uint8_t)hex[3]))
        return c == '/' ? '/' : '?';
    *at += 4;
    return (char)strtol((const char[]){hex[2], hex[3], '\0'}, NULL, 16);
}

uint8_t *base64_decode_json(uint8_t *out, const char *at, const char *end, struct error *err)
{
    const char *start = at;
    uint32_t bits = 0;
    int count = 0; /* of the digits in `bits` */
    bool is_padded = false;
    while (at < end) {
        if (count == 0 && !is_padded && (at = decode_groups(&out, at, end)) == end)
            break;
        const char *place = at;
        char c = take_character(&at, end);
        is_padded |= c == '=';
        if (c == '=' || c == ' ' || c == '\n' || c == '\r' || c == '\t')
            continue;
        if (value_of(c) < 0 || is_padded) {
            error_record(err, ERROR_INVALID, "the text is not base64: see its character %td%s",
                         place - start,
                         c == ':' ? ", and leave out any prefix like data:image/png;base64," : "");
            return NULL;
        }
        bits |= (uint32_t)value_of(c) << (18 - 6 * count);
        if (++count == 4) {
            out = put_group(out, bits, 3);
            bits = count = 0;
        }
    }
    if (count == 1) {
        error_record(err, ERROR_INVALID, "the base64 text is cut short");
        return NULL;
    }
    return put_group(out, bits, count - 1);
}
