#include "engine/import/onnx/scope.h"

#include <inttypes.h>

#include "engine/import/child.h"
#include "engine/import/import.h"
#include "engine/import/onnx/function.h"
#include "engine/import/onnx/half_floats.h"
#include "engine/import/onnx/known.h"

/* NOLINTBEGIN(misc-no-recursion): scopes nest, MAX_DEPTH deep at most */
enum { MAX_DEPTH = 64 };

struct file_node {
    const Onnx__Node *proto;
    struct span message;
    enum { NODE_UNSEEN, NODE_WAITING, NODE_LOWERED } state;
    size_t n_ready_inputs;
    struct file_node *next;   /* in the file */
    struct file_node *waiter; /* the node that waits for this one */
};

void onnx_scope_clear(struct onnx_scope *scope)
{
    wire_memory_clear(&scope->memory);
    name_map_clear(&scope->definitions);
}

struct onnx_scope onnx_scope_within(struct onnx_scope *outer)
{
    return (struct onnx_scope){
        .importer = outer->importer,
        .graph = outer->graph,
        .opsets = outer->opsets,
        .call = outer->call,
        .outer = outer,
    };
}

void *scope_decode(struct onnx_scope *scope, const ProtobufCMessageDescriptor *descriptor,
                   struct span message)
{
    return wire_decode(&scope->memory, descriptor, message, &scope->graph->error);
}

bool scope_absorb(struct onnx_scope *scope, const char *subject)
{
    unsupported_absorb(&scope->importer->unsupported, scope->graph, subject);
    import_limit_values(scope->graph, scope->graph->n_values + scope->importer->n_child_values);
    return !graph_failed(scope->graph);
}

bool scope_spend(struct onnx_scope *scope, size_t size_bytes)
{
    if (size_bytes > scope->importer->spare_bytes)
        return error_set(&scope->graph->error, ERROR_TOO_LARGE,
                         "the file's functions and subgraphs expand too far for its size");
    scope->importer->spare_bytes -= size_bytes;
    return true;
}

struct definition *scope_define(struct onnx_scope *scope, const char *name)
{
    struct error *err = &scope->graph->error;
    if (!*name) {
        error_set(err, ERROR_INVALID, "an input or initializer has no name");
        return NULL;
    }
    if (name_map_get(&scope->definitions, name)) {
        error_set(err, ERROR_INVALID, "tensor %.200s is defined twice", name);
        return NULL;
    }
    struct definition *definition = wire_alloc(&scope->memory, 1, sizeof *definition, err);
    if (definition && !name_map_put(&scope->definitions, name, definition)) {
        error_no_memory(err);
        return NULL;
    }
    return definition;
}

static void set_value(struct onnx_scope *scope, struct definition *definition, const char *name,
                      struct value *value)
{
    definition->value = value;
    if (value && !value->name)
        value->name = graph_strdup(scope->graph, name);
}

/* Reads an initializer on its first use, so that one that is never used costs nothing. */
struct value *scope_use(struct onnx_scope *scope, struct definition *definition, const char *name)
{
    struct graph *graph = scope->graph;
    if (definition->is_lacking)
        unsupported_add(&scope->importer->unsupported, "%s (optional outputs)",
                        definition->producer->proto->op_type);
    if (definition->initializer.at && !graph_failed(graph)) {
        set_value(scope, definition, name,
                  onnx_constant(graph, definition->initializer, &scope->importer->external));
        definition->initializer.at = NULL;
        if (!scope_absorb(scope, "initializer"))
            error_prefix(&graph->error, "initializer %.200s", name);
    }
    return definition->value;
}

static struct definition *define_initializer(struct onnx_scope *scope, struct span tensor)
{
    const Onnx__TensorName *proto = scope_decode(scope, &onnx__tensor_name__descriptor, tensor);
    struct definition *definition = proto ? scope_define(scope, proto->name) : NULL;
    if (definition)
        definition->is_initializer = true;
    return definition;
}

