#include "engine/ops/copy.h"

#include <string.h>

#include "base/macros.h"
#include "kernels/kernels.h"

struct copy copy_between(const struct tensor *to, const struct tensor *from,
                         const struct shape *extent)
{
    struct copy copy = {to->data, from->data, dtype_size(to->dtype), walk_over(extent)};
    walk_set_dense(&copy.walk, COPY_TO, &to->shape);
    walk_set_dense(&copy.walk, COPY_FROM, &from->shape);
    return copy;
}

void copy_advance(struct copy *copy, int operand, int axis, int64_t distance)
{
    ptrdiff_t bytes =
        distance * copy->walk.axes[axis].strides[operand] * (ptrdiff_t)copy->element_size;
    if (operand == COPY_TO)
        copy->to = (char *)copy->to + bytes;
    else
        copy->from = (const char *)copy->from + bytes;
}

/* With `size` constant, each memcpy is one move. */
static ALWAYS_INLINE void copy_elements(char *to, const char *from, struct walk_axis columns,
                                        ptrdiff_t size)
{
    ptrdiff_t to_step = columns.strides[COPY_TO] * size;
    ptrdiff_t from_step = columns.strides[COPY_FROM] * size, count = (ptrdiff_t)columns.size, i = 0;
    char pattern[32];
    const ptrdiff_t per_pattern = (ptrdiff_t)sizeof pattern / size;
    if (from_step == 0 && to_step == size && count >= per_pattern) {
        for (ptrdiff_t k = 0; k < per_pattern; k++)
            memcpy(pattern + k * size, from, (size_t)size);
        for (; i + per_pattern <= count; i += per_pattern)
            memcpy(to + i * size, pattern, sizeof pattern);
    }
    for (; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, (size_t)size);
}

static void copy_block(const void *context, const struct walk_block *block)
{
    const struct copy *copy = context;
    ptrdiff_t size = (ptrdiff_t)copy->element_size;
    struct walk_axis columns = block->columns;
    for (size_t row = 0; row < block->rows.size; row++) {
        char *to = (char *)copy->to + walk_offset(block, COPY_TO, row, 0) * size;
        const char *from = (const char *)copy->from + walk_offset(block, COPY_FROM, row, 0) * size;
        if (columns.strides[COPY_TO] == 1 && columns.strides[COPY_FROM] == 1)
            memcpy(to, from, columns.size * copy->element_size);
        else if (size == 1)
            copy_elements(to, from, columns, 1);
        else if (size == 2)
            copy_elements(to, from, columns, 2);
        else if (size == 4)
            copy_elements(to, from, columns, 4);
        else
            copy_elements(to, from, columns, 8);
    }
}

/* A transposition walks over tiles. Two more operands count the row and column where one begins. */
enum { TILE_ROW = COPY_FROM + 1, TILE_COLUMN, TILE_SIDE = 64 };
/* A target of this size is out of the cache by the time it is read. */
enum { STREAMING_BYTES = 16 << 20, STREAMING_TILE_SIDE = 1024 };

struct tiling {
    const struct copy *copy;
    transpose_kernel *kernel;       /* or NULL */
    struct walk_axis rows, columns; /* the source is dense along a row, the target down a column */
    size_t tile_rows, tile_columns;
};

static void transpose_tile(const struct tiling *tiling, const ptrdiff_t *offsets)
{
    const struct copy *copy = tiling->copy;
    struct walk_axis rows = tiling->rows, columns = tiling->columns;
    rows.size = MIN(tiling->tile_rows, rows.size - (size_t)offsets[TILE_ROW]);
    columns.size = MIN(tiling->tile_columns, columns.size - (size_t)offsets[TILE_COLUMN]);
    ptrdiff_t size = (ptrdiff_t)copy->element_size;
    if (tiling->kernel)
        tiling->kernel((char *)copy->to + offsets[COPY_TO] * size, columns.strides[COPY_TO],
                       (const char *)copy->from + offsets[COPY_FROM] * size,
                       rows.strides[COPY_FROM], rows.size, columns.size);
    else
        copy_block(copy,
                   &(struct walk_block){{offsets[COPY_TO], offsets[COPY_FROM]}, columns, rows});
}

