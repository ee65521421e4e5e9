/* Convolutions, dense layers, matrix products and pooling. */
#include <math.h>
#include <string.h>

#include "engine/import/tflite/hybrid.h"
#include "engine/import/tflite/integer.h"

enum { INPUT_X, INPUT_FILTER, INPUT_BIAS };

/* Convolutions and pools all begin their options so. */
static struct window read_window(struct operation *op)
{
    enum { PADDING, STRIDE_W, STRIDE_H };
    return (struct window){
        .strides = {flat_i32(op->options, STRIDE_H, 0), flat_i32(op->options, STRIDE_W, 0)},
        .dilations = {1, 1},
        .padding = operation_padding(op, flat_u8(op->options, PADDING)),
    };
}

static bool check_product_types(struct operation *op)
{
    enum dtype x = op->inputs[INPUT_X]->dtype, filter = op->inputs[INPUT_FILTER]->dtype;
    bool pairs = filter == x || is_hybrid(op->inputs[INPUT_X], op->inputs[INPUT_FILTER]);
    if (x == DTYPE_I16)
        operation_refuse(op, ERROR_UNSUPPORTED, "int16 quantisation");
    else if (!pairs || op->outputs[0]->dtype != x)
        operation_refuse(op, ERROR_UNSUPPORTED, "%s input, %s weights and %s output", dtype_name(x),
                         dtype_name(filter), dtype_name(op->outputs[0]->dtype));
    return !graph_failed(op->graph);
}

static void check_filter_scales(struct operation *op, int channel_axis)
{
    const struct tflite_tensor *filter = op->inputs[INPUT_FILTER];
    const struct affine *affine = &filter->affine;
    const struct type *type = &filter->value->type;
    size_t count = affine->scales.count;
    if (count > 1 && filter->dtype == DTYPE_U8)
        operation_refuse(op, ERROR_INVALID, "a uint8 filter has one scale, not one per channel");
    if (count > 1 && (affine->axis != channel_axis ||
                      dim_conflict(type->dims[channel_axis], dim_const((int64_t)count))))
        operation_refuse(op, ERROR_INVALID,
                         "filter %s has %zu scales along axis %d, not one per output channel",
                         type_text(type).text, count, (int)affine->axis);

    /* TensorFlow Lite honours an int8 filter's zero point only in a dense layer with one scale. */
    bool may_have_zero_point = filter->dtype == DTYPE_U8 || (type->rank == 2 && count == 1);
    if (!may_have_zero_point && !affine_is_symmetric(affine))
        operation_refuse(op, ERROR_INVALID, "an int8 filter's zero point must be 0");
}

/* The bias is added to the integer sums, so it is in their units whatever it declares. */
static struct value *dequantize_bias(struct operation *op, struct value *bias)
{
    const struct affine *filter = &op->inputs[INPUT_FILTER]->affine;
    if (bias->type.dtype != DTYPE_I32)
        operation_refuse(op, ERROR_UNSUPPORTED, "a quantised layer with a bias of %s",
                         dtype_name(bias->type.dtype));
    struct shape shape = type_shape(&filter->scale->type);
    struct affine sums = {.scale = graph_constant(op->graph, DTYPE_F32, &shape, NULL)};
    if (!sums.scale)
        return NULL;
    float x_scale = flat_f32_at(op->inputs[INPUT_X]->affine.scales, 0);
    float *scales = value_data(sums.scale);
    for (size_t i = 0; i < filter->scales.count; i++)
        scales[i] = x_scale * flat_f32_at(filter->scales, i);
    return emit_dequantize(op->graph, bias, &sums);
}

/* A dense layer has an option for it. Convolutions go by the kind of their filter. */
static bool has_asymmetric_input(const struct operation *op, const struct value *filter)
{
    enum { ASYMMETRIC = 3 };
    if (op->row->options != OPTIONS_CONV)
        return op->row->options == OPTIONS_DEPTHWISE || flat_u8(op->options, ASYMMETRIC);
    struct flat_vector scales = op->inputs[INPUT_FILTER]->affine.scales;
    for (size_t i = 1; i < scales.count; i++)
        if (flat_f32_at(scales, i) != flat_f32_at(scales, 0))
            return true;
    const struct type *x = &op->inputs[INPUT_X]->value->type;
    return x->rank == 4 && dim_conflict(x->dims[3], filter->type.dims[3]); /* it has groups */
}

/* `x` and `filter` hold stored elements, in Conv's layout. In the file's layout, the filter's
 * output channels lie along `channel_axis`. */
