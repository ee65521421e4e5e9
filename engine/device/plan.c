/* engine/device/plan.c: orders a program's steps by phase, and lays out both devices' memory. */
#include "engine/device/plan.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/clock.h"
#include "engine/plan/memory.h"

/* Tuning bounds its own time, but waits its turn. That is no hang. */
enum { TUNING_ALLOWANCE_S = 60 };

struct builder {
    struct gpu_plan *plan;
    struct plan *shapes;
    const struct bound_value *values;
    const struct site **makers; /* by id, for what is on the GPU */
    size_t *output_offsets, host_arena_offset;
    bool overflowed;
};

/* The steps that touch one device's memory, laid out as if there were no others. */
struct side {
    bool is_gpu;
    struct plan plan;
    size_t next; /* step, while they are read back */
};

static const struct site *site_of(const struct gpu_program *placed, const struct plan_step *step)
{
    return &placed->sites[step->instruction - placed->program->instructions];
}

static int by_phase(const void *a, const void *b, void *placed)
{
    const struct site *first = site_of(placed, a), *second = site_of(placed, b);
    if (first->phase != second->phase)
        return first->phase < second->phase ? -1 : 1;
    return (first > second) - (first < second);
}

static bool touches(const struct site *site, const struct side *side)
{
    return site->kind == SITE_UPLOAD || site->kind == SITE_DOWNLOAD ||
           side->is_gpu == (site->kind != SITE_CPU);
}

static bool operand_is_on_gpu(const struct gpu_step *step, size_t index)
{
    const struct node *node = step->instruction->node;
    switch (step->site->kind) {
    case SITE_CPU:
        return false;
    case SITE_UPLOAD:
        return index == 1;
    case SITE_DOWNLOAD:
        return index == 0;
    default:
        return index >= node->n_inputs || !op_input_in(site_host_inputs(step->site, node), index);
    }
}

static size_t n_operands(const struct gpu_step *step)
{
    return step->instruction->node->n_inputs + step->instruction->node->n_outputs;
}

/* Takes the next stretch of a memory that so far ends at `*end`. */
static size_t take(struct builder *builder, size_t *end, size_t size_bytes)
{
    size_t begin = *end;
    builder->overflowed |= !checked_add(begin, size_bytes, end) || *end > PTRDIFF_MAX;
    *end = builder->overflowed ? 0 : round_up(*end, DEVICE_ALIGNMENT);
    return begin;
}

static bool set_storage_types(struct gpu_step *step, struct error *err)
{
    for (size_t i = 0; i < n_operands(step); i++) {
        struct tensor *operand = &step->operands[i];
        if (!operand_is_on_gpu(step, i))
            continue;
        if (shape_count(&operand->shape) > INT32_MAX)
            return error_set(err, ERROR_UNSUPPORTED, "a tensor has 2^31 elements or more");
        bool is_converted = step->site->kind == SITE_CONVERT && i == 0;
        if (operand->dtype == DTYPE_F32 && (step->site->floats == DTYPE_F16) != is_converted)
            operand->dtype = DTYPE_F16;
        operand->data = NULL;
    }
    return true;
}

struct cuda_step gpu_step_view(const struct gpu_plan *plan, const struct gpu_step *step,
                               const struct tensor *operands, const struct gpu_slot *slot)
{
    const struct node *node = step->instruction->node;
    return (struct cuda_step){
        .attrs = node->attrs,
        .device = slot->gpu->device,
        .precision = site_precision(step->site, plan->placed->precision),
        .floats = step->site->floats,
        .weights = step->site->weights,
        .host = step->site->host,
        .choice = step->choice,
        .n_in = node->n_inputs,
        .n_out = node->n_outputs,
        .in = operands,
        .out = operands + node->n_inputs,
        .out_row_stride = step->out_row_stride,
        .stream = slot->gpu->module->stream(slot->queue),
    };
}

static size_t stage(struct builder *builder, const void *from, size_t size_bytes)
{
    struct gpu_plan *plan = builder->plan;
    size_t offset = take(builder, &plan->pinned_bytes, size_bytes);
    plan->staged[plan->n_staged++] = (struct staged_bytes){from, offset, size_bytes};
    return offset;
}

