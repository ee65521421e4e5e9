/* tests/cuda/emulator/instructions.h: stand-ins for the instructions of cuda/ptx.cuh. */
#pragma once
#include "tests/cuda/emulator/device.h"

void ptx_ldmatrix_x4(uint32_t (&words)[4], const void *row, CALLER_LINE);
void ptx_ldmatrix_x4_trans(uint32_t (&words)[4], const void *row, CALLER_LINE);
void ptx_mma_f16_k8(float (&sum)[4], uint32_t a0, uint32_t a1, uint32_t b0, CALLER_LINE);
void ptx_mma_f16_k16(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                     CALLER_LINE);
void ptx_mma_tf32(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, CALLER_LINE);
void ptx_mma_s8_k16(int32_t &sum0, int32_t &sum1, uint32_t a0, uint32_t b0, CALLER_LINE);
void ptx_mma_s8_k32(int32_t (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                    CALLER_LINE);
uint32_t ptx_round_tf32(uint32_t bits);
void ptx_cp_async16(void *to, const void *from, int source_bytes);
void ptx_cp_commit();
void ptx_cp_wait(size_t groups_left);

template <int GROUPS_LEFT> void ptx_cp_wait()
{
    ptx_cp_wait(GROUPS_LEFT);
}
