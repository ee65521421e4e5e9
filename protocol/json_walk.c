#include "protocol/json_walk.h"

#include <string.h>

#include "protocol/json_string.h"

enum { MAX_ESCAPED_BYTES = 16 << 10 }; /* of a key, whose copy no budget is charged for */

void json_walk_clear(struct json_walk *walk)
{
    buffer_clear(&walk->unescaped);
}

bool json_walk_go(struct json_walk *walk, const char *at)
{
    if (at)
        walk->at = json_skip_space(at, walk->end);
    return at != NULL;
}

bool json_walk_sees(const struct json_walk *walk, char c)
{
    return walk->at < walk->end && *walk->at == c;
}

static bool take(struct json_walk *walk, char c)
{
    return json_walk_sees(walk, c) && json_walk_go(walk, walk->at + 1);
}

bool json_walk_fail(const struct json_walk *walk, const char *expected)
{
    return error_set(walk->err, ERROR_INVALID, "invalid JSON at byte %td: expected %s%s",
                     walk->at - walk->text, expected,
                     walk->at == walk->end ? ", but the body ends" : "");
}

bool json_fail_depth(ptrdiff_t depth, ptrdiff_t offset, int max_depth, struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "the JSON is nested %td deep at byte %td, but --max-json-depth is %d", depth,
                     offset, max_depth);
}

static bool check_depth(const struct json_walk *walk, const char *at, ptrdiff_t depth)
{
    int max_depth = walk->limits->max_depth;
    return depth <= max_depth || json_fail_depth(depth, at - walk->text, max_depth, walk->err);
}

const char *json_take_word(const char *at, const char *end, const char *word)
{
    size_t length = strlen(word);
    return at && (size_t)(end - at) >= length && memcmp(at, word, length) == 0
               ? json_skip_space(at + length, end)
               : NULL;
}

const char *json_find_start(const char *text, const char *end, struct error *err)
{
    if (json_take_word(text, end, "\xff\xfe") || json_take_word(text, end, "\xfe\xff")) {
        error_record(err, ERROR_INVALID, "the JSON is in UTF-16: send it as UTF-8");
        return NULL;
    }
    const char *after_mark = json_take_word(text, end, "\xef\xbb\xbf");
    return after_mark ? after_mark : json_skip_space(text, end);
}

const char *json_skip_string(const char *at, const char *end)
{
    while ((at = memchr(at + 1, '"', (size_t)(end - at - 1)))) {
        const char *escapes = at;
        while (escapes[-1] == '\\') /* the opening quote stops this */
            escapes--;
        if ((at - escapes) % 2 == 0)
            return at + 1;
    }
    return NULL;
}

bool json_walk_string(struct json_walk *walk)
{
    const char *begin = walk->at;
    const char *after = json_walk_sees(walk, '"') ? json_skip_string(begin, walk->end) : NULL;
    if (!after)
        return json_walk_fail(walk, "a string in double quotes");
    walk->key = begin + 1;
    walk->key_size = (size_t)(after - begin) - 2;
    if (!memchr(walk->key, '\\', walk->key_size))
        return json_walk_go(walk, after);

    if (walk->key_size > MAX_ESCAPED_BYTES)
        return error_set(walk->err, ERROR_TOO_LARGE, "the name at byte %td has more than %d bytes",
                         begin - walk->text, MAX_ESCAPED_BYTES);
    char *key = buffer_reserve(&walk->unescaped, walk->key_size), *key_end = key;
    if (!key)
        return error_no_memory(walk->err);
    if (json_string_unescape(&key_end, walk->key, after - 1) != after - 1)
        return json_walk_fail(walk, "a string of valid UTF-8 and escapes");
    walk->key = key;
    walk->key_size = (size_t)(key_end - key);
    return json_walk_go(walk, after);
}

bool json_walk_key_is(const struct json_walk *walk, const char *name)
{
    return strlen(name) == walk->key_size && memcmp(name, walk->key, walk->key_size) == 0;
}

static bool read_key(struct json_walk *walk)
{
    return json_walk_string(walk) && (take(walk, ':') || json_walk_fail(walk, "':'"));
}

static bool visit_values(struct json_walk *walk, bool has_keys, json_visitor *visit, void *context)
{
    const char *start = walk->at;
    char closer = has_keys ? '}' : ']';
    if (!take(walk, has_keys ? '{' : '['))
        return json_walk_fail(walk, has_keys ? "an object" : "an array");
    if (!check_depth(walk, start, ++walk->depth))
        return false;
    if (!json_walk_sees(walk, closer)) {
        do {
            if ((has_keys && !read_key(walk)) || !visit(walk, context))
                return false;
        } while (take(walk, ','));
    }
    walk->depth--;
    return take(walk, closer) || json_walk_fail(walk, has_keys ? "',' or '}'" : "',' or ']'");
}

bool json_walk_members(struct json_walk *walk, json_visitor *visit, void *context)
{
    return visit_values(walk, true, visit, context);
}

bool json_walk_items(struct json_walk *walk, json_visitor *visit, void *context)
{
    return visit_values(walk, false, visit, context);
}

/* Skips the blocks of numbers and brackets within which the value goes on. Once it has ended, no
 * bracket opens before the next key. Compilers vectorise the counting. */
static const char *skip_plain_blocks(const struct json_walk *walk, const char *at, size_t block,
                                     ptrdiff_t *depth, size_t *commas)
{
    for (; (size_t)(walk->end - at) >= block; at += block) {
        uint8_t opened = 0, closed = 0, separators = 0, others = 0;
        for (size_t i = 0; i < block; i++) {
            opened += at[i] == '[';
            closed += at[i] == ']';
            separators += at[i] == ',';
            others += (at[i] == '"') | (at[i] == '{') | (at[i] == '}');
        }
        if (others || *depth + opened - closed <= walk->depth ||
            *depth + opened > walk->limits->max_depth)
            break;
        *depth += opened - closed;
        *commas += separators;
    }
    return at;
}

static bool skip_container(struct json_walk *walk, size_t *commas)
{
    enum { BLOCK = 128 };
    ptrdiff_t depth = walk->depth;
    for (const char *at = walk->at; at && at < walk->end;) {
        for (const char *stop = at + MIN(walk->end - at, BLOCK); at && at < stop;) {
            if (*at == '"') {
                at = json_skip_string(at, walk->end);
                continue;
            }
            *commas += *at == ',';
            depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
            if (!check_depth(walk, at++, depth))
                return false;
            if (depth == walk->depth)
                return json_walk_go(walk, at);
        }
        if (at)
            at = skip_plain_blocks(walk, at, BLOCK, &depth, commas);
    }
    return error_set(walk->err, ERROR_INVALID,
                     "invalid JSON: the value that starts at byte %td does not end",
                     walk->at - walk->text);
}

bool json_walk_skip(struct json_walk *walk, size_t *commas)
{
    *commas = 0;
    if (json_walk_sees(walk, '[') || json_walk_sees(walk, '{'))
        return skip_container(walk, commas);
    const char *at = walk->at;
    if (json_walk_sees(walk, '"'))
        at = json_skip_string(at, walk->end);
    else
        while (at < walk->end && !strchr(",]}\" \t\r\n", *at))
            at++;
    return (at != walk->at && json_walk_go(walk, at)) || json_walk_fail(walk, "a value");
}
