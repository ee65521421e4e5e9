/* QConv: convolution and dense layers on bytes, equal to the CPU's bit for bit. */
#include <stdlib.h>

#include <algorithm>

#include "cuda/matrix/layer.h"
#include "cuda/matrix/ops.h"

extern "C" {
#include "engine/ops/quantization.h"
}

namespace
{

constexpr int U8_FLIP = 0x80;

struct summary {
    filter_shape filter;
    bool has_filter_zeros;
};

/* The prepared block holds the channels, then the filters' sums, then the weights. */
size_t sums_offset(const filter_shape &filter)
{
    return filter.filters * sizeof(byte_channel);
}

size_t weights_offset(const filter_shape &filter)
{
    return round_up(sums_offset(filter) + filter.filters * sizeof(int32_t), 128);
}

bool find_filter(const cuda_node *node, filter_shape *filter)
{
    const auto *attrs = (const qconv_attrs *)node->node->attrs;
    return filter_of_node(node->node, &attrs->window, attrs->groups, filter);
}

bool supports(const cuda_node *node)
{
    for (size_t i = QCONV_FILTER; i < node->node->n_inputs; i++)
        if (node->node->inputs[i] && !node->node->inputs[i]->is_constant)
            return false;
    filter_shape filter;
    return find_filter(node, &filter);
}

template <class T> T of_channel(const value *parameter, int channel)
{
    return ((const T *)parameter->type.data)[type_is_single(&parameter->type) ? 0 : channel];
}

byte_channel describe_channel(const node *node, int index)
{
    const auto *attrs = (const qconv_attrs *)node->attrs;
    const value *bias = node->inputs[QCONV_BIAS];
    enum dtype filter_type = node->inputs[QCONV_FILTER]->type.dtype;
    auto zero = of_channel<uint8_t>(node->inputs[QCONV_ZERO_POINTS], index);
    auto scale = of_channel<float>(node->inputs[QCONV_SCALES], index);

    byte_channel channel = {};
    channel.bias = bias ? of_channel<int32_t>(bias, index) : 0;
    channel.filter_zero = (filter_type == DTYPE_U8 ? zero : zero ^ U8_FLIP) - U8_FLIP;
    if (attrs->output.rounding == ROUNDING_ONNX)
        channel.factor = qconv_float_factor(attrs, scale);
    else
        channel.fixed = qconv_fixed_factor(attrs, scale, filter_type);
    return channel;
}

bool prepare(const cuda_node *node, cuda_prepared *out, error *err)
{
    filter_shape filter;
    find_filter(node, &filter);
    out->weight_bytes = weights_offset(filter) + packed_elements(filter, DTYPE_I8);
    out->weights = calloc(1, out->weight_bytes);
    out->host = malloc(sizeof(summary));
    out->packed_inputs = INPUT_BIT(QCONV_FILTER) | INPUT_BIT(QCONV_BIAS);
    if (!out->weights || !out->host)
        return error_no_memory(err);

    auto *block = (char *)out->weights;
    auto *channels = (byte_channel *)block;
    for (int i = 0; i < filter.filters; i++)
        channels[i] = describe_channel(node->node, i);
    auto has_zero = [](const byte_channel &channel) { return channel.filter_zero != 0; };
    *(summary *)out->host = {filter, std::any_of(channels, channels + filter.filters, has_zero)};

    const type &weights = node->node->inputs[QCONV_FILTER]->type;
    int flip = weights.dtype == DTYPE_U8 ? U8_FLIP : 0;
    auto weight = [&](size_t i) { return (int8_t)(((const uint8_t *)weights.data)[i] ^ flip); };
    pack_filter((int8_t *)block + weights_offset(filter), filter, packed_layout(filter, DTYPE_I8),
                weight);
    auto *sums = (uint32_t *)(block + sums_offset(filter));
    size_t length = dense_layout(filter).filter;
    for (int f = 0; f < filter.filters; f++)
        for (size_t i = 0; i < length; i++)
            sums[f] += weight(f * length + i);
    return true;
}

layer layer_of(const cuda_step *step)
{
    const auto *attrs = (const qconv_attrs *)step->attrs;
    const auto &[filter, has_filter_zeros] = *(const summary *)step->host;
    const auto *block = (const char *)step->weights;
    int flip = step->in[QCONV_X].dtype == DTYPE_U8 ? U8_FLIP : 0;

    layer l = layer_of_step(step, &attrs->window, filter);
    l.type = DTYPE_I8;
    l.layout = packed_layout(filter, DTYPE_I8);
    l.weights = block + weights_offset(filter);
    l.bytes = {(const byte_channel *)block,
               (const int32_t *)(block + sums_offset(filter)),
               flip,
               (int)attrs->x.zero_point - flip,
               attrs->output.rounding == ROUNDING_ONNX,
               has_filter_zeros,
               quantized_range(&attrs->output)};
    return l;
}

size_t workspace_bytes(const cuda_step *step)
{
    layer l = layer_of(step);
    return method_workspace_bytes(l, default_method(l, step->precision, step->device));
}

bool launch_qconv(const cuda_step *step, error *err)
{
    layer l = layer_of(step);
    method how = default_method(l, step->precision, step->device);
    return cuda_check(method_launch(l, how, step->workspace, step->stream),
                      "launching a convolution", err);
}

} // namespace

const cuda_op cuda_qconv = {
    .name = "QConv",
    .host_inputs = INPUT_BIT(QCONV_SCALES) | INPUT_BIT(QCONV_ZERO_POINTS),
    .supports = supports,
    .prepare = prepare,
    .tune = nullptr,
    .workspace_bytes = workspace_bytes,
    .table_bytes = nullptr,
    .fill_table = nullptr,
    .launch = launch_qconv,
};
