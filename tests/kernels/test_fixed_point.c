#include "kernels/fixed_point.h"
#include "tests/support/test.h"

TEST(factors_at_the_edges_of_the_fixed_point_form)
{
    static const struct {
        double factor;
        struct fixed_point want;
    } cases[] = {
        {0.75, {3 << 29, 0}},        {1 - 0x1p-31, {INT32_MAX, 0}},
        {1 - 0x1p-33, {1 << 30, 1}}, /* rounds up to 1, which no multiplier holds */
        {0x1p-32, {1 << 30, -31}},   {0x1p-33, {0, 0}},
        {0x1p40, {1 << 30, 31}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fixed_point got = fixed_point_from_double(cases[i].factor);
        ck_assert_int_eq(got.multiplier, cases[i].want.multiplier);
        ck_assert_int_eq(got.shift, cases[i].want.shift);
    }
}
