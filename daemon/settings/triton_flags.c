#include "daemon/settings/triton_flags.h"

#include <string.h>

#include "daemon/settings/flags.h"
#include "daemon/util/quantity.h"

/* A boolean flag asks for something only at one of its two values. */
enum kind { TAKES_VALUE, ASKS_IF_TRUE, ASKS_IF_FALSE, ASKS_IF_POSITIVE };

static const char THREADS[] = "--threads and --event-loops size the threads";
static const char MEMORY[] = "--max-request-memory and --max-gpu-memory bound the memory";
static const char BACKENDS[] = "it is for Triton's back ends";
static const char COMPLETION[] = "what a model's settings leave out always comes from its file";
static const char SCHEDULER[] = "the scheduler shares the workers among the models by itself";
static const char CACHE[] = "replies are not cached";
static const char TRACES[] = "there are no traces; --log-level debug logs every request";
static const char METRICS[] = "the metrics are always the same, and are read when they are scraped";
static const char HEADERS[] = "no ONNX or TFLite model can read a header";
static const char GRPC_LIBRARY[] = "it tunes Triton's gRPC library";
static const char SHARED_PORT[] = "a port is never shared with another process";
static const char CLOUD[] = "there are no SageMaker or Vertex AI routes";
static const char KEYS[] = "use --api-keys, and mark the keys that may manage models";

static const struct triton_flag {
    const char *name;
    enum kind kind;
    const char *ours, *our_value; /* with no value of its own, ours takes the one given */
    const char *why_ignored, *why_refused;
} triton_flags[] = {
    {"model-store", .ours = "model-repository"},
    {"model-repo", .ours = "model-repository"}, /* Triton takes abbreviations, and this is usual */
    {"http-max-input-size", .ours = "max-body-size"},
    {"exit-timeout-secs", .ours = "max-stop-time"},
    {"log-verbose", ASKS_IF_POSITIVE, .ours = "log-level", .our_value = "debug"},
    {"log-info", ASKS_IF_FALSE, .ours = "log-level", .our_value = "warning"},
    {"log-warning", ASKS_IF_FALSE, .ours = "log-level", .our_value = "error"},

    {"log-error", ASKS_IF_FALSE, .why_ignored = "errors are always logged"},
    {"strict-model-config", ASKS_IF_TRUE, .why_ignored = COMPLETION},
    {"disable-auto-complete-config", ASKS_IF_TRUE, .why_ignored = COMPLETION},
    {"backend-config", .why_ignored = BACKENDS},
    {"backend-directory", .why_ignored = BACKENDS},
    {"repoagent-directory", .why_ignored = "there are no repository agents"},
    {"host-policy", .why_ignored = "taskset or systemd's CPUAffinity chooses the CPUs"},
    {"min-supported-compute-capability", .why_ignored = "--device chooses the GPUs"},
    {"enable-peer-access", ASKS_IF_TRUE, .why_ignored = "no GPU reads another's memory"},
    {"model-load-thread-count", .why_ignored = "models load one at a time"},
    {"model-load-retry-count", .why_ignored = "polls try a failed load again"},
    {"http-thread-count", .why_ignored = THREADS},
    {"grpc-infer-thread-count", .why_ignored = THREADS},
    {"buffer-manager-thread-count", .why_ignored = THREADS},
    {"pinned-memory-pool-byte-size", .why_ignored = MEMORY},
    {"cuda-memory-pool-byte-size", .why_ignored = MEMORY},
    {"cuda-virtual-address-size", .why_ignored = MEMORY},
    {"model-load-gpu-limit", .why_ignored = MEMORY},
    {"rate-limit", .why_ignored = SCHEDULER},
    {"rate-limit-resource", .why_ignored = SCHEDULER},
    {"cache-config", .why_ignored = CACHE},
    {"cache-directory", .why_ignored = CACHE},
    {"response-cache-byte-size", .why_ignored = CACHE},
    {"trace-config", .why_ignored = TRACES},
    {"trace-count", .why_ignored = TRACES},
    {"trace-file", .why_ignored = TRACES},
    {"trace-level", .why_ignored = TRACES},
    {"trace-log-frequency", .why_ignored = TRACES},
    {"trace-rate", .why_ignored = TRACES},
    {"allow-cpu-metrics", ASKS_IF_FALSE, .why_ignored = METRICS},
    {"allow-gpu-metrics", ASKS_IF_FALSE, .why_ignored = METRICS},
    {"metrics-config", .why_ignored = METRICS},
    {"metrics-interval-ms", .why_ignored = METRICS},
    {"http-header-forward-pattern", .why_ignored = HEADERS},
    {"grpc-header-forward-pattern", .why_ignored = HEADERS},
    {"reuse-http-port", ASKS_IF_TRUE, .why_ignored = SHARED_PORT},
    {"reuse-grpc-port", ASKS_IF_TRUE, .why_ignored = SHARED_PORT},
    {"grpc-root-cert", .why_ignored = "it is only for --grpc-use-ssl-mutual"},
    {"grpc-http2-max-ping-strikes", .why_ignored = GRPC_LIBRARY},
    {"grpc-http2-max-pings-without-data", .why_ignored = GRPC_LIBRARY},
    {"grpc-http2-min-recv-ping-interval-without-data", .why_ignored = GRPC_LIBRARY},
    {"grpc-infer-allocation-pool-size", .why_ignored = GRPC_LIBRARY},
    {"grpc-infer-response-compression-level", .why_ignored = GRPC_LIBRARY},
    {"grpc-keepalive-permit-without-calls", ASKS_IF_TRUE, .why_ignored = GRPC_LIBRARY},
    {"grpc-keepalive-time", .why_ignored = GRPC_LIBRARY},
    {"grpc-keepalive-timeout", .why_ignored = GRPC_LIBRARY},
    {"grpc-max-connection-age", .why_ignored = GRPC_LIBRARY},
    {"grpc-max-connection-age-grace", .why_ignored = GRPC_LIBRARY},
    {"grpc-max-response-pool-size", .why_ignored = GRPC_LIBRARY},
    {"sagemaker-port", .why_ignored = CLOUD},
    {"sagemaker-safe-port-range", .why_ignored = CLOUD},
    {"sagemaker-thread-count", .why_ignored = CLOUD},
    {"vertex-ai-default-model", .why_ignored = CLOUD},
    {"vertex-ai-port", .why_ignored = CLOUD},
    {"vertex-ai-thread-count", .why_ignored = CLOUD},

    {"allow-sagemaker", ASKS_IF_TRUE, .why_refused = CLOUD},
    {"allow-vertex-ai", ASKS_IF_TRUE, .why_refused = CLOUD},
    {"http-restricted-api", .why_refused = KEYS},
    {"grpc-restricted-protocol", .why_refused = KEYS},
    {"grpc-use-ssl-mutual", ASKS_IF_TRUE,
     .why_refused = "clients' certificates are not checked; use --grpc-use-ssl with --api-keys"},
    {"model-namespacing", ASKS_IF_TRUE,
     .why_refused = "a name means one model in all repositories; rename those that share one"},
};

