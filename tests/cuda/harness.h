/* tests/cuda/harness.h: kernel tests that run alike on the emulator and on a GPU.
 *
 * Usage: check_kernels [--list] [--rounds=MOST] [PART_OF_NAME]...
 * The exit status is 77 where there is no GPU. Check is not used, since GPU hosts may lack it, and
 * CUDA does not survive its fork.
 */
#pragma once
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <vector>

bool kernel_test_register(const char *name, void (*body)(int round), int rounds);

/* Runs the body once for each `round`, each time with random data of its own. From round to round
 * the emulator changes between sm_80 and sm_75, and among its three orders of threads. */
#define KERNEL_TEST_ROUNDS(name, rounds)                                             \
    static void name(int round);                                                     \
    static const bool name##_registered = kernel_test_register(#name, name, rounds); \
    static void name([[maybe_unused]] int round)

#define KERNEL_TEST(name) KERNEL_TEST_ROUNDS(name, 1)

/* Ends the round as a failure. */
[[noreturn]] __attribute__((format(printf, 3, 4))) void test_fail(const char *file, int line,
                                                                  const char *format, ...);
void test_check_cuda(cudaError_t error, const char *file, int line);
/* Fails unless |got - want| <= tolerance, or both are the same infinity, or both are NaN. */
void test_check_near(double got, double want, double tolerance, size_t index, const char *file,
                     int line);

#define EXPECT(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "%s", #condition))
#define EXPECT_CUDA(call) test_check_cuda(call, __FILE__, __LINE__)
#define EXPECT_NEAR(got, want, tolerance, index) \
    test_check_near(got, want, tolerance, index, __FILE__, __LINE__)

cudaStream_t test_stream();
int test_arch(); /* 75 for sm_75 */
bool test_is_emulated();
long test_bank_conflicts();                   /* so far; always 0 on a GPU */
int test_random_int(int lowest, int highest); /* both included */
float test_random_float();                    /* in [-1, 1) */

template <class T> std::vector<T> test_random_floats(size_t count)
{
    std::vector<T> values(count);
    for (T &value : values)
        value = T(test_random_float());
    return values;
}

/* Bytes on the device, all 0xff at first: NaN, as halves and as floats. A margin on each side is
 * checked at every read, which finds stray writes without a sanitizer too. */
class DeviceBytes
{
  public:
    explicit DeviceBytes(size_t bytes);
    DeviceBytes(const DeviceBytes &) = delete;
    ~DeviceBytes();
    void write(const void *from);
    void read(void *to) const; /* after all work on test_stream() */
    void *data() const;

  private:
    size_t size_bytes;
    char *device = nullptr, *staging = nullptr;
};

template <class T> class DeviceArray
{
  public:
    explicit DeviceArray(size_t elements) : count(elements), bytes(elements * sizeof(T))
    {
    }

    explicit DeviceArray(const std::vector<T> &values) : DeviceArray(values.size())
    {
        bytes.write(values.data());
    }

    T *data() const
    {
        return (T *)bytes.data();
    }

    std::vector<T> read() const
    {
        std::vector<T> values(count);
        bytes.read(values.data());
        return values;
    }

  private:
    size_t count;
    DeviceBytes bytes;
};
