/* engine/device/run.c: runs a plan on a slot, partition by partition. */
#include <string.h>

#include "engine/cpu/run.h"
#include "engine/device/plan.h"
#include "engine/ir/evaluate.h"

/* Steps [begin, end) of a plan, all of one device. */
struct partition {
    const struct gpu_plan *plan;
    struct gpu_slot *slot;
    size_t begin, end;
    bool is_on_gpu;
};

/* Moves on to the next. Start with `begin` and `end` at zero. */
static bool partition_next(struct partition *partition)
{
    const struct gpu_plan *plan = partition->plan;
    partition->begin = partition->end;
    if (partition->begin == plan->n_steps)
        return false;
    partition->is_on_gpu = plan->steps[partition->begin].site->kind != SITE_CPU;
    while (partition->end < plan->n_steps &&
           (plan->steps[partition->end].site->kind != SITE_CPU) == partition->is_on_gpu)
        partition->end++;
    return true;
}

static void *locate(const struct gpu_slot *slot, struct address address)
{
    char *base = address.space == ADDRESS_PINNED  ? slot->pinned
                 : address.space == ADDRESS_ARENA ? slot->arena
                                                  : (char *)address.fixed;
    return base ? base + address.offset : NULL;
}

static const struct tensor *place_operands(struct gpu_slot *slot, const struct gpu_step *step)
{
    const struct node *node = step->instruction->node;
    for (size_t i = 0; i < node->n_inputs + node->n_outputs; i++) {
        slot->tensors[i] = step->operands[i];
        slot->tensors[i].data = locate(slot, step->addresses[i]);
    }
    return slot->tensors;
}

static bool run_on_cpu(const struct partition *partition, const struct gpu_step *step,
                       const struct tensor *operands, struct error *err)
{
    const struct node *node = step->instruction->node;
    struct step view = node_step(node, operands, partition->plan->placed->program->kernels);
    view.prepared = step->instruction->prepared.data;
    view.out_row_stride = step->out_row_stride;
    view.workspace = locate(partition->slot, step->workspace);
    return cpu_run_step(&partition->slot->worker, node->op, &view, err);
}

static bool enqueue_step(const struct partition *partition, const struct gpu_step *step,
                         const struct tensor *operands, struct error *err)
{
    struct gpu_slot *slot = partition->slot;
    const struct cuda_module *module = slot->gpu->module;
    const struct tensor *from = &operands[0], *to = &operands[1];
    switch (step->site->kind) {
    case SITE_CPU:
        return run_on_cpu(partition, step, operands, err);
    case SITE_UPLOAD:
        return module->upload(slot->queue, to->data, from->data, tensor_bytes(from), err);
    case SITE_DOWNLOAD:
        return module->download(slot->queue, to->data, from->data, tensor_bytes(from), err);
    case SITE_CONVERT:
        return module->convert(slot->queue, to, from, err);
    default:
        break;
    }
    struct cuda_step view = gpu_step_view(partition->plan, step, operands, slot);
    view.workspace = locate(slot, step->workspace);
    view.table = locate(slot, step->table);
    view.fault = (int *)slot->arena;
    return module->launch(step->site->op, &view, err);
}

static bool show(struct gpu_slot *slot, const struct gpu_step *step, const struct tensor *operands,
                 bool has_run, struct error *err)
{
    if (!slot->watcher)
        return true;
    if (step->site->kind != SITE_CPU)
        slot_begin(slot); /* only the step counts towards a hang */
    return (step->site->kind == SITE_CPU || slot->gpu->module->wait(slot->queue, err)) &&
           slot->watcher->see(slot->watcher, step, operands, has_run, err);
}

static bool enqueue_steps(const struct partition *partition, struct error *err)
{
    for (size_t at = partition->begin; at < partition->end; at++) {
        const struct gpu_step *step = &partition->plan->steps[at];
        const struct tensor *operands = place_operands(partition->slot, step);
        if (!show(partition->slot, step, operands, false, err) ||
            !enqueue_step(partition, step, operands, err) ||
            !show(partition->slot, step, operands, true, err)) {
            node_prefix_error(step->instruction->node, err);
            return false;
        }
    }
    return true;
}

