/* daemon/door.h: what every front end is given. It lasts longer than they do. */
#pragma once
#include "daemon/access.h"
#include "daemon/activation.h"
#include "daemon/loop.h"
#include "daemon/repository.h"

#define TOO_MANY_CONNECTIONS "there are too many connections; --max-connections sets the limit"

struct door {
    const struct settings *settings;
    struct service *service;
    struct repository *repository;
    struct access *access;
    time_t started_s;
    struct loop **loops; /* NULL ends them */
    struct activation *activation;
    atomic_bool is_http_exposed; /* to other machines */
    atomic_bool is_leaving;      /* it may still serve, but clients should go elsewhere */
    size_t max_connections;
    atomic_size_t connections; /* of all transports */
};

static inline bool door_has_room(const struct door *door)
{
    return atomic_load(&door->connections) < door->max_connections;
}

/* What a load balancer is told. */
static inline bool door_check_ready(const struct door *door, struct error *err)
{
    if (atomic_load(&door->is_leaving))
        return error_set(err, ERROR_UNAVAILABLE, "the server is shutting down");
    return repository_check_ready(door->repository, err);
}
