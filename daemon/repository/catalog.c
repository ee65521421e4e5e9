#include "daemon/repository/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const SUFFIXES[] = {".onnx", ".tflite"};

struct name {
    char text[NAME_MAX + 1];
};

/* Fills a path of PATH_MAX bytes. One that does not fit becomes empty, and so names nothing. */
PRINTF_LIKE(2) static void format_path(char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(path, PATH_MAX, format, arguments) >= PATH_MAX)
        path[0] = '\0';
    va_end(arguments);
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* A link that leads nowhere counts, so that loading it tells what is wrong. */
static bool is_file(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && (S_ISREG(status.st_mode) || !is_folder(path));
}

/* What a fault keeps us from looking at must not pass for deleted. */
static bool is_absent(const char *path)
{
    struct stat status;
    return lstat(path, &status) != 0 &&
           (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG);
}

/* A file, or what may be one. */
static bool may_be_file(const char *path)
{
    return !is_absent(path) && !is_folder(path);
}

static bool is_valid_name(const char *name)
{
    return name[0] && name[0] != '.' && !strchr(name, '/') && strlen(name) <= NAME_MAX;
}

/* Digits, the first of them not 0, as in Triton. */
static bool parse_version(const char *text, int64_t *version)
{
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits] || text[0] == '0')
        return false;
    *version = strtoll(text, NULL, 10);
    return true;
}

static struct name last_part(const char *path)
{
    struct name name;
    const char *slash = strrchr(path, '/');
    snprintf(name.text, sizeof name.text, "%.*s", NAME_MAX, slash ? slash + 1 : path);
    return name;
}

static void drop_suffix(struct name *name)
{
    char *dot = strrchr(name->text, '.');
    if (dot && dot != name->text)
        *dot = '\0';
}

/* The stem, or for model.* the name of its folder. */
static struct name name_of_loose_file(const char *path)
{
    struct name name = last_part(path);
    drop_suffix(&name);
    if (strcmp(name.text, "model") != 0)
        return name;

    char folder[PATH_MAX], real_folder[PATH_MAX];
    const char *slash = strrchr(path, '/');
    format_path(folder, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    return realpath(folder, real_folder) && real_folder[1] ? last_part(real_folder) : name;
}

static bool refuse_unread(const char *what, int fault, struct error *err)
{
    return fault == ENOMEM ? error_no_memory(err)
                           : error_set(err, ERROR_IO, "%s: %s", what, strerror(fault));
}

/* The files that claim one name. */
struct search {
    struct region *memory;
    struct footprint *folders; /* or NULL */
    struct buffer files;       /* of struct model_file */
    size_t count;
    const char *home;  /* the repository of the first */
    size_t n_homes;    /* loose files and folders that have any */
    const char *rival; /* the first file of the second of those */
    bool is_in_folder;
    const char *config_name; /* of --model-config-name, or NULL */
    const char *config_home; /* the first repository where the name has a config.pbtxt */
    int fault;               /* the errno of a folder of versions that could not be listed */
};

static void search_clear(struct search *search)
{
    buffer_clear(&search->files);
}

static void claim(struct search *search, const char *path, int64_t version)
{
    search->count++;
    if (!search->memory)
        return; /* it only counts */
    struct model_file file = {region_strdup(search->memory, path), version};
    buffer_append(&search->files, &file, sizeof file);
    search->files.failed |= !file.path;
    if (search->n_homes && !search->rival)
        search->rival = file.path;
}

/* Claims `stem` with each suffix under which it exists. */
static void claim_stem(struct search *search, const char *stem, int64_t version)
{
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++) {
        char path[PATH_MAX];
        format_path(path, "%s%s", stem, SUFFIXES[i]);
        /* A version that we cannot look into claims once, so that no lower one takes its place. */
        if (version > 1 && i == 0 ? may_be_file(path) : is_file(path))
            claim(search, path, version);
    }
}

/* Triton lets model.onnx be a folder, which holds a file of that name and its weights. */
static void claim_version(struct search *search, const char *stem, int64_t version)
{
    char path[PATH_MAX];
    format_path(path, "%s.onnx", stem);
    bool is_nested = is_folder(path);
    if (is_nested && search->folders)
        footprint_add(search->folders, path);
    format_path(path, "%s.onnx/model", stem);
    claim_stem(search, is_nested ? path : stem, version);
}

