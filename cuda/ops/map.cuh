/* cuda/ops/map.cuh: the loops of elementwise operators, for any function.
 *
 * The first threads take a pack of N elements each, and the rest take one: the tail, or everything
 * where the addresses allow no packs. The output may be an input. */
#pragma once
#include "cuda/ops/strided.cuh"

struct packing {
    uint32_t packs, count;
};

template <int N> static size_t packing_threads(packing p)
{
    return p.count - (size_t)p.packs * (N - 1);
}

/* The first element of thread i. It is beyond the count for a spare thread. */
template <int N> DEVICE_FN uint32_t packing_first(packing p, uint32_t i)
{
    return i < p.packs ? i * N : i + p.packs * (N - 1);
}

template <int N, class Y, class X, class Function>
static __global__ void map_each_kernel(Y *y, const X *x, packing p, Function function)
{
    uint32_t i = thread_index(), first = packing_first<N>(p, i);
    if (N > 1 && i < p.packs) {
        pack<X, N> in = load_pack<N>(x + first);
        pack<Y, N> out;
#pragma unroll
        for (int j = 0; j < N; j++)
            out.at[j] = Y(function(in.at[j], first + j));
        store_pack(y + first, out);
    } else if (first < p.count) {
        y[first] = Y(function(x[first], first));
    }
}

/* y[i] = function(x[i], i), for the step's output and first input. */
template <int N, class Y, class X, class Function>
static bool map_each(const cuda_step *step, Function function, error *err)
{
    void *y = step->out->data, *x = step->in->data;
    uint32_t count = (uint32_t)shape_count(&step->out->shape);
    bool is_wide = are_aligned(N * sizeof(Y), {y}) && are_aligned(N * sizeof(X), {x});
    packing p = {is_wide ? count / N : 0, count};
    return launch_threads(step, err, map_each_kernel<N, Y, X, Function>, packing_threads<N>(p), y,
                          x, p, function);
}

template <int N, class X> DEVICE_FN pack<X, N> load_or_repeat(const X *from, int32_t stride)
{
    if (stride)
        return load_pack<N>(from);
    pack<X, N> x;
    X one = *from;
#pragma unroll
    for (int j = 0; j < N; j++)
        x.at[j] = one;
    return x;
}

template <int N, class Y, class X, class Function>
static __global__ void map_pairs_kernel(Y *y, const X *a, const X *b, packing p, strided<2> walk,
                                        Function function)
{
    uint32_t i = thread_index(), first = packing_first<N>(p, i);
    if (first >= p.count)
        return;
    pack<int32_t, 2> offsets = strided_offsets(walk, first);
    a += offsets.at[0];
    b += offsets.at[1];
    if (N > 1 && i < p.packs) {
        pack<X, N> left = load_or_repeat<N>(a, walk.strides[0][0]);
        pack<X, N> right = load_or_repeat<N>(b, walk.strides[0][1]);
        pack<Y, N> out;
#pragma unroll
        for (int j = 0; j < N; j++)
            out.at[j] = Y(function(left.at[j], right.at[j]));
        store_pack(y + first, out);
    } else {
        y[first] = Y(function(*a, *b));
    }
}

/* y = function(a, b), for the step's output and its two inputs, which broadcast. */
template <int N, class Y, class X, class Function>
static bool map_pairs(const cuda_step *step, Function function, error *err)
{
    void *y = step->out->data, *a = step->in[0].data, *b = step->in[1].data;
    strided<2> walk = strided_inputs<2>(step, step->out->shape.rank);
    uint32_t count = (uint32_t)shape_count(&step->out->shape);
    bool is_wide =
        (walk.rank == 1 || walk.sizes[0].divisor % N == 0) && are_aligned(N * sizeof(Y), {y}) &&
        are_aligned(N * sizeof(X),
                    {walk.strides[0][0] ? a : nullptr, walk.strides[0][1] ? b : nullptr});
    packing p = {is_wide ? count / N : 0, count};
    return launch_threads(step, err, map_pairs_kernel<N, Y, X, Function>, packing_threads<N>(p), y,
                          a, b, p, walk, function);
}
