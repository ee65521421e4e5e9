#include "daemon/socket/site.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/net/pace.h"
#include "daemon/socket/reader.h"

struct connection {
    struct peer peer;
    struct reader reader;
    struct list link;
    struct task arrival;
    int fd; /* -1 once it is closed; it lasts until its calls have ended */
    bool is_welcome, has_poll;
    bool is_full; /* the socket took no more, and has not said that it would */
    uv_poll_t poll;
    int events;
    struct pace greeting, sending, reading; /* the client's */
};

/* Closing. */

static void connection_free(struct connection *connection)
{
    list_remove(&connection->peer.attention.link);
    hall_leave(connection->peer.hall, &connection->link);
    mem_free(connection);
}

/* Drops what there is to send, which lets calls end, and with the last the connection. */
static void wind_down(struct connection *connection)
{
    outbox_drop_all(&connection->peer.outbox);
    if (!connection->has_poll && connection->peer.n_calls == 0)
        connection_free(connection);
}

static void on_poll_closed(uv_handle_t *poll)
{
    struct connection *connection = CONTAINER_OF(poll, struct connection, poll);
    connection->has_poll = false;
    wind_down(connection);
}

/* Gives the reason, if there is one and the socket takes it at once. */
static void close_socket(struct connection *connection, const struct error *why)
{
    struct outbox *outbox = &connection->peer.outbox;
    bool has_reason = why && why->code != ERROR_NONE;
    struct parcel *farewell = has_reason ? peer_refuse(&connection->peer, 0, why) : NULL;
    if (farewell) {
        outbox_add(outbox, farewell);
        outbox_flush(outbox, connection->fd);
    }
    if (farewell && outbox->waiting_bytes == 0)
        lingerers_add(&connection->peer.hall->lingerers, connection->fd);
    else
        close(connection->fd);
    connection->fd = -1;
}

static void connection_close(struct connection *connection, const struct error *why)
{
    struct peer *peer = &connection->peer;
    if (connection->fd < 0)
        return;
    peer->must_close = true;
    if (connection->has_poll)
        uv_close((uv_handle_t *)&connection->poll, on_poll_closed);
    if (connection->is_welcome)
        atomic_fetch_sub(&peer->hall->door->connections, 1);
    close_socket(connection, why);

    reader_clear(&connection->reader);
    mappings_drop_all(&peer->mappings);
    /* From the last, so that none starts on a worker that its forerunner has just given up. */
    for (struct list *at = peer->calls.prev; at != &peer->calls;) {
        struct call *call = CONTAINER_OF(at, struct call, link);
        at = at->prev;
        if (call->cancel && !call->is_answered)
            call->cancel(call);
    }
    peer_touch(peer);
}

/* Slow clients. */

static bool keeps_pace(struct connection *connection, uint64_t now_ns, struct error *err)
{
    const struct settings *settings = connection->peer.hall->door->settings;
    const struct reader *reader = &connection->reader;
    if (reader_awaits_key(reader))
        return pace_check_opening(&connection->greeting, now_ns, settings, err);
    return (!reader_is_in_mid_frame(reader) ||
            pace_check(&connection->sending, reader->inbox.received_bytes, now_ns, settings,
                       err)) &&
           (!connection->is_full ||
            pace_check(&connection->reading, connection->peer.outbox.sent_bytes, now_ns, settings,
                       err));
}

static bool keeps_us_waiting(const struct connection *connection)
{
    return connection->is_full || reader_is_in_mid_frame(&connection->reader) ||
           reader_awaits_key(&connection->reader);
}

/* It runs only while some client keeps us waiting. */
static void on_timer(uv_timer_t *timer)
{
    struct hall *hall = timer->data;
    uint64_t now_ns = clock_now_ns();
    struct error too_slow;
    bool is_needed = false;
    LIST_FOR_EACH (connection, struct connection, link, &hall->connections) {
        if (connection->fd < 0 || !keeps_us_waiting(connection))
            continue;
        is_needed = true;
        if (!keeps_pace(connection, now_ns, &too_slow))
            connection_close(connection, &too_slow);
    }
    if (!is_needed)
        uv_timer_stop(timer);
}

static void watch_pace(struct connection *connection)
{
    struct hall *hall = connection->peer.hall;
    if (!reader_is_in_mid_frame(&connection->reader))
        pace_rest(&connection->sending);
    if (!connection->is_full)
        pace_rest(&connection->reading);
    if (keeps_us_waiting(connection) && !uv_is_active((uv_handle_t *)&hall->timer)) {
        uint64_t period_ms = pace_period_ms(hall->door->settings);
        uv_timer_start(&hall->timer, on_timer, period_ms, period_ms);
    }
}

/* Reading and writing. */

static void on_event(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = CONTAINER_OF(poll, struct connection, poll);
    struct error err;
    if (events & UV_WRITABLE)
        connection->is_full = false;
    if (status < 0 || events & UV_DISCONNECT)
        connection_close(connection, NULL);
    else if (events & UV_READABLE && !connection->reader.is_paused &&
             !reader_receive(&connection->reader, connection->fd, &err))
        connection_close(connection, &err);
    peer_touch(&connection->peer);
}

static void watch(struct connection *connection)
{
    int events = (connection->reader.is_paused ? UV_DISCONNECT : UV_READABLE) |
                 (connection->is_full ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_event);
    connection->events = events;
    watch_pace(connection);
}

static void attend(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, peer.attention);
    struct peer *peer = &connection->peer;
    struct error err;
    if (connection->fd < 0) {
        wind_down(connection);
        return;
    }
    if (peer->must_close ||
        (!connection->is_full && !outbox_flush(&peer->outbox, connection->fd))) {
        connection_close(connection, NULL);
        return;
    }
    connection->is_full = peer->outbox.waiting_bytes > 0;
    if (connection->reader.is_paused && !reader_resume(&connection->reader, &err))
        connection_close(connection, &err);
    else
        watch(connection);
}

static void on_arrival(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, arrival);
    struct hall *hall = connection->peer.hall;
    list_append(&hall->connections, &connection->link);
    connection->has_poll =
        connection->is_welcome &&
        uv_poll_init(loop_uv(hall->loop), &connection->poll, connection->fd) == 0;
    if (connection->has_poll) {
        watch(connection);
        return;
    }
    struct error err;
    error_record(&err, ERROR_UNAVAILABLE, TOO_MANY_CONNECTIONS);
    connection_close(connection, &err);
}

void socket_site_add(struct hall *hall, struct budget *mapped, int fd, uint64_t client)
{
    struct connection *connection = mem_new(1, sizeof *connection);
    if (!connection) {
        close(fd);
        return;
    }
    struct door *door = hall->door;
    connection->fd = fd;
    connection->is_welcome = door_has_room(door);
    atomic_fetch_add(&door->connections, connection->is_welcome);

    struct peer *peer = &connection->peer;
    peer->hall = hall;
    peer->client = client;
    peer->name = peer_name_of(fd);
    peer->mappings.budget = mapped;
    outbox_init(&peer->outbox);
    list_init(&peer->calls);
    peer->attention.run = attend;
    list_init(&peer->attention.link);
    connection->reader.peer = peer;
    connection->reader.inbox.budget = service_budget(door->service);
    loop_post(hall->loop, &connection->arrival, on_arrival);
}

void socket_site_dismiss(void *hall)
{
    LIST_FOR_EACH (connection, struct connection, link, &((struct hall *)hall)->connections)
        connection_close(connection, NULL);
}
