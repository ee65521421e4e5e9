#include "daemon/repository.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/catalog.h"
#include "daemon/log.h"

/* A name that a load has found on disk. Entries last as long as the repository. */
struct entry {
    struct version *serving; /* or NULL */
    bool is_loading;
    int64_t number; /* of the version last served */
    char *fault;    /* why the last load failed, or NULL */
};

struct repository {
    const struct settings *settings;
    struct service *service;
    struct task_threads *loader;
    atomic_bool is_started, is_closed;

    struct list parties;
    struct text_list first_loads;
    struct task start;
    void (*started)(void *context, bool can_serve);
    void *started_context;

    pthread_mutex_t lock; /* guards the rest */
    struct region memory;
    struct text_list names;
    struct name_map entries;
    struct reload_status reloads;
};

static bool check_open(const struct repository *repository, struct error *err)
{
    return !atomic_load(&repository->is_closed) ||
           error_set(err, ERROR_UNAVAILABLE, "the server is shutting down");
}

static struct entry *add_entry(struct repository *repository, const char *name, struct error *err)
{
    struct text_list *names = &repository->names;
    struct entry *entry = region_new(&repository->memory, 1, sizeof *entry);
    if (entry && text_list_append(names, name, &repository->memory, err)) {
        if (name_map_put(&repository->entries, names->items[names->count - 1], entry))
            return entry;
        names->count--;
    }
    error_no_memory(err);
    return NULL;
}

static bool mark_loading(struct repository *repository, const char *name, struct error *err)
{
    pthread_mutex_lock(&repository->lock);
    struct entry *entry = name_map_get(&repository->entries, name);
    if (!entry)
        entry = add_entry(repository, name, err);
    if (entry)
        entry->is_loading = true;
    pthread_mutex_unlock(&repository->lock);
    return entry;
}

/* Ends a load or an unload, and takes the version. A fault leaves the old one serving. Returns
 * whether the name has an entry. */
static bool settle(struct repository *repository, const char *name, struct version *version,
                   const struct error *fault)
{
    AUTO_FREE char *message = fault ? mem_strdup(fault->message) : NULL;
    pthread_mutex_lock(&repository->lock);
    struct entry *entry = name_map_get(&repository->entries, name);
    if (entry && fault && !entry->is_loading && !entry->serving)
        mem_free(MOVE(message)); /* its files have gone, so it is unknown rather than faulty */
    if (entry) {
        entry->is_loading = false;
        mem_free(entry->fault);
        entry->fault = MOVE(message);
        if (!fault) {
            version_free(entry->serving);
            entry->serving = version;
        }
        if (version)
            entry->number = version->number;
    }
    pthread_mutex_unlock(&repository->lock);
    return entry;
}

static struct version *build_version(struct repository *repository, const char *name,
                                     struct error *err)
{
    const struct settings *settings = repository->settings;
    struct model_file file;
    if (!check_open(repository, err) || !catalog_find(settings, name, &file, err) ||
        !mark_loading(repository, name, err))
        return NULL;

    uint64_t start_ns = clock_now_ns();
    struct model_options options = settings_model_options(settings);
    struct model *model = model_load(file.path, &options, err);
    struct version *version =
        model ? version_new(name, file.version, model, service_codecs(repository->service), err)
              : NULL;
    if (!version) {
        error_prefix(err, "model '%s' failed to load", name);
        return NULL;
    }
    model_settings_init(&version->settings, settings);
    if (!service_adopt(repository->service, version, err)) {
        error_prefix(err, "model '%s' failed to load", name);
        version_free(version);
        return NULL;
    }
    log_line("model '%s' version %" PRId64 " loaded from %s in %" PRIu64 " ms", name, file.version,
             file.path, (clock_now_ns() - start_ns) / NS_PER_MS);
    return version;
}

static bool load(struct repository *repository, const char *name, struct error *err)
{
    struct version *version = build_version(repository, name, err);
    if (settle(repository, name, version, version ? NULL : err) && !version)
        log_line("%s", err->message);
    return version;
}

static bool unload(struct repository *repository, const char *name, struct error *err)
{
    if (settle(repository, name, NULL, NULL)) {
        log_line("model '%s' unloaded", name);
        return true;
    }
    struct model_file file; /* a model that was never loaded is as good as unloaded */
    return catalog_find(repository->settings, name, &file, err);
}

