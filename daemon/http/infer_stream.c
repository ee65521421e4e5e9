#include "daemon/http/infer_stream.h"

#include <string.h>

#include "base/mem.h"
#include "daemon/http/inference.h"
#include "daemon/net/stream.h"
#include "daemon/service/photo.h"
#include "daemon/service/request_wire.h"

/* libmicrohttpd may end the exchange while pieces are computed, so this can outlive it. */
struct streaming {
    struct exchange *exchange; /* NULL once it has ended */
    struct venue *venue;
    struct inference *inference;
    struct body body; /* taken from the exchange, as the inputs may lie in it */
    struct stream *stream;
    struct task task;

    const struct piece *piece; /* while it is being printed */
    struct buffer line;
    size_t sent_bytes;
    bool has_last_line;
    bool is_counted; /* among the venue's background work */
};

static void streaming_free(struct streaming *streaming)
{
    stream_free(streaming->stream);
    inference_free(streaming->inference);
    body_clear(&streaming->body, service_budget(streaming->venue->service));
    buffer_clear(&streaming->line);
    mem_free(streaming);
}

/* Ends each step, and may free the streaming. */
static void take_stock(struct streaming *streaming)
{
    bool is_busy = streaming->piece || (streaming->stream && stream_is_busy(streaming->stream));
    streaming->venue->background += (size_t)is_busy - (size_t)streaming->is_counted;
    streaming->venue->has_work = true;
    streaming->is_counted = is_busy;
    if (!is_busy && !streaming->exchange)
        streaming_free(streaming);
}

/* Printing a line. */

static void print_line(struct streaming *streaming)
{
    const struct piece *piece = streaming->piece;
    struct buffer *line = &streaming->line;
    struct error *err = &piece->request->reply.error;
    if (err->code == ERROR_NONE && inference_encode(streaming->inference, line, err)) {
        line->size--; /* the closing brace */
        buffer_printf(line,
                      ",\"parameters\":{\"first_row\":%zu,\"rows\":%zu,\"total_rows\":%zu}}\n",
                      piece->first_row, piece->rows, piece->total_rows);
        if (!line->failed)
            return;
        error_no_memory(err);
    }
    buffer_clear(line);
    exchange_print_error(line, err);
    buffer_puts(line, "\n");
}

static ssize_t read_lines(void *context, uint64_t position, char *room, size_t room_bytes);

/* The status waits for the first piece, so that a request that is simply wrong gets its own. */
static void offer_line(struct streaming *streaming)
{
    struct exchange *exchange = streaming->exchange;
    const struct piece *piece = MOVE(streaming->piece);
    const struct error *err = &piece->request->reply.error;
    if (!exchange)
        return;
    if (!exchange->status && err->code != ERROR_NONE)
        exchange_fail(exchange, err);
    else if (!exchange->status)
        exchange_answer_gradually(exchange, read_lines, streaming, "application/x-ndjson");
    else if (err->code != ERROR_NONE)
        exchange_report(exchange, err);
    streaming->has_last_line = piece->is_last || err->code != ERROR_NONE;
    if (streaming->has_last_line)
        stream_cancel(streaming->stream);
    else
        stream_pop(streaming->stream);
    if (exchange->is_suspended)
        exchange_resume(exchange);
}

static void offer_on_loop(struct task *task)
{
    struct streaming *streaming = CONTAINER_OF(task, struct streaming, task);
    offer_line(streaming);
    take_stock(streaming);
}

static void print_on_codec(struct task *task)
{
    struct streaming *streaming = CONTAINER_OF(task, struct streaming, task);
    print_line(streaming);
    loop_post(streaming->venue->loop, task, offer_on_loop);
}

static void begin_line(struct streaming *streaming)
{
    streaming->piece = stream_peek(streaming->stream);
    if (!streaming->piece)
        return;
    const struct reply *reply = &streaming->piece->request->reply;
    if (reply->error.code == ERROR_NONE) {
        inference_describe(streaming->inference, reply);
        if (infer_answer_max_bytes(&streaming->inference->answer) > LOOP_JSON_OUT_BYTES) {
            door_offload(streaming->venue->door, streaming->exchange->client, &streaming->task,
                         print_on_codec);
            return;
        }
    }
    print_line(streaming);
    offer_line(streaming);
}

static void begin_line_if_due(struct streaming *streaming)
{
    if (streaming->exchange && !streaming->piece && !streaming->has_last_line &&
        streaming->line.size == 0)
        begin_line(streaming);
}

