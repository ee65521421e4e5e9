#include "daemon/http/connection.h"

#include "base/clock.h"
#include "daemon/http/content_coding.h"
#include "daemon/http/routes.h"
#include "daemon/http/traffic.h"
#include "daemon/util/refusals.h"

/* A refused body up to this size is read and dropped, which keeps the connection. */
enum { SKIPPED_BODY_BYTES = 1 << 20 };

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
    else if (!access_has_https(connection->venue->door->access))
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
    atomic_fetch_add(&connection->counts->exchanges, 1);
    door_count_request(connection->counts->door, TRANSPORT_HTTP);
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
    if (!exchange->status && connection->venue->is_stopping)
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
void *connection_on_first_line(void *context UNUSED, const char *target UNUSED,
                               struct MHD_Connection *mhd UNUSED)
{
    return NULL;
}

/* Called with the headers, with each piece of the body, at its end, and after a resumption. */
enum MHD_Result connection_on_request(void *context UNUSED, struct MHD_Connection *mhd,
                                      const char *path, const char *method,
                                      const char *http_version UNUSED, const char *piece,
                                      size_t *piece_size, void **state)
{
    struct connection *connection = connection_of(mhd);
    if (!*state) {
        connection->method = method;
        connection->path = path;
        *state = connection->exchange = exchange_new(connection->venue, mhd, path);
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

void connection_report(const struct connection *connection, const struct error *err)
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
    connection_report(connection, &err);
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

void connection_on_completed(void *context UNUSED, struct MHD_Connection *mhd, void **state,
                             enum MHD_RequestTerminationCode how)
{
    struct connection *connection = connection_of(mhd);
    if (!*state) {
        note_own_refusal(connection);
        return;
    }
    if (log_shows(LEVEL_DEBUG))
        log_exchange(connection, how == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    exchange_free(MOVE(connection->exchange));
    *state = NULL;
    atomic_fetch_sub(&connection->counts->exchanges, 1);
    pace_rest(&connection->pace);
    if (how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        connection->idle_received_bytes = traffic_read(connection->fd).received_bytes;
}

void connection_send_refusal(const struct connection *connection, const struct error *why)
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
