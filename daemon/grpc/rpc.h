/* daemon/grpc/rpc.h: one call, which is one HTTP/2 stream. Each of its messages becomes a job, and
 * their replies go out in that order. It belongs to its connection's loop. */
#pragma once
#include "daemon/grpc/heading.h"
#include "daemon/grpc/peer.h"
#include "daemon/net/pace.h"
#include "protocol/grpc/intake.h"

struct rpc {
    struct grpc_peer *peer;
    int32_t stream_id;
    const struct method *method; /* NULL if it was refused for that */
    struct pass pass;
    enum coding coding;
    bool wants_stream_errors; /* a job that fails ends the call */
    struct request_id id;
    uint64_t begun_ns, deadline_ns;

    struct grpc_intake intake;
    struct buffer backlog; /* bytes that came while it could take no further message */
    size_t backlog_taken_bytes;
    struct list jobs;
    size_t n_jobs;     /* counting those that it has given up, and that are yet to end */
    size_t held_bytes; /* by those jobs */
    bool has_message, has_all_input;
    bool is_accepted; /* the message that is arriving began before any stop */

    bool has_sent_headers;
    bool is_concluded; /* its status is decided, or nobody is left to hear it */
    bool is_closed;    /* nghttp2 has forgotten it */
    unsigned http_status;
    int status; /* once it is concluded; -1 if it was cut short */

    /* A handler's, for a call that stays open to report changes. */
    void (*poll)(struct rpc *rpc);
    int last_report;

    uint64_t received_bytes, sent_bytes;
    struct pace sending, reading; /* the client's */
    struct list link, touch;
};

/* Opens a call, and refuses it if it must. NULL for lack of memory. */
struct rpc *rpc_new(struct grpc_peer *peer, int32_t stream_id, struct heading *heading);
/* Has rpc_advance called before the loop sleeps. */
void rpc_touch(struct rpc *rpc);
/* Does what the events since the last time call for. It frees a closed call that has no jobs. */
void rpc_advance(struct rpc *rpc);

/* Events. */
void rpc_receive(struct rpc *rpc, const char *bytes, size_t size);
void rpc_end_input(struct rpc *rpc);
void rpc_close(struct rpc *rpc);
/* Ends it with that status, and counts and logs the error. */
void rpc_fail(struct rpc *rpc, const struct error *err);

/* Looks at its deadline and its client's pace, and sets the hall's alarm for the next look. */
void rpc_check_time(struct rpc *rpc, uint64_t now_ns);
/* Whether it has part of a message, or is a unary call that is yet to be answered. */
bool rpc_is_under_way(const struct rpc *rpc);
