/* Reductions, and what is built on them: global pooling, softmax and the normalisations. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "engine/import/onnx/operators.h"

/* What the attributes of a Reduce* node ask for. */
struct reduction {
    struct graph *graph;
    struct value *axes;
    bool empty_is_none, keeps_axes;
};

static struct reduction read_reduction(struct onnx_node *node)
{
    struct reduction reduction = {node->graph, onnx_operand(node, "axes", KIND_INTS, 1),
                                  onnx_flag(node, "noop_with_empty_axes", false),
                                  onnx_flag(node, "keepdims", true)};
    if (!reduction.empty_is_none || reduction.keeps_axes)
        return reduction;

    /* Squeeze reads an empty list as "all", so it must not be given one that means "none". */
    struct dim count = dim_const(0);
    if (reduction.axes)
        count = type_span(&reduction.axes->type, 0, onnx_rank(node, reduction.axes));
    if (!dim_is_const(count))
        graph_fail(node->graph, ERROR_UNSUPPORTED, "a list of axes of unknown length");
    reduction.keeps_axes = dim_is(count, 0);
    return reduction;
}

static struct value *reduce(const struct reduction *reduction, enum reduce_kind kind,
                            struct value *x)
{
    struct reduce_attrs attrs = {.kind = kind, .empty_is_none = reduction->empty_is_none};
    return graph_emit(reduction->graph, &op_reduce, &attrs, x, reduction->axes);
}

static struct value *finish(const struct reduction *reduction, struct value *y)
{
    if (reduction->keeps_axes)
        return y;
    return graph_emit(reduction->graph, &op_squeeze, NULL, y, reduction->axes);
}

static struct value *lower_reduce(struct onnx_node *node)
{
    struct reduction reduction = read_reduction(node);
    return finish(&reduction, reduce(&reduction, node->variant, node->inputs[0]));
}

static struct value *sum_of(struct onnx_node *node, struct value *terms)
{
    struct reduction reduction = read_reduction(node);
    return finish(&reduction, reduce(&reduction, REDUCE_SUM, terms));
}

static struct value *lower_l1(struct onnx_node *node)
{
    return sum_of(node, emit_unary(node->graph, UNARY_ABS, node->inputs[0]));
}

static struct value *lower_sum_square(struct onnx_node *node)
{
    return sum_of(node, emit_square(node->graph, node->inputs[0]));
}

/* A root or logarithm of integers is taken in f64, and truncated. */
static struct value *real_input(struct onnx_node *node)
{
    struct value *x = node->inputs[0];
    return dtype_is_integer(dtype_of(x)) ? emit_cast(node->graph, x, DTYPE_F64) : x;
}

static struct value *like_input(struct onnx_node *node, struct value *y)
{
    return emit_as(node->graph, y, dtype_of(node->inputs[0]));
}

static struct value *lower_l2(struct onnx_node *node)
{
    struct value *sum = sum_of(node, emit_square(node->graph, real_input(node)));
    return like_input(node, emit_unary(node->graph, UNARY_SQRT, sum));
}

static struct value *lower_log_sum(struct onnx_node *node)
{
    return like_input(node, emit_unary(node->graph, UNARY_LOG, sum_of(node, real_input(node))));
}

static struct value *lower_log_sum_exp(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct reduction reduction = read_reduction(node);
    struct value *x = real_input(node);
    /* Taking out the largest keeps exp in range. An infinite one would make a NaN. */
    double finite = dtype_of(x) == DTYPE_F64 ? DBL_MAX : FLT_MAX;
    struct value *shift = reduce(&reduction, REDUCE_MAX, x);
    shift = emit_with_number(graph, BINARY_MAX, shift, -finite);
    shift = emit_with_number(graph, BINARY_MIN, shift, finite);
    struct value *terms = emit_unary(graph, UNARY_EXP, emit_binary(graph, BINARY_SUB, x, shift));
    struct value *logarithm = emit_unary(graph, UNARY_LOG, reduce(&reduction, REDUCE_SUM, terms));
    return like_input(node, finish(&reduction, emit_binary(graph, BINARY_ADD, logarithm, shift)));
}

static struct value *lower_arg_extreme(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct reduction reduction = {
        .graph = graph,
        .axes = emit_ints(graph, INTS(onnx_int(node, "axis", 0))),
        .keeps_axes = onnx_flag(node, "keepdims", true),
    };
    struct reduce_attrs attrs = {.kind = node->variant,
                                 .last_index = onnx_flag(node, "select_last_index", false)};
    return finish(&reduction,
                  graph_emit(graph, &op_reduce, &attrs, node->inputs[0], reduction.axes));
}

