/* engine/ops/conv/gemm_integer.c: quantised convolution as a matrix product of gathered patches.
 *
 * Where the CPU multiplies bytes and the weights less their zero points fit in bytes, they stay
 * bytes; each filter's sum of weights, kept after the panels, makes up for the input's zero point.
 * Otherwise both sides are widened to 16 bits less their zero points. So they are for a tile that
 * would saturate too many sums to mend. */
#include <string.h>

#include "base/mem.h"
#include "engine/ops/conv/tiling.h"

enum {
    SUMS_ROWS = 72,      /* the sums stay in the first-level cache */
    LANES_PER_RISK = 24, /* with more risks, mending takes longer than words */
    CHUNK = 16,          /* bytes that one instruction copies */
};

struct product_scratch {
    int32_t sums[SUMS_ROWS * WIDEST_PANEL];
    uint8_t rest[]; /* a widened panel; patches as gathered, and as the kernel wants them; risks */
};

struct layout {
    size_t element_bytes; /* 1 or 2 */
    size_t depth;         /* the filter's size, in whole 32-bit lanes */
    size_t panels_bytes;
    bool saturates;
    struct panels panels;
};

struct product {
    const struct conv_job *job;
    struct layout layout;
    struct tiling tiling;
};

static struct layout layout_of(const struct conv_filter *filter, const struct kernels *kernels)
{
    struct layout layout = {
        .element_bytes = filter->is_symmetric && kernels->gemm.bytes ? 1 : 2,
        .panels = panels_of(filter, kernels),
    };
    layout.saturates = layout.element_bytes == 1 && kernels->gemm.saturation.mend;
    layout.depth = round_up(conv_filter_size(filter), sizeof(int32_t) / layout.element_bytes);
    layout.panels_bytes = panels_columns(&layout.panels) * layout.depth * layout.element_bytes;
    return layout;
}

static size_t packed_bytes(const struct conv_filter *filter, const struct kernels *kernels)
{
    struct layout layout = layout_of(filter, kernels);
    return layout.panels_bytes + panels_columns(&layout.panels) * sizeof(int32_t);
}

/* Weights that are stored as the panel wants them only change places, a lane at a time. */
static void pack_lanes(const struct conv_filter *filter, const struct kernels *kernels,
                       struct panel panel, void *to, int32_t *column_sums)
{
    size_t size = conv_filter_size(filter), lanes = size / sizeof(int32_t);
    const uint8_t *from = (const uint8_t *)filter->weights.data + panel.first_filter * size;
    kernels->transpose.of_32_bits(to, (ptrdiff_t)panel.columns, from, (ptrdiff_t)lanes,
                                  panel.filters, lanes);
    for (size_t j = 0; j < panel.filters; j++)
        column_sums[j] = kernels->bytewise.sum_row(from + j * size, size, byte_coding(true, 0));
}

static void pack(const struct conv_filter *filter, const struct kernels *kernels, void *packed)
{
    struct layout layout = layout_of(filter, kernels);
    int32_t *column_sums = (int32_t *)((char *)packed + layout.panels_bytes);
    size_t size = conv_filter_size(filter);
    for (size_t p = 0; p < layout.panels.count; p++) {
        struct panel panel = panel_at(&layout.panels, p);
        void *to = (char *)packed + panel.first_column * layout.depth * layout.element_bytes;
        if (layout.element_bytes == 1 && filter->weights.dtype == DTYPE_I8 &&
            size == layout.depth && (uintptr_t)filter->weights.data % sizeof(int32_t) == 0) {
            pack_lanes(filter, kernels, panel, to, column_sums + panel.first_column);
            continue;
        }
        for (size_t j = 0; j < panel.filters; j++) {
            const uint8_t *from =
                (const uint8_t *)filter->weights.data + (panel.first_filter + j) * size;
            struct byte_coding coding = conv_filter_coding(filter, panel.first_filter + j);
            int32_t sum = 0;
            for (size_t k = 0; k < size; k++) {
                int32_t weight = (from[k] ^ coding.flip) - coding.offset;
                if (layout.element_bytes == 1)
                    ((int8_t *)to)[(k / 4 * panel.columns + j) * 4 + k % 4] = (int8_t)weight;
                else
                    ((int16_t *)to)[(k / 2 * panel.columns + j) * 2 + k % 2] = (int16_t)weight;
                sum += weight;
            }
            column_sums[panel.first_column + j] = sum;
        }
    }
}

