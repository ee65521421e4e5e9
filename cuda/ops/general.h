/* cuda/ops/general.h: every operator that is no convolution or matrix product. */
#pragma once
#include "cuda/op.h"

extern const cuda_op cuda_attend, cuda_binary_floats, cuda_binary_integers, cuda_cast, cuda_concat,
    cuda_depth_to_space, cuda_dequantize, cuda_downsample, cuda_expand, cuda_gather,
    cuda_layer_norm, cuda_lookup, cuda_pad, cuda_pool, cuda_qbinary, cuda_qreduce, cuda_qsoftmax,
    cuda_quantize, cuda_range, cuda_reduce, cuda_requantize, cuda_resize, cuda_sequence_topk,
    cuda_slice, cuda_softmax, cuda_tile, cuda_transpose, cuda_unary_floats, cuda_unary_integers,
    cuda_where;

/* For a Pool whose one window is the whole image: a reduction shares that among many threads. */
size_t image_means_workspace_bytes(const cuda_step *step);
bool launch_image_means(const cuda_step *step, error *err);

/* An operator with no weights to pack and nothing to tune. */
constexpr cuda_op plain_op(const char *name, decltype(cuda_op::supports) supports,
                           decltype(cuda_op::launch) launch,
                           decltype(cuda_op::workspace_bytes) workspace_bytes = nullptr)
{
    cuda_op op = {};
    op.name = name;
    op.supports = supports;
    op.launch = launch;
    op.workspace_bytes = workspace_bytes;
    return op;
}

constexpr cuda_op with_table(cuda_op op, decltype(cuda_op::table_bytes) table_bytes,
                             decltype(cuda_op::fill_table) fill_table)
{
    op.table_bytes = table_bytes;
    op.fill_table = fill_table;
    return op;
}