static void run_change(struct task *task)
{
    struct change *change = CONTAINER_OF(task, struct change, task);
    if ((change->unloads ? unload : load)(change->repository, change->name, &change->error))
        change->error.code = ERROR_NONE;
    change->done(change);
}

void repository_change(struct repository *repository, struct change *change)
{
    change->repository = repository;
    if (repository->settings->control_mode != CONTROL_EXPLICIT) {
        error_record(&change->error, ERROR_UNAVAILABLE,
                     "loading and unloading need --model-control-mode explicit");
    } else if (check_open(repository, &change->error)) {
        task_threads_post(repository->loader, &change->task, run_change);
        return;
    }
    change->done(change);
}

static void run_reload(struct task *task)
{
    struct reload *reload = CONTAINER_OF(task, struct reload, task);
    struct repository *repository = reload->repository;
    bool ok = check_open(repository, &reload->error);
    size_t prepared = 0;
    LIST_FOR_EACH (party, struct reload_party, link, &repository->parties) {
        ok = ok && party->prepare(party, repository->settings, &reload->error);
        prepared += ok;
    }
    LIST_FOR_EACH (party, struct reload_party, link, &repository->parties) {
        if (prepared-- == 0)
            break;
        party->conclude(party, ok);
    }
    if (ok)
        reload->error.code = ERROR_NONE;
    else
        log_line("reload failed, so nothing has changed: %s", reload->error.message);
    pthread_mutex_lock(&repository->lock);
    repository->reloads.error = reload->error;
    repository->reloads.succeeded += ok;
    repository->reloads.failed += !ok;
    pthread_mutex_unlock(&repository->lock);
    reload->done(reload);
}

void repository_reload(struct repository *repository, struct reload *reload)
{
    reload->repository = repository;
    task_threads_post(repository->loader, &reload->task, run_reload);
}

void repository_add_party(struct repository *repository, struct reload_party *party)
{
    list_append(&repository->parties, &party->link);
}

void repository_reload_status(struct repository *repository, struct reload_status *out)
{
    pthread_mutex_lock(&repository->lock);
    *out = repository->reloads;
    pthread_mutex_unlock(&repository->lock);
}

/* Start-up. */

static bool choose_first_loads(struct repository *repository, struct error *err)
{
    const struct settings *settings = repository->settings;
    struct region *memory = &repository->memory;
    struct text_list all = {0}, *chosen = &repository->first_loads;
    if (!catalog_list(settings, memory, &all, err) ||
        !catalog_list_loose(settings, memory, chosen, err))
        return false;
    if (all.count == 0 && settings->control_mode == CONTROL_NONE)
        return error_set(err, ERROR_NOT_FOUND,
                         "no model in %s: expected <name>.onnx, <name>.tflite, or model.onnx or "
                         "model.tflite in <name>/<version>/",
                         settings->repositories.items[0]);

    bool wants_all = settings->control_mode == CONTROL_NONE;
    for (size_t i = 0; i < settings->models_to_load.count; i++) {
        const char *name = settings->models_to_load.items[i];
        struct model_file file;
        if (strcmp(name, "*") == 0)
            wants_all = true;
        else if (!catalog_find(settings, name, &file, err) ||
                 !text_list_append(chosen, name, memory, err))
            return false;
    }
    if (wants_all)
        *chosen = all;
    text_list_sort_unique(chosen);
    for (size_t i = 0; i < chosen->count; i++)
        if (!mark_loading(repository, chosen->items[i], err))
            return false;
    return true;
}

static void run_first_loads(struct task *task)
{
    struct repository *repository = CONTAINER_OF(task, struct repository, start);
    bool can_serve = repository->settings->control_mode == CONTROL_EXPLICIT;
    for (size_t i = 0; i < repository->first_loads.count; i++) {
        struct error err;
        if (!check_open(repository, &err))
            return;
        can_serve |= load(repository, repository->first_loads.items[i], &err);
    }
    atomic_store(&repository->is_started, can_serve);
    repository->started(repository->started_context, can_serve);
}

void repository_start(struct repository *repository, void (*started)(void *context, bool can_serve),
                      void *context)
{
    repository->started = started;
    repository->started_context = context;
    task_threads_post(repository->loader, &repository->start, run_first_loads);
}

struct repository *repository_new(const struct settings *settings, struct service *service,
                                  struct error *err)
{
    struct repository *repository = mem_new(1, sizeof *repository);
    if (!repository) {
        error_no_memory(err);
        return NULL;
    }
    repository->settings = settings;
    repository->service = service;
    list_init(&repository->parties);
    pthread_mutex_init(&repository->lock, NULL);
    if (choose_first_loads(repository, err))
        repository->loader = task_threads_new(1, "inferd-load", err);
    if (repository->loader)
        return repository;
    repository_free(repository);
    return NULL;
}

