/* engine/import/onnx/wire.h: protobuf messages, without copies of their bulk.
 *
 * protobuf-c copies all that it is given, unknown fields too. So it is given only the fields that
 * onnx.proto declares, and the others are found where they lie. */
#pragma once
#include "base/region.h"
#include "base/wire_field.h"
#include "engine/import/onnx/onnx.pb-c.h"

/* Takes the first field off `rest`. */
bool wire_take(struct span *rest, struct wire_field *field, struct error *err);
/* Whether the message consists of whole fields. The next three expect one that does. */
bool wire_check(struct span message, struct error *err);
/* Takes fields off `rest`, up to and including the next delimited one with that number. */
bool wire_next(struct span *rest, uint32_t number, struct span *content);
/* The last such field, which is the one that counts. Its `at` is NULL if there is none. */
struct span wire_last(struct span message, uint32_t number);
size_t wire_count(struct span message, uint32_t number);

/* Holds decoded messages, up to a limit that grows with their encoded size. Start from {0}. */
struct wire_memory {
    struct region region;
    size_t used_bytes, encoded_bytes;
};

void *wire_alloc(struct wire_memory *memory, size_t count, size_t size, struct error *err);
void wire_memory_clear(struct wire_memory *memory);

/* Checks and decodes a message. Its own strings must be UTF-8 without NUL. */
void *wire_decode(struct wire_memory *memory, const ProtobufCMessageDescriptor *descriptor,
                  struct span message, struct error *err);
