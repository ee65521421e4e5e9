/* daemon/repository/entry.c: the table of models, and the questions that any thread asks of it. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/repository/listing.h"
#include "daemon/repository/state.h"

static const char ASLEEP[] = "not in memory; the next request loads it";

bool repository_check_open(const struct repository *repository, struct error *err)
{
    return !atomic_load(&repository->is_closed) ||
           error_set(err, ERROR_UNAVAILABLE, "the server is shutting down");
}

bool repository_check_running(const struct repository *repository, struct error *err)
{
    return !atomic_load(&repository->is_aborted) || repository_check_open(repository, err);
}

/* Of the first entry whose name is not before that one. */
static size_t place_of(const struct repository *repository, const char *name)
{
    size_t low = 0, high = repository->n_entries;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(repository->entries[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct entry *entry_find(const struct repository *repository, const char *name)
{
    size_t place = place_of(repository, name);
    return place < repository->n_entries && strcmp(repository->entries[place]->name, name) == 0
               ? repository->entries[place]
               : NULL;
}

struct entry *entry_add(struct repository *repository, const char *name, struct error *err)
{
    struct entry *entry = entry_find(repository, name);
    if (entry)
        return entry;
    size_t name_size = strlen(name) + 1, place = place_of(repository, name);
    entry = mem_new(1, sizeof *entry + name_size);
    pthread_mutex_lock(&repository->lock);
    struct entry **entries =
        entry ? mem_resize(repository->entries, repository->n_entries + 1, sizeof(struct entry *))
              : NULL;
    if (entries) {
        list_init(&entry->residents);
        memcpy(entry->name, name, name_size);
        memmove(entries + place + 1, entries + place,
                (repository->n_entries++ - place) * sizeof(struct entry *));
        entries[place] = entry;
        repository->entries = entries;
    } else {
        mem_free(MOVE(entry));
        error_no_memory(err);
    }
    pthread_mutex_unlock(&repository->lock);
    return entry;
}

struct entry *entry_find_or_add(struct repository *repository, const char *name, struct error *err)
{
    SCOPED(catalog_model) found = {0};
    struct entry *entry = entry_find(repository, name);
    if (entry || !catalog_find(repository->settings, name, &found, err))
        return entry;
    return entry_add(repository, name, err);
}

void entry_unload(struct repository *repository, struct entry *entry)
{
    struct list leaving;
    list_init(&leaving);
    mem_free(MOVE(entry->config_override));
    pthread_mutex_lock(&repository->lock);
    for (struct list *link; (link = list_pop(&entry->residents));)
        list_append(&leaving, link);
    mem_free(MOVE(entry->fault));
    entry->is_asleep = entry->is_loading = false;
    entry->is_unloaded = true;
    timer_end_waits(repository, entry);
    pthread_mutex_unlock(&repository->lock);
    entry->may_recover = false;
    room_retire(repository, &leaving);
}

void entry_remove(struct repository *repository, struct entry *entry)
{
    size_t place = place_of(repository, entry->name);
    entry_unload(repository, entry);
    pthread_mutex_lock(&repository->lock);
    memmove(repository->entries + place, repository->entries + place + 1,
            (--repository->n_entries - place) * sizeof(struct entry *));
    pthread_mutex_unlock(&repository->lock);
    footprint_clear(&entry->sources);
    region_clear(&entry->members_memory);
    mem_free(entry->home);
    mem_free(entry->config_override);
    mem_free(entry);
}

struct resident *entry_highest(const struct entry *entry)
{
    return list_item(&entry->residents, entry->residents.next, offsetof(struct resident, link));
}

bool entry_is_present(const struct entry *entry)
{
    return entry_highest(entry) || entry->is_asleep;
}

struct resident *resident_find(const struct list *residents, int64_t number)
{
    LIST_FOR_EACH (resident, struct resident, link, residents)
        if (resident->version->number == number)
            return resident;
    return NULL;
}

static void explain_absence(const struct entry *entry, const char *name, struct error *err)
{
    if (entry && entry->is_loading)
        error_record(err, ERROR_UNAVAILABLE, "model '%s' is still loading", name);
    else if (entry && entry->fault)
        error_record(err, ERROR_UNAVAILABLE, "%s", entry->fault);
    else if (entry && entry->is_asleep)
        error_record(err, ERROR_UNAVAILABLE, "model '%s' is %s", name, ASLEEP);
    else
        error_record(err, ERROR_NOT_FOUND, "Request for unknown model '%.300s': %s", name,
                     entry && entry->number ? "it was unloaded"
                                            : "no model of that name is loaded");
}

struct version *entry_get(const struct entry *entry, const char *name, const char *number,
                          struct error *err)
{
    if (!entry || !entry_highest(entry)) {
        explain_absence(entry, name, err);
        return NULL;
    }
    LIST_FOR_EACH (resident, struct resident, link, &entry->residents)
        if (!number || strcmp(number, resident->version->number_text) == 0)
            return version_retain(resident->version);
    error_record(err, ERROR_NOT_FOUND,
                 "Request for unknown model '%s' version %.30s: the highest loaded is %s", name,
                 number, entry_highest(entry)->version->number_text);
    return NULL;
}

struct version *repository_get(struct repository *repository, const char *name, const char *number,
                               struct error *err)
{
    if (!repository_check_open(repository, err))
        return NULL;
    pthread_mutex_lock(&repository->lock);
    struct version *version = entry_get(entry_find(repository, name), name, number, err);
    pthread_mutex_unlock(&repository->lock);
    return version;
}

struct version *repository_use(struct repository *repository, const char *name, const char *number,
                               bool *must_wait, struct error *err)
{
    *must_wait = false;
    if (!repository_check_open(repository, err))
        return NULL;
    return repository_use_accepted(repository, name, number, must_wait, err);
}

struct version *repository_use_accepted(struct repository *repository, const char *name,
                                        const char *number, bool *must_wait, struct error *err)
{
    *must_wait = false;
    if (!repository_check_running(repository, err))
        return NULL;
    uint64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&repository->lock);
    struct entry *entry = entry_find(repository, name);
    struct version *version = entry_get(entry, name, number, err);
    if (version)
        entry->used_ns = now_ns;
    *must_wait = entry && entry->is_asleep;
    pthread_mutex_unlock(&repository->lock);
    return version;
}

/* The visits happen without the lock, on references. */
bool repository_visit_model(struct repository *repository, const char *name,
                            void (*visit)(void *context, struct version *version), void *context,
                            struct error *err)
{
    if (!repository_check_open(repository, err))
        return false;
    SCOPED(buffer) found = {0};
    pthread_mutex_lock(&repository->lock);
    size_t first = name ? place_of(repository, name) : 0, end = repository->n_entries;
    if (name)
        end = first + (entry_find(repository, name) != NULL);
    for (size_t i = first; i < end; i++) {
        LIST_FOR_EACH (resident, struct resident, link, &repository->entries[i]->residents) {
            buffer_append(&found, &resident->version, sizeof(struct version *));
            if (!found.failed)
                version_retain(resident->version);
        }
    }
    bool is_absent = name && found.size == 0;
    if (is_absent)
        explain_absence(entry_find(repository, name), name, err);
    pthread_mutex_unlock(&repository->lock);

    for (size_t i = 0; i < found.size / sizeof(struct version *); i++) {
        OWNED(version) *version = ((struct version **)found.data)[i];
        visit(context, version);
    }
    return found.failed ? error_no_memory(err) : !is_absent;
}

bool repository_visit(struct repository *repository,
                      void (*visit)(void *context, struct version *version), void *context,
                      struct error *err)
{
    return repository_visit_model(repository, NULL, visit, context, err);
}

bool repository_list(struct repository *repository, struct region *memory, struct text_list *names,
                     struct error *err)
{
    bool ok = repository_check_open(repository, err);
    pthread_mutex_lock(&repository->lock);
    for (size_t i = 0; ok && i < repository->n_entries; i++) {
        const struct entry *entry = repository->entries[i];
        if (entry_is_present(entry))
            ok = text_list_append(names, entry->name, memory, err);
    }
    pthread_mutex_unlock(&repository->lock);
    return ok;
}

static struct index_entry describe_absent(const char *name, const struct entry *entry)
{
    if (entry && entry->is_loading)
        return (struct index_entry){.name = name, .state = "LOADING"};
    if (!entry || (!entry->number && !entry->fault && !entry->is_asleep))
        return (struct index_entry){.name = name};
    const char *reason = entry->is_asleep ? ASLEEP : "unloaded";
    return (struct index_entry){name, "UNAVAILABLE", entry->number,
                                entry->fault ? entry->fault : reason};
}

bool repository_index(struct repository *repository,
                      void (*visit)(void *context, const struct index_entry *entry), void *context,
                      struct error *err)
{
    SCOPED(region) memory = {0};
    struct text_list names = {0};
    if (!repository_list(repository, &memory, &names, err))
        return false;
    pthread_rwlock_rdlock(&repository->settings_lock);
    bool is_listed = listing_all(repository->settings, &memory, &names, NULL, err);
    pthread_rwlock_unlock(&repository->settings_lock);
    /* A folder that has gone takes nothing away from what is loaded. */
    if (!is_listed && err->code == ERROR_NO_MEMORY)
        return false;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        pthread_mutex_lock(&repository->lock);
        const struct entry *entry = entry_find(repository, name);
        if (entry && entry_highest(entry)) {
            LIST_FOR_EACH (resident, struct resident, link, &entry->residents)
                visit(context, &(struct index_entry){name, "READY", resident->version->number,
                                                     entry->fault});
        } else {
            struct index_entry absent = describe_absent(name, entry);
            visit(context, &absent);
        }
        pthread_mutex_unlock(&repository->lock);
    }
    return true;
}

void repository_count(struct repository *repository, struct repository_counts *out)
{
    pthread_mutex_lock(&repository->lock);
    *out = repository->counts;
    for (size_t i = 0; i < repository->n_entries; i++)
        out->faulty_models += repository->entries[i]->fault != NULL;
    pthread_mutex_unlock(&repository->lock);
}
