/* engine/ir/step.h: what an operator sees when it runs. */
#pragma once
#include "base/tensor.h"

/* Each thread has this much scratch memory, aligned to MEM_ALIGNMENT, for the task at hand. */
enum { SCRATCH_BYTES = 4 << 20 };
/* This much follows it, for a task that runs other operators. No other task writes there. */
enum { NESTING_BYTES = 2 << 20 };

typedef void task_function(const void *context, size_t task, void *scratch);

struct parallel {
    /* Calls `function` for each task below `n_tasks`, in any order and on any thread, and returns
     * when all are done. Once the run is cancelled it skips the tasks that have not begun, so a
     * long loop belongs here even if threads would not help it. Tasks start no loops themselves. */
    void (*run)(struct parallel *parallel, size_t n_tasks, task_function *function,
                const void *context);
    size_t threads; /* how many may join in; results must not depend on it */
};

struct step {
    const void *attrs;
    const void *prepared; /* what the operator's `prepare` made, or NULL */
    /* A hint: the next large weights that a step will want, to fetch into the cache. */
    const void *later_weights;
    size_t later_weight_bytes;
    const struct kernels *kernels;
    size_t n_in, n_out;
    const struct tensor *in; /* an absent optional input has DTYPE_NONE */
    const struct tensor *out;
    size_t out_row_stride; /* for OP_STRIDED_OUTPUT: elements from one row to the next, or 0 */
    void *workspace;       /* as much as `workspace_bytes` asked for, shared by the tasks */
    struct parallel *parallel;
};

static inline void step_parallel(const struct step *step, size_t n_tasks, task_function *function,
                                 const void *context)
{
    step->parallel->run(step->parallel, n_tasks, function, context);
}

typedef void range_function(const void *context, size_t begin, size_t end, void *scratch);

/* Covers [0, count) with ranges, in parallel where the work repays it. `item_cost` is about the
 * number of bytes that one item reads and writes. */
void step_parallel_ranges(const struct step *step, size_t count, size_t item_cost,
                          range_function *function, const void *context);

/* Runs one stretch of work that threads cannot share. False if the run has been cancelled. */
bool step_alone(const struct step *step, void (*function)(void *context, void *scratch),
                void *context);
