/* daemon/util/text_file.h: a small text file as people save it. */
#pragma once
#include "base/error.h"
#include "base/region.h"

/* Gives the text with "\n" for every line end, without a byte-order mark, and UTF-16 or UTF-32 as
 * UTF-8. Other bytes stay as they are. Messages begin with the path. */
char *text_file_read(const char *path, struct region *memory, struct error *err);
