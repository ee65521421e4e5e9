"""ONNX's elementwise operators, reductions and normalisations in each element type, against numpy."""

import math
import unittest

import numpy as np
from support.daemon import Daemon, Refused
from support.onnx_writer import Graph

INTEGERS = [np.uint8, np.uint16, np.uint32, np.uint64, np.int8, np.int16, np.int32, np.int64]
TOLERANCES = {np.float16: 1e-3, np.float32: 2e-5, np.float64: 1e-13}
BFLOAT16 = 16
rng = np.random.default_rng(2)
daemon = None


def setUpModule():
    global daemon
    daemon = Daemon()
    unittest.addModuleCleanup(daemon.stop)


def integers(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def answer(graph, feeds, *outputs):
    for name in outputs:
        graph.output(name)
    daemon.load("m", graph.to_bytes())
    results = daemon.client.infer("m", feeds)
    return [results[name] for name in outputs]


def run_all(op_type, x, *constants, n_outputs, opset=21, has_rank=True, **attributes):
    graph, names = Graph(opset), [f"y{index}" for index in range(n_outputs)]
    graph.input("x", x.dtype, [None] * x.ndim if has_rank else None)
    return answer(graph, {"x": x}, *graph.node(op_type, "x", *constants, outputs=names, **attributes))


def run(*arguments, **attributes):
    return run_all(*arguments, n_outputs=1, **attributes)[0]


def standardized(x, axes, epsilon=1e-5):
    x = x.astype(float)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + float(np.float32(epsilon)))


class Case(unittest.TestCase):
    def check(self, got, want, dtype):
        self.assertEqual((got.dtype, got.shape), (dtype, np.shape(want)))
        if dtype in TOLERANCES:
            np.testing.assert_allclose(got, want, TOLERANCES[dtype], TOLERANCES[dtype] / 10)
        else:
            np.testing.assert_array_equal(got, want)


class HalfFloats(Case):
    def test_only_the_files_own_casts_and_its_outputs_round(self):
        graph = Graph()
        total = graph.node("Add", graph.input("x", np.float16, [1]), np.float16(1))
        kept = graph.node("Sub", total, np.float16(2048))
        rounded = graph.node("Sub", graph.node("Cast", total, to=10), np.float16(2048))
        results = answer(graph, {"x": np.float16([2048])}, total, kept, rounded)
        for got, want in zip(results, [2048, 1, 0], strict=True):
            self.check(got, [want], np.float16)

    def test_bfloat16(self):
        graph = Graph()
        x = graph.node("Cast", graph.input("x", np.float32, [2]), to=BFLOAT16)
        y = graph.node("Cast", graph.node("Add", x, x), to=1)
        self.check(answer(graph, {"x": np.float32([257, 259])}, y)[0], [512, 520], np.float32)

    def test_layers(self):
        x, w = rng.standard_normal((2, 2, 5, 1, 1)).astype(np.float16)
        self.check(run("Conv", x, w)[..., 0, 0], x[..., 0, 0].astype(float) @ w[..., 0, 0].T, np.float16)

    def test_results_whose_type_is_not_the_half_inputs(self):
        self.check(run("Pow", np.float32([3]), np.float16(2)), [9], np.float32)
        y, mean = run_all("LayerNormalization", np.float16([[1, 2]]), np.float16([1, 1]), n_outputs=2)
        self.check(y, [[-1, 1]], np.float16)
        self.check(mean, [[1.5]], np.float32)
        mel = run("MelWeightMatrix", np.int64(4), np.int64(16), np.int64(8192), np.float16(0), np.float16(4096))
        self.assertEqual(mel.dtype, np.float32)

    def test_an_output_dtype_of_zero_follows_the_scale(self):
        for output_dtype, dtype in (0, np.float16), (1, np.float32):
            y = run("DequantizeLinear", np.uint8([3]), np.float16(0.5), output_dtype=output_dtype)
            self.check(y, [1.5], dtype)


