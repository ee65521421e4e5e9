#include "tests/fuzz/served.h"

#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/events.h"
#include "daemon/serve.h"
#include "daemon/util/log.h"

static struct settings settings;
static pthread_t thread;
static struct sockaddr_un socket_place = {AF_UNIX, "served.sock"};
static struct sockaddr_in http_place, grpc_place;

static void *run_daemon(void *unused)
{
    struct error err;
    if (!log_start(LOG_FORMAT_TEXT, LEVEL_ERROR, &err) || !serve(&settings, &err))
        fuzz_fail(__FILE__, __LINE__, err.message);
    return unused;
}

static void stop(void)
{
    events_post(EVENT_STOP);
    pthread_join(thread, NULL);
}

/* The socket stays bound, but never listens. So only the daemon can get that port. */
static int reserve_port(struct sockaddr_in *place)
{
    *place = (struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    FUZZ_CHECK(bind(fd, (struct sockaddr *)place, sizeof *place) == 0);
    FUZZ_CHECK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    FUZZ_CHECK(getsockname(fd, (struct sockaddr *)place, &(socklen_t){sizeof *place}) == 0);
    return ntohs(place->sin_port);
}

static int try_to_connect(enum served_door door)
{
    bool is_local = door == SERVED_SOCKET;
    const struct sockaddr_in *place = door == SERVED_GRPC ? &grpc_place : &http_place;
    int fd = socket(is_local ? AF_UNIX : AF_INET, SOCK_STREAM, 0);
    /* Closed connections must not use up the machine's ports. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if ((is_local ? connect(fd, (struct sockaddr *)&socket_place, sizeof socket_place)
                  : connect(fd, (struct sockaddr *)place, sizeof *place)) == 0)
        return fd;
    close(fd);
    return -1;
}

static bool is_ready(void)
{
    static const char probe[] = "GET /v2/health/ready HTTP/1.0\r\n\r\n";
    char status[16] = {0};
    int fd = try_to_connect(SERVED_HTTP);
    if (fd < 0)
        return false;
    send(fd, probe, strlen(probe), MSG_NOSIGNAL);
    recv(fd, status, sizeof status - 1, MSG_WAITALL);
    close(fd);
    return strstr(status, " 200") != NULL;
}

static void start(void)
{
    static char http_port[32], grpc_port[32];
    static char *const arguments[] = {
        "inferd",
        "--model-repository=models",
        "--model-control-mode=none",
        "--socket=served.sock",
        http_port,
        grpc_port,
        "--device=cpu",
        "--threads=2",
        "--max-tensor-size=1M",
        "--max-body-size=4M",
        "--max-request-memory=64M",
    };
    snprintf(http_port, sizeof http_port, "--http-port=%d", reserve_port(&http_place));
    snprintf(grpc_port, sizeof grpc_port, "--grpc-port=%d", reserve_port(&grpc_place));
    struct error err;
    if (!settings_init(&settings, &err) ||
        !settings_parse(&settings, COUNT_OF(arguments), arguments, &err))
        fuzz_fail(__FILE__, __LINE__, err.message);
    FUZZ_CHECK(pthread_create(&thread, NULL, run_daemon, NULL) == 0);
    while (!is_ready())
        usleep(1000);
    atexit(stop);
}

void served_talk(enum served_door door, const uint8_t *data, size_t size, struct buffer *answer)
{
    static const struct timespec pause = {.tv_nsec = 400000};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    struct pollfd peer = {try_to_connect(door), POLLIN, 0};
    FUZZ_CHECK(peer.fd >= 0);

    /* In two parts, which the daemon may or may not read together. */
    fuzz_seed_by(data, size);
    size_t cut = fuzz_below(size);
    send(peer.fd, data, cut, MSG_NOSIGNAL | MSG_DONTWAIT);
    send(peer.fd, data + cut, size - cut, MSG_NOSIGNAL | MSG_DONTWAIT);

    /* The end of our side makes the daemon end its own, so no input runs into the next. */
    for (bool has_paused = false;;) {
        if (!has_paused &&
            ppoll(&peer, 1, &pause, NULL) <= 0) { /* libFuzzer's alarm interrupts it */
            has_paused = true;
            shutdown(peer.fd, SHUT_WR);
        }
        char bytes[4096];
        ssize_t got = recv(peer.fd, bytes, sizeof bytes, 0);
        if (got <= 0)
            break;
        buffer_append(answer, bytes, (size_t)got);
    }
    close(peer.fd);
}
