/* Convolution and matrix products, and the operators of our own domain. */
#include <inttypes.h>

#include "engine/import/onnx/geometry.h"
#include "engine/import/onnx/operators.h"

enum { OF_FLOATS, OF_INTEGERS };
enum { TO_SPACE, TO_DEPTH };

static int64_t read_groups(struct onnx_node *node)
{
    int64_t groups = onnx_int(node, "group", 1);
    if (groups < 1)
        onnx_invalid(node, "%" PRId64 " groups cannot share the channels", groups);
    return MAX(groups, 1);
}

static struct value *lower_conv(struct onnx_node *node)
{
    struct geometry geometry = onnx_read_geometry(node);
    int64_t groups = read_groups(node);
    struct value *x = onnx_to_channels_last(node, node->inputs[0], geometry.n_axes);
    struct value *filter = onnx_to_channels_last(node, node->inputs[1], geometry.n_axes), *y;
    onnx_match_kernel(node, &geometry, filter);
    if (node->variant == OF_INTEGERS) {
        struct conv_attrs attrs = {.window = sliding_window(&geometry.sliding), .groups = groups};
        if (geometry.n_axes == 3)
            onnx_refuse(node, "3 spatial axes");
        y = emit_conv_integer(node->graph, &attrs, x, filter, node->inputs[3], node->inputs[2]);
    } else {
        y = emit_sliding_conv(node->graph, &geometry.sliding, groups, x, filter, node->inputs[2]);
    }
    return onnx_to_channels_first(node, y, geometry.n_axes);
}

/* Turns output_padding, output_shape and auto_pad into plain pads. `x` is channels-last. */
static void resolve_transposed_pads(struct onnx_node *node, struct geometry *geometry,
                                    const struct value *x)
{
    struct sliding *s = &geometry->sliding;
    int64_t extra[MAX_SPATIAL_AXES] = {0}, wanted[MAX_SPATIAL_AXES] = {1};
    onnx_read_per_axis(node, "output_padding", geometry->n_axes, extra);
    /* Some exporters put the batch and channels before the spatial sizes. */
    struct ints shape = onnx_ints(node, "output_shape");
    if (shape.count != (size_t)geometry->n_axes + 2)
        onnx_read_per_axis(node, "output_shape", geometry->n_axes, wanted);
    for (int i = 0; shape.count == (size_t)geometry->n_axes + 2 && i < geometry->n_axes; i++)
        wanted[(geometry->n_axes == 1) + i] = shape.at[2 + i];

    for (int axis = 0; axis < s->n_axes && !graph_failed(node->graph); axis++) {
        struct dim in = x->type.dims[1 + axis];
        uint64_t all = (uint64_t)(s->kernel[axis] | s->strides[axis] | s->dilations[axis] |
                                  s->before[axis] | s->after[axis] | extra[axis] | wanted[axis]);
        if (all >> 30) {
            onnx_invalid(node, "a size, stride, dilation or pad is out of range");
            return;
        }
        if (shape.count && (!dim_is_const(in) || in.size >> 30)) {
            graph_fail(node->graph, ERROR_UNSUPPORTED, "output_shape on an image that varies");
            return;
        }
        if (shape.count || s->padding != PADDING_EXPLICIT) {
            int64_t span = (s->kernel[axis] - 1) * s->dilations[axis] + 1;
            int64_t total = span + extra[axis] - s->strides[axis];
            total += shape.count ? in.size * s->strides[axis] - wanted[axis] : 0;
            s->before[axis] = MAX(total + (s->padding != PADDING_SAME_UPPER), 0) / 2;
            s->after[axis] = total - s->before[axis];
        }
        s->after[axis] -= extra[axis];
    }
}

/* From [C,O/G,K...] to Conv's [O,C/G,K...]. */
static struct value *swap_filter_channels(struct onnx_node *node, struct value *filter,
                                          int64_t groups)
{
    if (!filter || !type_is_static(&filter->type) || filter->type.rank < 3)
        return onnx_refuse_inputs(node, "a filter whose shape is not fixed");
    struct shape shape = type_shape(&filter->type);
    int64_t depth = shape.dims[0] / groups, filters = shape.dims[1];
    if (!depth || shape.dims[0] % groups)
        return onnx_invalid(node, "the filter, %s, does not divide into %" PRId64 " groups",
                            type_text(&filter->type).text, groups);
    filter = emit_reshape(node->graph, filter, INTS(groups, depth, filters, -1));
    filter = emit_transpose(node->graph, filter, INTS(0, 2, 1, 3));
    shape.dims[0] = groups * filters;
    shape.dims[1] = depth;
    return emit_reshape(node->graph, filter, (struct ints){(size_t)shape.rank, shape.dims});
}

