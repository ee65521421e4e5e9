/* engine/ir/allowance.h: what compiling one model may spend, in all its passes and subgraphs.
 *
 * A tiny file must not demand much memory or time, so these grow with its weights. What does not
 * fit is done per request instead, under that request's limits. */
#pragma once
#include "engine/ir/graph.h"

struct allowance {
    size_t fold_bytes; /* by which constants may grow */
    double fold_work;  /* see evaluator_work */
    size_t copy_bytes; /* for constants that several parts need */
    size_t pack_bytes; /* for weights in the kernels' own order */
};

/* For a graph as it was imported. */
struct allowance allowance_for(const struct graph *graph);
