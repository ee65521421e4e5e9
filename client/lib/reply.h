/* client/lib/reply.h: one frame from the daemon, in memory that can serve for the next. */
#pragma once
#include "client/inferd.h"
#include "protocol/frame.h"

/* The library's own codes travel in a struct error too. */
#define ERROR_DISCONNECTED ((enum error_code)INFERD_DISCONNECTED)
#define ERROR_PROTOCOL ((enum error_code)INFERD_PROTOCOL)

struct inferd_tensor {
    struct frame_tensor wire;
    const void *data; /* NULL in metadata, and for a region until the request has placed it */
};

struct inferd_finding {
    struct frame_finding wire;
};

struct reply {
    struct reply *next;
    uint8_t *bytes; /* aligned to FRAME_ALIGNMENT */
    size_t size, capacity;

    /* From reply_parse. */
    struct frame frame;
    struct inferd_tensor *inputs, *outputs; /* one allocation */
    struct frame_entry *entries;
    struct inferd_finding *findings;
    size_t tensor_capacity, finding_capacity;
};

/* Also frees those that follow it. */
void reply_free(struct reply *reply);
/* Keeps the first `size` bytes. */
bool reply_reserve(struct reply *reply, size_t capacity);
/* For a whole frame. Fails with ERROR_PROTOCOL or ERROR_NO_MEMORY. */
bool reply_parse(struct reply *reply, struct error *err);
/* What a FRAME_ERROR says. */
void reply_get_error(const struct reply *reply, struct error *err);
