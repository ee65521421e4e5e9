/* client/lib/outbox.h: frames that wait to be sent. Many go in one system call, and their tensors
 * go straight from the caller's memory. */
#pragma once
#include <sys/uio.h>

#include "base/list.h"
#include "protocol/frame.h"

struct parcel {
    struct list link;
    struct iovec *parts; /* none is empty */
    size_t n_parts, size_bytes, sent_bytes;
    bool uses_regions;
    bool is_note;  /* it belongs to the outbox, and makes sense on one connection only */
    int passed_fd; /* of a note; or -1 */
};

struct outbox {
    struct list parcels;
    bool holds_regions; /* stop before a parcel that uses regions */
};

void outbox_init(struct outbox *outbox);
/* Borrows the parcel until it is sent or withdrawn. */
void outbox_add(struct outbox *outbox, struct parcel *parcel);
/* If the parcel is partly sent, the outbox keeps a copy of the rest. Should there be no memory for
 * that, it returns false, and the connection is of no more use. */
bool outbox_withdraw(struct outbox *outbox, struct parcel *parcel);

/* A call that has at most a number and a key, and that nobody waits for. */
struct note {
    enum frame_type type;
    uint64_t id;
    enum field_tag tag;
    uint64_t number;
    const int *passed_fd; /* the outbox keeps a duplicate */
    bool goes_first;
    const char *key;
};
bool outbox_add_note(struct outbox *outbox, const struct note *note);
void outbox_drop_notes(struct outbox *outbox);

bool outbox_can_send(const struct outbox *outbox);
/* Sends what the socket takes without blocking, and adds it to the count. Fails with errno set. */
bool outbox_send(struct outbox *outbox, int fd, uint64_t *sent_bytes);
