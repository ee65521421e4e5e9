/* daemon/socket/control.h: the calls that do not infer. Each fails with an error for the caller to
 * send, or else sees to the answer. */
#pragma once
#include "daemon/socket/call.h"

bool socket_hello(struct call *call, const struct frame *frame, struct error *err);
bool socket_list(struct call *call, struct error *err);
bool socket_metadata(struct call *call, const struct frame *frame, struct version *version,
                     struct error *err);
bool socket_status(struct call *call, const struct frame *frame, struct error *err);
bool socket_change(struct call *call, const struct frame *frame, struct error *err);
/* `fd` is -1 if none came with the frame, and is left open. */
bool socket_add_region(struct call *call, const struct frame *frame, int fd, struct error *err);
bool socket_drop_region(struct call *call, const struct frame *frame, struct error *err);
