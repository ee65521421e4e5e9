/* cuda/ops/threads.cuh: what the general kernels share: grids, division, and wide loads.
 * Indices are below 2^31, as cuda/op.h promises. */
#pragma once
#include <initializer_list>

#include "cuda/kernel.cuh"
#include "cuda/op.h"

constexpr int BLOCK_BITS = 8, BLOCK_THREADS = 1 << BLOCK_BITS, WIDEST_BYTES = 16;

DEVICE_FN uint32_t thread_index()
{
    return blockIdx.x * BLOCK_THREADS + threadIdx.x;
}

/* Each argument is cast to its parameter's type, so a tensor's `data` needs no cast. */
template <class... Parameters, class... Arguments>
static bool queue_kernel(const cuda_step *step, error *err, void (*kernel)(Parameters...),
                         size_t blocks, unsigned threads, Arguments... arguments)
{
    return !blocks || cuda_check(launch(kernel, (unsigned)blocks, threads, 0, step->stream,
                                        static_cast<Parameters>(arguments)...),
                                 "launching a kernel", err);
}

template <class Kernel, class... Arguments>
static bool launch_blocks(const cuda_step *step, error *err, Kernel kernel, size_t blocks,
                          Arguments... arguments)
{
    return queue_kernel(step, err, kernel, blocks, BLOCK_THREADS, arguments...);
}

/* The last block may have threads to spare. */
template <class Kernel, class... Arguments>
static bool launch_threads(const cuda_step *step, error *err, Kernel kernel, size_t threads,
                           Arguments... arguments)
{
    return launch_blocks(step, err, kernel, ceil_div(threads, BLOCK_THREADS), arguments...);
}

/* Picks the instance of `function<T>` for the step's floats. */
#define FOR_FLOATS(step, function) \
    ((step)->floats == DTYPE_F16 ? function<__half> : function<float>)

static inline enum dtype input_dtype(const cuda_node *node, size_t index)
{
    return node->node->inputs[index]->type.dtype;
}

/* For an operator that needs every bit of its floats. */
static inline bool supports_f32_only(const cuda_node *node)
{
    return node->floats == DTYPE_F32;
}

static inline bool supports_always(const cuda_node *)
{
    return true;
}

/* Element `index` of an i32 or i64 list on the host, or the fallback if there is no list. */
static inline int64_t list_element(const tensor *list, size_t index, int64_t fallback)
{
    if (list->dtype == DTYPE_NONE)
        return fallback;
    return list->dtype == DTYPE_I64 ? static_cast<const int64_t *>(list->data)[index]
                                    : static_cast<const int32_t *>(list->data)[index];
}

/* The least n for which 2^n reaches the count. */
static inline int bits_for(size_t count)
{
    return count > 1 ? 64 - __builtin_clzll(count - 1) : 0;
}

/* Division as a multiplication, by Granlund and Montgomery's method. A GPU has no divider. */
struct divider {
    uint32_t divisor, multiplier, shift;
};

static inline divider divider_of(size_t divisor)
{
    divisor = MAX(divisor, 1);
    uint32_t shift = bits_for(divisor);
    uint64_t multiplier = (((UINT64_C(1) << shift) - divisor) << 32) / divisor + 1;
    return {(uint32_t)divisor, (uint32_t)multiplier, shift};
}

/* Leaves the quotient in `index`, and gives the remainder. */
DEVICE_FN uint32_t peel(uint32_t &index, divider by)
{
    uint32_t quotient = (__umulhi(index, by.multiplier) + index) >> by.shift;
    uint32_t remainder = index - quotient * by.divisor;
    index = quotient;
    return remainder;
}

static inline bool are_aligned(size_t bytes, std::initializer_list<const void *> addresses)
{
    uintptr_t bits = 0;
    for (const void *address : addresses)
        bits |= (uintptr_t)address;
    return bits % bytes == 0;
}

template <int BYTES> struct word_of;
template <> struct word_of<1> {
    using type = uint8_t;
};
template <> struct word_of<2> {
    using type = uint16_t;
};
template <> struct word_of<4> {
    using type = uint32_t;
};
template <> struct word_of<8> {
    using type = uint2;
};
template <> struct word_of<16> {
    using type = uint4;
};

/* N neighbours that move in one instruction. Their address is a multiple of their size. */
template <class T, int N> struct pack {
    T at[N];
};

template <class T> constexpr int WIDEST = WIDEST_BYTES / sizeof(T);

template <int N, class T> DEVICE_FN pack<T, N> load_pack(const T *from)
{
    using word = typename word_of<N * sizeof(T)>::type;
    word bits = *reinterpret_cast<const word *>(from);
    pack<T, N> x;
    memcpy(static_cast<void *>(&x), &bits, sizeof bits);
    return x;
}

template <int N, class T> DEVICE_FN void store_pack(T *to, const pack<T, N> &x)
{
    using word = typename word_of<N * sizeof(T)>::type;
    word bits;
    memcpy(&bits, &x, sizeof bits);
    *reinterpret_cast<word *>(to) = bits;
}

/* A unit is 1, 2, 4, 8 or 16 bytes of any type. One kernel so serves them all. */
template <int BYTES> DEVICE_FN void move_word(void *to, const void *from)
{
    using word = typename word_of<BYTES>::type;
    *static_cast<word *>(to) = from ? *static_cast<const word *>(from) : word{};
}

DEVICE_FN const void *unit_at(const void *first, ptrdiff_t index, int bytes)
{
    return static_cast<const char *>(first) + index * bytes;
}

/* Sets unit `index` of `to`. No source means zeros. */
DEVICE_FN void set_unit(void *to, ptrdiff_t index, const void *from, int bytes)
{
    to = static_cast<char *>(to) + index * bytes;
    if (bytes == 16)
        move_word<16>(to, from);
    else if (bytes == 8)
        move_word<8>(to, from);
    else if (bytes == 4)
        move_word<4>(to, from);
    else if (bytes == 2)
        move_word<2>(to, from);
    else
        move_word<1>(to, from);
}

/* The widest unit in which runs of that many bytes can move between the addresses. */
static inline int widest_unit(size_t run_bytes, const void *to, const void *from)
{
    return 1 << __builtin_ctzll(run_bytes | (uintptr_t)to | (uintptr_t)from | WIDEST_BYTES);
}

/* Unlike fmaxf and fminf, these give NaN where either is NaN. */
DEVICE_FN float max_or_nan(float a, float b)
{
    return a > b || isnan(a) ? a : b;
}

DEVICE_FN float min_or_nan(float a, float b)
{
    return a < b || isnan(a) ? a : b;
}
