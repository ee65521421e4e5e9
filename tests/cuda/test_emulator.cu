/* The emulator catches the mistakes that it is there for, and shows the faults that it is given. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "cuda/ptx.cuh"
#include "tests/cuda/emulator/control.h"
#include "tests/cuda/harness.h"

namespace
{

bool ends_the_process(const std::function<void()> &mistake)
{
    pid_t child = fork();
    if (child == 0) {
        rlimit no_core = {};
        setrlimit(RLIMIT_CORE, &no_core);
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        mistake();
        cudaStreamSynchronize(test_stream());
        _exit(0);
    }
    int status = 0;
    return waitpid(child, &status, 0) == child && status != 0;
}

enum Mistake { NONE, NO_WAIT, NO_BARRIER, SPLIT_BARRIER, SPLIT_WARP, OVERRUN, BANK_CONFLICT };

/* Two warps swap their chunks. */
__global__ void swap_chunks(const uint4 *from, uint4 *to, Mistake mistake)
{
    DYNAMIC_SHARED(shared);
    uint4 *chunks = (uint4 *)shared;
    unsigned own = mistake == BANK_CONFLICT ? threadIdx.x % 8 * 8 + threadIdx.x / 8 : threadIdx.x;
    copy_start(&chunks[own + (mistake == OVERRUN)], &from[own], true);
    copy_commit();
    if (mistake != NO_WAIT)
        copy_wait<0>();
    if (mistake == SPLIT_WARP && own % 2)
        __syncwarp();
    if (mistake == SPLIT_BARRIER && own < WARP_SIZE)
        __syncthreads();
    else if (mistake != NO_BARRIER)
        __syncthreads();
    to[own] = chunks[own ^ WARP_SIZE];
    copy_wait<0>();
}

bool swaps_rightly(Mistake mistake)
{
    std::vector<int> ones(4 * 64, 1);
    DeviceArray<int> from(ones), to(ones.size());
    EXPECT_CUDA(launch(swap_chunks, 1, 64, 64 * sizeof(uint4), test_stream(), (uint4 *)from.data(),
                       (uint4 *)to.data(), mistake));
    return to.read() == ones;
}

__global__ void count(int *total)
{
    __syncthreads();
    atomicAdd(total, 1);
}

cudaError_t count_and_wait(int *total, cudaStream_t stream)
{
    cudaError_t error = launch(count, 2, 40, 0, stream, total);
    return error ? error : cudaStreamSynchronize(stream);
}

} // namespace

KERNEL_TEST(emulator_shows_races_and_bank_conflicts)
{
    long conflicts = test_bank_conflicts();
    EXPECT(swaps_rightly(NONE) && test_bank_conflicts() == conflicts);
    EXPECT(!swaps_rightly(NO_WAIT));
    EXPECT(!swaps_rightly(NO_BARRIER));
    EXPECT(swaps_rightly(BANK_CONFLICT) && test_bank_conflicts() == conflicts + 8 * 7);
}

KERNEL_TEST(emulator_aborts_on_misuse)
{
    EXPECT(!ends_the_process([] { swaps_rightly(NONE); }));
    for (Mistake mistake : {SPLIT_BARRIER, SPLIT_WARP, OVERRUN})
        EXPECT(ends_the_process([=] { swaps_rightly(mistake); }));
    DeviceArray<int> total(1);
    int on_host = 0;
    EXPECT(ends_the_process([&] { *(volatile int *)total.data() = 1; }));
    EXPECT(ends_the_process([&] { count_and_wait(&on_host, test_stream()); }));
    EXPECT(ends_the_process([&] { count_and_wait(total.data(), nullptr); }));
}

KERNEL_TEST(emulator_runs_work_only_when_it_is_awaited)
{
    DeviceArray<int> total(std::vector<int>{0});
    long kernels = emulator::counters().kernels;
    EXPECT_CUDA(launch(count, 1, 1, 0, test_stream(), total.data()));
    EXPECT(cudaStreamQuery(test_stream()) == cudaErrorNotReady);
    EXPECT(emulator::counters().kernels == kernels);
    EXPECT(total.read()[0] == 1);
    EXPECT(launch(count, 1, 1, 49 << 10, test_stream(), total.data()) == cudaErrorInvalidValue);
    EXPECT(cudaGetLastError() == cudaErrorInvalidValue && cudaGetLastError() == cudaSuccess);
}

KERNEL_TEST(emulator_serves_several_threads)
{
    DeviceArray<int> total(std::vector<int>{0});
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++)
        threads.emplace_back([&] {
            cudaStream_t stream = nullptr;
            cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
            for (int j = 0; j < 50; j++)
                count_and_wait(total.data(), stream);
            cudaStreamDestroy(stream);
        });
    for (std::thread &thread : threads)
        thread.join();
    EXPECT(total.read()[0] == 4 * 50 * 2 * 40);
}

KERNEL_TEST(emulator_injects_faults)
{
    DeviceArray<int> total(std::vector<int>{0});
    void *memory = nullptr;
    emulator::inject_fault("out-of-memory:2");
    for (cudaError_t expected : {cudaSuccess, cudaErrorMemoryAllocation, cudaSuccess}) {
        EXPECT(cudaMalloc(&memory, 1) == expected);
        EXPECT_CUDA(cudaFree(memory));
    }

    emulator::inject_fault("sticky:2");
    EXPECT_CUDA(count_and_wait(total.data(), test_stream()));
    EXPECT(count_and_wait(total.data(), test_stream()) == cudaErrorIllegalAddress);
    EXPECT(cudaGetLastError() && cudaMalloc(&memory, 1) == cudaErrorIllegalAddress);
    emulator::inject_fault("none");

    emulator::inject_fault("hang");
    EXPECT_CUDA(launch(count, 1, 1, 0, test_stream(), total.data()));
    for (int i = 0; i < 3; i++)
        EXPECT(cudaStreamQuery(test_stream()) == cudaErrorNotReady);
    emulator::inject_fault("none");
    EXPECT(total.read()[0] == 2 * 40 + 1);

    emulator::settings().arch = 70;
    EXPECT(count_and_wait(total.data(), test_stream()) == cudaErrorNoKernelImageForDevice);
    cudaGetLastError();
}
