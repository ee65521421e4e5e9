#include "kernels/fill.h"
#include "kernels/gemm_tiles.h"
#include "kernels/vec_lanes.h"
#include "kernels/vec_math.h"

/* Memory gives one core more from several pages at once than from one. */
enum { CACHE_LINE_BYTES = 64, STREAMS = 4 };

/* Only AVX-512 loads its vectors more slowly than it multiplies them. */
#define CAN_PAIR (VEC_LANES == 16)

struct tile {
    size_t rows, vectors; /* of the panel */
    bool is_paired;
};

/* The weights to fetch while the tiles run: `step` bytes for each k, in each of the streams. */
struct fetch {
    const char *at;
    size_t step, streams, stream_bytes;
};

VEC_INLINE size_t output_vectors(struct tile tile)
{
    return tile.is_paired ? (tile.vectors + 1) / 2 : tile.vectors;
}

/* Row i's sums are at sums[i * tile.vectors]. */
VEC_INLINE void sum_products(struct tile tile, size_t streams, const struct gemm_f32 *product,
                             size_t first, struct fetch *fetch, vf32 *sums)
{
    const float *panel = product->panel;
    const char *upcoming = fetch->at;
    size_t tap = 0, step = fetch->step, stream_bytes = fetch->stream_bytes;
    do {
        const float *a[TILE_ROWS];
        VEC_UNROLL
        for (size_t i = 0; i < tile.rows; i++)
            a[i] = product->rows[tap * product->m + first + i] + product->offset + product->depth;
        ptrdiff_t k = -(ptrdiff_t)product->depth; /* counting up to zero saves a register */
        do {
            vf32 b[TILE_VECTORS];
            VEC_UNROLL
            for (size_t j = 0; j < tile.vectors; j++, panel += VEC_LANES)
                b[j] = vf32_load(panel);
            VEC_UNROLL
            for (size_t stream = 0; stream < streams; stream++)
                __builtin_prefetch(upcoming + stream * stream_bytes, 0, 2);
            if (streams)
                upcoming += step;
            VEC_UNROLL
            for (size_t i = 0; i < tile.rows; i++) {
                vf32 x = tile.is_paired ? vf32_load_pair(a[i] + k) : vf32_splat(a[i][k]);
                vf32 *row = sums + i * tile.vectors;
                VEC_UNROLL
                for (size_t j = 0; j < tile.vectors; j++)
                    row[j] = vf32_accumulate(row[j], x, b[j]);
            }
        } while (k += 1 + tile.is_paired);
    } while (++tap < product->taps);
    fetch->at = upcoming;
}

/* Leaves row i's sums at sums[i * output_vectors(tile)]. */
VEC_INLINE void join_pairs(struct tile tile, const vf32 *bias, vf32 *sums)
{
    size_t vectors = output_vectors(tile);
    VEC_UNROLL
    for (size_t i = 0; i < tile.rows; i++) {
        VEC_UNROLL
        for (size_t j = 0; j < vectors; j++) {
            vf32 low = sums[i * tile.vectors + 2 * j];
            vf32 high = sums[i * tile.vectors + MIN(2 * j + 1, tile.vectors - 1)];
            sums[i * vectors + j] = vf32_shuffle(low, high, 2 * vi32_lanes()) +
                                    vf32_shuffle(low, high, 2 * vi32_lanes() + 1) + bias[j];
        }
    }
}

VEC_INLINE void finish_tile(const struct gemm_f32 *product, size_t first, size_t rows,
                            size_t vectors, vf32 *sums)
{
    size_t last = vectors - 1, last_lanes = product->n - last * VEC_LANES;
    if (product->addend) {
        const float *addend = product->addend + first * product->addend_stride;
        VEC_UNROLL
        for (size_t i = 0; i < rows; i++, addend += product->addend_stride) {
            VEC_UNROLL
            for (size_t j = 0; j < last; j++)
                sums[i * vectors + j] += vf32_load(addend + j * VEC_LANES);
            sums[i * vectors + last] += vf32_load_first(addend + last * VEC_LANES, last_lanes);
        }
    }
    vf32_activate_all(sums, rows * vectors, product->lowest, product->highest,
                      &product->activation);
    size_t stride = product->c_stride;
    float *c = product->c + first * stride;
    VEC_UNROLL
    for (size_t i = 0; i < rows; i++, c += stride) {
        VEC_UNROLL
        for (size_t j = 0; j < last; j++)
            vf32_store(c + j * VEC_LANES, sums[i * vectors + j]);
        vf32_store_first(c + last * VEC_LANES, last_lanes, sums[i * vectors + last]);
    }
}

/* The output is usually not in the cache yet, and the sums give it time to arrive. */
VEC_INLINE void prefetch_tile(const float *row, size_t stride, size_t rows, size_t vectors)
{
    VEC_UNROLL
    for (size_t i = 0; i < rows; i++, row += stride) {
        VEC_OPAQUE(row);
        VEC_UNROLL
        for (size_t j = 0; j < vectors * VEC_LANES; j += CACHE_LINE_BYTES / sizeof(float))
            __builtin_prefetch(row + j);
    }
}

