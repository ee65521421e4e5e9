/* Transposes. Bytes are widened to lanes, so that one body serves both sizes. */
#include "base/macros.h"
#include "kernels/fill.h"
#include "kernels/vec_lanes.h"

enum { LINE_FLOATS = 16, LINE_BYTES = 64 };

/* Strides count bytes here. */
struct matrices {
    uint8_t *to;
    const uint8_t *from;
    ptrdiff_t to_stride, from_stride;
    bool may_stream;
};

VEC_INLINE struct matrices at(struct matrices m, size_t row, size_t column, enum dtype dtype)
{
    m.to += (ptrdiff_t)column * m.to_stride + (ptrdiff_t)(row * vec_element_size(dtype));
    m.from += (ptrdiff_t)row * m.from_stride + (ptrdiff_t)(column * vec_element_size(dtype));
    return m;
}

/* Swaps the off-diagonal quarters of every square of 2 * width lanes. */
VEC_INLINE void swap_quarters(vf32 *v, int width)
{
    vi32 low = vi32_lanes() + (((vi32_lanes() & width) != 0) & (VEC_LANES - width));
    VEC_UNROLL
    for (int i = 0; i < VEC_LANES; i++) {
        if (i & width)
            continue;
        vf32 a = v[i], b = v[i + width];
        v[i] = vf32_shuffle(a, b, low);
        v[i + width] = vf32_shuffle(a, b, low + width);
    }
}

VEC_INLINE void load_columns(vf32 *v, struct matrices m, size_t rows, size_t columns,
                             enum dtype dtype)
{
    VEC_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        v[i] = (size_t)i < rows ? vec_load_elements(m.from + i * m.from_stride, columns, dtype)
                                : vf32_splat(0);
    VEC_UNROLL
    for (int level = 0; level < __builtin_ctz(VEC_LANES); level++)
        swap_quarters(v, 1 << level);
}

VEC_INLINE void transpose_square(struct matrices m, size_t rows, size_t columns, enum dtype dtype)
{
    vf32 v[VEC_LANES];
    load_columns(v, m, rows, columns, dtype);
    VEC_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        if ((size_t)i < columns)
            vec_store_elements(m.to + i * m.to_stride, rows, v[i], dtype);
}

VEC_INLINE void transpose_squares(struct matrices m, size_t rows, size_t columns, enum dtype dtype)
{
    size_t height = MIN(rows, VEC_LANES), width = MIN(columns, VEC_LANES);
    for (size_t column = 0; column < columns; column += VEC_LANES) {
        for (size_t row = 0; row < rows; row += VEC_LANES) {
            /* The last square of a line overlaps the one before, and so is whole. */
            struct matrices square =
                at(m, MIN(row, rows - height), MIN(column, columns - width), dtype);
            if (height == VEC_LANES && width == VEC_LANES)
                transpose_square(square, VEC_LANES, VEC_LANES, dtype);
            else
                transpose_square(square, height, width, dtype);
        }
    }
}

/* Between a few planes and their pixels, of which there are at least VEC_LANES. */
VEC_INLINE void transpose_planes(struct matrices m, int planes, size_t pixels, bool to_pixels,
                                 enum dtype dtype)
{
    bool streams = m.may_stream && pixels % LINE_FLOATS == 0 && (uintptr_t)m.to % LINE_BYTES == 0 &&
                   (to_pixels || m.to_stride % LINE_BYTES == 0);
    ptrdiff_t vector_bytes = (ptrdiff_t)(VEC_LANES * vec_element_size(dtype));
    ptrdiff_t from_step = to_pixels ? m.from_stride : vector_bytes;
    ptrdiff_t to_step = to_pixels ? vector_bytes : m.to_stride;
    for (size_t next = 0; next < pixels; next += VEC_LANES) {
        size_t pixel = MIN(next, pixels - VEC_LANES);
        struct matrices part = to_pixels ? at(m, 0, pixel, dtype) : at(m, pixel, 0, dtype);
        vf32 v[VEC_PICK_MAX];
        VEC_UNROLL
        for (int i = 0; i < planes; i++)
            v[i] = vec_load_elements(part.from + i * from_step, VEC_LANES, dtype);
        VEC_UNROLL
        for (int i = 0; i < planes; i++) {
            vi32 place = vi32_lanes() + i * VEC_LANES;
            vi32 index =
                to_pixels ? place % planes * VEC_LANES + place / planes : vi32_lanes() * planes + i;
            if (streams)
                vf32_stream((float *)(part.to + i * to_step), vf32_pick(v, planes, index));
            else
                vec_store_elements(part.to + i * to_step, VEC_LANES, vf32_pick(v, planes, index),
                                   dtype);
        }
    }
}

