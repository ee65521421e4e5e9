#include <zlib.h>

#include "base/mem.h"
#include "daemon/util/compression.h"
#include "tests/support/test.h"

enum { MOST_BYTES = 400 << 10, PIECES = 3 };

static uint8_t plain[MOST_BYTES];

/* Runs of noise and of sameness, which are packed in different ways. */
static void fill_plain(void)
{
    for (size_t at = 0; at < MOST_BYTES;) {
        bool is_noise = test_random() % 2;
        size_t end = at + (size_t)test_random_int(1, 150000);
        for (; at < MIN(end, MOST_BYTES); at++)
            plain[at] = is_noise ? (uint8_t)test_random() : 7;
    }
}

TEST_ROUNDS(zlib_reads_back_any_pieces, 8)
{
    static uint8_t back[MOST_BYTES];
    fill_plain();
    struct iovec pieces[PIECES];
    size_t size_bytes = 0;
    for (size_t i = 0; i < PIECES; i++) {
        size_t length = (size_t)test_random_int(0, (MOST_BYTES - (int64_t)size_bytes) >> round * 2);
        pieces[i] = (struct iovec){plain + size_bytes, length};
        size_bytes += length;
    }
    SCOPED(coded) packed = {0};
    struct error err;
    ASSERT_OK(coded_deflate(&packed, CODING_DEFLATE, pieces, PIECES, &err), err);
    uLongf back_bytes = sizeof back;
    ck_assert_int_eq(uncompress(back, &back_bytes, (uint8_t *)packed.data, packed.size), Z_OK);
    ck_assert(back_bytes == size_bytes && memcmp(back, plain, size_bytes) == 0);
}

static bool pack_and_unpack(struct budget *budget, struct error *err)
{
    enum { PADDING = 5 };
    SCOPED(coded) packed = {.budget = budget};
    SCOPED(coded) back = {.budget = budget, .padding = PADDING};
    if (!coded_deflate(&packed, CODING_DEFLATE, &(struct iovec){plain, MOST_BYTES}, 1, err) ||
        !coded_inflate(&back, CODING_DEFLATE, packed.data, packed.size, SIZE_MAX, "none", err))
        return false;
    ck_assert(back.size == MOST_BYTES && memcmp(back.data, plain, MOST_BYTES) == 0);
    ck_assert_uint_eq((uintptr_t)back.data % MEM_ALIGNMENT, PADDING);
    return true;
}

TEST(coding_survives_any_failed_allocation_and_refunds_its_budget)
{
    memset(plain, 7, sizeof plain); /* so that the result has to grow several times */
    struct budget budget = {.limit_bytes = 4 << 20, .setting = "the budget"};
    struct error err;
    uint64_t before = mem_allocation_count();
    ASSERT_OK(pack_and_unpack(&budget, &err), err);
    for (uint64_t number = mem_allocation_count() - before; number > 0; number--) {
        mem_fail_allocation(mem_allocation_count() + number);
        ck_assert(!pack_and_unpack(&budget, &err) && err.code == ERROR_NO_MEMORY);
        ck_assert_uint_eq(budget.used_bytes, 0);
    }
    budget.limit_bytes = MOST_BYTES * 3 / 2;
    ck_assert(!pack_and_unpack(&budget, &err));
    ASSERT_MENTIONS(err.message, "the budget");
    ck_assert_uint_eq(budget.used_bytes, 0);
}
