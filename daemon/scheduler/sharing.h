/* daemon/scheduler/sharing.h: the scheduler's choice between the CPU and the GPUs, for a queue that
 * may use both. A ticket goes where the measured costs say that it ends sooner. */
#pragma once
#include "daemon/scheduler/scheduler.h"

struct offer {
    struct ticket *ticket; /* NULL if none is for that lane */
    uint64_t within_ns;    /* a longer batch would end after the other side would have served it */
};

/* `first` is the queue's first ticket that is not overdue. */
struct offer sharing_offer(const struct scheduler *scheduler, size_t lane, struct ticket *first,
                           uint64_t now_ns);
/* How long so many rows like the ticket's should take on an idle worker; 0 if nothing is known. */
uint64_t sharing_expect_ns(const struct scheduler *scheduler, size_t lane,
                           const struct ticket *ticket, size_t rows);
