#include "engine/import/tflite/operation.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void operation_refuse(struct operation *op, enum error_code code, const char *format, ...)
{
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    graph_fail(op->graph, code, "node %s (%s): %s", op->graph->node_name, op->row->name, cause);
}

bool operation_charge(struct operation *op, size_t size_bytes)
{
    if (!flat_charge(op->table.file, size_bytes))
        operation_refuse(op, ERROR_INVALID, "%s", op->table.file->fault);
    return !graph_failed(op->graph);
}

struct tflite_tensor *operation_tensor(const struct operation *op, size_t index)
{
    return index < op->n_inputs ? op->inputs[index] : NULL;
}

struct value *operation_input(const struct operation *op, size_t index)
{
    const struct tflite_tensor *tensor = operation_tensor(op, index);
    return tensor ? tensor->value : NULL;
}

struct value *operation_list(struct operation *op, size_t index)
{
    struct value *list = operation_input(op, index);
    if (!list || list->type.rank == 1)
        return list;
    /* Staying constant keeps the shapes that depend on it known to later lowerings. */
    if (list->is_constant && type_is_single(&list->type))
        return graph_constant(op->graph, list->type.dtype, &(struct shape){1, {1}},
                              list->type.data);
    return emit_reshape(op->graph, list, INTS(-1));
}

struct value *operation_options_list(struct operation *op, struct flat_vector list)
{
    return graph_constant(op->graph, DTYPE_I32, &(struct shape){1, {(int64_t)list.count}},
                          list.bytes);
}

int operation_rank(struct operation *op, size_t index)
{
    int rank = op->inputs[index]->value->type.rank;
    if (rank == RANK_UNKNOWN)
        operation_refuse(op, ERROR_UNSUPPORTED, "the rank of input %zu varies", index);
    return rank;
}

bool operation_has_rank(struct operation *op, size_t index, int wanted)
{
    int rank = operation_rank(op, index);
    if (rank != wanted)
        operation_refuse(op, ERROR_INVALID, "input %zu has rank %d, not %d", index, rank, wanted);
    return !graph_failed(op->graph);
}

int64_t operation_list_length(struct operation *op, size_t index)
{
    const struct type *type = &op->inputs[index]->value->type;
    if (type->dtype != DTYPE_I32 && type->dtype != DTYPE_I64)
        operation_refuse(op, ERROR_INVALID, "input %zu is %s, not i32 or i64", index,
                         dtype_name(type->dtype));
    else if (!type_is_static(type))
        operation_refuse(op, ERROR_UNSUPPORTED, "the length of input %zu varies", index);
    return graph_failed(op->graph) ? -1 : type_span(type, 0, type->rank).size;
}

enum padding operation_padding(struct operation *op, int64_t number)
{
    enum { SAME, VALID };
    if (number != SAME && number != VALID)
        operation_refuse(op, ERROR_UNSUPPORTED, "padding number %" PRId64, number);
    return number == SAME ? PADDING_SAME_UPPER : PADDING_EXPLICIT;
}

struct flex_value operation_custom_option(struct operation *op, const char *key)
{
    uint64_t offset = flat_u64(op->table, OPERATOR_CUSTOM_OPTIONS_OFFSET);
    struct flat_vector map =
        offset > 1
            ? flat_range(op->table.file, offset, flat_u64(op->table, OPERATOR_CUSTOM_OPTIONS_SIZE))
            : flat_vector(op->table, OPERATOR_CUSTOM_OPTIONS, 1);
    struct flex_value value = {.kind = FLEX_ABSENT};
    if (map.count && (flat_u8(op->table, OPERATOR_CUSTOM_OPTIONS_FORMAT) ||
                      !flex_map_get(map.bytes, map.count, key, &value)))
        operation_refuse(op, ERROR_INVALID, "its custom options are not a FlexBuffer map");
    return value;
}

bool operation_has_outputs(struct operation *op, size_t count)
{
    if (op->n_outputs != count)
        operation_refuse(op, ERROR_INVALID, "it has %zu outputs, not %zu", op->n_outputs, count);
    return op->n_outputs == count;
}

void operation_output(struct operation *op, size_t index, struct value *value)
{
    struct tflite_tensor *tensor = op->outputs[index];
    if (!value || graph_failed(op->graph))
        return;
    if (value->type.dtype != tensor->dtype) {
        operation_refuse(op, ERROR_UNSUPPORTED, "an output declared as %s that comes out as %s",
                         dtype_name(tensor->dtype), dtype_name(value->type.dtype));
        return;
    }
    if (tensor->value)
        operation_refuse(op, ERROR_INVALID, "tensor %s is written twice", tensor->name);
    if (!value->name)
        value->name = tensor->name;
    tensor->value = value;
}

void operation_output_moved(struct operation *op, size_t index, struct value *value,
                            const struct tflite_tensor *source)
{
    struct affine *affine = &op->outputs[index]->affine;
    if (!affine->scales.count && source->affine.scales.count == 1)
        *affine = source->affine;
    operation_output(op, index, value);
}
