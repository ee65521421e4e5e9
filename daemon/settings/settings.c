#include "daemon/settings/settings.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/settings/config_file.h"
#include "daemon/util/host.h"
#include "daemon/util/quantity.h"
#include "daemon/util/spelling.h"
#include "daemon/util/text_file.h"
#include "engine/gpu.h"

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

static bool parse_int(const struct setting *setting, const char *value, struct settings *settings,
                      struct error *err)
{
    uint64_t number;
    if (!quantity_read_count(value, &number) || number < (uint64_t)setting->lowest ||
        number > (uint64_t)setting->highest)
        return error_set(err, ERROR_INVALID, "expected a whole number from %d to %d, not '%s'",
                         setting->lowest, setting->highest, value);
    *(int *)field_of(setting, settings) = (int)number;
    return true;
}

static bool parse_size(const struct setting *setting, const char *value, struct settings *settings,
                       struct error *err)
{
    uint64_t size_bytes;
    if (!quantity_read_size(value, &size_bytes) || size_bytes == 0 || size_bytes > PTRDIFF_MAX)
        return error_set(err, ERROR_INVALID,
                         "expected a size above 0, such as 4096, 64K, 256M or 2G, not '%s'", value);
    *(size_t *)field_of(setting, settings) = (size_t)size_bytes;
    return true;
}

static bool parse_time(const struct setting *setting, const char *value, struct settings *settings,
                       struct error *err)
{
    uint64_t *field = field_of(setting, settings);
    if (quantity_read_time(value, field) && *field > 0)
        return true;
    return error_set(err, ERROR_INVALID, "expected a time above 0, such as 250ms or 60s, not '%s'",
                     value);
}

/* A time that may be 0. */
static bool parse_delay(const struct setting *setting, const char *value, struct settings *settings,
                        struct error *err)
{
    if (quantity_read_time(strcmp(value, "0") == 0 ? "0s" : value, field_of(setting, settings)))
        return true;
    return error_set(err, ERROR_INVALID, "expected a time, such as 0s, 250ms or 5s, not '%s'",
                     value);
}

static bool parse_control_mode(const struct setting *setting UNUSED, const char *value,
                               struct settings *settings, struct error *err)
{
    static const char *const names[] = {
        [CONTROL_NONE] = "none", [CONTROL_POLL] = "poll", [CONTROL_EXPLICIT] = "explicit"};
    for (size_t mode = 0; mode < COUNT_OF(names); mode++) {
        if (strcmp(value, names[mode]) == 0) {
            settings->control_mode = (enum control_mode)mode;
            return true;
        }
    }
    return error_set(err, ERROR_INVALID, "expected poll, explicit or none, not '%s'", value);
}

/* A bare number, as Triton's flag of this name has it, or any time. */
static bool parse_seconds(const struct setting *setting, const char *value,
                          struct settings *settings, struct error *err)
{
    char time[40];
    uint64_t seconds;
    snprintf(time, sizeof time, "%.30ss", value);
    return parse_time(setting, quantity_read_count(value, &seconds) ? time : value, settings, err);
}

static bool parse_device(const struct setting *setting, const char *value,
                         struct settings *settings, struct error *err)
{
    struct device_setting *device = field_of(setting, settings);
    uint64_t gpu;
    if (strcmp(value, "auto") == 0)
        *device = (struct device_setting){DEVICE_AUTO, -1};
    else if (strcmp(value, "cpu") == 0)
        *device = (struct device_setting){DEVICE_CPU, -1};
    else if (strcmp(value, "cuda") == 0)
        *device = (struct device_setting){DEVICE_CUDA, -1};
    else if (strncmp(value, "cuda:", strlen("cuda:")) == 0 &&
             quantity_read_count(value + strlen("cuda:"), &gpu) && gpu <= INT16_MAX)
        *device = (struct device_setting){DEVICE_CUDA, (int)gpu};
    else
        return error_set(err, ERROR_INVALID, "expected auto, cpu, cuda or cuda:N, not '%s'", value);
    return true;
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
    {"config", "FILE", parse_text, FIELD(config_file), .heading = "Configuration",
     .help = "settings, as lines of name = value; flags win"},

