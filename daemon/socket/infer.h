/* daemon/socket/infer.h: the calls that run a model: INFER, streamed or not, CLASSIFY, DETECT. */
#pragma once
#include "daemon/socket/call.h"

/* Admits the call by its head, or fails with an error for the caller to send. */
bool socket_infer(struct call *call, const struct frame *frame, struct version *version,
                  struct error *err);
