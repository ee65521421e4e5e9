/* daemon/net/door.h: what every front end is given. It lasts longer than they do. */
#pragma once
#include "daemon/net/access.h"
#include "daemon/net/activation.h"
#include "daemon/net/loop.h"
#include "daemon/repository/repository.h"

#define TOO_MANY_CONNECTIONS "there are too many connections; --max-connections sets the limit"
#define NO_CUDA_SHARED_MEMORY "CUDA shared memory is not supported; use system shared memory"
#define SHUTTING_DOWN "the server is shutting down"
#define CLIENT_HAS_LEFT "the client cancelled the request or closed its connection"

/* Beyond --max-connections, this many of HTTP and of gRPC may each ask for our health. */
enum { MAX_SURPLUS_CONNECTIONS = 16 };
/* More than this takes a loop too long even to copy or to free. */
enum { LOOP_BODY_BYTES = 2 << 20 };

enum transport { TRANSPORT_HTTP, TRANSPORT_GRPC, TRANSPORT_SOCKET, TRANSPORT_COUNT };

struct door {
    const struct settings *settings;
    struct service *service;
    struct repository *repository;
    struct access *access;
    time_t started_s;
    struct loop **loops; /* NULL ends them */
    struct activation *activation;
    atomic_bool is_http_exposed, is_metrics_port_exposed; /* to other machines */
    atomic_bool is_leaving; /* it may still serve, but clients should go elsewhere */
    size_t max_connections;
    atomic_size_t connections; /* of all transports */
    _Atomic uint64_t requests[TRANSPORT_COUNT];
};

static inline void door_count_request(struct door *door, enum transport transport)
{
    atomic_fetch_add_explicit(&door->requests[transport], 1, memory_order_relaxed);
}

/* Has a codec thread run the task, in the client's turn. */
static inline void door_offload(const struct door *door, uint64_t client, struct task *task,
                                void (*run)(struct task *))
{
    task_threads_post_for(service_codecs(door->service), client, task, run);
}

static inline bool door_has_room(const struct door *door)
{
    return atomic_load(&door->connections) < door->max_connections;
}

/* The protocol's extensions that the server's metadata lists. NULL ends them. */
static inline const char *const *door_extensions(const struct door *door)
{
    static const char *const names[] = {
        "system_shared_memory",
        "binary_tensor_data",
        "classification",
        "model_configuration",
        "model_repository",
        "parameters",
        "schedule_policy",
        "statistics",
        "model_repository(unload_dependents)",
        NULL,
    };
    return door->settings->allows_client_shm ? names : names + 1;
}

/* What a load balancer is told. */
static inline bool door_check_ready(const struct door *door, struct error *err)
{
    if (atomic_load(&door->is_leaving))
        return error_set(err, ERROR_UNAVAILABLE, SHUTTING_DOWN);
    /* Asked directly, so that no client that has been told of a fault then finds us ready. */
    if (!service_check_health(door->service, err)) {
        err->code = ERROR_UNAVAILABLE;
        return false;
    }
    return repository_check_ready(door->repository, err);
}
