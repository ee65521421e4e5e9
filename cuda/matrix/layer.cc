#include "cuda/matrix/layer.h"

extern "C" {
#include "engine/ops/window.h"
}

namespace
{

/* With every term below this, positions in an image can be counted modulo 2^32. */
constexpr int64_t LARGEST_TERM = 1 << 14;

bool is_modest(const window *window, const type &filter)
{
    for (int axis = 0; axis < 2; axis++)
        for (int64_t term : {window->strides[axis], window->dilations[axis],
                             window->pads_before[axis], filter.dims[1 + axis].size})
            if (term > LARGEST_TERM)
                return false;
    return true;
}

bool is_depthwise(const filter_shape &filter)
{
    return filter.depth == 1 && filter.groups > 1;
}

layer_axis resolve(const window *window, int axis, int64_t in, int kernel, int64_t out)
{
    window_axis resolved = window_resolve(window, axis, in, kernel, out);
    return {(int)in, (int)out, (int)resolved.stride, (int)resolved.dilation, (int)resolved.before};
}

} // namespace

bool filter_of_node(const node *node, const window *window, int64_t groups, filter_shape *filter)
{
    const type &x = node->inputs[0]->type, &weights = node->inputs[1]->type;
    if (!type_is_static(&weights))
        return false;
    shape sizes = type_shape(&weights);
    if (shape_count(&sizes) == 0 || shape_count(&sizes) > INT32_MAX)
        return false;
    if (sizes.rank == 2) {
        *filter = {(int)sizes.dims[0], 1, 1, (int)sizes.dims[1], 1};
        return true;
    }
    if (!groups && x.rank == 4 && dim_is_const(x.dims[3]))
        groups = x.dims[3].size / sizes.dims[3];
    if (groups < 1 || sizes.dims[0] % groups != 0 || !is_modest(window, weights))
        return false;
    *filter = {(int)sizes.dims[0], (int)sizes.dims[1], (int)sizes.dims[2], (int)sizes.dims[3],
               (int)groups};
    return true;
}

filter_layout dense_layout(const filter_shape &filter)
{
    size_t row = (size_t)filter.width * filter.depth;
    return {filter.height * row, row, 1};
}

filter_layout packed_layout(const filter_shape &filter, enum dtype type)
{
    if (is_depthwise(filter))
        return {1, (size_t)filter.width * filter.filters, (size_t)filter.filters};
    size_t row = round_up((size_t)filter.width * filter.depth, chunk_elements(type));
    return {filter.height * row, row, 1};
}

size_t packed_elements(const filter_shape &filter, enum dtype type)
{
    filter_layout layout = packed_layout(filter, type);
    return is_depthwise(filter) ? filter.height * layout.row : filter.filters * layout.filter;
}

layer layer_of_step(const cuda_step *step, const window *window, const filter_shape &filter)
{
    const shape &in = step->in[0].shape, &out = step->out[0].shape;
    layer l = {};
    l.filter = filter;
    l.x = step->in[0].data;
    l.y = step->out[0].data;
    l.y_stride = step->out_row_stride ? step->out_row_stride : filter.filters;
    if (step->in[1].shape.rank == 2) {
        int rows = (int)shape_span(&out, 0, out.rank - 1);
        l.images = 1;
        l.down = {1, 1, 1, 1, 0};
        l.across = {rows, rows, 1, 1, 0};
    } else {
        l.images = (int)out.dims[0];
        l.down = resolve(window, 0, in.dims[1], filter.height, out.dims[1]);
        l.across = resolve(window, 1, in.dims[2], filter.width, out.dims[2]);
    }
    return l;
}
