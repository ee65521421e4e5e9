#include "tests/cuda/emulator/grid.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "tests/cuda/emulator/runtime.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator
{

unsigned char *dynamic_shared;
size_t dynamic_shared_bytes;
int device_arch;
Thread *current_thread;

namespace
{

constexpr unsigned LANES = 32, MAX_THREADS = 1024;

auto &threads = immortal<std::array<Thread, MAX_THREADS>>();
auto &idle_fibers = immortal<std::vector<Fiber *>>();
const std::function<void()> *thread_body;
int barrier_votes;

/* The warp that runs now, and the lanes that have yet to take their turn. */
Thread *warp;
const unsigned *next_lane, *last_lane;

/* For each group of 8 lanes and each of their copies since the last pause, the banks written. */
auto &banks_written = immortal<std::vector<std::array<uint8_t, LANES / 8>>>();

void fill_order(std::vector<unsigned> &order, size_t count)
{
    static std::minstd_rand random(settings().order);
    order.resize(count);
    std::iota(order.begin(), order.end(), 0);
    if (settings().order == 1)
        std::reverse(order.begin(), order.end());
    else if (settings().order > 1)
        std::shuffle(order.begin(), order.end(), random);
}

uint3 unflatten(unsigned i, dim3 size)
{
    return {i % size.x, i / size.x % size.y, i / size.x / size.y};
}

void make_current(Thread *thread)
{
    current_thread = thread;
    threadIdx = thread->index;
    thread->state = Thread::READY;
    thread->copies_started = 0;
}

/* A thread that ends passes its fiber straight to the next lane, so that a kernel without barriers
 * switches stacks only twice for each warp. */
[[noreturn]] void carry_threads()
{
    for (;;) {
        (*thread_body)();
        Thread *ended = current_thread;
        require(ended->copies.empty(), "a thread ended with cp.async in flight");
        ended->state = Thread::DONE;
        if (next_lane != last_lane && warp[*next_lane].state == Thread::NEW) {
            make_current(&warp[*next_lane++]);
            current_thread->fiber = ended->fiber;
        } else {
            idle_fibers.push_back(ended->fiber);
            Fiber::pause();
        }
    }
}

void run_lanes(const std::vector<unsigned> &order)
{
    banks_written.clear();
    next_lane = order.data();
    last_lane = next_lane + order.size();
    while (next_lane != last_lane) {
        Thread *thread = &warp[*next_lane++];
        if (thread->state == Thread::NEW) {
            if (idle_fibers.empty())
                idle_fibers.push_back(new Fiber(carry_threads));
            thread->fiber = idle_fibers.back();
            idle_fibers.pop_back();
        } else if (thread->state != Thread::READY) {
            continue;
        }
        make_current(thread);
        thread->fiber->resume();
    }
}

/* The lanes that wait with `first`, or 0 while one that it names is still elsewhere. */
unsigned gathered_with(const Thread &first)
{
    unsigned gathered = 0;
    for (unsigned lane = 0; lane < LANES; lane++) {
        const Thread &other = warp[lane];
        if (!(first.mask >> lane & 1) || other.state == Thread::DONE)
            continue;
        if (other.state != Thread::AT_WARP_INSTRUCTION || other.line != first.line ||
            other.instruction != first.instruction || other.mask != first.mask)
            return 0;
        gathered |= 1U << lane;
    }
    return gathered;
}

/* Returns false if no lane waits for one. */
bool run_warp_instructions()
{
    bool waiting = false, ran = false;
    for (unsigned first = 0; first < LANES; first++) {
        if (warp[first].state != Thread::AT_WARP_INSTRUCTION)
            continue;
        waiting = true;
        unsigned gathered = gathered_with(warp[first]);
        if (!gathered)
            continue;
        warp[first].instruction(warp, gathered);
        ran = true;
        for (unsigned lane = 0; lane < LANES; lane++)
            if (gathered >> lane & 1)
                warp[lane].state = Thread::READY;
    }
    require(ran || !waiting, "a warp diverged at a warp-wide instruction");
    return ran;
}

/* Returns false if all threads have ended. Those that have count as arrived, as on a GPU. */
bool pass_barrier(unsigned count)
{
    const Thread *first = nullptr;
    barrier_votes = 0;
    for (unsigned i = 0; i < count; i++) {
        Thread &thread = threads[i];
        if (thread.state == Thread::DONE)
            continue;
        first = first ? first : &thread;
        require(thread.line == first->line, "threads wait at different barriers");
        barrier_votes += (int)thread.operands[0];
        thread.state = Thread::READY;
    }
    return first;
}

void run_block(unsigned count)
{
    static auto &warp_order = immortal<std::vector<unsigned>>();
    static auto &lane_order = immortal<std::vector<unsigned>>();
    unsigned warps = (count + LANES - 1) / LANES;
    for (unsigned i = 0; i < warps * LANES; i++)
        threads[i].state = i < count ? Thread::NEW : Thread::DONE;
    do {
        fill_order(warp_order, warps);
        fill_order(lane_order, LANES);
        for (size_t w : warp_order) {
            warp = &threads[w * LANES];
            do
                run_lanes(lane_order);
            while (run_warp_instructions());
        }
    } while (pass_barrier(count));
}

} // namespace

void run_grid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()> &body)
{
    unsigned count = block.x * block.y * block.z;
    gridDim = grid;
    blockDim = block;
    thread_body = &body;
    device_arch = settings().arch * 10;
    for (unsigned i = 0; i < count; i++) {
        threads[i].index = unflatten(i, block);
        threads[i].lane = (int)(i % LANES);
    }

    dynamic_shared_bytes = shared_bytes;
    require(!posix_memalign((void **)&dynamic_shared, 128, shared_bytes), "out of memory");
    std::vector<unsigned> block_order;
    fill_order(block_order, (size_t)grid.x * grid.y * grid.z);
    for (unsigned b : block_order) {
        blockIdx = unflatten(b, grid);
        memset(dynamic_shared, POISON, shared_bytes);
        run_block(count);
    }
    free(dynamic_shared);
    current_thread = nullptr;
}

void meet_warp(WarpInstruction instruction, unsigned mask, void *result, int line)
{
    Thread *thread = current_thread;
    require(mask >> thread->lane & 1, "a lane is missing from its own mask");
    thread->state = Thread::AT_WARP_INSTRUCTION;
    thread->instruction = instruction;
    thread->mask = mask;
    thread->result = result;
    thread->line = line;
    Fiber::pause();
}

int barrier_count(bool vote, int line)
{
    current_thread->state = Thread::AT_BARRIER;
    current_thread->operands[0] = vote;
    current_thread->line = line;
    Fiber::pause();
    return barrier_votes;
}

int own_lane()
{
    return current_thread->lane;
}

void note_shared_write(const void *to)
{
    size_t copy = current_thread->copies_started++;
    if (copy >= banks_written.size())
        banks_written.resize(copy + 1);
    uint8_t &written = banks_written[copy][current_thread->lane / 8];
    unsigned banks = 1U << (uintptr_t)to / 16 % 8;
    tally.bank_conflicts += (written & banks) != 0;
    written |= banks;
}

} // namespace emulator
