#include "daemon/repository/path.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

void path_format(char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(path, PATH_MAX, format, arguments) >= PATH_MAX)
        path[0] = '\0';
    va_end(arguments);
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_is_file(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && (S_ISREG(status.st_mode) || !path_is_folder(path));
}

bool path_is_absent(const char *path)
{
    struct stat status;
    return lstat(path, &status) != 0 &&
           (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG);
}

bool path_may_be_file(const char *path)
{
    return !path_is_absent(path) && !path_is_folder(path);
}

struct name path_last_part(const char *path)
{
    struct name name;
    const char *slash = strrchr(path, '/');
    snprintf(name.text, sizeof name.text, "%.*s", NAME_MAX, slash ? slash + 1 : path);
    return name;
}

void path_drop_suffix(struct name *name)
{
    char *dot = strrchr(name->text, '.');
    if (dot && dot != name->text)
        *dot = '\0';
}

bool path_refuse(const char *what, int fault, struct error *err)
{
    return fault == ENOMEM ? error_no_memory(err)
                           : error_set(err, ERROR_IO, "%s: %s", what, strerror(fault));
}