static void on_piece_ended(void *streaming)
{
    begin_line_if_due(streaming);
    take_stock(streaming);
}

static ssize_t read_lines(void *context, uint64_t position UNUSED, char *room, size_t room_bytes)
{
    struct streaming *streaming = context;
    struct buffer *line = &streaming->line;
    if (!streaming->piece && line->failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (streaming->piece || line->size == 0) {
        if (streaming->has_last_line)
            return MHD_CONTENT_READER_END_OF_STREAM;
        exchange_suspend(streaming->exchange);
        return 0;
    }
    size_t size_bytes = MIN(room_bytes, line->size - streaming->sent_bytes);
    memcpy(room, line->data + streaming->sent_bytes, size_bytes);
    streaming->sent_bytes += size_bytes;
    if (streaming->sent_bytes == line->size) {
        line->size = streaming->sent_bytes = 0;
        on_piece_ended(streaming);
    }
    return (ssize_t)size_bytes;
}

/* The way in. */

static void abandon(struct exchange *exchange)
{
    struct streaming *streaming = exchange->state;
    if (streaming->stream)
        stream_cancel(streaming->stream);
    else
        service_cancel(streaming->inference->request);
}

static void release(struct exchange *exchange)
{
    struct streaming *streaming = exchange->state;
    abandon(exchange);
    streaming->exchange = NULL;
    take_stock(streaming);
}

static bool check_no_binary_outputs(const struct infer_call *call, struct error *err)
{
    bool has_binary = call->n_outputs == 0 && call->parameters.binary_outputs;
    for (size_t i = 0; i < call->n_outputs; i++)
        has_binary |= call->outputs[i].binary || call->outputs[i].parameters.shm.region;
    return !has_binary || error_set(err, ERROR_INVALID,
                                    "infer_stream answers in JSON only; the socket protocol "
                                    "streams binary outputs, and into shared memory");
}

static void start(struct task *task)
{
    struct streaming *streaming = CONTAINER_OF(task, struct streaming, task);
    struct exchange *exchange = streaming->exchange;
    struct request *request = streaming->inference->request;
    const struct venue *venue = streaming->venue;
    struct error err;
    if (request->reply.error.code == ERROR_NONE) {
        if (check_no_binary_outputs(&streaming->inference->call, &err))
            streaming->stream =
                stream_new(request, (size_t)request->version->settings.max_batch_rows, venue->loop,
                           on_piece_ended, streaming, &err);
        if (streaming->stream) {
            streaming->body = exchange->body;
            exchange->body = (struct body){0};
            take_stock(streaming);
            return;
        }
        request_refuse(request, &err);
    }
    exchange_fail(exchange, &request->reply.error);
    exchange_resume(exchange);
}

/* Only tensors can be cut into pieces. */
static void fetch(struct task *task)
{
    struct streaming *streaming = CONTAINER_OF(task, struct streaming, task);
    struct request *request = streaming->inference->request;
    struct error err;
    if (!request_fetch_inputs(request, &err))
        request_refuse(request, &err);
    loop_dispatch(streaming->venue->loop, task, start);
}

static void on_images_decoded(struct request *request)
{
    struct streaming *streaming = request->context;
    if (request->reply.error.code != ERROR_NONE)
        request_conclude(request);
    loop_post(streaming->venue->loop, &streaming->task, start);
}

static void decode(struct task *task)
{
    struct streaming *streaming = CONTAINER_OF(task, struct streaming, task);
    struct request *request = streaming->inference->request;
    request->context = streaming;
    if (!inference_decode(streaming->inference, streaming->exchange))
        loop_dispatch(streaming->venue->loop, task, start);
    else if (photo_is_pending(request))
        service_decode(request, on_images_decoded);
    else if (request_fetch_is_heavy(request))
        door_offload(streaming->venue->door, streaming->exchange->client, task, fetch);
    else
        fetch(task);
}

void infer_stream_handle(struct exchange *exchange)
{
    struct streaming *streaming = mem_new(1, sizeof *streaming);
    if (!streaming) {
        struct error err;
        error_no_memory(&err);
        exchange_fail(exchange, &err);
        return;
    }
    streaming->exchange = exchange;
    streaming->venue = exchange->venue;
    streaming->inference = exchange->state;
    exchange->state = streaming;
    exchange->release = release;
    exchange->abandon = abandon;
    exchange_suspend(exchange);
    if (inference_is_heavy(exchange))
        door_offload(exchange->venue->door, exchange->client, &streaming->task, decode);
    else
        decode(&streaming->task);
}
