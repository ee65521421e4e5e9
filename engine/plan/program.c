#include "engine/plan/program.h"

#include "base/mem.h"

/* An id may be an old one, so a value has its number only if the list holds it there. */
static void number_value(struct program *program, struct value *value)
{
    if (!value || (value->id < program->n_values && program->values[value->id] == value))
        return;
    value->id = program->n_values++;
    program->values[value->id] = value;
}

/* Passes leave most values dead, and every bind has an array with an entry for each. */
static bool list_nodes_and_values(struct program *program)
{
    struct graph *graph = program->graph;
    size_t n_nodes = 0;
    program->n_instructions = program->n_values = 0;
    for (const struct node *node = graph->first; node; node = node->next)
        n_nodes++;
    program->instructions = graph_alloc(graph, n_nodes, sizeof *program->instructions);
    program->values = graph_alloc(graph, graph->n_values, sizeof(struct value *));
    program->decides_shape = graph_alloc(graph, graph->n_values, sizeof(bool));
    if (graph_failed(graph))
        return false;

    for (size_t i = 0; i < graph->n_inputs; i++)
        number_value(program, graph->inputs[i].value);
    for (const struct node *node = graph->first; node; node = node->next) {
        program->instructions[program->n_instructions++].node = node;
        program->max_inputs = MAX(program->max_inputs, node->n_inputs);
        for (size_t i = 0; i < node->n_inputs; i++)
            number_value(program, node->inputs[i]);
        for (size_t i = 0; i < node->n_outputs; i++)
            number_value(program, node->outputs[i]);
    }
    for (size_t i = 0; i < graph->n_outputs; i++)
        number_value(program, graph->outputs[i].value);
    return true;
}

static enum computed when_computed(const struct node *node, const bool *decides_shape,
                                   const bool *is_read)
{
    enum computed computed = COMPUTED_NEVER;
    for (size_t i = 0; i < node->n_outputs; i++) {
        if (decides_shape[node->outputs[i]->id])
            return COMPUTED_AT_BIND;
        if (is_read[node->outputs[i]->id])
            computed = COMPUTED_AT_RUN;
    }
    return computed;
}

static bool decide_when_computed(struct program *program)
{
    struct graph *graph = program->graph;
    bool *is_read = graph_alloc(graph, program->n_values, sizeof *is_read);
    if (!is_read)
        return false;
    for (size_t i = 0; i < graph->n_outputs; i++)
        is_read[graph->outputs[i].value->id] = true;

    for (size_t at = program->n_instructions; at-- > 0;) {
        struct instruction *instruction = &program->instructions[at];
        const struct node *node = instruction->node;
        instruction->computed = when_computed(node, program->decides_shape, is_read);
        bool reads = !(node->op->traits & OP_READS_NO_ELEMENTS);
        for (size_t i = 0; reads && i < node->n_inputs; i++) {
            if (!node->inputs[i])
                continue;
            if (instruction->computed == COMPUTED_AT_BIND ||
                op_input_in(node->op->deciding_inputs, i))
                program->decides_shape[node->inputs[i]->id] = true;
            if (instruction->computed == COMPUTED_AT_RUN)
                is_read[node->inputs[i]->id] = true;
        }
    }
    return true;
}

/* Frees each original as soon as all its uses are packed, which keeps the peak near one copy. */
static bool pack_weights(struct program *program, struct allowance *allowance)
{
    struct graph *graph = program->graph;
    size_t *packed_uses = graph_alloc(graph, program->n_values, sizeof *packed_uses);
    if (!packed_uses)
        return false;

    for (size_t at = 0; at < program->n_instructions; at++) {
        struct instruction *instruction = &program->instructions[at];
        const struct node *node = instruction->node;
        if (instruction->computed != COMPUTED_AT_RUN || instruction->is_elsewhere)
            continue;
        instruction->prepared.max_bytes = allowance->pack_bytes;
        if (node->op->prepare)
            node->op->prepare(node, program->kernels, &instruction->prepared, &graph->error);
        if (graph_failed(graph)) {
            node_prefix_error(node, &graph->error);
            return false;
        }
        allowance->pack_bytes -= MIN(instruction->prepared.size_bytes, allowance->pack_bytes);
        program->weight_bytes += instruction->prepared.size_bytes;
        for (size_t i = 0; i < node->n_inputs; i++) {
            struct value *input = node->inputs[i];
            if (input && op_input_in(instruction->prepared.packed_inputs, i) &&
                ++packed_uses[input->id] == input->n_uses)
                value_release_data(input);
        }
    }
    for (size_t id = 0; id < program->n_values; id++) {
        struct tensor tensor = value_tensor(program->values[id]);
        program->weight_bytes += tensor.data ? tensor_bytes(&tensor) : 0;
    }
    return true;
}

struct program *program_new(struct graph *graph, const struct kernels *kernels,
                            size_t max_tensor_bytes, struct error *err)
{
    OWNED(program) *program = mem_new(1, sizeof *program);
    if (!program) {
        graph_free(graph);
        error_no_memory(err);
        return NULL;
    }
    *program = (struct program){
        .graph = graph,
        .kernels = kernels,
        .max_tensor_bytes = max_tensor_bytes,
    };
    return program_list(program, err) ? MOVE(program) : NULL;
}

bool program_list(struct program *program, struct error *err)
{
    if (list_nodes_and_values(program) && decide_when_computed(program))
        return true;
    *err = program->graph->error;
    return false;
}

bool program_pack(struct program *program, struct allowance *allowance, struct error *err)
{
    if (pack_weights(program, allowance))
        return true;
    *err = program->graph->error;
    return false;
}

void program_free(struct program *program)
{
    if (!program)
        return;
    for (size_t at = 0; at < program->n_instructions; at++)
        mem_free(program->instructions[at].prepared.data);
    graph_free(program->graph);
    mem_free(program);
}
