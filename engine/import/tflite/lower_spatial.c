/* Resizing, transposed and 3-D convolution, and the operators that move blocks of pixels. */
#include <inttypes.h>
#include <string.h>

#include "engine/import/spatial.h"
#include "engine/import/tflite/hybrid.h"

/* Stored integers are resized as they are, whatever the scales. */
static void lower_resize(struct operation *op)
{
    struct graph *graph = op->graph;
    bool is_linear = op->row->variant == RESIZE_LINEAR;
    size_t first_flag = is_linear ? 2 : 0; /* two retired fields come before them */
    bool aligns = flat_u8(op->options, first_flag), centres = flat_u8(op->options, first_flag + 1);
    struct resize_attrs attrs = {
        .mode = op->row->variant,
        .coordinates = aligns      ? RESIZE_ALIGN_CORNERS
                       : !centres  ? RESIZE_ASYMMETRIC
                       : is_linear ? RESIZE_HALF_PIXEL
                                   : RESIZE_TF_HALF_PIXEL,
        .nearest = aligns ? NEAREST_HALF_UP : NEAREST_FLOOR,
        .like_tflite = true,
    };
    if (aligns && centres)
        operation_refuse(op, ERROR_INVALID, "it has both align_corners and half_pixel_centers");
    if (!operation_has_rank(op, 0, 4))
        return;

    struct value *x = operation_input(op, 0), *sizes = operation_list(op, 1);
    bool as_floats = is_linear && x->type.dtype == DTYPE_U8;
    x = as_floats ? emit_cast(graph, x, DTYPE_F32) : x;
    struct value *axes = emit_ints(graph, INTS(1, 2));
    struct value *y = graph_emit(graph, &op_resize, &attrs, x, NULL, sizes, NULL, axes);
    if (as_floats) {
        y = emit_binary(graph, BINARY_ADD, y, graph_scalar_f32(graph, 0.5F));
        y = emit_cast(graph, y, DTYPE_U8);
    }
    operation_output_moved(op, 0, y, op->inputs[0]);
}

enum { CONV_3D_ACTIVATION = 4 };

static struct sliding read_3d_sliding(struct operation *op)
{
    enum { PADDING, STRIDE_D, STRIDE_W, STRIDE_H, DILATION_D = 5, DILATION_W, DILATION_H };
    struct flat_table options = op->options;
    return (struct sliding){
        .n_axes = 3,
        .strides = {flat_i32(options, STRIDE_D, 0), flat_i32(options, STRIDE_H, 0),
                    flat_i32(options, STRIDE_W, 0)},
        .dilations = {flat_i32(options, DILATION_D, 1), flat_i32(options, DILATION_H, 1),
                      flat_i32(options, DILATION_W, 1)},
        .padding = operation_padding(op, flat_u8(options, PADDING)),
    };
}

static void lower_conv_3d(struct operation *op)
{
    struct sliding sliding = read_3d_sliding(op);
    struct value *filter = emit_transpose(op->graph, operation_input(op, 1), INTS(4, 0, 1, 2, 3));
    struct value *y = emit_sliding_conv(op->graph, &sliding, 1, operation_input(op, 0), filter,
                                        operation_list(op, 2));
    operation_real_output(op, y, flat_u8(op->options, CONV_3D_ACTIVATION));
}

/* Pads are those of the plain convolution that would take the output back to the input. */
static void fit_pads(struct operation *op, struct sliding *s, int axis, struct dim in,
                     struct dim out)
{
    int64_t stride = s->strides[axis], excess = 0;
    if (stride < 1 || s->dilations[axis] < 1 || s->kernel[axis] > INT32_MAX) {
        operation_refuse(op, ERROR_INVALID, "a kernel size, stride or dilation is out of range");
        return;
    }
    int64_t span = (s->kernel[axis] - 1) * s->dilations[axis] + 1;
    if (dim_is_const(in) && dim_is_const(out) && in.size <= INT32_MAX && out.size >= 0 &&
        out.size <= INT32_MAX)
        excess = out.size - in.size * stride;
    else if (!dim_same(dim_mul(in, dim_const(stride)), out))
        operation_refuse(op, ERROR_UNSUPPORTED, "an output size that varies freely");
    /* The last output's place in a stride. */
    int64_t last = (excess % stride + stride - 1) % stride;
    s->before[axis] = s->padding == PADDING_EXPLICIT ? 0 : MAX(span - 1 - last, 0) / 2;
    s->after[axis] = span - stride - excess - s->before[axis];
}

struct transposed_layer {
    struct sliding sliding;
    struct tflite_tensor *x, *filter;
    struct value *weights, *bias, *sizes; /* the filter's elements as [O,K...,C]; the output's */
    unsigned activation;
};

