/* cuda/matrix/layer.h: one convolution as the kernels see it, and the ways to run it.
 * A dense layer is a 1 x 1 convolution of an image that is one pixel high. */
#pragma once
#include "cuda/op.h"

/* The widest load. Fast kernels move everything in such chunks. */
constexpr int CHUNK_BYTES = 16;

struct filter_shape {
    int filters, height, width, depth, groups;
};

/* Where the weights lie. Along a row of the filter come the taps, each with its channels; element e
 * of row r of filter f is at f * filter + r * row + e * element. */
struct filter_layout {
    size_t filter, row, element;
};

/* Tap k of output i reads position i * stride - before + k * dilation. */
struct layer_axis {
    int in, out, stride, dilation, before;
};

/* One output channel of a layer on bytes. Inputs and weights count as i8, a u8 being less 128. */
struct alignas(16) byte_channel {
    int32_t bias, filter_zero;
    union {
        fixed_point fixed;
        float factor;
    };
};

struct byte_layer {
    const byte_channel *channels;
    const int32_t *filter_sums;
    int x_flip, x_zero; /* a byte stands for (int8_t)(byte ^ x_flip) - x_zero */
    bool scales_in_float, has_filter_zeros;
    byte_range range;
};

struct layer {
    enum dtype type; /* DTYPE_F32, DTYPE_F16, or DTYPE_I8 for bytes of either kind */
    filter_shape filter;
    filter_layout layout;
    int images;
    layer_axis down, across;

    const void *x, *weights, *bias, *residual; /* the last two may be null */
    void *y;                                   /* may be the residual */
    size_t y_stride;
    unary activation;
    byte_layer bytes;
};

inline size_t layer_pixels(const layer &l)
{
    return (size_t)l.images * l.down.out * l.across.out;
}

inline int chunk_elements(enum dtype type)
{
    return type == DTYPE_F32 ? 4 : type == DTYPE_F16 ? 8 : 16;
}

enum class arithmetic { FP32, TF32, FP16, INT8 };
/* Pixels by filters. FP32 and INT8 lack the largest. */
enum gemm_tile { TILE_64X64, TILE_128X64, TILE_128X128, GEMM_TILES };

struct method {
    enum { PLAIN, DEPTHWISE, GEMM } kernel;
    arithmetic math;
    gemm_tile tile;
    int splits; /* parts of the depth, which are summed apart and then added in order */
};

/* layer.cc: describing a layer. */

/* Whether the filter's shape is known, and within what the kernels count in 32 bits. */
bool filter_of_node(const node *node, const window *window, int64_t groups, filter_shape *filter);
filter_layout dense_layout(const filter_shape &filter);
/* Rows are padded to whole chunks with zeros, and depthwise filters are interleaved. */
filter_layout packed_layout(const filter_shape &filter, enum dtype type);
size_t packed_elements(const filter_shape &filter, enum dtype type);
/* Fills in the geometry, x and y. */
layer layer_of_step(const cuda_step *step, const window *window, const filter_shape &filter);

/* `to` holds zeros. `convert` is given the index of each weight in the dense layout. */
template <class T, class Convert>
void pack_filter(T *to, const filter_shape &filter, const filter_layout &layout, Convert convert)
{
    size_t index = 0, row_length = (size_t)filter.width * filter.depth;
    for (int f = 0; f < filter.filters; f++)
        for (int r = 0; r < filter.height; r++)
            for (size_t e = 0; e < row_length; e++)
                to[f * layout.filter + r * layout.row + e * layout.element] = convert(index++);
}

/* method.cc: choosing among our own kernels, from shapes alone. */

bool fits_gemm(const layer &l);
arithmetic arithmetic_for(enum dtype type, enum precision precision, const cuda_device *device);
int tiles_available(arithmetic math);
/* For so many copies of the layer in one launch. */
gemm_tile default_tile(const layer &l, size_t copies, arithmetic math, const cuda_device *device);
int most_splits(const layer &l, gemm_tile tile, const cuda_device *device);
method default_method(const layer &l, enum precision precision, const cuda_device *device);
size_t method_workspace_bytes(const layer &l, const method &how);
/* Takes the plain kernel instead if an address is not aligned as the method needs. */
cudaError_t method_launch(const layer &l, const method &how, void *workspace, cudaStream_t stream);

/* direct.cu: a thread for each output, or for a few neighbouring channels. */

cudaError_t launch_plain(const layer &l, cudaStream_t stream);
cudaError_t launch_depthwise(const layer &l, cudaStream_t stream);
int depthwise_channels(enum dtype type); /* to a thread */
/* The other kernels apply only the common activations. This finishes y if it has another. */
cudaError_t launch_rare_activation(const layer &l, cudaStream_t stream);
/* Lays each row of taps side by side, as x[N,H,OW,G,row], so that a layer with few or odd channels
 * becomes one of width 1 whose depth is whole chunks. */
cudaError_t launch_unfold(const layer &l, void *unfolded, cudaStream_t stream);

bool kernels_are_emulated();

/* A batch of matrices to copy as [matrix, row, depth], with the depth padded to whole chunks. */
struct matrix_source {
    const void *data;
    int matrices, rows, depth;
    bool is_transposed;
};
cudaError_t launch_pad_matrices(enum dtype type, const matrix_source &source, void *to,
                                cudaStream_t stream);

/* gemm.cu: the implicit matrix product. The depth is whole chunks. */

struct tile_size {
    int pixels, filters;
};
constexpr tile_size TILE_SIZES[GEMM_TILES] = {{64, 64}, {128, 64}, {128, 128}};

/* Several products at once. Product i takes x number pairs[i].x and filter number pairs[i].y, each
 * as large as the layer says, and gives y number i. */
struct layer_batch {
    const int2 *pairs;
    int count;
};

size_t partial_sums_bytes(const layer &l, int splits);
cudaError_t launch_gemm(const layer &l, const method &how, const layer_batch &batch,
                        void *partial_sums, cudaStream_t stream);
