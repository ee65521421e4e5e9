/* daemon/net/stream.h: a request that is answered in pieces of some rows each. Every piece is a
 * request of its own. Only a few are computed ahead of the reader, so a slow one holds little
 * memory and no worker. A stream belongs to one loop's thread. */
#pragma once
#include "daemon/net/loop.h"
#include "daemon/service/service.h"

struct piece {
    struct request *request; /* whose reply may be an error */
    size_t first_row, rows, total_rows;
    bool is_last; /* as one that failed always is */
};

struct stream;

/* Takes the place of service_submit. It borrows a filled request, and unless it fails calls that
 * one's `bound`, but never its `done`. It calls `changed` from the loop whenever a piece has ended.
 * `piece_rows` is the most for one piece. */
struct stream *stream_new(struct request *whole, size_t piece_rows, struct loop *loop,
                          void (*changed)(void *context), void *context, struct error *err);
/* Only while it is not busy. */
void stream_free(struct stream *stream);

/* The next piece in order, or NULL if that is yet to end. */
const struct piece *stream_peek(struct stream *stream);
/* Frees that piece, and lets another begin. */
void stream_pop(struct stream *stream);
/* Hastens the last piece. */
void stream_cancel(struct stream *stream);
/* Whether `changed` will be called again without a stream_pop. */
bool stream_is_busy(const struct stream *stream);
