#include "tests/kernels/harness.h"

/* The gaps between the target's rows must stay as they are. */
static void check_transpose(transpose_kernel *kernel, size_t size, size_t rows, size_t columns,
                            size_t gap)
{
    enum { ROOM = 40 * 40 * 4 };
    static uint8_t *sources, *targets, want[ROOM];
    if (!sources) {
        sources = guarded_bytes(ROOM);
        targets = guarded_bytes(ROOM);
    }
    size_t from_stride = columns + gap, to_stride = rows + gap;
    size_t to_bytes = (columns * to_stride - gap) * size;
    const uint8_t *from = sources + ROOM - (rows * from_stride - gap) * size;
    uint8_t *to = targets + ROOM - to_bytes;

    memset(to, 0x5a, to_bytes); /* or the last kernel's result would pass for this one's */
    memcpy(want, targets, ROOM);
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            memcpy(want + ROOM - to_bytes + (column * to_stride + row) * size,
                   from + (row * from_stride + column) * size, size);
    kernel(to, (ptrdiff_t)to_stride, from, (ptrdiff_t)from_stride, rows, columns);
    EXPECT(memcmp(targets, want, ROOM) == 0, "%zu by %zu of %zu bytes, with gaps of %zu", rows,
           columns, size, gap);
}

TEST_ROUNDS(transposes_every_small_matrix, N_VECTOR_FAMILIES)
{
    const struct transpose_kernels *kernels = &family_for_round(round)->transpose;
    for (size_t rows = 1; rows <= 2 * MAX_LANES + 3; rows++) {
        for (size_t columns = 1; columns <= 2 * MAX_LANES + 3; columns++) {
            for (size_t gap = 0; gap <= 3; gap += 3) {
                check_transpose(kernels->of_8_bits, 1, rows, columns, gap);
                check_transpose(kernels->of_32_bits, 4, rows, columns, gap);
                check_transpose(kernels->of_32_bits_streaming, 4, rows, columns, gap);
            }
        }
    }
}
