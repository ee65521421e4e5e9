/* daemon/socket/site.h: the I/O of one loop's socket connections. */
#pragma once
#include "daemon/net/hall.h"

/* Takes a connected socket, and counts it at once. Its shared memory is charged to `mapped`. Any
 * thread may call. */
void socket_site_add(struct hall *hall, struct budget *mapped, int fd, uint64_t client);
/* For the hall's loop: closes every connection. */
void socket_site_dismiss(void *hall);
