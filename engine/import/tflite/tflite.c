/* Walks a TFLite file's first subgraph and those that it calls, and hands each operator to its
 * lowering. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "engine/import/import.h"
#include "engine/import/tflite/integer.h"
#include "engine/import/tflite/names.h"
#include "engine/import/tflite/operation.h"

enum { ABSENT_TENSOR = -1, MAX_CODE_BYTES = 100, MAX_DEPTH = 16 };
enum { CALL_COST_BYTES = 2048 }; /* about what a graph takes before it has any nodes */

struct importer {
    struct flat_file file;
    struct flat_vector operator_codes, subgraphs;
    struct unsupported unsupported;
    char first_unsupported_node[101];
    size_t n_values; /* in all the graphs together */

    /* Of the subgraph at hand. */
    struct graph *graph;
    struct tensor_list tensors;
    int depth;
};

struct operator_name {
    char text[sizeof "custom operator " + MAX_CODE_BYTES];
};

static bool is_sound(const struct importer *importer)
{
    return !importer->file.fault && !graph_failed(importer->graph);
}

static struct operator_name read_operator_name(struct importer *importer, struct flat_table table)
{
    struct operator_name name = {""};
    uint32_t index = flat_u32(table, OPERATOR_CODE_INDEX);
    if (index >= importer->operator_codes.count) {
        graph_fail(importer->graph, ERROR_INVALID, "there is no operator code %" PRIu32, index);
        return name;
    }
    /* Old files have only the one-byte field; in new ones it stops at 127. */
    struct flat_table code = flat_table_at(importer->operator_codes, index);
    int32_t builtin = MAX(flat_u8(code, CODE_OLD_BUILTIN), flat_i32(code, CODE_BUILTIN, 0));
    if (builtin == BUILTIN_CUSTOM) {
        struct flat_vector custom = flat_vector(code, CODE_CUSTOM, 1);
        custom.count = MIN(custom.count, MAX_CODE_BYTES);
        name_clean(stpcpy(name.text, "custom operator "), custom);
    } else if (schema_builtin_name(builtin)) {
        snprintf(name.text, sizeof name.text, "%s", schema_builtin_name(builtin));
    } else {
        snprintf(name.text, sizeof name.text, "builtin operator %" PRId32, builtin);
    }
    return name;
}

static const struct lowering *find_lowering(const char *name)
{
    const struct lowering *tables[] = {control_lowerings, detection_lowerings, indexing_lowerings,
                                       layer_lowerings,   math_lowerings,      recurrent_lowerings,
                                       shape_lowerings,   slice_lowerings,     spatial_lowerings,
                                       spectrum_lowerings};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct lowering *row = tables[i]; row->name; row++)
            if (strcmp(row->name, name) == 0)
                return row;
    return NULL;
}

/* False if the graph has failed, or any of the tensors is unsupported. */
static bool find_operands(struct importer *importer, struct operation *op)
{
    struct flat_vector inputs = flat_i32s(op->table, OPERATOR_INPUTS);
    struct flat_vector outputs = flat_i32s(op->table, OPERATOR_OUTPUTS);
    if (inputs.count > MAX_NODE_OPERANDS || outputs.count > MAX_NODE_OPERANDS)
        graph_fail(op->graph, ERROR_TOO_LARGE, "it has over %d inputs or outputs",
                   MAX_NODE_OPERANDS);
    op->n_inputs = inputs.count;
    op->n_outputs = outputs.count;
    op->inputs = graph_alloc(op->graph, inputs.count, sizeof(struct tflite_tensor *));
    op->outputs = graph_alloc(op->graph, outputs.count, sizeof(struct tflite_tensor *));

    bool usable = true;
    for (size_t i = 0; i < inputs.count && !graph_failed(op->graph); i++) {
        if (flat_i32_at(inputs, i) == ABSENT_TENSOR)
            continue;
        op->inputs[i] = tensor_list_source(&importer->tensors, flat_i32_at(inputs, i));
        usable &= op->inputs[i] && op->inputs[i]->dtype != DTYPE_NONE;
    }
    for (size_t i = 0; i < outputs.count && !graph_failed(op->graph); i++) {
        op->outputs[i] = tensor_list_target(&importer->tensors, flat_i32_at(outputs, i));
        usable &= op->outputs[i] && op->outputs[i]->dtype != DTYPE_NONE;
    }
    return usable && !graph_failed(op->graph);
}