/* The axes from `first` up to input 0's rank, less `n_spared`. The rank need not be known yet. */
static struct value *axes_from(struct onnx_node *node, int first, int n_spared)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    if (x && x->type.rank != RANK_UNKNOWN)
        return onnx_axis_range(node, first, x->type.rank - n_spared);
    struct value *rank = emit_shape(graph, emit_shape(graph, x));
    struct value *end = size_with(graph, rank, BINARY_SUB, n_spared);
    struct value *start = size_fixed(graph, first), *step = size_fixed(graph, 1);
    return graph_emit(graph, &op_range, NULL, start, end, step);
}

/* Over input 0's axes from `first` on, which may be none. */
static struct reduction over_last_axes(struct onnx_node *node, int first)
{
    struct value *axes = axes_from(node, first, 0);
    return (struct reduction){node->graph, axes, .empty_is_none = true, .keeps_axes = true};
}

static struct value *lower_global_pool(struct onnx_node *node)
{
    struct reduction reduction = over_last_axes(node, 2);
    return reduce(&reduction, node->variant, node->inputs[0]);
}

/* Whether all axes after this one have size 1. */
static bool is_innermost(const struct value *x, int64_t axis)
{
    int rank = x ? x->type.rank : RANK_UNKNOWN;
    if (axis < -rank || axis >= rank)
        return axis == -1;
    return dim_is(type_span(&x->type, (int)(axis < 0 ? axis + rank : axis) + 1, rank), 1);
}

static struct reduction along(struct graph *graph, struct value *axes)
{
    return (struct reduction){graph, axes, .keeps_axes = true};
}

struct value *onnx_softmax(struct graph *graph, struct value *x, struct softmax_attrs attrs)
{
    if (dtype_of(x) != DTYPE_F64)
        return graph_emit(graph, &op_softmax, &attrs, x);
    struct reduction lines = along(graph, emit_ints(graph, INTS(attrs.axis)));
    x = emit_binary(graph, BINARY_SUB, x, reduce(&lines, REDUCE_MAX, x));
    struct value *powers = emit_unary(graph, UNARY_EXP, x);
    struct value *sum = reduce(&lines, REDUCE_SUM, powers);
    return attrs.log ? emit_binary(graph, BINARY_SUB, x, emit_unary(graph, UNARY_LOG, sum))
                     : emit_binary(graph, BINARY_DIV, powers, sum);
}

static struct value *hardmax(struct onnx_node *node, struct value *x, int64_t given_axis)
{
    struct graph *graph = node->graph;
    int axis = onnx_axis(node, x, given_axis), n_later = onnx_rank(node, x) - axis - 1;
    struct reduction lines = along(graph, emit_ints(graph, INTS(axis)));
    struct value *places = count_up_to(graph, size_of(graph, x, axis));
    if (n_later > 0)
        places =
            graph_emit(graph, &op_unsqueeze, NULL, places, onnx_axis_range(node, 1, 1 + n_later));
    struct value *winners = reduce(&lines, REDUCE_ARG_MAX, x);
    return like_input(node, emit_binary(graph, BINARY_EQUAL, winners, places));
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

static struct value *lower_softmax(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0], *y = x;
    /* Before opset 13, it runs over `axis` and all later axes together. */
    bool joins_axes = node->opset < 13;
    struct softmax_attrs attrs = {onnx_int(node, "axis", joins_axes ? 1 : -1),
                                  node->variant == LOG_SOFTMAX};
    joins_axes = joins_axes && !is_innermost(x, attrs.axis);
    if (joins_axes) {
        y = graph_emit(graph, &op_flatten, &(struct axis_attrs){attrs.axis}, x);
        attrs.axis = 1;
    }
    y = node->variant == HARDMAX ? hardmax(node, y, attrs.axis) : onnx_softmax(graph, y, attrs);
    return joins_axes ? reshape_to(graph, y, emit_shape(graph, x)) : y;
}

