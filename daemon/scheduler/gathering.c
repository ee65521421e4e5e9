#include "daemon/scheduler/gathering.h"

/* A trial runs each member twice. */
enum { MERGING_TRIAL_TICKETS = 2, PADDING_TRIAL_TICKETS = 4 };
/* Whether padding harms may depend on the values, so one padded batch in so many is a trial. */
enum { AUDIT_PERIOD = 256 };

static bool has_fitting_length(const struct gathering *g, const struct ticket *mate)
{
    return g->lengths == LENGTHS_ANY ||
           (mate->length == g->first->length) == (g->lengths == LENGTHS_EQUAL);
}

struct ticket *gathering_next(const struct gathering *g, const struct ticket *after, size_t rows)
{
    const struct list *end = &after->queue->tickets;
    for (struct list *at = after->link.next; at != end && rows < g->max_rows; at = at->next) {
        struct ticket *mate = ticket_of(at);
        if (mate->priority != g->first->priority) /* it would hold the urgent ones back */
            break;
        if (mate->mergeable && mate->kind == g->first->kind && mate->deadline_ns > g->now_ns &&
            mate->rows <= g->max_rows - rows && has_fitting_length(g, mate) &&
            g->scheduler->can_merge(g->first, mate))
            return mate;
    }
    return NULL;
}

/* A GPU's own other workers are left out: one large batch suits it better than several small. */
static size_t count_idle_peers(const struct scheduler *scheduler, const struct queue *queue,
                               size_t lane)
{
    if (lane == CPU_LANE)
        return scheduler->lanes[lane].workers - scheduler->lanes[lane].busy - 1;
    size_t count = 0;
    for (size_t i = CPU_LANE + 1; i < scheduler->n_lanes; i++)
        count += i != lane && queue->lanes & LANE_BIT(i) && scheduler->lanes[i].busy == 0;
    return count;
}

/* One worker's part of the backlog, so that the idle ones get theirs. */
static size_t fair_share_rows(struct gathering g, size_t idle_peers)
{
    size_t limit = g.max_rows, rows = 0;
    if (idle_peers == 0)
        return limit;
    g.max_rows *= idle_peers + 1;
    for (const struct ticket *ticket = g.first; ticket; ticket = gathering_next(&g, ticket, rows))
        rows += ticket->rows;
    return MIN(ceil_div(rows, idle_peers + 1), limit);
}

/* How many tickets to merge, by the measured cost and by their deadlines. */
static size_t best_count(const struct gathering *g, unsigned breed, uint64_t time_left_ns)
{
    struct queue *queue = g->first->queue;
    const struct ledger_page *page =
        ledger_open(&queue->ledger, breed, g->first->kind, g->first->row_size);
    double scale = g->first->row_size / page->row_size;
    size_t counts[COST_CLASSES], count = 0, rows = 0;
    unsigned offered = 0;
    for (const struct ticket *ticket = g->first; ticket; ticket = gathering_next(g, ticket, rows)) {
        /* A ticket that would be late even alone is no reason to give up throughput. */
        uint64_t own_time_ns = ticket->deadline_ns - g->now_ns;
        if ((double)cost_predict_ns(&page->cost, ticket->rows) * scale <= (double)own_time_ns)
            time_left_ns = MIN(time_left_ns, own_time_ns);
        rows += ticket->rows;
        if (count && (double)cost_predict_ns(&page->cost, rows) * scale > (double)time_left_ns)
            break;
        counts[cost_class_of(rows)] = ++count;
        offered |= 1U << cost_class_of(rows);
    }
    if (count <= 1 || queue->awaits_full_batches) /* for which they have waited already */
        return count;
    return counts[cost_choose(&page->cost, offered)];
}

/* The CPU's part of a shared queue must not outlast the GPUs, even at sizes that are untried. */
static size_t rows_within(const struct gathering *g, size_t lane, uint64_t within_ns)
{
    if (within_ns == NO_DEADLINE)
        return g->max_rows;
    uint64_t row_ns = sharing_expect_ns(g->scheduler, lane, g->first, 1);
    return row_ns ? (size_t)MIN(within_ns / row_ns, g->max_rows) : 0;
}

static bool plan_trial(struct gathering *g, size_t most)
{
    size_t rows = g->first->rows;
    for (const struct ticket *ticket = g->first;
         g->count < most && (ticket = gathering_next(g, ticket, rows)); g->count++)
        rows += ticket->rows;
    g->is_trial = g->count > 1;
    return g->is_trial;
}

static bool plan_padding_trial(struct gathering *g, struct queue *queue)
{
    bool is_audit = queue->padding == MERGING_FREELY && queue->unchecked_batches >= AUDIT_PERIOD;
    g->lengths = LENGTHS_OTHER;
    if ((queue->padding != MERGING_UNTRIED && !is_audit) ||
        !plan_trial(g, is_audit ? MERGING_TRIAL_TICKETS : PADDING_TRIAL_TICKETS))
        return false;
    queue->unchecked_batches = 0;
    if (!is_audit)
        queue->padding = MERGING_ON_TRIAL;
    return true;
}

struct gathering gathering_plan(const struct scheduler *scheduler, size_t lane, struct offer offer,
                                uint64_t now_ns)
{
    struct queue *queue = offer.ticket->queue;
    struct gathering g = {scheduler, offer.ticket, now_ns, queue->max_rows, .count = 1};
    if (!g.first->mergeable || queue->length == 1 || queue->merging == MERGING_NEVER ||
        queue->merging == MERGING_ON_TRIAL)
        return g;

    g.max_rows = rows_within(&g, lane, offer.within_ns);
    g.lengths = queue->padding == MERGING_NEVER ? LENGTHS_EQUAL : LENGTHS_ANY;
    if (!queue->awaits_full_batches)
        g.max_rows = fair_share_rows(g, count_idle_peers(scheduler, queue, lane));
    if (plan_padding_trial(&g, queue))
        return g;

    g.lengths = queue->padding == MERGING_FREELY ? LENGTHS_ANY : LENGTHS_EQUAL;
    if (queue->merging == MERGING_FREELY)
        g.count = best_count(&g, scheduler->lanes[lane].breed, offer.within_ns);
    else if (plan_trial(&g, MERGING_TRIAL_TICKETS))
        queue->merging = MERGING_ON_TRIAL;
    return g;
}
