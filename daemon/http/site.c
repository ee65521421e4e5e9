#include "daemon/http/site.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/mem.h"
#include "daemon/http/routes.h"
#include "daemon/http/traffic.h"
#include "daemon/linger.h"
#include "daemon/pace.h"

/* Seconds of silence after which a connection is closed. */
enum { IDLE_S = 620, SURPLUS_S = 5, HUNG_UP_S = 1 };
/* It bounds the headers, and the size of a read. More is slower, as each request zeroes it. */
enum { CONNECTION_MEMORY_BYTES = 128 << 10 };
/* A refused body up to this size is read and dropped, which keeps the connection. */
enum { SKIPPED_BODY_BYTES = 1 << 20 };

struct site {
    struct venue venue;
    struct site_counts *counts;
    struct MHD_Daemon *mhd;
    struct connection *arriving;
    struct list connections;
    struct lingerers lingerers;
    /* libmicrohttpd ignores a suspended connection, so we watch all for hang-ups ourselves. One
     * registration for a connection's life costs a request no system call. */
    int hang_ups_fd;

    uv_poll_t mhd_poll, hang_ups_poll;
    uv_check_t check; /* runs libmicrohttpd once for all that a turn of the loop brought */
    uv_idle_t hurry;  /* keeps the loop from sleeping */
    uv_timer_t timer, pace_timer;
    int open_handles;
    bool is_stopping;
    uv_sem_t stopped;
};

struct connection {
    struct site *site;
    struct task arrival;
    int fd;
    uint64_t client;
    enum welcome welcome;
    struct MHD_Connection *mhd;
    struct exchange *exchange; /* or NULL */
    bool has_hung_up, must_linger;

    struct list link;
    struct pace pace;
    uint64_t idle_received_bytes; /* any more are the next request's headers */
};

/* Exchanges. */

