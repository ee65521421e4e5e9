/* daemon/service/merge.h: the requests of a batch joined along axis 0 into one run, and split
 * again. Those that are shorter than the longest are padded on the way in, and trimmed on the way
 * out. */
#pragma once
#include "daemon/service/request.h"
#include "daemon/service/staging.h"

/* Start from {0}. */
struct merge {
    const struct batch *batch;
    struct tensor *inputs, *outputs; /* their data is the staging's */
    void **output_data;
    struct binding *binding;
};

/* Copies the members' inputs together and binds them. Fails unless the outputs then have the shapes
 * of the members' own, joined. */
bool merge_join(struct merge *merge, const struct batch *batch, struct staging *staging,
                struct error *err);
/* Copies each member's part to its outputs. */
void merge_split(const struct merge *merge);
/* Whether the outputs that the members already hold equal their parts here: integers exactly, and
 * floats to within `tolerance` of the largest. It leaves the merged outputs in disorder. */
bool merge_agrees(const struct merge *merge, double tolerance, struct error *err);
void merge_clear(struct merge *merge);
