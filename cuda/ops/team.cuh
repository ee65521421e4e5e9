/* cuda/ops/team.cuh: a team of threads for each line of a tensor seen as [outer, length, inner].
 *
 * A block holds neighbouring columns of `inner`, then the members of each column's team, and then
 * as many of `outer` as are left room for. So a warp reads neighbours, however the axes lie. */
#pragma once
#include "cuda/ops/threads.cuh"

struct teams {
    int column_bits, member_bits;
    uint32_t outer, columns;
    divider column_tiles;
};

/* Each member gets about four of the line's steps, until the block is full. */
static inline teams teams_for(size_t outer, size_t steps, size_t columns)
{
    int column_bits = MIN(bits_for(columns), bits_for(WARP_SIZE));
    int member_bits = MIN(bits_for(ceil_div(steps, 4)), BLOCK_BITS - column_bits);
    return {column_bits, member_bits, (uint32_t)outer, (uint32_t)columns,
            divider_of(ceil_div(columns, 1U << column_bits))};
}

static inline size_t teams_blocks(const teams &t)
{
    return ceil_div(t.outer, BLOCK_THREADS >> (t.column_bits + t.member_bits)) *
           t.column_tiles.divisor;
}

struct member {
    uint32_t outer, column, rank, team_size;
    bool has_line; /* one without must still meet the others in team_combine */
};

DEVICE_FN member team_member(const teams &t)
{
    uint32_t block = blockIdx.x, tile = peel(block, t.column_tiles);
    int bits = t.column_bits + t.member_bits;
    member m;
    m.outer = (block << (BLOCK_BITS - bits)) + (threadIdx.x >> bits);
    m.column = (tile << t.column_bits) + threadIdx.x % (1U << t.column_bits);
    m.team_size = 1U << t.member_bits;
    m.rank = (threadIdx.x >> t.column_bits) % m.team_size;
    m.has_line = m.outer < t.outer && m.column < t.columns;
    return m;
}

template <class T> DEVICE_FN T swap_lanes(T value, int flip)
{
    uint32_t words[sizeof(T) / 4];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (uint32_t &word : words)
        word = __shfl_xor_sync(ALL_LANES, word, flip);
    memcpy(&value, words, sizeof value);
    return value;
}

/* Gives every member the team's result, if `combine` commutes. The whole block must call it. */
template <class T, class Combine> DEVICE_FN T team_combine(const teams &t, T own, Combine combine)
{
    __shared__ T shared[BLOCK_THREADS];
    int span = 1 << (t.column_bits + t.member_bits);
#pragma unroll 1
    for (int flip = 1 << t.column_bits; flip < MIN(span, WARP_SIZE); flip *= 2)
        own = combine(own, swap_lanes(own, flip));
    if (span <= WARP_SIZE)
        return own;

    shared[threadIdx.x] = own;
    __syncthreads();
    const T *first = shared + (threadIdx.x & -span) + threadIdx.x % WARP_SIZE;
    own = *first;
#pragma unroll 1
    for (int other = WARP_SIZE; other < span; other += WARP_SIZE)
        own = combine(own, first[other]);
    __syncthreads();
    return own;
}

struct add {
    template <class T> __device__ T operator()(T a, T b) const
    {
        return a + b;
    }
};

/* It passes over NaN. */
struct greater_of {
    template <class T> __device__ T operator()(T a, T b) const
    {
        return max(a, b);
    }
};
