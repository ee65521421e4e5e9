#include "kernels/blas.h"

#include <cblas.h>
#include <limits.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* What OpenBLAS calls before a fork. Its builds without threads lack it. */
int blas_thread_shutdown_(void) __attribute__((weak));

static bool blas_would_crash;
static sem_t blas_turns;

/* OpenBLAS picks its code by the CPU's model, and a virtual CPU may lack what its model has. QEMU's
 * default one passes for an early Opteron, but has no 3DNow!. */
__attribute__((constructor)) static void check_blas_instructions(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
    const char *core = openblas_get_corename();
    blas_would_crash = strcasestr(core, "Opteron") ||
                       (strcasestr("Haswell Zen", core) && !__builtin_cpu_supports("fma")) ||
                       (strcasestr("Bulldozer Piledriver Steamroller Excavator", core) &&
                        !__builtin_cpu_supports("fma4"));
#endif
}

/* Our own pool gives the parallelism. OpenBLAS's threads would queue on one lock, and spin. */
__attribute__((constructor)) static void use_one_blas_thread(void)
{
    openblas_set_num_threads(1);
    if (blas_thread_shutdown_)
        blas_thread_shutdown_(); /* or one a core would spin through our first 100 ms */
}

/* OpenBLAS has buffers for the threads that it was built for, and may crash with many more. Its
 * serial build may hand two callers the same buffer, and so give wrong products. */
__attribute__((constructor)) static void count_blas_turns(void)
{
    static const char key[] = "MAX_THREADS=";
    const char *told = strstr(openblas_get_config(), key);
    long count = told ? strtol(told + strlen(key), NULL, 10) : 1;
    sem_init(&blas_turns, 0, count > 1 ? (unsigned)count : 1);
}

#define DEFINE_MULTIPLY(element)                                          \
    static void multiply_##element(const struct matrix_product *product)  \
    {                                                                     \
        typedef element number;                                           \
        const number *a = product->a, *b = product->b;                    \
        size_t k_step = product->b_is_transposed ? 1 : product->b_stride; \
        size_t n_step = product->b_is_transposed ? product->b_stride : 1; \
        for (size_t i = 0; i < product->m; i++, a += product->a_stride) { \
            number *c = (number *)product->c + i * product->c_stride;     \
            for (size_t j = 0; j < product->n; j++)                       \
                c[j] = 0;                                                 \
            for (size_t k = 0; k < product->k; k++)                       \
                for (size_t j = 0; j < product->n; j++)                   \
                    c[j] += a[k] * b[k * k_step + j * n_step];            \
        }                                                                 \
    }

DEFINE_MULTIPLY(float)
DEFINE_MULTIPLY(double)
DEFINE_MULTIPLY(uint32_t)
DEFINE_MULTIPLY(uint64_t)

void multiply_plain(const struct matrix_product *product)
{
    bool is_wide = dtype_size(product->dtype) == 8;
    if (dtype_is_float(product->dtype))
        (is_wide ? multiply_double : multiply_float)(product);
    else
        (is_wide ? multiply_uint64_t : multiply_uint32_t)(product);
}

static void call_blas(const struct matrix_product *product)
{
    int m = (int)product->m, n = (int)product->n, k = (int)product->k;
    int a_stride = (int)product->a_stride, b_stride = (int)product->b_stride;
    enum CBLAS_TRANSPOSE b_order = product->b_is_transposed ? CblasTrans : CblasNoTrans;
    if (product->dtype == DTYPE_F32)
        cblas_sgemm(CblasRowMajor, CblasNoTrans, b_order, m, n, k, 1, product->a, a_stride,
                    product->b, b_stride, 0, product->c, (int)product->c_stride);
    else
        cblas_dgemm(CblasRowMajor, CblasNoTrans, b_order, m, n, k, 1, product->a, a_stride,
                    product->b, b_stride, 0, product->c, (int)product->c_stride);
}

void multiply_blas(const struct matrix_product *product)
{
    size_t sizes = product->m | product->a_stride | product->b_stride | product->c_stride;
    if (sizes > INT_MAX || !dtype_is_float(product->dtype) || blas_would_crash) {
        multiply_plain(product);
        return;
    }
    while (sem_wait(&blas_turns) != 0)
        continue; /* a signal woke us */
    call_blas(product);
    sem_post(&blas_turns);
}
