#include "engine/import/tflite/hybrid.h"

#include <math.h>

/* Old converters declared these bytes as uint8, but they are signed all the same. */
static struct value *signed_bytes(struct operation *op, struct tflite_tensor *weights,
                                  struct value *bytes)
{
    if (!affine_prepare(op, weights) || !operation_charge(op, weights->affine.scales.count) ||
        !bytes)
        return NULL;
    if (!affine_is_symmetric(&weights->affine))
        operation_refuse(op, ERROR_UNSUPPORTED, "dynamic-range weights with a zero point");
    return weights->dtype == DTYPE_U8 ? emit_cast(op->graph, bytes, DTYPE_I8) : bytes;
}

struct value *hybrid_real_weights(struct operation *op, struct tflite_tensor *weights,
                                  struct value *bytes)
{
    bytes = signed_bytes(op, weights, bytes);
    return graph_emit(op->graph, &op_dequantize, NULL, bytes, weights->affine.scale);
}

struct value *hybrid_round_rows(struct graph *graph, struct value *x, bool asymmetric)
{
    struct quantize_rows_attrs attrs = {-1, asymmetric};
    return graph_emit(graph, &op_quantize_rows, &attrs, x);
}

/* An input's zero point comes off afterwards, which padding would spoil. A depthwise layer has
 * too few products to repay the conversions. */
static bool suits_integers(const struct hybrid_layer *layer)
{
    const struct type *filter = &layer->filter->type;
    if (!type_is_static(filter) || !type_span(filter, 0, filter->rank).size)
        return false;
    if (filter->rank == 2)
        return true;
    bool pads = layer->conv.window.padding != PADDING_EXPLICIT && type_span(filter, 1, 3).size > 1;
    return filter->dims[3].size > 1 && !(pads && layer->asymmetric);
}

static struct value *emit_repeated(struct graph *graph, struct value *x, struct dim count)
{
    return graph_emit(graph, &op_expand, NULL, x, emit_ints(graph, INTS(count.size)));
}

/* The sum of each output channel's weights. */
static struct value *emit_filter_sums(struct graph *graph, struct value *filter)
{
    struct value *one = graph_constant(graph, DTYPE_I8, &(struct shape){0}, &(int8_t){1});
    struct value *ones = emit_repeated(graph, one, type_span(&filter->type, 1, filter->type.rank));
    struct value *matrix = graph_emit(graph, &op_flatten, &(struct axis_attrs){1}, filter);
    return emit_conv_integer(graph, &(struct conv_attrs){.groups = 1}, ones, matrix, NULL, NULL);
}

struct value *hybrid_emit_layer(struct operation *op, const struct hybrid_layer *layer)
{
    struct graph *graph = op->graph;
    struct bounds bounds = layer->activation;
    if (graph_failed(graph))
        return NULL;
    struct quantize_rows_attrs rows = {layer->filter->type.rank == 2 ? -1 : 1, layer->asymmetric};
    if (!suits_integers(layer)) {
        struct value *x = graph_emit(graph, &op_quantize_rows, &rows, layer->x);
        struct value *filter = hybrid_real_weights(op, layer->weights, layer->filter);
        struct value *y = graph_emit(graph, &op_conv, &layer->conv, x, filter, layer->bias);
        return isinf(bounds.lowest) ? y : emit_clamp(graph, y, bounds.lowest, bounds.highest);
    }

    struct value *filter = signed_bytes(op, layer->weights, layer->filter);
    struct node *split = graph_add_node(graph, &op_quantize_rows, &rows, &layer->x, 1, 3);
    if (!split)
        return NULL;
    struct value **x = split->outputs;
    struct value *sums = emit_conv_integer(graph, &layer->conv, x[0], filter, NULL, NULL);
    struct value *scales = emit_repeated(graph, layer->weights->affine.scale, filter->type.dims[0]);
    struct value *filter_sums = layer->asymmetric ? emit_filter_sums(graph, filter) : NULL;
    struct scale_sums_attrs attrs = {bounds.lowest, bounds.highest};
    return graph_emit(graph, &op_scale_sums, &attrs, sums, x[1], x[2], scales, filter_sums,
                      layer->bias);
}
