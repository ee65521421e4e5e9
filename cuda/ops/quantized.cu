/* cuda/ops/quantized.cu: Quantize, Dequantize, Requantize, Lookup and QBinary.
 * The _rn intrinsics keep nvcc from fusing a product into a sum, which the CPU does not. */
#include "cuda/ops/bytes.cuh"
#include "cuda/ops/general.h"
#include "cuda/ops/map.cuh"

/* A scale and a zero point on the device, each single or one for every channel. */
struct channel_parameters {
    const float *scales;
    const uint8_t *zero_points; /* may be NULL */
    divider run, channels;
    bool scale_varies, zero_point_varies, is_signed;

    __device__ uint32_t channel(uint32_t index) const
    {
        peel(index, run);
        return peel(index, channels);
    }

    __device__ float scale(uint32_t index) const
    {
        return scale_varies ? scales[channel(index)] : *scales;
    }

    __device__ int32_t zero_point(uint32_t index) const
    {
        if (!zero_points)
            return 0;
        uint8_t byte = zero_point_varies ? zero_points[channel(index)] : *zero_points;
        return is_signed ? (int8_t)byte : byte;
    }
};

static channel_parameters parameters_of(const cuda_step *step, enum dtype bytes)
{
    const tensor *scale = &step->in[QUANT_SCALE], *zero_point = &step->in[QUANT_ZERO_POINT];
    const shape *y = &step->out->shape;
    channel_parameters p = {};
    p.scales = static_cast<const float *>(scale->data);
    p.zero_points = static_cast<const uint8_t *>(zero_point->data);
    p.scale_varies = shape_count(&scale->shape) > 1;
    p.zero_point_varies = shape_count(&zero_point->shape) > 1;
    p.is_signed = bytes == DTYPE_I8;
    if (p.scale_varies || p.zero_point_varies) {
        int axis = axis_from_start(static_cast<const quantize_attrs *>(step->attrs)->axis, y->rank);
        p.run = divider_of((size_t)dense_stride(y, axis));
        p.channels = divider_of((size_t)y->dims[axis]);
    }
    return p;
}

struct quantizer {
    channel_parameters p;
    bool halves_away;

    __device__ uint8_t operator()(float x, uint32_t index) const
    {
        float steps = __fdiv_rn(x, p.scale(index));
        int32_t lowest = p.is_signed ? INT8_MIN : 0;
        return nearest_byte(halves_away ? roundf(steps) : steps,
                            {p.zero_point(index), lowest, lowest + UINT8_MAX});
    }
};

static bool supports_quantize(const cuda_node *node)
{
    return supports_f32_only(node) && dtype_is_byte_integer(input_dtype(node, QUANT_ZERO_POINT));
}

static bool launch_quantize(const cuda_step *step, error *err)
{
    bool away = static_cast<const quantize_attrs *>(step->attrs)->rounding == ROUNDING_TFLITE;
    return map_each<4, uint8_t, float>(step, quantizer{parameters_of(step, step->out->dtype), away},
                                       err);
}

struct dequantizer {
    channel_parameters p;

    __device__ float operator()(uint8_t x, uint32_t index) const
    {
        return (float)((p.is_signed ? (int8_t)x : x) - p.zero_point(index)) * p.scale(index);
    }
};

static bool supports_dequantize(const cuda_node *node)
{
    return supports_f32_only(node) && dtype_is_byte_integer(input_dtype(node, QUANT_X));
}

static bool launch_dequantize(const cuda_step *step, error *err)
{
    return map_each<4, float, uint8_t>(step, dequantizer{parameters_of(step, step->in->dtype)},
                                       err);
}

struct requantizer {
    fixed_point factor;
    byte_range range;

    __device__ uint8_t operator()(float sum, uint32_t) const
    {
        return on_device::byte_from_steps(
            on_device::fixed_point_scale((int32_t)fminf(fmaxf(sum, -0x1p30F), 0x1p30F), factor),
            range);
    }
};

static bool launch_requantize(const cuda_step *step, error *err)
{
    auto attrs = static_cast<const requantize_attrs *>(step->attrs);
    requantizer function = {requantize_factor(attrs), quantized_range(&attrs->output)};
    return map_each<4, uint8_t, float>(step, function, err);
}

struct looker {
    const uint8_t *table;

    __device__ uint8_t operator()(uint8_t x, uint32_t) const
    {
        return __ldg(table + x);
    }
};

static bool launch_lookup(const cuda_step *step, error *err)
{
    looker function = {static_cast<const uint8_t *>(step->in[1].data)};
    return map_each<WIDEST<uint8_t>, uint8_t, uint8_t>(step, function, err);
}

struct byte_pair {
    qbinary how;
    struct byte_coding a_coding, b_coding;
};

struct float_combiner : byte_pair {
    __device__ uint8_t operator()(uint8_t a, uint8_t b) const
    {
        float left = __fmul_rn((float)steps_of(a, a_coding), how.a_scale);
        float right = __fmul_rn((float)steps_of(b, b_coding), how.b_scale);
        float real = how.kind == QBINARY_MUL
                         ? __fmul_rn(left, right)
                         : __fadd_rn(left, how.kind == QBINARY_SUB ? -right : right);
        return nearest_byte(__fdiv_rn(real, how.y_scale), how.range);
    }
};

struct fixed_combiner : byte_pair {
    __device__ uint8_t operator()(uint8_t a_byte, uint8_t b_byte) const
    {
        int32_t a = steps_of(a_byte, a_coding), b = steps_of(b_byte, b_coding), result = a * b;
        fixed_point factor = how.y_factor;
        if (how.kind == QBINARY_PRELU && a >= 0) {
            result = a;
            factor = how.a_factor;
        } else if (how.kind != QBINARY_PRELU && how.kind != QBINARY_MUL) {
            a = on_device::fixed_point_scale(a * (1 << how.headroom), how.a_factor);
            b = on_device::fixed_point_scale(b * (1 << how.headroom), how.b_factor);
            result = how.kind == QBINARY_ADD ? a + b : a - b;
            result *= how.kind == QBINARY_SQUARED_SUB ? result : 1;
        }
        return on_device::byte_from_steps(on_device::fixed_point_scale(result, factor), how.range);
    }
};

static bool launch_qbinary(const cuda_step *step, error *err)
{
    auto attrs = static_cast<const qbinary_attrs *>(step->attrs);
    byte_pair pair = {qbinary_of(attrs), quantized_coding(step->in[0].dtype, attrs->a),
                      quantized_coding(step->in[1].dtype, attrs->b)};
    return pair.how.in_fixed_point
               ? map_pairs<8, uint8_t, uint8_t>(step, fixed_combiner{pair}, err)
               : map_pairs<8, uint8_t, uint8_t>(step, float_combiner{pair}, err);
}

const cuda_op cuda_quantize = plain_op("Quantize", supports_quantize, launch_quantize);
const cuda_op cuda_dequantize = plain_op("Dequantize", supports_dequantize, launch_dequantize);
const cuda_op cuda_requantize = plain_op("Requantize", supports_f32_only, launch_requantize);
const cuda_op cuda_lookup = plain_op("Lookup", supports_always, launch_lookup);
const cuda_op cuda_qbinary = plain_op("QBinary", supports_always, launch_qbinary);