VEC_INLINE void load_bias(const struct gemm_f32 *product, size_t vectors, vf32 *bias)
{
    VEC_UNROLL
    for (size_t j = 0; j < vectors; j++) {
        bias[j] = (vf32){0};
        if (product->bias && j + 1 < vectors)
            bias[j] = vf32_load(product->bias + j * VEC_LANES);
        else if (product->bias)
            bias[j] = vf32_load_first(product->bias + j * VEC_LANES, product->n - j * VEC_LANES);
    }
}

VEC_INLINE void multiply_tile(struct tile tile, const struct gemm_f32 *product, size_t first,
                              struct fetch *fetch)
{
    size_t vectors = output_vectors(tile);
    prefetch_tile(product->c + first * product->c_stride, product->c_stride, tile.rows, vectors);
    if (product->addend && product->addend != product->c)
        prefetch_tile(product->addend + first * product->addend_stride, product->addend_stride,
                      tile.rows, vectors);

    vf32 sums[TILE_ROWS * TILE_VECTORS], bias[TILE_VECTORS] = {0};
    if (!tile.is_paired)
        load_bias(product, vectors, bias);
    VEC_UNROLL
    for (size_t i = 0; i < tile.rows * tile.vectors; i++)
        sums[i] = bias[i % tile.vectors];

    if (!fetch->streams)
        sum_products(tile, 0, product, first, fetch, sums);
    else if (fetch->streams == 1 || tile.is_paired || tile.rows > WIDEST_TILE_ROWS)
        sum_products(tile, 1, product, first, fetch, sums);
    else
        sum_products(tile, STREAMS, product, first, fetch, sums);

    if (tile.is_paired) {
        load_bias(product, vectors, bias);
        join_pairs(tile, bias, sums);
    }
    finish_tile(product, first, tile.rows, vectors, sums);
}

typedef void tile_function(const struct gemm_f32 *product, size_t first, struct fetch *fetch);
typedef tile_function *const tile_table[TILE_VECTORS + 1][TILE_ROWS + 1];

#define DEFINE_TILE(rows, vectors, name, is_paired)                                     \
    static void name##_##rows##x##vectors(const struct gemm_f32 *product, size_t first, \
                                          struct fetch *fetch)                          \
    {                                                                                   \
        multiply_tile((struct tile){rows, vectors, is_paired}, product, first, fetch);  \
    }
#define LIST_TILE(rows, vectors, name) [vectors][rows] = name##_##rows##x##vectors,

EACH_TILE(DEFINE_TILE, tile, false)
static tile_table plain_tiles = {EACH_TILE(LIST_TILE, tile)};
#if CAN_PAIR
EACH_TILE(DEFINE_TILE, paired, true)
static tile_table paired_tiles = {EACH_TILE(LIST_TILE, paired)};
#else
static tile_table paired_tiles = {0};
#endif

/* Tall tiles have no registers left for several streams, and need them least. */
static struct fetch plan_fetch(const struct gemm_f32 *product, struct row_split split)
{
    size_t steps = split.tiles * product->taps * product->depth >> product->is_paired;
    size_t bytes = product->upcoming_bytes, streams = bytes ? 1 : 0;
    if (bytes > steps * CACHE_LINE_BYTES / 2 && !product->is_paired &&
        split.rows + (split.n_taller > 0) <= WIDEST_TILE_ROWS)
        streams = STREAMS;
    size_t stream_bytes = bytes / MAX(streams, 1);
    return (struct fetch){product->upcoming, MIN(ceil_div(stream_bytes, steps), CACHE_LINE_BYTES),
                          streams, stream_bytes};
}

static void gemm_f32(const struct gemm_f32 *product)
{
    size_t vectors = ceil_div(product->n << product->is_paired, VEC_LANES);
    tile_function *const *tiles = (product->is_paired ? paired_tiles : plain_tiles)[vectors];
    struct row_split split = split_rows(product->m, vectors);
    struct fetch fetch = plan_fetch(product, split);
    for (size_t tile = 0, first = 0; tile < split.tiles; tile++) {
        size_t rows = split.rows + (tile < split.n_taller);
        tiles[rows](product, first, &fetch);
        first += rows;
    }
}

static double spin_f32(size_t rounds)
{
    enum { CHAINS = 12 }; /* more than the latency times the units of any core */
    volatile float seed = 0.5F;
    vf32 sums[CHAINS], x = vf32_splat(seed);
    VEC_UNROLL
    for (size_t i = 0; i < CHAINS; i++)
        sums[i] = vf32_splat(seed);
    for (size_t round = 0; round < rounds; round++) {
        VEC_UNROLL
        for (size_t i = 0; i < CHAINS; i++)
            sums[i] = vf32_fma(sums[i], x, x);
    }
    VEC_UNROLL
    for (size_t i = 0; i < CHAINS; i++)
        seed = sums[i][0] + sums[i][VEC_LANES - 1];
    return 2.0 * VEC_LANES * CHAINS * (double)rounds;
}

void ISA(gemm_f32_fill)(struct kernels *kernels)
{
    kernels->gemm.panel_vectors = TILE_VECTORS;
    kernels->gemm.block_depth = 512;
    kernels->gemm.most_paired = CAN_PAIR ? TILE_VECTORS * VEC_LANES / 2 : 0;
    kernels->gemm.f32 = gemm_f32;
    kernels->gemm.spin_f32 = spin_f32;
}
