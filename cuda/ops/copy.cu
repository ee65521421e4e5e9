/* cuda/ops/copy.cu: strided copies: Slice, Concat, Expand and Transpose. */
#include "cuda/ops/general.h"
#include "cuda/ops/strided.cuh"

extern "C" {
#include "engine/ops/operands.h"
}

enum { TO, FROM }; /* the operands of a walk */

static __global__ void copy_kernel(void *y, const void *x, uint32_t count, int bytes,
                                   strided<2> walk)
{
    uint32_t i = thread_index();
    if (i >= count)
        return;
    pack<int32_t, 2> offsets = strided_offsets(walk, i);
    set_unit(y, offsets.at[TO], unit_at(x, offsets.at[FROM], bytes), bytes);
}

/* How many neighbours can move as one unit. */
static int widening(const strided<2> &walk, int bytes, const void *y, const void *x)
{
    if (walk.strides[0][TO] != 1 || walk.strides[0][FROM] != 1)
        return 1;
    size_t lengths = walk.sizes[0].divisor;
    for (int axis = 1; axis < walk.rank; axis++)
        lengths |= (uint32_t)(walk.strides[axis][TO] | walk.strides[axis][FROM]);
    return widest_unit(lengths * bytes, y, x) / bytes;
}

static bool copy_strided(const cuda_step *step, void *y, const void *x, strided<2> walk, error *err)
{
    int bytes = (int)dtype_size(step->out->dtype), factor = widening(walk, bytes, y, x);
    walk.sizes[0] = divider_of(walk.sizes[0].divisor / factor);
    for (int axis = 1; axis < walk.rank; axis++)
        for (int32_t &stride : walk.strides[axis])
            stride /= factor;
    size_t count = strided_count(&walk);
    return launch_threads(step, err, copy_kernel, count, y, x, count, bytes * factor, walk);
}

/* Fills the output from `x` on, with these strides along the output's axes. */
static strided<2> walk_into_output(const cuda_step *step, const int64_t *x_strides)
{
    const shape *y = &step->out->shape;
    strided<2> walk = {};
    for (int axis = y->rank - 1; axis >= 0; axis--)
        strided_add(&walk, (size_t)y->dims[axis], {dense_stride(y, axis), x_strides[axis]});
    return walk;
}

static bool launch_slice(const cuda_step *step, error *err)
{
    enum { X, STARTS, ENDS, AXES, STEPS };
    const tensor *in = step->in;
    const shape *x = &in[X].shape;
    int64_t strides[MAX_RANK] = {}, offset = 0;
    for (int axis = 0; axis < x->rank; axis++)
        strides[axis] = dense_stride(x, axis);
    for (size_t i = 0; i < shape_count(&in[STARTS].shape); i++) {
        int axis = axis_from_start(list_element(&in[AXES], i, (int64_t)i), x->rank);
        int64_t start = list_element(&in[STARTS], i, 0), size = x->dims[axis];
        start += start < 0 ? size : 0;
        offset += MIN(MAX(start, 0), size - 1) * strides[axis];
        if (step->out->shape.dims[axis] > 1) /* a step that is never taken may be huge */
            strides[axis] *= list_element(&in[STEPS], i, 1);
    }
    const char *first = static_cast<const char *>(in[X].data) + offset * dtype_size(in[X].dtype);
    return copy_strided(step, step->out->data, first, walk_into_output(step, strides), err);
}

static bool launch_expand(const cuda_step *step, error *err)
{
    int64_t strides[MAX_RANK] = {};
    for (int rank = step->out->shape.rank, axis = 0; axis < rank; axis++)
        strides[axis] = broadcast_stride(&step->in->shape, axis, rank);
    return copy_strided(step, step->out->data, step->in->data, walk_into_output(step, strides),
                        err);
}

static bool launch_concat(const cuda_step *step, error *err)
{
    const shape *y = &step->out->shape;
    int axis = axis_from_start(static_cast<const axis_attrs *>(step->attrs)->axis, y->rank);
    char *to = static_cast<char *>(step->out->data);
    for (const tensor *x = step->in; x < step->in + step->n_in; x++) {
        size_t row = shape_span(&x->shape, axis, y->rank);
        strided<2> walk = {};
        strided_add(&walk, row, {1, 1});
        strided_add(&walk, shape_span(y, 0, axis), {dense_stride(y, axis - 1), (int64_t)row});
        bool is_in_place = to == x->data; /* its producer has written it there */
        if (row && !is_in_place && !copy_strided(step, to, x->data, walk, err))
            return false;
        to += row * dtype_size(x->dtype);
    }
    return true;
}

/* A block turns one tile in shared memory, so that its reads and its writes are both coalesced.
 * Tiles are long and thin where an axis is short, as an image's three colours are. */
enum { TILE_ELEMENTS = 2048, TILE_TURNS = TILE_ELEMENTS / BLOCK_THREADS, BANKS = 32 };

struct tiled_axis {
    uint32_t size;
    int32_t stride; /* in the tensor in which it is not the innermost */
    divider tile, n_tiles;
};

