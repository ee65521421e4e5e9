#include "daemon/http/lobby.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/http/traffic.h"
#include "daemon/util/refusals.h"

/* Seconds of silence after which libmicrohttpd closes such a connection. */
enum { SURPLUS_S = 5, HUNG_UP_S = 1 };
/* A surplus connection that has not asked by then is no probe, and yields to a newcomer. */
static const uint64_t PROBE_NS = 250 * NS_PER_MS;

static struct lobby *lobby_of(const struct connection *connection)
{
    return CONTAINER_OF(connection->venue, struct lobby, venue);
}

/* Sending clients away. */

static void hang_up(struct connection *connection)
{
    connection->is_dismissed = true;
    list_remove(&connection->surplus_link);
    shutdown(connection->fd, SHUT_RDWR); /* which libmicrohttpd takes for the client's leaving */
}

static void dismiss(struct connection *connection, const struct error *why)
{
    connection_report(connection, why);
    if (!connection->exchange || !connection->exchange->status)
        connection_send_refusal(connection, why);
    hang_up(connection);
}

static void check_idleness(struct connection *connection, uint64_t now_ns)
{
    if (!connection->idle_since_ns)
        connection->idle_since_ns = now_ns;
    if (now_ns - connection->idle_since_ns <= connection->venue->settings->max_idle_ns)
        return;
    /* No reply: a client that is about to send would take it for the answer. */
    refusals_count(LIMIT_IDLE_TIME);
    hang_up(connection);
}

static void check_pace(struct connection *connection, uint64_t now_ns)
{
    const struct settings *settings = connection->venue->settings;
    const struct exchange *exchange = connection->exchange;
    if (connection->is_dismissed || (exchange && exchange->is_suspended)) {
        pace_rest(&connection->pace);
        return;
    }
    struct traffic traffic = traffic_read(connection->fd);
    uint64_t moved_bytes = traffic.received_bytes + traffic.acknowledged_bytes;
    struct error err;
    if (!exchange && traffic.received_bytes == connection->idle_received_bytes)
        check_idleness(connection, now_ns);
    else if (exchange ? !pace_check(&connection->pace, moved_bytes, now_ns, settings, &err)
                      : !pace_check_opening(&connection->pace, now_ns, settings, &err))
        dismiss(connection, &err);
}

static void on_pace_timer(uv_timer_t *timer)
{
    struct lobby *lobby = CONTAINER_OF(timer, struct lobby, pace_timer);
    uint64_t now_ns = clock_now_ns();
    LIST_FOR_EACH (connection, struct connection, link, &lobby->connections)
        check_pace(connection, now_ns);
    if (list_is_empty(&lobby->connections))
        uv_timer_stop(timer);
}

/* Connections. */

static atomic_size_t *count_of(const struct connection *connection)
{
    struct site_counts *counts = connection->counts;
    return connection->welcome == WELCOME_FULLY ? &counts->door->connections
                                                : &counts->surplus_connections;
}

static void connection_free(struct connection *connection)
{
    atomic_fetch_sub(count_of(connection), 1);
    tls_clear(&connection->tls);
    mem_free(connection);
}

static void watch(struct connection *connection, int operation, uint32_t more_events)
{
    struct epoll_event wish = {.events = EPOLLRDHUP | EPOLLONESHOT | more_events,
                               .data.ptr = connection};
    epoll_ctl(lobby_of(connection)->watch_fd, operation, connection->fd, &wish);
}

static void on_started(struct connection *connection)
{
    struct lobby *lobby = lobby_of(connection);
    list_append(&lobby->connections, &connection->link);
    if (!uv_is_active((uv_handle_t *)&lobby->pace_timer)) {
        uint64_t period_ms = pace_period_ms(lobby->venue.settings);
        uv_timer_start(&lobby->pace_timer, on_pace_timer, period_ms, period_ms);
    }
    watch(connection, EPOLL_CTL_ADD, 0);
    if (connection->welcome != WELCOME_FULLY) {
        list_append(&lobby->surplus, &connection->surplus_link);
        MHD_set_connection_option(connection->mhd, MHD_CONNECTION_OPTION_TIMEOUT, SURPLUS_S);
    }
    struct access *access = lobby->venue.door->access;
    if (!access_has_https(access))
        return;
    list_append(&lobby->shaking_hands, &connection->handshake_link);
    if (!tls_begin(&connection->tls, connection->mhd, access_certificate(access)))
        hang_up(connection);
}

