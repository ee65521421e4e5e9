/* engine/passes/flat_index.h: a part of the proof about rows. PyTorch exports x[row, position] as
 * Gather(Flatten(x), row * length + position). Each step of that mixes rows; the whole does not. */
#pragma once
#include "engine/ir/graph.h"

/* What is known of one value. Start from {0}. */
struct flat_index {
    enum flat_kind {
        FLAT_NONE,
        FLAT_POSITIONS, /* all below `length` */
        /* These differ between a request alone and in a batch, so no output may be one. */
        FLAT_ROW_NUMBERS,
        FLAT_ROW_STARTS, /* row * length */
        FLAT_PLACES,     /* row * length + position */
        FLAT_JOINED,     /* a view of `source` that hides its rows, which are along axis 0 */
    } kind;
    struct dim length;
    const struct type *source;
};

static inline bool flat_index_is_midway(const struct flat_index *fact)
{
    return fact->kind >= FLAT_ROW_NUMBERS;
}

/* Takes the axis of the rows as the node's operator sees it, and returns the true one. `facts` go
 * by value id, and `rows` is the batch size. */
int flat_index_follow(struct flat_index *facts, const struct node *node, const int *input_axes,
                      int axis, struct dim rows);
