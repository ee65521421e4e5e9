#include "engine/ir/graph.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"

struct graph *graph_new(const char *format, struct error *err)
{
    struct graph *graph = mem_new(1, sizeof *graph);
    if (!graph) {
        error_no_memory(err);
        return NULL;
    }
    graph->format = format;
    graph->node_name = "";
    return graph;
}

struct graph *graph_new_child(struct graph *parent)
{
    struct graph *child = graph_failed(parent) ? NULL : graph_new(parent->format, &parent->error);
    if (child) {
        child->older_sibling = parent->newest_child;
        parent->newest_child = child;
        child->spare_constant_bytes = parent->spare_constant_bytes;
    }
    return child;
}

struct graph *graph_adopt(struct graph *child, struct error *err)
{
    struct graph *graph = graph_new(child->format, err);
    if (graph) {
        *graph = *child;
        *child = (struct graph){.older_sibling = MOVE(graph->older_sibling)};
    }
    return graph;
}

void graph_free(struct graph *graph) /* NOLINT(misc-no-recursion): importers bound the depth */
{
    if (!graph)
        return;
    while (graph->newest_child) {
        struct graph *child = graph->newest_child;
        graph->newest_child = child->older_sibling;
        graph_free(child);
    }
    for (struct value *value = graph->newest; value; value = value->older)
        value_release_data(value);
    region_clear(&graph->region);
    mem_free(graph);
}

/* NOLINTNEXTLINE(misc-no-recursion): importers bound the depth */
void graph_limit_constants(struct graph *graph, size_t *spare_bytes)
{
    graph->spare_constant_bytes = spare_bytes;
    for (struct graph *child = graph->newest_child; child; child = child->older_sibling)
        graph_limit_constants(child, spare_bytes);
}

void graph_fail(struct graph *graph, enum error_code code, const char *format, ...)
{
    if (graph_failed(graph))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(graph->error.message, sizeof graph->error.message, format, arguments);
    va_end(arguments);
    graph->error.code = code;
}

void *graph_alloc(struct graph *graph, size_t count, size_t size)
{
    if (graph_failed(graph))
        return NULL;
    void *memory = region_new(&graph->region, count, size);
    if (!memory)
        error_no_memory(&graph->error);
    return memory;
}

static void *graph_copy(struct graph *graph, const void *items, size_t count, size_t size)
{
    void *copy = graph_alloc(graph, count, size);
    if (copy && items && count && size)
        memcpy(copy, items, count * size);
    return copy;
}

const char *graph_strdup(struct graph *graph, const char *text)
{
    return text ? graph_copy(graph, text, strlen(text) + 1, 1) : NULL;
}

static struct value *new_value(struct graph *graph, const struct type *type)
{
    struct value *value = graph_alloc(graph, 1, sizeof *value);
    if (!value)
        return NULL;
    *value = (struct value){.id = graph->n_values++, .type = *type};
    return value;
}

/* The array's capacity is the next power of two, so it needs no field. */
static void append_port(struct graph *graph, struct graph_port **ports, size_t *count,
                        struct graph_port port)
{
    if ((*count & (*count - 1)) == 0) {
        struct graph_port *larger = graph_alloc(graph, MAX(2 * *count, 1), sizeof port);
        if (!larger)
            return;
        if (*count)
            memcpy(larger, *ports, *count * sizeof port);
        *ports = larger;
    }
    if (!graph_failed(graph))
        (*ports)[(*count)++] = port;
}

struct value *graph_add_input(struct graph *graph, const char *name, enum dtype dtype,
                              const struct shape *shape, const char *rows_name)
{
    struct type type = type_from_shape(dtype, shape);
    struct shape least = {.rank = MAX(shape->rank, 0)};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == -1)
            type.dims[axis] = (struct dim){1, ++graph->n_symbols};
        least.dims[axis] = type.dims[axis].size;
    }
    if (!shape_is_valid(&least))
        graph_fail(graph, ERROR_INVALID, "input %s: shape %s is negative or overflows", name,
                   shape_text(shape).text);

    struct value *value = new_value(graph, &type);
    if (!value)
        return NULL;
    value->name = graph_strdup(graph, name);
    append_port(graph, &graph->inputs, &graph->n_inputs,
                (struct graph_port){value->name, value, graph_strdup(graph, rows_name), NULL});
    return graph_failed(graph) ? NULL : value;
}

void graph_add_output(struct graph *graph, const char *name, struct value *value)
{
    if (!value) {
        graph_fail(graph, ERROR_INVALID, "output %s: nothing computes it", name);
        return;
    }
    value->n_uses++;
    append_port(graph, &graph->outputs, &graph->n_outputs,
                (struct graph_port){.name = graph_strdup(graph, name), .value = value});
}

