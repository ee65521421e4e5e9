#include "daemon/grpc/session.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/grpc/answer.h"
#include "daemon/grpc/job.h"
#include "daemon/util/refusals.h"

enum { MAX_STREAMS = 256 };
/* A call that the client has reset lasts until its work has stopped. */
enum { MAX_CALLS = 2 * MAX_STREAMS };
enum { MAX_QUEUED_FRAMES = 4 * MAX_STREAMS };
/* A whole image fits a frame and a window, so it needs no answer of ours on its way. */
enum { MAX_FRAME_BYTES = 4 << 20, WINDOWS_OF_SHARE = 4, STREAMS_OF_WINDOW = 4 };
/* Less is not worth a system call of its own. */
enum { LEAST_ROOM_BYTES = 32 << 10 };
static const uint64_t SURPLUS_NS = 5 * NS_PER_S;
static const uint8_t FAREWELL_PING[8] = "farewell";

static struct rpc *rpc_of(const struct session *session, int32_t stream_id)
{
    return nghttp2_session_get_stream_user_data(session->peer.http2, stream_id);
}

static void say_farewell(struct session *session)
{
    nghttp2_session *http2 = session->peer.http2;
    if (session->farewell != FAREWELL_SAID)
        grpc_peer_heed(&session->peer,
                       nghttp2_submit_goaway(http2, NGHTTP2_FLAG_NONE,
                                             nghttp2_session_get_last_proc_stream_id(http2),
                                             NGHTTP2_NO_ERROR, NULL, 0));
    session->farewell = FAREWELL_SAID;
}

/* nghttp2's callbacks. */

static int on_frame_begun(nghttp2_session *http2 UNUSED, const nghttp2_frame_hd *head,
                          void *context)
{
    struct session *session = context;
    bool is_plain_data = head->type == NGHTTP2_DATA && !(head->flags & NGHTTP2_FLAG_PADDED);
    session->frame_stream_id = head->stream_id;
    session->frame_left_bytes = is_plain_data ? head->length : 0;
    if (head->type != NGHTTP2_CONTINUATION)
        session->is_in_heading = head->type == NGHTTP2_HEADERS;
    return 0;
}

static int on_headers_begun(nghttp2_session *http2 UNUSED, const nghttp2_frame *frame UNUSED,
                            void *context)
{
    struct session *session = context;
    heading_init(&session->heading, session->peer.hall->door->settings->max_header_bytes);
    return 0;
}

static int on_header(nghttp2_session *http2 UNUSED, const nghttp2_frame *frame UNUSED,
                     const uint8_t *name, size_t name_length, const uint8_t *value,
                     size_t value_length, uint8_t flags UNUSED, void *context)
{
    struct session *session = context;
    heading_add(&session->heading, (const char *)name, (const char *)value,
                name_length + value_length);
    return 0;
}

static void open_call(struct session *session, int32_t stream_id)
{
    struct grpc_peer *peer = &session->peer;
    struct rpc *rpc =
        peer->n_calls < MAX_CALLS ? rpc_new(peer, stream_id, &session->heading) : NULL;
    grpc_peer_heed(peer, rpc ? nghttp2_session_set_stream_user_data(peer->http2, stream_id, rpc)
                             : nghttp2_submit_rst_stream(peer->http2, NGHTTP2_FLAG_NONE, stream_id,
                                                         NGHTTP2_REFUSED_STREAM));
    if (peer->is_surplus)
        say_farewell(session);
}

