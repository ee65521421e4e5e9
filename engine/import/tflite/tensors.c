#include "engine/import/tflite/tensors.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "engine/import/import.h"
#include "engine/import/shorthand.h"
#include "engine/import/tflite/names.h"
#include "engine/import/tflite/schema.h"
#include "engine/import/tflite/sparse.h"

void tensor_list_init(struct tensor_list *list, struct graph *graph,
                      struct unsupported *unsupported, struct flat_vector tables,
                      struct flat_vector buffers)
{
    *list = (struct tensor_list){graph, unsupported, tables, buffers, NULL, NULL};
    list->tensors = graph_alloc(graph, tables.count, sizeof(struct tflite_tensor *));
    list->constants = values_new(graph, buffers.count);
}

void tensor_list_enter(struct tensor_list *list, struct graph *graph, struct flat_vector tables)
{
    if (graph != list->graph)
        list->constants = NULL;
    list->graph = graph;
    list->tables = tables;
    list->tensors = graph_alloc(graph, tables.count, sizeof(struct tflite_tensor *));
}

static const char *read_name(struct graph *graph, struct flat_table table, int32_t index)
{
    struct flat_vector bytes = flat_vector(table, TENSOR_NAME, 1);
    size_t room = bytes.count ? bytes.count + 1 : sizeof "tensor_2147483647";
    char *name = graph_alloc(graph, room, 1);
    if (name && bytes.count)
        name_clean(name, bytes);
    else if (name)
        snprintf(name, room, "tensor_%" PRId32, index);
    return name;
}

/* Notes all that is unsupported about a tensor, and then gives DTYPE_NONE. */
static enum dtype read_dtype(struct flat_table table, struct unsupported *unsupported)
{
    uint8_t type = flat_u8(table, TENSOR_TYPE);
    enum dtype dtype = schema_dtype(type);
    if (type == TYPE_COMPLEX64 || type == TYPE_INT4)
        dtype = type == TYPE_INT4 ? DTYPE_I8 : DTYPE_F32;
    if (!schema_type_name(type))
        unsupported_add(unsupported, "tensors of type number %d", type);
    else if (dtype == DTYPE_NONE)
        unsupported_add(unsupported, "%s tensors", schema_type_name(type));

    const struct {
        bool applies;
        const char *name;
    } kinds[] = {
        {flat_u8(table, TENSOR_IS_VARIABLE) && (type == TYPE_COMPLEX64 || type == TYPE_INT4),
         "complex64 or int4 variable tensors"},
        {flat_has(table, TENSOR_SPARSITY) && type == TYPE_INT4, "sparse int4 tensors"},
        {flat_u32(table, TENSOR_EXTERNAL_BUFFER), "tensors stored in another file"},
        {flat_u8(flat_table(table, TENSOR_QUANTIZATION), QUANTIZATION_DETAILS_TYPE),
         "blockwise or custom quantisation"},
        {flat_i32s(table, TENSOR_SHAPE).count > MAX_RANK, "tensors of rank above 8"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].applies) {
            unsupported_add(unsupported, "%s", kinds[i].name);
            dtype = DTYPE_NONE;
        }
    }
    return dtype;
}

static struct affine read_affine(struct flat_table table)
{
    struct flat_table quantization = flat_table(table, TENSOR_QUANTIZATION);
    /* Published files give a vector the axis of the depthwise filter that it goes with. */
    bool is_vector = flat_i32s(table, TENSOR_SHAPE).count == 1;
    return (struct affine){
        .scales = flat_vector(quantization, QUANTIZATION_SCALES, sizeof(float)),
        .zero_points = flat_vector(quantization, QUANTIZATION_ZERO_POINTS, sizeof(int64_t)),
        .axis = is_vector ? 0 : flat_i32(quantization, QUANTIZATION_AXIS, 0),
    };
}

struct tflite_tensor *tensor_list_find(struct tensor_list *list, int32_t index)
{
    if ((size_t)index >= list->tables.count)
        graph_fail(list->graph, ERROR_INVALID,
                   "there is no tensor %" PRId32 ", as the file has %zu", index,
                   list->tables.count);
    import_limit_values(list->graph, list->graph->n_values);
    if (graph_failed(list->graph))
        return NULL;
    if (list->tensors[index])
        return list->tensors[index];

