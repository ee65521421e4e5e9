#include "protocol/grpc/scroll.h"

enum { COPIED_BYTES = 2 << 10, KEPT_BYTES = 8 << 10 };

struct loan {
    size_t own_bytes; /* that go before it */
    const char *bytes;
    size_t size;
};

void scroll_lend(struct scroll *scroll, const void *bytes, size_t size)
{
    if (size <= COPIED_BYTES) {
        buffer_append(&scroll->own, bytes, size);
        return;
    }
    struct loan loan = {scroll->own.size, bytes, size};
    buffer_append(&scroll->loans, &loan, sizeof loan);
    scroll->lent_bytes += size;
}

struct iovec scroll_next(const struct scroll *scroll, struct scroll_cursor *cursor,
                         size_t most_bytes)
{
    const struct loan *loan = NULL;
    if (cursor->n_loans < scroll->loans.size / sizeof *loan)
        loan = (const struct loan *)scroll->loans.data + cursor->n_loans;
    size_t own_end = loan ? loan->own_bytes : scroll->own.size;

    struct iovec run = {0};
    if (cursor->own_bytes < own_end) {
        run = (struct iovec){scroll->own.data + cursor->own_bytes,
                             MIN(most_bytes, own_end - cursor->own_bytes)};
        cursor->own_bytes += run.iov_len;
    } else if (loan) {
        run = (struct iovec){(char *)loan->bytes + cursor->loan_bytes,
                             MIN(most_bytes, loan->size - cursor->loan_bytes)};
        cursor->loan_bytes = (cursor->loan_bytes + run.iov_len) % loan->size;
        cursor->n_loans += run.iov_len && cursor->loan_bytes == 0;
    }
    cursor->passed_bytes += run.iov_len;
    return run;
}

void scroll_reset(struct scroll *scroll)
{
    if (scroll->own.capacity + scroll->loans.capacity > KEPT_BYTES)
        scroll_clear(scroll);
    scroll->own.size = scroll->loans.size = scroll->lent_bytes = 0;
}

void scroll_clear(struct scroll *scroll)
{
    buffer_clear(&scroll->own);
    buffer_clear(&scroll->loans);
    scroll->lent_bytes = 0;
}
