#include "daemon/grpc/server.h"

#include "base/mem.h"
#include "daemon/grpc/site.h"

struct grpc_server {
    struct listener *listener;
    atomic_size_t surplus_connections;
    size_t n_sites, next_site;
    struct grpc_site *sites[];
};

static void on_accepted(void *context, int fd, uint64_t client)
{
    struct grpc_server *server = context;
    grpc_site_add(server->sites[server->next_site++ % server->n_sites], fd, client);
}

static bool start(struct grpc_server *server, struct door *door, struct error *err)
{
    const struct settings *settings = door->settings;
    const char *scheme = access_has_tls(door->access) ? "grpcs://" : "grpc://";
    bool is_passed = activation_claim(door->activation, ROLE_GRPC, scheme, on_accepted, server);
    if (!is_passed && settings->grpc_port < 0)
        return true;
    for (struct loop **loop = door->loops; *loop; loop++, server->n_sites++) {
        server->sites[server->n_sites] =
            grpc_site_new(door, *loop, &server->surplus_connections, err);
        if (!server->sites[server->n_sites])
            return false;
    }
    if (!is_passed) {
        server->listener = listener_new(settings->grpc_address, settings->grpc_port, door->loops[0],
                                        on_accepted, server, err);
        if (!server->listener)
            return false;
        log_line("listening on %s%s", scheme, listener_name(server->listener));
    }
    if (is_passed ? activation_is_exposed(door->activation, ROLE_GRPC)
                  : listener_is_exposed(server->listener))
        access_note_exposure(door->access, "the gRPC port");
    return true;
}

struct grpc_server *grpc_server_new(struct door *door, struct error *err)
{
    size_t n_loops = (size_t)door->settings->event_loops;
    struct grpc_server *server = mem_new(1, sizeof *server + n_loops * sizeof(struct grpc_site *));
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
    listener_free(server->listener);
    for (size_t i = 0; i < server->n_sites; i++)
        grpc_site_free(server->sites[i]);
    mem_free(server);
}

void grpc_server_send_away(struct grpc_server *server)
{
    for (size_t i = 0; i < server->n_sites; i++)
        grpc_site_send_away(server->sites[i]);
}

bool grpc_server_is_busy(const struct grpc_server *server)
{
    for (size_t i = 0; i < server->n_sites; i++)
        if (grpc_site_is_busy(server->sites[i]))
            return true;
    return false;
}