/* The bias is added to the integer sums, so it is in their units whatever it declares. */
static struct value *quantized_phases(struct operation *op, const struct transposed_layer *layer,
                                      const struct phases *phases)
{
    struct graph *graph = op->graph;
    if (!affine_prepare_single(op, layer->x) || !affine_prepare(op, layer->filter) ||
        !affine_prepare_single(op, op->outputs[0]))
        return NULL;
    struct affine affine = layer->filter->affine;
    if (!operation_charge(op, affine.scales.count))
        return NULL;
    if (affine.scales.count > 1 && (affine.axis || layer->filter->dtype == DTYPE_U8))
        operation_refuse(op, ERROR_INVALID, "the filter's scales are not one per output channel");
    if (layer->filter->dtype == DTYPE_I8 && !affine_is_symmetric(&affine))
        operation_refuse(op, ERROR_INVALID, "an int8 filter's zero point must be 0");

    struct value *zero = affine.scales.count > 1 ? NULL : affine.zero_point;
    if (!zero) {
        affine.scale = emit_phase_vector(graph, phases, affine.scale);
        affine.zero_point = NULL;
    }
    struct value *filter = emit_phase_filter(graph, phases, layer->weights, zero);
    struct value *bias = emit_phase_vector(graph, phases, layer->bias);
    struct affine sums = {.scale =
                              emit_binary(graph, BINARY_MUL, layer->x->affine.scale, affine.scale)};
    bias = bias ? emit_dequantize(graph, bias, &sums) : NULL;
    filter = emit_dequantize(graph, filter, &affine);
    struct value *x = emit_dequantize(graph, layer->x->value, &layer->x->affine);
    return emit_sliding_conv(graph, &phases->plain, 1, x, filter, bias);
}

static struct value *float_phases(struct operation *op, const struct transposed_layer *layer,
                                  const struct phases *phases)
{
    struct graph *graph = op->graph;
    struct value *x = layer->x->value, *weights = layer->weights;
    if (is_hybrid(layer->x, layer->filter)) {
        struct value *images = graph_emit(graph, &op_flatten, &(struct axis_attrs){1}, x);
        images = hybrid_round_rows(graph, images, true);
        x = reshape_to(graph, images, sizes_between(graph, x, 0, MAX_RANK));
        weights = hybrid_real_weights(op, layer->filter, weights);
    }
    struct value *filter = emit_phase_filter(graph, phases, weights, NULL);
    struct value *bias = emit_phase_vector(graph, phases, layer->bias);
    return emit_sliding_conv(graph, &phases->plain, 1, x, filter, bias);
}

static void emit_transposed_layer(struct operation *op, struct transposed_layer *layer)
{
    struct graph *graph = op->graph;
    struct sliding *sliding = &layer->sliding;
    enum dtype dtype = layer->x->dtype;
    if (graph_failed(graph))
        return;
    const struct type *x = &layer->x->value->type, *weights = &layer->weights->type;
    bool may_be_bytes = sliding->n_axes == 2;
    bool are_alike = layer->filter->dtype == dtype &&
                     (dtype == DTYPE_F32 || (may_be_bytes && dtype_is_byte_integer(dtype)));
    if (!are_alike && !(may_be_bytes && is_hybrid(layer->x, layer->filter)))
        operation_refuse(op, ERROR_UNSUPPORTED, "%s input and %s weights", dtype_name(dtype),
                         dtype_name(layer->filter->dtype));
    int rank = (int)sliding->n_axes + 2;
    if (x->rank != rank || weights->rank != rank || !type_is_static(weights) ||
        layer->sizes->type.rank != 1 || !dim_is(layer->sizes->type.dims[0], rank))
        operation_refuse(op, ERROR_INVALID, "the input, filter or output does not have rank %d",
                         rank);
    for (int axis = 0; axis < sliding->n_axes && !graph_failed(graph); axis++) {
        sliding->kernel[axis] = weights->dims[1 + axis].size;
        fit_pads(op, sliding, axis, x->dims[1 + axis],
                 type_element(&layer->sizes->type, 1 + (size_t)axis));
    }

    struct phases phases;
    if (!phases_plan(graph, sliding, 1, &phases))
        return;
    struct value *y = (dtype == DTYPE_F32 ? float_phases : quantized_phases)(op, layer, &phases);
    /* The pixels move last, so that the activation and rounding stay with the convolution. */
    operation_real_output(op, y, layer->activation);
    operation_output(op, 0, emit_phase_spread(graph, &phases, MOVE(op->outputs[0]->value)));
}

