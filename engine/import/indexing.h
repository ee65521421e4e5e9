/* engine/import/indexing.h: the parts of indexing operators that both formats lower alike.
 * As in graph.h, failure is sticky. Sizes and places are i64. */
#pragma once
#include "engine/import/sizes.h"

/* The size of an axis, as a scalar. */
struct value *indexing_size(struct graph *graph, struct value *x, int64_t axis);
/* 0, 1, ... count - 1, along an axis that has `n_after` of size 1 after it. */
struct value *indexing_count_up(struct graph *graph, struct value *count, int n_after);
/* The first count[1] elements of a list. */
struct value *indexing_first(struct graph *graph, struct value *list, struct value *count);

/* The places in the flattened x where it is not zero. */
struct value *indexing_nonzero(struct graph *graph, struct value *x);
/* Turns places in a flattened tensor of these sizes into a matrix of coordinates, whose axis
 * `places_axis` counts the places. */
struct value *indexing_coordinates(struct graph *graph, struct value *places, struct value *sizes,
                                   int64_t places_axis);

/* The scalar `on` at each i64 index of a new axis, and `off` elsewhere, or throughout for an index
 * outside [0, depth). The axis has `n_after` after it. */
struct value *indexing_one_hot(struct graph *graph, struct value *indices, struct value *depth,
                               struct value *off, struct value *on, int n_after);
/* Reverses the start of each sequence. The axes are counted from the front, and differ. */
struct value *indexing_reverse_sequences(struct graph *graph, struct value *x,
                                         struct value *lengths, int batch_axis, int time_axis);
