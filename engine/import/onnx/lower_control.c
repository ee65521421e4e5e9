/* If, Loop and Scan. */
#include <inttypes.h>

#include "engine/import/child.h"
#include "engine/import/onnx/known.h"
#include "engine/import/onnx/scope.h"

/* What a child graph takes from the importer's spare bytes, for the model that it will become. */
enum { CHILD_BYTES = 16 << 10 };

static void captures_clear(struct captures *captures)
{
    name_map_clear(&captures->by_name);
}

/* Gives the values the names of the subgraph's inputs. */
static bool bind_inputs(struct onnx_scope *scope, struct span graph, struct value *const *inputs,
                        size_t n_inputs)
{
    size_t count = 0;
    const Onnx__Port *port;
    for (struct definition *input; (input = scope_define_next_input(scope, &graph, &port)); count++)
        input->value = count < n_inputs ? inputs[count] : NULL;
    if (count != n_inputs)
        graph_fail(scope->graph, ERROR_INVALID, "a subgraph has %zu inputs, not %zu", count,
                   n_inputs);
    return !graph_failed(scope->graph);
}

/* Fails as unsupported if a result needs something that has been noted as such. */
static bool lower_subgraph(struct onnx_scope *scope, struct span graph, struct value *const *inputs,
                           size_t n_inputs, struct value **results, size_t n_results)
{
    size_t count = wire_count(graph, GRAPH_OUTPUT);
    if (count != n_results)
        graph_fail(scope->graph, ERROR_INVALID, "a subgraph has %zu outputs, not %zu", count,
                   n_results);
    if (graph_failed(scope->graph) || !scope_define_initializers(scope, graph) ||
        !bind_inputs(scope, graph, inputs, n_inputs) ||
        !scope_lower_nodes(scope, graph, GRAPH_NODE))
        return false;

    bool has_all = true;
    for (struct span field; wire_next(&graph, GRAPH_OUTPUT, &field); results++) {
        const Onnx__Port *port = scope_decode(scope, &onnx__port__descriptor, field);
        *results = port ? scope_result(scope, port->name) : NULL;
        if (graph_failed(scope->graph))
            return false;
        has_all &= *results != NULL;
    }
    return has_all || error_set(&scope->graph->error, ERROR_UNSUPPORTED, "in a subgraph");
}

/* Makes a subgraph's failure the node's. */
static struct value *fail_within(struct onnx_node *node, const struct graph *subgraph)
{
    node->graph->error = subgraph->error;
    node->is_refused = subgraph->error.code == ERROR_UNSUPPORTED && node->unsupported->length;
    if (subgraph->error.code == ERROR_INVALID)
        error_prefix(&node->graph->error, "node %.100s (%s)", node->graph->node_name,
                     node->op_type);
    return NULL;
}

/* For a node whose inputs could not be imported. */
static struct value *note_subgraphs(struct onnx_node *node)
{
    if (node->graph->error.code != ERROR_UNSUPPORTED)
        return NULL;
    struct error cause = node->graph->error;
    node->graph->error.code = ERROR_NONE;
    if (scope_note_operators_within(node->scope, node->message))
        node->graph->error = cause;
    return NULL;
}

static bool open_child(struct onnx_node *node, struct onnx_scope *child, struct captures *captures,
                       size_t first_captured)
{
    *child = onnx_scope_within(node->scope);
    child->graph = scope_spend(node->scope, CHILD_BYTES) ? graph_new_child(node->graph) : NULL;
    child->captures = captures;
    child->first_captured = first_captured;
    return child->graph != NULL;
}

static bool close_child(struct onnx_node *node, struct onnx_scope *child,
                        struct value *const *results, size_t n_results)
{
    child_add_results(child->graph, results, n_results);
    child->importer->n_child_values += child->graph->n_values;
    return !graph_failed(child->graph) || fail_within(node, child->graph);
}

