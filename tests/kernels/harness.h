/* tests/kernels/harness.h: kernel families to test, and arrays that end at a guard page. */
#pragma once
#include "kernels/kernels.h"
#include "tests/support/test.h"

enum { MAX_LANES = 16, N_VECTOR_FAMILIES = 3 };

/* Portable, AVX2 where this CPU has it, and the best of this CPU, in turn. */
const struct kernels *family_for_round(int round);

/* Random bytes that last until the test ends. Touching a byte past the last one crashes. */
void *guarded_bytes(size_t size_bytes);
/* Numbers in [-range, range). */
float *guarded_floats(size_t count, float range);
/* Overwrites about one number in `period` with NaN, an infinity or a zero of either sign. */
void sprinkle_specials(float *x, size_t count, int period);

/* Whether |got - want| <= relative * |want| + absolute. NaN and the infinities match themselves. */
bool is_close(double got, double want, double relative, double absolute);

/* Check logs every assertion that passes, which is too slow for one on each element. */
#define EXPECT(condition, ...)         \
    do {                               \
        if (!(condition))              \
            ck_abort_msg(__VA_ARGS__); \
    } while (0)
