/* daemon/util/json_file.h: a JSON file that a person wrote, whose faults are reported with their
 * line. */
#pragma once
#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "base/region.h"
#include "daemon/util/spelling.h"

/* Start from {0}. */
struct json_file {
    const char *path;
    const char *text;
    json_t *root;
    struct region memory;
};

/* A value, and where it stands. */
struct json_spot {
    const struct json_file *file;
    json_t *value;     /* NULL past the last item */
    const char *key;   /* NULL unless it is an object's member */
    size_t index;      /* among its siblings */
    const char *start; /* in the text: of its key, if it has one */
};

/* Borrows the path. */
bool json_file_read(struct json_file *file, const char *path, struct error *err);
void json_file_clear(struct json_file *file);

/* It has no value if no file was read. */
struct json_spot json_file_root(const struct json_file *file);
struct json_spot json_spot_first(struct json_spot parent);
struct json_spot json_spot_next(struct json_spot parent, struct json_spot item);
/* Visits an array's items or an object's members, in the file's order. */
#define JSON_FOR_EACH(item, parent)                                     \
    for (struct json_spot item = json_spot_first(parent); (item).value; \
         (item) = json_spot_next(parent, item))

/* The file's text from the value on. */
const char *json_spot_text(struct json_spot spot);
/* Puts "path:line: key: " before the message. Yields false. */
bool json_spot_blame(struct json_spot spot, struct error *err);
/* Fails with "path:line: key: expected WHAT, not VALUE". */
bool json_spot_expect(struct json_spot spot, const char *what, struct error *err);
/* Fails with "unknown KIND", and the word that was probably meant, or else all of them. */
bool json_spot_refuse_word(struct json_spot spot, const struct known_words *words, const char *kind,
                           struct error *err);

/* "" for anything but a string. */
const char *json_spot_string(struct json_spot spot);
/* Scripts and templates write 8 as 8.0. Returns -1 for anything but a whole number from 0 up. */
int64_t json_spot_whole_number(struct json_spot spot);
/* A whole number from 1 to `highest`. */
bool json_spot_read_count(struct json_spot spot, int highest, int *count, struct error *err);
