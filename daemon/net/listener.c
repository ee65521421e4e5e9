#include "daemon/net/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/mem.h"
#include "daemon/util/refusals.h"

enum { ACCEPTS_PER_TURN = 64, PAUSE_MS = 100 };

struct listener {
    int fd;
    struct loop *loop;
    listener_accepted *accepted;
    void *context;
    uv_poll_t poll;
    uv_timer_t pause;
    int open_handles;
    ino_t file; /* of a local socket, else 0 */
    char name[NI_MAXHOST + NI_MAXSERV + 4];
};

static uint64_t client_of(int fd, const struct sockaddr_storage *peer)
{
    if (peer->ss_family == AF_UNIX) {
        struct ucred process = {0};
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &(socklen_t){sizeof process});
        /* A process in another container has no number here. */
        return process.pid ? UINT64_C(1) << 32 | (uint64_t)process.pid
                           : UINT64_C(2) << 32 | (uint64_t)fd;
    }
    if (peer->ss_family == AF_INET)
        return ((const struct sockaddr_in *)peer)->sin_addr.s_addr;
    uint64_t halves[2];
    memcpy(halves, &((const struct sockaddr_in6 *)peer)->sin6_addr, sizeof halves);
    return halves[0] * UINT64_C(0x9e3779b97f4a7c15) + halves[1];
}

/* Probes find a peer that vanished from an idle connection, in some three minutes. */
static void tune_tcp(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){15}, sizeof(int));
}

static void on_readable(uv_poll_t *poll, int status, int events);

static void end_pause(uv_timer_t *pause)
{
    uv_poll_start(&CONTAINER_OF(pause, struct listener, pause)->poll, UV_READABLE, on_readable);
}

static void begin_pause(struct listener *listener)
{
    static struct log_limit limit;
    log_limited(&limit, LEVEL_WARNING, NULL, "new connections to %s must wait: %m", listener->name);
    refusals_count(LIMIT_OPEN_FILES);
    uv_poll_stop(&listener->poll);
    uv_timer_start(&listener->pause, end_pause, PAUSE_MS, 0);
}

static void on_readable(uv_poll_t *poll, int status UNUSED, int events UNUSED)
{
    struct listener *listener = CONTAINER_OF(poll, struct listener, poll);
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct sockaddr_storage peer = {0};
        socklen_t size = sizeof peer;
        int fd =
            accept4(listener->fd, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            /* The socket stays readable while we lack descriptors or memory, so don't spin. */
            if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
                begin_pause(listener);
            return;
        }
        if (peer.ss_family != AF_UNIX)
            tune_tcp(fd);
        listener->accepted(listener->context, fd, client_of(fd, &peer));
    }
}

static int listen_at(const struct addrinfo *place)
{
    int fd = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, place->ai_addr, place->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int fault = errno;
    close(fd);
    return -fault;
}

static int open_socket(const char *address, int port, struct error *err)
{
    char port_text[16];
    snprintf(port_text, sizeof port_text, "%d", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *places;
    int fault = getaddrinfo(address, port_text, &hints, &places);
    int fd = fault ? -1 : listen_at(places);
    if (!fault)
        freeaddrinfo(places);
    if (fd < 0)
        error_record(err, ERROR_IO, "cannot listen on %s port %d: %s", address, port,
                     fault ? gai_strerror(fault) : strerror(-fd));
    return fd;
}

static void find_name(struct listener *listener)
{
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof own;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(listener->fd, (struct sockaddr *)&own, &size);
    if (own.ss_family == AF_UNIX) {
        const char *path = ((const struct sockaddr_un *)&own)->sun_path;
        snprintf(listener->name, sizeof listener->name, "%s%s", *path ? "" : "@", path + !*path);
        return;
    }
    getnameinfo((struct sockaddr *)&own, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(listener->name, sizeof listener->name, own.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s",
             host, port);
}

static void start(void *context)
{
    struct listener *listener = context;
    uv_loop_t *uv = loop_uv(listener->loop);
    if (uv_poll_init(uv, &listener->poll, listener->fd) != 0)
        return;
    uv_timer_init(uv, &listener->pause);
    listener->poll.data = listener->pause.data = listener;
    listener->open_handles = 2;
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

static void close_socket(const struct listener *listener)
{
    if (listener->file)
        socket_file_remove(listener->name, listener->file);
    close(listener->fd);
}

/* Takes the socket, even when it fails. */
static struct listener *start_copy(const struct listener *opened, struct error *err)
{
    AUTO_FREE struct listener *listener = mem_new(1, sizeof *listener);
    if (listener) {
        *listener = *opened;
        loop_call(listener->loop, start, listener);
        if (listener->open_handles)
            return MOVE(listener);
    }
    close_socket(opened);
    error_record(err, ERROR_IO, "cannot watch the socket of %s", opened->name);
    return NULL;
}

struct listener *listener_new(const char *address, int port, struct loop *loop,
                              listener_accepted *accepted, void *context, struct error *err)
{
    struct listener listener = {.loop = loop, .accepted = accepted, .context = context};
    listener.fd = open_socket(address, port, err);
    if (listener.fd < 0)
        return NULL;
    find_name(&listener);
    return start_copy(&listener, err);
}

struct listener *listener_new_local(const char *path, struct socket_rights rights,
                                    struct loop *loop, listener_accepted *accepted, void *context,
                                    struct error *err)
{
    struct listener listener = {.loop = loop, .accepted = accepted, .context = context};
    listener.fd = socket_file_listen(path, rights, &listener.file, err);
    if (listener.fd < 0)
        return NULL;
    snprintf(listener.name, sizeof listener.name, "%s", path);
    return start_copy(&listener, err);
}

struct listener *listener_adopt(int fd, struct loop *loop, listener_accepted *accepted,
                                void *context, struct error *err)
{
    struct listener listener = {.fd = fd, .loop = loop, .accepted = accepted, .context = context};
    find_name(&listener);
    return start_copy(&listener, err); /* libuv makes the socket non-blocking */
}

static void on_closed(uv_handle_t *handle)
{
    struct listener *listener = handle->data;
    if (--listener->open_handles == 0)
        mem_free(listener);
}

static void stop(void *context)
{
    struct listener *listener = context;
    uv_close((uv_handle_t *)&listener->poll, on_closed);
    uv_close((uv_handle_t *)&listener->pause, on_closed);
    close_socket(listener);
}

void listener_free(struct listener *listener)
{
    if (listener)
        loop_call(listener->loop, stop, listener);
}

const char *listener_name(const struct listener *listener)
{
    return listener->name;
}

bool listener_is_exposed(const struct listener *listener)
{
    return socket_is_exposed(listener->fd);
}

bool socket_is_exposed(int fd)
{
    struct sockaddr_storage own = {0};
    getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    if (own.ss_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)&own)->sin_addr.s_addr) >> 24 != IN_LOOPBACKNET;
    const struct in6_addr *address = &((const struct sockaddr_in6 *)&own)->sin6_addr;
    return own.ss_family == AF_INET6 && !IN6_IS_ADDR_LOOPBACK(address) &&
           !(IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}
