/* engine/cpu/worker.h: a computing thread's memory, and the parallel loop that it offers others. */
#pragma once
#include <stdatomic.h>

#include "base/mem.h"
#include "engine/cpu/arena.h"
#include "engine/cpu/pool.h"
#include "engine/ir/step.h"

/* A run of neighbouring tasks. Each thread has one to start on, so that from step to step it tends
 * to get the part of the image that is in its cache. Then it takes from the far end of the others,
 * which leaves their threads to go on in order. */
struct lane {
    _Alignas(MEM_ALIGNMENT) atomic_ptrdiff_t unclaimed;
    atomic_size_t next, end;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): helpers poll a line of its own */
struct worker {
    struct parallel parallel;
    struct arena arena;
    void *scratch;
    const atomic_bool *stop; /* of the current run, or NULL */
    size_t index;            /* in its pool */
    void (*call_helpers)(struct worker *worker, size_t wanted);

    /* The loop. Its owner writes the plain fields only while `state` is zero. */
    _Alignas(MEM_ALIGNMENT) atomic_uint state; /* LOOP_OPEN, plus the number of helpers inside */
    task_function *function;
    const void *context;
    size_t n_lanes;
    struct lane *lanes;
};

/* On failure the worker still needs clearing. */
bool worker_init(struct worker *worker, size_t index, size_t threads, struct budget *budget);
void worker_clear(struct worker *worker);

bool worker_has_open_loop(const struct worker *worker);
/* Runs tasks of the owner's loop, if it has one open, until they run out or `*leave` is not zero.
 * Returns whether there was a loop. */
bool worker_help(struct worker *helper, struct worker *owner, const atomic_size_t *leave);

static inline bool worker_is_stopped(const struct worker *worker)
{
    return worker->stop && atomic_load_explicit(worker->stop, memory_order_relaxed);
}

/* False, with ERROR_CANCELLED, if it is. */
static inline bool worker_check_stop(const struct worker *worker, struct error *err)
{
    return !worker_is_stopped(worker) || error_set(err, ERROR_CANCELLED, "the run was stopped");
}

static inline void cpu_relax(void)
{
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("yield");
#endif
}
