/* tests/cuda/emulator/control.h: the knobs of the emulator, which stands in for the CUDA runtime
 * and runs kernels on the CPU.
 *
 * It is stricter than a GPU. New memory holds NaN, the host cannot touch device memory, and queued
 * work runs only when something waits for it. Misuse that a GPU might forgive aborts the process.
 *
 * A daemon's emulator is set from the environment:
 *   EMULATED_GPUS        how many there are (1)
 *   EMULATED_ARCH        75, 80 (the default), 86 or 90; below 75 no kernel loads
 *   EMULATED_MEMORY_MB   of each (8192)
 *   EMULATED_ORDER       0 runs blocks, warps and lanes upwards, 1 downwards; others seed a shuffle
 *   EMULATED_FAULT       a fault, as for inject_fault()
 *   EMULATED_FAULT_FILE  a file that is looked for at each allocation and wait. It names a fault,
 *                        and is removed once read. Put it in place by renaming.
 */
#pragma once
#include <cstddef>
#include <string>

namespace emulator
{

struct Settings {
    int gpus = 1;
    int arch = 80;
    size_t memory_bytes = size_t{8} << 30;
    unsigned order = 0;
};

/* To be changed only while no work is queued. */
Settings &settings();

/* The faults are these, N counting from now and being 1 if left out:
 *   no-driver, old-driver   every call fails
 *   out-of-memory:N         the Nth allocation fails: of memory, a stream, an event or a graph
 *   memory-full:N           and so do all after it
 *   sticky:N                the Nth kernel meets an illegal address, and every call then fails
 *   hang:N                  the Nth kernel never ends
 *   wrong:N                 from the Nth copy to the host on, the data arrives damaged
 *   idle-graph:N            from the Nth launch on, graphs do nothing
 *   none                    ends all of the above
 */
void inject_fault(const std::string &fault);

struct Counters {
    long kernels;          /* run to their end */
    long live_allocations; /* of device and pinned memory */
    long bank_conflicts;   /* extra passes over shared memory that ldmatrix and cp.async need */
};

Counters counters();

} // namespace emulator
