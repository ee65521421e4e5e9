/* daemon/repository/state.h: what the parts of the repository share.
 *
 * Only the loader thread changes entries. It does so under the lock, and reads them without. */
#pragma once
#include "daemon/repository/catalog.h"
#include "daemon/repository/repository.h"

/* A version in memory. Once it serves no more, it waits among the retired for its last request. */
struct resident {
    struct version *version;
    struct footprint sources;     /* the files that it was made from */
    struct footprint model_files; /* those without its settings */
    uint64_t generation;          /* the repository's, at the time */
    size_t size_bytes;
    struct list link;
};

struct entry {
    struct list residents; /* the highest version first */
    bool is_loading;
    bool is_asleep;     /* it has no residents, and a request will load it */
    bool is_unloaded;   /* by a call */
    bool awaits_member; /* an ensemble that is down as a call has unloaded one */
    int64_t number;     /* of the version last served */
    char *fault;        /* why the last load failed, or NULL */
    int max_waits;
    uint64_t max_wait_ns;

    /* Any thread changes these, under the lock. */
    uint64_t used_ns;
    int n_waits;

    /* The loader's alone. */
    char *home;               /* the repository that it was last found in, or NULL */
    char *config_override;    /* that the last load call brought, or NULL */
    struct footprint sources; /* what the last load read, or tried to */
    uint64_t tried_mark;      /* of its files at that load; 0 if the next poll should try again */
    uint64_t seen_mark;       /* of its files at the last poll */
    uint64_t gone_ns;         /* since when it is seen to be deleted, or 0 */
    bool may_recover;         /* the fault lay not in its files */
    bool has_bad_settings;
    uint64_t load_serial;     /* the repository's, at the end of its last load */
    struct text_list members; /* of an ensemble, as that load found them */
    struct region members_memory;
    bool is_being_loaded;  /* perhaps further up the stack, as an ensemble loads its members */
    bool is_only_a_member; /* nobody has asked for the model itself */
    bool is_held;          /* from eviction; see mark_held */
    char name[];
};

struct repository {
    const struct settings *first_settings; /* in force for what only a restart changes */
    struct service *service;
    struct task_threads *loader;
    pthread_t timer;
    bool has_timer;
    atomic_bool is_started, has_failed_start, is_closed, is_aborted;
    struct error start_fault;
    struct task start, chores;
    void (*started)(void *context, bool can_serve);
    void *started_context;
    struct list parties;

    pthread_rwlock_t settings_lock; /* for reading them on any thread but the loader */
    const struct settings *settings;
    struct settings *reloaded_settings; /* the same, or NULL before the first reload */

    /* The loader's alone. */
    uint64_t generation;   /* counts changes of the defaults for models' settings */
    uint64_t load_serial;  /* counts loads */
    uint64_t round_serial; /* the same when the outermost load began; none is tried twice in one */
    struct list retired;
    struct footprint trail; /* all that the last survey depends on */
    bool is_unsettled;      /* that survey saw changes under way */
    int load_depth;
    uint64_t catalog_fault_mark;
    uint64_t poll_ns, survey_ns; /* of the last */
    uint64_t give_back_ns;       /* when freed memory goes to the system, or NO_DEADLINE */

    pthread_mutex_t lock;   /* guards the rest */
    struct entry **entries; /* in order of name */
    size_t n_entries;
    bool has_met_ensembles; /* until then, a load need not look at the other entries */
    bool has_chores_posted;
    struct list waits;
    pthread_cond_t alarm_moved;
    uint64_t alarm_ns, chores_ns; /* when the timer wakes, and when it posts the chores */
    struct reload_status reloads;
    struct repository_counts counts;
};

/* entry.c */

/* For the loads that accepted requests wait for, which go on after the close. */
bool repository_check_running(const struct repository *repository, struct error *err);
struct entry *entry_find(const struct repository *repository, const char *name);
/* Finds or adds. */
struct entry *entry_add(struct repository *repository, const char *name, struct error *err);
/* The same, but a name that no file has gets no entry, so that clients cannot fill the table. */
struct entry *entry_find_or_add(struct repository *repository, const char *name, struct error *err);
/* Retires its versions, fails its waits, and marks it as unloaded. */
void entry_unload(struct repository *repository, struct entry *entry);
/* Likewise, and frees it. */
void entry_remove(struct repository *repository, struct entry *entry);
/* NULL if it has none. */
struct resident *entry_highest(const struct entry *entry);
/* Whether a request can use it: it is in memory, or asleep. */
bool entry_is_present(const struct entry *entry);
/* The one with that version number, or NULL. */
struct resident *resident_find(const struct list *residents, int64_t number);
/* A reference, under the lock. `entry` may be NULL. */
struct version *entry_get(const struct entry *entry, const char *name, const char *number,
                          struct error *err);

