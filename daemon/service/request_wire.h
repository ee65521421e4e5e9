/* daemon/service/request_wire.h: what the Open Inference Protocol and Triton's extensions ask of a
 * request beyond plain tensors, the same over HTTP and gRPC: BYTES, classification, shared memory
 * and the schedule. These calls are quick; what takes time happens in the service. Their errors
 * name the input or output. */
#pragma once
#include "daemon/service/request.h"

/* Keeps a timeout that is already set: it is what a wait for the model's load has left. */
void request_set_parameters(struct request *request, const struct call_parameters *parameters);

/* A BYTES input, whose items and their bytes are borrowed until `done`. Each must be an image. */
bool request_set_strings(struct request *request, const char *name,
                         const struct string_tensor *strings, struct error *err);
/* Likewise, from the raw form, which is checked later. The shape is valid. */
bool request_set_raw_strings(struct request *request, const char *name, const struct shape *shape,
                             struct byte_string raw, struct error *err);
/* An input in shared memory. The shape is valid, and DTYPE_NONE stands for BYTES. */
bool request_set_shared_input(struct request *request, const char *name, enum dtype dtype,
                              const struct shape *shape, const struct shm_place *place,
                              struct error *err);

/* request_want_output, as classes or into shared memory if the parameters say so. */
bool request_want_output_as(struct request *request, const char *name,
                            const struct tensor_parameters *parameters, struct error *err);

/* What to send for an output of a reply without error: its tensor, or its classes as BYTES. */
struct wire_tensor reply_output_wire(const struct reply_output *output);
/* Such an output is already where the client wanted it, and is described without its data. */
static inline bool reply_output_is_shared(const struct reply_output *output)
{
    return output->shared.region != NULL;
}

/* The rest is for the service. */

/* Whether a BYTES input is yet to become a tensor. */
bool request_has_unfetched_strings(const struct request *request);
/* Whether request_fetch_inputs is too long for an event loop. */
bool request_fetch_is_heavy(const struct request *request);
/* Leaves only plain tensors among the inputs. A second call only repeats the outcome. */
bool request_fetch_inputs(struct request *request, struct error *err);
/* Whether request_finish_outputs is too long for an event loop, or to keep a worker for. */
bool request_finish_is_heavy(const struct request *request);
/* Once the outputs have their tensors: classifies them, and writes those for shared memory. */
bool request_finish_outputs(struct request *request, struct error *err);
