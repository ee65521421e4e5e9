/* engine/ops/conv/winograd.h: what the forms of Winograd's convolution share. Tiles are counted
 * row by row, through all the images. */
#pragma once
#include "engine/ops/conv/conv.h"

static inline size_t winograd_positions(struct winograd_tile size)
{
    return (size.height + 2) * (size.width + 2);
}

/* With fewer rows than this, a product waits for its weights to come from memory. */
static inline size_t winograd_balanced_rows(const struct kernels *kernels)
{
    return kernels->lanes * 7 / 4;
}

bool conv_winograd_rows_suits(const struct conv_filter *filter, const struct window *window,
                              const struct kernels *kernels);

size_t winograd_count_tiles(const struct conv_job *job);

/* Some channels of some tiles, transformed: a matrix for each position, with a row for each tile.
 */
struct winograd_block {
    size_t first_tile, tiles, first_channel, channels;
    float *at;
    size_t row_floats, position_stride;
};

/* `zeros` is a pixel of them. */
void winograd_read_tiles(const struct conv_job *job, const struct winograd_block *inputs,
                         const float *zeros);
void winograd_write_tiles(const struct conv_job *job, const struct winograd_block *products);
