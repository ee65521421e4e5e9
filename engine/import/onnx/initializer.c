#include "engine/import/onnx/initializer.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/blob.h"
#include "base/checked.h"
#include "engine/import/import.h"
#include "engine/import/onnx/location.h"
#include "engine/import/onnx/model_file.h"

enum { LOCATION_EXTERNAL = 1 };

/* Tied weights may share bytes, but a small model must not multiply a large file in memory. */
enum { MAX_READS_PER_FILE = 4, FREE_READ_BYTES = 16 << 20 };

static const struct {
    enum dtype dtype;
    const char *name; /* of a type that we lack */
} element_types[] = {
    [1] = {.dtype = DTYPE_F32},      [2] = {.dtype = DTYPE_U8},
    [3] = {.dtype = DTYPE_I8},       [4] = {.dtype = DTYPE_U16},
    [5] = {.dtype = DTYPE_I16},      [6] = {.dtype = DTYPE_I32},
    [7] = {.dtype = DTYPE_I64},      [8] = {.name = "string"},
    [9] = {.dtype = DTYPE_BOOL},     [10] = {.dtype = DTYPE_F16},
    [11] = {.dtype = DTYPE_F64},     [12] = {.dtype = DTYPE_U32},
    [13] = {.dtype = DTYPE_U64},     [14] = {.name = "complex64"},
    [15] = {.name = "complex128"},   [16] = {.dtype = DTYPE_BF16},
    [17] = {.name = "float8e4m3fn"}, [18] = {.name = "float8e4m3fnuz"},
    [19] = {.name = "float8e5m2"},   [20] = {.name = "float8e5m2fnuz"},
    [21] = {.name = "uint4"},        [22] = {.name = "int4"},
    [23] = {.name = "float4e2m1"},   [24] = {.name = "float8e8m0"},
    [25] = {.name = "uint2"},        [26] = {.name = "int2"},
};

enum dtype onnx_dtype(int64_t element_type, struct error *err)
{
    if (element_type < 1 || element_type >= (int64_t)COUNT_OF(element_types)) {
        error_set(err, ERROR_UNSUPPORTED, "element type %" PRId64, element_type);
        return DTYPE_NONE;
    }
    if (element_types[element_type].name)
        error_set(err, ERROR_UNSUPPORTED, "element type %s", element_types[element_type].name);
    return element_types[element_type].dtype;
}

bool onnx_check_rank(size_t rank, struct error *err)
{
    return rank <= MAX_RANK ||
           error_set(err, ERROR_UNSUPPORTED, "rank %zu, which is over %d", rank, MAX_RANK);
}

void onnx_external_clear(struct onnx_external *external)
{
    name_map_clear(&external->paths);
    name_map_clear(&external->files);
    region_clear(&external->region);
}

/* The field that holds this type's elements. Narrow types take one wide item each. */
struct items {
    const void *at;
    size_t count, size_bytes;
};

static struct items typed_items(const Onnx__Tensor *proto, enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_F32:
        return (struct items){proto->f32_data, proto->n_f32_data, sizeof(float)};
    case DTYPE_F64:
        return (struct items){proto->f64_data, proto->n_f64_data, sizeof(double)};
    case DTYPE_I64:
        return (struct items){proto->i64_data, proto->n_i64_data, sizeof(int64_t)};
    case DTYPE_U32:
    case DTYPE_U64:
        return (struct items){proto->u64_data, proto->n_u64_data, sizeof(uint64_t)};
    default:
        return (struct items){proto->i32_data, proto->n_i32_data, sizeof(int32_t)};
    }
}

static struct value *from_items(struct graph *graph, const struct tensor *wanted,
                                struct items items)
{
    size_t count = shape_count(&wanted->shape), size = dtype_size(wanted->dtype);
    if (items.count != count) {
        graph_fail(graph, ERROR_INVALID, "shape %s needs %zu elements, but the file holds %zu",
                   shape_text(&wanted->shape).text, count, items.count);
        return NULL;
    }
    if (size == items.size_bytes)
        return graph_constant(graph, wanted->dtype, &wanted->shape, items.at);

    struct value *value = graph_constant(graph, wanted->dtype, &wanted->shape, NULL);
    for (size_t i = 0; value && i < count; i++) /* the low bytes come first */
        memcpy((char *)value_data(value) + i * size, (const char *)items.at + i * items.size_bytes,
               size);
    return value;
}

static struct value *from_raw(struct graph *graph, const struct tensor *wanted, struct span raw)
{
    if (raw.size != tensor_bytes(wanted))
        graph_fail(graph, ERROR_INVALID, "shape %s needs %zu bytes, but the file holds %zu",
                   shape_text(&wanted->shape).text, tensor_bytes(wanted), raw.size);
    return graph_constant(graph, wanted->dtype, &wanted->shape, raw.at);
}

static const char *external_entry(const Onnx__Tensor *proto, const char *key)
{
    for (size_t i = proto->n_external_data; i--;)
        if (strcmp(proto->external_data[i]->key, key) == 0)
            return proto->external_data[i]->value;
    return NULL;
}