static void emit_layer(struct operation *op, const struct conv_attrs *attrs, struct value *x,
                       struct value *filter, int channel_axis, unsigned activation)
{
    struct value *bias = operation_list(op, INPUT_BIAS);
    if (!check_product_types(op))
        return;
    if (is_hybrid(op->inputs[INPUT_X], op->inputs[INPUT_FILTER])) {
        if (!affine_prepare(op, op->inputs[INPUT_FILTER]))
            return;
        check_filter_scales(op, channel_axis);
        struct hybrid_layer layer = {
            .conv = *attrs,
            .weights = op->inputs[INPUT_FILTER],
            .x = x,
            .filter = filter,
            .bias = bias,
            .asymmetric = has_asymmetric_input(op, filter),
            .activation = activation_bounds(op, activation),
        };
        operation_output(op, 0, hybrid_emit_layer(op, &layer));
        return;
    }
    if (dtype_is_byte_integer(op->inputs[INPUT_X]->dtype)) {
        if (!affine_prepare_single(op, op->inputs[INPUT_X]) ||
            !affine_prepare(op, op->inputs[INPUT_FILTER]) ||
            !affine_prepare_single(op, op->outputs[0]))
            return;
        struct affine by_row = op->inputs[INPUT_FILTER]->affine;
        if (!operation_charge(op, by_row.scales.count * sizeof(float)))
            return;
        check_filter_scales(op, channel_axis);
        by_row.axis = 0;
        x = emit_dequantize(op->graph, x, &op->inputs[INPUT_X]->affine);
        filter = emit_dequantize(op->graph, filter, &by_row);
        bias = bias ? dequantize_bias(op, bias) : NULL;
    }
    operation_real_output(op, graph_emit(op->graph, &op_conv, attrs, x, filter, bias), activation);
}

static void lower_conv(struct operation *op)
{
    enum { ACTIVATION = 3, DILATION_W, DILATION_H };
    /* A depthwise one has its depth multiplier before these. The shapes say the same, and win. */
    bool depthwise = op->row->options == OPTIONS_DEPTHWISE;
    struct conv_attrs attrs = {.window = read_window(op)};
    attrs.window.dilations[0] = flat_i32(op->options, DILATION_H + depthwise, 1);
    attrs.window.dilations[1] = flat_i32(op->options, DILATION_W + depthwise, 1);
    if (!operation_has_rank(op, INPUT_FILTER, 4))
        return;

    struct value *filter = operation_input(op, INPUT_FILTER);
    if (depthwise) {
        if (!dim_is(filter->type.dims[0], 1))
            operation_refuse(op, ERROR_INVALID, "the filter is %s, not [1,height,width,channels]",
                             type_text(&filter->type).text);
        filter = emit_transpose(op->graph, filter, INTS(3, 1, 2, 0));
    }
    emit_layer(op, &attrs, operation_input(op, INPUT_X), filter, depthwise ? 3 : 0,
               flat_u8(op->options, ACTIVATION + depthwise));
}

/* Cuts x into rows as long as the filter's. */
static struct value *as_matrix(struct graph *graph, struct value *x, struct value *filter)
{
    struct dim depth = filter->type.dims[1];
    if (x->type.rank >= 2 && dim_same(type_span(&x->type, 1, x->type.rank), depth))
        return x->type.rank == 2 ? x : graph_emit(graph, &op_flatten, &(struct axis_attrs){1}, x);
    if (dim_is_const(depth))
        return emit_reshape(graph, x, INTS(-1, depth.size));

    struct value *columns = size_of(graph, filter, 1);
    return reshape_to(graph, x, sizes_join(graph, size_fixed(graph, -1), columns));
}

static void lower_fully_connected(struct operation *op)
{
    /* The last option only repeats the bias's type. */
    enum { ACTIVATION, WEIGHTS_FORMAT, KEEP_NUM_DIMS };
    if (flat_u8(op->options, WEIGHTS_FORMAT))
        operation_refuse(op, ERROR_UNSUPPORTED, "shuffled weights");
    if (!operation_has_rank(op, INPUT_FILTER, 2))
        return;
    struct value *x = operation_input(op, INPUT_X), *filter = operation_input(op, INPUT_FILTER);
    if (!flat_u8(op->options, KEEP_NUM_DIMS))
        x = as_matrix(op->graph, x, filter);
    struct conv_attrs attrs = {.window = {.strides = {1, 1}, .dilations = {1, 1}}};
    emit_layer(op, &attrs, x, filter, 0, flat_u8(op->options, ACTIVATION));
}

/* An input as stored, with its last two axes swapped or not. */
static struct value *matmul_operand(struct operation *op, size_t index, bool swapped)
{
    struct value *x = operation_input(op, index);
    int rank = operation_rank(op, index);
    if (rank < 2) {
        operation_refuse(op, ERROR_INVALID, "input %zu has rank %d, below 2", index, rank);
        return NULL;
    }
    return swapped ? emit_swap_axes(op->graph, x, rank - 2, rank - 1) : x;
}

