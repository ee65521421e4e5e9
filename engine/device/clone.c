#include "engine/device/clone.h"

#include "base/mem.h"
#include "engine/ops/ops.h"

/* NOLINTBEGIN(misc-no-recursion): subgraphs nest, to a depth that the importers bound */

static void copy_graph(struct graph *to, const struct graph *from);

/* `twins` holds the copies so far, by the ids of their originals. */
static struct value *twin_of(struct graph *to, struct value **twins, const struct value *value)
{
    while (value && value->replacement)
        value = value->replacement;
    if (!value)
        return NULL;
    if (value->is_constant && !twins[value->id]) {
        struct tensor tensor = value_tensor(value);
        twins[value->id] = graph_constant(to, tensor.dtype, &tensor.shape, tensor.data);
        if (twins[value->id])
            twins[value->id]->name = graph_strdup(to, value->name);
    }
    return twins[value->id];
}

static struct graph *copy_child(struct graph *parent, const struct graph *from)
{
    struct graph *child = graph_new_child(parent);
    if (!child)
        return NULL;
    copy_graph(child, from);
    if (graph_failed(child))
        parent->error = child->error;
    return child;
}

static void copy_node(struct graph *to, struct value **twins, const struct node *node)
{
    struct value **inputs = graph_alloc(to, node->n_inputs, sizeof(struct value *));
    for (size_t i = 0; inputs && i < node->n_inputs; i++)
        inputs[i] = twin_of(to, twins, node->inputs[i]);

    const void *attrs = node->attrs;
    struct if_attrs branches;
    struct loop_attrs loop;
    if (node->op == &op_if) {
        branches = *(const struct if_attrs *)attrs;
        branches.then_branch = copy_child(to, branches.then_branch);
        branches.else_branch = copy_child(to, branches.else_branch);
        attrs = &branches;
    } else if (node->op == &op_loop) {
        loop = *(const struct loop_attrs *)attrs;
        loop.body = copy_child(to, loop.body);
        attrs = &loop;
    }

    to->node_name = graph_strdup(to, node->name);
    struct node *twin =
        graph_add_node(to, node->op, attrs, inputs, node->n_inputs, node->n_outputs);
    for (size_t i = 0; twin && i < node->n_outputs; i++) {
        twin->outputs[i]->name = graph_strdup(to, node->outputs[i]->name);
        twins[node->outputs[i]->id] = twin->outputs[i];
    }
}

static void copy_graph(struct graph *to, const struct graph *from)
{
    AUTO_FREE struct value **twins = mem_new(from->n_values, sizeof(struct value *));
    if (!twins) {
        error_no_memory(&to->error);
        return;
    }
    to->n_symbols = from->n_symbols;
    for (size_t i = 0; i < from->n_inputs; i++) {
        const struct graph_port *port = &from->inputs[i];
        struct value *twin = graph_add_input(to, port->name, port->value->type.dtype,
                                             &(struct shape){0}, port->rows_name);
        if (!twin)
            return;
        twin->type = port->value->type; /* with the symbols that it may share */
        twins[port->value->id] = twin;
    }
    for (const struct node *node = from->first; node && !graph_failed(to); node = node->next)
        copy_node(to, twins, node);
    for (size_t i = 0; i < from->n_outputs && !graph_failed(to); i++)
        graph_add_output(to, from->outputs[i].name, twin_of(to, twins, from->outputs[i].value));
}

/* NOLINTEND(misc-no-recursion) */

struct graph *graph_clone(const struct graph *graph, struct error *err)
{
    OWNED(graph) *copy = graph_new(graph->format, err);
    if (!copy)
        return NULL;
    copy_graph(copy, graph);
    if (!graph_failed(copy))
        return MOVE(copy);
    *err = copy->error;
    return NULL;
}
