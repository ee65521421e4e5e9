#include "engine/cpu/pool.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "base/clock.h"
#include "engine/cpu/worker.h"

/* Waking a thread takes tens of microseconds, too long to pay at each layer, so a helper spins
 * between a run's loops. Spinning for longer would starve other threads of a busy machine. */
static const uint64_t spin_ns = 100 * NS_PER_US;
enum { ARENA_IDLE_S = 5 };

struct member {
    struct worker worker;
    struct pool *pool;
    pthread_t thread;
    pthread_cond_t wake;
    bool is_asleep;
};

struct pool {
    pthread_mutex_t lock; /* guards the jobs, `is_ending` and who is asleep */
    struct pool_job *first_job, **last_link;
    bool is_ending;
    atomic_size_t n_waiting, n_running, n_asleep; /* jobs, jobs, threads */
    struct member *members;
    size_t n_members, n_started;
};

/* The lowest numbers go first, so that light traffic keeps few arenas and caches warm. */
static void wake_locked(struct pool *pool, size_t wanted)
{
    for (size_t i = 0; i < pool->n_members && wanted; i++) {
        struct member *member = &pool->members[i];
        if (!member->is_asleep)
            continue;
        member->is_asleep = false;
        pool->n_asleep--;
        wanted--;
        pthread_cond_signal(&member->wake);
    }
}

static void call_helpers(struct worker *worker, size_t wanted)
{
    struct pool *pool = CONTAINER_OF(worker, struct member, worker)->pool;
    size_t asleep = pool->n_asleep, occupied = asleep + pool->n_running;
    size_t spinning = pool->n_members - MIN(occupied, pool->n_members);
    if (!asleep || spinning >= wanted)
        return;
    pthread_mutex_lock(&pool->lock);
    wake_locked(pool, wanted - spinning);
    pthread_mutex_unlock(&pool->lock);
}

static void help_others(struct member *member)
{
    struct pool *pool = member->pool;
    uint64_t give_up_ns = clock_now_ns() + spin_ns;
    while (pool->n_running && !pool->n_waiting) {
        bool helped = false;
        for (size_t i = 0; i < pool->n_members; i++)
            helped |= worker_help(&member->worker, &pool->members[i].worker, &pool->n_waiting);
        if (helped)
            give_up_ns = clock_now_ns() + spin_ns;
        else if (clock_now_ns() > give_up_ns)
            return;
        cpu_relax();
    }
}

static bool has_open_loop(const struct pool *pool)
{
    for (size_t i = 0; pool->n_running && i < pool->n_members; i++)
        if (worker_has_open_loop(&pool->members[i].worker))
            return true;
    return false;
}

static void sleep_locked(struct member *member)
{
    struct pool *pool = member->pool;
    struct timespec release_time;
    clock_gettime(CLOCK_MONOTONIC, &release_time);
    release_time.tv_sec += ARENA_IDLE_S;

    /* An owner opens its loop and then counts the sleepers. Doing the same in the other order means
     * that it wakes this thread, or this thread sees the loop. */
    pool->n_asleep++;
    if (has_open_loop(pool)) {
        pool->n_asleep--;
        return;
    }
    member->is_asleep = true;
    while (member->is_asleep) {
        if (!member->worker.arena.data) {
            pthread_cond_wait(&member->wake, &pool->lock);
        } else if (pthread_cond_clockwait(&member->wake, &pool->lock, CLOCK_MONOTONIC,
                                          &release_time) == ETIMEDOUT) {
            pthread_mutex_unlock(&pool->lock);
            arena_clear(&member->worker.arena);
            pthread_mutex_lock(&pool->lock);
        }
    }
}

static void run_first_job_locked(struct member *member)
{
    struct pool *pool = member->pool;
    struct pool_job *job = pool->first_job;
    pool->first_job = job->next;
    if (!pool->first_job)
        pool->last_link = &pool->first_job;
    pool->n_waiting--;
    pool->n_running++;
    pthread_mutex_unlock(&pool->lock);
    job->run(job, &member->worker);
    pthread_mutex_lock(&pool->lock);
    pool->n_running--;
}

static void *serve(void *argument)
{
    struct member *member = argument;
    struct pool *pool = member->pool;
    pthread_mutex_lock(&pool->lock);
    while (pool->first_job || !pool->is_ending) {
        if (pool->first_job) {
            run_first_job_locked(member);
            continue;
        }
        pthread_mutex_unlock(&pool->lock);
        help_others(member);
        pthread_mutex_lock(&pool->lock);
        if (!pool->first_job && !pool->is_ending)
            sleep_locked(member);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static bool start_threads(struct pool *pool, struct error *err)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved); /* signals belong to the program's own threads */
    int failure = 0;
    while (pool->n_started < pool->n_members && !failure) {
        struct member *member = &pool->members[pool->n_started];
        failure = pthread_create(&member->thread, NULL, serve, member);
        if (!failure) {
            pthread_setname_np(member->thread, "inferd-worker");
            pool->n_started++;
        }
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    errno = failure;
    return !failure || error_set(err, ERROR_NO_MEMORY, "cannot start a thread: %m");
}

static bool add_members(struct pool *pool, size_t count, struct budget *budget)
{
    pool->members = mem_aligned(count * sizeof *pool->members);
    while (pool->members && pool->n_members < count) {
        struct member *member = &pool->members[pool->n_members];
        *member = (struct member){.pool = pool, .wake = PTHREAD_COND_INITIALIZER};
        if (!worker_init(&member->worker, pool->n_members++, count, budget))
            return false;
        member->worker.call_helpers = call_helpers;
    }
    return pool->members != NULL;
}

struct pool *pool_new(int threads, struct budget *budget, struct error *err)
{
    OWNED(pool) *pool = mem_new(1, sizeof *pool);
    if (pool)
        *pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER, .last_link = &pool->first_job};
    if (!pool || !add_members(pool, (size_t)MAX(threads, 1), budget)) {
        error_no_memory(err);
        return NULL;
    }
    return start_threads(pool, err) ? MOVE(pool) : NULL;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->is_ending = true;
    wake_locked(pool, pool->n_members);
    pthread_mutex_unlock(&pool->lock);

    for (size_t i = 0; i < pool->n_started; i++)
        pthread_join(pool->members[i].thread, NULL);
    for (size_t i = 0; i < pool->n_members; i++)
        worker_clear(&pool->members[i].worker);
    mem_free(pool->members);
    mem_free(pool);
}

void pool_submit(struct pool *pool, struct pool_job *job)
{
    job->next = NULL;
    pthread_mutex_lock(&pool->lock);
    *pool->last_link = job;
    pool->last_link = &job->next;
    pool->n_waiting++;
    wake_locked(pool, 1);
    pthread_mutex_unlock(&pool->lock);
}

struct call {
    struct pool_job job;
    void (*function)(void *context, struct worker *worker);
    void *context;
    sem_t done;
};

static void run_call(struct pool_job *job, struct worker *worker)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->function(call->context, worker);
    sem_post(&call->done);
}

void pool_call(struct pool *pool, void (*function)(void *context, struct worker *worker),
               void *context)
{
    struct call call = {.job.run = run_call, .function = function, .context = context};
    sem_init(&call.done, 0, 0);
    pool_submit(pool, &call.job);
    while (sem_wait(&call.done) != 0)
        ; /* a signal interrupted it */
    sem_destroy(&call.done);
}
