/* daemon/settings/triton_types.h: how a ModelConfig names element types and image formats. */
#pragma once
#include "base/dtype.h"

/* By their numbers there, with a NULL after the last. */
extern const char *const TRITON_TYPE_NAMES[];
extern const char *const TRITON_FORMAT_NAMES[];

int triton_type_of(enum dtype dtype);
/* DTYPE_NONE for TYPE_INVALID. */
enum dtype triton_type_to_dtype(int type);
