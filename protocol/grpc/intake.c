#include "protocol/grpc/intake.h"

#include <string.h>

#include "base/mem.h"
#include "protocol/grpc/infer.h"

/* When this much has come, we look for the first tensor in it, and move it into place. */
enum { OPENING_BYTES = 2048 };

void grpc_message_clear(struct grpc_message *message)
{
    mem_free(message->memory);
    budget_refund(message->budget, message->charged_bytes);
    *message = (struct grpc_message){0};
}

static bool begin_message(struct grpc_intake *intake, struct error *err)
{
    const uint8_t *prefix = intake->prefix;
    size_t size = 0;
    for (int i = 1; i < GRPC_PREFIX_BYTES; i++)
        size = size << 8 | prefix[i];
    if (prefix[0] > 1)
        return error_set(err, ERROR_INVALID, "a message must begin with the flag 0 or 1, not %d",
                         prefix[0]);
    if (size > intake->max_bytes)
        return error_set(err, ERROR_TOO_LARGE, "the message has %zu bytes, but %s is %zu", size,
                         intake->setting, intake->max_bytes);
    if (!budget_charge(intake->budget, size, err)) {
        error_prefix(err, "the request's message");
        return false;
    }
    char *memory = mem_aligned(size + MEM_ALIGNMENT);
    intake->message = (struct grpc_message){memory, size, prefix[0], memory, intake->budget, size};
    return memory || error_no_memory(err);
}

static void align_first_tensor(struct grpc_message *message)
{
    size_t offset = grpc_infer_raw_offset(message->data, OPENING_BYTES);
    message->data = memmove(message->data + -offset % MEM_ALIGNMENT, message->data, OPENING_BYTES);
}

static size_t fill(struct grpc_intake *intake, const char *bytes, size_t size)
{
    struct grpc_message *message = &intake->message;
    bool is_opening = intake->filled_bytes < OPENING_BYTES;
    size_t end = is_opening ? MIN(message->size, OPENING_BYTES) : message->size;
    size = MIN(size, end - intake->filled_bytes);
    char *place = message->data + intake->filled_bytes;
    if (place != bytes)
        memcpy(place, bytes, size);
    intake->filled_bytes += size;
    if (is_opening && intake->filled_bytes == OPENING_BYTES && !message->is_compressed)
        align_first_tensor(message);
    return size;
}

bool grpc_intake_feed(struct grpc_intake *intake, const char *bytes, size_t size, size_t *taken,
                      struct error *err)
{
    for (*taken = 0; *taken < size && intake->prefix_bytes < GRPC_PREFIX_BYTES;) {
        intake->prefix[intake->prefix_bytes++] = (uint8_t)bytes[(*taken)++];
        if (intake->prefix_bytes == GRPC_PREFIX_BYTES && !begin_message(intake, err))
            return false;
    }
    while (*taken < size && intake->filled_bytes < intake->message.size)
        *taken += fill(intake, bytes + *taken, size - *taken);
    return true;
}

bool grpc_intake_take(struct grpc_intake *intake, struct grpc_message *message)
{
    if (!intake->message.data || intake->filled_bytes < intake->message.size)
        return false;
    *message = intake->message;
    intake->message = (struct grpc_message){0};
    grpc_intake_clear(intake);
    return true;
}

char *grpc_intake_room(const struct grpc_intake *intake, size_t *size)
{
    *size = intake->message.size - intake->filled_bytes;
    return intake->filled_bytes >= OPENING_BYTES ? intake->message.data + intake->filled_bytes
                                                 : NULL;
}

void grpc_intake_clear(struct grpc_intake *intake)
{
    grpc_message_clear(&intake->message);
    intake->prefix_bytes = intake->filled_bytes = 0;
}