/* Adds the node, with the captured values after these inputs. */
static struct value *emit_control(struct onnx_node *node, const struct op *op, const void *attrs,
                                  struct value *const *inputs, size_t n_inputs,
                                  const struct captures *captures)
{
    struct value **all = values_new(node->graph, n_inputs + captures->count);
    if (!all)
        return NULL;
    for (size_t i = 0; i < n_inputs; i++)
        all[i] = inputs[i];
    for (const struct capture *capture = captures->first; capture; capture = capture->next)
        all[n_inputs + capture->index] = capture->outer;
    struct node *made =
        graph_add_node(node->graph, op, attrs, all, n_inputs + captures->count, node->n_outputs);
    for (size_t i = 0; made && i < node->n_outputs; i++)
        node->outputs[i] = made->outputs[i];
    return made ? made->outputs[0] : NULL;
}

static struct value *inline_branch(struct onnx_node *node, struct span branch)
{
    SCOPED(onnx_scope) scope = onnx_scope_within(node->scope);
    if (!lower_subgraph(&scope, branch, NULL, 0, node->outputs, node->n_outputs))
        return fail_within(node, node->graph);
    return node->outputs[0];
}

static bool lower_branch(struct onnx_node *node, struct onnx_scope *child, struct span branch,
                         struct captures *captures)
{
    if (!open_child(node, child, captures, 0))
        return false;
    scope_share_captures(child);
    lower_subgraph(child, branch, NULL, 0, node->outputs, node->n_outputs);
    return close_child(node, child, node->outputs, node->n_outputs);
}

static struct value *emit_if(struct onnx_node *node, struct span then_branch,
                             struct span else_branch, bool hides_sizes)
{
    SCOPED(captures) captures = {.hides_sizes = hides_sizes};
    SCOPED(onnx_scope) first = {0};
    SCOPED(onnx_scope) second = {0};
    if (!lower_branch(node, &first, then_branch, &captures) ||
        !lower_branch(node, &second, else_branch, &captures))
        return NULL;
    scope_share_captures(&first);
    struct if_attrs attrs = {first.graph, second.graph};
    return emit_control(node, &op_if, &attrs, node->inputs, 1, &captures);
}

static struct value *lower_if(struct onnx_node *node)
{
    struct span then_branch = onnx_subgraph(node, "then_branch");
    struct span else_branch = onnx_subgraph(node, "else_branch");
    int64_t truth;
    if (graph_failed(node->graph))
        return note_subgraphs(node);
    if (node->inputs[0]->type.dtype == DTYPE_BOOL && known_number(node->inputs[0], &truth))
        return inline_branch(node, truth ? then_branch : else_branch);

    /* A branch that cannot take the fixed sizes may be one that never runs. */
    struct value *y = emit_if(node, then_branch, else_branch, false);
    if (node->graph->error.code == ERROR_INVALID && !node->scope->importer->has_outer_fault) {
        node->graph->error.code = ERROR_NONE;
        y = emit_if(node, then_branch, else_branch, true);
    }
    return y ? y : note_subgraphs(node);
}

/* A Loop, or a Scan on its way to being one. */
struct loop {
    struct span body;
    struct value **inputs; /* the limit, the condition and the carried values */
    size_t n_carried;
    struct shape *shapes; /* of the body's inputs for those; -1 is any size */

    bool is_scan;
    size_t n_scanned;
    struct value **scanned;
    struct ints axes, directions;
};

static int64_t element_or_zero(struct ints list, size_t index)
{
    return index < list.count ? list.at[index] : 0;
}

static struct value *scanned_element(struct onnx_scope *child, const struct loop *loop, size_t i,
                                     struct value *iteration)
{
    struct graph *graph = child->graph;
    struct value *whole = scope_capture(child, loop->scanned[i], NULL), *index = iteration;
    if (element_or_zero(loop->directions, i))
        index = emit_binary(graph, BINARY_SUB, emit_i64(graph, -1), iteration);
    struct axis_attrs attrs = {element_or_zero(loop->axes, i)};
    return graph_emit(graph, &op_gather, &attrs, whole, index);
}

