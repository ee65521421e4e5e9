/* daemon/repository/repository.h: the models that are served. Loads and unloads happen one at a
 * time, in order of arrival, on a thread of their own. Any thread may call. */
#pragma once
#include "daemon/service/service.h"

struct repository;

/* Checks the files and folders that the settings name, and loads nothing yet. */
struct repository *repository_new(const struct settings *settings, struct service *service,
                                  struct error *err);
/* Waits for a load that has begun. */
void repository_free(struct repository *repository);

/* Begins the loads that the settings ask for at start. `started` is called when they have ended,
 * and learns whether the daemon can go on; if not, repository_check_ready says why. */
void repository_start(struct repository *repository, void (*started)(void *context, bool can_serve),
                      void *context);
/* From now on, every call that can fail does so with ERROR_UNAVAILABLE, but for the waits of
 * requests that were accepted before. */
void repository_close(struct repository *repository);
bool repository_check_open(const struct repository *repository, struct error *err);
/* Closes it, and fails those too. */
void repository_abort(struct repository *repository);
/* True from the end of the first loads until it is closed; under --strict-readiness, only while no
 * model is down for a fault. */
bool repository_check_ready(struct repository *repository, struct error *err);

/* A reference to a version that is ready. `number` is its text, or NULL for the highest. */
struct version *repository_get(struct repository *repository, const char *name, const char *number,
                               struct error *err);
/* The same for a request, which counts as a use. `must_wait` tells that it failed only because the
 * model is not in memory, and that repository_await will bring it there. */
struct version *repository_use(struct repository *repository, const char *name, const char *number,
                               bool *must_wait, struct error *err);
/* Likewise for a request that began to arrive while the repository was open, but could not yet name
 * its model. */
struct version *repository_use_accepted(struct repository *repository, const char *name,
                                        const char *number, bool *must_wait, struct error *err);

/* Start from {0}. The texts are borrowed until `done`. */
struct load_wait {
    const char *name, *number;
    uint64_t timeout_ns; /* 0 for the model's longest wait */
    /* Called once, on any thread and under a lock, so it may do no more than post a task. */
    void (*done)(struct load_wait *wait);
    struct version *version; /* a reference; or NULL, and the error says why */
    struct error error;

    /* The repository's own. */
    struct entry *entry;
    uint64_t start_ns, deadline_ns;
    bool is_cancelled;
    struct list link;
};
void repository_await(struct repository *repository, struct load_wait *wait);
/* Hastens `done`. It may come before repository_await, or after `done`. */
void repository_cancel_wait(struct repository *repository, struct load_wait *wait);
/* What remains of its timeout, for the request's own: at least 1, or 0 if it had none. */
uint64_t load_wait_time_left(const struct load_wait *wait);

/* Adds the names of the models that a request can use, in order, whether in memory or not. */
bool repository_list(struct repository *repository, struct region *memory, struct text_list *names,
                     struct error *err);
/* Calls `visit` with each ready version of one model, the highest first, and fails if there is
 * none. A name of NULL stands for all models. */
bool repository_visit_model(struct repository *repository, const char *name,
                            void (*visit)(void *context, struct version *version), void *context,
                            struct error *err);
/* The same for all models, in order of name. */
bool repository_visit(struct repository *repository,
                      void (*visit)(void *context, struct version *version), void *context,
                      struct error *err);

struct index_entry {
    const char *name;
    const char *state;  /* READY, LOADING or UNAVAILABLE; NULL if it was never loaded */
    int64_t version;    /* 0 if there is none */
    const char *reason; /* why it is unavailable, or why the last reload failed; else NULL */
};
/* Calls `visit` with each ready version, and each other model on disk. It reads folders, so keep it
 * off the event loops. `visit` must not call the repository. */
bool repository_index(struct repository *repository,
                      void (*visit)(void *context, const struct index_entry *entry), void *context,
                      struct error *err);

struct repository_counts {
    uint64_t loads, failed_loads, evictions; /* a fault that only repeats itself counts once */
    size_t faulty_models;                    /* whose last load failed */
    size_t used_bytes, limit_bytes;          /* of --max-model-memory */
};
void repository_count(struct repository *repository, struct repository_counts *out);

/* A load, which reloads a loaded model, or an unload. */
struct change {
    const char *name;
    bool unloads;
    /* An ensemble takes along the members that were loaded for it, unless another needs them. */
    bool unloads_dependents;
    /* Optional, and borrowed until `done`: the parameter "config", a ModelConfig as JSON. It stands
     * in for config.pbtxt until the next load or unload call. */
    const char *config;
    void (*done)(struct change *change); /* called once, on any thread */
    struct error error;                  /* ERROR_NONE if all went well */

    /* The repository's own. */
    struct repository *repository;
    struct task task;
};
/* Refuses a parameter that, ignored, would load another model than the client meant. */
bool change_check_parameter(const char *key, struct error *err);
void repository_change(struct repository *repository, struct change *change);
/* Such a failure is a bad request, though its code would blame the server. */
static inline bool change_blames_model(const struct change *change)
{
    enum error_code code = change->error.code;
    return code == ERROR_UNSUPPORTED || code == ERROR_TOO_LARGE || code == ERROR_IO;
}

/* A reload reads the command line and the config file again, and then looks at the models on disk.
 * It is all or nothing. */
struct reload {
    void (*done)(struct reload *reload); /* called once, on any thread, when the loads have ended */
    struct error error;                  /* ERROR_NONE if all went well; it has been logged */

    /* The repository's own. */
    struct repository *repository;
    struct task task;
};
/* Not again with the same `reload` before its `done`. */
void repository_reload(struct repository *repository, struct reload *reload);

/* Someone else with a part in reloads. Both calls come on the repository's thread. */
struct reload_party {
    /* Reads what it will need, and changes nothing yet. False fails the whole reload. `next` is
     * borrowed until `conclude`. Of its members, heed those whose flag is marked `reloads`. */
    bool (*prepare)(struct reload_party *party, const struct settings *next, struct error *err);
    /* Follows every `prepare` that succeeded: put that to use, or drop it. */
    void (*conclude)(struct reload_party *party, bool is_accepted);
    struct list link;
};
/* Call it before repository_start. The party must last until repository_close has been called and
 * every reload is done. */
void repository_add_party(struct repository *repository, struct reload_party *party);

struct reload_status {
    uint64_t succeeded, failed;
    struct error error;               /* of the last reload; ERROR_NONE if it succeeded */
    char needs_restart[REASON_BYTES]; /* settings that differ from those in force: "threads, ..." */
};
void repository_reload_status(struct repository *repository, struct reload_status *out);
