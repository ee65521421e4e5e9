/* daemon/repository/life.c: the repository's start and end, and the calls to load and unload. */
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/repository/listing.h"
#include "daemon/repository/state.h"
#include "daemon/util/log.h"

/* NOLINTNEXTLINE(misc-no-recursion): it follows the nesting, and takes each model once */
static void unload(struct repository *repository, struct entry *entry, bool takes_members)
{
    if (entry_is_present(entry))
        log_model(LEVEL_INFO, entry->name, "model '%s' unloaded", entry->name);
    entry_unload(repository, entry);
    for (size_t i = 0; takes_members && i < entry->members.count; i++) {
        struct entry *member = entry_find(repository, entry->members.items[i]);
        if (member && member->is_only_a_member && !member->is_unloaded &&
            !members_is_listed(repository, member))
            unload(repository, member, true);
    }
    /* A poll leaves it alone until its files change. */
    footprint_clear(&entry->sources);
    bool is_missing;
    entry->tried_mark = load_mark_now(repository, entry, NULL, &is_missing);
    if (is_missing)
        entry_remove(repository, entry);
}

bool change_check_parameter(const char *key, struct error *err)
{
    return strncmp(key, "file:", strlen("file:")) != 0 ||
           error_set(err, ERROR_UNSUPPORTED,
                     "the parameter '%.200s' is not supported: models load from the repository's "
                     "files",
                     key);
}

static void run_change(struct task *task)
{
    struct change *change = CONTAINER_OF(task, struct change, task);
    struct repository *repository = change->repository;
    struct error *err = &change->error;
    struct entry *entry = repository_check_open(repository, err)
                              ? entry_find_or_add(repository, change->name, err)
                              : NULL;
    if (entry && change->unloads) {
        unload(repository, entry, change->unloads_dependents);
        members_settle(repository);
        err->code = ERROR_NONE;
    } else if (entry) {
        entry->is_only_a_member = false;
        const char *config = change->config && change->config[0] ? change->config : NULL;
        load_by_call(repository, entry, config, err);
    }
    timer_ask_for_chores(repository);
    change->done(change);
}

void repository_change(struct repository *repository, struct change *change)
{
    change->repository = repository;
    if (repository->first_settings->control_mode == CONTROL_NONE) {
        error_record(&change->error, ERROR_UNAVAILABLE,
                     "loading and unloading need --model-control-mode explicit or poll");
    } else if (repository_check_open(repository, &change->error)) {
        task_threads_post(repository->loader, &change->task, run_change);
        return;
    }
    change->done(change);
}

/* Start-up. */

static bool add_first_entries(struct repository *repository, struct error *err)
{
    const struct settings *settings = repository->settings;
    SCOPED(region) memory = {0};
    struct text_list chosen = {0};
    if (!listing_first(settings, &memory, &chosen, err))
        return false;
    for (size_t i = 0; i < chosen.count; i++) {
        struct entry *entry = entry_add(repository, chosen.items[i], err);
        if (!entry)
            return false;
        entry->is_loading = true;
    }
    return true;
}

static bool load_first(struct repository *repository, struct error *err)
{
    const struct settings *settings = repository->settings;
    bool can_serve = settings->exits_on_error == CHOICE_NO ||
                     settings->control_mode == CONTROL_EXPLICIT ||
                     (settings->control_mode == CONTROL_POLL && settings->repositories.count);
    for (size_t i = 0; i < repository->n_entries; i++) {
        struct entry *entry = repository->entries[i];
        if (!repository_check_open(repository, err))
            return false;
        if (entry->is_loading) /* else an ensemble has loaded it */
            load_entry(repository, entry, LOAD_BY_SURVEY, err);
        if (entry->has_bad_settings && settings->exits_on_error != CHOICE_NO)
            return error_set(err, ERROR_INVALID,
                             "the settings of model '%s' are wrong; --check lists all such faults",
                             entry->name);
        if (entry->fault && settings->exits_on_error == CHOICE_YES)
            return error_set(err, ERROR_INVALID,
                             "model '%s' failed to load, and --exit-on-error is set", entry->name);
        can_serve |= entry_is_present(entry);
    }
    return can_serve || error_set(err, ERROR_INVALID, "no model could be loaded");
}

