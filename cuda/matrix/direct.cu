/* The kernels of a convolution that need no shared memory. */
#include "cuda/matrix/numbers.cuh"

namespace
{

template <class... Parameters, class... Arguments>
cudaError_t launch_for(size_t threads, cudaStream_t stream, void (*kernel)(Parameters...),
                       const Arguments &...arguments)
{
    if (threads == 0)
        return cudaSuccess;
    return launch(kernel, (unsigned)ceil_div(threads, BLOCK_THREADS), BLOCK_THREADS, 0, stream,
                  (uint32_t)threads, arguments...);
}

/* Takes every attribute and alignment, and is what all other ways are checked against. */
template <class Numbers, class T = typename Numbers::element>
__global__ void convolve_plainly(uint32_t outputs, const T *x, const T *weights,
                                 window_geometry geometry, filter_shape shape, filter_layout layout,
                                 Numbers numbers)
{
    uint32_t index = thread_index();
    if (index >= outputs)
        return;
    uint32_t pixel = index / shape.filters, filter = index % shape.filters;
    uint32_t group = filter / (shape.filters / shape.groups);
    window_origin origin = geometry.origin(pixel);
    typename Numbers::sum sum[1] = {}, zero = numbers.filter_zero(filter);
    for (int r = 0; r < shape.height; r++) {
        for (int s = 0; s < shape.width; s++) {
            uint32_t row = origin.top + r * geometry.down.dilation;
            uint32_t column = origin.left + s * geometry.across.dilation;
            if (!geometry.holds(row, column))
                continue;
            size_t at = geometry.input_pixel(origin.image, row, column);
            const T *in = x + (at * shape.groups + group) * shape.depth;
            const T *tap = weights + filter * layout.filter + r * layout.row +
                           layout.element * s * shape.depth;
            for (int c = 0; c < shape.depth; c++)
                accumulate(sum[0], numbers.product(in[c], tap[c * layout.element], zero));
        }
    }
    numbers.finish(pixel, filter, sum);
}

/* A thread has N channels of one pixel. SIZE is the filter's height and width, or 0 for any: the
 * loads of a known size are all in flight at once. */
template <class Numbers, int N, int SIZE, class T = typename Numbers::element>
__global__ void __launch_bounds__(BLOCK_THREADS)
    convolve_depthwise(uint32_t runs, const T *__restrict__ x, const T *__restrict__ weights,
                       window_geometry geometry, filter_shape shape, divider runs_per_pixel,
                       Numbers numbers)
{
    uint32_t pixel = thread_index();
    if (pixel >= runs)
        return;
    uint32_t first = peel(pixel, runs_per_pixel) * N;
    window_origin origin = geometry.origin(pixel);
    typename Numbers::sum sums[N] = {}, zeros[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        zeros[i] = numbers.filter_zero(first + i);

    const int height = SIZE ? SIZE : shape.height, width = SIZE ? SIZE : shape.width;
#pragma unroll
    for (int r = 0; r < height; r++) {
#pragma unroll
        for (int s = 0; s < width; s++) {
            uint32_t row = origin.top + r * geometry.down.dilation;
            uint32_t column = origin.left + s * geometry.across.dilation;
            bool is_inside = geometry.holds(row, column);
            /* The loads are unconditional, since a branch would make each wait for the last. */
            uint32_t at = is_inside ? geometry.input_pixel(origin.image, row, column) : 0;
            run_of<T, N> in, tap;
            in.load(x + (at * shape.filters + first));
            tap.load(weights + ((r * width + s) * shape.filters + first));
#pragma unroll
            for (int i = 0; i < N; i++)
                if (is_inside)
                    accumulate(sums[i], numbers.product(in[i], tap[i], zeros[i]));
        }
    }
    numbers.finish(pixel, first, sums);
}

template <class T>
__global__ void activate_rarely(uint32_t outputs, T *y, size_t y_stride, divider filters,
                                unary function)
{
    uint32_t pixel = thread_index();
    if (pixel >= outputs)
        return;
    uint32_t filter = peel(pixel, filters);
    T &value = y[pixel * y_stride + filter];
    value = (T)unary_apply(function, (float)value);
}

struct unfolding {
    layer_axis across;
    divider chunks_per_row, groups, out_width, depth;
    uint32_t taps, padding;
};

/* T is an integer as wide as an element. A thread writes one chunk. */
template <class T>
__global__ void unfold_rows(uint32_t chunks, const T *__restrict__ x, T *unfolded, unfolding how)
{
    uint32_t index = thread_index(), row = index;
    if (index >= chunks)
        return;
    uint32_t first = peel(row, how.chunks_per_row) * WIDEST<T>, group = peel(row, how.groups);
    uint32_t left = peel(row, how.out_width) * how.across.stride - how.across.before;
    run_of<T, WIDEST<T>> chunk;
#pragma unroll
    for (int i = 0; i < WIDEST<T>; i++) {
        uint32_t tap = first + i, channel = peel(tap, how.depth);
        uint32_t column = left + tap * how.across.dilation;
        uint32_t at = (row * how.across.in + column) * how.groups.divisor + group;
        bool is_inside = tap < how.taps && column < (uint32_t)how.across.in;
        chunk[i] = is_inside ? x[at * how.depth.divisor + channel] : (T)how.padding;
    }
    chunk.store(unfolded + (size_t)index * WIDEST<T>);
}

/* Neighbouring threads take the chunks whose reads lie closest together. */
template <class T>
__global__ void pad_matrices(uint32_t chunks, const T *__restrict__ from, T *to, divider rows,
                             divider chunks_per_row, uint32_t depth, bool is_transposed)
{
    uint32_t matrix = thread_index(), row, place;
    if (matrix >= chunks)
        return;
    if (is_transposed) {
        row = peel(matrix, rows);
        place = peel(matrix, chunks_per_row);
    } else {
        place = peel(matrix, chunks_per_row);
        row = peel(matrix, rows);
    }
    from += (size_t)matrix * rows.divisor * depth;
    run_of<T, WIDEST<T>> chunk;
#pragma unroll
    for (int i = 0; i < WIDEST<T>; i++) {
        uint32_t k = place * WIDEST<T> + i;
        chunk[i] = k < depth ? from[is_transposed ? k * rows.divisor + row : row * depth + k] : 0;
    }
    chunk.store(to + (((size_t)matrix * rows.divisor + row) * chunks_per_row.divisor + place) *
                         WIDEST<T>);
}

template <class Numbers> cudaError_t plain(const layer &l, cudaStream_t stream)
{
    using T = typename Numbers::element;
    return launch_for(layer_pixels(l) * l.filter.filters, stream, convolve_plainly<Numbers>,
                      (const T *)l.x, (const T *)l.weights, window_geometry(l), l.filter, l.layout,
                      Numbers(l));
}

template <class Numbers, int N> cudaError_t depthwise(const layer &l, cudaStream_t stream)
{
    using T = typename Numbers::element;
    if (l.y_stride % N != 0 || l.down.in == 0 || l.across.in == 0 ||
        !are_aligned(N * sizeof(T), {l.y, l.bias, l.residual}))
        return plain<Numbers>(l, stream);
    bool is_3x3 = l.filter.height == 3 && l.filter.width == 3;
    auto kernel = is_3x3 ? convolve_depthwise<Numbers, N, 3> : convolve_depthwise<Numbers, N, 0>;
    size_t runs_per_pixel = l.filter.filters / N;
    return launch_for(layer_pixels(l) * runs_per_pixel, stream, kernel, (const T *)l.x,
                      (const T *)l.weights, window_geometry(l), l.filter,
                      divider_of(runs_per_pixel), Numbers(l));
}

template <class T> cudaError_t rare_activation(const layer &l, cudaStream_t stream)
{
    return launch_for(layer_pixels(l) * l.filter.filters, stream, activate_rarely<T>, (T *)l.y,
                      l.y_stride, divider_of(l.filter.filters), l.activation);
}

template <class T> cudaError_t unfold(const layer &l, void *unfolded, cudaStream_t stream)
{
    size_t chunks_per_row = l.layout.row / WIDEST<T>;
    unfolding how = {l.across,
                     divider_of(chunks_per_row),
                     divider_of(l.filter.groups),
                     divider_of(l.across.out),
                     divider_of(l.filter.depth),
                     (uint32_t)l.filter.width,
                     padding_word(l)};
    size_t rows = (size_t)l.images * l.down.in * l.across.out * l.filter.groups;
    return launch_for(rows * chunks_per_row, stream, unfold_rows<T>, (const T *)l.x, (T *)unfolded,
                      how);
}

template <class T> cudaError_t pad(const matrix_source &source, void *to, cudaStream_t stream)
{
    size_t chunks_per_row = ceil_div(source.depth, WIDEST<T>);
    return launch_for(chunks_per_row * source.rows * source.matrices, stream, pad_matrices<T>,
                      (const T *)source.data, (T *)to, divider_of(source.rows),
                      divider_of(chunks_per_row), (uint32_t)source.depth, source.is_transposed);
}

} // namespace

cudaError_t launch_plain(const layer &l, cudaStream_t stream)
{
    return l.type == DTYPE_F32   ? plain<float_numbers<float>>(l, stream)
           : l.type == DTYPE_F16 ? plain<float_numbers<__half>>(l, stream)
                                 : plain<byte_numbers>(l, stream);
}

int depthwise_channels(enum dtype type)
{
    return type == DTYPE_F16 ? 8 : 4;
}

cudaError_t launch_depthwise(const layer &l, cudaStream_t stream)
{
    return l.type == DTYPE_F32   ? depthwise<float_numbers<float>, 4>(l, stream)
           : l.type == DTYPE_F16 ? depthwise<float_numbers<__half>, 8>(l, stream)
                                 : depthwise<byte_numbers, 4>(l, stream);
}

cudaError_t launch_rare_activation(const layer &l, cudaStream_t stream)
{
    if (is_common_activation(l.activation.kind))
        return cudaSuccess;
    return l.type == DTYPE_F32 ? rare_activation<float>(l, stream)
                               : rare_activation<__half>(l, stream);
}

cudaError_t launch_unfold(const layer &l, void *unfolded, cudaStream_t stream)
{
    return l.type == DTYPE_F32   ? unfold<uint32_t>(l, unfolded, stream)
           : l.type == DTYPE_F16 ? unfold<uint16_t>(l, unfolded, stream)
                                 : unfold<uint8_t>(l, unfolded, stream);
}

cudaError_t launch_pad_matrices(enum dtype type, const matrix_source &source, void *to,
                                cudaStream_t stream)
{
    return type == DTYPE_F32 ? pad<uint32_t>(source, to, stream)
                             : pad<uint16_t>(source, to, stream);
}

bool kernels_are_emulated()
{
#ifdef __CUDACC__
    return false;
#else
    return true;
#endif
}