static void lower_transpose_conv(struct operation *op)
{
    enum { SIZES, FILTER, X, BIAS };
    enum { PADDING, STRIDE_W, STRIDE_H, ACTIVATION };
    struct transposed_layer layer = {
        .sliding = sliding_plain(2),
        .x = op->inputs[X],
        .filter = op->inputs[FILTER],
        .weights = operation_input(op, FILTER),
        .bias = operation_list(op, BIAS),
        .sizes = operation_list(op, SIZES),
    };
    if (op->row->options == OPTIONS_CONV_3D) {
        layer.sliding = read_3d_sliding(op);
        layer.weights = emit_transpose(op->graph, layer.weights, INTS(3, 0, 1, 2, 4));
        layer.activation = flat_u8(op->options, CONV_3D_ACTIVATION);
    } else {
        layer.sliding.strides[0] = flat_i32(op->options, STRIDE_H, 0);
        layer.sliding.strides[1] = flat_i32(op->options, STRIDE_W, 0);
        layer.sliding.padding = operation_padding(op, flat_u8(op->options, PADDING));
        layer.activation = flat_u8(op->options, ACTIVATION);
    }
    emit_transposed_layer(op, &layer);
}

/* MediaPipe's own. Its options are a C struct, and the output's declared shape is its size. */
static void lower_transpose_conv_bias(struct operation *op)
{
    struct {
        int32_t padding, stride_w, stride_h;
    } options;
    struct flat_vector bytes = flat_vector(op->table, OPERATOR_CUSTOM_OPTIONS, 1);
    if (bytes.count < sizeof options) {
        operation_refuse(op, ERROR_INVALID, "its custom options are too short");
        return;
    }
    memcpy(&options, bytes.bytes, sizeof options);
    struct flat_vector shape = flat_i32s(op->outputs[0]->table, TENSOR_SHAPE);
    struct transposed_layer layer = {
        .sliding = {.n_axes = 2,
                    .strides = {options.stride_h, options.stride_w},
                    .dilations = {1, 1},
                    .padding = operation_padding(op, (int64_t)options.padding - 1)},
        .x = op->inputs[0],
        .filter = op->inputs[1],
        .weights = operation_input(op, 1),
        .bias = operation_list(op, 2),
        .sizes = operation_options_list(op, shape),
    };
    emit_transposed_layer(op, &layer);
}

static void lower_blocks(struct operation *op)
{
    enum { BLOCK_SIZE };
    int64_t block = flat_i32(op->options, BLOCK_SIZE, 0);
    struct depth_to_space_attrs attrs = {.block = {block, block, 1}, .groups = 1};
    struct value *x = operation_input(op, 0);
    if (!operation_has_rank(op, 0, 4))
        return;
    struct value *y = op->row->options == OPTIONS_SPACE_TO_DEPTH
                          ? emit_space_to_depth(op->graph, x, block, false)
                          : graph_emit(op->graph, &op_depth_to_space, &attrs, x);
    operation_output_moved(op, 0, y, op->inputs[0]);
}

/* How many spatial axes the block has; or 0, after refusing. */
static int count_block_axes(struct operation *op)
{
    int64_t count = operation_list_length(op, 1);
    if (count != 1 && count != 2)
        operation_refuse(op, ERROR_UNSUPPORTED, "a block of %" PRId64 " axes", count);
    else if (operation_list_length(op, 2) != 2 * count)
        operation_refuse(op, ERROR_INVALID, "input 2 does not have two numbers for each axis");
    return operation_has_rank(op, 0, (int)count + 2) ? (int)count : 0;
}

static struct value *block_side(struct operation *op, int index)
{
    struct value *sides = emit_cast(op->graph, operation_list(op, 1), DTYPE_I64);
    return graph_emit(op->graph, &op_gather, NULL, sides, emit_ints(op->graph, INTS(index)));
}

/* Pads the spatial axes by input 2 times `sign`. */
static struct value *pad_by_pairs(struct operation *op, struct value *x, int n_axes, int64_t sign,
                                  struct value *fill)
{
    struct graph *graph = op->graph;
    struct value *pairs = emit_cast(graph, operation_list(op, 2), DTYPE_I64);
    struct value *order = emit_ints(graph, n_axes == 2 ? INTS(0, 2, 1, 3) : INTS(0, 1));
    struct value *pads = graph_emit(graph, &op_gather, NULL, pairs, order);
    pads = emit_binary(graph, BINARY_MUL, pads, emit_ints(graph, INTS(sign)));
    struct value *axes = emit_ints(graph, n_axes == 2 ? INTS(1, 2) : INTS(1));
    return graph_emit(graph, &op_pad, NULL, x, pads, fill, axes);
}

