/* daemon/settings/flags.h: the table that names and describes every flag, and the readers of their
 * values. */
#pragma once
#include "daemon/settings/settings.h"

enum { MAX_THREADS = 1024 };

struct setting;
typedef bool setting_parser(const struct setting *setting, const char *value,
                            struct settings *settings, struct error *err);

struct setting {
    const char *name;
    const char *value_name; /* NULL for a flag that may stand bare */
    setting_parser *parse;
    size_t offset;
    const char *initial;
    const char *help;
    int lowest, highest;
    bool reloads;        /* a reload puts a new value in force; others need a restart */
    const char *heading; /* starts a section of the help */
};

/* The commands come last, under a heading of their own. */
extern const struct setting flags[];
extern const size_t n_flags;

/* flag_values.c */

setting_parser parse_bool, parse_choice, parse_text, parse_item, parse_int, parse_size, parse_time,
    parse_delay, parse_seconds, parse_mode, parse_control_mode, parse_device, parse_kernels,
    parse_log_format, parse_log_level;

/* Takes true, on and 1, or false, off and 0, in any case. */
bool flag_read_bool(const char *text, bool *value, struct error *err);
/* Takes auto, cpu, cuda or cuda:N. */
bool flag_read_device(const char *text, struct device_setting *device);
