/* daemon/service/photo.h: requests whose input is an image file, whatever transport they came by.
 *
 * Fill a request with photo_ask, which is quick, and hand it to service_submit as usual. The
 * service decodes images on threads of its own, within the request's budget and deadline. The same
 * goes for the BYTES inputs of request_wire.h. If a call fails, end the request with
 * request_refuse. */
#pragma once
#include "daemon/service/request.h"
#include "daemon/vision/findings.h"

/* Whether the version can answer such a question, or else why not. It needs no image yet. */
bool photo_check_question(const struct version *version, const struct question *question,
                          struct error *err);
/* Makes the image, which is borrowed until `done`, the request's only input. A reply without an
 * error then has `findings`. */
bool photo_ask(struct request *request, const struct question *question, const void *bytes,
               size_t size_bytes, struct error *err);

/* Whether the request has images that are yet to be decoded. */
bool photo_is_pending(const struct request *request);