static int on_frame(nghttp2_session *http2 UNUSED, const nghttp2_frame *frame, void *context)
{
    struct session *session = context;
    const nghttp2_frame_hd *head = &frame->hd;
    if (head->type == NGHTTP2_HEADERS || !session->has_preface)
        pace_rest(&session->opening);
    session->has_preface = true;
    session->is_in_heading = false;
    if (head->type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        open_call(session, head->stream_id);

    if (head->type == NGHTTP2_HEADERS || head->type == NGHTTP2_DATA) {
        struct rpc *rpc = rpc_of(session, head->stream_id);
        if (rpc && head->flags & NGHTTP2_FLAG_END_STREAM)
            rpc_end_input(rpc);
    } else if (head->type == NGHTTP2_PING && head->flags & NGHTTP2_FLAG_ACK &&
               session->farewell == FAREWELL_ANNOUNCED) {
        say_farewell(session);
    }
    return 0;
}

static int on_data(nghttp2_session *http2 UNUSED, uint8_t flags UNUSED, int32_t stream_id,
                   const uint8_t *bytes, size_t size, void *context)
{
    struct session *session = context;
    session->frame_left_bytes -= MIN(size, session->frame_left_bytes);
    session->peer.owed_bytes += size;
    struct rpc *rpc = rpc_of(session, stream_id);
    if (rpc)
        rpc_receive(rpc, (const char *)bytes, size);
    return 0;
}

/* A client that has its status is told to send no more. */
static int on_frame_sent(nghttp2_session *http2, const nghttp2_frame *frame, void *context)
{
    struct session *session = context;
    const nghttp2_frame_hd *head = &frame->hd;
    if (head->type == NGHTTP2_HEADERS && head->flags & NGHTTP2_FLAG_END_STREAM &&
        nghttp2_session_get_stream_remote_close(http2, head->stream_id) == 0)
        grpc_peer_heed(
            &session->peer,
            nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, head->stream_id, NGHTTP2_NO_ERROR));
    return 0;
}

static int on_stream_closed(nghttp2_session *http2 UNUSED, int32_t stream_id,
                            uint32_t error_code UNUSED, void *context)
{
    struct rpc *rpc = rpc_of(context, stream_id);
    if (rpc)
        rpc_close(rpc);
    return 0;
}

/* Opening and closing. */

static void *resize(void *memory, size_t size, void *context UNUSED)
{
    return mem_resize(memory, size, 1);
}

static void *allocate(size_t size, void *context UNUSED)
{
    return mem_resize(NULL, size, 1);
}

static void *allocate_zeros(size_t count, size_t size, void *context UNUSED)
{
    return mem_new(count, size);
}

static void release(void *memory, void *context UNUSED)
{
    mem_free(memory);
}

static nghttp2_session *new_http2(struct session *session)
{
    nghttp2_mem allocator = {NULL, allocate, release, allocate_zeros, resize};
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *http2 = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_frame_begun);
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_headers_begun);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks,
                                                                       answer_frame_limit);
        nghttp2_session_callbacks_set_send_data_callback(callbacks, answer_send_frame);
        nghttp2_option_set_no_auto_window_update(options, true);
        nghttp2_option_set_no_closed_streams(options, true);
        if (nghttp2_session_server_new3(&http2, callbacks, session, options, &allocator) != 0)
            http2 = NULL;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return http2;
}

bool session_open(struct session *session)
{
    struct grpc_peer *peer = &session->peer;
    list_init(&peer->attention.link);
    list_init(&peer->calls);
    list_init(&peer->touched_calls);
    list_init(&peer->small_jobs);
    list_init(&peer->waiting_jobs);
    list_init(&peer->spent_jobs);
    peer->active_ns = clock_now_ns();
    peer->http2 = new_http2(session);

    size_t window = MAX(grpc_peer_share(peer) / WINDOWS_OF_SHARE,
                        (size_t)NGHTTP2_INITIAL_WINDOW_SIZE * STREAMS_OF_WINDOW);
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, (uint32_t)(window / STREAMS_OF_WINDOW)},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, MAX_FRAME_BYTES},
    };
    return peer->http2 &&
           nghttp2_submit_settings(peer->http2, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) ==
               0 &&
           nghttp2_session_set_local_window_size(peer->http2, NGHTTP2_FLAG_NONE, 0,
                                                 (int32_t)window) == 0;
}

