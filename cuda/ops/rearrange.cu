/* cuda/ops/rearrange.cu: copies that strides cannot describe: Pad, Tile, DepthToSpace and Gather.
 */
#include "cuda/ops/general.h"
#include "cuda/ops/remap.cuh"

extern "C" {
#include "engine/ops/operands.h"
}

/* How many axes there are before those last ones that the step leaves as they are. */
template <class Changes> static int count_outer_axes(const cuda_step *step, Changes changes)
{
    int count = step->out->shape.rank;
    while (count && !changes(count - 1))
        count--;
    return count;
}

struct pad_rule {
    pad_mode mode;
    int32_t margin, cropped, kept, stride;

    __device__ int32_t operator()(uint32_t coordinate) const
    {
        int32_t at = (int32_t)coordinate - margin;
        if (at < 0 || at >= kept) {
            if (mode == PAD_CONSTANT)
                return -1;
            at = (int32_t)source_of_margin(at);
        }
        return (at + cropped) * stride;
    }

    __device__ uint32_t source_of_margin(int32_t at) const
    {
        uint32_t last = kept - 1;
        if (mode == PAD_EDGE || !last)
            return at < 0 ? 0 : last;
        if (mode == PAD_WRAP)
            return at < 0 ? last - ~at % kept : at % kept;
        /* A symmetric mirror repeats the element at each end. */
        uint32_t repeats = mode == PAD_SYMMETRIC, period = 2 * (last + repeats);
        uint32_t phase = (at < 0 ? -at - repeats : at) % period;
        return phase <= last ? phase : period - repeats - phase;
    }
};

static bool launch_pad(const cuda_step *step, error *err)
{
    enum { X, PADS, FILL, AXES };
    const tensor *in = step->in;
    const shape *x = &in[X].shape, *y = &step->out->shape;
    int64_t before[MAX_RANK] = {}, after[MAX_RANK] = {};
    for (size_t count = shape_count(&in[PADS].shape) / 2, i = 0; i < count; i++) {
        int axis = axis_from_start(list_element(&in[AXES], i, (int64_t)i), x->rank);
        before[axis] = list_element(&in[PADS], i, 0);
        after[axis] = list_element(&in[PADS], count + i, 0);
    }
    int outer = count_outer_axes(step, [&](int axis) { return before[axis] || after[axis]; });
    remapping<pad_rule> map = {};
    for (int axis = outer - 1; axis >= 0; axis--) {
        pad_rule rule = {static_cast<const pad_attrs *>(step->attrs)->mode, 0, 0, 0, 0};
        int64_t kept = x->dims[axis] + MIN(before[axis], 0) + MIN(after[axis], 0);
        if (kept > 0 && shape_count(x))
            rule = {rule.mode, (int32_t)MAX(before[axis], 0), (int32_t)MAX(-before[axis], 0),
                    (int32_t)kept, (int32_t)shape_span(x, axis + 1, outer)};
        remapping_add(&map, y->dims[axis], rule);
    }
    return remap(step, map, shape_span(y, outer, y->rank), in[FILL].data, err);
}

/* Splits a coordinate into a block and a place within it, which have a stride each. */
struct block_rule {
    uint32_t cropped;
    divider block;
    uint32_t block_stride, place_stride;

    __device__ int32_t operator()(uint32_t coordinate) const
    {
        coordinate += cropped;
        uint32_t place = peel(coordinate, block);
        return (int32_t)(coordinate * block_stride + place * place_stride);
    }
};

static block_rule block_rule_of(int64_t cropped, int64_t block, size_t block_stride,
                                size_t place_stride)
{
    return {(uint32_t)cropped, divider_of((size_t)block), (uint32_t)block_stride,
            (uint32_t)place_stride};
}

