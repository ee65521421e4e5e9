/* engine/ops/conv/winograd.c: 3x3 convolution with fewer multiplications. Tiles of the image are
 * transformed, multiplied position by position with the transformed filter, and transformed back.
 * The packed filter is one matrix of panels for each position, and then a pixel of zeros. */
#include "engine/ops/conv/winograd.h"

#include <math.h>
#include <string.h>

#include "engine/ops/conv/tiling.h"

enum { MOST_BLOCK_TILES = 256 };

static size_t matrix_floats(const struct conv_filter *filter, const struct kernels *kernels)
{
    return round_up(filter->filters, kernels->lanes) * filter->depth;
}

static size_t packed_bytes(const struct conv_filter *filter, const struct kernels *kernels)
{
    return (winograd_positions(filter->shortcut.tile) * matrix_floats(filter, kernels) +
            filter->depth) *
           sizeof(float);
}

/* Three taps, as a polynomial, at each of the points; scaled as Lagrange's interpolation asks. */
static inline void transform_taps(size_t size, double g0, double g1, double g2, double *out)
{
    const double a = size == 2 ? 1 : WINOGRAD_A, b = WINOGRAD_B;
    double a_scale = size == 2 ? 0.5 : 1 / (2 * a * a * (a * a - b * b));
    out[0] = size == 2 ? g0 : g0 * (1 / (a * a * b * b));
    out[1] = (g0 + a * a * g2 + a * g1) * a_scale;
    out[2] = (g0 + a * a * g2 - a * g1) * a_scale;
    out[3] = (g0 + b * b * g2 + b * g1) * (1 / (2 * b * b * (b * b - a * a)));
    out[4] = (g0 + b * b * g2 - b * g1) * (1 / (2 * b * b * (b * b - a * a)));
    out[size + 1] = g2;
}

/* Positions go column by column, as in the kernels. */
static inline void transform_filter(struct winograd_tile size, const float *taps, size_t tap_stride,
                                    float *out, size_t position_stride)
{
    double across[3][WINOGRAD_LARGEST_SPAN], down[WINOGRAD_LARGEST_SPAN];
    for (size_t i = 0; i < 3; i++, taps += 3 * tap_stride)
        transform_taps(size.width, taps[0], taps[tap_stride], taps[2 * tap_stride], across[i]);
    for (size_t j = 0; j < size.width + 2; j++) {
        transform_taps(size.height, across[0][j], across[1][j], across[2][j], down);
        for (size_t i = 0; i < size.height + 2; i++, out += position_stride)
            *out = (float)down[i];
    }
}

static void pack(const struct conv_filter *filter, const struct kernels *kernels, void *packed)
{
    struct panels panels = panels_of(filter, kernels);
    struct winograd_tile size = filter->shortcut.tile;
    size_t depth = filter->depth;
    for (size_t p = 0; p < panels.count; p++) {
        struct panel panel = panel_at(&panels, p);
        const float *from = (const float *)filter->weights.data + panel.first_filter * 9 * depth;
        for (size_t c = 0; c < depth; c++) {
            /* The positions' matrices lie a power of two apart, so write each in whole lines. */
            float staged[WINOGRAD_LARGEST_SPAN * WINOGRAD_LARGEST_SPAN][WIDEST_PANEL];
            for (size_t j = 0; j < panel.filters; j++)
                transform_filter(size, from + j * 9 * depth + c, depth, &staged[0][0] + j,
                                 WIDEST_PANEL);
            float *to = (float *)packed + panel.first_column * depth + c * panel.columns;
            for (size_t position = 0; position < winograd_positions(size); position++)
                memcpy(to + position * matrix_floats(filter, kernels), staged[position],
                       panel.filters * sizeof(float));
        }
    }
}

/* Some tiles on their way through. For each position there is a matrix with a row for each tile. */
struct block {
    const struct conv_job *job;
    struct winograd_tile size;
    size_t first_tile, tiles;
    size_t row_floats, position_stride;
    float *inputs, *products;
};

static size_t tiles_down(const struct conv_job *job)
{
    return ceil_div((size_t)job->down.out, job->filter.shortcut.tile.height);
}

static size_t tiles_across(const struct conv_job *job)
{
    return ceil_div((size_t)job->across.out, job->filter.shortcut.tile.width);
}

size_t winograd_count_tiles(const struct conv_job *job)
{
    size_t images = job->pixels / (size_t)(job->down.out * job->across.out);
    return images * tiles_down(job) * tiles_across(job);
}

