/* The scheduler's policy, on a fake clock and fake costs. */
#include "base/clock.h"
#include "daemon/scheduler/scheduler.h"
#include "tests/support/test.h"

enum { MAX_ROWS = 32, TICKETS = 256 };

static struct scheduler scheduler;
static struct queue queues[2];
static struct ticket tickets[TICKETS];
static size_t n_tickets;
static struct batch batch;
static uint64_t now_ns;

static bool can_merge(const struct ticket *a UNUSED, const struct ticket *b UNUSED)
{
    return true;
}

static void start(enum merging merging)
{
    scheduler_init(&scheduler, 1, can_merge);
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        queue_init(&queues[i]);
        queues[i].merging = merging;
        queues[i].max_rows = MAX_ROWS;
        queues[i].tried_fill = 1;
    }
    n_tickets = 0;
    now_ns = 1;
}

/* Fields that are left out mean one row, of kind 1, with no deadline. */
static struct ticket *add_to(struct queue *queue, struct ticket fields)
{
    struct ticket *ticket = &tickets[n_tickets++ % TICKETS];
    *ticket = fields;
    ticket->rows = fields.rows ? fields.rows : 1;
    ticket->row_size = (double)MAX(fields.length, 1);
    ticket->kind = fields.kind ? fields.kind : 1;
    ticket->deadline_ns = fields.deadline_ns ? fields.deadline_ns : NO_DEADLINE;
    ticket->mergeable = true;
    scheduler_add(&scheduler, queue, ticket);
    return ticket;
}

static void add(size_t count, struct ticket fields)
{
    while (count--)
        add_to(&queues[0], fields);
}

static struct ticket *take(size_t idle_workers)
{
    scheduler.lanes[CPU_LANE].workers = idle_workers + 1;
    ck_assert(scheduler_take(&scheduler, CPU_LANE, now_ns, &batch));
    scheduler_end(&scheduler, &batch, now_ns);
    return ticket_of(batch.tickets.next);
}

static bool has_work(void)
{
    return scheduler_has_work(&scheduler, CPU_LANE, now_ns);
}

static uint64_t weight_bound(size_t rows)
{
    return 1000 * NS_PER_US + rows * 10 * NS_PER_US;
}

static uint64_t compute_bound(size_t rows)
{
    return rows * 50 * NS_PER_MS;
}

static uint64_t outgrows_cache(size_t rows)
{
    return 100 * NS_PER_US + rows * (rows <= 4 ? 100 : 300) * NS_PER_US;
}

static uint64_t pays_only_when_large(size_t rows)
{
    return rows == 1 ? 2 * NS_PER_US : (16 + rows) * NS_PER_US;
}

/* Serves a standing backlog, one run in ten slowed by noise. Returns how many had `rows`. */
static size_t serve(uint64_t (*cost_ns)(size_t), size_t runs, size_t rows)
{
    size_t matching = 0;
    while (runs--) {
        add(2 * (size_t)MAX_ROWS - scheduler.waiting, (struct ticket){0});
        take(0);
        ck_assert_uint_le(batch.rows, MAX_ROWS);
        scheduler_record(&scheduler, &batch, cost_ns(batch.rows) * (test_random_int(0, 9) ? 1 : 3));
        matching += batch.rows == rows;
    }
    while (scheduler.waiting)
        take(0);
    return matching;
}

static void start_trained(void)
{
    start(MERGING_FREELY);
    serve(weight_bound, 50, 0);
}

TEST(a_lone_request_is_never_held)
{
    start_trained();
    for (size_t idle_workers = 0; idle_workers < 3; idle_workers++) {
        struct ticket *ticket = add_to(&queues[0], (struct ticket){0});
        ck_assert_ptr_eq(take(idle_workers), ticket);
        ck_assert(!has_work());
    }
}

TEST_ROUNDS(batches_settle_at_the_size_that_pays, 20)
{
    static const struct {
        uint64_t (*cost_ns)(size_t);
        size_t best_rows;
    } models[] = {
        {weight_bound, 32}, {compute_bound, 1}, {outgrows_cache, 4}, {pays_only_when_large, 32}};
    start(MERGING_FREELY);
    serve(models[round % 4].cost_ns, 100, 0);
    ck_assert_uint_ge(serve(models[round % 4].cost_ns, 500, models[round % 4].best_rows), 400);
}

TEST(a_slow_model_is_not_tried_at_sizes_far_above_its_best)
{
    start(MERGING_FREELY);
    ck_assert_uint_eq(serve(compute_bound, 500, MAX_ROWS), 0);
}

TEST(a_change_in_cost_is_noticed)
{
    start_trained();
    serve(outgrows_cache, 500, 0);
    ck_assert_uint_ge(serve(outgrows_cache, 100, 4), 80);
}

