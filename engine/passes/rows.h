/* engine/passes/rows.h: proves that the rows of a batch do not affect each other. */
#pragma once
#include "engine/ir/graph.h"

struct rows_proof {
    bool is_proved;
    char obstacle[320]; /* if it is not */
    bool rebatched, is_ragged;
    bool has_rows; /* whether axis 0 of `counting_input` counts a request's rows */
    size_t counting_input;
    /* The proof assumes that each input has as many rows as its leader. The graph owns these. */
    size_t *leaders;
};

/* If the graph is for a batch of 1 and the proof holds, it is left taking any batch. Returns false
 * only when the graph has failed. */
bool rows_prove(struct graph *graph, struct rows_proof *proof);
