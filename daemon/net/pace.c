#include "daemon/net/pace.h"

#include "base/clock.h"

static uint64_t opening_ns(const struct settings *settings)
{
    return settings->max_header_ns ? settings->max_header_ns : settings->max_stall_ns / 2;
}

uint64_t pace_period_ms(const struct settings *settings)
{
    uint64_t least_ns = MIN(settings->max_stall_ns, settings->max_idle_ns);
    return MIN(least_ns / 12, opening_ns(settings) / 6) / NS_PER_MS + 1;
}

static uint64_t note_progress(struct pace *pace, uint64_t bytes, uint64_t now_ns)
{
    if (!pace->begun_ns)
        *pace = (struct pace){now_ns, now_ns, bytes, bytes};
    if (bytes != pace->bytes)
        pace->moved_ns = now_ns;
    pace->bytes = bytes;
    return now_ns - pace->begun_ns;
}

bool pace_check(struct pace *pace, uint64_t bytes, uint64_t now_ns, const struct settings *settings,
                struct error *err)
{
    uint64_t waited_ns = note_progress(pace, bytes, now_ns);
    if (waited_ns <= settings->max_stall_ns)
        return true;
    if (now_ns - pace->moved_ns > settings->max_stall_ns)
        return error_set(err, ERROR_DEADLINE,
                         "the client stalled in mid-request or mid-reply; --max-client-stall sets "
                         "the limit");
    double rate = (double)(bytes - pace->first_bytes) * (double)NS_PER_S / (double)waited_ns;
    return rate >= (double)settings->min_client_bytes_per_s ||
           error_set(err, ERROR_DEADLINE,
                     "the client moved %zu bytes a second, but --min-client-rate is %zu",
                     (size_t)rate, settings->min_client_bytes_per_s);
}

bool pace_check_opening(struct pace *pace, uint64_t now_ns, const struct settings *settings,
                        struct error *err)
{
    return note_progress(pace, 0, now_ns) <= opening_ns(settings) ||
           error_set(err, ERROR_DEADLINE,
                     "the headers or the key took too long to arrive; the limit is half of "
                     "--max-client-stall, unless --max-header-time is set");
}
