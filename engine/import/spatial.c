#include "engine/import/spatial.h"

#include <inttypes.h>

#include "base/checked.h"
#include "engine/ops/window.h"

struct sliding sliding_plain(int n_axes)
{
    return (struct sliding){
        .n_axes = n_axes, .kernel = {1, 1, 1}, .strides = {1, 1, 1}, .dilations = {1, 1, 1}};
}

struct window sliding_window(const struct sliding *sliding)
{
    int64_t h = sliding->n_axes - 2, w = h + 1;
    return (struct window){
        .strides = {sliding->strides[h], sliding->strides[w]},
        .dilations = {sliding->dilations[h], sliding->dilations[w]},
        .padding = sliding->padding,
        .pads_before = {sliding->before[h], sliding->before[w]},
        .pads_after = {sliding->after[h], sliding->after[w]},
    };
}

/* Gives axes [begin, end) these sizes instead. */
static struct value *regroup(struct graph *graph, struct value *x, int begin, int end,
                             struct value *sizes)
{
    struct value *outer = sizes_between(graph, x, 0, begin);
    struct value *inner = sizes_between(graph, x, end, MAX_RANK);
    return reshape_to(graph, x, sizes_join(graph, outer, sizes, inner));
}

struct value *emit_merge_axes(struct graph *graph, struct value *x, int axis)
{
    struct value *outer = sizes_between(graph, x, axis, axis + 1);
    struct value *inner = sizes_between(graph, x, axis + 1, axis + 2);
    return regroup(graph, x, axis, axis + 2, emit_binary(graph, BINARY_MUL, outer, inner));
}

struct value *emit_split_axis(struct graph *graph, struct value *x, int axis, struct value *size,
                              bool is_outer)
{
    struct value *rest =
        emit_binary(graph, BINARY_DIV, sizes_between(graph, x, axis, axis + 1), size);
    struct value *both = sizes_join(graph, is_outer ? size : rest, is_outer ? rest : size);
    return regroup(graph, x, axis, axis + 1, both);
}

/* Undoes emit_merge_axes(like, axis). */
static struct value *split_like(struct graph *graph, struct value *x, int axis, struct value *like)
{
    return regroup(graph, x, axis, axis + 1, sizes_between(graph, like, axis, axis + 2));
}

/* In three dimensions, the planes under the kernel become channels of a flat convolution. */
struct value *emit_sliding_conv(struct graph *graph, const struct sliding *sliding, int64_t groups,
                                struct value *x, struct value *filter, struct value *bias)
{
    struct conv_attrs attrs = {.window = sliding_window(sliding), .groups = groups};
    if (sliding->n_axes == 2)
        return graph_emit(graph, &op_conv, &attrs, x, filter, bias);
    if (!filter || filter->type.rank != 5 || !dim_is_const(filter->type.dims[1])) {
        graph_fail(graph, ERROR_UNSUPPORTED, "a 3-D filter whose depth is not fixed");
        return NULL;
    }
    struct unfold_attrs unfold = {filter->type.dims[1].size, sliding_axis(sliding, 0), groups};
    struct value *stacks = graph_emit(graph, &op_unfold, &unfold, x);
    filter = emit_merge_axes(graph, emit_transpose(graph, filter, INTS(0, 2, 3, 1, 4)), 3);
    struct value *planes = emit_merge_axes(graph, stacks, 0);
    return split_like(graph, graph_emit(graph, &op_conv, &attrs, planes, filter, bias), 0, stacks);
}

/* Every kind is separable, so three dimensions are pooled as two and then one. */
struct value *emit_sliding_pool(struct graph *graph, const struct sliding *sliding,
                                struct pool_attrs attrs, struct value *x)
{
    attrs.kernel[0] = sliding->kernel[sliding->n_axes - 2];
    attrs.kernel[1] = sliding->kernel[sliding->n_axes - 1];
    attrs.window = sliding_window(sliding);
    if (sliding->n_axes == 2)
        return graph_emit(graph, &op_pool, &attrs, x);
    struct value *planes = graph_emit(graph, &op_pool, &attrs, emit_merge_axes(graph, x, 0));
    planes = split_like(graph, planes, 0, x);
    attrs.kernel[0] = sliding->kernel[0];
    attrs.kernel[1] = 1;
    attrs.window = sliding_axis(sliding, 0);
    struct value *y = graph_emit(graph, &op_pool, &attrs, emit_merge_axes(graph, planes, 2));
    return split_like(graph, y, 2, planes);
}

struct value *emit_space_to_depth(struct graph *graph, struct value *x, int64_t block,
                                  bool channels_outermost)
{
    if (block < 1)
        graph_fail(graph, ERROR_INVALID, "the block size is %" PRId64 ", not 1 or more", block);
    struct value *side = emit_ints(graph, INTS(block));
    x = emit_split_axis(graph, emit_split_axis(graph, x, 2, side, false), 1, side, false);
    x = emit_transpose(graph, x,
                       channels_outermost ? INTS(0, 1, 3, 5, 2, 4) : INTS(0, 1, 3, 2, 4, 5));
    return emit_merge_axes(graph, emit_merge_axes(graph, x, 4), 3);
}

static int64_t floor_div(int64_t n, int64_t divisor)
{
    return n / divisor - (n % divisor < 0);
}

