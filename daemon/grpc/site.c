#include "daemon/grpc/site.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/grpc/channel.h"
#include "daemon/grpc/session.h"
#include "daemon/net/linger.h"
#include "daemon/util/refusals.h"

enum { MAX_SURPLUS_CONNECTIONS = 16 };
enum { INBOX_BYTES = 128 << 10, MAX_RUNS = 256 };
/* What follows a large frame is likely the start of another, which is better read into place. */
enum { SPILL_BYTES = 16 << 10 };
/* After this many reads or writes, the other connections get their turn. */
enum { READS_OF_TURN = 8, WRITES_OF_TURN = 8 };

struct grpc_site {
    struct grpc_hall hall;
    atomic_size_t *surplus;
    struct list connections;
    struct lingerers lingerers;
    uv_check_t check; /* writes, once for all that a turn of the loop brought */
    uv_timer_t timer;
    uint64_t timer_ns; /* when it will ring; UINT64_MAX if it is stopped */
    int open_handles;
    bool is_stopping;
    uv_sem_t stopped;
    char inbox[INBOX_BYTES];
};

struct connection {
    struct session session;
    struct channel channel; /* its descriptor is -1 once it is closed */
    struct grpc_site *site;
    struct list link;
    struct task arrival;
    uv_poll_t poll;
    int events;
    bool has_poll;
    bool awaits_room; /* it writes again when the socket says that it may */
};

/* Closing. */

static void on_site_handle_closed(uv_handle_t *handle)
{
    struct grpc_site *site = handle->data;
    if (--site->open_handles == 0)
        uv_sem_post(&site->stopped);
}

static void stop_if_empty(struct grpc_site *site)
{
    if (!site->is_stopping || !list_is_empty(&site->connections) ||
        uv_is_closing((uv_handle_t *)&site->check))
        return;
    lingerers_close(&site->lingerers);
    uv_close((uv_handle_t *)&site->check, on_site_handle_closed);
    uv_close((uv_handle_t *)&site->timer, on_site_handle_closed);
}

/* A closed connection lasts until its calls have ended. */
static void wind_down(struct connection *connection)
{
    struct grpc_site *site = connection->site;
    session_advance(&connection->session);
    if (connection->has_poll || !session_has_ended(&connection->session))
        return;
    list_remove(&connection->link);
    mem_free(connection);
    stop_if_empty(site);
}

static void on_poll_closed(uv_handle_t *poll)
{
    struct connection *connection = CONTAINER_OF(poll, struct connection, poll);
    connection->has_poll = false;
    wind_down(connection);
}

static atomic_size_t *count_of(const struct connection *connection)
{
    struct grpc_site *site = connection->site;
    return connection->session.peer.is_surplus ? site->surplus : &site->hall.door->connections;
}

/* If it has said all, the client gets the time to read that. */
static void connection_close(struct connection *connection, bool has_said_all)
{
    struct channel *channel = &connection->channel;
    if (connection->has_poll)
        uv_close((uv_handle_t *)&connection->poll, on_poll_closed);
    atomic_fetch_sub(count_of(connection), 1);
    channel_end_tls(channel, has_said_all);
    if (has_said_all)
        lingerers_add(&connection->site->lingerers, channel->fd);
    else
        close(channel->fd);
    channel->fd = -1;
    session_close(&connection->session);
}

/* Reading and writing. Each fails if the connection is lost. */

