/* Sorting would branch on the data. Instead, one pass finds a bar that at least k numbers reach,
 * another collects the few that do, and each of those counts its betters. */
#include "base/macros.h"
#include "kernels/fill.h"
#include "kernels/vec_lanes.h"

enum {
    MAX_COUNTED_K = 64, /* counting is quadratic, so a longer ranking takes a heap */
    MAX_CANDIDATES = 4 * MAX_COUNTED_K,
    BLOCK = 64,          /* numbers whose comparisons fill one word */
    NAN_KEY = 0x7fc00000 /* above infinity's */
};

/* An integer that is greater for a better rank. No two of a row are equal. */
static inline uint64_t entry_of(const float *x, size_t index)
{
    float number = x[index] + 0; /* turns -0 into +0 */
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    uint32_t order = isnan(number) ? UINT32_MAX : bits ^ (-(bits >> 31) | 0x80000000U);
    return (uint64_t)order << 32 | ~(uint32_t)index;
}

/* Fills the hole at `at` of a heap whose worst entry is on top. */
static void sift_down(uint64_t *heap, size_t count, size_t at, uint64_t entry)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (entry < heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

static void rank_by_heap(uint64_t *heap, size_t k, const float *x, size_t n)
{
    for (size_t i = k; i-- > 0;)
        sift_down(heap, k, i, entry_of(x, i));
    for (size_t i = k; i < n; i++) {
        uint64_t entry = entry_of(x, i);
        if (entry > heap[0])
            sift_down(heap, k, 0, entry);
    }
    for (size_t last = k - 1; last > 0; last--) {
        uint64_t worst = heap[0];
        sift_down(heap, last, 0, heap[last]);
        heap[last] = worst;
    }
}

/* Integers that order as the numbers rank. Lanes past the end of the row get the lowest. */
VEC_INLINE vi32 load_keys(const float *x, size_t at, size_t n)
{
    bool is_whole = at + VEC_LANES <= n;
    vf32 numbers = (is_whole ? vf32_load(x + at) : vf32_load_first(x + at, n - at)) + 0;
    vi32 bits = (vi32)numbers, keys = bits ^ (vi32)((vu32)(bits >> 31) >> 1);
    keys = vi32_select((bits & INT32_MAX) > 0x7f800000, vi32_splat(NAN_KEY), keys);
    return is_whole ? keys
                    : vi32_select(vi32_lanes() < (int32_t)(n - at), keys, vi32_splat(INT32_MIN));
}

struct candidates {
    int32_t keys[MAX_CANDIDATES + BLOCK];
    uint32_t indices[MAX_CANDIDATES + BLOCK];
    size_t count;
};

/* places[i] is how many keys are greater than keys[i], or equal to it and earlier. Both arrays are
 * padded to whole vectors. */
static void count_betters(int32_t *places, const int32_t *keys, size_t count)
{
    for (size_t first = 0; first < count; first += VEC_LANES) {
        vi32 own = vi32_load(keys + first), betters = {0};
        size_t i = 0;
        for (; i < first; i++)
            betters -= keys[i] >= own;
        for (vi32 distance = vi32_lanes(); i < MIN(first + VEC_LANES, count); i++, distance -= 1)
            betters -= keys[i] - (distance > 0) > own;
        for (; i < count; i++)
            betters -= keys[i] > own;
        vi32_store(places + first, betters);
    }
}

/* Deals the row into `width` piles, and returns the kth best of their tops. */
static int32_t find_bar(size_t k, size_t width, const float *x, size_t n)
{
    int32_t tops[MAX_CANDIDATES], places[MAX_CANDIDATES];
    for (size_t pile = 0; pile < width; pile += VEC_LANES) {
        vi32 top = vi32_splat(INT32_MIN);
        for (size_t at = pile; at < n; at += width) {
            vi32 keys = load_keys(x, at, n);
            top = vi32_select(keys > top, keys, top);
        }
        vi32_store(tops + pile, top);
    }
    count_betters(places, tops, width);
    for (size_t pile = 0;; pile += VEC_LANES) {
        uint32_t found = vi32_mask_bits(vi32_load(places + pile) == (int32_t)k - 1);
        if (found)
            return tops[pile + (size_t)__builtin_ctz(found)];
    }
}

/* False if too many numbers reach the bar. */
static bool collect(struct candidates *found, int32_t bar, size_t k, const float *x, size_t n)
{
    size_t count = 0;
    for (size_t first = 0; first < n; first += BLOCK) {
        /* With k in hand, a later number that only equals the bar has lost. */
        int32_t keys[BLOCK], lowest = bar + (count >= k);
        uint64_t reaching = 0;
        for (size_t i = 0; i < BLOCK && first + i < n; i += VEC_LANES) {
            vi32 some = load_keys(x, first + i, n);
            vi32_store(keys + i, some);
            reaching |= (uint64_t)vi32_mask_bits(some >= lowest) << i;
        }
        for (; reaching; reaching &= reaching - 1, count++) {
            unsigned i = (unsigned)__builtin_ctzll(reaching);
            found->keys[count] = keys[i];
            found->indices[count] = (uint32_t)first + i;
        }
        if (count > MAX_CANDIDATES)
            return false;
    }
    vi32_store(found->keys + count, vi32_splat(INT32_MIN));
    found->count = count;
    return true;
}

static bool rank_by_counting(uint64_t *ranking, size_t k, const float *x, size_t n)
{
    struct candidates found;
    size_t width = round_up(k + k / 2, VEC_LANES);
    if (n <= 2 * width) {
        for (size_t at = 0; at < n; at += VEC_LANES) {
            vi32_store(found.keys + at, load_keys(x, at, n));
            vi32_store(found.indices + at, vi32_lanes() + (int32_t)at);
        }
        found.count = n;
    } else if (!collect(&found, find_bar(k, width, x, n), k, x, n)) {
        return false;
    }

    int32_t places[MAX_CANDIDATES];
    uint32_t by_place[MAX_CANDIDATES];
    count_betters(places, found.keys, found.count);
    for (size_t i = 0; i < found.count; i++)
        by_place[places[i]] = found.indices[i];
    for (size_t place = 0; place < k; place++)
        // NOLINTNEXTLINE(clang-analyzer-core.*): the places are a permutation of k or more
        ranking[place] = ~by_place[place];
    return true;
}

static void topk_f32(uint64_t *ranking, size_t k, const float *x, size_t n)
{
    if (k > MAX_COUNTED_K || !rank_by_counting(ranking, k, x, n))
        rank_by_heap(ranking, k, x, n);
}

void ISA(topk_fill)(struct kernels *kernels)
{
    kernels->topk_f32 = topk_f32;
}
