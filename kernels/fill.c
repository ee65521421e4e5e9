#include "kernels/fill.h"

void ISA(kernels_fill)(struct kernels *kernels)
{
    kernels->lanes = VEC_LANES;
    ISA(binary_fill)(kernels);
    ISA(blend_fill)(kernels);
    ISA(bytewise_fill)(kernels);
    ISA(convert_fill)(kernels);
    ISA(fold_fill)(kernels);
    ISA(hybrid_fill)(kernels);
    ISA(logic_fill)(kernels);
    ISA(pooling_fill)(kernels);
    ISA(topk_fill)(kernels);
    ISA(transpose_fill)(kernels);
    ISA(unary_fill)(kernels);
    ISA(depthwise_fill)(kernels);
    ISA(depthwise_integer_fill)(kernels);
    ISA(gemm_f32_fill)(kernels);
    ISA(gemm_integer_fill)(kernels);
    ISA(quantized_fill)(kernels);
    ISA(saturation_fill)(kernels);
    ISA(winograd_fill)(kernels);
    ISA(winograd_late_fill)(kernels);
}
