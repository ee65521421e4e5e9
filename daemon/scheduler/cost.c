#include "daemon/scheduler/cost.h"

#include <math.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/macros.h"

enum { REFRESH_PERIOD = 32 }; /* one run in so many measures a stale class again */
/* A larger batch makes its first member wait longer, so it must be clearly cheaper. */
static const double REQUIRED_SAVING = 0.05;
/* A longer trial than this is made only of the class next above the best. */
static const double BRIEF_TRIAL_NS = 20.0 * NS_PER_MS;

int cost_class_of(size_t rows)
{
    int size_class = 0;
    while (size_class < COST_CLASSES - 1 && rows > (size_t)1 << size_class)
        size_class++;
    return size_class;
}

void cost_record(struct cost *cost, size_t rows, double elapsed_ns)
{
    struct cost_class *known = &cost->classes[cost_class_of(rows)];
    known->recent_row_ns[known->runs++ % COST_SAMPLES] = (float)elapsed_ns / (float)MAX(rows, 1);
    known->measured_at = ++cost->runs;
    /* Noise only ever adds time. A mean would make the size in use look worse than one whose few
     * runs were lucky. */
    known->row_ns = known->recent_row_ns[0];
    for (size_t i = 1; i < MIN(known->runs, COST_SAMPLES); i++)
        known->row_ns = MIN(known->row_ns, known->recent_row_ns[i]);
}

uint64_t cost_predict_ns(const struct cost *cost, size_t rows)
{
    int size_class = cost_class_of(rows);
    const struct cost_class *own = &cost->classes[size_class];
    if (size_class > 0 && size_class < COST_CLASSES - 1 && own->runs && own[-1].runs) {
        /* On the line between the largest sizes of this class and of the one below. */
        double below_rows = 1 << (size_class - 1), below_ns = own[-1].row_ns * below_rows;
        double top_ns = own->row_ns * 2 * below_rows;
        return (uint64_t)(below_ns + (top_ns - below_ns) * ((double)rows / below_rows - 1));
    }
    for (; size_class >= 0; size_class--)
        if (cost->classes[size_class].runs)
            return (uint64_t)(cost->classes[size_class].row_ns * (double)rows);
    return 0;
}

double cost_least_row_ns(const struct cost *cost)
{
    double least_ns = INFINITY;
    for (int size_class = 0; size_class < COST_CLASSES; size_class++)
        if (cost->classes[size_class].runs)
            least_ns = MIN(least_ns, cost->classes[size_class].row_ns);
    return least_ns;
}

static int cheapest(const struct cost *cost, unsigned offered)
{
    int best = __builtin_ctz(offered);
    for (int size_class = best + 1; size_class < COST_CLASSES; size_class++) {
        const struct cost_class *rival = &cost->classes[size_class];
        if (offered >> size_class & 1 && rival->runs &&
            rival->row_ns < cost->classes[best].row_ns * (1 - REQUIRED_SAVING))
            best = size_class;
    }
    return best;
}

int cost_choose(const struct cost *cost, unsigned offered)
{
    int best = cheapest(cost, offered);
    if (cost->classes[best].runs < COST_TRUSTED_RUNS)
        return best;

    int untried = -1, stalest = best;
    bool passed_best = false;
    for (int size_class = 0; size_class < COST_CLASSES; size_class++) {
        if (!(offered >> size_class & 1))
            continue;
        if (passed_best && cost->classes[best].row_ns * (1 << size_class) > BRIEF_TRIAL_NS)
            break;
        passed_best = size_class > best;
        const struct cost_class *known = &cost->classes[size_class];
        if (known->runs < COST_TRUSTED_RUNS)
            untried = size_class;
        if (known->measured_at < cost->classes[stalest].measured_at)
            stalest = size_class;
    }
    if (untried >= 0)
        return untried;
    return cost->runs % REFRESH_PERIOD == 0 ? stalest : best;
}
