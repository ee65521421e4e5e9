#include "daemon/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/checked.h"
#include "base/clock.h"
#include "daemon/host.h"

struct setting {
    const char *name;
    const char *value_name; /* NULL for a flag that may stand bare */
    bool (*parse)(const struct setting *setting, const char *value, struct settings *settings,
                  struct error *err);
    size_t offset;
    const char *initial;
    const char *help;
    int lowest, highest;
    bool reloads;        /* a reload puts a new value in force; others need a restart */
    const char *heading; /* starts a section of the help */
};

static void *field_of(const struct setting *setting, struct settings *settings)
{
    return (char *)settings + setting->offset;
}

static bool parse_bool(const struct setting *setting, const char *value, struct settings *settings,
                       struct error *err)
{
    bool *field = field_of(setting, settings);
    *field = strcasecmp(value, "true") == 0 || strcmp(value, "1") == 0;
    if (*field || strcasecmp(value, "false") == 0 || strcmp(value, "0") == 0)
        return true;
    return error_set(err, ERROR_INVALID, "expected true or false, not '%s'", value);
}

static bool parse_text(const struct setting *setting, const char *value, struct settings *settings,
                       struct error *err)
{
    const char **field = field_of(setting, settings);
    *field = region_strdup(&settings->texts, value);
    return *field || error_no_memory(err);
}

static bool parse_item(const struct setting *setting, const char *value, struct settings *settings,
                       struct error *err)
{
    return text_list_append(field_of(setting, settings), value, &settings->texts, err);
}

struct unit {
    const char *suffix;
    uint64_t scale;
};

/* A whole number and one of the suffixes, whose list ends with NULL. */
static bool read_quantity(const char *text, const struct unit *units, uint64_t *quantity)
{
    char *suffix;
    errno = 0;
    unsigned long long number = strtoull(text, &suffix, 10);
    if (!isdigit((unsigned char)text[0]) || errno)
        return false;
    for (; units->suffix; units++)
        if (strcasecmp(suffix, units->suffix) == 0)
            return checked_mul(number, units->scale, quantity) && *quantity <= INT64_MAX;
    return false;
}

static bool parse_int(const struct setting *setting, const char *value, struct settings *settings,
                      struct error *err)
{
    uint64_t number;
    if (!read_quantity(value, (struct unit[]){{"", 1}, {0}}, &number) ||
        number < (uint64_t)setting->lowest || number > (uint64_t)setting->highest)
        return error_set(err, ERROR_INVALID, "expected a whole number from %d to %d, not '%s'",
                         setting->lowest, setting->highest, value);
    *(int *)field_of(setting, settings) = (int)number;
    return true;
}

static bool parse_size(const struct setting *setting, const char *value, struct settings *settings,
                       struct error *err)
{
    static const struct unit units[] = {
        {"", 1},          {"K", 1 << 10}, {"KiB", 1 << 10}, {"M", 1 << 20},
        {"MiB", 1 << 20}, {"G", 1 << 30}, {"GiB", 1 << 30}, {0},
    };
    uint64_t size_bytes;
    if (!read_quantity(value, units, &size_bytes) || size_bytes == 0 || size_bytes > PTRDIFF_MAX)
        return error_set(err, ERROR_INVALID,
                         "expected a size above 0, such as 4096, 64K, 256M or 2G, not '%s'", value);
    *(size_t *)field_of(setting, settings) = (size_t)size_bytes;
    return true;
}

static bool parse_time(const struct setting *setting, const char *value, struct settings *settings,
                       struct error *err)
{
    static const struct unit units[] = {{"ms", NS_PER_MS}, {"s", NS_PER_S}, {0}};
    uint64_t *field = field_of(setting, settings);
    if (read_quantity(value, units, field) && *field > 0)
        return true;
    return error_set(err, ERROR_INVALID, "expected a time above 0, such as 250ms or 60s, not '%s'",
                     value);
}

