/* Convolution as a product of pixels by filters, whose left operand is gathered on the fly.
 *
 * A block of 2 x 2 warps has one tile of the output. It goes along the depth in steps, and copies
 * the operands of later steps into a ring of stages while it multiplies. At the end the sums pass
 * through shared memory, so that each thread writes neighbouring channels of one pixel. */
#include <type_traits>

#include "cuda/matrix/warp_product.cuh"

namespace
{

constexpr int THREADS = 4 * WARP_SIZE;
constexpr int STAGES = 4;
constexpr int RUN = 8; /* outputs that a thread writes together */

/* Depths, and offsets into the operands, are in chunks. */
struct gemm_problem {
    window_geometry geometry;
    uint32_t pixels, filters; /* of one group */
    uint32_t depth, pixel_chunks;
    divider tap_chunks, filter_width, filter_tiles, pixel_tiles;
    uint32_t steps_per_split, padding;
    bool writes_runs;
};

/* A block's place. A member of a batch has its own pixels, and a group its own channels. */
struct tile_place {
    uint32_t pixel, filter;     /* the first, within the group */
    uint32_t y_pixel, y_filter; /* where the group starts in y */
    uint32_t x_offset, weight_offset;
};

template <int PIXELS_, int FILTERS_, int ROW_CHUNKS_> struct tiling {
    static constexpr int PIXELS = PIXELS_, FILTERS = FILTERS_, ROW_CHUNKS = ROW_CHUNKS_;
    static constexpr int ROW_BYTES = ROW_CHUNKS * CHUNK_BYTES;
    static constexpr int STAGE_BYTES = (PIXELS + FILTERS) * ROW_BYTES;
    static constexpr int SHARED_BYTES = STAGES * STAGE_BYTES;
    static constexpr int M = PIXELS / 32, N = FILTERS / 16; /* see warp_product.cuh */
    static_assert(SHARED_BYTES <= 64 << 10, "sm_75 has no more");
    static_assert(PIXELS * FILTERS * 4 <= SHARED_BYTES, "the sums reuse the stages");
};

template <class Tile> DEVICE_FN tile_place place_block(const gemm_problem &p, const int2 *pairs)
{
    /* Blocks that read the same pixels run together, so that all but one find them in the cache. */
    uint32_t group = blockIdx.x;
    uint32_t filter = peel(group, p.filter_tiles) * Tile::FILTERS;
    uint32_t pixel = peel(group, p.pixel_tiles) * Tile::PIXELS;
    if (pairs)
        return {pixel,
                filter,
                group * p.pixels,
                0,
                pairs[group].x * p.pixels * p.depth,
                pairs[group].y * p.filters * p.depth};
    return {pixel,
            filter,
            0,
            group * p.filters,
            group * p.tap_chunks.divisor,
            group * p.filters * p.depth};
}

/* Copies one thread's share of each step: the same chunk of every few rows. Rows past the end
 * repeat the last one, and their sums are dropped. */
template <class Tile, bool PADS_WITH_ZEROS> class tile_loader
{
    static constexpr int PASS_ROWS = THREADS / Tile::ROW_CHUNKS;
    static constexpr int PASS_BYTES = PASS_ROWS * Tile::ROW_BYTES;
    static constexpr int PIXEL_PASSES = Tile::PIXELS / PASS_ROWS;
    static constexpr int FILTER_PASSES = Tile::FILTERS / PASS_ROWS;

    uint32_t tops[PIXEL_PASSES], lefts[PIXEL_PASSES], x_offsets[PIXEL_PASSES];
    uint32_t weight_offsets[FILTER_PASSES];
    uint32_t chunk, end_chunk, shared_offset;

  public:
    DEVICE_FN tile_loader(const gemm_problem &p, const tile_place &place, uint32_t first_step)
    {
        uint32_t row = threadIdx.x / Tile::ROW_CHUNKS, column = threadIdx.x % Tile::ROW_CHUNKS;
        chunk = first_step * Tile::ROW_CHUNKS + column;
        end_chunk = min((first_step + p.steps_per_split) * Tile::ROW_CHUNKS, p.depth);
        shared_offset = swizzled<Tile::ROW_CHUNKS>(row, column);
#pragma unroll
        for (int i = 0; i < PIXEL_PASSES; i++) {
            uint32_t pixel = min(place.pixel + row + i * PASS_ROWS, p.pixels - 1);
            window_origin origin = p.geometry.origin(pixel);
            tops[i] = origin.top;
            lefts[i] = origin.left;
            uint32_t corner = p.geometry.input_pixel(origin.image, origin.top, origin.left);
            x_offsets[i] = place.x_offset + corner * p.pixel_chunks;
        }
#pragma unroll
        for (int i = 0; i < FILTER_PASSES; i++) {
            uint32_t filter = min(place.filter + row + i * PASS_ROWS, p.filters - 1);
            weight_offsets[i] = place.weight_offset + filter * p.depth;
        }
    }

    DEVICE_FN void start_step(const gemm_problem &p, const uint4 *x, const uint4 *weights,
                              unsigned char *stage)
    {
        uint32_t tap = chunk, within_tap = peel(tap, p.tap_chunks);
        uint32_t across = peel(tap, p.filter_width) * p.geometry.across.dilation;
        uint32_t down = tap * p.geometry.down.dilation;
        uint32_t tap_offset = p.geometry.input_pixel(0, down, across) * p.pixel_chunks + within_tap;
        bool is_in_filter = chunk < end_chunk;

        unsigned char *to = stage + shared_offset;
#pragma unroll
        for (int i = 0; i < PIXEL_PASSES; i++, to += PASS_BYTES) {
            bool valid = is_in_filter & p.geometry.holds(tops[i] + down, lefts[i] + across);
            if (PADS_WITH_ZEROS || valid)
                copy_start(to, x + (valid ? x_offsets[i] + tap_offset : 0), valid);
            else
                *(uint4 *)to = uint4{p.padding, p.padding, p.padding, p.padding};
        }
#pragma unroll
        for (int i = 0; i < FILTER_PASSES; i++, to += PASS_BYTES)
            copy_start(to, weights + (is_in_filter ? weight_offsets[i] + chunk : 0), is_in_filter);
        chunk += Tile::ROW_CHUNKS;
    }
};

/* The tile's sums in shared memory. Each row's groups of 4 are permuted, so that neither the pairs
 * that a warp writes nor the runs that it reads meet in a bank. */
template <class Tile, class Sum> struct sum_tile {
    Sum *sums;

    DEVICE_FN Sum *at(uint32_t row, uint32_t column) const
    {
        return sums + row * Tile::FILTERS + (column ^ (row % 4 * 8) ^ (column / 32 % 2 * 4));
    }

    DEVICE_FN void write(const Sum (&fragments)[Tile::M][Tile::N][4], uint32_t row,
                         uint32_t column) const
    {
#pragma unroll
        for (int i = 0; i < 2 * Tile::M; i++) {
#pragma unroll
            for (int j = 0; j < Tile::N; j++) {
                const Sum(&fragment)[4] = fragments[i / 2][j];
                store_pack<2>(at(row + 8 * i, column + 8 * j),
                              pack<Sum, 2>{{fragment[i % 2 * 2], fragment[i % 2 * 2 + 1]}});
            }
        }
    }

    DEVICE_FN void read(Sum (&run)[RUN], uint32_t row, uint32_t column) const
    {
        pack<Sum, 4> low = load_pack<4>(at(row, column)), high = load_pack<4>(at(row, column + 4));
#pragma unroll
        for (int i = 0; i < 4; i++) {
            run[i] = low.at[i];
            run[i + 4] = high.at[i];
        }
    }
};

/* The runs of a tile that one thread writes: the same columns of every few rows. */
template <class Tile> struct thread_runs {
    static constexpr int ROW_THREADS = Tile::FILTERS / RUN, ROW_STEP = THREADS / ROW_THREADS;
    uint32_t first_row, column, rows;
    uint32_t y_pixel, y_filter; /* of row 0 */

    DEVICE_FN thread_runs(const gemm_problem &p, const tile_place &place)
        : first_row(threadIdx.x / ROW_THREADS), column(threadIdx.x % ROW_THREADS * RUN),
          rows(place.filter + column < p.filters ? tile_rows(p, place) : 0),
          y_pixel(place.y_pixel + place.pixel), y_filter(place.y_filter + place.filter + column)
    {
    }

    static DEVICE_FN uint32_t tile_rows(const gemm_problem &p, const tile_place &place)
    {
        return min(p.pixels - place.pixel, (uint32_t)Tile::PIXELS);
    }
};

/* The usual ending: a residual and a clamp. Such layers are bound by memory, so several rows of
 * the residual are asked for before the first is needed. */
template <class Tile, class T>
DEVICE_FN void write_clamped(sum_tile<Tile, float> tile, const thread_runs<Tile> &own,
                             const float_numbers<T> &numbers)
{
    constexpr int STEP = thread_runs<Tile>::ROW_STEP, AHEAD = MIN(Tile::PIXELS / STEP, 8);
    if (own.first_row >= own.rows)
        return;
    run_of<T, RUN> bias = numbers.template run_or_zeros<RUN>(numbers.bias, own.y_filter);
#pragma unroll 1
    for (uint32_t first = own.first_row; first < own.rows; first += AHEAD * STEP) {
        run_of<T, RUN> residuals[AHEAD] = {};
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            size_t pixel = own.y_pixel + first + i * STEP;
            if (numbers.residual && first + i * STEP < own.rows)
                residuals[i].load(numbers.residual + pixel * numbers.residual_stride +
                                  own.y_filter);
        }
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            uint32_t row = first + i * STEP;
            if (row >= own.rows)
                break;
            float sums[RUN];
            tile.read(sums, row, own.column);
            numbers.add(sums, bias);
            numbers.add(sums, residuals[i]);
            replace_each(sums, [&](float sum) {
                return clamp_between(sum, numbers.activation.alpha, numbers.activation.beta);
            });
            numbers.store(own.y_pixel + row, own.y_filter, sums);
        }
    }
}

