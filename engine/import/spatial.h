/* engine/import/spatial.h: lowerings of spatial operators that both formats share. Images and
 * filters are channels-last. As in graph.h, failure is sticky and values may be NULL. */
#pragma once
#include "engine/import/sizes.h"

/* Everything 1, without padding. */
struct sliding sliding_plain(int n_axes);
/* The window of the last two axes. */
struct window sliding_window(const struct sliding *sliding);

/* Makes one axis of this one and the next. */
struct value *emit_merge_axes(struct graph *graph, struct value *x, int axis);
/* Makes two axes of one. `size`, a vector of one i64, is that of the outer or the inner. */
struct value *emit_split_axis(struct graph *graph, struct value *x, int axis, struct value *size,
                              bool is_outer);

/* The kernel's size comes from the filter. */
struct value *emit_sliding_conv(struct graph *graph, const struct sliding *sliding, int64_t groups,
                                struct value *x, struct value *filter, struct value *bias);
/* Sets the kernel and window of `attrs`. */
struct value *emit_sliding_pool(struct graph *graph, const struct sliding *sliding,
                                struct pool_attrs attrs, struct value *x);
struct value *emit_space_to_depth(struct graph *graph, struct value *x, int64_t block,
                                  bool channels_outermost);

/* A transposed convolution is a plain one that computes, from each input pixel's neighbourhood, all
 * the phases of a block of strides[] output pixels; then a DepthToSpace. */
struct phases {
    struct sliding transposed, plain;
    struct depth_to_space_attrs spread;
    int64_t count;
};

/* `transposed` has explicit pads, which crop the full output; a negative one extends it. */
bool phases_plan(struct graph *graph, const struct sliding *transposed, int64_t groups,
                 struct phases *phases);
/* The plain filter, from one of static shape [O,K...,C/G]. `zero` may be NULL, as for Pad. */
struct value *emit_phase_filter(struct graph *graph, const struct phases *phases,
                                struct value *filter, struct value *zero);
/* Repeats a vector with one element for each output channel. */
struct value *emit_phase_vector(struct graph *graph, const struct phases *phases,
                                struct value *vector);
struct value *emit_phase_spread(struct graph *graph, const struct phases *phases, struct value *y);