static void gather_patch(const struct conv_job *job, struct conv_cursor at, size_t group,
                         uint8_t *patch)
{
    const struct conv_filter *filter = &job->filter;
    struct tap_range down = window_taps(&job->down, at.row);
    struct tap_range across = window_taps(&job->across, at.column);
    size_t columns = (size_t)(across.end - across.begin);
    if ((size_t)(down.end - down.begin) < filter->height || columns < filter->width)
        memset(patch, job->coding.offset ^ job->coding.flip, conv_filter_size(filter));

    size_t joined = filter->groups == 1 && job->across.dilation == 1 ? columns : 1;
    for (int64_t i = down.begin; i < down.end; i++) {
        int64_t row = down.first + (i - down.begin) * job->down.dilation;
        for (size_t j = 0; j < columns; j += joined) {
            int64_t column = across.first + (int64_t)j * job->across.dilation;
            size_t input = conv_input_index(job, at.image, row, column) + group * filter->depth;
            size_t tap = (size_t)i * filter->width + (size_t)across.begin + j;
            memcpy(patch + tap * filter->depth, (const uint8_t *)job->x + input,
                   joined * filter->depth);
        }
    }
}

/* May read and write on to the end of the last chunk. */
static inline void copy_chunks(uint8_t *to, const uint8_t *from, size_t length)
{
    if (length > (size_t)4 * CHUNK) {
        memcpy(to, from, length);
        return;
    }
    for (size_t k = 0; k < length; k += CHUNK)
        memcpy(to + k, from + k, CHUNK);
}

/* Gathers up to `most` patches of one output row by whole chunks, which is much faster for few
 * channels. Stops where a patch, or a chunk, would stick out of the image. */
static size_t gather_inner_patches(const struct conv_job *job, struct conv_cursor at, size_t most,
                                   uint8_t *patch, size_t depth)
{
    const struct window_axis *down = &job->down, *across = &job->across;
    int64_t top = at.row * down->stride - down->before,
            left = at.column * across->stride - across->before;
    if (job->filter.groups > 1 || across->dilation > 1 || top < 0 || left < 0 ||
        top + (down->kernel - 1) * down->dilation >= down->in)
        return 0;

    size_t length = job->filter.width * job->channels, height = job->filter.height;
    size_t line = conv_input_index(job, 0, 1, 0), step = (size_t)across->stride * job->channels;
    size_t line_step = line * (size_t)down->dilation, start = (size_t)left * job->channels,
           count = 0;
    const uint8_t *image = (const uint8_t *)job->x + conv_input_index(job, at.image, top, 0);
    if (start + round_up(length, CHUNK) <= line)
        count = MIN(most, (line - start - round_up(length, CHUNK)) / step + 1);
    const uint8_t *from = image + start;
    if (length <= CHUNK && height == 3) { /* most networks' first layer */
        for (size_t p = 0; p < count; p++, from += step, patch += depth) {
            memcpy(patch, from, CHUNK);
            memcpy(patch + length, from + line_step, CHUNK);
            memcpy(patch + 2 * length, from + 2 * line_step, CHUNK);
        }
        return count;
    }
    for (size_t p = 0; p < count; p++, from += step, patch += depth)
        for (size_t i = 0; i < height; i++)
            copy_chunks(patch + i * length, from + i * line_step, length);
    return count;
}

/* The tile's patches as stored bytes: in the input itself, or gathered into `room`. */
static const uint8_t *find_patches(const struct conv_job *job, struct tile tile, size_t group,
                                   size_t depth, uint8_t *room)
{
    if (job->filter.groups == 1 && depth == job->channels && conv_reads_pixels_in_order(job))
        return (const uint8_t *)job->x + tile.first_row * depth;

    for (size_t done = 0; done < tile.rows;) {
        struct conv_cursor at = conv_cursor_at(job, tile.first_row + done);
        size_t most = MIN(tile.rows - done, (size_t)(job->across.out - at.column));
        size_t count = gather_inner_patches(job, at, most, room + done * depth, depth);
        if (!count)
            gather_patch(job, at, group, room + done * depth);
        done += MAX(count, 1);
    }
    return room;
}

/* A tile's rows, as the kernel wants them. */
struct patches {
    const uint8_t *at;
    size_t element_bytes;
    const struct gemm_risk *risks;
    size_t n_risks;
};

static struct patches prepare_patches(const struct product *product, struct tile tile, size_t group,
                                      uint8_t *room)
{
    const struct conv_job *job = product->job;
    const struct layout *layout = &product->layout;
    size_t size = tile.rows * layout->depth;
    const uint8_t *stored = find_patches(job, tile, group, layout->depth, room);
    uint8_t *converted = room + round_up(size + CHUNK, MEM_ALIGNMENT);
    struct patches patches = {.at = stored, .element_bytes = 1};
    if (layout->element_bytes == 1 && job->coding.flip) {
        job->kernels->quantized.flip(converted, stored, size);
        patches.at = converted;
    }
    if (layout->saturates) {
        struct gemm_risk *risks = (void *)(converted + size);
        patches.risks = risks;
        patches.n_risks = job->kernels->gemm.saturation.find_risks(
            risks, size / sizeof(int32_t) / LANES_PER_RISK, patches.at, tile.rows, layout->depth);
    }
    if (layout->element_bytes == 1 && patches.n_risks != SIZE_MAX)
        return patches;
    job->kernels->quantized.widen((int16_t *)converted, stored, size, job->coding);
    return (struct patches){.at = converted, .element_bytes = 2};
}