template <class Tile, class Numbers, class Sum>
DEVICE_FN void write_singly(sum_tile<Tile, Sum> tile, const gemm_problem &p,
                            const tile_place &place, const Numbers &numbers)
{
    uint32_t column = threadIdx.x % Tile::FILTERS, rows = thread_runs<Tile>::tile_rows(p, place);
    if (place.filter + column >= p.filters)
        return;
#pragma unroll 1
    for (uint32_t row = threadIdx.x / Tile::FILTERS; row < rows; row += THREADS / Tile::FILTERS) {
        Sum sum[1] = {*tile.at(row, column)};
        numbers.finish(place.y_pixel + place.pixel + row, place.y_filter + place.filter + column,
                       sum);
    }
}

HOST_DEVICE_FN uint32_t partial_row_length(uint32_t filters)
{
    return (filters + RUN - 1) / RUN * RUN;
}

template <class Tile, class Numbers, class Sum>
DEVICE_FN void write_tile(sum_tile<Tile, Sum> tile, const gemm_problem &p, const tile_place &place,
                          const Numbers &numbers, Sum *partial_sums)
{
    thread_runs<Tile> own(p, place);
    if (!partial_sums && !p.writes_runs)
        return write_singly(tile, p, place, numbers);
    if constexpr (std::is_same_v<Sum, float>) {
        if (!partial_sums && numbers.activation.kind == UNARY_CLAMP)
            return write_clamped(tile, own, numbers);
    }
#pragma unroll 1
    for (uint32_t row = own.first_row; row < own.rows; row += own.ROW_STEP) {
        Sum sums[RUN];
        tile.read(sums, row, own.column);
        if (partial_sums) {
            size_t pixel = (size_t)blockIdx.y * p.pixels + own.y_pixel + row;
            Sum *to = partial_sums + pixel * partial_row_length(p.filters) + own.y_filter;
            store_pack<4>(to, pack<Sum, 4>{{sums[0], sums[1], sums[2], sums[3]}});
            store_pack<4>(to + 4, pack<Sum, 4>{{sums[4], sums[5], sums[6], sums[7]}});
        } else {
            numbers.finish(own.y_pixel + row, own.y_filter, sums);
        }
    }
}