static bool parse_control_mode(const struct setting *setting UNUSED, const char *value,
                               struct settings *settings, struct error *err)
{
    if (strcmp(value, "poll") == 0)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this version has no poll mode; use explicit, and call the load route "
                         "when a model changes");
    if (strcmp(value, "none") != 0 && strcmp(value, "explicit") != 0)
        return error_set(err, ERROR_INVALID, "expected none or explicit, not '%s'", value);
    settings->control_mode = strcmp(value, "none") == 0 ? CONTROL_NONE : CONTROL_EXPLICIT;
    return true;
}

/* The CPU is the only back end, so both valid values mean it. */
static bool parse_device(const struct setting *setting UNUSED, const char *value,
                         struct settings *settings UNUSED, struct error *err)
{
    if (strcmp(value, "auto") == 0 || strcmp(value, "cpu") == 0)
        return true;
    if (strcmp(value, "cuda") == 0 || strncmp(value, "cuda:", strlen("cuda:")) == 0)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this build has no CUDA back end; use auto or cpu");
    return error_set(err, ERROR_INVALID, "expected auto or cpu, not '%s'", value);
}

static bool parse_kernels(const struct setting *setting UNUSED, const char *value,
                          struct settings *settings, struct error *err)
{
    return kernel_family_parse(value, &settings->kernels, err);
}

static bool parse_mode(const struct setting *setting, const char *value, struct settings *settings,
                       struct error *err)
{
    char *end;
    long mode = strtol(value, &end, 8);
    if (!isdigit((unsigned char)value[0]) || *end || mode < 0600 || mode > 0777)
        return error_set(err, ERROR_INVALID,
                         "expected an octal mode such as 600, 660 or 666, not '%s'", value);
    *(int *)field_of(setting, settings) = (int)mode;
    return true;
}

static bool parse_log_format(const struct setting *setting UNUSED, const char *value,
                             struct settings *settings, struct error *err)
{
    return log_format_parse(value, &settings->log_format, err);
}

static bool parse_log_level(const struct setting *setting UNUSED, const char *value,
                            struct settings *settings, struct error *err)
{
    return log_level_parse(value, &settings->log_level, err);
}

enum { MAX_THREADS = 1024 };

#define FIELD(member) .offset = offsetof(struct settings, member)

