/* daemon/util/message_writer.h: writes one protobuf message, either in binary or as Triton's JSON,
 * in which 64-bit integers are numbers and defaults are spelt out. */
#pragma once
#include <stdint.h>

#include "base/buffer.h"

/* Start from {out, is_json}. Lack of memory is left in `out->failed`. */
struct message_writer {
    struct buffer *out;
    bool is_json;
};

/* JSON goes by the name, and binary by the number. The items of a list have a NULL name. */
struct message_field {
    const char *name;
    unsigned number;
};

void message_put_integer(const struct message_writer *writer, struct message_field field,
                         int64_t value);
void message_put_bool(const struct message_writer *writer, struct message_field field, bool value);
void message_put_enum(const struct message_writer *writer, struct message_field field, int value,
                      const char *name);
void message_put_text(const struct message_writer *writer, struct message_field field,
                      const char *text);
void message_put_integers(const struct message_writer *writer, struct message_field field,
                          const int64_t *values, size_t count);

/* A nested message. Give message_end what this returns. */
size_t message_begin(const struct message_writer *writer, struct message_field field);
void message_end(const struct message_writer *writer, size_t start);

/* Around the items of a repeated field. */
void message_begin_list(const struct message_writer *writer, const char *name);
void message_end_list(const struct message_writer *writer);
/* Around the entries of a map. */
void message_begin_map(const struct message_writer *writer, const char *name);
void message_end_map(const struct message_writer *writer);
void message_put_text_entry(const struct message_writer *writer, unsigned number, const char *key,
                            const char *text);
