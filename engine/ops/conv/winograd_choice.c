/* engine/ops/conv/winograd_choice.c: which form of Winograd's convolution pays best, if any. */
#include <math.h>

#include "engine/ops/conv/winograd.h"

enum { MOST_CHANNELS = 2048 }; /* so that a block of tiles fits a thread's scratch memory */

/* In multiplications for each weight of one tap. A tile of 1x1 stands for the plain product. */
static double cost(struct winograd_tile size, size_t height, size_t width,
                   const struct conv_filter *filter, const struct kernels *kernels)
{
    const double transform = 16; /* one transformed number takes as long as this many products */
    double tiles = (double)ceil_div(height, size.height) * (double)ceil_div(width, size.width);
    double rows = MAX(tiles, (double)winograd_balanced_rows(kernels));
    if (size.height == 1)
        return 9 * rows;
    return (double)winograd_positions(size) *
           (rows + tiles * transform * (1 / (double)filter->depth + 1 / (double)filter->filters));
}

/* Each group of tiles repeats the filter's transform, and shuffles it. */
static double late_cost(size_t height, size_t width, const struct conv_filter *filter,
                        const struct kernels *kernels)
{
    const double per_group = 290;
    size_t transformed_bytes = winograd_positions((struct winograd_tile){4, 4}) * filter->depth *
                               filter->filters * sizeof(float);
    if (!kernels->winograd.multiply_late || transformed_bytes < kernels->cache_bytes)
        return INFINITY;
    return per_group *
           (double)ceil_div(ceil_div(height, 4) * ceil_div(width, 4), WINOGRAD_LATE_TILES);
}

void conv_choose_winograd(struct conv_filter *filter, const struct window *window,
                          const struct shape *output, const struct kernels *kernels)
{
    if (conv_winograd_rows_suits(filter, window, kernels))
        filter->shortcut = (struct conv_shortcut){&conv_winograd_rows, {3, 1}};
    if (filter->height != 3 || filter->width != 3 || filter->groups != 1 ||
        MIN(filter->depth, filter->filters) < kernels->lanes ||
        MAX(filter->depth, filter->filters) > MOST_CHANNELS)
        return;
    for (int axis = 0; axis < 2; axis++)
        if (window->strides[axis] != 1 || window->dilations[axis] != 1)
            return;

    /* Where sizes vary, go by the rule that networks grow wide as their images shrink. */
    size_t guess = filter->depth * filter->filters <= (size_t)128 * 128 ? 28 : 14;
    size_t height = output->rank == 4 && output->dims[1] > 0 ? (size_t)output->dims[1] : guess;
    size_t width = output->rank == 4 && output->dims[2] > 0 ? (size_t)output->dims[2] : guess;
    static const struct conv_shortcut choices[] = {{&conv_winograd, {2, 2}},
                                                   {&conv_winograd, {4, 2}},
                                                   {&conv_winograd, {4, 4}},
                                                   {&conv_winograd_late, {4, 4}}};
    /* A slight gain would not repay the larger weights. */
    double least = 0.85 * cost((struct winograd_tile){1, 1}, height, width, filter, kernels);
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        double own = choices[i].algorithm == &conv_winograd_late
                         ? late_cost(height, width, filter, kernels)
                         : cost(choices[i].tile, height, width, filter, kernels);
        if (own < least) {
            least = own;
            filter->shortcut = choices[i];
        }
    }
}
