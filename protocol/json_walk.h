/* protocol/json_walk.h: stepping through a JSON text that is too large to be made a tree. */
#pragma once
#include "protocol/infer_json.h"

struct json_walk {
    const char *text, *end;
    const char *at; /* never on white space */
    int depth;
    const struct infer_limits *limits;
    const char *key; /* the last that was read, without escapes; no NUL ends it */
    size_t key_size;
    struct buffer unescaped; /* holds that, if it had any */
    struct error *err;
};

void json_walk_clear(struct json_walk *walk);

/* Goes on at `at`, or fails if that is NULL. */
bool json_walk_go(struct json_walk *walk, const char *at);
bool json_walk_sees(const struct json_walk *walk, char c);
/* Says what should stand at the walk's place. Returns false. */
bool json_walk_fail(const struct json_walk *walk, const char *expected);

/* Enters the object or array, and calls `visit` at each value, which it must step over. An object's
 * key has been read by then. */
typedef bool json_visitor(struct json_walk *walk, void *context);
bool json_walk_members(struct json_walk *walk, json_visitor *visit, void *context);
bool json_walk_items(struct json_walk *walk, json_visitor *visit, void *context);

/* Reads a string as the key. */
bool json_walk_string(struct json_walk *walk);
bool json_walk_key_is(const struct json_walk *walk, const char *name);

/* Steps over a member's value, following only its strings and brackets, and counts its commas. */
bool json_walk_skip(struct json_walk *walk, size_t *commas);

/* These need no walk. */

static inline const char *json_skip_space(const char *at, const char *end)
{
    while (at < end && *at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

/* Where the next token starts if `word` stands at `at`, which may be NULL; else NULL. */
const char *json_take_word(const char *at, const char *end, const char *word);
/* Where the first token of a body starts, after any byte order mark. Refuses UTF-16. */
const char *json_find_start(const char *text, const char *end, struct error *err);
/* Where the string that starts at `at` ends, or NULL if it does not. */
const char *json_skip_string(const char *at, const char *end);
/* Says that the nesting at that byte is beyond the limit. Returns false. */
bool json_fail_depth(ptrdiff_t depth, ptrdiff_t offset, int max_depth, struct error *err);
