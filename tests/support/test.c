#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TIMEOUT_S = 120 }; /* only to end a hang: sanitisers on a busy machine are slow */

static SRunner *runner;
static uint64_t random_state;

void test_register(const char *file, const TTest *test, int rounds)
{
    static Suite *suite;
    static const char *suite_file;
    static char names[256][64];
    static size_t n_names;

    if (!runner)
        runner = srunner_create(NULL);
    if (!suite_file || strcmp(suite_file, file) != 0) {
        const char *base = strrchr(file, '/') + 1;
        char *name = names[n_names++ % COUNT_OF(names)];
        snprintf(name, sizeof names[0], "%.*s", (int)strcspn(base, "."), base);
        suite = suite_create(name);
        suite_file = file;
        srunner_add_suite(runner, suite);
    }
    TCase *test_case = tcase_create(test->name);
    tcase_set_timeout(test_case, TIMEOUT_S);
    tcase_add_loop_test(test_case, test, 0, rounds);
    suite_add_tcase(suite, test_case);
}

void test_seed(uint64_t seed)
{
    random_state = seed * UINT64_C(0x2545f4914f6cdd1d);
}

void *test_guarded_memory(size_t size_bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), span = (size_bytes + page - 1) / page * page;
    char *pages =
        mmap(NULL, span + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + span, page, PROT_NONE) != 0) {
        perror("a guarded mapping");
        abort();
    }
    memset(pages, 0xff, span);
    return pages + span - size_bytes;
}

/* SplitMix64. */
uint64_t test_random(void)
{
    uint64_t z = random_state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

int64_t test_random_int(int64_t lowest, int64_t highest)
{
    return lowest + (int64_t)(test_random() % (uint64_t)(highest - lowest + 1));
}

float test_random_float(void)
{
    return (float)(test_random() >> 40) * 0x1p-23F - 1;
}

int main(void)
{
    srunner_run_all(runner, CK_NORMAL);
    int run = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    printf("%d passed, %d failed\n", run - failed, failed);
    return failed || !run ? EXIT_FAILURE : EXIT_SUCCESS;
}