/* Output q * stride + r is the sum over t of x[q - t] * w[t * stride + r]. */
static void plan_axis(struct phases *phases, int axis)
{
    const struct sliding *transposed = &phases->transposed;
    struct sliding *plain = &phases->plain;
    int64_t stride = transposed->strides[axis], dilation = transposed->dilations[axis];
    int64_t span = (transposed->kernel[axis] - 1) * dilation + 1, reach = (span - 1) / stride;
    plain->dilations[axis] = stride == 1 ? dilation : 1;
    plain->kernel[axis] = reach / plain->dilations[axis] + 1;

    /* The wanted outputs run from `first` to `beyond` past the input's size times the stride. */
    int64_t first = transposed->before[axis], beyond = span - stride - transposed->after[axis];
    plain->before[axis] = MAX(reach - floor_div(first, stride), 0);
    plain->after[axis] = MAX(-floor_div(-beyond, stride), 0);
    phases->spread.block[axis] = stride;
    phases->spread.crop_before[axis] = first - (reach - plain->before[axis]) * stride;
    phases->spread.crop_after[axis] = plain->after[axis] * stride - beyond;
}

static bool is_within(int64_t term, int64_t least)
{
    return term >= least && term <= 1 << 30;
}

bool phases_plan(struct graph *graph, const struct sliding *transposed, int64_t groups,
                 struct phases *phases)
{
    enum { MOST_TAPS = 1 << 17 };
    *phases = (struct phases){
        *transposed, sliding_plain(transposed->n_axes), {.block = {1, 1, 1}, .groups = groups}, 1};
    int64_t taps = 1;
    for (int axis = 0; axis < transposed->n_axes && !graph_failed(graph); axis++) {
        if (!is_within(transposed->kernel[axis], 1) || !is_within(transposed->strides[axis], 1) ||
            !is_within(transposed->dilations[axis], 1) ||
            !is_within(transposed->before[axis], -(1 << 30)) ||
            !is_within(transposed->after[axis], -(1 << 30))) {
            graph_fail(graph, ERROR_INVALID,
                       "node %.200s: a kernel size, stride, dilation or pad is out of range",
                       graph->node_name);
            break;
        }
        plan_axis(phases, axis);
        phases->count *= transposed->strides[axis];
        if (!checked_mul(taps, phases->plain.kernel[axis] * transposed->strides[axis], &taps) ||
            taps > MOST_TAPS)
            graph_fail(graph, ERROR_UNSUPPORTED, "a transposed kernel that spans over %d pixels",
                       MOST_TAPS);
    }
    return !graph_failed(graph);
}

/* The transposed kernel's tap that a tap of a phase is, or else the last one's successor. */
static int32_t source_tap(const struct phases *phases, int64_t phase, int64_t tap)
{
    const struct sliding *transposed = &phases->transposed, *plain = &phases->plain;
    int64_t index = 0, step = 1;
    bool exists = true;
    for (int64_t axis = transposed->n_axes - 1; axis >= 0; axis--) {
        int64_t stride = transposed->strides[axis], dilation = transposed->dilations[axis];
        int64_t back = (plain->kernel[axis] - 1 - tap % plain->kernel[axis]);
        int64_t place = back * plain->dilations[axis] * stride + phase % stride;
        exists &= place % dilation == 0 && place / dilation < transposed->kernel[axis];
        index += place / dilation * step;
        step *= transposed->kernel[axis];
        phase /= stride;
        tap /= plain->kernel[axis];
    }
    return (int32_t)(exists ? index : step);
}

struct value *emit_phase_filter(struct graph *graph, const struct phases *phases,
                                struct value *filter, struct value *zero)
{
    if (!filter)
        return NULL;
    struct shape shape = type_shape(&filter->type);
    int64_t groups = phases->spread.groups, filters = shape.dims[0];
    int64_t depth = shape.dims[shape.rank - 1];
    int64_t given = (int64_t)shape_span(&shape, 1, shape.rank - 1);
    int64_t taps = 1;
    for (int axis = 0; axis < phases->plain.n_axes; axis++) {
        shape.dims[1 + axis] = phases->plain.kernel[axis];
        taps *= phases->plain.kernel[axis];
    }
    shape.dims[0] = -1;

    struct value *sources =
        graph_constant(graph, DTYPE_I32, &(struct shape){2, {phases->count, taps}}, NULL);
    for (int64_t i = 0; sources && i < phases->count * taps; i++)
        ((int32_t *)value_data(sources))[i] = source_tap(phases, i / taps, i % taps);

    filter = emit_reshape(graph, filter, INTS(groups, filters / groups, given, depth));
    struct value *pads = emit_ints(graph, INTS(0, 0, 0, 0, 0, 0, 1, 0));
    filter = graph_emit(graph, &op_pad, NULL, filter, pads, zero);
    filter = graph_emit(graph, &op_gather, &(struct axis_attrs){2}, filter, sources);
    filter = emit_transpose(graph, filter, INTS(0, 2, 1, 3, 4));
    return emit_reshape(graph, filter, (struct ints){(size_t)shape.rank, shape.dims});
}

struct value *emit_phase_vector(struct graph *graph, const struct phases *phases,
                                struct value *vector)
{
    if (!vector)
        return NULL;
    vector = emit_reshape(graph, vector, INTS(phases->spread.groups, 1, -1));
    struct value *repeats = emit_ints(graph, INTS(phases->count, 1));
    return emit_reshape(graph, graph_emit(graph, &op_expand, NULL, vector, repeats), INTS(-1));
}

struct value *emit_phase_spread(struct graph *graph, const struct phases *phases, struct value *y)
{
    bool moves = phases->count > 1;
    for (int axis = 0; axis < MAX_SPATIAL_AXES; axis++)
        moves |= phases->spread.crop_before[axis] || phases->spread.crop_after[axis];
    return moves ? graph_emit(graph, &op_depth_to_space, &phases->spread, y) : y;
}
