/* daemon/scheduler/cost.h: what a row costs at each batch size, learned from real runs, and which
 * size to use next. Sizes fall in classes: 1, 2, 3 to 4, 5 to 8, and so on. Start from {0}. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { COST_CLASSES = 12 }; /* the last takes every larger size too */
enum { COST_SAMPLES = 5 };
enum { COST_TRUSTED_RUNS = 3 }; /* the first run of a size also binds it and grows the arena */

struct cost {
    struct cost_class {
        float recent_row_ns[COST_SAMPLES];
        double row_ns; /* the least of those */
        uint64_t runs;
        uint64_t measured_at; /* the value of `runs` below, at its last run */
    } classes[COST_CLASSES];
    uint64_t runs;
};

int cost_class_of(size_t rows);
void cost_record(struct cost *cost, size_t rows, double elapsed_ns);
/* How long a batch should take; 0 while nothing is known. */
uint64_t cost_predict_ns(const struct cost *cost, size_t rows);
/* A row's cost at the size that is cheapest. Needs a run. */
double cost_least_row_ns(const struct cost *cost);
/* Picks from a set of classes, given as bits and not empty. That is mostly the cheapest by the row,
 * and now and then one whose cost is unknown or stale. */
int cost_choose(const struct cost *cost, unsigned offered);
