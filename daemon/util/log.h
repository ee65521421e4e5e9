/* daemon/util/log.h: lines for the operator, on standard error. Any thread may log.
 *
 * Text from a file or a client may be passed as it is: it cannot forge a line or a field. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"

enum log_level { LEVEL_ERROR, LEVEL_WARNING, LEVEL_INFO, LEVEL_DEBUG };
enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };

bool log_level_parse(const char *name, enum log_level *level, struct error *err);
bool log_format_parse(const char *name, enum log_format *format, struct error *err);

/* What a line is about. Any may be NULL. The text format leaves out the model and the version, so
 * the message should name them too. */
struct log_fields {
    const char *model, *version, *request_id, *client;
};

/* Until this is called, lines are a command's plain messages. From then on they carry a time, or a
 * priority for the journal, and a reader that stalls holds up no caller: lines wait in a bounded
 * queue, which is flushed at exit. */
bool log_start(enum log_format format, enum log_level level, struct error *err);
/* Makes standard error append to a file. Call it before log_start. */
bool log_redirect(const char *path, struct error *err);
void log_configure(enum log_format format, enum log_level level);
/* Waits a second at most for the queue to empty. For a way out that skips the exit handlers. */
void log_flush(void);
uint64_t log_dropped_lines(void);

bool log_shows(enum log_level level);
PRINTF_LIKE(3)
void log_with(enum log_level level, const struct log_fields *fields, const char *format, ...);

#define log_error(...) log_with(LEVEL_ERROR, NULL, __VA_ARGS__)
#define log_warning(...) log_with(LEVEL_WARNING, NULL, __VA_ARGS__)
#define log_line(...) log_with(LEVEL_INFO, NULL, __VA_ARGS__)
#define log_model(level, name, ...) \
    log_with(level, &(struct log_fields){.model = (name)}, __VA_ARGS__)

/* For a kind of line that clients can cause: keep a static one for each kind. */
struct log_limit {
    _Atomic uint64_t spent_until_ns, withheld;
};

/* Lets a burst of ten through, then one line in ten seconds, which says how many were withheld.
 * With a NULL limit all pass. Fit for an event loop: it never waits, even for a disk. */
PRINTF_LIKE(4)
void log_limited(struct log_limit *limit, enum log_level level, const struct log_fields *fields,
                 const char *format, ...);
