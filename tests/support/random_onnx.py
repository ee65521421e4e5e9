"""Seeded random ONNX graphs, rich in the patterns that passes rewrite.

Every operator here is continuous, so that rounding cannot grow into a large difference. The quantised
stretches use powers of two for scales, which makes float and integer arithmetic agree exactly.
"""

import math
from dataclasses import dataclass

import numpy as np
from support.onnx_writer import Graph


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple


def ints(*numbers):
    return np.array(numbers, np.int64)


class Builder:
    def __init__(self, seed):
        self.rng, self.graph, self.values = np.random.default_rng(seed), Graph(18), []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, lowest, highest):
        return int(self.rng.integers(lowest, highest + 1))

    def floats(self, *shape, fan_in=1):
        return np.asarray(self.rng.standard_normal(shape) / math.sqrt(fan_in), np.float32)

    def node(self, op_type, *inputs, shape=None, **attributes):
        names = [x.name if isinstance(x, Value) else x for x in inputs]
        return Value(self.graph.node(op_type, *names, **attributes), tuple(inputs[0].shape if shape is None else shape))

    def axis(self, x):
        """The batch axis only now and then, so that most graphs can merge requests."""
        return 0 if len(x.shape) == 1 or self.between(0, 15) == 0 else self.between(1, len(x.shape) - 1)

    def window(self, x):
        """Attributes that fit the image, and the output's spatial sizes."""
        count, plain = len(x.shape) - 2, self.pick(False, False, True)
        kernel = [3 if plain else self.between(1, min(size, 3)) for size in x.shape[2:]]
        strides = [1 if plain else self.pick(1, 1, 2) for _ in kernel]
        pads = [1 if plain else self.between(0, size - 1) for size in kernel * 2]
        sizes = [(x.shape[2 + i] + pads[i] + pads[count + i] - kernel[i]) // strides[i] + 1 for i in range(count)]
        return {"kernel_shape": kernel, "strides": strides, "pads": pads}, sizes

    def conv_operands(self, x):
        attributes, sizes = self.window(x)
        groups = self.pick(1, 1, x.shape[1], 2 if x.shape[1] % 2 == 0 else 1)
        filters = self.pick(x.shape[1], groups * self.between(1, 40 // groups + 1))
        shape = (filters, x.shape[1] // groups, *attributes["kernel_shape"])
        return shape, {**attributes, "group": groups, "shape": (x.shape[0], filters, *sizes)}

    def conv(self, x):
        shape, attributes = self.conv_operands(x)
        weights = self.floats(*shape, fan_in=math.prod(shape[1:]))
        return self.node("Conv", x, weights, self.pick(None, self.floats(shape[0])), **attributes)

    def mobile_block(self, x):
        """Widens, slides, perhaps squeezes and excites, and narrows: what a Chain is made for."""
        batch, channels, *sizes = x.shape
        wide, ones = self.between(44, 60), [1] * len(sizes)
        weights = self.floats(wide, channels, *ones, fan_in=channels)
        y = self.activation(self.node("Conv", x, weights, shape=(batch, wide, *sizes)))
        attributes, sizes = self.window(y)
        weights = self.floats(wide, 1, *attributes["kernel_shape"], fan_in=9)
        y = self.node("Conv", y, weights, self.floats(wide), group=wide, shape=(batch, wide, *sizes), **attributes)
        if self.pick(0, 1):
            y = self.node("Mul", y, self.node("Sigmoid", self.node("GlobalAveragePool", y)))
        y = self.node("Conv", y, self.floats(channels, wide, *ones, fan_in=wide), shape=(batch, channels, *sizes))
        return self.node("Add", x, y) if y.shape == x.shape else y

    def conv_transpose(self, x):
        count, filters = len(x.shape) - 2, self.between(1, 20)
        kernel, stride = self.between(1, 3), self.between(1, 2)
        weights = self.floats(x.shape[1], filters, *[kernel] * count, fan_in=x.shape[1] * kernel**count)
        shape = (x.shape[0], filters, *[(size - 1) * stride + kernel for size in x.shape[2:]])
        return self.node("ConvTranspose", x, weights, self.floats(filters), strides=[stride] * count, shape=shape)

    def pool(self, x):
        attributes, sizes = self.window(x)
        return self.node(self.pick("MaxPool", "AveragePool"), x, shape=(*x.shape[:2], *sizes), **attributes)

    def resize(self, x):
        scales = np.array([1, 1, *[2] * (len(x.shape) - 2)], np.float32)
        shape = (*x.shape[:2], *[2 * size for size in x.shape[2:]])
        return self.node("Resize", x, None, scales, mode=self.pick("nearest", "linear"), shape=shape)

    def batch_norm(self, x):
        scale, shift, mean, variance = self.floats(4, x.shape[1])
        return self.node("BatchNormalization", x, scale, shift, mean, np.abs(variance) + 0.5)

    def shuffle(self, x):
        if x.shape[1] % 2:
            return x
        split = (x.shape[0], 2, x.shape[1] // 2, *x.shape[2:])
        parts = self.node("Reshape", x, ints(0, *split[1:]), shape=split)
        swapped = self.node("Transpose", parts, perm=[0, 2, 1, *range(3, len(split))])
        return self.node("Reshape", swapped, ints(0, *x.shape[1:]), shape=x.shape)

    def activation(self, x):
        kind = self.pick("Relu", "Relu", "Tanh", "HardSwish", "LeakyRelu", "Clip", "SiLU", "GELU", "Identity")
        if kind == "Clip":
            return self.node(kind, x, np.float32(self.pick(0, -1)), np.float32(self.pick(0.5, 6)))
        if kind == "SiLU":
            return self.node("Mul", x, self.node(self.pick("Sigmoid", "HardSigmoid"), x))
        if kind == "GELU":
            gate = self.node("Add", self.node("Erf", self.node("Div", x, np.float32(math.sqrt(2)))), np.float32(1))
            return self.node("Mul", self.node("Mul", x, gate), np.float32(0.5))
        return self.node(kind, x)

    def with_constant(self, x):
        shape = [size if axis and self.between(0, 2) == 0 else 1 for axis, size in enumerate(x.shape)]
        constant = self.floats(*shape[self.between(0, len(shape)) :])
        kind = self.pick("Add", "Mul", "Sub", "Div", "Max", "Min", "PRelu")
        if kind == "Div":
            return self.node(kind, x, np.asarray(np.abs(constant) + np.float32(0.5)))
        return self.node(kind, *([x, constant] if kind == "PRelu" or self.pick(0, 1) else [constant, x]), shape=x.shape)

    def with_other(self, x):
        def fits(y):
            return len(y.shape) == len(x.shape) and all(b in (a, 1) for a, b in zip(x.shape, y.shape, strict=True))

        other = self.pick(*filter(fits, self.values))
        return self.node(self.pick("Add", "Add", "Sub", "Max"), *self.pick((x, other), (other, x)), shape=x.shape)

    def concat(self, x):
        axis = self.axis(x)

        def fits(y):
            return len(y.shape) == len(x.shape) and all(i == axis or a == x.shape[i] for i, a in enumerate(y.shape))

        parts = [x, *(self.pick(*filter(fits, self.values)) for _ in range(self.between(1, 2)))]
        shape = resized(x.shape, axis, sum(part.shape[axis] for part in parts))
        return self.node("Concat", *parts, axis=axis - self.pick(0, len(shape)), shape=shape)

    def pad(self, x):
        pads = [self.between(0, 1) if axis >= self.pick(1, 2, 2) else 0 for axis in [*range(len(x.shape))] * 2]
        shape = [size + pads[axis] + pads[len(x.shape) + axis] for axis, size in enumerate(x.shape)]
        fill, mode = self.pick(None, None, np.float32(1)), self.pick("constant", "constant", "edge")
        return self.node("Pad", x, ints(*pads), fill, mode=mode, shape=shape)

    def slice(self, x):
        axis, step = self.axis(x), self.pick(1, 1, 2)
        start = self.between(0, x.shape[axis] // 2)
        shape = resized(x.shape, axis, len(range(start, x.shape[axis], step)))
        return self.node("Slice", x, ints(start), ints(2**62), ints(axis), ints(step), shape=shape)

    def gather(self, x):
        axis = self.axis(x)
        indices = self.rng.integers(-x.shape[axis], x.shape[axis], self.between(1, 4))
        return self.node("Gather", x, indices, axis=axis, shape=resized(x.shape, axis, len(indices)))

    def reduce(self, x):
        axes, keeps = {self.axis(x), self.axis(x)}, self.pick(1, 1, 0) or len(x.shape) <= 2
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes]
        return self.node(self.pick("ReduceMean", "ReduceMax"), x, ints(*axes), keepdims=int(keeps), shape=shape)

    def normalize(self, x):
        if self.pick(0, 1):
            return self.node(self.pick("Softmax", "LogSoftmax"), x, axis=self.axis(x))
        centred = self.node("Sub", x, self.node("ReduceMean", x, ints(-1)))
        variance = self.node("ReduceMean", self.node("Pow", centred, np.float32(2)), ints(-1))
        return self.node("Div", centred, self.node("Sqrt", self.node("Add", variance, np.float32(0.1))))

    def transpose(self, x):
        kept = self.pick(1, 1, 1, 0)
        perm = [*range(kept), *(kept + self.rng.permutation(len(x.shape) - kept)).tolist()]
        return self.node("Transpose", x, perm=perm, shape=[x.shape[axis] for axis in perm])

    def reshape(self, x):
        if len(x.shape) < 4 and self.pick(0, 1):
            axis = self.between(1, len(x.shape))
            return self.node("Unsqueeze", x, ints(axis), shape=(*x.shape[:axis], 1, *x.shape[axis:]))
        kept = self.between(1, max(len(x.shape) - 1, 1))
        leading = self.node("Slice", self.node("Shape", x), ints(0), ints(kept))
        shape = (*x.shape[:kept], math.prod(x.shape[kept:]))
        return self.node("Reshape", x, self.node("Concat", leading, ints(-1), axis=0), shape=shape)

    def dense(self, x):
        if len(x.shape) < 2:
            return x
        depth, width = x.shape[-1], self.pick(x.shape[-1], self.between(1, 70))
        y = self.node("MatMul", x, self.floats(depth, width, fan_in=depth), shape=(*x.shape[:-1], width))
        return self.pick(y, self.node("Add", y, self.floats(width)))

    def requantized(self, x, scale, zero):
        stored = self.node("QuantizeLinear", x, np.float32(scale), zero)
        return self.node("DequantizeLinear", stored, np.float32(scale), zero)

    def quantized_stretch(self, x):
        dtype, scale = self.pick(np.uint8, np.int8), 2.0**-5
        zero = dtype(self.between(60, 127))
        self.values = [x := self.requantized(x, scale, zero)]
        for _ in range(self.between(1, 6)):
            if self.pick(0, 1):
                shape, attributes = self.conv_operands(x)
                scales = (2.0 ** -self.rng.integers(6, 9, shape[0])).astype(np.float32)
                weights = self.rng.integers(-60, 60, shape).astype(np.int8)
                bias = self.rng.integers(-999, 999, shape[0]).astype(np.int32)
                weights = self.graph.node("DequantizeLinear", weights, scales, np.zeros(shape[0], np.int8), axis=0)
                bias = self.graph.node("DequantizeLinear", bias, scales * np.float32(scale), axis=0)
                x = self.node("Conv", x, weights, bias, **attributes)
            else:
                x = self.pick(self.with_other, self.concat, self.pad, self.slice, self.shuffle)(x)
            x = self.requantized(self.pick(x, self.node("Relu", x)), scale, zero)
            self.values.append(x)

    def grow(self):
        x = self.values[-1] if self.between(0, 3) else self.pick(*self.values)
        steps = [self.activation, self.activation, self.with_constant, self.with_other, self.with_other, self.concat]
        steps += [self.pad, self.slice, self.gather, self.reduce, self.normalize, self.transpose, self.reshape]
        steps += [self.dense]
        if len(x.shape) in (3, 4):
            steps += [self.conv] * 6 + [self.pool, self.batch_norm, self.shuffle, self.resize, self.conv_transpose]
            steps += [self.mobile_block] * 2
        y = self.pick(*steps)(x)
        if math.prod(y.shape) <= 40_000 and max(y.shape) <= 600:
            self.values.append(y)


def resized(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def random_onnx(seed):
    """Return a model's bytes, and a shape that its one input, "x", takes."""
    builder = Builder(seed)
    shape = (builder.between(1, 3), builder.pick(1, 3, 8, 16, 34), builder.between(3, 14), builder.between(3, 14))
    declared = builder.pick(shape, ("n", *shape[1:]), ("n", shape[1], "h", "w"))
    builder.values.append(Value(builder.graph.input("x", np.float32, declared), shape))
    if builder.between(0, 3) == 0:
        builder.quantized_stretch(builder.values[0])
    for _ in range(builder.between(1, 16)):
        builder.grow()
    for index, value in enumerate([builder.values[-1], builder.pick(*builder.values)][: builder.between(1, 2)]):
        builder.graph.output(builder.graph.node("Identity", value.name, outputs=f"y{index}"), np.float32)
    return builder.graph.to_bytes(), shape