static struct block block_of(const struct conv_job *job, struct winograd_tile size, size_t first,
                             size_t tiles)
{
    enum { LINE_FLOATS = 16 };
    size_t row_floats = round_up(MAX(job->filter.depth, job->filter.filters), LINE_FLOATS);
    /* An odd number of cache lines spreads the positions over the cache's sets. */
    return (struct block){job,  size, first, tiles, row_floats, tiles * row_floats | LINE_FLOATS,
                          NULL, NULL};
}

/* The tile's first output. */
static struct conv_cursor locate_tile(const struct conv_job *job, size_t index)
{
    struct winograd_tile size = job->filter.shortcut.tile;
    size_t wide = tiles_across(job), high = tiles_down(job), line = index / wide;
    return (struct conv_cursor){line / high, (int64_t)(line % high * size.height),
                                (int64_t)(index % wide * size.width)};
}

static void advance_tile(const struct conv_job *job, struct conv_cursor *at)
{
    at->column += (int64_t)job->filter.shortcut.tile.width;
    if (at->column < job->across.out)
        return;
    *at = (struct conv_cursor){at->image, at->row + (int64_t)job->filter.shortcut.tile.height, 0};
    if (at->row >= job->down.out)
        *at = (struct conv_cursor){at->image + 1, 0, 0};
}

void winograd_read_tiles(const struct conv_job *job, const struct winograd_block *inputs,
                         const float *zeros)
{
    struct winograd_tile size = job->filter.shortcut.tile;
    size_t width = (size_t)job->across.in, step = job->channels;
    struct winograd_input tile = {
        job->filter.shortcut.tile, inputs->channels, {0}, inputs->at, inputs->position_stride};
    struct conv_cursor at = locate_tile(job, inputs->first_tile);
    for (size_t t = 0; t < inputs->tiles;
         t++, advance_tile(job, &at), tile.out += inputs->row_floats) {
        const float **pixel = tile.pixels;
        for (int64_t i = 0; i < (int64_t)size.height + 2; i++) {
            const float *line =
                conv_pixel_or(job, at.image, at.row - job->down.before + i, 0, NULL);
            size_t inside = line ? width : 0, x = (size_t)(at.column - job->across.before);
            for (size_t j = 0; j < size.width + 2; j++, x++)
                *pixel++ = x < inside ? line + x * step + inputs->first_channel : zeros;
        }
        job->kernels->winograd.input(&tile);
    }
}

void winograd_write_tiles(const struct conv_job *job, const struct winograd_block *products)
{
    size_t width = (size_t)job->across.out, height = (size_t)job->down.out,
           first = products->first_channel;
    struct winograd_output tile = {
        .size = job->filter.shortcut.tile,
        .channels = products->channels,
        .position_stride = products->position_stride,
        .bias = job->bias ? job->bias + first : NULL,
        .y_stride = job->y_stride,
        .addend_stride = job->filter.filters,
        .image_width = width,
        .lowest = job->lowest,
        .highest = job->highest,
    };
    struct conv_cursor at = locate_tile(job, products->first_tile);
    for (size_t t = 0; t < products->tiles; t++, advance_tile(job, &at)) {
        size_t pixel = (at.image * height + (size_t)at.row) * width + (size_t)at.column;
        tile.rows = MIN(tile.size.height, height - (size_t)at.row);
        tile.columns = MIN(tile.size.width, width - (size_t)at.column);
        tile.products = products->at + t * products->row_floats;
        tile.addend = job->residual ? job->residual + pixel * tile.addend_stride + first : NULL;
        tile.y = (float *)job->y + pixel * job->y_stride + first;
        job->kernels->winograd.output(&tile);
        for (size_t i = 0; i < tile.rows; i++)
            conv_activate(job, tile.y + i * width * job->y_stride, tile.columns, tile.channels);
    }
}

static struct winograd_block part_of(const struct block *block, float *at, size_t channels,
                                     size_t begin, size_t end)
{
    return (struct winograd_block){
        .first_tile = block->first_tile + begin,
        .tiles = end - begin,
        .channels = channels,
        .at = at + begin * block->row_floats,
        .row_floats = block->row_floats,
        .position_stride = block->position_stride,
    };
}

static const float *matrix_of(const struct conv_job *job, size_t position)
{
    return (const float *)job->packed + position * matrix_floats(&job->filter, job->kernels);
}

static void transform_inputs(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct block *block = context;
    struct winograd_block part = part_of(block, block->inputs, block->job->channels, begin, end);
    winograd_read_tiles(block->job, &part, matrix_of(block->job, winograd_positions(block->size)));
}

