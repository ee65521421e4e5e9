#include "engine/routine.h"

#include <stdio.h>

#include "base/mem.h"
#include "engine/ops/ops.h"

/* What it takes to know a value's elements when its stage is bound. */
enum effort {
    EFFORT_NONE,  /* it follows from constants and shapes */
    EFFORT_SMALL, /* it is given to the stage, or follows from a few numbers that are */
    EFFORT_RUN,
};

struct value_notes {
    size_t stage; /* that makes it, counted from 1 */
    enum effort effort;
    size_t last_reader;
    size_t slot;        /* counted from 1 */
    struct value *twin; /* in the graph of stage `twin_stage` */
    size_t twin_stage;
};

static bool is_small(const struct type *type)
{
    enum { FEW = 64 };
    struct dim count = type_span(type, 0, type->rank);
    if (type->rank == RANK_UNKNOWN)
        return false;
    return dim_is_const(count) ? count.size <= FEW
                               : type->rank == 1 && dtype_is_integer(type->dtype);
}

static enum effort effort_in(const struct value_notes *notes, const struct value *value,
                             size_t stage)
{
    if (!value || value->is_constant)
        return EFFORT_NONE;
    return notes[value->id].stage == stage ? notes[value->id].effort : EFFORT_SMALL;
}

static enum effort effort_of(const struct value_notes *notes, const struct node *node, size_t stage)
{
    enum effort most = EFFORT_NONE;
    for (size_t i = 0; i < node->n_inputs && !(node->op->traits & OP_READS_NO_ELEMENTS); i++) {
        enum effort effort = effort_in(notes, node->inputs[i], stage);
        if (effort == EFFORT_SMALL && !is_small(&node->inputs[i]->type))
            effort = EFFORT_RUN;
        most = MAX(most, effort);
    }
    for (size_t i = 0; most == EFFORT_SMALL && i < node->n_outputs; i++)
        most = is_small(&node->outputs[i]->type) ? most : EFFORT_RUN;
    return most;
}

static bool is_control(const struct node *node)
{
    return !node->op->run;
}

static bool starts_stage(const struct value_notes *notes, const struct node *node, size_t stage)
{
    for (size_t i = 0; i < node->n_inputs; i++)
        if (op_input_in(node->op->deciding_inputs, i) &&
            effort_in(notes, node->inputs[i], stage) == EFFORT_RUN)
            return true;
    return !node->previous || is_control(node) || is_control(node->previous);
}

/* Returns the number of stages. */
static size_t assign_stages(const struct graph *graph, struct value_notes *notes)
{
    size_t stage = 0;
    for (const struct node *node = graph->first; node; node = node->next) {
        stage += starts_stage(notes, node, stage);
        enum effort effort = effort_of(notes, node, stage);
        for (size_t i = 0; i < node->n_inputs; i++)
            if (node->inputs[i])
                notes[node->inputs[i]->id].last_reader = stage;
        for (size_t i = 0; i < node->n_outputs; i++)
            notes[node->outputs[i]->id] = (struct value_notes){.stage = stage, .effort = effort};
    }
    for (size_t i = 0; i < graph->n_outputs; i++)
        notes[graph->outputs[i].value->id].last_reader = stage + 1;
    return stage;
}

bool routine_is_needed(struct graph *graph)
{
    AUTO_FREE struct value_notes *notes = mem_new(graph->n_values, sizeof *notes);
    if (!notes)
        return error_no_memory(&graph->error);
    return assign_stages(graph, notes) > 1 || (graph->first && is_control(graph->first));
}

struct builder {
    struct routine *routine;
    struct compilation *compilation;
    struct value_notes *notes;
    size_t *scratch_slots; /* room for one for each value */
};

static size_t slot_of(struct builder *builder, const struct value *value)
{
    struct routine *routine = builder->routine;
    struct value_notes *notes = &builder->notes[value->id];
    if (!notes->slot) {
        routine->slots[routine->n_slots++] = (struct slot_info){value, notes->last_reader};
        notes->slot = routine->n_slots;
    }
    return notes->slot - 1;
}

static struct slots slots_of(struct builder *builder, struct value *const *values, size_t count)
{
    size_t *at = graph_alloc(builder->routine->graph, count, sizeof *at);
    for (size_t i = 0; at && i < count; i++)
        at[i] = slot_of(builder, values[i]);
    return (struct slots){count, at};
}

static struct slots slots_of_ports(struct builder *builder, const struct graph_port *ports,
                                   size_t count)
{
    size_t *at = graph_alloc(builder->routine->graph, count, sizeof *at);
    for (size_t i = 0; at && i < count; i++)
        at[i] = slot_of(builder, ports[i].value);
    return (struct slots){count, at};
}

