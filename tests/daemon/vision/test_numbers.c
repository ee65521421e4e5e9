/* Reading a quantised output as real numbers. */
#include <string.h>

#include "daemon/vision/numbers.h"
#include "tests/support/graph_text.h"

TEST(only_signed_elements_are_negative_with_all_bits_set)
{
    static const struct {
        enum dtype dtype;
        float stored;
    } cases[] = {
        {DTYPE_I8, -1},  {DTYPE_I16, -1},    {DTYPE_I32, -1},      {DTYPE_I64, -1},
        {DTYPE_U8, 255}, {DTYPE_U16, 65535}, {DTYPE_U32, 0x1p32F}, {DTYPE_U64, 0x1p64F},
    };
    _Alignas(uint64_t) unsigned char bytes[sizeof(uint64_t)];
    memset(bytes, 0xff, sizeof bytes);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tensor output = {.dtype = cases[i].dtype, .data = bytes};
        struct numbers numbers =
            numbers_of(&output, &(struct meaning){.quantum = 0.5F, .zero_point = 3});
        ck_assert_float_eq(numbers_at(&numbers, 0), (cases[i].stored - 3) / 2);
    }
}