struct value *graph_constant(struct graph *graph, enum dtype dtype, const struct shape *shape,
                             const void *elements)
{
    if (!shape_is_valid(shape)) {
        graph_fail(graph, ERROR_INVALID, "a constant's shape is negative or overflows");
        return NULL;
    }
    struct type type = type_from_shape(dtype, shape);
    struct value *value = new_value(graph, &type);
    if (!value)
        return NULL;

    size_t size_bytes = shape_count(shape) * dtype_size(dtype);
    size_t *spare_bytes = graph->spare_constant_bytes;
    if (spare_bytes && size_bytes > *spare_bytes) {
        graph_fail(graph, ERROR_TOO_LARGE, "the file's constants expand too far for its size");
        return NULL;
    }
    if (spare_bytes)
        *spare_bytes -= size_bytes;
    uint8_t *data = mem_filled(size_bytes);
    if (!data) {
        error_no_memory(&graph->error);
        return NULL;
    }
    if (elements && size_bytes)
        memcpy(data, elements, size_bytes);
    for (size_t i = 0; elements && dtype == DTYPE_BOOL && i < size_bytes; i++)
        data[i] = data[i] != 0;
    value->type.data = data;
    value->is_constant = true;
    value->older = graph->newest;
    graph->newest = value;
    return value;
}

struct value *graph_scalar_f32(struct graph *graph, float number)
{
    return graph_constant(graph, DTYPE_F32, &(struct shape){0}, &number);
}

struct value *graph_vector_i64(struct graph *graph, const int64_t *numbers, size_t count)
{
    return graph_constant(graph, DTYPE_I64, &(struct shape){1, {(int64_t)count}}, numbers);
}

void value_release_data(struct value *value)
{
    if (!value->is_constant)
        return;
    mem_free(value_data(value));
    value->type.data = NULL;
}

void node_prefix_error(const struct node *node, struct error *err)
{
    error_prefix(err, "node %s (%s)", node->name, node->op->name);
}

static bool infer_outputs(struct graph *graph, const struct node *node, struct type *out)
{
    const struct type *few[16];
    AUTO_FREE const struct type **many = NULL;
    if (node->n_inputs > COUNT_OF(few)) {
        many = mem_new(node->n_inputs, sizeof(struct type *));
        if (!many)
            return error_no_memory(&graph->error);
    }
    const struct type **in = many ? many : few;
    for (size_t i = 0; i < node->n_inputs; i++)
        in[i] = node->inputs[i] ? &node->inputs[i]->type : NULL;

    struct inference q = {node->attrs, node->n_inputs, node->n_outputs, in, out};
    if (op_infer(node->op, &q, &graph->error))
        return true;
    node_prefix_error(node, &graph->error);
    return false;
}

bool graph_infer_node(struct graph *graph, struct node *node)
{
    struct type few[MAX_OUTPUTS];
    AUTO_FREE struct type *many = NULL;
    if (!graph_failed(graph) && node->n_outputs > COUNT_OF(few)) {
        many = mem_new(node->n_outputs, sizeof *many);
        if (!many)
            return error_no_memory(&graph->error);
    }
    struct type *out = many ? many : few;
    if (graph_failed(graph) || !infer_outputs(graph, node, out))
        return false;
    for (size_t i = 0; i < node->n_outputs; i++) {
        /* Naming an unknown size lets later nodes prove that they share it. */
        for (int axis = 0; axis < out[i].rank; axis++)
            if (out[i].dims[axis].symbol == SYMBOL_UNKNOWN)
                out[i].dims[axis] = (struct dim){1, ++graph->n_symbols};
        node->outputs[i]->type = out[i];
    }
    return true;
}

static bool check_operands(const struct op *op, struct value *const *inputs, size_t n_inputs,
                           size_t n_outputs, struct error *err)
{
    if (n_inputs > op->max_inputs)
        return error_set(err, ERROR_INVALID, "%zu inputs are too many", n_inputs);
    size_t required = op->max_inputs == ANY_NUMBER ? MAX(n_inputs, op->min_inputs) : op->min_inputs;
    for (size_t i = 0; i < required; i++)
        if (i >= n_inputs || !inputs[i])
            return error_set(err, ERROR_INVALID, "input %zu is missing", i);
    if (n_outputs < 1 || n_outputs > MAX(op->max_outputs, 1))
        return error_set(err, ERROR_INVALID, "it cannot have %zu outputs", n_outputs);
    return true;
}

static void *copy_attrs(struct graph *graph, const struct op *op, const void *attrs)
{
    char *copy = graph_copy(graph, attrs, 1, op->attrs_bytes);
    for (const struct attr *attr = op->attrs; copy && attr && attr->name; attr++) {
        if (attr->kind != ATTR_KIND_INTS)
            continue;
        struct ints *list = (struct ints *)(copy + attr->offset);
        list->at = graph_copy(graph, list->at, list->count, sizeof *list->at);
    }
    return copy;
}

