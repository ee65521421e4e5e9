/* Conv: float convolution and dense layers. */
#include <cuda_fp16.h>
#include <stdlib.h>

#include <algorithm>
#include <new>

#include "cuda/matrix/layer.h"
#include "cuda/matrix/ops.h"
#include "cuda/tuning/tune.h"

namespace
{

struct stored_filter {
    filter_shape shape;
    filter_layout layout;
};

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
bool pack_floats(const float *weights, const stored_filter &filter, enum dtype type,
                 cuda_prepared *out, error *err)
{
    out->weight_bytes = packed_elements(filter.shape, type) * sizeof(T);
    out->weights = calloc(1, out->weight_bytes);
    out->packed_inputs = INPUT_BIT(CONV_FILTER);
    if (!out->weights)
        return error_no_memory(err);
    pack_filter((T *)out->weights, filter.shape, filter.layout,
                [=](size_t i) { return (T)weights[i]; });
    return true;
}

bool prepare(const cuda_node *node, cuda_prepared *out, error *err)
{
    out->host = malloc(sizeof(stored_filter));
    if (!out->host)
        return error_no_memory(err);
    auto &filter = *(stored_filter *)out->host;
    find_filter(node, &filter.shape);
    const value *weights = node->node->inputs[CONV_FILTER];
    if (!weights->is_constant) {
        filter.layout = dense_layout(filter.shape);
        return true;
    }
    filter.layout = packed_layout(filter.shape, node->floats);
    auto pack = node->floats == DTYPE_F16 ? pack_floats<__half> : pack_floats<float>;
    return pack((const float *)weights->type.data, filter, node->floats, out, err);
}

layer layer_of(const cuda_step *step)
{
    const auto *attrs = (const conv_attrs *)step->attrs;
    auto data_of = [=](size_t i) { return i < step->n_in ? step->in[i].data : nullptr; };
    const auto &filter = *(const stored_filter *)step->host;
    layer l = layer_of_step(step, &attrs->window, filter.shape);
    l.type = step->floats;
    l.layout = filter.layout;
    l.weights = step->weights ? step->weights : data_of(CONV_FILTER);
    l.bias = data_of(CONV_BIAS);
    l.residual = data_of(CONV_RESIDUAL);
    l.activation = attrs->activation;
    return l;
}

bool tune(const cuda_step *step, cuda_choice *choice, error *err)
{
    if (kernels_are_emulated())
        return true;
    auto has = [=](size_t i) { return i < step->n_in && step->in[i].dtype != DTYPE_NONE; };
    tuning_task task = {layer_of(step),  has(CONV_BIAS), has(CONV_RESIDUAL),
                        step->precision, step->device,   step->stream};
    const candidate *best = nullptr;
    try {
        bool is_healthy = tune_layer(task, &best, err);
        choice->plan = best;
        return is_healthy;
    } catch (const std::bad_alloc &) { /* which must not unwind into the daemon's C */
        cuda_log("a layer is left untuned, for lack of the host's memory");
        return true;
    }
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
    .name = "Conv",
    .host_inputs = 0,
    .supports = supports,
    .prepare = prepare,
    .tune = tune,
    .workspace_bytes = workspace_bytes,
    .table_bytes = nullptr,
    .fill_table = nullptr,
    .launch = launch_conv,
};

const cuda_op *const cuda_matrix_ops[] = {&cuda_conv, &cuda_matmul, &cuda_qconv, nullptr};
