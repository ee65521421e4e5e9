#include "daemon/util/message_writer.h"

#include <inttypes.h>

#include "base/utf8.h"
#include "base/wire_field.h"
#include "daemon/util/json_text.h"

enum { MAX_VARINT_BYTES = 10 };

static size_t encode_varint(uint64_t value, uint8_t *bytes)
{
    size_t count = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    return count;
}

static void put_varint(struct buffer *out, uint64_t value)
{
    uint8_t bytes[MAX_VARINT_BYTES];
    buffer_append(out, bytes, encode_varint(value, bytes));
}

static void put_key(const struct message_writer *writer, struct message_field field,
                    enum wire_type wire)
{
    if (!writer->is_json) {
        put_varint(writer->out, (uint64_t)field.number << 3 | wire);
        return;
    }
    json_separate(writer->out);
    if (field.name) {
        json_string_print(writer->out, field.name);
        buffer_puts(writer->out, ":");
    }
}

static void put_json(const struct message_writer *writer, const char *text)
{
    if (writer->is_json)
        buffer_puts(writer->out, text);
}

void message_put_integer(const struct message_writer *writer, struct message_field field,
                         int64_t value)
{
    put_key(writer, field, WIRE_VARINT);
    if (writer->is_json)
        buffer_printf(writer->out, "%" PRId64, value);
    else
        put_varint(writer->out, (uint64_t)value);
}

void message_put_bool(const struct message_writer *writer, struct message_field field, bool value)
{
    put_key(writer, field, WIRE_VARINT);
    if (writer->is_json)
        buffer_puts(writer->out, value ? "true" : "false");
    else
        put_varint(writer->out, value);
}

void message_put_enum(const struct message_writer *writer, struct message_field field, int value,
                      const char *name)
{
    if (writer->is_json)
        message_put_text(writer, field, name);
    else
        message_put_integer(writer, field, value);
}

/* A client would refuse the whole message for a string that is not UTF-8. */
static void put_utf8(struct buffer *out, const char *text)
{
    while (*text) {
        size_t length = utf8_character_bytes((const uint8_t *)text, SIZE_MAX);
        if (length)
            buffer_append(out, text, length);
        else
            buffer_puts(out, "\xEF\xBF\xBD");
        text += MAX(length, 1);
    }
}

void message_put_text(const struct message_writer *writer, struct message_field field,
                      const char *text)
{
    put_key(writer, field, WIRE_DELIMITED);
    if (writer->is_json) {
        json_string_print(writer->out, text);
        return;
    }
    size_t start = writer->out->size;
    put_utf8(writer->out, text);
    message_end(writer, start);
}

void message_put_integers(const struct message_writer *writer, struct message_field field,
                          const int64_t *values, size_t count)
{
    message_begin_list(writer, field.name);
    for (size_t i = 0; i < count; i++)
        message_put_integer(writer, (struct message_field){NULL, field.number}, values[i]);
    message_end_list(writer);
}

size_t message_begin(const struct message_writer *writer, struct message_field field)
{
    put_key(writer, field, WIRE_DELIMITED);
    put_json(writer, "{");
    return writer->out->size;
}

void message_end(const struct message_writer *writer, size_t start)
{
    struct buffer *out = writer->out;
    if (writer->is_json) {
        buffer_puts(out, "}");
        return;
    }
    uint8_t length[MAX_VARINT_BYTES];
    size_t size_bytes = out->size - start, count = encode_varint(size_bytes, length);
    buffer_append(out, length, count);
    if (out->failed)
        return;
    memmove(out->data + start + count, out->data + start, size_bytes);
    memcpy(out->data + start, length, count);
}

void message_begin_list(const struct message_writer *writer, const char *name)
{
    if (writer->is_json)
        put_key(writer, (struct message_field){.name = name}, WIRE_DELIMITED);
    put_json(writer, "[");
}

void message_end_list(const struct message_writer *writer)
{
    put_json(writer, "]");
}

void message_begin_map(const struct message_writer *writer, const char *name)
{
    if (writer->is_json)
        message_begin(writer, (struct message_field){.name = name});
}

void message_end_map(const struct message_writer *writer)
{
    put_json(writer, "}");
}

void message_put_text_entry(const struct message_writer *writer, unsigned number, const char *key,
                            const char *text)
{
    if (writer->is_json) {
        message_put_text(writer, (struct message_field){.name = key}, text);
        return;
    }
    size_t start = message_begin(writer, (struct message_field){.number = number});
    message_put_text(writer, (struct message_field){.number = 1}, key);
    message_put_text(writer, (struct message_field){.number = 2}, text);
    message_end(writer, start);
}
