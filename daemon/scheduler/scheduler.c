#include "daemon/scheduler/scheduler.h"

#include "daemon/scheduler/gathering.h"

/* One request's values could agree by chance. */
enum { AGREEMENTS_TO_PAD = 3 };
/* The harm of a little padding hides in the tolerance, so a trial vouches for this much more. */
enum { TRUSTED_FILL_GROWTH = 2 };

void queue_init(struct queue *queue)
{
    *queue = (struct queue){.lanes = LANE_BIT(CPU_LANE), .max_rows = 1, .max_length = SIZE_MAX};
    list_init(&queue->tickets);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        queue->turns[side].queue = queue;
}

static void add_lane(struct scheduler *scheduler, size_t workers, unsigned breed)
{
    struct lane *lane = &scheduler->lanes[scheduler->n_lanes++];
    *lane = (struct lane){.workers = workers, .breed = breed};
    list_init(&lane->batches);
}

void scheduler_init(struct scheduler *scheduler, size_t cpu_workers,
                    bool (*can_merge)(const struct ticket *, const struct ticket *))
{
    *scheduler = (struct scheduler){.can_merge = can_merge};
    for (enum side side = 0; side < SIDE_COUNT; side++)
        list_init(&scheduler->turns[side]);
    add_lane(scheduler, cpu_workers, BREED_ONE_CORE);
}

void scheduler_add_gpu(struct scheduler *scheduler, size_t workers, unsigned breed)
{
    add_lane(scheduler, workers, BREED_FIRST_GPU + breed);
}

/* A client has one ticket in each round, so a newcomer passes another client's backlog. */
static uint64_t next_round(const struct queue *queue, const struct ticket *ticket)
{
    uint64_t current = queue->round;
    for (struct list *at = queue->tickets.prev; at != &queue->tickets; at = at->prev) {
        const struct ticket *other = ticket_of(at);
        if (other->priority != ticket->priority || other->is_late)
            continue;
        if (other->client == ticket->client)
            return other->round + 1;
        current = MIN(current, other->round); /* urgent tickets may have moved the queue's on */
    }
    return current + 1;
}

static bool goes_before(const struct ticket *a, const struct ticket *b)
{
    if (a->priority != b->priority)
        return a->priority < b->priority;
    return a->is_late != b->is_late ? b->is_late : a->round < b->round;
}

/* The link after which the ticket belongs. */
static struct list *find_place(struct queue *queue, const struct ticket *ticket)
{
    struct list *place = queue->tickets.prev;
    while (place != &queue->tickets && goes_before(ticket, ticket_of(place)))
        place = place->prev;
    return place;
}

static void insert_after(struct scheduler *scheduler, struct queue *queue, struct list *place,
                         struct ticket *ticket)
{
    list_insert_after(place, &ticket->link);
    ticket->queue = queue;
    scheduler->waiting++;
    queue->rows += ticket->rows;
    if (queue->length++ == 0)
        for (enum side side = 0; side < SIDE_COUNT; side++)
            list_append(&scheduler->turns[side], &queue->turns[side].link);
}

void scheduler_add(struct scheduler *scheduler, struct queue *queue, struct ticket *ticket)
{
    ticket->round = next_round(queue, ticket);
    insert_after(scheduler, queue, find_place(queue, ticket), ticket);
}

void scheduler_remove(struct scheduler *scheduler, struct ticket *ticket)
{
    struct queue *queue = MOVE(ticket->queue);
    list_remove(&ticket->link);
    scheduler->waiting--;
    queue->rows -= ticket->rows;
    if (--queue->length == 0)
        for (enum side side = 0; side < SIDE_COUNT; side++)
            list_remove(&queue->turns[side].link);
}

struct ticket *queue_find_feed(const struct queue *queue, struct feed feed)
{
    if (feed.number == 0)
        return NULL;
    LIST_FOR_EACH (ticket, struct ticket, link, &queue->tickets)
        if (ticket->feed.owner == feed.owner && ticket->feed.number == feed.number &&
            ticket->feed.route == feed.route)
            return ticket;
    return NULL;
}

void scheduler_replace(struct scheduler *scheduler, struct ticket *old, struct ticket *ticket)
{
    if (old->priority == ticket->priority && !old->is_late) {
        ticket->round = old->round;
        insert_after(scheduler, old->queue, &old->link, ticket);
    } else {
        scheduler_add(scheduler, old->queue, ticket);
    }
    scheduler_remove(scheduler, old);
}

