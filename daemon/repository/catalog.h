/* daemon/repository/catalog.h: in which files a model of some name is. It reads folders, so keep it
 * off the event loops. */
#pragma once
#include "daemon/repository/footprint.h"
#include "daemon/repository/path.h"
#include "daemon/settings/settings.h"

struct model_file {
    const char *path;
    int64_t version;
};

/* One model on disk. Start from {0}. */
struct catalog_model {
    struct model_file *files; /* the highest version first */
    size_t n_files;
    const char *repository;    /* one of the settings', or NULL for a loose file */
    const char *settings_path; /* where its inferd.json is, or would be */
    bool has_settings;
    /* These are NULL, or none, unless the model has a folder in a repository. */
    const char *folder;
    const char *config_path;            /* where its config.pbtxt is, or would be */
    bool has_config;                    /* then it is found even without files */
    const char *named_config_path;      /* where --model-config-name would take it from, or NULL */
    struct model_file *version_folders; /* the highest first, whatever they hold */
    size_t n_version_folders;
    struct region memory;
};

void catalog_model_clear(struct catalog_model *model);
/* No name leads outside the repositories. */
bool catalog_find(const struct settings *settings, const char *name, struct catalog_model *model,
                  struct error *err);
/* Lists the files anew, as those of that name. With an empty name they are the version folders, or
 * else the model's own, as version 1. */
bool catalog_choose_files(struct catalog_model *model, const char *filename, struct error *err);
/* Finds only the settings that the file would have as a loose one. */
bool catalog_find_settings(const char *file, struct catalog_model *model, struct error *err);

/* The file's stem, or for model.* the name of its folder. */
struct name catalog_name_loose_file(const char *path);
/* Whether that repository has a model of that name. `folders` may be NULL; it gets those that were
 * looked into. `fault` is the errno of one that could not be, or 0. */
bool catalog_probe(const struct settings *settings, const char *repository, const char *name,
                   struct footprint *folders, int *fault);
/* Whether anything is there, or may be, where that repository would have that model. */
bool catalog_has_trace(const char *repository, const char *name);