static void multiply_position(const void *context, size_t position, void *scratch UNUSED)
{
    const struct block *block = context;
    const struct conv_job *job = block->job;
    const float *rows[MOST_BLOCK_TILES], *end = matrix_of(job, winograd_positions(block->size));
    for (size_t t = 0; t < block->tiles; t++)
        rows[t] = block->inputs + position * block->position_stride + t * block->row_floats;

    struct panels panels = panels_of(&job->filter, job->kernels);
    struct gemm_f32 gemm = {
        .m = block->tiles,
        .taps = 1,
        .depth = job->channels,
        .rows = rows,
        .panel = matrix_of(job, position),
        .c_stride = block->row_floats,
        .lowest = -INFINITY,
        .highest = INFINITY,
    };
    for (size_t p = 0; p < panels.count; p++) {
        struct panel panel = panel_at(&panels, p);
        const float *next = gemm.panel + panel.columns * gemm.depth;
        gemm.n = panel.filters;
        gemm.c = block->products + position * block->position_stride + panel.first_filter;
        conv_choose_upcoming(job, next, end, (size_t)(next - gemm.panel) * sizeof(float),
                             &gemm.upcoming, &gemm.upcoming_bytes);
        job->kernels->gemm.f32(&gemm);
        gemm.panel = next;
    }
}

static void transform_outputs(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct block *block = context;
    struct winograd_block part =
        part_of(block, block->products, block->job->filter.filters, begin, end);
    winograd_write_tiles(block->job, &part);
}

struct blocking {
    const struct conv_job *job;
    struct winograd_tile size;
    size_t tiles, blocks;
};

/* One thread takes a block all the way. Each position's products replace the previous position's
 * inputs, which halves the memory. */
static void run_block(const void *context, size_t task, void *scratch)
{
    const struct blocking *blocking = context;
    size_t first = share_start(blocking->tiles, blocking->blocks, task);
    size_t end = share_start(blocking->tiles, blocking->blocks, task + 1);
    struct block block = block_of(blocking->job, blocking->size, first, end - first);
    block.products = scratch;
    block.inputs = block.products + block.position_stride;
    transform_inputs(&block, 0, block.tiles, NULL);
    for (size_t position = 0; position < winograd_positions(block.size); position++)
        multiply_position(&block, position, NULL);
    transform_outputs(&block, 0, block.tiles, NULL);
}

/* With too few tiles to go round, the threads share each stage of a single block instead. */
static void run_stages(const struct conv_job *job, struct winograd_tile size, size_t tiles)
{
    struct block block = block_of(job, size, 0, tiles);
    block.inputs = job->step->workspace;
    block.products = block.inputs + winograd_positions(size) * block.position_stride;
    size_t tile_cost = 2 * winograd_positions(size) * block.row_floats * sizeof(float);
    step_parallel_ranges(job->step, tiles, tile_cost, transform_inputs, &block);
    step_parallel(job->step, winograd_positions(size), multiply_position, &block);
    step_parallel_ranges(job->step, tiles, tile_cost, transform_outputs, &block);
}

static size_t workspace_bytes(const struct conv_job *job)
{
    struct winograd_tile size = job->filter.shortcut.tile;
    size_t tiles = winograd_count_tiles(job);
    if (tiles > MOST_BLOCK_TILES)
        return 0;
    return 2 * winograd_positions(size) * block_of(job, size, 0, tiles).position_stride *
           sizeof(float);
}

static void run(const struct conv_job *job)
{
    struct winograd_tile size = job->filter.shortcut.tile;
    size_t tiles = winograd_count_tiles(job), threads = job->step->parallel->threads;
    size_t tile_bytes =
        (winograd_positions(size) + 1) * block_of(job, size, 0, 1).position_stride * sizeof(float);
    size_t least = winograd_balanced_rows(job->kernels);
    size_t room = job->kernels->cache_bytes * 3 / 10; /* the weights pass through the rest */
    size_t block_tiles = MIN(MAX(room / tile_bytes, 4 * least / 3), MOST_BLOCK_TILES / 2);
    size_t blocks =
        MAX((tiles + block_tiles / 2) / block_tiles, ceil_div(tiles, SCRATCH_BYTES / tile_bytes));

    /* In blocks, each thread reads all the weights. In stages, the tiles pass between the cores. */
    bool has_large_filter =
        packed_bytes(&job->filter, job->kernels) > 2 * job->kernels->cache_bytes;
    if (threads > 1 && job->step->workspace &&
        tiles < threads * (has_large_filter ? 3 * least / 2 : least / 3)) {
        run_stages(job, size, tiles);
        return;
    }
    blocks = round_up(blocks, threads);
    blocks = MIN(blocks, tiles);
    step_parallel(job->step, blocks, run_block, &(struct blocking){job, size, tiles, blocks});
}

const struct conv_algorithm conv_winograd = {
    .packed_bytes = packed_bytes,
    .pack = pack,
    .run = run,
    .workspace_bytes = workspace_bytes,
};
