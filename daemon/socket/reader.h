/* daemon/socket/reader.h: turns what a connection receives into calls, as fast as there is room for
 * them. */
#pragma once
#include "daemon/socket/call.h"
#include "daemon/socket/inbox.h"

/* Start from {.peer, .inbox.budget}. */
struct reader {
    struct peer *peer;
    struct inbox inbox;
    size_t wanted_bytes; /* of the next head, as far as is known */
    bool is_greeted;
    bool is_paused; /* a whole head waits for earlier calls to end */

    /* The data of the frame whose head was the last. */
    uint64_t data_left;
    char *data_place; /* NULL while it is skipped */
    struct call *filling;
};

/* Both fail if the connection must close, with the reason unless its code is ERROR_NONE. */
bool reader_receive(struct reader *reader, int fd, struct error *err);
bool reader_resume(struct reader *reader, struct error *err);

/* Set the peer's `must_close` first. */
void reader_clear(struct reader *reader);

static inline bool reader_is_in_mid_frame(const struct reader *reader)
{
    return !reader->is_paused && (reader->data_left || inbox_size(&reader->inbox));
}

static inline bool reader_awaits_key(const struct reader *reader)
{
    const struct peer *peer = reader->peer;
    return !reader->is_greeted && !peer->name.is_local && access_has_keys(peer->hall->door->access);
}
