#include "daemon/util/task.h"

#include <string.h>

#include "base/mem.h"

struct task_threads {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    struct list tasks;
    bool ending;
    int count;
    pthread_t threads[];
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

static struct task *await_task(struct task_threads *threads)
{
    pthread_mutex_lock(&threads->lock);
    while (list_is_empty(&threads->tasks) && !threads->ending)
        pthread_cond_wait(&threads->posted, &threads->lock);
    struct list *link = list_pop(&threads->tasks);
    pthread_mutex_unlock(&threads->lock);
    return link ? CONTAINER_OF(link, struct task, link) : NULL;
}

static void *run_tasks(void *threads)
{
    for (struct task *task; (task = await_task(threads));)
        task->run(task);
    return NULL;
}

struct task_threads *task_threads_new(int count, const char *name, struct error *err)
{
    struct task_threads *threads = mem_new(1, sizeof *threads + (size_t)count * sizeof(pthread_t));
    if (!threads) {
        error_no_memory(err);
        return NULL;
    }
    pthread_mutex_init(&threads->lock, NULL);
    pthread_cond_init(&threads->posted, NULL);
    list_init(&threads->tasks);
    for (; threads->count < count; threads->count++) {
        if (!thread_start(&threads->threads[threads->count], name, run_tasks, threads, err)) {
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
        pthread_join(threads->threads[i], NULL);
    pthread_cond_destroy(&threads->posted);
    pthread_mutex_destroy(&threads->lock);
    mem_free(threads);
}

void task_threads_post(struct task_threads *threads, struct task *task, void (*run)(struct task *))
{
    task->run = run;
    pthread_mutex_lock(&threads->lock);
    list_append(&threads->tasks, &task->link);
    pthread_mutex_unlock(&threads->lock);
    pthread_cond_signal(&threads->posted);
}
