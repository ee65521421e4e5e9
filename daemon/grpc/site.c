#include "daemon/grpc/site.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/grpc/channel.h"
#include "daemon/grpc/session.h"
#include "daemon/util/refusals.h"

enum { INBOX_BYTES = 128 << 10, MAX_RUNS = 256 };
/* What follows a large frame is likely the start of another, which is better read into place. */
enum { SPILL_BYTES = 16 << 10 };
/* After this many reads or writes, the other connections get their turn. */
enum { READS_OF_TURN = 8, WRITES_OF_TURN = 8 };

struct grpc_site {
    struct grpc_hall hall;
    uint64_t timer_ns; /* when the hall's timer will ring; UINT64_MAX if it is stopped */
    char inbox[INBOX_BYTES];
};

struct connection {
    struct session session;
    struct channel channel; /* its descriptor is -1 once it is closed */
    atomic_size_t *count;   /* the door's, or that of surplus connections */
    struct list link;
    struct task arrival;
    uv_poll_t poll;
    int events;
    bool has_poll;
    bool awaits_room; /* it writes again when the socket says that it may */
};

static struct grpc_site *site_of(struct hall *hall)
{
    return CONTAINER_OF(hall, struct grpc_site, hall.common);
}

/* Closing. */

/* A closed connection lasts until its calls have ended. */
static void wind_down(struct connection *connection)
{
    session_advance(&connection->session);
    if (connection->has_poll || !session_has_ended(&connection->session))
        return;
    hall_leave(connection->session.peer.hall, &connection->link);
    mem_free(connection);
}

static void on_poll_closed(uv_handle_t *poll)
{
    struct connection *connection = CONTAINER_OF(poll, struct connection, poll);
    connection->has_poll = false;
    wind_down(connection);
}

/* If it has said all, the client gets the time to read that. */
static void connection_close(struct connection *connection, bool has_said_all)
{
    struct channel *channel = &connection->channel;
    if (connection->has_poll)
        uv_close((uv_handle_t *)&connection->poll, on_poll_closed);
    atomic_fetch_sub(connection->count, 1);
    channel_end_tls(channel, has_said_all);
    if (has_said_all)
        lingerers_add(&connection->session.peer.hall->lingerers, channel->fd);
    else
        close(channel->fd);
    channel->fd = -1;
    session_close(&connection->session);
}

/* Reading and writing. Each fails if the connection is lost. */

static bool receive(struct connection *connection)
{
    struct session *session = &connection->session;
    char *inbox = site_of(session->peer.hall)->inbox;
    for (int i = 0; i < READS_OF_TURN && session_wants_input(session); i++) {
        struct iovec room = connection->channel.tls ? (struct iovec){0} : session_room(session);
        struct iovec runs[] = {room, {inbox, room.iov_len ? SPILL_BYTES : INBOX_BYTES}};
        bool has_room = room.iov_len > 0;
        ssize_t result = channel_read(&connection->channel, runs + !has_room, 1 + has_room);
        if (result <= 0)
            return result == 0;
        size_t size = (size_t)result, placed = MIN(size, room.iov_len);
        if ((placed && !session_receive(session, room.iov_base, placed)) ||
            (size > placed && !session_receive(session, inbox, size - placed)))
            return false;
        if (size < runs[0].iov_len + runs[1].iov_len)
            break;
    }
    return true;
}

static bool advance_and_write(struct connection *connection)
{
    struct session *session = &connection->session;
    for (int i = 1; session_advance(session); i++) {
        struct iovec runs[MAX_RUNS];
        if (connection->awaits_room || connection->channel.is_shaking_hands)
            return true;
        size_t count = session_output(session, runs, MAX_RUNS);
        if (count == 0)
            return true;
        ssize_t size = channel_write(&connection->channel, runs, count);
        if (size < 0)
            return false;
        session_wrote(session, (size_t)size);
        connection->awaits_room = size == 0 || i == WRITES_OF_TURN;
    }
    return false;
}

/* Writes what the socket takes at once, and closes. */
static void hang_up(struct connection *connection)
{
    connection->awaits_room = false;
    bool has_said_all = advance_and_write(connection) && !connection->awaits_room &&
                        !connection->channel.is_shaking_hands;
    connection_close(connection, has_said_all);
}

static void on_event(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = CONTAINER_OF(poll, struct connection, poll);
    struct channel *channel = &connection->channel;
    if (events & UV_WRITABLE)
        connection->awaits_room = false;
    bool is_well = status >= 0;
    if (is_well && channel->is_shaking_hands)
        is_well = channel_shake_hands(channel, &connection->awaits_room);
    else if (is_well && events & UV_READABLE)
        is_well = receive(connection);
    if (is_well)
        grpc_peer_touch(&connection->session.peer);
    else
        connection_close(connection, false);
}

