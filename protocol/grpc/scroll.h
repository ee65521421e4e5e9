/* protocol/grpc/scroll.h: bytes on their way out, of which long runs stay where they lie. Start
 * from {0}. As with a buffer, lack of memory is sticky. */
#pragma once
#include <sys/uio.h>

#include "base/buffer.h"

struct scroll {
    struct buffer own; /* append to it freely */
    struct buffer loans;
    size_t lent_bytes;
};

/* A place in a scroll. {0} is its start. */
struct scroll_cursor {
    size_t own_bytes, n_loans, loan_bytes;
    size_t passed_bytes;
};

/* Appends bytes that last until they have been read, and copies them only if they are few. */
void scroll_lend(struct scroll *scroll, const void *bytes, size_t size);
/* The run that begins at the cursor, `most_bytes` at most, and moves past it. Empty at the end. */
struct iovec scroll_next(const struct scroll *scroll, struct scroll_cursor *cursor,
                         size_t most_bytes);
/* Empties it, and keeps its memory if that is little. */
void scroll_reset(struct scroll *scroll);
void scroll_clear(struct scroll *scroll);

static inline size_t scroll_size(const struct scroll *scroll)
{
    return scroll->own.size + scroll->lent_bytes;
}

static inline bool scroll_has_failed(const struct scroll *scroll)
{
    return scroll->own.failed || scroll->loans.failed;
}