static bool external_number(const Onnx__Tensor *proto, const char *key, uint64_t *number,
                            struct error *err)
{
    const char *text = external_entry(proto, key);
    *number = 0;
    for (const char *digit = text; digit && *digit; digit++)
        if (*digit < '0' || *digit > '9' || !checked_mul(*number, 10, number) ||
            !checked_add(*number, *digit - '0', number))
            return error_set(err, ERROR_INVALID, "%s \"%.40s\" is not a size", key, text);
    return true;
}

static bool count_read(struct onnx_external *external, int fd, size_t size_bytes, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_set(err, ERROR_IO, "cannot read: %m");
    char identity[40];
    snprintf(identity, sizeof identity, "%jx:%jx", (uintmax_t)status.st_dev,
             (uintmax_t)status.st_ino);

    uint64_t *read_bytes = name_map_get(&external->files, identity);
    if (!read_bytes) {
        const char *key = region_strdup(&external->region, identity);
        read_bytes = region_new(&external->region, 1, sizeof *read_bytes);
        if (!key || !read_bytes || !name_map_put(&external->files, key, read_bytes))
            return error_no_memory(err);
    }
    *read_bytes += size_bytes;
    if (*read_bytes > FREE_READ_BYTES &&
        *read_bytes / MAX_READS_PER_FILE > (uint64_t)status.st_size)
        return error_set(err, ERROR_TOO_LARGE, "tensors overlap to over %d times the file's size",
                         MAX_READS_PER_FILE);
    return true;
}

static bool find_offset(const Onnx__Tensor *proto, size_t size_bytes, uint64_t file_bytes,
                        uint64_t *offset, struct error *err)
{
    uint64_t length;
    if (!external_number(proto, "offset", offset, err) ||
        !external_number(proto, "length", &length, err))
        return false;
    if (length && length != size_bytes)
        return error_set(err, ERROR_INVALID, "the length is %" PRIu64 ", but the shape needs %zu",
                         length, size_bytes);
    if (*offset > file_bytes || size_bytes > file_bytes - *offset)
        return error_set(err, ERROR_INVALID,
                         "the file is cut short: it has %" PRIu64
                         " bytes, and %zu are due at offset %" PRIu64,
                         file_bytes, size_bytes, *offset);
    return true;
}

static int open_external(struct onnx_external *external, const char *location, uint64_t *file_bytes,
                         struct error *err)
{
    char *path = name_map_get(&external->paths, location);
    if (!path) {
        char real_path[PATH_MAX];
        if (!onnx_locate(external->origin, location, real_path, err))
            return -1;
        const char *key = region_strdup(&external->region, location);
        path = region_strdup(&external->region, real_path);
        if (!key || !path || !name_map_put(&external->paths, key, path)) {
            error_no_memory(err);
            return -1;
        }
    }
    return blob_open(path, file_bytes, err);
}

static struct value *from_external(struct graph *graph, const struct tensor *wanted,
                                   const Onnx__Tensor *proto, struct onnx_external *external)
{
    struct error *err = &graph->error;
    const char *location = external_entry(proto, "location");
    location = location ? location : "";
    size_t size_bytes = tensor_bytes(wanted);
    uint64_t file_bytes, offset;
    struct value *value = NULL;

    int fd = open_external(external, location, &file_bytes, err);
    if (fd >= 0) {
        if (find_offset(proto, size_bytes, file_bytes, &offset, err) &&
            count_read(external, fd, size_bytes, err)) {
            *graph->spare_constant_bytes += CONSTANTS_PER_FILE_BYTE * size_bytes;
            value = graph_constant(graph, wanted->dtype, &wanted->shape, NULL);
        }
        if (value && !blob_read_at(fd, offset, value_data(value), size_bytes, err))
            value = NULL;
        close(fd);
    }
    if (!value)
        error_prefix(err, "external data \"%.200s\"", location);
    return value;
}

struct value *onnx_constant(struct graph *graph, struct span tensor, struct onnx_external *external)
{
    if (graph_failed(graph))
        return NULL;
    SCOPED(wire_memory) memory = {0};
    const Onnx__Tensor *proto =
        wire_decode(&memory, &onnx__tensor__descriptor, tensor, &graph->error);
    if (!proto || !onnx_check_rank(proto->n_dims, &graph->error))
        return NULL;

    struct tensor wanted = {.dtype = onnx_dtype(proto->element_type, &graph->error),
                            .shape.rank = (int)proto->n_dims};
    for (size_t axis = 0; axis < proto->n_dims; axis++)
        wanted.shape.dims[axis] = proto->dims[axis];
    if (!shape_is_valid(&wanted.shape))
        graph_fail(graph, ERROR_INVALID, "shape %s is negative or overflows",
                   shape_text(&wanted.shape).text);
    if (graph_failed(graph))
        return NULL;

    struct span raw = wire_last(tensor, TENSOR_RAW_DATA);
    struct value *value;
    if (proto->location == LOCATION_EXTERNAL)
        value = from_external(graph, &wanted, proto, external);
    else if (raw.size)
        value = from_raw(graph, &wanted, raw);
    else
        value = from_items(graph, &wanted, typed_items(proto, wanted.dtype));

    if (value && wanted.dtype == DTYPE_BOOL) {
        uint8_t *truths = value_data(value);
        for (size_t i = 0, count = shape_count(&wanted.shape); i < count; i++)
            truths[i] = truths[i] != 0;
    }
    return value;
}
