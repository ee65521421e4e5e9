"""The networks, each written once over a Builder, so that inferd and PyTorch run the same weights.

Weights come from a seed. Batch normalisation counts as folded into the convolutions.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from served import Tensors

Value = Any  # whatever a builder uses for a tensor
Array = NDArray[Any]
VOCABULARY = 30522


class Builder(ABC):
    """Images are [N,C,H,W]. An activation is relu, relu6, silu, sigmoid or gelu."""

    def __init__(self) -> None:
        self.generator = np.random.default_rng(1)

    def draw(self, shape: Sequence[int], deviation: float) -> Array:
        return self.generator.standard_normal(shape, dtype=np.float32) * np.float32(deviation)

    def weights(self, shape: Sequence[int], deviation: float) -> Value:
        return self.draw(shape, deviation)

    def layer_weights(self, shape: Sequence[int], gain: float) -> tuple[Value, Value]:
        """A filter that multiplies its input's deviation by the gain, and a bias."""
        return self.weights(shape, gain / float(np.prod(shape[1:])) ** 0.5), self.weights(shape[:1], 0.1)

    @abstractmethod
    def conv(
        self, x: Value, channels: tuple[int, int], kernel: int, stride: int = 1, groups: int = 1, gain: float = 1.3
    ) -> Value: ...

    @abstractmethod
    def dense(self, x: Value, inputs: int, outputs: int) -> Value: ...

    @abstractmethod
    def activate(self, x: Value, function: str) -> Value: ...

    @abstractmethod
    def add(self, a: Value, b: Value) -> Value: ...

    @abstractmethod
    def multiply(self, a: Value, b: Value) -> Value: ...

    @abstractmethod
    def max_pool(self, x: Value) -> Value:
        """3 x 3, with a stride of 2."""

    @abstractmethod
    def mean(self, x: Value) -> Value:
        """Of each plane, as [N,C,1,1]."""

    @abstractmethod
    def flatten(self, x: Value) -> Value: ...

    @abstractmethod
    def embed(self, ids: Value, width: int, length: int) -> Value:
        """The sum of a word's and a position's vector."""

    @abstractmethod
    def layer_norm(self, x: Value, width: int) -> Value: ...

    @abstractmethod
    def mask_to_bias(self, mask: Value) -> Value: ...

    @abstractmethod
    def attend(self, queries_keys_values: Sequence[Value], bias: Value, heads: int, depth: int) -> Value: ...

    def quantized(self, x: Value) -> Value:
        """Marks where a quantised network rounds."""
        return x


def resnet_features(b: Builder, x: Value, blocks: Sequence[int], width: int) -> Value:
    def conv_relu(x: Value, channels: tuple[int, int], kernel: int, stride: int = 1) -> Value:
        return b.quantized(b.activate(b.conv(x, channels, kernel, stride), "relu"))

    x, channels = b.quantized(b.max_pool(conv_relu(b.quantized(x), (3, width), 7, 2))), width
    for stage, count in enumerate(blocks):
        inner = width << stage
        for block in range(count):
            stride = 2 if stage and not block else 1
            y = conv_relu(conv_relu(x, (channels, inner), 1), (inner, inner), 3, stride)
            y = b.quantized(b.conv(y, (inner, 4 * inner), 1, gain=0.4))
            if not block:
                x = b.quantized(b.conv(x, (channels, 4 * inner), 1, stride, gain=1))
            x, channels = b.quantized(b.activate(b.add(x, y), "relu")), 4 * inner
    return x


def classify(b: Builder, x: Value, channels: int) -> Value:
    return b.dense(b.flatten(b.mean(x)), channels, 1000)


def resnet(b: Builder, x: Value, blocks: Sequence[int], width: int) -> Value:
    return classify(b, resnet_features(b, x, blocks, width), width << (len(blocks) + 1))


Stages = Sequence[tuple[int, int, int, int, int]]  # expansion, channels, blocks, stride, kernel
MOBILENET_V2: Stages = (
    (1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 32, 3, 2, 3), (6, 64, 4, 2, 3),
    (6, 96, 3, 1, 3), (6, 160, 3, 2, 3), (6, 320, 1, 1, 3),
)  # fmt: skip
EFFICIENTNET_B0: Stages = (
    (1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3),
    (6, 112, 3, 1, 5), (6, 192, 4, 2, 5), (6, 320, 1, 1, 3),
)  # fmt: skip


