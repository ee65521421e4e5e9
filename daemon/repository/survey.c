/* daemon/repository/survey.c: noticing what has changed on disk.
 *
 * A survey reads every folder. A poll only looks whether the files and folders of the last survey
 * are as they were, and calls for another if not. */
#include "base/clock.h"
#include "daemon/repository/listing.h"
#include "daemon/repository/state.h"
#include "daemon/util/log.h"

/* For file systems whose folders keep no times, and for faults that may have passed. */
enum { POLLS_PER_SURVEY = 30 };

enum haste {
    HASTE_POLL,  /* acts on what two looks in a row agree on */
    HASTE_RETRY, /* likewise, and tries again what failed for want of memory or by an I/O error */
    HASTE_NOW,
};

static bool is_deleted(const struct repository *repository, const struct entry *entry)
{
    if (!entry_is_present(entry))
        return true; /* so there is nothing to lose */
    return repository->first_settings->control_mode != CONTROL_EXPLICIT && entry->home &&
           listing_was_deleted(repository->settings, entry->home, entry->name);
}

static void drop_if_due(struct repository *repository, struct entry *entry, enum haste haste)
{
    uint64_t now_ns = clock_now_ns();
    if (!entry->gone_ns)
        entry->gone_ns = now_ns;
    if (haste != HASTE_NOW && now_ns - entry->gone_ns < repository->settings->poll_interval_ns) {
        repository->is_unsettled = true;
        return;
    }
    if (entry_highest(entry))
        log_model(LEVEL_INFO, entry->name, "model '%s' unloaded, as its files were deleted",
                  entry->name);
    entry_remove(repository, entry);
    members_settle(repository);
}

static void attend(struct repository *repository, struct entry *entry, enum haste haste)
{
    bool is_missing;
    uint64_t mark = load_mark_now(repository, entry, &repository->trail, &is_missing);
    if (is_missing && is_deleted(repository, entry)) {
        drop_if_due(repository, entry, haste);
        return;
    }
    bool is_steady = mark == entry->seen_mark, has_changed = mark != entry->tried_mark;
    bool is_retried = haste == HASTE_RETRY && entry->fault && entry->may_recover;
    entry->gone_ns = 0;
    entry->seen_mark = mark;

    struct error ignored;
    if (haste == HASTE_NOW) {
        bool follows_files = repository->first_settings->control_mode != CONTROL_EXPLICIT;
        if (!entry->is_unloaded || (has_changed && follows_files))
            load_entry(repository, entry, LOAD_BY_SURVEY, &ignored);
    } else if (has_changed ? is_steady : is_retried) {
        load_entry(repository, entry, LOAD_BY_POLL, &ignored);
    }
    repository->is_unsettled |= has_changed;
    footprint_add_all(&repository->trail, &entry->sources);
}

static void report_catalog(struct repository *repository, const struct error *fault)
{
    uint64_t mark = fault ? footprint_hash_text(fault->message) : 0;
    if (fault && mark != repository->catalog_fault_mark)
        log_warning("%s; the models that are loaded stay", fault->message);
    repository->catalog_fault_mark = mark;
}

static void survey(struct repository *repository, enum haste haste)
{
    SCOPED(region) memory = {0};
    struct text_list names = {0};
    struct error err;
    footprint_clear(&repository->trail);
    repository->is_unsettled = false;
    bool is_whole = listing_all(repository->settings, &memory, &names, &repository->trail, &err);
    report_catalog(repository, is_whole ? NULL : &err);
    if (repository->first_settings->control_mode != CONTROL_EXPLICIT)
        for (size_t i = 0; i < names.count; i++)
            entry_add(repository, names.items[i], &err);

    for (size_t i = 0; i < repository->n_entries && !atomic_load(&repository->is_closed);) {
        size_t n_entries = repository->n_entries;
        attend(repository, repository->entries[i], haste);
        i += repository->n_entries == n_entries; /* else another entry may be in that place now */
    }
}

void survey_now(struct repository *repository)
{
    survey(repository, HASTE_NOW);
}

/* While something is under way, the second look comes sooner. */
static uint64_t next_poll_ns(const struct repository *repository)
{
    return repository->poll_ns +
           repository->settings->poll_interval_ns / (repository->is_unsettled ? 2 : 1);
}

uint64_t survey_poll(struct repository *repository)
{
    if (repository->first_settings->control_mode != CONTROL_POLL)
        return NO_DEADLINE;
    uint64_t now_ns = clock_now_ns();
    if (now_ns < next_poll_ns(repository))
        return next_poll_ns(repository);

    bool has_changed = footprint_has_changed(&repository->trail);
    if ((now_ns - repository->survey_ns) / POLLS_PER_SURVEY >=
        repository->settings->poll_interval_ns) {
        repository->survey_ns = now_ns;
        survey(repository, HASTE_RETRY);
    } else if (has_changed || repository->is_unsettled) {
        survey(repository, HASTE_POLL);
    }
    /* Times on disk are coarse, so a change right after a look may not show in them. */
    repository->is_unsettled |= has_changed;
    repository->poll_ns = clock_now_ns();
    return next_poll_ns(repository);
}
