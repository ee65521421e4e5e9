#include "daemon/util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "daemon/util/log_queue.h"

enum { MESSAGE_BYTES = 4096, FIELD_BYTES = 256, BURST_LINES = 10 };
static const uint64_t LIMITED_PERIOD_NS = 10 * NS_PER_S;

static const struct {
    const char *name, *journal_prefix;
} levels[] = {
    [LEVEL_ERROR] = {"error", "<3>"},
    [LEVEL_WARNING] = {"warning", "<4>"},
    [LEVEL_INFO] = {"info", "<6>"},
    [LEVEL_DEBUG] = {"debug", "<7>"},
};

static atomic_bool has_started;
static bool is_journal, is_file; /* fixed before has_started is set */
static _Atomic enum log_format current_format;
static _Atomic enum log_level current_level = LEVEL_INFO;

/* It allocates nothing, so that a lack of memory can be logged. Escaping at most doubles a text. */
struct line {
    size_t size;
    char text[2 * (MESSAGE_BYTES + 4 * FIELD_BYTES) + 256];
};

static void put(struct line *line, const char *text)
{
    line->size = (size_t)(stpcpy(line->text + line->size, text) - line->text);
}

/* The controls of ASCII and Latin-1, and Unicode's line and paragraph separators. */
static bool is_control(const uint8_t *at)
{
    return at[0] < ' ' || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0) ||
           (at[0] == 0xe2 && at[1] == 0x80 && (at[2] == 0xa8 || at[2] == 0xa9));
}

static void put_masked(struct line *line, const char *text, size_t most_bytes, bool is_quoted)
{
    const uint8_t *start = (const uint8_t *)text;
    if (is_quoted)
        put(line, "\"");
    for (const uint8_t *at = start; *at && (size_t)(at - start) < most_bytes;) {
        size_t length = utf8_character_bytes(at, SIZE_MAX);
        if (length == 0 || is_control(at)) {
            put(line, "?");
        } else {
            if (is_quoted && (*at == '"' || *at == '\\'))
                put(line, "\\");
            memcpy(line->text + line->size, at, length);
            line->size += length;
        }
        at += MAX(length, 1);
    }
    if (is_quoted)
        put(line, "\"");
}

static void put_time(struct line *line, const char *before, const char *after)
{
    if (is_journal) /* which keeps its own */
        return;
    struct timespec now;
    struct tm parts;
    char text[48];
    clock_gettime(CLOCK_REALTIME, &now);
    size_t size = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    snprintf(text + size, sizeof text - size, ".%03dZ", (int)(now.tv_nsec / (long)NS_PER_MS));
    put(line, before);
    put(line, text);
    put(line, after);
}

static void put_field(struct line *line, const char *key, const char *value)
{
    if (!value)
        return;
    put(line, key);
    put_masked(line, value, FIELD_BYTES, true);
}

static void put_json(struct line *line, enum log_level level, const struct log_fields *fields,
                     const char *message)
{
    put(line, "{");
    put_time(line, "\"time\":\"", "\",");
    put_field(line, "\"level\":", levels[level].name);
    put(line, ",\"message\":");
    put_masked(line, message, MESSAGE_BYTES, true);
    put_field(line, ",\"model\":", fields->model);
    put_field(line, ",\"version\":", fields->version);
    put_field(line, ",\"request_id\":", fields->request_id);
    put_field(line, ",\"client\":", fields->client);
    put(line, "}");
}

/* The fields go first, where no message can pose as one. */
static void put_text(struct line *line, enum log_level level, const struct log_fields *fields,
                     const char *message)
{
    put_time(line, "", " inferd: ");
    if (level != LEVEL_INFO) {
        put(line, levels[level].name);
        put(line, ": ");
    }
    put_field(line, "request_id=", fields->request_id);
    put_field(line, fields->request_id ? " client=" : "client=", fields->client);
    if (fields->request_id || fields->client)
        put(line, ": ");
    put_masked(line, message, MESSAGE_BYTES, false);
}

