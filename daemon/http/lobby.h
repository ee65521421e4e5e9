/* daemon/http/lobby.h: the HTTP connections of one loop: their requests, as libmicrohttpd reports
 * them, and the limits on their number and their pace. */
#pragma once
#include "daemon/http/exchange.h"
#include "daemon/net/linger.h"

/* Totals over all loops. */
struct site_counts {
    struct door *door;
    atomic_size_t surplus_connections, exchanges;
};

enum welcome {
    WELCOME_FULLY,
    WELCOME_HEALTH_ONLY, /* a surplus connection: it serves one health probe, or one refusal */
    WELCOME_NOT,
};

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
    bool is_stopping;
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

/* libmicrohttpd's callbacks, whose context is the lobby. */
void lobby_on_connection(void *context, struct MHD_Connection *mhd, void **state,
                         enum MHD_ConnectionNotificationCode event);
void *lobby_on_first_line(void *context, const char *target, struct MHD_Connection *mhd);
enum MHD_Result lobby_on_request(void *context, struct MHD_Connection *mhd, const char *path,
                                 const char *method, const char *http_version, const char *piece,
                                 size_t *piece_size, void **state);
void lobby_on_completed(void *context, struct MHD_Connection *mhd, void **state,
                        enum MHD_RequestTerminationCode how);
