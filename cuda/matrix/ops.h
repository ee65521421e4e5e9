/* cuda/matrix/ops.h: the operators of cuda_matrix_ops. */
#pragma once
#include "cuda/op.h"

extern const cuda_op cuda_conv, cuda_matmul, cuda_qconv;
