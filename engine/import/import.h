/* engine/import/import.h: a model file's bytes to a graph, which keeps no pointer into them. */
#pragma once
#include "engine/ir/graph.h"

/* A few bytes of a file can ask for a value, which takes hundreds. */
enum { MAX_VALUES = 500000, MAX_NODE_OPERANDS = 65536 };

/* Fails the graph if that many are too many. */
static inline void import_limit_values(struct graph *graph, size_t n_values)
{
    if (n_values > MAX_VALUES)
        graph_fail(graph, ERROR_TOO_LARGE, "the graph needs over %d tensors", MAX_VALUES);
}

/* How many bytes of constants an importer may make of so many bytes of a file. */
enum { CONSTANTS_PER_FILE_BYTE = 64 };
static inline size_t import_constant_bytes(size_t file_bytes)
{
    return ((size_t)64 << 20) + CONSTANTS_PER_FILE_BYTE * file_bytes;
}

/* Where a model's bytes came from. See `struct model_options` for the members after the path. */
struct import_origin {
    const char *path;
    const char *root;
    bool (*before_read)(void *context, const char *path, struct error *err);
    void *context;
};

/* Recognises the format by content. With a NULL origin, a model with external weights is refused.
 */
struct graph *import_model(const uint8_t *bytes, size_t size, const struct import_origin *origin,
                           struct error *err);

struct graph *onnx_import(const uint8_t *bytes, size_t size, const struct import_origin *origin,
                          struct error *err);
struct graph *tflite_import(const uint8_t *bytes, size_t size, struct error *err);
