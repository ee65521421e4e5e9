#include "daemon/refusals.h"

#include <stdatomic.h>
#include <string.h>

#define LIMIT_LABEL(limit, label) [limit] = (label),
static const char *const labels[] = {LIMITS(LIMIT_LABEL)};

static _Atomic uint64_t totals[LIMIT_COUNT];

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

enum limit limit_named_by(const struct error *err)
{
    if (err->code == ERROR_NOT_FOUND) /* it only quotes what the client asked for */
        return LIMIT_COUNT;
    /* From the end, as the names of models and tensors come before the cause. */
    for (size_t at = strlen(err->message); at-- > 0;) {
        if (at > 0 && !strchr(" -\"", err->message[at - 1]))
            continue;
        for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
            if (starts_with_label(err->message + at, labels[limit]))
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
