/* daemon/net/filling.h: fills a request from an infer call, the same over HTTP and gRPC. */
#pragma once
#include "daemon/service/request.h"
#include "protocol/infer_tensors.h"

/* The request borrows the inputs' data until `done`. */
bool filling_set_inputs(struct request *request, const struct infer_input *inputs, size_t count,
                        struct error *err);
bool filling_want_outputs(struct request *request, const struct infer_wanted *outputs, size_t count,
                          struct error *err);
