#include "daemon/http/server.h"

#include "base/mem.h"
#include "daemon/http/site.h"
#include "daemon/net/entrance.h"
#include "daemon/util/log.h"

struct http_server {
    struct entrance entrance;
    struct listener *metrics_listener;
    struct task_threads *reporter;
    struct site_counts counts;
    size_t n_sites, next_site;
    struct site *sites[];
};

static void deal(struct http_server *server, struct arrival arrival)
{
    arrival.welcome = WELCOME_NOT;
    if (door_has_room(server->counts.door))
        arrival.welcome = WELCOME_FULLY;
    else if (atomic_load(&server->counts.surplus_connections) < MAX_SURPLUS_CONNECTIONS)
        arrival.welcome = WELCOME_HEALTH_ONLY;
    site_add(server->sites[server->next_site++ % server->n_sites], arrival);
}

static void on_accepted(void *server, int fd, uint64_t client)
{
    deal(server, (struct arrival){.fd = fd, .client = client});
}

static void on_scraper_accepted(void *server, int fd, uint64_t client)
{
    deal(server, (struct arrival){.fd = fd, .client = client, .is_on_metrics_port = true});
}

static const char *scheme_of(const struct door *door)
{
    return access_has_https(door->access) ? "https://" : "http://";
}

static bool open_metrics_port(struct http_server *server, struct door *door, struct error *err)
{
    const struct settings *settings = door->settings;
    server->metrics_listener = listener_new(settings->metrics_address, settings->metrics_port,
                                            door->loops[0], on_scraper_accepted, server, err);
    if (!server->metrics_listener)
        return false;
    door->is_metrics_port_exposed = listener_is_exposed(server->metrics_listener);
    log_line("serving metrics on %s%s/metrics", scheme_of(door),
             listener_name(server->metrics_listener));
    return true;
}

static bool open_entrance(struct http_server *server, struct door *door, struct error *err)
{
    const struct settings *settings = door->settings;
    server->entrance = (struct entrance){
        .role = ROLE_HTTP,
        .scheme = scheme_of(door),
        .title = "the HTTP port",
        .address = settings->http_address,
        .port = settings->http_port,
        .forbidding_flag = settings->allows_http ? NULL : "--allow-http",
        .accepted = on_accepted,
        .context = server,
    };
    if (!entrance_open(&server->entrance, door, err))
        return false;
    door->is_http_exposed = server->entrance.is_exposed;
    return true;
}

static bool start(struct http_server *server, struct door *door, struct error *err)
{
    server->reporter = task_threads_new(1, "inferd-metrics", err);
    if (!server->reporter)
        return false;
    struct venue venue = {.door = door,
                          .settings = door->settings,
                          .service = door->service,
                          .repository = door->repository,
                          .reporter = server->reporter};
    for (; door->loops[server->n_sites]; server->n_sites++) {
        venue.loop = door->loops[server->n_sites];
        if (!request_id_seed(&venue.last_request_id, err))
            return false;
        server->sites[server->n_sites] = site_new(&venue, &server->counts, err);
        if (!server->sites[server->n_sites])
            return false;
    }
    if (!open_entrance(server, door, err))
        return false;
    return door->settings->metrics_port < 0 || open_metrics_port(server, door, err);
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
    if (start(server, door, err))
        return server;
    http_server_free(server);
    return NULL;
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    listener_free(server->entrance.listener);
    listener_free(server->metrics_listener);
    for (size_t i = 0; i < server->n_sites; i++)
        site_free(server->sites[i]);
    task_threads_free(server->reporter);
    mem_free(server);
}

bool http_server_is_busy(const struct http_server *server)
{
    return atomic_load(&server->counts.exchanges) > 0;
}
