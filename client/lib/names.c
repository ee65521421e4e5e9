/* The public codes and types are the daemon's own, by number. */
#include "base/dtype.h"
#include "base/error.h"
#include "client/inferd.h"

_Static_assert((int)INFERD_INVALID == ERROR_INVALID && (int)INFERD_DEADLINE == ERROR_DEADLINE &&
                   (int)INFERD_UNSUPPORTED_MEDIA == ERROR_UNSUPPORTED_MEDIA,
               "the codes agree");
_Static_assert((int)INFERD_BOOL == DTYPE_BOOL && (int)INFERD_INT8 == DTYPE_I8 &&
                   (int)INFERD_FP32 == DTYPE_F32 && (int)INFERD_BF16 == DTYPE_BF16,
               "the types agree");

const char *inferd_code_name(enum inferd_code code)
{
    switch (code) {
    case INFERD_PENDING:
        return "pending";
    case INFERD_MORE:
        return "more";
    case INFERD_DISCONNECTED:
        return "disconnected";
    case INFERD_PROTOCOL:
        return "protocol";
    default:
        return error_code_name((enum error_code)code);
    }
}

static enum dtype dtype_of(enum inferd_type type)
{
    return (unsigned)type < DTYPE_COUNT ? (enum dtype)type : DTYPE_NONE;
}

const char *inferd_type_name(enum inferd_type type)
{
    return dtype_wire_name(dtype_of(type));
}

size_t inferd_type_size(enum inferd_type type)
{
    return dtype_size(dtype_of(type));
}
