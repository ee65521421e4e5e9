/* cuda/ops/attend.cu: attention in one kernel, whose scores never leave the multiprocessor.
 *
 * A block takes some queries of one matrix through the keys, a tile at a time. Each query keeps its
 * highest score so far, and scales its sums down when that rises: the online softmax. */
#include "cuda/ops/general.h"
#include "cuda/ops/strided.cuh"
#include "cuda/ptx.cuh"

enum { QUERIES, KEYS, VALUES, BIAS, OPERANDS };
enum { ATTEND_THREADS = 128, KEY_TILE = 64 };

/* Queries are [rows, depth], keys [depth, keys], and values [keys, width]. */
struct attention {
    uint32_t rows, depth, keys, width;
    uint32_t query_stride, bias_row_stride, bias_key_stride; /* 0 where they broadcast */
    divider row_tiles, width_tiles;
    float scale;
    bool zeroes_nan;
    bool keys_are_aligned; /* every row of them, to 16 bytes */
    strided<OPERANDS> matrices;
};

/* What a product of a query and a key scores. Keys past the end count for nothing. */
template <class T>
DEVICE_FN float score_of(const attention &a, const T *bias, float product, uint32_t row,
                         uint32_t key)
{
    if (key >= a.keys)
        return -INFINITY;
    bool is_biased = bias && row < a.rows;
    return product * a.scale +
           (is_biased ? (float)bias[row * a.bias_row_stride + key * a.bias_key_stride] : 0);
}

/* One thread's view of a query whose scores are spread over LANES neighbouring lanes. */
template <int LANES> struct online_softmax {
    float highest = -INFINITY, own_sum = 0;

    /* Takes the highest of this thread's new scores. Gives the factor for what was summed before.
     */
    __device__ float raise(float own_highest)
    {
#pragma unroll
        for (int flip = 1; flip < LANES; flip *= 2)
            own_highest = fmaxf(own_highest, __shfl_xor_sync(ALL_LANES, own_highest, flip));
        float before = highest;
        highest = fmaxf(highest, own_highest);
        float factor = power(before);
        own_sum *= factor;
        return factor;
    }

    /* While all keys so far are masked, they weigh 0 rather than NaN. */
    __device__ float power(float score) const
    {
        return __expf(score - (highest == -INFINITY ? 0 : highest));
    }

    __device__ float weigh(float score)
    {
        float weight = power(score);
        own_sum += weight;
        return weight;
    }

    /* The reciprocal of the weights' sum. NaN where the softmax is: a score was, or none counted.
     */
    __device__ float finish()
    {
#pragma unroll
        for (int flip = 1; flip < LANES; flip *= 2)
            own_sum += __shfl_xor_sync(ALL_LANES, own_sum, flip);
        return own_sum > 0 ? 1 / own_sum : NAN;
    }
};

DEVICE_FN float result_of(const attention &a, float sum, float reciprocal)
{
    return isnan(reciprocal) && a.zeroes_nan ? 0 : sum * reciprocal;
}

/* The plain kernel, for any sizes. Each thread has 4 queries, by 4 keys and then by COLUMNS. */
enum { PLAIN_LANES = 16, PLAIN_ROWS = 32, PLAIN_PITCH = PLAIN_ROWS + 4, DEPTH_TILE = 32 };

/* Fills ROWS x COLUMNS floats from a matrix, and with zeros beyond its edges. */
template <int ROWS, int COLUMNS, class T, class Place>
DEVICE_FN void load_floats(const T *from, uint32_t stride, uint32_t rows, uint32_t columns,
                           Place place)
{
#pragma unroll 8
    for (uint32_t turn = 0; turn < ROWS * COLUMNS / ATTEND_THREADS; turn++) {
        uint32_t i = turn * ATTEND_THREADS + threadIdx.x, row = i / COLUMNS, column = i % COLUMNS;
        *place(row, column) =
            row < rows && column < columns ? (float)from[row * stride + column] : 0;
    }
}

/* sums += left' * right, for `steps` rows of each. */
template <int N>
DEVICE_FN void add_products(float (&sums)[4][N], const float *left, const float *right,
                            int right_pitch, int steps)
{
#pragma unroll 8
    for (int step = 0; step < steps; step++) {
        pack<float, 4> a = load_pack<4>(left + step * PLAIN_PITCH);
        pack<float, N> b = load_pack<N>(right + step * right_pitch);
#pragma unroll
        for (int i = 0; i < 4; i++)
#pragma unroll
            for (int j = 0; j < N; j++)
                sums[i][j] += a.at[i] * b.at[j];
    }
}

