/* daemon/image/signature.h: what kind of file some bytes are, by how they begin. */
#pragma once
#include "daemon/image/image.h"

/* For a file that we don't read, the error says what it seems to be. */
bool signature_find_format(const uint8_t *bytes, size_t size_bytes, enum image_encoding *format,
                           struct error *err);
