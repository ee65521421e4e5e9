#include "engine/import/onnx/node.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "engine/import/onnx/model_file.h"

enum { CAUSE_BYTES = 400 };

bool onnx_decode_attributes(struct onnx_node *node, struct span message, struct wire_memory *memory)
{
    struct error *err = &node->graph->error;
    size_t count = wire_count(message, NODE_ATTRIBUTE);
    node->attributes = wire_alloc(memory, count, sizeof *node->attributes, err);
    if (!node->attributes)
        return false;

    for (struct span field; wire_next(&message, NODE_ATTRIBUTE, &field);) {
        const Onnx__Attribute *proto =
            wire_decode(memory, &onnx__attribute__descriptor, field, err);
        if (!proto)
            return false;
        node->attributes[node->n_attributes++] = (struct onnx_attribute){proto, field, false};
    }
    return true;
}

struct value *onnx_invalid(struct onnx_node *node, const char *format, ...)
{
    char cause[CAUSE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    graph_fail(node->graph, ERROR_INVALID, "node %.200s (%s): %s", node->graph->node_name,
               node->op_type, cause);
    return NULL;
}

struct value *onnx_refuse(struct onnx_node *node, const char *format, ...)
{
    char cause[CAUSE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    unsupported_add(node->unsupported, "%s (%s)", node->op_type, cause);
    node->is_refused |= !graph_failed(node->graph);
    return onnx_refuse_inputs(node, "%s", cause);
}

/* A repeat, or a reference that no call has resolved, is never found, and so ends up refused. */
static struct onnx_attribute *find(const struct onnx_node *node, const char *name)
{
    for (size_t i = 0; i < node->n_attributes; i++) {
        const Onnx__Attribute *proto = node->attributes[i].proto;
        if (strcmp(proto->name, name) == 0 && !(proto->reference && *proto->reference))
            return &node->attributes[i];
    }
    return NULL;
}

void onnx_refuse_unread_attributes(struct onnx_node *node)
{
    for (size_t i = 0; i < node->n_attributes; i++)
        if (!node->attributes[i].is_read)
            onnx_refuse(node, "attribute %.*s", QUOTED_BYTES, node->attributes[i].proto->name);
}

bool onnx_has(const struct onnx_node *node, const char *name)
{
    return find(node, name) != NULL;
}

const char *onnx_required(struct onnx_node *node, const char *name)
{
    if (!onnx_has(node, name))
        onnx_invalid(node, "attribute %s is missing", name);
    return name;
}

void onnx_ignore(struct onnx_node *node, const char *name)
{
    struct onnx_attribute *attribute = find(node, name);
    if (attribute)
        attribute->is_read = true;
}

static const struct onnx_attribute *take(struct onnx_node *node, const char *name,
                                         enum attribute_kind kind)
{
    static const char *const kind_names[] = {
        [KIND_GRAPH] = "a graph",       [KIND_FLOAT] = "a float",
        [KIND_INT] = "an int",          [KIND_STRING] = "a string",
        [KIND_TENSOR] = "a tensor",     [KIND_FLOATS] = "a list of floats",
        [KIND_INTS] = "a list of ints", [KIND_STRINGS] = "a list of strings",
    };
    struct onnx_attribute *attribute = find(node, name);
    if (!attribute)
        return NULL;
    attribute->is_read = true;
    if (attribute->proto->kind == (int32_t)kind)
        return attribute;
    onnx_invalid(node, "attribute %s is not %s", name, kind_names[kind]);
    return NULL;
}

int64_t onnx_int(struct onnx_node *node, const char *name, int64_t otherwise)
{
    const struct onnx_attribute *attribute = take(node, name, KIND_INT);
    return attribute ? attribute->proto->integer : otherwise;
}

void onnx_expect(struct onnx_node *node, const char *name, int64_t only)
{
    int64_t given = onnx_int(node, name, only);
    if (given != only)
        onnx_refuse(node, "%s %" PRId64, name, given);
}

bool onnx_flag(struct onnx_node *node, const char *name, bool otherwise)
{
    int64_t given = onnx_int(node, name, otherwise);
    if (given != 0 && given != 1)
        onnx_refuse(node, "%s %" PRId64, name, given);
    return given;
}

float onnx_float(struct onnx_node *node, const char *name, float otherwise)
{
    const struct onnx_attribute *attribute = take(node, name, KIND_FLOAT);
    return attribute ? attribute->proto->real : otherwise;
}

struct ints onnx_ints(struct onnx_node *node, const char *name)
{
    const struct onnx_attribute *attribute = take(node, name, KIND_INTS);
    if (!attribute)
        return (struct ints){0};
    return (struct ints){attribute->proto->n_integers, attribute->proto->integers};
}

enum dtype onnx_dtype_attribute(struct onnx_node *node, const char *name)
{
    int64_t element_type = onnx_int(node, name, 0);
    if (!element_type)
        return DTYPE_NONE;
    struct error err;
    enum dtype dtype = onnx_dtype(element_type, &err);
    if (!dtype)
        onnx_refuse(node, "%s", err.message);
    return dtype;
}

ProtobufCBinaryData onnx_string(struct onnx_node *node, const char *name)
{
    const struct onnx_attribute *attribute = take(node, name, KIND_STRING);
    return attribute ? attribute->proto->text : (ProtobufCBinaryData){0};
}

const ProtobufCBinaryData *onnx_strings(struct onnx_node *node, const char *name, size_t *count)
{
    const struct onnx_attribute *attribute = take(node, name, KIND_STRINGS);
    *count = attribute ? attribute->proto->n_texts : 0;
    return attribute ? attribute->proto->texts : NULL;
}

int onnx_choice(struct onnx_node *node, const char *name, const char *const *choices)
{
    const struct onnx_attribute *attribute = take(node, name, KIND_STRING);
    if (!attribute || !attribute->proto->text.len)
        return 0;
    ProtobufCBinaryData text = attribute->proto->text;
    for (int i = 0; choices[i]; i++)
        if (strlen(choices[i]) == text.len && memcmp(choices[i], text.data, text.len) == 0)
            return i;
    onnx_refuse(node, "%s %.*s", name, (int)MIN(text.len, QUOTED_BYTES), (const char *)text.data);
    return 0;
}

struct span onnx_subgraph(struct onnx_node *node, const char *name)
{
    const struct onnx_attribute *attribute = take(node, onnx_required(node, name), KIND_GRAPH);
    struct span graph = {0};
    if (attribute)
        graph = wire_last(attribute->message, ATTRIBUTE_GRAPH);
    if (!graph.at)
        onnx_invalid(node, "attribute %s holds no graph", name);
    bool is_sound = !graph_failed(node->graph) && wire_check(graph, &node->graph->error);
    return is_sound ? graph : (struct span){0};
}

static struct value *tensor_value(struct onnx_node *node, const struct onnx_attribute *attribute)
{
    struct graph *graph = node->graph;
    struct span tensor = wire_last(attribute->message, ATTRIBUTE_TENSOR);
    if (graph_failed(graph) || !tensor.at)
        return onnx_invalid(node, "attribute %s holds no tensor", attribute->proto->name);
    struct value *value = onnx_constant(graph, tensor, node->external);
    if (!value)
        error_prefix(&graph->error, "node %s (%s)", graph->node_name, node->op_type);
    return value;
}

struct value *onnx_value(struct onnx_node *node, const char *name, enum attribute_kind kind)
{
    const struct onnx_attribute *attribute = take(node, name, kind);
    if (!attribute)
        return NULL;
    const Onnx__Attribute *proto = attribute->proto;
    switch (kind) {
    case KIND_FLOAT:
        return graph_scalar_f32(node->graph, proto->real);
    case KIND_INT:
        return emit_i64(node->graph, proto->integer);
    case KIND_FLOATS:
        return graph_constant(node->graph, DTYPE_F32, &(struct shape){1, {(int64_t)proto->n_reals}},
                              proto->reals);
    case KIND_INTS:
        return graph_vector_i64(node->graph, proto->integers, proto->n_integers);
    default:
        assert(kind == KIND_TENSOR);
        return tensor_value(node, attribute);
    }
}

struct value *onnx_operand(struct onnx_node *node, const char *name, enum attribute_kind kind,
                           size_t input)
{
    struct value *attribute = onnx_value(node, name, kind);
    if (attribute && node->inputs[input])
        return onnx_invalid(node, "%s is both an attribute and an input", name);
    return attribute ? attribute : node->inputs[input];
}

int onnx_rank(struct onnx_node *node, const struct value *value)
{
    if (value && value->type.rank != RANK_UNKNOWN)
        return value->type.rank;
    graph_fail(node->graph, ERROR_UNSUPPORTED, "an input of unknown rank");
    return 0;
}

int onnx_axis(struct onnx_node *node, const struct value *value, int64_t axis)
{
    int rank = onnx_rank(node, value);
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    onnx_invalid(node, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return 0;
}

struct value *onnx_axis_range(struct onnx_node *node, int begin, int end)
{
    assert(end - begin <= MAX_RANK);
    int64_t axes[MAX_RANK] = {0};
    size_t count = 0;
    for (int axis = begin; axis < end; axis++)
        axes[count++] = axis;
    return graph_vector_i64(node->graph, axes, count);
}