def inverted_residuals(b: Builder, x: Value, stages: Stages, excites: bool) -> Value:
    """MobileNetV2, or with squeeze and excitation, EfficientNet."""
    function = "silu" if excites else "relu6"
    x, channels = b.activate(b.conv(x, (3, 32), 3, 2), function), 32
    for expansion, outputs, count, stride, kernel in stages:
        for block in range(count):
            inner = channels * expansion
            y = b.activate(b.conv(x, (channels, inner), 1), function) if expansion > 1 else x
            y = b.activate(b.conv(y, (inner, inner), kernel, 1 if block else stride, inner), function)
            if excites:
                gate = b.activate(b.conv(b.mean(y), (inner, channels // 4), 1), function)
                y = b.multiply(y, b.activate(b.conv(gate, (channels // 4, inner), 1), "sigmoid"))
            y = b.conv(y, (inner, outputs), 1, gain=(0.5 if block else 1) * (2.5 if excites else 1))
            x, channels = b.add(x, y) if block else y, outputs
    return classify(b, b.activate(b.conv(x, (channels, 4 * channels), 1), function), 4 * channels)


def bert(b: Builder, ids: Value, mask: Value, layers: int, heads: int, depth: int, length: int) -> Value:
    width = heads * depth
    x, bias = b.layer_norm(b.embed(ids, width, length), width), b.mask_to_bias(mask)
    for _ in range(layers):
        y = b.attend([b.dense(x, width, width) for _ in range(3)], bias, heads, depth)
        x = b.layer_norm(b.add(x, b.dense(y, width, width)), width)
        y = b.activate(b.dense(x, width, 4 * width), "gelu")
        x = b.layer_norm(b.add(x, b.dense(y, 4 * width, width)), width)
    return x


@dataclass(frozen=True)
class Network:
    name: str
    build: Callable[..., Value]  # takes a builder, and then the inputs
    size: int  # an image's side, or a text's length
    reads_text: bool = False
    is_quantized: bool = False

    def inputs(self, batch: int, seed: int) -> Tensors:
        generator = np.random.default_rng(seed)
        if not self.reads_text:
            return {"image": generator.standard_normal((batch, 3, self.size, self.size), dtype=np.float32)}
        lengths = generator.integers(self.size // 2, self.size + 1, (batch, 1))
        return {
            "input_ids": generator.integers(0, VOCABULARY, (batch, self.size)),
            "attention_mask": (np.arange(self.size) < lengths).astype(np.int64),
        }


FULL_SIZE = (
    Network("resnet50", lambda b, x: resnet(b, x, (3, 4, 6, 3), 64), 224),
    Network("mobilenet_v2", lambda b, x: inverted_residuals(b, x, MOBILENET_V2, False), 224),
    Network("efficientnet_b0", lambda b, x: inverted_residuals(b, x, EFFICIENTNET_B0, True), 224),
    Network("bert_minilm", lambda b, *x: bert(b, x[0], x[1], 6, 12, 32, 128), 128, reads_text=True),
    Network("resnet50_int8_features", lambda b, x: resnet_features(b, x, (3, 4, 6, 3), 64), 224, is_quantized=True),
)

# The same kinds of layer, few and small enough for the emulator.
SMALL = (
    Network("small_resnet", lambda b, x: resnet(b, x, (2, 1), 8), 16),
    Network("small_mobilenet", lambda b, x: inverted_residuals(b, x, MOBILENET_V2[:2], False), 8),
    Network("small_efficientnet", lambda b, x: inverted_residuals(b, x, EFFICIENTNET_B0[:2], True), 8),
    Network("small_bert", lambda b, *x: bert(b, x[0], x[1], 1, 2, 16, 12), 12, reads_text=True),
    Network("small_int8_features", lambda b, x: resnet_features(b, x, (2, 1), 8), 16, is_quantized=True),
)
