#include "engine/plan/memory.h"

#include <string.h>

#include "base/checked.h"
#include "base/mem.h"
#include "engine/ops/operands.h"

/* These keep planning in line with the number of steps. Past them it only wastes some memory. */
enum { MAX_EXTENTS = 256, MAX_NESTING = 64 };

/* The bytes of a value and of its views. */
struct block {
    bool is_computed; /* by a step; otherwise it is an input or a constant */
    size_t size_bytes;
    size_t last; /* the last step that needs it */
    struct plan_step *writer;
    struct block *parent; /* the concatenation of which it is a part */
    int depth;            /* how many parents it has */
    struct place place;   /* within the parent, if there is one */
    bool is_allocated;
};

/* A stretch of the arena that is in use until the end of step `last`. */
struct extent {
    size_t begin, end, last;
};

struct planner {
    struct plan *plan;
    const struct bound_value *values;
    struct block *blocks;   /* by the id of the source value */
    struct extent *extents; /* in order of address */
    size_t n_extents;
    bool overflowed;
};

static struct block *block_of(const struct planner *planner, const struct value *value)
{
    return &planner->blocks[planner->values[value->id].source];
}

/* Whether the value is all of a block that is still ours to place. */
static bool is_movable(const struct planner *planner, const struct value *value)
{
    const struct block *block = block_of(planner, value);
    return block->is_computed && block->place.space == PLACE_ARENA && !block->parent &&
           block->size_bytes == tensor_bytes(&planner->values[value->id].tensor);
}

static void find_lifetimes(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const struct graph *graph = plan->program->graph;
    for (size_t id = 0; id < plan->program->n_values; id++)
        planner->blocks[id].place.fixed = planner->values[id].tensor.data;
    for (size_t i = 0; i < graph->n_inputs; i++)
        if (!plan->inputs[i].data)
            block_of(planner, graph->inputs[i].value)->place =
                (struct place){.space = PLACE_INPUT, .index = i};

    for (size_t at = 0; at < plan->n_steps; at++) {
        const struct node *node = plan->steps[at].instruction->node;
        for (size_t i = 0; i < node->n_inputs; i++)
            if (node->inputs[i])
                block_of(planner, node->inputs[i])->last = at;
        for (size_t i = 0; i < node->n_outputs; i++)
            *block_of(planner, node->outputs[i]) = (struct block){
                .is_computed = true,
                .size_bytes = tensor_bytes(&planner->values[node->outputs[i]->id].tensor),
                .last = at,
                .writer = &plan->steps[at],
                .place.space = PLACE_ARENA,
            };
    }

    for (size_t i = 0; i < graph->n_outputs; i++) {
        struct block *block = block_of(planner, graph->outputs[i].value);
        block->last = plan->n_steps; /* a part of a block is copied out at the end */
        if (is_movable(planner, graph->outputs[i].value))
            block->place = (struct place){.space = PLACE_OUTPUT, .index = i};
    }
}

/* Has the producers of a concatenation write straight into it: any of them where its part is
 * contiguous, and those that take a row stride where it is a range of channels. */
static void nest_parts(struct planner *planner, const struct plan_step *step)
{
    const struct node *node = step->instruction->node;
    const struct tensor *whole = &step->operands[node->n_inputs];
    int rank = whole->shape.rank;
    int axis = axis_from_start(((const struct axis_attrs *)node->attrs)->axis, rank);
    bool contiguous = shape_span(&whole->shape, 0, axis) == 1;
    struct block *parent = block_of(planner, node->outputs[0]);
    if (parent->depth == MAX_NESTING)
        return;

    size_t offset = 0;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct value *input = node->inputs[i];
        struct block *part = block_of(planner, input);
        bool strided = axis == rank - 1 && input->n_uses == 1 &&
                       part == &planner->blocks[input->id] && input->producer &&
                       input->producer->op->traits & OP_STRIDED_OUTPUT;
        if (is_movable(planner, input) && (contiguous || strided)) {
            part->parent = parent;
            part->depth = parent->depth + 1;
            part->place.offset = offset;
            if (!contiguous)
                part->writer->out_row_stride = (size_t)whole->shape.dims[axis];
            for (struct block *outer = parent; outer; outer = outer->parent)
                outer->last = MAX(outer->last, part->last);
        }
        offset += shape_span(&step->operands[i].shape, axis, rank) * dtype_size(whole->dtype);
    }
}

/* Joins the two neighbours whose lives end closest together. Returns the new count. */
static size_t join_extents(struct extent *extents, size_t count)
{
    size_t best = 1, least_apart = SIZE_MAX;
    for (size_t i = 1; i < count; i++) {
        size_t a = extents[i - 1].last, b = extents[i].last, apart = MAX(a, b) - MIN(a, b);
        if (apart < least_apart) {
            best = i;
            least_apart = apart;
        }
    }
    extents[best - 1].end = extents[best].end;
    extents[best - 1].last = MAX(extents[best - 1].last, extents[best].last);
    memmove(&extents[best], &extents[best + 1], (count - best - 1) * sizeof *extents);
    return count - 1;
}