template <int COLUMNS, class T>
static __global__ void __launch_bounds__(ATTEND_THREADS)
    attend_plain_kernel(T *y, const T *q, const T *k, const T *v, const T *bias, attention a)
{
    constexpr int WIDTH = PLAIN_LANES * COLUMNS;
    alignas(16) __shared__ float queries[DEPTH_TILE][PLAIN_PITCH], keys[DEPTH_TILE][KEY_TILE];
    alignas(16) __shared__ float weights[KEY_TILE][PLAIN_PITCH], values[KEY_TILE][WIDTH];
    uint32_t matrix = blockIdx.x, first_row = peel(matrix, a.row_tiles) * PLAIN_ROWS;
    uint32_t first_column = peel(matrix, a.width_tiles) * WIDTH;
    uint32_t lane = threadIdx.x % PLAIN_LANES, own_row = threadIdx.x / PLAIN_LANES * 4;
    pack<int32_t, OPERANDS> offsets = strided_offsets(a.matrices, matrix);
    q += offsets.at[QUERIES] + first_row * a.query_stride;
    k += offsets.at[KEYS];
    v += offsets.at[VALUES] + first_column;
    bias += bias ? offsets.at[BIAS] : 0;

    online_softmax<PLAIN_LANES> softmax[4];
    float sums[4][COLUMNS] = {};
    for (uint32_t key = 0; key < a.keys; key += KEY_TILE) {
        float scores[4][4] = {};
        for (uint32_t d = 0; d < a.depth; d += DEPTH_TILE) {
            load_floats<PLAIN_ROWS, DEPTH_TILE>(
                q + d, a.query_stride, a.rows - first_row, a.depth - d,
                [&](uint32_t row, uint32_t column) { return &queries[column][row]; });
            load_floats<DEPTH_TILE, KEY_TILE>(
                k + (d * a.keys + key), a.keys, a.depth - d, a.keys - key,
                [&](uint32_t row, uint32_t column) { return &keys[row][column]; });
            __syncthreads();
            add_products(scores, &queries[0][own_row], &keys[0][lane * 4], KEY_TILE, DEPTH_TILE);
            __syncthreads();
        }
        load_floats<KEY_TILE, WIDTH>(
            v + key * a.width, a.width, a.keys - key, a.width - first_column,
            [&](uint32_t row, uint32_t column) { return &values[row][column]; });

#pragma unroll
        for (int i = 0; i < 4; i++) {
            float highest = -INFINITY;
#pragma unroll
            for (int j = 0; j < 4; j++) {
                scores[i][j] =
                    score_of(a, bias, scores[i][j], first_row + own_row + i, key + lane * 4 + j);
                highest = fmaxf(highest, scores[i][j]);
            }
            float factor = softmax[i].raise(highest);
#pragma unroll
            for (int j = 0; j < COLUMNS; j++)
                sums[i][j] *= factor;
        }
#pragma unroll
        for (int j = 0; j < 4; j++) {
            pack<float, 4> four;
#pragma unroll
            for (int i = 0; i < 4; i++)
                four.at[i] = softmax[i].weigh(scores[i][j]);
            store_pack(&weights[lane * 4 + j][own_row], four);
        }
        __syncthreads();
        add_products(sums, &weights[0][own_row], &values[0][lane * COLUMNS], WIDTH, KEY_TILE);
        __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < 4; i++) {
        float reciprocal = softmax[i].finish();
        uint32_t row = first_row + own_row + i, column = first_column + lane * COLUMNS;
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            if (row < a.rows && column + j < a.width)
                y[(matrix * a.rows + row) * a.width + column + j] =
                    result_of(a, sums[i][j], reciprocal);
    }
}

/* The kernel for tensor cores, for halves whose depth and width are multiples of 8, up to SIZE.
 * Each warp has 16 queries. The layout of its scores is that of the next product's left operand. */
enum { TENSOR_ROWS = ATTEND_THREADS / WARP_SIZE * 16, CHUNK = WIDEST<__half> };

/* The padding of each row spreads a matrix's eight rows over all banks. */
template <int ROWS, int COLUMNS> using half_tile = __half[ROWS][COLUMNS + CHUNK];

/* Starts to fill the tile from a matrix, and with zeros beyond its edges. */
template <int ROWS, int COLUMNS>
DEVICE_FN void load_halves(half_tile<ROWS, COLUMNS> &tile, const __half *from, uint32_t stride,
                           uint32_t rows, uint32_t columns, bool is_aligned)
{
    if (is_aligned) {
#pragma unroll
        for (uint32_t turn = 0; turn < ROWS * COLUMNS / CHUNK / ATTEND_THREADS; turn++) {
            uint32_t i = (turn * ATTEND_THREADS + threadIdx.x) * CHUNK;
            uint32_t row = i / COLUMNS, column = i % COLUMNS;
            bool is_inside = row < rows && column < columns;
            copy_start(&tile[row][column], from + (is_inside ? row * stride + column : 0),
                       is_inside);
        }
    } else {
#pragma unroll 8
        for (uint32_t turn = 0; turn < ROWS * COLUMNS / ATTEND_THREADS; turn++) {
            uint32_t i = turn * ATTEND_THREADS + threadIdx.x, row = i / COLUMNS,
                     column = i % COLUMNS;
            tile[row][column] =
                row < rows && column < columns ? from[row * stride + column] : __half(0.0F);
        }
    }
    copy_commit();
}

