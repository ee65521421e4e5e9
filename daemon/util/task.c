#include "daemon/util/task.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"

enum { NOBODY = 0 };

struct task_threads {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    struct list turns; /* the first waiting task of each client */
    bool ending;
    int count;
    struct task_thread {
        struct task_threads *owner;
        pthread_t id;
        uint64_t client; /* whose task it runs */
    } threads[];
};

bool thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument,
                  struct error *err)
{
    int fault = pthread_create(thread, NULL, function, argument);
    if (fault)
        return error_set(err, ERROR_NO_MEMORY, "cannot start a thread: %s", strerror(fault));
    pthread_setname_np(*thread, name);
    return true;
}

static bool may_start(const struct task_threads *threads, uint64_t client)
{
    int held = 0;
    for (int i = 0; i < threads->count; i++)
        held += threads->threads[i].client == client;
    return client == NOBODY || held == 0 || held < threads->count - 1;
}

/* The client's next task goes to the end of the line. */
static struct task *take_task(struct task_threads *threads)
{
    LIST_FOR_EACH (task, struct task, link, &threads->turns) {
        if (!may_start(threads, task->client))
            continue;
        struct task *next = CONTAINER_OF(task->same_client.next, struct task, same_client);
        list_remove(&task->link);
        list_remove(&task->same_client);
        if (next != task)
            list_append(&threads->turns, &next->link);
        return task;
    }
    return NULL;
}

/* A task that may not start yet needs no signal: its client's threads come here when they end. */
static struct task *await_task(struct task_thread *self)
{
    struct task_threads *threads = self->owner;
    struct task *task;
    pthread_mutex_lock(&threads->lock);
    self->client = NOBODY;
    while (!(task = take_task(threads)) && !threads->ending)
        pthread_cond_wait(&threads->posted, &threads->lock);
    if (task)
        self->client = task->client;
    pthread_mutex_unlock(&threads->lock);
    return task;
}

static void *run_tasks(void *self)
{
    for (struct task *task; (task = await_task(self));)
        task->run(task);
    return NULL;
}

struct task_threads *task_threads_new(int count, const char *name, struct error *err)
{
    struct task_threads *threads =
        mem_new(1, sizeof *threads + (size_t)count * sizeof(struct task_thread));
    if (!threads) {
        error_no_memory(err);
        return NULL;
    }
    pthread_mutex_init(&threads->lock, NULL);
    pthread_cond_init(&threads->posted, NULL);
    list_init(&threads->turns);
    for (; threads->count < count; threads->count++) {
        struct task_thread *thread = &threads->threads[threads->count];
        thread->owner = threads;
        if (!thread_start(&thread->id, name, run_tasks, thread, err)) {
            task_threads_free(threads);
            return NULL;
        }
    }
    return threads;
}

void task_threads_free(struct task_threads *threads)
{
    if (!threads)
        return;
    pthread_mutex_lock(&threads->lock);
    threads->ending = true;
    pthread_cond_broadcast(&threads->posted);
    pthread_mutex_unlock(&threads->lock);
    for (int i = 0; i < threads->count; i++)
        pthread_join(threads->threads[i].id, NULL);
    pthread_cond_destroy(&threads->posted);
    pthread_mutex_destroy(&threads->lock);
    mem_free(threads);
}

static struct task *first_task_of(const struct task_threads *threads, uint64_t client)
{
    LIST_FOR_EACH (task, struct task, link, &threads->turns)
        if (task->client == client)
            return task;
    return NULL;
}

void task_threads_post_for(struct task_threads *threads, uint64_t client, struct task *task,
                           void (*run)(struct task *))
{
    task->run = run;
    task->client = client;
    list_init(&task->same_client);
    pthread_mutex_lock(&threads->lock);
    struct task *first = first_task_of(threads, client);
    if (first)
        list_append(&first->same_client, &task->same_client);
    else
        list_append(&threads->turns, &task->link);
    pthread_mutex_unlock(&threads->lock);
    pthread_cond_signal(&threads->posted);
}

void task_threads_post(struct task_threads *threads, struct task *task, void (*run)(struct task *))
{
    task_threads_post_for(threads, NOBODY, task, run);
}

void thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t end_ns)
{
    struct timespec end = {(time_t)(end_ns / NS_PER_S), (long)(end_ns % NS_PER_S)};
    if (end_ns == UINT64_MAX)
        pthread_cond_wait(condition, lock);
    else
        pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &end);
}
