"""Write a network as an ONNX file, spelt as PyTorch's exporter spells it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx_writer import Graph

from networks import VOCABULARY, Builder, Network, Value

ACTIVATION_SCALE = np.float32(0.047)


class OnnxBuilder(Builder):
    def __init__(self, is_quantized: bool) -> None:
        super().__init__()
        self.graph = Graph(opset=17)
        self.node = self.graph.node
        self.is_quantized = is_quantized

    def conv(
        self, x: Value, channels: tuple[int, int], kernel: int, stride: int = 1, groups: int = 1, gain: float = 1.3
    ) -> Value:
        weights, bias = self.layer_weights((channels[1], channels[0] // groups, kernel, kernel), gain)
        if self.is_quantized:
            scales = np.abs(weights).max(axis=(1, 2, 3)) / np.float32(127)
            steps = np.rint(weights / scales.reshape(-1, 1, 1, 1)).astype(np.int8)
            weights = self.node("DequantizeLinear", steps, scales, np.zeros(len(scales), np.int8), axis=0)
            scales = scales * ACTIVATION_SCALE
            bias = self.node("DequantizeLinear", np.rint(bias / scales).astype(np.int32), scales, axis=0)
        return self.node("Conv", x, weights, bias, strides=[stride] * 2, pads=[kernel // 2] * 4, group=groups)

    def dense(self, x: Value, inputs: int, outputs: int) -> Value:
        weights, bias = self.layer_weights((outputs, inputs), 1)
        return self.add(self.node("MatMul", x, weights.T), bias)

    def activate(self, x: Value, function: str) -> Value:
        if function == "relu6":
            return self.node("Clip", x, np.float32(0), np.float32(6))
        if function == "silu":
            return self.multiply(x, self.node("Sigmoid", x))
        if function == "gelu":
            gate = self.add(self.node("Erf", self.node("Div", x, np.float32(2**0.5))), np.float32(1))
            return self.multiply(self.multiply(x, gate), np.float32(0.5))
        return self.node(function.capitalize(), x)

    def add(self, a: Value, b: Value) -> Value:
        return self.node("Add", a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        return self.node("Mul", a, b)

    def max_pool(self, x: Value) -> Value:
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def mean(self, x: Value) -> Value:
        return self.node("GlobalAveragePool", x)

    def flatten(self, x: Value) -> Value:
        return self.node("Flatten", x)

    def embed(self, ids: Value, width: int, length: int) -> Value:
        words = self.node("Gather", self.weights((VOCABULARY, width), 1), ids)
        return self.add(words, self.weights((length, width), 1))

    def layer_norm(self, x: Value, width: int) -> Value:
        scale, bias = self.weights((width,), 1), self.weights((width,), 0.1)
        return self.node("LayerNormalization", x, scale, bias, epsilon=1e-5)

    def mask_to_bias(self, mask: Value) -> Value:
        mask = self.node("Cast", self.node("Unsqueeze", mask, np.array([1, 2])), to=1)
        return self.multiply(self.node("Sub", np.float32(1), mask), np.float32(-10000))

    def attend(self, queries_keys_values: Sequence[Value], bias: Value, heads: int, depth: int) -> Value:
        queries, keys, values = (
            self.node("Transpose", self.node("Reshape", x, np.array([0, 0, heads, depth])), perm=perm)
            for x, perm in zip(queries_keys_values, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
        )
        scores = self.node("Div", self.node("MatMul", queries, keys), np.float32(depth**0.5))
        y = self.node("MatMul", self.node("Softmax", self.add(scores, bias), axis=-1), values)
        return self.node("Reshape", self.node("Transpose", y, perm=[0, 2, 1, 3]), np.array([0, 0, heads * depth]))

    def quantized(self, x: Value) -> Value:
        if not self.is_quantized:
            return x
        parameters = ACTIVATION_SCALE, np.uint8(100)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *parameters), *parameters)


def write_onnx(network: Network, path: Path) -> None:
    builder = OnnxBuilder(network.is_quantized)
    inputs = [builder.graph.input(name, x.dtype, ["batch", *x.shape[1:]]) for name, x in network.inputs(1, 0).items()]
    builder.graph.output(builder.node("Identity", network.build(builder, *inputs), outputs="output"))
    builder.graph.save(path)
