#include "daemon/util/proto_schema.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/util/spelling.h"

static bool expect(const struct proto_field *field, const char *what, struct error *err)
{
    if (field->kind == PROTO_MESSAGE)
        return proto_refuse(field, err, ERROR_INVALID, "expected %s, not { ... }", what);
    const char *quote = field->kind == PROTO_STRING ? "\"" : "";
    return proto_refuse(field, err, ERROR_INVALID, "expected %s, not %s%.100s%s", what, quote,
                        field->text, quote);
}

/* Decimal, octal or hexadecimal, as in C. */
static bool read_integer(struct proto_field *field, enum proto_type type)
{
    bool is_negative = field->text[0] == '-';
    const char *digits = field->text + is_negative;
    if (*digits < '0' || *digits > '9')
        return false;
    char *end;
    errno = 0;
    uint64_t size = strtoull(digits, &end, 0);
    uint64_t most = type == PROTO_TYPE_UINT64   ? UINT64_MAX
                    : type == PROTO_TYPE_INT64  ? INT64_MAX
                    : type == PROTO_TYPE_UINT32 ? UINT32_MAX
                                                : INT32_MAX;
    bool is_signed = type != PROTO_TYPE_UINT32 && type != PROTO_TYPE_UINT64;
    field->integer = (int64_t)MIN(size, INT64_MAX) * (is_negative ? -1 : 1);
    return !*end && errno == 0 && size <= most && (is_signed || !is_negative);
}

static int find_word(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], text) == 0)
            return i;
    return -1;
}

static bool check_bool(struct proto_field *field, struct error *err)
{
    static const char *const words[] = {"false", "true", "False", "True", "f", "t", "0", "1", NULL};
    int place = field->kind == PROTO_WORD ? find_word(words, field->text) : -1;
    field->integer = place % 2;
    return place >= 0 || expect(field, "true or false", err);
}

static bool check_enum(struct proto_field *field, const char *const *words, struct error *err)
{
    if (field->kind != PROTO_WORD)
        return expect(field, "a name without quotes", err);
    if (!read_integer(field, PROTO_TYPE_INT32))
        field->integer = find_word(words, field->text);
    struct known_words known = {.spelling.typed = field->text};
    for (int i = 0; words[i]; i++) {
        if (i == field->integer)
            return true;
        known_words_add(&known, words[i]);
    }
    known.spelling.nearest = NULL; /* TYPE_UINT32 is nearest to TYPE_FLOAT32 */
    known_words_explain(&known, "value", err);
    return proto_blame(field, err);
}

/* NOLINTBEGIN(misc-no-recursion): it goes as deep as the rules do */
static bool check_value(struct proto_field *field, const struct proto_rule *rule, struct error *err)
{
    switch (rule->type) {
    case PROTO_TYPE_MESSAGE:
        if (field->kind != PROTO_MESSAGE)
            return expect(field, "fields between { and }", err);
        return !rule->fields || proto_schema_check(field, rule->fields, err);
    case PROTO_TYPE_STRING:
        return field->kind == PROTO_STRING || expect(field, "a text in quotes", err);
    case PROTO_TYPE_BOOL:
        return check_bool(field, err);
    case PROTO_TYPE_ENUM:
        return check_enum(field, rule->words, err);
    case PROTO_TYPE_INT32:
    case PROTO_TYPE_INT64:
        return (field->kind == PROTO_WORD && read_integer(field, rule->type)) ||
               expect(field, "a whole number that is not too large", err);
    default:
        return (field->kind == PROTO_WORD && read_integer(field, rule->type)) ||
               expect(field, "a whole number from 0 up that is not too large", err);
    }
}

static const struct proto_rule *find_rule(const struct proto_field *field,
                                          const struct proto_rule *rules, struct error *err)
{
    for (const struct proto_rule *rule = rules; rule->name; rule++)
        if (strcmp(rule->name, field->name) == 0)
            return rule;
    struct known_words known = {.spelling.typed = field->name};
    for (const struct proto_rule *rule = rules; rule->name; rule++)
        known_words_add(&known, rule->name);
    known_words_explain(&known, "field", err);
    proto_prefix(field, err);
    return NULL;
}

bool proto_schema_check(struct proto_field *message, const struct proto_rule *rules,
                        struct error *err)
{
    uint64_t seen = 0;
    const char *chosen = NULL;
    for (struct proto_field **at = &message->first, *field; (field = *at);) {
        const struct proto_rule *rule = find_rule(field, rules, err);
        if (!rule)
            return false;
        uint64_t bit = UINT64_C(1) << (rule - rules);
        if (rule->arity < PROTO_LIST && field->is_listed)
            return proto_refuse(field, err, ERROR_INVALID, "it is no list; take the [ and ] away");
        if (rule->arity < PROTO_LIST && seen & bit)
            return proto_refuse(field, err, ERROR_INVALID, "it is given twice; keep one");
        if (rule->arity == PROTO_CHOICE && chosen)
            return proto_refuse(field, err, ERROR_INVALID, "it rules out %s; keep one", chosen);
        seen |= bit;
        if (rule->arity == PROTO_CHOICE)
            chosen = rule->name;

        if (field->kind == PROTO_EMPTY_LIST)
            *at = field->next;
        else if (check_value(field, rule, err))
            at = &field->next;
        else
            return false;
    }
    return true;
}
/* NOLINTEND(misc-no-recursion) */
