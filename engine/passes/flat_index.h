/* engine/passes/flat_index.h: PyTorch exports x[row, position] as
 * Gather(Flatten(x), row * length + position). Each step of that mixes rows and depends on the
 * length; the whole does not. The proofs about rows and about padding both see through it here. */
#pragma once
#include "engine/ops/ops.h"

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

/* The steps. `rows` is the batch size. A Binary's inputs are tried only in the order given. */
struct flat_index flat_index_of_range(const struct type *start, const struct type *delta,
                                      const struct type *out, struct dim rows);
struct flat_index flat_index_of_binary(enum binary_kind kind, const struct flat_index *a,
                                       const struct flat_index *b, const struct type *b_type);
/* Whether a Gather at that index, from a table that views `source`, reads each row's own part. */
bool flat_index_keeps_to_rows(const struct flat_index *index, const struct node *gather,
                              const struct type *table, const struct type *source, struct dim rows);

/* All of them, for the proof about rows. Takes the axis of the rows as the node's operator sees it,
 * and returns the true one. `facts` go by value id. */
int flat_index_follow(struct flat_index *facts, const struct node *node, const int *input_axes,
                      int axis, struct dim rows);
