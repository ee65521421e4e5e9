/* daemon/util/text_file.h: a small text file as people save it. */
#pragma once
#include "base/error.h"
#include "base/region.h"

/* Gives the text with "\n" for every line end, without a byte-order mark, and UTF-16 or UTF-32 as
 * UTF-8. Other bytes stay as they are. Messages begin with the path. */
char *text_file_read(const char *path, struct region *memory, struct error *err);
/* The same with a limit other than 1 MiB. */
char *text_file_read_up_to(const char *path, size_t max_bytes, struct region *memory,
                           struct error *err);
/* The same from a file's bytes, which a NUL follows. It may work in place. */
char *text_file_decode(char *text, size_t size, struct region *memory, struct error *err);
