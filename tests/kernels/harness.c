#include "tests/kernels/harness.h"

#include <math.h>

const struct kernels *family_for_round(int round)
{
    static const enum kernel_family families[N_VECTOR_FAMILIES] = {KERNELS_PORTABLE, KERNELS_AVX2,
                                                                   KERNELS_AUTO};
    return kernels_get(families[round % N_VECTOR_FAMILIES]);
}

void *guarded_bytes(size_t size_bytes)
{
    uint8_t *bytes = test_guarded_memory(size_bytes);
    for (size_t i = 0; i < size_bytes; i++)
        bytes[i] = (uint8_t)test_random();
    return bytes;
}

float *guarded_floats(size_t count, float range)
{
    float *x = guarded_bytes(count * sizeof *x);
    for (size_t i = 0; i < count; i++)
        x[i] = range * test_random_float();
    return x;
}

void sprinkle_specials(float *x, size_t count, int period)
{
    static const float specials[] = {NAN, -NAN, INFINITY, -INFINITY, 0.0F, -0.0F};
    for (size_t i = 0; i < count; i++)
        if (test_random_int(1, period) == 1)
            x[i] = specials[test_random() % COUNT_OF(specials)];
}

bool is_close(double got, double want, double relative, double absolute)
{
    if (isnan(want) || isinf(want))
        return isnan(want) ? isnan(got) : got == want;
    return fabs(got - want) <= relative * fabs(want) + absolute;
}
