/* daemon/repository/members.c: ensembles, and the models that they are made of.
 *
 * An ensemble is in memory only while all its members are, and holds references to their versions.
 * So a request finds them without a lookup, and this file keeps those references up to date. */
#include <string.h>

#include "base/mem.h"
#include "daemon/model/ensemble.h"
#include "daemon/repository/state.h"
#include "daemon/util/log.h"

/* Joining. */

/* Borrowed, or NULL. */
static struct version *find_member(const struct repository *repository,
                                   const struct ensemble_step *step)
{
    const struct entry *entry = entry_find(repository, step->model_name);
    if (!entry)
        return NULL;
    const struct resident *resident = step->model_version < 0
                                          ? entry_highest(entry)
                                          : resident_find(&entry->residents, step->model_version);
    return resident ? resident->version : NULL;
}

bool members_join(struct repository *repository, struct version *version, struct error *err)
{
    const struct model_settings *settings = &version->settings;
    AUTO_FREE struct version **members = mem_new(settings->n_steps, sizeof(struct version *));
    if (!members)
        return error_no_memory(err);
    for (size_t i = 0; i < settings->n_steps; i++) {
        members[i] = find_member(repository, &settings->steps[i]);
        if (!members[i])
            return ensemble_refuse_version(settings, &settings->steps[i], err);
    }
    struct ensemble *ensemble = ensemble_new(version, members, err);
    if (ensemble)
        service_rejoin(repository->service, version, ensemble);
    return ensemble != NULL;
}

bool members_are_current(const struct repository *repository, const struct version *version)
{
    const struct ensemble *ensemble = version->ensemble;
    for (size_t i = 0; ensemble && i < ensemble->n_steps; i++) {
        const struct joined_step *step = &ensemble->steps[i];
        if (step->inner != step->member->ensemble ||
            step->member != find_member(repository, step->written))
            return false;
    }
    return true;
}

/* Loading. */

/* A poll acts only on what two looks in a row agree on. */
static bool is_steady(const struct repository *repository, const struct entry *entry)
{
    return load_mark_now(repository, entry, NULL, NULL) == entry->seen_mark;
}

static struct entry *find_or_add(struct repository *repository, const char *name, struct error *err)
{
    struct entry *member = entry_find(repository, name);
    if (member)
        return member;
    member = entry_find_or_add(repository, name, err);
    if (member)
        member->is_only_a_member = true;
    else if (err->code == ERROR_NOT_FOUND)
        error_record(err, ERROR_INVALID, "no repository has an ONNX or TFLite model of that name");
    return member;
}

static bool provide(struct repository *repository, struct entry *member, enum load_cause cause,
                    bool *is_postponed, struct error *err)
{
    bool is_called = load_is_called_for(cause);
    bool was_tried = member->load_serial > repository->round_serial;
    if (entry_highest(member) && (!is_called || was_tried || member->is_being_loaded))
        return true;
    if (member->is_being_loaded)
        return ensemble_refuse_itself(member->name, err);
    if (member->is_unloaded && !is_called)
        return error_set(err, ERROR_INVALID, "that model was unloaded");
    if (repository->load_depth > MAX_ENSEMBLE_DEPTH + 1)
        return ensemble_refuse_depth(err);
    if (member->fault && (was_tried || (!is_called && !load_may_succeed(repository, member))))
        return error_set(err, ERROR_INVALID, "%s", member->fault);

    member->is_only_a_member |= member->is_unloaded;
    if (cause == LOAD_BY_POLL && !entry_is_present(member)) {
        *is_postponed = !is_steady(repository, member);
        if (*is_postponed)
            return error_set(err, ERROR_UNAVAILABLE, "its files may still be being written");
        if (!load_entry(repository, member, LOAD_BY_POLL, err) || entry_highest(member))
            return entry_highest(member) != NULL;
    }
    load_entry(repository, member, is_called ? LOAD_WITH_CALLED : LOAD_BY_REQUEST, err);
    return entry_highest(member) != NULL;
}

bool members_note(struct entry *entry, const struct model_settings *settings, struct error *err)
{
    region_clear(&entry->members_memory);
    entry->members = (struct text_list){0};
    for (size_t i = 0; i < settings->n_steps; i++)
        if (!text_list_append(&entry->members, settings->steps[i].model_name,
                              &entry->members_memory, err))
            return false;
    return true;
}

bool members_provide(struct repository *repository, const struct model_settings *settings,
                     enum load_cause cause, bool *is_postponed, struct error *err)
{
    for (size_t i = 0; i < settings->n_steps; i++) {
        struct error fault;
        struct entry *member = find_or_add(repository, settings->steps[i].model_name, &fault);
        if (member && provide(repository, member, cause, is_postponed, &fault))
            continue;
        *err = fault;
        if (err->code == ERROR_NOT_FOUND) /* which would be said of the ensemble */
            err->code = ERROR_INVALID;
        return ensemble_blame(settings, &settings->steps[i], err);
    }
    return true;
}

/* Following changes. */