static bool receive(struct connection *connection)
{
    struct session *session = &connection->session;
    char *inbox = connection->site->inbox;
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

static void attend(struct connection *connection)
{
    if (connection->channel.fd < 0)
        wind_down(connection);
    else if (!advance_and_write(connection))
        connection_close(connection, false);
    else if (session_is_over(&connection->session))
        connection_close(connection, true);
    else
        watch(connection);
}

/* The loop's turns. */

static void on_timer(uv_timer_t *timer);

static void on_check(uv_check_t *check)
{
    struct grpc_site *site = check->data;
    struct grpc_hall *hall = &site->hall;
    for (struct list *link; (link = list_pop(&hall->touched));)
        attend(CONTAINER_OF(link, struct connection, session.peer.touch));
    if (hall->alarm_ns >= site->timer_ns || site->is_stopping)
        return;
    site->timer_ns = hall->alarm_ns;
    uint64_t now_ns = clock_now_ns(), wait_ns = MAX(hall->alarm_ns, now_ns) - now_ns;
    uv_timer_start(&site->timer, on_timer, wait_ns / NS_PER_MS + 1, 0);
}

static void plan_pace_check(struct grpc_site *site, uint64_t now_ns)
{
    uint64_t due_ns = now_ns + pace_period_ms(site->hall.door->settings) * NS_PER_MS;
    site->hall.alarm_ns = MIN(site->hall.alarm_ns, due_ns);
}

static void on_timer(uv_timer_t *timer)
{
    struct grpc_site *site = timer->data;
    uint64_t now_ns = clock_now_ns();
    site->timer_ns = site->hall.alarm_ns = UINT64_MAX;
    LIST_FOR_EACH (connection, struct connection, link, &site->connections)
        if (connection->channel.fd >= 0 && !session_check_time(&connection->session, now_ns))
            hang_up(connection);
    if (!list_is_empty(&site->connections))
        plan_pace_check(site, now_ns);
    on_check(&site->check); /* the loop would sleep first */
}

/* Arriving. */

static void on_arrival(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, arrival);
    struct grpc_site *site = connection->site;
    struct grpc_peer *peer = &connection->session.peer;
    struct certificate *certificate = access_certificate(site->hall.door->access);
    list_append(&site->connections, &connection->link);
    peer->name = peer_name_of(connection->channel.fd);
    peer->copies_output = certificate != NULL;
    bool has_session = session_open(&connection->session);
    connection->has_poll =
        (!certificate || channel_begin_tls(&connection->channel, certificate)) && has_session &&
        uv_poll_init(loop_uv(site->hall.loop), &connection->poll, connection->channel.fd) == 0;
    if (!connection->has_poll) {
        connection_close(connection, false);
        return;
    }
    plan_pace_check(site, peer->active_ns);
    grpc_peer_touch(peer);
}

void grpc_site_add(struct grpc_site *site, int fd, uint64_t client)
{
    bool is_surplus = !door_has_room(site->hall.door);
    if (is_surplus && atomic_load(site->surplus) >= MAX_SURPLUS_CONNECTIONS) {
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
    connection->site = site;
    connection->channel.fd = fd;
    connection->session.peer =
        (struct grpc_peer){.hall = &site->hall, .client = client, .is_surplus = is_surplus};
    atomic_fetch_add(count_of(connection), 1);
    loop_post(site->hall.loop, &connection->arrival, on_arrival);
}

bool grpc_site_is_busy(const struct grpc_site *site)
{
    return atomic_load(&site->hall.busy_peers) > 0;
}

/* The site's life. */

static void start(void *context)
{
    struct grpc_site *site = context;
    uv_loop_t *uv = loop_uv(site->hall.loop);
    lingerers_init(&site->lingerers, uv);
    uv_check_init(uv, &site->check);
    uv_timer_init(uv, &site->timer);
    site->check.data = site->timer.data = site;
    site->open_handles = 2;
    uv_check_start(&site->check, on_check);
}

static void send_away(void *context)
{
    struct grpc_site *site = context;
    LIST_FOR_EACH (connection, struct connection, link, &site->connections)
        if (connection->channel.fd >= 0)
            session_send_away(&connection->session);
}

static void stop(void *context)
{
    struct grpc_site *site = context;
    struct error why;
    error_record(&why, ERROR_UNAVAILABLE, "the server is shutting down");
    site->is_stopping = true;
    LIST_FOR_EACH (connection, struct connection, link, &site->connections) {
        if (connection->channel.fd < 0)
            continue;
        session_dismiss(&connection->session, &why);
        hang_up(connection);
    }
    stop_if_empty(site);
}

struct grpc_site *grpc_site_new(struct door *door, struct loop *loop, atomic_size_t *surplus,
                                struct error *err)
{
    AUTO_FREE struct grpc_site *site = mem_new(1, sizeof *site);
    if (!site) {
        error_no_memory(err);
        return NULL;
    }
    if (!request_id_seed(&site->hall.last_request_id, err))
        return NULL;
    site->hall.door = door;
    site->hall.loop = loop;
    site->hall.alarm_ns = site->timer_ns = UINT64_MAX;
    site->surplus = surplus;
    list_init(&site->hall.touched);
    list_init(&site->connections);
    uv_sem_init(&site->stopped, 0);
    loop_call(loop, start, site);
    return MOVE(site);
}

void grpc_site_free(struct grpc_site *site)
{
    if (!site)
        return;
    loop_call(site->hall.loop, stop, site);
    uv_sem_wait(&site->stopped);
    uv_sem_destroy(&site->stopped);
    mem_free(site);
}

void grpc_site_send_away(struct grpc_site *site)
{
    loop_call(site->hall.loop, send_away, site);
}
