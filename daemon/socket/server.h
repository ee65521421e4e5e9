/* daemon/socket/server.h: the front end of docs/socket-protocol.md. It accepts connections on the
 * Unix socket and on TCP, and deals them to the loops. */
#pragma once
#include "daemon/net/door.h"

struct socket_server;

struct socket_server *socket_server_new(struct door *door, struct error *err);
/* Waits for the calls that the service or the repository still holds. */
void socket_server_free(struct socket_server *server);

/* Whether any call is between its head and the last byte of its answer. */
bool socket_server_is_busy(const struct socket_server *server);
