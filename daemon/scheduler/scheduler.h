/* daemon/scheduler/scheduler.h: which waiting requests run next, where, and together. It is a pure
 * policy: it has no threads, locks, clock or allocations, and knows a request only by its ticket.
 */
#pragma once
#include "base/checked.h"
#include "base/list.h"
#include "daemon/scheduler/ledger.h"

#define NO_DEADLINE UINT64_MAX

static inline uint64_t time_after(uint64_t now_ns, uint64_t span_ns)
{
    uint64_t sum;
    return checked_add(now_ns, span_ns, &sum) ? sum : NO_DEADLINE;
}

/* A lane is a device with its workers: first the CPU, then each GPU. */
enum { CPU_LANE = 0, MAX_LANES = 17 };
#define LANE_BIT(lane) (1U << (lane))
/* Models take turns on the CPU and on the GPUs separately. */
enum side { SIDE_CPU, SIDE_GPU, SIDE_COUNT };
/* A CPU run is faster while idle cores help it. The GPUs' breeds follow these. */
enum { BREED_ONE_CORE, BREED_ALL_CORES, BREED_FIRST_GPU };

/* Requests of which only the newest is worth running. Number 0 is no feed. */
struct feed {
    const void *owner;
    uint64_t number;
    uint64_t route; /* tells apart the steps of ensembles that lead to one queue */
};

struct ticket {
    uint64_t client;      /* clients take turns */
    uint64_t deadline_ns; /* to have left the queue */
    uint64_t reprieve_ns; /* unless 0, its deadline sends it to the back, to stay until this */
    uint64_t due_ns;      /* until then it may be held for a fuller batch */
    uint64_t kind;        /* equal for tickets that may merge */
    uint64_t priority;    /* the lowest goes first */
    size_t rows;          /* at least 1: even a request of no rows takes a place */
    double row_size;      /* at least 1, and in proportion to a row's cost */
    size_t length;        /* tickets of one kind that differ in this merge only by padding */
    struct feed feed;
    bool mergeable;

    /* The scheduler's own, though `link` also chains the lists that it hands back. */
    bool is_late; /* it has had its reprieve */
    struct list link;
    struct queue *queue; /* NULL unless it waits */
    uint64_t round;
};

enum merging {
    MERGING_NEVER,
    MERGING_UNTRIED,  /* the first tickets that could merge come out as a trial */
    MERGING_ON_TRIAL, /* until scheduler_settle */
    MERGING_FREELY,
};

/* The tickets that wait for one model version. */
struct queue {
    /* The owner's to set. */
    enum merging merging, padding;
    unsigned lanes; /* where its tickets may run, as bits */
    size_t max_rows, max_length;
    bool awaits_full_batches; /* its tickets have a `due_ns` */
    size_t preferred_rows;    /* unless 0, so many are full enough */

    /* The scheduler's own. */
    size_t length, rows;
    struct list tickets; /* by priority, with the late last, then by round, then by arrival */
    struct turn {
        struct list link;
        struct queue *queue;
    } turns[SIDE_COUNT];
    uint64_t round;
    struct ledger ledger;
    size_t padded_agreements; /* tickets that a trial padded, and whose answers stayed the same */
    size_t unchecked_batches; /* padded since the last such trial */
    double tried_fill;        /* the greatest `fill` of a trial that agreed */
    size_t cpu_streak;        /* batches since a GPU had one */
};

struct lane {
    size_t workers;
    unsigned breed;

    /* The scheduler's own. */
    size_t busy;
    struct list batches;
    uint64_t busy_ns; /* of the batches that have ended */
};

struct scheduler {
    bool (*can_merge)(const struct ticket *a, const struct ticket *b); /* of equal kind */
    size_t waiting;
    struct list turns[SIDE_COUNT]; /* each holds every queue that has tickets */
    size_t n_lanes;
    struct lane lanes[MAX_LANES];
};

struct batch {
    struct queue *queue;
    struct list tickets;
    size_t count, rows;
    size_t longest, n_padded; /* the greatest length, and how many tickets are shorter */
    double fill;              /* the share of the shortest ticket that is padding */
    bool is_trial;

    /* The scheduler's own. */
    struct list link;
    size_t lane, idle_workers; /* the others of that lane, when it began */
    uint64_t start_ns, expected_ns;
};

/* It runs on the CPU, a ticket at a time, until its owner says otherwise. */
void queue_init(struct queue *queue);
void scheduler_init(struct scheduler *scheduler, size_t cpu_workers,
                    bool (*can_merge)(const struct ticket *, const struct ticket *));
void scheduler_add_gpu(struct scheduler *scheduler, size_t workers, unsigned breed);

void scheduler_add(struct scheduler *scheduler, struct queue *queue, struct ticket *ticket);
void scheduler_remove(struct scheduler *scheduler, struct ticket *ticket);
/* The ticket of that feed which waits, or NULL. */
struct ticket *queue_find_feed(const struct queue *queue, struct feed feed);
/* Removes `old`, and adds `ticket` in its place if their priorities are equal. Were it to go to the
 * back, a feed that is faster than the queue would never be served. */
void scheduler_replace(struct scheduler *scheduler, struct ticket *old, struct ticket *ticket);
/* The last ticket, if it should make way for a newcomer in a full queue: it is less urgent, or as
 * urgent and its client has many more waiting. Otherwise a flood would shut everyone else out. */
struct ticket *queue_find_excess(const struct queue *queue, uint64_t client, uint64_t priority);

/* Whether a worker of that lane would get a batch. */
bool scheduler_has_work(const struct scheduler *scheduler, size_t lane, uint64_t now_ns);
/* Gives an idle worker its next batch, if one is for it. It is busy until scheduler_end. */
bool scheduler_take(struct scheduler *scheduler, size_t lane, uint64_t now_ns, struct batch *batch);
/* Likewise makes a worker busy, with an empty batch. */
void scheduler_occupy(struct scheduler *scheduler, size_t lane, uint64_t now_ns,
                      struct batch *batch);
void scheduler_end(struct scheduler *scheduler, struct batch *batch, uint64_t now_ns);

/* Learns from the time of a batch that ran as it was made. */
void scheduler_record(const struct scheduler *scheduler, const struct batch *batch,
                      uint64_t elapsed_ns);
/* Learns from a trial: MERGING_FREELY if it agreed, MERGING_UNTRIED if it could not tell. */
void scheduler_settle(const struct batch *trial, enum merging verdict);

/* Moves the overdue tickets that have no reprieve to `expired`, and returns the earliest deadline
 * that remains. */
uint64_t scheduler_expire(struct scheduler *scheduler, uint64_t now_ns, struct list *expired);
/* When the next queue that is held for a fuller batch will be let go, or NO_DEADLINE. */
uint64_t scheduler_next_due_ns(const struct scheduler *scheduler, uint64_t now_ns);

static inline struct ticket *ticket_of(const struct list *link)
{
    return CONTAINER_OF(link, struct ticket, link);
}

static inline bool queue_is_shared(const struct queue *queue)
{
    return queue->lanes & LANE_BIT(CPU_LANE) && queue->lanes != LANE_BIT(CPU_LANE);
}
