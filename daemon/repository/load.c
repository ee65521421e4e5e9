/* daemon/repository/load.c: which of a model's versions to build or keep, and the swap to them. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/repository/build.h"
#include "daemon/util/log.h"

static void load_clear(struct load *load)
{
    model_source_clear(&load->source);
    footprint_clear(&load->settings_files);
    footprint_clear(&load->sources);
    buffer_clear(&load->kept);
}

/* Which versions. */

static void note_fault(struct load *load, const struct error *err)
{
    if (load->fault.code == ERROR_NONE)
        load->fault = *err;
}

static bool is_kept(const struct load *load, const struct resident *resident)
{
    for (size_t i = 0; i < load->kept.size / sizeof(int64_t); i++)
        if (((const int64_t *)load->kept.data)[i] == resident->version->number)
            return true;
    return false;
}

static void keep(struct load *load, const struct resident *resident)
{
    buffer_append(&load->kept, &resident->version->number, sizeof(int64_t));
    load->n_serving++;
}

static bool is_current(const struct load *load, const struct resident *resident,
                       const struct model_file *file)
{
    const struct footprint *sources = &resident->sources;
    return load->cause != LOAD_BY_CALL && resident->generation == load->repository->generation &&
           footprint_has(sources, file->path) &&
           footprint_has(sources, load->source.found.settings_path) &&
           (!load->source.found.folder || footprint_has(sources, load->source.found.config_path)) &&
           !footprint_has_changed(sources) &&
           members_are_current(load->repository, resident->version);
}

static void provide(struct load *load, const struct model_file *file)
{
    const struct resident *old = resident_find(&load->entry->residents, file->version);
    struct error err;
    if (old && is_current(load, old, file)) {
        footprint_add_all(&load->sources, &old->sources);
        keep(load, old);
    } else if (build_version(load, file, &err)) {
        load->n_serving++;
    } else {
        if (load->source.found.n_files > 1)
            error_prefix(&err, "version %" PRId64, file->version);
        note_fault(load, &err);
        if (old)
            keep(load, old);
    }
}

static void provide_versions(struct load *load)
{
    const struct model_source *source = &load->source;
    const struct version_policy *policy = &source->settings.versions;
    struct error err;
    if (!model_source_check_listed(source, &err)) {
        load->has_bad_settings = true;
        note_fault(load, &err);
    }
    for (size_t i = 0; i < source->found.n_files; i++)
        if (model_source_picks(source, i))
            provide(load, &source->found.files[i]);
    if (load->fault.code == ERROR_NONE)
        return;

    /* The last good versions stand in for those that failed: from memory, or else from disk. */
    size_t wanted = policy->n_listed ? policy->n_listed : policy->latest;
    LIST_FOR_EACH (old, struct resident, link, &load->entry->residents)
        if (load->n_serving < wanted && !is_kept(load, old) &&
            !resident_find(&load->built, old->version->number))
            keep(load, old);
    for (size_t i = 0; !load->n_serving && !policy->n_listed && i < source->found.n_files; i++)
        if (!model_source_picks(source, i) && !load->has_bad_settings)
            provide(load, &source->found.files[i]);
}

/* The swap. */

static void insert_in_order(struct list *residents, struct resident *resident)
{
    struct list *place = residents;
    LIST_FOR_EACH (other, struct resident, link, residents)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it mistakes a head for an item */
        if (other->version->number > resident->version->number)
            place = &other->link;
    list_insert_after(place, &resident->link);
}

/* Under the lock. */
static void swap(struct load *load, struct list *leaving)
{
    struct entry *entry = load->entry;
    bool keeps_all = load->kept.failed || (load->fault.code != ERROR_NONE && !load->n_serving);
    LIST_FOR_EACH (old, struct resident, link, &entry->residents) {
        if (resident_find(&load->built, old->version->number) ||
            !(keeps_all || is_kept(load, old))) {
            list_remove(&old->link);
            list_append(leaving, &old->link);
        }
    }
    LIST_FOR_EACH (built, struct resident, link, &load->built) {
        list_remove(&built->link);
        insert_in_order(&entry->residents, built);
        load->repository->counts.loads++;
        entry->used_ns = clock_now_ns();
    }
    if (entry_highest(entry)) {
        entry->number = entry_highest(entry)->version->number;
        entry->is_asleep = false;
    }
}

