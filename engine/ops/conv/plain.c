/* engine/ops/conv/plain.c: convolution as the loops of its definition, and by im2col and OpenBLAS.
 * Both keep the filter's order, with quantised weights as whole numbers in floats. */
#include <string.h>

#include "engine/ops/conv/conv.h"
#include "kernels/blas.h"

static size_t packed_bytes(const struct conv_filter *filter, const struct kernels *kernels UNUSED)
{
    return filter->filters * conv_filter_size(filter) * sizeof(float);
}

static void pack(const struct conv_filter *filter, const struct kernels *kernels UNUSED,
                 void *packed)
{
    for (size_t o = 0; o < filter->filters; o++)
        conv_filter_read(filter, o, (float *)packed + o * conv_filter_size(filter), 1);
}

static float read_input(const struct conv_job *job, size_t index)
{
    if (!conv_filter_is_quantized(&job->filter))
        return ((const float *)job->x)[index];
    return (float)((((const uint8_t *)job->x)[index] ^ job->coding.flip) - job->coding.offset);
}

/* Takes the finished sum of one output. Integer sums wrap, as they do in 32-bit lanes. */
static void write_output(const struct conv_job *job, size_t pixel, size_t channel, double sum)
{
    size_t at = pixel * job->y_stride + channel;
    if (conv_filter_is_quantized(&job->filter)) {
        int32_t whole = (int32_t)(int64_t)sum;
        if (job->requantization)
            job->kernels->quantized.requantize((uint8_t *)job->y + at, 0, &whole, 0, 1, 1, channel,
                                               job->requantization);
        else
            ((int32_t *)job->y)[at] = whole;
        return;
    }
    sum += job->bias ? job->bias[channel] : 0;
    sum += job->residual ? job->residual[pixel * job->filter.filters + channel] : 0;
    sum = sum < job->lowest ? job->lowest : sum;
    ((float *)job->y)[at] = (float)(sum > job->highest ? job->highest : sum);
}

static void activate(const struct conv_job *job, size_t first, size_t count)
{
    if (job->activation.kind != UNARY_NONE)
        conv_activate(job, (float *)job->y + first * job->y_stride, count, job->filter.filters);
}

static double sum_taps(const struct conv_job *job, struct conv_cursor at, size_t channel)
{
    const struct conv_filter *filter = &job->filter;
    const float *weights = (const float *)job->packed + channel * conv_filter_size(filter);
    size_t group_start = channel / (filter->filters / filter->groups) * filter->depth;
    struct tap_range down = window_taps(&job->down, at.row);
    struct tap_range across = window_taps(&job->across, at.column);
    double sum = 0;
    for (int64_t i = down.begin; filter->depth && i < down.end; i++) {
        for (int64_t j = across.begin; j < across.end; j++) {
            int64_t row = down.first + (i - down.begin) * job->down.dilation;
            int64_t column = across.first + (j - across.begin) * job->across.dilation;
            size_t input = conv_input_index(job, at.image, row, column) + group_start;
            const float *tap = weights + ((size_t)i * filter->width + (size_t)j) * filter->depth;
            for (size_t c = 0; c < filter->depth; c++)
                sum += (double)read_input(job, input + c) * tap[c];
        }
    }
    return sum;
}

static void run_pixels(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct conv_job *job = context;
    struct conv_cursor at = conv_cursor_at(job, begin);
    for (size_t pixel = begin; pixel < end; pixel++, conv_cursor_advance(job, &at))
        for (size_t channel = 0; channel < job->filter.filters; channel++)
            write_output(job, pixel, channel, sum_taps(job, at, channel));
    activate(job, begin, end - begin);
}

static void run_plain(const struct conv_job *job)
{
    size_t cost = job->filter.filters * (conv_filter_size(&job->filter) + 1);
    step_parallel_ranges(job->step, job->pixels, cost, run_pixels, job);
}

const struct conv_algorithm conv_plain = {
    .packed_bytes = packed_bytes,
    .pack = pack,
    .run = run_plain,
};