static void emit(enum log_level level, const struct log_fields *fields, const char *message,
                 bool may_wait_for_disk)
{
    static const struct log_fields none;
    struct line line;
    line.size = 0;
    bool is_serving = atomic_load(&has_started);
    if (is_serving) {
        put(&line, is_journal ? levels[level].journal_prefix : "");
        bool is_json = atomic_load(&current_format) == LOG_FORMAT_JSON;
        (is_json ? put_json : put_text)(&line, level, fields ? fields : &none, message);
    } else {
        put(&line, level == LEVEL_WARNING ? "inferd: warning: " : "inferd: ");
        put_masked(&line, message, MESSAGE_BYTES, false);
    }
    put(&line, "\n");
    /* A file has no reader to wait for, and so holds the line even if a crash follows. */
    if (!is_serving || (is_file && may_wait_for_disk))
        log_write_now(line.text, line.size);
    else
        log_queue_add(line.text, line.size);
}

bool log_level_parse(const char *name, enum log_level *level, struct error *err)
{
    for (*level = 0; *level < COUNT_OF(levels); ++*level)
        if (strcmp(name, levels[*level].name) == 0)
            return true;
    return error_set(err, ERROR_INVALID, "expected error, warning, info or debug, not '%s'", name);
}

bool log_format_parse(const char *name, enum log_format *format, struct error *err)
{
    *format = strcmp(name, "json") == 0 ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT;
    if (*format == LOG_FORMAT_JSON || strcmp(name, "text") == 0)
        return true;
    return error_set(err, ERROR_INVALID, "expected text or json, not '%s'", name);
}

bool log_shows(enum log_level level)
{
    return level <= atomic_load_explicit(&current_level, memory_order_relaxed);
}

void log_with(enum log_level level, const struct log_fields *fields, const char *format, ...)
{
    if (!log_shows(level))
        return;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    emit(level, fields, message, true);
}

static bool take_turn(struct log_limit *limit)
{
    uint64_t now_ns = clock_now_ns(), spent_until_ns = atomic_load(&limit->spent_until_ns);
    do {
        if (spent_until_ns > now_ns + (BURST_LINES - 1) * LIMITED_PERIOD_NS) {
            atomic_fetch_add(&limit->withheld, 1);
            return false;
        }
    } while (!atomic_compare_exchange_weak(&limit->spent_until_ns, &spent_until_ns,
                                           MAX(spent_until_ns, now_ns) + LIMITED_PERIOD_NS));
    return true;
}

void log_limited(struct log_limit *limit, enum log_level level, const struct log_fields *fields,
                 const char *format, ...)
{
    enum { NOTE_BYTES = 64 };
    if (!log_shows(level) || (limit && !take_turn(limit)))
        return;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message - NOTE_BYTES, format, arguments);
    va_end(arguments);
    uint64_t withheld = limit ? atomic_exchange(&limit->withheld, 0) : 0;
    if (withheld)
        snprintf(message + strlen(message), NOTE_BYTES, " (%" PRIu64 " more like it not logged)",
                 withheld);
    emit(level, fields, message, false);
}

static void report_loss(uint64_t lines)
{
    log_warning("%" PRIu64 " lines were dropped, as the log was not being read", lines);
}

/* The variable is inherited, so it counts only if it names this very stream: systemd.exec(5). */
static bool is_journal_stream(const struct stat *output)
{
    char identity[48];
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)output->st_dev,
             (uintmax_t)output->st_ino);
    const char *named = getenv("JOURNAL_STREAM");
    return named && strcmp(named, identity) == 0;
}

bool log_redirect(const char *path, struct error *err)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY, 0640);
    bool is_done = fd >= 0 && dup2(fd, STDERR_FILENO) >= 0;
    if (!is_done)
        error_record(err, ERROR_IO, "cannot log to %s: %s", path, strerror(errno));
    if (fd >= 0 && fd != STDERR_FILENO)
        close(fd);
    return is_done;
}

void log_configure(enum log_format format, enum log_level level)
{
    atomic_store(&current_format, format);
    atomic_store(&current_level, level);
}

bool log_start(enum log_format format, enum log_level level, struct error *err)
{
    log_configure(format, level);
    if (atomic_load(&has_started))
        return true;
    struct stat output;
    if (fstat(STDERR_FILENO, &output) == 0) {
        is_journal = is_journal_stream(&output);
        is_file = S_ISREG(output.st_mode);
    }
    if (!log_queue_start(report_loss, err))
        return false;
    atomic_store(&has_started, true);
    return atexit(log_flush) == 0 || error_no_memory(err);
}

void log_flush(void)
{
    log_queue_flush();
}

uint64_t log_dropped_lines(void)
{
    return log_queue_dropped();
}
