#include "daemon/http/lobby.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/http/content_coding.h"
#include "daemon/http/routes.h"
#include "daemon/http/tls.h"
#include "daemon/http/traffic.h"
#include "daemon/net/pace.h"
#include "daemon/net/peer_name.h"
#include "daemon/util/refusals.h"

/* Seconds of silence after which libmicrohttpd closes such a connection. */
enum { SURPLUS_S = 5, HUNG_UP_S = 1 };
/* A refused body up to this size is read and dropped, which keeps the connection. */
enum { SKIPPED_BODY_BYTES = 1 << 20 };
/* A surplus connection that has not asked by then is no probe, and yields to a newcomer. */
static const uint64_t PROBE_NS = 250 * NS_PER_MS;

struct connection {
    struct lobby *lobby;
    struct task arrival;
    int fd;
    uint64_t client;
    struct peer_name name;
    enum welcome welcome;
    bool is_on_metrics_port;
    struct MHD_Connection *mhd;
    struct tls tls;
    bool has_hung_up, must_linger, is_dismissed, is_parked;

    struct exchange *exchange; /* or NULL */
    const char *method, *path; /* of the exchange, as they came */
    uint64_t since_ns;         /* when the last exchange began, or else the connection */
    size_t skipped_bytes;      /* of the exchange's body, since its refusal */

    struct list link, surplus_link, handshake_link;
    struct pace pace;
    uint64_t idle_received_bytes; /* any more are the next request's headers */
    uint64_t idle_since_ns;       /* 0 until it is first found idle */
};

/* Exchanges. */

