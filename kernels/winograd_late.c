/* F(4, 3) with a filter that is transformed as it is read. A step takes one k of one column of
 * positions, for four tiles: 24 sums, which only a set with 32 registers can hold.
 *
 * A load for each product would be the limit, so one load brings two tiles' inputs, in alternate
 * lanes. They meet the weights twice, the second time with neighbouring lanes swapped. */
#include "base/macros.h"
#include "kernels/fill.h"
#include "kernels/vec_lanes.h"

#if VEC_LANES == 16
enum {
    SPAN = WINOGRAD_LARGEST_SPAN,
    TILES = WINOGRAD_LATE_TILES,
    COLUMN_SUMS = SPAN * TILES,
    TAPS = 9,
    BLOCK_DEPTH = 32, /* its weights and inputs stay in the first-level cache for all columns */
    STREAMS = 16,     /* memory gives one core more from many pages at once than from one */
};
static const float a = WINOGRAD_A, b = WINOGRAD_B;

/* Written out, or GCC would spend a register on each negated factor. */
VEC_INLINE vf32 vf32_subtract_product(vf32 sum, vf32 x, vf32 y)
{
#ifdef __AVX512F__
    __asm__("vfnmadd231ps %2, %1, %0" : "+v"(sum) : "v"(x), "vm"(y));
    return sum;
#else
    return vf32_fma(-x, y, sum);
#endif
}

/* Three taps, as a polynomial, at a point: 0, +a, -a, +b, -b or infinity. */
VEC_INLINE vf32 evaluate(size_t point, vf32 g0, vf32 g1, vf32 g2)
{
    if (point == 0 || point == SPAN - 1)
        return point ? g2 : g0;
    vf32 x = vf32_splat(point <= 2 ? a : b);
    if (point % 2)
        return vf32_fma(x, vf32_fma(x, g2, g1), g0);
    return vf32_subtract_product(g0, x, vf32_subtract_product(g1, x, g2));
}

VEC_INLINE vf32 swap_neighbours(vf32 x)
{
    return vf32_shuffle(x, x, vi32_lanes() ^ 1);
}

struct stretch {
    const float *filter, *inputs;
    size_t depth;
    const char *upcoming;
    size_t stream_bytes, fetched_lines;
};

VEC_INLINE void sum_column(size_t column, struct stretch *stretch, vf32 *totals)
{
    vf32 sums[COLUMN_SUMS];
    VEC_UNROLL
    for (size_t i = 0; i < COLUMN_SUMS; i++)
        sums[i] = totals[i];
    const float *filter = stretch->filter, *inputs = stretch->inputs + column * COLUMN_SUMS;
    const char *upcoming = stretch->upcoming;
    size_t stream_bytes = stretch->stream_bytes, line = stretch->fetched_lines;
    for (size_t k = stretch->depth; k; k--, inputs += SPAN * COLUMN_SUMS) {
        vf32 g[3];
        VEC_UNROLL
        for (size_t row = 0; row < 3; row++, filter += 3 * VEC_LANES)
            g[row] = evaluate(column, vf32_load(filter), vf32_load(filter + VEC_LANES),
                              vf32_load(filter + 2 * VEC_LANES));
        VEC_UNROLL
        for (size_t i = 0; i < 1 + column % 2; i++, line++) /* nine for each k, in all columns */
            __builtin_prefetch(
                upcoming + line % STREAMS * stream_bytes + line / STREAMS * sizeof(vf32), 0, 2);
        VEC_UNROLL
        for (size_t i = 0; i < SPAN; i++) {
            vf32 weights = evaluate(i, g[0], g[1], g[2]), *sum = sums + i * TILES;
            vf32 early = vf32_load_pair(inputs + i * TILES),
                 late = vf32_load_pair(inputs + i * TILES + 2);
            sum[0] = vf32_accumulate(sum[0], early, weights);
            sum[2] = vf32_accumulate(sum[2], late, weights);
            weights = swap_neighbours(weights);
            sum[1] = vf32_accumulate(sum[1], early, weights);
            sum[3] = vf32_accumulate(sum[3], late, weights);
        }
    }
    stretch->fetched_lines = line;
    VEC_UNROLL
    for (size_t i = 0; i < COLUMN_SUMS; i++)
        totals[i] = sums[i];
}

#define DEFINE_COLUMN(j)                                                                        \
    __attribute__((noinline)) static void sum_column_##j(struct stretch *stretch, vf32 *totals) \
    {                                                                                           \
        sum_column(j, stretch, totals);                                                         \
    }
#define EACH_COLUMN(X) X(0) X(1) X(2) X(3) X(4) X(5)
EACH_COLUMN(DEFINE_COLUMN)

static void multiply_late(const struct winograd_late *product)
{
    vf32 totals[SPAN * COLUMN_SUMS] = {0};
    struct stretch stretch = {
        .upcoming = (const char *)product->upcoming,
        .stream_bytes = product->depth * TAPS * sizeof(vf32) / STREAMS,
    };
    for (size_t k = 0; k < product->depth; k += stretch.depth) {
        stretch.depth = MIN(BLOCK_DEPTH, product->depth - k);
        stretch.filter = product->filter + k * TAPS * VEC_LANES;
        stretch.inputs = product->inputs + k * SPAN * COLUMN_SUMS;
#define SUM_COLUMN(j) sum_column_##j(&stretch, totals + (size_t)(j)*COLUMN_SUMS);
        EACH_COLUMN(SUM_COLUMN)
    }

    /* As Lagrange's interpolation asks. */
    const float a_scale = 1 / (2 * a * a * (a * a - b * b)),
                b_scale = 1 / (2 * b * b * (b * b - a * a));
    const float scales[SPAN] = {1 / (a * a * b * b), a_scale, a_scale, b_scale, b_scale, 1};
    vi32 is_odd = -(vi32_lanes() & 1);
    for (size_t i = 0; i < COUNT_OF(totals); i += 2) {
        float scale = scales[i / COLUMN_SUMS] * scales[i / TILES % SPAN];
        vf32 straight = totals[i] * scale, crossed = swap_neighbours(totals[i + 1]) * scale;
        vf32_store(product->products + i * VEC_LANES, vf32_select(is_odd, crossed, straight));
        vf32_store(product->products + (i + 1) * VEC_LANES, vf32_select(is_odd, straight, crossed));
    }
}
#endif

void ISA(winograd_late_fill)(struct kernels *kernels UNUSED)
{
#if VEC_LANES == 16
    kernels->winograd.multiply_late = multiply_late;
#endif
}
