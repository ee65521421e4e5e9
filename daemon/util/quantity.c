#include "daemon/util/quantity.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/checked.h"
#include "base/clock.h"

struct unit {
    const char *suffix;
    uint64_t scale;
};

/* The list of units ends with NULL. */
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

bool quantity_read_count(const char *text, uint64_t *count)
{
    return read_quantity(text, (struct unit[]){{"", 1}, {0}}, count);
}

bool quantity_read_size(const char *text, uint64_t *size_bytes)
{
    static const struct unit units[] = {
        {"", 1},          {"K", 1 << 10}, {"KiB", 1 << 10}, {"M", 1 << 20},
        {"MiB", 1 << 20}, {"G", 1 << 30}, {"GiB", 1 << 30}, {0},
    };
    return read_quantity(text, units, size_bytes);
}

bool quantity_read_time(const char *text, uint64_t *time_ns)
{
    static const struct unit units[] = {
        {"us", NS_PER_US},      {"ms", NS_PER_MS},      {"s", NS_PER_S},
        {"min", 60 * NS_PER_S}, {"h", 3600 * NS_PER_S}, {0},
    };
    return read_quantity(text, units, time_ns);
}
