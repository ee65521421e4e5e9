/* cuda/matrix/warp_product.cuh: how one warp multiplies its part of a tile in shared memory.
 *
 * Both operands lie there as rows along the depth. A warp has M blocks of 16 pixels and N blocks of
 * 8 filters, and every arithmetic leaves its sums in mma's layout (see cuda/ptx.cuh). It takes the
 * depth a slice at a time: `load` brings a slice into registers, and `multiply` adds its products.
 */
#pragma once
#include "cuda/matrix/numbers.cuh"
#include "cuda/ptx.cuh"

/* The chunks of each row are permuted, so that a chunk of any 8 rows in a run covers all banks. */
template <int ROW_CHUNKS> DEVICE_FN uint32_t swizzled(uint32_t row, uint32_t chunk)
{
    static_assert(ROW_CHUNKS == 4 || ROW_CHUNKS == 8);
    return (row * ROW_CHUNKS + (chunk ^ (row * ROW_CHUNKS / 8 % ROW_CHUNKS))) * CHUNK_BYTES;
}

/* The first of a warp's rows of each operand. Both are multiples of 8 into the tile. */
struct warp_operands {
    const unsigned char *pixels, *filters;
    uint32_t lane;
};

template <int M, int N, int ROW_CHUNKS> struct mma_slice {
    static constexpr int CHUNKS = 2;
    uint32_t a[M][4], b[N / 2][4];

    DEVICE_FN void load(const warp_operands &from, int chunk)
    {
        constexpr int BLOCK_BYTES = 16 * ROW_CHUNKS * CHUNK_BYTES;
        uint32_t lane = from.lane;
        uint32_t a_offset = swizzled<ROW_CHUNKS>(lane % 16, chunk + lane / 16);
        uint32_t b_offset = swizzled<ROW_CHUNKS>(lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2);
#pragma unroll
        for (int i = 0; i < M; i++)
            ptx_ldmatrix_x4(a[i], from.pixels + a_offset + i * BLOCK_BYTES);
#pragma unroll
        for (int j = 0; j < N / 2; j++)
            ptx_ldmatrix_x4(b[j], from.filters + b_offset + j * BLOCK_BYTES);
    }

    template <class Sum, class Mma> DEVICE_FN void apply(Sum (&sums)[M][N][4], Mma mma) const
    {
#pragma unroll
        for (int j = 0; j < N; j++)
#pragma unroll
            for (int i = 0; i < M; i++)
                mma(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
    }
};

template <int ROWS, class Function>
DEVICE_FN void replace_words(uint32_t (&words)[ROWS][4], Function function)
{
#pragma unroll
    for (int i = 0; i < 4 * ROWS; i++)
        words[i / 4][i % 4] = function(words[i / 4][i % 4]);
}

template <int M, int N, int ROW_CHUNKS> struct fp16_product {
    using numbers = float_numbers<__half>;
    using slice = mma_slice<M, N, ROW_CHUNKS>;
    float sums[M][N][4] = {};

    DEVICE_FN void multiply(const slice &operands, const numbers &)
    {
        operands.apply(sums, [](auto &sum, auto &a, auto b0, auto b1) { mma_f16(sum, a, b0, b1); });
    }
};

template <int M, int N, int ROW_CHUNKS> struct tf32_product {
    using numbers = float_numbers<float>;
    using slice = mma_slice<M, N, ROW_CHUNKS>;
    float sums[M][N][4] = {};

    /* Left alone, mma would truncate, and so shrink the values a little in every layer. */
    DEVICE_FN void multiply(slice &operands, const numbers &)
    {
        replace_words(operands.a, [](uint32_t word) { return ptx_round_tf32(word); });
        replace_words(operands.b, [](uint32_t word) { return ptx_round_tf32(word); });
        operands.apply(sums,
                       [](auto &sum, auto &a, auto b0, auto b1) { ptx_mma_tf32(sum, a, b0, b1); });
    }
};

/* Multiplies the bytes as they are, and takes the zero points out afterwards. With x and w for the
 * bytes, the sum of (x - x_zero) (w - w_zero) is that of x w, less x_zero times that of w, less
 * w_zero times that of x - x_zero. Padding holds x_zero, so it adds nothing to the last. */
template <int M, int N, int ROW_CHUNKS> struct int8_product {
    using numbers = byte_numbers;
    using slice = mma_slice<M, N, ROW_CHUNKS>;
    int32_t sums[M][N][4] = {}, pixel_sums[M][4] = {};

    DEVICE_FN void multiply(slice &operands, const numbers &how)
    {
        constexpr uint32_t ONES = 0x01010101;
        uint32_t flip = how.bytes.x_flip * ONES;
        replace_words(operands.a, [=](uint32_t word) { return word ^ flip; });
        operands.apply(sums, [](auto &sum, auto &a, auto b0, auto b1) { mma_s8(sum, a, b0, b1); });
        if (how.bytes.has_filter_zeros) {
#pragma unroll
            for (int i = 0; i < M; i++)
                mma_s8(pixel_sums[i], operands.a[i], ONES, ONES);
        }
    }

    /* `filter` is that of this lane's first column, and `depth` counts the padding too. */
    DEVICE_FN void remove_zero_points(const numbers &how, uint32_t filter, uint32_t last_filter,
                                      uint32_t depth)
    {
        uint32_t x_zero = how.bytes.x_zero;
#pragma unroll
        for (int column = 0; column < 2 * N; column++) {
            uint32_t own = min(filter + column / 2 * 8 + column % 2, last_filter);
            uint32_t of_filter = x_zero * how.bytes.filter_sums[own], zero = how.filter_zero(own);
#pragma unroll
            for (int row = 0; row < 2 * M; row++) {
                uint32_t of_pixel = zero * (pixel_sums[row / 2][row % 2 * 2] - depth * x_zero);
                accumulate(sums[row / 2][column / 2][row % 2 * 2 + column % 2],
                           (int32_t)(0 - of_filter - of_pixel));
            }
        }
    }
};

/* True FP32, without tensor cores. Lanes that share a row read it as one broadcast. */
template <int M, int N, int ROW_CHUNKS> struct fp32_product {
    using numbers = float_numbers<float>;
    float sums[M][N][4] = {};

    struct slice {
        static constexpr int CHUNKS = 1;
        float4 a[2 * M], b[2 * N];

        DEVICE_FN void load(const warp_operands &from, int chunk)
        {
            constexpr int BLOCK_BYTES = 8 * ROW_CHUNKS * CHUNK_BYTES;
            const unsigned char *pixels = from.pixels + swizzled<ROW_CHUNKS>(from.lane / 4, chunk);
#pragma unroll
            for (int i = 0; i < 2 * M; i++)
                a[i] = *(const float4 *)(pixels + i * BLOCK_BYTES);
#pragma unroll
            for (int j = 0; j < 2 * N; j++) {
                uint32_t offset = swizzled<ROW_CHUNKS>(from.lane % 4 * 2 + j % 2, chunk);
                b[j] = *(const float4 *)(from.filters + offset + j / 2 * BLOCK_BYTES);
            }
        }
    };

    DEVICE_FN void multiply(const slice &operands, const numbers &)
    {
#pragma unroll
        for (int i = 0; i < 2 * M; i++) {
#pragma unroll
            for (int j = 0; j < 2 * N; j++) {
                float4 a = operands.a[i], b = operands.b[j];
                float &sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
                sum = sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
            }
        }
    }
};
