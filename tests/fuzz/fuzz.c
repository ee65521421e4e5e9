#include "tests/fuzz/fuzz.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

/* Tracing these loops would take longer than the model whose outputs they read. */
#ifdef __clang__
#define UNGUIDED __attribute__((no_sanitize("coverage")))
#else
#define UNGUIDED
#endif

enum { TICK_US = 50000, MAX_TICKS = 400 };

atomic_bool fuzz_is_late;

static fuzz_function *chosen_function;
static fuzz_mutator *chosen_mutator;
static atomic_int ticks;
static uint64_t random_state;

static bool is_chosen(const char *file)
{
    char wanted[128];
    const char *name = getenv("FUZZ_TARGET");
    snprintf(wanted, sizeof wanted, "/fuzz_%s.c", name ? name : "");
    return strstr(file, wanted) != NULL;
}

void fuzz_register(const char *file, fuzz_function *function)
{
    if (is_chosen(file))
        chosen_function = function;
}

void fuzz_register_mutator(const char *file, fuzz_mutator *mutator)
{
    if (is_chosen(file))
        chosen_mutator = mutator;
}

static void on_tick(int signal_number UNUSED)
{
    static const char message[] = "fuzz: this input takes too long\n";
    fuzz_is_late = true;
    if (++ticks == MAX_TICKS && write(STDERR_FILENO, message, sizeof message - 1))
        abort();
}

/* CPU time, unlike libFuzzer's own clock, says the same on a busy machine. */
static void set_ticker(suseconds_t period_us)
{
    struct timeval period = {.tv_usec = period_us};
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){period, period}, NULL);
}

void fuzz_run(const uint8_t *data, size_t size)
{
    if (!chosen_function)
        fuzz_fail(__FILE__, __LINE__, "FUZZ_TARGET must name a target of this program");
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
    ticks = 0;
    fuzz_is_late = false;
    set_ticker(TICK_US);
    chosen_function(data, size);
    set_ticker(0);
}

size_t fuzz_mutate(uint8_t *data, size_t size, size_t max_size)
{
    bool knows_format = chosen_mutator && fuzz_below(8);
    return (knows_format ? chosen_mutator : fuzz_mutate_bytes)(data, size, max_size);
}

void fuzz_seed(uint64_t seed)
{
    random_state = seed * UINT64_C(0x2545f4914f6cdd1d);
}

/* FNV-1a, on eight bytes at a time. */
UNGUIDED uint64_t fuzz_hash(uint64_t hash, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + at, MIN(size - at, sizeof word));
        hash = (hash ^ hash >> 29 ^ word) * UINT64_C(0x100000001b3) + 1;
    }
    return hash;
}

void fuzz_seed_by(const uint8_t *data, size_t size)
{
    fuzz_seed(fuzz_hash(0, data, size));
}

/* The high bits of Knuth's linear congruence, twice. */
uint64_t fuzz_random(void)
{
    uint64_t number = 0;
    for (int half = 0; half < 2; half++) {
        random_state = random_state * UINT64_C(6364136223846793005) + 1;
        number = number << 32 | random_state >> 32;
    }
    return number;
}

size_t fuzz_below(size_t limit)
{
    return limit ? (size_t)((fuzz_random() >> 16) % limit) : 0;
}

int64_t fuzz_awkward_number(void)
{
    static const int powers[] = {4, 5, 6, 7, 8, 10, 12, 15, 16, 20, 24, 30, 31, 32, 40, 56, 62, 63};
    if (fuzz_below(3))
        return (int64_t)fuzz_below(13) - 3;
    uint64_t number = (UINT64_C(1) << powers[fuzz_below(COUNT_OF(powers))]) + fuzz_below(3) - 1;
    return (int64_t)(fuzz_below(4) ? number : -number);
}

const char *fuzz_file(const uint8_t *data, size_t size)
{
    static char path[32];
    static int fd = -1;
    if (fd < 0) {
        fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    FUZZ_CHECK(pwrite(fd, data, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    return path;
}

void fuzz_touch(const void *data, size_t size)
{
    static volatile uint8_t sink[4096];
    for (size_t at = 0; at < size; at += sizeof sink)
        memcpy((void *)sink, (const char *)data + at, MIN(size - at, sizeof sink));
}

void fuzz_fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: fuzz check failed: %s\n", file, line, what);
    abort();
}

void fuzz_check_error(const struct error *err)
{
    if (err->code == ERROR_INTERNAL)
        fuzz_fail(__FILE__, __LINE__, err->message);
    FUZZ_CHECK(err->code != ERROR_NONE && err->message[0]);
}