static void link_node(struct graph *graph, struct node *node)
{
    node->next = graph->cursor;
    node->previous = graph->cursor ? graph->cursor->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(node->next ? &node->next->previous : &graph->last) = node;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (node->inputs[i])
            node->inputs[i]->n_uses++;
}

struct node *graph_add_node(struct graph *graph, const struct op *op, const void *attrs,
                            struct value *const *inputs, size_t n_inputs, size_t n_outputs)
{
    assert(op->min_inputs >= 1 && (op->max_outputs <= MAX_OUTPUTS || !op->run));
    struct node *node = graph_alloc(graph, 1, sizeof *node);
    if (!node)
        return NULL;
    *node = (struct node){.op = op, .name = graph->node_name, .n_outputs = n_outputs};
    if (!check_operands(op, inputs, n_inputs, n_outputs, &graph->error)) {
        node_prefix_error(node, &graph->error);
        return NULL;
    }
    node->n_inputs = op->max_inputs == ANY_NUMBER ? n_inputs : op->max_inputs;
    node->inputs = graph_alloc(graph, node->n_inputs, sizeof(struct value *));
    node->attrs = copy_attrs(graph, op, attrs);
    node->outputs = graph_alloc(graph, n_outputs, sizeof(struct value *));
    for (size_t i = 0; node->outputs && i < n_outputs; i++)
        node->outputs[i] = new_value(graph, &(struct type){0});
    if (graph_failed(graph))
        return NULL;

    for (size_t i = 0; i < n_inputs; i++)
        node->inputs[i] = inputs[i];
    if (!graph_infer_node(graph, node))
        return NULL;
    for (size_t i = 0; i < n_outputs; i++)
        node->outputs[i]->producer = node;
    link_node(graph, node);
    return node;
}

struct value *graph_emit_array(struct graph *graph, const struct op *op, const void *attrs,
                               struct value *const *inputs, size_t n_inputs)
{
    struct node *node = graph_add_node(graph, op, attrs, inputs, n_inputs, 1);
    return node ? node->outputs[0] : NULL;
}

static struct value *current(struct value *value)
{
    while (value && value->replacement)
        value = value->replacement;
    return value;
}

static bool is_unused(const struct node *node)
{
    for (size_t i = 0; i < node->n_outputs; i++)
        if (node->outputs[i]->n_uses)
            return false;
    return true;
}

static void unlink_node(struct graph *graph, struct node *node)
{
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    if (graph->cursor == node)
        graph->cursor = node->next;
    for (size_t i = 0; i < node->n_outputs; i++)
        node->outputs[i]->producer = NULL;
}

/* Removes an unused node and all that only it needed. A chain can be as long as the file, so
 * the nodes wait in a list rather than on the stack. */
static void remove_node(struct graph *graph, struct node *node)
{
    unlink_node(graph, node);
    node->previous = NULL;
    for (struct node *doomed = node; doomed;) {
        node = doomed;
        doomed = node->previous;
        for (size_t i = 0; i < node->n_inputs; i++) {
            struct value *input = current(node->inputs[i]);
            if (!input || --input->n_uses)
                continue;
            value_release_data(input);
            struct node *producer = input->producer;
            if (producer && is_unused(producer)) {
                unlink_node(graph, producer);
                producer->previous = doomed;
                doomed = producer;
            }
        }
    }
}

void graph_replace(struct graph *graph, struct value *old, struct value *with)
{
    if (graph_failed(graph))
        return;
    assert(old != with && old->type.dtype == with->type.dtype);
    with->name = with->name ? with->name : old->name;
    with->n_uses += old->n_uses;
    old->n_uses = 0;
    old->replacement = with;
    if (old->producer && is_unused(old->producer))
        remove_node(graph, old->producer);
}

static void remove_unused(struct graph *graph)
{
    /* Going forward is safe, as removing a node takes only earlier ones with it. */
    for (struct node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (is_unused(node))
            remove_node(graph, node);
    }
    /* Passes leave most constants dead, and later sweeps would miss the cache on each. */
    for (struct value **link = &graph->newest, *value; (value = *link);) {
        if (value->n_uses) {
            link = &value->older;
        } else {
            value_release_data(value);
            *link = value->older;
        }
    }
}

bool graph_sweep(struct graph *graph, void (*visit)(struct graph *, struct node *, void *context),
                 void *context)
{
    for (struct node *node = graph->first, *next; node; node = next) {
        next = node->next;
        graph->cursor = node;
        graph->node_name = node->name;
        for (size_t i = 0; i < node->n_inputs; i++)
            node->inputs[i] = current(node->inputs[i]);
        if (!graph_infer_node(graph, node))
            return false;
        if (visit)
            visit(graph, node, context);
    }
    graph->cursor = NULL;
    if (graph_failed(graph))
        return false;
    for (size_t i = 0; i < graph->n_outputs; i++)
        graph->outputs[i].value = current(graph->outputs[i].value);
    remove_unused(graph);
    return true;
}
