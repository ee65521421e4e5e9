/* engine/ops/conv/depthwise.c: float convolution with one filter for each channel. */
#include "engine/ops/conv/tiling.h"

/* A band's rows share their input in the first-level cache, and its output stays in the second. */
enum { MOST_BAND_ROWS = 16, LEAST_BAND_PRODUCTS = 100000 };
enum { MOST_LINE_PRODUCTS = 1 << 26 }; /* a longer line is cut up, so that a run can be stopped */

static size_t packed_bytes(const struct conv_filter *filter, const struct kernels *kernels)
{
    return conv_filter_size(filter) * round_up(filter->filters, kernels->lanes) * sizeof(float);
}

static void pack(const struct conv_filter *filter, const struct kernels *kernels, void *packed)
{
    for (size_t o = 0; o < filter->filters; o++)
        conv_filter_read(filter, o, (float *)packed + o, round_up(filter->filters, kernels->lanes));
}

static struct depthwise_axis axis_of(const struct window_axis *axis)
{
    return (struct depthwise_axis){axis->in,     axis->out,      axis->kernel,
                                   axis->stride, axis->dilation, axis->before};
}

/* Whole rows, or a part of one. */
static void run_band(const struct conv_job *job, size_t pixel, size_t rows, size_t columns)
{
    struct conv_cursor at = conv_cursor_at(job, pixel);
    struct depthwise_f32 band = {
        .channels = job->channels,
        .down = axis_of(&job->down),
        .across = axis_of(&job->across),
        .x = job->x ? (const float *)job->x + conv_input_index(job, at.image, 0, 0) : NULL,
        .filter = job->packed,
        .bias = job->bias,
        .addend = job->residual ? job->residual + pixel * job->channels : NULL,
        .y = (float *)job->y + pixel * job->y_stride,
        .y_stride = job->y_stride,
        .lowest = job->lowest,
        .highest = job->highest,
        .activation = job->early_activation,
    };
    band.down.out = (ptrdiff_t)rows;
    band.down.before -= at.row * job->down.stride;
    band.across.out = (ptrdiff_t)columns;
    band.across.before -= at.column * job->across.stride;
    job->kernels->depthwise.f32(&band);
    conv_activate(job, band.y, rows * columns, job->channels);
}

struct banding {
    const struct conv_job *job;
    size_t lines, tasks;
};

static void run_task(const void *context, size_t task, void *scratch UNUSED)
{
    const struct banding *banding = context;
    size_t height = (size_t)banding->job->down.out, width = (size_t)banding->job->across.out;
    size_t end = share_start(banding->lines, banding->tasks, task + 1);
    for (size_t line = share_start(banding->lines, banding->tasks, task), rows; line < end;
         line += rows) {
        rows = MIN(end - line, height - line % height);
        run_band(banding->job, line * width, rows, width);
    }
}

static void run_pixels(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct conv_job *job = context;
    for (size_t width = (size_t)job->across.out, count; begin < end; begin += count) {
        count = MIN(end - begin, width - begin % width);
        run_band(job, begin, 1, count);
    }
}

static void run(const struct conv_job *job)
{
    size_t width = (size_t)job->across.out, lines = job->pixels / width;
    size_t line_floats = width * job->channels, threads = job->step->parallel->threads;
    size_t pixel_products = job->channels * conv_filter_size(&job->filter);
    if (width > MOST_LINE_PRODUCTS / pixel_products) {
        step_parallel_ranges(job->step, job->pixels, pixel_products / 16, run_pixels, job);
        return;
    }
    size_t least_rows = ceil_div(LEAST_BAND_PRODUCTS, line_floats * conv_filter_size(&job->filter));
    size_t rows = MIN(job->kernels->cache_bytes / 4 / sizeof(float) / line_floats, MOST_BAND_ROWS);
    size_t tasks = round_up(ceil_div(lines, MAX(rows, 1)), threads);
    tasks = MIN(tasks, ceil_div(lines, least_rows));
    step_parallel(job->step, tasks, run_task, &(struct banding){job, lines, tasks});
}

const struct conv_algorithm conv_depthwise = {
    .packed_bytes = packed_bytes,
    .pack = pack,
    .run = run,
    .takes_hard_swish = true,
};