static bool make_table(struct builder *builder, struct gpu_step *step, const struct cuda_step *view,
                       struct error *err)
{
    const struct cuda_op *op = step->site->op;
    size_t size_bytes = op->table_bytes ? op->table_bytes(view) : 0;
    if (!size_bytes)
        return true;
    if (size_bytes > builder->shapes->program->max_tensor_bytes)
        return error_set(err, ERROR_UNSUPPORTED, "its table is too large");
    void *table = region_new(&builder->shapes->region, size_bytes, 1);
    if (!table)
        return error_no_memory(err);
    builder->shapes->constant_bytes += size_bytes;
    step->table = (struct address){ADDRESS_ARENA, stage(builder, table, size_bytes), NULL};
    return op->fill_table(view, table, err);
}

static bool fit_kernel(struct builder *builder, struct gpu_step *step, struct plan_step *listed,
                       struct gpu_slot *slot, struct error *err)
{
    const struct cuda_op *op = step->site->op;
    struct cuda_step view = gpu_step_view(builder->plan, step, step->operands, slot);
    if (op->tune) {
        slot_begin(slot);
        slot->busy_since_ns += TUNING_ALLOWANCE_S * NS_PER_S;
        if (!slot_finish(slot, op->tune(&view, &step->choice, err), err))
            return false;
        view.choice = step->choice;
    }
    size_t workspace_bytes = op->workspace_bytes ? op->workspace_bytes(&view) : 0;
    if (workspace_bytes > PTRDIFF_MAX)
        return error_set(err, ERROR_UNSUPPORTED, "the GPU's kernel does not take these shapes");
    /* The planner's alignment is finer. */
    listed->workspace_bytes = workspace_bytes ? workspace_bytes + DEVICE_ALIGNMENT : 0;
    return make_table(builder, step, &view, err);
}

static bool list_steps(struct builder *builder, struct gpu_slot *slot, struct error *err)
{
    struct gpu_plan *plan = builder->plan;
    struct plan *shapes = builder->shapes;
    qsort_r(shapes->steps, shapes->n_steps, sizeof *shapes->steps, by_phase, (void *)plan->placed);
    for (size_t at = 0; at < shapes->n_steps; at++) {
        struct plan_step *listed = &shapes->steps[at];
        struct gpu_step *step = &plan->steps[plan->n_steps++];
        *step = (struct gpu_step){listed->instruction, site_of(plan->placed, listed),
                                  .operands = listed->operands};
        step->addresses = region_new(&shapes->region, n_operands(step), sizeof *step->addresses);
        if (!step->addresses)
            return error_no_memory(err);
        if (!set_storage_types(step, err) ||
            (step->site->kind == SITE_GPU && !fit_kernel(builder, step, listed, slot, err))) {
            node_prefix_error(listed->instruction->node, err);
            return false;
        }
    }
    return true;
}

static bool is_half(const struct builder *builder, size_t id)
{
    return builder->makers[id] && builder->makers[id]->floats == DTYPE_F16 &&
           builder->values[id].tensor.dtype == DTYPE_F32;
}

/* The side's arrays are in `scratch`. */
static bool lay_out_side(const struct builder *builder, struct side *side, struct region *scratch,
                         struct error *err)
{
    const struct plan *shapes = builder->shapes;
    const struct program *program = shapes->program;
    struct bound_value *values =
        region_copy(scratch, builder->values, program->n_values, sizeof *values);
    side->plan = (struct plan){
        .program = program,
        .steps = region_new(scratch, shapes->n_steps, sizeof *shapes->steps),
        .inputs = shapes->inputs,
        .outputs = shapes->outputs,
        .output_places = region_new(scratch, program->graph->n_outputs, sizeof(struct place)),
    };
    if (!values || !side->plan.steps || !side->plan.output_places)
        return error_no_memory(err);

