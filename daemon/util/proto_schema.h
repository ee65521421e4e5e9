/* daemon/util/proto_schema.h: which fields a message may have, and the check of a tree against
 * that. */
#pragma once
#include "daemon/util/proto_tree.h"

enum proto_type {
    PROTO_TYPE_MESSAGE,
    PROTO_TYPE_STRING,
    PROTO_TYPE_BOOL,
    PROTO_TYPE_ENUM,
    PROTO_TYPE_INT32,
    PROTO_TYPE_INT64,
    PROTO_TYPE_UINT32,
    PROTO_TYPE_UINT64,
};

enum proto_arity {
    PROTO_ONE,
    PROTO_CHOICE, /* a message has at most one of all its fields that are marked so */
    PROTO_LIST,
    PROTO_MAP, /* a list of messages whose rules are for "key" and "value", in that order */
};

/* A message has up to 64 of these, and then {0}. */
struct proto_rule {
    const char *name;
    enum proto_type type;
    enum proto_arity arity;
    const struct proto_rule *fields; /* of a message; NULL lets it hold anything, unchecked */
    const char *const *words;        /* of an enum, by number; NULL ends them */
};

bool proto_schema_check(struct proto_field *message, const struct proto_rule *rules,
                        struct error *err);