/* Shapes a vector of one number per channel so that it broadcasts over input 0. */
static struct value *per_channel(struct onnx_node *node, struct value *vector)
{
    const struct value *x = node->inputs[0];
    if (onnx_rank(node, vector) != 1)
        return vector;
    int rank = x ? x->type.rank : RANK_UNKNOWN;
    if (rank == RANK_UNKNOWN)
        return graph_emit(node->graph, &op_unsqueeze, NULL, vector, axes_from(node, 1, 1));
    if (rank < 2)
        return vector;
    if (dim_conflict(vector->type.dims[0], x->type.dims[1]))
        return onnx_invalid(node, "%s does not hold one number for each channel of %s",
                            type_text(&vector->type).text, type_text(&x->type).text);
    if (rank == 2)
        return vector;
    return graph_emit(node->graph, &op_unsqueeze, NULL, vector, onnx_axis_range(node, 1, rank - 1));
}

static struct value *scale_and_shift(struct graph *graph, struct value *x, struct value *scale,
                                     struct value *shift)
{
    return emit_biased(graph, emit_binary(graph, BINARY_MUL, x, scale), shift);
}

static struct value *deviation_from(struct onnx_node *node, struct value *variance)
{
    float epsilon = onnx_float(node, "epsilon", 1e-5F);
    return emit_unary(node->graph, UNARY_SQRT,
                      emit_with_number(node->graph, BINARY_ADD, variance, epsilon));
}

static struct value *blend(struct graph *graph, struct value *old, struct value *new,
                           float momentum)
{
    old = emit_with_number(graph, BINARY_MUL, old, momentum);
    return emit_binary(graph, BINARY_ADD, old,
                       emit_with_number(graph, BINARY_MUL, new, 1.0 - momentum));
}

/* Replaces the running mean and variance with the batch's own, and gives their next values. */
static void use_batch_statistics(struct onnx_node *node, struct value *running[2], float momentum)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0], *first = emit_ints(graph, INTS(0));
    struct value *axes = graph_emit(graph, &op_concat, NULL, first, axes_from(node, 2, 0));
    struct reduction batch = along(graph, axes);
    struct value *found[2] = {reduce(&batch, REDUCE_MEAN, x)};
    struct value *centered = emit_binary(graph, BINARY_SUB, x, found[0]);
    found[1] = reduce(&batch, REDUCE_MEAN, emit_square(graph, centered));
    for (size_t i = 0; i < 2; i++) {
        found[i] = emit_reshape(graph, found[i], INTS(-1));
        if (1 + i < node->n_outputs)
            node->outputs[1 + i] = blend(graph, running[i], found[i], momentum);
        running[i] = found[i];
    }
}

static struct value *lower_batch_normalization(struct onnx_node *node)
{
    enum { X, SCALE, BIAS, MEAN, VARIANCE };
    struct graph *graph = node->graph;
    struct value **in = node->inputs;
    float momentum = onnx_float(node, "momentum", 0.9F);
    onnx_ignore(node, "spatial"); /* the parameters' shapes say as much, and more reliably */
    if (onnx_flag(node, "training_mode", false))
        use_batch_statistics(node, in + MEAN, momentum);
    else if (node->n_outputs > 1)
        onnx_refuse(node, "the outputs of training");

    struct value *scale =
        emit_binary(graph, BINARY_DIV, in[SCALE], deviation_from(node, in[VARIANCE]));
    struct value *shift =
        emit_binary(graph, BINARY_SUB, in[BIAS], emit_binary(graph, BINARY_MUL, in[MEAN], scale));
    scale = per_channel(node, scale);
    return scale_and_shift(graph, in[X], scale, per_channel(node, shift));
}

struct standardized {
    struct value *y, *mean, *inverse_deviation;
};

static struct standardized standardize(struct onnx_node *node, int first_axis)
{
    struct graph *graph = node->graph;
    struct reduction reduction = over_last_axes(node, first_axis);
    struct value *mean = reduce(&reduction, REDUCE_MEAN, node->inputs[0]);
    struct value *centered = emit_binary(graph, BINARY_SUB, node->inputs[0], mean);
    struct value *variance = reduce(&reduction, REDUCE_MEAN, emit_square(graph, centered));
    struct value *inverse = emit_unary(graph, UNARY_RECIPROCAL, deviation_from(node, variance));
    return (struct standardized){emit_binary(graph, BINARY_MUL, centered, inverse), mean, inverse};
}

static struct value *apply_parameters(struct onnx_node *node, struct value *y)
{
    struct value *scale = per_channel(node, node->inputs[1]);
    return scale_and_shift(node->graph, y, scale, per_channel(node, node->inputs[2]));
}

