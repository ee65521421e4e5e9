/* cuda/no_ops.cc: empty tables of operators, which the real ones override. */
#include "cuda/op.h"

extern __attribute__((weak)) const cuda_op *const cuda_matrix_ops[] = {nullptr};
extern __attribute__((weak)) const cuda_op *const cuda_general_ops[] = {nullptr};
