/* The operators that combine a line of elements: reductions, softmax, layer norm and ranking. */
#include <numeric>

#include "tests/cuda/general_case.h"

/* [outer, length, inner], so that teams have from one member to a whole block. */
static Dims line_dims()
{
    int64_t length = one_of({1, 3, 16, 49, 200, 384, 1001});
    return {test_random_int(1, length < 50 ? 9 : 3), length,
            length < 50 ? one_of({1, 3, 37, 136}) : one_of({1, 1, 3, 8})};
}

/* Few different values, so that there are ties. */
static Operand coarse_floats(const Dims &dims)
{
    Operand x = random_operand(DTYPE_F32, dims, 6);
    for (size_t i = 0; i < x.count(); i++)
        x.as<float>()[i] = rintf(x.as<float>()[i]) / 4;
    return x;
}

KERNEL_TEST_ROUNDS(reduce_matches_the_cpu, 70)
{
    reduce_attrs attrs = {reduce_kind(round % (REDUCE_ARG_MIN + 1)), false, one_in(2)};
    Dims dims = line_dims(), axes = {1};
    bool gives_index = attrs.kind >= REDUCE_ARG_MAX;
    if (!gives_index)
        axes = one_of<Dims>({{1}, {1}, {0, 1}, {-1, 1}, {2}});
    Operand x = gives_index ? coarse_floats(dims) : random_operand(DTYPE_F32, dims);
    for (size_t i = 0; attrs.kind == REDUCE_PRODUCT && i < x.count(); i++)
        x.as<float>()[i] = 1 + x.as<float>()[i] / 16;
    bool rounds = attrs.kind <= REDUCE_MEAN || attrs.kind == REDUCE_PRODUCT;
    compare_with_cpu(&op_reduce, &attrs, {with_specials(x, 3 * (int)dims[1]), list_of(axes)},
                     {rounds ? 1e-5 : 0});
}

KERNEL_TEST_ROUNDS(reduce_shares_long_lines_among_blocks, 9)
{
    static const int64_t sizes[][2] = {{1601, 32}, {13001, 1}, {401, 33}};
    reduce_attrs attrs = {one_of({REDUCE_MEAN, REDUCE_MEAN, REDUCE_MIN}), false, false};
    Operand x = random_operand(DTYPE_F32, {2, sizes[round / 3][0], sizes[round / 3][1]});
    compare_with_cpu(&op_reduce, &attrs, {x, list_of({1})}, {1e-6});
}

KERNEL_TEST_ROUNDS(reduce_of_nothing_is_neutral, REDUCE_ARG_MAX)
{
    reduce_attrs attrs = {reduce_kind(round), false, false};
    compare_with_cpu(&op_reduce, &attrs, {random_operand(DTYPE_F32, {3, 0, 4}), list_of({1})});
}

KERNEL_TEST(reduce_declines_axes_that_lie_apart)
{
    reduce_attrs attrs = {REDUCE_SUM, false, false};
    compare_with_cpu(&op_reduce, &attrs, {random_operand(DTYPE_F32, {2, 3, 4}), list_of({0, 2})},
                     {0, 1, Outcome::DECLINED});
    compare_with_cpu(&op_reduce, &attrs, {random_operand(DTYPE_F32, {2, 1, 4}), list_of({0, 2})},
                     {1e-6});
}

KERNEL_TEST_ROUNDS(softmax_matches_the_cpu, 48)
{
    softmax_attrs attrs = {1, one_in(3)};
    Dims dims = line_dims();
    Operand x = with_specials(random_operand(DTYPE_F32, dims, one_of({4, 300})), 3 * (int)dims[1]);
    compare_with_cpu(&op_softmax, &attrs, {x}, {2e-6});
}

KERNEL_TEST_ROUNDS(qsoftmax_is_exact, 24)
{
    std::vector<int32_t> powers(256);
    double step = one_of({0.01, 0.06, 0.3});
    for (size_t i = 0; i < powers.size(); i++)
        powers[i] = (int32_t)(INT32_MAX * exp(-step * (double)i));
    Dims dims = line_dims();
    dims.pop_back();
    compare_with_cpu(
        &op_qsoftmax, nullptr,
        {random_operand(one_of({DTYPE_U8, DTYPE_I8}), dims), operand_of(DTYPE_I32, {256}, powers)});
}

KERNEL_TEST_ROUNDS(layer_norm_matches_the_cpu, 48)
{
    layer_norm_attrs attrs = {1e-5F, one_in(4)};
    Dims dims = line_dims();
    dims.pop_back();
    Operand x = with_specials(random_operand(DTYPE_F32, dims, 3), 5 * (int)dims[1]);
    /* A mean far from 0 would ruin a variance that is taken in one pass. */
    for (size_t i = 0; dims[1] > 3 && i < x.count(); i++)
        x.as<float>()[i] += 20;
    auto vector = [&] { return one_in(4) ? Operand{} : random_operand(DTYPE_F32, {dims[1]}); };
    compare_with_cpu(&op_layer_norm, &attrs, {x, vector(), vector()}, {5e-6});
}

KERNEL_TEST_ROUNDS(sequence_topk_ranks_ties_as_the_cpu_does, 30)
{
    Dims topks = one_of<Dims>({{1}, {1, 4}, {2, 3, 9}}), rows, columns;
    sequence_topk_attrs attrs = {test_random_int(1, 3), {topks.size(), topks.data()}};
    int64_t values = 0;
    for (int count = test_random_int(0, 4); count; count--) {
        rows.push_back(test_random_int(0, 3));
        columns.push_back(one_of({0, 1, 3, 7, 30, 150}));
        values += attrs.channel_num * rows.back() * columns.back();
    }
    compare_with_cpu(&op_sequence_topk, &attrs,
                     {with_specials(coarse_floats({values}), 15), list_of(rows), list_of(columns)},
                     {0, one_in(4) ? 1U : 2U});
}