    {"model-repository", "DIR", parse_item, FIELD(repositories), .heading = "Models",
     .reloads = true, .help = "a folder of models; may be repeated"},
    {"model-control-mode", "MODE", parse_control_mode, .initial = "poll",
     .help = "poll follows the files; explicit, calls; none, neither"},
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
    {"device", "DEVICE", parse_device, FIELD(device), .initial = "auto",
     .help = "auto, cpu, cuda or cuda:N"},
    {"cuda-module", "FILE", parse_text, FIELD(cuda_module),
     .help = "the CUDA back end [the installed one]"},
    {"kernels", "FAMILY", parse_kernels, .initial = "auto",
     .help = "the best to use: reference, blas, avx2, ..."},

    {"api-keys", "FILE", parse_text, FIELD(api_keys_file), .reloads = true, .heading = "Access",
     .help = "keys that TCP clients must show, one a line"},
    {"tls-cert", "FILE", parse_text, FIELD(tls_cert_file), .reloads = true,
     .help = "serve HTTPS with this PEM certificate chain"},
    {"tls-key", "FILE", parse_text, FIELD(tls_key_file), .reloads = true,
     .help = "its PEM private key"},
    {"allow-host", "NAME", parse_item, FIELD(allowed_hosts),
     .help = "a name that a proxy or browser uses; repeatable"},
    {"allow-client-shm", NULL, parse_bool, FIELD(allows_client_shm), .initial = "false",
     .help = "let clients register system shared memory"},
    {"socket-mode", "MODE", parse_mode, FIELD(socket_mode),
     .help = "of the Unix socket [660 with a group, else by umask]"},
    {"socket-group", "GROUP", parse_text, FIELD(socket_group),
     .help = "whose members may use the Unix socket"},

    {"log-format", "FORMAT", parse_log_format, .initial = "text", .reloads = true,
     .heading = "Logging", .help = "text or json"},
    {"log-level", "LEVEL", parse_log_level, .initial = "info", .reloads = true,
     .help = "error, warning, info, or debug for every request"},

    {"max-body-size", "SIZE", parse_size, FIELD(max_body_bytes), .initial = "256M",
     .heading = "Limits", .help = "a request's body or frame"},
    {"max-header-size", "SIZE", parse_size, FIELD(max_header_bytes), .initial = "64K",
     .help = "an HTTP request's first line and headers"},
    {"max-json-depth", "N", parse_int, FIELD(max_json_depth), .initial = "128", .lowest = 4,
     .highest = 1024, .help = "nesting of arrays and objects"},
    {"max-tensor-size", "SIZE", parse_size, FIELD(max_tensor_bytes), .initial = "2G",
     .help = "any one tensor"},
    {"max-request-memory", "SIZE", parse_size, FIELD(max_request_memory_bytes), .reloads = true,
     .help = "all requests in flight [half the memory limit]"},
    {"max-gpu-memory", "SIZE", parse_size, FIELD(max_gpu_memory_bytes),
     .help = "models and runs on each GPU [90% of what is free]"},
    {"max-queue-length", "N", parse_int, FIELD(max_queue_length), .initial = "1024", .lowest = 1,
     .highest = 1 << 20, .reloads = true, .help = "requests that wait for one model"},
    {"max-queue-wait", "TIME", parse_time, FIELD(max_queue_wait_ns), .initial = "60s",
     .reloads = true, .help = "for a request without a timeout of its own"},
    {"max-batch-rows", "N", parse_int, FIELD(max_batch_rows), .initial = "32", .lowest = 1,
     .highest = 1 << 20, .reloads = true, .help = "rows of a merged batch; 1 never merges"},
    {"max-connections", "N", parse_int, FIELD(max_connections), .initial = "4096", .lowest = 1,
     .highest = 1 << 20, .help = "open connections"},
    {"max-execution-time", "TIME", parse_time, FIELD(max_execution_ns), .initial = "300s",
     .reloads = true, .help = "one run of a model"},
    {"max-client-stall", "TIME", parse_time, FIELD(max_stall_ns), .initial = "60s",
     .help = "a client's pause in mid-request or mid-reply"},
    {"max-header-time", "TIME", parse_time, FIELD(max_header_ns),
     .help = "for headers, or a key, to arrive [half the stall]"},
    {"min-client-rate", "SIZE", parse_size, FIELD(min_client_bytes_per_s), .initial = "4K",
     .help = "bytes a second, once as long as a stall has passed"},
    {"max-idle-time", "TIME", parse_time, FIELD(max_idle_ns), .initial = "620s",
     .help = "an HTTP connection between requests"},

