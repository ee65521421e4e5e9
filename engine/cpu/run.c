#include "engine/cpu/run.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/poison.h"
#include "engine/ir/evaluate.h"

struct spaces {
    char *arena;
    const struct tensor *inputs;
    void *const *outputs;
};

/* Where an empty tensor or workspace lies, since C allows no arithmetic on NULL. */
static _Alignas(MEM_ALIGNMENT) char no_elements[1];

/* An empty or absent tensor may have no address. */
static void *offset_by(void *data, size_t offset)
{
    return data ? (char *)data + offset : NULL;
}

static void *locate(const struct spaces *spaces, const struct place *place)
{
    switch (place->space) {
    case PLACE_ARENA:
        return spaces->arena + place->offset;
    case PLACE_INPUT:
        return offset_by(spaces->inputs[place->index].data, place->offset);
    case PLACE_OUTPUT:
        return (char *)spaces->outputs[place->index] + place->offset;
    default:
        return offset_by(place->fixed, place->offset);
    }
}

/* Looks only a few steps ahead, as those in between would push the weights out of the cache. */
static void hint_later_weights(const struct plan *plan, const struct plan_step *planned,
                               struct step *step)
{
    enum { STEPS_AHEAD = 4, LEAST_BYTES = 48 << 10, CACHED_MODEL_BYTES = 512 << 10 };
    if (plan->program->weight_bytes <= CACHED_MODEL_BYTES)
        return;
    size_t at = (size_t)(planned - plan->steps), end = MIN(at + 1 + STEPS_AHEAD, plan->n_steps);
    while (++at < end && !step->later_weights) {
        const struct prepared *later = &plan->steps[at].instruction->prepared;
        if (later->size_bytes >= LEAST_BYTES) {
            step->later_weights = later->data;
            step->later_weight_bytes = later->size_bytes;
        }
    }
}

/* Under AddressSanitizer the arena is closed, but for what belongs to the step at hand. */
static void poison_step(const struct plan_step *planned, const struct step *step, bool is_poisoned)
{
    for (size_t i = 0; POISON_WORKS && i < step->n_in + step->n_out; i++) {
        const struct tensor *operand = &step->in[i];
        if (planned->places[i].space != PLACE_ARENA)
            continue;
        size_t size_bytes = tensor_bytes(operand);
        if (i == step->n_in && step->out_row_stride)
            size_bytes +=
                (shape_span(&operand->shape, 0, operand->shape.rank - 1) - 1) *
                (step->out_row_stride - (size_t)operand->shape.dims[operand->shape.rank - 1]) *
                dtype_size(operand->dtype);
        poison_set(operand->data, size_bytes, is_poisoned);
    }
    poison_set(step->workspace, planned->workspace_bytes, is_poisoned);
}

bool cpu_run_step(struct worker *worker, const struct op *op, struct step *step, struct error *err)
{
    step->parallel = &worker->parallel;
    /* A stopped step leaves its output unfinished, so nothing may run after it. */
    return op->run(step, err) && worker_check_stop(worker, err);
}

static bool run_planned_step(struct worker *worker, const struct plan *plan,
                             const struct plan_step *planned, const struct spaces *spaces,
                             struct error *err)
{
    struct tensor *operands = worker->arena.operands;
    const struct program *program = plan->program;
    const struct node *node = planned->instruction->node;
    for (size_t i = 0; i < node->n_inputs + node->n_outputs; i++) {
        operands[i] = planned->operands[i];
        operands[i].data = locate(spaces, &planned->places[i]);
        if (!operands[i].data && operands[i].dtype && !shape_count(&operands[i].shape))
            operands[i].data = no_elements;
    }
    struct step step = node_step(node, operands, program->kernels);
    step.prepared = planned->instruction->prepared.data;
    hint_later_weights(plan, planned, &step);
    step.out_row_stride = planned->out_row_stride;
    step.workspace =
        planned->workspace_bytes ? spaces->arena + planned->workspace_offset : no_elements;
    poison_step(planned, &step, false);
    bool ok = cpu_run_step(worker, node->op, &step, err);
    poison_step(planned, &step, true);
    if (!ok)
        node_prefix_error(node, err);
    return ok;
}

static bool run_steps(struct worker *worker, const struct plan *plan, const struct spaces *spaces,
                      uint64_t *step_ns, struct error *err)
{
    for (size_t at = 0; at < plan->n_steps; at++) {
        uint64_t start_ns = step_ns ? clock_now_ns() : 0;
        if (!run_planned_step(worker, plan, &plan->steps[at], spaces, err))
            return false;
        if (step_ns)
            step_ns[at] += clock_now_ns() - start_ns;
    }
    return true;
}

bool cpu_run_plan(struct worker *worker, const struct plan *plan, const struct tensor *inputs,
                  void *const *outputs, uint64_t *step_ns, struct error *err)
{
    const struct program *program = plan->program;
    struct arena *arena = &worker->arena;
    if (!arena_reserve_operands(arena, program->max_inputs + MAX_OUTPUTS, err) ||
        !arena_grow(arena, plan->arena_bytes, err))
        return false;

    struct spaces spaces = {arena->data, inputs, outputs};
    poison_set(arena->data, plan->arena_bytes, true);
    bool ran = run_steps(worker, plan, &spaces, step_ns, err);
    poison_set(arena->data, plan->arena_bytes, false);
    if (!ran)
        return false;
    for (size_t i = 0; i < program->graph->n_outputs; i++) {
        size_t size_bytes = tensor_bytes(&plan->outputs[i]);
        const void *result = size_bytes ? locate(&spaces, &plan->output_places[i]) : outputs[i];
        if (result != outputs[i])
            memcpy(outputs[i], result, size_bytes);
    }
    return worker_check_stop(worker, err);
}
