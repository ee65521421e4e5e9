/* daemon/http/raw_request.h: Triton's raw request, whose whole body is the model's only input. */
#pragma once
#include "daemon/service/request.h"

/* Works out the shape from the size. The body is not empty, is aligned to any element, and is
 * borrowed until `done`. */
bool raw_request_fill(struct request *request, struct byte_string body, struct error *err);
