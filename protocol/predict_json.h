/* protocol/predict_json.h: the bodies of TensorFlow Serving's REST predict call, as the same calls
 * and answers that protocol/infer_json.h has. A shape is told by the nesting, a type by the model.
 */
#pragma once
#include "protocol/infer_json.h"

#define PREDICT_SIGNATURE "serving_default"

enum predict_form {
    PREDICT_ROWS,    /* "instances", answered by "predictions" */
    PREDICT_COLUMNS, /* "inputs", answered by "outputs" */
};

/* An input of the model. */
struct predict_port {
    const char *name;
    const char *alias; /* or NULL */
    enum dtype dtype;  /* DTYPE_NONE for BYTES */
};

/* Like infer_call_decode. The call borrows the ports' names and not the body, and has the inputs
 * that the body has. One whose values are {"b64":...} becomes BYTES, whatever its port's type. */
bool predict_call_decode(struct infer_call *call, enum predict_form *form, const char *body,
                         size_t size, const struct predict_port *ports, size_t n_ports,
                         const struct infer_limits *limits, struct error *err);

/* Outputs are numbers or bools. This is the most that predict_answer_encode can append. */
size_t predict_answer_max_bytes(const struct infer_answer *answer, enum predict_form form);
/* Fails with ERROR_INVALID if rows are wanted of outputs that do not share their first size. */
bool predict_answer_encode(const struct infer_answer *answer, enum predict_form form,
                           struct buffer *out, struct error *err);