void session_close(struct session *session)
{
    struct grpc_peer *peer = &session->peer;
    nghttp2_session_del(MOVE(peer->http2));
    scroll_clear(&peer->output);
    for (struct list *at = peer->calls.prev; at != &peer->calls; at = at->prev)
        rpc_close(CONTAINER_OF(at, struct rpc, link));
    grpc_peer_touch(peer);
}

bool session_has_ended(const struct session *session)
{
    return !session->peer.http2 && session->peer.n_calls == 0;
}

/* Input. */

struct iovec session_room(const struct session *session)
{
    const struct rpc *rpc = session->frame_left_bytes >= LEAST_ROOM_BYTES
                                ? rpc_of(session, session->frame_stream_id)
                                : NULL;
    struct iovec room = {0};
    /* The client may have closed the stream before, and then the frame goes uncounted. */
    if (rpc && !rpc->is_concluded && !rpc->has_all_input && !rpc->backlog.size)
        room.iov_base = grpc_intake_room(&rpc->intake, &room.iov_len);
    room.iov_len = room.iov_base ? MIN(room.iov_len, session->frame_left_bytes) : 0;
    return room;
}

bool session_receive(struct session *session, const char *bytes, size_t size)
{
    struct grpc_peer *peer = &session->peer;
    grpc_peer_touch(peer);
    ssize_t result = nghttp2_session_mem_recv(peer->http2, (const uint8_t *)bytes, size);
    if (result < 0)
        log_limited(NULL, LEVEL_DEBUG, &(struct log_fields){.client = peer->name.text},
                    "closing a gRPC connection: %s", nghttp2_strerror((int)result));
    return result >= 0;
}

bool session_wants_input(const struct session *session)
{
    return nghttp2_session_get_outbound_queue_size(session->peer.http2) < MAX_QUEUED_FRAMES;
}

/* Output. */

static void advance_calls(struct grpc_peer *peer)
{
    do {
        jobs_free_spent(peer);
        for (struct list *link; (link = list_pop(&peer->touched_calls));)
            rpc_advance(CONTAINER_OF(link, struct rpc, touch));
        jobs_free_spent(peer);
        jobs_start(peer);
    } while (!list_is_empty(&peer->touched_calls));
}

/* A connection that holds more than its share is sent no more than its window. Messages that are
 * still arriving do not count, as they could then wait for each other. */
static void open_window(struct grpc_peer *peer)
{
    if (peer->owed_bytes == peer->backlog_bytes || !list_is_empty(&peer->waiting_jobs))
        return;
    grpc_peer_heed(peer, nghttp2_session_consume_connection(peer->http2, peer->owed_bytes -
                                                                             peer->backlog_bytes));
    peer->owed_bytes = peer->backlog_bytes;
}

static void gather(struct grpc_peer *peer)
{
    while (!peer->must_close && !grpc_peer_output_is_full(peer)) {
        const uint8_t *bytes;
        ssize_t size = nghttp2_session_mem_send(peer->http2, &bytes);
        peer->must_close |= size < 0;
        if (size <= 0)
            break;
        buffer_append(&peer->output.own, bytes, (size_t)size);
    }
    peer->must_close |= scroll_has_failed(&peer->output);
}

static bool has_work(const struct grpc_peer *peer)
{
    if (peer->n_jobs)
        return true;
    LIST_FOR_EACH (rpc, struct rpc, link, &peer->calls)
        if (rpc_is_under_way(rpc))
            return true;
    return false;
}

bool session_advance(struct session *session)
{
    struct grpc_peer *peer = &session->peer;
    do {
        advance_calls(peer);
        if (peer->http2) {
            open_window(peer);
            gather(peer);
        }
    } while (!list_is_empty(&peer->touched_calls));
    list_remove(&peer->attention.link);
    grpc_peer_set_busy(peer, has_work(peer) || (peer->is_busy && scroll_size(&peer->output)));
    return !peer->must_close;
}

