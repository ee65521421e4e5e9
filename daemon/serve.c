#include "daemon/serve.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/events.h"
#include "daemon/grpc/server.h"
#include "daemon/http/server.h"
#include "daemon/manager.h"
#include "daemon/net/activation.h"
#include "daemon/net/linger.h"
#include "daemon/socket/server.h"
#include "daemon/util/host.h"
#include "daemon/util/log.h"

/* Each transport has lingerers of its own. */
enum { SPARE_DESCRIPTORS = 64, DESCRIPTORS_PER_LOOP = 8 + TRANSPORT_COUNT * MAX_LINGERERS };

/* For the last replies to go out, and for open connections to move to the next daemon. */
static const uint64_t FLUSH_NS = NS_PER_S, HANDOVER_NS = NS_PER_S;

/* How often a stop looks whether the front ends have finished. */
static const uint64_t LOOK_NS = 2 * NS_PER_MS;

struct daemon {
    struct door door;
    struct http_server *http;
    struct socket_server *sockets;
    struct grpc_server *grpc;
    struct manager manager;

    /* Other threads fill these in before they post an event. */
    bool can_serve;
    struct error fault;

    struct reload reload;
    bool is_loading; /* the first models, or for a reload */
    unsigned stop_orders;
};

/* Starting. */

static void on_started(void *context, bool can_serve)
{
    ((struct daemon *)context)->can_serve = can_serve;
    events_post(EVENT_STARTED);
}

static void on_reloaded(struct reload *reload UNUSED)
{
    events_post(EVENT_RELOADED);
}

static void on_fault(void *context, const struct error *cause)
{
    struct daemon *daemon = context;
    atomic_store(&daemon->door.is_leaving, true);
    daemon->fault = *cause;
    events_post(EVENT_FAULT);
}

static size_t fit_connections(const struct settings *settings)
{
    uint64_t wanted = (uint64_t)settings->max_connections;
    uint64_t others = SPARE_DESCRIPTORS + DESCRIPTORS_PER_LOOP * (uint64_t)settings->event_loops +
                      (settings->allows_client_shm ? MAX_SHM_REGIONS : 0);
    uint64_t descriptors = host_raise_descriptor_limit(wanted + others);
    if (descriptors >= wanted + others)
        return (size_t)wanted;
    size_t fitting = (size_t)MIN(wanted, descriptors - MIN(others, descriptors / 2));
    log_warning("the limit on open files leaves room for %zu connections", fitting);
    return fitting;
}

static bool daemon_start(struct daemon *daemon, const struct settings *settings, struct error *err)
{
    struct door *door = &daemon->door;
    door->settings = settings;
    door->activation = activation_new(err);
    if (!door->activation)
        return false;
    door->started_s = time(NULL);
    door->access = access_new(settings, err);
    if (!door->access)
        return false;
    door->max_connections = fit_connections(settings);
    door->loops = mem_new((size_t)settings->event_loops + 1, sizeof(struct loop *));
    if (!door->loops)
        return error_no_memory(err);
    for (int i = 0; i < settings->event_loops; i++) {
        door->loops[i] = loop_new(err);
        if (!door->loops[i])
            return false;
    }
    door->service = service_new(settings, err);
    if (!door->service)
        return false;
    service_on_fault(door->service, on_fault, daemon);
    door->repository = repository_new(settings, door->service, err);
    if (!door->repository)
        return false;
    repository_add_party(door->repository, access_party(door->access));
    daemon->sockets = socket_server_new(door, err);
    daemon->grpc = daemon->sockets ? grpc_server_new(door, err) : NULL;
    daemon->http = daemon->grpc ? http_server_new(door, err) : NULL;
    if (!daemon->http)
        return false;
    log_line("computing on the CPU with %s kernels and %d thread%s",
             kernel_family_name(kernel_family_resolve(settings->kernels)), settings->threads,
             settings->threads == 1 ? "" : "s");
    daemon->is_loading = true;
    repository_start(door->repository, on_started, daemon);
    return true;
}

/* The loops go last, because every other thread posts to them. */
static void daemon_clear(struct daemon *daemon)
{
    struct door *door = &daemon->door;
    activation_close(door->activation);
    socket_server_free(daemon->sockets);
    grpc_server_free(daemon->grpc);
    http_server_free(daemon->http);
    repository_free(door->repository);
    service_free(door->service);
    for (struct loop **loop = door->loops; loop && *loop; loop++)
        loop_free(*loop);
    mem_free(door->loops);
    access_free(door->access);
    activation_free(door->activation);
}

/* Stopping. */

static bool is_busy(const struct daemon *daemon)
{
    return http_server_is_busy(daemon->http) || socket_server_is_busy(daemon->sockets) ||
           grpc_server_is_busy(daemon->grpc);
}

static bool has_connections(const struct daemon *daemon)
{
    return atomic_load(&daemon->door.connections) > 0;
}

static bool always(const struct daemon *daemon UNUSED)
{
    return true;
}

/* For where threads may be stuck, so that nothing can be freed. */
static _Noreturn void exit_now(int status)
{
    log_flush();
    /* In _exit, ThreadSanitizer would report those that have ended but are yet to be joined. */
    syscall(SYS_exit_group, status);
    __builtin_unreachable();
}

static _Noreturn void exit_for_fault(struct daemon *daemon)
{
    log_error("exiting, as only a restart can help: %s", daemon->fault.message);
    manager_tell_failure(&daemon->manager, &daemon->fault);
    activation_close(daemon->door.activation);
    repository_abort(daemon->door.repository);
    for (uint64_t end_ns = clock_now_ns() + FLUSH_NS; is_busy(daemon) && clock_now_ns() < end_ns;)
        usleep(LOOK_NS / NS_PER_US);
    exit_now(EXIT_FAILURE);
}