static struct slots keep_scratch_slots(struct builder *builder, size_t count)
{
    size_t *at = graph_alloc(builder->routine->graph, count, sizeof *at);
    for (size_t i = 0; at && i < count; i++)
        at[i] = builder->scratch_slots[i];
    return (struct slots){count, at};
}

/* A part needs constants of its own, to fold and pack. It gets the original if it is the last
 * reader. Past the allowance for copies, it gets NULL, and reads the original at run time. */
static struct value *constant_for(struct builder *builder, struct value *value, size_t stage,
                                  bool may_take, struct graph *part)
{
    struct tensor tensor = value_tensor(value);
    size_t *spare = &builder->compilation->allowance.copy_bytes;
    const struct value_notes *notes = &builder->notes[value->id];
    bool takes = may_take && notes->last_reader == stage && !notes->slot;
    if (!takes && tensor_bytes(&tensor) > *spare)
        return NULL;
    struct value *copy = graph_constant(part, tensor.dtype, &tensor.shape, tensor.data);
    if (takes)
        value_release_data(value);
    else
        *spare -= tensor_bytes(&tensor);
    return copy;
}

struct label {
    char text[32];
};

static const char *name_of(const struct value *value, struct label *label)
{
    snprintf(label->text, sizeof label->text, "$%zu", value->id);
    return value->name ? value->name : label->text;
}

static struct value *twin_of(struct builder *builder, struct value *value, size_t stage,
                             struct graph *part)
{
    if (!value)
        return NULL;
    struct value_notes *notes = &builder->notes[value->id];
    if (notes->twin_stage == stage)
        return notes->twin;
    notes->twin_stage = stage;
    notes->twin = value->is_constant ? constant_for(builder, value, stage, true, part) : NULL;
    if (!notes->twin && !graph_failed(part)) {
        struct shape shape = type_shape(&value->type);
        builder->scratch_slots[part->n_inputs] = slot_of(builder, value);
        notes->twin = graph_add_input(part, name_of(value, &(struct label){0}), value->type.dtype,
                                      &shape, NULL);
    }
    return notes->twin;
}

static void copy_node(struct builder *builder, const struct node *node, size_t stage,
                      struct graph *part)
{
    struct value **inputs = graph_alloc(part, node->n_inputs, sizeof(struct value *));
    for (size_t i = 0; inputs && i < node->n_inputs; i++)
        inputs[i] = twin_of(builder, node->inputs[i], stage, part);
    part->node_name = node->name; /* the routine's graph outlives the part */
    struct node *twin =
        graph_add_node(part, node->op, node->attrs, inputs, node->n_inputs, node->n_outputs);
    for (size_t i = 0; twin && i < node->n_outputs; i++) {
        twin->outputs[i]->name = node->outputs[i]->name;
        builder->notes[node->outputs[i]->id].twin = twin->outputs[i];
        builder->notes[node->outputs[i]->id].twin_stage = stage;
    }
}

static bool build_nodes(struct builder *builder, const struct node *first, const struct node *end,
                        size_t stage, struct error *err)
{
    struct routine_stage *built = &builder->routine->stages[stage - 1];
    struct graph *part = graph_new(builder->routine->graph->format, err);
    if (!part)
        return false;
    for (const struct node *node = first; node != end; node = node->next)
        copy_node(builder, node, stage, part);
    built->inputs = keep_scratch_slots(builder, part->n_inputs);

    for (const struct node *node = first; node != end && !graph_failed(part); node = node->next) {
        for (size_t i = 0; i < node->n_outputs; i++) {
            const struct value *value = node->outputs[i];
            if (builder->notes[value->id].last_reader <= stage)
                continue;
            builder->scratch_slots[part->n_outputs] = slot_of(builder, value);
            graph_add_output(part, name_of(value, &(struct label){0}),
                             builder->notes[value->id].twin);
        }
    }
    built->outputs = keep_scratch_slots(builder, part->n_outputs);
    built->models[0] = model_compile_part(part, PART_STAGE, builder->compilation, err);
    return built->models[0] != NULL;
}

/* The child's inputs from `first_captured` on are the last of the node's. */
static struct model *build_child(struct builder *builder, const struct node *node, size_t stage,
                                 struct graph *child, size_t first_captured, struct error *err)
{
    struct graph *part = graph_adopt(child, err);
    if (!part)
        return NULL;
    for (size_t i = first_captured; i < part->n_inputs; i++) {
        struct value *captured = node->inputs[node->n_inputs - part->n_inputs + i];
        struct value *input = part->inputs[i].value;
        struct value *copy = captured->is_constant && input->n_uses
                                 ? constant_for(builder, captured, stage, false, part)
                                 : NULL;
        if (copy)
            graph_replace(part, input, copy);
    }
    graph_sweep(part, NULL, NULL);
    struct model *model = model_compile_part(part, PART_SUBGRAPH, builder->compilation, err);
    if (!model)
        node_prefix_error(node, err);
    return model;
}

