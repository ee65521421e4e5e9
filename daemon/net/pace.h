/* daemon/net/pace.h: whether a client that we wait for sends, or reads, too slowly to be kept.
 * Start from {0}. A wait begins at the first check after a rest. */
#pragma once
#include "daemon/settings/settings.h"

struct pace {
    uint64_t begun_ns; /* 0 while we are not waiting */
    uint64_t moved_ns;
    uint64_t first_bytes, bytes;
};

/* How often to check. */
uint64_t pace_period_ms(const struct settings *settings);

static inline void pace_rest(struct pace *pace)
{
    pace->begun_ns = 0;
}

/* For a body or a reply. Takes the count of all bytes that have moved so far. Fails once nothing
 * has moved for as long as a stall may last, or too little has since that long ago. */
bool pace_check(struct pace *pace, uint64_t bytes, uint64_t now_ns, const struct settings *settings,
                struct error *err);
/* For headers, a handshake or a key, which get a fixed time however their bytes come. */
bool pace_check_opening(struct pace *pace, uint64_t now_ns, const struct settings *settings,
                        struct error *err);
