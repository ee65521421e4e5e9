#include "daemon/net/activation.h"

#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/mem.h"
#include "daemon/util/log.h"

static const struct {
    const char *name;
    bool is_local;
    const char *replaced_flags;
} roles[ROLE_COUNT] = {
    [ROLE_HTTP] = {"http", false, "--http-address and --http-port"},
    [ROLE_SOCKET_TCP] = {"socket", false, "--socket-address and --socket-port"},
    [ROLE_SOCKET_LOCAL] = {"socket", true, "--socket"},
    [ROLE_GRPC] = {"grpc", false, "--grpc-address and --grpc-port"},
};

struct activation {
    struct claim {
        const char *scheme;
        listener_accepted *accepted;
        void *context;
    } claims[ROLE_COUNT];
    size_t count;
    struct passed_socket {
        int fd; /* -1 once a listener has it */
        enum socket_role role;
        struct listener *listener;
    } sockets[];
};

static bool find_role(struct passed_socket *passed, const char *name, struct error *err)
{
    bool is_local = sd_is_socket(passed->fd, AF_UNIX, SOCK_STREAM, 1) > 0;
    if (!is_local && sd_is_socket_inet(passed->fd, AF_UNSPEC, SOCK_STREAM, 1, 0) <= 0)
        return error_set(err, ERROR_INVALID,
                         "it is not a listening stream socket; use ListenStream= and Accept=no");
    bool is_known = false;
    for (passed->role = 0; passed->role < ROLE_COUNT; passed->role++) {
        if (strcmp(roles[passed->role].name, name) != 0)
            continue;
        if (roles[passed->role].is_local == is_local)
            return true;
        is_known = true;
    }
    return error_set(err, ERROR_INVALID, "%s",
                     is_known ? "it must be a TCP socket; give ListenStream= an address and a port"
                              : "set its FileDescriptorName= to http, grpc or socket");
}

static bool take_sockets(struct activation *activation, size_t count, char *const *names,
                         struct error *err)
{
    for (; activation->count < count; activation->count++) {
        struct passed_socket *passed = &activation->sockets[activation->count];
        passed->fd = SD_LISTEN_FDS_START + (int)activation->count;
        if (!find_role(passed, names[activation->count], err)) {
            error_prefix(err, "cannot use the passed socket '%s'", names[activation->count]);
            return false;
        }
    }
    return true;
}

struct activation *activation_new(struct error *err)
{
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);
    if (count < 0) {
        error_record(err, ERROR_INVALID, "cannot take the sockets that LISTEN_FDS announces: %s",
                     strerror(-count));
        return NULL;
    }
    AUTO_FREE struct activation *activation =
        mem_new(1, sizeof *activation + (size_t)count * sizeof(struct passed_socket));
    bool is_taken =
        activation ? take_sockets(activation, (size_t)count, names, err) : error_no_memory(err);
    for (int i = 0; i < count; i++)
        free(names[i]);
    free(names);
    return is_taken ? MOVE(activation) : NULL;
}

void activation_free(struct activation *activation)
{
    mem_free(activation);
}

bool activation_is_used(const struct activation *activation)
{
    return activation->count > 0;
}

bool activation_is_exposed(const struct activation *activation, enum socket_role role)
{
    for (size_t i = 0; i < activation->count; i++)
        if (activation->sockets[i].role == role && socket_is_exposed(activation->sockets[i].fd))
            return true;
    return false;
}

bool activation_claim(struct activation *activation, enum socket_role role, const char *scheme,
                      listener_accepted *accepted, void *context)
{
    activation->claims[role] = (struct claim){scheme, accepted, context};
    for (size_t i = 0; i < activation->count; i++)
        if (activation->sockets[i].role == role)
            return true;
    return false;
}

bool activation_open(struct activation *activation, struct loop *loop, struct error *err)
{
    for (size_t i = 0; i < activation->count; i++) {
        struct passed_socket *passed = &activation->sockets[i];
        const struct claim *claim = &activation->claims[passed->role];
        passed->listener = listener_adopt(passed->fd, loop, claim->accepted, claim->context, err);
        passed->fd = -1;
        if (!passed->listener)
            return false;
        log_line("listening on %s%s (a passed socket, which overrides %s)", claim->scheme,
                 listener_name(passed->listener), roles[passed->role].replaced_flags);
    }
    return true;
}

void activation_close(struct activation *activation)
{
    for (size_t i = 0; activation && i < activation->count; i++) {
        struct passed_socket *passed = &activation->sockets[i];
        listener_free(MOVE(passed->listener));
        if (passed->fd >= 0)
            close(passed->fd);
        passed->fd = -1;
    }
}
