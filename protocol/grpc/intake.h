/* protocol/grpc/intake.h: cutting the bytes of a gRPC stream into messages. */
#pragma once
#include <stdint.h>

#include "base/budget.h"
#include "base/wire_field.h"

enum { GRPC_PREFIX_BYTES = 5 }; /* a flag for compression, and a big-endian length */

struct grpc_message {
    char *data;
    size_t size;
    bool is_compressed;

    void *memory;
    struct budget *budget;
    size_t charged_bytes;
};

static inline struct span grpc_message_span(const struct grpc_message *message)
{
    return (struct span){(const uint8_t *)message->data, message->size};
}

/* Frees it and refunds the budget. Accepts {0}. */
void grpc_message_clear(struct grpc_message *message);

/* Set the first three, and leave the rest zero. */
struct grpc_intake {
    size_t max_bytes; /* of one message */
    const char *setting;
    struct budget *budget;

    uint8_t prefix[GRPC_PREFIX_BYTES];
    size_t prefix_bytes, filled_bytes;
    struct grpc_message message;
};

/* Takes bytes up to the end of a message at most, and says how many. A large infer request is
 * placed so that its first raw tensor is aligned. After a failure it can only be cleared. */
bool grpc_intake_feed(struct grpc_intake *intake, const char *bytes, size_t size, size_t *taken,
                      struct error *err);
/* Hands over the message, if it is whole. */
bool grpc_intake_take(struct grpc_intake *intake, struct grpc_message *message);
/* Where the next bytes will go, and how many fit; or NULL. Feeding them from there saves a copy. */
char *grpc_intake_room(const struct grpc_intake *intake, size_t *size);
void grpc_intake_clear(struct grpc_intake *intake);

static inline bool grpc_intake_is_in_mid_message(const struct grpc_intake *intake)
{
    return intake->prefix_bytes > 0;
}
