/* Conv: float convolution and dense layers. */
#include <cuda_fp16.h>
#include <stdlib.h>

#include <algorithm>

#include "cuda/matrix/layer.h"
#include "cuda/matrix/ops.h"
#include "cuda/tuning/tune.h"

namespace
{

bool find_filter(const cuda_node *node, filter_shape *filter)
{
    const auto *attrs = (const conv_attrs *)node->node->attrs;
    return filter_of_node(node->node, &attrs->window, attrs->groups, filter);
}

bool supports(const cuda_node *node)
{
    filter_shape filter;
    return find_filter(node, &filter);
}

template <class T>
bool pack_floats(const float *weights, const filter_shape &filter, enum dtype type,
                 cuda_prepared *out, error *err)
{
    out->weight_bytes = packed_elements(filter, type) * sizeof(T);
    out->weights = calloc(1, out->weight_bytes);
    out->packed_inputs = INPUT_BIT(CONV_FILTER);
    if (!out->weights)
        return error_no_memory(err);
    pack_filter((T *)out->weights, filter, packed_layout(filter, type),
                [=](size_t i) { return (T)weights[i]; });
    return true;
}

bool prepare(const cuda_node *node, cuda_prepared *out, error *err)
{
    auto *filter = (filter_shape *)(out->host = malloc(sizeof(filter_shape)));
    if (!filter)
        return error_no_memory(err);
    find_filter(node, filter);
    const value *weights = node->node->inputs[CONV_FILTER];
    if (!weights->is_constant)
        return true;
    auto pack = node->floats == DTYPE_F16 ? pack_floats<__half> : pack_floats<float>;
    return pack((const float *)weights->type.data, *filter, node->floats, out, err);
}

layer layer_of(const cuda_step *step)
{
    const auto *attrs = (const conv_attrs *)step->attrs;
    auto data_of = [=](size_t i) { return i < step->n_in ? step->in[i].data : nullptr; };
    layer l = layer_of_step(step, &attrs->window, *(const filter_shape *)step->host);
    l.type = step->floats;
    l.layout = step->weights ? packed_layout(l.filter, l.type) : dense_layout(l.filter);
    l.weights = step->weights ? step->weights : data_of(CONV_FILTER);
    l.bias = data_of(CONV_BIAS);
    l.residual = data_of(CONV_RESIDUAL);
    l.activation = attrs->activation;
    return l;
}

bool tune(const cuda_step *step, cuda_choice *choice, error *err)
{
    auto has = [=](size_t i) { return i < step->n_in && step->in[i].dtype != DTYPE_NONE; };
    tuning_task task = {layer_of(step),  has(CONV_BIAS), has(CONV_RESIDUAL),
                        step->precision, step->device,   step->stream};
    const candidate *best = nullptr;
    bool is_healthy = tune_layer(task, &best, err);
    choice->plan = best;
    return is_healthy;
}

size_t workspace_bytes(const cuda_step *step)
{
    layer l = layer_of(step);
    const auto *tuned = (const candidate *)step->choice.plan;
    return std::max(method_workspace_bytes(l, default_method(l, step->precision, step->device)),
                    tuned ? tuned->workspace_bytes() : 0);
}

bool launch_conv(const cuda_step *step, error *err)
{
    layer l = layer_of(step);
    const auto *tuned = (const candidate *)step->choice.plan;
    if (tuned && is_aligned_as_tuned(l))
        return tuned->launch(l, step->workspace, step->stream, err);
    method how = default_method(l, step->precision, step->device);
    return cuda_check(method_launch(l, how, step->workspace, step->stream),
                      "launching a convolution", err);
}

} // namespace

const cuda_op cuda_conv = {
    "Conv", 0, supports, prepare, tune, workspace_bytes, nullptr, nullptr, launch_conv,
};

const cuda_op *const cuda_matrix_ops[] = {&cuda_conv, &cuda_matmul, &cuda_qconv, nullptr};
