/* Each wrapper of cuda/ptx.cuh alone. On a GPU these show whether the emulator tells the truth. */
#include "cuda/ptx.cuh"
#include "tests/cuda/harness.h"

namespace
{

/* Copies four 8 x 8 matrices in, all but the last row, and loads them plain and transposed. */
__global__ void load_matrices(const uint4 *rows, uint32_t *plain, uint32_t *transposed)
{
    __shared__ uint4 tile[WARP_SIZE];
    unsigned lane = threadIdx.x;
    copy_start(&tile[lane], &rows[lane], lane != 31);
    copy_commit();
    copy_wait<0>();
    __syncthreads();
    uint32_t words[4], turned[4];
    ptx_ldmatrix_x4(words, &tile[lane]);
    ptx_ldmatrix_x4_trans(turned, &tile[lane]);
    for (int m = 0; m < 4; m++) {
        plain[32 * m + lane] = words[m];
        transposed[32 * m + lane] = turned[m];
    }
}

/* `a` has 16 rows and `b` 8, each of 8 words. */
template <class T> __global__ void multiply(const uint32_t *a, const uint32_t *b, float *product)
{
    unsigned g = threadIdx.x / 4, t = threadIdx.x % 4;
    uint32_t rows[4] = {a[8 * g + t], a[8 * (g + 8) + t], a[8 * g + t + 4], a[8 * (g + 8) + t + 4]};
    float sum[4] = {1, 1, 1, 1};
    if (sizeof(T) == 1) {
        int32_t whole[4] = {1, 1, 1, 1};
        mma_s8(whole, rows, b[8 * g + t], b[8 * g + t + 4]);
        for (int i = 0; i < 4; i++)
            sum[i] = (float)whole[i];
    } else if (sizeof(T) == 4) {
        for (uint32_t &word : rows)
            word = ptx_round_tf32(word);
        ptx_mma_tf32(sum, rows, b[8 * g + t], b[8 * g + t + 4]);
    } else {
        mma_f16(sum, rows, b[8 * g + t], b[8 * g + t + 4]);
    }
    for (int i = 0; i < 4; i++)
        product[8 * (g + 8 * (i / 2)) + 2 * t + i % 2] = sum[i];
}

/* `nudge` is lost to rounding if the rounding is right. */
template <class T> void check_product(float nudge)
{
    constexpr int DEPTH = 32 / sizeof(T);
    std::vector<T> a(16 * DEPTH), b(8 * DEPTH), nudged;
    for (auto *values : {&a, &b})
        for (T &value : *values)
            value = T((float)test_random_int(-8, 8));
    for (T value : a)
        nudged.push_back(T((float)value * (1 - nudge)));
    DeviceArray<T> left(nudged), right(b);
    DeviceArray<float> product(16 * 8);
    EXPECT_CUDA(launch(multiply<T>, 1, WARP_SIZE, 0, test_stream(), (uint32_t *)left.data(),
                       (uint32_t *)right.data(), product.data()));
    std::vector<float> got = product.read();
    for (size_t i = 0; i < got.size(); i++) {
        float want = 1;
        for (int k = 0; k < DEPTH; k++)
            want += (float)a[i / 8 * DEPTH + k] * (float)b[i % 8 * DEPTH + k];
        EXPECT_NEAR(got[i], want, 0, i);
    }
}

__global__ void talk_among_lanes(int *results, int *total)
{
    int lane = (int)threadIdx.x % WARP_SIZE;
    int *own = results + 6 * threadIdx.x;
    own[0] = __shfl_sync(ALL_LANES, lane, 3, 8);
    own[1] = __shfl_xor_sync(ALL_LANES, lane, 5);
    own[2] = __shfl_down_sync(ALL_LANES, lane, 2, 16);
    own[3] = __shfl_up_sync(ALL_LANES, lane, 2, 16);
    if (lane < 8)
        own[4] = (int)__ballot_sync(0xff, lane % 2);
    own[5] = __syncthreads_or(threadIdx.x == 40);
    atomicAdd(total, lane);
}

} // namespace

KERNEL_TEST_ROUNDS(ptx_copies_and_loads_matrices, 2)
{
    std::vector<uint16_t> values(4 * 64);
    for (size_t i = 0; i < values.size(); i++)
        values[i] = (uint16_t)(i + 1);
    DeviceArray<uint16_t> rows(values), plain(values.size()), transposed(values.size());
    EXPECT_CUDA(launch(load_matrices, 1, WARP_SIZE, 0, test_stream(), (uint4 *)rows.data(),
                       (uint32_t *)plain.data(), (uint32_t *)transposed.data()));
    std::fill(values.end() - 8, values.end(), 0);
    EXPECT(plain.read() == values);
    std::vector<uint16_t> got = transposed.read();
    for (size_t i = 0; i < got.size(); i++)
        EXPECT_NEAR(got[i], values[i / 64 * 64 + i % 8 * 8 + i / 8 % 8], 0, i);
}

KERNEL_TEST_ROUNDS(ptx_multiplies_matrices, 2)
{
    check_product<int8_t>(0);
    check_product<__half>(0);
    if (test_arch() >= 80)
        check_product<float>(0x1p-14F);
}

KERNEL_TEST_ROUNDS(ptx_shuffles_votes_and_atomics, 3)
{
    DeviceArray<int> results(6 * 64), total(std::vector<int>{0});
    EXPECT_CUDA(launch(talk_among_lanes, 1, 64, 0, test_stream(), results.data(), total.data()));
    std::vector<int> got = results.read();
    for (int i = 0; i < 64; i++) {
        int lane = i % 32;
        int want[6] = {lane / 8 * 8 + 3,
                       lane ^ 5,
                       lane % 16 < 14 ? lane + 2 : lane,
                       lane % 16 >= 2 ? lane - 2 : lane,
                       lane < 8 ? 0xaa : -1,
                       1};
        for (int j = 0; j < 6; j++)
            EXPECT_NEAR(got[6 * i + j], want[j], 0, 6 * i + j);
    }
    EXPECT(total.read()[0] == 31 * 32);
}
