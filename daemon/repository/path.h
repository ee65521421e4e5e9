/* daemon/repository/path.h: making paths, and asking what is there. */
#pragma once
#include <limits.h>

#include "base/error.h"

/* Fills a path of PATH_MAX bytes. One that does not fit becomes empty, and so names nothing. */
PRINTF_LIKE(2) void path_format(char *path, const char *format, ...);

bool path_is_folder(const char *path);
/* A link that leads nowhere counts, so that loading it tells what is wrong. */
bool path_is_file(const char *path);
/* False where a fault keeps us from looking, which must not pass for a deletion. */
bool path_is_absent(const char *path);
/* A file, or what may be one. */
bool path_may_be_file(const char *path);
/* Says that `what` could not be read, for the errno `fault`. Yields false. */
bool path_refuse(const char *what, int fault, struct error *err);

struct name {
    char text[NAME_MAX + 1];
};

struct name path_last_part(const char *path);
void path_drop_suffix(struct name *name);
