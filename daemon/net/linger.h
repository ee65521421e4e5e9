/* daemon/net/linger.h: closing a connection whose client may still be sending.
 *
 * Closing a socket with unread bytes resets it, and a client that writes its whole body before it
 * reads would see a broken pipe in place of our refusal. So we read on, for a while. */
#pragma once
#include "daemon/net/loop.h"

/* For one loop's thread. */
struct lingerers {
    uv_loop_t *uv;
    struct list sockets;
    size_t count;
    uint64_t limit_ms; /* for one socket; a test may shorten it */
};

enum { MAX_LINGERERS = 32 };

void lingerers_init(struct lingerers *lingerers, uv_loop_t *uv);
/* Takes a socket to which the last reply has been written. */
void lingerers_add(struct lingerers *lingerers, int fd);
void lingerers_close(struct lingerers *lingerers);