static void log_leaving(const struct entry *entry, const struct list *leaving)
{
    LIST_FOR_EACH (old, struct resident, link, leaving)
        if (!resident_find(&entry->residents, old->version->number))
            log_model(LEVEL_INFO, entry->name, "model '%s' version %s unloaded", entry->name,
                      old->version->number_text);
}

static void conclude(struct load *load, bool falls_asleep)
{
    struct repository *repository = load->repository;
    struct entry *entry = load->entry;
    struct error *fault = &load->fault;
    /* A model that has neither files nor versions is unknown rather than faulty. */
    bool is_unknown =
        !load->source.found.files && fault->code == ERROR_NOT_FOUND && !entry_is_present(entry);
    bool is_faulty = fault->code != ERROR_NONE && !is_unknown;
    /* Every copy passes through this, so it must raise no alarm. */
    bool only_waits = load->is_postponed && fault->code == ERROR_UNAVAILABLE;
    if (is_faulty)
        error_prefix(fault, "model '%s' %s", entry->name,
                     only_waits ? "waits for its files" : "failed to load");
    bool is_news = is_faulty && (load->cause == LOAD_BY_CALL || !entry->fault ||
                                 strcmp(entry->fault, fault->message) != 0);
    if (is_news)
        log_model(only_waits ? LEVEL_INFO : LEVEL_ERROR, entry->name, "%s", fault->message);

    struct list leaving;
    list_init(&leaving);
    pthread_mutex_lock(&repository->lock);
    mem_free(entry->fault);
    entry->fault = is_faulty ? mem_strdup(fault->message) : NULL;
    repository->counts.failed_loads += is_news && !only_waits;
    entry->is_loading = entry->is_unloaded = false;
    entry->awaits_member = is_faulty && members_lack_one(repository, entry);
    entry->is_asleep |= falls_asleep;
    swap(load, &leaving);
    timer_end_waits(repository, entry);
    pthread_mutex_unlock(&repository->lock);
    log_leaving(entry, &leaving);
    room_retire(repository, &leaving);
}

/* The files that the catalog names, or else its verdict, as one number. */
static uint64_t mark_of(const struct catalog_model *found, const struct error *fault,
                        struct footprint *trail)
{
    if (!found->files)
        return footprint_hash_text(fault->message);
    SCOPED(footprint) files = {0};
    footprint_add(&files, found->settings_path);
    if (found->config_path)
        footprint_add(&files, found->config_path);
    if (found->named_config_path)
        footprint_add(&files, found->named_config_path);
    for (size_t i = 0; i < found->n_files; i++)
        footprint_add(&files, found->files[i].path);
    /* Only config.pbtxt tells which of their files is the model. */
    for (size_t i = 0; found->has_config && i < found->n_version_folders; i++)
        footprint_add(&files, found->version_folders[i].path);
    if (trail)
        footprint_add_all(trail, &files);
    return files.mark;
}

uint64_t load_mark_now(const struct repository *repository, const struct entry *entry,
                       struct footprint *trail, bool *is_missing)
{
    SCOPED(catalog_model) found = {0};
    struct error err;
    bool is_found = catalog_find(repository->settings, entry->name, &found, &err);
    if (is_missing)
        *is_missing = !is_found && err.code == ERROR_NOT_FOUND;
    return mark_of(&found, &err, trail) + footprint_mark_now(&entry->sources);
}

bool load_may_succeed(const struct repository *repository, const struct entry *entry)
{
    return !entry->fault || entry->may_recover ||
           load_mark_now(repository, entry, NULL, NULL) != entry->tried_mark;
}

/* Unlike JSON, the beginning of a config.pbtxt can pass for the whole. */
static bool check_config_is_whole(struct load *load)
{
    const struct catalog_model *found = &load->source.found;
    struct landing landing = build_landing(load, NULL);
    load->is_postponed = found->has_config && !load->source.config_override &&
                         !landing_check(&landing, found->config_path, FILE_CONFIG, &load->fault);
    return !load->is_postponed;
}

/* Only a call's configuration that succeeds is kept, so no version may serve by another. */
static void conclude_override(struct load *load)
{
    const char *old = load->entry->config_override, *new = load->source.config_override;
    if (old && new ? strcmp(old, new) == 0 : old == new)
        return;
    AUTO_FREE char *copy = new ? mem_strdup(new) : NULL;
    if (new && !copy && load->fault.code == ERROR_NONE)
        error_no_memory(&load->fault);
    if (load->fault.code == ERROR_NONE) {
        mem_free(load->entry->config_override);
        load->entry->config_override = MOVE(copy);
    } else {
        room_retire(load->repository, &load->built);
        load->n_serving = 0;
    }
}

