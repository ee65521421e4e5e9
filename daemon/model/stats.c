#include "daemon/model/stats.h"

#include <string.h>

#include "base/clock.h"

const uint64_t time_bucket_bounds_ns[TIME_BUCKETS] = {
    25 * NS_PER_US,   100 * NS_PER_US, 250 * NS_PER_US, 500 * NS_PER_US, NS_PER_MS,
    2500 * NS_PER_US, 5 * NS_PER_MS,   10 * NS_PER_MS,  25 * NS_PER_MS,  50 * NS_PER_MS,
    100 * NS_PER_MS,  250 * NS_PER_MS, 500 * NS_PER_MS, NS_PER_S,        2500 * NS_PER_MS,
    5 * NS_PER_S,     10 * NS_PER_S,   60 * NS_PER_S,
};
const uint64_t row_bucket_bounds[ROW_BUCKETS] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};

static size_t bucket_of(uint64_t value, const uint64_t *bounds, size_t count)
{
    size_t bucket = 0;
    while (bucket < count && value > bounds[bucket])
        bucket++;
    return bucket;
}

static void add(struct duration *duration, uint64_t ns)
{
    duration->count++;
    duration->ns += ns;
}

static void add_phases(struct duration *phases, const struct run_times *times)
{
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        add(&phases[phase], times->ns[phase]);
}

void stats_add_run(struct stats *stats, size_t rows, const struct run_times *times)
{
    stats->last_inference_ms = clock_epoch_ms();
    stats->rows += rows;
    stats->runs++;
    stats->row_buckets[bucket_of(rows, row_bucket_bounds, ROW_BUCKETS)]++;

    struct batch_stats *size = stats->batch_sizes, *end = size + stats->n_batch_sizes;
    while (size < end && size->rows < rows)
        size++;
    if (size == end || size->rows != rows) {
        if (stats->n_batch_sizes == STATS_BATCH_SIZES)
            return;
        memmove(size + 1, size, (size_t)(end - size) * sizeof *size);
        *size = (struct batch_stats){.rows = rows};
        stats->n_batch_sizes++;
    }
    add_phases(size->phases, times);
}

void stats_add_success(struct stats *stats, uint64_t total_ns, uint64_t queue_ns,
                       const struct run_times *times)
{
    add(&stats->success, total_ns);
    add(&stats->queue, queue_ns);
    add_phases(stats->phases, times);
    stats->success_buckets[bucket_of(total_ns, time_bucket_bounds_ns, TIME_BUCKETS)]++;
    stats->queue_buckets[bucket_of(queue_ns, time_bucket_bounds_ns, TIME_BUCKETS)]++;
}

static enum failure failure_of(enum error_code code)
{
    switch (code) {
    case ERROR_UNAVAILABLE:
    case ERROR_DEADLINE:
        return FAILURE_REJECTED;
    case ERROR_CANCELLED:
    case ERROR_REPLACED:
        return FAILURE_CANCELED;
    case ERROR_NO_MEMORY:
    case ERROR_IO:
    case ERROR_INTERNAL:
        return FAILURE_BACKEND;
    default:
        return FAILURE_OTHER;
    }
}

void stats_add_failure(struct stats *stats, uint64_t total_ns, enum error_code code)
{
    stats->failures[failure_of(code)]++;
    add(&stats->fail, total_ns);
}