static bool build_control(struct builder *builder, const struct node *node, size_t stage,
                          struct error *err)
{
    struct routine_stage *built = &builder->routine->stages[stage - 1];
    built->control = node;
    built->inputs = slots_of(builder, node->inputs, node->n_inputs);
    built->outputs = slots_of(builder, node->outputs, node->n_outputs);
    if (node->op == &op_loop) {
        const struct loop_attrs *attrs = node->attrs;
        built->models[0] = build_child(builder, node, stage, attrs->body,
                                       LOOP_CARRIED + (size_t)attrs->n_carried, err);
        return built->models[0] != NULL;
    }
    const struct if_attrs *attrs = node->attrs;
    built->models[0] = build_child(builder, node, stage, attrs->then_branch, 0, err);
    if (built->models[0])
        built->models[1] = build_child(builder, node, stage, attrs->else_branch, 0, err);
    return built->models[1] != NULL;
}

static bool build_stages(struct builder *builder, struct error *err)
{
    struct routine *routine = builder->routine;
    const struct graph *graph = routine->graph;
    routine->inputs = slots_of_ports(builder, graph->inputs, graph->n_inputs);
    routine->outputs = slots_of_ports(builder, graph->outputs, graph->n_outputs);
    for (const struct node *first = graph->first, *end; first; first = end) {
        size_t stage = ++routine->n_stages;
        for (end = first; end && builder->notes[end->outputs[0]->id].stage == stage;)
            end = end->next;
        if (!(is_control(first) ? build_control(builder, first, stage, err)
                                : build_nodes(builder, first, end, stage, err)))
            return false;
        for (size_t i = 0; i < 2 && routine->stages[stage - 1].models[i]; i++)
            routine->weight_bytes += routine->stages[stage - 1].models[i]->info.weight_bytes;
    }
    for (const struct value *value = graph->newest; value; value = value->older) {
        struct tensor tensor = value_tensor(value);
        routine->weight_bytes += tensor.data ? tensor_bytes(&tensor) : 0;
    }
    return !graph_failed(graph) || error_no_memory(err);
}

struct routine *routine_new(struct graph *graph, struct compilation *compilation, struct error *err)
{
    OWNED(graph) *owned = graph;
    OWNED(routine) *routine = mem_new(1, sizeof *routine);
    AUTO_FREE struct value_notes *notes = mem_new(graph->n_values, sizeof *notes);
    AUTO_FREE size_t *scratch_slots = mem_new(graph->n_values, sizeof *scratch_slots);
    if (!routine || !notes || !scratch_slots) {
        error_no_memory(err);
        return NULL;
    }
    routine->graph = MOVE(owned);
    routine->max_tensor_bytes = compilation->max_tensor_bytes;
    routine->stages = graph_alloc(graph, assign_stages(graph, notes), sizeof *routine->stages);
    routine->slots = graph_alloc(graph, graph->n_values, sizeof *routine->slots);
    if (!routine->stages || !routine->slots) {
        *err = graph->error;
        return NULL;
    }
    struct builder builder = {routine, compilation, notes, scratch_slots};
    return build_stages(&builder, err) ? MOVE(routine) : NULL;
}

void routine_free(struct routine *routine)
{
    if (!routine)
        return;
    for (size_t i = 0; i < routine->n_stages; i++) {
        model_free(routine->stages[i].models[0]);
        model_free(routine->stages[i].models[1]);
    }
    graph_free(routine->graph);
    mem_free(routine);
}

static void print_names(const struct routine *routine, struct slots slots, struct buffer *out)
{
    for (size_t i = 0; i < slots.count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "",
                      name_of(routine->slots[slots.at[i]].value, &(struct label){0}));
}

void routine_print(const struct routine *routine, struct buffer *out)
{
    for (size_t i = 0; i < routine->n_stages; i++) {
        const struct routine_stage *stage = &routine->stages[i];
        print_names(routine, stage->outputs, out);
        buffer_printf(out, " = %s(", stage->control ? stage->control->op->name : "Stage");
        print_names(routine, stage->inputs, out);
        buffer_puts(out, ") {\n");
        model_print_graph(stage->models[0], out);
        if (stage->models[1]) {
            buffer_puts(out, "} else {\n");
            model_print_graph(stage->models[1], out);
        }
        buffer_puts(out, "}\n");
    }
}
