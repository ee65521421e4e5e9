/* A step takes one 32-bit lane from each side. */
#include "kernels/fill.h"
#include "kernels/gemm_tiles.h"
#include "kernels/vec_dot.h"

enum { CACHE_LINE_BYTES = 64 };

/* What a product's tiles share: their first sums, and the weights to fetch as they run. */
struct progress {
    vi32 start[TILE_VECTORS];
    const char *upcoming;
    size_t upcoming_step;
};

VEC_INLINE void multiply_tile(enum instruction instruction, const struct gemm_integer *product,
                              struct progress *progress, size_t first, size_t rows, size_t vectors)
{
    vi32 sums[TILE_ROWS][TILE_VECTORS];
    const char *a[TILE_ROWS], *panel = product->panel;
    VEC_UNROLL
    for (size_t i = 0; i < rows; i++) {
        a[i] = (const char *)product->a + (first + i + 1) * product->row_bytes;
        VEC_UNROLL
        for (size_t j = 0; j < vectors; j++)
            sums[i][j] = progress->start[j];
    }

    const char *upcoming = progress->upcoming;
    size_t upcoming_step = progress->upcoming_step;
    ptrdiff_t k = -(ptrdiff_t)product->row_bytes;
    do {
        vi32 b[TILE_VECTORS];
        VEC_UNROLL
        for (size_t j = 0; j < vectors; j++, panel += sizeof(vi32))
            b[j] = vi32_load(panel);
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += upcoming_step;
        VEC_UNROLL
        for (size_t i = 0; i < rows; i++) {
            int32_t lane;
            memcpy(&lane, a[i] + k, sizeof lane);
            VEC_UNROLL
            for (size_t j = 0; j < vectors; j++)
                sums[i][j] = vi32_accumulate(instruction, sums[i][j], vi32_splat(lane), b[j]);
        }
    } while (k += (ptrdiff_t)sizeof(int32_t));
    progress->upcoming = upcoming;

    int32_t *c = product->c + first * vectors * VEC_LANES;
    VEC_UNROLL
    for (size_t i = 0; i < rows; i++) {
        VEC_UNROLL
        for (size_t j = 0; j < vectors; j++)
            vi32_store(c + (i * vectors + j) * VEC_LANES, sums[i][j]);
    }
}

typedef void tile_function(const struct gemm_integer *product, struct progress *progress,
                           size_t first);
typedef tile_function *const tile_table[TILE_VECTORS + 1][TILE_ROWS + 1];

static void multiply(tile_table tiles, const struct gemm_integer *product)
{
    size_t vectors = ceil_div(product->n, VEC_LANES);
    struct row_split split = split_rows(product->m, vectors);
    size_t steps = split.tiles * product->row_bytes / sizeof(int32_t);
    struct progress progress = {
        .upcoming = product->upcoming_bytes ? product->upcoming : product->panel,
        .upcoming_step = MIN(ceil_div(product->upcoming_bytes, steps), CACHE_LINE_BYTES),
    };
    for (size_t j = 0; product->column_sums && j < vectors; j++)
        progress.start[j] =
            vi32_load(product->column_sums + j * VEC_LANES) * (DOT_BYTES_BIAS - product->a_offset);

    for (size_t tile = 0, first = 0; tile < split.tiles; tile++) {
        size_t rows = split.rows + (tile < split.n_taller);
        tiles[vectors][rows](product, &progress, first);
        first += rows;
    }
}

#define DEFINE_TILE(rows, vectors, instruction)                                           \
    static void instruction##_##rows##x##vectors(const struct gemm_integer *product,      \
                                                 struct progress *progress, size_t first) \
    {                                                                                     \
        multiply_tile(instruction, product, progress, first, rows, vectors);              \
    }
#define LIST_TILE(rows, vectors, instruction) [vectors][rows] = instruction##_##rows##x##vectors,

#define DEFINE_PRODUCT(name, instruction)                              \
    EACH_TILE(DEFINE_TILE, instruction)                                \
    static void name(const struct gemm_integer *product)               \
    {                                                                  \
        static tile_table tiles = {EACH_TILE(LIST_TILE, instruction)}; \
        multiply(tiles, product);                                      \
    }

DEFINE_PRODUCT(multiply_words, MULTIPLY_THEN_ADD)
#ifdef VEC_AVX2
DEFINE_PRODUCT(multiply_bytes, SATURATING_BYTES)
#endif
#ifdef VEC_AVX512
DEFINE_PRODUCT(multiply_words_vnni, VNNI_WORDS)
#endif
#ifdef VEC_MAY_DOT_BYTES
DEFINE_PRODUCT(multiply_bytes, DOT_BYTES)
#endif

void ISA(gemm_integer_fill)(struct kernels *kernels)
{
    kernels->gemm.words = multiply_words;
#ifdef VEC_AVX2
    kernels->gemm.bytes = multiply_bytes;
#endif
#ifdef VEC_AVX512
    if (cpu_dots_bytes())
        kernels->gemm.words = multiply_words_vnni;
#endif
#ifdef VEC_MAY_DOT_BYTES
    if (cpu_dots_bytes())
        kernels->gemm.bytes = multiply_bytes;
#endif
}