/* The body, for the shapes as they stand. */
static struct graph *lower_body(struct onnx_node *node, const struct loop *loop,
                                struct captures *captures)
{
    size_t n_own = LOOP_CARRIED + loop->n_carried, n_inputs = n_own + loop->n_scanned;
    struct value **inputs = values_new(node->graph, n_inputs);
    struct value **results = values_new(node->graph, 1 + node->n_outputs);
    SCOPED(onnx_scope) child = {0};
    if (!results || !open_child(node, &child, captures, n_own))
        return NULL;
    for (size_t i = 0; i < n_own; i++)
        inputs[i] = graph_add_input(child.graph, i ? "carried" : "iteration",
                                    loop->inputs[i]->type.dtype, &loop->shapes[i], NULL);
    for (size_t i = 0; i < loop->n_scanned; i++)
        inputs[n_own + i] = scanned_element(&child, loop, i, inputs[0]);

    if (loop->is_scan) {
        results[0] = inputs[LOOP_CONDITION];
        lower_subgraph(&child, loop->body, inputs + LOOP_CARRIED, n_inputs - LOOP_CARRIED,
                       results + 1, node->n_outputs);
    } else {
        lower_subgraph(&child, loop->body, inputs, n_inputs, results, 1 + node->n_outputs);
    }
    return close_child(node, &child, results, 1 + node->n_outputs) ? child.graph : NULL;
}

/* The iteration's number and the condition are scalars, unless the body declares vectors. */
static void read_counter_shapes(struct onnx_node *node, struct loop *loop)
{
    struct span rest = loop->body, field;
    for (size_t i = 0; i < LOOP_CARRIED && wire_next(&rest, GRAPH_INPUT, &field); i++) {
        const Onnx__Port *port = scope_decode(node->scope, &onnx__port__descriptor, field);
        const Onnx__TensorType *type = onnx_port_type(port);
        if (type && type->shape && type->shape->n_dims)
            loop->shapes[i] = (struct shape){1, {1}};
    }
}

/* Starts from the first iteration's shapes, and widens them until the body keeps within them. */
static struct value *emit_loop(struct onnx_node *node, struct loop *loop)
{
    size_t n_own = LOOP_CARRIED + loop->n_carried;
    if (node->n_outputs < loop->n_carried)
        return onnx_invalid(node, "it lacks outputs for its carried values");
    for (size_t i = LOOP_CARRIED; i < n_own; i++)
        if (!loop->inputs[i])
            return onnx_invalid(node, "a carried value is missing");
    loop->shapes = graph_alloc(node->graph, n_own, sizeof *loop->shapes);
    if (!loop->shapes)
        return NULL;
    if (!loop->is_scan)
        read_counter_shapes(node, loop);
    for (size_t i = LOOP_CARRIED; i < n_own; i++)
        loop->shapes[i] = type_shape(&loop->inputs[i]->type);

    for (;;) {
        SCOPED(captures) captures = {0};
        struct graph *body = lower_body(node, loop, &captures);
        if (!body)
            return NULL;
        bool has_grown = false;
        for (size_t i = 0; i < loop->n_carried; i++) {
            struct shape given = type_shape(&body->outputs[1 + i].value->type);
            has_grown |= child_widen_shape(&loop->shapes[LOOP_CARRIED + i], &given);
        }
        if (!has_grown) {
            struct loop_attrs attrs = {body, (int64_t)loop->n_carried};
            return emit_control(node, &op_loop, &attrs, loop->inputs, n_own, &captures);
        }
        child_discard(node->graph, body);
    }
}

static struct value *lower_loop(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct loop loop = {
        .body = onnx_subgraph(node, "body"),
        .inputs = node->inputs,
        .n_carried = MAX(node->n_inputs, LOOP_CARRIED) - LOOP_CARRIED,
    };
    if (!loop.inputs[LOOP_LIMIT])
        loop.inputs[LOOP_LIMIT] = emit_ints(graph, INTS(INT64_MAX));
    if (!loop.inputs[LOOP_CONDITION])
        loop.inputs[LOOP_CONDITION] = emit_true(graph);
    return graph_failed(graph) ? note_subgraphs(node) : emit_loop(node, &loop);
}