static void run_first_loads(struct task *task)
{
    struct repository *repository = CONTAINER_OF(task, struct repository, start);
    bool can_serve = load_first(repository, &repository->start_fault);
    if (atomic_load(&repository->is_closed))
        return;
    repository->is_unsettled = true;
    repository->poll_ns = repository->survey_ns = clock_now_ns();
    atomic_store(can_serve ? &repository->is_started : &repository->has_failed_start, true);
    if (can_serve)
        timer_ask_for_chores(repository);
    repository->started(repository->started_context, can_serve);
}

void repository_start(struct repository *repository, void (*started)(void *context, bool can_serve),
                      void *context)
{
    repository->started = started;
    repository->started_context = context;
    task_threads_post(repository->loader, &repository->start, run_first_loads);
}

/* A model that is loading, evicted, or unloaded on purpose is no fault, and neither is an ensemble
 * that lacks such a one. */
static bool check_none_is_down(struct repository *repository, struct error *err)
{
    bool is_ready = true;
    pthread_mutex_lock(&repository->lock);
    for (size_t i = 0; is_ready && i < repository->n_entries; i++) {
        const struct entry *entry = repository->entries[i];
        if (entry->fault && !entry_highest(entry) && !entry->awaits_member)
            is_ready =
                error_set(err, ERROR_UNAVAILABLE,
                          "model '%s' is not ready, and --strict-readiness is set", entry->name);
    }
    pthread_mutex_unlock(&repository->lock);
    return is_ready;
}

bool repository_check_ready(struct repository *repository, struct error *err)
{
    if (!repository_check_open(repository, err))
        return false;
    if (atomic_load(&repository->has_failed_start))
        return error_set(err, ERROR_UNAVAILABLE, "%s", repository->start_fault.message);
    if (!atomic_load(&repository->is_started))
        return error_set(err, ERROR_UNAVAILABLE, "the server is loading its models");
    return !repository->first_settings->has_strict_readiness || check_none_is_down(repository, err);
}

struct repository *repository_new(const struct settings *settings, struct service *service,
                                  struct error *err)
{
    struct repository *repository = mem_new(1, sizeof *repository);
    if (!repository) {
        error_no_memory(err);
        return NULL;
    }
    repository->first_settings = repository->settings = settings;
    repository->service = service;
    repository->counts.limit_bytes = settings->max_model_bytes;
    repository->give_back_ns = repository->alarm_ns = repository->chores_ns = NO_DEADLINE;
    list_init(&repository->parties);
    list_init(&repository->retired);
    list_init(&repository->waits);
    pthread_mutex_init(&repository->lock, NULL);
    pthread_rwlock_init(&repository->settings_lock, NULL);
    pthread_cond_init(&repository->alarm_moved, NULL);

    if (add_first_entries(repository, err))
        repository->loader = task_threads_new(1, "inferd-load", err);
    repository->has_timer = repository->loader && thread_start(&repository->timer, "inferd-poll",
                                                               timer_main, repository, err);
    if (repository->has_timer)
        return repository;
    repository_free(repository);
    return NULL;
}

void repository_close(struct repository *repository)
{
    atomic_store(&repository->is_closed, true);
}

void repository_abort(struct repository *repository)
{
    repository_close(repository);
    pthread_mutex_lock(&repository->lock);
    atomic_store(&repository->is_aborted, true);
    timer_end_waits(repository, NULL);
    pthread_cond_signal(&repository->alarm_moved);
    pthread_mutex_unlock(&repository->lock);
}

void repository_free(struct repository *repository)
{
    if (!repository)
        return;
    repository_abort(repository);
    if (repository->has_timer)
        pthread_join(repository->timer, NULL);
    task_threads_free(repository->loader);
    while (repository->n_entries)
        entry_remove(repository, repository->entries[repository->n_entries - 1]);
    room_sweep(repository, true);
    mem_free(repository->entries);
    footprint_clear(&repository->trail);
    settings_free(repository->reloaded_settings);
    pthread_cond_destroy(&repository->alarm_moved);
    pthread_rwlock_destroy(&repository->settings_lock);
    pthread_mutex_destroy(&repository->lock);
    mem_free(repository);
}
