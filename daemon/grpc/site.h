/* daemon/grpc/site.h: the I/O of one loop's gRPC connections. */
#pragma once
#include "daemon/net/hall.h"

/* Close them with grpc_site_dismiss, even if this fails. */
bool grpc_sites_open(struct halls *halls, struct door *door, struct error *err);
/* Takes a connected socket, and counts it at once: in `surplus` if it is beyond --max-connections.
 * Any thread may call. */
void grpc_site_add(struct hall *hall, atomic_size_t *surplus, int fd, uint64_t client);

/* For the hall's loop. The first asks the clients to go elsewhere, and the second closes. */
void grpc_site_send_away(void *hall);
void grpc_site_dismiss(void *hall);
