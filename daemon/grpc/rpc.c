#include "daemon/grpc/rpc.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/grpc/answer.h"
#include "daemon/grpc/job.h"
#include "daemon/util/refusals.h"

enum { SMALL_MESSAGE_BYTES = 64 << 10, PROBE_BYTES = 1 << 10 };
/* A few probes go uncharged: a server whose memory is all in use is still alive. */
enum { FREE_PROBES = 4 };
/* Beyond these, a stream's further messages wait in its window. */
enum { MAX_JOBS_OF_CALL = 256, MAX_JOBS_OF_PEER = 1024 };
static const uint64_t POLL_NS = 200 * NS_PER_MS;

void rpc_touch(struct rpc *rpc)
{
    if (list_is_empty(&rpc->touch))
        list_append(&rpc->peer->touched_calls, &rpc->touch);
    grpc_peer_touch(rpc->peer);
}

static struct log_fields log_fields_of(const struct rpc *rpc)
{
    return (struct log_fields){.request_id = rpc->id.text, .client = rpc->peer->name.text};
}

/* Ending. */

void rpc_fail(struct rpc *rpc, const struct error *err)
{
    if (rpc->is_concluded)
        return;
    struct log_fields fields = log_fields_of(rpc);
    refusals_report(err, &fields);
    answer_conclude(rpc, grpc_status_of(err->code), err->message);
}

void rpc_close(struct rpc *rpc)
{
    rpc->is_closed = rpc->is_concluded = true;
    rpc_touch(rpc);
}

static void drop_backlog(struct rpc *rpc)
{
    rpc->peer->backlog_bytes -= rpc->backlog.size - rpc->backlog_taken_bytes;
    budget_refund(grpc_peer_budget(rpc->peer), rpc->backlog.size);
    buffer_clear(&rpc->backlog);
    rpc->backlog_taken_bytes = 0;
}

static void log_call(const struct rpc *rpc)
{
    struct log_fields fields = log_fields_of(rpc);
    char outcome[24] = "cut short";
    if (rpc->status >= 0)
        snprintf(outcome, sizeof outcome, "status %d", rpc->status);
    log_limited(NULL, LEVEL_DEBUG, &fields, "gRPC %s %s in %.3f ms",
                rpc->method ? rpc->method->path : "call", outcome,
                (double)(clock_now_ns() - rpc->begun_ns) / NS_PER_MS);
}

static void wind_down(struct rpc *rpc)
{
    grpc_intake_clear(&rpc->intake);
    drop_backlog(rpc);
    /* From the last, so that none starts on a worker that its forerunner has just given up. */
    while (!list_is_empty(&rpc->jobs))
        job_give_up(CONTAINER_OF(rpc->jobs.prev, struct job, link));
    if (!rpc->is_closed || rpc->n_jobs)
        return;
    if (log_shows(LEVEL_DEBUG))
        log_call(rpc);
    list_remove(&rpc->link);
    list_remove(&rpc->touch);
    rpc->peer->n_calls--;
    mem_free(rpc);
}

/* The way in. */

/* As over HTTP, a stop spares a request that has begun: a unary one with its headers, and one of a
 * stream with its first byte. */
static void note_beginning(struct rpc *rpc)
{
    struct error ignored;
    rpc->is_accepted = repository_check_open(rpc->peer->hall->door->repository, &ignored);
}

static bool admit(struct rpc *rpc, struct heading *heading, struct error *err)
{
    const struct grpc_peer *peer = rpc->peer;
    const struct door *door = peer->hall->door;
    if (!heading_check(heading, &rpc->http_status, err))
        return false;
    enum right needed = rpc->method ? rpc->method->right : RIGHT_USE;
    if (peer->is_surplus && needed != RIGHT_NONE)
        return error_set(err, ERROR_UNAVAILABLE, TOO_MANY_CONNECTIONS);
    if (!access_check(door->access, &rpc->pass, needed, err)) {
        if (!rpc->pass.has_key)
            error_record(
                err, err->code,
                "this server needs an API key: send the metadata authorization: Bearer KEY");
        return false;
    }
    if (!rpc->method)
        return error_set(err, ERROR_UNSUPPORTED, "the method %s is not supported", heading->path);

    bool has_tensors = !rpc->method->request, is_probe = needed == RIGHT_NONE;
    size_t small_bytes = is_probe ? PROBE_BYTES : SMALL_MESSAGE_BYTES;
    rpc->intake = (struct grpc_intake){
        .max_bytes = has_tensors ? door->settings->max_body_bytes : small_bytes,
        .setting = has_tensors ? "--max-body-size" : "this method's limit",
        .budget = is_probe && peer->n_calls <= FREE_PROBES ? NULL : grpc_peer_budget(peer),
    };
    return true;
}

