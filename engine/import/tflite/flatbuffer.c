#include "engine/import/tflite/flatbuffer.h"

#include <assert.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they are stored");

enum {
    OFFSET_BYTES = 4,
    VTABLE_HEADER_BYTES = 4, /* its own size, then its table's */
    ALLOWANCE_FACTOR = 4,
    ALLOWANCE_EXTRA_BYTES = 16 << 20,
};

static bool fail(struct flat_file *file, const char *fault)
{
    if (!file->fault)
        file->fault = fault;
    return false;
}

static bool holds(struct flat_file *file, uint64_t at, uint64_t size_bytes)
{
    return (at <= file->size && size_bytes <= file->size - at) ||
           fail(file, "the file is cut short or damaged: it refers to bytes past its end");
}

/* An unsigned number of up to eight bytes. */
static uint64_t load(struct flat_file *file, uint64_t at, size_t size_bytes)
{
    uint64_t number = 0;
    if (holds(file, at, size_bytes))
        memcpy(&number, file->bytes + at, size_bytes);
    return number;
}

static uint64_t follow(struct flat_file *file, size_t at)
{
    return at + load(file, at, OFFSET_BYTES);
}

static struct flat_table table_at(struct flat_file *file, uint64_t at)
{
    uint64_t vtable = at - (uint64_t)(int32_t)load(file, at, OFFSET_BYTES);
    size_t vtable_bytes = load(file, vtable, 2), size_bytes = load(file, vtable + 2, 2);
    if (vtable_bytes < VTABLE_HEADER_BYTES || size_bytes < OFFSET_BYTES)
        fail(file, "the file is damaged: a table has an impossible size");
    if (file->fault || !holds(file, vtable, vtable_bytes) || !holds(file, at, size_bytes) ||
        !flat_charge(file, vtable_bytes))
        return (struct flat_table){.file = file};
    return (struct flat_table){file, at, size_bytes, vtable + VTABLE_HEADER_BYTES,
                               (vtable_bytes - VTABLE_HEADER_BYTES) / 2};
}

struct flat_table flat_open(struct flat_file *file, const uint8_t *bytes, size_t size)
{
    *file = (struct flat_file){bytes, size, ALLOWANCE_FACTOR * size + ALLOWANCE_EXTRA_BYTES, NULL};
    return table_at(file, follow(file, 0));
}

bool flat_charge(struct flat_file *file, size_t size_bytes)
{
    if (size_bytes > file->allowance_bytes)
        return fail(file, "the file's shared parts expand to many times its size");
    file->allowance_bytes -= size_bytes;
    return true;
}

struct flat_vector flat_range(struct flat_file *file, uint64_t offset, uint64_t size_bytes)
{
    if (file->fault || !holds(file, offset, size_bytes) || !flat_charge(file, size_bytes))
        return (struct flat_vector){.file = file};
    return (struct flat_vector){file, file->bytes + offset, size_bytes};
}

/* Where the field lies in the file, or 0 if it is absent. */
static size_t locate(struct flat_table table, size_t field)
{
    size_t offset = field < table.n_slots ? load(table.file, table.slots_at + 2 * field, 2) : 0;
    return offset ? table.at + offset : 0;
}

static uint64_t scalar(struct flat_table table, size_t field, size_t size_bytes, uint64_t fallback)
{
    size_t at = locate(table, field);
    return at ? load(table.file, at, size_bytes) : fallback;
}

bool flat_has(struct flat_table table, size_t field)
{
    return locate(table, field) != 0;
}

uint8_t flat_u8(struct flat_table table, size_t field)
{
    return (uint8_t)scalar(table, field, sizeof(uint8_t), 0);
}

uint32_t flat_u32(struct flat_table table, size_t field)
{
    return (uint32_t)scalar(table, field, sizeof(uint32_t), 0);
}

uint64_t flat_u64(struct flat_table table, size_t field)
{
    return scalar(table, field, sizeof(uint64_t), 0);
}

int32_t flat_i32(struct flat_table table, size_t field, int32_t fallback)
{
    return (int32_t)scalar(table, field, sizeof(int32_t), (uint64_t)fallback);
}

float flat_f32(struct flat_table table, size_t field)
{
    uint32_t bits = flat_u32(table, field);
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

struct flat_table flat_table(struct flat_table table, size_t field)
{
    size_t at = locate(table, field);
    return at ? table_at(table.file, follow(table.file, at))
              : (struct flat_table){.file = table.file};
}

struct flat_vector flat_vector(struct flat_table table, size_t field, size_t element_bytes)
{
    size_t at = locate(table, field);
    if (!at)
        return (struct flat_vector){.file = table.file};
    uint64_t header = follow(table.file, at), count = load(table.file, header, OFFSET_BYTES);
    struct flat_vector vector =
        flat_range(table.file, header + OFFSET_BYTES, count * element_bytes);
    vector.count /= element_bytes;
    return vector;
}

struct flat_vector flat_i32s(struct flat_table table, size_t field)
{
    return flat_vector(table, field, sizeof(int32_t));
}

struct flat_vector flat_tables(struct flat_table table, size_t field)
{
    return flat_vector(table, field, OFFSET_BYTES);
}

static void copy_element(void *out, struct flat_vector vector, size_t index, size_t size_bytes)
{
    assert(index < vector.count);
    memcpy(out, vector.bytes + index * size_bytes, size_bytes);
}

int32_t flat_i32_at(struct flat_vector vector, size_t index)
{
    int32_t number;
    copy_element(&number, vector, index, sizeof number);
    return number;
}

int64_t flat_i64_at(struct flat_vector vector, size_t index)
{
    int64_t number;
    copy_element(&number, vector, index, sizeof number);
    return number;
}

float flat_f32_at(struct flat_vector vector, size_t index)
{
    float number;
    copy_element(&number, vector, index, sizeof number);
    return number;
}

struct flat_table flat_table_at(struct flat_vector vector, size_t index)
{
    assert(index < vector.count);
    size_t at = (size_t)(vector.bytes - vector.file->bytes) + index * OFFSET_BYTES;
    return table_at(vector.file, follow(vector.file, at));
}