static struct value *lower_group_normalization(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    int64_t n_groups = onnx_int(node, onnx_required(node, "num_groups"), 1);
    onnx_expect(node, "stash_type", ELEMENT_TYPE_F32);
    struct dim channels = x && x->type.rank > 1 ? x->type.dims[1] : dim_unknown();
    if (n_groups < 1 || (dim_is_const(channels) && channels.size % n_groups))
        return onnx_invalid(node, "%" PRId64 " groups cannot share the channels", n_groups);

    node->inputs[0] = reshape_keeping(graph, x, INTS(0, n_groups, -1));
    struct value *y = standardize(node, 2).y;
    bool has_parameters_per_group = node->opset < 21;
    if (has_parameters_per_group)
        y = apply_parameters(node, y);
    node->inputs[0] = x;
    y = reshape_to(graph, y, emit_shape(graph, x));
    return has_parameters_per_group ? y : apply_parameters(node, y);
}

static struct value *lower_instance_normalization(struct onnx_node *node)
{
    return apply_parameters(node, standardize(node, 2).y);
}

/* Whether it is a vector that does not broadcast, so that LayerNorm can take it. */
static bool is_whole_row(const struct value *vector)
{
    return vector && vector->type.rank == 1 && dim_is_const(vector->type.dims[0]) &&
           vector->type.dims[0].size != 1;
}

struct value *onnx_layer_norm(struct onnx_node *node, const struct layer_norm_attrs *attrs,
                              int64_t axis, struct value *x, struct value *scale,
                              struct value *bias)
{
    struct graph *graph = node->graph;
    if (axis == -1 || onnx_axis(node, x, axis) == onnx_rank(node, x) - 1) {
        if (is_whole_row(scale) && (!bias || is_whole_row(bias)))
            return graph_emit(graph, &op_layer_norm, attrs, x, scale, bias);
        return scale_and_shift(graph, graph_emit(graph, &op_layer_norm, attrs, x), scale, bias);
    }
    int64_t sizes[MAX_RANK] = {0};
    int kept = onnx_axis(node, x, axis);
    sizes[kept] = -1;
    struct value *y = reshape_keeping(graph, x, (struct ints){(size_t)kept + 1, sizes});
    y = graph_emit(graph, &op_layer_norm, attrs, y);
    y = reshape_to(graph, y, emit_shape(graph, x));
    return scale_and_shift(graph, y, scale, bias);
}

enum { BY_DEVIATION, BY_ROOT_MEAN_SQUARE };

static struct value *lower_layer_normalization(struct onnx_node *node)
{
    struct layer_norm_attrs attrs = {onnx_float(node, "epsilon", 1e-5F),
                                     node->variant == BY_ROOT_MEAN_SQUARE};
    int64_t axis = onnx_int(node, "axis", -1);
    onnx_expect(node, "stash_type", ELEMENT_TYPE_F32);
    if (node->n_outputs > 1 && !attrs.keeps_mean) {
        struct standardized parts = standardize(node, onnx_axis(node, node->inputs[0], axis));
        node->outputs[1] = parts.mean;
        onnx_set_output(node, 2, parts.inverse_deviation);
    }
    return onnx_layer_norm(node, &attrs, axis, node->inputs[0], node->inputs[1], node->inputs[2]);
}

static struct value *lower_lp_normalization(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    struct reduction lines = along(graph, emit_ints(graph, INTS(onnx_int(node, "axis", -1))));
    int64_t p = onnx_int(node, "p", 2);
    if (p != 1 && p != 2)
        return onnx_invalid(node, "p is %" PRId64 ", not 1 or 2", p);
    struct value *terms = p == 1 ? emit_unary(graph, UNARY_ABS, x) : emit_square(graph, x);
    struct value *norm = reduce(&lines, REDUCE_SUM, terms);
    norm = p == 1 ? norm : emit_unary(graph, UNARY_SQRT, norm);
    /* A line without a norm gives zeros. */
    struct value *is_zero = emit_with_number(graph, BINARY_EQUAL, norm, 0);
    norm = graph_emit(graph, &op_where, NULL, is_zero, emit_number_like(graph, x, INFINITY), norm);
    return emit_binary(graph, BINARY_DIV, x, norm);
}

static struct value *lower_mean_variance_normalization(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0], *axes = onnx_value(node, "axes", KIND_INTS);
    struct reduction over = along(graph, axes ? axes : emit_ints(graph, INTS(0, 2, 3)));
    struct value *centered = emit_binary(graph, BINARY_SUB, x, reduce(&over, REDUCE_MEAN, x));
    struct value *deviation =
        emit_unary(graph, UNARY_SQRT, reduce(&over, REDUCE_MEAN, emit_square(graph, centered)));
    return emit_binary(graph, BINARY_DIV, centered,
                       emit_with_number(graph, BINARY_ADD, deviation, 1e-9F));
}

