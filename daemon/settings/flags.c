#include "daemon/settings/flags.h"

#include <string.h>

#define FIELD(member) .offset = offsetof(struct settings, member)

const struct setting flags[] = {
    {"config", "FILE", parse_text, FIELD(config_file), .heading = "Configuration",
     .help = "settings, as lines of name = value; flags win"},

    {"model-repository", "DIR", parse_item, FIELD(repositories), .heading = "Models",
     .reloads = true, .help = "a folder of models; may be repeated"},
    {"model-control-mode", "MODE", parse_control_mode, .initial = "poll",
     .help = "poll (follow the files), explicit (by calls) or none"},
    {"repository-poll-secs", "N", parse_seconds, FIELD(poll_interval_ns), .initial = "2",
     .reloads = true, .help = "seconds between polls, or a time such as 500ms"},
    {"load-model", "NAME", parse_item, FIELD(models_to_load),
     .help = "load at start in explicit mode; repeatable; * is all"},
    {"load-on-demand", NULL, parse_bool, FIELD(loads_on_demand), .initial = "false",
     .reloads = true, .help = "leave a model on disk until a request needs it"},
    {"model-idle-lifetime", "TIME", parse_time, FIELD(idle_lifetime_ns), .reloads = true,
     .help = "evict a model that is unused for this long [never]"},
    {"max-model-memory", "SIZE", parse_size, FIELD(max_model_bytes), .reloads = true,
     .help = "all loaded models' weights [half the memory limit]"},
    {"model-config-name", "NAME", parse_text, FIELD(model_config_name),
     .help = "prefer a model's configs/NAME.pbtxt to its config.pbtxt"},
    {"exit-on-error", NULL, parse_choice, FIELD(exits_on_error), .initial = "auto",
     .help = "exit if a model fails to load at start; false never does"},
    {"strict-readiness", NULL, parse_bool, FIELD(has_strict_readiness), .initial = "false",
     .help = "be unready while a failed model has no version to serve"},

    {"http-address", "ADDRESS", parse_text, FIELD(http_address), .initial = "127.0.0.1",
     .heading = "Serving", .help = "where HTTP listens"},
    {"http-port", "N", parse_int, FIELD(http_port), .initial = "8000", .highest = UINT16_MAX,
     .help = "serve HTTP on this port; 0 picks a free one"},
    {"grpc-port", "N", parse_int, FIELD(grpc_port), .highest = UINT16_MAX,
     .help = "serve gRPC too; 0 picks a free port"},
    {"grpc-address", "ADDRESS", parse_text, FIELD(grpc_address), .initial = "127.0.0.1",
     .help = "where the gRPC port listens"},
    {"socket", "PATH", parse_text, FIELD(socket_path),
     .help = "the Unix socket, or none [$XDG_RUNTIME_DIR/inferd.sock]"},
    {"socket-port", "N", parse_int, FIELD(socket_port), .highest = UINT16_MAX,
     .help = "serve the socket protocol on TCP too"},
    {"socket-address", "ADDRESS", parse_text, FIELD(socket_address), .initial = "127.0.0.1",
     .help = "where the socket's port listens"},
    {"metrics-port", "N", parse_int, FIELD(metrics_port), .highest = UINT16_MAX,
     .help = "serve /metrics on a port of its own too"},
    {"metrics-address", "ADDRESS", parse_text, FIELD(metrics_address),
     .help = "where the metrics port listens [the HTTP address]"},
    {"allow-http", NULL, parse_bool, FIELD(allows_http), .initial = "true",
     .help = "false keeps the HTTP port closed"},
    {"allow-grpc", NULL, parse_choice, FIELD(allows_grpc), .initial = "auto",
     .help = "open the gRPC port, at 8001 unless another is given"},
    {"allow-metrics", NULL, parse_choice, FIELD(allows_metrics), .initial = "auto",
     .help = "open the metrics port, at 8002; false hides all metrics"},
    {"id", "NAME", parse_text, FIELD(server_name), .initial = "inferd",
     .help = "the server's name in its metadata"},
    {"threads", "N", parse_int, FIELD(threads), .lowest = 1, .highest = MAX_THREADS,
     .help = "threads that compute [the CPU set and quota]"},
    {"event-loops", "N", parse_int, FIELD(event_loops), .lowest = 1, .highest = 64,
     .help = "threads that serve connections [one for 8 CPUs]"},
    {"device", "DEVICE", parse_device, FIELD(device), .initial = "auto",
     .help = "auto, cpu, cuda or cuda:N"},
    {"cuda-module", "FILE", parse_text, FIELD(cuda_module),
     .help = "the CUDA back end [the installed one]"},
    {"kernels", "FAMILY", parse_kernels, .initial = "auto",
     .help = "the fastest family to use: reference, blas, avx2, ..."},

    {"api-keys", "FILE", parse_text, FIELD(api_keys_file), .reloads = true, .heading = "Access",
     .help = "keys that TCP clients must show, one a line"},
    {"tls-cert", "FILE", parse_text, FIELD(tls_cert_file), .reloads = true,
     .help = "TLS for HTTP and gRPC, with this PEM chain"},
    {"tls-key", "FILE", parse_text, FIELD(tls_key_file), .reloads = true,
     .help = "its PEM private key"},
    {"grpc-use-ssl", NULL, parse_bool, FIELD(grpc_needs_tls), .initial = "false",
     .help = "TLS for gRPC, even where HTTP has none"},
    {"grpc-server-cert", "FILE", parse_text, FIELD(grpc_cert_file), .reloads = true,
     .help = "the PEM certificate chain for grpc-use-ssl"},
    {"grpc-server-key", "FILE", parse_text, FIELD(grpc_key_file), .reloads = true,
     .help = "its PEM private key"},
    {"allow-host", "NAME", parse_item, FIELD(allowed_hosts),
     .help = "a name that a proxy or browser uses; repeatable"},
    {"socket-mode", "MODE", parse_mode, FIELD(socket_mode),
     .help = "the Unix socket's permissions [660 with a group, else by umask]"},
    {"socket-group", "GROUP", parse_text, FIELD(socket_group),
     .help = "the group that may use the Unix socket"},
    {"allow-client-shm", NULL, parse_bool, FIELD(allows_client_shm), .initial = "false",
     .help = "let clients register system shared memory"},

    {"log-format", "FORMAT", parse_log_format, .initial = "text", .reloads = true,
     .heading = "Logging", .help = "text or json"},
    {"log-level", "LEVEL", parse_log_level, .initial = "info", .reloads = true,
     .help = "error, warning, info, or debug for every request"},
    {"log-file", "FILE", parse_text, FIELD(log_file),
     .help = "append the log to this file [standard error]"},

    {"max-body-size", "SIZE", parse_size, FIELD(max_body_bytes), .initial = "256M",
     .heading = "Limits", .help = "a request's body, frame or message"},
    {"max-header-size", "SIZE", parse_size, FIELD(max_header_bytes), .initial = "64K",
     .help = "an HTTP or gRPC request's headers"},
    {"max-json-depth", "N", parse_int, FIELD(max_json_depth), .initial = "128", .lowest = 4,
     .highest = 1024, .help = "nesting of arrays and objects"},
    {"max-tensor-size", "SIZE", parse_size, FIELD(max_tensor_bytes), .initial = "2G",
     .help = "any one tensor"},
    {"max-image-pixels", "N", parse_int, FIELD(max_image_pixels), .initial = "512000000",
     .lowest = 1, .highest = INT32_MAX, .help = "any one JPEG, PNG or WebP image"},
    {"max-request-memory", "SIZE", parse_size, FIELD(max_request_memory_bytes), .reloads = true,
     .help = "all requests in flight [half the memory limit]"},
    {"max-gpu-memory", "SIZE", parse_size, FIELD(max_gpu_memory_bytes),
     .help = "models and runs on each GPU [90% of what is free]"},
    {"max-queue-length", "N", parse_int, FIELD(max_queue_length), .initial = "1024", .lowest = 1,
     .highest = SETTINGS_MAX_COUNT, .reloads = true, .help = "requests that wait for one model"},
    {"max-queue-wait", "TIME", parse_time, FIELD(max_queue_wait_ns), .initial = "60s",
     .reloads = true, .help = "the wait of a request that has no timeout of its own"},
    {"max-batch-rows", "N", parse_int, FIELD(max_batch_rows), .initial = "32", .lowest = 1,
     .highest = SETTINGS_MAX_COUNT, .reloads = true,
     .help = "rows of a merged batch; 1 never merges"},
    {"max-connections", "N", parse_int, FIELD(max_connections), .initial = "4096", .lowest = 1,
     .highest = SETTINGS_MAX_COUNT, .help = "open connections"},
    {"max-execution-time", "TIME", parse_time, FIELD(max_execution_ns), .initial = "300s",
     .reloads = true, .help = "one run of a model"},
    {"max-client-stall", "TIME", parse_time, FIELD(max_stall_ns), .initial = "60s",
     .help = "a client's pause in mid-request or mid-reply"},
    {"max-header-time", "TIME", parse_time, FIELD(max_header_ns),
     .help = "the wait for headers or a key [half of max-client-stall]"},
    {"min-client-rate", "SIZE", parse_size, FIELD(min_client_bytes_per_s), .initial = "4K",
     .help = "bytes a second that a long request or reply must average"},
    {"max-idle-time", "TIME", parse_time, FIELD(max_idle_ns), .initial = "620s",
     .help = "an HTTP or gRPC connection between requests"},

    {"stop-delay", "TIME", parse_delay, FIELD(stop_delay_ns), .initial = "0s",
     .heading = "Stopping", .help = "after SIGTERM, serve on for this long while unready"},
    {"max-stop-time", "TIME", parse_time, FIELD(max_stop_ns), .initial = "25s",
     .help = "from SIGTERM to the exit, that delay included"},

    {"check", NULL, parse_bool, FIELD(check), .heading = "Instead of serving",
     .help = "check the settings and every model, and exit"},
    {"inspect", "MODEL_FILE", parse_text, FIELD(inspect_file),
     .help = "show inputs, outputs, graph, memory and batching"},
    {"profile", "MODEL_FILE", parse_text, FIELD(profile_file), .help = "time each step"},
    {"shape", "NAME=1,3,...", parse_item, FIELD(shapes),
     .help = "an input's shape for --profile; may be repeated"},
    {"help", NULL, parse_bool, FIELD(help), .help = "show this text"},
    {"version", NULL, parse_bool, FIELD(version), .help = "show the version"},
};

const size_t n_flags = COUNT_OF(flags);

void settings_print_help(FILE *out)
{
    fputs("Usage: inferd [FLAG...] MODEL_FILE...\n"
          "       inferd [FLAG...] --model-repository DIR\n"
          "Serve ONNX and TFLite models over HTTP, gRPC and a socket. Defaults are in brackets.\n"
          "The flags of tritonserver are understood too; the log names any that has no effect.\n",
          out);
    for (const struct setting *setting = flags; setting < flags + n_flags; setting++) {
        if (setting->heading)
            fprintf(out, "\n%s:\n", setting->heading);
        fprintf(out, "  --%s %-*s %s", setting->name, 24 - (int)strlen(setting->name),
                setting->value_name ? setting->value_name : "", setting->help);
        if (setting->initial)
            fprintf(out, " [%s]", setting->initial);
        fputc('\n', out);
    }
}
