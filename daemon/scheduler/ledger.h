/* daemon/scheduler/ledger.h: one model's measured costs, by device and by kind of request. Start
 * from {0}. */
#pragma once
#include "daemon/scheduler/cost.h"

enum { LEDGER_PAGES = 24 }; /* the one that was opened longest ago makes way */

struct ledger_page {
    uint64_t kind;
    unsigned breed;  /* equal for workers that are equally fast */
    double row_size; /* what `cost` takes for a row: others are scaled to it */
    uint64_t opened_at;
    struct cost cost;
};

struct ledger {
    struct ledger_page pages[LEDGER_PAGES];
    uint64_t openings;
};

/* Finds the page, or starts it with that row size. */
struct ledger_page *ledger_open(struct ledger *ledger, unsigned breed, uint64_t kind,
                                double row_size);
/* Of the breed's pages that have so many runs, the kind's own or else the nearest in row size. NULL
 * if there is none. */
const struct ledger_page *ledger_nearest(const struct ledger *ledger, unsigned breed, uint64_t kind,
                                         double row_size, uint64_t min_runs);
