/* cuda/matrix/numbers.cuh: what a layer's elements stand for, and how its sums become outputs.
 * Each kernel is written once, over `float_numbers` and `byte_numbers`. */
#pragma once
#include "cuda/activation.cuh"
#include "cuda/fixed_point.cuh"
#include "cuda/matrix/layer.h"
#include "cuda/ops/threads.cuh"

/* Moves N neighbours in as few instructions as their size allows. */
template <class T, int N> struct run_of {
    static constexpr int PIECE = N < WIDEST<T> ? N : WIDEST<T>;
    pack<T, PIECE> pieces[N / PIECE];

    DEVICE_FN T &operator[](int i)
    {
        return pieces[i / PIECE].at[i % PIECE];
    }

    DEVICE_FN void load(const T *from)
    {
#pragma unroll
        for (int i = 0; i < N / PIECE; i++)
            pieces[i] = load_pack<PIECE>(from + i * PIECE);
    }

    DEVICE_FN void store(T *to) const
    {
#pragma unroll
        for (int i = 0; i < N / PIECE; i++)
            store_pack<PIECE>(to + i * PIECE, pieces[i]);
    }
};

/* Whether the outputs of each group can be written in aligned runs of `count`. */
inline bool writes_whole_runs(const layer &l, int count)
{
    size_t run_bytes = (size_t)count * CHUNK_BYTES / chunk_elements(l.type);
    return l.filter.filters / l.filter.groups % count == 0 && l.y_stride % count == 0 &&
           are_aligned(MIN(run_bytes, (size_t)CHUNK_BYTES), {l.y, l.bias, l.residual});
}

template <class T> struct float_numbers {
    using element = T;
    using sum = float;

    const T *bias, *residual;
    T *y;
    size_t y_stride, residual_stride;
    unary activation;

    explicit float_numbers(const layer &l)
        : bias((const T *)l.bias), residual((const T *)l.residual), y((T *)l.y),
          y_stride(l.y_stride), residual_stride(l.filter.filters), activation(l.activation)
    {
        if (activation.kind == UNARY_NONE || !is_common_activation(activation.kind))
            activation = {UNARY_CLAMP, -INFINITY, INFINITY};
    }

    DEVICE_FN float filter_zero(uint32_t) const
    {
        return 0;
    }

    DEVICE_FN float product(T x, T weight, float) const
    {
        return (float)x * (float)weight;
    }

    template <int N> static DEVICE_FN void add(float (&sums)[N], run_of<T, N> terms)
    {
#pragma unroll
        for (int i = 0; i < N; i++)
            sums[i] += (float)terms[i];
    }

    template <int N> static DEVICE_FN run_of<T, N> run_or_zeros(const T *from, size_t offset)
    {
        run_of<T, N> run = {};
        if (from)
            run.load(from + offset);
        return run;
    }

    template <int N> DEVICE_FN void store(uint32_t pixel, uint32_t filter, float (&values)[N]) const
    {
        run_of<T, N> run;
#pragma unroll
        for (int i = 0; i < N; i++)
            run[i] = (T)values[i];
        run.store(y + pixel * y_stride + filter);
    }

    /* For N aligned outputs. */
    template <int N> DEVICE_FN void finish(uint32_t pixel, uint32_t filter, float (&sums)[N]) const
    {
        add(sums, run_or_zeros<N>(bias, filter));
        add(sums, run_or_zeros<N>(residual, pixel * residual_stride + filter));
        activate_all(activation, sums);
        store(pixel, filter, sums);
    }
};

struct byte_numbers {
    using element = uint8_t;
    using sum = int32_t;

    byte_layer bytes;
    uint8_t *y;
    size_t y_stride;

    explicit byte_numbers(const layer &l) : bytes(l.bytes), y((uint8_t *)l.y), y_stride(l.y_stride)
    {
    }

    DEVICE_FN int32_t filter_zero(uint32_t filter) const
    {
        return bytes.channels[filter].filter_zero;
    }

    DEVICE_FN int32_t product(uint8_t x, uint8_t weight, int32_t zero) const
    {
        return ((int8_t)(x ^ bytes.x_flip) - bytes.x_zero) * ((int8_t)weight - zero);
    }

    template <int N>
    DEVICE_FN void finish(uint32_t pixel, uint32_t filter, int32_t (&sums)[N]) const
    {
        run_of<uint8_t, N> run;
#pragma unroll
        for (int i = 0; i < N; i++) {
            byte_channel channel = bytes.channels[filter + i];
            int32_t total = (int32_t)((uint32_t)sums[i] + (uint32_t)channel.bias);
            int32_t steps = bytes.scales_in_float
                                ? __float2int_rn(__fmul_rn((float)total, channel.factor))
                                : on_device::fixed_point_scale(total, channel.fixed);
            run[i] = on_device::byte_from_steps(steps, bytes.range);
        }
        run.store(y + pixel * y_stride + filter);
    }
};

/* Sums of bytes wrap around, as on the CPU. */
DEVICE_FN void accumulate(int32_t &sum, int32_t term)
{
    sum = (int32_t)((uint32_t)sum + (uint32_t)term);
}

DEVICE_FN void accumulate(float &sum, float term)
{
    sum += term;
}

/* Four times the byte that stands for zero; and zero itself, for floats. */
inline uint32_t padding_word(const layer &l)
{
    return l.type == DTYPE_I8 ? (uint8_t)(l.bytes.x_zero ^ l.bytes.x_flip) * 0x01010101U : 0;
}

/* Where an output pixel's window starts. Positions count modulo 2^32, so one comparison with the
 * size tells whether a tap is inside the image. */
struct window_origin {
    uint32_t top, left, image;
};

struct window_geometry {
    layer_axis down, across;
    divider out_height, out_width;

    explicit window_geometry(const layer &l)
        : down(l.down), across(l.across), out_height(divider_of(l.down.out)),
          out_width(divider_of(l.across.out))
    {
    }

    DEVICE_FN window_origin origin(uint32_t pixel) const
    {
        uint32_t column = peel(pixel, out_width), row = peel(pixel, out_height);
        return {row * down.stride - down.before, column * across.stride - across.before, pixel};
    }

    DEVICE_FN bool holds(uint32_t row, uint32_t column) const
    {
        return (row < (uint32_t)down.in) & (column < (uint32_t)across.in);
    }

    DEVICE_FN uint32_t input_pixel(uint32_t image, uint32_t row, uint32_t column) const
    {
        return (image * down.in + row) * across.in + column;
    }
};
