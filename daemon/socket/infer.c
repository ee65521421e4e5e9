#include "daemon/socket/infer.h"

#include "base/mem.h"
#include "daemon/net/stream.h"
#include "daemon/socket/images.h"

struct inference {
    struct call *call;
    struct request *request;
    struct task weighing;
    size_t data_bytes, request_bytes; /* both count among the peer's held bytes */
    uint64_t used_mappings;
    bool has_images;

    size_t piece_rows; /* 0 unless it is streamed */
    struct stream *stream;
    bool is_sending_piece;

    struct placement {
        uint32_t region;
        uint64_t offset;
    } placements[]; /* of the outputs' rooms, in the reply's order */
};

static void drop_data(struct inference *inference)
{
    struct call *call = inference->call;
    mem_free(MOVE(call->data));
    budget_refund(inference->request->budget, inference->data_bytes);
    call->peer->held_bytes -= inference->data_bytes;
    inference->data_bytes = 0;
}

static void release(struct call *call)
{
    struct inference *inference = call->state;
    drop_data(inference);
    call->peer->held_bytes -= inference->request_bytes;
    stream_free(inference->stream);
    request_free(inference->request);
    mappings_release(&call->peer->mappings, inference->used_mappings);
    mem_free(inference);
}

/* The way out. */

struct result {
    const struct inference *inference;
    const struct piece *piece; /* whose counts are 0 outside a stream */
};

static void put_result(struct frame_writer *writer, const void *subject)
{
    const struct result *result = subject;
    const struct piece *piece = result->piece;
    const struct reply *reply = &piece->request->reply;
    frame_put_number(writer, FIELD_MODEL_VERSION, (uint64_t)piece->request->version->number);
    frame_put_number(writer, FIELD_FIRST_ROW, piece->first_row);
    frame_put_number(writer, FIELD_ROWS, piece->rows);
    frame_put_number(writer, FIELD_TOTAL_ROWS, piece->total_rows);
    for (size_t i = 0; i < reply->n_outputs; i++) {
        const struct reply_output *output = &reply->outputs[i];
        struct frame_tensor tensor = {
            .name = output->name,
            .dtype = output->tensor.dtype,
            .shape = output->tensor.shape,
            .size_bytes = tensor_bytes(&output->tensor),
        };
        if (output->room.data) {
            const struct placement *placement = &result->inference->placements[i];
            tensor.region = placement->region;
            tensor.offset =
                placement->offset + (uint64_t)((char *)output->tensor.data - output->room.data);
        }
        frame_put_tensor(writer, FIELD_OUTPUT, &tensor);
    }
}

static struct parcel *pack(const struct inference *inference, const struct piece *piece)
{
    const struct reply *reply = &piece->request->reply;
    if (reply->error.code != ERROR_NONE)
        return peer_refuse(inference->call->peer, inference->call->id, &reply->error);
    if (frame_asks_about_image(inference->call->type))
        return images_pack_findings(inference->call, piece->request);
    struct parcel *parcel = parcel_new(&(struct letter){
        .type = FRAME_INFER,
        .flags = piece->is_last ? 0 : FRAME_MORE,
        .id = inference->call->id,
        .put_fields = put_result,
        .subject = &(struct result){inference, piece},
        .n_tensors = reply->n_outputs,
    });
    for (size_t i = 0; parcel && i < reply->n_outputs; i++)
        if (!reply->outputs[i].room.data)
            parcel_add_tensor(parcel, &reply->outputs[i].tensor);
    return parcel;
}

/* A plain request. */

static void answer(struct task *task)
{
    struct call *call = CONTAINER_OF(task, struct call, task);
    struct inference *inference = call->state;
    drop_data(inference);
    call_answer(call,
                pack(inference, &(struct piece){.request = inference->request, .is_last = true}));
}

static void on_done(struct request *request)
{
    struct call *call = request->context;
    loop_dispatch(call->peer->hall->loop, &call->task, answer);
}

static size_t *unweighed_count(const struct inference *inference)
{
    struct peer *peer = inference->call->peer;
    return inference->has_images ? &peer->n_undecoded : &peer->n_unweighed;
}

static void weigh(struct task *task)
{
    struct inference *inference = CONTAINER_OF(task, struct inference, weighing);
    struct peer *peer = inference->call->peer;
    inference->request_bytes = inference->request->held_bytes;
    peer->held_bytes += inference->request_bytes;
    --*unweighed_count(inference);
    peer_touch(peer);
    call_drop(inference->call);
}

static void on_bound(struct request *request)
{
    struct call *call = request->context;
    loop_dispatch(call->peer->hall->loop, &((struct inference *)call->state)->weighing, weigh);
}

/* The connection opens no further call until it knows how much memory this one holds. With images
 * that takes their decoding, so it opens enough to keep the decoders busy. */
static void await_weight(struct call *call)
{
    struct request *request = ((struct inference *)call->state)->request;
    request->bound = on_bound;
    request->context = call;
    call_hold(call);
    ++*unweighed_count(call->state);
}

static void cancel_plain(struct call *call)
{
    service_cancel(((struct inference *)call->state)->request);
}

static void start_plain(struct call *call)
{
    struct request *request = ((struct inference *)call->state)->request;
    request->worker = loop_worker(call->peer->hall->loop);
    request->done = on_done;
    call->cancel = cancel_plain;
    await_weight(call);
    service_submit(request);
}

/* A stream. */

static void send_next_piece(void *context);

static void on_piece_sent(void *context)
{
    struct inference *inference = context;
    inference->is_sending_piece = false;
    stream_pop(inference->stream);
    send_next_piece(inference);
}

