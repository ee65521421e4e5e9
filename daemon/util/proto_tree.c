#include "daemon/util/proto_tree.h"

#include <stdio.h>
#include <string.h>

static const struct proto_field *find_from(const struct proto_field *field, const char *name)
{
    while (field && strcmp(field->name, name) != 0)
        field = field->next;
    return field;
}

const struct proto_field *proto_find(const struct proto_field *message, const char *name)
{
    return message ? find_from(message->first, name) : NULL;
}

const struct proto_field *proto_next(const struct proto_field *field)
{
    return find_from(field->next, field->name);
}

size_t proto_count(const struct proto_field *message, const char *name)
{
    size_t count = 0;
    PROTO_FOR_EACH (item, message, name)
        count++;
    return count;
}

int64_t proto_integer(const struct proto_field *message, const char *name)
{
    const struct proto_field *field = proto_find(message, name);
    return field ? field->integer : 0;
}

const char *proto_string(const struct proto_field *message, const char *name)
{
    const struct proto_field *field = proto_find(message, name);
    return field ? field->text : "";
}

struct proto_place proto_place(const struct proto_field *field)
{
    struct proto_place place;
    if (field->line)
        snprintf(place.text, sizeof place.text, "%.1000s:%d", field->path, field->line);
    else
        snprintf(place.text, sizeof place.text, "%.1000s", field->path);
    return place;
}

void proto_prefix(const struct proto_field *field, struct error *err)
{
    if (field->name)
        error_prefix(err, "%.100s", field->name);
    error_prefix(err, "%s", proto_place(field).text);
}
