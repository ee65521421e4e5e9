/* kernels/fill.h: each vector source file enters its kernels into the table. */
#pragma once
#include "kernels/kernels.h"
#include "kernels/vec.h"

void ISA(binary_fill)(struct kernels *kernels);
void ISA(blend_fill)(struct kernels *kernels);
void ISA(bytewise_fill)(struct kernels *kernels);
void ISA(convert_fill)(struct kernels *kernels);
void ISA(fold_fill)(struct kernels *kernels);
void ISA(hybrid_fill)(struct kernels *kernels);
void ISA(logic_fill)(struct kernels *kernels);
void ISA(pooling_fill)(struct kernels *kernels);
void ISA(topk_fill)(struct kernels *kernels);
void ISA(transpose_fill)(struct kernels *kernels);
void ISA(unary_fill)(struct kernels *kernels);
void ISA(depthwise_fill)(struct kernels *kernels);
void ISA(depthwise_integer_fill)(struct kernels *kernels);
void ISA(gemm_f32_fill)(struct kernels *kernels);
void ISA(gemm_integer_fill)(struct kernels *kernels);
void ISA(quantized_fill)(struct kernels *kernels);
void ISA(saturation_fill)(struct kernels *kernels);
void ISA(winograd_fill)(struct kernels *kernels);
void ISA(winograd_late_fill)(struct kernels *kernels);

/* These call all of the above. */
void kernels_fill_portable(struct kernels *kernels);
void kernels_fill_avx2(struct kernels *kernels);
void kernels_fill_avx512(struct kernels *kernels);
void kernels_fill_neon(struct kernels *kernels);