static void send_next_piece(void *context)
{
    struct inference *inference = context;
    struct call *call = inference->call;
    const struct piece *piece = stream_peek(inference->stream);
    if (!piece || inference->is_sending_piece || call->is_answered)
        return;
    struct parcel *parcel = pack(inference, piece);
    if (parcel && !piece->is_last) {
        parcel->sent = on_piece_sent;
        parcel->context = inference;
        inference->is_sending_piece = true;
        outbox_add(&call->peer->outbox, parcel);
        peer_touch(call->peer);
    } else if (stream_is_busy(inference->stream)) {
        /* A client may reuse its shared memory once it has the last reply, so that waits. */
        call->peer->must_close |= !parcel; /* or it would be told that it had cancelled */
        peer_touch(call->peer);
        mem_free(parcel);
        stream_cancel(inference->stream);
    } else {
        call_answer(call, parcel);
    }
}

static void cancel_stream(struct call *call)
{
    stream_cancel(((struct inference *)call->state)->stream);
}

static bool start_stream(struct call *call, struct error *err)
{
    struct inference *inference = call->state;
    await_weight(call);
    inference->stream = stream_new(inference->request, inference->piece_rows,
                                   call->peer->hall->loop, send_next_piece, inference, err);
    if (inference->stream)
        call->cancel = cancel_stream;
    else
        weigh(&inference->weighing);
    return inference->stream != NULL;
}

/* The way in. */

static void start(struct call *call)
{
    struct inference *inference = call->state;
    struct error err;
    if (call->peer->must_close) {
        error_record(&err, ERROR_CANCELLED, "the connection closed in the middle of the frame");
    } else if (!inference->piece_rows) {
        start_plain(call);
        return;
    } else if (start_stream(call, &err)) {
        return;
    }
    request_refuse(inference->request, &err);
    call_fail(call, &inference->request->reply.error);
}

static bool make_room_for_data(struct inference *inference, size_t size_bytes, struct error *err)
{
    if (!budget_charge(inference->request->budget, size_bytes, err)) {
        error_prefix(err, "the frame's data");
        return false;
    }
    inference->data_bytes = size_bytes;
    inference->call->peer->held_bytes += size_bytes;
    inference->call->data = mem_aligned(size_bytes);
    return inference->call->data || error_no_memory(err);
}

static bool add_inputs(struct inference *inference, const struct frame *frame, struct error *err)
{
    struct call *call = inference->call;
    struct frame_tensor input;
    for (size_t cursor = 0; frame_next_tensor(frame, FIELD_INPUT, &cursor, &input);) {
        struct tensor tensor = {.dtype = input.dtype, .shape = input.shape};
        tensor.data = input.region ? mappings_use(&call->peer->mappings, &input, false,
                                                  &inference->used_mappings, err)
                                   : call->data + input.offset;
        if (!tensor.data || !request_set_input(inference->request, input.name, &tensor, err))
            return false;
        inference->request->has_raw_inputs |= input.region || input.dtype == DTYPE_BOOL;
    }
    return true;
}

static bool add_output(struct inference *inference, const struct frame_tensor *output,
                       struct error *err)
{
    struct request *request = inference->request;
    if (!output->region)
        return request_want_output(request, output->name, err);
    char *data = mappings_use(&inference->call->peer->mappings, output, true,
                              &inference->used_mappings, err);
    if (!data || !request_want_output_in(request, output->name,
                                         (struct room){data, output->size_bytes}, err))
        return false;
    inference->placements[request->reply.n_outputs - 1] =
        (struct placement){output->region, output->offset};
    return true;
}

static bool fill(struct inference *inference, const struct frame *frame, struct error *err)
{
    struct request *request = inference->request;
    request->timeout_ns = call_timeout_ns(frame);
    if (frame->flags & FRAME_STREAM) {
        if (request->feed.number)
            return error_set(err, ERROR_INVALID, "a stream cannot have a feed");
        if (frame->n_images)
            return error_set(err, ERROR_INVALID, "a stream cannot have an image");
        uint64_t rows = frame->numbers[FIELD_ROWS];
        inference->piece_rows = rows ? rows : (size_t)request->version->settings.max_batch_rows;
    }

    if (!make_room_for_data(inference, frame->size_bytes - frame->head_bytes, err))
        return false;
    if (frame_asks_about_image(frame->type))
        return images_ask(request, frame, inference->call->data, err);
    if (!add_inputs(inference, frame, err) ||
        !images_add_inputs(request, frame, inference->call->data, err))
        return false;
    struct frame_tensor output;
    for (size_t cursor = 0; frame_next_tensor(frame, FIELD_OUTPUT, &cursor, &output);)
        if (!add_output(inference, &output, err))
            return false;
    return true;
}

bool socket_infer(struct call *call, const struct frame *frame, struct version *version,
                  struct error *err)
{
    struct applicant applicant = {
        .client = call->peer->client,
        .feed = {.owner = call->peer, .number = frame->numbers[FIELD_FEED]},
        .priority = frame->numbers[FIELD_PRIORITY],
    };
    OWNED(request) *request = service_open(call_door(call)->service, version, &applicant, err);
    if (!request)
        return false;
    struct inference *inference =
        mem_new(1, sizeof *inference + version->info->n_outputs * sizeof(struct placement));
    if (!inference)
        return error_no_memory(err);
    inference->call = call;
    inference->has_images = frame->n_images > 0;
    inference->request = MOVE(request);
    call->state = inference;
    call->release = release;
    if (fill(inference, frame, err)) {
        call->start = start;
        return true;
    }
    drop_data(inference);
    request_refuse(inference->request, err);
    *err = inference->request->reply.error;
    return false;
}