    {"stop-delay", "TIME", parse_delay, FIELD(stop_delay_ns), .initial = "0s",
     .heading = "Stopping", .help = "after SIGTERM, serve on for this long while unready"},
    {"max-stop-time", "TIME", parse_time, FIELD(max_stop_ns), .initial = "25s",
     .help = "from SIGTERM to the exit, that delay included"},

    {"check", NULL, parse_bool, FIELD(check), .heading = "Instead of serving",
     .help = "validate the settings, and every model with its own"},
    {"inspect", "MODEL_FILE", parse_text, FIELD(inspect_file),
     .help = "show inputs, outputs, graph, memory and batching"},
    {"profile", "MODEL_FILE", parse_text, FIELD(profile_file), .help = "time each step"},
    {"shape", "NAME=1,3,...", parse_item, FIELD(shapes),
     .help = "an input's shape for --profile; may be repeated"},
    {"help", NULL, parse_bool, FIELD(help), .help = "show this text"},
    {"version", NULL, parse_bool, FIELD(version), .help = "show the version"},
};

/* Where a setting's value came from. The settings have one for each row of the table. */
struct setting_origin {
    struct text_list values; /* as they were written */
    bool is_flag;
    struct text_list lines; /* the numbers of those in the config file that name it */
};

static struct setting_origin *origin_of(const struct setting *setting,
                                        const struct settings *settings)
{
    return &settings->origins[setting - table];
}

static bool is_list(const struct setting *setting)
{
    return setting->parse == parse_item;
}

/* `dashes` go before the names in a message. */
static const struct setting *find_setting(const char *name, size_t length, const char *dashes,
                                          struct error *err)
{
    char typed[100];
    snprintf(typed, sizeof typed, "%.*s", (int)length, name);
    struct spelling spelling = {.typed = typed + strspn(typed, "-")};
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (strcmp(table[i].name, typed) == 0)
            return &table[i];
        spelling_offer(&spelling, table[i].name);
    }
    const char *kind = *dashes ? "flag" : "setting";
    if (spelling.nearest)
        error_record(err, ERROR_INVALID, "unknown %s %s%s; did you mean %s%s?", kind, dashes, typed,
                     dashes, spelling.nearest);
    else
        error_record(err, ERROR_INVALID, "unknown %s %s%s; inferd --help lists them", kind, dashes,
                     typed);
    return NULL;
}

static bool apply(const struct setting *setting, const char *value, const char *dashes,
                  struct settings *settings, struct error *err)
{
    if (!setting->parse(setting, value, settings, err)) {
        error_prefix(err, "%s%s", dashes, setting->name);
        return false;
    }
    struct text_list *values = &origin_of(setting, settings)->values;
    if (!is_list(setting))
        values->count = 0;
    return text_list_append(values, value, &settings->texts, err);
}

