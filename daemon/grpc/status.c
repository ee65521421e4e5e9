#include "daemon/grpc/status.h"

#include <string.h>

#include "config.h"
#include "daemon/model/model_config.h"

/* Probes. */

enum health { HEALTH_SERVING = 1, HEALTH_NOT_SERVING = 2, HEALTH_SERVICE_UNKNOWN = 3 };

static bool is_ready(const struct door *door)
{
    struct error ignored;
    return door_check_ready(door, &ignored);
}

static Oip__Health health_message(enum health health)
{
    Oip__Health message = OIP__HEALTH__INIT;
    message.has_status = true;
    message.status = health;
    return message;
}

static enum health health_of(const struct door *door)
{
    return is_ready(door) ? HEALTH_SERVING : HEALTH_NOT_SERVING;
}

static bool asks_for_us(const struct job *job)
{
    const char *service = ((const Oip__Subject *)job->request)->name;
    return !service[0] || strcmp(service, "inference.GRPCInferenceService") == 0;
}

void grpc_health_check(struct job *job)
{
    Oip__Health message = health_message(health_of(job->door));
    if (asks_for_us(job)) {
        job_succeed(job, &message.base);
        return;
    }
    error_record(&job->error, ERROR_NOT_FOUND,
                 "the only service is inference.GRPCInferenceService, for which an empty name "
                 "stands too");
    job_fail(job);
}

static void report_change(struct rpc *rpc)
{
    Oip__Health message = health_message(health_of(rpc->peer->hall->door));
    if (rpc->last_report == HEALTH_SERVICE_UNKNOWN || rpc->last_report == (int)message.status)
        return;
    rpc->last_report = (int)message.status;
    job_push_reply(rpc, &message.base);
}

void grpc_health_watch(struct job *job)
{
    Oip__Health message =
        health_message(asks_for_us(job) ? health_of(job->door) : HEALTH_SERVICE_UNKNOWN);
    job->rpc->last_report = (int)message.status;
    job->rpc->poll = report_change;
    job_succeed(job, &message.base);
}

static void answer_verdict(struct job *job, bool is_true)
{
    Oip__Verdict verdict = OIP__VERDICT__INIT;
    verdict.has_is_true = verdict.is_true = is_true;
    job_succeed(job, &verdict.base);
}

void grpc_server_live(struct job *job)
{
    answer_verdict(job, true);
}

void grpc_server_ready(struct job *job)
{
    answer_verdict(job, is_ready(job->door));
}

static struct version *get_version(struct job *job)
{
    const Oip__Subject *model = job->request;
    return repository_get(job->door->repository, model->name,
                          model->version[0] ? model->version : NULL, &job->error);
}

void grpc_model_ready(struct job *job)
{
    OWNED(version) *version = get_version(job);
    answer_verdict(job, version != NULL);
}

/* Metadata. Its lists are appended an item at a time, as messages of their own. */

void grpc_server_metadata(struct job *job)
{
    Oip__ServerMetadata metadata = OIP__SERVER_METADATA__INIT;
    metadata.name = (char *)job->door->settings->server_name;
    metadata.version = PACKAGE_VERSION;
    metadata.extensions = (char **)door_extensions(job->door);
    while (metadata.extensions[metadata.n_extensions])
        metadata.n_extensions++;
    job_succeed(job, &metadata.base);
}

static void add_number(void *out, struct version *version)
{
    Oip__ModelMetadata part = OIP__MODEL_METADATA__INIT;
    part.n_versions = 1;
    part.versions = (char *[]){version->number_text};
    proto_append(out, &part.base);
}

static void add_ports(struct buffer *out, const struct port *ports, size_t count, bool are_inputs)
{
    for (const struct port *port = ports; port < ports + count; port++) {
        Oip__Tensor tensor = proto_tensor(port->name, port->dtype, &port->shape);
        Oip__ModelMetadata part = OIP__MODEL_METADATA__INIT;
        part.inputs = part.outputs = (Oip__Tensor *[]){&tensor};
        part.n_inputs = are_inputs;
        part.n_outputs = !are_inputs;
        proto_append(out, &part.base);
    }
}

