#include "daemon/scheduler/sharing.h"

#include <math.h>

/* A GPU that has lost to the CPU so often in a row is measured again. */
enum { MAX_CPU_STREAK = 256 };

/* What a lane is expected to need. Both are 0 while nothing is known. */
struct outlook {
    double batch_ns; /* on one worker */
    double row_ns;   /* for each row of a backlog, with all of its workers */
};

static struct outlook read_ledger(const struct ticket *ticket, size_t rows, unsigned breed,
                                  size_t workers)
{
    /* A GPU's first runs also bind and tune. Until then it is given the benefit of the doubt. */
    uint64_t min_runs = breed >= BREED_FIRST_GPU ? COST_TRUSTED_RUNS : 1;
    const struct ledger_page *page =
        ledger_nearest(&ticket->queue->ledger, breed, ticket->kind, ticket->row_size, min_runs);
    if (!page)
        return (struct outlook){0};
    double scale = ticket->row_size / page->row_size;
    double row_ns = MAX(cost_least_row_ns(&page->cost), 1);
    double batch_ns = MAX((double)cost_predict_ns(&page->cost, rows), row_ns * (double)rows);
    return (struct outlook){batch_ns * scale, row_ns * scale / (double)workers};
}

static struct outlook look_at(const struct scheduler *scheduler, size_t index,
                              const struct ticket *ticket, size_t rows)
{
    const struct lane *lane = &scheduler->lanes[index];
    struct outlook own = read_ledger(ticket, rows, lane->breed, lane->workers);
    if (index != CPU_LANE)
        return own;
    /* The runs that are under way leave a newcomer only its part of the cores. */
    struct outlook helped = read_ledger(ticket, rows, BREED_ALL_CORES, 1);
    helped.batch_ns *= (double)(lane->busy + 1);
    return helped.batch_ns > 0 && (own.batch_ns == 0 || helped.batch_ns < own.batch_ns) ? helped
                                                                                        : own;
}

uint64_t sharing_expect_ns(const struct scheduler *scheduler, size_t lane,
                           const struct ticket *ticket, size_t rows)
{
    return (uint64_t)look_at(scheduler, lane, ticket, rows).batch_ns;
}

/* Until a worker is free. A batch that is late is taken to need as long again as it is late. */
static double wait_ns(const struct lane *lane, uint64_t now_ns)
{
    if (lane->busy < lane->workers)
        return 0;
    double least_ns = INFINITY;
    LIST_FOR_EACH (batch, struct batch, link, &lane->batches)
        least_ns =
            MIN(least_ns, fabs((double)batch->expected_ns - (double)(now_ns - batch->start_ns)));
    return least_ns;
}

static bool is_gpus_turn(const struct queue *queue)
{
    return queue->cpu_streak >= MAX_CPU_STREAK;
}

/* A GPU never idles for the sake of a CPU that is busy, whose run may take any time. */
static struct offer offer_to_gpu(const struct scheduler *scheduler, size_t lane,
                                 struct ticket *first)
{
    const struct lane *cpu = &scheduler->lanes[CPU_LANE];
    double cpu_ns = look_at(scheduler, CPU_LANE, first, first->rows).batch_ns;
    bool cpu_is_sooner = cpu->busy < cpu->workers && cpu_ns > 0 && !is_gpus_turn(first->queue) &&
                         cpu_ns < look_at(scheduler, lane, first, first->rows).batch_ns;
    return (struct offer){cpu_is_sooner ? NULL : first, NO_DEADLINE};
}

/* All of a queue's GPUs, as its first ticket sees them. */
struct rivals {
    double wait_ns, batch_ns; /* of the one that would end it soonest */
    double rows_per_ns;
    size_t workers, idle_workers;
};

static struct rivals look_at_gpus(const struct scheduler *scheduler, const struct ticket *first,
                                  uint64_t now_ns)
{
    struct rivals gpus = {.wait_ns = INFINITY};
    for (size_t i = CPU_LANE + 1; i < scheduler->n_lanes; i++) {
        const struct lane *lane = &scheduler->lanes[i];
        if (!(first->queue->lanes & LANE_BIT(i)))
            continue;
        struct outlook outlook = look_at(scheduler, i, first, first->rows);
        double lane_wait_ns = wait_ns(lane, now_ns);
        if (lane_wait_ns + outlook.batch_ns < gpus.wait_ns + gpus.batch_ns) {
            gpus.wait_ns = lane_wait_ns;
            gpus.batch_ns = outlook.batch_ns;
        }
        gpus.rows_per_ns += outlook.row_ns > 0 ? 1 / outlook.row_ns : INFINITY;
        gpus.workers += lane->workers;
        gpus.idle_workers += lane->workers - lane->busy;
    }
    return gpus;
}

/* The one ticket by which the CPU is first measured is the one that has the longest wait ahead. */
static struct offer offer_probe(const struct scheduler *scheduler, const struct queue *queue,
                                const struct rivals *gpus, uint64_t now_ns)
{
    struct ticket *last = ticket_of(queue->tickets.prev);
    bool is_worth_it = gpus->idle_workers == 0 && queue->length > gpus->workers &&
                       scheduler->lanes[CPU_LANE].busy == 0 && last->deadline_ns > now_ns;
    return (struct offer){is_worth_it ? last : NULL, 0};
}

/* The first in line is next on a GPU, so a slow CPU serves those from further back. */
static struct offer offer_to_cpu(const struct scheduler *scheduler, struct ticket *first,
                                 uint64_t now_ns)
{
    const struct queue *queue = first->queue;
    struct rivals gpus = look_at_gpus(scheduler, first, now_ns);
    double cpu_ns = look_at(scheduler, CPU_LANE, first, first->rows).batch_ns;
    if (cpu_ns == 0)
        return offer_probe(scheduler, queue, &gpus, now_ns);
    if (gpus.idle_workers && is_gpus_turn(queue))
        return (struct offer){0};

    double rows_ahead = 0; /* in rows like the first ticket's */
    for (struct list *at = &first->link; at != &queue->tickets; at = at->next) {
        struct ticket *ticket = ticket_of(at);
        if (ticket->deadline_ns <= now_ns)
            continue;
        double rows = (double)ticket->rows * (ticket->row_size / first->row_size);
        double scale = rows / (double)first->rows;
        double gpu_ns = gpus.wait_ns + rows_ahead / gpus.rows_per_ns + gpus.batch_ns * scale;
        if (cpu_ns * scale < gpu_ns)
            return (struct offer){ticket, (uint64_t)MIN(gpu_ns, 0x1p62)};
        rows_ahead += rows;
    }
    return (struct offer){0};
}

struct offer sharing_offer(const struct scheduler *scheduler, size_t lane, struct ticket *first,
                           uint64_t now_ns)
{
    return lane == CPU_LANE ? offer_to_cpu(scheduler, first, now_ns)
                            : offer_to_gpu(scheduler, lane, first);
}
