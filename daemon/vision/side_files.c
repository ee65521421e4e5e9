#include "daemon/vision/side_files.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/import/onnx/location.h"

/* With its slash. */
static size_t folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

/* A link that leads nowhere counts, so that reading it tells what is wrong. */
static bool look(const struct side_files *files, const char *start, size_t length, const char *end,
                 char *path)
{
    if (snprintf(path, PATH_MAX, "%.*s%s", (int)length, start, end) >= PATH_MAX)
        return false;
    if (files->watch)
        files->watch(files->context, path);
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool is_in_version_folder(const struct side_files *files)
{
    return folder_length(files->settings_path) < folder_length(files->model_path);
}

static bool look_in_folders(const struct side_files *files, const char *name, char *path)
{
    return look(files, files->model_path, folder_length(files->model_path), name, path) ||
           (is_in_version_folder(files) &&
            look(files, files->settings_path, folder_length(files->settings_path), name, path));
}

bool side_files_find_labels(const struct side_files *files, char path[PATH_MAX])
{
    const char *model = files->model_path, *name = model + folder_length(model);
    const char *dot = strrchr(name, '.'), *stem_end = dot ? dot : name + strlen(name);
    bool is_versioned = is_in_version_folder(files);
    if (!is_versioned && look(files, model, (size_t)(stem_end - model), ".labels.txt", path))
        return true;
    bool owns_folder = is_versioned || strncmp(name, "model.", strlen("model.")) == 0;
    return owns_folder && look_in_folders(files, "labels.txt", path);
}

bool side_files_find(const struct side_files *files, const char *name, char path[PATH_MAX])
{
    static const char exports[] = "onnx/";
    if (look_in_folders(files, name, path))
        return true;
    const char *model = files->model_path;
    size_t length = folder_length(model);
    if (length < strlen(exports))
        return false;
    size_t above = length - strlen(exports);
    return (above == 0 || model[above - 1] == '/') &&
           strncmp(model + above, exports, strlen(exports)) == 0 &&
           look(files, model, above, name, path);
}

bool side_files_check_link(const struct side_files *files, const char *path, struct error *err)
{
    char real_path[PATH_MAX], copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    struct import_origin origin = {.path = files->model_path, .root = files->repository};
    return realpath(path, real_path) ? onnx_check_link(&origin, dirname(copy), real_path, err)
                                     : error_set(err, ERROR_INVALID, "cannot open: %m");
}
