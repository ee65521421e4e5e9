/* daemon/util/task.h: work handed from one thread to another, and plain threads that take it. */
#pragma once
#include <pthread.h>
#include <stdint.h>

#include "base/error.h"
#include "base/list.h"

struct task {
    void (*run)(struct task *task); /* may free the task or post it again */
    struct list link;

    /* While it waits for task threads. */
    uint64_t client;
    struct list same_client; /* a ring, in order of arrival; only the first is linked */
};

struct task_threads;

struct task_threads *task_threads_new(int count, const char *name, struct error *err);
/* Runs the tasks that still wait, then ends the threads. */
void task_threads_free(struct task_threads *threads);
/* Such tasks start in order of arrival. */
void task_threads_post(struct task_threads *threads, struct task *task, void (*run)(struct task *));
/* For work whose length a client decides. Each client's tasks start in order, clients take turns,
 * and of several threads one client never holds all. A client of 0 is nobody. */
void task_threads_post_for(struct task_threads *threads, uint64_t client, struct task *task,
                           void (*run)(struct task *));

/* Starts a thread under a name that `top` and debuggers show. */
bool thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument,
                  struct error *err);
/* pthread_cond_wait, but only until that time of clock_now_ns. UINT64_MAX is never. */
void thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t end_ns);
