#include "protocol/envelope.h"

#include <stdio.h>
#include <string.h>

#include "protocol/json_parse.h"
#include "protocol/json_walk.h"
#include "protocol/strings_json.h"

enum {
    TREE_BYTES_PER_BYTE = 100, /* jansson's worst case, empty objects, with our copy and cuts */
    INPUT_DEPTH = 3,           /* within the root, its `inputs`, and one of those */
};

/* In the kept text, a cut value is replaced by its index, padded to a fixed width. */
#define PLACEHOLDER_FORMAT "%-7zu"
enum { PLACEHOLDER_BYTES = 7 };

struct cut {
    struct text_span value;
    size_t kept_end; /* the offset after its placeholder */
};

static const struct cut *cuts_of(const struct envelope *envelope)
{
    return (const struct cut *)envelope->cuts.data;
}

static size_t count_cuts(const struct envelope *envelope)
{
    return envelope->cuts.size / sizeof(struct cut);
}

/* These find the end of something without judging it, and return `end` if it has none. */

static const char *skip_string(const char *at, const char *end)
{
    const char *after = json_skip_string(at, end);
    return after ? after : end;
}

/* Skips the blocks within which the array surely goes on. Compilers vectorise the counting. */
static const char *skip_plain_blocks(const char *at, const char *end, size_t *depth, size_t block)
{
    for (; (size_t)(end - at) >= block; at += block) {
        uint8_t opened = 0, closed = 0, others = 0;
        for (size_t i = 0; i < block; i++) {
            opened += at[i] == '[';
            closed += at[i] == ']';
            others += (at[i] == '"') | (at[i] == '{') | (at[i] == '}');
        }
        if (others || closed >= *depth)
            break;
        *depth += (size_t)opened - closed;
    }
    return at;
}

static const char *skip_array(const char *at, const char *end)
{
    enum { BLOCK = 128 };
    size_t depth = 1;
    for (at++; at < end;) {
        at = skip_plain_blocks(at, end, &depth, BLOCK);
        for (const char *stop = at + MIN(end - at, BLOCK); at < stop;) {
            if (*at == '"') {
                at = skip_string(at, end);
                continue;
            }
            const char *after = *at == '{' ? strings_json_skip_b64(at, end, NULL) : NULL;
            if (after) {
                at = after;
                continue;
            }
            if (*at == '}')
                return end; /* no tensor holds another object, so a bracket is missing */
            depth += (size_t)(*at == '[') - (*at == ']');
            at++;
            if (depth == 0)
                return at;
        }
    }
    return end;
}

static const char *skip_data(const char *at, const char *end)
{
    if (*at == '[')
        return skip_array(at, end);
    if (*at == '"')
        return skip_string(at, end);
    while (at < end && !strchr(",]} \t\r\n", *at))
        at++;
    return at;
}

/* Whether a string, given with its quotes, spells a plain word, perhaps by escapes. */
static bool spells(struct text_span string, const char *word)
{
    const char *at = string.begin + 1;
    for (; *word && at < string.end; word++) {
        char escape[8];
        if (*at == *word)
            at++;
        else if (*at == '\\' && string.end - at > 6 &&
                 snprintf(escape, sizeof escape, "\\u%04x", (uint8_t)*word) &&
                 strncasecmp(at, escape, 6) == 0)
            at += 6;
        else
            return false;
    }
    return !*word && at + 1 == string.end;
}

static bool charge(struct envelope *envelope, size_t kept_bytes, struct error *err)
{
    size_t size_bytes = kept_bytes * TREE_BYTES_PER_BYTE;
    if (!budget_charge(envelope->budget, size_bytes, err)) {
        error_prefix(err, "parsing the request's JSON");
        return false;
    }
    envelope->charged_bytes += size_bytes;
    return true;
}

struct walk {
    struct envelope *envelope;
    const char *text, *end;
    const char *uncopied; /* where the text goes on after the last cut */
    struct buffer *kept;
    struct error *err;
};

static bool check_size(const struct walk *w, const char *at)
{
    if (w->kept->size + (size_t)(at - w->uncopied) <= ENVELOPE_MAX_BYTES)
        return true;
    return error_set(w->err, ERROR_TOO_LARGE,
                     "apart from the \"data\" of its \"inputs\", the request's JSON is larger than "
                     "%d bytes",
                     ENVELOPE_MAX_BYTES);
}

static bool keep_up_to(struct walk *w, const char *at)
{
    size_t size = (size_t)(at - w->uncopied);
    if (!check_size(w, at) || !charge(w->envelope, size, w->err))
        return false;
    buffer_append(w->kept, w->uncopied, size);
    return true;
}

