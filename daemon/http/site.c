#include "daemon/http/site.h"

#include <limits.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/mem.h"
#include "daemon/http/tls.h"

/* It must hold the headers, and bounds the size of a read. More is slower, as each request zeroes
 * it. */
enum { LEAST_CONNECTION_MEMORY_BYTES = 128 << 10 };

struct site {
    struct lobby lobby;

    uv_poll_t mhd_poll, watch_poll;
    uv_check_t check; /* runs libmicrohttpd once for all that a turn of the loop brought */
    uv_idle_t hurry;  /* keeps the loop from sleeping */
    uv_timer_t timer;
    int open_handles;
    uv_sem_t stopped;
};

static void on_closed(uv_handle_t *handle)
{
    struct site *site = handle->data;
    if (--site->open_handles == 0)
        uv_sem_post(&site->stopped);
}

static void close_if_own(uv_handle_t *handle, void *site)
{
    if (handle->data == site)
        uv_close(handle, on_closed);
}

static void close_all(struct site *site)
{
    uv_walk(loop_uv(site->lobby.venue.loop), close_if_own, site);
    if (site->lobby.mhd)
        MHD_stop_daemon(site->lobby.mhd);
    lingerers_close(&site->lobby.lingerers);
}

static void on_mhd_readable(uv_poll_t *poll, int status UNUSED, int events UNUSED)
{
    ((struct site *)poll->data)->lobby.venue.has_work = true;
}

static void on_watch_readable(uv_poll_t *poll, int status UNUSED, int events UNUSED)
{
    lobby_attend_watch(&((struct site *)poll->data)->lobby);
}

static void on_hurry(uv_idle_t *hurry)
{
    ((struct site *)hurry->data)->lobby.venue.has_work = true;
}

static void on_timer(uv_timer_t *timer)
{
    uv_idle_start(&((struct site *)timer->data)->hurry, on_hurry);
}

static void on_check(uv_check_t *check)
{
    struct site *site = check->data;
    if (!site->lobby.venue.has_work)
        return;
    site->lobby.venue.has_work = false;
    MHD_run(site->lobby.mhd);
    lobby_park_handshakes(&site->lobby);
    /* Stopping it with a suspended connection would abort. */
    if (site->lobby.venue.is_stopping && site->lobby.venue.suspended == 0 &&
        site->lobby.venue.background == 0) {
        close_all(site);
        return;
    }

    MHD_UNSIGNED_LONG_LONG wait_ms;
    bool has_timeout = MHD_get_timeout(site->lobby.mhd, &wait_ms) == MHD_YES;
    uv_idle_stop(&site->hurry);
    /* Its descriptor may never signal this work, such as a resumption from within the run. */
    if (site->lobby.venue.has_work || (has_timeout && wait_ms == 0))
        uv_idle_start(&site->hurry, on_hurry);
    else if (!has_timeout)
        uv_timer_stop(&site->timer);
    else
        uv_timer_start(&site->timer, on_timer, wait_ms, 0);
}

static void own_handle(struct site *site, void *handle)
{
    ((uv_handle_t *)handle)->data = site;
    site->open_handles++;
}

static bool watch(struct site *site, uv_poll_t *poll, int fd, uv_poll_cb on_readable)
{
    if (uv_poll_init(loop_uv(site->lobby.venue.loop), poll, fd) != 0)
        return false;
    own_handle(site, poll);
    return uv_poll_start(poll, UV_READABLE, on_readable) == 0;
}

/* The router decodes a path only after it has cut it into segments. */
static size_t keep_escapes(void *context UNUSED, struct MHD_Connection *mhd UNUSED, char *text)
{
    return strlen(text);
}

static struct MHD_Daemon *start_mhd(struct lobby *lobby)
{
    const struct settings *settings = lobby->venue.settings;
    bool has_tls = access_has_https(lobby->venue.door->access);
    size_t memory_bytes = MAX(LEAST_CONNECTION_MEMORY_BYTES, 2 * settings->max_header_bytes);
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_NO_LISTEN_SOCKET |
                     (has_tls ? MHD_USE_TLS : 0);
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, connection_on_request, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, connection_on_completed, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, lobby_on_connection, lobby,
        MHD_OPTION_URI_LOG_CALLBACK, connection_on_first_line, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, memory_bytes,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX,
        MHD_OPTION_ARRAY, tls_options(has_tls),
        MHD_OPTION_END);
    /* clang-format on */
}

static void start(void *context)
{
    struct site *site = context;
    uv_loop_t *uv = loop_uv(site->lobby.venue.loop);
    lingerers_init(&site->lobby.lingerers, uv);
    uv_check_init(uv, &site->check);
    uv_idle_init(uv, &site->hurry);
    uv_timer_init(uv, &site->timer);
    uv_timer_init(uv, &site->lobby.pace_timer);
    own_handle(site, &site->check);
    own_handle(site, &site->lobby.pace_timer);
    own_handle(site, &site->hurry);
    own_handle(site, &site->timer);

    site->lobby.mhd = start_mhd(&site->lobby);
    if (site->lobby.mhd &&
        watch(site, &site->watch_poll, site->lobby.watch_fd, on_watch_readable) &&
        watch(site, &site->mhd_poll,
              MHD_get_daemon_info(site->lobby.mhd, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
              on_mhd_readable)) {
        uv_check_start(&site->check, on_check);
    } else {
        site->lobby.venue.is_stopping = true;
        close_all(site);
    }
}

static void stop(void *context)
{
    lobby_stop(&((struct site *)context)->lobby);
}

struct site *site_new(const struct venue *venue, struct site_counts *counts, struct error *err)
{
    struct site *site = mem_new(1, sizeof *site);
    if (!site) {
        error_no_memory(err);
        return NULL;
    }
    site->lobby.venue = *venue;
    site->lobby.counts = counts;
    list_init(&site->lobby.connections);
    list_init(&site->lobby.surplus);
    list_init(&site->lobby.shaking_hands);
    site->lobby.watch_fd = epoll_create1(EPOLL_CLOEXEC);
    uv_sem_init(&site->stopped, 0);
    loop_call(venue->loop, start, site);
    if (!site->lobby.venue.is_stopping)
        return site;
    site_free(site);
    error_record(err, ERROR_IO, "cannot start libmicrohttpd, for lack of descriptors or memory");
    return NULL;
}

void site_free(struct site *site)
{
    if (!site)
        return;
    loop_call(site->lobby.venue.loop, stop, site);
    uv_sem_wait(&site->stopped);
    uv_sem_destroy(&site->stopped);
    if (site->lobby.watch_fd >= 0)
        close(site->lobby.watch_fd);
    mem_free(site);
}

void site_add(struct site *site, struct arrival arrival)
{
    lobby_add(&site->lobby, arrival);
}
