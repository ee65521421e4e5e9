/* daemon/settings/flag_values.c: from a flag's text to its member of the settings. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "daemon/settings/flags.h"
#include "daemon/util/quantity.h"

static void *field_of(const struct setting *setting, struct settings *settings)
{
    return (char *)settings + setting->offset;
}

bool flag_read_bool(const char *text, bool *value, struct error *err)
{
    *value = strcasecmp(text, "true") == 0 || strcasecmp(text, "on") == 0 || strcmp(text, "1") == 0;
    if (*value || strcasecmp(text, "false") == 0 || strcasecmp(text, "off") == 0 ||
        strcmp(text, "0") == 0)
        return true;
    return error_set(err, ERROR_INVALID, "expected true or false, not '%s'", text);
}

bool parse_bool(const struct setting *setting, const char *value, struct settings *settings,
                struct error *err)
{
    return flag_read_bool(value, field_of(setting, settings), err);
}

bool parse_choice(const struct setting *setting, const char *value, struct settings *settings,
                  struct error *err)
{
    enum choice *field = field_of(setting, settings);
    bool is_true;
    if (strcmp(value, "auto") == 0)
        *field = CHOICE_AUTO;
    else if (flag_read_bool(value, &is_true, err))
        *field = is_true ? CHOICE_YES : CHOICE_NO;
    else
        return false;
    return true;
}

bool parse_text(const struct setting *setting, const char *value, struct settings *settings,
                struct error *err)
{
    const char **field = field_of(setting, settings);
    *field = region_strdup(&settings->texts, value);
    return *field || error_no_memory(err);
}

bool parse_item(const struct setting *setting, const char *value, struct settings *settings,
                struct error *err)
{
    return text_list_append(field_of(setting, settings), value, &settings->texts, err);
}

bool parse_int(const struct setting *setting, const char *value, struct settings *settings,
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

bool parse_size(const struct setting *setting, const char *value, struct settings *settings,
                struct error *err)
{
    uint64_t size_bytes;
    if (!quantity_read_size(value, &size_bytes) || size_bytes == 0 || size_bytes > PTRDIFF_MAX)
        return error_set(err, ERROR_INVALID,
                         "expected a size above 0, such as 4096, 64K, 256M or 2G, not '%s'", value);
    *(size_t *)field_of(setting, settings) = (size_t)size_bytes;
    return true;
}

bool parse_time(const struct setting *setting, const char *value, struct settings *settings,
                struct error *err)
{
    uint64_t *field = field_of(setting, settings);
    if (quantity_read_time(value, field) && *field > 0)
        return true;
    return error_set(err, ERROR_INVALID, "expected a time above 0, such as 250ms or 60s, not '%s'",
                     value);
}

/* A time that may be 0. */
bool parse_delay(const struct setting *setting, const char *value, struct settings *settings,
                 struct error *err)
{
    if (quantity_read_time(strcmp(value, "0") == 0 ? "0s" : value, field_of(setting, settings)))
        return true;
    return error_set(err, ERROR_INVALID, "expected a time, such as 0s, 250ms or 5s, not '%s'",
                     value);
}

bool parse_control_mode(const struct setting *setting UNUSED, const char *value,
                        struct settings *settings, struct error *err)
{
    static const char *const names[] = {
        [CONTROL_NONE] = "none", [CONTROL_POLL] = "poll", [CONTROL_EXPLICIT] = "explicit"};
    for (size_t mode = 0; mode < COUNT_OF(names); mode++) {
        if (strcasecmp(value, names[mode]) == 0) {
            settings->control_mode = (enum control_mode)mode;
            return true;
        }
    }
    return error_set(err, ERROR_INVALID, "expected poll, explicit or none, not '%s'", value);
}

/* A bare number, as Triton's flag of this name has it, or any time. */
bool parse_seconds(const struct setting *setting, const char *value, struct settings *settings,
                   struct error *err)
{
    char time[40];
    uint64_t seconds;
    snprintf(time, sizeof time, "%.30ss", value);
    return parse_time(setting, quantity_read_count(value, &seconds) ? time : value, settings, err);
}

bool flag_read_device(const char *text, struct device_setting *device)
{
    static const char numbered[] = "cuda:";
    uint64_t gpu;
    if (strcmp(text, "auto") == 0)
        *device = (struct device_setting){DEVICE_AUTO, -1};
    else if (strcmp(text, "cpu") == 0)
        *device = (struct device_setting){DEVICE_CPU, -1};
    else if (strcmp(text, "cuda") == 0)
        *device = (struct device_setting){DEVICE_CUDA, -1};
    else if (strncmp(text, numbered, strlen(numbered)) == 0 &&
             quantity_read_count(text + strlen(numbered), &gpu) && gpu <= INT16_MAX)
        *device = (struct device_setting){DEVICE_CUDA, (int)gpu};
    else
        return false;
    return true;
}

bool parse_device(const struct setting *setting, const char *value, struct settings *settings,
                  struct error *err)
{
    return flag_read_device(value, field_of(setting, settings)) ||
           error_set(err, ERROR_INVALID, "expected auto, cpu, cuda or cuda:N, not '%s'", value);
}

bool parse_kernels(const struct setting *setting UNUSED, const char *value,
                   struct settings *settings, struct error *err)
{
    return kernel_family_parse(value, &settings->kernels, err);
}

bool parse_mode(const struct setting *setting, const char *value, struct settings *settings,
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

bool parse_log_format(const struct setting *setting UNUSED, const char *value,
                      struct settings *settings, struct error *err)
{
    bool is_tritons = strcmp(value, "default") == 0 || strcasecmp(value, "ISO8601") == 0;
    return log_format_parse(is_tritons ? "text" : value, &settings->log_format, err);
}

bool parse_log_level(const struct setting *setting UNUSED, const char *value,
                     struct settings *settings, struct error *err)
{
    return log_level_parse(value, &settings->log_level, err);
}