class Elementwise(Case):
    def test_functions_in_every_float_type(self):
        functions = {"Tan": np.tan, "Sinh": np.sinh, "Cosh": np.cosh, "Log": np.log, "Sqrt": np.sqrt}
        functions |= {"Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan, "Exp": np.exp}
        functions |= {"Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh, "Tanh": np.tanh}
        functions |= {"Erf": np.vectorize(math.erf), "Sigmoid": lambda x: 1 / (1 + np.exp(-x)), "Sign": np.sign}
        functions |= {"Softsign": lambda x: x / (1 + abs(x)), "Softplus": lambda x: np.logaddexp(x, 0)}
        functions |= {"Relu": lambda x: np.maximum(x, 0), "Elu": lambda x: np.where(x < 0, np.expm1(x), x)}
        functions |= {"Gelu": lambda x: x * (1 + functions["Erf"](x / 2**0.5)) / 2, "Round": np.rint}
        for dtype in TOLERANCES:
            x = rng.uniform(-2, 2, 37).astype(dtype)
            for name, function in functions.items():
                with self.subTest(name, dtype=dtype), np.errstate(invalid="ignore"):
                    self.check(run(name, x), function(x.astype(float)), dtype)

    def test_nans_and_infinities(self):
        for dtype in TOLERANCES:
            x = np.array([np.nan, np.inf, -np.inf, np.finfo(dtype).max], dtype)
            self.check(run("IsNaN", x), [1, 0, 0, 0], bool)
            for up, down in np.ndindex(2, 2):
                self.check(run("IsInf", x, detect_positive=up, detect_negative=down), [0, up, down, 0], bool)

    def test_bits(self):
        for dtype in INTEGERS:
            a, b = integers(dtype, 3, 19), integers(dtype, 19)
            for name, want in {"And": a & b, "Or": a | b, "Xor": a ^ b}.items():
                self.check(run("Bitwise" + name, a, b), want, dtype)
            self.check(run("BitwiseNot", a), ~a, dtype)
        for dtype in INTEGERS[:4]:
            a, by = integers(dtype, 4), np.array([0, 7, np.iinfo(dtype).bits, 200], dtype)
            self.check(run("BitShift", a, by, direction="LEFT"), a << by, dtype)
            self.check(run("BitShift", a, by, direction="RIGHT"), a >> by, dtype)
        self.check(run("BitCast", np.float16([1]), to=4, opset=26), [0x3C00], np.uint16)
        with self.assertRaisesRegex(Refused, "differ in size"):
            run("BitCast", np.float16([1]), to=1, opset=26)

    def test_casts_of_narrow_integers_wrap(self):
        for dtype in (np.uint8, np.int8, np.int16, np.int32):
            x = integers(dtype, 300)
            for number, to in {2: np.uint8, 3: np.int8, 5: np.int16, 6: np.int32, 9: bool, 1: np.float32}.items():
                self.check(run("Cast", x, to=number), x.astype(to), to)

    def test_powers_of_mixed_types_are_exact(self):
        self.check(run("Pow", np.int64([3]), np.int32(39)), [3**39], np.int64)
        self.check(run("Pow", np.float32([-1]), np.int64(2**24 + 1)), [-1], np.float32)
        self.check(run("Pow", np.int32([16]), np.float32(0.5)), [4], np.int32)

    def test_clip_and_shrink(self):
        self.check(run("Clip", np.float64([0, 1]), np.float64(0.1), np.float64(0.7)), [0.1, 0.7], np.float64)
        for dtype in (np.float32, np.int8):
            self.check(run("Shrink", np.array([-5, -2, 2, 5], dtype), lambd=2.0, bias=1.0), [-4, 0, 0, 4], dtype)


class Statistics(Case):
    def test_reductions_of_every_integer(self):
        for dtype in INTEGERS:
            x = integers(dtype, 3, 300)
            self.check(run("ReduceSum", x, np.int64([1]), keepdims=0), x.sum(1, dtype), dtype)
            self.check(run("ReduceMax", x, np.int64([1]), keepdims=0), x.max(1), dtype)
            self.check(run("ArgMin", x, keepdims=0), x.argmin(0), np.int64)
        self.check(run("ReduceL2", np.int32([60000, 80000])), [100000], np.int32)
        self.check(run("ReduceMean", np.int32([-7, 0])), [-3], np.int32)
        self.check(run("ReduceMin", np.array([[1, 1], [1, 0]], bool), np.int64([1])), [[1], [0]], bool)

    def test_float64(self):
        x = rng.uniform(0.5, 1.5, (3, 300))
        for name, want in {"Mean": x.mean(), "Prod": x.prod(), "Min": x.min()}.items():
            self.check(run("Reduce" + name, x, keepdims=0), want, np.float64)
        self.check(run("ReduceLogSumExp", np.float64([1e300, 0])), [1e300], np.float64)
        self.check(run("ArgMax", np.float64([1, np.nan, 2, np.nan])), [1], np.int64)
        self.check(run("ArgMax", np.float64([2, 1, 2, 0]), select_last_index=1), [2], np.int64)
        self.check(run("Gemm", x, x, x[:, 0], transB=1, alpha=0.5), x @ x.T / 2 + x[:, 0], np.float64)
        softmax = np.exp(x) / np.exp(x).sum(0)
        self.check(run("Softmax", x, axis=0), softmax, np.float64)
        self.check(run("LogSoftmax", x, axis=0), np.log(softmax), np.float64)

    def test_hardmax_takes_the_first_and_once_joined_axes(self):
        x = np.float32([[[1, 5], [1, 7]]])
        self.check(run("Hardmax", x, axis=1), [[[1, 0], [0, 1]]], np.float32)
        self.check(run("Hardmax", x, opset=11), [[[0, 0], [0, 1]]], np.float32)

    def test_normalisations(self):
        for dtype in TOLERANCES:
            x = rng.standard_normal((2, 6, 3, 5)).astype(dtype)
            scale, bias = rng.uniform(1, 2, (2, 6)).astype(dtype)
            grouped = standardized(x.reshape(2, 3, -1), 2)
            want = grouped.reshape(x.shape) * scale[:, None, None] + bias[:, None, None]
            self.check(run("GroupNormalization", x, scale, bias, num_groups=3), want, dtype)
            want = (grouped * scale[:3, None] + bias[:3, None]).reshape(x.shape)
            self.check(run("GroupNormalization", x, scale[:3], bias[:3], num_groups=3, opset=18), want, dtype)
            x[0, :, 0, 0] = 0
            for p in (1, 2):
                norm = np.linalg.norm(x.astype(float), p, 1, keepdims=True)
                self.check(run("LpNormalization", x, p=p, axis=1), x / np.where(norm, norm, 1), dtype)
        x = x.astype(np.float32)
        self.check(run("MeanVarianceNormalization", x), standardized(x, (0, 2, 3), 0), np.float32)

    def test_batch_normalisation_in_training_mode(self):
        x, (scale, bias, mean, variance) = rng.standard_normal((4, 3, 5)), rng.uniform(1, 2, (4, 3))
        got = run_all("BatchNormalization", x, scale, bias, mean, variance, n_outputs=3, training_mode=1, momentum=0.75)
        self.check(got[0], standardized(x, (0, 2)) * scale[:, None] + bias[:, None], np.float64)
        self.check(got[1], 0.75 * mean + 0.25 * x.mean((0, 2)), np.float64)
        self.check(got[2], 0.75 * variance + 0.25 * x.var((0, 2)), np.float64)

    def test_ranks_that_only_a_request_tells(self):
        scale, bias = rng.uniform(1, 2, (2, 3, 1))
        x = rng.standard_normal((2, 3, 5))
        self.check(run("GlobalAveragePool", x, has_rank=False), x.mean(2, keepdims=True), np.float64)
        got = run("InstanceNormalization", x, scale[:, 0], bias[:, 0], has_rank=False)
        self.check(got, standardized(x, 2) * scale + bias, np.float64)
        got = run("BatchNormalization", x[..., 0], *[scale[:, 0]] * 3, np.ones(3), epsilon=0.0, has_rank=False)
        self.check(got, (x[..., 0] - scale.T) * scale.T + scale.T, np.float64)

    def test_losses(self):
        x, weights = rng.standard_normal((3, 4, 2)), rng.uniform(1, 2, 4)
        labels = np.int32([[0, 3], [-9, 1], [2, 2]])
        logs = x - np.log(np.exp(x).sum(1, keepdims=True))
        counts = np.where(labels == -9, 0, weights[labels % 4])
        losses = -np.take_along_axis(logs, labels[:, None] % 4, 1)[:, 0] * counts
        for name, want in {"none": losses, "sum": losses.sum(), "mean": losses.sum() / counts.sum()}.items():
            for op_type, scores in {"SoftmaxCrossEntropyLoss": x, "NegativeLogLikelihoodLoss": logs}.items():
                self.check(run(op_type, scores, labels, weights, ignore_index=-9, reduction=name), want, np.float64)


class Quantisation(Case):
    def test_scales_for_blocks_with_a_short_last_one(self):
        x = np.float32([[1, -3, 5, 1000, 10]])
        scales, zeros = np.float32([[2, 0.5, 4]]), np.int8([[1, 0, -1]])
        stored = run("QuantizeLinear", x, scales, zeros, block_size=2)
        self.check(stored, [[1, -1, 10, 127, 1]], np.int8)
        self.check(run("DequantizeLinear", stored, scales, zeros, block_size=2), [[0, -4, 5, 63.5, 8]], np.float32)
