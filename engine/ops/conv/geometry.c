/* engine/ops/conv/geometry.c: the shapes of a convolution. */
#include <inttypes.h>

#include "engine/ops/conv/conv.h"
#include "engine/ops/operands.h"

bool conv_check(const struct window *window, int64_t groups, const struct type *filter,
                struct error *err)
{
    if (groups < 0)
        return error_set(err, ERROR_INVALID, "%" PRId64 " is no number of channel groups", groups);
    if (filter->rank != 2 && filter->rank != 4 && filter->rank != RANK_UNKNOWN)
        return error_set(err, ERROR_INVALID, "the filter is %s, not of rank 4",
                         type_text(filter).text);
    return filter->rank == 2 || window_check(window, err);
}

static bool check_channels(int64_t groups, struct dim channels, const struct type *filter,
                           struct error *err)
{
    struct dim filters = filter->dims[0], depth = filter->dims[filter->rank - 1];
    groups = filter->rank == 2 ? 1 : groups;
    if (dim_is_const(channels) && dim_is_const(depth)) {
        bool divides =
            depth.size ? channels.size > 0 && channels.size % depth.size == 0 : channels.size == 0;
        int64_t implied = depth.size ? channels.size / depth.size : MAX(groups, 1);
        if (!divides || (groups && groups != implied))
            return error_set(err, ERROR_INVALID,
                             "the input has %" PRId64 " channels, but the filter takes %" PRId64
                             "%s",
                             channels.size, depth.size, groups == 1 ? "" : " to a group");
        groups = implied;
    }
    if (groups && dim_is_const(filters) && filters.size % groups != 0)
        return error_set(err, ERROR_INVALID,
                         "%" PRId64 " output channels do not divide into %" PRId64 " groups",
                         filters.size, groups);
    return true;
}

bool conv_infer(const struct window *window, int64_t groups, const struct type *x,
                const struct type *filter, const struct type *bias, struct type *y,
                struct error *err)
{
    bool is_dense = filter->rank == 2;
    if (is_dense ? x->rank < 1 : x->rank != 4)
        return error_set(err, ERROR_INVALID, "the input, %s, has the wrong rank for a filter %s",
                         type_text(x).text, type_text(filter).text);
    if (!check_channels(groups, x->dims[x->rank - 1], filter, err))
        return false;
    if (bias && (bias->rank != 1 || dim_conflict(bias->dims[0], filter->dims[0])))
        return error_set(err, ERROR_INVALID,
                         "the bias, %s, is not one number for each output channel of the filter %s",
                         type_text(bias).text, type_text(filter).text);

    type_copy_dims(y, x);
    y->dims[y->rank - 1] = filter->dims[0];
    for (int axis = 0; !is_dense && axis < 2; axis++)
        if (!window_infer(window, axis, x->dims[1 + axis], filter->dims[1 + axis], false,
                          &y->dims[1 + axis], err))
            return false;
    return true;
}

bool conv_check_per_channel(const struct type *parameter, const struct type *filter,
                            struct error *err)
{
    return parameter->rank == RANK_UNKNOWN || filter->rank == RANK_UNKNOWN ||
           type_is_single(parameter) ||
           !dim_conflict(type_span(parameter, 0, parameter->rank), filter->dims[0]) ||
           error_set(err, ERROR_INVALID, "%s is not one for each channel of the filter %s",
                     type_text(parameter).text, type_text(filter).text);
}

double conv_operations(const struct step *step)
{
    const struct shape *filter = &step->in[CONV_FILTER].shape;
    return 2.0 * (double)shape_count(&step->out[0].shape) *
           (double)shape_span(filter, 1, filter->rank);
}

unsigned conv_mixed_axes(const struct node *node)
{
    bool is_dense = node->inputs[CONV_FILTER]->type.rank == 2;
    return is_dense ? AXIS_BIT(node->inputs[CONV_X]->type.rank - 1)
                    : AXIS_BIT(1) | AXIS_BIT(2) | AXIS_BIT(3);
}

/* `channels` matters only if `groups` is 0. */
static struct conv_filter conv_filter(const struct tensor *weights, int64_t groups,
                                      int64_t channels)
{
    const int64_t *dims = weights->shape.dims;
    bool is_dense = weights->shape.rank == 2;
    int64_t depth = dims[weights->shape.rank - 1];
    return (struct conv_filter){
        .filters = (size_t)dims[0],
        .height = is_dense ? 1 : (size_t)dims[1],
        .width = is_dense ? 1 : (size_t)dims[2],
        .depth = (size_t)depth,
        .groups = is_dense || !depth ? 1 : (size_t)(groups ? groups : channels / depth),
        .weights = *weights,
    };
}

struct conv_filter conv_step_filter(const struct step *step, int64_t groups)
{
    const struct shape *x = &step->in[CONV_X].shape;
    return conv_filter(&step->in[CONV_FILTER], groups, x->dims[x->rank - 1]);
}

struct conv_filter conv_step_quantized_filter(const struct step *step, int64_t groups,
                                              size_t zero_points_input)
{
    struct conv_filter filter = conv_step_filter(step, groups);
    filter.zero_points = step->in[zero_points_input];
    return filter;
}

bool conv_filter_is_fixed(const struct node *node, int64_t groups, struct conv_filter *filter)
{
    const struct type *x = &node->inputs[CONV_X]->type;
    struct dim channels = x->rank >= 1 ? x->dims[x->rank - 1] : dim_unknown();
    struct tensor weights = value_tensor(node->inputs[CONV_FILTER]);
    if (!node->inputs[CONV_FILTER]->is_constant || (!groups && !dim_is_const(channels)))
        return false;
    *filter = conv_filter(&weights, groups, channels.size);
    return filter->filters > 0 && filter->groups > 0 && filter->filters % filter->groups == 0;
}

bool conv_quantized_filter_is_fixed(const struct node *node, int64_t groups,
                                    size_t zero_points_input, struct conv_filter *filter)
{
    const struct value *zero_points = node->inputs[zero_points_input];
    if (!zero_points->is_constant || !conv_filter_is_fixed(node, groups, filter))
        return false;
    filter->zero_points = value_tensor(zero_points);
    filter->is_symmetric = true;
    for (size_t i = 0; i < shape_count(&filter->zero_points.shape); i++)
        filter->is_symmetric &= conv_filter_coding(filter, i).offset == -INT8_MIN;
    return true;
}

struct conv_job conv_job(const struct step *step, const struct window *window,
                         const struct conv_filter *filter)
{
    const struct shape *in = &step->in[CONV_X].shape, *out = &step->out[0].shape;
    struct conv_job job = {
        .step = step,
        .kernels = step->kernels,
        .filter = *filter,
        .channels = filter->depth * filter->groups,
        .pixels = shape_span(out, 0, out->rank - 1),
        .x = step->in[CONV_X].data,
        .y = step->out[0].data,
        .y_stride = step->out_row_stride ? step->out_row_stride : filter->filters,
    };
    if (filter->weights.shape.rank == 2) {
        job.down = job.across = window_unit_axis();
        job.across.in = job.across.out = (int64_t)job.pixels;
    } else {
        job.down = window_resolve(window, 0, in->dims[1], (int64_t)filter->height, out->dims[1]);
        job.across = window_resolve(window, 1, in->dims[2], (int64_t)filter->width, out->dims[2]);
    }
    return job;
}
