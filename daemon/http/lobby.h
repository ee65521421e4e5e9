/* daemon/http/lobby.h: the HTTP connections of one loop, from their arrival to their closing, and
 * the limits on their number and their pace. */
#pragma once
#include "daemon/http/connection.h"
#include "daemon/net/linger.h"

/* A connection that has been accepted. */
struct arrival {
    int fd;
    uint64_t client;
    enum welcome welcome;
    bool is_on_metrics_port;
};

/* Its site sets it up. */
struct lobby {
    struct venue venue;
    struct site_counts *counts;
    struct MHD_Daemon *mhd;
    struct connection *arriving;
    struct list connections, surplus, shaking_hands;
    struct lingerers lingerers;
    /* libmicrohttpd ignores a suspended connection, so we watch all for hang-ups ourselves. One
     * registration for a connection's life costs a request no system call. */
    int watch_fd;
    uv_timer_t pace_timer;
};

/* Takes a connected socket, and counts it at once. Any thread may call. */
void lobby_add(struct lobby *lobby, struct arrival arrival);
/* When `watch_fd` is readable. */
void lobby_attend_watch(struct lobby *lobby);
/* Call it after each run of libmicrohttpd, which would spin on a TLS handshake that waits for its
 * client. So such a connection is suspended until its socket is ready. */
void lobby_park_handshakes(struct lobby *lobby);
/* From now on it refuses requests, and parks nothing. */
void lobby_stop(struct lobby *lobby);

/* libmicrohttpd's callback, whose context is the lobby. */
void lobby_on_connection(void *context, struct MHD_Connection *mhd, void **state,
                         enum MHD_ConnectionNotificationCode event);
