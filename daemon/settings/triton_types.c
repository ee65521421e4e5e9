#include "daemon/settings/triton_types.h"

#include <string.h>

const char *const TRITON_TYPE_NAMES[] = {
    "TYPE_INVALID", "TYPE_BOOL",   "TYPE_UINT8", "TYPE_UINT16", "TYPE_UINT32", "TYPE_UINT64",
    "TYPE_INT8",    "TYPE_INT16",  "TYPE_INT32", "TYPE_INT64",  "TYPE_FP16",   "TYPE_FP32",
    "TYPE_FP64",    "TYPE_STRING", "TYPE_BF16",  NULL,
};
const char *const TRITON_FORMAT_NAMES[] = {"FORMAT_NONE", "FORMAT_NHWC", "FORMAT_NCHW", NULL};

int triton_type_of(enum dtype dtype)
{
    for (int type = 0; TRITON_TYPE_NAMES[type]; type++)
        if (triton_type_to_dtype(type) == dtype)
            return type;
    return 0;
}

enum dtype triton_type_to_dtype(int type)
{
    const char *name = TRITON_TYPE_NAMES[type] + strlen("TYPE_");
    return dtype_from_wire_name(strcmp(name, "STRING") == 0 ? "BYTES" : name);
}
