#include "engine/import/onnx/activations.h"

#include <math.h>
#include <string.h>
#include <strings.h>

static const struct onnx_activation activations[] = {
    {"Affine", {UNARY_AFFINE, 1, 0}, 2},
    {"Clip", {UNARY_CLAMP, -INFINITY, INFINITY}, 2},
    {"Elu", {UNARY_ELU, 1, 1}, 1},
    {"HardSigmoid", {UNARY_HARD_SIGMOID, 0.2F, 0.5F}, 2},
    {"HardSwish", {UNARY_HARD_SWISH, 1.0F / 6, 0.5F}, 0},
    {"LeakyRelu", {UNARY_LEAKY_RELU, 0.01F, 0}, 1},
    {"Relu", {UNARY_CLAMP, 0, INFINITY}, 0},
    {"ScaledTanh", {UNARY_SCALED_TANH, 1, 1}, 2},
    {"Selu", {UNARY_ELU, 1.6732632F, 1.050701F}, 2},
    {"Sigmoid", {UNARY_SIGMOID, 0, 0}, 0},
    {"Softplus", {UNARY_SOFTPLUS, 0, 0}, 0},
    {"Softsign", {UNARY_SOFTSIGN, 0, 0}, 0},
    {"Tanh", {UNARY_TANH, 0, 0}, 0},
    {"ThresholdedRelu", {UNARY_THRESHOLD, 1, 0}, 1},
};

const struct onnx_activation *onnx_find_activation(struct onnx_node *node, ProtobufCBinaryData name)
{
    const char *text = name.len ? (const char *)name.data : "";
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        if (strlen(activations[i].name) == name.len &&
            strncasecmp(activations[i].name, text, name.len) == 0)
            return &activations[i];
    onnx_refuse(node, "activation %.*s", (int)MIN(name.len, QUOTED_BYTES), text);
    return activations;
}
