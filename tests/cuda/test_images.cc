/* Pool, Downsample and Resize. */
#include "tests/cuda/general_case.h"

static Dims image_dims(int least_side)
{
    return {one_in(20) ? 0 : test_random_int(1, 2), test_random_int(least_side, 9),
            test_random_int(least_side, 9), one_of({1, 3, 8, 16})};
}

KERNEL_TEST_ROUNDS(pool_matches_the_cpu, 120)
{
    pool_attrs attrs = {};
    attrs.kind = one_of({POOL_MAX, POOL_MAX, POOL_MEAN, POOL_MEAN, POOL_SUM});
    attrs.window.padding =
        one_of({PADDING_EXPLICIT, PADDING_EXPLICIT, PADDING_SAME_UPPER, PADDING_SAME_LOWER});
    attrs.ceil_mode = one_in(2);
    attrs.counts_padding = one_in(2);
    for (int axis = 0; axis < 2; axis++) {
        attrs.kernel[axis] = test_random_int(1, 3);
        attrs.window.strides[axis] = test_random_int(1, 3);
        attrs.window.dilations[axis] = one_of({1, 1, 2});
        if (attrs.window.padding == PADDING_EXPLICIT) { /* some windows see only padding */
            attrs.window.pads_before[axis] = test_random_int(0, 3);
            attrs.window.pads_after[axis] = test_random_int(0, 2);
        }
    }
    enum dtype dtype =
        attrs.kind == POOL_SUM ? DTYPE_F32 : one_of({DTYPE_F32, DTYPE_F32, DTYPE_U8, DTYPE_I8});
    compare_with_cpu(&op_pool, &attrs, {with_specials(random_operand(dtype, image_dims(5)), 60)},
                     {attrs.kind == POOL_MAX ? 0 : 1e-6});
}

KERNEL_TEST_ROUNDS(pool_averages_whole_images, 24)
{
    Dims dims = image_dims(1);
    if (round % 4 == 0)
        dims = {2, 40, 41, 32};
    pool_attrs attrs = {
        POOL_MEAN, {dims[1], dims[2]}, {{9, 9}, {1, 1}, PADDING_EXPLICIT, {}, {}}, false, false};
    compare_with_cpu(&op_pool, &attrs,
                     {random_operand(one_of({DTYPE_F32, DTYPE_U8, DTYPE_I8}), dims)}, {1e-6});
}

KERNEL_TEST(pool_declines_a_window_that_would_overflow)
{
    pool_attrs attrs = {
        POOL_MEAN, {1 << 16, 1 << 16}, {{1, 1}, {1, 1}, PADDING_SAME_UPPER, {}, {}}, false, true};
    compare_with_cpu(&op_pool, &attrs, {random_operand(DTYPE_U8, {1, 2, 2, 1})},
                     {0, 1, Outcome::DECLINED});
}

KERNEL_TEST_ROUNDS(downsample_takes_both_layouts, 24)
{
    downsample_attrs attrs = {test_random_int(1, 4), round % 4 < 2};
    Dims dims = image_dims(1);
    dims[1 + attrs.channels_first] *= attrs.scale;
    dims[2 + attrs.channels_first] *= attrs.scale;
    compare_with_cpu(&op_downsample, &attrs, {random_operand(DTYPE_F32, dims)}, {1e-6});
}

/* Along two of the axes, by scales or to sizes. */
static void compare_resize(const resize_attrs &attrs, enum dtype dtype, const Dims &axes,
                           double tolerance)
{
    Operand x = random_operand(dtype, image_dims(2)), scales, sizes;
    x.dims[0] = std::max<int64_t>(x.dims[0], 1);
    x = random_operand(dtype, x.dims);
    auto any_scale = [] { return one_of({0.6F, 1.0F, 1.05F, 1.5F, 2.0F}); };
    if (attrs.like_tflite || one_in(2))
        sizes = list_of({test_random_int(1, 12), test_random_int(1, 12)});
    else
        scales = operand_of<float>(DTYPE_F32, {2}, {any_scale(), any_scale()});
    compare_with_cpu(&op_resize, &attrs, {x, scales, sizes, {}, list_of(axes)}, {tolerance});
}

KERNEL_TEST_ROUNDS(resize_matches_the_cpu, 90)
{
    resize_attrs attrs = {};
    attrs.mode = resize_mode(round / 30);
    attrs.coordinates = resize_coordinates(test_random_int(0, RESIZE_TF_HALF_PIXEL));
    attrs.nearest = resize_nearest(test_random_int(0, NEAREST_BY_DIRECTION));
    attrs.antialias = one_in(4);
    attrs.excludes_outside = one_in(4);
    attrs.cubic_a = -0.75F;
    bool picks = attrs.mode == RESIZE_NEAREST;
    compare_resize(attrs, picks ? random_dtype() : DTYPE_F32,
                   one_of<Dims>({{1, 2}, {2, 1}, {2, 3}, {1, -1}}), picks ? 0 : 2e-6);
}

KERNEL_TEST_ROUNDS(resize_in_fixed_point_is_exact, 18)
{
    resize_attrs attrs = {};
    attrs.mode = RESIZE_LINEAR;
    attrs.coordinates = one_of({RESIZE_HALF_PIXEL, RESIZE_ALIGN_CORNERS, RESIZE_ASYMMETRIC});
    attrs.like_tflite = true;
    compare_resize(attrs, DTYPE_I8, {1, 2}, 0);
}

KERNEL_TEST(resize_declines_to_blend_three_axes)
{
    resize_attrs attrs = {};
    attrs.mode = RESIZE_LINEAR;
    compare_with_cpu(&op_resize, &attrs,
                     {random_operand(DTYPE_F32, {2, 2, 2}), {}, list_of({3, 3, 3})},
                     {0, 1, Outcome::DECLINED});
}
