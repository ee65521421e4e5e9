#include "daemon/net/loop.h"

#include "base/mem.h"
#include "engine/cpu/pool.h"

struct loop {
    uv_loop_t uv;
    uv_async_t bell;
    pthread_t thread;
    pthread_mutex_t lock;
    struct list tasks;
    uv_prepare_t bedtime;
    struct list deferred;
    struct worker *worker;
};

static void run_all(struct list *tasks)
{
    for (struct list *link; (link = list_pop(tasks));) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
    }
}

static void run_tasks(uv_async_t *bell)
{
    struct loop *loop = CONTAINER_OF(bell, struct loop, bell);
    /* Tasks that arrive meanwhile wait for the next turn, so that sockets get theirs. */
    struct list due;
    pthread_mutex_lock(&loop->lock);
    list_insert_after(&loop->tasks, &due);
    list_remove(&loop->tasks);
    pthread_mutex_unlock(&loop->lock);
    run_all(&due);
}

/* One list serves all front ends, as the work of one can end a request of another. */
static void run_deferred(uv_prepare_t *bedtime)
{
    run_all(&CONTAINER_OF(bedtime, struct loop, bedtime)->deferred);
}

static void *run_loop(void *uv)
{
    uv_run(uv, UV_RUN_DEFAULT);
    return NULL;
}

static void close_handles(void *context)
{
    struct loop *loop = context;
    uv_close((uv_handle_t *)&loop->bell, NULL);
    uv_close((uv_handle_t *)&loop->bedtime, NULL);
}

static bool start(struct loop *loop, struct error *err)
{
    int fault = uv_loop_init(&loop->uv);
    if (fault)
        return error_set(err, ERROR_IO, "cannot make an event loop: %s", uv_strerror(fault));
    uv_async_init(&loop->uv, &loop->bell, run_tasks); /* shares the loop's own descriptor */
    uv_prepare_init(&loop->uv, &loop->bedtime);
    uv_prepare_start(&loop->bedtime, run_deferred);
    if (thread_start(&loop->thread, "inferd-loop", run_loop, &loop->uv, err))
        return true;
    close_handles(loop);
    run_loop(&loop->uv);
    uv_loop_close(&loop->uv);
    return false;
}

struct loop *loop_new(struct error *err)
{
    AUTO_FREE struct loop *loop = mem_new(1, sizeof *loop);
    if (!loop) {
        error_no_memory(err);
        return NULL;
    }
    pthread_mutex_init(&loop->lock, NULL);
    list_init(&loop->tasks);
    list_init(&loop->deferred);
    loop->worker = worker_new(NULL, err);
    if (loop->worker && start(loop, err))
        return MOVE(loop);
    worker_free(loop->worker);
    return NULL;
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    loop_call(loop, close_handles, loop);
    pthread_join(loop->thread, NULL);
    uv_loop_close(&loop->uv);
    pthread_mutex_destroy(&loop->lock);
    worker_free(loop->worker);
    mem_free(loop);
}

uv_loop_t *loop_uv(struct loop *loop)
{
    return &loop->uv;
}

struct worker *loop_worker(struct loop *loop)
{
    return loop->worker;
}

void loop_defer(struct loop *loop, struct task *task)
{
    if (list_is_empty(&task->link))
        list_append(&loop->deferred, &task->link);
}

void loop_post(struct loop *loop, struct task *task, void (*run)(struct task *))
{
    task->run = run;
    pthread_mutex_lock(&loop->lock);
    list_append(&loop->tasks, &task->link);
    pthread_mutex_unlock(&loop->lock);
    uv_async_send(&loop->bell);
}

void loop_dispatch(struct loop *loop, struct task *task, void (*run)(struct task *))
{
    if (pthread_equal(pthread_self(), loop->thread))
        run(task);
    else
        loop_post(loop, task, run);
}

struct call {
    struct task task;
    void (*function)(void *context);
    void *context;
    uv_sem_t returned;
};

static void run_call(struct task *task)
{
    struct call *call = CONTAINER_OF(task, struct call, task);
    call->function(call->context);
    uv_sem_post(&call->returned);
}

void loop_call(struct loop *loop, void (*function)(void *context), void *context)
{
    struct call call = {.function = function, .context = context};
    uv_sem_init(&call.returned, 0);
    loop_post(loop, &call.task, run_call);
    uv_sem_wait(&call.returned);
    uv_sem_destroy(&call.returned);
}
