#include "daemon/http/infer.h"

#include "daemon/http/inference.h"

/* Up to this size, copying binary outputs behind the JSON is cheaper than another system call. */
enum { COPIED_OUTPUT_BYTES = 16 << 10 };

/* The way out. */

static bool send_answer(struct exchange *exchange, struct error *err)
{
    struct inference *inference = exchange->state;
    struct buffer *text = &exchange->text;
    if (!inference_encode(inference, text, err))
        return false;

    struct MHD_IoVec *pieces = inference->pieces;
    size_t count = 1, binary_bytes = 0;
    for (size_t i = 0; i < inference->answer.n_outputs; i++) {
        struct byte_string raw = inference->outputs[i].tensor.raw;
        if (inference->outputs[i].binary) {
            pieces[count++] = (struct MHD_IoVec){raw.data, raw.size};
            binary_bytes += raw.size;
        }
    }
    if (count == 1) {
        exchange_answer(exchange);
        return true;
    }

    char head_size[24];
    snprintf(head_size, sizeof head_size, "%zu", text->size);
    if (binary_bytes <= COPIED_OUTPUT_BYTES) {
        for (size_t i = 1; i < count; i++)
            buffer_append(text, pieces[i].iov_base, pieces[i].iov_len);
        if (text->failed)
            return error_no_memory(err);
        count = 1;
    }
    pieces[0] = (struct MHD_IoVec){text->data, text->size};
    exchange_answer_pieces(exchange, pieces, count, "application/octet-stream");
    exchange_add_header(exchange, HEAD_SIZE_HEADER, head_size);
    return true;
}

static void answer(struct exchange *exchange)
{
    struct inference *inference = exchange->state;
    struct error *err = &inference->request->reply.error;
    exchange_drop_body(exchange);
    if (err->code != ERROR_NONE || !send_answer(exchange, err))
        exchange_fail(exchange, err);
    infer_call_clear(&inference->call);
}

static void on_done(struct request *request)
{
    struct exchange *exchange = request->context;
    struct inference *inference = exchange->state;
    bool is_heavy = exchange->body.size > LOOP_BODY_BYTES; /* even to free */
    if (request->reply.error.code == ERROR_NONE) {
        inference_describe(inference, &request->reply);
        is_heavy |= inference_max_text_bytes(inference) > LOOP_JSON_OUT_BYTES;
    }
    exchange_finish(exchange, answer, is_heavy);
}

/* The way in. */

static void decode_and_submit(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    struct inference *inference = exchange->state;
    if (inference_decode(inference, exchange))
        service_submit(inference->request);
    else
        on_done(inference->request);
}

void infer_handle(struct exchange *exchange)
{
    struct inference *inference = exchange->state;
    inference->request->done = on_done;
    inference->request->context = exchange;
    exchange_suspend(exchange);
    if (inference_is_heavy(exchange)) {
        door_offload(exchange->venue->door, exchange->client, &exchange->task, decode_and_submit);
    } else {
        inference->request->worker = loop_worker(exchange->venue->loop);
        decode_and_submit(&exchange->task);
    }
}

void infer_handle_predict(struct exchange *exchange)
{
    struct inference *inference = exchange->state;
    struct error err;
    inference->is_predict = true;
    if (!exchange_header(exchange, HEAD_SIZE_HEADER)) {
        infer_handle(exchange);
        return;
    }
    error_record(&err, ERROR_INVALID, ":predict takes JSON alone, with no " HEAD_SIZE_HEADER);
    exchange_refuse(exchange, inference->request, &err);
}
