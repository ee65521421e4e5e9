#include "daemon/monitor/stats_json.h"

#include <inttypes.h>

#include "daemon/util/json_text.h"

static void print_duration(struct buffer *out, const char *key, struct duration duration)
{
    json_separate(out);
    buffer_printf(out, "\"%s\":{\"count\":%" PRIu64 ",\"ns\":%" PRIu64 "}", key, duration.count,
                  duration.ns);
}

static void print_phases(struct buffer *out, const struct duration *phases)
{
    print_duration(out, "compute_input", phases[PHASE_INPUT]);
    print_duration(out, "compute_infer", phases[PHASE_INFER]);
    print_duration(out, "compute_output", phases[PHASE_OUTPUT]);
}

static void print_counts(struct buffer *out, const struct stats *stats)
{
    buffer_printf(out,
                  ",\"load_time\":%" PRIu64 ",\"last_inference\":%" PRIu64
                  ",\"inference_count\":%" PRIu64 ",\"execution_count\":%" PRIu64
                  ",\"device_execution_count\":%" PRIu64 ",\"inference_stats\":{",
                  stats->load_ms, stats->last_inference_ms, stats->rows, stats->runs,
                  stats->device_runs);
    print_duration(out, "success", stats->success);
    print_duration(out, "fail", stats->fail);
    print_duration(out, "queue", stats->queue);
    print_phases(out, stats->phases);
    /* There is no cache of replies, but perf_analyzer reads these without looking. */
    print_duration(out, "cache_hit", (struct duration){0});
    print_duration(out, "cache_miss", (struct duration){0});

    buffer_puts(out, "},\"batch_stats\":[");
    for (size_t i = 0; i < stats->n_batch_sizes; i++) {
        json_separate(out);
        buffer_printf(out, "{\"batch_size\":%zu", stats->batch_sizes[i].rows);
        print_phases(out, stats->batch_sizes[i].phases);
        buffer_puts(out, "}");
    }
    buffer_puts(out, "]");
}

static void print_note(struct buffer *out, const char *key, const char *text)
{
    if (!text[0])
        return;
    buffer_printf(out, ",\"%s\":", key);
    json_string_print(out, text);
}

static void print_scheduling(struct buffer *out, const struct version_status *status)
{
    buffer_printf(out, "\"scheduling\":{\"waiting\":%zu,\"running\":%zu,\"merges\":%s",
                  status->waiting_requests, status->running_requests,
                  status->merges ? "true" : "false");
    print_note(out, "reason", status->unmerged_reason);
    buffer_printf(out, ",\"pads\":%s", status->pads ? "true" : "false");
    print_note(out, "padding_reason", status->unpadded_reason);
    buffer_puts(out, ",\"devices\":[");
    for (size_t i = 0; i < status->n_devices; i++) {
        json_separate(out);
        json_string_print(out, status->devices[i]);
    }
    buffer_puts(out, "]");
    print_note(out, "device_reason", status->gpu_refusal);
    buffer_puts(out, "}");
}

struct printing {
    struct buffer *out;
    struct service *service;
};

static void print_stats(void *context, struct version *version)
{
    const struct printing *printing = context;
    struct buffer *out = printing->out;
    struct version_status status;
    service_status(printing->service, version, &status);

    json_begin_named(out, version->name);
    buffer_printf(out, ",\"version\":\"%s\"", version->number_text);
    print_counts(out, &status.stats);
    buffer_printf(out,
                  ",\"memory_usage\":[{\"type\":\"CPU\",\"id\":0,\"byte_size\":%zu}],"
                  "\"response_stats\":{},",
                  version->info->weight_bytes);
    print_scheduling(out, &status);
    buffer_puts(out, "}");
}

static void print_devices(struct buffer *out, struct service *service)
{
    struct devices_status status;
    service_devices(service, &status);
    buffer_puts(out, ",\"devices\":[");
    for (size_t i = 0; i < status.count; i++) {
        const struct device_status *device = &status.devices[i];
        json_begin_named(out, device->name);
        buffer_printf(out,
                      ",\"id\":\"%s\",\"workers\":%zu,\"busy_workers\":%zu,\"used_bytes\":%zu,"
                      "\"limit_bytes\":%zu}",
                      device->id, device->workers, device->busy_workers, device->used_bytes,
                      device->limit_bytes);
    }
    buffer_puts(out, "]");
    print_note(out, "cpu_fallback", status.fallback_reason);
}

static void print_reloads(struct buffer *out, struct repository *repository)
{
    struct reload_status status;
    repository_reload_status(repository, &status);
    buffer_printf(out, ",\"reload\":{\"succeeded\":%" PRIu64 ",\"failed\":%" PRIu64,
                  status.succeeded, status.failed);
    print_note(out, "error", status.error.code == ERROR_NONE ? "" : status.error.message);
    print_note(out, "needs_restart", status.needs_restart);
    buffer_puts(out, "}");
}

bool stats_json_print(struct buffer *out, struct service *service, struct repository *repository,
                      const char *name, const char *number, struct error *err)
{
    struct printing printing = {out, service};
    buffer_puts(out, "{\"model_stats\":[");
    if (name && number) {
        OWNED(version) *version = repository_get(repository, name, number, err);
        if (!version)
            return false;
        print_stats(&printing, version);
    } else if (!repository_visit_model(repository, name, print_stats, &printing, err)) {
        return false;
    }
    buffer_puts(out, "]");
    if (!name) {
        print_devices(out, service);
        print_reloads(out, repository);
    }
    buffer_puts(out, "}");
    return !out->failed || error_no_memory(err);
}
