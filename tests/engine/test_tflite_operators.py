"""TFLite's arithmetic and element-moving operators, against numpy."""

import math

import numpy as np
from support.daemon import Refused
from support.tflite_case import TfliteCase, one_operator, quantize
from support.tflite_writer import RELU, RELU6, TANH, TYPES, Model, Tensor, ints


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


ACTIVATIONS = {
    "ABS": np.abs,
    "ELU": lambda x: np.where(x < 0, np.expm1(x), x),
    "GELU": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_0_TO_1": lambda x: np.clip(x, 0, 1),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
}
FUNCTIONS = {
    "CEIL": np.ceil, "COS": np.cos, "EXP": np.exp, "FLOOR": np.floor, "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "NEG": np.negative, "ROUND": np.rint, "SIGN": np.sign, "SIN": np.sin, "SQUARE": np.square, "TANH": np.tanh,
}  # fmt: skip
ARITHMETIC = {
    "ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "SQUARED_DIFFERENCE": lambda a, b: (a - b) ** 2,
}  # fmt: skip
OTHER_PAIRINGS = {
    "MAXIMUM": np.maximum, "MINIMUM": np.minimum, "FLOOR_DIV": np.floor_divide, "FLOOR_MOD": np.mod,
    "EQUAL": np.equal, "NOT_EQUAL": np.not_equal, "LESS": np.less, "LESS_EQUAL": np.less_equal,
    "GREATER": np.greater, "GREATER_EQUAL": np.greater_equal,
}  # fmt: skip
REDUCTIONS = {"MEAN": np.mean, "SUM": np.sum, "REDUCE_MAX": np.max, "REDUCE_MIN": np.min, "REDUCE_PROD": np.prod}


