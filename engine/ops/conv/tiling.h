/* engine/ops/conv/tiling.h: cuts a product of pixels and filters into panels and tasks. */
#pragma once
#include "engine/ops/conv/conv.h"

/* Part `index` of `count` things shared evenly among `parts` starts here. */
static inline size_t share_start(size_t count, size_t parts, size_t index)
{
    return index * (count / parts) + MIN(index, count % parts);
}

enum { WIDEST_PANEL = 64 }; /* in columns, on any instruction set */

/* Each group's filters are shared evenly among its panels, so that none is left narrow. */
struct panels {
    size_t count, per_group, group_filters, group_vectors, lanes;
};

struct panel {
    size_t group, first_filter, filters;
    size_t first_column, columns; /* the same, counting the padding of each group */
};

struct panels panels_of(const struct conv_filter *filter, const struct kernels *kernels);
struct panel panel_at(const struct panels *panels, size_t index);

static inline size_t panels_columns(const struct panels *panels)
{
    return panels->count / panels->per_group * panels->group_vectors * panels->lanes;
}

/* Writes a float filter as panels_columns * conv_filter_size numbers, but leaves the padding. */
void panels_pack_f32(const struct conv_filter *filter, const struct kernels *kernels, float *to);

/* A task is a block of rows, by a run of panels. */
struct tiling {
    struct panels panels;
    size_t rows, row_blocks, panel_runs;
};

struct tile {
    size_t first_row, rows, first_panel, end_panel;
};

/* `row_bytes` is the input that one row keeps in the cache, and `depth` its multiplications for
 * each filter. No block has more than `max_rows`. */
struct tiling tiling_plan(const struct conv_job *job, size_t rows, size_t depth, size_t row_bytes,
                          size_t max_rows);
struct tile tiling_tile(const struct tiling *tiling, size_t task);

static inline size_t tiling_tasks(const struct tiling *tiling)
{
    return tiling->row_blocks * tiling->panel_runs;
}
