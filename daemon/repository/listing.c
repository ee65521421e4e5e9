#include "daemon/repository/listing.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/repository/catalog.h"
#include "daemon/util/log.h"

static bool list_loose_file(const char *path, struct region *memory, struct text_list *names,
                            struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return path_refuse(path, errno, err);
    if (S_ISDIR(status.st_mode))
        return error_set(err, ERROR_INVALID, "%s is a folder; give it to --model-repository", path);
    return text_list_append(names, catalog_name_loose_file(path).text, memory, err);
}

/* Stops once there are `most` names. */
static bool list_repository(const struct settings *settings, const char *repository, size_t most,
                            struct region *memory, struct text_list *names,
                            struct footprint *folders, struct error *err)
{
    if (folders)
        footprint_add(folders, repository);
    DIR *listing = opendir(repository);
    if (!listing && errno == ENOMEM)
        return error_no_memory(err);
    if (!listing)
        return error_set(err, ERROR_IO, "model repository %s: %s", repository, strerror(errno));
    bool ok = true;
    for (const struct dirent *item; ok && names->count < most && (item = readdir(listing));) {
        char path[PATH_MAX];
        path_format(path, "%s/%s", repository, item->d_name);
        if (folders && item->d_name[0] != '.' && access(path, F_OK) != 0)
            footprint_add(folders, path); /* a link whose target may yet come */
        struct name name = path_last_part(item->d_name);
        if (strchr(name.text, '.') && path_is_file(path))
            path_drop_suffix(&name);
        int fault;
        bool is_model = catalog_probe(settings, repository, name.text, folders, &fault);
        /* A shortage would hide good models. A fault of the folder's own hides only itself. */
        if (fault == ENOMEM || fault == EMFILE || fault == ENFILE)
            ok = path_refuse(path, fault, err);
        else if (is_model)
            ok = text_list_append(names, name.text, memory, err);
    }
    closedir(listing);
    return ok;
}

static bool list_loose(const struct settings *settings, struct region *memory,
                       struct text_list *names, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; i < settings->model_files.count; i++)
        ok &= list_loose_file(settings->model_files.items[i], memory, names, err);
    return ok;
}

bool listing_all(const struct settings *settings, struct region *memory, struct text_list *names,
                 struct footprint *folders, struct error *err)
{
    bool ok = list_loose(settings, memory, names, err);
    for (size_t i = 0; i < settings->repositories.count; i++) {
        const char *repository = settings->repositories.items[i];
        if (!list_repository(settings, repository, SIZE_MAX, memory, names, folders, err))
            ok = settings_blame(settings, "model-repository", i, err);
    }
    text_list_sort_unique(names);
    return ok;
}

bool listing_first(const struct settings *settings, struct region *memory, struct text_list *names,
                   struct error *err)
{
    struct text_list all = {0};
    if (!settings_check_models_given(settings, err) ||
        !listing_all(settings, memory, &all, NULL, err) ||
        !list_loose(settings, memory, names, err))
        return false;
    if (all.count == 0 && settings->control_mode == CONTROL_NONE &&
        settings->exits_on_error != CHOICE_NO)
        return error_set(err, ERROR_NOT_FOUND,
                         "no model in %s: expected <name>.onnx, <name>.tflite, or model.onnx or "
                         "model.tflite in <name>/<version>/",
                         settings->repositories.items[0]);

    bool wants_all = settings->control_mode != CONTROL_EXPLICIT;
    for (size_t i = 0; i < settings->models_to_load.count; i++) {
        const char *name = settings->models_to_load.items[i];
        SCOPED(catalog_model) found = {0};
        if (strcmp(name, "*") == 0)
            wants_all = true;
        else if (catalog_find(settings, name, &found, err) &&
                 text_list_append(names, name, memory, err))
            continue;
        else if (settings->exits_on_error == CHOICE_NO)
            log_error("%s", err->message);
        else
            return settings_blame(settings, "load-model", i, err);
    }
    if (wants_all)
        *names = all;
    text_list_sort_unique(names);
    return true;
}

bool listing_was_deleted(const struct settings *settings, const char *repository, const char *name)
{
    for (size_t i = 0; i < settings->repositories.count; i++) {
        if (strcmp(settings->repositories.items[i], repository) != 0)
            continue;
        SCOPED(region) memory = {0};
        struct text_list names = {0};
        struct error ignored;
        return !catalog_has_trace(repository, name) &&
               list_repository(settings, repository, 1, &memory, &names, NULL, &ignored) &&
               names.count > 0;
    }
    return true; /* the whole repository was taken out of the settings */
}
