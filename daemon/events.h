/* daemon/events.h: what the main thread waits for: signals, and news from other threads. */
#pragma once
#include <stdint.h>

#include "base/error.h"

enum event {
    EVENT_STOP,   /* SIGTERM or SIGINT */
    EVENT_RELOAD, /* SIGHUP */
    EVENT_STARTED,
    EVENT_RELOADED,
    EVENT_FAULT,
    EVENT_CLEARED,
    EVENT_COUNT,
};

/* Catches the signals, and ignores those that a failed write would raise. */
bool events_init(struct error *err);
/* For any thread. What it wrote before is seen by whoever takes the event. */
void events_post(enum event event);
/* How often it was posted since it was last taken. */
unsigned events_take(enum event event);
/* Returns at that time or after a post, and sometimes sooner. UINT64_MAX is never. */
void events_wait(uint64_t until_ns);