static void answer_metadata(struct job *job, struct version *version, uint64_t timeout_ns UNUSED)
{
    struct buffer *out = &job->reply.own;
    if (job->version ||
        !repository_visit_model(job->door->repository, version->name, add_number, out, &job->error))
        add_number(out, version);
    add_ports(out, version->ports.inputs, version->ports.n_inputs, true);
    add_ports(out, version->ports.outputs, version->ports.n_outputs, false);
    Oip__ModelMetadata metadata = OIP__MODEL_METADATA__INIT;
    metadata.name = version->name;
    metadata.platform = (char *)version_platform(version);
    job_succeed(job, &metadata.base);
}

void grpc_model_metadata(struct job *job)
{
    const Oip__Subject *model = job->request;
    job_use_model(job, model->name, model->version, 0, answer_metadata);
}

static void answer_config(struct job *job, struct version *version, uint64_t timeout_ns UNUSED)
{
    SCOPED(buffer) config = {0};
    model_config_encode(version, &config);
    job->reply.own.failed |= config.failed;
    Oip__ConfigResponse response = OIP__CONFIG_RESPONSE__INIT;
    response.has_config = true;
    response.config = (ProtobufCBinaryData){config.size, (uint8_t *)config.data};
    job_succeed(job, &response.base);
}

void grpc_model_config(struct job *job)
{
    const Oip__Subject *model = job->request;
    job_use_model(job, model->name, model->version, 0, answer_config);
}

/* Statistics. */

static Oip__Duration *duration_message(Oip__Duration *message, struct duration duration)
{
    oip__duration__init(message);
    message->count = duration.count;
    message->ns = duration.ns;
    return message;
}

/* It lasts to the end of the block. */
#define DURATION(duration) duration_message(&(Oip__Duration){0}, duration)

struct batch_messages {
    Oip__BatchTimes *list[STATS_BATCH_SIZES];
    Oip__BatchTimes items[STATS_BATCH_SIZES];
    Oip__Duration phases[STATS_BATCH_SIZES][PHASE_COUNT];
};

static void describe_batches(const struct stats *stats, struct batch_messages *out)
{
    for (size_t i = 0; i < stats->n_batch_sizes; i++) {
        Oip__BatchTimes *item = out->list[i] = &out->items[i];
        oip__batch_times__init(item);
        item->batch_size = stats->batch_sizes[i].rows;
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            duration_message(&out->phases[i][phase], stats->batch_sizes[i].phases[phase]);
        item->compute_input = &out->phases[i][PHASE_INPUT];
        item->compute_infer = &out->phases[i][PHASE_INFER];
        item->compute_output = &out->phases[i][PHASE_OUTPUT];
    }
}

static void add_statistics(void *context, struct version *version)
{
    struct job *job = context;
    struct version_status status;
    service_status(job->door->service, version, &status);
    const struct stats *stats = &status.stats;

    Oip__RequestTimes times = OIP__REQUEST_TIMES__INIT;
    times.success = DURATION(stats->success);
    times.fail = DURATION(stats->fail);
    times.queue = DURATION(stats->queue);
    times.compute_input = DURATION(stats->phases[PHASE_INPUT]);
    times.compute_infer = DURATION(stats->phases[PHASE_INFER]);
    times.compute_output = DURATION(stats->phases[PHASE_OUTPUT]);
    times.cache_hit = times.cache_miss = DURATION((struct duration){0});
    struct batch_messages batches;
    describe_batches(stats, &batches);
    Oip__MemoryUsage memory = OIP__MEMORY_USAGE__INIT;
    memory.type = "CPU";
    memory.byte_size = version->info->weight_bytes;

    Oip__Statistics item = OIP__STATISTICS__INIT;
    item.name = version->name;
    item.version = version->number_text;
    item.last_inference = stats->last_inference_ms;
    item.inference_count = stats->rows;
    item.execution_count = stats->runs;
    item.inference_stats = &times;
    item.n_batch_stats = stats->n_batch_sizes;
    item.batch_stats = batches.list;
    item.memory_usage = &memory;
    Oip__StatisticsList list = OIP__STATISTICS_LIST__INIT;
    list.item = &item;
    proto_append(&job->reply.own, &list.base);
}

static bool gather_statistics(struct job *job)
{
    const Oip__Subject *model = job->request;
    job->model = model->name[0] ? model->name : NULL;
    if (!job->model || !model->version[0])
        return repository_visit_model(job->door->repository, job->model, add_statistics, job,
                                      &job->error);
    OWNED(version) *version = get_version(job);
    if (version)
        add_statistics(job, version);
    return version != NULL;
}

void grpc_statistics(struct job *job)
{
    job_end(job, gather_statistics(job));
}
