/* protocol/json_string.h: any bytes as a JSON string. */
#pragma once
#include "base/buffer.h"

enum { JSON_STRING_MAX_GROWTH = 6 }; /* bytes written for one byte of text */

/* Appends the text in quotes. A byte that is not part of valid UTF-8 becomes U+FFFD. */
void json_string_print(struct buffer *out, const char *text);
void json_string_print_bytes(struct buffer *out, const char *text, size_t size);
