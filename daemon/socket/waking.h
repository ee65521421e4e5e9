/* daemon/socket/waking.h: calls that need a model, which may have to be loaded first. */
#pragma once
#include "daemon/socket/call.h"

typedef bool version_handler(struct call *call, const struct frame *frame, struct version *version,
                             struct error *err);

/* Calls the handler with the version that the frame names: now, or once it is in memory. Meanwhile
 * the frame is kept aside, so the connection's other calls go on. */
bool waking_handle(struct call *call, const struct frame *frame, version_handler *handler,
                   struct error *err);
