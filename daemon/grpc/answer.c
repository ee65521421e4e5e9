#include "daemon/grpc/answer.h"

#include <string.h>

#include "daemon/grpc/job.h"

enum { FRAME_HEAD_BYTES = 9 };
/* Other streams wait behind a frame, and with TLS it is copied. */
enum { MAX_FRAME_BYTES = 256 << 10, MAX_COPIED_FRAME_BYTES = (64 << 10) - FRAME_HEAD_BYTES };

struct fields {
    nghttp2_nv items[8];
    size_t count;
};

static void add(struct fields *fields, const char *name, const char *value, uint8_t flags)
{
    fields->items[fields->count++] =
        (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), flags};
}

static void add_headers(struct fields *fields, const struct rpc *rpc, const char *http_status)
{
    add(fields, ":status", http_status, 0);
    add(fields, "content-type", "application/grpc", 0);
    add(fields, "grpc-accept-encoding", "identity,deflate,gzip", 0);
    add(fields, "x-request-id", rpc->id.text, NGHTTP2_NV_FLAG_NO_INDEX);
}

/* The first job, if its reply may go. */
static struct job *job_to_send(const struct rpc *rpc)
{
    struct job *job = jobs_first(rpc);
    return job && job->state == JOB_DONE && job->status == GRPC_OK && !rpc->is_concluded ? job
                                                                                         : NULL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): nghttp2 gives the type */
static ssize_t measure_frame(nghttp2_session *http2 UNUSED, int32_t stream_id UNUSED,
                             uint8_t *room UNUSED, size_t most_bytes, uint32_t *flags,
                             nghttp2_data_source *source, void *context UNUSED)
{
    const struct job *job = job_to_send(source->ptr);
    if (!job)
        return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    return (ssize_t)MIN(most_bytes, scroll_size(&job->reply) - job->cursor.passed_bytes);
}

/* nghttp2 keeps a buffer as large as the largest limit, so that follows what there is to send. */
ssize_t answer_frame_limit(nghttp2_session *http2, uint8_t type UNUSED, int32_t stream_id,
                           int32_t connection_window UNUSED, int32_t stream_window UNUSED,
                           uint32_t most_bytes UNUSED, void *context UNUSED)
{
    const struct rpc *rpc = nghttp2_session_get_stream_user_data(http2, stream_id);
    const struct job *job = job_to_send(rpc);
    size_t limit = rpc->peer->copies_output ? MAX_COPIED_FRAME_BYTES : MAX_FRAME_BYTES;
    return job ? (ssize_t)MIN(limit, scroll_size(&job->reply)) : 1;
}

/* It never blocks, so nothing can befall the job between measure_frame and this. */
int answer_send_frame(nghttp2_session *http2 UNUSED, nghttp2_frame *frame UNUSED,
                      const uint8_t *frame_head, size_t size, nghttp2_data_source *source,
                      void *context UNUSED)
{
    struct rpc *rpc = source->ptr;
    struct grpc_peer *peer = rpc->peer;
    struct job *job = job_to_send(rpc);
    buffer_append(&peer->output.own, frame_head, FRAME_HEAD_BYTES);
    rpc->sent_bytes += size;
    while (size) {
        struct iovec run = scroll_next(&job->reply, &job->cursor, size);
        if (peer->copies_output)
            buffer_append(&peer->output.own, run.iov_base, run.iov_len);
        else
            scroll_lend(&peer->output, run.iov_base, run.iov_len);
        size -= run.iov_len;
    }
    job->needed_until = peer->flushed_bytes + scroll_size(&peer->output);
    if (job->cursor.passed_bytes == scroll_size(&job->reply)) {
        pace_rest(&rpc->reading);
        job_give_up(job);
        rpc_touch(rpc);
    }
    return grpc_peer_output_is_full(peer) ? NGHTTP2_ERR_PAUSE : 0;
}

void answer_offer(struct rpc *rpc)
{
    struct grpc_peer *peer = rpc->peer;
    if (rpc->has_sent_headers) {
        grpc_peer_heed(peer, nghttp2_session_resume_data(peer->http2, rpc->stream_id));
        return;
    }
    rpc->has_sent_headers = true;
    struct fields fields = {0};
    add_headers(&fields, rpc, "200");
    nghttp2_data_provider replies = {.source.ptr = rpc, .read_callback = measure_frame};
    grpc_peer_heed(peer, nghttp2_submit_response(peer->http2, rpc->stream_id, fields.items,
                                                 fields.count, &replies));
}

void answer_conclude(struct rpc *rpc, enum grpc_status status, const char *message)
{
    rpc->is_concluded = true;
    rpc->status = (int)status;
    rpc_touch(rpc);

    struct fields fields = {0};
    char http_status[16], number[16];
    struct grpc_text text;
    if (!rpc->has_sent_headers) {
        snprintf(http_status, sizeof http_status, "%u", rpc->http_status);
        add_headers(&fields, rpc, http_status);
    }
    snprintf(number, sizeof number, "%d", status);
    add(&fields, "grpc-status", number, 0);
    if (message) {
        grpc_text_escape(&text, message);
        add(&fields, "grpc-message", text.text, NGHTTP2_NV_FLAG_NO_INDEX);
    }
    grpc_peer_heed(rpc->peer,
                   nghttp2_submit_headers(rpc->peer->http2, NGHTTP2_FLAG_END_STREAM, rpc->stream_id,
                                          NULL, fields.items, fields.count, NULL));
}
