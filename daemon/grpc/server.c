#include "daemon/grpc/server.h"

#include "base/mem.h"
#include "daemon/grpc/site.h"
#include "daemon/net/entrance.h"

struct grpc_server {
    struct entrance entrance;
    struct halls halls;
    atomic_size_t surplus_connections;
};

static void on_accepted(void *context, int fd, uint64_t client)
{
    struct grpc_server *server = context;
    grpc_site_add(halls_deal(&server->halls), &server->surplus_connections, fd, client);
}

static bool start(struct grpc_server *server, struct door *door, struct error *err)
{
    const struct settings *settings = door->settings;
    server->entrance = (struct entrance){
        .role = ROLE_GRPC,
        .scheme = access_has_tls(door->access) ? "grpcs://" : "grpc://",
        .title = "the gRPC port",
        .address = settings->grpc_address,
        .port = settings->grpc_port,
        .forbidding_flag = settings->allows_grpc == CHOICE_NO ? "--allow-grpc" : NULL,
        .accepted = on_accepted,
        .context = server,
    };
    return grpc_sites_open(&server->halls, door, err) &&
           entrance_open(&server->entrance, door, err);
}

struct grpc_server *grpc_server_new(struct door *door, struct error *err)
{
    struct grpc_server *server = mem_new(1, sizeof *server);
    if (!server) {
        error_no_memory(err);
        return NULL;
    }
    if (start(server, door, err))
        return server;
    grpc_server_free(server);
    return NULL;
}

void grpc_server_free(struct grpc_server *server)
{
    if (!server)
        return;
    listener_free(server->entrance.listener);
    halls_close(&server->halls, grpc_site_dismiss);
    mem_free(server);
}

void grpc_server_send_away(struct grpc_server *server)
{
    halls_call(&server->halls, grpc_site_send_away);
}

bool grpc_server_is_busy(const struct grpc_server *server)
{
    return halls_are_busy(&server->halls);
}
