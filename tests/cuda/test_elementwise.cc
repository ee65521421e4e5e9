/* The elementwise operators, on floats, integers and quantised bytes. */
#include "tests/cuda/general_case.h"

static const Expectation close_enough = {2e-6}, declined = {0, 1, Outcome::DECLINED};

static Dims any_dims()
{
    return random_dims(test_random_int(0, 4));
}

static enum dtype any_integer()
{
    return one_of({DTYPE_U8, DTYPE_I8, DTYPE_U16, DTYPE_I16, DTYPE_U32, DTYPE_I32, DTYPE_I64});
}

KERNEL_TEST_ROUNDS(unary_floats_match_the_cpu, 3 * UNARY_NOT)
{
    unary function = {unary_kind(round % UNARY_NOT), 0.25F, 1.5F};
    Operand x = with_specials(random_operand(DTYPE_F32, random_dims(1), one_of({2, 9, 200})), 20);
    compare_with_cpu(&op_unary, &function, {x}, close_enough);
}

KERNEL_TEST_ROUNDS(binary_floats_broadcast, 120)
{
    binary_attrs attrs = {binary_kind(round % (BINARY_LESS_EQUAL + 1))};
    Dims dims = any_dims();
    Operand a = with_specials(random_operand(DTYPE_F32, random_part(dims), 3), 8);
    Operand b = with_specials(random_operand(DTYPE_F32, random_part(dims), 3), 8);
    Expectation expectation;
    if (attrs.kind == BINARY_POW) {
        for (size_t i = 0; i < b.count(); i += 2)
            b.as<float>()[i] = (float)test_random_int(1, 4);
        expectation = close_enough;
    }
    bool is_modulus = attrs.kind == BINARY_MOD || attrs.kind == BINARY_REMAINDER;
    compare_with_cpu(&op_binary, &attrs, {a, b}, is_modulus ? declined : expectation);
}

/* Half of them are near 0, where division and comparison have their edges. */
static Operand edgy_integers(enum dtype dtype, const Dims &dims)
{
    Operand x = random_operand(dtype, dims);
    for (size_t size = dtype_size(dtype), i = 0; dtype != DTYPE_BOOL && i < x.count(); i++) {
        int64_t small = one_in(8) ? INT64_MIN >> (64 - 8 * size) : test_random_int(-3, 3);
        if (one_in(2))
            memcpy(&x.bytes[i * size], &small, size);
    }
    return x;
}

KERNEL_TEST_ROUNDS(binary_integers_are_exact, 80)
{
    binary_attrs attrs = {binary_kind(round % (BINARY_XOR + 1))};
    enum dtype dtype = attrs.kind >= BINARY_AND && one_in(2) ? DTYPE_BOOL : any_integer();
    Dims dims = any_dims();
    bool is_rare = attrs.kind == BINARY_POW || attrs.kind == BINARY_PRELU;
    compare_with_cpu(
        &op_binary, &attrs,
        {edgy_integers(dtype, random_part(dims)), edgy_integers(dtype, random_part(dims))},
        is_rare ? declined : Expectation{});
}

KERNEL_TEST_ROUNDS(unary_integers_are_exact, 30)
{
    unary function = {one_of({UNARY_CLAMP, UNARY_ABS, UNARY_NEG, UNARY_SIGN, UNARY_NOT}),
                      one_of({-INFINITY, -2.0F}), one_of({INFINITY, 100.0F})};
    enum dtype dtype = function.kind == UNARY_NOT ? DTYPE_BOOL : any_integer();
    compare_with_cpu(&op_unary, &function, {edgy_integers(dtype, any_dims())});
}

KERNEL_TEST_ROUNDS(cast_converts_between_every_two_types, 100)
{
    static const enum dtype dtypes[10] = {DTYPE_BOOL, DTYPE_U8,  DTYPE_I8,  DTYPE_U16, DTYPE_I16,
                                          DTYPE_U32,  DTYPE_I32, DTYPE_I64, DTYPE_F16, DTYPE_F32};
    cast_attrs attrs = {dtypes[round / 10], false};
    Operand x = random_operand(dtypes[round % 10], {test_random_int(1, 300)});
    for (size_t i = 0; x.dtype == DTYPE_F32 && i < x.count(); i++)
        x.as<float>()[i] *= one_of({3.0F, 300.0F, 7e4F, 5e9F, 2e19F});
    compare_with_cpu(&op_cast, &attrs, {with_specials(x, 10)});
}

KERNEL_TEST(doubles_stay_on_the_cpu)
{
    cast_attrs attrs = {DTYPE_F64, false};
    unary function = {UNARY_NEG, 0, 0};
    compare_with_cpu(&op_cast, &attrs, {random_operand(DTYPE_F32, {4})}, declined);
    compare_with_cpu(&op_unary, &function, {random_operand(DTYPE_F64, {4})}, declined);
}