static const struct setting table[] = {
    {"model-repository", "DIR", parse_item, FIELD(repositories), .heading = "Models",
     .help = "a folder of models; may be repeated"},
    {"model-control-mode", "MODE", parse_control_mode, .initial = "none",
     .help = "none loads all at start; explicit, on request"},
    {"load-model", "NAME", parse_item, FIELD(models_to_load),
     .help = "load at start in explicit mode; repeatable; * is all"},

    {"http-address", "ADDRESS", parse_text, FIELD(http_address), .initial = "127.0.0.1",
     .heading = "Serving", .help = "where to listen"},
    {"http-port", "N", parse_int, FIELD(http_port), .initial = "8000", .highest = 65535,
     .help = "0 picks a free port"},
    {"socket", "PATH", parse_text, FIELD(socket_path),
     .help = "the Unix socket, or none [$XDG_RUNTIME_DIR/inferd.sock]"},
    {"socket-port", "N", parse_int, FIELD(socket_port), .highest = 65535,
     .help = "serve the socket protocol on TCP too"},
    {"socket-address", "ADDRESS", parse_text, FIELD(socket_address), .initial = "127.0.0.1",
     .help = "where that port listens"},
    {"threads", "N", parse_int, FIELD(threads), .lowest = 1, .highest = MAX_THREADS,
     .help = "threads that compute [the CPU set and quota]"},
    {"event-loops", "N", parse_int, FIELD(event_loops), .lowest = 1, .highest = 64,
     .help = "threads that serve connections [one for 8 CPUs]"},
    {"device", "DEVICE", parse_device, .initial = "auto", .help = "auto or cpu"},
    {"kernels", "FAMILY", parse_kernels, .initial = "auto",
     .help = "the best to use: reference, blas, avx2, ..."},

    {"api-keys", "FILE", parse_text, FIELD(api_keys_file), .heading = "Access",
     .help = "keys that TCP clients must show, one a line"},
    {"tls-cert", "FILE", parse_text, FIELD(tls_cert_file),
     .help = "serve HTTPS with this PEM certificate chain"},
    {"tls-key", "FILE", parse_text, FIELD(tls_key_file), .help = "its PEM private key"},
    {"allow-host", "NAME", parse_item, FIELD(allowed_hosts),
     .help = "a name that a proxy or browser uses; repeatable"},
    {"socket-mode", "MODE", parse_mode, FIELD(socket_mode),
     .help = "of the Unix socket [600; 660 with a group]"},
    {"socket-group", "GROUP", parse_text, FIELD(socket_group),
     .help = "whose members may use the Unix socket"},

    {"log-format", "FORMAT", parse_log_format, .initial = "text", .heading = "Logging",
     .help = "text or json"},
    {"log-level", "LEVEL", parse_log_level, .initial = "info",
     .help = "error, warning, info, or debug for every request"},

    {"max-body-size", "SIZE", parse_size, FIELD(max_body_bytes), .initial = "256M",
     .heading = "Limits", .help = "a request's body or frame"},
    {"max-header-size", "SIZE", parse_size, FIELD(max_header_bytes), .initial = "64K",
     .help = "an HTTP request's first line and headers"},
    {"max-json-depth", "N", parse_int, FIELD(max_json_depth), .initial = "128", .lowest = 4,
     .highest = 1024, .help = "nesting of arrays and objects"},
    {"max-tensor-size", "SIZE", parse_size, FIELD(max_tensor_bytes), .initial = "2G",
     .help = "any one tensor"},
    {"max-request-memory", "SIZE", parse_size, FIELD(max_request_memory_bytes),
     .help = "all requests in flight [half the memory limit]"},
    {"max-queue-length", "N", parse_int, FIELD(max_queue_length), .initial = "1024", .lowest = 1,
     .highest = 1 << 20, .help = "requests that wait for one model"},
    {"max-queue-wait", "TIME", parse_time, FIELD(max_queue_wait_ns), .initial = "60s",
     .help = "for a request without a timeout of its own"},
    {"max-batch-rows", "N", parse_int, FIELD(max_batch_rows), .initial = "32", .lowest = 1,
     .highest = 1 << 20, .help = "rows of a merged batch; 1 never merges"},
    {"max-connections", "N", parse_int, FIELD(max_connections), .initial = "4096", .lowest = 1,
     .highest = 1 << 20, .help = "open connections"},
    {"max-execution-time", "TIME", parse_time, FIELD(max_execution_ns), .initial = "300s",
     .help = "one run of a model"},
    {"max-client-stall", "TIME", parse_time, FIELD(max_stall_ns), .initial = "60s",
     .help = "a client's pause in mid-request or mid-reply"},
    {"max-header-time", "TIME", parse_time, FIELD(max_header_ns),
     .help = "for headers, or a key, to arrive [half the stall]"},
    {"min-client-rate", "SIZE", parse_size, FIELD(min_client_bytes_per_s), .initial = "4K",
     .help = "bytes a second, once as long as a stall has passed"},
    {"max-idle-time", "TIME", parse_time, FIELD(max_idle_ns), .initial = "620s",
     .help = "an HTTP connection between requests"},

    {"inspect", "MODEL_FILE", parse_text, FIELD(inspect_file), .heading = "Instead of serving",
     .help = "show inputs, outputs, graph, memory and batching"},
    {"profile", "MODEL_FILE", parse_text, FIELD(profile_file), .help = "time each step"},
    {"shape", "NAME=1,3,...", parse_item, FIELD(shapes),
     .help = "an input's shape for --profile; may be repeated"},
    {"help", NULL, parse_bool, FIELD(help), .help = "show this text"},
    {"version", NULL, parse_bool, FIELD(version), .help = "show the version"},
};

