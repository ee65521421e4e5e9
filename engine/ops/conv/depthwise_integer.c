/* engine/ops/conv/depthwise_integer.c: quantised convolution with one filter for each channel.
 *
 * The image rows under the kernel are stacked, two or four to a 32-bit lane, into padded lines. The
 * packed filter is stacked likewise, and ends in each channel's sum of weights. */
#include <string.h>

#include "engine/ops/conv/conv.h"

enum { PIECE_BYTES = 24 << 10 }; /* of lines, which should stay in the first-level cache */

static const struct depthwise_integer_kernels *kernels_for(const struct conv_filter *filter,
                                                           const struct kernels *kernels)
{
    bool takes_bytes = filter->is_symmetric && kernels->depthwise.bytes.sum;
    return takes_bytes ? &kernels->depthwise.bytes : &kernels->depthwise.words;
}

static size_t filter_lanes(const struct conv_filter *filter, const struct kernels *kernels)
{
    size_t stacks = ceil_div(filter->height, kernels_for(filter, kernels)->stacked_rows);
    return stacks * filter->width * round_up(filter->filters, kernels->lanes);
}

static size_t packed_bytes(const struct conv_filter *filter, const struct kernels *kernels)
{
    return (filter_lanes(filter, kernels) + round_up(filter->filters, kernels->lanes)) *
           sizeof(int32_t);
}

static void pack(const struct conv_filter *filter, const struct kernels *kernels, void *packed)
{
    size_t rows = kernels_for(filter, kernels)->stacked_rows, bits = 32 / rows;
    size_t padded = round_up(filter->filters, kernels->lanes);
    int32_t *sums = (int32_t *)packed + filter_lanes(filter, kernels);
    const uint8_t *from = filter->weights.data;
    for (size_t o = 0; o < filter->filters; o++) {
        struct byte_coding coding = conv_filter_coding(filter, o);
        for (size_t i = 0; i < filter->height; i++) {
            for (size_t j = 0; j < filter->width; j++) {
                int32_t weight = (*from++ ^ coding.flip) - coding.offset;
                ((uint32_t *)packed)[(i / rows * filter->width + j) * padded + o] |=
                    ((uint32_t)weight & ((1U << bits) - 1)) << i % rows * bits;
                sums[o] += weight;
            }
        }
    }
}

/* A row of the output goes in pieces. The scratch memory holds a piece's lines, and then a row of
 * the input's zero point, which stands for those outside the image. */
struct pieces {
    const struct conv_job *job;
    const struct depthwise_integer_kernels *kernels;
    size_t pixels, columns, stacks, line_lanes;
    bool is_sparse; /* a piece is one pixel, and its lines hold only the columns under its taps */
    size_t tap_offsets[CONV_DEPTHWISE_INTEGER_TAPS];
};

static size_t columns_under(const struct window_axis *across, size_t pixels)
{
    return (pixels - 1) * (size_t)across->stride +
           (size_t)((across->kernel - 1) * across->dilation) + 1;
}

static void stack_columns(const struct pieces *pieces, struct conv_cursor at, int64_t origin,
                          int64_t columns, size_t stack, int32_t *line, const uint8_t *zeros)
{
    const struct conv_job *job = pieces->job;
    int64_t begin = MIN(MAX(-origin, 0), columns),
            end = MAX(MIN(job->across.in - origin, columns), begin);
    size_t stacked = pieces->kernels->stacked_rows;
    int padding = stacked == 4 ? job->coding.offset : 0;
    if (begin > 0)
        memset(line, padding, (size_t)begin * job->channels * sizeof *line);
    if (end < columns)
        memset(line + (size_t)end * job->channels, padding,
               (size_t)(columns - end) * job->channels * sizeof *line);

    const uint8_t *rows[4];
    for (size_t i = 0; i < stacked; i++) {
        int64_t tap = (int64_t)(stack * stacked + i);
        int64_t row = at.row * job->down.stride - job->down.before + tap * job->down.dilation;
        bool inside = tap < job->down.kernel && row >= 0 && row < job->down.in && begin < end;
        rows[i] =
            inside ? (const uint8_t *)job->x + conv_input_index(job, at.image, row, origin + begin)
                   : zeros;
    }
    pieces->kernels->stack(line + (size_t)begin * job->channels, rows,
                           (size_t)(end - begin) * job->channels, job->coding);
}

