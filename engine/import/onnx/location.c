#include "engine/import/onnx/location.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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

/* A Hugging Face cache keeps a file as CACHE/models--NAME/blobs/HASH or, if it shares it between
 * models, as CACHE/blobs/XX/HASH. Returns the length of CACHE, or 0 for any other path. */
static size_t cache_length(const char *real_path)
{
    static const char *const layouts[] = {"/models--*/blobs/*", "/blobs/[0-9a-f][0-9a-f]/*"};
    for (const char *at = real_path; (at = strchr(at + 1, '/'));)
        for (size_t i = 0; i < COUNT_OF(layouts); i++)
            if (fnmatch(layouts[i], at, FNM_PATHNAME) == 0)
                return (size_t)(at - real_path);
    return 0;
}

/* Whether the file lies where the model's own file really does. */
static bool is_stored_with(const char *real_path, const char *model_path)
{
    char real_model[PATH_MAX];
    if (!realpath(model_path, real_model))
        return false;
    size_t length = cache_length(real_model);
    return (length && cache_length(real_path) == length &&
            memcmp(real_path, real_model, length) == 0) ||
           is_within(real_path, dirname(real_model));
}

/* We don't look beside a link's target: the weights there may be another version's. */
static bool explain_absence(const char *model_path, struct error *err)
{
    struct stat status;
    bool is_link = lstat(model_path, &status) == 0 && S_ISLNK(status.st_mode);
    return error_set(err, ERROR_NOT_FOUND, "cannot open: %s; %s", strerror(ENOENT),
                     is_link ? "the model is a link, so link this file beside it too"
                             : "put it beside the model");
}

bool onnx_check_link(const struct import_origin *origin, const char *folder, const char *real_path,
                     struct error *err)
{
    return is_within(real_path, folder) || is_within(real_path, origin->root) ||
           is_stored_with(real_path, origin->path) ||
           error_set(err, ERROR_INVALID,
                     "a link leads out of the %s; put the file itself beside the model",
                     origin->root ? "repository" : "model's folder");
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
        return errno == ENOENT ? explain_absence(origin->path, err)
                               : error_set(err, ERROR_IO, "cannot open: %m");
    return onnx_check_link(origin, folder, real_path, err);
}