    struct flat_table table = flat_table_at(list->tables, (size_t)index);
    const char *name = read_name(list->graph, table, index);
    struct tflite_tensor *tensor = graph_alloc(list->graph, 1, sizeof *tensor);
    if (!tensor)
        return NULL;
    *tensor = (struct tflite_tensor){
        .name = name,
        .dtype = read_dtype(table, list->unsupported),
        .affine = read_affine(table),
        .table = table,
        .is_variable = flat_u8(table, TENSOR_IS_VARIABLE),
    };
    if (flat_u8(table, TENSOR_TYPE) == TYPE_COMPLEX64) {
        struct tflite_tensor *imaginary = graph_alloc(list->graph, 1, sizeof *imaginary);
        if (!imaginary)
            return NULL;
        *imaginary = *tensor;
        tensor->imaginary = imaginary;
    }
    list->tensors[index] = tensor;
    return tensor;
}

static struct shape shape_from(struct flat_vector sizes)
{
    struct shape shape = {.rank = (int)MIN(sizes.count, MAX_RANK)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = flat_i32_at(sizes, (size_t)axis);
    return shape;
}

static struct flat_vector read_buffer(struct flat_table buffer)
{
    /* Large models keep their weights after the FlatBuffer. An offset of 1 is a placeholder. */
    uint64_t offset = flat_u64(buffer, BUFFER_OFFSET);
    return offset > 1 ? flat_range(buffer.file, offset, flat_u64(buffer, BUFFER_SIZE))
                      : flat_vector(buffer, BUFFER_DATA, 1);
}

static bool has_type(const struct value *value, enum dtype dtype, const struct shape *shape)
{
    struct shape own = type_shape(&value->type);
    return value->type.dtype == dtype && shape_equal(&own, shape);
}

/* Two to a byte, the low half first. They become i8. */
static struct value *unpack_nibbles(struct graph *graph, const struct tflite_tensor *tensor,
                                    const struct shape *shape, struct flat_vector data)
{
    size_t count = shape_count(shape);
    if (data.count != ceil_div(count, 2))
        graph_fail(graph, ERROR_INVALID, "tensor %s: int4%s does not take the %zu bytes it has",
                   tensor->name, shape_text(shape).text, data.count);
    struct value *value = graph_constant(graph, DTYPE_I8, shape, NULL);
    for (size_t i = 0; value && i < count; i++) {
        int nibble = i % 2 ? data.bytes[i / 2] >> 4 : data.bytes[i / 2] & 15;
        ((int8_t *)value_data(value))[i] = (int8_t)(nibble < 8 ? nibble : nibble - 16);
    }
    return value;
}

static struct value *expand_sparse(struct graph *graph, const struct tflite_tensor *tensor,
                                   const struct shape *shape, struct flat_vector data)
{
    enum { ZEROS_DISCOUNT = 4 }; /* lets a large file be nine tenths zeros */
    size_t size_bytes = shape_count(shape) * dtype_size(tensor->dtype);
    if (!flat_charge(tensor->table.file, size_bytes / ZEROS_DISCOUNT))
        graph_fail(graph, ERROR_INVALID, "%s", tensor->table.file->fault);
    struct value *value = graph_constant(graph, tensor->dtype, shape, NULL);
    if (!value)
        return NULL;
    struct tensor dense = value_tensor(value);
    memset(dense.data, 0, size_bytes);
    if (sparse_expand(&dense, flat_table(tensor->table, TENSOR_SPARSITY), data))
        return value;
    graph_fail(graph, ERROR_INVALID, "tensor %s: its sparse form does not fit shape %s",
               tensor->name, shape_text(shape).text);
    return NULL;
}

static struct value *make_constant(struct tensor_list *list, const struct tflite_tensor *tensor)
{
    struct graph *graph = list->graph;
    struct shape shape = shape_from(flat_i32s(tensor->table, TENSOR_SHAPE));
    if (!shape_is_valid(&shape)) {
        graph_fail(graph, ERROR_INVALID, "tensor %s: shape %s is negative or overflows",
                   tensor->name, shape_text(&shape).text);
        return NULL;
    }
    size_t size_bytes = shape_count(&shape) * dtype_size(tensor->dtype);
    if (!size_bytes)
        return graph_constant(graph, tensor->dtype, &shape, NULL);

