/* cuda/ops/integers.cu: Cast, Where, Range, and Unary and Binary on integers and bools.
 * These mostly make masks and indices, so one kernel serves all types, an element to a thread. */
#include "cuda/ops/general.h"
#include "cuda/ops/map.cuh"

static bool fits_i64(enum dtype dtype)
{
    return dtype == DTYPE_BOOL || (dtype_is_integer(dtype) && dtype != DTYPE_U64);
}

DEVICE_FN int64_t load_integer(const void *x, uint32_t i, enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_BOOL:
        return static_cast<const uint8_t *>(x)[i] != 0;
    case DTYPE_U8:
        return static_cast<const uint8_t *>(x)[i];
    case DTYPE_I8:
        return static_cast<const int8_t *>(x)[i];
    case DTYPE_U16:
        return static_cast<const uint16_t *>(x)[i];
    case DTYPE_I16:
        return static_cast<const int16_t *>(x)[i];
    case DTYPE_U32:
        return static_cast<const uint32_t *>(x)[i];
    case DTYPE_I32:
        return static_cast<const int32_t *>(x)[i];
    default:
        return static_cast<const int64_t *>(x)[i];
    }
}

/* A narrower integer keeps the low bits. */
DEVICE_FN void store_integer(void *y, uint32_t i, enum dtype dtype, uint64_t number)
{
    if (dtype == DTYPE_BOOL)
        static_cast<uint8_t *>(y)[i] = number != 0;
    else if (dtype == DTYPE_U8 || dtype == DTYPE_I8)
        static_cast<uint8_t *>(y)[i] = (uint8_t)number;
    else if (dtype == DTYPE_U16 || dtype == DTYPE_I16)
        static_cast<uint16_t *>(y)[i] = (uint16_t)number;
    else if (dtype == DTYPE_U32 || dtype == DTYPE_I32)
        static_cast<uint32_t *>(y)[i] = (uint32_t)number;
    else
        static_cast<uint64_t *>(y)[i] = number;
}

struct integer_range {
    int64_t lowest, highest;
};

static integer_range range_of(enum dtype dtype)
{
    uint64_t ones = UINT64_MAX >> (64 - 8 * dtype_size(dtype));
    if (dtype_is_signed_integer(dtype))
        return {-(int64_t)(ones / 2) - 1, (int64_t)(ones / 2)};
    return {0, (int64_t)ones};
}

DEVICE_FN int64_t saturate(float x, integer_range range)
{
    if (x >= (float)range.highest)
        return range.highest;
    if (x <= (float)range.lowest)
        return range.lowest;
    return isnan(x) ? 0 : (int64_t)x;
}

static __global__ void cast_kernel(void *y, const void *x, uint32_t count, enum dtype to,
                                   enum dtype from, integer_range range)
{
    uint32_t i = thread_index();
    if (i >= count)
        return;
    bool is_float = from == DTYPE_F32 || from == DTYPE_F16;
    int64_t whole = is_float ? 0 : load_integer(x, i, from);
    float real = from == DTYPE_F32   ? static_cast<const float *>(x)[i]
                 : from == DTYPE_F16 ? (float)static_cast<const __half *>(x)[i]
                                     : (float)whole;
    if (to == DTYPE_F32)
        static_cast<float *>(y)[i] = real;
    else if (to == DTYPE_F16)
        static_cast<__half *>(y)[i] = real;
    else if (is_float)
        store_integer(y, i, to, to == DTYPE_BOOL ? real != 0 : saturate(real, range));
    else
        store_integer(y, i, to, whole);
}

struct as_float {
    __device__ float operator()(float x, uint32_t) const
    {
        return x;
    }
};

static bool supports_cast(const cuda_node *node)
{
    for (enum dtype dtype : {input_dtype(node, 0), node->node->outputs[0]->type.dtype})
        if (!fits_i64(dtype) && dtype != DTYPE_F32 && dtype != DTYPE_F16)
            return false;
    return true;
}

static bool launch_cast(const cuda_step *step, error *err)
{
    enum dtype from = step->in->dtype, to = step->out->dtype;
    /* Whole images take these three. */
    if (from == DTYPE_U8 && to == DTYPE_F32)
        return map_each<4, float, uint8_t>(step, as_float{}, err);
    if (from == DTYPE_F16 && to == DTYPE_F32)
        return map_each<4, float, __half>(step, as_float{}, err);
    if (from == DTYPE_F32 && to == DTYPE_F16)
        return map_each<4, __half, float>(step, as_float{}, err);
    size_t count = shape_count(&step->out->shape);
    return launch_threads(step, err, cast_kernel, count, step->out->data, step->in->data, count, to,
                          from, range_of(to));
}

static __global__ void where_kernel(void *y, const uint8_t *condition, const void *a, const void *b,
                                    uint32_t count, int bytes, strided<3> walk)
{
    uint32_t i = thread_index();
    if (i >= count)
        return;
    pack<int32_t, 3> offsets = strided_offsets(walk, i);
    bool takes_a = condition[offsets.at[0]];
    set_unit(y, i, unit_at(takes_a ? a : b, takes_a ? offsets.at[1] : offsets.at[2], bytes), bytes);
}

