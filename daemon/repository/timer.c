/* daemon/repository/timer.c: requests that wait for a load, and the thread that keeps their
 * deadlines and the loader's timetable. It never touches a disk, so it is never late. */
#include "base/clock.h"
#include "daemon/repository/state.h"

/* Waits. All but the public calls are made under the lock. */

static void end_wait(struct load_wait *wait)
{
    list_remove(&wait->link);
    MOVE(wait->entry)->n_waits--;
    wait->done(wait);
}

void timer_end_waits(struct repository *repository, struct entry *entry)
{
    /* Those that came as a poll let the model sleep on are for the chores to serve. */
    if (entry && (entry->n_waits == 0 || (entry->is_asleep && !entry->fault)))
        return;
    LIST_FOR_EACH (wait, struct load_wait, link, &repository->waits) {
        if (entry && wait->entry != entry)
            continue;
        if (repository_check_running(repository, &wait->error))
            wait->version = entry_get(entry, wait->name, wait->number, &wait->error);
        end_wait(wait);
    }
}

/* Returns the next deadline. */
static uint64_t expire_waits(struct repository *repository, uint64_t now_ns)
{
    uint64_t next_ns = NO_DEADLINE;
    LIST_FOR_EACH (wait, struct load_wait, link, &repository->waits) {
        if (now_ns < wait->deadline_ns) {
            next_ns = MIN(next_ns, wait->deadline_ns);
            continue;
        }
        error_record(&wait->error, ERROR_DEADLINE,
                     "model '%s': Request timeout expired while the model was loading; %s sets the "
                     "wait",
                     wait->name, wait->timeout_ns ? "the timeout parameter" : "max_queue_wait");
        end_wait(wait);
    }
    return next_ns;
}

static void set_alarm(struct repository *repository, uint64_t when_ns)
{
    if (when_ns < repository->alarm_ns)
        pthread_cond_signal(&repository->alarm_moved);
}

static void plan_chores(struct repository *repository, uint64_t when_ns)
{
    repository->chores_ns = MIN(repository->chores_ns, when_ns);
    if (!repository->has_chores_posted)
        set_alarm(repository, repository->chores_ns);
}

static bool begin_wait(struct repository *repository, struct load_wait *wait)
{
    struct error *err = &wait->error;
    struct entry *entry = entry_find(repository, wait->name);
    if (wait->is_cancelled)
        return error_set(err, ERROR_CANCELLED, "the request was cancelled");
    if (!repository_check_running(repository, err))
        return false;
    if (!entry || !entry->is_asleep) {
        wait->version = entry_get(entry, wait->name, wait->number, err);
        return false;
    }
    if (entry->n_waits >= entry->max_waits)
        return error_set(err, ERROR_UNAVAILABLE,
                         "model '%s': Exceeds maximum queue size: %d requests wait for it to load, "
                         "which is its max_queue_length",
                         wait->name, entry->n_waits);
    uint64_t timeout_ns = wait->timeout_ns ? wait->timeout_ns : entry->max_wait_ns;
    wait->deadline_ns = time_after(wait->start_ns, timeout_ns);
    wait->entry = entry;
    entry->n_waits++;
    list_append(&repository->waits, &wait->link);
    set_alarm(repository, wait->deadline_ns);
    plan_chores(repository, 0);
    return true;
}

void repository_await(struct repository *repository, struct load_wait *wait)
{
    wait->start_ns = clock_now_ns();
    pthread_mutex_lock(&repository->lock);
    if (!begin_wait(repository, wait))
        wait->done(wait);
    pthread_mutex_unlock(&repository->lock);
}

void repository_cancel_wait(struct repository *repository, struct load_wait *wait)
{
    pthread_mutex_lock(&repository->lock);
    wait->is_cancelled = true;
    if (wait->entry) {
        error_record(&wait->error, ERROR_CANCELLED, "the request was cancelled");
        end_wait(wait);
    }
    pthread_mutex_unlock(&repository->lock);
}

uint64_t load_wait_time_left(const struct load_wait *wait)
{
    uint64_t waited_ns = clock_now_ns() - wait->start_ns;
    return wait->timeout_ns ? wait->timeout_ns - MIN(waited_ns, wait->timeout_ns - 1) : 0;
}

/* Chores, which run on the loader. */

/* The entry that has been waited for the longest. */
static struct entry *find_awaited(struct repository *repository)
{
    pthread_mutex_lock(&repository->lock);
    struct load_wait *first =
        list_item(&repository->waits, repository->waits.next, offsetof(struct load_wait, link));
    struct entry *entry = first ? first->entry : NULL;
    pthread_mutex_unlock(&repository->lock);
    return entry;
}

/* Files that were found wanting are not read again for every request. */
static void wake(struct repository *repository, struct entry *entry)
{
    struct error ignored;
    if (load_may_succeed(repository, entry)) {
        load_entry(repository, entry, LOAD_BY_REQUEST, &ignored);
        return;
    }
    pthread_mutex_lock(&repository->lock);
    timer_end_waits(repository, entry);
    pthread_mutex_unlock(&repository->lock);
}

static void run_chores(struct task *task)
{
    struct repository *repository = CONTAINER_OF(task, struct repository, chores);
    struct entry *awaited = find_awaited(repository);
    if (awaited)
        wake(repository, awaited);
    uint64_t poll_ns = NO_DEADLINE, tidy_ns = NO_DEADLINE;
    if (!atomic_load(&repository->is_closed)) {
        poll_ns = survey_poll(repository);
        tidy_ns = room_tidy(repository);
    }

    pthread_mutex_lock(&repository->lock);
    repository->has_chores_posted = false;
    plan_chores(repository, list_is_empty(&repository->waits) ? MIN(poll_ns, tidy_ns) : 0);
    pthread_mutex_unlock(&repository->lock);
}

void timer_ask_for_chores(struct repository *repository)
{
    pthread_mutex_lock(&repository->lock);
    plan_chores(repository, 0);
    pthread_mutex_unlock(&repository->lock);
}

void *timer_main(void *context)
{
    struct repository *repository = context;
    pthread_mutex_lock(&repository->lock);
    while (!atomic_load(&repository->is_aborted)) {
        uint64_t now_ns = clock_now_ns(), alarm_ns = expire_waits(repository, now_ns);
        if (!repository->has_chores_posted && now_ns >= repository->chores_ns) {
            repository->has_chores_posted = true;
            repository->chores_ns = NO_DEADLINE;
            task_threads_post(repository->loader, &repository->chores, run_chores);
        }
        if (!repository->has_chores_posted)
            alarm_ns = MIN(alarm_ns, repository->chores_ns);
        repository->alarm_ns = alarm_ns;
        thread_wait_until(&repository->alarm_moved, &repository->lock, alarm_ns);
    }
    pthread_mutex_unlock(&repository->lock);
    return NULL;
}
