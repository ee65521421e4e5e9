/* engine/import/tflite/quantized.h: between the integers that tensors store and the real numbers
 * that they stand for. Tensors that are not quantised pass through. */
#pragma once
#include "engine/import/tflite/operation.h"

enum fused_activation { FUSED_NONE, FUSED_RELU, FUSED_RELU_N1_TO_1, FUSED_RELU6, FUSED_TANH };

struct bounds {
    float lowest, highest;
};

/* For a fused activation as the file numbers them. Refuses one that is not a clamp. */
struct bounds activation_bounds(struct operation *op, unsigned activation);

/* Checks a quantised tensor's parameters, and makes the constants in its `affine`. */
bool affine_prepare(struct operation *op, struct tflite_tensor *tensor);
/* The same, where only one scale will do. */
bool affine_prepare_single(struct operation *op, struct tflite_tensor *tensor);
/* The same again, for the numbers themselves. After a failure they are harmless. */
struct quantization affine_single(struct operation *op, struct tflite_tensor *tensor);
/* Whether a prepared tensor has no zero point but 0. */
bool affine_is_symmetric(const struct affine *affine);
/* Whether equal integers stand for equal numbers in both, as far as they declare. */
bool affine_agree(const struct tflite_tensor *a, const struct tflite_tensor *b);

/* For an `affine` that has been prepared. */
struct value *emit_dequantize(struct graph *graph, struct value *stored,
                              const struct affine *affine);
struct value *emit_quantize(struct graph *graph, struct value *real, const struct affine *affine);

/* Whose quantisation an output of moved elements has: its own, or else that of input 0. */
static inline struct tflite_tensor *operation_output_like(const struct operation *op)
{
    return tensor_is_quantized(op->outputs[0]) ? op->outputs[0] : op->inputs[0];
}

/* The scalar that stands for 0 in such an output; NULL if that is not quantised. */
struct value *operation_output_zero_point(struct operation *op);

/* An input as real numbers, and its integers in the output's scale. */
struct value *operation_real_input(struct operation *op, size_t index);
struct value *operation_rescaled_input(struct operation *op, size_t index);

/* Applies a fused activation, as the file numbers them, and stores the only output. */
void operation_real_output(struct operation *op, struct value *real, unsigned activation);
/* The same for elements that are in the output's scale already, and come from input 0. */
void operation_stored_output(struct operation *op, struct value *stored, unsigned activation);
