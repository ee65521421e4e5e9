/* kernels/kernels.h: the table of kernels for one family. Kernels see pointers and counts, never
 * tensors or threads, and touch no byte outside the arrays that they are given. */
#pragma once
#include "kernels/blend.h"
#include "kernels/bytewise.h"
#include "kernels/depthwise.h"
#include "kernels/elementwise.h"
#include "kernels/family.h"
#include "kernels/fold.h"
#include "kernels/gemm.h"
#include "kernels/hybrid.h"
#include "kernels/pooling.h"
#include "kernels/quantized.h"
#include "kernels/topk.h"
#include "kernels/transpose.h"
#include "kernels/winograd.h"

struct kernels {
    enum kernel_family family;
    size_t lanes;       /* floats in a vector */
    size_t cache_bytes; /* of a core's second-level cache */
    struct gemm_kernels gemm;
    struct winograd_kernels winograd;
    struct depthwise_kernels depthwise;
    struct quantized_kernels quantized;
    struct bytewise_kernels bytewise;
    struct hybrid_kernels hybrid;
    struct elementwise_kernels elementwise;
    struct fold_kernels fold;
    struct blend_kernels blend;
    struct pooling_kernels pooling;
    struct transpose_kernels transpose;
    topk_kernel *topk_f32;
};

/* The table of kernel_family_resolve(cap). */
const struct kernels *kernels_get(enum kernel_family cap);
