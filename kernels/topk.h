/* kernels/topk.h: the largest numbers of a row, in order. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Ranks the k largest of n numbers, for 1 <= k <= n < 2^32, in O(n log k). NaN outranks every
 * number; equals, among them -0 and +0, rank by lower index. */
typedef void topk_kernel(uint64_t *ranking, size_t k, const float *x, size_t n);

/* The index in x of an entry of the ranking. */
static inline uint32_t topk_index(uint64_t entry)
{
    return ~(uint32_t)entry;
}
