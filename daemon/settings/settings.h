/* daemon/settings/settings.h: all that the operator can set. The table in flags.c names, parses
 * and describes it. */
#pragma once
#include <stdint.h>
#include <stdio.h>

#include "daemon/util/log.h"
#include "daemon/util/text_list.h"
#include "engine/model.h"

/* The most that a setting may give for rows, requests, connections or versions. */
enum { SETTINGS_MAX_COUNT = 1 << 20 };

enum control_mode { CONTROL_NONE, CONTROL_POLL, CONTROL_EXPLICIT };

enum device_choice { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA };

/* For a boolean flag whose default is a third case. */
enum choice { CHOICE_AUTO, CHOICE_NO, CHOICE_YES };

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): few exist, and topics belong together
struct settings {
    const char *config_file; /* or NULL */
    struct text_list model_files, repositories, models_to_load;
    enum control_mode control_mode;
    enum choice exits_on_error;
    bool loads_on_demand, has_strict_readiness;
    bool allows_http, allows_client_shm, grpc_needs_tls;
    int http_port;
    uint64_t poll_interval_ns, idle_lifetime_ns; /* the lifetime is 0 unless given */
    size_t max_model_bytes;
    const char *model_config_name; /* NULL unless given */
    const char *server_name;
    const char *http_address;
    const char *socket_path; /* NULL for the default, or "none" */
    const char *socket_address, *grpc_address;
    int socket_port;                         /* -1 for none */
    enum choice allows_grpc, allows_metrics; /* the two ports below have these worked in */
    int grpc_port, metrics_port;             /* -1 for none */
    const char *metrics_address;
    int threads, event_loops;
    enum kernel_family kernels;
    struct device_setting {
        enum device_choice choice;
        int gpu; /* the N of cuda:N, or -1 for all */
    } device;
    const char *cuda_module;     /* NULL unless given */
    size_t max_gpu_memory_bytes; /* 0 unless given */

    const char *api_keys_file, *tls_cert_file, *tls_key_file; /* NULL unless given */
    const char *grpc_cert_file, *grpc_key_file;               /* likewise */
    struct text_list allowed_hosts;
    int socket_mode;          /* 0 unless given */
    const char *socket_group; /* likewise */
    enum log_format log_format;
    enum log_level log_level;
    const char *log_file; /* NULL unless given */

    uint64_t stop_delay_ns, max_stop_ns;

    size_t max_body_bytes, max_tensor_bytes, max_request_memory_bytes;
    int max_image_pixels, max_json_depth, max_queue_length, max_batch_rows, max_connections;
    uint64_t max_queue_wait_ns, max_execution_ns, max_stall_ns;
    uint64_t max_header_ns, max_idle_ns;
    size_t max_header_bytes, min_client_bytes_per_s;

    /* Commands other than serving. */
    const char *inspect_file, *profile_file;
    struct text_list shapes;
    bool check, help, version;

    struct text_list notes; /* on flags that have no effect */
    int argc;
    char *const *argv; /* a reload reads it again */
    struct setting_origin *origins;
    struct region texts;
};

/* Starts from the defaults, some of which follow the machine's limits. */
bool settings_init(struct settings *settings, struct error *err);
void settings_clear(struct settings *settings);

/* Reads the command line, which it borrows, and the config file that it names. Checks that the
 * settings fit together. */
bool settings_parse(struct settings *settings, int argc, char *const *argv, struct error *err);
/* The same command line, with the config file as it is now. */
struct settings *settings_read_again(const struct settings *settings, struct error *err);
void settings_free(struct settings *settings);
DEFINE_OWNED(settings);
bool settings_check_models_given(const struct settings *settings, struct error *err);
void settings_print_help(FILE *out);
void settings_log_notes(const struct settings *settings);

/* Puts "file:line: " before the message if the config file gave that setting, or that item of a
 * list. Yields false. */
bool settings_blame(const struct settings *settings, const char *name, size_t item,
                    struct error *err);
/* Writes "threads, http-port": the settings that differ, of those that a reload can change, or else
 * of those that it cannot. */
void settings_list_changes(const struct settings *a, const struct settings *b, bool that_reload,
                           char *names, size_t size_bytes);

static inline struct model_options settings_model_options(const struct settings *settings)
{
    return (struct model_options){.kernels = settings->kernels,
                                  .max_tensor_bytes = settings->max_tensor_bytes};
}

struct gpus_options settings_gpus_options(const struct settings *settings);
