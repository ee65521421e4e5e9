/* The operators that read an image between its pixels. */
#include "engine/import/indexing.h"
#include "engine/import/onnx/geometry.h"
#include "engine/import/onnx/operators.h"

/* Exporters give an empty tensor for an input that is absent. */
static struct value *unless_empty(struct value *list)
{
    bool is_empty = list && list->type.rank == 1 && dim_is(list->type.dims[0], 0);
    return is_empty ? NULL : list;
}

/* An absent input stays absent. */
static struct value *as_f32(struct graph *graph, struct value *x)
{
    return x ? emit_as(graph, x, DTYPE_F32) : NULL;
}

/* Integers are interpolated as floats, and rounded. */
static struct value *emit_resize(struct onnx_node *node, const struct resize_attrs *attrs,
                                 struct value *scales, struct value *sizes, struct value *roi,
                                 struct value *axes)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    enum dtype dtype = dtype_of(x);
    bool picks = attrs->mode == RESIZE_NEAREST && attrs->coordinates != RESIZE_CROP;
    if (picks || !dtype_is_integer(dtype) || dtype_size(dtype) > 2)
        return graph_emit(graph, &op_resize, attrs, x, scales, sizes, roi, axes);
    x = emit_cast(graph, x, DTYPE_F32);
    struct value *y = graph_emit(graph, &op_resize, attrs, x, scales, sizes, roi, axes);
    return emit_cast(graph, emit_unary(graph, UNARY_ROUND, y), dtype);
}

/* Resize was the same in opset 10. */
static struct value *lower_upsample(struct onnx_node *node)
{
    struct resize_attrs attrs = {
        .mode = onnx_choice(node, "mode", CHOICES("nearest", "linear", "bilinear"))
                    ? RESIZE_LINEAR
                    : RESIZE_NEAREST,
        .coordinates = RESIZE_ASYMMETRIC,
        .nearest = NEAREST_BY_DIRECTION,
    };
    struct value *scales = onnx_operand(node, "scales", KIND_FLOATS, 1);
    return emit_resize(node, &attrs, as_f32(node->graph, scales), NULL, NULL, NULL);
}

/* Whether sizes for all axes only repeat the batch's. Leaving that out lets a model that was
 * exported for one image take several. */
static bool repeats_batch(const struct value *x, const struct value *sizes)
{
    return x && sizes && x->type.rank > 1 && sizes->type.rank == 1 &&
           dim_is(sizes->type.dims[0], x->type.rank) &&
           dim_same(type_element(&sizes->type, 0), x->type.dims[0]);
}