enum {
    BLOCK_PIXELS = 128,
    BLOCK_FILTERS = 256,
    EXACT_DEPTH = 256, /* this many products of bytes add up to less than 2^24 */
};

struct blas_scratch {
    double sums[BLOCK_PIXELS * BLOCK_FILTERS];
    float partial[BLOCK_PIXELS * BLOCK_FILTERS];
    float patches[];
};

static size_t block_pixels(const struct conv_job *job)
{
    size_t room = (SCRATCH_BYTES - sizeof(struct blas_scratch)) / sizeof(float);
    return MIN(room / conv_filter_size(&job->filter), BLOCK_PIXELS);
}

static void gather_patch(const struct conv_job *job, struct conv_cursor at, size_t group,
                         float *patch)
{
    const struct conv_filter *filter = &job->filter;
    struct tap_range down = window_taps(&job->down, at.row);
    struct tap_range across = window_taps(&job->across, at.column);
    memset(patch, 0, conv_filter_size(filter) * sizeof *patch);
    for (int64_t i = down.begin; i < down.end; i++) {
        for (int64_t j = across.begin; j < across.end; j++) {
            int64_t row = down.first + (i - down.begin) * job->down.dilation;
            int64_t column = across.first + (j - across.begin) * job->across.dilation;
            size_t input = conv_input_index(job, at.image, row, column) + group * filter->depth;
            float *tap = patch + ((size_t)i * filter->width + (size_t)j) * filter->depth;
            for (size_t c = 0; c < filter->depth; c++)
                tap[c] = read_input(job, input + c);
        }
    }
}

static void multiply_block(const struct conv_job *job, struct blas_scratch *scratch, size_t m,
                           size_t first_filter, size_t n)
{
    size_t size = conv_filter_size(&job->filter);
    size_t stretch = conv_filter_is_quantized(&job->filter) ? EXACT_DEPTH : size;
    memset(scratch->sums, 0, m * n * sizeof *scratch->sums);
    for (size_t k = 0; k < size; k += stretch) {
        multiply_blas(&(struct matrix_product){
            .dtype = DTYPE_F32,
            .m = m,
            .n = n,
            .k = MIN(stretch, size - k),
            .a = scratch->patches + k,
            .b = (const float *)job->packed + first_filter * size + k,
            .c = scratch->partial,
            .a_stride = size,
            .b_stride = size,
            .c_stride = n,
            .b_is_transposed = true,
        });
        for (size_t i = 0; i < m * n; i++)
            scratch->sums[i] += scratch->partial[i];
    }
}

static void run_block(const void *context, size_t task, void *memory)
{
    const struct conv_job *job = context;
    struct blas_scratch *scratch = memory;
    size_t first = task * block_pixels(job), m = MIN(block_pixels(job), job->pixels - first);
    size_t group_filters = job->filter.filters / job->filter.groups;

    for (size_t group = 0; group < job->filter.groups; group++) {
        struct conv_cursor at = conv_cursor_at(job, first);
        for (size_t i = 0; i < m; i++, conv_cursor_advance(job, &at))
            gather_patch(job, at, group, scratch->patches + i * conv_filter_size(&job->filter));
        for (size_t done = 0; done < group_filters; done += BLOCK_FILTERS) {
            size_t channel = group * group_filters + done;
            size_t n = MIN(BLOCK_FILTERS, group_filters - done);
            multiply_block(job, scratch, m, channel, n);
            for (size_t i = 0; i < m; i++)
                for (size_t j = 0; j < n; j++)
                    write_output(job, first + i, channel + j, scratch->sums[i * n + j]);
        }
    }
    activate(job, first, m);
}

static void run_blas(const struct conv_job *job)
{
    step_parallel(job->step, ceil_div(job->pixels, block_pixels(job)), run_block, job);
}

const struct conv_algorithm conv_blas = {
    .packed_bytes = packed_bytes,
    .pack = pack,
    .run = run_blas,
};
