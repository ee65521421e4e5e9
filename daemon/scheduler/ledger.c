#include "daemon/scheduler/ledger.h"

#include <math.h>

#include "base/macros.h"

struct ledger_page *ledger_open(struct ledger *ledger, unsigned breed, uint64_t kind,
                                double row_size)
{
    struct ledger_page *page = ledger->pages, *oldest = page, *end = page + LEDGER_PAGES;
    for (; page < end && !(page->opened_at && page->kind == kind && page->breed == breed); page++)
        if (page->opened_at < oldest->opened_at)
            oldest = page;
    if (page == end) {
        page = oldest;
        *page = (struct ledger_page){.kind = kind, .breed = breed, .row_size = row_size};
    }
    page->opened_at = ++ledger->openings;
    return page;
}

const struct ledger_page *ledger_nearest(const struct ledger *ledger, unsigned breed, uint64_t kind,
                                         double row_size, uint64_t min_runs)
{
    const struct ledger_page *nearest = NULL;
    double least_ratio = INFINITY;
    for (const struct ledger_page *page = ledger->pages; page < ledger->pages + LEDGER_PAGES;
         page++) {
        if (page->breed != breed || page->cost.runs < min_runs)
            continue;
        if (page->kind == kind)
            return page;
        double ratio = MAX(page->row_size / row_size, row_size / page->row_size);
        if (ratio < least_ratio) {
            least_ratio = ratio;
            nearest = page;
        }
    }
    return nearest;
}
