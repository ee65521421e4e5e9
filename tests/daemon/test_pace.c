/* The rules for slow clients, at their limits and just past them. */
#include "base/clock.h"
#include "daemon/net/pace.h"
#include "tests/support/test.h"

static const uint64_t START_NS = 1000 * NS_PER_S;
static const struct settings usual = {
    .max_stall_ns = 60 * NS_PER_S, .max_idle_ns = 620 * NS_PER_S, .min_client_bytes_per_s = 4096};

TEST(a_stall_may_last_as_long_as_the_limit)
{
    struct pace pace = {0};
    struct error err;
    uint64_t moved_ns = START_NS + 50 * NS_PER_S;
    ck_assert(pace_check(&pace, 7, START_NS, &usual, &err));
    ck_assert(pace_check(&pace, 1 << 30, moved_ns, &usual, &err));
    ck_assert(pace_check(&pace, 1 << 30, moved_ns + 60 * NS_PER_S, &usual, &err));
    ck_assert(!pace_check(&pace, 1 << 30, moved_ns + 60 * NS_PER_S + 1, &usual, &err));
    ASSERT_MENTIONS(err.message, "--max-client-stall");
    pace_rest(&pace);
    ck_assert(pace_check(&pace, 1 << 30, moved_ns + 600 * NS_PER_S, &usual, &err));
}

TEST(the_rate_counts_after_the_first_minute)
{
    for (uint64_t lacking = 0; lacking <= 1; lacking++) {
        struct pace pace = {0};
        struct error err = {0};
        uint64_t bytes = 500 + UINT64_C(64) * 4096 - lacking;
        ck_assert(pace_check(&pace, 500, START_NS, &usual, &err));
        ck_assert(pace_check(&pace, 501, START_NS + 60 * NS_PER_S, &usual, &err));
        ck_assert_int_eq(pace_check(&pace, bytes, START_NS + 64 * NS_PER_S, &usual, &err),
                         !lacking);
        if (lacking)
            ck_assert_str_eq(err.message,
                             "the client moved 4095 bytes a second, but --min-client-rate is 4096");
    }
}

TEST(headers_get_half_a_stall_unless_told)
{
    struct settings told = usual;
    told.max_header_ns = 5 * NS_PER_S;
    struct pace pace = {0};
    struct error err;
    ck_assert(pace_check_opening(&pace, START_NS, &usual, &err));
    ck_assert(pace_check_opening(&pace, START_NS + 5 * NS_PER_S, &told, &err));
    ck_assert(!pace_check_opening(&pace, START_NS + 5 * NS_PER_S + 1, &told, &err));
    ck_assert(pace_check_opening(&pace, START_NS + 30 * NS_PER_S, &usual, &err));
    ck_assert(!pace_check_opening(&pace, START_NS + 30 * NS_PER_S + 1, &usual, &err));
}
