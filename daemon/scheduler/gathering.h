/* daemon/scheduler/gathering.h: the scheduler's choice of the tickets that join the one whose turn
 * it is. */
#pragma once
#include "daemon/scheduler/sharing.h"

struct gathering {
    const struct scheduler *scheduler;
    struct ticket *first;
    uint64_t now_ns;
    size_t max_rows;
    enum { LENGTHS_EQUAL, LENGTHS_OTHER, LENGTHS_ANY } lengths; /* of a mate, to the first's */
    size_t count;
    bool is_trial;
};

/* Decides how many tickets the batch has, and notes in the queue if it is a trial. */
struct gathering gathering_plan(const struct scheduler *scheduler, size_t lane, struct offer offer,
                                uint64_t now_ns);
/* The next ticket in line that can join a batch which has `rows` so far, or NULL. */
struct ticket *gathering_next(const struct gathering *g, const struct ticket *after, size_t rows);
