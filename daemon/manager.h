/* daemon/manager.h: what we tell a service manager, by sd_notify(3). Without one, every call does
 * nothing. For the main thread. */
#pragma once
#include "daemon/net/door.h"

struct manager {
    bool is_present, has_watchdog;
    bool has_been_ready;
    bool is_loading; /* it waits for READY=1 */
    uint64_t period_ns, due_ns;
    uint64_t others_cpu_ns; /* of the other threads, when we last looked */
    char status[768];
};

void manager_init(struct manager *manager);

void manager_tell_ready(struct manager *manager, const struct door *door);
void manager_tell_reloading(struct manager *manager);
void manager_tell_stopping(struct manager *manager, uint64_t limit_ns);
void manager_tell_failure(struct manager *manager, const struct error *cause);

/* Does what is due: feeds the watchdog if every loop and the workers respond, renews the status,
 * and asks for more time while loads make progress. Returns when to call again. */
uint64_t manager_attend(struct manager *manager, const struct door *door);