bool scope_define_initializers(struct onnx_scope *scope, struct span graph)
{
    struct span rest = graph, field;
    while (wire_next(&rest, GRAPH_INITIALIZER, &field)) {
        struct definition *definition = define_initializer(scope, field);
        if (!definition)
            return false;
        definition->initializer = field;
    }
    for (rest = graph; wire_next(&rest, GRAPH_SPARSE_INITIALIZER, &field);) {
        unsupported_add(&scope->importer->unsupported, "sparse initializers");
        if (!define_initializer(scope, wire_last(field, SPARSE_TENSOR_VALUES)))
            return false;
    }
    return true;
}

struct definition *scope_define_next_input(struct onnx_scope *scope, struct span *rest,
                                           const Onnx__Port **port)
{
    for (struct span field; wire_next(rest, GRAPH_INPUT, &field);) {
        *port = scope_decode(scope, &onnx__port__descriptor, field);
        if (!*port)
            return NULL;
        /* Before IR version 4, every initializer had to be listed as an input too. */
        const struct definition *earlier = name_map_get(&scope->definitions, (*port)->name);
        if (!earlier || !earlier->is_initializer)
            return scope_define(scope, (*port)->name);
    }
    return NULL;
}

static bool define_nodes(struct onnx_scope *scope, struct span message, uint32_t field_number)
{
    struct error *err = &scope->graph->error;
    struct file_node **link = &scope->first_node;
    for (struct span field; wire_next(&message, field_number, &field);) {
        const Onnx__Node *proto = scope_decode(scope, &onnx__node__descriptor, field);
        struct file_node *node = proto ? wire_alloc(&scope->memory, 1, sizeof *node, err) : NULL;
        if (!node)
            return false;
        if (!*proto->op_type)
            return error_set(err, ERROR_INVALID, "a node names no operator");
        if (proto->n_inputs > MAX_NODE_OPERANDS || proto->n_outputs > MAX_NODE_OPERANDS)
            return error_set(err, ERROR_TOO_LARGE, "a %.100s node has over %d inputs or outputs",
                             proto->op_type, MAX_NODE_OPERANDS);
        *node = (struct file_node){.proto = proto, .message = field};
        *link = node;
        link = &node->next;

        for (size_t i = 0; i < proto->n_outputs; i++) {
            if (!*proto->outputs[i])
                continue;
            struct definition *definition = scope_define(scope, proto->outputs[i]);
            if (!definition)
                return false;
            definition->producer = node;
        }
    }
    return true;
}

static const char *node_name(const Onnx__Node *proto)
{
    return *proto->name || !proto->n_outputs ? proto->name : proto->outputs[0];
}

/* The node's row, or NULL once what is missing has been noted. */
static const struct onnx_operator *find_operator(struct onnx_scope *scope, const Onnx__Node *proto)
{
    enum onnx_domain domain = onnx_domain_from_name(proto->domain);
    const char *domain_name = domain == DOMAIN_STANDARD ? "ai.onnx" : proto->domain;
    const struct onnx_operator *row = onnx_find_operator(domain, proto->op_type);
    if (!row && domain == DOMAIN_STANDARD)
        unsupported_add(&scope->importer->unsupported, "operator %s", proto->op_type);
    else if (!row)
        unsupported_add(&scope->importer->unsupported, "operator %s.%s", domain_name,
                        proto->op_type);
    if (!row)
        return NULL;

    int64_t opset = scope->opsets[domain];
    if (onnx_opset_is_known(domain, opset))
        return row;
    if (opset)
        unsupported_add(&scope->importer->unsupported, "opset %" PRId64 " of %s", opset,
                        domain_name);
    else
        graph_fail(scope->graph, ERROR_INVALID,
                   "the file uses %s but imports no opset of %s; it may be cut short",
                   proto->op_type, domain_name);
    return NULL;
}

/* Subgraphs can nest as deeply as the file is long, so they wait in a list, not on the stack. */
struct subgraph {
    struct span message;
    struct subgraph *next;
};

