/* tests/cuda/general_case.h: runs one node on the GPU and on the CPU back end, and compares them.
 *
 * Each comparison draws its own circumstances: floats or halves, addresses that are aligned or not,
 * an output that overwrites an input, and rows with gaps between them. */
#pragma once
#include "cuda/op.h"
#include "tests/cuda/harness.h"

using Dims = std::vector<int64_t>;

struct Operand {
    enum dtype dtype = DTYPE_NONE; /* an absent input */
    Dims dims;
    std::vector<uint8_t> bytes;
    bool is_constant = false;

    size_t count() const;
    template <class T> T *as()
    {
        return reinterpret_cast<T *>(bytes.data());
    }
};

template <class T> Operand operand_of(enum dtype dtype, Dims dims, const std::vector<T> &values)
{
    auto first = reinterpret_cast<const uint8_t *>(values.data());
    return {dtype, dims, {first, first + values.size() * sizeof(T)}};
}

Operand list_of(const Dims &numbers);
/* Floats lie within +-scale, and integers anywhere. */
Operand random_operand(enum dtype dtype, const Dims &dims, float scale = 1);
/* Puts NaN, infinities and zeros of both signs in about one float of so many. */
Operand with_specials(Operand x, int one_in);

/* Small sizes, which are often 1 or a multiple of 8, and now and then 0. */
Dims random_dims(int rank);
/* A shape that broadcasts to these. */
Dims random_part(Dims dims);
enum dtype random_dtype(); /* of any size */

inline bool one_in(int count)
{
    return test_random_int(1, count) == 1;
}

template <class T> T one_of(std::initializer_list<T> choices)
{
    return choices.begin()[test_random_int(0, (int)choices.size() - 1)];
}

enum class Outcome { AGREES, FAULTS, DECLINED };
enum class Layout { ANY, ALIGNED_HALVES };

struct Expectation {
    double tolerance = 0; /* of floats, times 1 + |want|; halves add their rounding */
    size_t n_outputs = 1;
    Outcome outcome = Outcome::AGREES;
    Layout layout = Layout::ANY;
};

void compare_with_cpu(const op *operation, const void *attrs, std::vector<Operand> inputs,
                      Expectation expectation = {});
