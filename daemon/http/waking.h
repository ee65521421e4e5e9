/* daemon/http/waking.h: an exchange that waits for its model to be loaded. */
#pragma once
#include "daemon/http/exchange.h"

struct waking_route {
    /* Optional, on a codec thread: the timeout that the body states, or 0. */
    uint64_t (*read_timeout_ns)(const struct exchange *exchange);
    /* Answers or suspends, like `handle`. The exchange has its own `handle` back by then. */
    void (*proceed)(struct exchange *exchange, const struct load_wait *wait);
};

/* Takes over the exchange's `handle` and `state`, so that it waits once its body is whole. */
bool waking_take_over(struct exchange *exchange, const struct waking_route *route,
                      struct error *err);
/* The whole `handle` of a route that describes a model: proceeds at once if it is in memory. */
void waking_use_model(struct exchange *exchange, const struct waking_route *route);
