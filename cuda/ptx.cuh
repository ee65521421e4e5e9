/* cuda/ptx.cuh: the only inline PTX. Each ptx_ function is one instruction, which the emulator
 * imitates. Choices by architecture sit above them, so that both of their sides are tested.
 *
 * In the fragment layouts, g is lane / 4 and t is lane % 4. Every product adds to `sum`, whose
 * element i is row g + 8 (i / 2), column 2t + i % 2 of a 16 x 8 matrix. Counted in 32-bit words
 * along the depth, a[i] is word t + 4 (i / 2) of row g + 8 (i % 2), and b0 and b1 are words t and
 * t + 4 of column g, whatever the element type.
 */
#pragma once
#include "cuda/kernel.cuh"

#ifdef __CUDACC__

#if DEVICE_ARCH >= 800
#define PTX_SINCE_SM80(...) asm volatile(__VA_ARGS__)
#else
#define PTX_SINCE_SM80(...) __trap()
#endif

DEVICE_FN uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* Lane 8m + r names the 16 bytes of row r of matrix m. words[m] becomes word t of its row g. */
DEVICE_FN void ptx_ldmatrix_x4(uint32_t (&words)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* As above, but words[m] becomes the halves in column g of rows 2t and 2t + 1. */
DEVICE_FN void ptx_ldmatrix_x4_trans(uint32_t (&words)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
}

DEVICE_FN void ptx_mma_f16_k8(float (&sum)[4], uint32_t a0, uint32_t a1, uint32_t b0)
{
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "r"(a0), "r"(a1), "r"(b0));
}

DEVICE_FN void ptx_mma_f16_k16(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    PTX_SINCE_SM80("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                   "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                   : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* From sm_80 on. The operands are floats, whose lowest 13 bits are ignored. */
DEVICE_FN void ptx_mma_tf32(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    PTX_SINCE_SM80("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
                   "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                   : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* 8 rows by a depth of 16. */
DEVICE_FN void ptx_mma_s8_k16(int32_t &sum0, int32_t &sum1, uint32_t a0, uint32_t b0)
{
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+r"(sum0), "+r"(sum1)
                 : "r"(a0), "r"(b0));
}

DEVICE_FN void ptx_mma_s8_k32(int32_t (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    PTX_SINCE_SM80("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                   "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                   : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* From sm_80 on. Rounds a float's bits to the nearest TF32, ties away from zero. */
DEVICE_FN uint32_t ptx_round_tf32(uint32_t bits)
{
    uint32_t rounded = 0;
    PTX_SINCE_SM80("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
    return rounded;
}

DEVICE_FN void ptx_cp_async16(void *to, const void *from, int source_bytes)
{
    PTX_SINCE_SM80("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                   :
                   : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(source_bytes)
                   : "memory");
}

DEVICE_FN void ptx_cp_commit()
{
    PTX_SINCE_SM80("cp.async.commit_group;" : : : "memory");
}

template <int GROUPS_LEFT> DEVICE_FN void ptx_cp_wait()
{
    PTX_SINCE_SM80("cp.async.wait_group %0;" : : "n"(GROUPS_LEFT) : "memory");
}

#else
#include <tests/cuda/emulator/instructions.h>
#endif

/* 16 x 16 halves by 16 x 8. */
DEVICE_FN void mma_f16(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    if (DEVICE_ARCH >= 800) {
        ptx_mma_f16_k16(sum, a, b0, b1);
    } else {
        ptx_mma_f16_k8(sum, a[0], a[1], b0);
        ptx_mma_f16_k8(sum, a[2], a[3], b1);
    }
}

/* 16 x 32 signed bytes by 32 x 8. The sums wrap around. */
DEVICE_FN void mma_s8(int32_t (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    if (DEVICE_ARCH >= 800) {
        ptx_mma_s8_k32(sum, a, b0, b1);
    } else {
        ptx_mma_s8_k16(sum[0], sum[1], a[0], b0);
        ptx_mma_s8_k16(sum[2], sum[3], a[1], b0);
        ptx_mma_s8_k16(sum[0], sum[1], a[2], b1);
        ptx_mma_s8_k16(sum[2], sum[3], a[3], b1);
    }
}

/* Starts to copy 16 aligned bytes to shared memory, or zeros unless `valid`. Either way `from` is
 * an address on the device. */
DEVICE_FN void copy_start(void *to, const void *from, bool valid)
{
    if (DEVICE_ARCH >= 800)
        ptx_cp_async16(to, from, valid ? 16 : 0);
    else
        *(uint4 *)to = valid ? *(const uint4 *)from : uint4{0, 0, 0, 0};
}

/* Closes a group of this thread's copies. An empty group counts too. */
DEVICE_FN void copy_commit()
{
    if (DEVICE_ARCH >= 800)
        ptx_cp_commit();
}

/* Waits for all of this thread's groups but the newest few. Others see them after a barrier. */
template <int GROUPS_LEFT> DEVICE_FN void copy_wait()
{
    if (DEVICE_ARCH >= 800)
        ptx_cp_wait<GROUPS_LEFT>();
}
