/* engine/passes/fold.c: computes at load what depends only on constants. */
#include "base/mem.h"
#include "engine/ir/evaluate.h"
#include "engine/ops/ops.h"
#include "engine/passes/passes.h"

struct folder {
    struct evaluator evaluator;
    bool keeps_quantized;
    struct allowance *allowance;
};

static void fold_known_elements(struct graph *graph, struct value *value)
{
    struct shape shape = type_shape(&value->type);
    int64_t wide[MAX_RANK];
    int32_t narrow[MAX_RANK];
    for (size_t i = 0; i < shape_count(&shape); i++) {
        struct dim element = type_element(&value->type, i);
        if (!dim_is_const(element))
            return;
        wide[i] = element.size;
        narrow[i] = (int32_t)element.size;
    }
    const void *elements = value->type.dtype == DTYPE_I64 ? (void *)wide : (void *)narrow;
    graph_replace(graph, value, graph_constant(graph, value->type.dtype, &shape, elements));
}

static bool is_computable(const struct node *node)
{
    for (size_t i = 0; i < node->n_inputs; i++)
        if (node->inputs[i] && !node->inputs[i]->is_constant)
            return false;
    for (size_t i = 0; i < node->n_outputs; i++)
        if (!type_is_static(&node->outputs[i]->type))
            return false;
    return node->op->run != NULL;
}

static bool spend(struct folder *folder, const struct node *node, const struct tensor *operands)
{
    struct step step = node_step(node, operands, folder->evaluator.kernels);
    size_t freed = 0, made = 0;
    for (size_t i = 0; i < step.n_in; i++)
        freed += node->inputs[i] && node->inputs[i]->n_uses == 1 ? tensor_bytes(&step.in[i]) : 0;
    for (size_t i = 0; i < step.n_out; i++)
        made += tensor_bytes(&step.out[i]);
    struct allowance *allowance = folder->allowance;
    size_t room = allowance->fold_bytes + freed;
    if (made > room || evaluator_workspace_bytes(node, &step) > room - made + 2 * freed)
        return false;
    double work = evaluator_work(node, &step);
    if (work > allowance->fold_work)
        return false;
    allowance->fold_bytes = room - made;
    allowance->fold_work -= work;
    return true;
}

static void compute(struct graph *graph, struct folder *folder, struct node *node)
{
    size_t n_outputs = node->n_outputs;
    AUTO_FREE struct tensor *operands = mem_new(node->n_inputs + n_outputs, sizeof *operands);
    if (!operands) {
        error_no_memory(&graph->error);
        return;
    }
    struct tensor *outputs = operands + node->n_inputs;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (node->inputs[i])
            operands[i] = value_tensor(node->inputs[i]);
    for (size_t i = 0; i < n_outputs; i++)
        outputs[i] = value_tensor(node->outputs[i]);
    if (!spend(folder, node, operands))
        return;

    struct value *results[MAX_OUTPUTS];
    for (size_t i = 0; i < n_outputs; i++) {
        results[i] = graph_constant(graph, outputs[i].dtype, &outputs[i].shape, NULL);
        if (!results[i])
            return;
        outputs[i].data = value_data(results[i]);
    }
    if (!evaluator_run(&folder->evaluator, node, operands, &graph->error))
        return;
    for (size_t i = 0; i < n_outputs; i++)
        graph_replace(graph, node->outputs[i], results[i]);
}

static void visit(struct graph *graph, struct node *node, void *context)
{
    struct folder *folder = context;
    if (folder->keeps_quantized && node->op == &op_dequantize)
        return;
    if (is_computable(node))
        compute(graph, folder, node);
    else if (node->outputs[0]->type.has_elements)
        fold_known_elements(graph, node->outputs[0]);
}

bool fold_constants(struct graph *graph, const struct kernels *kernels, struct allowance *allowance,
                    bool keeps_quantized)
{
    struct folder folder = {
        .evaluator.kernels = kernels,
        .keeps_quantized = keeps_quantized,
        .allowance = allowance,
    };
    bool folded = graph_sweep(graph, visit, &folder);
    evaluator_clear(&folder.evaluator);
    return folded;
}
