#include "daemon/http/content_coding.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/http/inference.h"
#include "daemon/http/traffic.h"
#include "daemon/net/listener.h"

enum { LOOP_DEFLATE_BYTES = 8 << 10 }; /* some 100 microseconds */
enum { PACKET_BYTES = 1 << 10 };       /* with its headers, less goes in one packet anyway */
/* Within a data centre a round trip takes less, and the links are faster than zlib. */
enum { DISTANT_ROUND_TRIP_US = 3000 };

/* Text takes up to 65 ms a MiB to parse, so a small body must not make too much of it. */
enum { FREE_TEXT_BYTES = 16 << 20, MAX_TEXT_GROWTH = 64 };

static bool inflate_within_limits(const struct exchange *exchange, struct coded *plain,
                                  struct error *err)
{
    const struct body *body = &exchange->body;
    const char *head_size = exchange_header(exchange, HEAD_SIZE_HEADER);
    size_t most_text = MAX(FREE_TEXT_BYTES, MAX_TEXT_GROWTH * body->size);
    bool is_text_bound =
        most_text < body->limit && (!head_size || strtoull(head_size, NULL, 10) > most_text);
    return coded_inflate(plain, body->coding, body->data, body->size,
                         is_text_bound ? most_text : body->limit,
                         is_text_bound ? "the rule for compressed JSON (send it plain, or binary)"
                                       : body->limit_name,
                         err);
}

static void inflate_body(struct exchange *exchange)
{
    struct body *body = &exchange->body;
    struct budget *budget = service_budget(exchange->venue->service);
    SCOPED(coded) plain = {.budget = budget, .padding = body->padding};
    struct error err;
    bool is_cancellable = exchange->abandon != NULL; /* a load, for one, outlasts its client */
    if ((is_cancellable && !exchange_check_wanted(exchange, &err)) ||
        !inflate_within_limits(exchange, &plain, &err)) {
        error_prefix(&err, "the request's body");
        if (exchange->model)
            error_prefix(&err, "model '%s'", exchange->model);
        exchange_fail(exchange, &err);
        return;
    }
    struct body inflated = *body;
    body_clear(body, budget);
    inflated.coding = CODING_IDENTITY;
    inflated.memory = plain.memory;
    inflated.data = plain.data;
    inflated.size = plain.size;
    inflated.capacity = plain.capacity;
    *body = inflated;
    plain = (struct coded){0};
}

/* Even a few kilobytes may inflate to megabytes, so none of this is for the loop. */
void content_coding_inflate(struct exchange *exchange)
{
    exchange->is_coding = true;
    exchange_offload(exchange, inflate_body);
}

/* Most libraries send a list unbidden, but these two a lone gzip. */
static bool always_asks_for_gzip(const struct exchange *exchange)
{
    static const char *const libraries[] = {"Go-http-client/", "okhttp/"};
    const char *agent = exchange_header(exchange, MHD_HTTP_HEADER_USER_AGENT);
    for (size_t i = 0; agent && i < COUNT_OF(libraries); i++)
        if (strncmp(agent, libraries[i], strlen(libraries[i])) == 0)
            return true;
    return false;
}

static bool is_deliberate(const struct exchange *exchange, struct acceptance acceptance)
{
    return acceptance.refuses_identity ||
           (acceptance.n_codings == 1 &&
            !(acceptance.best == CODING_GZIP && always_asks_for_gzip(exchange)));
}

static bool is_distant(const struct exchange *exchange)
{
    int fd = MHD_get_connection_info(exchange->mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    return socket_is_exposed(fd) && traffic_read(fd).least_round_trip_us >= DISTANT_ROUND_TRIP_US;
}

void content_coding_negotiate(struct exchange *exchange)
{
    struct acceptance acceptance =
        coding_read_acceptance(exchange_header(exchange, MHD_HTTP_HEADER_ACCEPT_ENCODING));
    if (acceptance.best == CODING_IDENTITY ||
        !(is_deliberate(exchange, acceptance) || is_distant(exchange)))
        return;
    exchange->packing.coding = acceptance.best;
    exchange->packing.least_bytes = acceptance.refuses_identity ? 0 : PACKET_BYTES;
}

static enum MHD_Result copy_header(void *exchange, enum MHD_ValueKind kind UNUSED, const char *name,
                                   const char *value)
{
    exchange_add_header(exchange, name, value);
    return MHD_YES;
}

static void deflate_answer(struct exchange *exchange)
{
    struct packing *packing = &exchange->packing;
    AUTO_FREE struct iovec *pieces = MOVE(packing->pieces);
    struct coded *packed = &packing->packed;
    packed->budget = service_budget(exchange->venue->service);
    struct error ignored;
    if (!coded_deflate(packed, packing->coding, pieces, packing->n_pieces, &ignored))
        return;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(packed->size, packed->data, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return;
    struct MHD_Response *plain = exchange->response;
    exchange->response = response;
    MHD_get_response_headers(plain, copy_header, exchange);
    MHD_destroy_response(plain);
    exchange_add_header(exchange, MHD_HTTP_HEADER_CONTENT_ENCODING, coding_name(packing->coding));
}

void content_coding_deflate(struct exchange *exchange)
{
    const struct packing *packing = &exchange->packing;
    if (!packing->pieces || !exchange->response)
        return;
    exchange->is_coding = packing->size_bytes > LOOP_DEFLATE_BYTES;
    if (exchange->is_coding)
        exchange_offload(exchange, deflate_answer);
    else
        deflate_answer(exchange);
}