static DIR *open_folder(struct footprint *folders, const char *path)
{
    if (folders)
        footprint_add(folders, path);
    return opendir(path);
}

static void claim_versions(struct search *search, const char *folder)
{
    if (!is_folder(folder))
        return;
    DIR *listing = open_folder(search->folders, folder);
    if (!listing) {
        search->fault = errno == ENOENT ? search->fault : errno;
        return;
    }
    char path[PATH_MAX];
    size_t before = search->count;
    for (const struct dirent *item; (errno = 0, item = readdir(listing));) {
        int64_t version;
        if (!parse_version(item->d_name, &version))
            continue;
        format_path(path, "%s/%s", folder, item->d_name);
        if (search->folders)
            footprint_add(search->folders, path);
        format_path(path, "%s/%s/model", folder, item->d_name);
        claim_version(search, path, version);
    }
    int fault = errno;
    closedir(listing);
    format_path(path, "%s/model", folder);
    if (fault) { /* the highest may be among those that we missed */
        search->fault = fault;
        search->count = before;
        search->files.size = MIN(search->files.size, before * sizeof(struct model_file));
    } else if (search->count == before) {
        claim_stem(search, path, 1);
    }
}

static void locate_named_config(char *path, const char *folder, const char *config_name)
{
    format_path(path, "%s/configs/%s.pbtxt", folder, config_name);
}

/* Returns whether it is there. */
static bool locate_config(char *path, const char *folder, const char *config_name)
{
    if (config_name) {
        locate_named_config(path, folder, config_name);
        if (may_be_file(path))
            return true;
    }
    format_path(path, "%s/config.pbtxt", folder);
    return may_be_file(path);
}

static void claim_in_repository(struct search *search, const char *repository, const char *name)
{
    char stem[PATH_MAX];
    format_path(stem, "%s/%s", repository, name);
    if (!is_valid_name(name) || !stem[0])
        return;
    size_t before = search->count;
    claim_stem(search, stem, 1);
    size_t between = search->count;
    search->n_homes += between > before;
    claim_versions(search, stem);
    search->n_homes += search->count > between;
    if (before == 0 && search->count) {
        search->home = repository;
        search->is_in_folder = search->count > between;
    }
    char config[PATH_MAX];
    if (search->count == 0 && !search->config_home &&
        locate_config(config, stem, search->config_name) && is_file(config))
        search->config_home = repository;
}

static int compare_files(const void *a, const void *b)
{
    const struct model_file *first = a, *second = b;
    if (first->version == second->version)
        return strcmp(first->path, second->path);
    return first->version > second->version ? -1 : 1;
}

/* Two files for one version are a mistake that we must not settle by chance. */
static bool refuse_twins(const char *name, const char *one, const char *other, struct error *err)
{
    return error_set(err, ERROR_INVALID, "model '%s' is both %s and %s; rename one", name, one,
                     other);
}

static void locate_settings(char *path, const struct search *search, const char *name,
                            const char *file)
{
    if (search->home) {
        format_path(path, "%s/%s%sinferd.json", search->home, name,
                    search->is_in_folder ? "/" : ".");
        return;
    }
    struct name base = last_part(file);
    int folder_length = (int)(strlen(file) - strlen(base.text));
    drop_suffix(&base);
    format_path(path, "%.*s%s.inferd.json", folder_length, file, base.text);
    if (strcmp(base.text, "model") == 0 && !is_file(path)) /* as it would in a repository */
        format_path(path, "%.*sinferd.json", folder_length, file);
}

void catalog_model_clear(struct catalog_model *model)
{
    region_clear(&model->memory);
}

bool catalog_find_settings(const char *file, struct catalog_model *model, struct error *err)
{
    char path[PATH_MAX];
    locate_settings(path, &(struct search){0}, NULL, file);
    model->has_settings = is_file(path);
    model->settings_path = region_strdup(&model->memory, path);
    return model->settings_path || error_no_memory(err);
}