template <class Tile, class Product, class Numbers = typename Product::numbers,
          class Sum = typename Numbers::sum>
__global__ void __launch_bounds__(THREADS)
    multiply_tiles(const uint4 *x, const uint4 *weights, const int2 *pairs, Sum *partial_sums,
                   gemm_problem p, Numbers numbers)
{
    using slice = typename Product::slice;
    constexpr bool IS_FLOAT = std::is_same_v<Sum, float>;
    constexpr int SLICES = Tile::ROW_CHUNKS / slice::CHUNKS;
    DYNAMIC_SHARED(shared);
    const uint32_t lane = threadIdx.x % WARP_SIZE, warp = threadIdx.x / WARP_SIZE;
    const uint32_t warp_pixel = warp / 2 * (Tile::PIXELS / 2);
    const uint32_t warp_filter = warp % 2 * (Tile::FILTERS / 2);
    const uint32_t first_step = blockIdx.y * p.steps_per_split;
    const uint32_t steps =
        min((p.depth + Tile::ROW_CHUNKS - 1) / Tile::ROW_CHUNKS - first_step, p.steps_per_split);
    const tile_place place = place_block<Tile>(p, pairs);

    tile_loader<Tile, IS_FLOAT> loader(p, place, first_step);
    auto fetch = [&](uint32_t step) {
        /* Steps past the end copy zeros. A branch would keep the copies from mixing with mma. */
        if (DEVICE_ARCH >= 800 || step < steps)
            loader.start_step(p, x, weights, shared + step % STAGES * Tile::STAGE_BYTES);
        copy_commit();
    };
    auto operands_of = [&](uint32_t step) {
        const unsigned char *stage = shared + step % STAGES * Tile::STAGE_BYTES;
        return warp_operands{stage + warp_pixel * Tile::ROW_BYTES,
                             stage + (Tile::PIXELS + warp_filter) * Tile::ROW_BYTES, lane};
    };
#pragma unroll 1
    for (uint32_t step = 0; step < STAGES - 1; step++)
        fetch(step);
    copy_wait<STAGES - 2>();
    __syncthreads();

    /* Each slice is loaded while the one before it is multiplied. So a step's barrier comes before
     * its last slice: by then the next stage has landed, and every warp has left this one. */
    Product product;
    slice slices[2];
    slices[0].load(operands_of(0), 0);
#pragma unroll 1
    for (uint32_t step = 0; step < steps; step++) {
#pragma unroll
        for (int i = 0; i < SLICES; i++) {
            bool is_last = i == SLICES - 1;
            if (is_last) {
                copy_wait<STAGES - 2>();
                __syncthreads();
            }
            slices[(i + 1) % 2].load(operands_of(step + is_last), (i + 1) % SLICES * slice::CHUNKS);
            if (i == 0)
                fetch(step + STAGES - 1);
            product.multiply(slices[i % 2], numbers);
        }
    }

    const uint32_t column = warp_filter + lane % 4 * 2;
    if constexpr (!IS_FLOAT)
        product.remove_zero_points(numbers, place.y_filter + place.filter + column,
                                   place.y_filter + p.filters - 1, steps * Tile::ROW_BYTES);
    copy_wait<0>();
    __syncthreads(); /* the last steps have copied and loaded past the end */
    sum_tile<Tile, Sum> tile = {(Sum *)shared};
    tile.write(product.sums, warp_pixel + lane / 4, column);
    __syncthreads();
    write_tile(tile, p, place, numbers, partial_sums);
}

