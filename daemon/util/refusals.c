#include "daemon/util/refusals.h"

#include <stdatomic.h>
#include <string.h>

#define LIMIT_LABEL(limit, label, code) [limit] = (label),
static const char *const labels[] = {LIMITS(LIMIT_LABEL)};
#define LIMIT_CODE(limit, label, code) [limit] = (code),
static const enum error_code codes[] = {LIMITS(LIMIT_CODE)};

static _Atomic uint64_t totals[LIMIT_COUNT], code_totals[ERROR_CODE_COUNT];

const char *limit_label(enum limit limit)
{
    return labels[limit];
}

static bool starts_with_label(const char *text, const char *label)
{
    for (; *label; text++, label++)
        if (*text != *label && (*label != '_' || (*text != '-' && *text != ' ')))
            return false;
    return true;
}

/* A message may quote the client, or the system's "Too many open files". */
static bool can_cause(enum limit limit, enum error_code code)
{
    return code == codes[limit] || (codes[limit] == ERROR_NO_MEMORY &&
                                    (code == ERROR_TOO_LARGE || code == ERROR_UNAVAILABLE));
}

/* LIMIT_COUNT if it names none. */
static enum limit limit_named_by(const struct error *err)
{
    /* From the end, as the names of models and tensors come before the cause. */
    for (size_t at = strlen(err->message); at-- > 0;) {
        if (at > 0 && !strchr(" -\"", err->message[at - 1]))
            continue;
        for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
            if (can_cause(limit, err->code) && starts_with_label(err->message + at, labels[limit]))
                return limit;
    }
    return LIMIT_COUNT;
}

void refusals_count(enum limit limit)
{
    atomic_fetch_add_explicit(&totals[limit], 1, memory_order_relaxed);
}

uint64_t refusals_total(enum limit limit)
{
    return atomic_load(&totals[limit]);
}

uint64_t refusals_total_of_code(enum error_code code)
{
    return atomic_load(&code_totals[code]);
}

static enum log_level level_of(enum error_code code)
{
    switch (code) {
    case ERROR_INTERNAL:
    case ERROR_IO:
    case ERROR_NO_MEMORY:
        return LEVEL_ERROR;
    case ERROR_UNAUTHENTICATED:
    case ERROR_FORBIDDEN:
        return LEVEL_WARNING;
    default:
        return LEVEL_DEBUG;
    }
}

void refusals_report(const struct error *err, const struct log_fields *fields)
{
    /* One for each kind, so that a flood of one hides no other. */
    static struct log_limit by_limit[LIMIT_COUNT], by_code[ERROR_CODE_COUNT];
    enum error_code code = (unsigned)err->code < ERROR_CODE_COUNT ? err->code : ERROR_INTERNAL;
    atomic_fetch_add_explicit(&code_totals[code], 1, memory_order_relaxed);
    enum limit limit = limit_named_by(err);
    bool is_limit = limit < LIMIT_COUNT;
    if (is_limit)
        refusals_count(limit);
    struct log_limit *log_limit = is_limit ? &by_limit[limit] : &by_code[code];
    log_limited(log_shows(LEVEL_DEBUG) ? NULL : log_limit,
                is_limit ? LEVEL_WARNING : level_of(code), fields, "refused as %s: %s",
                error_code_name(code), err->message);
}
