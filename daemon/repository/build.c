#include "daemon/repository/build.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/util/log.h"

/* One try at a version. */
struct build {
    struct load *load;
    const struct model_file *file;
    struct resident *resident;
    struct landing landing;
};

struct landing build_landing(const struct load *load, const struct resident *old)
{
    const struct repository *repository = load->repository;
    if (load->cause != LOAD_BY_POLL)
        return (struct landing){.is_vouched_for = load_is_called_for(load->cause) ||
                                                  !atomic_load(&repository->is_started)};
    return (struct landing){
        .poll_interval_ns = repository->settings->poll_interval_ns,
        .polled = &load->entry->sources,
        .replaced = old ? &old->model_files : NULL,
    };
}

/* A file's size counts before it is read, so that room is made in time. */
static bool before_read(void *context, const char *path, struct error *err)
{
    struct build *build = context;
    struct load *load = build->load;
    struct resident *resident = build->resident;
    if (footprint_has(&resident->model_files, path))
        return true;
    enum file_role role = resident->model_files.paths.size ? FILE_WEIGHTS : FILE_MODEL;
    uint64_t size_bytes = footprint_add(&resident->model_files, path);
    if (!landing_check(&build->landing, path, role, err)) {
        load->is_postponed = true;
        return false;
    }
    return room_charge(load->repository, load->entry, resident, (size_t)size_bytes, err);
}

static struct model *read_model(struct build *build, struct error *err)
{
    const struct load *load = build->load;
    struct service *service = load->repository->service;
    struct model_options options = settings_model_options(load->repository->first_settings);
    options.root = load->source.found.repository;
    options.before_read = before_read;
    options.context = build;
    /* Waiting for room is no GPU's fault, so the model's own file comes before their watch. */
    if (!before_read(build, build->file->path, err) ||
        !service_begin_load(service, &load->source.settings, &options, err))
        return NULL;
    struct model *model = model_load(build->file->path, &options, err);
    service_end_load(service);
    return model;
}

static bool prepare(struct build *build, struct error *err)
{
    struct load *load = build->load;
    const struct model_file *file = build->file;
    struct repository *repository = load->repository;
    struct resident *resident = build->resident;
    bool is_ensemble = load->source.settings.n_steps > 0;
    struct model *model = NULL;
    if (is_ensemble)
        footprint_add(&resident->model_files, file->path);
    else
        model = read_model(build, err);
    footprint_add_all(&resident->sources, &resident->model_files);
    footprint_add_all(&resident->sources, &load->settings_files);
    if (!model && !is_ensemble)
        return false;
    struct version *version = resident->version = version_new(
        load->entry->name, file->version, model, service_codecs(repository->service), err);
    if (!version)
        return false;
    bool fits = model_source_complete(&load->source, repository->settings, file, version,
                                      &resident->sources, err);
    if (resident->sources.paths.failed)
        return error_no_memory(err);
    if (footprint_has_changed(&resident->sources)) {
        load->is_postponed = true;
        return error_set(err, ERROR_UNAVAILABLE, "its files changed while they were read");
    }
    if (!fits) {
        load->has_bad_settings |= model_source_is_mistake(&load->source, err);
        return false;
    }
    if (is_ensemble && !members_join(repository, version, err))
        return false;
    size_t size_bytes = MAX(version->info->weight_bytes, resident->size_bytes);
    return room_charge(repository, load->entry, resident, size_bytes - resident->size_bytes, err);
}

enum outcome { OUTCOME_READY, OUTCOME_FAILED, OUTCOME_NO_GPU_ROOM };

static enum outcome try_build(struct load *load, const struct model_file *file,
                              bool settles_for_cpu, struct error *err)
{
    struct repository *repository = load->repository;
    struct resident *resident = mem_new(1, sizeof *resident);
    if (!resident) {
        error_no_memory(err);
        return OUTCOME_FAILED;
    }
    resident->generation = repository->generation;
    const struct resident *old = resident_find(&load->entry->residents, file->version);
    struct build build = {load, file, resident, build_landing(load, old)};
    enum outcome outcome = OUTCOME_FAILED;
    bool is_wanted = load->cause == LOAD_BY_REQUEST ? repository_check_running(repository, err)
                                                    : repository_check_open(repository, err);
    if (is_wanted && prepare(&build, err)) {
        resident->version->settles_for_cpu = settles_for_cpu;
        if (service_adopt(repository->service, resident->version, err))
            outcome = OUTCOME_READY;
        else if (err->code == ERROR_UNAVAILABLE)
            outcome = OUTCOME_NO_GPU_ROOM;
    }
    footprint_add_all(&load->sources, &resident->sources);
    if (outcome == OUTCOME_READY)
        list_append(&load->built, &resident->link);
    else
        room_retire_one(repository, resident);
    return outcome;
}

bool build_version(struct load *load, const struct model_file *file, struct error *err)
{
    struct repository *repository = load->repository;
    struct entry *entry = load->entry;
    pthread_mutex_lock(&repository->lock);
    entry->is_loading = true;
    pthread_mutex_unlock(&repository->lock);

    uint64_t start_ns = clock_now_ns();
    enum outcome outcome = try_build(load, file, false, err);
    uint64_t evictions = repository->counts.evictions;
    while (outcome == OUTCOME_NO_GPU_ROOM && room_make_on_gpu(repository, entry))
        outcome = try_build(load, file, false, err);
    /* A swap must not move a model to the CPU only because its predecessor is in the way. */
    if (outcome == OUTCOME_NO_GPU_ROOM && !room_is_on_gpu(repository, entry))
        outcome = try_build(load, file, true, err);
    load->evicted_in_vain |= outcome != OUTCOME_READY && repository->counts.evictions > evictions;
    if (outcome != OUTCOME_READY)
        return false;
    struct version *version = resident_find(&load->built, file->version)->version;
    version->load_ns = clock_now_ns() - start_ns;
    log_model(LEVEL_INFO, entry->name,
              "model '%s' version %" PRId64 " loaded from %s in %" PRIu64 " ms", entry->name,
              file->version, file->path, version->load_ns / NS_PER_MS);
    return true;
}