/* All that one graph holds. */
static bool enqueue_partition(void *context, struct error *err)
{
    const struct partition *partition = context;
    struct gpu_slot *slot = partition->slot;
    const struct cuda_module *module = slot->gpu->module;
    size_t table_bytes = partition->plan->table_bytes;
    return (!table_bytes || module->upload(slot->queue, slot->arena + FAULT_FLAG_BYTES,
                                           slot->pinned + FAULT_FLAG_BYTES, table_bytes, err)) &&
           enqueue_steps(partition, err) &&
           module->download(slot->queue, slot->pinned, slot->arena, sizeof(int), err);
}

/* NULL means that its steps are launched one by one. A first run always is: that loads kernels and
 * libraries, which a capture may not, and spares shapes that never come again the cost. */
static struct cuda_graph *graph_for(struct partition *partition)
{
    struct gpu_slot *slot = partition->slot;
    if (!slot->gpu->uses_graphs || !partition->plan->has_run || slot->watcher)
        return NULL;
    bool is_new;
    struct cached_graph *entry =
        slot_graph(slot, partition->plan->first_key + partition->begin, &is_new);
    if (is_new) {
        struct error why;
        entry->graph = slot->gpu->module->capture(slot->queue, enqueue_partition, partition, &why);
        if (!entry->graph)
            gpu_log(slot->gpu, "launching kernels without a graph: %s", why.message);
    }
    return entry->graph;
}

static bool run_on_gpu(struct partition *partition, struct error *err)
{
    struct gpu_slot *slot = partition->slot;
    const struct cuda_module *module = slot->gpu->module;
    slot_begin(slot);
    struct cuda_graph *graph = graph_for(partition);
    bool queued =
        (!slot->flag_is_stale || module->zero(slot->queue, slot->arena, sizeof(int), err)) &&
        (graph ? module->replay(slot->queue, graph, err) : enqueue_partition(partition, err));
    slot->flag_is_stale = true;
    if (!slot_finish(slot, queued, err))
        return false;
    if (*(const int *)slot->pinned)
        return error_set(err, ERROR_INVALID, "a kernel met a value that is out of range");
    slot->flag_is_stale = false;
    slot->has_launched = true;
    return true;
}

static bool reserve(const struct gpu_plan *plan, struct gpu_slot *slot, struct error *err)
{
    return slot_tensors(slot, plan->placed->program->max_inputs + MAX_OUTPUTS, err) &&
           slot_reserve(slot, plan->arena_bytes, plan->pinned_bytes, err);
}

static void stage_inputs(const struct gpu_plan *plan, struct gpu_slot *slot,
                         const struct tensor *inputs)
{
    for (size_t i = 0; i < plan->n_staged; i++)
        memcpy(slot->pinned + plan->staged[i].offset, plan->staged[i].from,
               plan->staged[i].size_bytes);
    for (size_t i = 0; i < plan->placed->program->graph->n_inputs; i++) {
        char *to = locate(slot, plan->inputs[i]);
        size_t given_bytes = tensor_bytes(&inputs[i]);
        if (to && given_bytes)
            memcpy(to, inputs[i].data, given_bytes);
        if (to)
            memset(to + given_bytes, 0, tensor_bytes(&plan->shapes->inputs[i]) - given_bytes);
    }
}

bool gpu_plan_run(struct gpu_plan *plan, struct gpu_slot *slot, const struct run *run,
                  const struct tensor *outputs, struct error *err)
{
    if (!reserve(plan, slot, err))
        return false;
    stage_inputs(plan, slot, run->inputs);
    slot->worker.stop = run->stop;
    for (struct partition partition = {.plan = plan, .slot = slot}; partition_next(&partition);)
        if (!worker_check_stop(&slot->worker, err) ||
            !(partition.is_on_gpu ? run_on_gpu(&partition, err) : enqueue_steps(&partition, err)))
            return false;
    plan->has_run = true;

    for (size_t i = 0; i < plan->placed->program->graph->n_outputs; i++)
        if (tensor_bytes(&outputs[i]))
            memcpy(run->outputs[i], locate(slot, plan->outputs[i]), tensor_bytes(&outputs[i]));
    return true;
}

bool gpu_plan_warm(struct gpu_plan *plan, struct gpu_slot *slot, struct error *err)
{
    if (!reserve(plan, slot, err))
        return false;
    for (struct partition partition = {.plan = plan, .slot = slot}; partition_next(&partition);)
        if (partition.is_on_gpu)
            graph_for(&partition);
    return true;
}
