#include "daemon/util/json_file.h"

#include <string.h>

#include "daemon/util/text_file.h"
#include "protocol/json_parse.h"

static const char *remedy_for(const json_error_t *fault)
{
    switch (json_error_code(fault)) {
    case json_error_duplicate_key:
        return "keep one of the two";
    case json_error_invalid_utf8:
        return "save the file as UTF-8";
    case json_error_premature_end_of_input:
        return "the file must hold one whole object, if only {}";
    case json_error_numeric_overflow:
        return "write a smaller number";
    default:
        return "JSON needs \"straight double quotes\" and a comma between items, and allows no "
               "comma after the last and no comments";
    }
}

bool json_file_read(struct json_file *file, const char *path, struct error *err)
{
    file->path = path;
    file->text = text_file_read(path, &file->memory, err);
    if (!file->text)
        return false;
    json_error_t fault;
    file->root = json_parse(file->text, strlen(file->text),
                            JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (!file->root && json_parse_lacked_memory(&fault))
        return error_no_memory(err);
    return file->root || error_set(err, ERROR_INVALID, "%s:%d: %s; %s", path, MAX(fault.line, 1),
                                   fault.text, remedy_for(&fault));
}

void json_file_clear(struct json_file *file)
{
    json_decref(MOVE(file->root));
    region_clear(&file->memory);
}

/* jansson keeps the order of members, but no positions. So a spot walks the text in step. */

static const char SEPARATORS[] = " \t\n,:]}";

/* Of a container, just its bracket. The text is known to be valid. */
static size_t token_length(const char *token)
{
    if (*token == '{' || *token == '[')
        return 1;
    if (*token != '"')
        return strcspn(token, SEPARATORS);
    size_t length = 1;
    while (token[length] != '"')
        length += token[length] == '\\' ? 2 : 1;
    return length + 1;
}

static const char *skip_separators(const char *text)
{
    return text + strspn(text, SEPARATORS);
}

static const char *next_token(const char *token)
{
    return skip_separators(token + token_length(token));
}

struct json_spot json_file_root(const struct json_file *file)
{
    return (struct json_spot){
        .file = file, .value = file->root, .start = file->root ? skip_separators(file->text) : ""};
}

static struct json_spot child_of(struct json_spot parent, void *member, size_t index,
                                 const char *start)
{
    return (struct json_spot){
        .file = parent.file,
        .value = member ? json_object_iter_value(member) : json_array_get(parent.value, index),
        .key = member ? json_object_iter_key(member) : NULL,
        .index = index,
        .start = start,
    };
}

struct json_spot json_spot_first(struct json_spot parent)
{
    return child_of(parent, json_object_iter(parent.value), 0, next_token(json_spot_text(parent)));
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson has bounded the depth */
struct json_spot json_spot_next(struct json_spot parent, struct json_spot item)
{
    struct json_spot inner = json_spot_first(item);
    while (inner.value)
        inner = json_spot_next(item, inner);
    void *member =
        item.key ? json_object_iter_next(parent.value, json_object_key_to_iter(item.key)) : NULL;
    return child_of(parent, member, item.index + 1, inner.start);
}

const char *json_spot_text(struct json_spot spot)
{
    return spot.key ? next_token(spot.start) : spot.start;
}

bool json_spot_blame(struct json_spot spot, struct error *err)
{
    int line = 1;
    for (const char *at = spot.file->text; at < spot.start; at++)
        line += *at == '\n';
    if (spot.key)
        error_prefix(err, "\"%.100s\"", spot.key);
    error_prefix(err, "%s:%d", spot.file->path, line);
    return false;
}

bool json_spot_expect(struct json_spot spot, const char *what, struct error *err)
{
    const char *text = json_spot_text(spot);
    if (*text == '{' || *text == '[')
        error_record(err, ERROR_INVALID, "expected %s, not this %s", what,
                     *text == '{' ? "object" : "list");
    else
        error_record(err, ERROR_INVALID, "expected %s, not %.*s", what,
                     (int)MIN(token_length(text), 100), text);
    return json_spot_blame(spot, err);
}

bool json_spot_refuse_word(struct json_spot spot, const struct known_words *words, const char *kind,
                           struct error *err)
{
    known_words_explain(words, kind, err);
    return json_spot_blame(spot, err);
}

const char *json_spot_string(struct json_spot spot)
{
    return json_is_string(spot.value) ? json_string_value(spot.value) : "";
}

int64_t json_spot_whole_number(struct json_spot spot)
{
    if (!json_is_real(spot.value))
        return json_is_integer(spot.value) ? MAX(json_integer_value(spot.value), -1) : -1;
    double number = json_real_value(spot.value);
    return number >= 0 && number < 0x1p53 && number == (double)(int64_t)number ? (int64_t)number
                                                                               : -1;
}

bool json_spot_read_count(struct json_spot spot, int highest, int *count, struct error *err)
{
    int64_t number = json_spot_whole_number(spot);
    if (number >= 1 && number <= highest) {
        *count = (int)number;
        return true;
    }
    char expected[60];
    snprintf(expected, sizeof expected, "a whole number from 1 to %d", highest);
    return json_spot_expect(spot, expected, err);
}