static struct value *lower_conv_transpose(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct geometry geometry = onnx_read_geometry(node);
    int64_t groups = read_groups(node);
    struct value *x = onnx_to_channels_last(node, node->inputs[0], geometry.n_axes);
    struct value *filter = swap_filter_channels(node, node->inputs[1], groups);
    filter = onnx_to_channels_last(node, filter, geometry.n_axes);
    onnx_match_kernel(node, &geometry, filter);
    resolve_transposed_pads(node, &geometry, x);

    struct phases phases;
    if (!phases_plan(graph, &geometry.sliding, groups, &phases))
        return NULL;
    filter = emit_phase_filter(graph, &phases, filter, NULL);
    struct value *bias = emit_phase_vector(graph, &phases, node->inputs[2]);
    struct value *y = emit_sliding_conv(graph, &phases.plain, groups, x, filter, bias);
    return onnx_to_channels_first(node, emit_phase_spread(graph, &phases, y), geometry.n_axes);
}

static struct value *lower_blocks(struct onnx_node *node)
{
    int64_t block = onnx_int(node, onnx_required(node, "blocksize"), 1);
    bool channels_outermost = onnx_choice(node, "mode", CHOICES("DCR", "CRD"));
    struct depth_to_space_attrs attrs = {.block = {block, block, 1}, .groups = !channels_outermost};
    struct value *x = onnx_to_channels_last(node, node->inputs[0], 2);
    struct value *y = node->variant == TO_DEPTH
                          ? emit_space_to_depth(node->graph, x, block, channels_outermost)
                          : graph_emit(node->graph, &op_depth_to_space, &attrs, x);
    return onnx_to_channels_first(node, y, 2);
}

static struct value *lower_matmul(struct onnx_node *node)
{
    return graph_emit(node->graph, &op_matmul, NULL, node->inputs[0], node->inputs[1]);
}

static struct value *gemm_matrix(struct onnx_node *node, struct value *x, const char *flag)
{
    bool is_transposed = onnx_flag(node, flag, false);
    if (x && x->type.rank != RANK_UNKNOWN && x->type.rank != 2)
        return onnx_invalid(node, "%s is not a matrix", type_text(&x->type).text);
    return is_transposed ? emit_transpose(node->graph, x, INTS(1, 0)) : x;
}

static struct value *lower_gemm(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    float alpha = onnx_float(node, "alpha", 1), beta = onnx_float(node, "beta", 1);
    struct value *a = gemm_matrix(node, node->inputs[0], "transA");
    struct value *b = gemm_matrix(node, node->inputs[1], "transB");
    struct value *y = emit_scaled(graph, graph_emit(graph, &op_matmul, NULL, a, b), alpha);
    if (!node->inputs[2] || beta == 0)
        return y;
    return emit_binary(graph, BINARY_ADD, y, emit_scaled(graph, node->inputs[2], beta));
}

const struct onnx_operator onnx_layer_operators[] = {
    {"Conv", 2, 3, .lower = lower_conv},
    {"ConvInteger", 2, 4, .lower = lower_conv, .variant = OF_INTEGERS},
    {"ConvTranspose", 2, 3, .lower = lower_conv_transpose},
    {"DepthToSpace", 1, 1, .lower = lower_blocks},
    {"Gemm", 2, 3, .lower = lower_gemm, .only_floats = true},
    {"MatMul", 2, 2, .lower = lower_matmul},
    {"SpaceToDepth", 1, 1, .lower = lower_blocks, .variant = TO_DEPTH},
    {0},
};

static struct value *lower_downsample(struct onnx_node *node)
{
    struct downsample_attrs attrs = {
        .scale = onnx_int(node, "scale", 2),
        .channels_first = onnx_choice(node, "layout", CHOICES("NHWC", "NCHW")),
    };
    return graph_emit(node->graph, &op_downsample, &attrs, node->inputs[0]);
}

static struct value *lower_sequence_topk(struct onnx_node *node)
{
    struct sequence_topk_attrs attrs = {
        .channel_num = onnx_int(node, onnx_required(node, "channel_num"), 0),
        .topks = onnx_ints(node, onnx_required(node, "topks")),
    };
    struct node *made = graph_add_node(node->graph, &op_sequence_topk, &attrs, node->inputs,
                                       node->n_inputs, node->n_outputs);
    if (made && node->n_outputs > 1)
        node->outputs[1] = made->outputs[1];
    return made ? made->outputs[0] : NULL;
}

const struct onnx_operator onnx_inferd_operators[] = {
    {"Downsample", 1, 1, .lower = lower_downsample},
    {"SequenceTopkAvgPooling", 3, 3, .lower = lower_sequence_topk},
    {0},
};
