#include "daemon/settings/settings.h"

#include <limits.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/settings/config_file.h"
#include "daemon/settings/flags.h"
#include "daemon/settings/triton_flags.h"
#include "daemon/util/host.h"
#include "daemon/util/spelling.h"
#include "daemon/util/text_file.h"
#include "engine/gpu.h"

enum { TRITON_GRPC_PORT = 8001, TRITON_METRICS_PORT = 8002 };
enum { CPUS_PER_LOOP = 8, MOST_DEFAULT_LOOPS = 16 };

/* Where a setting's value came from. The settings have one for each row of the table. */
struct setting_origin {
    struct text_list values; /* as they were written */
    bool is_flag;
    struct text_list lines; /* the numbers of those in the config file that name it */
};

static struct setting_origin *origin_of(const struct setting *setting,
                                        const struct settings *settings)
{
    return &settings->origins[setting - flags];
}

static bool is_list(const struct setting *setting)
{
    return setting->parse == parse_item;
}

/* `dashes` go before the names in a message. */
static const struct setting *find_setting(const char *typed, const char *dashes, struct error *err)
{
    struct spelling spelling = {.typed = typed + strspn(typed, "-")};
    for (size_t i = 0; i < n_flags; i++) {
        if (strcmp(flags[i].name, typed) == 0)
            return &flags[i];
        spelling_offer(&spelling, flags[i].name);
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
        .grpc_port = -1,
        .metrics_port = -1,
        .threads = MIN(host.cpus, MAX_THREADS),
        .event_loops = MIN((host.cpus + CPUS_PER_LOOP - 1) / CPUS_PER_LOOP, MOST_DEFAULT_LOOPS),
        .max_model_bytes = (size_t)MIN(host.memory_bytes / 2, PTRDIFF_MAX),
        .max_request_memory_bytes = (size_t)MIN(host.memory_bytes / 2, PTRDIFF_MAX),
    };
    settings->origins = region_new(&settings->texts, n_flags, sizeof *settings->origins);
    if (!settings->origins)
        return error_no_memory(err);
    for (size_t i = 0; i < n_flags; i++)
        if (flags[i].initial && !apply(&flags[i], flags[i].initial, "--", settings, err))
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
    for (size_t i = 0; i < n_flags; i++) {
        const struct setting_origin *origin = &settings->origins[i];
        if (strcmp(flags[i].name, name) == 0 && item < origin->lines.count && !origin->is_flag)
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
    for (size_t i = 0; i < settings->repositories.count; i++) {
        const char *repository = settings->repositories.items[i];
        if (!strstr(repository, "://"))
            continue;
        error_record(err, ERROR_INVALID,
                     "--model-repository takes a folder, not %s; copy or mount the models there",
                     repository);
        return settings_blame(settings, "model-repository", i, err);
    }
    if (settings->model_config_name && strchr(settings->model_config_name, '/')) {
        error_record(err, ERROR_INVALID, "--model-config-name takes a name, not a path");
        return settings_blame(settings, "model-config-name", 0, err);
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

static int choose_port(enum choice is_allowed, int given, int usual)
{
    if (is_allowed == CHOICE_NO)
        return -1;
    return is_allowed == CHOICE_YES && given < 0 ? usual : given;
}

/* Fills in what follows from several settings, whatever their order. */
static bool complete(struct settings *settings, struct error *err)
{
    settings->grpc_port = choose_port(settings->allows_grpc, settings->grpc_port, TRITON_GRPC_PORT);
    settings->metrics_port =
        choose_port(settings->allows_metrics, settings->metrics_port, TRITON_METRICS_PORT);
    if (!settings->metrics_address)
        settings->metrics_address = settings->http_address;
    if (!settings->grpc_needs_tls && (settings->grpc_cert_file || settings->grpc_key_file) &&
        !text_list_append(&settings->notes,
                          "--grpc-server-cert and --grpc-server-key are ignored without "
                          "--grpc-use-ssl",
                          &settings->texts, err))
        return false;
    text_list_sort_unique(&settings->notes);
    return true;
}

/* The config file. */

/* The table ends with the commands, and a file that could name another would need more rules. */
static bool is_for_command_line(const struct setting *setting)
{
    const struct setting *commands = &flags[n_flags - 1];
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
    struct written_flag written = {cursor->name, cursor->value};
    if (!triton_flag_translate(&written, settings, err))
        return false;
    if (!written.name)
        return true;
    const struct setting *setting = find_setting(written.name, "", err);
    if (!setting)
        return false;
    struct setting_origin *origin = origin_of(setting, settings);
    const char *value = written.value || setting->value_name ? written.value : "true";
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
    for (size_t i = 0; i < n_flags; i++) {
        size_t length = strlen(names);
        if (flags[i].reloads == that_reload &&
            !is_same(&a->origins[i].values, &b->origins[i].values))
            snprintf(names + length, size_bytes - length, "%s%s", length ? ", " : "",
                     flags[i].name);
    }
}

/* The command line. */

/* A flag that may stand bare takes the next word only if that is one of its few values. */
static bool is_value_of(const char *name, const char *word)
{
    struct error ignored;
    const struct setting *setting = find_setting(name, "", &ignored);
    bool needs_value = setting ? setting->value_name != NULL : triton_flag_needs_value(name);
    bool value;
    return needs_value || flag_read_bool(word, &value, &ignored) ||
           (setting && setting->parse == parse_choice && strcmp(word, "auto") == 0);
}

static bool apply_flag(struct written_flag written, struct settings *settings, struct error *err)
{
    if (!triton_flag_translate(&written, settings, err))
        return false;
    if (!written.name)
        return true;
    const struct setting *setting = find_setting(written.name, "--", err);
    if (!setting)
        return false;
    if (!written.value && setting->value_name)
        return error_set(err, ERROR_INVALID, "--%s needs a value (%s)", setting->name,
                         setting->value_name);
    origin_of(setting, settings)->is_flag = true;
    return apply(setting, written.value ? written.value : "true", "--", settings, err);
}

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
        char name[100];
        const char *equals = strchr(word, '=');
        snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 2, "="), word + 2);
        struct written_flag written = {name, equals ? equals + 1 : NULL};
        if (!equals && i + 1 < argc && is_value_of(name, argv[i + 1]))
            written.value = argv[++i];
        if (!apply_flag(written, settings, err))
            return false;
    }
    return (!settings->config_file || read_config(settings, err)) &&
           check_together(settings, err) && complete(settings, err);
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

void settings_log_notes(const struct settings *settings)
{
    for (size_t i = 0; i < settings->notes.count; i++)
        log_line("%s", settings->notes.items[i]);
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

struct gpus_options settings_gpus_options(const struct settings *settings)
{
    return (struct gpus_options){
        .module_path = settings->cuda_module,
        .ordinal = settings->device.gpu < 0 ? EVERY_GPU : settings->device.gpu,
        .budget_bytes = settings->max_gpu_memory_bytes,
        .budget_setting = "--max-gpu-memory",
    };
}
