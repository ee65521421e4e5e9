/* tests/support/test.h: Check tests that register themselves, and seeded random data.
 *
 * Each file is a suite and each test a case: CK_RUN_SUITE=test_conv or CK_RUN_CASE=name picks one.
 */
#pragma once
#include <check.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

void test_register(const char *file, const TTest *test, int rounds);

/* Runs the body once for each `round` below `rounds`, each time with random data of its own. */
#define TEST_ROUNDS(name, rounds)                                  \
    static void name##_body(int round);                            \
    START_TEST(name)                                               \
    {                                                              \
        test_seed((uint64_t)_i);                                   \
        name##_body(_i);                                           \
    }                                                              \
    END_TEST                                                       \
    __attribute__((constructor)) static void name##_register(void) \
    {                                                              \
        test_register(__FILE__, name, rounds);                     \
    }                                                              \
    static void name##_body(int round UNUSED)

#define TEST(name) TEST_ROUNDS(name, 1)

/* Fails the test with the error's message unless `call` succeeds. */
#define ASSERT_OK(call, err) ck_assert_msg(call, "%s", (err).message)
#define ASSERT_MENTIONS(text, word) \
    ck_assert_msg(strstr(text, word), "\"%s\" is missing from: %.3000s", word, text)

/* Ends at a guard page, and starts as NaNs, so that what was never written shows. Never freed. */
void *test_guarded_memory(size_t size_bytes);

void test_seed(uint64_t seed);
uint64_t test_random(void);
int64_t test_random_int(int64_t lowest, int64_t highest); /* both included */
float test_random_float(void);                            /* in [-1, 1) */
