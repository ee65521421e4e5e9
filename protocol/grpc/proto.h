/* protocol/grpc/proto.h: reading and writing the messages of inference.proto. */
#pragma once
#include "base/budget.h"
#include "base/buffer.h"
#include "base/region.h"
#include "base/wire_field.h"
#include "protocol/byte_strings.h"
#include "protocol/grpc/inference.pb-c.h"

#define PROTO_SUBJECT "the message"

/* Holds what is decoded from one message, up to a fixed limit. Set the budget, which may be NULL,
 * and leave the rest zero. */
struct proto_memory {
    struct budget *budget;
    struct region region;
    size_t used_bytes, charged_bytes;
};

void *proto_allocate(struct proto_memory *memory, size_t count, size_t size, struct error *err);
void proto_memory_clear(struct proto_memory *memory);

/* Decodes the declared fields, and passes over others without copying them. Strings must be UTF-8
 * without NUL. */
void *proto_decode(struct proto_memory *memory, const ProtobufCMessageDescriptor *descriptor,
                   struct span message, struct error *err);

/* It borrows the name and the shape. DTYPE_NONE stands for BYTES. */
Oip__Tensor proto_tensor(const char *name, enum dtype dtype, const struct shape *shape);

void proto_append(struct buffer *out, const ProtobufCMessage *message);
/* Appends the tag and the length of a delimited field. */
void proto_append_heading(struct buffer *out, uint32_t number, size_t size);
size_t proto_heading_bytes(uint32_t number, size_t size);
