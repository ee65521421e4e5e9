#include "daemon/util/log_queue.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/util/task.h"

enum { HALF_BYTES = 128 << 10, FLUSH_S = 1 };

/* Callers fill one half while the thread writes the other. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t added, emptied;
    size_t size;
    int filling;
    bool is_writing;
    uint64_t unreported;
    void (*report_loss)(uint64_t lines);
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .added = PTHREAD_COND_INITIALIZER,
           .emptied = PTHREAD_COND_INITIALIZER};
static char halves[2][HALF_BYTES];
static _Atomic uint64_t dropped;

/* A pipe takes this much in one piece, so that another writer's text cannot split a line. */
static size_t whole_lines(const char *lines, size_t size)
{
    const char *last = memrchr(lines, '\n', MIN(size, PIPE_BUF));
    return last ? (size_t)(last + 1 - lines) : size;
}

void log_write_now(const char *lines, size_t size)
{
    while (size) {
        ssize_t written = write(STDERR_FILENO, lines, whole_lines(lines, size));
        if (written > 0) {
            lines += written;
            size -= (size_t)written;
        } else if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        } else if (written == 0 || errno != EINTR) {
            break;
        }
    }
    for (size_t i = 0; i < size; i++)
        if (lines[i] == '\n')
            atomic_fetch_add(&dropped, 1);
}

static void *write_lines(void *argument UNUSED)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        while (queue.size == 0) {
            queue.is_writing = false;
            pthread_cond_broadcast(&queue.emptied);
            pthread_cond_wait(&queue.added, &queue.lock);
        }
        const char *lines = halves[queue.filling];
        size_t size = queue.size;
        uint64_t lost = queue.unreported;
        queue.filling ^= 1;
        queue.size = queue.unreported = 0;
        queue.is_writing = true;
        pthread_mutex_unlock(&queue.lock);
        log_write_now(lines, size);
        if (lost)
            queue.report_loss(lost);
        pthread_mutex_lock(&queue.lock);
    }
    return NULL;
}

bool log_queue_start(void (*report_loss)(uint64_t lines), struct error *err)
{
    queue.report_loss = report_loss;
    pthread_t thread;
    if (!thread_start(&thread, "inferd-log", write_lines, NULL, err))
        return false;
    pthread_detach(thread); /* it may be stuck in a write when the process ends */
    return true;
}

void log_queue_add(const char *line, size_t size)
{
    pthread_mutex_lock(&queue.lock);
    if (size <= HALF_BYTES - queue.size) {
        memcpy(halves[queue.filling] + queue.size, line, size);
        queue.size += size;
    } else {
        queue.unreported++;
        atomic_fetch_add(&dropped, 1);
    }
    pthread_mutex_unlock(&queue.lock);
    pthread_cond_signal(&queue.added);
}

void log_queue_flush(void)
{
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec += FLUSH_S;
    pthread_mutex_lock(&queue.lock);
    while ((queue.size || queue.is_writing) &&
           pthread_cond_clockwait(&queue.emptied, &queue.lock, CLOCK_MONOTONIC, &end) == 0)
        continue;
    pthread_mutex_unlock(&queue.lock);
}

uint64_t log_queue_dropped(void)
{
    return atomic_load(&dropped);
}