KERNEL_TEST_ROUNDS(where_broadcasts_all_three, 24)
{
    Dims dims = any_dims();
    enum dtype dtype = random_dtype();
    compare_with_cpu(&op_where, nullptr,
                     {random_operand(DTYPE_BOOL, random_part(dims)),
                      random_operand(dtype, random_part(dims)),
                      random_operand(dtype, random_part(dims))});
}

KERNEL_TEST_ROUNDS(range_counts_both_ways, 6)
{
    int64_t delta = round % 2 ? -3 : 2, start = test_random_int(-9, 9);
    compare_with_cpu(&op_range, nullptr,
                     {list_of({start}), list_of({start + 100 * round * delta}), list_of({delta})});
}

static enum dtype any_byte()
{
    return one_of({DTYPE_U8, DTYPE_I8});
}

/* A power of two makes ties, which tell the roundings apart. */
static float any_scale()
{
    return one_in(2) ? ldexpf(1, test_random_int(-5, -1)) : 0.11F + 0.1F * test_random_float();
}

KERNEL_TEST_ROUNDS(quantize_and_dequantize_are_exact, 40)
{
    Dims dims = random_dims(3);
    quantize_attrs attrs = {test_random_int(-3, 2), one_of({ROUNDING_ONNX, ROUNDING_TFLITE})};
    auto parameter_dims = [&] { return one_in(2) ? Dims{} : Dims{dims[(attrs.axis + 3) % 3]}; };
    Operand scales = random_operand(DTYPE_F32, parameter_dims());
    for (size_t i = 0; i < scales.count(); i++)
        scales.as<float>()[i] = any_scale();
    Operand zeros = random_operand(any_byte(), parameter_dims());
    Operand x = random_operand(DTYPE_F32, dims, 20);
    for (size_t i = 0; i < x.count(); i += 2)
        x.as<float>()[i] = (float)test_random_int(-500, 500) / 64;
    compare_with_cpu(&op_quantize, &attrs, {with_specials(x, 20), scales, zeros});
    compare_with_cpu(&op_dequantize, &attrs,
                     {random_operand(zeros.dtype, dims), scales, one_in(4) ? Operand{} : zeros});
}

static quantization any_quantization(enum dtype dtype)
{
    return {any_scale(), test_random_int(0, UINT8_MAX) + (dtype == DTYPE_I8 ? INT8_MIN : 0)};
}

static quantized_output any_output(rounding rule)
{
    enum dtype dtype = any_byte();
    int64_t lowest = dtype == DTYPE_I8 ? INT8_MIN : 0;
    return {dtype,
            any_quantization(dtype),
            {lowest + one_of({0, 20}), lowest + one_of({200, 255})},
            rule};
}

KERNEL_TEST_ROUNDS(qbinary_is_exact, 80)
{
    qbinary_kind kind = qbinary_kind(round % 8 % 5);
    Dims dims = any_dims();
    Operand a = random_operand(any_byte(), random_part(dims));
    Operand b = random_operand(any_byte(), random_part(dims));
    qbinary_attrs attrs = {kind, any_quantization(a.dtype), any_quantization(b.dtype),
                           any_output(round % 8 < 5 ? ROUNDING_TFLITE : ROUNDING_ONNX)};
    compare_with_cpu(&op_qbinary, &attrs, {a, b});
}

KERNEL_TEST_ROUNDS(requantize_is_exact, 12)
{
    requantize_attrs attrs = {any_scale(), one_of({0.125F, 0.013F, 50.0F}),
                              any_output(ROUNDING_TFLITE)};
    Operand sums = random_operand(DTYPE_F32, random_dims(1));
    for (size_t i = 0; i < sums.count(); i++)
        sums.as<float>()[i] = rintf(sums.as<float>()[i] * one_of({10.0F, 2e3F, 4e9F}));
    compare_with_cpu(&op_requantize, &attrs, {sums});
}

KERNEL_TEST_ROUNDS(lookup_reads_its_table, 12)
{
    compare_with_cpu(&op_lookup, nullptr,
                     {random_operand(any_byte(), any_dims()), random_operand(any_byte(), {256})});
}

KERNEL_TEST_ROUNDS(qreduce_is_exact, 30)
{
    Operand x = random_operand(any_byte(), random_dims(4));
    int begin = test_random_int(0, 3);
    qreduce_attrs attrs = {begin, test_random_int(begin + 1, 4), !one_in(4),
                           any_quantization(x.dtype), any_output(ROUNDING_TFLITE)};
    compare_with_cpu(&op_qreduce, &attrs, {x});
}
