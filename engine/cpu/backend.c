#include "engine/cpu/backend.h"

#include <string.h>

#include "base/mem.h"
#include "engine/cpu/worker.h"

static bool supports(const struct node *node)
{
    return node->op->run != NULL;
}

static bool prepare(const struct node *node, const struct kernels *kernels, struct prepared *out,
                    struct error *err)
{
    return !node->op->prepare || node->op->prepare(node, kernels, out, err);
}

static size_t bind_step(const struct op *op, const struct step *step)
{
    return op->workspace_bytes ? op->workspace_bytes(step) : 0;
}

static bool check_stop(struct queue *queue, struct error *err)
{
    return !worker_is_stopped(queue_worker(queue)) ||
           error_set(err, ERROR_CANCELLED, "the run was stopped");
}

/* A stopped step leaves its output unfinished, so nothing may run after it. */
static bool enqueue(struct queue *queue, const struct op *op, struct step *step, struct error *err)
{
    step->parallel = &queue_worker(queue)->parallel;
    return op->run(step, err) && check_stop(queue, err);
}

static void copy(struct queue *queue UNUSED, void *to, const void *from, size_t size_bytes)
{
    memcpy(to, from, size_bytes);
}

const struct backend cpu_backend = {
    .name = "cpu",
    .supports = supports,
    .prepare = prepare,
    .bind = bind_step,
    .enqueue = enqueue,
    .copy = copy,
    .sync = check_stop,
    .alloc = mem_filled,
    .free = mem_free,
};
