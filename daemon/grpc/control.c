#include "daemon/grpc/control.h"

#include <inttypes.h>
#include <string.h>

/* The repository. */

static bool check_repository_name(const char *name, struct error *err)
{
    return !name[0] || error_set(err, ERROR_UNSUPPORTED,
                                 "repository_name must be empty: all folders serve as one");
}

static void add_entry(void *context, const struct index_entry *found)
{
    struct job *job = context;
    const Oip__IndexRequest *request = job->request;
    if (request->ready && !(found->state && strcmp(found->state, "READY") == 0))
        return;
    struct grpc_text name, reason;
    char number[24];
    grpc_text_mend(&name, found->name);
    grpc_text_mend(&reason, found->reason ? found->reason : "");
    snprintf(number, sizeof number, "%" PRId64, found->version);

    Oip__IndexEntry entry = OIP__INDEX_ENTRY__INIT;
    entry.name = name.text;
    entry.version = found->version ? number : NULL;
    entry.state = (char *)found->state;
    entry.reason = found->reason ? reason.text : NULL;
    Oip__IndexList list = OIP__INDEX_LIST__INIT;
    list.item = &entry;
    proto_append(&job->reply.own, &list.base);
}

void grpc_index(struct job *job)
{
    const Oip__IndexRequest *request = job->request;
    job_end(job, check_repository_name(request->repository_name, &job->error) &&
                     repository_index(job->door->repository, add_entry, job, &job->error));
}

struct pending_change {
    struct change change;
    struct job *job;
};

static void on_changed(struct change *change)
{
    struct job *job = CONTAINER_OF(change, struct pending_change, change)->job;
    job->error = change->error;
    if (change_blames_model(change))
        job_fail_as(job, GRPC_INVALID_ARGUMENT);
    else
        job_end(job, change->error.code == ERROR_NONE);
}

static bool take_parameter(struct change *change, const Oip__ChangeParameter *parameter,
                           struct error *err)
{
    const Oip__ChangeValue *value = parameter->value;
    if (strcmp(parameter->key, "config") == 0) {
        change->config = value ? value->text : NULL;
        return change->config ||
               error_set(err, ERROR_INVALID, "'config' must be a string that holds JSON");
    }
    if (strcmp(parameter->key, "unload_dependents") != 0)
        return change_check_parameter(parameter->key, err);
    change->unloads_dependents = value && value->flag;
    return (value && value->has_flag) ||
           error_set(err, ERROR_INVALID, "'unload_dependents' must be true or false");
}

static bool begin_change(struct job *job, bool unloads, struct error *err)
{
    const Oip__ChangeRequest *request = job->request;
    job->model = request->model_name;
    if (!check_repository_name(request->repository_name, err))
        return false;
    struct pending_change *pending = proto_allocate(&job->memory, 1, sizeof *pending, err);
    if (!pending)
        return false;
    for (size_t i = 0; i < request->n_parameters; i++)
        if (!take_parameter(&pending->change, request->parameters[i], err))
            return false;
    pending->job = job;
    pending->change.name = request->model_name;
    pending->change.unloads = unloads;
    pending->change.done = on_changed;
    repository_change(job->door->repository, &pending->change);
    return true;
}

void grpc_load(struct job *job)
{
    if (!begin_change(job, false, &job->error))
        job_fail(job);
}

void grpc_unload(struct job *job)
{
    if (!begin_change(job, true, &job->error))
        job_fail(job);
}

/* Shared memory. */

static void add_region(void *out, const struct shm_description *description)
{
    struct grpc_text name, key;
    grpc_text_mend(&name, description->name);
    grpc_text_mend(&key, description->key);
    Oip__Region region = OIP__REGION__INIT;
    region.name = name.text;
    region.key = key.text;
    region.has_offset = region.has_byte_size = true;
    region.offset = description->offset;
    region.byte_size = description->size_bytes;
    Oip__RegionEntry entry = OIP__REGION_ENTRY__INIT;
    entry.name = name.text;
    entry.region = &region;
    Oip__RegionList list = OIP__REGION_LIST__INIT;
    list.item = &entry;
    proto_append(out, &list.base);
}

void grpc_shm_status(struct job *job)
{
    const Oip__Subject *region = job->request;
    job_end(job, shm_list(service_shm(job->door->service), region->name, add_region,
                          &job->reply.own, &job->error));
}

void grpc_shm_register(struct job *job)
{
    const Oip__Region *region = job->request;
    struct shm_description description = {region->name, region->key, region->offset,
                                          region->byte_size};
    bool is_taken = false;
    bool ok = shm_register(service_shm(job->door->service), &description, &is_taken, &job->error);
    if (!ok && is_taken)
        job_fail_as(job, GRPC_ALREADY_EXISTS);
    else
        job_end(job, ok);
}

void grpc_shm_unregister(struct job *job)
{
    shm_unregister(service_shm(job->door->service), ((const Oip__Subject *)job->request)->name);
    job_succeed(job, NULL);
}

void grpc_cuda_status(struct job *job)
{
    const char *name = ((const Oip__Subject *)job->request)->name;
    job_end(job, !name[0] || error_set(&job->error, ERROR_NOT_FOUND,
                                       "no CUDA shared memory region is named '%.300s'", name));
}

void grpc_cuda_register(struct job *job)
{
    error_record(&job->error, ERROR_UNSUPPORTED, NO_CUDA_SHARED_MEMORY);
    job_fail(job);
}

void grpc_cuda_unregister(struct job *job)
{
    job_succeed(job, NULL);
}
