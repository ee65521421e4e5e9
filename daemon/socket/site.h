/* daemon/socket/site.h: the socket connections of one loop. */
#pragma once
#include "daemon/net/door.h"

struct socket_site;

/* Shared memory is charged to `mapped`. Neither this nor the next is for a loop's thread. */
struct socket_site *socket_site_new(struct door *door, struct loop *loop, struct budget *mapped,
                                    struct error *err);
/* Closes every connection, and waits for their calls. */
void socket_site_free(struct socket_site *site);

/* Takes a connected socket, and counts it at once. Any thread may call these. */
void socket_site_add(struct socket_site *site, int fd, uint64_t client);
bool socket_site_is_busy(const struct socket_site *site);
