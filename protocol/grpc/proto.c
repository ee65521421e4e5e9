#include "protocol/grpc/proto.h"

#include <string.h>

#include "base/checked.h"
#include "base/utf8.h"

/* Two bytes on the wire can become a hundred, so the message's own size is no bound. */
enum { MAX_DECODED_BYTES = 8 << 20, CHARGE_STEP_BYTES = 4096 };

void *proto_allocate(struct proto_memory *memory, size_t count, size_t size, struct error *err)
{
    size_t size_bytes;
    if (!checked_mul(count, size, &size_bytes) ||
        size_bytes > MAX_DECODED_BYTES - memory->used_bytes) {
        error_record(err, ERROR_TOO_LARGE,
                     "the message's names, shapes and parameters take more than %d bytes",
                     MAX_DECODED_BYTES);
        return NULL;
    }
    size_t used_bytes = memory->used_bytes + round_up(size_bytes, _Alignof(max_align_t));
    size_t charged_bytes = round_up(used_bytes, CHARGE_STEP_BYTES);
    if (charged_bytes > memory->charged_bytes &&
        !budget_charge(memory->budget, charged_bytes - memory->charged_bytes, err))
        return NULL;
    memory->used_bytes = used_bytes;
    memory->charged_bytes = charged_bytes;
    void *block = region_new(&memory->region, 1, size_bytes);
    if (!block)
        error_no_memory(err);
    return block;
}

void proto_memory_clear(struct proto_memory *memory)
{
    region_clear(&memory->region);
    budget_refund(memory->budget, memory->charged_bytes);
    *memory = (struct proto_memory){0};
}

static bool check_string(const ProtobufCFieldDescriptor *field, struct span text, struct error *err)
{
    for (size_t at = 0, length; at < text.size; at += length) {
        length = utf8_character_bytes(text.at + at, text.size - at);
        if (!length || !text.at[at])
            return error_set(err, ERROR_INVALID, "the field '%s' %s", field->name,
                             length ? "holds a NUL" : "is not UTF-8");
    }
    return true;
}

/* Checks the declared fields and measures them, or else copies them to `out`. */
/* NOLINTNEXTLINE(misc-no-recursion): no message that we declare can hold its own kind */
static bool sift(const ProtobufCMessageDescriptor *descriptor, struct span message, uint8_t *out,
                 size_t *size, struct error *err)
{
    *size = 0;
    for (struct wire_field field; message.size;) {
        if (!wire_field_take(&message, &field, PROTO_SUBJECT, err))
            return false;
        const ProtobufCFieldDescriptor *declared =
            protobuf_c_message_descriptor_get_field(descriptor, field.number);
        if (!declared)
            continue;
        size_t ignored;
        if (out) {
            memcpy(out + *size, field.whole.at, field.whole.size);
        } else if (declared->type == PROTOBUF_C_TYPE_STRING) {
            if (!check_string(declared, field.content, err))
                return false;
        } else if (declared->type == PROTOBUF_C_TYPE_MESSAGE) {
            if (!sift(declared->descriptor, field.content, NULL, &ignored, err))
                return false;
        }
        *size += field.whole.size;
    }
    return true;
}

struct unpacking {
    struct proto_memory *memory;
    struct error *err;
    bool was_refused;
};

static void *allocate(void *context, size_t size)
{
    struct unpacking *unpacking = context;
    void *block = proto_allocate(unpacking->memory, 1, size, unpacking->err);
    unpacking->was_refused |= !block;
    return block;
}

static void keep(void *context UNUSED, void *block UNUSED)
{
}

void *proto_decode(struct proto_memory *memory, const ProtobufCMessageDescriptor *descriptor,
                   struct span message, struct error *err)
{
    size_t size;
    if (!sift(descriptor, message, NULL, &size, err))
        return NULL;
    uint8_t *declared = proto_allocate(memory, size, 1, err);
    if (!declared || !sift(descriptor, message, declared, &size, err))
        return NULL;

    struct unpacking unpacking = {memory, err, false};
    ProtobufCAllocator allocator = {allocate, keep, &unpacking};
    void *decoded = protobuf_c_message_unpack(descriptor, &allocator, size, declared);
    if (!decoded && !unpacking.was_refused)
        error_record(err, ERROR_INVALID, "the message is damaged: a field has the wrong type");
    return unpacking.was_refused ? NULL : decoded;
}

void proto_append(struct buffer *out, const ProtobufCMessage *message)
{
    char *end = buffer_reserve(out, protobuf_c_message_get_packed_size(message));
    if (end)
        buffer_commit(out, protobuf_c_message_pack(message, (uint8_t *)end));
}

enum { MAX_HEADING_BYTES = 20 };

static size_t write_heading(uint8_t out[MAX_HEADING_BYTES], uint32_t number, size_t size)
{
    const uint64_t varints[] = {number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, size};
    size_t length = 0;
    for (size_t i = 0; i < COUNT_OF(varints); i++) {
        uint64_t rest = varints[i];
        for (; rest >= 0x80; rest >>= 7)
            out[length++] = (uint8_t)(rest | 0x80);
        out[length++] = (uint8_t)rest;
    }
    return length;
}

void proto_append_heading(struct buffer *out, uint32_t number, size_t size)
{
    uint8_t heading[MAX_HEADING_BYTES];
    buffer_append(out, heading, write_heading(heading, number, size));
}

size_t proto_heading_bytes(uint32_t number, size_t size)
{
    uint8_t heading[MAX_HEADING_BYTES];
    return write_heading(heading, number, size);
}

Oip__Tensor proto_tensor(const char *name, enum dtype dtype, const struct shape *shape)
{
    /* The protocol has no way to say that even the rank varies. */
    static const struct shape any = {1, {-1}};
    if (shape->rank == RANK_UNKNOWN)
        shape = &any;
    Oip__Tensor tensor = OIP__TENSOR__INIT;
    tensor.name = (char *)name;
    tensor.datatype = (char *)wire_datatype(dtype);
    tensor.n_shape = (size_t)shape->rank;
    tensor.shape = (int64_t *)shape->dims;
    return tensor;
}
