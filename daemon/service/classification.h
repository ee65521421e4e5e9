/* daemon/service/classification.h: an output as Triton's classification extension has it. For each
 * row come its best classes, largest first, as "value:index" or "value:index:label". */
#pragma once
#include "daemon/service/request.h"

/* Fills in `classes` of an output that has its tensor, with memory of the request. */
bool classification_compute(struct request *request, struct reply_output *output,
                            struct error *err);
