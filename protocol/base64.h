/* protocol/base64.h: base64 as it stands inside a JSON string. */
#pragma once
#include <stdint.h>

#include "base/error.h"

/* Decodes the text between a string's quotes to `out`, which has room for three quarters of it, and
 * returns where the bytes end, or NULL. It takes both alphabets of RFC 4648, with or without
 * padding and line breaks, and the escapes that JSON writers put in, like \/ and \u003d. */
uint8_t *base64_decode_json(uint8_t *out, const char *at, const char *end, struct error *err);