void members_drop_stale(struct repository *repository, struct entry *entry)
{
    LIST_FOR_EACH (resident, struct resident, link, &entry->residents) {
        if (members_are_current(repository, resident->version))
            continue;
        log_model(LEVEL_INFO, entry->name, "model '%s' version %s unloaded", entry->name,
                  resident->version->number_text);
        pthread_mutex_lock(&repository->lock);
        list_remove(&resident->link);
        pthread_mutex_unlock(&repository->lock);
        room_retire_one(repository, resident);
    }
}

/* The inner ensembles go first, or a request could meet two versions of one member. Returns the
 * innermost entry for which it failed, or NULL. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_ENSEMBLE_DEPTH bounds it */
static struct entry *rejoin(struct repository *repository, struct version *version, int depth)
{
    const struct ensemble *ensemble = version->ensemble;
    for (size_t i = 0; ensemble && depth < MAX_ENSEMBLE_DEPTH && i < ensemble->n_steps; i++) {
        struct version *member = find_member(repository, ensemble->steps[i].written);
        struct entry *stale = member ? rejoin(repository, member, depth + 1) : NULL;
        if (stale)
            return stale;
    }
    struct error ignored; /* its load will meet the fault again, and report it */
    if (members_are_current(repository, version) || members_join(repository, version, &ignored))
        return NULL;
    return entry_find(repository, version->name);
}

static struct entry *rejoin_all(struct repository *repository)
{
    struct entry *first = NULL;
    for (size_t i = 0; repository->has_met_ensembles && i < repository->n_entries; i++) {
        LIST_FOR_EACH (resident, struct resident, link, &repository->entries[i]->residents) {
            struct entry *stale = rejoin(repository, resident->version, 1);
            first = first ? first : stale;
        }
    }
    return first;
}

/* An ensemble that failed, and of which a member has come or changed since. */
static struct entry *find_hopeful(const struct repository *repository)
{
    bool follows_files = repository->first_settings->control_mode == CONTROL_POLL;
    for (size_t i = 0; repository->has_met_ensembles && i < repository->n_entries; i++) {
        struct entry *entry = repository->entries[i];
        if (!entry->fault || entry->load_serial > repository->round_serial ||
            (entry_highest(entry) && !follows_files))
            continue;
        for (size_t j = 0; j < entry->members.count; j++) {
            const struct entry *member = entry_find(repository, entry->members.items[j]);
            if (member && entry_is_present(member) && member->load_serial > entry->load_serial)
                return entry;
        }
    }
    return NULL;
}

void members_settle(struct repository *repository)
{
    struct entry *entry = rejoin_all(repository);
    if (repository->load_depth > 0)
        return;
    repository->round_serial = repository->load_serial;
    repository->load_depth++;
    struct error ignored;
    while (!atomic_load(&repository->is_closed) && (entry || (entry = find_hopeful(repository)))) {
        load_entry(repository, entry, LOAD_BY_SURVEY, &ignored);
        entry = rejoin_all(repository);
    }
    repository->load_depth--;
    room_sweep(repository, false);
}

/* Who needs whom. */

static bool has_member(const struct entry *entry, const char *name)
{
    LIST_FOR_EACH (resident, struct resident, link, &entry->residents) {
        const struct model_settings *settings = &resident->version->settings;
        for (size_t i = 0; i < settings->n_steps; i++)
            if (strcmp(settings->steps[i].model_name, name) == 0)
                return true;
    }
    return false;
}

struct entry *members_find_ensemble(const struct repository *repository, const struct entry *member)
{
    for (size_t i = 0; i < repository->n_entries; i++)
        if (has_member(repository->entries[i], member->name))
            return repository->entries[i];
    return NULL;
}

bool members_is_listed(const struct repository *repository, const struct entry *member)
{
    for (size_t i = 0; i < repository->n_entries; i++) {
        const struct entry *entry = repository->entries[i];
        for (size_t j = 0; entry_is_present(entry) && j < entry->members.count; j++)
            if (strcmp(entry->members.items[j], member->name) == 0)
                return true;
    }
    return members_find_ensemble(repository, member) != NULL;
}

bool members_lack_one(const struct repository *repository, const struct entry *entry)
{
    for (size_t i = 0; i < entry->members.count; i++) {
        const struct entry *member = entry_find(repository, entry->members.items[i]);
        if (member && (member->is_unloaded || member->awaits_member))
            return true;
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_ENSEMBLE_DEPTH bounds it */
static void pass_to_steps(struct repository *repository, const struct ensemble *ensemble,
                          uint64_t used_ns, bool holds)
{
    for (size_t i = 0; ensemble && i < ensemble->n_steps; i++) {
        struct entry *entry = entry_find(repository, ensemble->steps[i].member->name);
        if (entry) {
            entry->used_ns = MAX(entry->used_ns, used_ns);
            entry->is_held |= holds;
        }
        pass_to_steps(repository, ensemble->steps[i].inner, used_ns, holds);
    }
}

void members_pass_down(struct repository *repository, struct entry *entry, bool holds)
{
    pthread_mutex_lock(&repository->lock);
    LIST_FOR_EACH (resident, struct resident, link, &entry->residents)
        pass_to_steps(repository, resident->version->ensemble, entry->used_ns, holds);
    pthread_mutex_unlock(&repository->lock);
}
