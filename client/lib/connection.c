#include "client/lib/connection.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/lib/call.h"

/* Enough to empty a socket's buffer, yet a peer that never pauses cannot put deadlines off. */
enum { MAX_READS = 256 };

#define FOR_EACH_AWAITING(request, client) \
    LIST_FOR_EACH (request, struct inferd_request, awaiting_link, &(client)->awaiting)

/* Results. */

static void make_ready(struct inferd_request *request)
{
    if (list_is_empty(&request->ready_link))
        list_append(&request->client->ready, &request->ready_link);
}

/* The request must be out of the outbox. */
static void fail(struct inferd_request *request, const struct error *why)
{
    request->failure = *why;
    list_remove(&request->awaiting_link);
    make_ready(request);
}

static struct inferd_request *find_awaiting(const struct inferd_client *client, uint64_t id)
{
    FOR_EACH_AWAITING (request, client)
        if (request->id == id)
            return request;
    return NULL;
}

/* Opening and closing. */

static void hang_up(struct inferd_client *client)
{
    if (client->fd >= 0) {
        watch_forget(&client->watch, client->fd);
        close(client->fd);
    }
    client->fd = -1;
    client->sent_bytes = 0;
    client->is_greeted = false;
    client->n_strays = 0;
    client->outbox.holds_regions = false;
    outbox_drop_notes(&client->outbox);
    inbox_clear(&client->inbox);
}

static void fail_awaiting(struct inferd_client *client, bool keeps_unsent, const struct error *why)
{
    FOR_EACH_AWAITING (request, client)
        if (!keeps_unsent || request->parcel.sent_bytes) {
            list_remove(&request->parcel.link);
            fail(request, why);
        }
}

void connection_close(struct inferd_client *client, const struct error *why)
{
    hang_up(client);
    dialer_clear(&client->dialer);
    fail_awaiting(client, false, why);
}

static void close_for_lack_of_memory(struct inferd_client *client)
{
    struct error why;
    error_record(&why, ERROR_NO_MEMORY, "out of memory or descriptors");
    connection_close(client, &why);
}

static bool note_region(struct inferd_region *region, bool goes_first)
{
    region->refusal.code = ERROR_NONE;
    struct note note = {FRAME_ADD_REGION, ID_ADD_REGION + region->number, FIELD_REGION,
                        region->number,   .passed_fd = &region->fd,       .goes_first = goes_first};
    return !client_shares_memory(region->client) || outbox_add_note(&region->client->outbox, &note);
}

/* `err` holds what to report if the dialer has no place left to try. */
static void dial(struct inferd_client *client, struct error *err)
{
    client->fd = dialer_next(&client->dialer, client->address, err);
    if (client->fd < 0) {
        if (err->code == ERROR_IO)
            err->code = ERROR_DISCONNECTED;
        connection_close(client, err);
        return;
    }
    bool ok = true;
    LIST_FOR_EACH (region, struct inferd_region, link, &client->regions)
        ok = ok && note_region(region, true);
    struct note hello = {FRAME_HELLO, ID_HELLO, FIELD_PROTOCOL, FRAME_PROTOCOL, .goes_first = true};
    hello.key = address_is_tcp(client->address) ? client->key : NULL;
    if (!ok || !outbox_add_note(&client->outbox, &hello))
        close_for_lack_of_memory(client);
}

/* It is easy to give the HTTP port instead, which waits in silence for the end of a line. */
static const char *port_hint(const struct inferd_client *client)
{
    bool is_suspect = address_is_tcp(client->address) && client->sent_bytes && !client->is_greeted;
    return is_suspect ? " (is that the daemon's --socket-port?)" : "";
}

/* Requests that the old daemon never saw go to the next, which is how an idle client gets over a
 * restart. The others may be what killed it, so sending them again is the caller's choice. */
static void lose(struct inferd_client *client, struct error *why)
{
    if (client->sent_bytes == 0) {
        error_prefix(why, "cannot connect to %s", client->dialer.place);
        hang_up(client);
        dial(client, why);
        return;
    }
    error_prefix(why, "lost the connection to %s%s", client->dialer.place, port_hint(client));
    bool had_worked = client->is_greeted;
    hang_up(client);
    dialer_clear(&client->dialer);
    fail_awaiting(client, had_worked, why);
}

/* Giving up. */

/* Until a stray has ended, its late output could overwrite that of a newer request. */
static bool add_stray(struct inferd_client *client, uint64_t id)
{
    uint64_t *strays = reallocarray(client->strays, client->n_strays + 1, sizeof *strays);
    if (!strays)
        return false;
    client->strays = strays;
    strays[client->n_strays++] = id;
    client->outbox.holds_regions = true;
    return true;
}