bool settings_init(struct settings *settings, struct error *err)
{
    struct host_limits host = host_limits_read("");
    *settings = (struct settings){
        .socket_port = -1,
        .threads = MIN(host.cpus, MAX_THREADS),
        .event_loops = MIN((host.cpus + 7) / 8, 16),
        .max_model_bytes = (size_t)MIN(host.memory_bytes / 2, PTRDIFF_MAX),
        .max_request_memory_bytes = (size_t)MIN(host.memory_bytes / 2, PTRDIFF_MAX),
    };
    settings->origins = region_new(&settings->texts, COUNT_OF(table), sizeof *settings->origins);
    if (!settings->origins)
        return error_no_memory(err);
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].initial && !apply(&table[i], table[i].initial, "--", settings, err))
            return false;
    return true;
}

void settings_clear(struct settings *settings)
{
    region_clear(&settings->texts);
}

bool settings_blame(const struct settings *settings, const char *name, size_t item,
                    struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        const struct setting_origin *origin = &settings->origins[i];
        if (strcmp(table[i].name, name) == 0 && item < origin->lines.count && !origin->is_flag)
            error_prefix(err, "%s:%s", settings->config_file, origin->lines.items[item]);
    }
    return false;
}

static bool check_together(const struct settings *settings, struct error *err)
{
    if (settings->max_header_bytes > 1 << 20) {
        error_record(err, ERROR_INVALID,
                     "--max-header-size may be 1M at most, as each connection takes twice that");
        return settings_blame(settings, "max-header-size", 0, err);
    }
    for (size_t i = 0; i < settings->allowed_hosts.count; i++) {
        const char *name = settings->allowed_hosts.items[i];
        if (strcmp(name, "*") == 0 || (name[0] && !strpbrk(name, "*,; \t")))
            continue;
        error_record(err, ERROR_INVALID,
                     "--allow-host takes one whole name or *, not '%s'; repeat it for each name",
                     name);
        return settings_blame(settings, "allow-host", i, err);
    }
    if (settings->models_to_load.count && settings->control_mode != CONTROL_EXPLICIT) {
        error_record(err, ERROR_INVALID, "--load-model needs --model-control-mode explicit");
        return settings_blame(settings, "load-model", 0, err);
    }
    if (settings->stop_delay_ns >= settings->max_stop_ns) {
        error_record(err, ERROR_INVALID,
                     "--stop-delay must be shorter than --max-stop-time, which includes it");
        return settings_blame(settings, "stop-delay", 0, err);
    }
    if (settings->shapes.count && !settings->profile_file)
        return error_set(err, ERROR_INVALID, "--shape needs --profile");
    bool serves = settings->model_files.count || settings->check ||
                  (settings->repositories.count && !settings->config_file);
    if (serves + !!settings->inspect_file + !!settings->profile_file > 1)
        return error_set(err, ERROR_INVALID,
                         "--inspect and --profile each take one model, and go neither together nor "
                         "with models to serve");
    return true;
}

/* The config file. */

/* The table ends with the commands, and a file that could name another would need more rules. */
static bool is_for_command_line(const struct setting *setting)
{
    const struct setting *commands = &table[COUNT_OF(table) - 1];
    while (!commands->heading)
        commands--;
    return setting >= commands || strcmp(setting->name, "config") == 0;
}

static bool is_relative_path(const struct setting *setting, const char *value)
{
    const char *kind = setting->value_name ? setting->value_name : "";
    return value[0] != '/' && (strcmp(kind, "FILE") == 0 || strcmp(kind, "DIR") == 0 ||
                               (strcmp(kind, "PATH") == 0 && strcmp(value, "none") != 0));
}

/* What the command line has set goes to `overruled`, so that it is still checked. */
static bool apply_line(const struct config_cursor *cursor, struct settings *settings,
                       struct settings *overruled, struct error *err)
{
    const struct setting *setting = find_setting(cursor->name, strlen(cursor->name), "", err);
    if (!setting)
        return false;
    struct setting_origin *origin = origin_of(setting, settings);
    const char *value = cursor->value || setting->value_name ? cursor->value : "true";
    if (is_for_command_line(setting))
        return error_set(err, ERROR_INVALID, "%s is no setting; give --%s on the command line",
                         setting->name, setting->name);
    if (!value || !*value)
        return error_set(err, ERROR_INVALID, "%s needs a value: write '%s = %s', or drop the line",
                         setting->name, setting->name,
                         setting->value_name ? setting->value_name : "true");
    if (origin->lines.count && !is_list(setting))
        return error_set(err, ERROR_INVALID, "%s is set on line %s too; keep one of the two",
                         setting->name, origin->lines.items[0]);
    char line[16];
    snprintf(line, sizeof line, "%d", cursor->line);
    if (!text_list_append(&origin->lines, line, &settings->texts, err))
        return false;

