#include "daemon/commands/check_version.h"

#include <string.h>

#include "base/mem.h"
#include "daemon/model/ensemble.h"

struct checking {
    const struct settings *settings;
    struct task_threads *disposer;
    struct buffer versions; /* pointers to all that are built, so that each is built once */
    size_t weight_bytes;    /* of them all, as an ensemble needs its members at the same time */
    const char *path[MAX_ENSEMBLE_DEPTH]; /* the ensembles that are being built */
    int depth;
};

static size_t count_built(const struct checking *checking)
{
    return checking->versions.size / sizeof(struct version *);
}

static struct version *built_at(const struct checking *checking, size_t index)
{
    return ((struct version **)checking->versions.data)[index];
}

static void checking_clear(struct checking *checking)
{
    for (size_t i = 0; i < count_built(checking); i++)
        version_free(built_at(checking, i));
    buffer_clear(&checking->versions);
    task_threads_free(checking->disposer);
}

static struct model *read_model(struct checking *checking, const struct model_source *source,
                                const struct model_file *file, struct error *err)
{
    const struct settings *settings = checking->settings;
    struct model_options options = settings_model_options(settings);
    options.root = source->found.repository;
    OWNED(model) *model = model_load(file->path, &options, err);
    if (!model) {
        error_prefix(err, "%s", file->path);
        return NULL;
    }
    size_t weight_bytes = model_info(model)->weight_bytes, beside_bytes = checking->weight_bytes;
    checking->weight_bytes += weight_bytes;
    if (checking->weight_bytes <= settings->max_model_bytes)
        return MOVE(model);
    error_record(err, ERROR_TOO_LARGE, "%s needs %zu bytes%s, but --max-model-memory is %zu",
                 file->path, checking->weight_bytes, beside_bytes ? " with the steps before" : "",
                 settings->max_model_bytes);
    return NULL;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_ENSEMBLE_DEPTH bounds it */
static struct version *build(struct checking *checking, const char *name,
                             const struct model_source *source, const struct model_file *file,
                             struct error *err);

static struct version *find_member(struct checking *checking, const struct model_settings *ensemble,
                                   const struct ensemble_step *step, struct error *err)
{
    SCOPED(model_source) source = {0};
    if (!catalog_find(checking->settings, step->model_name, &source.found, err) ||
        !model_source_read_settings(&source, checking->settings, err)) {
        ensemble_blame(ensemble, step, err);
        return NULL;
    }
    for (size_t i = 0; i < source.found.n_files; i++) {
        const struct model_file *file = &source.found.files[i];
        if (!model_source_picks(&source, i) ||
            (step->model_version >= 0 && step->model_version != file->version))
            continue;
        struct version *member = build(checking, step->model_name, &source, file, err);
        if (!member)
            ensemble_blame(ensemble, step, err);
        return member;
    }
    ensemble_refuse_version(ensemble, step, err);
    return NULL;
}

static bool join_members(struct checking *checking, struct version *version, struct error *err)
{
    const struct model_settings *settings = &version->settings;
    for (int i = 0; i < checking->depth; i++)
        if (strcmp(checking->path[i], version->name) == 0)
            return ensemble_refuse_itself(version->name, err);
    if (checking->depth == MAX_ENSEMBLE_DEPTH)
        return ensemble_refuse_depth(err);
    AUTO_FREE struct version **members = mem_new(settings->n_steps, sizeof(struct version *));
    if (!members)
        return error_no_memory(err);
    checking->path[checking->depth++] = version->name;
    for (size_t i = 0; i < settings->n_steps; i++) {
        members[i] = find_member(checking, settings, &settings->steps[i], err);
        if (!members[i])
            return false;
    }
    checking->depth--;
    version->ensemble = ensemble_new(version, members, err);
    return version->ensemble != NULL;
}

/* The result is borrowed from `checking`, which is of no more use after a fault. */
static struct version *build(struct checking *checking, const char *name,
                             const struct model_source *source, const struct model_file *file,
                             struct error *err)
{
    for (size_t i = 0; i < count_built(checking); i++)
        if (built_at(checking, i)->number == file->version &&
            strcmp(built_at(checking, i)->name, name) == 0)
            return built_at(checking, i);
    bool is_ensemble = source->settings.n_steps > 0;
    struct model *model = is_ensemble ? NULL : read_model(checking, source, file, err);
    OWNED(version) *version = model || is_ensemble
                                  ? version_new(name, file->version, model, checking->disposer, err)
                                  : NULL;
    if (!version || !model_source_complete(source, checking->settings, file, version, NULL, err) ||
        (is_ensemble && !join_members(checking, version, err)))
        return NULL;
    buffer_append(&checking->versions, &version, sizeof(struct version *));
    if (!checking->versions.failed)
        return MOVE(version);
    error_no_memory(err);
    return NULL;
}
/* NOLINTEND(misc-no-recursion) */

bool check_version(const char *name, const struct model_source *source,
                   const struct model_file *file, const struct settings *settings,
                   struct error *err)
{
    SCOPED(checking) checking = {settings, .disposer = task_threads_new(1, "inferd-free", err)};
    if (checking.disposer && build(&checking, name, source, file, err))
        return true;
    if (source->settings.n_steps)
        error_prefix(err, "model '%s'", name);
    return false;
}
