/* engine/plan/run.c: walks a plan's steps over an arena. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/poison.h"
#include "engine/ir/evaluate.h"
#include "engine/plan/plan.h"

static void release_data(struct arena *arena)
{
    arena->backend->free(MOVE(arena->data));
    budget_refund(arena->budget, arena->size_bytes);
    arena->size_bytes = 0;
}

void arena_clear(struct arena *arena)
{
    release_data(arena);
    mem_free(MOVE(arena->operands));
    arena->operand_capacity = 0;
}

bool arena_grow(struct arena *arena, size_t size_bytes, struct error *err)
{
    if (size_bytes <= arena->size_bytes)
        return true;

    release_data(arena);
    if (!budget_charge(arena->budget, size_bytes, err))
        return false;
    arena->size_bytes = size_bytes;
    arena->data = arena->backend->alloc(size_bytes);
    if (arena->data)
        return true;
    release_data(arena);
    return error_no_memory(err);
}

static bool arena_reserve(struct arena *arena, const struct plan *plan, struct error *err)
{
    size_t n_operands = plan->program->max_inputs + MAX_OUTPUTS;
    if (n_operands > arena->operand_capacity) {
        struct tensor *operands = mem_resize(arena->operands, n_operands, sizeof *operands);
        if (!operands)
            return error_no_memory(err);
        arena->operands = operands;
        arena->operand_capacity = n_operands;
    }
    return arena_grow(arena, plan->arena_bytes, err);
}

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

static bool enqueue_step(const struct plan *plan, const struct plan_step *planned,
                         struct queue *queue, const struct spaces *spaces, struct tensor *operands,
                         struct error *err)
{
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
    bool ok = program->backend->enqueue(queue, node->op, &step, err);
    poison_step(planned, &step, true);
    if (!ok)
        node_prefix_error(node, err);
    return ok;
}

static bool enqueue_steps(const struct plan *plan, struct queue *queue, const struct spaces *spaces,
                          struct tensor *operands, uint64_t *step_ns, struct error *err)
{
    for (size_t at = 0; at < plan->n_steps; at++) {
        uint64_t start_ns = step_ns ? clock_now_ns() : 0;
        if (!enqueue_step(plan, &plan->steps[at], queue, spaces, operands, err))
            return false;
        if (step_ns && !plan->program->backend->sync(queue, err))
            return false;
        if (step_ns)
            step_ns[at] += clock_now_ns() - start_ns;
    }
    return true;
}

bool plan_run(const struct plan *plan, struct queue *queue, struct arena *arena,
              const struct tensor *inputs, void *const *outputs, uint64_t *step_ns,
              struct error *err)
{
    const struct program *program = plan->program;
    const struct backend *backend = program->backend;
    if (!arena_reserve(arena, plan, err))
        return false;

    struct spaces spaces = {arena->data, inputs, outputs};
    poison_set(arena->data, plan->arena_bytes, true);
    bool ran = enqueue_steps(plan, queue, &spaces, arena->operands, step_ns, err);
    poison_set(arena->data, plan->arena_bytes, false);
    if (!ran)
        return false;
    for (size_t i = 0; i < program->graph->n_outputs; i++) {
        size_t size_bytes = tensor_bytes(&plan->outputs[i]);
        const void *result = size_bytes ? locate(&spaces, &plan->output_places[i]) : outputs[i];
        if (result != outputs[i])
            backend->copy(queue, outputs[i], result, size_bytes);
    }
    return backend->sync(queue, err);
}