TEST(runs_that_had_help_teach_nothing)
{
    start_trained();
    for (int i = 0; i < 50; i++) {
        add(1, (struct ticket){0});
        take(7);
        scheduler_record(&scheduler, &batch, 1);
    }
    ck_assert_uint_ge(serve(weight_bound, 10, MAX_ROWS), 9);
}

TEST(a_reprieved_ticket_goes_last_in_its_priority_and_expires_in_the_end)
{
    start(MERGING_NEVER);
    struct ticket *late = add_to(queues, (struct ticket){.deadline_ns = 10, .reprieve_ns = 50});
    struct ticket *later = add_to(queues, (struct ticket){.deadline_ns = 10, .reprieve_ns = 40});
    struct ticket *lowly = add_to(queues, (struct ticket){.priority = 9});
    struct list expired;
    list_init(&expired);
    ck_assert_uint_eq(scheduler_expire(&scheduler, now_ns = 10, &expired), 40);
    ck_assert(list_is_empty(&expired));

    struct ticket *newcomer = add_to(queues, (struct ticket){0});
    ck_assert_ptr_eq(take(0), newcomer);
    ck_assert_ptr_eq(take(0), late);
    scheduler_expire(&scheduler, now_ns = 40, &expired);
    ck_assert_ptr_eq(list_pop(&expired), &later->link);
    ck_assert_ptr_eq(take(0), lowly);
}

TEST(a_backlog_is_spread_over_idle_workers)
{
    start_trained();
    add(16, (struct ticket){0});
    for (size_t idle_workers = 4; idle_workers--;) {
        take(idle_workers);
        ck_assert_uint_eq(batch.count, 4);
    }
}

TEST(the_limit_counts_rows_and_a_larger_request_runs_alone)
{
    start_trained();
    add(1, (struct ticket){.rows = 100});
    add(4, (struct ticket){.rows = 10});
    add(1, (struct ticket){.rows = 2});
    const size_t expected_rows[] = {100, 32, 10};
    for (size_t i = 0; i < COUNT_OF(expected_rows); i++) {
        take(0);
        ck_assert_uint_eq(batch.rows, expected_rows[i]);
    }
}

TEST(only_mergeable_tickets_of_one_kind_and_queue_merge)
{
    start_trained();
    for (int i = 0; i < 4; i++) {
        add(1, (struct ticket){0});
        add(1, (struct ticket){.kind = 2});
        add_to(&queues[0], (struct ticket){0})->mergeable = false;
        add_to(&queues[1], (struct ticket){0});
    }
    take(0);
    ck_assert_uint_eq(batch.count, 4);
    LIST_FOR_EACH (ticket, struct ticket, link, &batch.tickets)
        ck_assert(ticket->kind == 1 && ticket->mergeable);
    ck_assert_uint_eq(queues[1].length, 4);
}

TEST(one_trial_comes_before_any_merging)
{
    start(MERGING_UNTRIED);
    add(1, (struct ticket){0});
    take(0);
    ck_assert(!batch.is_trial);
    add(20, (struct ticket){0});
    take(0);
    ck_assert(batch.is_trial && batch.count == 2);
    while (scheduler.waiting) {
        take(0);
        scheduler_record(&scheduler, &batch, weight_bound(batch.rows));
        ck_assert(!batch.is_trial && batch.count == 1);
    }
}

TEST(a_batch_is_cut_to_meet_a_deadline_that_can_be_met)
{
    start(MERGING_FREELY);
    for (size_t rows = 1; rows <= MAX_ROWS; rows *= 2) {
        for (int run = 0; run < 3; run++) {
            add(1, (struct ticket){.rows = rows});
            take(0);
            scheduler_record(&scheduler, &batch, (10 + rows) * NS_PER_MS);
        }
    }
    add(1, (struct ticket){.deadline_ns = now_ns + 21500 * NS_PER_US});
    add(40, (struct ticket){0});
    take(0);
    ck_assert_uint_eq(batch.rows, 11);

    add(10, (struct ticket){0});
    add(1, (struct ticket){.deadline_ns = now_ns + NS_PER_MS, .client = 9});
    take(0);
    ck_assert_uint_eq(batch.rows, MAX_ROWS);
}

TEST(expired_and_cancelled_tickets_never_run)
{
    start_trained();
    struct list expired;
    list_init(&expired);
    add(1, (struct ticket){.deadline_ns = 100});
    struct ticket *live = add_to(&queues[0], (struct ticket){.deadline_ns = 900});
    add(1, (struct ticket){.deadline_ns = 200});
    scheduler_remove(&scheduler, add_to(&queues[0], (struct ticket){0}));
    ck_assert_uint_eq(scheduler_expire(&scheduler, 99, &expired), 100);
    ck_assert(list_is_empty(&expired));

    now_ns = 200;
    ck_assert_ptr_eq(take(0), live);
    ck_assert_uint_eq(batch.count, 1);
    ck_assert_uint_eq(scheduler_expire(&scheduler, now_ns, &expired), NO_DEADLINE);
    ck_assert_uint_eq(scheduler.waiting, 0);
    ck_assert(list_pop(&expired) && list_pop(&expired) && !list_pop(&expired));
}

