#include "daemon/socket/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "daemon/socket/control.h"
#include "daemon/socket/infer.h"
#include "daemon/socket/waking.h"

enum { MAX_STRANGERS_HEAD = 4096 }; /* who has shown no key takes none of the budget */

/* A connection without calls may always make one, of any size. */
static bool has_room(const struct peer *peer)
{
    size_t share_bytes = service_connection_share(peer->hall->door->service);
    size_t most_undecoded = 2 * (size_t)peer->hall->door->settings->threads;
    return peer->n_calls < MAX_CALLS_IN_FLIGHT && peer->n_unweighed == 0 &&
           peer->n_undecoded < most_undecoded &&
           peer->held_bytes + peer->outbox.waiting_bytes <= share_bytes;
}

static bool add_region(struct reader *reader, struct call *call, const struct frame *frame,
                       struct error *err)
{
    int fd = inbox_take_descriptor(&reader->inbox);
    bool is_added = socket_add_region(call, frame, fd, err);
    if (fd >= 0)
        close(fd);
    return is_added;
}

static bool may_manage(struct peer *peer, struct error *err)
{
    return peer->name.is_local ||
           access_check(peer->hall->door->access, &peer->pass, RIGHT_MANAGE, err);
}

static bool handle(struct reader *reader, struct call *call, const struct frame *frame,
                   struct error *err)
{
    size_t limit = reader->peer->hall->door->settings->max_body_bytes;
    if (frame->size_bytes > limit)
        return error_set(err, ERROR_TOO_LARGE,
                         "the frame has %" PRIu64 " bytes, but --max-body-size is %zu",
                         frame->size_bytes, limit);
    if (frame->flags & ~(frame->type == FRAME_INFER ? FRAME_STREAM : 0))
        return error_set(err, ERROR_UNSUPPORTED, "the flags %#x are unknown in a call of type %d",
                         frame->flags, frame->type);
    switch (frame->type) {
    case FRAME_INFER:
    case FRAME_CLASSIFY:
    case FRAME_DETECT:
        return waking_handle(call, frame, socket_infer, err);
    case FRAME_HELLO:
        return socket_hello(call, frame, err);
    case FRAME_ADD_REGION:
        return add_region(reader, call, frame, err);
    case FRAME_DROP_REGION:
        return socket_drop_region(call, frame, err);
    case FRAME_LIST:
        return socket_list(call, err);
    case FRAME_METADATA:
        return waking_handle(call, frame, socket_metadata, err);
    case FRAME_STATUS:
        return socket_status(call, frame, err);
    case FRAME_LOAD:
    case FRAME_UNLOAD:
        return may_manage(reader->peer, err) && socket_change(call, frame, err);
    default:
        return error_set(err, ERROR_UNSUPPORTED, "calls of type %d are unknown", frame->type);
    }
}

/* Every frame is checked, so a connection ends with its key. Success leaves `err` alone. */
static bool check_key(struct peer *peer, const struct frame *frame, bool is_refused,
                      struct error *err)
{
    if (frame->type == FRAME_HELLO && !is_refused)
        pass_set_key(&peer->pass, frame_text(frame, FIELD_KEY));
    return access_check(peer->hall->door->access, &peer->pass, RIGHT_USE, err);
}

static void log_call(const struct peer *peer, const struct frame *frame, bool is_refused)
{
    char id[24];
    snprintf(id, sizeof id, "%" PRIu64, frame->id);
    const char *model = is_refused ? NULL : frame_text(frame, FIELD_MODEL);
    struct log_fields fields = {.model = model, .request_id = id, .client = peer->name.text};
    log_limited(NULL, LEVEL_DEBUG, &fields, "call of type %d%s%s", frame->type, model ? " to " : "",
                model ? model : "");
}

