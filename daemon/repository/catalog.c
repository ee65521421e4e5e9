#include "daemon/repository/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *const SUFFIXES[] = {".onnx", ".tflite"};

static bool is_valid_name(const char *name)
{
    return name[0] && name[0] != '.' && !strchr(name, '/') && strlen(name) <= NAME_MAX;
}

/* Digits, the first of them not 0, as in Triton. */
static bool parse_version(const char *text, int64_t *version)
{
    size_t digits = strspn(text, "0123456789");
    enum { MAX_DIGITS = 18 }; /* so that it fits */
    if (digits == 0 || digits > MAX_DIGITS || text[digits] || text[0] == '0')
        return false;
    *version = strtoll(text, NULL, 10);
    return true;
}

struct name catalog_name_loose_file(const char *path)
{
    struct name name = path_last_part(path);
    path_drop_suffix(&name);
    if (strcmp(name.text, "model") != 0)
        return name;

    char folder[PATH_MAX], real_folder[PATH_MAX];
    const char *slash = strrchr(path, '/');
    path_format(folder, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    return realpath(folder, real_folder) && real_folder[1] ? path_last_part(real_folder) : name;
}

/* The files that claim one name. */
struct search {
    struct region *memory;     /* NULL if they are only counted */
    struct footprint *folders; /* gets those that are looked into; or NULL */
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
        return;
    struct model_file file = {region_strdup(search->memory, path), version};
    buffer_append(&search->files, &file, sizeof file);
    search->files.failed |= !file.path;
    if (search->n_homes && !search->rival)
        search->rival = file.path;
}

/* Copies the claims to the search's memory. NULL if that has run out, now or before. */
static struct model_file *copy_claims(const struct search *search)
{
    const struct buffer *files = &search->files;
    return files->failed ? NULL : region_copy(search->memory, files->data, files->size, 1);
}

static void note_folder(const struct search *search, const char *path)
{
    if (search->folders)
        footprint_add(search->folders, path);
}

/* Claims `stem` with each suffix under which it exists. */
static void claim_stem(struct search *search, const char *stem, int64_t version)
{
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++) {
        char path[PATH_MAX];
        path_format(path, "%s%s", stem, SUFFIXES[i]);
        /* A version that we cannot look into claims once, so that no lower one takes its place. */
        if (version > 1 && i == 0 ? path_may_be_file(path) : path_is_file(path))
            claim(search, path, version);
    }
}

/* Triton lets model.onnx be a folder, which holds a file of that name and its weights. */
static void claim_version(struct search *search, const char *stem, int64_t version)
{
    char path[PATH_MAX];
    path_format(path, "%s.onnx", stem);
    bool is_nested = path_is_folder(path);
    if (is_nested)
        note_folder(search, path);
    path_format(path, "%s.onnx/model", stem);
    claim_stem(search, is_nested ? path : stem, version);
}

static void claim_versions(struct search *search, const char *folder)
{
    if (!path_is_folder(folder))
        return;
    note_folder(search, folder);
    DIR *listing = opendir(folder);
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
        path_format(path, "%s/%s", folder, item->d_name);
        note_folder(search, path);
        path_format(path, "%s/%s/model", folder, item->d_name);
        claim_version(search, path, version);
    }
    int fault = errno;
    closedir(listing);
    path_format(path, "%s/model", folder);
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
    path_format(path, "%s/configs/%s.pbtxt", folder, config_name);
}

/* Returns whether it is there. */
static bool locate_config(char *path, const char *folder, const char *config_name)
{
    if (config_name) {
        locate_named_config(path, folder, config_name);
        if (path_may_be_file(path))
            return true;
    }
    path_format(path, "%s/config.pbtxt", folder);
    return path_may_be_file(path);
}

