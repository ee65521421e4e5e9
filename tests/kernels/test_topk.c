#include <math.h>

#include "tests/kernels/harness.h"

static bool outranks(const float *x, size_t a, size_t b)
{
    if (isnan(x[a]) || isnan(x[b]))
        return isnan(x[a]) && (!isnan(x[b]) || a < b);
    return x[a] > x[b] || (x[a] == x[b] && a < b);
}

static void check_ranking(const struct kernels *kernels, size_t k, const float *x, size_t n,
                          uint64_t *room_end)
{
    uint64_t *ranking = room_end - k;
    kernels->topk_f32(ranking, k, x, n);
    for (size_t place = 0; place < k; place++) {
        size_t betters = 0;
        for (size_t i = 0; i < n; i++)
            betters += outranks(x, i, topk_index(ranking[place]));
        EXPECT(betters == place, "place %zu of %zu among %zu", place, k, n);
    }
}

TEST_ROUNDS(each_entry_has_as_many_betters_as_its_place, 2 * N_VECTOR_FAMILIES)
{
    for (size_t n = 1; n <= 70; n++) {
        float *x = guarded_floats(n, 4);
        for (size_t i = 0; i < n; i++)
            x[i] = round < N_VECTOR_FAMILIES ? rintf(x[i]) : x[i] * 1e30F;
        sprinkle_specials(x, n, 8);
        uint64_t *room = guarded_bytes(n * sizeof *room);
        for (size_t k = 1; k <= n; k++)
            check_ranking(family_for_round(round), k, x, n, room + n);
    }
}

/* Random, all equal, rising, falling, mostly zero, and with all the large numbers in one pile. */
TEST_ROUNDS(long_rows_rank_rightly_whatever_their_order, 6 * N_VECTOR_FAMILIES)
{
    static const size_t lengths[] = {129, 200, 1000, 9001}, depths[] = {1, 2, 10, 33, 64, 65};
    for (size_t l = 0; l < COUNT_OF(lengths); l++) {
        size_t n = lengths[l];
        float *x = guarded_floats(n, 4);
        for (size_t i = 0; i < n; i++) {
            float kinds[] = {x[i],      -INFINITY,         (float)i,
                             -(float)i, fmaxf(x[i], 3.9F), i % 16 ? x[i] : x[i] + 9};
            x[i] = kinds[round / N_VECTOR_FAMILIES];
        }
        uint64_t *room = guarded_bytes(n * sizeof *room);
        for (size_t d = 0; d < COUNT_OF(depths); d++)
            check_ranking(family_for_round(round), depths[d], x, n, room + n);
    }
}
