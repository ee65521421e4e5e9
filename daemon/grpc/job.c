#include "daemon/grpc/job.h"

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/util/refusals.h"
#include "protocol/grpc/infer.h"

/* Life. */

struct job *job_new(struct rpc *rpc, struct grpc_message *message, struct error *err)
{
    struct grpc_peer *peer = rpc->peer;
    struct budget *budget = rpc->intake.budget;
    if (!budget_charge(budget, sizeof(struct job), err))
        return NULL;
    struct job *job = mem_new(1, sizeof *job);
    if (!job) {
        budget_refund(budget, sizeof *job);
        error_no_memory(err);
        return NULL;
    }
    job->rpc = rpc;
    job->door = peer->hall->door;
    job->message = *message;
    *message = (struct grpc_message){0};
    job->memory.budget = budget;
    job->id = rpc->id;
    job->is_accepted = rpc->is_accepted;
    job->charged_bytes = sizeof *job;
    job->held_bytes = sizeof *job + job->message.size;
    buffer_append(&job->reply.own, (char[GRPC_PREFIX_BYTES]){0}, GRPC_PREFIX_BYTES);

    list_append(&rpc->jobs, &job->link);
    list_init(&job->turn);
    rpc->n_jobs++;
    rpc->held_bytes += job->held_bytes;
    peer->n_jobs++;
    grpc_peer_set_busy(peer, true);
    return job;
}

static void job_free(struct job *job)
{
    struct rpc *rpc = job->rpc;
    struct grpc_peer *peer = rpc->peer;
    if (job->release)
        job->release(job);
    grpc_message_clear(&job->message);
    proto_memory_clear(&job->memory);
    scroll_clear(&job->reply);
    budget_refund(rpc->intake.budget, job->charged_bytes);

    list_remove(&job->turn);
    rpc->n_jobs--;
    rpc->held_bytes -= job->held_bytes;
    peer->n_jobs--;
    if (job->state != JOB_NEW)
        peer->held_bytes -= job->held_bytes;
    mem_free(job);
    rpc_touch(rpc);
}

void job_give_up(struct job *job)
{
    list_remove(&job->link);
    job->is_given_up = true;
    if (job->state == JOB_NEW)
        job_free(job);
    else if (job->state == JOB_DONE)
        list_append(&job->rpc->peer->spent_jobs, &job->turn);
    else if (job->cancel)
        job->cancel(job);
}

void jobs_free_spent(struct grpc_peer *peer)
{
    if (!list_is_empty(&peer->spent_jobs))
        peer->active_ns = clock_now_ns();
    LIST_FOR_EACH (job, struct job, turn, &peer->spent_jobs)
        if (!peer->http2 || job->needed_until <= peer->flushed_bytes)
            job_free(job);
}

/* Threads. */

static void run_step(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    job->step(job);
}

void job_step_on_loop(struct job *job, void (*step)(struct job *job))
{
    job->step = step;
    loop_dispatch(job->rpc->peer->hall->loop, &job->task, run_step);
}

void job_step_on_codec(struct job *job, void (*step)(struct job *job))
{
    job->step = step;
    door_offload(job->door, job->rpc->peer->client, &job->task, run_step);
}

/* Starting. */

void job_weigh(struct job *job, size_t size_bytes)
{
    struct grpc_peer *peer = job->rpc->peer;
    size_bytes += job->charged_bytes + job->message.charged_bytes;
    job->rpc->held_bytes += size_bytes - job->held_bytes;
    peer->held_bytes += size_bytes - job->held_bytes;
    job->held_bytes = size_bytes;
    peer->n_unweighed -= job->is_unweighed;
    job->is_unweighed = false;
    rpc_touch(job->rpc);
}

bool job_inflate(struct job *job)
{
    struct grpc_message *message = &job->message;
    const struct rpc *rpc = job->rpc;
    if (!message->is_compressed)
        return true;
    if (rpc->coding == CODING_IDENTITY)
        return error_set(&job->error, ERROR_INVALID,
                         "the message is marked as compressed, but no grpc-encoding names how");
    if (job->is_given_up) /* a small message may cost much */
        return error_set(&job->error, ERROR_CANCELLED, CLIENT_HAS_LEFT);
    struct coded plain = {.budget = message->budget};
    bool ok = coded_inflate(&plain, rpc->coding, message->data, message->size,
                            rpc->intake.max_bytes, rpc->intake.setting, &job->error);
    grpc_message_clear(message);
    *message = (struct grpc_message){
        .data = plain.data,
        .size = plain.size,
        .memory = plain.memory,
        .budget = plain.budget,
        .charged_bytes = plain.capacity,
    };
    return ok;
}

static void decode_and_handle(struct job *job)
{
    const struct method *method = job->rpc->method;
    if (job_inflate(job))
        job->request = proto_decode(&job->memory, method->request, grpc_message_span(&job->message),
                                    &job->error);
    if (job->request)
        method->handle(job);
    else
        job_fail(job);
}

static void mark_started(struct job *job)
{
    list_remove(&job->turn);
    job->state = JOB_STARTED;
    job->rpc->peer->held_bytes += job->held_bytes;
}

static void start(struct job *job)
{
    struct rpc *rpc = job->rpc;
    const struct method *method = rpc->method;
    mark_started(job);
    /* A stream may outlast its key. */
    if (!access_check(job->door->access, &rpc->pass, method->right, &job->error)) {
        job_fail_as(job, grpc_status_of(job->error.code));
    } else if (!method->request) {
        job->is_unweighed = true;
        rpc->peer->n_unweighed++;
        method->handle(job);
    } else if (method->is_slow) {
        job_step_on_codec(job, decode_and_handle);
    } else {
        decode_and_handle(job);
    }
}