struct rpc *rpc_new(struct grpc_peer *peer, int32_t stream_id, struct heading *heading)
{
    struct rpc *rpc = mem_new(1, sizeof *rpc);
    if (!rpc)
        return NULL;
    uint64_t now_ns = peer->active_ns = clock_now_ns();
    *rpc = (struct rpc){
        .peer = peer,
        .stream_id = stream_id,
        .method = methods_find(heading->path),
        .pass = heading->pass,
        .coding = heading->coding,
        .wants_stream_errors = heading->wants_stream_errors,
        .id = heading->id,
        .begun_ns = now_ns,
        .deadline_ns = now_ns + MIN(heading->timeout_ns, UINT64_MAX - now_ns),
        .http_status = 200,
        .status = -1,
    };
    request_id_make(&rpc->id, &grpc_hall_of(peer->hall)->last_request_id);
    list_init(&rpc->jobs);
    list_init(&rpc->touch);
    list_append(&peer->calls, &rpc->link);
    peer->n_calls++;
    grpc_peer_set_busy(peer, true);
    door_count_request(peer->hall->door, TRANSPORT_GRPC);
    grpc_hall_set_alarm(rpc->peer->hall, rpc->deadline_ns);

    note_beginning(rpc);
    struct error err;
    if (!admit(rpc, heading, &err))
        rpc_fail(rpc, &err);
    return rpc;
}

static bool may_take_more(const struct rpc *rpc)
{
    const struct grpc_peer *peer = rpc->peer;
    if (!rpc->method->takes_many || rpc->n_jobs == 0 || grpc_intake_is_in_mid_message(&rpc->intake))
        return true;
    /* Half, so that one stream that nobody reads does not hold up the others. */
    return rpc->n_jobs < MAX_JOBS_OF_CALL && peer->n_jobs < MAX_JOBS_OF_PEER &&
           rpc->held_bytes < grpc_peer_share(peer) / 2;
}

static bool take_one(struct rpc *rpc, const char *bytes, size_t size, size_t *taken,
                     struct error *err)
{
    if (rpc->has_message && !rpc->method->takes_many)
        return error_set(err, ERROR_INVALID, "this method takes one message, but another followed");
    if (rpc->method->takes_many && !grpc_intake_is_in_mid_message(&rpc->intake))
        note_beginning(rpc);
    if (!grpc_intake_feed(&rpc->intake, bytes, size, taken, err))
        return false;
    SCOPED(grpc_message) message = {0};
    if (!grpc_intake_take(&rpc->intake, &message))
        return true;
    if (rpc->has_message)
        door_count_request(rpc->peer->hall->door, TRANSPORT_GRPC);
    rpc->has_message = true;
    pace_rest(&rpc->sending);
    struct job *job = job_new(rpc, &message, err);
    if (job && rpc->method->takes_many)
        job_enqueue(job);
    return job != NULL;
}

/* Returns how many bytes it took, and opens the stream's window by as much. */
static size_t take(struct rpc *rpc, const char *bytes, size_t size)
{
    size_t total = 0;
    struct error err;
    for (size_t taken; total < size && may_take_more(rpc); total += taken) {
        if (!take_one(rpc, bytes + total, size - total, &taken, &err)) {
            rpc_fail(rpc, &err);
            return total;
        }
    }
    grpc_peer_heed(rpc->peer,
                   nghttp2_session_consume_stream(rpc->peer->http2, rpc->stream_id, total));
    return total;
}

static bool put_aside(struct rpc *rpc, const char *bytes, size_t size, struct error *err)
{
    struct budget *budget = grpc_peer_budget(rpc->peer);
    if (!budget_charge(budget, size, err)) {
        error_prefix(err, "the stream's waiting messages");
        return false;
    }
    buffer_append(&rpc->backlog, bytes, size);
    if (rpc->backlog.failed) {
        budget_refund(budget, size);
        return error_no_memory(err);
    }
    rpc->peer->backlog_bytes += size;
    return true;
}

void rpc_receive(struct rpc *rpc, const char *bytes, size_t size)
{
    if (rpc->is_concluded)
        return;
    rpc->received_bytes += size;
    size_t taken = rpc->backlog.size ? 0 : take(rpc, bytes, size);
    struct error err;
    if (taken < size && !rpc->is_concluded && !put_aside(rpc, bytes + taken, size - taken, &err))
        rpc_fail(rpc, &err);
}