    for (size_t id = 0; id < program->n_values; id++) {
        if (side->is_gpu != (builder->makers[id] != NULL))
            values[id].tensor.shape = (struct shape){.rank = 1}; /* it takes no room here */
        if (is_half(builder, id)) {
            values[id].tensor.dtype = DTYPE_F16;
            values[id].offset_bytes /= 2;
        }
    }
    for (size_t at = 0; at < shapes->n_steps; at++) {
        const struct gpu_step *step = &builder->plan->steps[at];
        if (!touches(step->site, side))
            continue;
        struct plan_step *copy = &side->plan.steps[side->plan.n_steps++];
        *copy = shapes->steps[at];
        copy->places = region_new(scratch, n_operands(step), sizeof *copy->places);
        if (!copy->places)
            return error_no_memory(err);
    }
    return memory_plan(&side->plan, values, err);
}

static struct address host_address(const struct builder *builder, struct place place)
{
    switch (place.space) {
    case PLACE_ARENA:
        return (struct address){ADDRESS_PINNED, builder->host_arena_offset + place.offset, NULL};
    case PLACE_INPUT:
        return (struct address){ADDRESS_PINNED,
                                builder->plan->inputs[place.index].offset + place.offset, NULL};
    case PLACE_OUTPUT:
        return (struct address){ADDRESS_PINNED, builder->output_offsets[place.index] + place.offset,
                                NULL};
    default:
        return (struct address){ADDRESS_FIXED, place.offset, place.fixed};
    }
}

static struct address arena_address(const struct gpu_plan *plan, size_t offset)
{
    return (struct address){ADDRESS_ARENA, FAULT_FLAG_BYTES + plan->table_bytes + offset, NULL};
}

static struct address gpu_address(const struct builder *builder, const struct gpu_step *step,
                                  size_t index, struct place place)
{
    const struct gpu_program *placed = builder->plan->placed;
    const struct node *node = step->instruction->node;
    if (place.space == PLACE_ARENA)
        return arena_address(builder->plan, place.offset);
    if (index >= node->n_inputs || !node->inputs[index] ||
        op_input_in(step->site->packed_inputs, index))
        return (struct address){0};
    /* A constant, a view of one, or something empty. */
    const struct bound_value *value = &builder->values[node->inputs[index]->id];
    bool is_narrowed = value->tensor.dtype != step->operands[index].dtype;
    return (struct address){ADDRESS_FIXED, place.offset,
                            placed->residents[value->source][is_narrowed]};
}

/* The step as that side has laid it out, or NULL. */
static const struct plan_step *next_step(struct side *side, const struct site *site)
{
    return touches(site, side) ? &side->plan.steps[side->next++] : NULL;
}

static void address_step(struct builder *builder, struct gpu_step *step, struct side *host,
                         struct side *gpu)
{
    const struct plan_step *on_host = next_step(host, step->site);
    const struct plan_step *on_gpu = next_step(gpu, step->site);
    for (size_t i = 0; i < n_operands(step); i++) {
        if (on_gpu && operand_is_on_gpu(step, i))
            step->addresses[i] = gpu_address(builder, step, i, on_gpu->places[i]);
        else if (on_host)
            step->addresses[i] = host_address(builder, on_host->places[i]);
        else
            step->addresses[i].fixed = step->operands[i].data;
    }

    if (on_gpu) {
        size_t offset = round_up(on_gpu->workspace_offset, DEVICE_ALIGNMENT);
        step->out_row_stride = on_gpu->out_row_stride;
        if (on_gpu->workspace_bytes)
            step->workspace = arena_address(builder->plan, offset);
    } else if (on_host) {
        struct place place = {.space = PLACE_ARENA, .offset = on_host->workspace_offset};
        step->out_row_stride = on_host->out_row_stride;
        if (on_host->workspace_bytes)
            step->workspace = host_address(builder, place);
    }

    struct address *source = step->addresses;
    if (step->site->kind == SITE_UPLOAD && source->space == ADDRESS_FIXED) {
        const char *from = (const char *)source->fixed + source->offset;
        *source = (struct address){ADDRESS_PINNED,
                                   stage(builder, from, tensor_bytes(step->operands)), NULL};
    }
}

