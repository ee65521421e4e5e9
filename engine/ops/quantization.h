/* engine/ops/quantization.h: attributes that the integer operators share. */
#pragma once
#include "engine/ops/operands.h"
#include "kernels/quantized.h"

const char *rounding_name(int rounding);

/* NOLINTBEGIN(bugprone-macro-parentheses): `field` is the start of a member's path */
#define QUANTIZATION_ATTRS(label, type, field)                          \
    ATTR_NAMED(label "_scale", ATTR_KIND_F32, type, field.scale, NULL), \
        ATTR_NAMED(label "_zero", ATTR_KIND_I64, type, field.zero_point, NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

#define QUANTIZED_OUTPUT_ATTRS(type)                                    \
    ATTR_NAMED("to", ATTR_KIND_ENUM, type, output.to, dtype_attr_name), \
        QUANTIZATION_ATTRS("y", type, output.y),                        \
        ATTR_NAMED("bounds", ATTR_KIND_I64, type, output.bounds, NULL), \
        ATTR_NAMED("rounding", ATTR_KIND_ENUM, type, output.rounding, rounding_name)

/* Checks that the first `count` inputs are u8 or i8, and gives the output its type. */
bool quantized_check(const struct inference *q, size_t count, enum dtype to, struct error *err);

/* An element of any type that Dequantize takes; 0 for an absent tensor. */
int64_t quantized_element(const struct tensor *tensor, size_t index);

/* The byte that a real bound of the output comes to. */
int64_t quantized_bound(const struct quantized_output *output, float bound);

/* The factors that every back end scales by. `count` is the number of terms in a sum. */
struct qbinary qbinary_of(const struct qbinary_attrs *attrs);
struct fixed_point qreduce_factor(const struct qreduce_attrs *attrs, size_t count);
struct fixed_point requantize_factor(const struct requantize_attrs *attrs);

/* What turns the sums of a QConv's channel into steps of its output, by each rounding rule. */
float qconv_float_factor(const struct qconv_attrs *attrs, float filter_scale);
struct fixed_point qconv_fixed_factor(const struct qconv_attrs *attrs, float filter_scale,
                                      enum dtype filter_type);

static inline struct byte_coding quantized_coding(enum dtype dtype, struct quantization parameters)
{
    return byte_coding(dtype == DTYPE_I8, (int32_t)parameters.zero_point);
}

static inline struct byte_range quantized_range(const struct quantized_output *output)
{
    return (struct byte_range){(int32_t)output->y.zero_point, (int32_t)output->bounds[0],
                               (int32_t)output->bounds[1]};
}
