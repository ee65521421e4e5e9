/* Fused attention, by the plain kernel and on tensor cores. */
#include "tests/cuda/general_case.h"

struct Sizes {
    int64_t rows, depth, keys, width;
};

/* Some rows lose their first tile of keys, and some lose all. */
static Operand mask_of(const Dims &dims)
{
    Operand mask = random_operand(DTYPE_F32, dims, 2);
    size_t keys = dims.back();
    for (size_t first = 0; first < mask.count(); first += keys) {
        size_t hidden = one_of<size_t>({0, 0, keys / 2, keys - 1, keys});
        std::fill_n(mask.as<float>() + first, hidden,
                    hidden % 2 ? -INFINITY : one_of({-INFINITY, -100.0F}));
    }
    return mask;
}

static void compare_attend(Sizes s, Expectation expectation)
{
    attend_attrs attrs = {4 / sqrtf((float)s.depth + 1), one_in(2)};
    int64_t batch = one_of({1, 2}), heads = s.depth > 64 ? 1 : one_of({1, 2}),
            shared = one_in(4) ? 1 : heads;
    Operand mask;
    if (!one_in(4) && s.keys)
        mask = mask_of(one_of<Dims>({{batch, 1, 1, s.keys},
                                     {s.rows, s.keys},
                                     {heads, s.rows, s.keys},
                                     {s.rows, 1},
                                     {s.keys}}));
    Operand queries = random_operand(DTYPE_F32, {batch, heads, s.rows, s.depth});
    if (one_in(3) && queries.count())
        queries.as<float>()[queries.count() / 2] = NAN;
    compare_with_cpu(&op_attend, &attrs,
                     {queries, random_operand(DTYPE_F32, {batch, shared, s.depth, s.keys}),
                      random_operand(DTYPE_F32, {batch, shared, s.keys, s.width}), mask},
                     expectation);
}

KERNEL_TEST_ROUNDS(attend_takes_any_sizes, 24)
{
    static const Sizes sizes[] = {{5, 7, 9, 3},    {33, 33, 130, 31}, {1, 12, 65, 70},
                                  {32, 4, 64, 33}, {3, 0, 5, 2},      {3, 8, 0, 8}};
    compare_attend(sizes[round / 4], {2e-5});
}

/* Tensor cores take the weights as halves, which are good to 2^-11. */
KERNEL_TEST_ROUNDS(attend_on_tensor_cores, 24)
{
    static const Sizes sizes[] = {
        {17, 32, 136, 32}, {70, 24, 67, 8}, {9, 64, 128, 40}, {20, 80, 70, 128}};
    long conflicts = test_bank_conflicts();
    compare_attend(sizes[round / 6], {0x1p-11, 1, Outcome::AGREES, Layout::ALIGNED_HALVES});
    /* The narrowest tile of values is filled with a conflict, though it is read with none. */
    EXPECT(test_bank_conflicts() == conflicts || sizes[round / 6].depth <= 32);
}