/* Takes the risks of the product's rows off the list. */
static void mend_rows(const struct conv_job *job, const struct gemm_integer *gemm, size_t first,
                      struct patches *patches)
{
    size_t count = 0;
    while (count < patches->n_risks && patches->risks[count].row < first + gemm->m)
        count++;
    job->kernels->gemm.saturation.mend(gemm, patches->risks, count, first);
    patches->risks += count;
    patches->n_risks -= count;
}

static void store_sums(const struct conv_job *job, const struct gemm_integer *gemm, size_t pixel,
                       struct panel panel)
{
    size_t at = pixel * job->y_stride + panel.first_filter;
    if (job->requantization)
        job->kernels->quantized.requantize((uint8_t *)job->y + at, job->y_stride, gemm->c,
                                           panel.columns, gemm->m, gemm->n, panel.first_filter,
                                           job->requantization);
    for (size_t i = 0; !job->requantization && i < gemm->m; i++)
        memcpy((int32_t *)job->y + at + i * job->y_stride, gemm->c + i * panel.columns,
               gemm->n * sizeof(int32_t));
}

static void multiply_panel(const struct product *product, struct tile tile, struct panel panel,
                           struct patches patches, struct product_scratch *scratch)
{
    const struct conv_job *job = product->job;
    const struct layout *layout = &product->layout;
    bool is_bytes = patches.element_bytes == 1;
    const int32_t *column_sums =
        (const int32_t *)((const char *)job->packed + layout->panels_bytes);
    size_t column_bytes = layout->depth * layout->element_bytes,
           panel_bytes = panel.columns * column_bytes;
    struct gemm_integer gemm = {
        .n = panel.filters,
        .row_bytes = layout->depth * patches.element_bytes,
        .panel = (const char *)job->packed + panel.first_column * column_bytes,
        .column_sums = is_bytes ? column_sums + panel.first_column : NULL,
        .a_offset = job->coding.offset,
        .c = scratch->sums,
    };
    conv_choose_upcoming(job, (const char *)gemm.panel + panel_bytes, column_sums, panel_bytes,
                         &gemm.upcoming, &gemm.upcoming_bytes);
    if (layout->saturates && !is_bytes) {
        job->kernels->gemm.saturation.widen_panel((int32_t *)scratch->rest, gemm.panel,
                                                  layout->depth / sizeof(int32_t), panel.columns);
        gemm.panel = scratch->rest;
    }

    size_t parts = MAX(ceil_div(tile.rows, SUMS_ROWS), 1);
    gemm.upcoming_bytes /= parts;
    for (size_t first = 0; parts; parts--, first += gemm.m) {
        gemm.m = (tile.rows - first) / parts;
        gemm.a = patches.at + first * gemm.row_bytes;
        (is_bytes ? job->kernels->gemm.bytes : job->kernels->gemm.words)(&gemm);
        if (gemm.upcoming_bytes)
            gemm.upcoming = (const char *)gemm.upcoming + gemm.upcoming_bytes;
        if (patches.n_risks)
            mend_rows(job, &gemm, first, &patches);
        store_sums(job, &gemm, tile.first_row + first, panel);
    }
}

static size_t widened_panel_bytes(const struct product *product)
{
    const struct kernels *kernels = product->job->kernels;
    size_t columns = product->layout.saturates ? kernels->gemm.panel_vectors * kernels->lanes : 0;
    return columns * product->layout.depth * sizeof(int16_t);
}

static void run_task(const void *context, size_t task, void *memory)
{
    const struct product *product = context;
    struct product_scratch *scratch = memory;
    struct tile tile = tiling_tile(&product->tiling, task);
    struct patches patches = {0};
    for (size_t p = tile.first_panel, group = 0; p < tile.end_panel; p++) {
        struct panel panel = panel_at(&product->tiling.panels, p);
        if (p == tile.first_panel || panel.group != group)
            patches = prepare_patches(product, tile, panel.group,
                                      scratch->rest + widened_panel_bytes(product));
        group = panel.group;
        multiply_panel(product, tile, panel, patches, scratch);
    }
}

static void run(const struct conv_job *job)
{
    struct product product = {.job = job, .layout = layout_of(&job->filter, job->kernels)};
    size_t depth = product.layout.depth, row_bytes = depth * product.layout.element_bytes;
    size_t room = SCRATCH_BYTES - sizeof(struct product_scratch) - widened_panel_bytes(&product) -
                  CHUNK - MEM_ALIGNMENT;
    product.tiling =
        tiling_plan(job, job->pixels, depth, row_bytes, room / (depth * (1 + sizeof(int16_t))));
    step_parallel(job->step, tiling_tasks(&product.tiling), run_task, &product);
}

const struct conv_algorithm conv_gemm_integer = {
    .packed_bytes = packed_bytes,
    .pack = pack,
    .run = run,
};
