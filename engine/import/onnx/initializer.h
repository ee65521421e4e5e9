/* engine/import/onnx/initializer.h: an ONNX tensor, in the file or beside it, to a constant. */
#pragma once
#include "base/name_map.h"
#include "engine/import/onnx/wire.h"
#include "engine/ir/graph.h"

struct import_origin;

/* The files of external data. Set `origin`, which may be NULL, and zero the rest. */
struct onnx_external {
    const struct import_origin *origin;
    struct name_map paths; /* from a location to its real path, which has passed the checks */
    struct name_map files; /* by device and inode */
    struct region region;
};

void onnx_external_clear(struct onnx_external *external);

enum { ELEMENT_TYPE_F32 = 1 };

/* These two fail with ERROR_UNSUPPORTED, the first giving DTYPE_NONE. */
enum dtype onnx_dtype(int64_t element_type, struct error *err);
bool onnx_check_rank(size_t rank, struct error *err);

struct value *onnx_constant(struct graph *graph, struct span tensor,
                            struct onnx_external *external);
