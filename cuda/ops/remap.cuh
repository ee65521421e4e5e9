/* cuda/ops/remap.cuh: copies in which each axis has a rule for where an output's coordinate reads.
 *
 * They move pieces: runs of bytes that stay together. A rule gives its axis's share of the source's
 * offset, in pieces, or a negative number for the fill value. */
#pragma once
#include "cuda/ops/threads.cuh"

/* Axis 0 is the innermost. */
template <class Rule> struct remapping {
    int rank;
    divider sizes[MAX_RANK];
    Rule rules[MAX_RANK];
};

template <class Rule> static void remapping_add(remapping<Rule> *map, int64_t size, Rule rule)
{
    map->sizes[map->rank] = divider_of((size_t)size);
    map->rules[map->rank++] = rule;
}

struct pieces {
    uint32_t n_units; /* of the whole output */
    divider units_each;
    int unit_bytes, element_bytes;
};

template <class Rule>
static __global__ void remap_kernel(void *y, const void *x, const void *fill, pieces p,
                                    remapping<Rule> map)
{
    uint32_t i = thread_index(), rest = i, piece = 0;
    if (i >= p.n_units)
        return;
    uint32_t unit = peel(rest, p.units_each);
    bool is_inside = true;
#pragma unroll 1
    for (int axis = 0; axis < map.rank; axis++) {
        int32_t share = map.rules[axis](peel(rest, map.sizes[axis]));
        is_inside &= share >= 0;
        piece += share;
    }
    if (is_inside || !fill) {
        uint32_t source = piece * p.units_each.divisor + unit;
        set_unit(y, i, is_inside ? unit_at(x, source, p.unit_bytes) : nullptr, p.unit_bytes);
        return;
    }
    for (int n = p.unit_bytes / p.element_bytes, j = 0; j < n; j++)
        set_unit(y, i * n + j, fill, p.element_bytes);
}

/* From the step's first input to its output. `fill` is one element on the device, or NULL for 0. */
template <class Rule>
static bool remap(const cuda_step *step, const remapping<Rule> &map, size_t piece_elements,
                  const void *fill, error *err)
{
    const tensor *y = step->out;
    int element = (int)dtype_size(y->dtype);
    int unit = widest_unit(piece_elements * element, y->data, step->in->data);
    pieces p = {(uint32_t)(tensor_bytes(y) / unit), divider_of(piece_elements * element / unit),
                unit, element};
    return launch_threads(step, err, remap_kernel<Rule>, p.n_units, y->data, step->in->data, fill,
                          p, map);
}
