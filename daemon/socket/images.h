/* daemon/socket/images.h: image files in calls, and findings in replies. */
#pragma once
#include "daemon/socket/call.h"

/* Both borrow the frame's data, which may be yet to come. */
bool images_ask(struct request *request, const struct frame *frame, const char *data,
                struct error *err);
bool images_add_inputs(struct request *request, const struct frame *frame, const char *data,
                       struct error *err);

/* The reply to a CLASSIFY or DETECT that went well. NULL for lack of memory. */
struct parcel *images_pack_findings(const struct call *call, const struct request *request);