static struct connection *connection_of(struct MHD_Connection *mhd)
{
    return MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static enum MHD_Result send_answer(const struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    exchange_add_header(exchange, REQUEST_ID_HEADER, exchange->id.text);
    if (connection->welcome != WELCOME_FULLY || atomic_load(&exchange->venue->door->is_leaving))
        exchange_add_header(exchange, MHD_HTTP_HEADER_CONNECTION, "close");
    if (!exchange->response)
        return MHD_NO;
    return MHD_queue_response(exchange->mhd, exchange->status, exchange->response);
}

/* For a last reply, which libmicrohttpd cannot send. What the socket does not take is lost. */
static void send_directly(const struct connection *connection, const char *reply, size_t size)
{
    if (connection->tls.is_established)
        gnutls_record_send(connection->tls.session, reply, size);
    else if (!access_has_https(connection->lobby->venue.door->access))
        send(connection->fd, reply, size, MSG_NOSIGNAL);
}

static enum MHD_Result print_header(void *out, enum MHD_ValueKind kind UNUSED, const char *name,
                                    const char *value)
{
    buffer_printf(out, "%s: %s\r\n", name, value);
    return MHD_YES;
}

/* libmicrohttpd takes no answer in the middle of a body, and one in chunks may never end. */
static enum MHD_Result interrupt_body(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    exchange_add_header(exchange, REQUEST_ID_HEADER, exchange->id.text);
    if (!exchange->response || exchange->text.failed)
        return MHD_NO;
    SCOPED(buffer) reply = {0};
    buffer_printf(&reply, "HTTP/1.1 %u %s\r\n", exchange->status,
                  MHD_get_reason_phrase_for(exchange->status));
    MHD_get_response_headers(exchange->response, print_header, &reply);
    buffer_printf(&reply, "Connection: close\r\nContent-Length: %zu\r\n\r\n", exchange->text.size);
    buffer_append(&reply, exchange->text.data, exchange->text.size);
    if (!reply.failed)
        send_directly(connection, reply.data, reply.size);
    connection->must_linger = true;
    return MHD_NO;
}

static void refuse(struct exchange *exchange, const char *why)
{
    struct error err;
    error_record(&err, ERROR_UNAVAILABLE, "%s", why);
    exchange_fail(exchange, &err);
}

static void admit(const struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    size_t limit = exchange->venue->settings->max_header_bytes;
    size_t size = MHD_get_connection_info(connection->mhd, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
                      ->header_size;
    if (size > limit) {
        struct error err;
        error_record(&err, ERROR_TOO_LARGE,
                     "the headers have %zu bytes, but --max-header-size is %zu", size, limit);
        exchange_fail_as(exchange, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, &err);
    } else if (connection->welcome == WELCOME_FULLY || routes_is_health(exchange->path)) {
        routes_admit(exchange, connection->method);
    } else {
        refuse(exchange, TOO_MANY_CONNECTIONS);
    }
}

static enum MHD_Result on_headers(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    exchange->client = connection->client;
    exchange->is_on_metrics_port = connection->is_on_metrics_port;
    exchange->peer_name = connection->name.text;
    atomic_fetch_add(&connection->lobby->counts->exchanges, 1);
    door_count_request(connection->lobby->counts->door, TRANSPORT_HTTP);
    connection->since_ns = clock_now_ns();
    connection->idle_since_ns = 0;
    connection->skipped_bytes = 0;
    pace_rest(&connection->pace);
    admit(connection);

    /* An answer can go out now, which ends the connection, or else after the whole body. */
    if (!exchange->status || (exchange_announced_size(exchange) <= SKIPPED_BODY_BYTES &&
                              !exchange_header(exchange, MHD_HTTP_HEADER_EXPECT)))
        return MHD_YES;
    connection->must_linger = true;
    return send_answer(connection);
}

static enum MHD_Result on_whole_body(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    pace_rest(&connection->pace);
    if (!exchange->status && connection->lobby->is_stopping)
        refuse(exchange, SHUTTING_DOWN);
    if (!exchange->status && exchange->body.size && exchange->body.coding != CODING_IDENTITY)
        content_coding_inflate(exchange);
    else if (!exchange->status)
        exchange->handle(exchange);
    if (!exchange->is_suspended)
        content_coding_deflate(exchange);
    if (!exchange->is_suspended)
        return send_answer(connection);
    if (connection->has_hung_up)
        exchange_abandon(exchange);
    return MHD_YES;
}

/* Having this makes libmicrohttpd report the end of requests that it refuses by itself. */
void *lobby_on_first_line(void *context UNUSED, const char *target UNUSED,
                          struct MHD_Connection *mhd UNUSED)
{
    return NULL;
}

/* Called with the headers, with each piece of the body, at its end, and after a resumption. */
enum MHD_Result lobby_on_request(void *context, struct MHD_Connection *mhd, const char *path,
                                 const char *method, const char *http_version UNUSED,
                                 const char *piece, size_t *piece_size, void **state)
{
    struct lobby *lobby = context;
    struct connection *connection = connection_of(mhd);
    if (!*state) {
        connection->method = method;
        connection->path = path;
        *state = connection->exchange = exchange_new(&lobby->venue, mhd, path);
        return *state ? on_headers(connection) : MHD_NO;
    }
    if (*piece_size == 0)
        return on_whole_body(connection);

    struct exchange *exchange = *state;
    struct error err;
    if (!exchange->status && !exchange_receive(exchange, piece, *piece_size, &err)) {
        if (exchange->model)
            error_prefix(&err, "model '%s'", exchange->model);
        exchange_fail(exchange, &err);
    }
    if (exchange->status)
        connection->skipped_bytes += *piece_size;
    *piece_size = 0;
    return connection->skipped_bytes > SKIPPED_BODY_BYTES ? interrupt_body(connection) : MHD_YES;
}

static void report(const struct connection *connection, const struct error *err)
{
    if (connection->exchange)
        exchange_report(connection->exchange, err);
    else
        refusals_report(err, &(struct log_fields){.client = connection->name.text});
}

/* Headers that outgrow the connection's memory get libmicrohttpd's own 431. */
static void note_own_refusal(struct connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection->mhd, MHD_CONNECTION_INFO_HTTP_STATUS);
    if (!info || info->http_status != MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE)
        return;
    struct error err;
    error_record(&err, ERROR_TOO_LARGE, "the headers are far beyond --max-header-size");
    report(connection, &err);
    connection->must_linger = true;
}

static void log_exchange(const struct connection *connection, bool is_whole)
{
    struct log_fields fields = exchange_log_fields(connection->exchange);
    log_limited(NULL, LEVEL_DEBUG, &fields, "%.30s %.300s %u in %.3f ms%s", connection->method,
                connection->path, connection->exchange->status,
                (double)(clock_now_ns() - connection->since_ns) / NS_PER_MS,
                is_whole ? "" : ", cut short");
}

void lobby_on_completed(void *context, struct MHD_Connection *mhd, void **state,
                        enum MHD_RequestTerminationCode how)
{
    struct lobby *lobby = context;
    struct connection *connection = connection_of(mhd);
    if (!*state) {
        note_own_refusal(connection);
        return;
    }
    if (log_shows(LEVEL_DEBUG))
        log_exchange(connection, how == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    exchange_free(MOVE(connection->exchange));
    *state = NULL;
    atomic_fetch_sub(&lobby->counts->exchanges, 1);
    pace_rest(&connection->pace);
    if (how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        connection->idle_received_bytes = traffic_read(connection->fd).received_bytes;
}

/* Sending clients away. */

/* For where libmicrohttpd has no request to answer. The message must need no escapes. */
static void send_refusal(const struct connection *connection, const struct error *why)
{
    char body[300], reply[500];
    int body_size = snprintf(body, sizeof body, "{\"error\":\"%.250s\",\"code\":\"%s\"}",
                             why->message, error_code_name(why->code));
    int size = snprintf(reply, sizeof reply,
                        "HTTP/1.1 %s\r\nConnection: close\r\nContent-Type: application/json\r\n"
                        "Content-Length: %d\r\n\r\n%s",
                        why->code == ERROR_DEADLINE ? "408 Request Timeout"
                                                    : "503 Service Unavailable\r\nRetry-After: 1",
                        body_size, body);
    send_directly(connection, reply, (size_t)size);
}

static void hang_up(struct connection *connection)
{
    connection->is_dismissed = true;
    list_remove(&connection->surplus_link);
    shutdown(connection->fd, SHUT_RDWR); /* which libmicrohttpd takes for the client's leaving */
}

static void dismiss(struct connection *connection, const struct error *why)
{
    report(connection, why);
    if (!connection->exchange || !connection->exchange->status)
        send_refusal(connection, why);
    hang_up(connection);
}

static void check_idleness(struct connection *connection, uint64_t now_ns)
{
    if (!connection->idle_since_ns)
        connection->idle_since_ns = now_ns;
    if (now_ns - connection->idle_since_ns <= connection->lobby->venue.settings->max_idle_ns)
        return;
    /* No reply: a client that is about to send would take it for the answer. */
    refusals_count(LIMIT_IDLE_TIME);
    hang_up(connection);
}

static void check_pace(struct connection *connection, uint64_t now_ns)
{
    const struct settings *settings = connection->lobby->venue.settings;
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
    struct site_counts *counts = connection->lobby->counts;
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
    epoll_ctl(connection->lobby->watch_fd, operation, connection->fd, &wish);
}

static void on_started(struct connection *connection)
{
    struct lobby *lobby = connection->lobby;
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
        if (connection->tls.is_established || lobby->is_stopping)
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
    list_append(&connection->lobby->shaking_hands, &connection->handshake_link);
    MHD_resume_connection(connection->mhd);
}

void lobby_stop(struct lobby *lobby)
{
    lobby->is_stopping = lobby->venue.has_work = true;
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
    if (displace_surplus(connection->lobby, &why))
        return true;
    report(connection, &why);
    send_refusal(connection, &why);
    lingerers_add(&connection->lobby->lingerers, connection->fd);
    return false;
}

static void on_arrival(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, arrival);
    struct lobby *lobby = connection->lobby;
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
    *connection = (struct connection){.lobby = lobby,
                                      .fd = arrival.fd,
                                      .client = arrival.client,
                                      .welcome = arrival.welcome,
                                      .is_on_metrics_port = arrival.is_on_metrics_port};
    list_init(&connection->surplus_link);
    list_init(&connection->handshake_link);
    atomic_fetch_add(count_of(connection), 1);
    loop_post(lobby->venue.loop, &connection->arrival, on_arrival);
}
