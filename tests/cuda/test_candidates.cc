/* Real candidates, and the trial that they must pass. */
#include <algorithm>
#include <cstdio>

#include "cuda/tuning/trial.h"
#include "cuda/tuning/tune.h"
#include "tests/cuda/tuning_task.h"

namespace
{

/* An H100, from its published figures, in the form in which cuDNN describes a GPU. */
const char H100_PROFILE[] = R"({
    "cudnnVersion": %zu, "schemaVersion": 1, "deviceName": "NVIDIA H100 80GB HBM3",
    "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0,
    "multiProcessorCount": 132, "warpSize": 32, "supportCoopLaunch": 1,
    "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64],
    "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "maxCtasPerSM": 32,
    "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxSharedMemoryPerBlock": 49152,
    "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
    "totalGlobalMem": 85000000000, "l2CacheSize": 52428800,
    "smClockRateKHz": 1980000, "memClockRateKHz": 2619000})";

/* Runs one of our methods on a layer that `spoil` has changed, or fails if that says so. */
struct Cheat : candidate {
    method how = {};
    std::function<bool(layer &, cudaStream_t)> spoil;

    size_t workspace_bytes() const override
    {
        return 0;
    }

    bool launch(const layer &given, void *, cudaStream_t stream, error *err) const override
    {
        layer l = given;
        if (spoil && !spoil(l, stream))
            return error_set(err, ERROR_INTERNAL, "refused");
        return cuda_check(method_launch(l, how, nullptr, stream), "cheating", err);
    }
};

void expect_agreement(const tuning_task &task, const offer &entry, trial &bench)
{
    verdict found = bench.judge(*entry.build());
    if (found.outcome != verdict::AGREES || !(found.microseconds > 0))
        test_fail(__FILE__, __LINE__, "%s on %s: %s", entry.name.c_str(), tuning_key(task).c_str(),
                  found.reason.c_str());
}

/* Layers of a ResNet-50, with each kind of ending that it has. */
std::vector<tuning_task> resnet_tasks(enum precision precision)
{
    std::vector<tuning_task> tasks = {task_of(precision, 56, {256, 1, 1, 64, 1}),
                                      task_of(precision, 14, {256, 3, 3, 256, 1}),
                                      task_of(precision, 56, {128, 3, 3, 128, 1}, 2),
                                      task_of(precision, 56, {512, 1, 1, 256, 1}, 2)};
    tasks[1].has_residual = tasks[2].has_residual = tasks[3].has_residual = false;
    tasks[3].shape.activation = {};
    return tasks;
}

} // namespace

/* cuDNN calls this, which leaks when it finds no driver. */
extern "C" const char *__lsan_default_suppressions()
{
    return "leak:cublasLtCreate\n";
}

KERNEL_TEST_ROUNDS(trial_passes_our_own_kernels, 3)
{
    tuning_task task =
        task_of((enum precision)((round + 1) % 3), 2, {8, 1, 1, round ? 64 : 256, 1});
    trial bench(task);
    std::vector<offer> offers = own_offers(task);
    EXPECT(offers.size() >= 2);
    for (const offer &entry : offers)
        expect_agreement(task, entry, bench);
}

