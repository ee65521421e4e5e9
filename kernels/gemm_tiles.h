/* kernels/gemm_tiles.h: the tiles of a product whose sums fit this instruction set's registers. */
#pragma once
#include "base/macros.h"
#include "kernels/vec.h"

#define ROWS_TO_4(X, ...) X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__)
#define ROWS_TO_6(X, ...) ROWS_TO_4(X, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__)
#define ROWS_TO_8(X, ...) ROWS_TO_6(X, __VA_ARGS__) X(7, __VA_ARGS__) X(8, __VA_ARGS__)

/* EACH_TILE(X, ...) is X(rows, vectors, ...) for each tile. */
#if defined VEC_AVX512 || defined VEC_NEON /* which have 32 registers */
enum { TILE_ROWS = 8, TILE_VECTORS = 4, WIDEST_TILE_ROWS = 6 };
#define EACH_TILE(X, ...)        \
    ROWS_TO_8(X, 1, __VA_ARGS__) \
    ROWS_TO_8(X, 2, __VA_ARGS__) ROWS_TO_8(X, 3, __VA_ARGS__) ROWS_TO_6(X, 4, __VA_ARGS__)
#elif defined VEC_AVX2
enum { TILE_ROWS = 8, TILE_VECTORS = 2, WIDEST_TILE_ROWS = 6 };
#define EACH_TILE(X, ...) ROWS_TO_8(X, 1, __VA_ARGS__) ROWS_TO_6(X, 2, __VA_ARGS__)
#else
enum { TILE_ROWS = 4, TILE_VECTORS = 2, WIDEST_TILE_ROWS = 4 };
#define EACH_TILE(X, ...) ROWS_TO_4(X, 1, __VA_ARGS__) ROWS_TO_4(X, 2, __VA_ARGS__)
#endif

/* Rows are shared evenly among the tiles, as a last tile of one or two would wait on its sums. */
struct row_split {
    size_t tiles, rows, n_taller; /* the first n_taller tiles have one row more */
};

static inline struct row_split split_rows(size_t m, size_t vectors)
{
    size_t tiles = vectors == TILE_VECTORS ? ceil_div(m, WIDEST_TILE_ROWS) : ceil_div(m, TILE_ROWS);
    return (struct row_split){tiles, m / tiles, m % tiles};
}
