/* daemon/service/request_course.h: what becomes of a filled request. It is bound to its shapes,
 * gets its outputs, and is counted. */
#pragma once
#include "daemon/service/request.h"

/* Ends a request that will not be submitted: counts the failure, and puts it in the reply. */
void request_refuse(struct request *request, const struct error *err);

/* The rest is for the service. */

/* Whether the engine has a binding for these inputs at hand, so that request_bind will be quick. */
bool request_find_binding(struct request *request);
/* Checks the inputs against the model, and makes room for the outputs. */
bool request_bind(struct request *request, struct error *err);
/* How many bytes of raw inputs request_bind will copy. */
size_t request_copied_bytes(const struct request *request);
/* Moves all that a bound request reads and writes out of the client's reach. */
bool request_seclude(struct request *request, struct error *err);
/* A run's `deliver`, for outputs whose shapes the binding could not tell. */
bool request_deliver(void *context, size_t output, const struct tensor *result, struct error *err);
/* Takes an output of a step that has succeeded. The caller frees the memory, and its charge passes
 * to the request to the `whole` ensemble. */
struct tensor request_take_output(struct request *request, const struct reply_output *output,
                                  struct request *whole);
/* Makes such a tensor an output of the whole. Takes the memory, even when it fails. */
bool request_give_output(struct request *request, struct reply_output *output,
                         const struct tensor *tensor, struct error *err);
/* Counts the outcome that the reply holds, and completes its outputs or its message. */
void request_conclude(struct request *request);