struct ticket *queue_find_excess(const struct queue *queue, uint64_t client, uint64_t priority)
{
    struct ticket *last = queue->length ? ticket_of(queue->tickets.prev) : NULL;
    if (last && last->priority != priority)
        return last->priority > priority ? last : NULL;
    if (!last || last->client == client)
        return NULL;
    size_t own = 0, rivals = 0;
    LIST_FOR_EACH (ticket, struct ticket, link, &queue->tickets) {
        own += ticket->client == client;
        rivals += ticket->client == last->client;
    }
    return own + 1 < rivals ? last : NULL;
}

static void move_ticket(struct scheduler *scheduler, struct ticket *ticket, struct list *to)
{
    scheduler_remove(scheduler, ticket);
    list_append(to, &ticket->link);
}

static void grant_reprieve(struct ticket *ticket)
{
    ticket->deadline_ns = ticket->reprieve_ns;
    ticket->is_late = true;
    list_remove(&ticket->link);
    list_insert_after(find_place(ticket->queue, ticket), &ticket->link);
}

uint64_t scheduler_expire(struct scheduler *scheduler, uint64_t now_ns, struct list *expired)
{
    uint64_t earliest_ns = NO_DEADLINE;
    LIST_FOR_EACH (turn, struct turn, link, &scheduler->turns[SIDE_CPU]) {
        LIST_FOR_EACH (ticket, struct ticket, link, &turn->queue->tickets) {
            if (ticket->deadline_ns <= now_ns && ticket->reprieve_ns > now_ns)
                grant_reprieve(ticket);
            if (ticket->deadline_ns <= now_ns)
                move_ticket(scheduler, ticket, expired);
            else
                earliest_ns = MIN(earliest_ns, ticket->deadline_ns);
        }
    }
    return earliest_ns;
}

/* Until when the queue is held for a fuller batch. */
static uint64_t due_ns(const struct queue *queue)
{
    if (!queue->awaits_full_batches || queue->merging == MERGING_NEVER ||
        queue->rows >= queue->max_rows ||
        (queue->preferred_rows && queue->rows >= queue->preferred_rows) ||
        queue->length >= queue->max_length)
        return 0;
    uint64_t earliest_ns = NO_DEADLINE;
    LIST_FOR_EACH (ticket, struct ticket, link, &queue->tickets)
        earliest_ns = MIN(earliest_ns, ticket->mergeable ? ticket->due_ns : 0);
    return earliest_ns;
}

uint64_t scheduler_next_due_ns(const struct scheduler *scheduler, uint64_t now_ns)
{
    uint64_t next_ns = NO_DEADLINE;
    LIST_FOR_EACH (turn, struct turn, link, &scheduler->turns[SIDE_CPU]) {
        uint64_t at_ns = due_ns(turn->queue);
        if (at_ns > now_ns)
            next_ns = MIN(next_ns, at_ns);
    }
    return next_ns;
}

static struct ticket *first_in_time(const struct queue *queue, uint64_t now_ns)
{
    LIST_FOR_EACH (ticket, struct ticket, link, &queue->tickets)
        if (ticket->deadline_ns > now_ns)
            return ticket;
    return NULL;
}

static enum side side_of(size_t lane)
{
    return lane == CPU_LANE ? SIDE_CPU : SIDE_GPU;
}

static struct offer find_offer(const struct scheduler *scheduler, size_t lane, uint64_t now_ns)
{
    LIST_FOR_EACH (turn, struct turn, link, &scheduler->turns[side_of(lane)]) {
        const struct queue *queue = turn->queue;
        if (!(queue->lanes & LANE_BIT(lane)) || due_ns(queue) > now_ns)
            continue;
        struct offer offer = {first_in_time(queue, now_ns), NO_DEADLINE};
        if (offer.ticket && queue_is_shared(queue))
            offer = sharing_offer(scheduler, lane, offer.ticket, now_ns);
        if (offer.ticket)
            return offer;
    }
    return (struct offer){0};
}

bool scheduler_has_work(const struct scheduler *scheduler, size_t lane, uint64_t now_ns)
{
    return find_offer(scheduler, lane, now_ns).ticket != NULL;
}

