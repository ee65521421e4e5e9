#include "engine/cpu/worker.h"

#include <sched.h>

enum { LOOP_OPEN = 1 << 30 };

/* A helper that takes longer than this over its last task has probably lost its core. */
enum { SPINS_BEFORE_YIELDING = 2000 };

/* Returns false if it left early, with tasks still to take. */
static bool take_tasks(struct worker *owner, size_t first_lane, void *scratch,
                       const atomic_size_t *leave)
{
    for (size_t turn = 0; turn < owner->n_lanes; turn++) {
        struct lane *lane = &owner->lanes[(first_lane + turn) % owner->n_lanes];
        while (atomic_load_explicit(&lane->unclaimed, memory_order_relaxed) > 0) {
            if (worker_is_stopped(owner))
                return true;
            if (leave && atomic_load_explicit(leave, memory_order_relaxed))
                return false;
            if (atomic_fetch_sub_explicit(&lane->unclaimed, 1, memory_order_relaxed) <= 0)
                break;
            size_t task = turn ? atomic_fetch_sub_explicit(&lane->end, 1, memory_order_relaxed) - 1
                               : atomic_fetch_add_explicit(&lane->next, 1, memory_order_relaxed);
            owner->function(owner->context, task, scratch);
        }
    }
    return true;
}

bool worker_has_open_loop(const struct worker *worker)
{
    return atomic_load(&worker->state) & LOOP_OPEN;
}

bool worker_help(struct worker *helper, struct worker *owner, const atomic_size_t *leave)
{
    unsigned state = atomic_load_explicit(&owner->state, memory_order_relaxed);
    do {
        if (!(state & LOOP_OPEN))
            return false;
    } while (!atomic_compare_exchange_weak(&owner->state, &state, state + 1));

    size_t threads = owner->parallel.threads;
    size_t first_lane = (helper->index + threads - owner->index) % threads;
    if (take_tasks(owner, first_lane, helper->scratch, leave))
        atomic_fetch_and(&owner->state, ~(unsigned)LOOP_OPEN);
    atomic_fetch_sub(&owner->state, 1);
    return true;
}

static void run_loop(struct parallel *parallel, size_t n_tasks, task_function *function,
                     const void *context)
{
    struct worker *worker = CONTAINER_OF(parallel, struct worker, parallel);
    size_t n_lanes = MIN(n_tasks, parallel->threads);
    if (n_lanes <= 1) {
        for (size_t task = 0; task < n_tasks && !worker_is_stopped(worker); task++)
            function(context, task, worker->scratch);
        return;
    }

    worker->function = function;
    worker->context = context;
    worker->n_lanes = n_lanes;
    for (size_t i = 0, begin = 0; i < n_lanes; i++) {
        size_t count = n_tasks / n_lanes + (i < n_tasks % n_lanes);
        atomic_store_explicit(&worker->lanes[i].unclaimed, (ptrdiff_t)count, memory_order_relaxed);
        atomic_store_explicit(&worker->lanes[i].next, begin, memory_order_relaxed);
        begin += count;
        atomic_store_explicit(&worker->lanes[i].end, begin, memory_order_relaxed);
    }
    atomic_store(&worker->state, LOOP_OPEN);
    worker->call_helpers(worker, n_lanes - 1);

    take_tasks(worker, 0, worker->scratch, NULL);
    atomic_fetch_and(&worker->state, ~(unsigned)LOOP_OPEN);
    for (size_t spins = 0; atomic_load(&worker->state); spins++) {
        if (spins < SPINS_BEFORE_YIELDING)
            cpu_relax();
        else
            sched_yield();
    }
}

bool worker_init(struct worker *worker, size_t index, size_t threads, struct budget *budget)
{
    *worker = (struct worker){
        .parallel = {.run = run_loop, .threads = threads},
        .arena = {.budget = budget},
        .scratch = mem_aligned(SCRATCH_BYTES + NESTING_BYTES),
        .index = index,
        .lanes = mem_aligned(threads * sizeof(struct lane)),
    };
    return worker->scratch && worker->lanes;
}

void worker_clear(struct worker *worker)
{
    arena_clear(&worker->arena);
    mem_free(worker->scratch);
    mem_free(worker->lanes);
}

struct worker *worker_new(struct budget *budget, struct error *err)
{
    OWNED(worker) *worker = mem_aligned(sizeof *worker);
    if (worker && worker_init(worker, 0, 1, budget))
        return MOVE(worker);
    error_no_memory(err);
    return NULL;
}

void worker_free(struct worker *worker)
{
    if (worker)
        worker_clear(worker);
    mem_free(worker);
}