static void transpose_tiles(const void *context, const struct walk_block *block)
{
    for (size_t row = 0; row < block->rows.size; row++) {
        for (size_t column = 0; column < block->columns.size; column++) {
            ptrdiff_t offsets[WALK_OPERANDS];
            for (int operand = 0; operand < WALK_OPERANDS; operand++)
                offsets[operand] = walk_offset(block, operand, row, column);
            transpose_tile(context, offsets);
        }
    }
}

/* A tile that is narrow one way is longer the other. */
static size_t tile_length(size_t length, size_t breadth)
{
    return MIN(length, TILE_SIDE * MAX(TILE_SIDE / breadth, 1));
}

static struct walk_axis tile_axis(struct walk_axis axis, size_t length, int counter)
{
    axis.size = ceil_div(axis.size, length);
    axis.strides[counter] = 1;
    for (int operand = 0; operand < WALK_OPERANDS; operand++)
        axis.strides[operand] *= (ptrdiff_t)length;
    return axis;
}

static void transpose(const struct step *step, const struct copy *copy, int dense_axis)
{
    struct walk walk = copy->walk;
    int last = walk.rank - 1;
    struct tiling tiling = {
        .copy = copy, .rows = walk.axes[last], .columns = walk.axes[dense_axis]};
    if (copy->element_size == 1)
        tiling.kernel = step->kernels->transpose.of_8_bits;
    if (copy->element_size == 4)
        tiling.kernel = step->kernels->transpose.of_32_bits;
    tiling.tile_rows = tile_length(tiling.rows.size, tiling.columns.size);
    tiling.tile_columns = tile_length(tiling.columns.size, tiling.rows.size);
    if (copy->element_size == 4 && walk_count(&walk) >= STREAMING_BYTES / 4) {
        tiling.kernel = step->kernels->transpose.of_32_bits_streaming;
        /* Tiles begin on cache lines, and are large, as each ends by waiting for its stores. */
        tiling.tile_columns =
            MIN(tiling.columns.size, STREAMING_TILE_SIDE * MAX(16 / tiling.rows.size, 1));
        tiling.tile_rows =
            MIN(tiling.rows.size, TILE_SIDE * MAX(STREAMING_TILE_SIDE / tiling.tile_columns, 1));
    }

    walk.axes[last] = tile_axis(tiling.rows, tiling.tile_rows, TILE_ROW);
    walk.axes[dense_axis] = tile_axis(tiling.columns, tiling.tile_columns, TILE_COLUMN);
    walk_coalesce(&walk);
    walk_run(step, &walk, 2 * tiling.tile_rows * tiling.tile_columns * copy->element_size,
             transpose_tiles, &tiling);
}

enum { FEW_ELEMENTS = 256 }; /* which take less time to copy than to share out */

void copy_run(const struct step *step, struct copy copy)
{
    if (walk_count(&copy.walk) == 0)
        return;
    walk_coalesce(&copy.walk);
    const struct walk_axis *inner = &copy.walk.axes[copy.walk.rank - 1];
    if (copy.walk.rank == 2 && walk_count(&copy.walk) <= FEW_ELEMENTS) {
        copy_block(&copy, &(struct walk_block){.rows = copy.walk.axes[0], .columns = *inner});
        return;
    }
    bool reads_across = inner->strides[COPY_TO] == 1 && inner->strides[COPY_FROM] > 1;
    for (int axis = 0; reads_across && axis < copy.walk.rank - 1; axis++) {
        if (copy.walk.axes[axis].strides[COPY_FROM] == 1) {
            transpose(step, &copy, axis);
            return;
        }
    }
    walk_run(step, &copy.walk, 2 * copy.element_size, copy_block, &copy);
}

void copy_transposed(const struct step *step, void *to, const struct tensor *from, const int *perm)
{
    struct copy copy = {to, from->data, dtype_size(from->dtype), walk_over(&from->shape)};
    walk_set_dense(&copy.walk, COPY_FROM, &from->shape);
    struct walk source = copy.walk;
    struct shape shape = {.rank = source.rank};
    for (int axis = 0; axis < source.rank; axis++) {
        copy.walk.axes[axis] = source.axes[perm[axis]];
        shape.dims[axis] = from->shape.dims[perm[axis]];
    }
    walk_set_dense(&copy.walk, COPY_TO, &shape);
    copy_run(step, copy);
}
