/* daemon/vision/zip.h: reads one small member of the ZIP archive at the end of a file. */
#pragma once
#include <stdint.h>

#include "base/error.h"
#include "base/region.h"

/* Gives the member's bytes with a NUL after them. Anything may come before the archive. */
bool zip_extract(const uint8_t *file, size_t file_bytes, const char *name, size_t max_bytes,
                 struct region *memory, char **bytes, size_t *size_bytes, struct error *err);
