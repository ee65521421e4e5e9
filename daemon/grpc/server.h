/* daemon/grpc/server.h: the front end of docs/grpc.md. It accepts connections, and deals them to
 * the loops. */
#pragma once
#include "daemon/net/door.h"

struct grpc_server;

/* It does nothing unless it has a port or a passed socket. */
struct grpc_server *grpc_server_new(struct door *door, struct error *err);
/* Waits for the calls that the service or the repository still holds. */
void grpc_server_free(struct grpc_server *server);

/* Asks the clients that are connected now to take their next calls elsewhere. */
void grpc_server_send_away(struct grpc_server *server);
/* Whether any message is between its first byte and the last one of its reply. */
bool grpc_server_is_busy(const struct grpc_server *server);
