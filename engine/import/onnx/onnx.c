/* An ONNX file's main graph: its inputs and outputs. */
#include <stdio.h>

#include "engine/import/import.h"
#include "engine/import/onnx/function.h"

/* Functions and subgraphs may have this much read, counting each use. */
enum { FREE_EXPANSION_BYTES = 64 << 20, EXPANSION_FACTOR = 16 };

static void importer_clear(struct importer *importer)
{
    wire_memory_clear(&importer->memory);
    name_map_clear(&importer->functions);
    onnx_external_clear(&importer->external);
}

static struct value *add_input(struct graph *graph, const Onnx__Port *port)
{
    const Onnx__TensorType *type = onnx_port_type(port);
    if (!type) {
        graph_fail(graph, ERROR_UNSUPPORTED, "not a tensor");
        return NULL;
    }
    enum dtype dtype = onnx_dtype(type->element_type, &graph->error);
    const Onnx__Shape *sizes = type->shape;
    if (!dtype || (sizes && !onnx_check_rank(sizes->n_dims, &graph->error)))
        return NULL;

    struct shape shape = {.rank = sizes ? (int)sizes->n_dims : RANK_UNKNOWN};
    for (int axis = 0; axis < shape.rank; axis++) {
        const Onnx__Dim *dim = sizes->dims[axis];
        shape.dims[axis] = dim->has_size && dim->size >= 0 ? dim->size : -1;
    }
    const char *rows_name = shape.rank > 0 && shape.dims[0] == -1 ? sizes->dims[0]->symbol : NULL;
    return graph_add_input(graph, port->name, dtype, &shape,
                           rows_name && *rows_name ? rows_name : NULL);
}

static bool add_inputs(struct onnx_scope *scope)
{
    struct span rest = scope->importer->file.graph;
    const Onnx__Port *port;
    for (struct definition *input; (input = scope_define_next_input(scope, &rest, &port));) {
        input->value = add_input(scope->graph, port);
        char subject[100];
        snprintf(subject, sizeof subject, "input %s", port->name);
        if (!scope_absorb(scope, subject))
            return false;
    }
    return !graph_failed(scope->graph);
}

static bool add_output(struct onnx_scope *scope, const Onnx__Port *port)
{
    struct graph *graph = scope->graph;
    struct definition *definition = name_map_get(&scope->definitions, port->name);
    if (!definition || definition->is_output)
        return error_set(&graph->error, ERROR_INVALID, "output %.200s is %s", port->name,
                         definition ? "listed twice" : "not defined");
    definition->is_output = true;
    struct value *value = scope_use(scope, definition, port->name);
    if (!value)
        return !graph_failed(graph);

    const Onnx__TensorType *type = onnx_port_type(port);
    enum dtype declared = value->type.dtype;
    if (type && type->element_type && !graph_failed(graph))
        declared = onnx_dtype(type->element_type, &graph->error);
    if (declared != value->type.dtype)
        graph_fail(graph, ERROR_INVALID, "output %.200s is declared as %s, but is %s", port->name,
                   dtype_name(declared), dtype_name(value->type.dtype));
    graph_add_output(graph, port->name, value);
    return scope_absorb(scope, "output");
}

static bool add_outputs(struct onnx_scope *scope)
{
    if (!wire_count(scope->importer->file.graph, GRAPH_OUTPUT))
        return error_set(&scope->graph->error, ERROR_INVALID, "the graph has no outputs");
    for (struct span rest = scope->importer->file.graph, field;
         wire_next(&rest, GRAPH_OUTPUT, &field);) {
        const Onnx__Port *port = scope_decode(scope, &onnx__port__descriptor, field);
        if (!port || !add_output(scope, port))
            return false;
    }
    return true;
}

struct graph *onnx_import(const uint8_t *bytes, size_t size, const struct import_origin *origin,
                          struct error *err)
{
    OWNED(graph) *graph = graph_new("onnx", err);
    SCOPED(importer)
    importer = {
        .external.origin = origin,
        .spare_bytes = FREE_EXPANSION_BYTES + EXPANSION_FACTOR * size,
    };
    struct onnx_file *file = &importer.file;
    if (!graph || !onnx_file_read(file, (struct span){bytes, size}, err) ||
        !functions_read(&importer, err))
        return NULL;

    size_t spare_constant_bytes = import_constant_bytes(size);
    graph_limit_constants(graph, &spare_constant_bytes);
    SCOPED(onnx_scope) scope = {.importer = &importer, .graph = graph, .opsets = file->opsets};
    if (!scope_define_initializers(&scope, file->graph) || !add_inputs(&scope) ||
        !scope_lower_nodes(&scope, file->graph, GRAPH_NODE) || !add_outputs(&scope)) {
        *err = graph->error;
        return NULL;
    }
    graph_limit_constants(graph, NULL);
    return unsupported_check(&importer.unsupported, err) ? MOVE(graph) : NULL;
}