static void stack_piece(const struct pieces *pieces, struct conv_cursor at, size_t pixels,
                        int32_t *line, const uint8_t *zeros)
{
    const struct window_axis *across = &pieces->job->across;
    int64_t origin = at.column * across->stride - across->before;
    for (size_t stack = 0; stack < pieces->stacks; stack++, line += pieces->line_lanes) {
        if (!pieces->is_sparse)
            stack_columns(pieces, at, origin, (int64_t)columns_under(across, pixels), stack, line,
                          zeros);
        for (int64_t k = 0; pieces->is_sparse && k < across->kernel; k++)
            stack_columns(pieces, at, origin + k * across->dilation, 1, stack,
                          line + (size_t)k * pieces->job->channels, zeros);
    }
}

static void run_lines(const void *context, size_t begin, size_t end, void *scratch)
{
    const struct pieces *pieces = context;
    const struct conv_job *job = pieces->job;
    size_t width = (size_t)job->across.out, y_bytes = job->requantization ? 1 : sizeof(int32_t);
    int32_t *lines = scratch;
    uint8_t *zeros = memset(lines + pieces->stacks * pieces->line_lanes,
                            job->coding.offset ^ job->coding.flip, pieces->columns * job->channels);
    struct depthwise_integer row = {
        .channels = job->channels,
        .taps = pieces->stacks * job->filter.width,
        .x = lines,
        .x_step = pieces->is_sparse ? 0 : (size_t)job->across.stride * job->channels,
        .tap_offsets = pieces->tap_offsets,
        .filter = job->packed,
        .filter_sums = (const int32_t *)job->packed + filter_lanes(&job->filter, job->kernels),
        .x_offset = job->coding.offset,
        .y_stride = job->y_stride,
        .requantization = job->requantization,
    };
    for (size_t line = begin; line < end; line++) {
        struct conv_cursor at = conv_cursor_at(job, line * width);
        for (size_t first = 0; first < width; first += row.pixels) {
            at.column = (int64_t)first;
            row.pixels = MIN(pieces->pixels, width - first);
            row.y = (char *)job->y + (line * width + first) * job->y_stride * y_bytes;
            stack_piece(pieces, at, row.pixels, lines, zeros);
            pieces->kernels->sum(&row);
        }
    }
}

static void run(const struct conv_job *job)
{
    enum { BLOCK = DEPTHWISE_INTEGER_BLOCK, LINE_LANES = 16 };
    struct pieces pieces;
    pieces.job = job;
    pieces.kernels = kernels_for(&job->filter, job->kernels);
    pieces.stacks = ceil_div(job->filter.height, pieces.kernels->stacked_rows);
    size_t width = (size_t)job->across.out,
           column_bytes = pieces.stacks * job->channels * sizeof(int32_t);
    size_t stride = (size_t)job->across.stride, dilation = (size_t)job->across.dilation;
    size_t fitting = MAX(PIECE_BYTES / column_bytes / stride / BLOCK, 1) * BLOCK;
    /* Neighbouring pieces both stack the columns that a dilated kernel spans. */
    size_t least = round_up(2 * (job->filter.width - 1) * (dilation - 1) / stride, BLOCK);
    pieces.pixels = MIN(MAX(fitting, least), round_up(width, BLOCK));
    pieces.columns = columns_under(&job->across, pieces.pixels);
    pieces.is_sparse = pieces.columns > SCRATCH_BYTES / 2 / column_bytes;
    if (pieces.is_sparse) {
        pieces.pixels = dilation = 1;
        pieces.columns = job->filter.width;
    }
    pieces.line_lanes = round_up(pieces.columns * job->channels + job->kernels->lanes, LINE_LANES);
    for (size_t tap = 0; tap < pieces.stacks * job->filter.width; tap++)
        pieces.tap_offsets[tap] = tap / job->filter.width * pieces.line_lanes +
                                  tap % job->filter.width * dilation * job->channels;
    size_t line_cost = width * job->channels * (conv_filter_size(&job->filter) + 3) / 2;
    step_parallel_ranges(job->step, job->pixels / width, line_cost, run_lines, &pieces);
}

const struct conv_algorithm conv_depthwise_integer = {
    .packed_bytes = packed_bytes,
    .pack = pack,
    .run = run,
};
