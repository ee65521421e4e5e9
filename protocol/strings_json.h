/* protocol/strings_json.h: the elements of a BYTES tensor as JSON. One is a string, or for bytes
 * that are no text {"b64":"..."}, as TensorFlow Serving has it. */
#pragma once
#include "protocol/byte_strings.h"

/* Passes over {"b64":"..."}, as a number_scanner that stores nothing. */
const char *strings_json_skip_b64(const char *at, const char *end, void *element);
/* The same for either kind of element. */
const char *strings_json_skip(const char *at, const char *end, void *element);

/* Writes the raw form of the elements from `at` to `after`, which those two have passed. It takes
 * at most the text's length, and 2 bytes for each plain string. Returns its end, or NULL. */
char *strings_json_decode(char *out, const char *at, const char *after, struct error *err);

/* Appends a flat array of the texts in a raw form. */
void strings_json_print(struct buffer *out, struct byte_string raw);
size_t strings_json_max_length(struct byte_string raw);
