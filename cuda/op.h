/* cuda/op.h: what a GPU operator is written against. Its contract is in engine/device/op.h. */
#pragma once
#include <cuda_runtime.h>
#include <math.h>
#include <string.h>

/* In C, a function may share its name with a struct. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
extern "C" {
#include "engine/device/op.h"
}
#pragma GCC diagnostic pop

/* Device memory within the GPU's budget, aligned to 256 bytes. Only for `tune`, which frees it. */
void *cuda_alloc(const cuda_device *device, size_t size_bytes, error *err);
void cuda_free(const cuda_device *device, void *memory, size_t size_bytes);

/* Whether the status is success. If not, it describes the failure, notes whether that has poisoned
 * the context, and clears the runtime's last error. Pass every call's status through it. */
bool cuda_check(cudaError_t status, const char *what, error *err);

/* A line for the daemon's log. */
PRINTF_LIKE(1) void cuda_log(const char *format, ...);

/* Each ends with a null pointer. */
extern const cuda_op *const cuda_matrix_ops[];  /* convolutions and matrix products */
extern const cuda_op *const cuda_general_ops[]; /* all others */