void scheduler_occupy(struct scheduler *scheduler, size_t lane, uint64_t now_ns,
                      struct batch *batch)
{
    struct lane *own = &scheduler->lanes[lane];
    *batch = (struct batch){
        .lane = lane,
        .idle_workers = own->workers - own->busy - 1,
        .start_ns = now_ns,
    };
    list_init(&batch->tickets);
    list_append(&own->batches, &batch->link);
    own->busy++;
}

void scheduler_end(struct scheduler *scheduler, struct batch *batch, uint64_t now_ns)
{
    struct lane *lane = &scheduler->lanes[batch->lane];
    list_remove(&batch->link);
    lane->busy--;
    lane->busy_ns += now_ns - batch->start_ns;
}

static void use_turn(struct scheduler *scheduler, size_t lane, const struct ticket *ticket,
                     uint64_t now_ns)
{
    struct queue *queue = ticket->queue;
    enum side side = side_of(lane);
    if (ticket == first_in_time(queue, now_ns) && !ticket->is_late)
        queue->round = ticket->round;
    queue->cpu_streak = side == SIDE_CPU ? queue->cpu_streak + 1 : 0;
    list_remove(&queue->turns[side].link);
    list_append(&scheduler->turns[side], &queue->turns[side].link);
}

static void fill_batch(struct scheduler *scheduler, const struct gathering *g, struct batch *batch)
{
    batch->queue = g->first->queue;
    batch->is_trial = g->is_trial;
    for (struct ticket *ticket = g->first, *mate; ticket; ticket = mate) {
        batch->rows += ticket->rows;
        batch->longest = MAX(batch->longest, ticket->length);
        mate = ++batch->count < g->count ? gathering_next(g, ticket, batch->rows) : NULL;
        if (!mate && batch->lane != CPU_LANE)
            batch->expected_ns = sharing_expect_ns(scheduler, batch->lane, ticket, batch->rows);
        move_ticket(scheduler, ticket, &batch->tickets);
    }
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets) {
        if (ticket->length == batch->longest)
            continue;
        batch->n_padded++;
        batch->fill = MAX(batch->fill, 1 - (double)ticket->length / (double)batch->longest);
    }
    batch->is_trial |= batch->fill > TRUSTED_FILL_GROWTH * batch->queue->tried_fill;
    batch->queue->unchecked_batches += batch->n_padded > 0;
}

bool scheduler_take(struct scheduler *scheduler, size_t lane, uint64_t now_ns, struct batch *batch)
{
    struct offer offer = find_offer(scheduler, lane, now_ns);
    if (!offer.ticket)
        return false;
    use_turn(scheduler, lane, offer.ticket, now_ns);
    struct gathering g = gathering_plan(scheduler, lane, offer, now_ns);
    scheduler_occupy(scheduler, lane, now_ns, batch);
    fill_batch(scheduler, &g, batch);
    return true;
}

void scheduler_record(const struct scheduler *scheduler, const struct batch *batch,
                      uint64_t elapsed_ns)
{
    struct queue *queue = batch->queue;
    const struct ticket *first = ticket_of(batch->tickets.next);
    unsigned breed = scheduler->lanes[batch->lane].breed;
    if (batch->lane == CPU_LANE && batch->idle_workers) {
        /* Sizes of batches are chosen by one core's time, so this serves sharing alone. */
        if (!queue_is_shared(queue))
            return;
        breed = BREED_ALL_CORES;
    }
    struct ledger_page *page = ledger_open(&queue->ledger, breed, first->kind, first->row_size);
    /* Padding is no part of the size, so its waste counts against the batch. */
    double size = 0;
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets)
        size += (double)ticket->rows * ticket->row_size;
    cost_record(&page->cost, batch->rows,
                (double)elapsed_ns * (page->row_size * (double)batch->rows / size));
}

void scheduler_settle(const struct batch *trial, enum merging verdict)
{
    struct queue *queue = trial->queue;
    if (!trial->n_padded) {
        queue->merging = verdict;
        return;
    }
    if (verdict == MERGING_FREELY) {
        queue->padded_agreements += trial->n_padded;
        queue->tried_fill = MAX(queue->tried_fill, trial->fill);
        if (queue->merging == MERGING_UNTRIED)
            queue->merging = MERGING_FREELY;
    }
    if (verdict == MERGING_NEVER)
        queue->padding = MERGING_NEVER;
    else if (queue->padding == MERGING_ON_TRIAL)
        queue->padding =
            queue->padded_agreements >= AGREEMENTS_TO_PAD ? MERGING_FREELY : MERGING_UNTRIED;
}
