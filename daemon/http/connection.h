/* daemon/http/connection.h: one HTTP connection's requests, as libmicrohttpd reports them. Each
 * becomes an exchange, which is admitted by its headers, handled with its body, and answered. */
#pragma once
#include "daemon/http/exchange.h"
#include "daemon/http/tls.h"
#include "daemon/net/pace.h"
#include "daemon/net/peer_name.h"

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

/* It belongs to its loop's thread, and is the socket context of `mhd`. */
struct connection {
    struct venue *venue;
    struct site_counts *counts;
    int fd;
    uint64_t client;
    struct peer_name name;
    enum welcome welcome;
    bool is_on_metrics_port;
    struct MHD_Connection *mhd;
    struct tls tls;
    bool has_hung_up, must_linger;

    struct exchange *exchange; /* or NULL */
    const char *method, *path; /* of the exchange, as they came */
    uint64_t since_ns;         /* when the last exchange began, or else the connection */
    size_t skipped_bytes;      /* of the exchange's body, since its refusal */

    struct pace pace;
    uint64_t idle_received_bytes; /* any more are the next request's headers */
    uint64_t idle_since_ns;       /* 0 until it is first found idle */

    /* The lobby's own. */
    struct task arrival;
    struct list link, surplus_link, handshake_link;
    bool is_dismissed, is_parked;
};

/* Counts and logs an error. */
void connection_report(const struct connection *connection, const struct error *err);
/* Sends 408 for ERROR_DEADLINE, and else 503, where libmicrohttpd has no request to answer. The
 * message must need no escapes. */
void connection_send_refusal(const struct connection *connection, const struct error *why);

/* libmicrohttpd's callbacks, which need no context. */
void *connection_on_first_line(void *context, const char *target, struct MHD_Connection *mhd);
enum MHD_Result connection_on_request(void *context, struct MHD_Connection *mhd, const char *path,
                                      const char *method, const char *http_version,
                                      const char *piece, size_t *piece_size, void **state);
void connection_on_completed(void *context, struct MHD_Connection *mhd, void **state,
                             enum MHD_RequestTerminationCode how);
