#include "engine/ops/conv/tiling.h"

enum {
    BLOCK_INPUT_BYTES = 256 << 10, /* leaves most of a second-level cache to weights and outputs */
    FEWEST_BLOCK_ROWS = 48,        /* with fewer, fetching a panel costs more than using it */
    MOST_BLOCK_ROWS = 256,
    WAITING_ROWS = 24,              /* with fewer, a product only waits for its weights */
    HIDING_ROWS = 64,               /* with this many, a panel arrives while the last is used */
    TASKS_PER_THREAD = 4,           /* so that a slow thread holds the others up little */
    LEAST_TASK_PRODUCTS = 400000,   /* a few microseconds */
    MOST_TASK_PRODUCTS = 200000000, /* a few milliseconds, so that a run can be stopped */
};

struct panels panels_of(const struct conv_filter *filter, const struct kernels *kernels)
{
    size_t group_filters = filter->filters / filter->groups;
    size_t vectors = ceil_div(group_filters, kernels->lanes);
    size_t per_group = ceil_div(vectors, kernels->gemm.panel_vectors);
    return (struct panels){per_group * filter->groups, per_group, group_filters, vectors,
                           kernels->lanes};
}

struct panel panel_at(const struct panels *panels, size_t index)
{
    size_t group = index / panels->per_group, within = index % panels->per_group;
    size_t begin = share_start(panels->group_vectors, panels->per_group, within) * panels->lanes;
    size_t end = share_start(panels->group_vectors, panels->per_group, within + 1) * panels->lanes;
    return (struct panel){
        .group = group,
        .first_filter = group * panels->group_filters + begin,
        .filters = MIN(end, panels->group_filters) - begin,
        .first_column = group * panels->group_vectors * panels->lanes + begin,
        .columns = end - begin,
    };
}

void panels_pack_f32(const struct conv_filter *filter, const struct kernels *kernels, float *to)
{
    struct panels panels = panels_of(filter, kernels);
    size_t size = conv_filter_size(filter);
    for (size_t p = 0; p < panels.count; p++) {
        struct panel panel = panel_at(&panels, p);
        const float *from = (const float *)filter->weights.data + panel.first_filter * size;
        kernels->transpose.of_32_bits(to + panel.first_column * size, (ptrdiff_t)panel.columns,
                                      from, (ptrdiff_t)size, panel.filters, size);
    }
}

struct tiling tiling_plan(const struct conv_job *job, size_t rows, size_t depth, size_t row_bytes,
                          size_t max_rows)
{
    struct tiling tiling = {.panels = panels_of(&job->filter, job->kernels), .rows = rows};
    size_t columns = panels_columns(&tiling.panels);
    size_t threads = MAX(job->step->parallel->threads, 1);
    size_t block_rows = MIN(MAX(BLOCK_INPUT_BYTES / row_bytes, FEWEST_BLOCK_ROWS), MOST_BLOCK_ROWS);
    tiling.row_blocks = MAX((rows + block_rows / 2) / block_rows, ceil_div(rows, max_rows));

    /* However few the rows are, the weights take as long to arrive. */
    double products = (double)MAX(rows, WAITING_ROWS) * (double)depth * (double)columns;
    /* Tasks that share rows of bytes each gather them, so there are fewer of those. */
    size_t per_thread =
        conv_filter_is_quantized(&job->filter) ? TASKS_PER_THREAD / 2 : TASKS_PER_THREAD;
    double shared = MIN(products / LEAST_TASK_PRODUCTS, (double)(threads * per_thread));
    size_t wanted = (size_t)MAX(threads > 1 ? shared : 1, products / MOST_TASK_PRODUCTS + 1);

    /* Rows stay in their thread's cache from layer to layer, so split those if there are enough.
     * Otherwise each thread reads all of what is not split, so split the larger: images or weights.
     * Few panels do not share out evenly, though. */
    double image_bytes = (double)rows * (double)(row_bytes + columns * sizeof(float));
    size_t panels = tiling.panels.count;
    if (wanted > 1 && (rows >= threads * HIDING_ROWS ||
                       image_bytes > (double)columns * (double)depth * sizeof(float) ||
                       (panels % threads && panels < 3 * threads))) {
        size_t blocks = MIN(ceil_div(wanted, panels), rows / FEWEST_BLOCK_ROWS);
        blocks = round_up(MAX(tiling.row_blocks, blocks), threads);
        tiling.row_blocks = MAX(tiling.row_blocks, MIN(blocks, rows / (FEWEST_BLOCK_ROWS / 2)));
    }
    tiling.panel_runs = MIN(ceil_div(wanted, tiling.row_blocks), tiling.panels.count);
    return tiling;
}

struct tile tiling_tile(const struct tiling *tiling, size_t task)
{
    size_t block = task / tiling->panel_runs, run = task % tiling->panel_runs;
    size_t first_row = share_start(tiling->rows, tiling->row_blocks, block);
    return (struct tile){
        .first_row = first_row,
        .rows = share_start(tiling->rows, tiling->row_blocks, block + 1) - first_row,
        .first_panel = share_start(tiling->panels.count, tiling->panel_runs, run),
        .end_panel = share_start(tiling->panels.count, tiling->panel_runs, run + 1),
    };
}
