#include "daemon/socket/server.h"

#include <assert.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/net/entrance.h"
#include "daemon/socket/site.h"
#include "daemon/util/log.h"
#include "protocol/socket_path.h"

struct socket_server {
    struct listener *local;
    struct entrance tcp;
    /* Pages that we touch first count as our memory, so regions need a bound. It is apart from that
     * of requests, which idle regions must not starve, and takes its limit from that at each use.
     */
    struct budget mapped;
    struct halls halls;
};

static void on_accepted(void *context, int fd, uint64_t client)
{
    struct socket_server *server = context;
    socket_site_add(halls_deal(&server->halls), &server->mapped, fd, client);
}

static bool listen_locally(struct socket_server *server, const struct door *door, struct error *err)
{
    if (activation_claim(door->activation, ROLE_SOCKET_LOCAL, "unix:", on_accepted, server))
        return true;
    const char *named = door->settings->socket_path;
    if (named && strcmp(named, "none") == 0)
        return true;
    struct socket_rights rights = {door->settings->socket_mode, door->settings->socket_group};
    bool is_required = named || rights.mode || rights.group;
    char usual[SOCKET_PATH_BYTES];
    if (named || socket_path_prepare(usual, err))
        server->local = listener_new_local(named ? named : usual, rights, door->loops[0],
                                           on_accepted, server, err);
    if (server->local)
        log_line("listening on unix:%s", listener_name(server->local));
    else if (!is_required)
        log_warning("no Unix socket: %s; --socket names another", err->message);
    return server->local || !is_required;
}

static bool start(struct socket_server *server, struct door *door, struct error *err)
{
    const struct settings *settings = door->settings;
    server->mapped.setting = "--max-request-memory";
    server->tcp = (struct entrance){
        .role = ROLE_SOCKET_TCP,
        .scheme = "tcp:",
        .title = "the socket's TCP port",
        .address = settings->socket_address,
        .port = settings->socket_port,
        .accepted = on_accepted,
        .context = server,
    };
    return halls_open(&server->halls, door, sizeof(struct hall), err) &&
           entrance_open(&server->tcp, door, err) && listen_locally(server, door, err);
}

struct socket_server *socket_server_new(struct door *door, struct error *err)
{
    struct socket_server *server = mem_new(1, sizeof *server);
    if (!server) {
        error_no_memory(err);
        return NULL;
    }
    if (start(server, door, err))
        return server;
    socket_server_free(server);
    return NULL;
}

void socket_server_free(struct socket_server *server)
{
    if (!server)
        return;
    listener_free(server->local);
    listener_free(server->tcp.listener);
    halls_close(&server->halls, socket_site_dismiss);
    assert(atomic_load(&server->mapped.used_bytes) == 0);
    mem_free(server);
}

bool socket_server_is_busy(const struct socket_server *server)
{
    return halls_are_busy(&server->halls);
}
