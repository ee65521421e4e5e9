/* Every arithmetic, tile and split of the implicit product, against sums in double precision. */
#include "cuda/matrix/layer.h"
#include "tests/cuda/general_case.h"

namespace
{

layer_axis random_axis(int kernel, int largest_out)
{
    layer_axis axis = {0, test_random_int(largest_out / 2, largest_out), one_of({1, 1, 2}),
                       one_of({1, 1, 2}), test_random_int(0, kernel - 1)};
    int reach = (axis.out - 1) * axis.stride + (kernel - 1) * axis.dilation + 1;
    axis.in = std::max(1, reach - axis.before - test_random_int(0, kernel - 1));
    return axis;
}

/* It mostly spans several tiles each way, and has enough steps to go round the stages. */
layer random_layer(enum dtype type, const method &how)
{
    int groups = how.splits == 1 && one_in(4) ? 2 : 1, chunk = chunk_elements(type);
    int filters = TILE_SIZES[how.tile].filters / groups + one_of({-8, 3, 8, 8});
    layer l = {};
    l.type = type;
    l.filter = {groups * filters, one_of({2, 3}), one_of({1, 3, 3}),
                one_of({3, 3 * chunk, 5 * chunk, 6 * chunk}), groups};
    l.layout = packed_layout(l.filter, type);
    l.images = 2;
    l.down = random_axis(l.filter.height, 9);
    l.across = random_axis(l.filter.width, TILE_SIZES[how.tile].pixels / 9);
    l.y_stride = l.filter.filters + one_of({0, 0, 8});
    l.activation = one_of<unary>({{UNARY_CLAMP, -1, 2}, {UNARY_LEAKY_RELU, 0.25F, 0}});
    return l;
}

double window_sum(const layer &l, const std::vector<float> &x, const std::vector<float> &weights,
                  int pixel, int filter)
{
    const auto &[filters, height, width, depth, groups] = l.filter;
    int image = pixel / l.across.out / l.down.out, group = filter / (filters / groups);
    int top = pixel / l.across.out % l.down.out * l.down.stride - l.down.before;
    int left = pixel % l.across.out * l.across.stride - l.across.before;
    double sum = 0;
    for (int tap = 0; tap < height * width; tap++) {
        int row = top + tap / width * l.down.dilation;
        int column = left + tap % width * l.across.dilation;
        if (row < 0 || row >= l.down.in || column < 0 || column >= l.across.in)
            continue;
        int at = (((image * l.down.in + row) * l.across.in + column) * groups + group) * depth;
        for (int c = 0; c < depth; c++)
            sum += (double)x[at + c] * weights[(filter * height * width + tap) * depth + c];
    }
    return sum;
}

/* Products and sums of eighths are exact in every arithmetic, in any order. */
std::vector<float> random_eighths(size_t count)
{
    std::vector<float> values(count);
    for (float &value : values)
        value = (float)test_random_int(-8, 8) / 8;
    return values;
}

template <class T> std::vector<T> stored(const std::vector<float> &values)
{
    return {values.begin(), values.end()};
}

template <class T> void check_method(const method &how)
{
    layer l = random_layer(sizeof(T) == 2 ? DTYPE_F16 : DTYPE_F32, how);
    int pixels = (int)layer_pixels(l), filters = l.filter.filters;
    auto x = random_eighths((size_t)l.images * l.down.in * l.across.in * l.filter.groups *
                            l.filter.depth);
    auto weights = random_eighths(filters * dense_layout(l.filter).filter);
    auto bias = random_eighths(filters), residual = random_eighths((size_t)pixels * filters);
    std::vector<T> packed(packed_elements(l.filter, l.type), T(0.0F));
    pack_filter(packed.data(), l.filter, l.layout, [&](size_t i) { return T(weights[i]); });

    DeviceArray<T> x_there(stored<T>(x)), weights_there(packed), bias_there(stored<T>(bias));
    DeviceArray<T> residual_there(stored<T>(residual)), y(pixels * l.y_stride);
    DeviceArray<char> workspace(method_workspace_bytes(l, how));
    l.x = x_there.data();
    l.weights = weights_there.data();
    l.bias = one_in(4) ? nullptr : bias_there.data();
    l.residual = one_in(3) ? nullptr : residual_there.data();
    l.y = y.data();
    long conflicts = test_bank_conflicts();
    EXPECT(fits_gemm(l));
    EXPECT_CUDA(method_launch(l, how, workspace.data(), test_stream()));

    std::vector<T> got = y.read();
    EXPECT(test_bank_conflicts() == conflicts);
    for (size_t i = 0; i < got.size(); i++) {
        int pixel = (int)(i / l.y_stride), filter = (int)(i % l.y_stride);
        double want = NAN; /* between the rows */
        if (filter < filters) {
            want = window_sum(l, x, weights, pixel, filter) + (l.bias ? bias[filter] : 0) +
                   (l.residual ? residual[pixel * filters + filter] : 0);
            want =
                l.activation.kind == UNARY_CLAMP ? fmin(fmax(want, -1), 2) : fmax(want, want / 4);
        }
        EXPECT_NEAR((float)got[i], (float)T((float)want), 0, i);
    }
}

method method_of_round(arithmetic math, int round)
{
    int tiles = tiles_available(math);
    return {method::GEMM, math, (gemm_tile)(round / 2 % tiles), round / 2 / tiles % 2 ? 3 : 1};
}

} // namespace

KERNEL_TEST_ROUNDS(gemm_fp16_is_exact, 24)
{
    check_method<__half>(method_of_round(arithmetic::FP16, round));
}

KERNEL_TEST_ROUNDS(gemm_tf32_is_exact, 24)
{
    if (test_arch() >= 80)
        check_method<float>(method_of_round(arithmetic::TF32, round));
}

KERNEL_TEST_ROUNDS(gemm_fp32_is_exact, 16)
{
    check_method<float>(method_of_round(arithmetic::FP32, round));
}

KERNEL_TEST_ROUNDS(plain_convolution_is_exact, 4)
{
    method plain = {method::PLAIN, arithmetic::FP32, TILE_64X64, 1};
    round % 2 ? check_method<float>(plain) : check_method<__half>(plain);
}

KERNEL_TEST(only_tf32_gives_up_bits_of_floats)
{
    cuda_device device = {};
    for (int capability : {75, 80, 90}) {
        device.capability = capability;
        EXPECT(arithmetic_for(DTYPE_F32, PRECISION_FP32, &device) == arithmetic::FP32);
        EXPECT((arithmetic_for(DTYPE_F32, PRECISION_TF32, &device) == arithmetic::TF32) ==
               (capability >= 80));
    }
}