static void check_operands(struct operation *op)
{
    const struct lowering *row = op->row;
    size_t required = row->max_inputs == ANY_NUMBER ? MAX(op->n_inputs, 1) : row->min_inputs;
    for (size_t i = 0; i < required && !graph_failed(op->graph); i++)
        if (!operation_input(op, i))
            operation_refuse(op, ERROR_INVALID, "input %zu is missing", i);
    if (op->n_inputs > row->max_inputs)
        operation_refuse(op, ERROR_INVALID, "%zu inputs are too many", op->n_inputs);
    if (op->n_outputs == 0 || (op->n_outputs > 1 && !row->many_outputs))
        operation_refuse(op, ERROR_INVALID, "it cannot have %zu outputs", op->n_outputs);
}

static void read_options(struct operation *op)
{
    uint8_t kind = flat_u8(op->table, OPERATOR_OPTIONS_TYPE);
    op->options = (struct flat_table){.file = op->table.file};
    if (kind == OPTIONS_NONE)
        return;
    struct flat_table options = flat_table(op->table, OPERATOR_OPTIONS);
    /* A table of another kind is harmless if it is empty, as most operators' own tables are. */
    size_t n_known = kind == op->row->options ? schema_options_fields(op->row->options) : 0;
    for (size_t field = n_known; field < options.n_slots && !graph_failed(op->graph); field++)
        if (flat_has(options, field))
            operation_refuse(op, ERROR_UNSUPPORTED, "field %zu of options type %d", field, kind);
    if (kind == op->row->options)
        op->options = options;
}

static size_t count_complex(struct tflite_tensor *const *tensors, size_t count)
{
    size_t n_complex = 0;
    for (size_t i = 0; i < count; i++)
        n_complex += tensors[i] && tensors[i]->imaginary;
    return n_complex;
}

static void lower_complex(struct operation *op)
{
    if (op->row->complexes != COMPLEX_MOVED || !op->inputs[0]->imaginary ||
        !op->outputs[0]->imaginary) {
        operation_refuse(op, ERROR_UNSUPPORTED, "complex64 tensors");
        return;
    }
    op->row->lower(op);
    struct tflite_tensor *real = op->outputs[0];
    op->inputs[0] = op->inputs[0]->imaginary;
    op->outputs[0] = real->imaginary;
    op->row->lower(op);
    op->outputs[0] = real;
}

static void lower(struct importer *importer, struct operation *op)
{
    struct graph *graph = op->graph;
    read_options(op);
    check_operands(op);
    bool has_complex =
        count_complex(op->inputs, op->n_inputs) || count_complex(op->outputs, op->n_outputs);
    if (is_sound(importer) && has_complex && op->row->complexes != COMPLEX_AWARE)
        lower_complex(op);
    else if (is_sound(importer) && !integer_lower(op))
        op->row->lower(op);
    unsupported_absorb(&importer->unsupported, graph, op->row->name);
    /* After the first stand-in, a fault may be only a consequence. The list matters more. */
    if (importer->unsupported.length && graph->error.code == ERROR_INVALID)
        graph->error.code = ERROR_NONE;
}

static void import_operator(struct importer *importer, struct flat_table table, size_t index)
{
    struct graph *graph = importer->graph;
    struct operator_name name = read_operator_name(importer, table);
    struct operation op = {importer, find_lowering(name.text), graph, .table = table};
    size_t listed = importer->unsupported.length;
    if (!op.row && is_sound(importer))
        unsupported_add(&importer->unsupported, "%s", name.text);
    bool usable = find_operands(importer, &op);
    if (graph_failed(graph)) {
        error_prefix(&graph->error, "operator %zu", index);
        return;
    }
    graph->node_name = op.n_outputs ? op.outputs[0]->name : "without outputs";
    if (op.row && usable)
        lower(importer, &op);
    if (importer->unsupported.length > listed && !*importer->first_unsupported_node)
        snprintf(importer->first_unsupported_node, sizeof importer->first_unsupported_node, "%s",
                 graph->node_name);

    /* Stand-ins let the import go on, to find whatever else is unsupported. */
    for (size_t i = 0; i < op.n_outputs; i++)
        if (!op.outputs[i]->value || (op.outputs[i]->imaginary && !op.outputs[i]->imaginary->value))
            tensor_make_input(graph, op.outputs[i]);
}

static void import_operators(struct importer *importer, struct flat_table subgraph)
{
    struct graph *graph = importer->graph;
    struct flat_vector operators = flat_tables(subgraph, SUBGRAPH_OPERATORS);
    for (size_t i = 0; i < operators.count && is_sound(importer); i++) {
        size_t all_before = importer->n_values, own_before = graph->n_values;
        import_operator(importer, flat_table_at(operators, i), i);
        /* A subgraph that went into this same graph has counted its values already. */
        importer->n_values = MAX(importer->n_values, all_before + graph->n_values - own_before);
        import_limit_values(graph, importer->n_values);
    }
}

