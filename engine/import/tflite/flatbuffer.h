/* engine/import/tflite/flatbuffer.h: reads FlatBuffers that nobody has verified.
 *
 * Nothing need be aligned. A fault is sticky: the read that meets it gives a default or something
 * empty, so a reader goes straight on and checks `fault` now and then. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct flat_file {
    const uint8_t *bytes;
    size_t size;
    /* Any number of tables may point at one vector, so each visit is charged to this allowance.
     * That keeps a reader's time and memory in proportion to the file. */
    size_t allowance_bytes;
    const char *fault; /* the first, or NULL */
};

/* An absent table has a size of zero, and its fields read as their defaults. */
struct flat_table {
    struct flat_file *file;
    size_t at, size_bytes;
    size_t slots_at, n_slots; /* the vtable's offsets to the fields */
};

/* Strings are vectors of bytes. An absent vector is empty. */
struct flat_vector {
    struct flat_file *file;
    const uint8_t *bytes;
    size_t count;
};

struct flat_table flat_open(struct flat_file *file, const uint8_t *bytes, size_t size);
bool flat_charge(struct flat_file *file, size_t size_bytes);
/* Bytes that lie at an offset from the start of the file. */
struct flat_vector flat_range(struct flat_file *file, uint64_t offset, uint64_t size_bytes);

/* Fields, by their number in the schema. */
bool flat_has(struct flat_table table, size_t field);
uint8_t flat_u8(struct flat_table table, size_t field);
uint32_t flat_u32(struct flat_table table, size_t field);
uint64_t flat_u64(struct flat_table table, size_t field);
int32_t flat_i32(struct flat_table table, size_t field, int32_t fallback);
float flat_f32(struct flat_table table, size_t field);
struct flat_table flat_table(struct flat_table table, size_t field);
struct flat_vector flat_vector(struct flat_table table, size_t field, size_t element_bytes);
struct flat_vector flat_i32s(struct flat_table table, size_t field);
struct flat_vector flat_tables(struct flat_table table, size_t field);

/* Elements. The index must be below the count. */
int32_t flat_i32_at(struct flat_vector vector, size_t index);
int64_t flat_i64_at(struct flat_vector vector, size_t index);
float flat_f32_at(struct flat_vector vector, size_t index);
struct flat_table flat_table_at(struct flat_vector vector, size_t index);
