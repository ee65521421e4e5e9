/* protocol/grpc/infer.h: the messages of ModelInfer and ModelStreamInfer. Nothing here knows about
 * models. */
#pragma once
#include "protocol/grpc/proto.h"
#include "protocol/grpc/scroll.h"
#include "protocol/infer_tensors.h"

/* Set the memory's budget, and leave the rest zero. */
struct grpc_call {
    const char *model_name, *model_version, *id; /* empty if they were not given */
    struct call_parameters parameters;
    struct infer_input *inputs;
    size_t n_inputs;
    struct infer_wanted *outputs; /* none means all */
    size_t n_outputs;

    struct proto_memory memory;
    size_t tensor_bytes; /* that were allocated, and charged to the same budget */
};

/* Raw tensors that are aligned to their elements are used in place. After a failure the first three
 * texts are either all NULL or all there. */
bool grpc_call_decode(struct grpc_call *call, struct span message, size_t max_tensor_bytes,
                      struct error *err);
/* Frees the inputs, and keeps the texts. */
void grpc_call_drop_tensors(struct grpc_call *call);
void grpc_call_clear(struct grpc_call *call);

/* Whether decoding is quick enough for an event loop. It takes constant time itself. */
bool grpc_infer_is_light(struct span message);
/* Where the first raw tensor begins, if the opening of a request shows that; else 0. */
size_t grpc_infer_raw_offset(const char *opening, size_t size);

struct grpc_output {
    const char *name;
    struct wire_tensor tensor; /* without bytes if those went to shared memory */
};

struct grpc_answer {
    const char *model_name, *model_version, *id;
    const struct grpc_output *outputs;
    size_t n_outputs;
    bool is_streamed;
};

/* The scroll borrows the outputs' bytes. Lack of memory is left in it. */
void grpc_answer_encode(const struct grpc_answer *answer, struct scroll *out);
/* What a stream carries for a request that failed. The id may be NULL. */
void grpc_infer_encode_error(struct buffer *out, const char *id, const char *message);
