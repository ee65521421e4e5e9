/* Linked into a copy of the daemon, so that a test can fail its allocations.
 *
 * The test connects to the Unix socket that $STARVER_SOCKET names, and sends numbers of 8 bytes.
 * Each n has the nth allocation from then on fail, or none if it is 0. The answer, one byte, says
 * whether the one before has failed. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/mem.h"

static void *obey(void *listener)
{
    int fd = accept(*(int *)listener, NULL, NULL);
    for (uint64_t n, doomed = 0; recv(fd, &n, sizeof n, MSG_WAITALL) == sizeof n;) {
        mem_fail_allocation(0);
        bool has_failed = doomed && mem_allocation_count() >= doomed;
        doomed = n ? mem_allocation_count() + n : 0;
        mem_fail_allocation(doomed);
        send(fd, &has_failed, 1, MSG_NOSIGNAL);
    }
    mem_fail_allocation(0);
    return NULL;
}

__attribute__((constructor)) static void start(void)
{
    static int listener;
    const char *path = getenv("STARVER_SOCKET");
    struct sockaddr_un place = {.sun_family = AF_UNIX};
    snprintf(place.sun_path, sizeof place.sun_path, "%s", path ? path : "");
    listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    pthread_t thread;
    if (!path || bind(listener, (struct sockaddr *)&place, sizeof place) != 0 ||
        listen(listener, 1) != 0 || pthread_create(&thread, NULL, obey, &listener) != 0)
        abort();
    pthread_detach(thread);
}