/* load.c */

enum load_cause {
    LOAD_BY_POLL,   /* these two keep the versions whose files have not changed, */
    LOAD_BY_SURVEY, /* and let a model sleep that is loaded on demand */
    LOAD_BY_REQUEST,
    LOAD_WITH_CALLED, /* for a member of an ensemble that a call loads; keeps unchanged versions */
    LOAD_BY_CALL,     /* loads every version anew */
};

static inline bool load_is_called_for(enum load_cause cause)
{
    return cause == LOAD_BY_CALL || cause == LOAD_WITH_CALLED;
}

/* Makes the entry serve what its files say. On a fault, which it logs and keeps in the entry, the
 * versions that were to be replaced go on serving. */
bool load_entry(struct repository *repository, struct entry *entry, enum load_cause cause,
                struct error *err);
/* The same by LOAD_BY_CALL. `config` may be NULL; it stands in for config.pbtxt from now on. If it
 * differs from the last, every version takes it or none does. */
bool load_by_call(struct repository *repository, struct entry *entry, const char *config,
                  struct error *err);
/* Whether another load could end better than the last. */
bool load_may_succeed(const struct repository *repository, const struct entry *entry);
/* What `tried_mark` would be after a load now. `trail` gets the model's files, and `is_missing`
 * whether it has none; either may be NULL. */
uint64_t load_mark_now(const struct repository *repository, const struct entry *entry,
                       struct footprint *trail, bool *is_missing);

/* members.c */

/* Keeps the names of the members, which are none unless the settings are an ensemble's. */
bool members_note(struct entry *entry, const struct model_settings *settings, struct error *err);
/* Brings the members into memory. Only a call brings back one that a call has unloaded. */
bool members_provide(struct repository *repository, const struct model_settings *settings,
                     enum load_cause cause, bool *is_postponed, struct error *err);
/* Joins an ensemble's steps to the versions that serve now, if they fit. */
bool members_join(struct repository *repository, struct version *version, struct error *err);
/* False for an ensemble that is joined to others than those. */
bool members_are_current(const struct repository *repository, const struct version *version);
/* Retires such versions of the entry. */
void members_drop_stale(struct repository *repository, struct entry *entry);
/* Call it when versions have come or gone. Ensembles follow without a gap where they can, and
 * otherwise load anew or fail. One that had failed is tried again. It may add entries. */
void members_settle(struct repository *repository);
/* An ensemble in memory that has this member, or NULL. */
struct entry *members_find_ensemble(const struct repository *repository,
                                    const struct entry *member);
/* Whether there is one, or one that a request would wake. */
bool members_is_listed(const struct repository *repository, const struct entry *member);
/* Whether a call has unloaded one of its members, or of theirs. */
bool members_lack_one(const struct repository *repository, const struct entry *entry);
/* Makes the entry's last use count for its members, and for theirs, and perhaps holds them. */
void members_pass_down(struct repository *repository, struct entry *entry, bool holds);

/* room.c */

/* Counts more bytes for a version of `entry` that is being loaded, and evicts other models if need
 * be. */
bool room_charge(struct repository *repository, const struct entry *entry,
                 struct resident *resident, size_t size_bytes, struct error *err);
/* Evicts the least recently used model that is on a GPU. False if none can go. */
bool room_make_on_gpu(struct repository *repository, const struct entry *entry);
bool room_is_on_gpu(struct repository *repository, const struct entry *entry);
/* Takes residents that no entry lists any more. */
void room_retire(struct repository *repository, struct list *residents);
void room_retire_one(struct repository *repository, struct resident *resident);
/* Frees the retired versions that are unused, or with `is_final` lets go of them all. Gives freed
 * memory back to the system if that is due. */
void room_sweep(struct repository *repository, bool is_final);
/* Evicts what is idle or over the budget, and sweeps. Returns when it is due again. */
uint64_t room_tidy(struct repository *repository);

/* survey.c */

/* Brings all models in line with their files, as far as the control mode wants. */
void survey_now(struct repository *repository);
/* Polls if that is due, and returns when it is due again. */
uint64_t survey_poll(struct repository *repository);

/* timer.c */

void *timer_main(void *repository); /* the thread */
/* Has the loader look at polls, lifetimes and waits soon. */
void timer_ask_for_chores(struct repository *repository);
/* Ends the waits for an entry, or for all if it is NULL, with what there is. Under the lock. */
void timer_end_waits(struct repository *repository, struct entry *entry);