static void end_stray(struct inferd_client *client, uint64_t id)
{
    for (size_t i = 0; i < client->n_strays; i++)
        if (client->strays[i] == id)
            client->strays[i] = client->strays[--client->n_strays];
    client->outbox.holds_regions = client->n_strays > 0;
}

static bool note_cancel(struct inferd_request *request)
{
    struct note note = {FRAME_CANCEL, request->id, .goes_first = true};
    request->is_cancelled =
        request->is_cancelled || outbox_add_note(&request->client->outbox, &note);
    return request->is_cancelled;
}

/* Fails only for lack of memory, after which the connection must be closed. */
static bool give_up(struct inferd_request *request, const struct error *why)
{
    struct inferd_client *client = request->client;
    fail(request, why);
    return outbox_withdraw(&client->outbox, &request->parcel) &&
           (request->parcel.sent_bytes == 0 ||
            (note_cancel(request) && (!request->writes_regions || add_stray(client, request->id))));
}

void connection_abandon(struct inferd_request *request, const struct error *why)
{
    if (!give_up(request, why))
        close_for_lack_of_memory(request->client);
}

void connection_cancel(struct inferd_request *request)
{
    struct error why;
    error_record(&why, ERROR_CANCELLED, "the request was cancelled");
    if (request->parcel.sent_bytes == 0 || !note_cancel(request))
        connection_abandon(request, &why);
}

/* Receiving. */

static bool accept_note_reply(struct inferd_client *client, const struct reply *reply,
                              struct error *err)
{
    const struct frame *frame = &reply->frame;
    if (frame->type == FRAME_ERROR && (frame->id == 0 || frame->id == ID_HELLO)) {
        reply_get_error(reply, err);
        return false;
    }
    if (!client->is_greeted) {
        client->is_greeted = frame->type == FRAME_HELLO && frame->id == ID_HELLO &&
                             frame->numbers[FIELD_PROTOCOL] == FRAME_PROTOCOL;
        return client->is_greeted ||
               error_set(err, ERROR_PROTOCOL, "the peer does not speak version %d of the protocol",
                         FRAME_PROTOCOL);
    }
    if (frame->type == FRAME_ERROR)
        LIST_FOR_EACH (region, struct inferd_region, link, &client->regions)
            if (frame->id == ID_ADD_REGION + region->number)
                reply_get_error(reply, &region->refusal);
    if (!(frame->flags & FRAME_MORE))
        end_stray(client, frame->id);
    return true;
}

static void queue_reply(struct inferd_request *request, struct reply *reply)
{
    *(request->first_reply ? &request->last_reply->next : &request->first_reply) = reply;
    request->last_reply = reply;
    make_ready(request);
}

/* Takes the reply. Fails if the connection cannot go on. */
static bool accept_reply(struct inferd_client *client, struct reply *reply, struct error *err)
{
    bool is_error = reply->frame.type == FRAME_ERROR, ok = true;
    bool is_final = is_error || !(reply->frame.flags & FRAME_MORE);
    struct inferd_request *request =
        client->is_greeted ? find_awaiting(client, reply->frame.id) : NULL;
    if (!request) {
        ok = accept_note_reply(client, reply, err);
    } else if (!is_error && call_accept(request, reply, err)) {
        queue_reply(request, MOVE(reply));
        if (is_final)
            list_remove(&request->awaiting_link);
    } else if (is_error || (is_final && err->code != ERROR_PROTOCOL)) {
        const struct error *refusal = call_region_refusal(request);
        if (is_error)
            reply_get_error(reply, err);
        fail(request, refusal ? refusal : err);
    } else {
        ok = err->code != ERROR_PROTOCOL && (give_up(request, err) || error_no_memory(err));
        request = NULL;
    }
    reply_free(reply);
    /* A call can be refused by its head, and then its inputs are the caller's again. */
    if (request && is_final && !outbox_withdraw(&client->outbox, &request->parcel))
        return error_no_memory(err);
    return ok;
}

static struct reply *recycle_reply(void *client, uint64_t id)
{
    struct inferd_request *request = find_awaiting(client, id);
    return request ? MOVE(request->spare_reply) : NULL;
}

/* Says whether the socket may hold more. */
static bool receive_once(struct inferd_client *client)
{
    struct error err;
    enum inbox_result result = inbox_read(&client->inbox, client->fd, &err);
    bool ok = result != INBOX_FAILED;
    struct reply *reply;
    while (ok && (ok = inbox_take(&client->inbox, recycle_reply, client, &reply, &err)) && reply)
        ok = accept_reply(client, reply, &err);
    if (!ok)
        lose(client, &err);
    return ok && result == INBOX_MAY_HAVE_MORE;
}

