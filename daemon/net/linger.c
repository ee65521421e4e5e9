#include "daemon/net/linger.h"

#include <errno.h>
#include <unistd.h>

#include "base/mem.h"

enum { LINGER_MS = 30000, DISCARD_BYTES = 1 << 20 };

struct lingerer {
    struct lingerers *owner;
    struct list link;
    int fd, open_handles;
    uv_poll_t poll;
    uv_timer_t timer;
};

void lingerers_init(struct lingerers *lingerers, uv_loop_t *uv)
{
    *lingerers = (struct lingerers){.uv = uv, .limit_ms = LINGER_MS};
    list_init(&lingerers->sockets);
}

static void on_closed(uv_handle_t *handle)
{
    struct lingerer *lingerer = handle->data;
    if (--lingerer->open_handles == 0)
        mem_free(lingerer);
}

static void end(struct lingerer *lingerer)
{
    list_remove(&lingerer->link);
    lingerer->owner->count--;
    uv_close((uv_handle_t *)&lingerer->poll, on_closed);
    uv_close((uv_handle_t *)&lingerer->timer, on_closed);
    close(lingerer->fd);
}

static void on_readable(uv_poll_t *poll, int status, int events UNUSED)
{
    struct lingerer *lingerer = poll->data;
    char discarded[64 << 10];
    ssize_t size = status < 0 ? 0 : 1;
    for (size_t total = 0; size > 0 && total < DISCARD_BYTES; total += sizeof discarded)
        size = recv(lingerer->fd, discarded, sizeof discarded, 0);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        end(lingerer);
}

static void on_timeout(uv_timer_t *timer)
{
    end(timer->data);
}

void lingerers_add(struct lingerers *lingerers, int fd)
{
    if (lingerers->count == MAX_LINGERERS)
        end(CONTAINER_OF(lingerers->sockets.next, struct lingerer, link));
    struct lingerer *lingerer = mem_new(1, sizeof *lingerer);
    if (!lingerer || uv_poll_init(lingerers->uv, &lingerer->poll, fd) != 0) {
        mem_free(lingerer);
        close(fd);
        return;
    }
    shutdown(fd, SHUT_WR);
    uv_timer_init(lingerers->uv, &lingerer->timer);
    lingerer->poll.data = lingerer->timer.data = lingerer;
    lingerer->owner = lingerers;
    lingerer->fd = fd;
    lingerer->open_handles = 2;
    list_append(&lingerers->sockets, &lingerer->link);
    lingerers->count++;
    uv_poll_start(&lingerer->poll, UV_READABLE, on_readable);
    uv_timer_start(&lingerer->timer, on_timeout, lingerers->limit_ms, 0);
}

void lingerers_close(struct lingerers *lingerers)
{
    LIST_FOR_EACH (lingerer, struct lingerer, link, &lingerers->sockets)
        end(lingerer);
}
