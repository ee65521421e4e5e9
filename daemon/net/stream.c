#include "daemon/net/stream.h"

#include <string.h>

#include "base/mem.h"

/* Enough to keep the workers busy while the client reads. */
enum { PIECES_AHEAD = 4 };
/* Fewer are computed ahead if their outputs would take more than this, or than such a share. */
enum { AHEAD_BYTES = 16 << 20, BUDGET_SHARES = 32 };

struct slot {
    struct piece piece;
    struct stream *stream;
    struct task task;
    bool has_ended;
};

struct stream {
    struct request *whole;
    struct loop *loop;
    void (*changed)(void *context);
    void *context;
    bool is_cut, is_cancelled, has_begun_last;
    size_t piece_rows, next_row, total_rows;
    size_t ahead;                /* 1 until a piece has shown its size */
    size_t begun, ended, popped; /* counts of pieces */
    struct slot slots[PIECES_AHEAD];
};

/* Inputs that differ in length are broadcast or wrong, which only the whole request can tell. */
static bool has_even_rows(const struct request *whole)
{
    const struct model_info *info = whole->version->info;
    for (size_t i = 0; i < info->n_inputs; i++) {
        const struct shape *shape = &whole->inputs[i].shape, *declared = &info->inputs[i].shape;
        if (shape->rank < 1 || shape->dims[0] != whole->inputs[0].shape.dims[0] ||
            declared->rank < 1 || declared->dims[0] != -1)
            return false;
    }
    return info->n_inputs > 0;
}

static size_t count_ahead(const struct stream *stream, size_t piece_bytes)
{
    const struct request *whole = stream->whole;
    size_t room_bytes = MIN(AHEAD_BYTES, whole->budget->limit_bytes / BUDGET_SHARES);
    size_t most = MIN(PIECES_AHEAD, (size_t)whole->version->settings.max_queue_length);
    return MAX(MIN(room_bytes / MAX(piece_bytes, 1), most), 1);
}

static void report_size(struct stream *stream, size_t piece_bytes)
{
    struct request *whole = stream->whole;
    whole->held_bytes = piece_bytes * count_ahead(stream, piece_bytes);
    if (whole->bound)
        whole->bound(whole);
}

static void on_first_bound(struct request *request)
{
    report_size(((struct slot *)request->context)->stream, request->held_bytes);
}

static void begin_pieces(struct stream *stream);

static void on_piece_ended(struct task *task)
{
    struct slot *slot = CONTAINER_OF(task, struct slot, task);
    struct stream *stream = slot->stream;
    slot->has_ended = true;
    stream->ended++;
    if (slot->piece.request->reply.error.code != ERROR_NONE)
        slot->piece.is_last = stream->has_begun_last = true;
    stream->ahead = count_ahead(stream, slot->piece.request->charged_bytes);
    begin_pieces(stream);
    stream->changed(stream->context);
}

static void on_piece_done(struct request *request)
{
    struct slot *slot = request->context;
    loop_post(slot->stream->loop, &slot->task, on_piece_ended);
}

static void fill_piece(struct slot *slot)
{
    const struct request *whole = slot->stream->whole;
    const struct piece *piece = &slot->piece;
    struct request *request = piece->request;
    request->service = whole->service;
    request->client = whole->client;
    request->timeout_ns = whole->timeout_ns;
    request->priority = whole->priority;
    request->has_raw_inputs = whole->has_raw_inputs;
    request->first_row = piece->first_row;
    request->bound = piece->first_row == 0 ? on_first_bound : NULL;
    request->done = on_piece_done;
    request->context = slot;
    request_want_outputs_of(request, whole);

    for (size_t i = 0; i < whole->version->info->n_inputs; i++) {
        struct tensor *input = &request->inputs[i];
        *input = whole->inputs[i];
        if (!slot->stream->is_cut)
            continue;
        size_t row_bytes = tensor_bytes(input) / piece->total_rows;
        if (row_bytes)
            input->data = (char *)input->data + piece->first_row * row_bytes;
        input->shape.dims[0] = (int64_t)piece->rows;
    }
}

static void begin_piece(struct stream *stream)
{
    struct request *whole = stream->whole;
    struct slot *slot = &stream->slots[stream->begun++ % PIECES_AHEAD];
    size_t rows = MIN(stream->piece_rows, stream->total_rows - stream->next_row);
    /* The whole was admitted, so a piece need only find room in the queue. */
    struct request *request = request_new(whole->version, whole->budget, &whole->reply.error);
    *slot = (struct slot){
        .piece = {request, stream->next_row, rows, stream->total_rows, false},
        .stream = stream,
    };
    stream->next_row += rows;
    slot->piece.is_last = stream->has_begun_last =
        stream->next_row == stream->total_rows || !request;
    if (!request) {
        slot->piece.request = whole; /* which carries the refusal */
        if (stream->begun == 1)
            report_size(stream, 0);
        loop_post(stream->loop, &slot->task, on_piece_ended);
        return;
    }
    fill_piece(slot);
    if (stream->is_cancelled)
        service_cancel(request);
    service_submit(request);
}

static void begin_pieces(struct stream *stream)
{
    while (!stream->has_begun_last && stream->begun - stream->popped < stream->ahead)
        begin_piece(stream);
}

struct stream *stream_new(struct request *whole, size_t piece_rows, struct loop *loop,
                          void (*changed)(void *context), void *context, struct error *err)
{
    struct stream *stream = mem_new(1, sizeof *stream);
    if (!stream) {
        error_no_memory(err);
        return NULL;
    }
    *stream = (struct stream){.whole = whole, .loop = loop, .changed = changed, .context = context};
    stream->ahead = 1;
    stream->is_cancelled = atomic_load(&whole->cancelled);
    bool has_rows = whole->version->info->n_inputs && whole->inputs[0].shape.rank > 0;
    stream->total_rows = has_rows ? (size_t)whole->inputs[0].shape.dims[0] : 1;
    stream->is_cut = stream->total_rows > piece_rows && has_even_rows(whole) &&
                     service_can_cut_rows(whole->service, whole->version);
    stream->piece_rows = stream->is_cut ? piece_rows : stream->total_rows;
    begin_pieces(stream);
    return stream;
}

static void free_first(struct stream *stream)
{
    struct request *request = stream->slots[stream->popped++ % PIECES_AHEAD].piece.request;
    if (request != stream->whole)
        request_free(request);
}

void stream_free(struct stream *stream)
{
    while (stream && stream->popped < stream->begun)
        free_first(stream);
    mem_free(stream);
}

const struct piece *stream_peek(struct stream *stream)
{
    const struct slot *slot = &stream->slots[stream->popped % PIECES_AHEAD];
    return stream->popped < stream->begun && slot->has_ended ? &slot->piece : NULL;
}

void stream_pop(struct stream *stream)
{
    free_first(stream);
    begin_pieces(stream);
}

void stream_cancel(struct stream *stream)
{
    stream->is_cancelled = true;
    /* From the last, so that none starts on a worker that its forerunner has just given up. */
    for (size_t i = stream->begun; i-- > stream->popped;)
        if (!stream->slots[i % PIECES_AHEAD].has_ended)
            service_cancel(stream->slots[i % PIECES_AHEAD].piece.request);
}

bool stream_is_busy(const struct stream *stream)
{
    return stream->ended < stream->begun;
}
