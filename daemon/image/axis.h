/* daemon/image/axis.h: which decoded pixels make each resized one, along the rows or the columns,
 * and with what weights. */
#pragma once
#include "daemon/image/image.h"
#include "kernels/pixels.h"

struct axis {
    enum image_filter filter;
    bool is_reversed;
    size_t decoded; /* pixels */
    double extent;  /* the image's length in those: at a reduced scale, the last may overhang */
    size_t resized;
    /* Of the upright, resized pixels, `count` are shown from `skipped` on, at `start` of the
     * tensor. */
    size_t skipped, count, start;
    size_t taps; /* the longest span */

    /* For each pixel that is shown, in the stored order. */
    struct pixel_span *spans;
    int32_t *weights;  /* `taps` for each */
    size_t first, end; /* of the decoded pixels that the spans cover */
};

/* Given the first four members, sets the sizes. The resized image begins at `offset` of a tensor
 * of `tensor_size`. */
void axis_place(struct axis *axis, int64_t offset, int64_t resized, int64_t tensor_size);
/* Fills the spans and weights, for which the caller has made room. */
void axis_weigh(struct axis *axis);