static bool push_subgraphs(struct onnx_scope *scope, struct span node, struct subgraph **list)
{
    static const uint32_t numbers[] = {ATTRIBUTE_GRAPH, ATTRIBUTE_GRAPHS};
    for (struct span attribute; wire_next(&node, NODE_ATTRIBUTE, &attribute);) {
        for (size_t i = 0; i < COUNT_OF(numbers); i++) {
            for (struct span rest = attribute, field; wire_next(&rest, numbers[i], &field);) {
                struct subgraph *item =
                    wire_alloc(&scope->memory, 1, sizeof *item, &scope->graph->error);
                if (!item)
                    return false;
                *item = (struct subgraph){field, *list};
                *list = item;
            }
        }
    }
    return true;
}

bool scope_note_operators_within(struct onnx_scope *scope, struct span node)
{
    struct subgraph *list = NULL;
    if (!push_subgraphs(scope, node, &list))
        return false;
    while (list) {
        struct span rest = list->message;
        list = list->next;
        while (wire_next(&rest, GRAPH_NODE, &node)) {
            const Onnx__Node *proto = scope_decode(scope, &onnx__node__descriptor, node);
            if (!proto || !push_subgraphs(scope, node, &list))
                return false;
            if (!function_find(scope, proto))
                find_operator(scope, proto);
        }
    }
    return !graph_failed(scope->graph);
}

/* NULL for an absent input. */
static struct definition *find_input(struct onnx_scope *scope, const Onnx__Node *proto, size_t i)
{
    struct definition *definition =
        i < proto->n_inputs && *proto->inputs[i] ? scope_find(scope, proto->inputs[i]) : NULL;
    return definition && !definition->is_absent ? definition : NULL;
}

static void check_operands(struct onnx_node *node, const Onnx__Node *proto,
                           const struct onnx_operator *row)
{
    if (proto->n_inputs > row->max_inputs)
        onnx_invalid(node, "%zu inputs are too many", proto->n_inputs);
    for (size_t i = 0; i < row->min_inputs; i++)
        if (!find_input(node->scope, proto, i))
            onnx_invalid(node, "input %zu is missing", i);
    if (!node->n_outputs)
        onnx_invalid(node, "it has no output");
}

/* `declared` receives the inputs' types in the file. Returns whether all could be imported. */
static bool fetch_inputs(struct onnx_node *node, const Onnx__Node *proto, bool widens,
                         enum dtype declared[MIN_INPUT_SLOTS])
{
    bool has_all = true;
    for (size_t i = 0; i < proto->n_inputs; i++) {
        struct definition *definition = find_input(node->scope, proto, i);
        if (!definition)
            continue;
        struct value *input = scope_use(node->scope, definition, proto->inputs[i]);
        if (i < MIN_INPUT_SLOTS)
            declared[i] = dtype_of(input);
        if (widens && !definition->widened)
            definition->widened = half_floats_widen(node->graph, input);
        node->inputs[i] = widens ? definition->widened : input;
        has_all &= input != NULL;
    }
    return has_all;
}

static void run_lowering(struct onnx_node *node, const Onnx__Node *proto,
                         const struct onnx_operator *row)
{
    enum dtype declared[MIN_INPUT_SLOTS] = {0};
    if (!fetch_inputs(node, proto, !row->takes_half_floats, declared)) {
        node->is_refused = true;
        graph_fail(node->graph, ERROR_UNSUPPORTED, "an input could not be imported");
    }
    for (size_t i = 0; (row->only_f32 || row->only_floats) && i < node->n_inputs; i++) {
        enum dtype dtype = dtype_of(node->inputs[i]);
        if (dtype && dtype != DTYPE_F32 && !(row->only_floats && dtype == DTYPE_F64))
            graph_fail(node->graph, ERROR_UNSUPPORTED, "input is %s, not f32", dtype_name(dtype));
    }
    node->outputs[0] = row->lower(node);
    onnx_refuse_unread_attributes(node);
    if (!row->takes_half_floats)
        half_floats_narrow_outputs(node, declared);
}

static bool call_function(struct onnx_node *node, const Onnx__Node *proto,
                          struct onnx_function *function)
{
    struct onnx_scope *scope = node->scope;
    if (!function_call(node, proto, function))
        return false;
    for (size_t i = 0; i < node->n_outputs; i++)
        if (*proto->outputs[i])
            set_value(scope, scope_find(scope, proto->outputs[i]), proto->outputs[i],
                      node->outputs[i]);
    return true;
}