TEST(models_take_turns)
{
    start(MERGING_NEVER);
    add(50, (struct ticket){0});
    for (int i = 0; i < 3; i++)
        add_to(&queues[1], (struct ticket){0});
    for (int turn = 0; turn < 6; turn++) {
        take(0);
        ck_assert_ptr_eq(batch.queue, &queues[turn % 2]);
    }
}

TEST(a_light_client_passes_a_flood_and_the_flood_keeps_its_order)
{
    start(MERGING_NEVER);
    add(100, (struct ticket){.client = 1});
    const struct ticket *next_of_flood = tickets;
    for (int i = 0; i < 20; i++) {
        struct ticket *light = add_to(&queues[0], (struct ticket){.client = 2});
        int waited = 0;
        for (const struct ticket *taken; (taken = take(0)) != light; waited++)
            ck_assert_ptr_eq(taken, next_of_flood++);
        ck_assert_int_le(waited, 2);
    }
}

TEST(a_stream_of_newcomers_does_not_starve_a_backlog)
{
    start(MERGING_NEVER);
    add(10, (struct ticket){.client = 1});
    int served = 0;
    add(1, (struct ticket){.client = 2});
    for (uint64_t client = 3; client < 40; client++) {
        if (take(0)->client == 1)
            served++;
        else
            add(1, (struct ticket){.client = client});
    }
    ck_assert_int_eq(served, 10);
}

TEST(urgent_tickets_go_first_and_merge_only_with_their_like)
{
    start(MERGING_UNTRIED);
    add(3, (struct ticket){.priority = 100});
    struct ticket *second = add_to(&queues[0], (struct ticket){.priority = 2});
    struct ticket *first = add_to(&queues[0], (struct ticket){.priority = 1});
    ck_assert(take(0) == first && batch.count == 1);
    ck_assert(take(0) == second && batch.count == 1);
    ck_assert(take(0) == &tickets[0] && batch.count == 2);
}

TEST(a_newcomer_passes_a_backlog_however_many_urgent_tickets_ran)
{
    start(MERGING_NEVER);
    add(10, (struct ticket){.client = 1, .priority = 100});
    add(20, (struct ticket){.client = 2, .priority = 1});
    for (int i = 0; i < 20; i++)
        ck_assert_uint_eq(take(0)->client, 2);
    add(1, (struct ticket){.client = 3, .priority = 100});
    take(0);
    take(0);
    ck_assert_uint_eq(take(0)->client, 3);
}

TEST(a_replacement_keeps_its_forerunners_place)
{
    start(MERGING_NEVER);
    struct feed feed = {&scheduler, .number = 1};
    struct ticket *old = add_to(&queues[0], (struct ticket){.feed = feed});
    add(3, (struct ticket){.feed = {&batch, .number = 1}});
    ck_assert_ptr_eq(queue_find_feed(&queues[0], feed), old);
    ck_assert_ptr_null(queue_find_feed(&queues[0], (struct feed){&scheduler, .number = 2}));
    struct ticket newer = {.feed = feed, .deadline_ns = NO_DEADLINE, .rows = 1};
    scheduler_replace(&scheduler, old, &newer);
    ck_assert(!old->queue && scheduler.waiting == 4);
    ck_assert_ptr_eq(take(0), &newer);
}

TEST(a_full_queue_makes_way_only_at_the_cost_of_a_client_with_more)
{
    start(MERGING_NEVER);
    add(1, (struct ticket){.client = 2});
    add(2, (struct ticket){.client = 1});
    ck_assert_ptr_null(queue_find_excess(&queues[0], 1, 0));
    ck_assert_ptr_null(queue_find_excess(&queues[0], 2, 0));
    ck_assert_ptr_eq(queue_find_excess(&queues[0], 3, 0), &tickets[2]);
    ck_assert_ptr_null(queue_find_excess(&queues[1], 3, 0));
}

TEST(a_full_queue_makes_way_for_the_more_urgent_whoever_sent_them)
{
    start(MERGING_NEVER);
    add(3, (struct ticket){.client = 1, .priority = 5});
    ck_assert_ptr_eq(queue_find_excess(&queues[0], 1, 4), &tickets[2]);
    ck_assert_ptr_null(queue_find_excess(&queues[0], 2, 6));
}

