/* A trial on a GPU that fails. */
#include "cuda/tuning/trial.h"
#include "tests/cuda/emulator/control.h"
#include "tests/cuda/tuning_task.h"

static verdict judge_under(const std::string &fault)
{
    tuning_task task = task_of(PRECISION_FP32, 1, {4, 1, 1, 4, 1});
    emulator::inject_fault(fault);
    trial bench(task);
    verdict found = bench.judge(*own_offers(task)[0].build());
    emulator::inject_fault("none");
    return found;
}

KERNEL_TEST(trial_without_memory_blames_nobody_and_leaks_nothing)
{
    long live = emulator::counters().live_allocations;
    for (int nth = 1;; nth++) {
        verdict found = judge_under("out-of-memory:" + std::to_string(nth));
        EXPECT(emulator::counters().live_allocations == live);
        if (found.outcome != verdict::POSTPONED) {
            EXPECT(found.outcome == verdict::AGREES && nth > 10);
            break;
        }
    }
}

KERNEL_TEST(trial_reports_a_poisoned_gpu)
{
    for (const char *fault : {"sticky:1", "sticky:12", "sticky:20"})
        EXPECT(judge_under(fault).outcome == verdict::POISONED);
}