    char path[2 * PATH_MAX];
    const char *config = settings->config_file, *slash = strrchr(config, '/');
    if (slash && is_relative_path(setting, value)) {
        snprintf(path, sizeof path, "%.*s/%s", (int)(slash - config), config, value);
        value = path;
    }
    return apply(setting, value, "", origin->is_flag ? overruled : settings, err);
}

static bool read_config(struct settings *settings, struct error *err)
{
    SCOPED(settings) overruled = {0};
    if (!settings_init(&overruled, err))
        return false;
    struct config_cursor cursor = {
        .rest = text_file_read(settings->config_file, &overruled.texts, err)};
    if (!cursor.rest)
        return false;
    while (config_file_next(&cursor, err)) {
        if (!cursor.name)
            return true;
        if (!apply_line(&cursor, settings, &overruled, err))
            break;
    }
    error_prefix(err, "%s:%d", settings->config_file, cursor.line);
    return false;
}

static bool is_same(const struct text_list *a, const struct text_list *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = strcmp(a->items[i], b->items[i]) == 0;
    return same;
}

void settings_list_changes(const struct settings *a, const struct settings *b, bool that_reload,
                           char *names, size_t size_bytes)
{
    names[0] = '\0';
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        size_t length = strlen(names);
        if (table[i].reloads == that_reload &&
            !is_same(&a->origins[i].values, &b->origins[i].values))
            snprintf(names + length, size_bytes - length, "%s%s", length ? ", " : "",
                     table[i].name);
    }
}

/* The command line. */

bool settings_parse(struct settings *settings, int argc, char *const *argv, struct error *err)
{
    settings->argc = argc;
    settings->argv = argv;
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
        const struct setting *setting = find_setting(name, (size_t)(name_end - name), "--", err);
        if (!setting)
            return false;
        if (!*name_end && setting->value_name && i + 1 == argc)
            return error_set(err, ERROR_INVALID, "%s needs a value (%s)", word,
                             setting->value_name);
        const char *value = *name_end ? name_end + 1 : setting->value_name ? argv[++i] : "true";
        if (!apply(setting, value, "--", settings, err))
            return false;
        origin_of(setting, settings)->is_flag = true;
    }
    return (!settings->config_file || read_config(settings, err)) && check_together(settings, err);
}

struct settings *settings_read_again(const struct settings *settings, struct error *err)
{
    OWNED(settings) *next = mem_new(1, sizeof *next);
    if (!next) {
        error_no_memory(err);
        return NULL;
    }
    return settings_init(next, err) && settings_parse(next, settings->argc, settings->argv, err)
               ? MOVE(next)
               : NULL;
}

void settings_free(struct settings *settings)
{
    if (settings)
        settings_clear(settings);
    mem_free(settings);
}

bool settings_check_models_given(const struct settings *settings, struct error *err)
{
    if (settings->model_files.count || settings->repositories.count)
        return true;
    if (!settings->config_file)
        return error_set(err, ERROR_INVALID, "give a model file, --model-repository or --config");
    return error_set(err, ERROR_INVALID, "%s names no models; add a line 'model-repository = DIR'",
                     settings->config_file);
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

struct gpus_options settings_gpus_options(const struct settings *settings)
{
    return (struct gpus_options){
        .module_path = settings->cuda_module,
        .ordinal = settings->device.gpu < 0 ? EVERY_GPU : settings->device.gpu,
        .budget_bytes = settings->max_gpu_memory_bytes,
        .budget_setting = "--max-gpu-memory",
    };
}
