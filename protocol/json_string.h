/* protocol/json_string.h: any bytes as a JSON string, and back. */
#pragma once
#include "base/buffer.h"

enum { JSON_STRING_MAX_GROWTH = 6 }; /* bytes written for one byte of text */

/* Appends the text in quotes. A byte that is not part of valid UTF-8 becomes U+FFFD. */
void json_string_print(struct buffer *out, const char *text);
void json_string_print_bytes(struct buffer *out, const char *text, size_t size);

/* Writes what the text between a string's quotes stands for, which is never longer, and advances
 * `out`. Returns `end`, or else where the text is not valid. */
const char *json_string_unescape(char **out, const char *at, const char *end);