static bool launch_where(const cuda_step *step, error *err)
{
    const tensor *in = step->in, *y = step->out;
    size_t count = shape_count(&y->shape);
    return launch_threads(step, err, where_kernel, count, y->data, in[0].data, in[1].data,
                          in[2].data, count, dtype_size(y->dtype),
                          strided_inputs<3>(step, y->shape.rank));
}

static __global__ void range_kernel(void *y, uint32_t count, enum dtype dtype, uint64_t start,
                                    uint64_t delta)
{
    uint32_t i = thread_index();
    if (i < count)
        store_integer(y, i, dtype, start + i * delta);
}

static bool supports_range(const cuda_node *node)
{
    return input_dtype(node, 0) == DTYPE_I32 || input_dtype(node, 0) == DTYPE_I64;
}

static bool launch_range(const cuda_step *step, error *err)
{
    size_t count = shape_count(&step->out->shape);
    return launch_threads(step, err, range_kernel, count, step->out->data, count, step->out->dtype,
                          list_element(&step->in[0], 0, 0), list_element(&step->in[2], 0, 0));
}

DEVICE_FN uint64_t unary_result(int64_t x, unary function, integer_range range)
{
    switch (function.kind) {
    case UNARY_CLAMP: {
        int64_t lowest = saturate(function.alpha, range), highest = saturate(function.beta, range);
        return MIN(MAX(x, lowest), highest);
    }
    case UNARY_ABS:
        return x < 0 ? -(uint64_t)x : x;
    case UNARY_NEG:
        return -(uint64_t)x;
    case UNARY_SIGN:
        return (x > 0) - (x < 0);
    case UNARY_NOT:
        return !x;
    default:
        return x;
    }
}

static __global__ void unary_integers_kernel(void *y, const void *x, uint32_t count,
                                             enum dtype dtype, unary function, integer_range range)
{
    uint32_t i = thread_index();
    if (i < count)
        store_integer(y, i, dtype, unary_result(load_integer(x, i, dtype), function, range));
}

static bool supports_unary_integers(const cuda_node *node)
{
    return fits_i64(input_dtype(node, 0));
}

static bool launch_unary_integers(const cuda_step *step, error *err)
{
    const tensor *y = step->out;
    size_t count = shape_count(&y->shape);
    return launch_threads(step, err, unary_integers_kernel, count, y->data, step->in->data, count,
                          y->dtype, *static_cast<const unary *>(step->attrs), range_of(y->dtype));
}

DEVICE_FN uint64_t division_result(binary_kind kind, int64_t a, int64_t b)
{
    if (b == 0)
        return 0;
    if (b == -1) /* the one divisor that can overflow */
        return kind == BINARY_DIV ? -(uint64_t)a : 0;
    int64_t quotient = a / b, rest = a - quotient * b;
    if (kind == BINARY_DIV)
        return quotient;
    return kind == BINARY_MOD && rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

DEVICE_FN uint64_t binary_result(binary_kind kind, int64_t a, int64_t b)
{
    switch (kind) {
    case BINARY_ADD:
        return (uint64_t)a + b;
    case BINARY_SUB:
        return (uint64_t)a - b;
    case BINARY_MUL:
        return (uint64_t)a * b;
    case BINARY_MIN:
        return MIN(a, b);
    case BINARY_MAX:
        return MAX(a, b);
    case BINARY_EQUAL:
        return a == b;
    case BINARY_LESS:
        return a < b;
    case BINARY_LESS_EQUAL:
        return a <= b;
    case BINARY_AND:
        return a & b;
    case BINARY_OR:
        return a | b;
    case BINARY_XOR:
        return a ^ b;
    default:
        return division_result(kind, a, b);
    }
}

static __global__ void binary_integers_kernel(void *y, const void *a, const void *b, uint32_t count,
                                              enum dtype to, enum dtype from, binary_kind kind,
                                              strided<2> walk)
{
    uint32_t i = thread_index();
    if (i >= count)
        return;
    pack<int32_t, 2> offsets = strided_offsets(walk, i);
    int64_t left = load_integer(a, offsets.at[0], from);
    int64_t right = load_integer(b, offsets.at[1], from);
    store_integer(y, i, to, binary_result(kind, left, right));
}

static bool supports_binary_integers(const cuda_node *node)
{
    binary_kind kind = static_cast<const binary_attrs *>(node->node->attrs)->kind;
    return fits_i64(input_dtype(node, 0)) && kind != BINARY_POW && kind != BINARY_PRELU &&
           kind <= BINARY_XOR;
}

static bool launch_binary_integers(const cuda_step *step, error *err)
{
    const tensor *in = step->in, *y = step->out;
    size_t count = shape_count(&y->shape);
    return launch_threads(step, err, binary_integers_kernel, count, y->data, in[0].data, in[1].data,
                          count, y->dtype, in->dtype,
                          static_cast<const binary_attrs *>(step->attrs)->kind,
                          strided_inputs<2>(step, y->shape.rank));
}

const cuda_op cuda_cast = plain_op("Cast", supports_cast, launch_cast);
const cuda_op cuda_where = plain_op("Where", supports_always, launch_where);
const cuda_op cuda_range = plain_op("Range", supports_range, launch_range);
const cuda_op cuda_unary_integers =
    plain_op("Unary", supports_unary_integers, launch_unary_integers);
const cuda_op cuda_binary_integers =
    plain_op("Binary", supports_binary_integers, launch_binary_integers);
