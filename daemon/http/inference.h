/* daemon/http/inference.h: what the infer routes share: admitting and decoding a request, and
 * describing its reply. */
#pragma once
#include "daemon/http/exchange.h"
#include "protocol/predict_json.h"

#define HEAD_SIZE_HEADER "Inference-Header-Content-Length"

/* What a loop does itself, in some 100 microseconds. More goes to a codec thread, which costs two
 * more hand-offs. Binary tensors are seldom even copied. */
enum { LOOP_JSON_IN_BYTES = 16 << 10, LOOP_JSON_OUT_BYTES = 64 << 10 };

struct inference {
    struct request *request;
    struct infer_call call;
    struct infer_answer answer;
    bool is_predict; /* TensorFlow Serving's, whose answer takes the form of the call */
    enum predict_form form;
    size_t text_charge_bytes;
    struct MHD_IoVec *pieces; /* the JSON, then each output */
    struct infer_output outputs[];
};

/* Makes an inference the exchange's state, or answers with a refusal. */
void inference_admit(struct exchange *exchange);
void inference_free(struct inference *inference);

/* Whether decoding the body is too long for the loop. */
bool inference_is_heavy(const struct exchange *exchange);
/* Fills the request from the body. If it fails, the request has been refused. */
bool inference_decode(struct inference *inference, struct exchange *exchange);

/* Sets `answer` from a reply to the request, or to a piece of it. */
void inference_describe(struct inference *inference, const struct reply *reply);
size_t inference_max_text_bytes(const struct inference *inference);
/* Appends that answer's JSON, whose charge replaces the last one's. */
bool inference_encode(struct inference *inference, struct buffer *text, struct error *err);
