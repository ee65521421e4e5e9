/* engine/ops/addressing.h: how Pick and Scatter turn indices into places in x, their input 0. */
#pragma once
#include <stdatomic.h>

#include "engine/ops/operands.h"

#define ADDRESSING_ATTRS(type, tuples, axis, batch_axes)      \
    ATTR_NAMED("tuples", ATTR_KIND_BOOL, type, tuples, NULL), \
        ATTR_NAMED("axis", ATTR_KIND_I64, type, axis, NULL),  \
        ATTR_NAMED("batch_axes", ATTR_KIND_I64, type, batch_axes, NULL)

/* Gives `picked` the shape of what the indices address. Its rank may stay unknown. */
bool addressing_infer(const struct addressing *addressing, const struct type *x,
                      const struct type *indices, struct type *picked, struct error *err);
/* Where the addressed elements hold the rows. */
int addressing_row_axis(const struct addressing *addressing, const struct node *node,
                        const int *input_axes);

/* The addressed elements, as slices that are contiguous in x. */
struct addresser {
    const struct tensor *x, *indices;
    bool tuples;
    int axis, n_coordinates;
    size_t n_slices, slice_length;
    size_t n_tuples, outer_per_batch; /* the tuples of one batch, and how often they are used */
    size_t strides[MAX_RANK];         /* x's, in slices */

    atomic_bool has_failed;
    int64_t bad_index, bad_size;
};

enum { ADDRESS_CHUNK = 256 };

void addresser_init(struct addresser *addresser, const struct addressing *addressing,
                    const struct step *step);
/* Finds up to ADDRESS_CHUNK slices, as offsets in slices. False if an index is out of range. It
 * reads each index once, and threads may share the addresser. */
bool addresser_locate(struct addresser *addresser, size_t first, size_t count, size_t *places);
bool addresser_succeeded(const struct addresser *addresser, struct error *err);
