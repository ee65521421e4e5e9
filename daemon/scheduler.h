/* daemon/scheduler.h: which waiting requests run next, and together. It is a pure policy: it has no
 * threads, locks, clock or allocations, and knows a request only by its ticket. */
#pragma once
#include "base/list.h"
#include "daemon/cost.h"

#define NO_DEADLINE UINT64_MAX

enum { MAX_LANES = 17 }; /* the CPU, and each GPU */

/* Requests of which only the newest is worth running. Number 0 is no feed. */
struct feed {
    const void *owner;
    uint64_t number;
};
#define NO_FEED ((struct feed){0})

struct ticket {
    uint64_t client;      /* clients take turns */
    uint64_t deadline_ns; /* to have left the queue */
    uint64_t kind;        /* equal for tickets that may merge, and so cost alike by the row */
    uint64_t priority;    /* the lowest goes first */
    size_t rows;
    bool mergeable;
    struct feed feed;

    /* The scheduler's own, though `link` also chains the lists that it hands back. */
    struct list link;
    struct queue *queue; /* NULL unless it waits */
    uint64_t round;
};

enum merging {
    MERGING_NEVER,
    MERGING_UNTRIED,  /* the first two tickets that could merge come out as a trial */
    MERGING_ON_TRIAL, /* the owner sets one of the other states when the trial ends */
    MERGING_FREELY,
};

enum { QUEUE_KINDS = 8 };

/* The tickets that wait for one model version. */
struct queue {
    enum merging merging;
    size_t length;

    /* The scheduler's own. */
    struct list tickets; /* by priority, then by round, then by arrival */
    struct list turn;
    uint64_t round;
    struct kind_cost {
        uint64_t kind;
        struct cost cost;
    } costs[QUEUE_KINDS];
    size_t next_evicted;
};

struct scheduler {
    size_t max_batch_rows;
    bool (*can_merge)(const struct ticket *a, const struct ticket *b); /* of equal kind */
    size_t waiting;
    struct list turns; /* the queues that have tickets */
};

struct batch {
    struct queue *queue;
    struct list tickets;
    size_t count, rows;
    bool is_trial;
    bool is_contended; /* no worker was idle, so its time is one core's */
};

void queue_init(struct queue *queue, enum merging merging);
void scheduler_init(struct scheduler *scheduler, size_t max_batch_rows,
                    bool (*can_merge)(const struct ticket *, const struct ticket *));

void scheduler_add(struct scheduler *scheduler, struct queue *queue, struct ticket *ticket);
void scheduler_remove(struct scheduler *scheduler, struct ticket *ticket);
/* The ticket of that feed which waits, or NULL. */
struct ticket *queue_find_feed(const struct queue *queue, struct feed feed);
/* Removes `old`, and adds `ticket` in its place if their priorities are equal. Were it to go to the
 * back, a feed that is faster than the queue would never be served. */
void scheduler_replace(struct scheduler *scheduler, struct ticket *old, struct ticket *ticket);

/* Moves overdue tickets to `expired` until a live one has the turn, and says whether any moved. */
bool scheduler_drop_overdue(struct scheduler *scheduler, uint64_t now_ns, struct list *expired);
/* Follows scheduler_drop_overdue. Gives a worker its next batch, and fails only if no ticket waits.
 * `idle_workers` counts the others that have nothing to do. */
bool scheduler_take(struct scheduler *scheduler, uint64_t now_ns, size_t idle_workers,
                    struct batch *batch);
/* Learns from the time that a batch took. */
void scheduler_record(const struct batch *batch, uint64_t elapsed_ns);
/* Moves all overdue tickets to `expired`, and returns the earliest deadline that remains. */
uint64_t scheduler_expire(struct scheduler *scheduler, uint64_t now_ns, struct list *expired);