/* Empty, or one number for each of `count` tensors. */
static struct ints read_list(struct onnx_node *node, const char *name, size_t count)
{
    struct ints list = onnx_ints(node, name);
    if (list.count && list.count != count)
        onnx_invalid(node, "%s has %zu numbers, not %zu", name, list.count, count);
    return list;
}

/* The longest, so that a shorter input fails where it ends. */
static struct value *scan_length(struct graph *graph, const struct loop *loop)
{
    struct value *longest = NULL;
    for (size_t i = 0; i < loop->n_scanned; i++) {
        struct value *length = size_of(graph, loop->scanned[i], element_or_zero(loop->axes, i));
        longest = i ? emit_binary(graph, BINARY_MAX, longest, length) : length;
    }
    return longest;
}

static struct value *arrange_history(struct onnx_node *node, struct value *history, int64_t axis,
                                     bool is_reversed)
{
    struct graph *graph = node->graph;
    if (is_reversed) {
        struct value *back = emit_ints(graph, INTS(-1)), *end = emit_ints(graph, INTS(INT64_MIN));
        struct value *axes = emit_ints(graph, INTS(0));
        history = graph_emit(graph, &op_slice, NULL, history, back, end, axes, back);
    }
    return axis ? emit_move_axis(graph, history, 0, onnx_axis(node, history, axis)) : history;
}

static struct value *lower_scan(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    if (node->opset < 9)
        onnx_refuse(node, "the batched form of opset 8");
    struct loop loop = {.body = onnx_subgraph(node, "body"), .is_scan = true};
    int64_t n_scanned = onnx_int(node, onnx_required(node, "num_scan_inputs"), 1);
    if (n_scanned < 1 || (size_t)n_scanned > node->n_inputs)
        return onnx_invalid(node, "num_scan_inputs is %" PRId64 ", of %zu inputs", n_scanned,
                            node->n_inputs);
    loop.n_scanned = (size_t)n_scanned;
    loop.n_carried = node->n_inputs - loop.n_scanned;
    loop.scanned = node->inputs + loop.n_carried;
    loop.axes = read_list(node, "scan_input_axes", loop.n_scanned);
    loop.directions = read_list(node, "scan_input_directions", loop.n_scanned);
    size_t n_histories = MAX(node->n_outputs, loop.n_carried) - loop.n_carried;
    struct ints axes = read_list(node, "scan_output_axes", n_histories);
    struct ints directions = read_list(node, "scan_output_directions", n_histories);

    struct value *length = scan_length(graph, &loop), *condition = emit_true(graph);
    loop.inputs = values_new(node->graph, LOOP_CARRIED + loop.n_carried);
    if (!loop.inputs)
        return note_subgraphs(node);
    loop.inputs[LOOP_LIMIT] = length;
    loop.inputs[LOOP_CONDITION] = condition;
    for (size_t i = 0; i < loop.n_carried; i++)
        loop.inputs[LOOP_CARRIED + i] = node->inputs[i];
    if (!emit_loop(node, &loop))
        return NULL;

    struct value **histories = node->outputs + loop.n_carried;
    for (size_t i = 0; i < n_histories; i++)
        histories[i] = arrange_history(node, histories[i], element_or_zero(axes, i),
                                       element_or_zero(directions, i));
    return node->outputs[0];
}

const struct onnx_operator onnx_control_operators[] = {
    {"If", 1, 1, .lower = lower_if, .takes_half_floats = true},
    {"Loop", 0, ANY_NUMBER, .lower = lower_loop, .takes_half_floats = true},
    {"Scan", 0, ANY_NUMBER, .lower = lower_scan, .takes_half_floats = true},
    {0},
};
