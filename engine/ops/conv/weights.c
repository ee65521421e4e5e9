/* engine/ops/conv/weights.c: picks the algorithm for a filter, and packs it. */
#include <string.h>

#include "base/mem.h"
#include "engine/ops/conv/conv.h"

static const struct conv_algorithm *choose(const struct conv_filter *filter,
                                           const struct kernels *kernels)
{
    size_t size = conv_filter_size(filter), taps = filter->height * filter->width;
    bool is_quantized = conv_filter_is_quantized(filter);
    if (kernels->family == KERNELS_REFERENCE || size == 0)
        return &conv_plain;
    if (kernels->family == KERNELS_BLAS)
        return size <= CONV_LARGEST_FILTER ? &conv_blas : &conv_plain;

    if (filter->shortcut.algorithm)
        return filter->shortcut.algorithm;
    bool is_depthwise =
        filter->depth == 1 && filter->groups == filter->filters && filter->groups > 1;
    if (is_depthwise && !is_quantized)
        return &conv_depthwise;
    if (is_depthwise && taps <= CONV_DEPTHWISE_INTEGER_TAPS &&
        filter->filters * taps <= CONV_LARGEST_FILTER)
        return &conv_depthwise_integer;
    if (is_quantized)
        return size <= CONV_LARGEST_FILTER ? &conv_gemm_integer : &conv_plain;
    return taps <= CONV_LARGEST_FILTER ? &conv_gemm_f32 : &conv_plain;
}

size_t conv_weights_bytes(const struct conv_filter *filter, const struct kernels *kernels)
{
    return sizeof(struct conv_weights) +
           round_up(choose(filter, kernels)->packed_bytes(filter, kernels), MEM_ALIGNMENT);
}

void conv_weights_init(struct conv_weights *weights, const struct conv_filter *filter,
                       const struct kernels *kernels)
{
    memset(weights, 0, conv_weights_bytes(filter, kernels));
    weights->algorithm = choose(filter, kernels);
    weights->shortcut = filter->shortcut;
    weights->is_symmetric = filter->is_symmetric;
    weights->algorithm->pack(filter, kernels, weights->packed);
}

bool conv_weights_prepare(const struct conv_filter *filter, const struct kernels *kernels,
                          struct prepared *out, struct error *err)
{
    size_t size_bytes = conv_weights_bytes(filter, kernels);
    if (size_bytes > out->max_bytes)
        return true;
    *out = (struct prepared){mem_filled(size_bytes), size_bytes,
                             .packed_inputs = INPUT_BIT(CONV_FILTER)};
    if (!out->data)
        return error_no_memory(err);
    conv_weights_init(out->data, filter, kernels);
    return true;
}

const struct conv_weights *conv_weights_of(const struct step *step,
                                           const struct conv_filter *filter)
{
    if (step->prepared)
        return step->prepared;
    conv_weights_init(step->workspace, filter, step->kernels);
    return step->workspace;
}

void conv_run(struct conv_job *job, const struct conv_weights *weights)
{
    job->packed = weights->packed;
    job->filter.shortcut = weights->shortcut;
    job->filter.is_symmetric = weights->is_symmetric;
    if (weights->algorithm->takes_hard_swish && job->activation.kind == UNARY_HARD_SWISH) {
        job->early_activation = job->activation;
        job->activation = (struct unary){0};
    }
    weights->algorithm->run(job);
}

struct byte_coding conv_filter_coding(const struct conv_filter *filter, size_t channel)
{
    const void *zero_points = filter->zero_points.data;
    size_t at = shape_count(&filter->zero_points.shape) > 1 ? channel : 0;
    if (filter->weights.dtype == DTYPE_I8)
        return byte_coding(true, ((const int8_t *)zero_points)[at]);
    return byte_coding(false, ((const uint8_t *)zero_points)[at]);
}

void conv_filter_read(const struct conv_filter *filter, size_t channel, float *out, size_t step)
{
    size_t size = conv_filter_size(filter);
    if (!conv_filter_is_quantized(filter)) {
        for (size_t k = 0; k < size; k++)
            out[k * step] = ((const float *)filter->weights.data)[channel * size + k];
        return;
    }
    const uint8_t *weights = filter->weights.data;
    struct byte_coding coding = conv_filter_coding(filter, channel);
    for (size_t k = 0; k < size; k++)
        out[k * step] = (float)((weights[channel * size + k] ^ coding.flip) - coding.offset);
}
