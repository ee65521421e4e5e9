#include "engine/import/onnx/wire.h"

#include <string.h>

#include "base/checked.h"
#include "base/utf8.h"

/* Honest messages grow less than this when decoded: at worst, one byte becomes an int64. */
enum { FREE_BYTES = 64 << 20, GROWTH_LIMIT = 16 };

bool wire_take(struct span *rest, struct wire_field *field, struct error *err)
{
    return wire_field_take(rest, field, "the file", err);
}

bool wire_check(struct span message, struct error *err)
{
    for (struct wire_field field; message.size;)
        if (!wire_take(&message, &field, err))
            return false;
    return true;
}

bool wire_next(struct span *rest, uint32_t number, struct span *content)
{
    struct error ignored;
    for (struct wire_field field; rest->size && wire_take(rest, &field, &ignored);) {
        if (field.number == number && field.is_delimited) {
            *content = field.content;
            return true;
        }
    }
    return false;
}

struct span wire_last(struct span message, uint32_t number)
{
    struct span last = {0};
    for (struct span content; wire_next(&message, number, &content);)
        last = content;
    return last;
}

size_t wire_count(struct span message, uint32_t number)
{
    size_t count = 0;
    for (struct span content; wire_next(&message, number, &content);)
        count++;
    return count;
}

void *wire_alloc(struct wire_memory *memory, size_t count, size_t size, struct error *err)
{
    size_t size_bytes;
    size_t room = FREE_BYTES + GROWTH_LIMIT * memory->encoded_bytes - memory->used_bytes;
    if (!checked_mul(count, size, &size_bytes) || size_bytes > room) {
        error_set(err, ERROR_TOO_LARGE, "the file has too many parts for its size");
        return NULL;
    }
    memory->used_bytes += MIN(round_up(size_bytes, _Alignof(max_align_t)), room);
    void *block = region_new(&memory->region, 1, size_bytes);
    if (!block)
        error_no_memory(err);
    return block;
}

void wire_memory_clear(struct wire_memory *memory)
{
    region_clear(&memory->region);
    *memory = (struct wire_memory){0};
}

static bool check_name(struct span name, struct error *err)
{
    for (struct span rest = name; rest.size;) {
        size_t length = utf8_character_bytes(rest.at, rest.size);
        if (!length || !*rest.at)
            return error_set(err, ERROR_INVALID, "the name that starts \"%.*s\" %s",
                             (int)MIN(name.size - rest.size, 100), (const char *)name.at,
                             *rest.at ? "is not UTF-8" : "holds a NUL");
        rest = (struct span){rest.at + length, rest.size - length};
    }
    return true;
}

/* Measures the declared fields, and copies them unless `out` is NULL. */
static bool gather_declared(const ProtobufCMessageDescriptor *descriptor, struct span message,
                            uint8_t *out, size_t *size, struct error *err)
{
    *size = 0;
    for (struct wire_field field; message.size;) {
        if (!wire_take(&message, &field, err))
            return false;
        const ProtobufCFieldDescriptor *declared =
            protobuf_c_message_descriptor_get_field(descriptor, field.number);
        if (!declared)
            continue;
        if (out)
            memcpy(out + *size, field.whole.at, field.whole.size);
        else if (declared->type == PROTOBUF_C_TYPE_STRING && !check_name(field.content, err))
            return false;
        *size += field.whole.size;
    }
    return true;
}

struct decoding {
    struct wire_memory *memory;
    struct error *err;
    bool lacked_memory;
};

static void *decoding_alloc(void *context, size_t size)
{
    struct decoding *decoding = context;
    void *block = wire_alloc(decoding->memory, 1, size, decoding->err);
    decoding->lacked_memory |= !block;
    return block;
}

static void decoding_free(void *context UNUSED, void *block UNUSED)
{
}

void *wire_decode(struct wire_memory *memory, const ProtobufCMessageDescriptor *descriptor,
                  struct span message, struct error *err)
{
    size_t size;
    if (!gather_declared(descriptor, message, NULL, &size, err))
        return NULL;
    memory->encoded_bytes += size;
    if (size < message.size) {
        uint8_t *declared = wire_alloc(memory, 1, size, err);
        if (!declared || !gather_declared(descriptor, message, declared, &size, err))
            return NULL;
        message = (struct span){declared, size};
    }

    struct decoding decoding = {memory, err, false};
    ProtobufCAllocator allocator = {decoding_alloc, decoding_free, &decoding};
    void *decoded = protobuf_c_message_unpack(descriptor, &allocator, message.size, message.at);
    if (decoding.lacked_memory)
        return NULL;
    if (!decoded)
        error_set(err, ERROR_INVALID, "the file is damaged: a %s record cannot be decoded",
                  descriptor->short_name);
    return decoded;
}