size_t session_output(const struct session *session, struct iovec *runs, size_t most)
{
    struct scroll_cursor cursor = session->written;
    size_t count = 0;
    while (count < most && cursor.passed_bytes < scroll_size(&session->peer.output))
        runs[count++] = scroll_next(&session->peer.output, &cursor, SIZE_MAX);
    return count;
}

void session_wrote(struct session *session, size_t size)
{
    struct grpc_peer *peer = &session->peer;
    while (size)
        size -= scroll_next(&peer->output, &session->written, size).iov_len;
    if (session->written.passed_bytes < scroll_size(&peer->output))
        return;
    peer->flushed_bytes += session->written.passed_bytes;
    session->written = (struct scroll_cursor){0};
    scroll_reset(&peer->output);
    pace_rest(&session->reading);
}

bool session_is_over(const struct session *session)
{
    const struct grpc_peer *peer = &session->peer;
    return scroll_size(&peer->output) == 0 && !nghttp2_session_want_read(peer->http2) &&
           !nghttp2_session_want_write(peer->http2);
}

/* Sending clients away. */

/* The last stream is named only after a round trip, so that no call on its way is refused. */
void session_send_away(struct session *session)
{
    struct grpc_peer *peer = &session->peer;
    if (session->farewell != FAREWELL_NONE)
        return;
    session->farewell = FAREWELL_ANNOUNCED;
    grpc_peer_heed(peer, nghttp2_submit_shutdown_notice(peer->http2));
    gather(peer); /* or the ping would overtake it */
    grpc_peer_heed(peer, nghttp2_submit_ping(peer->http2, NGHTTP2_FLAG_NONE, FAREWELL_PING));
    grpc_peer_touch(peer);
}

void session_dismiss(struct session *session, const struct error *why)
{
    LIST_FOR_EACH (rpc, struct rpc, link, &session->peer.calls)
        rpc_fail(rpc, why);
    say_farewell(session);
    grpc_peer_touch(&session->peer);
}

static bool keeps_pace(struct session *session, uint64_t now_ns, struct error *err)
{
    const struct grpc_peer *peer = &session->peer;
    const struct settings *settings = peer->hall->door->settings;
    if (peer->is_surplus && now_ns > peer->active_ns + SURPLUS_NS)
        return error_set(err, ERROR_UNAVAILABLE, TOO_MANY_CONNECTIONS);
    if (session->has_preface && !session->is_in_heading)
        pace_rest(&session->opening);
    else if (!pace_check_opening(&session->opening, now_ns, settings, err))
        return false;
    return !session->has_preface || scroll_size(&peer->output) == 0 ||
           pace_check(&session->reading, session->written.passed_bytes, now_ns, settings, err);
}

/* Clients do not open a stream again that has ended. A probe's watch, which needs no key, is no
 * reason to stay. */
static bool has_open_stream(const struct grpc_peer *peer)
{
    LIST_FOR_EACH (rpc, struct rpc, link, &peer->calls)
        if (!rpc->is_concluded && rpc->method->takes_many)
            return true;
    return false;
}

bool session_check_time(struct session *session, uint64_t now_ns)
{
    struct grpc_peer *peer = &session->peer;
    struct error err;
    if (!keeps_pace(session, now_ns, &err)) {
        refusals_report(&err, &(struct log_fields){.client = peer->name.text});
        say_farewell(session);
        return false;
    }
    LIST_FOR_EACH (rpc, struct rpc, link, &peer->calls)
        rpc_check_time(rpc, now_ns);
    if (now_ns <= peer->active_ns + peer->hall->door->settings->max_idle_ns || has_work(peer) ||
        has_open_stream(peer))
        return true;
    refusals_count(LIMIT_IDLE_TIME);
    error_record(&err, ERROR_UNAVAILABLE, "the connection was idle for --max-idle-time");
    session_dismiss(session, &err);
    return false;
}
