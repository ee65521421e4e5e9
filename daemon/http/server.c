#include "daemon/http/server.h"

#include "base/mem.h"
#include "daemon/http/site.h"
#include "daemon/listener.h"
#include "daemon/log.h"

enum { HEALTH_CONNECTIONS = 16 };

struct http_server {
    struct listener *listener;
    struct site_counts counts;
    size_t n_sites, next_site;
    struct site *sites[];
};

static void on_accepted(void *context, int fd, uint64_t client)
{
    struct http_server *server = context;
    enum welcome welcome = WELCOME_NOT;
    if (door_has_room(server->counts.door))
        welcome = WELCOME_FULLY;
    else if (atomic_load(&server->counts.surplus_connections) < HEALTH_CONNECTIONS)
        welcome = WELCOME_HEALTH_ONLY;
    site_add(server->sites[server->next_site++ % server->n_sites], fd, client, welcome);
}

static bool start(struct http_server *server, struct venue venue, struct loop *const *loops,
                  struct error *err)
{
    const struct settings *settings = venue.settings;
    for (; server->n_sites < (size_t)settings->event_loops; server->n_sites++) {
        venue.loop = loops[server->n_sites];
        server->sites[server->n_sites] = site_new(&venue, &server->counts, err);
        if (!server->sites[server->n_sites])
            return false;
    }
    if (activation_claim(venue.door->activation, ROLE_HTTP, "http://", on_accepted, server))
        return true;
    server->listener = listener_new(settings->http_address, settings->http_port, loops[0],
                                    on_accepted, server, err);
    if (!server->listener)
        return false;
    log_line("listening on http://%s", listener_name(server->listener));
    return true;
}

struct http_server *http_server_new(struct door *door, struct error *err)
{
    const struct settings *settings = door->settings;
    struct http_server *server =
        mem_new(1, sizeof *server + (size_t)settings->event_loops * sizeof(struct site *));
    if (!server) {
        error_no_memory(err);
        return NULL;
    }
    server->counts.door = door;
    struct venue venue = {.door = door,
                          .settings = settings,
                          .service = door->service,
                          .repository = door->repository};
    if (start(server, venue, door->loops, err))
        return server;
    http_server_free(server);
    return NULL;
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    listener_free(server->listener);
    for (size_t i = 0; i < server->n_sites; i++)
        site_free(server->sites[i]);
    mem_free(server);
}

bool http_server_is_busy(const struct http_server *server)
{
    return atomic_load(&server->counts.exchanges) > 0;
}
