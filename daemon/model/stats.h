/* daemon/model/stats.h: cumulative counts and times of one model version, as Triton defines them.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct duration {
    uint64_t count, ns;
};

/* The three parts of a run: joining the inputs, computing, and splitting the outputs. */
enum phase { PHASE_INPUT, PHASE_INFER, PHASE_OUTPUT, PHASE_COUNT };

struct run_times {
    uint64_t ns[PHASE_COUNT];
};

enum { STATS_BATCH_SIZES = 128 }; /* runs of further sizes count in the totals only */

/* A count for each bound that the value was the first not to pass, and one for larger values. */
enum { TIME_BUCKETS = 18, ROW_BUCKETS = 11 };
extern const uint64_t time_bucket_bounds_ns[TIME_BUCKETS], row_bucket_bounds[ROW_BUCKETS];

/* The reasons that Triton's failure counter tells apart. */
enum failure { FAILURE_REJECTED, FAILURE_CANCELED, FAILURE_BACKEND, FAILURE_OTHER, FAILURE_COUNT };

struct stats {
    uint64_t load_ms, last_inference_ms; /* since the epoch */
    uint64_t rows, runs;
    struct duration success, fail, queue, phases[PHASE_COUNT]; /* counted by the request */
    uint64_t device_runs;                                      /* those that used a GPU */
    uint64_t failures[FAILURE_COUNT];
    uint64_t success_buckets[TIME_BUCKETS + 1], queue_buckets[TIME_BUCKETS + 1];
    uint64_t row_buckets[ROW_BUCKETS + 1];
    size_t n_batch_sizes;
    struct batch_stats {
        size_t rows;
        struct duration phases[PHASE_COUNT]; /* counted by the run */
    } batch_sizes[STATS_BATCH_SIZES];        /* ascending */
};

/* The caller holds the version's stats_lock. Refusals by limit are counted in refusals.h. */
void stats_add_run(struct stats *stats, size_t rows, const struct run_times *times);
void stats_add_success(struct stats *stats, uint64_t total_ns, uint64_t queue_ns,
                       const struct run_times *times);
void stats_add_failure(struct stats *stats, uint64_t total_ns, enum error_code code);
