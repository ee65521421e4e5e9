/* daemon/net/listener.h: a listening socket, whose connections are accepted on one loop. */
#pragma once
#include "daemon/net/loop.h"
#include "daemon/net/socket_file.h"

struct listener;

/* Takes a non-blocking descriptor. `client` is the same for all connections from one address,
 * or from one local process. */
typedef void listener_accepted(void *context, int fd, uint64_t client);

struct listener *listener_new(const char *address, int port, struct loop *loop,
                              listener_accepted *accepted, void *context, struct error *err);
/* Replaces a socket file that nobody listens on, and removes its own when it is freed. */
struct listener *listener_new_local(const char *path, struct socket_rights rights,
                                    struct loop *loop, listener_accepted *accepted, void *context,
                                    struct error *err);
/* Takes a socket that listens already, even when it fails. It leaves the socket's file alone. */
struct listener *listener_adopt(int fd, struct loop *loop, listener_accepted *accepted,
                                void *context, struct error *err);
/* Not for a loop's thread. */
void listener_free(struct listener *listener);

/* Like "127.0.0.1:8000" or "[::1]:8000", with the port that it really got; or the path. */
const char *listener_name(const struct listener *listener);
/* Whether other machines can reach it. */
bool listener_is_exposed(const struct listener *listener);
bool socket_is_exposed(int fd); /* one that listens, or is connected */
