#include "daemon/socket/call.h"

#include <inttypes.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/mem.h"
#include "daemon/util/refusals.h"

void peer_touch(struct peer *peer)
{
    loop_defer(peer->hall->loop, &peer->attention);
}

struct call *peer_find_call(const struct peer *peer, uint64_t id)
{
    LIST_FOR_EACH (call, struct call, link, &peer->calls)
        if (call->id == id && !call->is_answered)
            return call;
    return NULL;
}

struct call *call_new(struct peer *peer, const struct frame *frame)
{
    struct call *call = mem_new(1, sizeof *call);
    if (!call)
        return NULL;
    *call = (struct call){.peer = peer, .id = frame->id, .type = frame->type, .holds = 1};
    list_append(&peer->calls, &call->link);
    peer->n_calls++;
    door_count_request(peer->hall->door, TRANSPORT_SOCKET);
    atomic_fetch_add_explicit(&peer->hall->busy, 1, memory_order_relaxed);
    return call;
}

void call_hold(struct call *call)
{
    call->holds++;
}

void call_drop(struct call *call)
{
    if (--call->holds)
        return;
    struct peer *peer = call->peer;
    if (call->release)
        call->release(call);
    list_remove(&call->link);
    mem_free(call);
    peer->n_calls--;
    atomic_fetch_sub_explicit(&peer->hall->busy, 1, memory_order_relaxed);
    peer_touch(peer);
}

static void on_answer_sent(void *call)
{
    call_drop(call);
}

void call_answer(struct call *call, struct parcel *parcel)
{
    struct peer *peer = call->peer;
    call->is_answered = true;
    peer_touch(peer);
    if (!parcel) {
        peer->must_close = true;
        call_drop(call);
        return;
    }
    parcel->sent = on_answer_sent;
    parcel->context = call;
    outbox_add(&peer->outbox, parcel);
}

void call_answer_with(struct call *call, fields_function *put_fields, const void *subject)
{
    struct letter letter = {
        .type = call->type, .id = call->id, .put_fields = put_fields, .subject = subject};
    call_answer(call, parcel_new(&letter));
}

struct parcel *peer_refuse(const struct peer *peer, uint64_t id, const struct error *err)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, id);
    refusals_report(
        err, &(struct log_fields){.request_id = id ? text : NULL, .client = peer->name.text});
    return parcel_new_error(id, err);
}

void call_fail(struct call *call, const struct error *err)
{
    call_answer(call, peer_refuse(call->peer, call->id, err));
}

const char *call_model_name(const struct frame *frame, struct error *err)
{
    const char *name = frame_text(frame, FIELD_MODEL);
    if (!name)
        error_record(err, ERROR_INVALID, "the call lacks the field 'model'");
    return name;
}

const char *call_model_version(const struct frame *frame, char text[VERSION_TEXT_BYTES])
{
    if (frame->numbers[FIELD_MODEL_VERSION] == 0)
        return NULL;
    snprintf(text, VERSION_TEXT_BYTES, "%" PRIu64, frame->numbers[FIELD_MODEL_VERSION]);
    return text;
}

uint64_t call_timeout_ns(const struct frame *frame)
{
    uint64_t timeout_ns;
    return checked_mul(frame->numbers[FIELD_TIMEOUT_US], NS_PER_US, &timeout_ns) ? timeout_ns
                                                                                 : UINT64_MAX;
}