    if (tensor->is_variable) {
        struct value *sizes = graph_vector_i64(graph, shape.dims, (size_t)shape.rank);
        bool has_zero_point = tensor->dtype == DTYPE_I8 && tensor->affine.zero_points.count;
        int64_t zero = has_zero_point ? flat_i64_at(tensor->affine.zero_points, 0) : 0;
        return graph_emit(graph, &op_expand, NULL,
                          graph_constant(graph, tensor->dtype, &(struct shape){0}, &zero), sizes);
    }

    uint32_t index = flat_u32(tensor->table, TENSOR_BUFFER);
    if (index >= list->buffers.count) {
        graph_fail(graph, ERROR_INVALID, "tensor %s: there is no buffer %" PRIu32, tensor->name,
                   index);
        return NULL;
    }
    struct flat_table buffer = flat_table_at(list->buffers, index);
    if (flat_has(tensor->table, TENSOR_SPARSITY))
        return expand_sparse(graph, tensor, &shape, read_buffer(buffer));
    if (flat_u8(tensor->table, TENSOR_TYPE) == TYPE_INT4)
        return unpack_nibbles(graph, tensor, &shape, read_buffer(buffer));
    struct value *unshared = NULL, **shared = list->constants ? &list->constants[index] : &unshared;
    if (*shared && has_type(*shared, tensor->dtype, &shape))
        return *shared;

    struct flat_vector data = read_buffer(buffer);
    if (!data.count)
        graph_fail(graph, ERROR_INVALID, "tensor %s is read before anything writes it",
                   tensor->name);
    else if (data.count != size_bytes)
        graph_fail(graph, ERROR_INVALID, "tensor %s: %s%s takes %zu bytes, but its buffer has %zu",
                   tensor->name, dtype_name(tensor->dtype), shape_text(&shape).text, size_bytes,
                   data.count);
    *shared = graph_constant(graph, tensor->dtype, &shape, data.bytes);
    return *shared;
}

struct tflite_tensor *tensor_list_source(struct tensor_list *list, int32_t index)
{
    struct tflite_tensor *tensor = tensor_list_find(list, index);
    if (!tensor || tensor->value || tensor->dtype == DTYPE_NONE)
        return tensor;
    if (tensor->imaginary) {
        unsupported_add(list->unsupported, "complex64 constants");
        tensor->dtype = DTYPE_NONE;
        return tensor;
    }
    tensor->value = make_constant(list, tensor);
    if (!tensor->value)
        return NULL;
    if (!tensor->value->name)
        tensor->value->name = tensor->name;
    return tensor;
}

struct tflite_tensor *tensor_list_target(struct tensor_list *list, int32_t index)
{
    struct tflite_tensor *tensor = tensor_list_find(list, index);
    if (tensor && tensor->value) {
        graph_fail(list->graph, ERROR_INVALID, "tensor %s is written twice", tensor->name);
        return NULL;
    }
    if (!tensor)
        return NULL;
    tensor->is_updated = true;
    if (flat_u8(tensor->table, TENSOR_TYPE) == TYPE_INT4 ||
        flat_has(tensor->table, TENSOR_SPARSITY)) {
        unsupported_add(list->unsupported, "int4 or sparse tensors that are not constant");
        tensor->dtype = DTYPE_NONE;
    }
    return tensor;
}

void tensor_list_check_port(struct tensor_list *list, const struct tflite_tensor *tensor)
{
    if (tensor && tensor->imaginary)
        unsupported_add(list->unsupported, "complex64 inputs or outputs");
}

void tensor_make_input(struct graph *graph, struct tflite_tensor *tensor)
{
    if (tensor->dtype == DTYPE_NONE)
        return;
    struct flat_vector sizes = flat_i32s(tensor->table, TENSOR_SHAPE);
    struct flat_vector signature = flat_i32s(tensor->table, TENSOR_SHAPE_SIGNATURE);
    if (signature.count && signature.count != sizes.count)
        graph_fail(graph, ERROR_INVALID, "tensor %s: its shape has rank %zu, but its signature %zu",
                   tensor->name, sizes.count, signature.count);
    struct shape shape = shape_from(signature.count ? signature : sizes);
    tensor->value = graph_add_input(graph, tensor->name, tensor->dtype, &shape, NULL);
    if (tensor->imaginary)
        tensor->imaginary->value = tensor->value;
}