/* Takes the tightest gap that fits, so that tensors keep reusing memory that is in the cache. */
static size_t allocate(struct planner *planner, size_t size_bytes, size_t now, size_t last)
{
    struct extent *extents = planner->extents;
    size_t kept = 0;
    for (size_t i = 0; i < planner->n_extents; i++)
        if (extents[i].last >= now)
            extents[kept++] = extents[i];
    if (kept == MAX_EXTENTS)
        kept = join_extents(extents, kept);

    size_bytes = round_up(MAX(size_bytes, 1), MEM_ALIGNMENT);
    size_t best = kept, best_gap = SIZE_MAX;
    for (size_t i = 0; i < kept; i++) {
        size_t gap = extents[i].begin - (i ? extents[i - 1].end : 0);
        if (gap >= size_bytes && gap < best_gap) {
            best = i;
            best_gap = gap;
        }
    }
    struct extent extent = {.begin = best ? extents[best - 1].end : 0, .last = last};
    planner->overflowed |= !checked_add(extent.begin, size_bytes, &extent.end);
    memmove(&extents[best + 1], &extents[best], (kept - best) * sizeof extent);
    extents[best] = extent;
    planner->n_extents = kept + 1;
    planner->plan->arena_bytes = MAX(planner->plan->arena_bytes, extent.end);
    return extent.begin;
}

static bool lies_within(const struct block *part, const struct block *whole)
{
    while (part && part != whole)
        part = part->parent;
    return part != NULL;
}

static bool may_overwrite(const struct planner *planner, size_t at, const struct block *block)
{
    const struct plan_step *step = &planner->plan->steps[at];
    const struct node *node = step->instruction->node;
    const struct tensor *output = &step->operands[node->n_inputs];
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct tensor *input = &step->operands[i];
        if (node->inputs[i] && lies_within(block_of(planner, node->inputs[i]), block) &&
            (!op_input_in(node->op->in_place_inputs, i) || !is_movable(planner, node->inputs[i]) ||
             !shape_equal(&input->shape, &output->shape) ||
             dtype_size(input->dtype) != dtype_size(output->dtype)))
            return false;
    }
    return block->last == at;
}

static bool take_over_input(struct planner *planner, size_t at, struct block *output)
{
    const struct node *node = planner->plan->steps[at].instruction->node;
    for (size_t i = 0; i < node->n_inputs; i++) {
        if (!node->inputs[i] || !op_input_in(node->op->in_place_inputs, i))
            continue;
        const struct block *input = block_of(planner, node->inputs[i]);
        if (!may_overwrite(planner, at, input))
            continue;
        for (size_t e = 0; e < planner->n_extents; e++) {
            struct extent *extent = &planner->extents[e];
            if (extent->begin <= input->place.offset && input->place.offset < extent->end)
                extent->last = MAX(extent->last, output->last);
        }
        output->place.offset = input->place.offset;
        return true;
    }
    return false;
}

static void allocate_step(struct planner *planner, size_t at)
{
    struct plan_step *step = &planner->plan->steps[at];
    const struct node *node = step->instruction->node;
    for (size_t i = 0; i < node->n_outputs; i++) {
        struct block *own = block_of(planner, node->outputs[i]), *block = own;
        while (block->parent)
            block = block->parent;
        if (block->is_allocated || block->place.space != PLACE_ARENA)
            continue;
        block->is_allocated = true;
        if (i > 0 || block != own || !take_over_input(planner, at, block))
            block->place.offset = allocate(planner, block->size_bytes, at, block->last);
    }
    if (step->workspace_bytes)
        step->workspace_offset = allocate(planner, step->workspace_bytes, at, at);
}

static struct place place_of(const struct planner *planner, const struct value *value)
{
    if (!value)
        return (struct place){0};
    const struct block *block = block_of(planner, value);
    size_t offset = planner->values[value->id].offset_bytes;
    for (; block->parent; block = block->parent)
        offset += block->place.offset;
    struct place place = block->place;
    place.offset += offset;
    return place;
}

bool memory_plan(struct plan *plan, const struct bound_value *values, struct error *err)
{
    const struct program *program = plan->program;
    AUTO_FREE struct block *blocks = mem_new(program->n_values, sizeof *blocks);
    struct extent extents[MAX_EXTENTS];
    if (!blocks)
        return error_no_memory(err);
    struct planner planner = {.plan = plan, .values = values, .blocks = blocks, .extents = extents};

    find_lifetimes(&planner);
    for (size_t at = plan->n_steps; at-- > 0;) /* outer concatenations first */
        if (plan->steps[at].instruction->node->op == &op_concat)
            nest_parts(&planner, &plan->steps[at]);
    for (size_t at = 0; at < plan->n_steps; at++)
        allocate_step(&planner, at);
    if (planner.overflowed)
        return error_set(err, ERROR_TOO_LARGE, "the run needs more memory than can be addressed");

    for (size_t at = 0; at < plan->n_steps; at++) {
        struct plan_step *step = &plan->steps[at];
        const struct node *node = step->instruction->node;
        for (size_t i = 0; i < node->n_inputs; i++)
            step->places[i] = place_of(&planner, node->inputs[i]);
        for (size_t i = 0; i < node->n_outputs; i++)
            step->places[node->n_inputs + i] = place_of(&planner, node->outputs[i]);
    }
    for (size_t i = 0; i < program->graph->n_outputs; i++)
        plan->output_places[i] = place_of(&planner, program->graph->outputs[i].value);
    return true;
}
