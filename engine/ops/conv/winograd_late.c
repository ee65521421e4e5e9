/* engine/ops/conv/winograd_late.c: F(4, 3) for a small image and a large filter. Transformed at
 * load, the filter would be four times the size, and the layer would only wait for it. So it stays
 * as it is, in panels one vector wide followed by a pixel of zeros, and the kernel transforms it.
 */
#include <string.h>

#include "engine/ops/conv/winograd.h"

enum {
    TILES = WINOGRAD_LATE_TILES,
    ROWS = WINOGRAD_LARGEST_SPAN * WINOGRAD_LARGEST_SPAN * TILES, /* of a group of tiles */
    TAPS = 9,
    STAGED_CHANNELS = 48, /* an odd number of cache lines */
};

static size_t weight_count(const struct conv_filter *filter, const struct kernels *kernels)
{
    return round_up(filter->filters, kernels->lanes) * TAPS * filter->depth;
}

static size_t packed_bytes(const struct conv_filter *filter, const struct kernels *kernels)
{
    return (weight_count(filter, kernels) + filter->depth) * sizeof(float);
}

static void pack(const struct conv_filter *filter, const struct kernels *kernels, void *packed)
{
    size_t lanes = kernels->lanes, depth = filter->depth, size = TAPS * depth;
    for (size_t first = 0; first < filter->filters; first += lanes)
        for (size_t tap = 0; tap < TAPS; tap++)
            kernels->transpose.of_32_bits(
                (float *)packed + first * size + tap * lanes, (ptrdiff_t)(TAPS * lanes),
                (const float *)filter->weights.data + first * size + tap * depth, (ptrdiff_t)size,
                MIN(lanes, filter->filters - first), depth);
}

static size_t count_groups(const struct conv_job *job)
{
    return ceil_div(winograd_count_tiles(job), TILES);
}

/* The workspace holds each group's transformed inputs. */
static size_t workspace_bytes(const struct conv_job *job)
{
    return count_groups(job) * job->channels * ROWS * sizeof(float);
}

static float *inputs_of(const struct conv_job *job, size_t group)
{
    return (float *)job->step->workspace + group * job->channels * ROWS;
}

static struct winograd_block block_of(const struct conv_job *job, size_t group, size_t row_floats,
                                      float *at)
{
    return (struct winograd_block){
        .first_tile = group * TILES,
        .tiles = MIN(TILES, winograd_count_tiles(job) - group * TILES),
        .at = at,
        .row_floats = row_floats,
        .position_stride = TILES * row_floats,
    };
}

static void transform_inputs(const void *context, size_t task, void *scratch)
{
    const struct conv_job *job = context;
    size_t parts = ceil_div(job->channels, STAGED_CHANNELS), group = task / parts;
    struct winograd_block block = block_of(job, group, STAGED_CHANNELS, scratch);
    block.first_channel = task % parts * STAGED_CHANNELS;
    block.channels = MIN(STAGED_CHANNELS, job->channels - block.first_channel);
    if (block.tiles < TILES)
        memset(scratch, 0, sizeof(float) * ROWS * STAGED_CHANNELS);
    winograd_read_tiles(job, &block,
                        (const float *)job->packed + weight_count(&job->filter, job->kernels));
    job->kernels->transpose.of_32_bits(inputs_of(job, group) + block.first_channel * ROWS, ROWS,
                                       scratch, STAGED_CHANNELS, ROWS, block.channels);
}

static size_t count_panels(const struct conv_job *job)
{
    return ceil_div(job->filter.filters, job->kernels->lanes);
}

static void multiply_panel(const void *context, size_t task, void *scratch)
{
    const struct conv_job *job = context;
    size_t lanes = job->kernels->lanes, panel_floats = lanes * TAPS * job->channels;
    size_t group = task / count_panels(job), panel = task % count_panels(job);
    struct winograd_late product = {
        .depth = job->channels,
        .inputs = inputs_of(job, group),
        .filter = (const float *)job->packed + panel * panel_floats,
        .products = scratch,
    };
    product.upcoming = product.filter;
    if (panel + 1 < count_panels(job))
        product.upcoming += panel_floats;
    else if (job->step->later_weight_bytes >= panel_floats * sizeof(float))
        product.upcoming = job->step->later_weights;
    job->kernels->winograd.multiply_late(&product);

    struct winograd_block block = block_of(job, group, lanes, scratch);
    block.first_channel = panel * lanes;
    block.channels = MIN(lanes, job->filter.filters - block.first_channel);
    winograd_write_tiles(job, &block);
}

static void run(const struct conv_job *job)
{
    size_t groups = count_groups(job);
    step_parallel(job->step, groups * ceil_div(job->channels, STAGED_CHANNELS), transform_inputs,
                  job);
    step_parallel(job->step, groups * count_panels(job), multiply_panel, job);
}

const struct conv_algorithm conv_winograd_late = {
    .packed_bytes = packed_bytes,
    .pack = pack,
    .run = run,
    .workspace_bytes = workspace_bytes,
};