static struct value *lower_lrn(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    float alpha = onnx_float(node, "alpha", 1e-4F), beta = onnx_float(node, "beta", 0.75F);
    float bias = onnx_float(node, "bias", 1);
    int64_t size = onnx_int(node, onnx_required(node, "size"), 1);
    if (size < 1)
        return onnx_invalid(node, "size %" PRId64 " is not positive", size);
    if (x && x->type.rank != 4 && x->type.rank != RANK_UNKNOWN)
        return onnx_refuse_inputs(node, "rank %d", x->type.rank);

    /* Pool takes axis 1 for the height, so on [N,C,H,W] this window slides across the channels. */
    struct pool_attrs across_channels = {
        .kind = POOL_MEAN,
        .kernel = {size, 1},
        .window = {.strides = {1, 1}, .dilations = {1, 1}, .padding = PADDING_SAME_UPPER},
        .counts_padding = true,
    };
    struct value *energy = graph_emit(graph, &op_pool, &across_channels, emit_square(graph, x));
    energy = emit_with_number(graph, BINARY_MUL, energy, alpha);
    energy = emit_with_number(graph, BINARY_ADD, energy, bias);
    return emit_binary(graph, BINARY_DIV, x, emit_with_number(graph, BINARY_POW, energy, beta));
}

const struct onnx_operator onnx_statistics_operators[] = {
    {"ArgMax", 1, 1, .lower = lower_arg_extreme, .variant = REDUCE_ARG_MAX},
    {"ArgMin", 1, 1, .lower = lower_arg_extreme, .variant = REDUCE_ARG_MIN},
    {"BatchNormalization", 5, 5, .lower = lower_batch_normalization, .only_floats = true},
    {"GlobalAveragePool", 1, 1, .lower = lower_global_pool, .variant = REDUCE_MEAN},
    {"GlobalMaxPool", 1, 1, .lower = lower_global_pool, .variant = REDUCE_MAX},
    {"GroupNormalization", 3, 3, .lower = lower_group_normalization, .only_floats = true},
    {"Hardmax", 1, 1, .lower = lower_softmax, .variant = HARDMAX, .only_floats = true},
    {"InstanceNormalization", 3, 3, .lower = lower_instance_normalization, .only_floats = true},
    {"LayerNormalization", 2, 3, .lower = lower_layer_normalization, .only_f32 = true},
    {"LogSoftmax", 1, 1, .lower = lower_softmax, .variant = LOG_SOFTMAX},
    {"LpNormalization", 1, 1, .lower = lower_lp_normalization, .only_floats = true},
    {"LRN", 1, 1, .lower = lower_lrn, .only_f32 = true},
    {"MeanVarianceNormalization", 1, 1, .lower = lower_mean_variance_normalization,
     .only_floats = true},
    {"ReduceL1", 1, 2, .lower = lower_l1},
    {"ReduceL2", 1, 2, .lower = lower_l2},
    {"ReduceLogSum", 1, 2, .lower = lower_log_sum},
    {"ReduceLogSumExp", 1, 2, .lower = lower_log_sum_exp},
    {"ReduceMax", 1, 2, .lower = lower_reduce, .variant = REDUCE_MAX},
    {"ReduceMean", 1, 2, .lower = lower_reduce, .variant = REDUCE_MEAN},
    {"ReduceMin", 1, 2, .lower = lower_reduce, .variant = REDUCE_MIN},
    {"ReduceProd", 1, 2, .lower = lower_reduce, .variant = REDUCE_PRODUCT},
    {"ReduceSum", 1, 2, .lower = lower_reduce, .variant = REDUCE_SUM},
    {"ReduceSumSquare", 1, 2, .lower = lower_sum_square},
    {"RMSNormalization", 2, 2, .lower = lower_layer_normalization, .variant = BY_ROOT_MEAN_SQUARE,
     .only_f32 = true},
    /* ONNX Runtime's name for the same, which it writes in the standard domain. */
    {"SimplifiedLayerNormalization", 2, 2, .lower = lower_layer_normalization,
     .variant = BY_ROOT_MEAN_SQUARE, .only_f32 = true},
    {"Softmax", 1, 1, .lower = lower_softmax, .variant = SOFTMAX},
    {0},
};
