/* tests/cuda/emulator/grid.h: runs the threads of one kernel, under the runtime's lock.
 *
 * Each warp runs all the way to the next barrier before another starts, which is the widest skew
 * that a GPU may show.
 */
#pragma once
#include <functional>
#include <vector>

#include "tests/cuda/emulator/device.h"
#include "tests/cuda/emulator/fiber.h"

namespace emulator
{

struct Thread;
/* Computes an instruction for the lanes of `mask`, from the operands that each left. */
using WarpInstruction = void (*)(Thread *lanes, unsigned mask);

struct PendingCopy {
    void *to;
    const void *from;
    int source_bytes;
    size_t group;
};

struct Thread {
    enum State { NEW, READY, AT_WARP_INSTRUCTION, AT_BARRIER, DONE } state;
    uint3 index;
    int lane;
    Fiber *fiber;

    /* Where it waits, and with what. */
    int line;
    WarpInstruction instruction;
    unsigned mask;
    uint32_t operands[6];
    const void *address;
    void *result;

    std::vector<PendingCopy> copies;
    size_t committed_groups;
    size_t copies_started;
};

extern Thread *current_thread;
extern size_t dynamic_shared_bytes;

void run_grid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()> &body);
/* Pauses the current thread until all lanes of `mask` have come and the instruction has run. */
void meet_warp(WarpInstruction instruction, unsigned mask, void *result, int line);
/* Notes where the current thread's cp.async writes, to count bank conflicts with its neighbours. */
void note_shared_write(const void *to);

} // namespace emulator
