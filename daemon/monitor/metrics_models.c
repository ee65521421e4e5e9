#include "daemon/monitor/metrics_models.h"

#include "base/clock.h"

/* A family's samples must stand together, so all versions are read before any is printed. */
struct reading {
    uint64_t load_ns;
    struct buffer labels;
    struct version_status status;
    uint64_t host_bytes;
};

struct readings {
    struct service *service;
    struct buffer memory;
    const struct reading *first, *end;
};

static void take_reading(void *context, struct version *version)
{
    struct readings *readings = context;
    struct reading *reading = (struct reading *)buffer_reserve(&readings->memory, sizeof *reading);
    if (!reading)
        return;
    *reading =
        (struct reading){.host_bytes = version->info->weight_bytes, .load_ns = version->load_ns};
    service_status(readings->service, version, &reading->status);
    metrics_label(&reading->labels, "model", version->name);
    metrics_label(&reading->labels, "version", version->number_text);
    buffer_commit(&readings->memory, sizeof *reading);
}

/* In `value`, the version's reading is `r`. */
#define PER_VERSION(name, type, help, value)                          \
    do {                                                              \
        metrics_begin(writer, name, type, help);                      \
        for (const struct reading *r = all->first; r < all->end; r++) \
            metrics_sample(writer, &r->labels, (double)(value));      \
    } while (0)

static void print_histograms(struct metrics_writer *writer, const struct readings *all)
{
    metrics_begin(writer, "inferd_request_duration_seconds", "histogram",
                  "From the headers of a request that succeeded to its result.");
    for (const struct reading *r = all->first; r < all->end; r++)
        metrics_histogram(writer, &r->labels,
                          &(struct buckets){time_bucket_bounds_ns, TIME_BUCKETS,
                                            r->status.stats.success_buckets,
                                            r->status.stats.success.ns, NS_PER_S});
    metrics_begin(writer, "inferd_queue_duration_seconds", "histogram",
                  "The part of that spent waiting for a worker.");
    for (const struct reading *r = all->first; r < all->end; r++)
        metrics_histogram(writer, &r->labels,
                          &(struct buckets){time_bucket_bounds_ns, TIME_BUCKETS,
                                            r->status.stats.queue_buckets, r->status.stats.queue.ns,
                                            NS_PER_S});
    metrics_begin(writer, "inferd_batch_rows", "histogram", "Rows in a run.");
    for (const struct reading *r = all->first; r < all->end; r++)
        metrics_histogram(writer, &r->labels,
                          &(struct buckets){row_bucket_bounds, ROW_BUCKETS,
                                            r->status.stats.row_buckets, r->status.stats.rows, 1});
}

static uint64_t compute_ns(const struct stats *stats)
{
    return stats->phases[PHASE_INPUT].ns + stats->phases[PHASE_INFER].ns +
           stats->phases[PHASE_OUTPUT].ns;
}

static void print_own(struct metrics_writer *writer, const struct readings *all)
{
    metrics_single(writer, "inferd_loaded_versions", "gauge", "Versions of models that are ready.",
                   (double)(all->end - all->first));
    PER_VERSION("inferd_waiting_requests", "gauge", "Requests in the queue.",
                r->status.waiting_requests);
    PER_VERSION("inferd_running_requests", "gauge", "Requests that are being computed.",
                r->status.running_requests);
    PER_VERSION("inferd_model_merges", "gauge", "1 if requests are merged into batches.",
                r->status.merges);
    PER_VERSION("inferd_model_host_bytes", "gauge", "Weights in main memory.", r->host_bytes);
    PER_VERSION("inferd_model_gpu_bytes", "gauge", "Memory held on GPUs.", r->status.device_bytes);
    PER_VERSION("inferd_gpu_runs_total", "counter", "Runs that used a GPU.",
                r->status.stats.device_runs);
    PER_VERSION("inferd_compute_seconds_total", "counter",
                "The time of each request's run, which a batch's members share.",
                (double)compute_ns(&r->status.stats) / NS_PER_S);
}

/* These go untyped, because a counter's name must end in _total, and only a histogram's may end in
 * _count. Queries do not care. */
static void print_triton(struct metrics_writer *writer, const struct readings *all)
{
    static const char *const reasons[FAILURE_COUNT] = {"REJECTED", "CANCELED", "BACKEND", "OTHER"};
    PER_VERSION("nv_inference_request_success", "untyped", "Requests that succeeded.",
                r->status.stats.success.count);
    metrics_begin(writer, "nv_inference_request_failure", "untyped", "Requests that failed.");
    for (const struct reading *r = all->first; r < all->end; r++)
        for (int i = 0; i < FAILURE_COUNT; i++)
            metrics_sample_by(writer, &r->labels, "reason", reasons[i],
                              (double)r->status.stats.failures[i]);
    PER_VERSION("nv_inference_count", "untyped", "Rows computed.", r->status.stats.rows);
    PER_VERSION("nv_inference_exec_count", "untyped", "Runs.", r->status.stats.runs);
    PER_VERSION("nv_inference_pending_request_count", "untyped", "Requests in the queue.",
                r->status.waiting_requests);
}

static void print_triton_durations(struct metrics_writer *writer, const struct readings *all)
{
    static const char *const names[PHASE_COUNT] = {"nv_inference_compute_input_duration_us",
                                                   "nv_inference_compute_infer_duration_us",
                                                   "nv_inference_compute_output_duration_us"};
    PER_VERSION("nv_inference_request_duration_us", "untyped", "Time from headers to result.",
                r->status.stats.success.ns / (double)NS_PER_US);
    PER_VERSION("nv_inference_queue_duration_us", "untyped", "Time in the queue.",
                r->status.stats.queue.ns / (double)NS_PER_US);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        PER_VERSION(names[phase], "untyped", "Time in one part of the runs.",
                    r->status.stats.phases[phase].ns / (double)NS_PER_US);
    PER_VERSION("nv_model_load_duration_secs", "gauge", "Time to load and warm the version.",
                r->load_ns / (double)NS_PER_S);
}

void metrics_print_models(struct metrics_writer *writer, const struct door *door,
                          bool has_triton_durations)
{
    struct readings all = {.service = door->service};
    struct error err;
    /* A server that is stopping shows no models, and still has its other figures. */
    if (!repository_visit(door->repository, take_reading, &all, &err))
        writer->out->failed |= err.code == ERROR_NO_MEMORY;
    writer->out->failed |= all.memory.failed;
    struct reading *items = (struct reading *)all.memory.data;
    size_t count = all.memory.size / sizeof *items;
    all.first = items;
    all.end = items ? items + count : NULL;

    print_histograms(writer, &all);
    print_own(writer, &all);
    print_triton(writer, &all);
    if (has_triton_durations)
        print_triton_durations(writer, &all);
    for (size_t i = 0; i < count; i++)
        buffer_clear(&items[i].labels);
    buffer_clear(&all.memory);
}
