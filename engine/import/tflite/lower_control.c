/* Operators that run other subgraphs of the file. */
#include "engine/import/child.h"
#include "engine/import/tflite/operation.h"

enum { BODY_MAX_ATTEMPTS = 4 }; /* before all sizes are left free */

/* NULL on failure. */
static struct value **stored_inputs(struct operation *op)
{
    struct value **values = values_new(op->graph, op->n_inputs);
    for (size_t i = 0; values && i < op->n_inputs; i++)
        values[i] = operation_input(op, i);
    return values;
}

static bool adopt_outcome(struct operation *op, const struct graph *child)
{
    if (graph_failed(child))
        operation_refuse(op, child->error.code, "%s", child->error.message);
    return !graph_failed(op->graph);
}

static struct graph *import_branch(struct operation *op, size_t field)
{
    size_t count = op->n_inputs - 1;
    struct graph *child = graph_new_child(op->graph);
    struct value **arguments = values_new(op->graph, count);
    if (graph_failed(op->graph))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        struct value *argument = operation_input(op, 1 + i);
        struct shape shape = type_shape(&argument->type);
        arguments[i] = child_add_input(child, argument, &shape);
    }
    int32_t index = flat_i32(op->options, field, 0);
    child_add_results(child, operation_call(op, child, index, arguments, count, op->n_outputs),
                      op->n_outputs);
    return adopt_outcome(op, child) ? child : NULL;
}

static void lower_if(struct operation *op)
{
    enum { THEN, ELSE };
    struct if_attrs attrs = {.then_branch = import_branch(op, THEN)};
    attrs.else_branch = import_branch(op, ELSE);
    struct node *node =
        graph_add_node(op->graph, &op_if, &attrs, stored_inputs(op), op->n_inputs, op->n_outputs);
    for (size_t i = 0; node && i < op->n_outputs; i++)
        operation_output(op, i, node->outputs[i]);
}

/* Converters pass weights around a loop as variables that the body hands on untouched. Those are
 * captured instead of carried, so that they stay constants. */
struct loop_plan {
    size_t count, n_carried;
    size_t *order; /* the variables, the carried ones first */
    struct shape *shapes;
    struct value **values;
};

enum { WHILE_CONDITION, WHILE_BODY };

static bool plan_loop(struct operation *op, struct loop_plan *plan)
{
    size_t count = op->n_inputs;
    struct flat_table body = operation_subgraph(op, flat_i32(op->options, WHILE_BODY, 0));
    struct flat_vector inputs = flat_i32s(body, SUBGRAPH_INPUTS);
    struct flat_vector outputs = flat_i32s(body, SUBGRAPH_OUTPUTS);
    if (op->n_outputs != count || inputs.count != count || outputs.count != count)
        operation_refuse(op, ERROR_INVALID, "it and its body differ in their numbers of variables");
    *plan = (struct loop_plan){.count = count, .values = stored_inputs(op)};
    plan->order = graph_alloc(op->graph, count, sizeof *plan->order);
    plan->shapes = graph_alloc(op->graph, count, sizeof *plan->shapes);
    if (graph_failed(op->graph))
        return false;
    for (size_t i = 0, last = count; i < count; i++) {
        bool is_carried = flat_i32_at(inputs, i) != flat_i32_at(outputs, i);
        plan->order[is_carried ? plan->n_carried++ : --last] = i;
        plan->shapes[i] = type_shape(&plan->values[i]->type);
    }
    return true;
}

static struct value *emit_condition(struct operation *op, struct graph *graph,
                                    struct value *const *variables)
{
    int32_t index = flat_i32(op->options, WHILE_CONDITION, 0);
    struct value **result = operation_call(op, graph, index, variables, op->n_inputs, 1);
    return result ? result[0] : NULL;
}

