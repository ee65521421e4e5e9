#include "tests/cuda/harness.h"

#include <algorithm>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <random>
#include <string>

#ifndef __CUDACC__
#include "tests/cuda/emulator/control.h"
#endif

namespace
{

#ifdef __SANITIZE_ADDRESS__
constexpr size_t MARGIN_BYTES = 0; /* ASan's red zones catch stray reads as well */
#else
constexpr size_t MARGIN_BYTES = 256;
#endif
constexpr int POISON = 0xff, EXIT_SKIPPED = 77;

struct Test {
    const char *name;
    void (*body)(int round);
    int rounds;
};

struct Failure {
    std::string message;
};

std::vector<Test> &all_tests()
{
    static std::vector<Test> tests;
    return tests;
}

std::mt19937 generator;
cudaStream_t stream;

void prepare_round(int round)
{
    generator.seed(round);
#ifndef __CUDACC__
    emulator::inject_fault("none");
    emulator::settings() = {};
    emulator::settings().arch = round % 2 ? 75 : 80;
    emulator::settings().order = round % 3;
#endif
    EXPECT_CUDA(cudaSetDevice(0));
    EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
}

bool run_test(const Test &test, int most_rounds)
{
    for (int round = 0; round < std::min(test.rounds, most_rounds); round++) {
        try {
            prepare_round(round);
            test.body(round);
            EXPECT_CUDA(cudaStreamSynchronize(stream));
            EXPECT_CUDA(cudaStreamDestroy(stream));
        } catch (const Failure &failure) {
            printf("FAIL %s, round %d: %s\n", test.name, round, failure.message.c_str());
            return false;
        }
    }
    printf("ok   %s\n", test.name);
    return true;
}

bool is_chosen(const Test &test, const std::vector<const char *> &parts)
{
    return parts.empty() || std::any_of(parts.begin(), parts.end(),
                                        [&](const char *part) { return strstr(test.name, part); });
}

} // namespace

bool kernel_test_register(const char *name, void (*body)(int round), int rounds)
{
    all_tests().push_back({name, body, rounds});
    return true;
}

void test_fail(const char *file, int line, const char *format, ...)
{
    char reason[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    throw Failure{std::string(file) + ":" + std::to_string(line) + ": " + reason};
}

void test_check_cuda(cudaError_t error, const char *file, int line)
{
    if (error)
        test_fail(file, line, "%s (%d)", cudaGetErrorString(error), (int)error);
}

void test_check_near(double got, double want, double tolerance, size_t index, const char *file,
                     int line)
{
    if (!(got == want || std::fabs(got - want) <= tolerance ||
          (std::isnan(got) && std::isnan(want))))
        test_fail(file, line, "element %zu is %.9g, not %.9g within %.3g", index, got, want,
                  tolerance);
}

cudaStream_t test_stream()
{
    return stream;
}

int test_arch()
{
    int major = 0, minor = 0;
    EXPECT_CUDA(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    EXPECT_CUDA(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0));
    return 10 * major + minor;
}

bool test_is_emulated()
{
#ifdef __CUDACC__
    return false;
#else
    return true;
#endif
}

long test_bank_conflicts()
{
#ifdef __CUDACC__
    return 0;
#else
    return emulator::counters().bank_conflicts;
#endif
}

int test_random_int(int lowest, int highest)
{
    return (int)(lowest + (int64_t)(generator() % ((int64_t)highest - lowest + 1)));
}

float test_random_float()
{
    return (float)(generator() >> 8) * 0x1p-23F - 1;
}

DeviceBytes::DeviceBytes(size_t bytes) : size_bytes(bytes)
{
    size_t total = std::max<size_t>(bytes + 2 * MARGIN_BYTES, 1);
    EXPECT_CUDA(cudaMalloc((void **)&device, total));
    EXPECT_CUDA(cudaMallocHost((void **)&staging, total));
    EXPECT_CUDA(cudaMemsetAsync(device, POISON, total, stream));
    EXPECT_CUDA(cudaStreamSynchronize(stream));
}

DeviceBytes::~DeviceBytes()
{
    cudaStreamSynchronize(stream);
    cudaFree(device);
    cudaFreeHost(staging);
}

void *DeviceBytes::data() const
{
    return device + MARGIN_BYTES;
}

void DeviceBytes::write(const void *from)
{
    std::copy_n((const char *)from, size_bytes, staging);
    EXPECT_CUDA(cudaMemcpyAsync(data(), staging, size_bytes, cudaMemcpyHostToDevice, stream));
    EXPECT_CUDA(cudaStreamSynchronize(stream));
}

void DeviceBytes::read(void *to) const
{
    size_t total = size_bytes + 2 * MARGIN_BYTES;
    EXPECT_CUDA(cudaMemcpyAsync(staging, device, total, cudaMemcpyDeviceToHost, stream));
    EXPECT_CUDA(cudaStreamSynchronize(stream));
    auto is_untouched = [](char byte) { return byte == (char)POISON; };
    EXPECT(std::all_of(staging, staging + MARGIN_BYTES, is_untouched));
    EXPECT(std::all_of(staging + total - MARGIN_BYTES, staging + total, is_untouched));
    std::copy_n(staging + MARGIN_BYTES, size_bytes, (char *)to);
}

int main(int argc, char **argv)
{
    std::vector<const char *> parts;
    int most_rounds = INT32_MAX;
    bool only_list = false;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--list") == 0)
            only_list = true;
        else if (strncmp(argv[i], "--rounds=", 9) == 0)
            most_rounds = std::max(1, (int)strtol(argv[i] + 9, nullptr, 10));
        else
            parts.push_back(argv[i]);
    }

    setvbuf(stdout, nullptr, _IOLBF, 0);
    int gpus = 0;
    if (cudaError_t error = only_list ? cudaSuccess : cudaGetDeviceCount(&gpus)) {
        printf("no GPU: %s\n", cudaGetErrorString(error));
        return EXIT_SKIPPED;
    }

    int passed = 0, failed = 0;
    for (const Test &test : all_tests()) {
        if (!is_chosen(test, parts))
            continue;
        if (only_list)
            puts(test.name);
        else
            (run_test(test, most_rounds) ? passed : failed)++;
    }
    if (only_list)
        return 0;
    printf("%d passed, %d failed\n", passed, failed);
    return failed > 0 || passed == 0;
}