struct tflite_tensor *operation_intermediate(struct operation *op, size_t index, size_t count)
{
    struct flat_vector indices = flat_i32s(op->table, OPERATOR_INTERMEDIATES);
    if (indices.count == count)
        return tensor_list_find(&op->importer->tensors, flat_i32_at(indices, index));
    operation_refuse(op, ERROR_UNSUPPORTED, "%zu intermediate tensors, not %zu", indices.count,
                     count);
    return NULL;
}

struct flat_table operation_subgraph(struct operation *op, int32_t index)
{
    if ((size_t)index < op->importer->subgraphs.count)
        return flat_table_at(op->importer->subgraphs, (size_t)index);
    operation_refuse(op, ERROR_INVALID, "there is no subgraph %" PRId32, index);
    return (struct flat_table){.file = op->table.file};
}

static void bind_argument(struct importer *importer, int32_t index, struct value *argument)
{
    struct tflite_tensor *input = tensor_list_target(&importer->tensors, index);
    tensor_list_check_port(&importer->tensors, input);
    if (!input || input->dtype == DTYPE_NONE)
        return;
    if (input->imaginary)
        input->dtype = DTYPE_NONE;
    else if (input->dtype == argument->type.dtype)
        input->value = argument;
    else
        graph_fail(importer->graph, ERROR_INVALID, "its input %s is %s, but is given %s",
                   input->name, dtype_name(input->dtype), dtype_name(argument->type.dtype));
}

static void import_callee(struct importer *importer, struct flat_table subgraph,
                          struct value *const *arguments, size_t n_arguments,
                          struct value **results, size_t n_results)
{
    struct graph *graph = importer->graph;
    struct flat_vector tables = flat_tables(subgraph, SUBGRAPH_TENSORS);
    struct flat_vector inputs = flat_i32s(subgraph, SUBGRAPH_INPUTS);
    struct flat_vector outputs = flat_i32s(subgraph, SUBGRAPH_OUTPUTS);
    if (inputs.count != n_arguments || outputs.count != n_results)
        graph_fail(graph, ERROR_INVALID, "it has %zu inputs and %zu outputs, not %zu and %zu",
                   inputs.count, outputs.count, n_arguments, n_results);
    if (!flat_charge(&importer->file, CALL_COST_BYTES))
        graph_fail(graph, ERROR_INVALID, "%s", importer->file.fault);
    tensor_list_enter(&importer->tensors, graph, tables);

    for (size_t i = 0; i < n_arguments && is_sound(importer); i++)
        bind_argument(importer, flat_i32_at(inputs, i), arguments[i]);
    import_operators(importer, subgraph);
    for (size_t i = 0; i < n_results && !graph_failed(graph); i++) {
        struct tflite_tensor *output =
            tensor_list_source(&importer->tensors, flat_i32_at(outputs, i));
        tensor_list_check_port(&importer->tensors, output);
        results[i] = output ? output->value : NULL;
        if (!results[i] || importer->file.fault)
            graph_fail(graph, ERROR_INVALID, "nothing computes its output %zu", i);
    }
}

struct value **operation_call(struct operation *op, struct graph *graph, int32_t index,
                              struct value *const *arguments, size_t n_arguments, size_t n_results)
{
    struct importer *importer = op->importer;
    struct flat_table subgraph = operation_subgraph(op, index);
    if (importer->depth == MAX_DEPTH)
        graph_fail(op->graph, ERROR_TOO_LARGE, "subgraphs call themselves, or lie over %d deep",
                   MAX_DEPTH);
    if (graph_failed(op->graph) && graph != op->graph)
        graph->error = op->graph->error;
    struct value **results = values_new(graph, n_results);
    if (graph_failed(graph))
        return NULL;

    struct tensor_list callers = importer->tensors;
    const char *node_name = op->graph->node_name;
    importer->graph = graph;
    importer->depth++;
    import_callee(importer, subgraph, arguments, n_arguments, results, n_results);
    importer->depth--;
    importer->graph = op->graph;
    importer->tensors = callers;
    graph->node_name = node_name;
    if (graph_failed(graph))
        error_prefix(&graph->error, "subgraph %" PRId32, index);
    return graph_failed(graph) ? NULL : results;
}

