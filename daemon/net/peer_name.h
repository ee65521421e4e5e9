/* daemon/net/peer_name.h: the other end of a connection, as the log names it. */
#pragma once
#include <stdbool.h>

struct peer_name {
    char text[64]; /* "192.0.2.7:41200", "[::1]:41200" or "pid 812" */
    bool is_local; /* it came by a Unix socket */
};

struct peer_name peer_name_of(int fd);
