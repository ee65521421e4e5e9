"""Run a network in PyTorch as a careful user would: channels last, tuned cuDNN, and a CUDA graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from networks import VOCABULARY, Array, Builder, Network, Value
from served import Tensors

functional = torch.nn.functional


class TorchBuilder(Builder):
    """Computes as it goes. The first pass draws the weights, and later ones meet them in turn."""

    def __init__(self, device: str, dtype: Any) -> None:
        super().__init__()
        self.device, self.dtype = device, dtype
        self.drawn: list[Value] = []
        self.n_used = 0

    def place(self, x: Value) -> Value:
        layout = torch.channels_last if x.dim() == 4 else torch.contiguous_format
        return x.to(self.device, self.dtype if x.is_floating_point() else x.dtype, memory_format=layout)

    def run(self, network: Network, inputs: Sequence[Value]) -> Value:
        self.n_used = 0
        return network.build(self, *map(self.place, inputs)).float()

    def weights(self, shape: Sequence[int], deviation: float) -> Value:
        if self.n_used == len(self.drawn):
            self.drawn.append(self.place(torch.from_numpy(self.draw(shape, deviation))))
        self.n_used += 1
        return self.drawn[self.n_used - 1]

    def conv(
        self, x: Value, channels: tuple[int, int], kernel: int, stride: int = 1, groups: int = 1, gain: float = 1.3
    ) -> Value:
        weights, bias = self.layer_weights((channels[1], channels[0] // groups, kernel, kernel), gain)
        return functional.conv2d(x, weights, bias, stride, kernel // 2, 1, groups)

    def dense(self, x: Value, inputs: int, outputs: int) -> Value:
        return functional.linear(x, *self.layer_weights((outputs, inputs), 1))

    def activate(self, x: Value, function: str) -> Value:
        return getattr(functional, function)(x)

    def add(self, a: Value, b: Value) -> Value:
        return a + b

    def multiply(self, a: Value, b: Value) -> Value:
        return a * b

    def max_pool(self, x: Value) -> Value:
        return functional.max_pool2d(x, 3, 2, 1)

    def mean(self, x: Value) -> Value:
        return functional.adaptive_avg_pool2d(x, 1)

    def flatten(self, x: Value) -> Value:
        return x.flatten(1)

    def embed(self, ids: Value, width: int, length: int) -> Value:
        return functional.embedding(ids, self.weights((VOCABULARY, width), 1)) + self.weights((length, width), 1)

    def layer_norm(self, x: Value, width: int) -> Value:
        return functional.layer_norm(x, (width,), self.weights((width,), 1), self.weights((width,), 0.1), 1e-5)

    def mask_to_bias(self, mask: Value) -> Value:
        return (1 - mask[:, None, None].to(self.dtype)) * -10000

    def attend(self, queries_keys_values: Sequence[Value], bias: Value, heads: int, depth: int) -> Value:
        split = (x.unflatten(2, (heads, depth)).transpose(1, 2) for x in queries_keys_values)
        return functional.scaled_dot_product_attention(*split, bias).transpose(1, 2).flatten(2)


def captured(forward: Callable[[], Value]) -> Callable[[], Value]:
    """The same work as a CUDA graph, after cuDNN has chosen its algorithms."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            forward()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = forward()

    def replay() -> Value:
        graph.replay()
        return output

    return replay


class TorchModel:
    """For one batch. Without a GPU it runs in f32 on the CPU, which shows only that the network is right."""

    def __init__(self, network: Network, precision: str, inputs: Tensors, on_gpu: bool) -> None:
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        device = "cuda" if on_gpu else "cpu"
        self.builder = TorchBuilder(device, torch.float16 if on_gpu and precision == "fp16" else torch.float32)
        self.wait = torch.cuda.synchronize if on_gpu else lambda: None
        self.host_inputs = [
            torch.from_numpy(x).pin_memory() if on_gpu else torch.from_numpy(x) for x in inputs.values()
        ]
        self.inputs = [x.to(device) for x in self.host_inputs]

        def forward() -> Value:
            return self.builder.run(network, self.inputs)

        self.forward = captured(forward) if on_gpu else forward
        self.host_output = torch.empty(self.forward().shape, pin_memory=on_gpu)

    def run_resident(self) -> None:
        """With the input and the output left on the device."""
        self.forward()
        self.wait()

    def run_with_copies(self) -> Array:
        """From pinned memory to pinned memory."""
        for there, here in zip(self.inputs, self.host_inputs, strict=True):
            there.copy_(here, non_blocking=True)
        self.host_output.copy_(self.forward(), non_blocking=True)
        self.wait()
        result: Array = self.host_output.numpy()
        return result


def sees_gpu() -> bool:
    return bool(torch.cuda.is_available())
