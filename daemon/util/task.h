/* daemon/util/task.h: work handed from one thread to another, and plain threads that take it. */
#pragma once
#include <pthread.h>

#include "base/error.h"
#include "base/list.h"

struct task {
    void (*run)(struct task *task); /* may free the task or post it again */
    struct list link;
};

struct task_threads;

/* Tasks start in order of arrival. */
struct task_threads *task_threads_new(int count, const char *name, struct error *err);
/* Runs the tasks that still wait, then ends the threads. */
void task_threads_free(struct task_threads *threads);
void task_threads_post(struct task_threads *threads, struct task *task, void (*run)(struct task *));

/* Starts a thread under a name that `top` and debuggers show. */
bool thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument,
                  struct error *err);
