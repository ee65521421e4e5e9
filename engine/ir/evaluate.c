#include "engine/ir/evaluate.h"

#include "base/mem.h"

void evaluator_clear(struct evaluator *evaluator)
{
    mem_free(MOVE(evaluator->scratch));
}

struct step node_step(const struct node *node, const struct tensor *operands,
                      const struct kernels *kernels)
{
    return (struct step){
        .attrs = node->attrs,
        .kernels = kernels,
        .n_in = node->n_inputs,
        .n_out = node->n_outputs,
        .in = operands,
        .out = operands + node->n_inputs,
    };
}

bool step_outputs_are_empty(const struct step *step)
{
    for (size_t i = 0; i < step->n_out; i++)
        if (shape_count(&step->out[i].shape))
            return false;
    return true;
}

size_t evaluator_workspace_bytes(const struct node *node, const struct step *step)
{
    bool has_any = node->op->workspace_bytes && !step_outputs_are_empty(step);
    return has_any ? node->op->workspace_bytes(step) : 0;
}

double evaluator_work(const struct node *node, const struct step *step)
{
    if (step_outputs_are_empty(step))
        return 0;
    double work = node->op->operations ? node->op->operations(step) : 0;
    /* A Gather or a Slice reads no more than it writes. */
    bool reads_all = !(node->op->traits & (OP_READS_NO_ELEMENTS | OP_MOVES_ELEMENTS));
    for (size_t i = 0; i < step->n_in; i++)
        if (reads_all || op_input_in(node->op->parameter_inputs, i))
            work += (double)tensor_bytes(&step->in[i]);
    for (size_t i = 0; i < step->n_out; i++)
        work += (double)tensor_bytes(&step->out[i]) * (reads_all ? 1 : 2);
    return work + (double)evaluator_workspace_bytes(node, step);
}

static void run_serially(struct parallel *parallel, size_t n_tasks, task_function *function,
                         const void *context)
{
    struct evaluator *evaluator = CONTAINER_OF(parallel, struct evaluator, serial);
    for (size_t task = 0; task < n_tasks; task++)
        function(context, task, evaluator->scratch);
}

bool evaluator_run(struct evaluator *evaluator, const struct node *node,
                   const struct tensor *operands, struct error *err)
{
    struct step step = node_step(node, operands, evaluator->kernels);
    if (step_outputs_are_empty(&step))
        return true;

    if (!evaluator->scratch)
        evaluator->scratch = mem_aligned(SCRATCH_BYTES + NESTING_BYTES);
    AUTO_FREE void *workspace = mem_aligned(evaluator_workspace_bytes(node, &step));
    if (!evaluator->scratch || !workspace)
        return error_no_memory(err);

    evaluator->serial = (struct parallel){.run = run_serially, .threads = 1};
    step.parallel = &evaluator->serial;
    step.workspace = workspace;
    if (node->op->run(&step, err))
        return true;
    node_prefix_error(node, err);
    return false;
}