void job_enqueue(struct job *job)
{
    struct grpc_peer *peer = job->rpc->peer;
    list_append(job->rpc->method->request ? &peer->small_jobs : &peer->waiting_jobs, &job->turn);
    grpc_peer_touch(peer);
}

static bool has_room(const struct grpc_peer *peer)
{
    /* Enough to keep the threads busy, and no more, as each may turn out to hold much. */
    size_t most_unweighed = (size_t)peer->hall->door->settings->threads + 1;
    return peer->n_unweighed < most_unweighed && peer->held_bytes <= grpc_peer_share(peer);
}

void jobs_start(struct grpc_peer *peer)
{
    LIST_FOR_EACH (job, struct job, turn, &peer->small_jobs)
        start(job);
    LIST_FOR_EACH (job, struct job, turn, &peer->waiting_jobs) {
        if (!has_room(peer))
            break;
        start(job);
    }
}

/* Models that load on demand. */

struct waking {
    struct load_wait wait;
    struct job *job;
    job_proceed *proceed;
};

static void cancel_wait(struct job *job)
{
    repository_cancel_wait(job->door->repository, job->wait);
}

static void end_wait(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    AUTO_FREE struct waking *waking = CONTAINER_OF(MOVE(job->wait), struct waking, wait);
    OWNED(version) *version = waking->wait.version;
    job->cancel = NULL;
    if (version) {
        waking->proceed(job, version, load_wait_time_left(&waking->wait));
    } else {
        job->error = waking->wait.error;
        job_fail(job);
    }
}

static void on_wait_done(struct load_wait *wait)
{
    struct job *job = CONTAINER_OF(wait, struct waking, wait)->job;
    loop_post(job->rpc->peer->hall->loop, &job->task, end_wait);
}

void job_use_model(struct job *job, const char *name, const char *number, uint64_t timeout_ns,
                   job_proceed *proceed)
{
    job->model = name;
    job->version = number = number[0] ? number : NULL;
    bool must_wait;
    OWNED(version) *version = (job->is_accepted ? repository_use_accepted : repository_use)(
        job->door->repository, name, number, &must_wait, &job->error);
    if (version) {
        proceed(job, version, timeout_ns);
        return;
    }
    struct waking *waking = must_wait ? mem_new(1, sizeof *waking) : NULL;
    if (!waking) {
        if (must_wait)
            error_no_memory(&job->error);
        job_fail(job);
        return;
    }
    *waking = (struct waking){
        .wait = {.name = name, .number = number, .timeout_ns = timeout_ns, .done = on_wait_done},
        .job = job,
        .proceed = proceed,
    };
    job->wait = &waking->wait;
    job->cancel = cancel_wait;
    job_weigh(job, 0); /* requests to other models need not wait for the load */
    if (job->is_given_up)
        cancel_wait(job);
    repository_await(job->door->repository, job->wait);
}

/* Ending. */

static void note_end(struct job *job)
{
    struct rpc *rpc = job->rpc;
    job->state = JOB_DONE;
    job_weigh(job, job->kept_bytes);
    if (job->id.is_clients && !rpc->method->takes_many)
        rpc->id = job->id;
    if (job->is_given_up)
        list_append(&rpc->peer->spent_jobs, &job->turn);
}

static bool seal_reply(struct job *job, struct error *err)
{
    struct scroll *reply = &job->reply;
    if (scroll_has_failed(reply))
        return error_no_memory(err);
    size_t size = scroll_size(reply) - GRPC_PREFIX_BYTES;
    if (size > INT32_MAX)
        return error_set(err, ERROR_TOO_LARGE,
                         "the reply has %zu bytes, but a gRPC message holds less than 2 GiB", size);
    for (int i = 1; i < GRPC_PREFIX_BYTES; i++)
        reply->own.data[i] = (char)(size >> 8 * (GRPC_PREFIX_BYTES - 1 - i));
    if (!budget_charge(job->memory.budget, reply->own.size, err))
        return false;
    job->charged_bytes += reply->own.size;
    return true;
}

void job_succeed(struct job *job, const ProtobufCMessage *message)
{
    if (message)
        proto_append(&job->reply.own, message);
    if (seal_reply(job, &job->error))
        job_step_on_loop(job, note_end);
    else
        job_fail(job);
}

static void note_failure(struct job *job)
{
    const struct rpc *rpc = job->rpc;
    /* A call that has its status has been counted. */
    if (rpc->status < 0)
        refusals_report(&job->error, &(struct log_fields){job->model, job->version, job->id.text,
                                                          rpc->peer->name.text});
    note_end(job);
}

void job_fail_as(struct job *job, enum grpc_status status)
{
    job->status = status;
    job_step_on_loop(job, note_failure);
}

void job_fail(struct job *job)
{
    const struct rpc *rpc = job->rpc;
    if (rpc->method->takes_many && !rpc->wants_stream_errors) {
        struct error ignored;
        scroll_clear(&job->reply);
        buffer_append(&job->reply.own, (char[GRPC_PREFIX_BYTES]){0}, GRPC_PREFIX_BYTES);
        grpc_infer_encode_error(&job->reply.own, job->echoed_id, job->error.message);
        if (seal_reply(job, &ignored)) {
            job_fail_as(job, GRPC_OK);
            return;
        }
    }
    job_fail_as(job, grpc_status_of(job->error.code));
}

void job_push_reply(struct rpc *rpc, const ProtobufCMessage *reply)
{
    struct error err;
    struct job *job = job_new(rpc, &(struct grpc_message){0}, &err);
    if (!job) {
        rpc_fail(rpc, &err);
        return;
    }
    mark_started(job);
    job_succeed(job, reply);
}