KERNEL_TEST(trial_drops_each_kind_of_cheat)
{
    tuning_task task = task_of(PRECISION_FP32, 4, {8, 3, 3, 8, 1});
    trial bench(task);
    auto outcome_of = [&](decltype(Cheat::spoil) spoil, method how = {}) {
        Cheat cheat;
        cheat.how = how;
        cheat.spoil = std::move(spoil);
        return bench.judge(cheat).outcome;
    };
    EXPECT(outcome_of([](layer &, auto) { return false; }) == verdict::DROPPED);
    EXPECT(outcome_of([](layer &l, auto) { return l.bias = nullptr, true; }) == verdict::DROPPED);
    EXPECT(outcome_of([](layer &l, auto) { return l.down.out--, true; }) == verdict::DROPPED);
    auto clears_the_output = [](layer &l, cudaStream_t stream) {
        return !cudaMemsetAsync(l.y, 0, layer_pixels(l) * l.y_stride * sizeof(float), stream);
    };
    EXPECT(outcome_of(clears_the_output) == verdict::DROPPED);
    auto waits = [](layer &, cudaStream_t stream) { return !cudaStreamSynchronize(stream); };
    EXPECT(outcome_of(waits) == verdict::DROPPED);
    if (test_arch() >= 80)
        EXPECT(outcome_of({}, {method::GEMM, arithmetic::TF32, TILE_64X64, 1}) == verdict::DROPPED);
    EXPECT(outcome_of({}) == verdict::AGREES);
}

KERNEL_TEST(a_layer_is_tuned_once)
{
    setenv("INFERD_CUDA_CACHE", "", 1);
    tuning_task task = task_of(PRECISION_FP32, 2, {8, 1, 1, 8, 1});
    const candidate *first = nullptr, *second = nullptr;
    error err = {};
    setenv("INFERD_CUDA_TUNING", "0", 1);
    EXPECT(tune_layer(task, &first, &err) && !first);
    unsetenv("INFERD_CUDA_TUNING");
    EXPECT(tune_layer(task, &first, &err) && first);
    EXPECT(tune_layer(task, &second, &err) && second == first);
}

KERNEL_TEST(tuning_keys_tell_layers_apart)
{
    std::vector<std::string> keys;
    for (enum precision precision : {PRECISION_FP32, PRECISION_TF32, PRECISION_FP16}) {
        for (tuning_task task : resnet_tasks(precision)) {
            keys.push_back(tuning_key(task));
            task.shape.images = 2;
            keys.push_back(tuning_key(task));
            task.has_bias = false;
            keys.push_back(tuning_key(task));
        }
    }
    EXPECT(std::set<std::string>(keys.begin(), keys.end()).size() == keys.size());
}

KERNEL_TEST(cudnn_plans_our_graphs_for_an_h100)
{
    if (!cudnn_version()) {
        puts("     cuDNN is not installed");
        return;
    }
    char profile[sizeof H100_PROFILE + 20];
    snprintf(profile, sizeof profile, H100_PROFILE, cudnn_version());
    for (enum precision precision : {PRECISION_FP16, PRECISION_TF32, PRECISION_FP32}) {
        for (const tuning_task &task : resnet_tasks(precision)) {
            std::vector<offer> offers = cudnn_offers(task, profile);
            auto is_planned = [](const offer &entry) { return entry.build() != nullptr; };
            if (!std::any_of(offers.begin(), offers.end(), is_planned))
                test_fail(__FILE__, __LINE__, "no plan for %s", tuning_key(task).c_str());
        }
    }
    tuning_task impossible = resnet_tasks(PRECISION_FP16)[1];
    impossible.shape.down.out = 5;
    impossible.shape.down.in = 50;
    EXPECT(!cudnn_offers(impossible, profile)[0].build());
}

/* A library may be dropped for how it treats NaN, but for nothing else. */
KERNEL_TEST_ROUNDS(libraries_agree_on_a_gpu, 3)
{
    if (test_is_emulated())
        return;
    for (const tuning_task &task : resnet_tasks((enum precision)round)) {
        trial bench(task);
        for (const auto &offers : {cublaslt_offers(task), cudnn_offers(task)}) {
            for (const offer &entry : offers) {
                std::unique_ptr<candidate> built = entry.build();
                if (!built)
                    continue;
                verdict found = bench.judge(*built);
                printf("     %s: %s %.1f us %s\n", tuning_key(task).c_str(), entry.name.c_str(),
                       found.microseconds, found.reason.c_str());
                EXPECT(found.outcome == verdict::AGREES ||
                       found.reason.find("on NaN") != std::string::npos);
            }
        }
    }
}
