#include "engine/import/onnx/location.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_plainly_relative(const char *path)
{
    for (const char *at = path; (at = strstr(at, "..")); at++)
        if ((at == path || at[-1] == '/') && (at[2] == '/' || !at[2]))
            return false;
    return *path && *path != '/';
}

static bool is_within(const char *real_path, const char *folder)
{
    char real_folder[PATH_MAX];
    if (!folder || !realpath(folder, real_folder))
        return false;
    size_t length = real_folder[1] ? strlen(real_folder) : 0;
    return strncmp(real_path, real_folder, length) == 0 &&
           (real_path[length] == '/' || !real_path[length]);
}

bool onnx_locate(const struct import_origin *origin, const char *location, char real_path[PATH_MAX],
                 struct error *err)
{
    if (!is_plainly_relative(location))
        return error_set(err, ERROR_INVALID, "the path must be relative, and without \"..\"");
    if (!origin)
        return error_set(err, ERROR_INVALID, "the model did not come from a folder");
    char model_path[PATH_MAX], path[PATH_MAX];
    snprintf(model_path, sizeof model_path, "%s", origin->path);
    const char *folder = dirname(model_path);
    if ((size_t)snprintf(path, sizeof path, "%s/%s", folder, location) >= sizeof path)
        return error_set(err, ERROR_INVALID, "the path is too long");
    if (origin->before_read && !origin->before_read(origin->context, path, err))
        return false;
    if (!realpath(path, real_path))
        return error_set(err, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_IO, "cannot open: %m");
    return is_within(real_path, folder) || is_within(real_path, origin->root) ||
           (realpath(origin->path, path) && is_within(real_path, dirname(path))) ||
           error_set(err, ERROR_INVALID,
                     "a link leads out of the %s; put the file itself beside the model",
                     origin->root ? "repository" : "model's folder");
}
