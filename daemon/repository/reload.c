/* daemon/repository/reload.c: taking new settings, all or none. */
#include "daemon/repository/listing.h"
#include "daemon/repository/model_source.h"
#include "daemon/repository/state.h"
#include "daemon/util/log.h"

/* Whether the version in memory is still the one on disk, whatever became of its settings. */
static bool is_on_disk(const struct resident *resident, const struct model_source *source)
{
    for (size_t i = 0; i < source->found.n_files; i++)
        if (model_source_picks(source, i) &&
            footprint_has(&resident->sources, source->found.files[i].path))
            return !footprint_has_changed(&resident->model_files);
    return false;
}

static bool check_model(const struct entry *entry, const char *name, const struct settings *next,
                        struct error *err)
{
    SCOPED(model_source) source = {0};
    if (!catalog_find(next, name, &source.found, err))
        return true; /* a fault of the model, which its load will report */
    source.config_override = entry ? entry->config_override : NULL;
    if (!model_source_read_settings(&source, next, err))
        return !model_source_is_mistake(&source, err); /* likewise */
    if (!model_source_check_listed(&source, err))
        return false;
    if (!entry)
        return true;
    LIST_FOR_EACH (resident, struct resident, link, &entry->residents) {
        SCOPED(model_settings) fitted = {0};
        if (is_on_disk(resident, &source) &&
            !model_source_fit(&source, next, resident->version->model, &fitted, err))
            return false;
    }
    return true;
}

static bool check_models(const struct repository *repository, const struct settings *next,
                         struct error *err)
{
    SCOPED(region) memory = {0};
    struct text_list names = {0};
    if (!settings_check_models_given(next, err) || !listing_all(next, &memory, &names, NULL, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        const struct entry *entry = entry_find(repository, names.items[i]);
        bool is_wanted = entry ? !entry->is_unloaded
                               : repository->first_settings->control_mode != CONTROL_EXPLICIT;
        if (is_wanted && !check_model(entry, names.items[i], next, err))
            return false;
    }
    return true;
}

static bool convince_parties(struct repository *repository, const struct settings *next,
                             struct error *err)
{
    struct reload_party *objector = NULL;
    LIST_FOR_EACH (party, struct reload_party, link, &repository->parties)
        if (!objector && !party->prepare(party, next, err))
            objector = party;
    LIST_FOR_EACH (party, struct reload_party, link, &repository->parties) {
        if (party == objector)
            break;
        party->conclude(party, !objector);
    }
    return !objector;
}

static bool have_same_defaults(const struct settings *a, const struct settings *b)
{
    return a->max_batch_rows == b->max_batch_rows && a->max_queue_length == b->max_queue_length &&
           a->max_queue_wait_ns == b->max_queue_wait_ns &&
           a->idle_lifetime_ns == b->idle_lifetime_ns;
}

static void put_in_force(struct repository *repository, struct settings *next)
{
    char changed[REASON_BYTES], pending[REASON_BYTES];
    settings_list_changes(repository->settings, next, true, changed, sizeof changed);
    settings_list_changes(repository->first_settings, next, false, pending, sizeof pending);
    repository->generation += !have_same_defaults(repository->settings, next);
    service_apply_limits(repository->service, next);

    struct settings *old = repository->reloaded_settings;
    pthread_rwlock_wrlock(&repository->settings_lock);
    repository->settings = repository->reloaded_settings = next;
    pthread_rwlock_unlock(&repository->settings_lock);
    pthread_mutex_lock(&repository->lock);
    repository->counts.limit_bytes = next->max_model_bytes;
    snprintf(repository->reloads.needs_restart, REASON_BYTES, "%s", pending);
    pthread_mutex_unlock(&repository->lock);

    survey_now(repository);
    settings_free(old);
    log_line("reloaded%s%s", changed[0] ? ", with a new " : "", changed);
    if (pending[0])
        log_warning("only a restart will change %s", pending);
}

static void run_reload(struct task *task)
{
    struct reload *reload = CONTAINER_OF(task, struct reload, task);
    struct repository *repository = reload->repository;
    struct error *err = &reload->error;
    OWNED(settings) *next = repository_check_open(repository, err)
                                ? settings_read_again(repository->first_settings, err)
                                : NULL;
    bool ok =
        next && check_models(repository, next, err) && convince_parties(repository, next, err);
    if (ok) {
        put_in_force(repository, MOVE(next));
        *err = (struct error){0};
    } else {
        log_error("reload failed, so nothing has changed: %s", err->message);
    }
    pthread_mutex_lock(&repository->lock);
    repository->reloads.error = *err;
    repository->reloads.succeeded += ok;
    repository->reloads.failed += !ok;
    pthread_mutex_unlock(&repository->lock);
    timer_ask_for_chores(repository);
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