static bool lower_node(struct onnx_scope *scope, const struct file_node *source)
{
    struct graph *graph = scope->graph;
    const Onnx__Node *proto = source->proto;
    struct onnx_function *function = function_find(scope, proto);
    const struct onnx_operator *row = function ? NULL : find_operator(scope, proto);
    if (!row && !function)
        return !graph_failed(graph) && scope_note_operators_within(scope, source->message);

    SCOPED(wire_memory) scratch = {0};
    struct onnx_node node = {
        .graph = graph,
        .scope = scope,
        .message = source->message,
        .op_type = row ? row->name : proto->op_type,
        .opset = scope->opsets[DOMAIN_STANDARD],
        .variant = row ? row->variant : 0,
        .n_inputs = proto->n_inputs,
        .n_outputs = proto->n_outputs,
        .is_from_pytorch = scope->importer->file.is_from_pytorch,
        .external = &scope->importer->external,
        .unsupported = &scope->importer->unsupported,
    };
    size_t n_slots = MAX(node.n_inputs, MIN_INPUT_SLOTS);
    node.inputs =
        wire_alloc(&scratch, n_slots + node.n_outputs, sizeof(struct value *), &graph->error);
    graph->node_name = graph_strdup(graph, node_name(proto));
    if (!node.inputs || !graph->node_name ||
        !onnx_decode_attributes(&node, source->message, &scratch) ||
        !function_resolve_attributes(&node, &scratch))
        return false;
    node.outputs = node.inputs + n_slots;
    if (!row)
        return call_function(&node, proto, function);
    check_operands(&node, proto, row);
    if (graph_failed(graph))
        return false;

    run_lowering(&node, proto, row);
    if (node.is_refused && graph->error.code == ERROR_UNSUPPORTED) {
        graph->error.code = ERROR_NONE;
        return true;
    }
    for (size_t i = 0; i < node.n_outputs && !graph_failed(graph); i++) {
        const char *name = proto->outputs[i];
        if (!*name)
            continue;
        struct definition *definition = name_map_get(&scope->definitions, name);
        set_value(scope, definition, name, node.outputs[i]);
        definition->is_lacking = !node.outputs[i];
    }
    return scope_absorb(scope, row->name);
}

/* Finds a node that must be lowered before this one, if there is any. */
static bool find_blocker(struct onnx_scope *scope, struct file_node *node,
                         struct file_node **blocker)
{
    const Onnx__Node *proto = node->proto;
    for (*blocker = NULL; !*blocker && node->n_ready_inputs < proto->n_inputs;) {
        const char *name = proto->inputs[node->n_ready_inputs++];
        if (!*name)
            continue;
        const struct definition *input = scope_find(scope, name);
        if (!input || (input->producer && input->producer->state == NODE_WAITING)) {
            graph_fail(scope->graph, ERROR_INVALID, "node %.200s (%.100s): input %.200s %s",
                       node_name(proto), proto->op_type, name,
                       input ? "is part of a cycle" : "is not defined");
            return false;
        }
        if (input->producer && input->producer->state == NODE_UNSEEN)
            *blocker = input->producer;
    }
    return true;
}

static bool lower_after_inputs(struct onnx_scope *scope, struct file_node *node)
{
    for (struct file_node *blocker; node && node->state != NODE_LOWERED;) {
        node->state = NODE_WAITING;
        if (!find_blocker(scope, node, &blocker))
            return false;
        if (blocker) {
            blocker->waiter = node;
            node = blocker;
            continue;
        }
        if (!lower_node(scope, node))
            return false;
        node->state = NODE_LOWERED;
        node = node->waiter;
    }
    return true;
}

/* Keeps the file's order, unless that puts a node before its inputs. It may interrupt a node. */
static bool lower_range(struct onnx_scope *scope, struct file_node *first, struct file_node *end)
{
    const char *interrupted = scope->graph->node_name;
    bool done = ++scope->importer->depth <= MAX_DEPTH ||
                error_set(&scope->graph->error, ERROR_TOO_LARGE,
                          "subgraphs and functions nest more than %d deep", MAX_DEPTH);
    for (struct file_node *node = first; done && node != end; node = node->next)
        done = lower_after_inputs(scope, node);
    scope->importer->depth--;
    scope->graph->node_name = interrupted;
    return done;
}