static struct connection *connection_of(struct MHD_Connection *mhd)
{
    return MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void set_timeout(const struct connection *connection)
{
    unsigned seconds = connection->has_hung_up                ? HUNG_UP_S
                       : connection->welcome != WELCOME_FULLY ? SURPLUS_S
                                                              : IDLE_S;
    MHD_set_connection_option(connection->mhd, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

static enum MHD_Result send_answer(const struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    if (connection->welcome != WELCOME_FULLY || atomic_load(&exchange->venue->door->is_leaving))
        exchange_add_header(exchange, MHD_HTTP_HEADER_CONNECTION, "close");
    if (!exchange->response)
        return MHD_NO;
    return MHD_queue_response(exchange->mhd, exchange->status, exchange->response);
}

static void refuse(struct exchange *exchange, const char *why)
{
    struct error err;
    error_record(&err, ERROR_UNAVAILABLE, "%s", why);
    exchange_fail(exchange, &err);
}

static enum MHD_Result on_headers(struct connection *connection, const char *method)
{
    struct exchange *exchange = connection->exchange;
    exchange->client = connection->client;
    atomic_fetch_add(&connection->site->counts->exchanges, 1);
    pace_rest(&connection->pace);
    if (connection->welcome == WELCOME_FULLY || routes_is_health(exchange->path))
        routes_admit(exchange, method);
    else
        refuse(exchange, TOO_MANY_CONNECTIONS);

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
    if (!exchange->status && connection->site->is_stopping)
        refuse(exchange, "the server is shutting down");
    if (!exchange->status)
        exchange->handle(exchange);
    if (!exchange->is_suspended)
        return send_answer(connection);
    if (connection->has_hung_up && exchange->abandon)
        exchange->abandon(exchange);
    return MHD_YES;
}

/* Called with the headers, with each piece of the body, at its end, and after a resumption. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *mhd, const char *path,
                                  const char *method, const char *http_version UNUSED,
                                  const char *piece, size_t *piece_size, void **state)
{
    struct site *site = context;
    struct connection *connection = connection_of(mhd);
    if (!*state) {
        *state = connection->exchange = exchange_new(&site->venue, mhd, path);
        return *state ? on_headers(connection, method) : MHD_NO;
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
    *piece_size = 0;
    return MHD_YES;
}

static void on_completed(void *context, struct MHD_Connection *mhd, void **state,
                         enum MHD_RequestTerminationCode how)
{
    struct site *site = context;
    struct connection *connection = connection_of(mhd);
    if (!*state)
        return;
    exchange_free(MOVE(connection->exchange));
    *state = NULL;
    atomic_fetch_sub(&site->counts->exchanges, 1);
    pace_rest(&connection->pace);
    if (how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        connection->idle_received_bytes = traffic_read(connection->fd).received_bytes;
}

/* The router decodes a path only after it has cut it into segments. */
static size_t keep_escapes(void *context UNUSED, struct MHD_Connection *mhd UNUSED, char *text)
{
    return strlen(text);
}

/* Connections. */

/* For where libmicrohttpd has no request to answer. */
static void send_refusal(int fd, const char *status_and_headers, const char *why,
                         enum error_code code)
{
    char body[200], reply[400];
    int body_size = snprintf(body, sizeof body, "{\"error\":\"%s\",\"code\":\"%s\"}", why,
                             error_code_name(code));
    int size = snprintf(reply, sizeof reply,
                        "HTTP/1.1 %s\r\nConnection: close\r\nContent-Type: application/json\r\n"
                        "Content-Length: %d\r\n\r\n%s",
                        status_and_headers, body_size, body);
    send(fd, reply, (size_t)size, MSG_NOSIGNAL);
}

static bool keeps_pace(struct connection *connection, uint64_t now_ns)
{
    uint64_t max_stall_ns = connection->site->venue.settings->max_stall_ns;
    const struct exchange *exchange = connection->exchange;
    struct traffic traffic = traffic_read(connection->fd);
    if (exchange ? exchange->is_suspended
                 : traffic.received_bytes == connection->idle_received_bytes) {
        pace_rest(&connection->pace);
        return true;
    }
    if (!exchange) /* headers get a fixed time, so their bytes count for nothing */
        return pace_check(&connection->pace, 0, now_ns, max_stall_ns / 2);
    return pace_check(&connection->pace, traffic.received_bytes + traffic.acknowledged_bytes,
                      now_ns, max_stall_ns);
}

static void on_pace_timer(uv_timer_t *timer)
{
    struct site *site = timer->data;
    uint64_t now_ns = clock_now_ns();
    LIST_FOR_EACH (connection, struct connection, link, &site->connections) {
        if (keeps_pace(connection, now_ns))
            continue;
        if (!connection->exchange || !connection->exchange->status)
            send_refusal(connection->fd, "408 Request Timeout", TOO_SLOW, ERROR_DEADLINE);
        shutdown(connection->fd, SHUT_RDWR); /* which libmicrohttpd takes for a hang-up */
    }
    if (list_is_empty(&site->connections))
        uv_timer_stop(timer);
}

static atomic_size_t *count_of(const struct connection *connection)
{
    struct site_counts *counts = connection->site->counts;
    return connection->welcome == WELCOME_FULLY ? &counts->door->connections
                                                : &counts->surplus_connections;
}

static void connection_free(struct connection *connection)
{
    atomic_fetch_sub(count_of(connection), 1);
    mem_free(connection);
}

static void on_connection(void *context, struct MHD_Connection *mhd, void **state,
                          enum MHD_ConnectionNotificationCode event)
{
    struct site *site = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        struct connection *connection = *state = MOVE(site->arriving);
        connection->mhd = mhd;
        list_append(&site->connections, &connection->link);
        uint64_t period_ms = pace_period_ms(site->venue.settings->max_stall_ns);
        if (!uv_is_active((uv_handle_t *)&site->pace_timer))
            uv_timer_start(&site->pace_timer, on_pace_timer, period_ms, period_ms);
        struct epoll_event watch = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = connection};
        epoll_ctl(site->hang_ups_fd, EPOLL_CTL_ADD, connection->fd, &watch);
        if (connection->welcome != WELCOME_FULLY)
            set_timeout(connection);
        return;
    }
    struct connection *connection = *state;
    list_remove(&connection->link);
    epoll_ctl(site->hang_ups_fd, EPOLL_CTL_DEL, connection->fd, NULL);
    /* libmicrohttpd closes its descriptor after this call. */
    int fd = connection->must_linger ? fcntl(connection->fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (fd >= 0)
        lingerers_add(&site->lingerers, fd);
    connection_free(connection);
}

static void on_hang_ups(uv_poll_t *poll, int status UNUSED, int events UNUSED)
{
    struct site *site = poll->data;
    struct epoll_event found[64];
    int count = epoll_wait(site->hang_ups_fd, found, COUNT_OF(found), 0);
    for (int i = 0; i < count; i++) {
        struct connection *connection = found[i].data.ptr;
        connection->has_hung_up = true;
        /* libmicrohttpd misses a hang-up that comes together with part of a body. */
        set_timeout(connection);
        struct exchange *exchange = connection->exchange;
        if (exchange && (exchange->is_suspended || exchange->status) && exchange->abandon)
            exchange->abandon(exchange);
    }
    site->venue.has_work = true;
}

static void turn_away(struct site *site, int fd)
{
    send_refusal(fd, "503 Service Unavailable\r\nRetry-After: 1", TOO_MANY_CONNECTIONS,
                 ERROR_UNAVAILABLE);
    lingerers_add(&site->lingerers, fd);
}

static void on_arrival(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, arrival);
    struct site *site = connection->site;
    site->arriving = connection;
    if (connection->welcome == WELCOME_NOT) {
        turn_away(site, connection->fd);
    } else {
        /* We never ask it for the address. It closes the descriptor if it fails. */
        struct sockaddr_in nowhere = {.sin_family = AF_INET};
        MHD_add_connection(site->mhd, connection->fd, (struct sockaddr *)&nowhere, sizeof nowhere);
        site->venue.has_work = true;
    }
    if (site->arriving)
        connection_free(MOVE(site->arriving));
}

void site_add(struct site *site, int fd, uint64_t client, enum welcome welcome)
{
    struct connection *connection = mem_new(1, sizeof *connection);
    if (!connection) {
        close(fd);
        return;
    }
    *connection = (struct connection){.site = site, .fd = fd, .client = client, .welcome = welcome};
    atomic_fetch_add(count_of(connection), 1);
    loop_post(site->venue.loop, &connection->arrival, on_arrival);
}

/* Driving libmicrohttpd. */

static void on_closed(uv_handle_t *handle)
{
    struct site *site = handle->data;
    if (--site->open_handles == 0)
        uv_sem_post(&site->stopped);
}

static void close_if_own(uv_handle_t *handle, void *site)
{
    if (handle->data == site)
        uv_close(handle, on_closed);
}

static void close_all(struct site *site)
{
    uv_walk(loop_uv(site->venue.loop), close_if_own, site);
    if (site->mhd)
        MHD_stop_daemon(site->mhd);
    lingerers_close(&site->lingerers);
}

static void on_mhd_readable(uv_poll_t *poll, int status UNUSED, int events UNUSED)
{
    ((struct site *)poll->data)->venue.has_work = true;
}

static void on_hurry(uv_idle_t *hurry)
{
    ((struct site *)hurry->data)->venue.has_work = true;
}

static void on_timer(uv_timer_t *timer)
{
    uv_idle_start(&((struct site *)timer->data)->hurry, on_hurry);
}

static void on_check(uv_check_t *check)
{
    struct site *site = check->data;
    if (!site->venue.has_work)
        return;
    site->venue.has_work = false;
    MHD_run(site->mhd);
    /* Stopping it with a suspended connection would abort. */
    if (site->is_stopping && site->venue.suspended == 0 && site->venue.background == 0) {
        close_all(site);
        return;
    }

    MHD_UNSIGNED_LONG_LONG wait_ms;
    bool has_timeout = MHD_get_timeout(site->mhd, &wait_ms) == MHD_YES;
    uv_idle_stop(&site->hurry);
    /* Its descriptor may never signal this work, such as a resumption from within the run. */
    if (site->venue.has_work || (has_timeout && wait_ms == 0))
        uv_idle_start(&site->hurry, on_hurry);
    else if (!has_timeout)
        uv_timer_stop(&site->timer);
    else
        uv_timer_start(&site->timer, on_timer, wait_ms, 0);
}

static void own_handle(struct site *site, void *handle)
{
    ((uv_handle_t *)handle)->data = site;
    site->open_handles++;
}

static bool watch(struct site *site, uv_poll_t *poll, int fd, uv_poll_cb on_readable)
{
    if (uv_poll_init(loop_uv(site->venue.loop), poll, fd) != 0)
        return false;
    own_handle(site, poll);
    return uv_poll_start(poll, UV_READABLE, on_readable) == 0;
}

static void start(void *context)
{
    struct site *site = context;
    uv_loop_t *uv = loop_uv(site->venue.loop);
    lingerers_init(&site->lingerers, uv);
    uv_check_init(uv, &site->check);
    uv_idle_init(uv, &site->hurry);
    uv_timer_init(uv, &site->timer);
    uv_timer_init(uv, &site->pace_timer);
    own_handle(site, &site->check);
    own_handle(site, &site->pace_timer);
    own_handle(site, &site->hurry);
    own_handle(site, &site->timer);

    /* clang-format off */
    site->mhd = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL,
        on_request, site,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, site,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, site,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY_BYTES,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_S,
        MHD_OPTION_END);
    /* clang-format on */
    if (site->mhd && watch(site, &site->hang_ups_poll, site->hang_ups_fd, on_hang_ups) &&
        watch(site, &site->mhd_poll,
              MHD_get_daemon_info(site->mhd, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
              on_mhd_readable)) {
        uv_check_start(&site->check, on_check);
    } else {
        site->is_stopping = true;
        close_all(site);
    }
}

static void stop(void *context)
{
    struct site *site = context;
    site->is_stopping = site->venue.has_work = true;
}

struct site *site_new(const struct venue *venue, struct site_counts *counts, struct error *err)
{
    struct site *site = mem_new(1, sizeof *site);
    if (!site) {
        error_no_memory(err);
        return NULL;
    }
    site->venue = *venue;
    site->counts = counts;
    list_init(&site->connections);
    site->hang_ups_fd = epoll_create1(EPOLL_CLOEXEC);
    uv_sem_init(&site->stopped, 0);
    loop_call(venue->loop, start, site);
    if (!site->is_stopping)
        return site;
    site_free(site);
    error_record(err, ERROR_IO, "cannot start libmicrohttpd, for lack of descriptors or memory");
    return NULL;
}

void site_free(struct site *site)
{
    if (!site)
        return;
    loop_call(site->venue.loop, stop, site);
    uv_sem_wait(&site->stopped);
    uv_sem_destroy(&site->stopped);
    if (site->hang_ups_fd >= 0)
        close(site->hang_ups_fd);
    mem_free(site);
}
