#include "daemon/events.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/macros.h"

static atomic_uint counts[EVENT_COUNT];
static int bell_fd = -1;

/* Signals are caught by a handler, as OpenBLAS may have threads that we cannot make block them. */
static void on_signal(int number)
{
    int saved_errno = errno;
    events_post(number == SIGHUP ? EVENT_RELOAD : EVENT_STOP);
    errno = saved_errno;
}

bool events_init(struct error *err)
{
    bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell_fd < 0)
        return error_set(err, ERROR_IO, "cannot wait for signals: %m");
    struct sigaction caught = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &caught, NULL);
    sigaction(SIGINT, &caught, NULL);
    sigaction(SIGHUP, &caught, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    return true;
}

void events_post(enum event event)
{
    atomic_fetch_add(&counts[event], 1);
    eventfd_write(bell_fd, 1);
}

unsigned events_take(enum event event)
{
    return atomic_exchange(&counts[event], 0);
}

void events_wait(uint64_t until_ns)
{
    uint64_t now_ns = clock_now_ns();
    if (until_ns <= now_ns)
        return;
    uint64_t wait_ms = (until_ns - now_ns - 1) / NS_PER_MS + 1;
    poll(&(struct pollfd){.fd = bell_fd, .events = POLLIN}, 1, (int)MIN(wait_ms, INT_MAX));
    eventfd_read(bell_fd, &(eventfd_t){0});
}