/* Gives up at that time, or when the signals outnumber the `patience`. */
static void wait_while(struct daemon *daemon, bool (*holds)(const struct daemon *), uint64_t end_ns,
                       unsigned patience)
{
    for (;;) {
        if (events_take(EVENT_FAULT))
            exit_for_fault(daemon);
        daemon->stop_orders += events_take(EVENT_STOP);
        uint64_t now_ns = clock_now_ns();
        if (!holds(daemon) || now_ns >= end_ns || daemon->stop_orders > patience)
            return;
        events_wait(MIN(end_ns, now_ns + LOOK_NS));
    }
}

static void *clear_and_tell(void *daemon)
{
    daemon_clear(daemon);
    events_post(EVENT_CLEARED);
    return NULL;
}

/* A load cannot be interrupted, and may wait for storage for ever. So another thread frees. */
static void clear_by(struct daemon *daemon, uint64_t end_ns, int status)
{
    pthread_t thread;
    struct error err;
    if (!thread_start(&thread, "inferd-stop", clear_and_tell, daemon, &err))
        exit_now(status);
    while (!events_take(EVENT_CLEARED)) {
        if (events_take(EVENT_FAULT))
            exit_now(EXIT_FAILURE);
        if (clock_now_ns() >= end_ns || events_take(EVENT_STOP)) {
            log_warning("exiting without waiting for a load or a run to end");
            exit_now(status);
        }
        events_wait(end_ns);
    }
    pthread_join(thread, NULL);
}

/* A second signal ends each step early. The last ones share a reserve at the end of the limit. */
static void daemon_stop(struct daemon *daemon, uint64_t delay_ns, int status)
{
    struct door *door = &daemon->door;
    uint64_t start_ns = clock_now_ns(), limit_ns = door->settings->max_stop_ns;
    uint64_t reserve_ns = MIN(FLUSH_NS, (limit_ns - delay_ns) / 4), end_ns = start_ns + limit_ns;
    uint64_t drain_end_ns = end_ns - reserve_ns;

    atomic_store(&door->is_leaving, true);
    if (delay_ns) {
        log_line("unready, and serving through the stop delay");
        grpc_server_send_away(daemon->grpc);
        wait_while(daemon, always, start_ns + delay_ns, 1);
    }
    activation_close(door->activation);
    grpc_server_send_away(daemon->grpc);
    /* Clients that we have accepted may be about to send. A reply sends them to the next daemon. */
    if (activation_is_used(door->activation))
        wait_while(daemon, has_connections, MIN(clock_now_ns() + HANDOVER_NS, drain_end_ns), 1);

    repository_close(door->repository);
    if (status == EXIT_SUCCESS)
        log_line("stopping");
    wait_while(daemon, is_busy, drain_end_ns, 1);
    repository_abort(door->repository);
    service_abort(door->service);
    wait_while(daemon, is_busy, MIN(clock_now_ns() + FLUSH_NS, end_ns - reserve_ns / 2), 2);

    end_ns -= reserve_ns / 4;
    if (daemon->is_loading && !events_take(EVENT_STARTED) && !events_take(EVENT_RELOADED))
        end_ns = MIN(end_ns, clock_now_ns() + FLUSH_NS);
    clear_by(daemon, end_ns, status);
}

/* Serving. */

static bool become_ready(struct daemon *daemon, struct error *err)
{
    daemon->is_loading = false;
    if (!daemon->can_serve)
        return repository_check_ready(daemon->door.repository, err); /* which says why not */
    /* Until now their clients have waited, which is better than being told that a model loads. */
    if (!activation_open(daemon->door.activation, daemon->door.loops[0], err))
        return false;
    log_line("ready");
    manager_tell_ready(&daemon->manager, &daemon->door);
    return true;
}

/* A SIGHUP during loads waits for their end, as they may have read the files before a change. */
static void attend_to_reloads(struct daemon *daemon)
{
    bool has_ended = events_take(EVENT_RELOADED);
    if (has_ended)
        daemon->is_loading = false;
    if (!daemon->is_loading && events_take(EVENT_RELOAD)) {
        daemon->is_loading = true;
        manager_tell_reloading(&daemon->manager);
        daemon->reload = (struct reload){.done = on_reloaded};
        repository_reload(daemon->door.repository, &daemon->reload);
    } else if (has_ended) {
        manager_tell_ready(&daemon->manager, &daemon->door);
    }
}

/* Returns true when it is told to stop. */
static bool daemon_run(struct daemon *daemon, struct error *err)
{
    for (;;) {
        if (events_take(EVENT_FAULT))
            exit_for_fault(daemon);
        daemon->stop_orders = events_take(EVENT_STOP);
        if (daemon->stop_orders)
            return true;
        if (events_take(EVENT_STARTED) && !become_ready(daemon, err))
            return false;
        attend_to_reloads(daemon);
        events_wait(manager_attend(&daemon->manager, &daemon->door));
    }
}

bool serve(const struct settings *settings, struct error *err)
{
    struct daemon daemon = {0};
    manager_init(&daemon.manager);
    if (!events_init(err) || !daemon_start(&daemon, settings, err)) {
        manager_tell_failure(&daemon.manager, err);
        daemon_clear(&daemon);
        return false;
    }
    if (!daemon_run(&daemon, err)) {
        manager_tell_failure(&daemon.manager, err);
        daemon_stop(&daemon, 0, EXIT_FAILURE);
        return false;
    }
    manager_tell_stopping(&daemon.manager, settings->max_stop_ns);
    daemon_stop(&daemon, settings->stop_delay_ns, EXIT_SUCCESS);
    return true;
}
