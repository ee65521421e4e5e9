#include "daemon/util/proto_text.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/utf8.h"

enum { MAX_DEPTH = 32 };

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS
static const char WORD_CHARACTERS[] = NAME_CHARACTERS ".+-";

struct parser {
    const char *at, *path;
    int line, depth;
    struct region *memory;
    struct error *err;
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static void skip_space(struct parser *p)
{
    static const char no_break_space[] = "\xc2\xa0"; /* text copied from web pages has these */
    for (;;) {
        if (*p->at == '#')
            p->at += strcspn(p->at, "\n");
        else if (starts_with(p->at, no_break_space))
            p->at += strlen(no_break_space);
        else if (*p->at && strchr(" \t\n\r\v\f", *p->at))
            p->line += *p->at++ == '\n';
        else
            return;
    }
}

static bool take(struct parser *p, char mark)
{
    skip_space(p);
    bool is_there = *p->at == mark;
    p->at += is_there;
    return is_there;
}

static bool blame_line(const struct parser *p)
{
    error_prefix(p->err, "%s:%d", p->path, p->line);
    return false;
}

static const char *remedy_for(const char *at)
{
    if (starts_with(at, "//") || starts_with(at, "/*"))
        return "; a comment starts with #";
    if (starts_with(at, "\xe2\x80"))
        return "; use straight quotes and plain spaces";
    if (*at == '$')
        return "; fill in the template's placeholder";
    return *at == '=' ? "; write name: value" : "";
}

static bool expect(const struct parser *p, const char *what)
{
    size_t length = strspn(p->at, WORD_CHARACTERS);
    if (length == 0 && *p->at)
        length = utf8_character_bytes((const uint8_t *)p->at, SIZE_MAX);
    if (!*p->at)
        error_record(p->err, ERROR_INVALID, "expected %s, but the file ends", what);
    else if (length == 0 || (uint8_t)*p->at < ' ')
        error_record(p->err, ERROR_INVALID,
                     "expected %s, not the byte 0x%02x; save the file as UTF-8 text", what,
                     (uint8_t)*p->at);
    else
        error_record(p->err, ERROR_INVALID, "expected %s, not '%.*s'%s", what, (int)MIN(length, 60),
                     p->at, remedy_for(p->at));
    return blame_line(p);
}

/* Strings. */

/* Returns -1 if there are too few digits. */
static long take_digits(struct parser *p, int base, size_t least, size_t most)
{
    char digits[12] = {0};
    const char *allowed = base == 8 ? "01234567" : DIGITS "abcdefABCDEF";
    size_t count = 0;
    for (; count < most && *p->at && strchr(allowed, *p->at); count++)
        digits[count] = *p->at++;
    return count < least ? -1 : strtol(digits, NULL, base);
}

static long take_code_point(struct parser *p, size_t n_digits)
{
    long code = take_digits(p, 16, n_digits, n_digits);
    if (code >= 0xd800 && code < 0xdc00 && starts_with(p->at, "\\u")) {
        p->at += 2;
        long low = take_digits(p, 16, 4, 4);
        if (low >= 0xdc00 && low < 0xe000)
            return 0x10000 + (code - 0xd800) * 0x400 + (low - 0xdc00);
    }
    return code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? -1 : code;
}

static void append_code_point(struct buffer *out, unsigned long code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t extra = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t bytes[4];
    for (size_t i = extra; i > 0; i--, code >>= 6)
        bytes[i] = (uint8_t)(0x80 | (code & 0x3f));
    bytes[0] = (uint8_t)(leads[extra] | code);
    buffer_append(out, bytes, extra + 1);
}

/* From after the backslash. */
static bool read_escape(struct parser *p, struct buffer *out)
{
    static const char letters[] = "abfnrtv?\\'\"", meanings[] = "\a\b\f\n\r\t\v?\\'\"";
    char mark = *p->at;
    const char *letter = mark ? strchr(letters, mark) : NULL;
    bool is_unicode = mark == 'u' || mark == 'U', is_hex = mark == 'x' || mark == 'X';
    p->at += letter || is_unicode || is_hex;
    long code = letter       ? meanings[letter - letters]
                : is_unicode ? take_code_point(p, mark == 'u' ? 4 : 8)
                : is_hex     ? take_digits(p, 16, 1, 2)
                             : take_digits(p, 8, 1, 3);
    if (code <= 0 || (code > UINT8_MAX && !is_unicode)) {
        error_record(p->err, ERROR_INVALID,
                     "a string holds an unknown escape or a zero; write a backslash as \\\\");
        return blame_line(p);
    }
    if (is_unicode)
        append_code_point(out, (unsigned long)code);
    else
        buffer_append(out, &(uint8_t){(uint8_t)code}, 1);
    return true;
}

static bool read_quoted(struct parser *p, struct buffer *out)
{
    const char stops[] = {*p->at++, '\\', '\n', '\0'};
    for (;;) {
        size_t length = strcspn(p->at, stops);
        buffer_append(out, p->at, length);
        p->at += length;
        if (*p->at != stops[0] && *p->at != '\\') {
            error_record(p->err, ERROR_INVALID, "a string does not end on its line; add the %c",
                         stops[0]);
            return blame_line(p);
        }
        if (*p->at++ == stops[0])
            return true;
        if (!read_escape(p, out))
            return false;
    }
}

static bool is_quote(char mark)
{
    return mark == '"' || mark == '\'';
}

/* Values. */

static bool read_scalar(struct parser *p, struct proto_field *field)
{
    SCOPED(buffer) text = {0};
    field->kind = is_quote(*p->at) ? PROTO_STRING : PROTO_WORD;
    for (; is_quote(*p->at); skip_space(p)) /* strings that follow one another are one */
        if (!read_quoted(p, &text))
            return false;
    if (field->kind == PROTO_WORD) {
        if (take(p, '-'))
            buffer_puts(&text, "-");
        skip_space(p);
        size_t length = strspn(p->at, WORD_CHARACTERS);
        if (length == 0)
            return expect(p, "a value");
        buffer_append(&text, p->at, length);
        p->at += length;
    }
    field->text = text.failed ? NULL : region_strdup(p->memory, text.size ? text.data : "");
    return field->text || error_no_memory(p->err);
}

/* The field of a message that is being read. */
struct slot {
    struct proto_field **end; /* of the message's fields */
    const char *name;
    bool has_colon, is_listed;
};

static struct proto_field *add_field(const struct parser *p, struct slot *slot)
{
    struct proto_field *field = region_new(p->memory, 1, sizeof *field);
    if (!field) {
        error_no_memory(p->err);
        return NULL;
    }
    *field = (struct proto_field){slot->name, .path = p->path, .line = p->line,
                                  .is_listed = slot->is_listed};
    *slot->end = field;
    slot->end = &field->next;
    return field;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it */
static bool read_fields(struct parser *p, struct proto_field *message, char closer);

static bool read_value(struct parser *p, struct slot *slot)
{
    skip_space(p);
    struct proto_field *field = add_field(p, slot);
    if (!field)
        return false;
    if (take(p, '{'))
        return read_fields(p, field, '}');
    if (take(p, '<'))
        return read_fields(p, field, '>');
    if (slot->has_colon)
        return read_scalar(p, field);
    return expect(p, slot->is_listed ? "'{', or else a ':' before the list"
                                     : "':' or '{' after the field's name");
}

static bool read_list(struct parser *p, struct slot *slot)
{
    if (take(p, ']')) {
        struct proto_field *field = add_field(p, slot);
        if (field)
            field->kind = PROTO_EMPTY_LIST;
        return field != NULL;
    }
    for (;;) {
        if (!read_value(p, slot))
            return false;
        bool has_comma = take(p, ',');
        if (take(p, ']'))
            return true;
        if (!has_comma)
            return expect(p, "',' or ']' after an item of the list");
    }
}

static bool read_field(struct parser *p, struct slot *slot)
{
    size_t length = strspn(p->at, NAME_CHARACTERS);
    if (length == 0 || strchr(DIGITS, *p->at))
        return expect(p, p->depth > 1 ? "a field's name or the closing brace" : "a field's name");
    slot->name = region_strndup(p->memory, p->at, length);
    if (!slot->name)
        return error_no_memory(p->err);
    p->at += length;
    slot->has_colon = take(p, ':');
    slot->is_listed = take(p, '[');
    if (slot->is_listed ? !read_list(p, slot) : !read_value(p, slot))
        return false;
    if (!take(p, ','))
        take(p, ';');
    return true;
}

static bool read_fields(struct parser *p, struct proto_field *message, char closer)
{
    if (++p->depth > MAX_DEPTH)
        return proto_refuse(message, p->err, ERROR_INVALID,
                            "it lies over %d levels deep; check the braces", MAX_DEPTH);
    struct slot slot = {.end = &message->first};
    while (!take(p, closer)) {
        if (!*p->at)
            return proto_refuse(message, p->err, ERROR_INVALID,
                                "the file ends before this is closed; add the '%c'", closer);
        if (!read_field(p, &slot))
            return false;
    }
    p->depth--;
    return true;
}
/* NOLINTEND(misc-no-recursion) */

struct proto_field *proto_text_parse(const char *text, const char *path, struct region *memory,
                                     struct error *err)
{
    struct proto_field *root = region_new(memory, 1, sizeof *root);
    if (!root) {
        error_no_memory(err);
        return NULL;
    }
    root->path = path;
    root->line = 1;
    struct parser parser = {text, path, .line = 1, .memory = memory, .err = err};
    return read_fields(&parser, root, '\0') ? root : NULL;
}
