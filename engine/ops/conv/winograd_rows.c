/* engine/ops/conv/winograd_rows.c: Winograd down the rows alone, for a tall kernel with a stride of
 * 2 and too few channels to fill a vector, as many networks begin.
 *
 * The even and the odd rows each meet a filter of 4 taps with a stride of 1, and F(3, 4) gives
 * three rows of the output from 6 products instead of 12. The packed filter holds, for each panel,
 * each position's two rows of the kernel. */
#include <math.h>
#include <string.h>

#include "engine/ops/conv/tiling.h"
#include "engine/ops/conv/winograd.h"

enum {
    POSITIONS = WINOGRAD_LARGEST_SPAN,
    TILE_ROWS = 3,
    PHASES = 2,
    MOST_ROW_DEPTH = 64,
    MOST_PIXELS = 120, /* of one task, along a row */
    PRODUCT_PIXELS = 24,
};

bool conv_winograd_rows_suits(const struct conv_filter *filter, const struct window *window,
                              const struct kernels *kernels)
{
    size_t row_depth = filter->width * filter->depth;
    return (filter->height == 7 || filter->height == 8) && filter->groups == 1 &&
           window->strides[0] == PHASES && window->strides[1] <= PHASES &&
           window->dilations[0] == 1 && window->dilations[1] == 1 && row_depth >= 12 &&
           row_depth <= MOST_ROW_DEPTH && filter->filters >= 2 * kernels->lanes;
}

static size_t column_floats(const struct conv_filter *filter)
{
    return (size_t)POSITIONS * PHASES * filter->width * filter->depth;
}

static size_t packed_bytes(const struct conv_filter *filter, const struct kernels *kernels)
{
    return round_up(filter->filters, kernels->lanes) * column_floats(filter) * sizeof(float);
}

/* One phase's taps, as a polynomial, at a point; scaled as Lagrange's interpolation asks. */
static float transform_taps(const float *taps, size_t step, size_t count, size_t position)
{
    const double a = WINOGRAD_A, b = WINOGRAD_B, points[] = {0, a, -a, b, -b};
    if (position == POSITIONS - 1)
        return count == 4 ? taps[3 * step] : 0;
    double value = 0;
    for (size_t i = count; i-- > 0;)
        value = value * points[position] + taps[i * step];
    for (size_t other = 0; other < COUNT_OF(points); other++)
        value /= other == position ? 1 : points[position] - points[other];
    return (float)value;
}

static void pack(const struct conv_filter *filter, const struct kernels *kernels, void *packed)
{
    struct panels panels = panels_of(filter, kernels);
    size_t row_depth = filter->width * filter->depth;
    for (size_t p = 0; p < panels.count; p++) {
        struct panel panel = panel_at(&panels, p);
        float *to = (float *)packed + panel.first_column * column_floats(filter);
        for (size_t j = 0; j < panel.filters; j++) {
            const float *from = (const float *)filter->weights.data +
                                (panel.first_filter + j) * conv_filter_size(filter);
            for (size_t k = 0; k < column_floats(filter); k++) {
                size_t phase = k / row_depth % PHASES;
                to[k * panel.columns + j] = transform_taps(
                    from + phase * row_depth + k % row_depth, PHASES * row_depth,
                    ceil_div(filter->height - phase, PHASES), k / row_depth / PHASES);
            }
        }
    }
}

/* Part of a tile of rows. Its transformed lines lie by position, and then by phase. */
struct piece {
    struct conv_cursor at;
    size_t pixels, line_floats;
    float *lines, *products;
};

static void transform_inputs(const struct conv_job *job, const struct piece *piece,
                             const float *zeros)
{
    int64_t origin = piece->at.column * job->across.stride - job->across.before;
    int64_t columns = (int64_t)(piece->pixels - 1) * job->across.stride + job->across.kernel;
    int64_t begin = MIN(MAX(-origin, 0), columns),
            end = MAX(MIN(job->across.in - origin, columns), begin);
    for (size_t line = 0; line < (size_t)POSITIONS * PHASES; line++) {
        float *start = piece->lines + line * piece->line_floats;
        memset(start, 0, (size_t)begin * job->channels * sizeof(float));
        memset(start + (size_t)end * job->channels, 0,
               (size_t)(columns - end) * job->channels * sizeof(float));
    }
    for (size_t phase = 0; phase < PHASES && begin < end; phase++) {
        const float *rows[POSITIONS];
        int64_t row = piece->at.row * PHASES - job->down.before + (int64_t)phase;
        for (size_t i = 0; i < POSITIONS; i++, row += PHASES)
            rows[i] = conv_pixel_or(job, piece->at.image, row, origin + begin, zeros);
        job->kernels->winograd.input_rows(
            piece->lines + phase * piece->line_floats + (size_t)begin * job->channels,
            PHASES * piece->line_floats, rows, (size_t)(end - begin) * job->channels);
    }
}

