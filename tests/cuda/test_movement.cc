/* The operators that only move elements. */
#include <algorithm>
#include <numeric>

#include "tests/cuda/general_case.h"

static Operand any_operand(int lowest_rank, int highest_rank)
{
    return random_operand(random_dtype(), random_dims(test_random_int(lowest_rank, highest_rank)));
}

static Dims shuffled_axes(size_t rank)
{
    Dims axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    for (size_t i = 1; i < rank; i++)
        std::swap(axes[i], axes[test_random_int(0, (int)i)]);
    return axes;
}

KERNEL_TEST_ROUNDS(slice_takes_any_steps, 80)
{
    Operand x = any_operand(1, 5);
    Dims axes = shuffled_axes(x.dims.size()), starts, ends, steps;
    axes.resize(test_random_int(1, std::min((int)axes.size(), 2)));
    for (int64_t &axis : axes) {
        int size = (int)x.dims[axis];
        steps.push_back(one_of<int64_t>({1, 1, 1, 2, -1, -3, INT64_MAX}));
        starts.push_back(one_in(3) ? size / 2 : test_random_int(-size - 2, size + 1));
        ends.push_back(one_in(4) ? size / 3 : steps.back() > 0 ? INT64_MAX : INT64_MIN);
        axis -= one_in(2) ? (int64_t)x.dims.size() : 0;
    }
    compare_with_cpu(&op_slice, nullptr,
                     {x, list_of(starts), list_of(ends), list_of(axes), list_of(steps)});
}

KERNEL_TEST_ROUNDS(concat_joins_along_any_axis, 40)
{
    Operand first = any_operand(1, 4);
    int rank = (int)first.dims.size();
    axis_attrs attrs = {test_random_int(-rank, rank - 1)};
    std::vector<Operand> inputs = {first};
    for (int more = test_random_int(1, 3); more; more--) {
        Dims dims = first.dims;
        dims[(attrs.axis + rank) % rank] = one_of({0, 1, 3, 8, 16});
        inputs.push_back(random_operand(first.dtype, dims));
    }
    compare_with_cpu(&op_concat, &attrs, inputs);
}

KERNEL_TEST_ROUNDS(expand_and_tile_repeat, 30)
{
    Dims dims = random_dims(test_random_int(0, 4));
    Operand x = random_operand(random_dtype(), random_part(dims));
    compare_with_cpu(&op_expand, nullptr, {x, list_of(dims)});
    Dims repeats(x.dims.size());
    std::generate(repeats.begin(), repeats.end(), [] { return one_of({1, 1, 2, 3}); });
    compare_with_cpu(&op_tile, nullptr, {x, list_of(repeats)});
}

KERNEL_TEST_ROUNDS(transpose_takes_any_permutation, 40)
{
    Operand x = any_operand(0, MAX_RANK);
    compare_with_cpu(&op_transpose, nullptr,
                     {x, one_in(8) ? Operand{} : list_of(shuffled_axes(x.dims.size()))});
}

KERNEL_TEST_ROUNDS(transpose_covers_the_edges_of_tiles, 48)
{
    static const int64_t sides[][2] = {{3, 1400}, {2, 1100}, {31, 70}, {33, 65},
                                       {64, 64},  {130, 67}, {20, 27}, {65, 200}};
    const int64_t *side = sides[round / 6];
    Dims dims = {one_of({1, 2}), side[round % 2], one_of({1, 2}), side[1 - round % 2]};
    enum dtype dtype = one_of({DTYPE_U8, DTYPE_F32, DTYPE_F32});
    compare_with_cpu(&op_transpose, nullptr, {random_operand(dtype, dims), list_of({0, 3, 2, 1})});
}

KERNEL_TEST_ROUNDS(pad_fills_mirrors_wraps_and_crops, 100)
{
    pad_attrs attrs = {pad_mode(round % (PAD_SYMMETRIC + 1))};
    Operand x = any_operand(1, 3);
    Dims axes = shuffled_axes(x.dims.size());
    axes.resize(test_random_int(1, std::min((int)axes.size(), 2)));
    Dims pads(2 * axes.size());
    for (size_t i = 0; i < pads.size(); i++) {
        int size = (int)x.dims[axes[i % axes.size()]];
        /* Some margins are wider than what they repeat. */
        if (attrs.mode == PAD_CONSTANT || x.count())
            pads[i] = test_random_int(one_in(3) ? -size / 3 : 0, size < 6 ? 12 : 3);
    }
    Operand fill = one_in(3) ? Operand{} : random_operand(x.dtype, {});
    compare_with_cpu(&op_pad, &attrs, {x, list_of(pads), fill, list_of(axes)});
}

KERNEL_TEST(pad_may_crop_everything)
{
    pad_attrs attrs = {PAD_CONSTANT};
    int64_t far = INT64_C(1) << 40;
    compare_with_cpu(&op_pad, &attrs,
                     {random_operand(DTYPE_F32, {3, 8}), list_of({far, 0, -far, 0}),
                      random_operand(DTYPE_F32, {})});
}

KERNEL_TEST_ROUNDS(depth_to_space_spreads_and_crops, 30)
{
    depth_to_space_attrs attrs = {{1, 1, 1}, one_of({0, 1, 2}), {}, {}};
    Dims dims = {test_random_int(1, 2)};
    int64_t channels = one_of({2, 6, 16});
    for (int axis = 0; axis < 2 + (round % 5 == 0); axis++) {
        attrs.block[axis] = test_random_int(1, 3);
        attrs.crop_before[axis] = one_in(3);
        attrs.crop_after[axis] = one_in(3);
        dims.push_back(test_random_int(2, 4));
        channels *= attrs.block[axis];
    }
    dims.push_back(channels);
    compare_with_cpu(&op_depth_to_space, &attrs, {random_operand(random_dtype(), dims)});
}

template <class T> static Operand indices_of(const Dims &dims, int size)
{
    Operand indices = random_operand(sizeof(T) == 4 ? DTYPE_I32 : DTYPE_I64, dims);
    std::generate_n(indices.as<T>(), indices.count(),
                    [=] { return test_random_int(-size, size - 1); });
    return indices;
}

KERNEL_TEST_ROUNDS(gather_takes_indices_from_both_ends, 40)
{
    Operand x = any_operand(1, 3);
    axis_attrs attrs = {test_random_int(0, (int)x.dims.size() - 1)};
    int size = (int)x.dims[attrs.axis];
    Dims dims = size ? one_of<Dims>({{}, {5}, {2, 3}}) : Dims{0};
    compare_with_cpu(
        &op_gather, &attrs,
        {x, one_in(2) ? indices_of<int32_t>(dims, size) : indices_of<int64_t>(dims, size)});
}

KERNEL_TEST_ROUNDS(gather_reports_an_index_out_of_range, 6)
{
    /* The third would pass a check of its low 32 bits. */
    const int64_t bad[] = {7, -8, (INT64_C(1) << 32) + 1, INT64_MIN, INT64_MAX, 0};
    axis_attrs attrs = {0};
    Operand x = random_operand(DTYPE_F32, {bad[round] ? 7 : 0, 24});
    Operand indices = operand_of(DTYPE_I64, {1, 3}, Dims{0, bad[round], 0});
    compare_with_cpu(&op_gather, &attrs, {x, indices}, {0, 1, Outcome::FAULTS});
}
