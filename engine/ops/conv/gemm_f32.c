/* engine/ops/conv/gemm_f32.c: float convolution as a matrix product whose rows are read through a
 * table of pointers into the image. Taps outside it point at zeros, kept after the weights. */
#include <math.h>
#include <string.h>

#include "engine/ops/conv/tiling.h"

/* With fewer channels than this, a whole row of the kernel is read as one tap. */
enum { FEW_CHANNELS = 16, LONGEST_JOINED_ROW = 256 };

/* Joining the pairs' sums takes a shallow filter too long, unless it saves half-empty vectors. */
static bool is_paired(const struct conv_filter *filter, const struct kernels *kernels)
{
    size_t most = kernels->gemm.most_paired;
    return filter->groups == 1 && filter->depth % 2 == 0 && filter->filters <= most &&
           (filter->filters <= most - kernels->lanes / 2 || conv_filter_size(filter) >= 64);
}

static size_t paired_columns(const struct conv_filter *filter, const struct kernels *kernels)
{
    return round_up(filter->filters, kernels->lanes / 2);
}

static size_t weight_count(const struct conv_filter *filter, const struct kernels *kernels)
{
    struct panels panels = panels_of(filter, kernels);
    size_t columns =
        is_paired(filter, kernels) ? paired_columns(filter, kernels) : panels_columns(&panels);
    return columns * conv_filter_size(filter);
}

static size_t packed_bytes(const struct conv_filter *filter, const struct kernels *kernels)
{
    size_t zeros = MAX(filter->depth * filter->groups, LONGEST_JOINED_ROW);
    return (weight_count(filter, kernels) + zeros) * sizeof(float);
}

static void pack_pairs(const struct conv_filter *filter, const struct kernels *kernels, float *to)
{
    size_t size = conv_filter_size(filter), columns = paired_columns(filter, kernels);
    const float *from = filter->weights.data;
    for (size_t j = 0; j < filter->filters; j++)
        for (size_t k = 0; k < size; k++)
            to[(k / 2 * columns + j) * 2 + k % 2] = from[j * size + k];
}

static void pack(const struct conv_filter *filter, const struct kernels *kernels, void *packed)
{
    if (is_paired(filter, kernels))
        pack_pairs(filter, kernels, packed);
    else
        panels_pack_f32(filter, kernels, packed);
}

struct product {
    const struct conv_job *job;
    struct tiling tiling;
    size_t taps, depth; /* as the kernel sees them */
    bool joins_rows, is_paired;
    const float *zeros;
};

/* A joined kernel row that sticks out of the image is copied to `*spare`, with its zeros. */
static const float *padded_row(const struct product *product, const float *line, int64_t column,
                               float **spare)
{
    const struct conv_job *job = product->job;
    struct tap_range taps = window_taps(&job->across, column);
    if (taps.begin == taps.end)
        return product->zeros;
    float *copy = memset(*spare, 0, product->depth * sizeof(float));
    memcpy(copy + (size_t)taps.begin * job->channels, line + (size_t)taps.first * job->channels,
           (size_t)(taps.end - taps.begin) * job->channels * sizeof(float));
    *spare += product->depth;
    return copy;
}

static void point_at_pixels(const float **entries, size_t count, const float *first, size_t step)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        entries[i] = first + i * step;
}

/* Fills the entries of one tap for `count` outputs in a row. `line` is the image row under it. */
static void point_along(const struct product *product, const float *line, int64_t column,
                        int64_t tap, const float **entries, size_t count, float **spare)
{
    const struct window_axis *across = &product->job->across;
    int64_t starts = across->in - (product->joins_rows ? across->kernel - 1 : 0);
    size_t inside = line ? (size_t)MAX(starts, 0) : 0, channels = product->job->channels;
    size_t x = (size_t)(column * across->stride - across->before + tap * across->dilation);
    size_t stride = (size_t)across->stride;
    for (size_t i = 0; i < count;) {
        size_t run = x < inside ? MIN(count - i, (inside - x - 1) / stride + 1) : 0;
        if (run) {
            point_at_pixels(entries + i, run, line + x * channels, stride * channels);
        } else {
            run = 1;
            entries[i] = line && product->joins_rows
                             ? padded_row(product, line, column + (int64_t)i, spare)
                             : product->zeros;
        }
        i += run;
        x += run * stride;
    }
}

