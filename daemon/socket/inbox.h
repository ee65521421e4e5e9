/* daemon/socket/inbox.h: the bytes and descriptors that have come in on one connection, and are yet
 * to be used. Start from {.budget}. */
#pragma once
#include <stdint.h>
#include <sys/types.h>

#include "base/budget.h"

struct inbox {
    struct budget *budget; /* for a head of unusual size */
    char *bytes;
    size_t start, end, capacity;
    uint64_t received_bytes; /* over the connection's life */

    /* A descriptor belongs to a frame that starts among the bytes that it came with. */
    struct passed_fd {
        int fd;
        uint64_t from, to;
    } passed[2];
    size_t n_passed;
};

void inbox_clear(struct inbox *inbox);

static inline size_t inbox_size(const struct inbox *inbox)
{
    return inbox->end - inbox->start;
}

/* Makes room for a head of that size. */
bool inbox_reserve(struct inbox *inbox, size_t head_bytes, struct error *err);
/* Follows inbox_reserve. Both return what recv does. */
ssize_t inbox_receive(struct inbox *inbox, int fd);
/* Reads a frame's data straight to its place, or if that is NULL discards it. */
ssize_t inbox_receive_data(struct inbox *inbox, int fd, char *place, uint64_t size_bytes);
void inbox_consume(struct inbox *inbox, size_t size_bytes);
/* Gives back the room of an unusual head that has been consumed. */
void inbox_shrink(struct inbox *inbox);
/* The descriptor that came with the first unconsumed byte, or -1. The caller closes it. */
int inbox_take_descriptor(struct inbox *inbox);