static void take_backlog(struct rpc *rpc)
{
    struct buffer *backlog = &rpc->backlog;
    size_t left = backlog->size - rpc->backlog_taken_bytes;
    size_t taken = take(rpc, backlog->data + rpc->backlog_taken_bytes, left);
    rpc->backlog_taken_bytes += taken;
    rpc->peer->backlog_bytes -= taken;
    left -= taken;
    if (left == 0) {
        drop_backlog(rpc);
    } else if (rpc->backlog_taken_bytes > left) {
        memmove(backlog->data, backlog->data + rpc->backlog_taken_bytes, left);
        budget_refund(grpc_peer_budget(rpc->peer), rpc->backlog_taken_bytes);
        backlog->size = left;
        rpc->backlog_taken_bytes = 0;
    }
}

void rpc_end_input(struct rpc *rpc)
{
    rpc->has_all_input = true;
    rpc_touch(rpc);
    if (!rpc->is_concluded && !rpc->method->takes_many && rpc->has_message)
        job_enqueue(jobs_first(rpc));
}

static bool check_last_message(const struct rpc *rpc, struct error *err)
{
    if (grpc_intake_is_in_mid_message(&rpc->intake))
        return error_set(err, ERROR_INVALID, "the call ended in the middle of a message");
    return rpc->has_message || rpc->method->takes_many ||
           error_set(err, ERROR_INVALID, "the call ended without a message");
}

/* The way out. */

static void move_on(struct rpc *rpc)
{
    struct job *job = jobs_first(rpc);
    struct error err;
    if (job && job->state == JOB_DONE) {
        if (job->status == GRPC_OK)
            answer_offer(rpc);
        else
            answer_conclude(rpc, job->status, job->error.message);
    } else if (!job && rpc->poll) {
        grpc_hall_set_alarm(rpc->peer->hall, clock_now_ns() + POLL_NS);
    } else if (!job && rpc->has_all_input && !rpc->backlog.size) {
        if (check_last_message(rpc, &err))
            answer_conclude(rpc, GRPC_OK, NULL);
        else
            rpc_fail(rpc, &err);
    }
}

void rpc_advance(struct rpc *rpc)
{
    if (!rpc->is_concluded && rpc->backlog.size)
        take_backlog(rpc);
    if (!rpc->is_concluded)
        move_on(rpc);
    if (rpc->is_concluded)
        wind_down(rpc);
}

/* Time. */

bool rpc_is_under_way(const struct rpc *rpc)
{
    return !rpc->is_concluded && !rpc->poll &&
           (!rpc->method->takes_many || grpc_intake_is_in_mid_message(&rpc->intake));
}

static bool check_pace(struct pace *pace, bool is_awaited, uint64_t bytes, uint64_t now_ns,
                       const struct settings *settings, struct error *err)
{
    if (!is_awaited)
        pace_rest(pace);
    return !is_awaited || pace_check(pace, bytes, now_ns, settings, err);
}

static bool keeps_time(struct rpc *rpc, uint64_t now_ns, struct error *err)
{
    if (now_ns >= rpc->deadline_ns)
        return error_set(err, ERROR_DEADLINE, "the call's deadline has passed");
    const struct grpc_peer *peer = rpc->peer;
    const struct settings *settings = peer->hall->door->settings;
    const struct job *job = jobs_first(rpc);
    bool is_held_back = peer->owed_bytes > 0;
    bool must_send = rpc_is_under_way(rpc) && !rpc->has_all_input && !is_held_back;
    bool must_read = job && job->state == JOB_DONE;
    return check_pace(&rpc->sending, must_send, rpc->received_bytes, now_ns, settings, err) &&
           check_pace(&rpc->reading, must_read, rpc->sent_bytes, now_ns, settings, err);
}

void rpc_check_time(struct rpc *rpc, uint64_t now_ns)
{
    struct error err;
    if (rpc->is_concluded)
        return;
    if (!keeps_time(rpc, now_ns, &err)) {
        rpc_fail(rpc, &err);
        return;
    }
    grpc_hall_set_alarm(rpc->peer->hall, rpc->deadline_ns);
    if (rpc->poll && !jobs_first(rpc)) {
        rpc->poll(rpc);
        grpc_hall_set_alarm(rpc->peer->hall, now_ns + POLL_NS);
    }
}