static void multiply(const struct conv_job *job, const struct piece *piece, struct panel panel,
                     size_t first, size_t pixels)
{
    const float *rows[PHASES * PRODUCT_PIXELS];
    for (size_t i = 0; i < pixels; i++) {
        rows[i] = piece->lines + (first + i) * (size_t)job->across.stride * job->channels;
        rows[pixels + i] = rows[i] + piece->line_floats;
    }
    struct gemm_f32 gemm = {
        .m = pixels,
        .n = panel.filters,
        .depth = job->filter.width * job->channels,
        .rows = rows,
        .panel = (const float *)job->packed + panel.first_column * column_floats(&job->filter),
        .c_stride = panel.columns,
        .lowest = -INFINITY,
        .highest = INFINITY,
    };
    size_t position_stride =
        (size_t)PRODUCT_PIXELS * WIDEST_PANEL + 16; /* spread over the cache's sets */
    for (size_t position = 0; position < POSITIONS; position++) {
        gemm.taps = position == POSITIONS - 1 && job->filter.height % 2 ? 1 : PHASES;
        gemm.offset = position * PHASES * piece->line_floats;
        gemm.c = piece->products + position * position_stride;
        job->kernels->gemm.f32(&gemm);
        gemm.panel += PHASES * gemm.depth * panel.columns;
    }

    size_t width = (size_t)job->across.out;
    size_t pixel = (piece->at.image * (size_t)job->down.out + (size_t)piece->at.row) * width +
                   (size_t)piece->at.column + first;
    struct winograd_output tile = {
        .channels = panel.filters,
        .rows = (size_t)MIN(TILE_ROWS, job->down.out - piece->at.row),
        .columns = pixels,
        .products = piece->products,
        .position_stride = position_stride,
        .bias = job->bias ? job->bias + panel.first_filter : NULL,
        .addend =
            job->residual ? job->residual + pixel * job->filter.filters + panel.first_filter : NULL,
        .y = (float *)job->y + pixel * job->y_stride + panel.first_filter,
        .y_stride = job->y_stride,
        .addend_stride = job->filter.filters,
        .image_width = width,
        .lowest = job->lowest,
        .highest = job->highest,
    };
    job->kernels->winograd.output_rows(&tile);
    for (size_t i = 0; i < tile.rows; i++)
        conv_activate(job, tile.y + i * width * job->y_stride, pixels, panel.filters);
}

static void run_task(const void *context, size_t task, void *scratch)
{
    const struct conv_job *job = context;
    size_t width = (size_t)job->across.out, pieces = ceil_div(width, MOST_PIXELS);
    size_t tiles = ceil_div((size_t)job->down.out, TILE_ROWS), tile = task / pieces;
    size_t first = share_start(width, pieces, task % pieces);
    struct piece piece = {
        .at = {tile / tiles, (int64_t)(tile % tiles * TILE_ROWS), (int64_t)first},
        .pixels = share_start(width, pieces, task % pieces + 1) - first,
        .lines = scratch,
    };
    piece.line_floats = round_up((piece.pixels * PHASES + job->filter.width) * job->channels, 16);
    float *zeros = piece.lines + (size_t)POSITIONS * PHASES * piece.line_floats;
    piece.products = zeros + piece.line_floats;
    transform_inputs(job, &piece, memset(zeros, 0, piece.line_floats * sizeof(float)));

    struct panels panels = panels_of(&job->filter, job->kernels);
    for (size_t p = 0; p < panels.count; p++)
        for (size_t done = 0; done < piece.pixels; done += PRODUCT_PIXELS)
            multiply(job, &piece, panel_at(&panels, p), done,
                     MIN(PRODUCT_PIXELS, piece.pixels - done));
}

static void run(const struct conv_job *job)
{
    size_t width = (size_t)job->across.out, height = (size_t)job->down.out;
    size_t tiles = job->pixels / width / height * ceil_div(height, TILE_ROWS);
    step_parallel(job->step, tiles * ceil_div(width, MOST_PIXELS), run_task, job);
}

const struct conv_algorithm conv_winograd_rows = {
    .packed_bytes = packed_bytes,
    .pack = pack,
    .run = run,
};