static const struct setting *find_setting(const char *name, size_t length, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (strlen(table[i].name) == length && memcmp(table[i].name, name, length) == 0)
            return &table[i];
    error_record(err, ERROR_INVALID, "unknown flag --%.*s; --help lists them", (int)length, name);
    return NULL;
}

static bool apply(const struct setting *setting, const char *value, struct settings *settings,
                  struct error *err)
{
    if (setting->parse(setting, value, settings, err))
        return true;
    error_prefix(err, "--%s", setting->name);
    return false;
}

bool settings_init(struct settings *settings, struct error *err)
{
    struct host_limits host = host_limits_read("");
    *settings = (struct settings){
        .socket_port = -1,
        .threads = MIN(host.cpus, MAX_THREADS),
        .event_loops = MIN((host.cpus + 7) / 8, 16),
        .max_request_memory_bytes = (size_t)MIN(host.memory_bytes / 2, PTRDIFF_MAX),
    };
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].initial && !apply(&table[i], table[i].initial, settings, err))
            return false;
    return true;
}

void settings_clear(struct settings *settings)
{
    region_clear(&settings->texts);
}

static bool check_together(const struct settings *settings, struct error *err)
{
    if (settings->models_to_load.count && settings->control_mode != CONTROL_EXPLICIT)
        return error_set(err, ERROR_INVALID, "--load-model needs --model-control-mode explicit");
    if (settings->shapes.count && !settings->profile_file)
        return error_set(err, ERROR_INVALID, "--shape needs --profile");
    bool serves = settings->model_files.count || settings->repositories.count;
    if (serves + !!settings->inspect_file + !!settings->profile_file > 1)
        return error_set(err, ERROR_INVALID,
                         "--inspect and --profile each take one model, and go neither together nor "
                         "with models to serve");
    return true;
}

bool settings_parse(struct settings *settings, int argc, char *const *argv, struct error *err)
{
    bool takes_flags = true;
    for (int i = 1; i < argc; i++) {
        const char *word = strcmp(argv[i], "-h") == 0 && takes_flags ? "--help" : argv[i];
        if (!takes_flags || word[0] != '-') {
            if (!text_list_append(&settings->model_files, word, &settings->texts, err))
                return false;
            continue;
        }
        if (word[1] != '-')
            return error_set(err, ERROR_INVALID, "unknown flag %s; --help lists them", word);
        if (!word[2]) {
            takes_flags = false;
            continue;
        }
        const char *name = word + 2, *name_end = strchrnul(name, '=');
        const struct setting *setting = find_setting(name, (size_t)(name_end - name), err);
        if (!setting)
            return false;
        if (!*name_end && setting->value_name && i + 1 == argc)
            return error_set(err, ERROR_INVALID, "%s needs a value (%s)", word,
                             setting->value_name);
        const char *value = *name_end ? name_end + 1 : setting->value_name ? argv[++i] : "true";
        if (!apply(setting, value, settings, err))
            return false;
    }
    return check_together(settings, err);
}

void settings_print_help(FILE *out)
{
    fputs("Usage: inferd [FLAG...] MODEL_FILE...\n"
          "       inferd [FLAG...] --model-repository DIR\n"
          "Serve ONNX and TFLite models over HTTP and a socket. Defaults are in brackets.\n",
          out);
    for (const struct setting *setting = table; setting < table + COUNT_OF(table); setting++) {
        if (setting->heading)
            fprintf(out, "\n%s:\n", setting->heading);
        fprintf(out, "  --%s %-*s %s", setting->name, 24 - (int)strlen(setting->name),
                setting->value_name ? setting->value_name : "", setting->help);
        if (setting->initial)
            fprintf(out, " [%s]", setting->initial);
        fputc('\n', out);
    }
}