VEC_INLINE bool try_planes(struct matrices m, size_t planes, size_t pixels, bool to_pixels,
                           enum dtype dtype)
{
    ptrdiff_t pixel_stride = to_pixels ? m.to_stride : m.from_stride;
    if (planes < 2 || planes > VEC_PICK_MAX || pixels < VEC_LANES ||
        pixel_stride != (ptrdiff_t)(planes * vec_element_size(dtype)))
        return false;
    if (planes == 2)
        transpose_planes(m, 2, pixels, to_pixels, dtype);
    else if (planes == 3)
        transpose_planes(m, 3, pixels, to_pixels, dtype);
    else
        transpose_planes(m, 4, pixels, to_pixels, dtype);
    return true;
}

VEC_INLINE void transpose(struct matrices m, size_t rows, size_t columns, enum dtype dtype)
{
    if (!try_planes(m, rows, columns, true, dtype) && !try_planes(m, columns, rows, false, dtype))
        transpose_squares(m, rows, columns, dtype);
}

static void transpose_8(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                        size_t rows, size_t columns)
{
    transpose((struct matrices){to, from, to_stride, from_stride, false}, rows, columns, DTYPE_U8);
}

static void transpose_32(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                         size_t rows, size_t columns)
{
    transpose((struct matrices){to, from, 4 * to_stride, 4 * from_stride, false}, rows, columns,
              DTYPE_F32);
}

/* Writes one whole cache line to each of VEC_LANES rows of the target. */
VEC_INLINE void stream_lines(struct matrices m)
{
    enum { SQUARES = LINE_FLOATS / VEC_LANES };
    vf32 v[SQUARES][VEC_LANES];
    VEC_UNROLL
    for (int k = 0; k < SQUARES; k++)
        load_columns(v[k], at(m, (size_t)k * VEC_LANES, 0, DTYPE_F32), VEC_LANES, VEC_LANES,
                     DTYPE_F32);
    VEC_UNROLL
    for (int i = 0; i < LINE_FLOATS; i++)
        vf32_stream((float *)at(m, 0, (size_t)i / SQUARES, DTYPE_F32).to + i % SQUARES * VEC_LANES,
                    v[i % SQUARES][i / SQUARES]);
}

static void stream_squares(struct matrices m, size_t rows, size_t columns)
{
    /* The prefetcher follows long rows of the source, a few at a time. Short ones that adjoin are
     * one stream, which is read out of order, so we fetch that ahead ourselves. */
    bool is_one_stream = m.from_stride == (ptrdiff_t)(4 * columns) && columns <= 256;
    const uint8_t *ahead = m.from + 2 * LINE_FLOATS * m.from_stride;
    for (size_t row = 0; row < rows; row += LINE_FLOATS) {
        for (size_t column = 0; column < columns; column += VEC_LANES) {
            for (int i = 0; is_one_stream && i < VEC_LANES; i++, ahead += LINE_BYTES)
                __builtin_prefetch(ahead, 0, 2);
            stream_lines(at(m, row, column, DTYPE_F32));
        }
    }
}

static void transpose_32_streaming(void *to, ptrdiff_t to_stride, const void *from,
                                   ptrdiff_t from_stride, size_t rows, size_t columns)
{
    struct matrices m = {to, from, 4 * to_stride, 4 * from_stride, true};
    bool has_whole_lines = (uintptr_t)to % LINE_BYTES == 0 && to_stride % LINE_FLOATS == 0 &&
                           rows % LINE_FLOATS == 0 && columns % VEC_LANES == 0;
    if (has_whole_lines)
        stream_squares(m, rows, columns);
    else if (!try_planes(m, rows, columns, true, DTYPE_F32) &&
             !try_planes(m, columns, rows, false, DTYPE_F32))
        transpose_32(to, to_stride, from, from_stride, rows, columns);
    vec_finish_streams();
}

void ISA(transpose_fill)(struct kernels *kernels)
{
    kernels->transpose = (struct transpose_kernels){
        transpose_8, transpose_32, VEC_CAN_STREAM ? transpose_32_streaming : transpose_32};
}