static void lower_space_to_batch(struct operation *op)
{
    struct graph *graph = op->graph;
    struct value *fill = operation_output_zero_point(op);
    int n_axes = count_block_axes(op);
    struct value *x = pad_by_pairs(op, operation_input(op, 0), n_axes, 1, fill);
    for (int i = n_axes - 1; i >= 0; i--)
        x = emit_split_axis(graph, x, 1 + i, block_side(op, i), false);
    x = emit_transpose(graph, x, n_axes == 2 ? INTS(2, 4, 0, 1, 3, 5) : INTS(2, 0, 1, 3));
    for (int i = 0; i < n_axes; i++)
        x = emit_merge_axes(graph, x, 0);
    operation_output_moved(op, 0, x, op->inputs[0]);
}

static void lower_batch_to_space(struct operation *op)
{
    struct graph *graph = op->graph;
    int n_axes = count_block_axes(op);
    struct value *x = operation_input(op, 0);
    for (int i = 0; i < n_axes; i++)
        x = emit_split_axis(graph, x, i, block_side(op, i), true);
    x = emit_transpose(graph, x, n_axes == 2 ? INTS(2, 3, 0, 4, 1, 5) : INTS(1, 2, 0, 3));
    for (int i = 0; i < n_axes; i++)
        x = emit_merge_axes(graph, x, 1 + i);
    operation_output_moved(op, 0, pad_by_pairs(op, x, n_axes, -1, NULL), op->inputs[0]);
}

static void lower_response_normalization(struct operation *op)
{
    enum { RADIUS, BIAS, ALPHA, BETA };
    struct graph *graph = op->graph;
    struct sliding across = sliding_plain(2);
    across.kernel[1] = 2 * (int64_t)flat_i32(op->options, RADIUS, 0) + 1;
    across.padding = PADDING_SAME_UPPER;
    /* The channels take the width's place, for the window to slide along them. */
    struct value *squares = emit_square(graph, operation_real_input(op, 0));
    struct value *sums = emit_transpose(graph, squares, INTS(0, 1, 3, 2));
    sums = emit_sliding_pool(graph, &across, (struct pool_attrs){.kind = POOL_SUM}, sums);
    sums = emit_transpose(graph, sums, INTS(0, 1, 3, 2));

    struct value *alpha = graph_scalar_f32(graph, flat_f32(op->options, ALPHA));
    struct value *bias = graph_scalar_f32(graph, flat_f32(op->options, BIAS));
    struct value *power = graph_scalar_f32(graph, -flat_f32(op->options, BETA));
    sums = emit_binary(graph, BINARY_ADD, emit_binary(graph, BINARY_MUL, sums, alpha), bias);
    struct value *factors = emit_binary(graph, BINARY_POW, sums, power);
    operation_real_output(op, emit_binary(graph, BINARY_MUL, operation_real_input(op, 0), factors),
                          FUSED_NONE);
}

const struct lowering spatial_lowerings[] = {
    {"BATCH_TO_SPACE_ND", lower_batch_to_space, 3, 3, .options = OPTIONS_NONE},
    {"CONV_3D", lower_conv_3d, 2, 3, .options = OPTIONS_CONV_3D},
    {"CONV_3D_TRANSPOSE", lower_transpose_conv, 3, 4, .options = OPTIONS_CONV_3D},
    {"DEPTH_TO_SPACE", lower_blocks, 1, 1, .options = OPTIONS_DEPTH_TO_SPACE},
    {"LOCAL_RESPONSE_NORMALIZATION", lower_response_normalization, 1, 1, .options = OPTIONS_LRN},
    {"RESIZE_BILINEAR", lower_resize, 2, 2, .options = OPTIONS_RESIZE_BILINEAR,
     .variant = RESIZE_LINEAR},
    {"RESIZE_NEAREST_NEIGHBOR", lower_resize, 2, 2, .options = OPTIONS_RESIZE_NEAREST,
     .variant = RESIZE_NEAREST},
    {"SPACE_TO_BATCH_ND", lower_space_to_batch, 3, 3, .options = OPTIONS_NONE},
    {"SPACE_TO_DEPTH", lower_blocks, 1, 1, .options = OPTIONS_SPACE_TO_DEPTH},
    {"TRANSPOSE_CONV", lower_transpose_conv, 3, 4, .options = OPTIONS_TRANSPOSE_CONV},
    {"custom operator Convolution2DTransposeBias", lower_transpose_conv_bias, 3, 3,
     .options = OPTIONS_NONE},
    {0},
};
