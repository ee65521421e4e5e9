/* protocol/infer_json.h: the bodies of the Open Inference Protocol's infer call over HTTP: JSON,
 * followed by the raw tensors of the binary tensor extension. Nothing here knows about models.
 *
 * Call these on threads that do not flush subnormal numbers to zero. */
#pragma once
#include "base/budget.h"
#include "base/buffer.h"
#include "base/region.h"
#include "protocol/infer_tensors.h"

struct infer_limits {
    int max_depth;
    size_t max_tensor_bytes;
    struct budget *budget; /* may be NULL; charged for all that is allocated, not for the body */
};

/* Names are valid UTF-8, and none occurs twice in a list. */
struct infer_call {
    const char *id; /* or NULL */
    struct infer_input *inputs;
    size_t n_inputs;
    struct infer_wanted *outputs; /* none means all */
    size_t n_outputs;
    struct call_parameters parameters;

    /* The decoder's own. */
    struct region region;
    struct budget *budget;
    size_t charged_bytes;
    bool borrows_body; /* if not, the body may be freed before the call is */
};

/* Reads a body whose first `head_size` bytes are JSON: that is the value of the header
 * Inference-Header-Content-Length, unchecked, or `size` without one. The body needs no NUL. A raw
 * request, whose header is 0, takes a model to read, and is refused here.
 * A binary tensor that is aligned to its element is used in place, so placing the body such that
 * `body + head_size` is aligned saves a copy.
 *
 * Fails with ERROR_INVALID, ERROR_UNSUPPORTED (a feature that would change the answer and that we
 * lack), ERROR_TOO_LARGE, ERROR_UNAVAILABLE (the budget) or ERROR_NO_MEMORY, and leaves `call`
 * cleared. */
bool infer_call_decode(struct infer_call *call, const char *body, size_t size, size_t head_size,
                       const struct infer_limits *limits, struct error *err);
/* Frees it and refunds the budget. Accepts {0}. */
void infer_call_clear(struct infer_call *call);

struct infer_output {
    const char *name;
    struct wire_tensor tensor; /* BYTES in JSON must be text */
    bool binary;
    bool is_shared; /* it is only described, and not binary */
};

struct infer_answer {
    const char *model_name, *model_version;
    const char *id; /* or NULL */
    const struct infer_output *outputs;
    size_t n_outputs;
};

/* The most that infer_answer_encode can append, to charge a budget with or to choose a thread. */
size_t infer_answer_max_bytes(const struct infer_answer *answer);
/* Appends the reply's JSON. On the wire it is followed by the bytes of each binary output, in
 * order and straight from its tensor; if any output is binary, the reply needs the length header.
 * Fails only for lack of memory. */
bool infer_answer_encode(const struct infer_answer *answer, struct buffer *out, struct error *err);
