/* Clients take turns on task threads. A task that never starts fails its test by the time limit. */
#include <semaphore.h>
#include <stdatomic.h>

#include "daemon/util/task.h"
#include "tests/support/test.h"

enum { MOST_CHORES = 8 };

/* Notes its name as it starts, and then waits to be let go. */
struct chore {
    struct task task;
    char name;
};

static struct chore chores[MOST_CHORES];
static char order[MOST_CHORES + 1];
static atomic_size_t n_started;
static size_t n_posted;
static sem_t started, released;

static void run_chore(struct task *task)
{
    order[n_started++] = CONTAINER_OF(task, struct chore, task)->name;
    sem_post(&started);
    sem_wait(&released);
}

static struct task_threads *start_threads(int count)
{
    struct error err;
    n_started = n_posted = 0;
    memset(order, 0, sizeof order);
    sem_init(&started, 0, 0);
    sem_init(&released, 0, 0);
    struct task_threads *threads = task_threads_new(count, "chores", &err);
    ASSERT_OK(threads, err);
    return threads;
}

static void post(struct task_threads *threads, uint64_t client, const char *names)
{
    for (; *names; names++) {
        struct chore *chore = &chores[n_posted++];
        chore->name = *names;
        task_threads_post_for(threads, client, &chore->task, run_chore);
    }
}

static void await_starts(int count)
{
    while (count--)
        sem_wait(&started);
}

static void finish(struct task_threads *threads)
{
    for (size_t i = 0; i < n_posted; i++)
        sem_post(&released);
    task_threads_free(threads);
    ck_assert_uint_eq(n_started, n_posted);
}

TEST(clients_take_turns_and_each_keeps_its_order)
{
    struct task_threads *threads = start_threads(1);
    post(threads, 1, "a");
    await_starts(1);
    post(threads, 1, "bcd");
    post(threads, 2, "XY");
    post(threads, 0, "12");
    finish(threads);
    ck_assert_str_eq(order, "abX1cY2d");
}

TEST(a_client_leaves_the_last_thread_to_others)
{
    struct task_threads *threads = start_threads(3);
    post(threads, 1, "aaaa");
    await_starts(2);
    post(threads, 2, "X");
    await_starts(1);
    ck_assert_str_eq(order, "aaX");
    finish(threads);
}

TEST(tasks_of_nobody_may_take_every_thread)
{
    struct task_threads *threads = start_threads(3);
    post(threads, 0, "111");
    await_starts(3);
    finish(threads);
}