class Arithmetic(TfliteCase):
    def test_functions_of_one_number(self):
        x = np.arange(-7, 7, 0.25, np.float32).reshape(2, -1)
        for kind, function in {**ACTIVATIONS, **FUNCTIONS}.items():
            self.check_operator(kind, [x], function(x))
        for kind, function in ("LOG", np.log), ("SQRT", np.sqrt), ("RSQRT", lambda x: x**-0.5):
            self.check_operator(kind, [x + 8], function(x + 8))
        self.check_operator("LEAKY_RELU", [x], np.maximum(x, 0.3 * x), alpha=0.3)
        gelu = x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
        self.check_operator("GELU", [x], gelu, approximate=True)

    def test_quantized_functions_of_one_number(self):
        x = Tensor(np.arange(-128, 128).astype(np.int8)[None], 0.05, -7)
        for kind, function in ACTIVATIONS.items():
            self.check_operator(kind, [x], quantize(function(x.real()), np.int8, 0.03, -90), steps=1)
        for kind, scale, zero_point in ("LOGISTIC", 1 / 256, -128), ("TANH", 1 / 128, 0):
            self.check_operator(kind, [x], quantize(FUNCTIONS[kind](x.real()), np.int8, scale, zero_point), steps=1)

    def test_functions_of_two_numbers_broadcast(self):
        for dtype in np.float32, np.int32:
            a, b = np.arange(-6, 6, dtype=dtype).reshape(2, 1, 6), np.array([[-4], [3], [5]], dtype)
            for kind, function in {**ARITHMETIC, **OTHER_PAIRINGS}.items():
                self.check_operator(kind, [a, b], function(a, b), fed=(0, 1))
            self.check_operator("SUB", [a, b], np.clip(a - b, 0, 6), activation=RELU6)
            self.check_operator("DIV", [a, b], np.maximum(a / b, 0).astype(dtype), activation=RELU)
        a, b = self.floats(2, 3, 4), self.floats(4)
        self.check_operator("POW", [np.abs(a), b], np.abs(a) ** b)
        self.check_operator("PRELU", [a, b], np.where(a < 0, a * b, a))
        self.check_operator("ADD_N", [a, a * 2, a * 4], a * 7)
        self.check_refusal("activation", "ADD", [a, b], a, activation=TANH)

    def test_floored_division_at_the_ends_of_the_integers(self):
        for dtype in np.int8, np.int16, np.int32:
            lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
            a, b = np.array([[lowest], [lowest + 1], [0], [highest]], dtype), np.array([3, -3, lowest, highest], dtype)
            self.check_operator("FLOOR_DIV", [a, b], (a.astype(np.int64) // b).astype(dtype))

    def test_logic(self):
        a, b = np.array([[False], [True]]), np.array([False, True])
        self.check_operator("LOGICAL_AND", [a, b], a & b)
        self.check_operator("LOGICAL_OR", [a, b], a | b)
        self.check_operator("LOGICAL_NOT", [a], ~a)
        x, y = self.floats(2, 3), self.floats(3)
        self.check_operator("SELECT_V2", [a, x, y], np.where(a, x, y), fed=(0, 1))

    def test_quantized_functions_of_two_numbers(self):
        a = quantize(self.floats(2, 5, 8), np.int8, 0.05, 10)
        for shape in (2, 5, 8), (8,):
            b = quantize(self.floats(*shape), np.int8, 0.04, -3)
            for kind, function in {**ARITHMETIC, "PRELU": lambda a, b: np.where(a < 0, a * b, a)}.items():
                y = quantize(function(a.real(), b.real()), np.int8, 0.11, -20)
                self.check_operator(kind, [a, b], y, fed=(0, 1), steps=1)

    def test_normalisations(self):
        x = self.floats(2, 3, 7)
        self.check_operator("SOFTMAX", [x], softmax(x), beta=1)
        self.check_operator("SOFTMAX", [x], softmax(x * 0.4), beta=0.4)
        self.check_operator("LOG_SOFTMAX", [x], np.log(softmax(x)))
        stored = quantize(x, np.uint8, 0.05, 120)
        self.check_operator(
            "SOFTMAX", [stored], quantize(softmax(stored.real()), np.uint8, 1 / 256, 0), steps=1, beta=1
        )
        x[0, 0] = 0
        self.check_operator("L2_NORMALIZATION", [x], x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-6))

    def test_reductions(self):
        x = self.floats(1, 3, 4, 2)
        for kind, function in REDUCTIONS.items():
            for axes, keep_dims in ([1, 2], False), ([-1, 1], True), (2, False), ([2, -2], False), ([], False):
                y = function(x, tuple({axis % 4 for axis in np.ravel(axes)}), keepdims=keep_dims)
                self.check_operator(kind, [x, ints(axes)], y, keep_dims=keep_dims)
        self.check_operator("SUM", [x, ints([3, 1])], x.sum((1, 3)), fed=(0, 1), keep_dims=False)
        x = quantize(x, np.int8, 0.05, 9)
        y = quantize(x.real().mean((1, 2)), np.int8, 0.02, -4)
        self.check_operator("MEAN", [x, ints([1, 2])], y, steps=1, keep_dims=False)

    def test_the_first_of_equal_extremes_wins(self):
        x = self.rng.integers(0, 3, (3, 6, 4))
        for kind, function in ("ARG_MAX", np.argmax), ("ARG_MIN", np.argmin):
            for source, axis, dtype in (np.float32(x), 1, "int32"), (Tensor(np.int8(x), 0.5, 1), [-1], "int64"):
                y = function(x, np.ravel(axis)[0]).astype(dtype)
                self.check_operator(kind, [source, ints(axis)], y, output_type=TYPES[dtype])

    def test_conversions(self):
        x = np.float32([-99, -1.25, -0.75, -0.25, 0.25, 0.75, 1.3, 99])
        self.check_operator("CAST", [x], x.astype(np.int32))
        stored = Tensor(np.int8([-128, 0, 1, 2, 4, 5, 6, 127]), 0.5, 3)
        self.check_operator("QUANTIZE", [x], stored)
        self.check_operator("QUANTIZE", [stored], quantize(stored.real(), np.uint8, 0.5, 131))
        self.check_operator("CAST", [stored], stored.array.astype(np.float32))
        self.check_operator("DEQUANTIZE", [stored], stored.real())
        by_column = Tensor(stored.array.reshape(4, 2), [0.5, 3], [1, -2], axis=1)
        self.check_operator("DEQUANTIZE", [by_column], by_column.real())

    def test_float16_weights(self):
        x, weights = self.floats(2, 6), self.floats(3, 6).astype(np.float16)
        model = Model()
        wide = model.add("DEQUANTIZE", [weights], Tensor(np.float32(weights)))
        self.check(model, model.add("FULLY_CONNECTED", [model.input(x), wide], Tensor(x @ wide.array.T)))


def subscript_arguments(subscripts):
    """STRIDED_SLICE's three lists and its masks, for what stands in Python's brackets."""
    begin, end, strides = np.zeros((3, len(subscripts)), np.int32)
    masks = dict.fromkeys(["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_mask"], 0)
    for i, item in enumerate(subscripts):
        strides[i] = 1
        if isinstance(item, slice):
            begin[i], end[i], strides[i] = item.start or 0, item.stop or 0, item.step or 1
            masks["begin_mask"] |= (item.start is None) << i
            masks["end_mask"] |= (item.stop is None) << i
        elif isinstance(item, int):
            begin[i], end[i] = item, item + 1
            masks["shrink_mask"] |= 1 << i
        else:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << i
    return [begin, end, strides], masks


class Movement(TfliteCase):
    def test_reshape(self):
        x = self.floats(2, 3, 4)
        for fed in (0,), (0, 1):
            self.check_operator("RESHAPE", [x, ints([-1, 8])], x.reshape(3, 8), fed=fed)
        self.check_operator("RESHAPE", [x], x.reshape(4, 6), new_shape=[4, -1])
        self.check_operator("RESHAPE", [x, ints([24])], x.ravel(), new_shape=[4, 6])
        self.check_operator("RESHAPE", [x[0, 0, :1]], x[0, 0, 0], new_shape=[0])
        self.check_operator("RESHAPE", [x[0, 0, :1], ints([])], x[0, 0, 0])
        for axis in 1, [-1]:
            self.check_operator("EXPAND_DIMS", [x, ints(axis)], np.expand_dims(x, axis))

    def test_squeeze(self):
        x = self.floats(1, 2, 1, 4)
        self.check_operator("SQUEEZE", [x], x.reshape(2, 4))
        self.check_operator("SQUEEZE", [x], x.reshape(2, 4), squeeze_dims=[])
        self.check_operator("SQUEEZE", [x], x.reshape(1, 2, 4), squeeze_dims=[-2, 2])
        for axis in 1, 4, -5:
            self.check_refusal("axis", "SQUEEZE", [x], x, squeeze_dims=[axis])

    def test_transpose(self):
        x = self.integers(np.int8, 2, 3, 4)
        for fed in (0,), (0, 1):
            self.check_operator("TRANSPOSE", [x, ints([-1, 0, 1])], x.transpose(2, 0, 1), fed=fed)
        for perm in [0, 0, 1], [0, 1], [0, 1, 3]:
            self.check_refusal("perm", "TRANSPOSE", [x, ints(perm)], x)

    def test_joining(self):
        a, b = self.floats(2, 3), self.floats(2, 3)
        for axis in 0, -1:
            self.check_operator("CONCATENATION", [a, b, a], np.concatenate([a, b, a], axis), axis=axis)
            self.check_operator("PACK", [a, b], np.stack([a, b], axis), count=2, axis=axis)
        a, b = quantize(a, np.uint8, 0.25, 100), quantize(b, np.uint8, 0.5, 7)
        y = quantize(np.concatenate([a.real(), b.real()], 1), np.uint8, 0.25, 100)
        self.check_operator("CONCATENATION", [a, b], y, fed=(0, 1), axis=1)

    def test_padding(self):
        x, pads = self.floats(2, 3, 4), ints([[0, 1], [2, 0], [1, 3]])
        for fed in (0,), (0, 1):
            self.check_operator("PAD", [x, pads], np.pad(x, pads), fed=fed)
        self.check_operator("PADV2", [x, np.int64(pads), np.float32(7)], np.pad(x, pads, constant_values=7))
        for symmetric, mode in enumerate(["reflect", "symmetric"]):
            self.check_operator("MIRROR_PAD", [x, pads], np.pad(x, pads, mode), symmetric=symmetric)
        stored = quantize(x, np.int8, 0.1, -17)
        self.check_operator("PAD", [stored, pads], quantize(np.pad(stored.real(), pads), np.int8, 0.1, -17))
        self.check_refusal("negative", "PAD", [x, -pads], x)
        self.check_refusal("pair", "PAD", [x, pads.T], x)

    def test_broadcasting(self):
        x = self.floats(3, 1)
        self.check_operator("BROADCAST_TO", [x, ints([2, 3, 4])], np.broadcast_to(x, (2, 3, 4)))
        self.check_operator("FILL", [ints([2, 3]), x[0, 0]], np.full((2, 3), x[0, 0]))

    def test_slice(self):
        x = self.floats(2, 5, 6)
        for fed in (0,), (0, 1), (0, 1, 2):
            self.check_operator("SLICE", [x, ints([0, 1, 2]), ints([2, -1, 3])], x[:, 1:, 2:5], fed=fed)
        for begin, size in (-1, 1), (3, -1), (1, 2), (0, -2):
            self.check_refusal("out of range", "SLICE", [x, ints([begin, 0, 0]), ints([size, 1, 1])], x)

    def test_strided_slice(self):
        x, at = self.floats(3, 4, 5), np.s_
        for subscripts in [
            at[:, :, :], at[1:, -3:99, ::2], at[::-1, 2:0:-1, 99:-99:-2], at[-1, :, 2], at[0, 1, 2], at[..., 1:3],
            at[1, ..., None, -2], at[None, 1:, 0, None], at[:, 3:1], at[:, -9::-1],
        ]:  # fmt: skip
            lists, masks = subscript_arguments(subscripts)
            for fed in (0,), (0, 1, 2):
                with self.subTest(subscripts):
                    self.check_operator("STRIDED_SLICE", [x, *lists], x[subscripts], fed=fed, **masks)
        self.check_refusal("stride", "STRIDED_SLICE", [x, ints([0]), ints([1]), ints([0])], x)
        self.check_refusal("offset", "STRIDED_SLICE", [x, ints([0]), ints([1]), ints([1])], x, offset=True)

    def test_splitting(self):
        x = self.floats(2, 6, 3)
        self.check_operator("SPLIT", [ints(-2), x], np.split(x, 6, 1), fed=(1,), count=6)
        self.check_operator("SPLIT_V", [x, ints([1, -1, 2]), ints(1)], np.split(x, [1, 4], 1), count=3)
        self.check_operator("UNPACK", [x], list(x.transpose(2, 0, 1)), count=3, axis=-1)
        self.check_refusal("divisible", "SPLIT", [ints(2), x], [x, x], fed=(1,), count=2)
        self.check_refusal("add up", "SPLIT_V", [x, ints([1, 2]), ints(1)], [x, x], count=2)
        self.check_refusal("size 3", "UNPACK", [x], [x, x], count=2, axis=2)

    def test_splitting_an_axis_that_varies(self):
        x = self.floats(2, 6, 3)
        for kind, before, after, parts, odd_size, options in [
            ("SPLIT", [ints(1)], [], np.split(x, 3, 1), 7, {}),
            ("SPLIT_V", [], [ints([1, -1, 2]), ints(1)], np.split(x, [1, 4], 1), 2, {}),
            ("SPLIT_V", [], [ints([2, 4]), ints(1)], np.split(x, [2], 1), 7, {}),
            ("UNPACK", [], [], list(x.swapaxes(0, 1)), 7, {"axis": 1}),
        ]:
            inputs = [*before, Tensor(x, varying=(0, 1), name="x"), *after]
            model, *outputs = one_operator(kind, inputs, parts, fed=(len(before),), count=len(parts), **options)
            self.check(model, *outputs)
            with self.assertRaises(Refused):
                self.run_file(model.serialize(*outputs), {"x": self.floats(2, odd_size, 3)})
        self.check_operator("SPLIT_V", [x, ints([1, -1, 2]), ints(1)], np.split(x, [1, 4], 1), fed=(0, 1), count=3)

    def test_questions_about_shapes(self):
        x = Tensor(self.floats(2, 6, 3), varying=(1,))
        self.check_operator("RANK", [x], ints(3))
        self.check_operator("ZEROS_LIKE", [x], np.zeros((2, 6, 3)))
        self.check_operator("BROADCAST_ARGS", [ints([5, 1, 3]), ints([9, 1])], ints([5, 9, 3]), fed=(0, 1))

    def test_reducing_bools(self):
        x = self.floats(4, 3, 5) > 0
        self.check_operator("REDUCE_ANY", [x, ints([1])], x.any(1), keep_dims=False)
        self.check_operator("REDUCE_ALL", [x, ints([-2])], x.all(1, keepdims=True), keep_dims=True)

    def test_bits(self):
        a, b = self.integers(np.int32, 3, 5), self.integers(np.int32, 5)
        self.check_operator("BITWISE_XOR", [a, b], a ^ b, fed=(0, 1))
        counts = ints([-1, 0, 5, 31, 40])
        self.check_operator("RIGHT_SHIFT", [a, counts], a >> np.clip(counts, 0, 31), fed=(0, 1))

    def test_angles(self):
        y, x = np.meshgrid(*[np.float32([-np.inf, -3, -0.5, -0.0, 0, 0.5, 2, np.inf, np.nan])] * 2)
        self.check_operator("ATAN2", [y, x], np.arctan2(y, x), fed=(0, 1))

    def test_spectra(self):
        for shape, lengths in ((3, 1, 50), (1, 64)), ((2, 6, 20), (8, 16)):
            x, model = self.floats(*shape), Model()
            bins = np.fft.rfft2(x, lengths).astype(np.complex64)
            spectrum = model.add("RFFT2D", [model.input(x), ints(lengths)], Tensor(bins))
            bins = bins.reshape(len(x), -1)
            spectrum = model.add("RESHAPE", [spectrum, ints(bins.shape)], Tensor(bins))
            parts = {"REAL": bins.real, "IMAG": bins.imag, "COMPLEX_ABS": np.abs(bins)}
            self.check(model, *(model.add(kind, [spectrum], Tensor(part)) for kind, part in parts.items()))
        doubled = model.add("ADD", [spectrum, spectrum], Tensor(bins))
        self.assert_refused(model.serialize(model.add("REAL", [doubled], Tensor(bins.real))), "ADD (complex64")

    def test_gather(self):
        x, indices = self.floats(2, 5, 3), ints([[4, 0], [1, 1]])
        self.check_operator("GATHER", [x, indices], x[:, indices], fed=(0, 1), axis=1)
        model, y = one_operator("GATHER", [x, indices + 1], x[:, indices], fed=(0, 1), axis=1)
        with self.assertRaises(Refused):
            self.check(model, y)

    def test_flattening_by_a_chain_of_sizes(self):
        model = Model()
        x = model.input(self.floats(3, 2, 4), varying=(0, 1))
        sizes = model.add("SHAPE", [x], Tensor(ints([3, 2, 4])), output_type=TYPES["int32"])
        rows = model.add("STRIDED_SLICE", [sizes, ints([0]), ints([1]), ints([1])], Tensor(ints(3)), shrink_mask=1)
        rest = model.add("SLICE", [sizes, ints([1]), ints([-1])], Tensor(ints([2, 4])))
        columns = model.add("REDUCE_PROD", [rest, ints([0])], Tensor(ints(8)), keep_dims=False)
        target = model.add("PACK", [rows, columns], Tensor(ints([3, 8])), count=2)
        self.check(model, model.add("RESHAPE", [x, target], Tensor(x.array.reshape(3, 8))), sizes)
