#include "engine/ir/allowance.h"

/* Narrow weights count as the f32 that they may be widened to. */
static size_t count_weight_bytes(const struct graph *graph) /* NOLINT(misc-no-recursion): bounded */
{
    size_t total = 0;
    for (const struct value *value = graph->newest; value; value = value->older) {
        struct tensor tensor = value_tensor(value);
        if (tensor.data)
            total += shape_count(&tensor.shape) * MAX(dtype_size(tensor.dtype), sizeof(float));
    }
    for (const struct graph *child = graph->newest_child; child; child = child->older_sibling)
        total += count_weight_bytes(child);
    return total;
}

struct allowance allowance_for(const struct graph *graph)
{
    const size_t mib = 1 << 20, weights = count_weight_bytes(graph);
    return (struct allowance){
        .fold_bytes = 64 * mib + 2 * weights,
        .fold_work = 2e9 + 100.0 * (double)weights,
        .copy_bytes = MIN(64 * mib + 8 * weights, 1024 * mib),
        /* Each use is packed on its own, and Winograd makes a filter four times as large. */
        .pack_bytes = 128 * mib + 256 * MIN(weights, 16 * mib) + 16 * weights,
    };
}