/* If the frame was refused, `err` comes in with the reason. */
static bool open_call(struct reader *reader, const struct frame *frame, bool is_refused,
                      struct error *err)
{
    if (!reader->is_greeted && frame->type != FRAME_HELLO)
        return error_set(err, ERROR_INVALID, "the first frame must be HELLO");
    if (!reader->peer->name.is_local && !check_key(reader->peer, frame, is_refused, err))
        return false;
    reader->is_greeted = true;
    if (log_shows(LEVEL_DEBUG))
        log_call(reader->peer, frame, is_refused);
    struct call *call = peer_find_call(reader->peer, frame->id);
    if (frame->type == FRAME_CANCEL) {
        if (call && call->cancel)
            call->cancel(call);
        return true;
    }
    if (call || frame->id == 0)
        return error_set(err, ERROR_INVALID, "the id %" PRIu64 " is 0 or in use", frame->id);
    call = call_new(reader->peer, frame);
    if (!call)
        return error_no_memory(err);

    call_hold(call);
    if (is_refused || !handle(reader, call, frame, err)) {
        call_fail(call, err);
    } else if (call->start) {
        reader->filling = call;
        reader->data_place = call->data;
    }
    call_drop(call);
    return true;
}

static void start_filled(struct reader *reader)
{
    struct call *call = MOVE(reader->filling);
    reader->data_place = NULL;
    if (call)
        call->start(call);
}

static void count_data(struct reader *reader, size_t size_bytes)
{
    reader->data_left -= size_bytes;
    if (reader->data_place)
        reader->data_place += size_bytes;
    if (reader->data_left == 0)
        start_filled(reader);
}

static void take_data(struct reader *reader, const struct frame *frame)
{
    struct inbox *inbox = &reader->inbox;
    reader->data_left = frame->size_bytes - frame->head_bytes;
    size_t size_bytes = MIN(reader->data_left, inbox_size(inbox) - frame->head_bytes);
    if (reader->data_place)
        memcpy(reader->data_place, frame->head + frame->head_bytes, size_bytes);
    inbox_consume(inbox, frame->head_bytes + size_bytes);
    count_data(reader, size_bytes);
}

bool reader_resume(struct reader *reader, struct error *err)
{
    struct inbox *inbox = &reader->inbox;
    reader->is_paused = false;
    reader->wanted_bytes = FRAME_HEADER_BYTES;
    while (inbox_size(inbox)) {
        struct frame frame;
        enum frame_verdict verdict =
            frame_parse(inbox->bytes + inbox->start, inbox_size(inbox), &frame, err);
        if (verdict == FRAME_BROKEN)
            return false;
        size_t most_bytes = reader_awaits_key(reader) ? MAX_STRANGERS_HEAD : FRAME_MAX_CALL_HEAD;
        if (frame.head_bytes > most_bytes)
            return error_set(err, ERROR_TOO_LARGE, "a head has %zu bytes, but the most is %zu",
                             frame.head_bytes, most_bytes);
        reader->is_paused =
            verdict != FRAME_SHORT && frame.type != FRAME_CANCEL && !has_room(reader->peer);
        if (verdict == FRAME_SHORT || reader->is_paused) {
            reader->wanted_bytes = frame.head_bytes;
            break;
        }
        if (!open_call(reader, &frame, verdict == FRAME_REFUSED, err))
            return false;
        take_data(reader, &frame);
    }
    inbox_shrink(inbox);
    return true;
}

bool reader_receive(struct reader *reader, int fd, struct error *err)
{
    struct inbox *inbox = &reader->inbox;
    if (!inbox_reserve(inbox, reader->wanted_bytes, err))
        return false;
    ssize_t size = reader->data_left
                       ? inbox_receive_data(inbox, fd, reader->data_place, reader->data_left)
                       : inbox_receive(inbox, fd);
    err->code = ERROR_NONE;
    if (size <= 0)
        return size < 0 && (errno == EAGAIN || errno == EINTR);
    if (!reader->data_left)
        return reader_resume(reader, err);
    count_data(reader, (size_t)size);
    return true;
}

void reader_clear(struct reader *reader)
{
    start_filled(reader);
    inbox_clear(&reader->inbox);
}
