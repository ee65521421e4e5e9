"""Dynamically quantised ONNX operators through the daemon, against numpy."""

import unittest

import numpy as np
from support.daemon import Daemon
from support.onnx_writer import Graph

rng = np.random.default_rng(1)


def integers(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def quantize(x):
    bottom, top = np.float32(min(x.min(), 0)), np.float32(max(x.max(), 0))
    scale = (top - bottom) / np.float32(255) if top > bottom else np.float32(1)
    zero = np.rint(-bottom / scale)
    return np.clip(np.rint(x / scale) + zero, 0, 255).astype(np.uint8), scale, zero.astype(np.uint8)


class DynamicQuantization(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.daemon = Daemon()
        cls.addClassCleanup(cls.daemon.stop)

    def run_node(self, op_type, x, *constants, n_outputs=1, **attributes):
        graph = Graph(17)
        outputs = [f"y{index}" for index in range(n_outputs)]
        graph.node(op_type, graph.input("x", x.dtype, x.shape), *constants, outputs=outputs, **attributes)
        for name in outputs:
            graph.output(name)
        self.daemon.load("m", graph.to_bytes())
        answer = self.daemon.client.infer("m", {"x": x})
        return [answer[name] for name in outputs]

    def test_an_lstm_rounds_its_input_and_each_state(self):
        def rounded(x):
            stored, scale, zero = quantize(x.astype(np.float32))
            return (stored.astype(float) - zero) * scale

        x = rng.standard_normal((4, 1, 3), np.float32)
        stored = integers(np.uint8, 2, 3, 20), integers(np.uint8, 2, 5, 20)
        scales, zeros = rng.uniform(0.002, 0.006, (2, 20)).astype(np.float32), np.uint8([120, 131])
        weights, recurrence = ((each - zeros[:, None, None].astype(float)) * scales[:, None] for each in stored)
        want = np.zeros((4, 2, 1, 5))
        for direction, times in enumerate([range(4), reversed(range(4))]):
            h = c = np.zeros((1, 5))
            for time in times:
                *gates, content = np.split(
                    rounded(x)[time] @ weights[direction] + rounded(h) @ recurrence[direction], 4, 1
                )
                admit, emit, keep = 1 / (1 + np.exp(-np.array(gates)))
                c = keep * c + admit * np.tanh(content)
                h = want[time, direction] = emit * np.tanh(c)
        attributes = {"domain": "com.microsoft", "direction": "bidirectional", "hidden_size": 5}
        (got,) = self.run_node("DynamicQuantizeLSTM", x, *stored, *[None] * 5, *[scales, zeros] * 2, **attributes)
        np.testing.assert_allclose(got, want, atol=1e-6)

    def test_the_range_always_holds_zero(self):
        for shift in (-9, 0, 9, None):
            x = np.zeros((2, 40), "f4") if shift is None else rng.standard_normal((2, 40)).astype("f4") + shift
            for got, want in zip(self.run_node("DynamicQuantizeLinear", x, n_outputs=3), quantize(x), strict=True):
                self.assertEqual((got.dtype, got.shape), (want.dtype, want.shape))
                np.testing.assert_array_equal(got, want)

    def test_a_model_that_measures_its_batch_never_merges(self):
        self.run_node("DynamicQuantizeLinear", np.ones((1, 4), "f4"))
        self.assertIn("may mix the rows", self.daemon.log())

    def test_products_are_exact_with_every_form_of_zero_point(self):
        a = integers(np.uint8, 3, 700)
        for b_shape, a_zero_shape, b_zero_shape in [((700, 5), (), (5,)), ((700, 5), (3,), ()), ((2, 700, 5), (), ())]:
            b, b_zero = integers(np.int8, *b_shape), integers(np.int8, *b_zero_shape)
            a_zero = integers(np.uint8, *a_zero_shape)
            want = (a.astype("i4") - a_zero.reshape(-1, 1)) @ (b.astype("i4") - b_zero)
            np.testing.assert_array_equal(self.run_node("MatMulInteger", a, b, a_zero, b_zero)[0], want)

    def test_padding_stands_for_the_zero_point(self):
        x, w = np.array([[[[5, 7]]]], np.uint8), np.array([[[[1, 10]]]], np.uint8)
        (y,) = self.run_node("ConvInteger", x, w, np.array(4, np.uint8), pads=[0, 1, 0, 1])
        self.assertEqual(y.tolist(), [[[[10, 31, 3]]]])

    def test_the_fused_products_equal_their_parts(self):
        x, b = rng.standard_normal((2, 3, 20)).astype("f4"), integers(np.int8, 20, 4)
        b_scale, b_zero, bias = rng.random(4).astype("f4"), integers(np.int8, 4), rng.random(4).astype("f4")
        a, a_scale, a_zero = map(np.asarray, quantize(x))
        want = ((a.astype("i4") - a_zero) @ (b.astype("i4") - b_zero)).astype("f4") * (a_scale * b_scale) + bias
        fused = self.run_node("DynamicQuantizeMatMul", x, b, b_scale, b_zero, bias, domain="com.microsoft")
        np.testing.assert_array_equal(fused[0], want)
        operands = (a, b, a_scale, b_scale, a_zero, b_zero, bias)
        np.testing.assert_array_equal(self.run_node("MatMulIntegerToFloat", *operands, domain="com.microsoft")[0], want)