void repository_close(struct repository *repository)
{
    atomic_store(&repository->is_closed, true);
}

void repository_free(struct repository *repository)
{
    if (!repository)
        return;
    repository_close(repository);
    task_threads_free(repository->loader);
    for (size_t i = 0; i < repository->names.count; i++)
        settle(repository, repository->names.items[i], NULL, NULL);
    name_map_clear(&repository->entries);
    region_clear(&repository->memory);
    pthread_mutex_destroy(&repository->lock);
    mem_free(repository);
}

/* Questions. */

bool repository_check_ready(struct repository *repository, struct error *err)
{
    return check_open(repository, err) &&
           (atomic_load(&repository->is_started) ||
            error_set(err, ERROR_UNAVAILABLE, "the server is loading its models"));
}

static bool check_serving(const struct entry *entry, const char *name, const char *number,
                          struct error *err)
{
    if (entry && entry->serving) {
        if (!number || strcmp(number, entry->serving->number_text) == 0)
            return true;
        return error_set(err, ERROR_NOT_FOUND,
                         "Request for unknown model '%s' version %.30s: version %s is loaded", name,
                         number, entry->serving->number_text);
    }
    if (entry && entry->is_loading)
        return error_set(err, ERROR_UNAVAILABLE, "model '%s' is still loading", name);
    if (entry && entry->fault)
        return error_set(err, ERROR_UNAVAILABLE, "%s", entry->fault);
    return error_set(err, ERROR_NOT_FOUND, "Request for unknown model '%.300s': %s", name,
                     entry ? "it was unloaded" : "no model of that name is loaded");
}

struct version *repository_get(struct repository *repository, const char *name, const char *number,
                               struct error *err)
{
    if (!check_open(repository, err))
        return NULL;
    pthread_mutex_lock(&repository->lock);
    const struct entry *entry = name_map_get(&repository->entries, name);
    struct version *version =
        check_serving(entry, name, number, err) ? version_retain(entry->serving) : NULL;
    pthread_mutex_unlock(&repository->lock);
    return version;
}

static bool list_serving(struct repository *repository, struct region *memory,
                         struct text_list *names, struct error *err)
{
    bool ok = check_open(repository, err);
    pthread_mutex_lock(&repository->lock);
    for (size_t i = 0; ok && i < repository->names.count; i++) {
        const char *name = repository->names.items[i];
        const struct entry *entry = name_map_get(&repository->entries, name);
        ok = !entry->serving || text_list_append(names, name, memory, err);
    }
    pthread_mutex_unlock(&repository->lock);
    text_list_sort_unique(names);
    return ok;
}

bool repository_visit(struct repository *repository,
                      void (*visit)(void *context, struct version *version), void *context,
                      struct error *err)
{
    SCOPED(region) memory = {0};
    struct text_list names = {0};
    if (!list_serving(repository, &memory, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED(version) *version = repository_get(repository, names.items[i], NULL, err);
        if (version)
            visit(context, version);
    }
    return true;
}

static struct index_entry describe(const char *name, const struct entry *entry)
{
    if (!entry)
        return (struct index_entry){.name = name};
    if (entry->serving)
        return (struct index_entry){name, "READY", entry->number, entry->fault};
    if (entry->is_loading)
        return (struct index_entry){.name = name, .state = "LOADING"};
    return (struct index_entry){name, "UNAVAILABLE", entry->number,
                                entry->fault ? entry->fault : "unloaded"};
}

bool repository_index(struct repository *repository,
                      void (*visit)(void *context, const struct index_entry *entry), void *context,
                      struct error *err)
{
    SCOPED(region) memory = {0};
    struct text_list names = {0};
    if (!list_serving(repository, &memory, &names, err))
        return false;
    /* A folder that has gone takes nothing away from what is loaded. */
    if (!catalog_list(repository->settings, &memory, &names, err) && err->code == ERROR_NO_MEMORY)
        return false;
    for (size_t i = 0; i < names.count; i++) {
        pthread_mutex_lock(&repository->lock);
        struct index_entry entry =
            describe(names.items[i], name_map_get(&repository->entries, names.items[i]));
        visit(context, &entry);
        pthread_mutex_unlock(&repository->lock);
    }
    return true;
}