static void import_served_subgraph(struct importer *importer, struct flat_table subgraph)
{
    struct graph *graph = importer->graph;
    struct flat_vector inputs = flat_i32s(subgraph, SUBGRAPH_INPUTS);
    for (size_t i = 0; i < inputs.count && is_sound(importer); i++) {
        struct tflite_tensor *input =
            tensor_list_target(&importer->tensors, flat_i32_at(inputs, i));
        tensor_list_check_port(&importer->tensors, input);
        if (input)
            tensor_make_input(graph, input);
    }

    import_operators(importer, subgraph);

    struct flat_vector outputs = flat_i32s(subgraph, SUBGRAPH_OUTPUTS);
    if (!outputs.count)
        graph_fail(graph, ERROR_INVALID, "the model has no outputs");
    for (size_t i = 0; i < outputs.count && is_sound(importer); i++) {
        struct tflite_tensor *output =
            tensor_list_source(&importer->tensors, flat_i32_at(outputs, i));
        tensor_list_check_port(&importer->tensors, output);
        /* Each port copies the name, and any number of them may list the same tensor. */
        if (output && output->value && flat_charge(&importer->file, strlen(output->name)))
            graph_add_output(graph, output->name, output->value);
    }
    ports_make_unique(graph, graph->inputs, graph->n_inputs);
    ports_make_unique(graph, graph->outputs, graph->n_outputs);
}

/* The first signature of the served subgraph gives its ports their aliases. */
static void import_signature(struct graph *graph, struct flat_table subgraph,
                             struct flat_vector signatures)
{
    struct flat_vector inputs = flat_i32s(subgraph, SUBGRAPH_INPUTS);
    struct flat_vector outputs = flat_i32s(subgraph, SUBGRAPH_OUTPUTS);
    if (inputs.count != graph->n_inputs || outputs.count != graph->n_outputs)
        return; /* the file is being refused */
    for (size_t i = 0; i < signatures.count; i++) {
        struct flat_table signature = flat_table_at(signatures, i);
        if (flat_u32(signature, SIGNATURE_SUBGRAPH))
            continue;
        ports_add_aliases(graph, graph->inputs, inputs, flat_tables(signature, SIGNATURE_INPUTS));
        ports_add_aliases(graph, graph->outputs, outputs,
                          flat_tables(signature, SIGNATURE_OUTPUTS));
        return;
    }
}

static void import_file(struct importer *importer, struct flat_table model)
{
    struct graph *graph = importer->graph;
    uint32_t version = flat_u32(model, MODEL_VERSION);
    struct flat_vector subgraphs = flat_tables(model, MODEL_SUBGRAPHS);
    if (version != SCHEMA_VERSION)
        graph_fail(graph, ERROR_UNSUPPORTED, "unsupported: TFLite schema version %" PRIu32,
                   version);
    if (!subgraphs.count)
        graph_fail(graph, ERROR_INVALID, "the model has no subgraph");
    if (!is_sound(importer))
        return;

    struct flat_table subgraph = flat_table_at(subgraphs, 0);
    importer->subgraphs = subgraphs;
    importer->operator_codes = flat_tables(model, MODEL_OPERATOR_CODES);
    tensor_list_init(&importer->tensors, graph, &importer->unsupported,
                     flat_tables(subgraph, SUBGRAPH_TENSORS), flat_tables(model, MODEL_BUFFERS));
    import_served_subgraph(importer, subgraph);
    if (is_sound(importer))
        import_signature(graph, subgraph, flat_tables(model, MODEL_SIGNATURES));
}

/* Damage comes first, since it explains whatever else looks wrong. */
static bool check_outcome(const struct importer *importer, struct error *err)
{
    const struct error *failure = &importer->graph->error;
    if (importer->file.fault)
        return error_set(err, ERROR_INVALID, "%s", importer->file.fault);
    if (failure->code != ERROR_NO_MEMORY && !unsupported_check(&importer->unsupported, err)) {
        size_t length = strlen(err->message);
        if (*importer->first_unsupported_node)
            snprintf(err->message + length, sizeof err->message - length, " (first at node %s)",
                     importer->first_unsupported_node);
        return false;
    }
    return failure->code == ERROR_NONE || error_set(err, failure->code, "%s", failure->message);
}

struct graph *tflite_import(const uint8_t *bytes, size_t size, struct error *err)
{
    OWNED(graph) *graph = graph_new("tflite", err);
    if (!graph)
        return NULL;
    struct importer importer = {.graph = graph};
    size_t spare_constant_bytes = import_constant_bytes(size);
    graph_limit_constants(graph, &spare_constant_bytes);
    import_file(&importer, flat_open(&importer.file, bytes, size));
    graph_limit_constants(graph, NULL);
    return check_outcome(&importer, err) ? MOVE(graph) : NULL;
}
