/* engine/passes/tokens.h: proves that padding at the end of a text does not affect the outputs. */
#pragma once
#include "engine/ir/graph.h"

enum { MAX_TOKEN_INPUTS = 8 };

/* It says that the last columns of all inputs may be dropped, provided that:
 * - all inputs have one shape, [rows, tokens], with at most `max_tokens`;
 * - the mask holds only 0 in those columns, only 0 and 1 in the others, and a 1 in every row. */
struct tokens_proof {
    bool is_proved;
    char obstacle[240]; /* if it is not; empty unless the model has attention over such inputs */
    size_t mask_input;
    int64_t max_tokens;
};

/* Changes nothing in the graph, whose weights must not be packed yet. Returns false only when the
 * graph has failed. */
bool tokens_prove(struct graph *graph, const struct kernels *kernels, struct tokens_proof *proof);