/* sums += left * the 16 rows of the tile that start at `rows`. */
template <int N, int PITCH>
DEVICE_FN void add_tile_products(float (&sums)[N][4], const uint32_t (&left)[4],
                                 const __half (*rows)[PITCH])
{
    uint32_t lane = threadIdx.x % WARP_SIZE;
#pragma unroll
    for (int n = 0; n < N; n += 2) {
        uint32_t right[4];
        ptx_ldmatrix_x4_trans(right, &rows[lane % 16][(n + lane / 16) * 8]);
        mma_f16(sums[n], left, right[0], right[1]);
        mma_f16(sums[n + 1], left, right[2], right[3]);
    }
}

DEVICE_FN uint32_t two_halves(float low, float high)
{
    __half2 pair = __floats2half2_rn(low, high);
    uint32_t word;
    memcpy(&word, &pair, sizeof word);
    return word;
}

template <int SIZE>
static __global__ void __launch_bounds__(ATTEND_THREADS, 1)
    attend_tensor_kernel(__half *y, const __half *q, const __half *k, const __half *v,
                         const __half *bias, attention a)
{
    alignas(16) __shared__ half_tile<SIZE, KEY_TILE> keys;
    alignas(16) __shared__ half_tile<KEY_TILE, SIZE> values;
    uint32_t matrix = blockIdx.x, lane = threadIdx.x % WARP_SIZE, own_column = lane % 4 * 2;
    uint32_t own_row =
        peel(matrix, a.row_tiles) * TENSOR_ROWS + threadIdx.x / WARP_SIZE * 16 + lane / 4;
    pack<int32_t, OPERANDS> offsets = strided_offsets(a.matrices, matrix);
    q += offsets.at[QUERIES];
    k += offsets.at[KEYS];
    v += offsets.at[VALUES];
    bias += bias ? offsets.at[BIAS] : 0;
    load_halves<SIZE, KEY_TILE>(keys, k, a.keys, a.depth, a.keys, a.keys_are_aligned);

    uint32_t queries[SIZE / 16][4];
#pragma unroll
    for (int i = 0; i < SIZE / 4; i++) {
        uint32_t row = own_row + i % 2 * 8, d = i / 2 * 8 + own_column;
        queries[i / 4][i % 4] =
            row < a.rows && d < a.depth
                ? *reinterpret_cast<const uint32_t *>(q + (row * a.query_stride + d))
                : 0;
    }

    /* The values arrive while the keys are multiplied, and the next keys while the values are. */
    online_softmax<4> softmax[2];
    float sums[SIZE / 8][4] = {};
    for (uint32_t key = 0; key < a.keys; key += KEY_TILE) {
        copy_wait<0>();
        __syncthreads();
        load_halves<KEY_TILE, SIZE>(values, v + key * a.width, a.width, a.keys - key, a.width,
                                    true);
        float scores[KEY_TILE / 8][4] = {};
#pragma unroll
        for (int step = 0; step < SIZE / 16; step++)
            add_tile_products(scores, queries[step], keys + step * 16);

        float highest[2] = {-INFINITY, -INFINITY};
#pragma unroll
        for (int i = 0; i < KEY_TILE / 2; i++) {
            float &score = scores[i / 4][i % 4];
            int lower = i / 2 % 2;
            score =
                score_of(a, bias, score, own_row + lower * 8, key + i / 4 * 8 + own_column + i % 2);
            highest[lower] = fmaxf(highest[lower], score);
        }
        float factors[2] = {softmax[0].raise(highest[0]), softmax[1].raise(highest[1])};
#pragma unroll
        for (int i = 0; i < SIZE / 2; i++)
            sums[i / 4][i % 4] *= factors[i / 2 % 2];

        copy_wait<0>();
        __syncthreads();
        if (uint32_t next = key + KEY_TILE; next < a.keys)
            load_halves<SIZE, KEY_TILE>(keys, k + next, a.keys, a.depth, a.keys - next,
                                        a.keys_are_aligned);
#pragma unroll
        for (int step = 0; step < KEY_TILE / 16; step++) {
            uint32_t weights[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float *pair = &scores[step * 2 + i / 2][i % 2 * 2];
                float low = softmax[i % 2].weigh(pair[0]);
                weights[i] = two_halves(low, softmax[i % 2].weigh(pair[1]));
            }
            add_tile_products(sums, weights, values + step * 16);
        }
    }

#pragma unroll
    for (int lower = 0; lower < 2; lower++) {
        float reciprocal = softmax[lower].finish();
        uint32_t row = own_row + lower * 8;
#pragma unroll
        for (int n = 0; n < SIZE / 8; n++)
            if (row < a.rows && n * 8U < a.width)
                *reinterpret_cast<uint32_t *>(
                    y + ((matrix * a.rows + row) * a.width + n * 8 + own_column)) =
                    two_halves(result_of(a, sums[n][lower * 2], reciprocal),
                               result_of(a, sums[n][lower * 2 + 1], reciprocal));
    }
}