static const struct triton_flag *find_flag(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(triton_flags); i++)
        if (strcmp(triton_flags[i].name, name) == 0)
            return &triton_flags[i];
    return NULL;
}

bool triton_flag_needs_value(const char *name)
{
    const struct triton_flag *flag = find_flag(name);
    return flag && (flag->kind == TAKES_VALUE || flag->kind == ASKS_IF_POSITIVE);
}

static bool find_if_it_asks(enum kind kind, const char *value, bool *asks, struct error *err)
{
    uint64_t number;
    if (kind == TAKES_VALUE) {
        *asks = true;
        return value || error_set(err, ERROR_INVALID, "it needs a value");
    }
    if (kind == ASKS_IF_POSITIVE && value && quantity_read_count(value, &number)) {
        *asks = number > 0;
        return true;
    }
    if (!flag_read_bool(value ? value : "true", asks, err))
        return false;
    *asks ^= kind == ASKS_IF_FALSE;
    return true;
}

/* Triton's 0 means not to wait, but even then we need a moment to refuse what is in flight. */
static bool add_unit(struct written_flag *flag, struct settings *settings, struct error *err)
{
    uint64_t seconds;
    if (!quantity_read_count(flag->value, &seconds))
        return error_set(err, ERROR_INVALID,
                         "--exit-timeout-secs: expected a whole number of seconds, not '%s'",
                         flag->value);
    char time[40];
    snprintf(time, sizeof time, "%.30ss", flag->value);
    flag->value = region_strdup(&settings->texts, seconds ? time : "100ms");
    return flag->value || error_no_memory(err);
}

bool triton_flag_translate(struct written_flag *flag, struct settings *settings, struct error *err)
{
    const struct triton_flag *row = find_flag(flag->name);
    bool asks;
    if (!row)
        return true;
    if (!find_if_it_asks(row->kind, flag->value, &asks, err)) {
        error_prefix(err, "--%s", row->name);
        return false;
    }
    flag->name = asks ? row->ours : NULL;
    if (!asks)
        return true;
    if (row->why_refused)
        return error_set(err, ERROR_UNSUPPORTED, "--%s is not supported: %s", row->name,
                         row->why_refused);
    if (row->why_ignored) {
        char note[200];
        snprintf(note, sizeof note, "--%s is ignored: %s", row->name, row->why_ignored);
        return text_list_append(&settings->notes, note, &settings->texts, err);
    }
    if (row->our_value)
        flag->value = row->our_value;
    return strcmp(row->name, "exit-timeout-secs") != 0 || add_unit(flag, settings, err);
}
