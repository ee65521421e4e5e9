/* daemon/repository/catalog.h: which models there are on disk, and in which files. It reads
 * folders, so keep it off the event loops. */
#pragma once
#include <limits.h>

#include "daemon/repository/footprint.h"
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

/* Adds the names of the loose files and of the repositories' models, and sorts the list. It fails
 * if a loose file or a repository cannot be read, but lists the others all the same. `folders` may
 * be NULL; it gets those whose change could alter the list, or a model's versions. */
bool catalog_list(const struct settings *settings, struct region *memory, struct text_list *names,
                  struct footprint *folders, struct error *err);
/* Lists the models that are wanted at start, and fails on what must keep the daemon from starting.
 */
bool catalog_list_first(const struct settings *settings, struct region *memory,
                        struct text_list *names, struct error *err);

/* Whether a model that is no longer found was taken out of its repository. One that has left a
 * folder or a link behind was not, and neither was one whose repository is missing, unreadable or
 * empty. */
bool catalog_was_deleted(const struct settings *settings, const char *repository, const char *name);