static struct value *lower_resize(struct onnx_node *node)
{
    if (node->opset < 11)
        return lower_upsample(node);
    struct graph *graph = node->graph;
    struct resize_attrs attrs = {
        .mode = onnx_choice(node, "mode", CHOICES("nearest", "linear", "cubic")),
        .coordinates = onnx_choice(node, "coordinate_transformation_mode",
                                   CHOICES("half_pixel", "half_pixel_symmetric",
                                           "pytorch_half_pixel", "align_corners", "asymmetric",
                                           "tf_half_pixel_for_nn", "tf_crop_and_resize")),
        .nearest = onnx_choice(node, "nearest_mode",
                               CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
        .aspect = onnx_choice(node, "keep_aspect_ratio_policy",
                              CHOICES("stretch", "not_larger", "not_smaller")),
        .antialias = onnx_flag(node, "antialias", false),
        .excludes_outside = onnx_flag(node, "exclude_outside", false),
        .cubic_a = onnx_float(node, "cubic_coeff_a", -0.75F),
        .outside = onnx_float(node, "extrapolation_value", 0),
    };
    attrs.needs_whole_sizes = attrs.coordinates == RESIZE_ALIGN_CORNERS && !node->is_from_pytorch;
    struct value *axes = unless_empty(onnx_value(node, "axes", KIND_INTS));
    struct value *x = node->inputs[0], *sizes = unless_empty(node->inputs[3]), *roi = NULL;
    if (attrs.coordinates == RESIZE_CROP) {
        roi = as_f32(graph, unless_empty(node->inputs[1]));
    } else if (!axes && attrs.aspect == RESIZE_STRETCH && repeats_batch(x, sizes)) {
        axes = onnx_axis_range(node, 1, x->type.rank);
        sizes = graph_emit(graph, &op_gather, NULL, sizes, axes);
    }
    return emit_resize(node, &attrs, as_f32(graph, unless_empty(node->inputs[2])), sizes, roi,
                       axes);
}

static struct value *lower_grid_sample(struct onnx_node *node)
{
    static const enum resize_mode modes[] = {RESIZE_LINEAR, RESIZE_LINEAR, RESIZE_NEAREST,
                                             RESIZE_CUBIC, RESIZE_CUBIC};
    int mode =
        onnx_choice(node, "mode", CHOICES("linear", "bilinear", "nearest", "cubic", "bicubic"));
    struct grid_sample_attrs attrs = {
        .mode = modes[mode],
        .outside = onnx_choice(node, "padding_mode", CHOICES("zeros", "border", "reflection")),
        .aligns_corners = onnx_flag(node, "align_corners", false),
    };
    int n_axes = node->opset < 20 ? 2 : onnx_rank(node, node->inputs[0]) - 2;
    if (n_axes != 2 && n_axes != 3)
        return onnx_refuse_inputs(node, "%d spatial axes", n_axes);
    struct value *x = onnx_to_channels_last(node, node->inputs[0], n_axes);
    struct value *y = graph_emit(node->graph, &op_grid_sample, &attrs, x, node->inputs[1]);
    return onnx_to_channels_first(node, y, n_axes);
}

/* The centres of that many pixels, from -1 to 1, as a vector. */
static struct value *pixel_centres(struct graph *graph, struct value *count, bool aligns_corners)
{
    struct value *steps = as_f32(graph, indexing_count_up(graph, count, 0));
    struct value *last = emit_with_number(graph, BINARY_SUB, as_f32(graph, count), 1);
    struct value *span = emit_with_number(graph, aligns_corners ? BINARY_MAX : BINARY_ADD, last, 1);
    steps = emit_binary(graph, BINARY_SUB, emit_with_number(graph, BINARY_MUL, steps, 2), last);
    return emit_binary(graph, BINARY_DIV, steps, span);
}

/* The grid is theta's last column, plus each other column times the centres along an axis. */
static struct value *lower_affine_grid(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    bool aligns_corners = onnx_flag(node, "align_corners", false);
    struct value *sizes = node->inputs[1];
    struct dim length = onnx_rank(node, sizes) == 1 ? sizes->type.dims[0] : dim_unknown();
    if (!dim_is(length, 4) && !dim_is(length, 5))
        return onnx_refuse_inputs(node, "a size that does not have 4 or 5 numbers");
    if (dtype_of(node->inputs[0]) == DTYPE_F64)
        return onnx_refuse_inputs(node, "input is f64, not f32");
    int n_axes = (int)length.size - 2;
    struct value *theta = reshape_keeping(graph, node->inputs[0], INTS(0, n_axes, n_axes + 1));
    theta = graph_emit(graph, &op_unsqueeze, NULL, theta, onnx_axis_range(node, 1, 1 + n_axes));
    struct value *grid = slice_at(graph, theta, -1, n_axes);
    for (int column = n_axes - 1; column >= 0; column--) {
        struct value *count = slice_at(graph, sizes, 0, n_axes + 1 - column);
        struct value *centres = pixel_centres(graph, count, aligns_corners);
        centres =
            graph_emit(graph, &op_unsqueeze, NULL, centres, onnx_axis_range(node, 1, 2 + column));
        struct value *term =
            emit_binary(graph, BINARY_MUL, centres, slice_at(graph, theta, -1, column));
        grid = emit_binary(graph, BINARY_ADD, grid, term);
    }
    return grid;
}

static struct value *lower_roi_align(struct onnx_node *node)
{
    struct roi_align_attrs attrs = {
        .bins = {onnx_int(node, "output_height", 1), onnx_int(node, "output_width", 1)},
        .samples = onnx_int(node, "sampling_ratio", 0),
        .scale = onnx_float(node, "spatial_scale", 1),
        .half_pixel = node->opset >= 16 && !onnx_choice(node, "coordinate_transformation_mode",
                                                        CHOICES("half_pixel", "output_half_pixel")),
        .takes_max = onnx_choice(node, "mode", CHOICES("avg", "max")),
    };
    struct value *x = onnx_to_channels_last(node, node->inputs[0], 2);
    x = graph_emit(node->graph, &op_roi_align, &attrs, x, node->inputs[1], node->inputs[2]);
    return onnx_to_channels_first(node, x, 2);
}

/* Each output pixel's taps are laid side by side, for a plain convolution to step over. */
static struct value *lower_deform_conv(struct onnx_node *node)
{
    enum { X, FILTER, OFFSETS, BIAS, MASK };
    struct graph *graph = node->graph;
    struct geometry geometry = onnx_read_geometry(node);
    const struct sliding *sliding = &geometry.sliding;
    struct conv_attrs conv = {{.strides = {1, 1}, .dilations = {1, 1}},
                              .groups = onnx_int(node, "group", 1)};
    int64_t offset_groups = onnx_int(node, "offset_group", 1);
    struct value *filter = node->inputs[FILTER];
    if (geometry.n_axes != 2 || sliding->padding != PADDING_EXPLICIT || !filter ||
        !type_is_static(&filter->type))
        return onnx_refuse_inputs(node, "other than a fixed 2-D filter with explicit pads");
    filter = onnx_to_channels_last(node, filter, 2);
    onnx_match_kernel(node, &geometry, filter);

    struct deform_attrs deform = {
        {sliding->kernel[0], sliding->kernel[1]}, sliding_window(sliding), offset_groups};
    struct value *x = onnx_to_channels_last(node, node->inputs[X], 2);
    struct value *offsets = onnx_to_channels_last(node, node->inputs[OFFSETS], 2);
    struct value *mask =
        node->inputs[MASK] ? onnx_to_channels_last(node, node->inputs[MASK], 2) : NULL;
    struct value *taps = graph_emit(graph, &op_deform, &deform, x, offsets, mask);
    if (!taps)
        return NULL;
    conv.window.strides[1] = sliding->kernel[0] * sliding->kernel[1];
    filter = emit_unsqueeze(graph, emit_merge_axes(graph, filter, 1), INTS(1));
    struct value *y = graph_emit(graph, &op_conv, &conv, taps, filter, node->inputs[BIAS]);
    return onnx_to_channels_first(node, y, 2);
}

const struct onnx_operator onnx_sampling_operators[] = {
    {"AffineGrid", 2, 2, .lower = lower_affine_grid},
    {"DeformConv", 3, 5, .lower = lower_deform_conv},
    {"GridSample", 2, 2, .lower = lower_grid_sample},
    {"Resize", 1, 4, .lower = lower_resize},
    {"RoiAlign", 3, 3, .lower = lower_roi_align},
    {"Upsample", 1, 2, .lower = lower_upsample},
    {0},
};