static bool list_version_folders(struct catalog_model *model, struct error *err)
{
    SCOPED(search) search = {.memory = &model->memory};
    DIR *listing = opendir(model->folder);
    if (!listing)
        return refuse_unread(model->folder, errno, err);
    for (const struct dirent *item; (errno = 0, item = readdir(listing));) {
        char path[PATH_MAX];
        int64_t version;
        format_path(path, "%s/%s", model->folder, item->d_name);
        if (parse_version(item->d_name, &version) && !is_file(path))
            claim(&search, path, version);
    }
    int fault = errno;
    closedir(listing);
    if (fault)
        return refuse_unread(model->folder, fault, err);
    model->version_folders = region_copy(&model->memory, search.files.data, search.files.size, 1);
    if (!model->version_folders || search.files.failed)
        return error_no_memory(err);
    model->n_version_folders = search.count;
    qsort(model->version_folders, search.count, sizeof(struct model_file), compare_files);
    return true;
}

static bool describe_folder(struct catalog_model *model, const struct search *search,
                            const char *name, struct error *err)
{
    char folder[PATH_MAX], path[PATH_MAX];
    format_path(folder, "%s/%s", search->home, name);
    model->has_config = locate_config(path, folder, search->config_name);
    model->folder = region_strdup(&model->memory, folder);
    model->config_path = region_strdup(&model->memory, path);
    if (search->config_name) {
        locate_named_config(path, folder, search->config_name);
        model->named_config_path = region_strdup(&model->memory, path);
    }
    if (!model->folder || !model->config_path || (search->config_name && !model->named_config_path))
        return error_no_memory(err);
    return list_version_folders(model, err);
}

bool catalog_choose_files(struct catalog_model *model, const char *filename, struct error *err)
{
    SCOPED(search) search = {.memory = &model->memory};
    const struct model_file own = {model->folder, 1};
    for (size_t i = 0; i < model->n_version_folders + (search.count == 0); i++) {
        const struct model_file *folder =
            i < model->n_version_folders ? &model->version_folders[i] : &own;
        char path[PATH_MAX];
        format_path(path, "%s%s%s", folder->path, filename[0] ? "/" : "", filename);
        if (filename[0] && is_folder(path)) /* Triton's place for a model with external weights */
            format_path(path, "%s/%s/model.onnx", folder->path, filename);
        if (!is_absent(path))
            claim(&search, path, folder->version);
    }
    struct model_file *files = region_copy(&model->memory, search.files.data, search.files.size, 1);
    if (!files || search.files.failed)
        return error_no_memory(err);
    model->files = files;
    model->n_files = search.count;
    return search.count > 0 || error_set(err, ERROR_NOT_FOUND, "no version's folder in %s has a %s",
                                         model->folder, filename);
}

bool catalog_find(const struct settings *settings, const char *name, struct catalog_model *model,
                  struct error *err)
{
    SCOPED(search) search = {.memory = &model->memory, .config_name = settings->model_config_name};
    for (size_t i = 0; i < settings->model_files.count; i++) {
        if (strcmp(name_of_loose_file(settings->model_files.items[i]).text, name) == 0) {
            claim(&search, settings->model_files.items[i], 1);
            search.n_homes++;
        }
    }
    if (search.count == 0 && !is_valid_name(name))
        return error_set(err, ERROR_INVALID,
                         "'%.300s' is no model name: a name is one file name, and does not start "
                         "with a dot",
                         name);
    for (size_t i = 0; i < settings->repositories.count; i++)
        claim_in_repository(&search, settings->repositories.items[i], name);
    if (search.count == 0 && search.fault)
        return refuse_unread(name, search.fault, err);
    if (search.count == 0) {
        search.home = search.config_home;
        search.is_in_folder = true;
    }
    if (search.count == 0 && !search.home)
        return error_set(err, ERROR_NOT_FOUND,
                         "Request for unknown model '%s': no repository has %s.onnx, %s.tflite, "
                         "or model.onnx or model.tflite in %s/<version>/",
                         name, name, name, name);

