/* daemon/grpc/job.h: one message of a call, and its reply.
 *
 * A method's handler appends to `reply`, and ends with job_succeed or job_fail, on any thread.
 * Until then the fields that are not marked as the loop's are its own. */
#pragma once
#include "daemon/grpc/methods.h"
#include "daemon/grpc/rpc.h"
#include "protocol/grpc/headers.h"
#include "protocol/grpc/proto.h"

struct job {
    struct rpc *rpc;
    const struct door *door;
    struct grpc_message message;
    struct proto_memory memory; /* of the decoded message */
    const void *request;        /* that message, if the method declares one */
    struct scroll reply;        /* without gRPC's prefix, for which it has room */
    enum grpc_status status;    /* of the whole call, unless it is GRPC_OK */
    struct error error;
    struct request_id id;
    const char *model, *version; /* for the log; or NULL */
    const char *echoed_id;       /* which a stream sends with an error; or NULL */
    size_t kept_bytes;           /* what `work` holds on to until the reply has gone */

    /* Optional, and set and called on the loop. */
    void (*cancel)(struct job *job);  /* hastens the end */
    void (*release)(struct job *job); /* frees `work` */
    void *work;
    struct load_wait *wait; /* see job_use_model */

    struct task task;
    void (*step)(struct job *job);
    size_t charged_bytes;

    /* The loop's. */
    enum { JOB_NEW, JOB_STARTED, JOB_DONE } state;
    bool is_accepted, is_unweighed;
    atomic_bool is_given_up; /* any thread may read it */
    size_t held_bytes;
    struct scroll_cursor cursor;
    uint64_t needed_until; /* the count of the connection's output that covers its reply */
    struct list link;      /* in the call, while that wants it */
    struct list turn;      /* among the peer's small, waiting or spent jobs */
};

/* For the loop. */

/* The one whose reply is next; or NULL. */
static inline struct job *jobs_first(const struct rpc *rpc)
{
    return list_item(&rpc->jobs, rpc->jobs.next, offsetof(struct job, link));
}

/* Takes the message, unless it fails. */
struct job *job_new(struct rpc *rpc, struct grpc_message *message, struct error *err);
/* Has it started soon; or if it has tensors, when the connection's share of memory allows. */
void job_enqueue(struct job *job);
/* Starts the waiting jobs that may. The touched calls must have advanced. */
void jobs_start(struct grpc_peer *peer);
/* Takes it from its call, whether its reply has been sent or not. */
void job_give_up(struct job *job);
/* Frees the jobs that were given up, have ended, and that the output no longer points to. */
void jobs_free_spent(struct grpc_peer *peer);
/* A started job with tensors holds up later ones until it tells what it takes beside its message.
 */
void job_weigh(struct job *job, size_t size_bytes);
/* Adds a reply that no message asked for. */
void job_push_reply(struct rpc *rpc, const ProtobufCMessage *reply);

/* Calls `proceed` on the loop with the model's version, after its load if that is needed, or else
 * fails the job. An empty `number` stands for the highest. `timeout_ns` bounds the wait, unless it
 * is 0, and `proceed` is told what is left of it. */
typedef void job_proceed(struct job *job, struct version *version, uint64_t timeout_ns);
void job_use_model(struct job *job, const char *name, const char *number, uint64_t timeout_ns,
                   job_proceed *proceed);

/* For any thread. */

void job_step_on_loop(struct job *job, void (*step)(struct job *job));
void job_step_on_codec(struct job *job, void (*step)(struct job *job));
/* Replaces a compressed message with the plain one. Fails with the job's `error`. */
bool job_inflate(struct job *job);

/* `message`, unless it is NULL, is appended to the reply first. */
void job_succeed(struct job *job, const ProtobufCMessage *message);
/* Counts and logs the job's `error`, and answers with it. */
void job_fail(struct job *job);
static inline void job_end(struct job *job, bool has_succeeded)
{
    if (has_succeeded)
        job_succeed(job, NULL);
    else
        job_fail(job);
}
/* Like job_fail, for an error whose code does not give its status. */
void job_fail_as(struct job *job, enum grpc_status status);
