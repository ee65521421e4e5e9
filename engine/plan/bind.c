/* engine/plan/bind.c: infers every shape for one request, and lists the steps that remain. */
#include "base/mem.h"
#include "engine/ir/evaluate.h"
#include "engine/plan/memory.h"

/* Binding happens outside the workers and their budget, and real shape chains are tiny. */
enum { MAX_CONSTANT_BYTES = 16 << 20, MAX_WORK = 1000000000 };

struct binder {
    struct plan *plan;
    struct type *types; /* by id */
    struct bound_value *values;
    const struct type **in;
    struct evaluator evaluator;
    double work; /* that the evaluator has done */
};

static void binder_clear(struct binder *binder)
{
    mem_free(binder->types);
    mem_free(binder->values);
    mem_free(binder->in);
    evaluator_clear(&binder->evaluator);
}

static void set_type(struct binder *binder, const struct value *value, const struct type *type)
{
    binder->types[value->id] = *type;
    binder->values[value->id] = (struct bound_value){
        .tensor = {type->dtype, type_shape(type), (void *)type->data},
        .source = value->id,
    };
}

static bool check_output(const struct program *program, const struct type *type, struct error *err)
{
    if (!type_is_static(type))
        return error_set(err, ERROR_INVALID, "the output's shape, %s, overflows",
                         type_text(type).text);
    size_t size_bytes = tensor_bytes(&(struct tensor){.dtype = type->dtype, type_shape(type)});
    if (size_bytes > program->max_tensor_bytes)
        return error_set(err, ERROR_TOO_LARGE,
                         "the output, %s, takes %zu bytes, but --max-tensor-size is %zu",
                         type_text(type).text, size_bytes, program->max_tensor_bytes);
    return true;
}

static bool infer_node(struct binder *binder, const struct node *node, struct error *err)
{
    for (size_t i = 0; i < node->n_inputs; i++)
        binder->in[i] = node->inputs[i] ? &binder->types[node->inputs[i]->id] : NULL;
    struct type out[MAX_OUTPUTS];
    struct inference q = {node->attrs, node->n_inputs, node->n_outputs, binder->in, out};
    if (!op_infer(node->op, &q, err))
        return false;
    for (size_t i = 0; i < node->n_outputs; i++) {
        if (!check_output(binder->plan->program, &out[i], err))
            return false;
        out[i].data = NULL;
        set_type(binder, node->outputs[i], &out[i]);
    }
    return true;
}

static bool refuse_bulk(struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED,
                     "a shape depends on more than %d bytes of computed values",
                     MAX_CONSTANT_BYTES);
}

static bool make_constant(struct binder *binder, const struct value *value, struct error *err)
{
    struct plan *plan = binder->plan;
    struct tensor *tensor = &binder->values[value->id].tensor;
    plan->constant_bytes += tensor_bytes(tensor);
    if (plan->constant_bytes > MAX_CONSTANT_BYTES)
        return refuse_bulk(err);
    tensor->data = region_new(&plan->region, tensor_bytes(tensor), 1);
    binder->types[value->id].data = tensor->data;
    return tensor->data || error_no_memory(err);
}

static struct tensor *gather_operands(struct binder *binder, const struct node *node)
{
    struct tensor *operands =
        region_new(&binder->plan->region, node->n_inputs + node->n_outputs, sizeof *operands);
    for (size_t i = 0; operands && i < node->n_inputs; i++)
        if (node->inputs[i])
            operands[i] = binder->values[node->inputs[i]->id].tensor;
    for (size_t i = 0; operands && i < node->n_outputs; i++)
        operands[node->n_inputs + i] = binder->values[node->outputs[i]->id].tensor;
    return operands;
}

static bool evaluate_now(struct binder *binder, const struct node *node, struct error *err)
{
    for (size_t i = 0; i < node->n_outputs; i++)
        if (!make_constant(binder, node->outputs[i], err))
            return false;
    const struct tensor *operands = gather_operands(binder, node);
    if (!operands)
        return error_no_memory(err);
    struct step step = node_step(node, operands, binder->evaluator.kernels);
    if (evaluator_workspace_bytes(node, &step) > MAX_CONSTANT_BYTES)
        return refuse_bulk(err);
    binder->work += evaluator_work(node, &step);
    if (binder->work > MAX_WORK)
        return error_set(err, ERROR_UNSUPPORTED, "a shape takes more than %d operations to compute",
                         MAX_WORK);
    return evaluator_run(&binder->evaluator, node, operands, err);
}

static bool add_step(struct binder *binder, const struct instruction *instruction,
                     struct error *err)
{
    struct plan *plan = binder->plan;
    const struct program *program = plan->program;
    const struct node *node = instruction->node;
    struct tensor *operands = gather_operands(binder, node);
    if (!operands)
        return error_no_memory(err);

