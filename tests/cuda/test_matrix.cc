/* Conv, QConv and MatMul against the CPU back end. */
#include "tests/cuda/general_case.h"

namespace
{

struct ConvShape {
    struct window window;
    int64_t groups;
    Dims x, filter, y;
};

/* Dense, depthwise, grouped and ordinary layers, whose channels fill whole chunks or do not. */
ConvShape random_conv(int round)
{
    ConvShape c = {};
    int64_t images = one_in(30) ? 0 : test_random_int(1, 2);
    int64_t depth = one_of({1, 3, 16, 32}), filters = one_of({1, 5, 8, 16, 72});
    c.groups = 1;
    if (round % 5 == 0) {
        depth = one_of({1, 7, 48, 1024});
        c.x = one_of<Dims>({{depth}, {images, depth}, {images, 37, depth}});
        c.filter = {filters, depth};
        c.y = c.x;
        c.y.back() = filters;
        return c;
    }
    if (round % 5 == 1) {
        depth = 1;
        filters = one_of({1, 1, 1, 2});
        c.groups = one_of({3, 8, 24});
    } else if (round % 5 == 2) {
        filters = one_of({1, 5, 8});
        c.groups = test_random_int(2, 3);
    }
    int64_t side = one_of({1, 3, 3, 4});
    int64_t largest = round % 5 == 3 && one_in(2) ? 24 : 9; /* enough for the larger tiles */
    c.filter = {filters * c.groups, side, one_in(4) ? 2 : side, depth};
    c.x = {images, test_random_int(7, (int)largest), test_random_int(7, (int)largest),
           depth * c.groups};
    c.y = {images, 0, 0, c.filter[0]};
    c.window.padding = one_of({PADDING_EXPLICIT, PADDING_SAME_UPPER, PADDING_SAME_LOWER});
    for (int axis = 0; axis < 2; axis++) {
        int64_t stride = c.window.strides[axis] = one_of({1, 1, 2, 3});
        int64_t reach = (c.filter[1 + axis] - 1) * (c.window.dilations[axis] = one_of({1, 1, 2}));
        int64_t room = c.x[1 + axis] - 1;
        if (c.window.padding == PADDING_EXPLICIT) {
            room += c.window.pads_before[axis] = test_random_int(0, 2);
            room += (c.window.pads_after[axis] = test_random_int(0, 2)) - reach;
        }
        c.y[1 + axis] = room / stride + 1;
    }
    return c;
}

Operand constant(Operand x)
{
    x.is_constant = true;
    return x;
}

} // namespace

KERNEL_TEST_ROUNDS(conv_matches_the_cpu, 120)
{
    ConvShape c = random_conv(round);
    unary activation = one_of<unary>({{UNARY_NONE, 0, 0}, {UNARY_CLAMP, 0, 6}, {UNARY_SILU, 0, 0}});
    conv_attrs attrs = {c.window, one_in(4) ? 0 : c.groups, activation};
    Operand x = random_operand(DTYPE_F32, c.x), filter = random_operand(DTYPE_F32, c.filter, 0.25F);
    if (one_in(4) && x.count() > 0) /* it must reach the same outputs, and no others */
        x.as<float>()[test_random_int(0, (int)x.count() - 1)] = NAN;
    filter.is_constant = !one_in(5);
    compare_with_cpu(&op_conv, &attrs,
                     {x, filter, one_in(4) ? Operand{} : random_operand(DTYPE_F32, {c.filter[0]}),
                      one_in(2) ? Operand{} : random_operand(DTYPE_F32, c.y)},
                     {2e-5});
}

/* The filter is the identity, so that a function with steps gets the very same numbers. */
KERNEL_TEST_ROUNDS(conv_fuses_every_activation, UNARY_NOT)
{
    conv_attrs attrs = {{}, 1, {(enum unary_kind)round, 0.25F, 0.5F}};
    std::vector<float> identity(64);
    for (size_t i = 0; i < identity.size(); i += 9)
        identity[i] = 1;
    compare_with_cpu(
        &op_conv, &attrs,
        {random_operand(DTYPE_F32, {20, 8}, 3), constant(operand_of(DTYPE_F32, {8, 8}, identity))},
        {2e-6});
}

KERNEL_TEST_ROUNDS(qconv_equals_the_cpu, 120)
{
    ConvShape c = random_conv(round);
    enum dtype x_type = one_of({DTYPE_U8, DTYPE_I8}), filter_type = one_of({DTYPE_U8, DTYPE_I8});
    enum dtype y_type = one_of({DTYPE_U8, DTYPE_I8});
    auto random_byte = [](enum dtype type) {
        return test_random_int(0, 255) - (type == DTYPE_I8 ? 128 : 0);
    };
    int64_t lowest = y_type == DTYPE_I8 ? -128 : 0;
    qconv_attrs attrs = {c.window,
                         c.groups,
                         {one_of({0.5F, 0.0371F}), random_byte(x_type)},
                         {y_type,
                          {1, random_byte(y_type)},
                          {lowest + one_of({0, 0, 30}), lowest + one_of({255, 255, 200})},
                          one_of({ROUNDING_ONNX, ROUNDING_TFLITE})}};

    /* Most factors keep the results within a byte. Powers of two give ties. */
    Operand filter = constant(random_operand(filter_type, c.filter));
    int64_t channels = one_in(2) ? 1 : c.filter[0];
    float usual = exp2f(-7 - roundf(log2f((float)filter.count() / (float)c.filter[0]) / 2));
    std::vector<float> scales(channels);
    for (float &scale : scales)
        scale = one_of({usual, usual, usual * 7.3F, usual * 0.61F, one_of({1e-12F, 40.0F, 1e9F})});
    Operand zeros = constant(random_operand(filter_type, {channels}));
    if (one_in(2))
        zeros.bytes.assign(channels, filter_type == DTYPE_U8 ? 128 : 0);
    std::vector<int32_t> bias(c.filter[0]);
    for (int32_t &term : bias)
        term = test_random_int(-20000, 20000);

    compare_with_cpu(
        &op_qconv, &attrs,
        {random_operand(x_type, c.x), filter, constant(operand_of(DTYPE_F32, {channels}, scales)),
         zeros, one_in(4) ? Operand{} : constant(operand_of(DTYPE_I32, {c.filter[0]}, bias))});
}

KERNEL_TEST_ROUNDS(matmul_matches_the_cpu, 60)
{
    Dims batch = one_of<Dims>({{}, {3}, {2, 3}});
    int64_t depth = one_of({0, 1, 5, 16, 16, 77}), rows = one_of({1, 9, 70});
    Dims a = random_part(batch), b = random_part(batch);
    a.insert(a.end(), {rows, depth});
    b.insert(b.end(), {depth, one_of({1, 8, 13, 72})});
    if (one_in(8))
        a = {depth};
    if (one_in(8))
        b = {depth};
    compare_with_cpu(&op_matmul, nullptr,
                     {random_operand(DTYPE_F32, a), random_operand(DTYPE_F32, b)}, {1e-5});
}
