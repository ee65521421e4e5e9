/* protocol/key_text.h: the text of a file of API keys, which the daemon and inferctl both read. A
 * line has a key, then "manage" if it may load and unload; "#" at a word's start begins a comment.
 */
#pragma once
#include "base/error.h"

enum { KEY_LEAST_BYTES = 16, KEY_MOST_BYTES = 512 };

/* Start from {.rest, .size}. A NUL must follow the text, which is cut up in place. */
struct key_reader {
    char *rest;
    size_t size, line_number;
};

struct key_line {
    const char *key; /* NULL past the last */
    bool manages;
};

/* Messages never quote the text. */
bool key_reader_next(struct key_reader *reader, struct key_line *line, struct error *err);