/* Adds the splits in a fixed order, so that a result never depends on which block ended first. */
template <class T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS)
    add_splits(const float *__restrict__ partial_sums, uint32_t splits, uint32_t pixels,
               divider runs_per_pixel, float_numbers<T> numbers)
{
    uint32_t pixel = thread_index(), filter = peel(pixel, runs_per_pixel) * N;
    if (pixel >= pixels)
        return;
    size_t row_length = partial_row_length(runs_per_pixel.divisor * N);
    float sums[N] = {};
#pragma unroll 4
    for (uint32_t split = 0; split < splits; split++) {
        run_of<float, N> part;
        part.load(partial_sums + ((size_t)split * pixels + pixel) * row_length + filter);
        float_numbers<float>::add(sums, part);
    }
    numbers.finish(pixel, filter, sums);
}

template <class T>
cudaError_t launch_add_splits(const layer &l, const gemm_problem &p, const float *partial_sums,
                              uint32_t splits, cudaStream_t stream)
{
    constexpr int SHORT_RUN = 4; /* these outputs are few, and more threads hide more latency */
    size_t runs = p.writes_runs ? p.filters / SHORT_RUN : p.filters;
    return launch(p.writes_runs ? add_splits<T, SHORT_RUN> : add_splits<T, 1>,
                  (unsigned)ceil_div(p.pixels * runs, BLOCK_THREADS), BLOCK_THREADS, 0, stream,
                  partial_sums, splits, p.pixels, divider_of(runs), float_numbers<T>(l));
}