struct tiling {
    tiled_axis read, written; /* the innermost axes of the input and of the output */
    uint32_t pitch;           /* of the tile's rows, which run along `read` */
    strided<2> matrices;
};

template <class T> static __global__ void transpose_kernel(T *y, const T *x, tiling t)
{
    __shared__ uint32_t tile[TILE_ELEMENTS * 3 / 2];
    uint32_t matrix = blockIdx.x;
    uint32_t first_read = peel(matrix, t.read.n_tiles) * t.read.tile.divisor;
    uint32_t first_written = peel(matrix, t.written.n_tiles) * t.written.tile.divisor;
    uint32_t n_read = MIN(t.read.size - first_read, t.read.tile.divisor);
    uint32_t n_written = MIN(t.written.size - first_written, t.written.tile.divisor);
    pack<int32_t, 2> offsets = strided_offsets(t.matrices, matrix);
    x += offsets.at[FROM] + first_written * t.written.stride + first_read;
    y += offsets.at[TO] + first_read * t.read.stride + first_written;
#pragma unroll
    for (int turn = 0; turn < TILE_TURNS; turn++) {
        uint32_t row = turn * BLOCK_THREADS + threadIdx.x, column = peel(row, t.read.tile);
        if (row < n_written && column < n_read)
            tile[row * t.pitch + column] = x[row * t.written.stride + column];
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < TILE_TURNS; turn++) {
        uint32_t column = turn * BLOCK_THREADS + threadIdx.x, row = peel(column, t.written.tile);
        if (row < n_written && column < n_read)
            y[column * t.read.stride + row] = (T)tile[row * t.pitch + column];
    }
}

static tiled_axis tiled_axis_of(size_t size, int32_t stride, size_t tile)
{
    return {(uint32_t)size, stride, divider_of(tile), divider_of(ceil_div(size, tile))};
}

static tiling tiling_of(const strided<2> &walk, int read_axis)
{
    size_t read = walk.sizes[read_axis].divisor, written = walk.sizes[0].divisor;
    size_t columns = MIN(read, TILE_ELEMENTS / MIN(written, 2 * BANKS) / BANKS * BANKS);
    size_t rows = MIN(written, TILE_ELEMENTS / columns / BANKS * BANKS);
    if (written <= 2 * BANKS)
        rows = written;
    /* A warp's reads of the tile then fall in different banks. */
    size_t pitch = rows < BANKS ? round_up(columns, BANKS) + ceil_div(BANKS, rows) : columns | 1;
    tiling t = {tiled_axis_of(read, walk.strides[read_axis][TO], columns),
                tiled_axis_of(written, walk.strides[0][FROM], rows),
                (uint32_t)pitch,
                {}};
    for (int axis = 1; axis < walk.rank; axis++)
        if (axis != read_axis)
            strided_add(&t.matrices, walk.sizes[axis].divisor,
                        {walk.strides[axis][TO], walk.strides[axis][FROM]});
    return t;
}

template <class T> static bool transpose_tiles(const cuda_step *step, const tiling &t, error *err)
{
    size_t tiles = (size_t)t.read.n_tiles.divisor * t.written.n_tiles.divisor;
    return launch_blocks(step, err, transpose_kernel<T>, tiles * strided_count(&t.matrices),
                         step->out->data, step->in->data, t);
}

static bool launch_transpose(const cuda_step *step, error *err)
{
    const shape *x = &step->in->shape;
    int64_t strides[MAX_RANK] = {};
    for (int i = 0; i < x->rank; i++) {
        int64_t axis = list_element(&step->in[1], (size_t)i, x->rank - 1 - i);
        strides[i] = dense_stride(x, axis_from_start(axis, x->rank));
    }
    strided<2> walk = walk_into_output(step, strides);
    int read_axis = 0;
    for (int axis = 0; axis < walk.rank; axis++)
        if (walk.strides[axis][FROM] == 1)
            read_axis = axis;

    /* The cache turns a small matrix as well as a tile would. */
    size_t bytes = dtype_size(step->in->dtype);
    size_t area = (size_t)walk.sizes[0].divisor * walk.sizes[read_axis].divisor;
    if (read_axis == 0 || area < TILE_ELEMENTS / 4 || bytes > sizeof(uint32_t))
        return copy_strided(step, step->out->data, step->in->data, walk, err);
    auto transpose = bytes == 1   ? transpose_tiles<uint8_t>
                     : bytes == 2 ? transpose_tiles<uint16_t>
                                  : transpose_tiles<uint32_t>;
    return transpose(step, tiling_of(walk, read_axis), err);
}

const cuda_op cuda_slice = plain_op("Slice", supports_always, launch_slice);
const cuda_op cuda_expand = plain_op("Expand", supports_always, launch_expand);
const cuda_op cuda_concat = plain_op("Concat", supports_always, launch_concat);
const cuda_op cuda_transpose = plain_op("Transpose", supports_always, launch_transpose);
