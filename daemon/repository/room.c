/* daemon/repository/room.c: models' memory: its budget, eviction, and giving it back. */
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/repository/state.h"
#include "daemon/util/log.h"

/* How long a load waits for the last requests of the versions that must make way. */
static const uint64_t DRAIN_NS = 10 * NS_PER_S, DRAIN_LOOK_NS = NS_PER_MS;
/* When to look again at a version that is in use, and at an idle one whose files keep it. */
static const uint64_t SWEEP_NS = 100 * NS_PER_MS, RECHECK_NS = NS_PER_S;
/* Giving back holds up other threads' allocations, so small models share one. */
static const uint64_t GIVE_BACK_DELAY_NS = 500 * NS_PER_MS;
enum { GIVE_BACK_AT_ONCE_BYTES = 4 << 20 };

static size_t bytes_of(const struct list *residents)
{
    size_t size_bytes = 0;
    LIST_FOR_EACH (resident, struct resident, link, residents)
        size_bytes += resident->size_bytes;
    return size_bytes;
}

static void count_bytes(struct repository *repository, size_t added, size_t removed)
{
    pthread_mutex_lock(&repository->lock);
    repository->counts.used_bytes += added - removed;
    pthread_mutex_unlock(&repository->lock);
    /* A load leaves freed memory behind too. */
    if (added + removed >= GIVE_BACK_AT_ONCE_BYTES)
        repository->give_back_ns = 0;
    else if (repository->give_back_ns == NO_DEADLINE)
        repository->give_back_ns = clock_now_ns() + GIVE_BACK_DELAY_NS;
}

void room_sweep(struct repository *repository, bool is_final)
{
    LIST_FOR_EACH (resident, struct resident, link, &repository->retired) {
        if (resident->version && !version_free_if_unused(resident->version)) {
            if (!is_final)
                continue;
            version_free(resident->version);
        }
        count_bytes(repository, 0, resident->size_bytes);
        list_remove(&resident->link);
        footprint_clear(&resident->sources);
        footprint_clear(&resident->model_files);
        mem_free(resident);
    }
    if (!is_final && clock_now_ns() >= repository->give_back_ns) {
        mem_give_back();
        repository->give_back_ns = NO_DEADLINE;
    }
}

void room_retire(struct repository *repository, struct list *residents)
{
    for (struct list *link; (link = list_pop(residents));)
        list_append(&repository->retired, link);
    room_sweep(repository, false);
}

void room_retire_one(struct repository *repository, struct resident *resident)
{
    list_append(&repository->retired, &resident->link);
    room_sweep(repository, false);
}

/* Waits a moment for their last requests. False if there is nothing to wait for, or no more time.
 */
static bool await_retired(struct repository *repository, uint64_t end_ns)
{
    if (list_is_empty(&repository->retired) || clock_now_ns() >= end_ns ||
        atomic_load(&repository->is_aborted))
        return false;
    usleep(DRAIN_LOOK_NS / NS_PER_US);
    room_sweep(repository, false);
    return true;
}

/* Eviction. */

/* What could not be loaded again as it is now must stay. */
static bool can_evict(const struct entry *entry)
{
    if (entry->is_being_loaded)
        return false;
    if (!entry->sources.paths.size)
        return false; /* the last load did not get as far as its files */
    LIST_FOR_EACH (resident, struct resident, link, &entry->residents)
        if (resident->version->settings.is_pinned || footprint_has_changed(&resident->sources))
            return false;
    return entry_highest(entry) != NULL;
}

static bool is_in_use(const struct entry *entry)
{
    LIST_FOR_EACH (resident, struct resident, link, &entry->residents)
        if (atomic_load(&resident->version->references) > 1)
            return true;
    return false;
}

static uint64_t last_use_ns(struct repository *repository, const struct entry *entry)
{
    pthread_mutex_lock(&repository->lock);
    uint64_t used_ns = entry->used_ns;
    pthread_mutex_unlock(&repository->lock);
    return used_ns;
}

bool room_is_on_gpu(struct repository *repository, const struct entry *entry)
{
    LIST_FOR_EACH (resident, struct resident, link, &entry->residents) {
        struct version_status status;
        service_status(repository->service, resident->version, &status);
        if (status.device_bytes)
            return true;
    }
    return false;
}

static bool is_ensemble(const struct entry *entry)
{
    return entry_highest(entry) && !entry_highest(entry)->version->model;
}

/* An ensemble leaves with any of its members, so these stay for one that must stay or is being
 * loaded. */
