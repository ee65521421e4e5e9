#include "daemon/socket/waking.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"

struct waking {
    struct call *call;
    version_handler *handler;
    struct load_wait wait;
    char number[VERSION_TEXT_BYTES];
    struct frame frame;
    char bytes[]; /* the frame's head and data */
};

/* Leaves the call as it was before we took it. */
static struct waking *detach(struct call *call)
{
    struct waking *waking = MOVE(call->state);
    call->data = NULL;
    call->start = call->cancel = call->release = NULL;
    call->peer->held_bytes -= waking->frame.size_bytes;
    budget_refund(service_budget(call_door(call)->service), waking->frame.size_bytes);
    return waking;
}

static void proceed(struct task *task)
{
    struct call *call = CONTAINER_OF(task, struct call, task);
    AUTO_FREE struct waking *waking = detach(call);
    OWNED(version) *version = waking->wait.version;
    struct frame *frame = &waking->frame;
    struct error *err = &waking->wait.error;
    frame->numbers[FIELD_TIMEOUT_US] = ceil_div(load_wait_time_left(&waking->wait), NS_PER_US);
    if (call->peer->must_close)
        error_record(err, ERROR_CANCELLED, "the connection closed");

    call_hold(call);
    if (!version || call->peer->must_close || !waking->handler(call, frame, version, err)) {
        call_fail(call, err);
    } else if (call->start) {
        memcpy(call->data, waking->bytes + frame->head_bytes,
               frame->size_bytes - frame->head_bytes);
        call->start(call);
    }
    call_drop(call);
}

static void on_done(struct load_wait *wait)
{
    struct call *call = CONTAINER_OF(wait, struct waking, wait)->call;
    loop_post(call->peer->hall->loop, &call->task, proceed);
}

static void cancel(struct call *call)
{
    repository_cancel_wait(call_door(call)->repository, &((struct waking *)call->state)->wait);
}

static void start(struct call *call)
{
    if (call->peer->must_close)
        cancel(call);
    repository_await(call_door(call)->repository, &((struct waking *)call->state)->wait);
}

static bool set_aside(struct call *call, const struct frame *frame, version_handler *handler,
                      struct error *err)
{
    struct budget *budget = service_budget(call_door(call)->service);
    if (!budget_charge(budget, frame->size_bytes, err)) {
        error_prefix(err, "the frame");
        return false;
    }
    struct waking *waking = mem_new(1, sizeof *waking + frame->size_bytes);
    if (!waking) {
        budget_refund(budget, frame->size_bytes);
        return error_no_memory(err);
    }
    waking->call = call;
    waking->handler = handler;
    memcpy(waking->bytes, frame->head, frame->head_bytes);
    frame_parse(waking->bytes, frame->head_bytes, &waking->frame, err); /* as it did before */

    struct load_wait *wait = &waking->wait;
    wait->name = frame_text(&waking->frame, FIELD_MODEL);
    wait->number = call_model_version(frame, waking->number);
    wait->timeout_ns = call_timeout_ns(frame);
    wait->done = on_done;

    call->peer->held_bytes += frame->size_bytes;
    call->state = waking;
    call->data = waking->bytes + frame->head_bytes;
    call->start = start;
    call->cancel = cancel;
    return true;
}

bool waking_handle(struct call *call, const struct frame *frame, version_handler *handler,
                   struct error *err)
{
    const char *name = call_model_name(frame, err);
    if (!name)
        return false;
    char text[VERSION_TEXT_BYTES];
    const char *number = call_model_version(frame, text);
    bool must_wait;
    OWNED(version) *version =
        repository_use(call_door(call)->repository, name, number, &must_wait, err);
    if (version)
        return handler(call, frame, version, err);
    return must_wait && set_aside(call, frame, handler, err);
}