/* Returns whether the model is to sleep. */
static bool follow_source(struct load *load)
{
    struct repository *repository = load->repository;
    struct entry *entry = load->entry;
    struct model_source *source = &load->source;
    mem_free(entry->home);
    entry->home = source->found.repository ? mem_strdup(source->found.repository) : NULL;
    footprint_add(&load->settings_files, source->found.settings_path);
    if (source->found.config_path)
        footprint_add(&load->settings_files, source->found.config_path);
    if (!check_config_is_whole(load))
        return false;
    bool is_read = model_source_read_settings(source, repository->settings, &load->fault);
    for (size_t i = 0; i < source->config.side_files.count; i++)
        footprint_add(&load->settings_files, source->config.side_files.items[i]);
    if (!is_read) {
        footprint_add_all(&load->sources, &load->settings_files);
        load->has_bad_settings = model_source_is_mistake(source, &load->fault);
        return false;
    }
    repository->has_met_ensembles |= source->settings.n_steps > 0;
    if (!members_note(entry, &source->settings, &load->fault))
        return false;
    pthread_mutex_lock(&repository->lock);
    entry->max_waits = source->settings.max_queue_length;
    entry->max_wait_ns = source->settings.max_queue_wait_ns;
    pthread_mutex_unlock(&repository->lock);

    bool is_needed = load->cause == LOAD_BY_REQUEST || load_is_called_for(load->cause) ||
                     source->settings.is_pinned || entry_highest(entry);
    bool was_evicted = entry->is_asleep && entry->number;
    if (!is_needed && (was_evicted || repository->settings->loads_on_demand))
        return true;
    if (members_provide(repository, &source->settings, load->cause, &load->is_postponed,
                        &load->fault))
        provide_versions(load);
    if (source->config.remark && !list_is_empty(&load->built))
        log_model(LEVEL_INFO, entry->name, "%s", source->config.remark);
    return false;
}

static bool load_alone(struct repository *repository, struct entry *entry, enum load_cause cause,
                       const char *config, struct error *err)
{
    SCOPED(load) load = {repository, entry, cause, .source.config_override = config};
    list_init(&load.built);
    bool is_found =
        catalog_find(repository->settings, entry->name, &load.source.found, &load.fault);
    uint64_t mark = mark_of(&load.source.found, &load.fault, NULL);
    bool falls_asleep = is_found && follow_source(&load);
    conclude_override(&load);
    conclude(&load, falls_asleep);

    enum error_code code = load.fault.code;
    footprint_clear(&entry->sources);
    footprint_add_all(&entry->sources, &load.sources);
    entry->tried_mark = load.is_postponed ? 0 : mark + entry->sources.mark;
    entry->may_recover = !load.evicted_in_vain &&
                         (code == ERROR_UNAVAILABLE || code == ERROR_NO_MEMORY ||
                          code == ERROR_IO || (entry->members.count && !load.has_bad_settings));
    entry->has_bad_settings = load.has_bad_settings;
    if (load_is_called_for(cause) || cause == LOAD_BY_REQUEST)
        repository->is_unsettled = true; /* the trail may lack files that it has read */
    *err = load.fault;
    return code == ERROR_NONE;
}

static bool load_with_ensembles(struct repository *repository, struct entry *entry,
                                enum load_cause cause, const char *config, struct error *err)
{
    if (repository->load_depth++ == 0)
        repository->round_serial = repository->load_serial;
    entry->is_being_loaded = true;
    bool is_loaded = load_alone(repository, entry, cause, config, err);
    members_drop_stale(repository, entry);
    entry->is_being_loaded = false;
    entry->load_serial = ++repository->load_serial;
    repository->load_depth--;
    members_settle(repository);
    return is_loaded;
}

bool load_entry(struct repository *repository, struct entry *entry, enum load_cause cause,
                struct error *err)
{
    return load_with_ensembles(repository, entry, cause, entry->config_override, err);
}

bool load_by_call(struct repository *repository, struct entry *entry, const char *config,
                  struct error *err)
{
    return load_with_ensembles(repository, entry, LOAD_BY_CALL, config, err);
}
