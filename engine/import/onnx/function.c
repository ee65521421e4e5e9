#include "engine/import/onnx/function.h"

#include <stdio.h>
#include <string.h>

struct onnx_function {
    const Onnx__Function *proto;
    struct span message;
    int64_t opsets[DOMAIN_OTHER];
    bool is_open; /* a call of it is being lowered */
};

/* The attributes that references may name: the caller's, and then the function's defaults. */
struct onnx_call {
    struct name_map attributes;
};

static void onnx_call_clear(struct onnx_call *call)
{
    name_map_clear(&call->attributes);
}

/* Names are UTF-8, so none holds the separator. */
static const char *key_of(struct wire_memory *memory, const char *domain, const char *name,
                          const char *overload, struct error *err)
{
    size_t size = strlen(domain) + strlen(name) + strlen(overload) + 3;
    char *key = wire_alloc(memory, size, 1, err);
    if (key)
        snprintf(key, size, "%s\xff%s\xff%s", domain, name, overload);
    return key;
}

static bool read_function(struct importer *importer, struct span message, struct error *err)
{
    struct wire_memory *memory = &importer->memory;
    const Onnx__Function *proto = wire_decode(memory, &onnx__function__descriptor, message, err);
    const char *key =
        proto ? key_of(memory, proto->domain, proto->name, proto->overload, err) : NULL;
    struct onnx_function *function = key ? wire_alloc(memory, 1, sizeof *function, err) : NULL;
    if (!function)
        return false;
    if (name_map_get(&importer->functions, key))
        return error_set(err, ERROR_INVALID, "function %.200s is defined twice", proto->name);

    *function = (struct onnx_function){.proto = proto, .message = message};
    memcpy(function->opsets, importer->file.opsets, sizeof function->opsets);
    for (struct span field; wire_next(&message, FUNCTION_OPSET, &field);)
        if (!onnx_opset_read(function->opsets, field, err))
            return false;
    return name_map_put(&importer->functions, key, function) || error_no_memory(err);
}

bool functions_read(struct importer *importer, struct error *err)
{
    for (struct span rest = importer->file.model, field; wire_next(&rest, MODEL_FUNCTION, &field);)
        if (!read_function(importer, field, err))
            return false;
    return true;
}

struct onnx_function *function_find(struct onnx_scope *scope, const Onnx__Node *proto)
{
    if (onnx_find_operator(onnx_domain_from_name(proto->domain), proto->op_type))
        return NULL;
    const char *key = key_of(&scope->memory, proto->domain, proto->op_type, proto->overload,
                             &scope->graph->error);
    return key ? name_map_get(&scope->importer->functions, key) : NULL;
}

bool function_resolve_attributes(struct onnx_node *node, struct wire_memory *memory)
{
    const struct onnx_call *call = node->scope->call;
    if (!call)
        return true;
    size_t n_kept = 0;
    for (size_t i = 0; i < node->n_attributes; i++) {
        struct onnx_attribute attribute = node->attributes[i];
        const char *reference = attribute.proto->reference;
        if (reference && *reference) {
            const struct onnx_attribute *given = name_map_get(&call->attributes, reference);
            if (!given)
                continue;
            /* It would need the caller's names, not the function's. */
            if (given->proto->kind == KIND_GRAPH)
                unsupported_add(node->unsupported, "a subgraph as a function's attribute");
            Onnx__Attribute *renamed = wire_alloc(memory, 1, sizeof *renamed, &node->graph->error);
            if (!renamed || !scope_spend(node->scope, given->message.size))
                return false;
            *renamed = *given->proto;
            renamed->name = attribute.proto->name;
            attribute = (struct onnx_attribute){renamed, given->message, false};
        }
        node->attributes[n_kept++] = attribute;
    }
    node->n_attributes = n_kept;
    return scope_spend(node->scope, memory->used_bytes);
}

static bool offer(struct onnx_call *call, struct onnx_attribute *attribute, struct error *err)
{
    const char *name = attribute->proto->name;
    return name_map_get(&call->attributes, name) ||
           name_map_put(&call->attributes, name, attribute) || error_no_memory(err);
}

static bool bind_attributes(struct onnx_scope *body, struct onnx_call *call,
                            const struct onnx_node *node, struct span function)
{
    struct error *err = &body->graph->error;
    for (size_t i = 0; i < node->n_attributes; i++)
        if (!offer(call, &node->attributes[i], err))
            return false;
    for (struct span field; wire_next(&function, FUNCTION_DEFAULT, &field);) {
        const Onnx__Attribute *proto = scope_decode(body, &onnx__attribute__descriptor, field);
        struct onnx_attribute *fallback =
            proto ? wire_alloc(&body->memory, 1, sizeof *fallback, err) : NULL;
        if (!fallback)
            return false;
        *fallback = (struct onnx_attribute){proto, field, false};
        if (!offer(call, fallback, err))
            return false;
    }
    return true;
}

static bool bind_inputs(struct onnx_scope *body, struct onnx_scope *caller, const Onnx__Node *proto,
                        const Onnx__Function *function)
{
    for (size_t i = 0; i < function->n_inputs; i++) {
        struct definition *input = scope_define(body, function->inputs[i]);
        if (!input)
            return false;
        const char *name = i < proto->n_inputs ? proto->inputs[i] : "";
        struct definition *given = *name ? scope_find(caller, name) : NULL;
        input->is_absent = !given || given->is_absent;
        input->value = given ? scope_use(caller, given, name) : NULL;
    }
    return !graph_failed(body->graph);
}

bool function_call(struct onnx_node *node, const Onnx__Node *proto, struct onnx_function *function)
{
    const Onnx__Function *signature = function->proto;
    if (function->is_open)
        return onnx_invalid(node, "the function calls itself");
    if (proto->n_inputs > signature->n_inputs || proto->n_outputs > signature->n_outputs)
        return onnx_invalid(node, "the function has only %zu inputs and %zu outputs",
                            signature->n_inputs, signature->n_outputs);

    SCOPED(onnx_call) call = {0};
    SCOPED(onnx_scope)
    body = {
        .importer = node->scope->importer,
        .graph = node->graph,
        .opsets = function->opsets,
        .call = &call,
    };
    function->is_open = true;
    bool done = bind_attributes(&body, &call, node, function->message) &&
                bind_inputs(&body, node->scope, proto, signature) &&
                scope_lower_nodes(&body, function->message, FUNCTION_NODE);
    function->is_open = false;
    for (size_t i = 0; done && i < proto->n_outputs; i++)
        if (*proto->outputs[i])
            node->outputs[i] = scope_result(&body, signature->outputs[i]);
    return !graph_failed(node->graph);
}
