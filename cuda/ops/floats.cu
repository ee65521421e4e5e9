/* cuda/ops/floats.cu: Unary and Binary on floats. */
#include "cuda/activation.cuh"
#include "cuda/ops/general.h"
#include "cuda/ops/map.cuh"

template <bool IS_COMMON> struct unary_function {
    unary function;

    __device__ float operator()(float x, uint32_t) const
    {
        return IS_COMMON ? activate(function, x) : unary_apply(function, x);
    }
};

template <class T> static bool map_unary(const cuda_step *step, error *err)
{
    unary function = *static_cast<const unary *>(step->attrs);
    if (is_common_activation(function.kind))
        return map_each<WIDEST<T>, T, T>(step, unary_function<true>{function}, err);
    return map_each<1, T, T>(step, unary_function<false>{function}, err);
}

static bool supports_unary_floats(const cuda_node *node)
{
    return input_dtype(node, 0) == DTYPE_F32;
}

static bool launch_unary_floats(const cuda_step *step, error *err)
{
    return FOR_FLOATS(step, map_unary)(step, err);
}

struct arithmetic {
    binary_kind kind;

    __device__ float operator()(float a, float b) const
    {
        switch (kind) {
        case BINARY_ADD:
            return a + b;
        case BINARY_SUB:
            return a - b;
        case BINARY_MUL:
            return a * b;
        case BINARY_DIV:
            return a / b;
        case BINARY_MIN:
            return min_or_nan(a, b);
        case BINARY_MAX:
            return max_or_nan(a, b);
        default:
            return a < 0 ? a * b : a;
        }
    }
};

struct raising {
    __device__ float operator()(float a, float b) const
    {
        return b == 2 ? a * a : b == 3 ? a * a * a : powf(a, b);
    }
};

struct comparison {
    binary_kind kind;

    __device__ bool operator()(float a, float b) const
    {
        return (kind != BINARY_LESS && a == b) || (kind != BINARY_EQUAL && a < b);
    }
};

static binary_kind binary_kind_of(const void *attrs)
{
    return static_cast<const binary_attrs *>(attrs)->kind;
}

template <class T> static bool map_binary(const cuda_step *step, error *err)
{
    binary_kind kind = binary_kind_of(step->attrs);
    if (binary_compares(kind))
        return map_pairs<4, uint8_t, T>(step, comparison{kind}, err);
    if (kind == BINARY_POW)
        return map_pairs<1, T, T>(step, raising{}, err);
    return map_pairs<WIDEST<T>, T, T>(step, arithmetic{kind}, err);
}

static bool supports_binary_floats(const cuda_node *node)
{
    binary_kind kind = binary_kind_of(node->node->attrs);
    return input_dtype(node, 0) == DTYPE_F32 && (kind <= BINARY_PRELU || binary_compares(kind));
}

static bool launch_binary_floats(const cuda_step *step, error *err)
{
    return FOR_FLOATS(step, map_binary)(step, err);
}

const cuda_op cuda_unary_floats = plain_op("Unary", supports_unary_floats, launch_unary_floats);
const cuda_op cuda_binary_floats = plain_op("Binary", supports_binary_floats, launch_binary_floats);