static void claim_in_repository(struct search *search, const char *repository, const char *name)
{
    char stem[PATH_MAX];
    path_format(stem, "%s/%s", repository, name);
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
        locate_config(config, stem, search->config_name) && path_is_file(config))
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
        path_format(path, "%s/%s%sinferd.json", search->home, name,
                    search->is_in_folder ? "/" : ".");
        return;
    }
    struct name base = path_last_part(file);
    int folder_length = (int)(strlen(file) - strlen(base.text));
    path_drop_suffix(&base);
    path_format(path, "%.*s%s.inferd.json", folder_length, file, base.text);
    if (strcmp(base.text, "model") == 0 && !path_is_file(path)) /* as it would in a repository */
        path_format(path, "%.*sinferd.json", folder_length, file);
}

void catalog_model_clear(struct catalog_model *model)
{
    region_clear(&model->memory);
}

bool catalog_find_settings(const char *file, struct catalog_model *model, struct error *err)
{
    char path[PATH_MAX];
    locate_settings(path, &(struct search){0}, NULL, file);
    model->has_settings = path_is_file(path);
    model->settings_path = region_strdup(&model->memory, path);
    return model->settings_path || error_no_memory(err);
}

static bool list_version_folders(struct catalog_model *model, struct error *err)
{
    SCOPED(search) search = {.memory = &model->memory};
    DIR *listing = opendir(model->folder);
    if (!listing)
        return path_refuse(model->folder, errno, err);
    for (const struct dirent *item; (errno = 0, item = readdir(listing));) {
        char path[PATH_MAX];
        int64_t version;
        path_format(path, "%s/%s", model->folder, item->d_name);
        if (parse_version(item->d_name, &version) && !path_is_file(path))
            claim(&search, path, version);
    }
    int fault = errno;
    closedir(listing);
    if (fault)
        return path_refuse(model->folder, fault, err);
    model->version_folders = copy_claims(&search);
    if (!model->version_folders)
        return error_no_memory(err);
    model->n_version_folders = search.count;
    qsort(model->version_folders, search.count, sizeof(struct model_file), compare_files);
    return true;
}

static bool describe_folder(struct catalog_model *model, const struct search *search,
                            const char *name, struct error *err)
{
    char folder[PATH_MAX], path[PATH_MAX];
    path_format(folder, "%s/%s", search->home, name);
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
        path_format(path, "%s%s%s", folder->path, filename[0] ? "/" : "", filename);
        if (filename[0] &&
            path_is_folder(path)) /* Triton's place for a model with external weights */
            path_format(path, "%s/%s/model.onnx", folder->path, filename);
        if (!path_is_absent(path))
            claim(&search, path, folder->version);
    }
    struct model_file *files = copy_claims(&search);
    if (!files)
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
        if (strcmp(catalog_name_loose_file(settings->model_files.items[i]).text, name) == 0) {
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
        return path_refuse(name, search.fault, err);
    if (search.count == 0) {
        search.home = search.config_home;
        search.is_in_folder = true;
    }
    if (search.count == 0 && !search.home)
        return error_set(err, ERROR_NOT_FOUND,
                         "Request for unknown model '%s': no repository has %s.onnx, %s.tflite, "
                         "or model.onnx or model.tflite in %s/<version>/",
                         name, name, name, name);

    struct model_file *files = copy_claims(&search);
    if (!files)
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
    model->has_settings = path_may_be_file(path);
    return true;
}

bool catalog_probe(const struct settings *settings, const char *repository, const char *name,
                   struct footprint *folders, int *fault)
{
    SCOPED(search) search = {.folders = folders, .config_name = settings->model_config_name};
    claim_in_repository(&search, repository, name);
    *fault = search.fault;
    return search.count || search.config_home;
}

bool catalog_has_trace(const char *repository, const char *name)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++) {
        path_format(path, "%s/%s%s", repository, name, SUFFIXES[i]);
        if (path_may_be_file(path))
            return true;
    }
    path_format(path, "%s/%s", repository, name);
    struct stat status;
    return lstat(path, &status) == 0 ? !S_ISREG(status.st_mode) : !path_is_absent(path);
}