/* Stopping at the first result keeps a stream's unread pieces with the daemon. */
static void receive(struct inferd_client *client, bool stops_at_result)
{
    for (int i = 0; i < MAX_READS && client->fd >= 0 && receive_once(client); i++)
        if (stops_at_result && !list_is_empty(&client->ready))
            break;
}

/* Sending. */

void connection_flush(struct inferd_client *client)
{
    while (outbox_can_send(&client->outbox)) {
        struct error err;
        if (client->fd < 0) {
            error_record(&err, ERROR_DISCONNECTED, "the host has no address");
            dial(client, &err);
            continue;
        }
        if (outbox_send(&client->outbox, client->fd, &client->sent_bytes))
            return;
        error_record(&err, ERROR_DISCONNECTED, "%m");
        /* Answers, or the daemon's reason for leaving, may wait to be read. */
        if (client->sent_bytes || !address_is_tcp(client->address))
            receive(client, false);
        if (client->fd >= 0)
            lose(client, &err);
    }
}

void connection_add(struct inferd_request *request)
{
    struct inferd_client *client = request->client;
    /* Unlike a Unix socket, TCP takes a first write though the peer has gone. */
    if (address_is_tcp(client->address) && client->sent_bytes && list_is_empty(&client->awaiting))
        receive(client, false);
    request->is_cancelled = false;
    list_append(&client->awaiting, &request->awaiting_link);
    outbox_add(&client->outbox, &request->parcel);
    connection_restart_clock(request);
}

void connection_add_region(struct inferd_region *region)
{
    if (region->client->fd >= 0 && !note_region(region, false))
        close_for_lack_of_memory(region->client);
}

void connection_drop_region(struct inferd_region *region)
{
    struct inferd_client *client = region->client;
    struct note note = {FRAME_DROP_REGION, ID_DROP_REGION + region->number, FIELD_REGION,
                        .number = region->number};
    if (client->fd >= 0 && client_shares_memory(client) && !outbox_add_note(&client->outbox, &note))
        close_for_lack_of_memory(client);
}

/* Time. */

void connection_restart_clock(struct inferd_request *request)
{
    request->deadline_ns = request->timeout_ms < 0
                               ? NEVER
                               : clock_now_ns() + (uint64_t)request->timeout_ms * NS_PER_MS;
    request->client->alarm_ns = MIN(request->client->alarm_ns, request->deadline_ns);
}

static void expire(struct inferd_client *client, uint64_t now_ns)
{
    struct error why;
    bool ok = true, any = false;
    client->alarm_ns = NEVER;
    FOR_EACH_AWAITING (request, client) {
        if (request->first_reply) /* its clock restarts when the caller takes that piece */
            continue;
        if (request->deadline_ns > now_ns) {
            client->alarm_ns = MIN(client->alarm_ns, request->deadline_ns);
            continue;
        }
        error_record(&why, ERROR_DEADLINE, "no answer from %s within %d ms%s", client->dialer.place,
                     request->timeout_ms, port_hint(client));
        ok = give_up(request, &why) && ok;
        any = true;
    }
    if (!ok)
        close_for_lack_of_memory(client);
    else if (any && client->sent_bytes == 0 && list_is_empty(&client->awaiting))
        connection_close(client, &why); /* a new try may connect sooner than this one's retries */
}

static bool await_readable(const struct inferd_client *client, uint64_t until_ns)
{
    uint64_t now_ns = clock_now_ns();
    if (until_ns <= now_ns)
        return true;
    struct pollfd entry = {client->fd, POLLIN | (outbox_can_send(&client->outbox) ? POLLOUT : 0),
                           0};
    int wait_ms = (int)MIN((until_ns - now_ns - 1) / NS_PER_MS + 1, (uint64_t)INT_MAX);
    return poll(&entry, 1, wait_ms) > 0 && entry.revents & ~POLLOUT;
}

void connection_turn(struct inferd_client *client, uint64_t until_ns)
{
    const struct list *last_ready = client->ready.prev;
    connection_flush(client);
    if (client->fd < 0 || client->ready.prev != last_ready)
        return;
    if (await_readable(client, MIN(until_ns, client->alarm_ns)))
        receive(client, true);

    uint64_t now_ns = clock_now_ns();
    if (now_ns >= client->alarm_ns) {
        receive(client, false); /* an answer that came in time counts, however late we look */
        expire(client, now_ns);
    }
    connection_flush(client);
}

void connection_update_watch(struct inferd_client *client)
{
    bool can_send = outbox_can_send(&client->outbox);
    bool has_work = !list_is_empty(&client->ready) || (can_send && client->fd < 0);
    uint64_t alarm_ns = client->fd < 0 ? NEVER : client->alarm_ns;
    watch_set(&client->watch, client->fd, can_send, has_work ? 0 : alarm_ns);
}