static void lower_batch_matmul(struct operation *op)
{
    enum { SWAPS_A, SWAPS_B, ASYMMETRIC };
    struct graph *graph = op->graph;
    struct tflite_tensor *weights = op->inputs[INPUT_FILTER];
    bool has_bytes = dtype_is_byte_integer(weights->dtype);
    bool hybrid = is_hybrid(op->inputs[0], weights);
    bool is_dense = has_bytes && weights->value->is_constant && weights->value->type.rank == 2;
    if (!check_product_types(op) || (has_bytes && !affine_prepare_single(op, weights)))
        return;
    struct value *a = matmul_operand(op, 0, flat_u8(op->options, SWAPS_A));
    struct value *b = matmul_operand(op, 1, !!flat_u8(op->options, SWAPS_B) != is_dense);
    struct hybrid_layer layer = {
        .conv.groups = 1,
        .weights = weights,
        .x = a,
        .filter = b,
        .asymmetric = flat_u8(op->options, ASYMMETRIC),
        .activation = {-INFINITY, INFINITY},
    };
    if (is_dense && hybrid) {
        operation_output(op, 0, hybrid_emit_layer(op, &layer));
    } else if (is_dense) {
        emit_layer(op, &layer.conv, a, b, 0, FUSED_NONE);
    } else if (has_bytes && !hybrid) {
        integer_product(op, a, b);
    } else {
        a = hybrid ? hybrid_round_rows(graph, a, layer.asymmetric) : a;
        b = hybrid ? hybrid_real_weights(op, weights, b) : b;
        operation_output(op, 0, graph_emit(graph, &op_matmul, NULL, a, b));
    }
}

enum { POOL_KERNEL_W = 3, POOL_KERNEL_H, POOL_ACTIVATION };

static struct pool_attrs read_pool(struct operation *op)
{
    return (struct pool_attrs){
        .kind = (enum pool_kind)op->row->variant,
        .kernel = {flat_i32(op->options, POOL_KERNEL_H, 0),
                   flat_i32(op->options, POOL_KERNEL_W, 0)},
        .window = read_window(op),
    };
}

static void lower_pool(struct operation *op)
{
    struct pool_attrs attrs = read_pool(op);
    /* The reference kernels average the stored integers, so ties round by their sign. */
    bool stored = affine_agree(op->inputs[0], op->outputs[0]) && op->inputs[0]->dtype != DTYPE_I16;
    struct value *x = stored ? operation_input(op, 0) : operation_real_input(op, 0);
    struct value *y = graph_emit(op->graph, &op_pool, &attrs, x);
    if (stored)
        operation_stored_output(op, y, flat_u8(op->options, POOL_ACTIVATION));
    else
        operation_real_output(op, y, flat_u8(op->options, POOL_ACTIVATION));
}

static void lower_l2_pool(struct operation *op)
{
    struct pool_attrs attrs = read_pool(op);
    struct value *squares = emit_square(op->graph, operation_real_input(op, 0));
    struct value *mean = graph_emit(op->graph, &op_pool, &attrs, squares);
    operation_real_output(op, emit_unary(op->graph, UNARY_SQRT, mean),
                          flat_u8(op->options, POOL_ACTIVATION));
}

static bool is_text(struct flex_value value, const char *text)
{
    return value.kind == FLEX_STRING && value.length == strlen(text) &&
           memcmp(value.text, text, value.length) == 0;
}

static void lower_downsample(struct operation *op)
{
    struct flex_value scale = operation_custom_option(op, "scale");
    struct flex_value layout = operation_custom_option(op, "layout");
    struct downsample_attrs attrs = {
        .scale = scale.kind == FLEX_ABSENT ? 2 : scale.integer,
        .channels_first = is_text(layout, "NCHW"),
    };
    if (scale.kind != FLEX_ABSENT && scale.kind != FLEX_INTEGER)
        operation_refuse(op, ERROR_INVALID, "scale must be an integer");
    if (layout.kind != FLEX_ABSENT && !attrs.channels_first && !is_text(layout, "NHWC"))
        operation_refuse(op, ERROR_INVALID, "layout must be NHWC or NCHW");
    operation_output(op, 0, graph_emit(op->graph, &op_downsample, &attrs, operation_input(op, 0)));
}

const struct lowering layer_lowerings[] = {
    {"AVERAGE_POOL_2D", lower_pool, 1, 1, .options = OPTIONS_POOL, .variant = POOL_MEAN},
    {"BATCH_MATMUL", lower_batch_matmul, 2, 2, .options = OPTIONS_BATCH_MATMUL},
    {"CONV_2D", lower_conv, 2, 3, .options = OPTIONS_CONV},
    {"DEPTHWISE_CONV_2D", lower_conv, 2, 3, .options = OPTIONS_DEPTHWISE},
    {"FULLY_CONNECTED", lower_fully_connected, 2, 3, .options = OPTIONS_FULLY_CONNECTED},
    {"L2_POOL_2D", lower_l2_pool, 1, 1, .options = OPTIONS_POOL, .variant = POOL_MEAN},
    {"MAX_POOL_2D", lower_pool, 1, 1, .options = OPTIONS_POOL, .variant = POOL_MAX},
    {"custom operator Downsample", lower_downsample, 1, 1, .options = OPTIONS_NONE},
    {0},
};