template <class Tile> gemm_problem problem_of(const layer &l, int splits)
{
    uint32_t pixels = (uint32_t)layer_pixels(l), filters = l.filter.filters / l.filter.groups;
    uint32_t tap_chunks = l.filter.depth / chunk_elements(l.type);
    uint32_t depth = l.filter.height * l.filter.width * tap_chunks;
    return {window_geometry(l),
            pixels,
            filters,
            depth,
            tap_chunks * l.filter.groups,
            divider_of(tap_chunks),
            divider_of(l.filter.width),
            divider_of(ceil_div(filters, Tile::FILTERS)),
            divider_of(ceil_div(pixels, Tile::PIXELS)),
            (uint32_t)ceil_div(ceil_div(depth, Tile::ROW_CHUNKS), splits),
            padding_word(l),
            writes_whole_runs(l, RUN)};
}

struct gemm_call {
    const layer &l;
    const method &how;
    const layer_batch &batch;
    void *partial_sums;
    cudaStream_t stream;
};

template <class Tile, template <int, int, int> class ProductOf>
cudaError_t launch_tiles(const gemm_call &call)
{
    using Product = ProductOf<Tile::M, Tile::N, Tile::ROW_CHUNKS>;
    using Numbers = typename Product::numbers;
    using Sum = typename Numbers::sum;
    const layer &l = call.l;
    gemm_problem p = problem_of<Tile>(l, call.how.splits);
    /* Rounding may leave fewer than were asked for, so that none is empty. */
    auto splits = (unsigned)ceil_div(ceil_div(p.depth, Tile::ROW_CHUNKS), p.steps_per_split);
    Sum *partial_sums = splits > 1 ? (Sum *)call.partial_sums : nullptr;
    unsigned groups = call.batch.pairs ? call.batch.count : l.filter.groups;
    dim3 grid(p.filter_tiles.divisor * p.pixel_tiles.divisor * groups, splits);

    auto kernel = multiply_tiles<Tile, Product>;
    cudaError_t status = allow_shared_bytes(kernel, Tile::SHARED_BYTES);
    if (!status)
        status = launch(kernel, grid, THREADS, Tile::SHARED_BYTES, call.stream, (const uint4 *)l.x,
                        (const uint4 *)l.weights, call.batch.pairs, partial_sums, p, Numbers(l));
    if constexpr (std::is_same_v<Sum, float>) {
        if (!status && partial_sums)
            status = launch_add_splits<typename Numbers::element>(l, p, partial_sums, splits,
                                                                  call.stream);
    }
    return status;
}

template <gemm_tile TILE, int ROW_CHUNKS>
using tiling_of = tiling<TILE_SIZES[TILE].pixels, TILE_SIZES[TILE].filters, ROW_CHUNKS>;

/* The smallest tile serves small batches, which wait on memory: it keeps more bytes in flight. */
template <template <int, int, int> class Product> cudaError_t launch_small(const gemm_call &call)
{
    return call.how.tile == TILE_64X64 ? launch_tiles<tiling_of<TILE_64X64, 8>, Product>(call)
                                       : launch_tiles<tiling_of<TILE_128X64, 4>, Product>(call);
}

template <template <int, int, int> class Product> cudaError_t launch_any(const gemm_call &call)
{
    return call.how.tile == TILE_128X128 ? launch_tiles<tiling_of<TILE_128X128, 4>, Product>(call)
                                         : launch_small<Product>(call);
}

} // namespace

size_t partial_sums_bytes(const layer &l, int splits)
{
    size_t sums = layer_pixels(l) * partial_row_length(l.filter.filters);
    return splits > 1 ? splits * sums * sizeof(float) : 0;
}

cudaError_t launch_gemm(const layer &l, const method &how, const layer_batch &batch,
                        void *partial_sums, cudaStream_t stream)
{
    gemm_call call = {l, how, batch, partial_sums, stream};
    switch (how.math) {
    case arithmetic::FP16:
        return launch_any<fp16_product>(call);
    case arithmetic::TF32:
        return launch_any<tf32_product>(call);
    case arithmetic::INT8:
        return launch_small<int8_product>(call);
    default:
        return launch_small<fp32_product>(call);
    }
}
