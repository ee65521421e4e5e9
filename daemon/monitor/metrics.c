#include "daemon/monitor/metrics.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "config.h"
#include "daemon/monitor/metrics_models.h"
#include "daemon/util/refusals.h"

static void print_server(struct metrics_writer *writer, const struct door *door)
{
    metrics_begin(writer, "inferd_build_info", "gauge", "Always 1; the label is the release.");
    metrics_sample_by(writer, NULL, "version", PACKAGE_VERSION, 1);
    struct error err;
    metrics_single(writer, "inferd_ready", "gauge", "1 while the server is ready.",
                   door_check_ready(door, &err));
    metrics_single(writer, "inferd_connections", "gauge", "Open connections of all transports.",
                   (double)atomic_load(&door->connections));
    metrics_single(writer, "inferd_connections_limit", "gauge", "The most that may be open.",
                   (double)door->max_connections);
    metrics_single(writer, "inferd_log_dropped_lines_total", "counter",
                   "Lines that the log's reader did not take in time.",
                   (double)log_dropped_lines());

    OWNED(certificate) *certificate = access_certificate(door->access);
    if (certificate)
        metrics_single(writer, "inferd_tls_certificate_expiry_timestamp_seconds", "gauge",
                       "When the certificate in use expires.",
                       (double)certificate_expiry(certificate));
}

static void print_requests(struct metrics_writer *writer, const struct door *door)
{
    static const char *const names[TRANSPORT_COUNT] = {
        [TRANSPORT_HTTP] = "http", [TRANSPORT_GRPC] = "grpc", [TRANSPORT_SOCKET] = "socket"};
    metrics_begin(writer, "inferd_transport_requests_total", "counter",
                  "Requests of every kind that have come.");
    for (enum transport transport = 0; transport < TRANSPORT_COUNT; transport++)
        metrics_sample_by(writer, NULL, "transport", names[transport],
                          (double)atomic_load(&door->requests[transport]));
}

static void print_reloads(struct metrics_writer *writer, struct repository *repository)
{
    struct reload_status status;
    repository_reload_status(repository, &status);
    metrics_begin(writer, "inferd_reloads_total", "counter", "Reloads of the configuration.");
    metrics_sample_by(writer, NULL, "outcome", "succeeded", (double)status.succeeded);
    metrics_sample_by(writer, NULL, "outcome", "failed", (double)status.failed);
    metrics_single(writer, "inferd_last_reload_failed", "gauge",
                   "1 if the last reload was refused, so that older settings are in force.",
                   status.error.code != ERROR_NONE);
}

static void print_loads(struct metrics_writer *writer, struct repository *repository)
{
    struct repository_counts counts;
    repository_count(repository, &counts);
    metrics_begin(writer, "inferd_model_loads_total", "counter", "Loads of models.");
    metrics_sample_by(writer, NULL, "outcome", "succeeded", (double)counts.loads);
    metrics_sample_by(writer, NULL, "outcome", "failed", (double)counts.failed_loads);
    metrics_single(writer, "inferd_model_evictions_total", "counter",
                   "Models that were unloaded to make room, or as they were idle.",
                   (double)counts.evictions);
    metrics_single(writer, "inferd_faulty_models", "gauge", "Models whose last load failed.",
                   (double)counts.faulty_models);
    metrics_single(writer, "inferd_model_memory_used_bytes", "gauge",
                   "What is charged to the budget of models.", (double)counts.used_bytes);
    metrics_single(writer, "inferd_model_memory_limit_bytes", "gauge", "That budget.",
                   (double)counts.limit_bytes);
}

static void print_refusals(struct metrics_writer *writer)
{
    metrics_begin(writer, "inferd_refusals_total", "counter",
                  "Requests and connections that a limit turned away.");
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        metrics_sample_by(writer, NULL, "limit", limit_label(limit), (double)refusals_total(limit));
    metrics_begin(writer, "inferd_errors_total", "counter", "Errors that clients were sent.");
    for (unsigned code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        metrics_sample_by(writer, NULL, "code", error_code_name(code),
                          (double)refusals_total_of_code(code));
}

#define PER_DEVICE(name, type, help, value)                                         \
    do {                                                                            \
        metrics_begin(writer, name, type, help);                                    \
        for (device = status.devices; device < end; device++)                       \
            metrics_sample_by(writer, NULL, "device", device->id, (double)(value)); \
    } while (0)

static void print_devices(struct metrics_writer *writer, struct service *service)
{
    struct devices_status status;
    service_devices(service, &status);
    const struct device_status *device, *end = status.devices + status.count;
    metrics_begin(writer, "inferd_device_info", "gauge",
                  "Always 1; the name is a GPU's, or the CPU's kernel family.");
    for (device = status.devices; device < end; device++) {
        SCOPED(buffer) labels = {0};
        metrics_label(&labels, "device", device->id);
        metrics_sample_by(writer, &labels, "name", device->name, 1);
    }
    PER_DEVICE("inferd_device_workers", "gauge", "Runs that can go on at once.", device->workers);
    PER_DEVICE("inferd_device_busy_seconds_total", "counter", "Time at work, over all workers.",
               (double)device->busy_ns / NS_PER_S);
    PER_DEVICE("inferd_device_memory_used_bytes", "gauge",
               "What is charged to the device's budget; on the CPU, requests in flight.",
               device->used_bytes);
    PER_DEVICE("inferd_device_memory_limit_bytes", "gauge", "The device's budget.",
               device->limit_bytes);
    metrics_begin(writer, "inferd_cpu_fallback", "gauge",
                  "1 if the device auto found no GPU to use; the label says why.");
    metrics_sample_by(writer, NULL, "reason", status.fallback_reason,
                      status.fallback_reason[0] != '\0');
}

/* Both are left out while there is no descriptor or memory to read them with. */
static void print_process_files(struct metrics_writer *writer)
{
    char text[128];
    FILE *statm = fopen("/proc/self/statm", "re");
    if (statm && fgets(text, sizeof text, statm)) {
        char *second;
        strtod(text, &second);
        metrics_single(writer, "process_resident_memory_bytes", "gauge", "Memory that is in RAM.",
                       strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE));
    }
    if (statm)
        fclose(statm);

    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    int count = -1; /* for the folder's own */
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    metrics_single(writer, "process_open_fds", "gauge", "Open descriptors.", count);
}

static void print_process(struct metrics_writer *writer, const struct door *door)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    metrics_single(writer, "process_cpu_seconds_total", "counter", "User and system time.",
                   (double)used.tv_sec + (double)used.tv_nsec / NS_PER_S);
    metrics_single(writer, "process_start_time_seconds", "gauge", "When the daemon started.",
                   (double)door->started_s);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        metrics_single(writer, "process_max_fds", "gauge", "The limit on descriptors.",
                       (double)files.rlim_cur);
    print_process_files(writer);
}

bool metrics_print(struct buffer *out, const struct door *door, bool has_triton_durations,
                   struct error *err)
{
    struct metrics_writer writer = {.out = out};
    print_server(&writer, door);
    print_requests(&writer, door);
    print_reloads(&writer, door->repository);
    print_loads(&writer, door->repository);
    print_refusals(&writer);
    print_devices(&writer, door->service);
    print_process(&writer, door);
    metrics_print_models(&writer, door, has_triton_durations);
    return !out->failed || error_no_memory(err);
}