static void mark_held(struct repository *repository)
{
    for (size_t i = 0; i < repository->n_entries; i++)
        repository->entries[i]->is_held = false;
    for (size_t i = 0; i < repository->n_entries; i++) {
        struct entry *entry = repository->entries[i];
        if (is_ensemble(entry))
            members_pass_down(repository, entry, !can_evict(entry));
        for (size_t j = 0; entry->is_being_loaded && j < entry->members.count; j++) {
            struct entry *member = entry_find(repository, entry->members.items[j]);
            if (member) {
                member->is_held = true;
                members_pass_down(repository, member, true);
            }
        }
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_ENSEMBLE_DEPTH bounds it */
static void evict(struct repository *repository, struct entry *entry, const char *why)
{
    members_pass_down(repository, entry, false);
    struct list leaving;
    list_init(&leaving);
    pthread_mutex_lock(&repository->lock);
    for (struct list *link; (link = list_pop(&entry->residents));)
        list_append(&leaving, link);
    entry->is_asleep = entry->may_recover = true;
    repository->counts.evictions++;
    pthread_mutex_unlock(&repository->lock);
    log_model(LEVEL_INFO, entry->name, "model '%s' evicted %s; the next request loads it again",
              entry->name, why);
    for (struct entry *ensemble; (ensemble = members_find_ensemble(repository, entry));)
        evict(repository, ensemble, "with a model of its steps");
    room_retire(repository, &leaving);
}

struct candidates {
    struct entry *oldest; /* or NULL */
    size_t size_bytes;    /* of them all */
};

static struct candidates find_candidates(struct repository *repository, const struct entry *spared,
                                         bool on_gpu)
{
    struct candidates found = {0};
    uint64_t oldest_ns = 0;
    mark_held(repository);
    for (size_t i = 0; i < repository->n_entries; i++) {
        struct entry *entry = repository->entries[i];
        if (entry == spared || entry->is_held || is_ensemble(entry) || !can_evict(entry) ||
            (on_gpu && !room_is_on_gpu(repository, entry)))
            continue;
        found.size_bytes += bytes_of(&entry->residents);
        uint64_t used_ns = last_use_ns(repository, entry);
        if (!found.oldest || used_ns < oldest_ns) {
            found.oldest = entry;
            oldest_ns = used_ns;
        }
    }
    return found;
}

/* Without the versions that are on their way out. */
static size_t staying_bytes(const struct repository *repository)
{
    return repository->counts.used_bytes - bytes_of(&repository->retired);
}

bool room_charge(struct repository *repository, const struct entry *entry,
                 struct resident *resident, size_t size_bytes, struct error *err)
{
    size_t limit_bytes = repository->settings->max_model_bytes;
    uint64_t end_ns = clock_now_ns() + DRAIN_NS;
    while (size_bytes && repository->counts.used_bytes + size_bytes > limit_bytes) {
        size_t fixed_bytes = repository->counts.used_bytes;
        if (staying_bytes(repository) + size_bytes > limit_bytes) {
            struct candidates candidates = find_candidates(repository, entry, false);
            fixed_bytes = staying_bytes(repository) - candidates.size_bytes;
            if (fixed_bytes + size_bytes <= limit_bytes) {
                evict(repository, candidates.oldest, "to make room");
                continue;
            }
        } else if (await_retired(repository, end_ns)) {
            continue;
        }
        size_t needed_bytes = resident->size_bytes + size_bytes;
        return error_set(err, needed_bytes > limit_bytes ? ERROR_TOO_LARGE : ERROR_UNAVAILABLE,
                         "it needs %zu bytes beside %zu that must stay loaded, %zu in all, but "
                         "--max-model-memory is %zu",
                         needed_bytes, fixed_bytes - resident->size_bytes, fixed_bytes + size_bytes,
                         limit_bytes);
    }
    resident->size_bytes += size_bytes;
    count_bytes(repository, size_bytes, 0);
    return true;
}

bool room_make_on_gpu(struct repository *repository, const struct entry *entry)
{
    uint64_t end_ns = clock_now_ns() + DRAIN_NS;
    size_t used_bytes = repository->counts.used_bytes;
    while (await_retired(repository, end_ns))
        continue;
    if (repository->counts.used_bytes < used_bytes)
        return true; /* that may have been enough */
    struct entry *oldest = find_candidates(repository, entry, true).oldest;
    if (oldest)
        evict(repository, oldest, "to make room on a GPU");
    while (oldest && await_retired(repository, end_ns))
        continue;
    return oldest != NULL;
}

/* Returns when to look at it again. */
static uint64_t evict_if_idle(struct repository *repository, struct entry *entry, uint64_t now_ns)
{
    const struct resident *highest = entry_highest(entry);
    const struct model_settings *settings = highest ? &highest->version->settings : NULL;
    if (!settings || !settings->idle_lifetime_ns || settings->is_pinned)
        return NO_DEADLINE;
    uint64_t end_ns = last_use_ns(repository, entry) + settings->idle_lifetime_ns;
    if (now_ns < end_ns)
        return end_ns;
    if (is_in_use(entry) && members_find_ensemble(repository, entry))
        return NO_DEADLINE; /* whatever ends that ensemble has us look again */
    if (is_in_use(entry))
        return now_ns + SWEEP_NS;
    if (!can_evict(entry))
        return now_ns + RECHECK_NS;
    bool has_members = is_ensemble(entry);
    evict(repository, entry, "as it was idle");
    return has_members ? now_ns : NO_DEADLINE;
}

uint64_t room_tidy(struct repository *repository)
{
    uint64_t now_ns = clock_now_ns(), due_ns = NO_DEADLINE;
    for (size_t i = 0; i < repository->n_entries; i++) {
        uint64_t entry_ns = evict_if_idle(repository, repository->entries[i], now_ns);
        due_ns = MIN(due_ns, entry_ns);
    }
    while (staying_bytes(repository) > repository->settings->max_model_bytes) {
        struct entry *oldest = find_candidates(repository, NULL, false).oldest;
        if (!oldest)
            break;
        evict(repository, oldest, "to meet --max-model-memory");
    }
    room_sweep(repository, false);
    if (!list_is_empty(&repository->retired))
        due_ns = MIN(due_ns, now_ns + SWEEP_NS);
    return MIN(due_ns, repository->give_back_ns);
}