void lobby_on_connection(void *context, struct MHD_Connection *mhd, void **state,
                         enum MHD_ConnectionNotificationCode event)
{
    struct lobby *lobby = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        struct connection *connection = *state = MOVE(lobby->arriving);
        connection->mhd = mhd;
        on_started(connection);
        return;
    }
    struct connection *connection = *state;
    list_remove(&connection->link);
    list_remove(&connection->surplus_link);
    list_remove(&connection->handshake_link);
    epoll_ctl(lobby->watch_fd, EPOLL_CTL_DEL, connection->fd, NULL);
    /* libmicrohttpd closes its descriptor after this call. */
    int fd = connection->must_linger ? fcntl(connection->fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (fd >= 0)
        lingerers_add(&lobby->lingerers, fd);
    connection_free(connection);
}

void lobby_park_handshakes(struct lobby *lobby)
{
    LIST_FOR_EACH (connection, struct connection, handshake_link, &lobby->shaking_hands) {
        list_remove(&connection->handshake_link);
        if (connection->tls.is_established || lobby->venue.is_stopping)
            continue;
        if (connection->has_hung_up) { /* it had one more run to see that */
            hang_up(connection);
            continue;
        }
        bool is_writing = gnutls_record_get_direction(connection->tls.session);
        watch(connection, EPOLL_CTL_MOD, is_writing ? EPOLLOUT : EPOLLIN);
        MHD_suspend_connection(connection->mhd);
        connection->is_parked = true;
    }
}

static void unpark(struct connection *connection)
{
    connection->is_parked = false;
    list_append(&lobby_of(connection)->shaking_hands, &connection->handshake_link);
    MHD_resume_connection(connection->mhd);
}

void lobby_stop(struct lobby *lobby)
{
    lobby->venue.is_stopping = lobby->venue.has_work = true;
    LIST_FOR_EACH (connection, struct connection, link, &lobby->connections)
        if (connection->is_parked)
            unpark(connection);
}

void lobby_attend_watch(struct lobby *lobby)
{
    struct epoll_event found[64];
    int count = epoll_wait(lobby->watch_fd, found, COUNT_OF(found), 0);
    for (int i = 0; i < count; i++) {
        struct connection *connection = found[i].data.ptr;
        if (connection->is_parked)
            unpark(connection);
        if (!(found[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))) {
            watch(connection, EPOLL_CTL_MOD, 0);
            continue;
        }
        connection->has_hung_up = true;
        /* libmicrohttpd misses a hang-up that comes together with part of a body. */
        MHD_set_connection_option(connection->mhd, MHD_CONNECTION_OPTION_TIMEOUT, HUNG_UP_S);
        if (connection->exchange)
            exchange_abandon(connection->exchange);
    }
    lobby->venue.has_work = true;
}

/* Clients that connect and stall must not keep probes out. */
static bool displace_surplus(struct lobby *lobby, const struct error *why)
{
    LIST_FOR_EACH (connection, struct connection, surplus_link, &lobby->surplus) {
        if (clock_now_ns() - connection->since_ns < PROBE_NS ||
            (connection->exchange && connection->exchange->is_suspended))
            continue;
        dismiss(connection, why);
        return true;
    }
    return false;
}

static bool finds_room(struct connection *connection)
{
    if (connection->welcome != WELCOME_NOT)
        return true;
    struct error why;
    error_record(&why, ERROR_UNAVAILABLE, TOO_MANY_CONNECTIONS);
    if (displace_surplus(lobby_of(connection), &why))
        return true;
    connection_report(connection, &why);
    connection_send_refusal(connection, &why);
    lingerers_add(&lobby_of(connection)->lingerers, connection->fd);
    return false;
}

static void on_arrival(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, arrival);
    struct lobby *lobby = lobby_of(connection);
    connection->name = peer_name_of(connection->fd);
    connection->since_ns = clock_now_ns();
    lobby->arriving = connection;
    if (finds_room(connection)) {
        /* We never ask it for the address. It closes the descriptor if it fails. */
        struct sockaddr_in nowhere = {.sin_family = AF_INET};
        MHD_add_connection(lobby->mhd, connection->fd, (struct sockaddr *)&nowhere, sizeof nowhere);
        lobby->venue.has_work = true;
    }
    if (lobby->arriving)
        connection_free(MOVE(lobby->arriving));
}

void lobby_add(struct lobby *lobby, struct arrival arrival)
{
    struct connection *connection = mem_new(1, sizeof *connection);
    if (!connection) {
        close(arrival.fd);
        return;
    }
    *connection = (struct connection){.venue = &lobby->venue,
                                      .counts = lobby->counts,
                                      .fd = arrival.fd,
                                      .client = arrival.client,
                                      .welcome = arrival.welcome,
                                      .is_on_metrics_port = arrival.is_on_metrics_port};
    list_init(&connection->surplus_link);
    list_init(&connection->handshake_link);
    atomic_fetch_add(count_of(connection), 1);
    loop_post(lobby->venue.loop, &connection->arrival, on_arrival);
}
