/* daemon/net/activation.h: the listening sockets that a service manager holds, and passes to each
 * daemon in turn. Connections wait in them while none accepts, so a restart refuses nobody. */
#pragma once
#include "daemon/net/listener.h"

/* A socket's role follows from its name and its family. */
enum socket_role { ROLE_HTTP, ROLE_SOCKET_TCP, ROLE_SOCKET_LOCAL, ROLE_GRPC, ROLE_COUNT };

struct activation;

/* Takes the sockets that the environment names, if any. Call it before threads are started. */
struct activation *activation_new(struct error *err);
/* Close it first. */
void activation_free(struct activation *activation);

bool activation_is_used(const struct activation *activation);
/* Whether other machines can reach one of the role's sockets. Ask before activation_open. */
bool activation_is_exposed(const struct activation *activation, enum socket_role role);
/* Says where a role's connections go. False if it has no socket, so the caller opens its own.
 * `scheme` goes before the address in the log, and must last. */
bool activation_claim(struct activation *activation, enum socket_role role, const char *scheme,
                      listener_accepted *accepted, void *context);

/* Begins to accept. */
bool activation_open(struct activation *activation, struct loop *loop, struct error *err);
/* Leaves further connections to the next daemon. It takes NULL, and may be repeated. */
void activation_close(struct activation *activation);