bool scope_lower_nodes(struct onnx_scope *scope, struct span message, uint32_t field_number)
{
    /* Small nodes take far longer than their bytes say, so what a call repeats is also charged at
     * its decoded size. */
    return scope_spend(scope, message.size) && define_nodes(scope, message, field_number) &&
           (!scope->call || scope_spend(scope, scope->memory.used_bytes)) &&
           lower_range(scope, scope->first_node, NULL);
}

static struct value *add_captured_input(struct onnx_scope *scope, const struct value *outer)
{
    struct shape shape = type_shape(&outer->type);
    if (scope->captures->hides_sizes && !outer->is_constant)
        child_hide_sizes(&shape);
    return child_add_input(scope->graph, outer, &shape);
}

struct value *scope_capture(struct onnx_scope *scope, struct value *outer, const char *name)
{
    struct captures *captures = scope->captures;
    struct capture *capture = name ? name_map_get(&captures->by_name, name) : NULL;
    if (capture)
        return scope->graph->inputs[scope->first_captured + capture->index].value;

    /* These outlast the scope, for the sake of its sibling. */
    struct graph *parent = scope->outer->graph;
    capture = graph_alloc(parent, 1, sizeof *capture);
    name = graph_strdup(parent, name);
    if (graph_failed(parent) || (name && !name_map_put(&captures->by_name, name, capture))) {
        error_no_memory(&scope->graph->error);
        return NULL;
    }
    *capture = (struct capture){.outer = outer, .index = captures->count++};
    *(captures->last ? &captures->last->next : &captures->first) = capture;
    captures->last = capture;
    return add_captured_input(scope, outer);
}

void scope_share_captures(struct onnx_scope *scope)
{
    for (const struct capture *capture = scope->captures->first; capture; capture = capture->next)
        if (scope->first_captured + capture->index >= scope->graph->n_inputs)
            add_captured_input(scope, capture->outer);
}

/* No node lists what its subgraphs read, so a producer may not have had its turn yet. */
static struct definition *find_lowered(struct onnx_scope *scope, const char *name)
{
    struct definition *definition = scope_find(scope, name);
    struct file_node *producer = definition ? definition->producer : NULL;
    if (producer && producer->state == NODE_WAITING)
        graph_fail(scope->graph, ERROR_INVALID, "tensor %.200s is part of a cycle", name);
    else if (producer && producer->state == NODE_UNSEEN)
        lower_range(scope, producer, producer->next);
    return graph_failed(scope->graph) ? NULL : definition;
}

struct definition *scope_find(struct onnx_scope *scope, const char *name)
{
    struct definition *definition = name_map_get(&scope->definitions, name);
    if (definition || !scope->outer)
        return definition;
    struct definition *outer = find_lowered(scope->outer, name);
    if (!scope->captures)
        return outer;

    struct value *value = outer ? scope_use(scope->outer, outer, name) : NULL;
    if (graph_failed(scope->outer->graph)) {
        scope->graph->error = scope->outer->graph->error;
        scope->importer->has_outer_fault = true;
    }
    const char *kept_name = outer ? graph_strdup(scope->graph, name) : NULL;
    definition = kept_name ? scope_define(scope, kept_name) : NULL;
    if (!definition)
        return NULL;
    definition->is_absent = outer->is_absent;
    if (value)
        definition->value = known_copy(scope->graph, value);
    if (value && !definition->value && !graph_failed(scope->graph))
        definition->value = scope_capture(scope, value, name);
    return graph_failed(scope->graph) ? NULL : definition;
}

struct value *scope_result(struct onnx_scope *scope, const char *name)
{
    struct definition *definition = scope_find(scope, name);
    if (definition && !definition->is_absent)
        return scope_use(scope, definition, name);
    graph_fail(scope->graph, ERROR_INVALID, "output %.200s is not defined", name);
    return NULL;
}

/* NOLINTEND(misc-no-recursion) */