/* Cuts out the value that starts at `at`, and returns where the walk goes on. */
static const char *cut_data(struct walk *w, const char *at)
{
    /* What is no tensor at all stays for jansson to judge. */
    if (at == w->end || strchr("{}],n", *at))
        return at;
    struct cut cut = {.value = {at, skip_data(at, w->end)}};
    if (cut.value.end == w->end) {
        error_record(
            w->err, ERROR_INVALID,
            "invalid JSON: the \"data\" that starts at byte %td does not end as an array of values",
            at - w->text);
        return NULL;
    }
    if (!keep_up_to(w, at))
        return NULL;
    buffer_printf(w->kept, PLACEHOLDER_FORMAT, count_cuts(w->envelope));
    cut.kept_end = w->kept->size;
    buffer_append(&w->envelope->cuts, &cut, sizeof cut);
    return w->uncopied = cut.value.end;
}

/* Checked here, since binary bytes would send the walk astray and give a puzzling error. */
static bool check_nothing_follows(const struct walk *w, const char *at)
{
    if (json_skip_space(at, w->end) == w->end)
        return true;
    return error_set(w->err, ERROR_INVALID,
                     "invalid JSON: it ends at byte %td, but %td more bytes follow; binary tensors "
                     "need the header Inference-Header-Content-Length, with the JSON's length",
                     at - w->text, w->end - at);
}

/* Follows only strings and brackets. If the JSON is invalid, jansson will say so. */
static bool cut_tensors(struct walk *w, const struct infer_limits *limits)
{
    struct text_span string = {w->uncopied, w->uncopied}; /* the last: before a colon, the key */
    bool in_inputs = false;
    int depth = 0;
    for (const char *at = w->uncopied; at < w->end;) {
        if (!check_size(w, at))
            return false;
        if (*at == '"') {
            string = (struct text_span){at, skip_string(at, w->end)};
            at = string.end;
            continue;
        }
        char c = *at++;
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (depth > limits->max_depth)
            return json_fail_depth(depth, at - 1 - w->text, limits->max_depth, w->err);
        if (c == '}' && depth == 0 && !check_nothing_follows(w, at))
            return false;
        if (c == ':' && depth == 1)
            in_inputs = spells(string, "inputs");
        if (c == ':' && depth == INPUT_DEPTH && in_inputs && spells(string, "data")) {
            at = cut_data(w, json_skip_space(at, w->end));
            if (!at)
                return false;
        }
    }
    return keep_up_to(w, w->end);
}

/* Where in the request's text an offset of the kept text lies. */
static const char *original_place(const struct envelope *envelope, const char *start, size_t offset)
{
    for (size_t i = count_cuts(envelope); i-- > 0;) {
        const struct cut *cut = &cuts_of(envelope)[i];
        if (offset >= cut->kept_end)
            return cut->value.end + (offset - cut->kept_end);
        if (offset > cut->kept_end - PLACEHOLDER_BYTES)
            return cut->value.begin;
    }
    return start + offset;
}

bool envelope_parse(struct envelope *envelope, const char *text, size_t size,
                    const struct infer_limits *limits, struct error *err)
{
    const char *start = json_find_start(text, text + size, err);
    if (!start)
        return false;
    if (start == text + size || (*start != '{' && *start != '['))
        return error_set(err, ERROR_INVALID,
                         "the body is not JSON, or not an object: expected {\"inputs\": [...]}");

    envelope->budget = limits->budget;
    SCOPED(buffer) kept = {0};
    struct walk walk = {envelope, text, text + size, start, &kept, err};
    if (!cut_tensors(&walk, limits))
        return false;
    if (kept.failed || envelope->cuts.failed)
        return error_no_memory(err);

    /* As reals, integers of any size parse, so an unknown parameter cannot spoil a request. */
    json_error_t fault;
    envelope->root =
        json_parse(kept.data, kept.size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &fault);
    if (!envelope->root && json_parse_lacked_memory(&fault))
        return error_no_memory(err);
    if (!envelope->root)
        return error_set(err, ERROR_INVALID, "invalid JSON at byte %td: %s",
                         original_place(envelope, start, (size_t)fault.position) - text,
                         json_error_code(&fault) == json_error_null_character
                             ? "a string may not hold \\u0000"
                             : fault.text);
    if (!json_is_object(envelope->root))
        return error_set(err, ERROR_INVALID, "the request must be a JSON object with \"inputs\"");
    return true;
}

void envelope_clear(struct envelope *envelope)
{
    json_decref(envelope->root);
    buffer_clear(&envelope->cuts);
    budget_refund(envelope->budget, envelope->charged_bytes);
    *envelope = (struct envelope){0};
}

struct text_span envelope_data(const struct envelope *envelope, const json_t *data)
{
    if (!json_is_real(data))
        return (struct text_span){0};
    return cuts_of(envelope)[(size_t)json_real_value(data)].value;
}