    struct step step = node_step(node, operands, program->kernels);
    step.prepared = instruction->prepared.data;
    if (step_outputs_are_empty(&step))
        return true;
    size_t offset_bytes = 0;
    if ((node->op->is_view && node->op->is_view(&step)) ||
        (node->op->is_window && node->op->is_window(&step, &offset_bytes))) {
        const struct bound_value *input = &binder->values[node->inputs[0]->id];
        binder->values[node->outputs[0]->id].source = input->source;
        binder->values[node->outputs[0]->id].offset_bytes = input->offset_bytes + offset_bytes;
        return true;
    }

    size_t workspace_bytes = instruction->is_elsewhere ? 0 : evaluator_workspace_bytes(node, &step);
    if (workspace_bytes > PTRDIFF_MAX) {
        error_set(err, ERROR_TOO_LARGE, "it needs more memory than can be addressed");
        node_prefix_error(node, err);
        return false;
    }
    struct place *places = region_new(&plan->region, step.n_in + step.n_out, sizeof *places);
    plan->steps[plan->n_steps++] = (struct plan_step){
        .instruction = instruction,
        .operands = operands,
        .places = places,
        .workspace_bytes = workspace_bytes,
    };
    return places || error_no_memory(err);
}

/* The plan keeps its own copy of the inputs that decide a shape, and its steps read that copy. So
 * they see what was checked, whatever becomes of the request's memory. */
static bool seed_types(struct binder *binder, const struct tensor *inputs)
{
    struct plan *plan = binder->plan;
    const struct program *program = plan->program;
    for (size_t id = 0; id < program->n_values; id++)
        if (program->values[id]->is_constant)
            set_type(binder, program->values[id], &program->values[id]->type);

    plan->inputs = region_copy(&plan->region, inputs, program->graph->n_inputs, sizeof *inputs);
    for (size_t i = 0; plan->inputs && i < program->graph->n_inputs; i++) {
        const struct value *value = program->graph->inputs[i].value;
        struct type type = type_from_shape(inputs[i].dtype, &inputs[i].shape);
        if (program_input_decides_shape(program, i)) {
            type.data = region_copy(&plan->region, inputs[i].data, tensor_bytes(&inputs[i]), 1);
            if (!type.data)
                return false;
            plan->copied_bytes += tensor_bytes(&inputs[i]);
        }
        plan->inputs[i].data = (void *)type.data;
        set_type(binder, value, &type);
    }
    return plan->inputs != NULL;
}

struct bound_value *plan_list_steps(struct plan *plan, const struct program *program,
                                    const struct tensor *inputs, struct error *err)
{
    const struct graph *graph = program->graph;
    *plan = (struct plan){.program = program};
    plan->steps = region_new(&plan->region, program->n_instructions, sizeof *plan->steps);
    plan->outputs = region_new(&plan->region, graph->n_outputs, sizeof *plan->outputs);
    plan->output_places = region_new(&plan->region, graph->n_outputs, sizeof(struct place));
    SCOPED(binder)
    binder = {
        .plan = plan,
        .types = mem_new(program->n_values, sizeof *binder.types),
        .values = mem_new(program->n_values, sizeof *binder.values),
        .in = mem_new(program->max_inputs, sizeof(struct type *)),
        .evaluator.kernels = program->kernels,
    };
    if (!plan->steps || !plan->outputs || !plan->output_places || !binder.types || !binder.values ||
        !binder.in || !seed_types(&binder, inputs)) {
        error_no_memory(err);
        return NULL;
    }

    for (size_t at = 0; at < program->n_instructions; at++) {
        const struct instruction *instruction = &program->instructions[at];
        if (!infer_node(&binder, instruction->node, err)) {
            node_prefix_error(instruction->node, err);
            return NULL;
        }
        if (instruction->computed == COMPUTED_AT_BIND &&
            !evaluate_now(&binder, instruction->node, err))
            return NULL;
        if (instruction->computed == COMPUTED_AT_RUN && !add_step(&binder, instruction, err))
            return NULL;
    }
    for (size_t i = 0; i < graph->n_outputs; i++) {
        plan->outputs[i] = binder.values[graph->outputs[i].value->id].tensor;
        plan->outputs[i].data = NULL;
    }
    return MOVE(binder.values);
}

bool plan_init(struct plan *plan, const struct program *program, const struct tensor *inputs,
               struct error *err)
{
    AUTO_FREE struct bound_value *values = plan_list_steps(plan, program, inputs, err);
    return values && memory_plan(plan, values, err);
}

void plan_clear(struct plan *plan)
{
    region_clear(&plan->region);
}
