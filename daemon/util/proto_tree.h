/* daemon/util/proto_tree.h: a protobuf message that a person wrote, as a tree that knows its lines.
 * proto_text.h and proto_json.h make one, and proto_schema.h checks it and gives it its numbers. */
#pragma once
#include <stdint.h>

#include "base/error.h"

enum proto_kind {
    PROTO_MESSAGE,
    PROTO_STRING,
    PROTO_WORD,      /* a number, a bool or an enum's name */
    PROTO_EMPTY_LIST /* gone once the tree is checked */
};

/* Each item of a list is a field of its own, as is each entry of a map. */
struct proto_field {
    const char *name; /* NULL at the root */
    const char *text; /* of a string or a word */
    int64_t integer;  /* of a checked word; the largest unsigned ones are cut to INT64_MAX */
    struct proto_field *first, *next;
    const char *path;
    int line; /* 0 if unknown */
    enum proto_kind kind;
    bool is_listed; /* written between [ and ] */
};

/* These take NULL for an empty message, and give protobuf's default for a field that is absent. */
const struct proto_field *proto_find(const struct proto_field *message, const char *name);
const struct proto_field *proto_next(const struct proto_field *field); /* of the same name */
size_t proto_count(const struct proto_field *message, const char *name);
int64_t proto_integer(const struct proto_field *message, const char *name);
const char *proto_string(const struct proto_field *message, const char *name);
#define PROTO_FOR_EACH(item, message, name)                                  \
    for (const struct proto_field *(item) = proto_find(message, name); item; \
         (item) = proto_next(item))

/* "path:line", or the path alone. */
struct proto_place {
    char text[1024];
};
struct proto_place proto_place(const struct proto_field *field);
/* Puts "path:line: name: " before the message. */
void proto_prefix(const struct proto_field *field, struct error *err);
/* Both yield false. */
#define proto_blame(field, err) (proto_prefix(field, err), error_failed())
#define proto_refuse(field, err, ...) (error_record(err, __VA_ARGS__), proto_blame(field, err))
