#include "kernels/kernels.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/macros.h"
#include "config.h"
#include "kernels/fill.h"
#include "kernels/pixels.h"

static const char *const family_names[KERNEL_FAMILY_COUNT] = {
    [KERNELS_AUTO] = "auto",         [KERNELS_REFERENCE] = "reference", [KERNELS_BLAS] = "blas",
    [KERNELS_PORTABLE] = "portable", [KERNELS_AVX2] = "avx2",           [KERNELS_AVX512] = "avx512",
    [KERNELS_NEON] = "neon",
};

static struct kernels tables[KERNEL_FAMILY_COUNT];

const char *kernel_family_name(enum kernel_family family)
{
    return family_names[family];
}

bool kernel_family_parse(const char *name, enum kernel_family *family, struct error *err)
{
    for (*family = KERNELS_AUTO; *family < KERNEL_FAMILY_COUNT; ++*family)
        if (strcmp(name, family_names[*family]) == 0)
            return true;
    return error_set(err, ERROR_INVALID,
                     "\"%s\" is not auto, reference, blas, portable, avx2, avx512 or neon", name);
}

#ifdef HAVE_X86_KERNELS
static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx512(void)
{
#ifdef SIMULATED_AVX512
    return true;
#else
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
}
#endif

enum kernel_family kernel_family_resolve(enum kernel_family cap)
{
    if (cap == KERNELS_REFERENCE || cap == KERNELS_BLAS)
        return cap;
#ifdef HAVE_X86_KERNELS
    bool may_use_avx512 = cap == KERNELS_AUTO || cap == KERNELS_AVX512;
    if (may_use_avx512 && has_avx512())
        return KERNELS_AVX512;
    if ((may_use_avx512 || cap == KERNELS_AVX2) && has_avx2())
        return KERNELS_AVX2;
#elif defined HAVE_NEON_KERNELS
    if (cap == KERNELS_AUTO || cap == KERNELS_NEON)
        return KERNELS_NEON;
#endif
    return KERNELS_PORTABLE;
}

/* Not every system tells, and one that shares the cache among cores overstates it. */
static size_t find_cache_bytes(void)
{
    long told = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    told = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return told > 0 ? (size_t)MIN(MAX(told, 256 << 10), 2 << 20) : 512 << 10;
}

static void fill_tables(void)
{
    for (enum kernel_family family = KERNELS_AUTO; family < KERNEL_FAMILY_COUNT; family++) {
        tables[family].family = family;
        tables[family].cache_bytes = find_cache_bytes();
        kernels_fill_portable(&tables[family]);
    }
#ifdef HAVE_X86_KERNELS
    /* Even a function that only fills a table may use the instructions it was compiled for. */
    if (kernel_family_resolve(KERNELS_AVX2) == KERNELS_AVX2)
        kernels_fill_avx2(&tables[KERNELS_AVX2]);
    if (kernel_family_resolve(KERNELS_AVX512) == KERNELS_AVX512)
        kernels_fill_avx512(&tables[KERNELS_AVX512]);
#elif defined HAVE_NEON_KERNELS
    kernels_fill_neon(&tables[KERNELS_NEON]);
#endif
}

const struct kernels *kernels_get(enum kernel_family cap)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    return &tables[kernel_family_resolve(cap)];
}

struct pixel_kernels pixel_kernels_get(enum kernel_family cap)
{
    const struct kernels *all = kernels_get(cap);
    struct pixel_kernels chosen = {pixel_blend_portable, pixel_scale_portable,
                                   all->transpose.of_8_bits, all->elementwise.from_f32};
#ifdef HAVE_X86_KERNELS
    if (all->family == KERNELS_AVX2) {
        chosen.blend = pixel_blend_avx2;
        chosen.scale = pixel_scale_avx2;
    } else if (all->family == KERNELS_AVX512) {
        chosen.blend = pixel_blend_avx512;
        chosen.scale = pixel_scale_avx512;
    }
#elif defined HAVE_NEON_KERNELS
    if (all->family == KERNELS_NEON) {
        chosen.blend = pixel_blend_neon;
        chosen.scale = pixel_scale_neon;
    }
#endif
    return chosen;
}