static void watch(struct connection *connection)
{
    int events = (session_wants_input(&connection->session) ? UV_READABLE : 0) |
                 (connection->awaits_room ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_event);
    connection->events = events;
}

/* The loop's turns. */

static void on_timer(uv_timer_t *timer);

static void wind_timer(struct hall *hall)
{
    struct grpc_site *site = site_of(hall);
    if (site->hall.alarm_ns >= site->timer_ns || hall->is_closing)
        return;
    site->timer_ns = site->hall.alarm_ns;
    uint64_t now_ns = clock_now_ns(), wait_ns = MAX(site->timer_ns, now_ns) - now_ns;
    uv_timer_start(&hall->timer, on_timer, wait_ns / NS_PER_MS + 1, 0);
}

static void attend(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, session.peer.attention);
    struct hall *hall = connection->session.peer.hall;
    if (connection->channel.fd < 0)
        wind_down(connection);
    else if (!advance_and_write(connection))
        connection_close(connection, false);
    else if (session_is_over(&connection->session))
        connection_close(connection, true);
    else
        watch(connection);
    wind_timer(hall);
}

static void plan_pace_check(struct hall *hall, uint64_t now_ns)
{
    grpc_hall_set_alarm(hall, now_ns + pace_period_ms(hall->door->settings) * NS_PER_MS);
}

static void on_timer(uv_timer_t *timer)
{
    struct hall *hall = timer->data;
    struct grpc_site *site = site_of(hall);
    uint64_t now_ns = clock_now_ns();
    site->timer_ns = site->hall.alarm_ns = UINT64_MAX;
    LIST_FOR_EACH (connection, struct connection, link, &hall->connections)
        if (connection->channel.fd >= 0 && !session_check_time(&connection->session, now_ns))
            hang_up(connection);
    if (!list_is_empty(&hall->connections))
        plan_pace_check(hall, now_ns);
    wind_timer(hall);
}

/* Arriving. */

static void on_arrival(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, arrival);
    struct grpc_peer *peer = &connection->session.peer;
    struct hall *hall = peer->hall;
    struct certificate *certificate = access_certificate(hall->door->access);
    list_append(&hall->connections, &connection->link);
    peer->name = peer_name_of(connection->channel.fd);
    peer->copies_output = certificate != NULL;
    bool has_session = session_open(&connection->session);
    connection->has_poll =
        (!certificate || channel_begin_tls(&connection->channel, certificate)) && has_session &&
        uv_poll_init(loop_uv(hall->loop), &connection->poll, connection->channel.fd) == 0;
    if (!connection->has_poll) {
        connection_close(connection, false);
        return;
    }
    plan_pace_check(hall, peer->active_ns);
    grpc_peer_touch(peer);
}

void grpc_site_add(struct hall *hall, atomic_size_t *surplus, int fd, uint64_t client)
{
    bool is_surplus = !door_has_room(hall->door);
    if (is_surplus && atomic_load(surplus) >= MAX_SURPLUS_CONNECTIONS) {
        struct error err;
        error_record(&err, ERROR_UNAVAILABLE, TOO_MANY_CONNECTIONS);
        struct peer_name name = peer_name_of(fd);
        refusals_report(&err, &(struct log_fields){.client = name.text});
        close(fd);
        return;
    }
    struct connection *connection = mem_new(1, sizeof *connection);
    if (!connection) {
        close(fd);
        return;
    }
    connection->count = is_surplus ? surplus : &hall->door->connections;
    connection->channel.fd = fd;
    connection->session.peer = (struct grpc_peer){
        .hall = hall, .client = client, .is_surplus = is_surplus, .attention.run = attend};
    atomic_fetch_add(connection->count, 1);
    loop_post(hall->loop, &connection->arrival, on_arrival);
}

/* The sites' life. */

bool grpc_sites_open(struct halls *halls, struct door *door, struct error *err)
{
    if (!halls_open(halls, door, sizeof(struct grpc_site), err))
        return false;
    for (size_t i = 0; i < halls->count; i++) {
        struct grpc_site *site = site_of(halls->items[i]);
        site->hall.alarm_ns = site->timer_ns = UINT64_MAX;
        if (!request_id_seed(&site->hall.last_request_id, err))
            return false;
    }
    return true;
}

void grpc_site_send_away(void *hall)
{
    LIST_FOR_EACH (connection, struct connection, link, &((struct hall *)hall)->connections)
        if (connection->channel.fd >= 0)
            session_send_away(&connection->session);
}

void grpc_site_dismiss(void *hall)
{
    struct error why;
    error_record(&why, ERROR_UNAVAILABLE, SHUTTING_DOWN);
    LIST_FOR_EACH (connection, struct connection, link, &((struct hall *)hall)->connections) {
        if (connection->channel.fd < 0)
            continue;
        session_dismiss(&connection->session, &why);
        hang_up(connection);
    }
}