static bool launch_tile(const cuda_step *step, error *err)
{
    const shape *x = &step->in->shape, *y = &step->out->shape;
    int outer = count_outer_axes(step, [&](int axis) { return x->dims[axis] != y->dims[axis]; });
    remapping<block_rule> map = {};
    for (int axis = outer - 1; axis >= 0; axis--)
        remapping_add(&map, y->dims[axis],
                      block_rule_of(0, x->dims[axis], 0, shape_span(x, axis + 1, outer)));
    return remap(step, map, shape_span(y, outer, y->rank), nullptr, err);
}

/* A piece is one group's channels of one output pixel. */
static bool launch_depth_to_space(const cuda_step *step, error *err)
{
    auto attrs = static_cast<const depth_to_space_attrs *>(step->attrs);
    const shape *x = &step->in->shape, *y = &step->out->shape;
    int last = y->rank - 1;
    int64_t groups = attrs->groups ? attrs->groups : y->dims[last];
    size_t piece = (size_t)(y->dims[last] / groups), phase_stride = 1;
    auto pixel_stride = [&](int axis) { return shape_span(x, axis + 1, x->rank) / piece; };

    remapping<block_rule> map = {};
    remapping_add(&map, groups, block_rule_of(0, 1, (size_t)(x->dims[last] / y->dims[last]), 0));
    for (int axis = last - 1; axis > 0; axis--) {
        int64_t block = attrs->block[axis - 1], cropped = attrs->crop_before[axis - 1];
        remapping_add(&map, y->dims[axis],
                      block_rule_of(cropped, block, pixel_stride(axis), phase_stride));
        phase_stride *= (size_t)block;
    }
    remapping_add(&map, y->dims[0], block_rule_of(0, 1, pixel_stride(0), 0));
    return remap(step, map, piece, nullptr, err);
}

struct gathering {
    uint32_t n_units, axis_size;
    divider slice_units, n_indices;
    int unit_bytes;
    bool has_i64;
};

static __global__ void gather_kernel(void *y, const void *x, const void *indices, int *fault,
                                     gathering g)
{
    uint32_t i = thread_index(), outer = i;
    if (i >= g.n_units)
        return;
    uint32_t unit = peel(outer, g.slice_units), which = peel(outer, g.n_indices);
    int64_t index = g.has_i64 ? static_cast<const int64_t *>(indices)[which]
                              : static_cast<const int32_t *>(indices)[which];
    index += index < 0 ? g.axis_size : 0;
    const void *from = nullptr;
    if ((uint64_t)index < g.axis_size) {
        uint32_t slice = outer * g.axis_size + (uint32_t)index;
        from = unit_at(x, slice * g.slice_units.divisor + unit, g.unit_bytes);
    } else {
        *fault = 1;
    }
    set_unit(y, i, from, g.unit_bytes);
}

static bool launch_gather(const cuda_step *step, error *err)
{
    const tensor *x = &step->in[0], *indices = &step->in[1], *y = step->out;
    int axis = axis_from_start(static_cast<const axis_attrs *>(step->attrs)->axis, x->shape.rank);
    size_t slice_bytes = shape_span(&x->shape, axis + 1, x->shape.rank) * dtype_size(x->dtype);
    int unit = widest_unit(slice_bytes, y->data, x->data);
    gathering g = {(uint32_t)(tensor_bytes(y) / unit),
                   (uint32_t)x->shape.dims[axis],
                   divider_of(slice_bytes / unit),
                   divider_of(shape_count(&indices->shape)),
                   unit,
                   indices->dtype == DTYPE_I64};
    return launch_threads(step, err, gather_kernel, g.n_units, y->data, x->data, indices->data,
                          step->fault, g);
}

const cuda_op cuda_pad = plain_op("Pad", supports_always, launch_pad);
const cuda_op cuda_tile = plain_op("Tile", supports_always, launch_tile);
const cuda_op cuda_depth_to_space =
    plain_op("DepthToSpace", supports_always, launch_depth_to_space);
const cuda_op cuda_gather = plain_op("Gather", supports_always, launch_gather);