static uint32_t size_from_end(const tensor *x, int place)
{
    return x->shape.rank >= place ? (uint32_t)x->shape.dims[x->shape.rank - place] : 1;
}

static attention attention_of(const cuda_step *step)
{
    auto attrs = static_cast<const attend_attrs *>(step->attrs);
    const tensor *in = step->in;
    int rank = step->out->shape.rank;
    attention a = {};
    a.rows = size_from_end(step->out, 2);
    a.depth = size_from_end(&in[KEYS], 2);
    a.keys = size_from_end(&in[KEYS], 1);
    a.width = size_from_end(step->out, 1);
    a.query_stride = (uint32_t)broadcast_stride(&in[QUERIES].shape, rank - 2, rank);
    a.bias_row_stride = (uint32_t)broadcast_stride(&in[BIAS].shape, rank - 2, rank);
    a.bias_key_stride = (uint32_t)broadcast_stride(&in[BIAS].shape, rank - 1, rank);
    a.scale = attrs->scale;
    a.zeroes_nan = attrs->zeroes_nan || !a.keys; /* a sum over no keys is 0 */
    a.keys_are_aligned = a.keys % CHUNK == 0 && are_aligned(WIDEST_BYTES, {in[KEYS].data});
    a.matrices = strided_inputs<OPERANDS>(step, rank - 2);
    return a;
}

template <class Kernel>
static bool attend_with(const cuda_step *step, Kernel kernel, attention a, size_t tile_rows,
                        size_t tile_width, error *err)
{
    const tensor *in = step->in;
    a.row_tiles = divider_of(ceil_div(a.rows, tile_rows));
    a.width_tiles = divider_of(ceil_div(a.width, tile_width));
    size_t blocks = strided_count(&a.matrices) * a.row_tiles.divisor * a.width_tiles.divisor;
    return queue_kernel(step, err, kernel, blocks, ATTEND_THREADS, step->out->data,
                        in[QUERIES].data, in[KEYS].data, in[VALUES].data, in[BIAS].data, a);
}

template <class T> static bool attend_plainly(const cuda_step *step, const attention &a, error *err)
{
    if (a.width <= 2 * PLAIN_LANES)
        return attend_with(step, attend_plain_kernel<2, T>, a, PLAIN_ROWS, 2 * PLAIN_LANES, err);
    return attend_with(step, attend_plain_kernel<4, T>, a, PLAIN_ROWS, 4 * PLAIN_LANES, err);
}

static bool launch_attend(const cuda_step *step, error *err)
{
    const tensor *in = step->in;
    attention a = attention_of(step);
    uint32_t size = MAX(a.depth, a.width);
    bool suits_tensor_cores =
        step->floats == DTYPE_F16 && step->device->uses_tensor_cores && a.keys && a.depth &&
        size <= 128 && (a.depth | a.width) % CHUNK == 0 &&
        are_aligned(WIDEST_BYTES, {step->out->data, in[QUERIES].data, in[VALUES].data});
    if (!suits_tensor_cores)
        return FOR_FLOATS(step, attend_plainly)(step, a, err);
    auto kernel = size <= 32   ? attend_tensor_kernel<32>
                  : size <= 64 ? attend_tensor_kernel<64>
                               : attend_tensor_kernel<128>;
    return attend_with(step, kernel, a, TENSOR_ROWS, a.width, err);
}

/* The work is quadratic in a request's size. This much takes the slowest GPU some seconds, and more
 * could count as a hang. */
static size_t decline_long_attention(const cuda_step *step)
{
    attention a = attention_of(step);
    double scores = (double)strided_count(&a.matrices) * round_up(a.rows, PLAIN_ROWS) * a.keys;
    return scores * (a.depth + a.width + KEY_TILE) > 0x1p42 ? SIZE_MAX : 0;
}

const cuda_op cuda_attend =
    plain_op("Attend", supports_always, launch_attend, decline_long_attention);
