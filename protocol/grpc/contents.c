#include "protocol/grpc/contents.h"

#include <inttypes.h>
#include <string.h>

#include "protocol/grpc/proto.h"

enum { CONTENTS_FIELD = 5 };

/* By their field numbers. */
enum list_kind { NO_LIST, BOOLS, INTS, INT64S, UINTS, UINT64S, FP32S, FP64S, STRINGS, LIST_KINDS };

static const struct {
    const char *name;
    enum wire_type type; /* of a single element */
} lists[LIST_KINDS] = {
    [BOOLS] = {"bool_contents", WIRE_VARINT},     [INTS] = {"int_contents", WIRE_VARINT},
    [INT64S] = {"int64_contents", WIRE_VARINT},   [UINTS] = {"uint_contents", WIRE_VARINT},
    [UINT64S] = {"uint64_contents", WIRE_VARINT}, [FP32S] = {"fp32_contents", WIRE_32_BITS},
    [FP64S] = {"fp64_contents", WIRE_64_BITS},    [STRINGS] = {"bytes_contents", WIRE_DELIMITED},
};

static const enum list_kind list_of[DTYPE_COUNT] = {
    [DTYPE_NONE] = STRINGS, [DTYPE_BOOL] = BOOLS,  [DTYPE_I8] = INTS,   [DTYPE_I16] = INTS,
    [DTYPE_I32] = INTS,     [DTYPE_I64] = INT64S,  [DTYPE_U8] = UINTS,  [DTYPE_U16] = UINTS,
    [DTYPE_U32] = UINTS,    [DTYPE_U64] = UINT64S, [DTYPE_F32] = FP32S, [DTYPE_F64] = FP64S,
};

struct reading {
    enum dtype dtype;
    char *out; /* NULL while counting */
    size_t count;
    struct error *err;
};

static bool put_integer(struct reading *reading, uint64_t value)
{
    enum dtype dtype = reading->dtype;
    size_t size = dtype_size(dtype), index = reading->count++;
    if (!reading->out)
        return true;
    /* An int32 is read from its low bits, as not every writer extends its sign. */
    if (list_of[dtype] == INTS)
        value = (uint64_t)(int32_t)value;
    else if (dtype == DTYPE_BOOL)
        value = value != 0;
    uint64_t bias = dtype_is_signed_integer(dtype) ? UINT64_C(1) << (8 * size - 1) : 0;
    if (size < sizeof value && (value + bias) >> 8 * size)
        return error_set(reading->err, ERROR_INVALID, "element %zu is %" PRId64 ", which is no %s",
                         index, (int64_t)value, dtype_wire_name(dtype));
    memcpy(reading->out + index * size, &value, size); /* little-endian, as all raw tensors are */
    return true;
}

static bool put_packed_integers(struct reading *reading, struct span packed)
{
    for (uint64_t value; packed.size;)
        if (!wire_varint_take(&packed, &value, PROTO_SUBJECT, reading->err) ||
            !put_integer(reading, value))
            return false;
    return true;
}

static bool put_floats(struct reading *reading, struct span floats)
{
    size_t size = dtype_size(reading->dtype);
    if (floats.size % size)
        return error_set(reading->err, ERROR_INVALID,
                         "the message is damaged: a list of floats ends in the middle of one");
    if (reading->out)
        memcpy(reading->out + reading->count * size, floats.at, floats.size);
    reading->count += floats.size / size;
    return true;
}

static bool put_field(struct reading *reading, const struct wire_field *field)
{
    enum list_kind list = list_of[reading->dtype];
    const char *datatype = wire_datatype(reading->dtype);
    if (field->number >= LIST_KINDS)
        return true;
    if (list == NO_LIST)
        return error_set(reading->err, ERROR_INVALID, "%s can only be sent in raw_input_contents",
                         datatype);
    if (field->number != list)
        return error_set(reading->err, ERROR_INVALID, "%s belongs in %s, not in %s", datatype,
                         lists[list].name, lists[field->number].name);
    if (!field->is_delimited && field->type != lists[list].type)
        return error_set(reading->err, ERROR_INVALID,
                         "the message is damaged: %s has the wrong type", lists[list].name);

    if (lists[list].type == WIRE_VARINT)
        return field->is_delimited ? put_packed_integers(reading, field->content)
                                   : put_integer(reading, field->value);
    if (list != STRINGS)
        return put_floats(reading, field->content);
    if (reading->out)
        ((struct byte_string *)reading->out)[reading->count] =
            (struct byte_string){(const char *)field->content.at, field->content.size};
    reading->count++;
    return true;
}

/* A message that occurs twice reads as the two joined. */
static bool walk(struct reading *reading, struct span input)
{
    for (struct wire_field contents; input.size;) {
        if (!wire_field_take(&input, &contents, PROTO_SUBJECT, reading->err))
            return false;
        for (struct wire_field field; contents.number == CONTENTS_FIELD && contents.content.size;)
            if (!wire_field_take(&contents.content, &field, PROTO_SUBJECT, reading->err) ||
                !put_field(reading, &field))
                return false;
    }
    return true;
}

bool contents_count(struct span input, enum dtype dtype, size_t *count, struct error *err)
{
    struct reading reading = {.dtype = dtype, .err = err};
    bool ok = walk(&reading, input);
    *count = reading.count;
    return ok;
}

bool contents_read(struct span input, enum dtype dtype, void *out, struct error *err)
{
    return walk(&(struct reading){.dtype = dtype, .out = out, .err = err}, input);
}