static void fill_table(const struct product *product, struct tile tile, const float **table)
{
    const struct conv_job *job = product->job;
    if (conv_reads_pixels_in_order(job)) {
        point_at_pixels(table, tile.rows, (const float *)job->x + tile.first_row * job->channels,
                        job->channels);
        return;
    }
    float *spare = (float *)(table + product->taps * tile.rows);
    int64_t row_taps = product->joins_rows ? 1 : job->across.kernel;
    for (size_t done = 0, count; done < tile.rows; done += count) {
        struct conv_cursor at = conv_cursor_at(job, tile.first_row + done);
        count = MIN(tile.rows - done, (size_t)(job->across.out - at.column));
        const float **entries = table + done;
        for (int64_t i = 0; i < job->down.kernel; i++) {
            int64_t y = at.row * job->down.stride - job->down.before + i * job->down.dilation;
            const float *line = conv_pixel_or(job, at.image, y, 0, NULL);
            for (int64_t j = 0; j < row_taps; j++, entries += tile.rows)
                point_along(product, line, at.column, j, entries, count, &spare);
        }
    }
}

/* Goes down the panel in blocks that fit the cache: several taps, or a part of one. */
static void multiply_panel(const struct product *product, struct tile tile, struct panel panel,
                           const float *const *table)
{
    const struct conv_job *job = product->job;
    size_t size = product->taps * product->depth, block_depth = job->kernels->gemm.block_depth;
    size_t tap_step = MAX(block_depth / product->depth, 1);
    size_t depth_step =
        round_up(ceil_div(product->depth, ceil_div(product->depth, block_depth)), 2);
    size_t columns =
        product->is_paired ? paired_columns(&job->filter, job->kernels) : panel.columns;
    size_t first_output = tile.first_row * job->filter.filters + panel.first_filter;
    struct gemm_f32 gemm = {
        .m = tile.rows,
        .n = panel.filters,
        .panel = (const float *)job->packed + panel.first_column * size,
        .bias = job->bias ? job->bias + panel.first_filter : NULL,
        .addend = job->residual ? job->residual + first_output : NULL,
        .c = (float *)job->y + tile.first_row * job->y_stride + panel.first_filter,
        .addend_stride = job->filter.filters,
        .c_stride = job->y_stride,
        .is_paired = product->is_paired,
    };
    for (size_t tap = 0; tap < product->taps; tap += tap_step) {
        for (size_t k = 0; k < product->depth; k += depth_step) {
            gemm.taps = MIN(tap_step, product->taps - tap);
            gemm.depth = MIN(depth_step, product->depth - k);
            gemm.rows = table + tap * tile.rows;
            gemm.offset = panel.group * job->filter.depth + k;
            bool is_last = tap + gemm.taps == product->taps && k + gemm.depth == product->depth;
            gemm.lowest = is_last ? job->lowest : -INFINITY;
            gemm.highest = is_last ? job->highest : INFINITY;
            gemm.activation = is_last ? job->early_activation : (struct unary){0};

            size_t used = gemm.taps * gemm.depth * columns;
            const float *next = gemm.panel + used;
            conv_choose_upcoming(job, next, product->zeros, used * sizeof(float), &gemm.upcoming,
                                 &gemm.upcoming_bytes);
            job->kernels->gemm.f32(&gemm);

            gemm.panel = next;
            gemm.bias = NULL;
            gemm.addend = gemm.c;
            gemm.addend_stride = gemm.c_stride;
        }
    }
}

static void run_task(const void *context, size_t task, void *scratch)
{
    const struct product *product = context;
    struct tile tile = tiling_tile(&product->tiling, task);
    fill_table(product, tile, scratch);
    const struct conv_job *job = product->job;
    size_t first = panel_at(&product->tiling.panels, tile.first_panel).first_filter, end = first;
    for (size_t p = tile.first_panel; p < tile.end_panel; p++) {
        struct panel panel = panel_at(&product->tiling.panels, p);
        multiply_panel(product, tile, panel, scratch);
        end += panel.filters;
    }
    conv_activate(job, (float *)job->y + tile.first_row * job->y_stride + first, tile.rows,
                  end - first);
}

static void run(const struct conv_job *job)
{
    const struct conv_filter *filter = &job->filter;
    size_t size = conv_filter_size(filter), row_depth = filter->width * filter->depth;
    bool joins_rows = filter->groups == 1 && filter->width > 1 && job->across.dilation == 1 &&
                      filter->depth < FEW_CHANNELS && row_depth <= LONGEST_JOINED_ROW &&
                      size <= CONV_LARGEST_FILTER;
    struct product product = {
        .job = job,
        .depth = joins_rows ? row_depth : filter->depth,
        .joins_rows = joins_rows,
        .is_paired = is_paired(filter, job->kernels),
        .zeros = (const float *)job->packed + weight_count(filter, job->kernels),
    };
    product.taps = size / product.depth;
    size_t row_scratch = product.taps * sizeof(float *) + (joins_rows ? size * sizeof(float) : 0);
    product.tiling = tiling_plan(job, job->pixels, size, job->channels * sizeof(float),
                                 SCRATCH_BYTES / row_scratch);
    step_parallel(job->step, tiling_tasks(&product.tiling), run_task, &product);
}

const struct conv_algorithm conv_gemm_f32 = {
    .packed_bytes = packed_bytes,
    .pack = pack,
    .run = run,
    .takes_hard_swish = true,
};
