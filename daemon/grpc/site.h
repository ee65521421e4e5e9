/* daemon/grpc/site.h: the gRPC connections of one loop. */
#pragma once
#include "daemon/net/door.h"

struct grpc_site;

/* `surplus` counts the connections beyond --max-connections, over all loops. These three are not
 * for a loop's thread. */
struct grpc_site *grpc_site_new(struct door *door, struct loop *loop, atomic_size_t *surplus,
                                struct error *err);
/* Closes every connection, and waits for their calls. */
void grpc_site_free(struct grpc_site *site);
void grpc_site_send_away(struct grpc_site *site);

/* Takes a connected socket, and counts it at once. Any thread may call these. */
void grpc_site_add(struct grpc_site *site, int fd, uint64_t client);
bool grpc_site_is_busy(const struct grpc_site *site);