static bool lay_out(struct builder *builder, struct error *err)
{
    struct gpu_plan *plan = builder->plan;
    const struct plan *shapes = builder->shapes;
    const struct graph *graph = shapes->program->graph;
    SCOPED(region) scratch = {0};
    struct side host = {.is_gpu = false}, gpu = {.is_gpu = true};
    if (!lay_out_side(builder, &host, &scratch, err) || !lay_out_side(builder, &gpu, &scratch, err))
        return false;

    plan->table_bytes = plan->pinned_bytes - FAULT_FLAG_BYTES;
    plan->arena_bytes = plan->pinned_bytes;
    take(builder, &plan->arena_bytes, gpu.plan.arena_bytes);
    for (size_t i = 0; i < graph->n_inputs; i++)
        if (!shapes->inputs[i].data) /* else the plan has its own copy */
            plan->inputs[i] = (struct address){
                ADDRESS_PINNED,
                take(builder, &plan->pinned_bytes, tensor_bytes(&shapes->inputs[i])), NULL};
    for (size_t i = 0; i < graph->n_outputs; i++)
        builder->output_offsets[i] =
            take(builder, &plan->pinned_bytes, tensor_bytes(&shapes->outputs[i]));
    builder->host_arena_offset = take(builder, &plan->pinned_bytes, host.plan.arena_bytes);

    for (size_t at = 0; at < plan->n_steps; at++)
        address_step(builder, &plan->steps[at], &host, &gpu);
    for (size_t i = 0; i < graph->n_outputs; i++)
        plan->outputs[i] = host_address(builder, host.plan.output_places[i]);
    return !builder->overflowed ||
           error_set(err, ERROR_TOO_LARGE, "the run needs more memory than can be addressed");
}

static void find_makers(const struct gpu_program *placed, const struct site **makers)
{
    for (size_t at = 0; at < placed->program->n_instructions; at++) {
        const struct node *node = placed->program->instructions[at].node;
        const struct site *site = &placed->sites[at];
        for (size_t i = 0; i < node->n_outputs; i++)
            if (site->kind != SITE_CPU && site->kind != SITE_DOWNLOAD)
                makers[node->outputs[i]->id] = site;
    }
}

struct gpu_plan *gpu_plan_new(struct plan *shapes, const struct gpu_program *placed,
                              const struct tensor *inputs, struct gpu_slot *slot, struct error *err)
{
    static _Atomic uint64_t next_key = 1;
    const struct program *program = placed->program;
    AUTO_FREE struct bound_value *values = plan_list_steps(shapes, program, inputs, err);
    if (!values)
        return NULL;
    struct region *region = &shapes->region;
    struct gpu_plan empty = {
        .placed = placed,
        .shapes = shapes,
        .steps = region_new(region, shapes->n_steps, sizeof *empty.steps),
        .inputs = region_new(region, program->graph->n_inputs, sizeof *empty.inputs),
        .outputs = region_new(region, program->graph->n_outputs, sizeof *empty.outputs),
        .staged = region_new(region, shapes->n_steps, sizeof *empty.staged),
        .pinned_bytes = FAULT_FLAG_BYTES,
        .first_key = atomic_fetch_add(&next_key, shapes->n_steps),
    };
    struct gpu_plan *plan = region_copy(region, &empty, 1, sizeof empty);
    AUTO_FREE const struct site **makers = mem_new(program->n_values, sizeof(struct site *));
    AUTO_FREE size_t *output_offsets = mem_new(program->graph->n_outputs, sizeof(size_t));
    if (!plan || !plan->steps || !plan->inputs || !plan->outputs || !plan->staged || !makers ||
        !output_offsets) {
        error_no_memory(err);
        return NULL;
    }
    find_makers(placed, makers);
    struct builder builder = {plan, shapes, values, makers, .output_offsets = output_offsets};
    return list_steps(&builder, slot, err) && lay_out(&builder, err) ? plan : NULL;
}
