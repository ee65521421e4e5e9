#include "daemon/util/proto_json.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "protocol/json_parse.h"

struct converter {
    const char *source;
    struct region *memory;
    struct error *err;
};

/* JSON may spell max_batch_size as maxBatchSize. */
static bool is_camel_case_of(const char *key, const char *name)
{
    for (; *name; name++, key++)
        if (*key != (*name == '_' ? toupper((unsigned char)*++name) : *name))
            return false;
    return !*key;
}

static const struct proto_rule *find_rule(const struct proto_rule *rules, const char *key)
{
    for (const struct proto_rule *rule = rules; rule->name; rule++)
        if (strcmp(key, rule->name) == 0 || is_camel_case_of(key, rule->name))
            return rule;
    return NULL;
}

static struct proto_field *add_field(const struct converter *c, struct proto_field ***end,
                                     const char *name)
{
    struct proto_field *field = region_new(c->memory, 1, sizeof *field);
    if (!field || !(field->name = region_strdup(c->memory, name))) {
        error_no_memory(c->err);
        return NULL;
    }
    field->path = c->source;
    **end = field;
    *end = &field->next;
    return field;
}

/* Numbers and enums may stand in quotes. */
static bool set_quoted(const struct converter *c, struct proto_field *field,
                       const struct proto_rule *rule, const char *text)
{
    field->kind = rule->type == PROTO_TYPE_STRING ? PROTO_STRING : PROTO_WORD;
    while (field->kind == PROTO_WORD && text[0] == '0' && isdigit((unsigned char)text[1]))
        text++; /* JSON has no octal */
    field->text = region_strdup(c->memory, text);
    return field->text || error_no_memory(c->err);
}

static bool set_bare(const struct converter *c, struct proto_field *field, const json_t *value)
{
    char text[40];
    if (json_is_integer(value))
        snprintf(text, sizeof text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        snprintf(text, sizeof text, "%.17g", json_real_value(value));
    else if (json_is_boolean(value))
        snprintf(text, sizeof text, "%s", json_is_true(value) ? "true" : "false");
    else
        snprintf(text, sizeof text, "%s", json_is_null(value) ? "null" : "a list");
    field->kind = PROTO_WORD;
    field->text = region_strdup(c->memory, text);
    return field->text || error_no_memory(c->err);
}

/* NOLINTBEGIN(misc-no-recursion): it goes as deep as the rules do */
static bool add_members(const struct converter *c, struct proto_field *message,
                        const struct proto_rule *rules, json_t *object);

static bool add_value(const struct converter *c, struct proto_field ***end,
                      const struct proto_rule *rule, json_t *value)
{
    struct proto_field *field = add_field(c, end, rule->name);
    if (!field)
        return false;
    if (json_is_object(value))
        return !rule->fields || add_members(c, field, rule->fields, value);
    return json_is_string(value) ? set_quoted(c, field, rule, json_string_value(value))
                                 : set_bare(c, field, value);
}

static bool add_entry(const struct converter *c, struct proto_field ***end,
                      const struct proto_rule *rule, const char *key, json_t *value)
{
    struct proto_field *entry = add_field(c, end, rule->name);
    if (!entry || !rule->fields)
        return entry != NULL;
    struct proto_field **inner = &entry->first;
    struct proto_field *key_field = add_field(c, &inner, rule->fields[0].name);
    return key_field && set_quoted(c, key_field, &rule->fields[0], key) &&
           add_value(c, &inner, &rule->fields[1], value);
}

static bool add_member(const struct converter *c, struct proto_field ***end,
                       const struct proto_rule *rule, json_t *value)
{
    const char *key;
    size_t index;
    json_t *item;
    if (rule->arity == PROTO_MAP && json_is_object(value)) {
        json_object_foreach (value, key, item)
            if (!add_entry(c, end, rule, key, item))
                return false;
        return true;
    }
    if (rule->arity >= PROTO_LIST && json_is_array(value)) {
        json_array_foreach (value, index, item)
            if (!add_value(c, end, rule, item))
                return false;
        return true;
    }
    return json_is_null(value) || add_value(c, end, rule, value);
}

static bool add_members(const struct converter *c, struct proto_field *message,
                        const struct proto_rule *rules, json_t *object)
{
    struct proto_field **end = &message->first;
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const struct proto_rule *rule = find_rule(rules, key);
        /* One without a rule is left for the check to refuse. */
        if (rule ? !add_member(c, &end, rule, value) : !add_field(c, &end, key))
            return false;
    }
    return true;
}
/* NOLINTEND(misc-no-recursion) */

struct proto_field *proto_json_parse(const char *text, const char *source,
                                     const struct proto_rule *rules, struct region *memory,
                                     struct error *err)
{
    json_error_t fault;
    json_auto_t *object = json_parse(text, strlen(text), JSON_REJECT_DUPLICATES, &fault);
    if (!object && json_parse_lacked_memory(&fault)) {
        error_no_memory(err);
        return NULL;
    }
    if (!json_is_object(object)) {
        error_record(err, ERROR_INVALID, "%s must be a JSON object: %s", source,
                     object ? "it is an array" : fault.text);
        return NULL;
    }
    struct proto_field *root = region_new(memory, 1, sizeof *root);
    if (!root) {
        error_no_memory(err);
        return NULL;
    }
    root->path = source;
    return add_members(&(struct converter){source, memory, err}, root, rules, object) ? root : NULL;
}