    struct model_file *files = region_copy(&model->memory, search.files.data, search.files.size, 1);
    if (!files || search.files.failed)
        return error_no_memory(err);
    if (search.rival)
        return refuse_twins(name, files[0].path, search.rival, err);
    qsort(files, search.count, sizeof *files, compare_files);
    for (size_t i = 1; i < search.count; i++)
        if (files[i].version == files[i - 1].version)
            return refuse_twins(name, files[i - 1].path, files[i].path, err);

    char path[PATH_MAX];
    locate_settings(path, &search, name, search.count ? files[0].path : "");
    if (search.is_in_folder && !describe_folder(model, &search, name, err))
        return false;
    model->settings_path = region_strdup(&model->memory, path);
    if (!model->settings_path)
        return error_no_memory(err);
    model->files = files;
    model->n_files = search.count;
    model->repository = search.home;
    model->has_settings = may_be_file(path);
    return true;
}

static bool list_loose_file(const char *path, struct region *memory, struct text_list *names,
                            struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return refuse_unread(path, errno, err);
    if (S_ISDIR(status.st_mode))
        return error_set(err, ERROR_INVALID, "%s is a folder; give it to --model-repository", path);
    return text_list_append(names, name_of_loose_file(path).text, memory, err);
}

static bool list_repository(const struct settings *settings, const char *repository,
                            struct region *memory, struct text_list *names,
                            struct footprint *folders, struct error *err)
{
    DIR *listing = open_folder(folders, repository);
    if (!listing && errno == ENOMEM)
        return error_no_memory(err);
    if (!listing)
        return error_set(err, ERROR_IO, "model repository %s: %s", repository, strerror(errno));
    bool ok = true;
    for (const struct dirent *item; ok && (item = readdir(listing));) {
        char path[PATH_MAX];
        format_path(path, "%s/%s", repository, item->d_name);
        if (folders && item->d_name[0] != '.' && access(path, F_OK) != 0)
            footprint_add(folders, path); /* a link whose target may yet come */
        struct name name = last_part(item->d_name);
        if (strchr(name.text, '.') && is_file(path))
            drop_suffix(&name);
        SCOPED(search) search = {.folders = folders, .config_name = settings->model_config_name};
        claim_in_repository(&search, repository, name.text);
        /* A shortage would hide good models. A fault of the folder's own hides only itself. */
        if (search.fault == ENOMEM || search.fault == EMFILE || search.fault == ENFILE)
            ok = refuse_unread(path, search.fault, err);
        else if (search.count || search.config_home)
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

bool catalog_list(const struct settings *settings, struct region *memory, struct text_list *names,
                  struct footprint *folders, struct error *err)
{
    bool ok = list_loose(settings, memory, names, err);
    for (size_t i = 0; i < settings->repositories.count; i++) {
        const char *repository = settings->repositories.items[i];
        if (!list_repository(settings, repository, memory, names, folders, err))
            ok = settings_blame(settings, "model-repository", i, err);
    }
    text_list_sort_unique(names);
    return ok;
}

bool catalog_list_first(const struct settings *settings, struct region *memory,
                        struct text_list *names, struct error *err)
{
    struct text_list all = {0};
    if (!settings_check_models_given(settings, err) ||
        !catalog_list(settings, memory, &all, NULL, err) ||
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

static bool has_left_a_trace(const char *repository, const char *name)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++) {
        format_path(path, "%s/%s%s", repository, name, SUFFIXES[i]);
        if (may_be_file(path))
            return true;
    }
    format_path(path, "%s/%s", repository, name);
    struct stat status;
    return lstat(path, &status) == 0 ? !S_ISREG(status.st_mode) : !is_absent(path);
}

bool catalog_was_deleted(const struct settings *settings, const char *repository, const char *name)
{
    for (size_t i = 0; i < settings->repositories.count; i++) {
        if (strcmp(settings->repositories.items[i], repository) != 0)
            continue;
        SCOPED(region) memory = {0};
        struct text_list names = {0};
        struct error ignored;
        return !has_left_a_trace(repository, name) &&
               list_repository(settings, repository, &memory, &names, NULL, &ignored) &&
               names.count > 0;
    }
    return true; /* the whole repository was taken out of the settings */
}