TEST(a_delay_holds_a_batch_until_its_first_ticket_is_due)
{
    start(MERGING_FREELY);
    queues[0].awaits_full_batches = true;
    add(1, (struct ticket){.due_ns = 500});
    add(4, (struct ticket){.due_ns = 700});
    struct ticket *undelayed = add_to(&queues[1], (struct ticket){0});
    ck_assert_ptr_eq(take(3), undelayed);
    now_ns = 499;
    ck_assert(!has_work());
    ck_assert_uint_eq(scheduler_next_due_ns(&scheduler, now_ns), 500);
    now_ns = 500;
    take(3);
    ck_assert_uint_eq(batch.count, 5);
    ck_assert_uint_eq(scheduler_next_due_ns(&scheduler, now_ns), NO_DEADLINE);
}

TEST(a_delay_ends_when_waiting_can_add_nothing)
{
    start(MERGING_FREELY);
    queues[0].awaits_full_batches = true;
    add(MAX_ROWS - 1, (struct ticket){.due_ns = 500});
    ck_assert(!has_work());
    add(2, (struct ticket){.due_ns = 600});
    take(0);
    ck_assert_uint_eq(batch.count, MAX_ROWS);
    ck_assert(!has_work());

    queues[0].max_length = 1;
    ck_assert(has_work());
    queues[0].max_length = 2;
    queues[0].merging = MERGING_NEVER;
    ck_assert(has_work());
}

static void add_lengths(size_t count)
{
    for (size_t i = 0; i < count; i++)
        add(1, (struct ticket){.length = 2 + i});
}

TEST(lengths_mix_only_after_three_padded_tickets_agreed)
{
    start(MERGING_UNTRIED);
    queues[0].padding = MERGING_UNTRIED;
    for (int trial = 0; trial < 3; trial++) {
        ck_assert_int_eq(queues[0].padding, MERGING_UNTRIED);
        add_lengths(2);
        take(0);
        ck_assert(batch.is_trial && batch.n_padded == 1 && batch.longest == 3);
        struct batch running = batch;
        add_lengths(2);
        take(0);
        ck_assert(batch.count == 1 && take(0));
        scheduler_settle(&running, MERGING_FREELY);
    }
    ck_assert(queues[0].padding == MERGING_FREELY && queues[0].merging == MERGING_FREELY);
}

TEST(padding_is_checked_again_and_one_disagreement_ends_it)
{
    start(MERGING_FREELY);
    queues[0].padding = MERGING_FREELY;
    queues[0].awaits_full_batches = true;
    int batches = 0;
    do {
        add_lengths(2);
        take(0);
        ck_assert_uint_eq(batch.n_padded, 1);
    } while (!batch.is_trial && ++batches < 1000);
    ck_assert_int_eq(batches, 256);

    scheduler_settle(&batch, MERGING_NEVER);
    add_lengths(3);
    add_lengths(3);
    while (scheduler.waiting) {
        take(0);
        ck_assert(batch.count == 2 && batch.n_padded == 0);
    }
}

static bool is_tried_beside_1000(size_t length, enum merging verdict)
{
    add(1, (struct ticket){.length = length});
    add(1, (struct ticket){.length = 1000});
    take(0);
    ck_assert_uint_eq(batch.n_padded, 1);
    if (batch.is_trial)
        scheduler_settle(&batch, verdict);
    return batch.is_trial;
}

TEST(a_trial_vouches_for_twice_its_own_padding)
{
    start(MERGING_FREELY);
    queues[0].padding = MERGING_FREELY;
    queues[0].tried_fill = 0;
    queues[0].awaits_full_batches = true;
    ck_assert(is_tried_beside_1000(990, MERGING_FREELY));
    ck_assert(!is_tried_beside_1000(981, MERGING_FREELY));
    ck_assert(is_tried_beside_1000(979, MERGING_UNTRIED));
    ck_assert(is_tried_beside_1000(700, MERGING_FREELY));
    ck_assert(!is_tried_beside_1000(513, MERGING_FREELY));
}

/* Half of the tickets are nearly twice as long as the others. */
TEST_ROUNDS(padding_is_used_only_where_it_pays_for_its_waste, 2)
{
    uint64_t fixed_ns = round ? 1000 : 10;
    start(MERGING_FREELY);
    queues[0].padding = MERGING_FREELY;
    size_t padded = 0;
    for (int run = 0; run < 200; run++) {
        while (scheduler.waiting < 2 * (size_t)MAX_ROWS)
            add(1, (struct ticket){.length = n_tickets % 2 ? 33 : 64});
        take(0);
        scheduler_record(&scheduler, &batch, (fixed_ns + batch.rows * batch.longest) * NS_PER_US);
        padded += run >= 100 && batch.n_padded;
    }
    ck_assert(round ? padded >= 90 : padded <= 10);
}
