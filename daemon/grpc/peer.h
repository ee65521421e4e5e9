/* daemon/grpc/peer.h: what the calls of one connection share. It belongs to the connection's loop.
 *
 * Events only note what happened, and touch the call or the peer. All that follows is done once in
 * a turn of the loop, by session_advance, and so never within one of nghttp2's callbacks. */
#pragma once
#include <nghttp2/nghttp2.h>

#include "daemon/net/hall.h"
#include "daemon/net/peer_name.h"
#include "protocol/grpc/scroll.h"

/* What the connections of one loop share. */
struct grpc_hall {
    struct hall common;
    uint64_t alarm_ns; /* when some call must be looked at; UINT64_MAX for never */
    uint64_t last_request_id;
};

struct grpc_peer {
    struct hall *hall;
    nghttp2_session *http2; /* NULL once the connection has closed */
    uint64_t client;
    struct peer_name name;
    bool is_surplus; /* it is beyond --max-connections, and may only ask for our health */
    bool must_close, is_busy;
    struct task attention; /* advances and writes, once for all that a turn of the loop brought */

    struct list calls, touched_calls;
    size_t n_calls;
    uint64_t active_ns; /* when a call last began or a job ended */

    struct list small_jobs;   /* without tensors, which start within this turn */
    struct list waiting_jobs; /* whole messages, for which the connection's share has no room */
    struct list spent_jobs;   /* whose replies the output may still point to */
    size_t n_jobs;
    size_t n_unweighed;   /* jobs that cannot yet tell how much memory they hold */
    size_t held_bytes;    /* by the jobs that have started */
    size_t backlog_bytes; /* that calls have been sent, and not yet taken */
    size_t owed_bytes;    /* of the connection's window */

    struct scroll output;
    bool copies_output;     /* so that TLS has one run to cut into records */
    uint64_t flushed_bytes; /* all that went before the output's first byte */
};

static inline struct grpc_hall *grpc_hall_of(struct hall *hall)
{
    return CONTAINER_OF(hall, struct grpc_hall, common);
}

static inline void grpc_hall_set_alarm(struct hall *hall, uint64_t when_ns)
{
    grpc_hall_of(hall)->alarm_ns = MIN(grpc_hall_of(hall)->alarm_ns, when_ns);
}

/* Has the connection looked at before its loop sleeps. */
static inline void grpc_peer_touch(struct grpc_peer *peer)
{
    loop_defer(peer->hall->loop, &peer->attention);
}

/* A stop waits for busy peers. */
static inline void grpc_peer_set_busy(struct grpc_peer *peer, bool is_busy)
{
    if (is_busy && !peer->is_busy)
        atomic_fetch_add(&peer->hall->busy, 1);
    else if (!is_busy && peer->is_busy)
        atomic_fetch_sub(&peer->hall->busy, 1);
    peer->is_busy = is_busy;
}

/* Takes the result of one of nghttp2's functions. A lesser fault means that the stream has gone. */
static inline void grpc_peer_heed(struct grpc_peer *peer, int result)
{
    peer->must_close |= nghttp2_is_fatal(result);
}

static inline struct budget *grpc_peer_budget(const struct grpc_peer *peer)
{
    return service_budget(peer->hall->door->service);
}

static inline size_t grpc_peer_share(const struct grpc_peer *peer)
{
    return service_connection_share(peer->hall->door->service);
}

static inline bool grpc_peer_output_is_full(const struct grpc_peer *peer)
{
    enum { MOST_OWN_BYTES = 64 << 10, MOST_BYTES = 2 << 20 };
    return peer->output.own.size >= MOST_OWN_BYTES || scroll_size(&peer->output) >= MOST_BYTES;
}