/* False if the carried variables came out in shapes that the plan did not allow, and now does. */
static bool try_body(struct operation *op, struct loop_plan *plan, struct graph *body,
                     bool gives_up)
{
    struct value **variables = values_new(body, plan->count);
    graph_add_input(body, "iteration", DTYPE_I64, &(struct shape){0}, NULL);
    graph_add_input(body, "condition", DTYPE_BOOL, &(struct shape){0}, NULL);
    for (size_t i = 0; variables && i < plan->count; i++) {
        size_t at = plan->order[i];
        variables[at] = child_add_input(body, plan->values[at], &plan->shapes[at]);
    }
    int32_t index = flat_i32(op->options, WHILE_BODY, 0);
    variables = operation_call(op, body, index, variables, plan->count, plan->count);
    graph_add_output(body, "condition", emit_condition(op, body, variables));

    bool fits = true;
    for (size_t i = 0; i < plan->n_carried && !graph_failed(body); i++) {
        size_t at = plan->order[i];
        child_add_results(body, &variables[at], 1);
        struct shape sizes = type_shape(&variables[at]->type);
        if (gives_up)
            child_hide_sizes(&sizes);
        fits &= !child_widen_shape(&plan->shapes[at], &sizes);
    }
    return fits || graph_failed(body);
}

/* Whatever a file declares, a variable may change its shape. So the body is tried with the first
 * shapes, and then with looser ones, until it keeps to them. */
static struct graph *import_body(struct operation *op, struct loop_plan *plan)
{
    for (int attempt = 0; !graph_failed(op->graph); attempt++) {
        struct graph *body = graph_new_child(op->graph);
        if (body && try_body(op, plan, body, attempt >= BODY_MAX_ATTEMPTS))
            return adopt_outcome(op, body) ? body : NULL;
        if (body)
            child_discard(op->graph, body);
    }
    return NULL;
}

static void lower_while(struct operation *op)
{
    struct graph *graph = op->graph;
    struct loop_plan plan;
    struct value **inputs = values_new(graph, LOOP_CARRIED + op->n_inputs);
    if (!plan_loop(op, &plan))
        return;
    inputs[LOOP_LIMIT] = emit_i64(graph, INT64_MAX);
    inputs[LOOP_CONDITION] = emit_condition(op, graph, plan.values);
    for (size_t i = 0; i < plan.count; i++)
        inputs[LOOP_CARRIED + i] = plan.values[plan.order[i]];

    struct loop_attrs attrs = {import_body(op, &plan), (int64_t)plan.n_carried};
    if (!plan.n_carried)
        operation_refuse(op, ERROR_INVALID, "its body changes none of its variables");
    struct node *loop =
        graph_add_node(graph, &op_loop, &attrs, inputs, LOOP_CARRIED + plan.count, plan.n_carried);
    for (size_t i = 0; loop && i < plan.count; i++)
        operation_output(op, plan.order[i],
                         i < plan.n_carried ? loop->outputs[i] : inputs[LOOP_CARRIED + i]);
}

/* A composite names an operator that accelerators may know, and spells it out for the rest. */
static void lower_composite(struct operation *op)
{
    enum { COMPOSITE_OPTIONS = 21, DECOMPOSITION = 1 };
    if (flat_u8(op->table, OPERATOR_MORE_OPTIONS_TYPE) != COMPOSITE_OPTIONS)
        operation_refuse(op, ERROR_INVALID, "it has no decomposition");
    int32_t index = flat_i32(flat_table(op->table, OPERATOR_MORE_OPTIONS), DECOMPOSITION, 0);
    struct value **results =
        operation_call(op, op->graph, index, stored_inputs(op), op->n_inputs, op->n_outputs);
    for (size_t i = 0; results && i < op->n_outputs; i++)
        operation_output(op, i, results[i]);
}

const struct lowering control_lowerings[] = {
    {"IF", lower_if, 1, ANY_NUMBER, .options = OPTIONS_IF, .many_outputs = true},
    {"STABLEHLO_COMPOSITE", lower_composite, 1, ANY_NUMBER, .many_outputs = true},
    {"WHILE", lower_while, 1, ANY_NUMBER, .options = OPTIONS_WHILE, .many_outputs = true},
    {0},
};
