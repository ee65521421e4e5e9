"""TFLite's quantised operators give exactly what the reference kernels' formulas give."""

import math

import numpy as np
from support.daemon import Daemon
from support.tflite_case import BOUNDS, TfliteCase, centred, quantize, rescale, round_away
from support.tflite_writer import NONE, RELU, RELU6, RELU_N1_TO_1, VALID, Model, Tensor, ints

F = np.float32
LOWEST = {np.int8: -128, np.uint8: 0}


def stored(steps, dtype, scale, zero_point, bounds=BOUNDS[NONE]):
    limits = quantize(np.array(bounds), dtype, scale, zero_point).array
    return Tensor(np.clip(steps + zero_point, *limits).astype(dtype), scale, zero_point)


def every_byte(dtype, scale):
    return Tensor(np.arange(259).astype(dtype), F(scale), LOWEST[dtype] + 119)


class Integers(TfliteCase):
    def random(self, dtype, scale, offset, *shape):
        return Tensor(self.integers(dtype, *shape), F(scale), LOWEST[dtype] + offset)

    def test_rescaling_rounds_twice(self):
        for dtype in LOWEST:
            for scale in F(0.013), F(0.0831), F(0.2):
                x, zero_point = every_byte(dtype, 0.05), LOWEST[dtype] + 70
                steps = rescale(centred(x), float(x.scale / scale))
                for kind, bounds in [
                    ("RELU", BOUNDS[RELU]),
                    ("RELU6", BOUNDS[RELU6]),
                    ("RELU_N1_TO_1", BOUNDS[RELU_N1_TO_1]),
                ]:
                    self.check_operator(kind, [x], stored(steps, dtype, scale, zero_point, bounds))
                leaked = np.where(centred(x) < 0, rescale(centred(x), float(x.scale * F(0.3) / scale)), steps)
                self.check_operator("LEAKY_RELU", [x], stored(leaked, dtype, scale, zero_point), alpha=0.3)
                steps = rescale(centred(x), float(x.scale) / float(scale))
                for other, lowest in LOWEST.items():
                    self.check_operator("QUANTIZE", [x], stored(steps, other, scale, lowest + 9))

    def test_smooth_functions(self):
        for dtype, lowest in LOWEST.items():
            x = every_byte(dtype, 0.043)
            self.check_operator("LOGISTIC", [x], quantize(1 / (1 + np.exp(-x.real())), dtype, 1 / 256, lowest))
            self.check_operator("TANH", [x], quantize(np.tanh(x.real()), dtype, 1 / 128, lowest + 128))

    def test_hard_swish_works_in_16_bits(self):
        def times(x, factor):
            fraction, exponent = math.frexp(factor)
            return (x * round(fraction * 2**15) + 2**14) >> 15, exponent

        for x_scale, y_scale in (0.007, 0.004), (0.05, 0.031), (0.9, 0.47):
            x = every_byte(np.int8, x_scale)
            fine, fine_scale = centred(x) * 128, x.scale / 128
            exponent = math.frexp(fine_scale / F(3 / 32768))[1]
            gate = times(np.clip(fine << max(exponent - 1, 0), -32768, 32767), fine_scale / F(3 / 32768))[0]
            gate = np.clip(2 * gate, -32768, 32767) if exponent > 0 else round_away(gate * 2.0**exponent)
            whole, exponent = times(fine, fine_scale / F(y_scale))
            steps = round_away(np.trunc((gate + 32768) // 2 * whole / 32768) * 2.0**exponent)
            self.check_operator("HARD_SWISH", [x], stored(steps, np.int8, F(y_scale), -100))

    def test_arithmetic_broadcasts(self):
        scale = F(0.11)
        for dtype, shape, activation in (np.int8, (2, 9, 37), NONE), (np.uint8, (37,), RELU), (np.int8, (9, 1), RELU6):
            a, b = self.random(dtype, 0.031, 120, 2, 9, 37), self.random(dtype, 0.047, 141, *shape)
            a.varying = (0, 1)
            common, zero_point = 2 * float(b.scale), LOWEST[dtype] + 90

            def aligned(bits, a=a, b=b, common=common):
                return [rescale(centred(term) << bits, float(term.scale) / common) for term in (a, b)]

            products = rescale(centred(a) * centred(b), float(a.scale * b.scale / scale))
            for kind, steps in [
                ("ADD", rescale(np.add(*aligned(20)), common / 2**20 / float(scale))),
                ("SUB", rescale(np.subtract(*aligned(20)), common / 2**20 / float(scale))),
                ("MUL", products),
            ]:
                y = stored(steps, dtype, scale, zero_point, BOUNDS[activation])
                self.check_operator(kind, [a, b], y, fed=(0, 1), activation=activation)
            steps = np.where(centred(a) < 0, products, rescale(centred(a), float(a.scale / scale)))
            self.check_operator("PRELU", [a, b], stored(steps, dtype, scale, zero_point))
            if dtype == np.int8:
                steps = rescale(np.subtract(*aligned(7)) ** 2, common**2 / 2**14 / float(scale))
                self.check_operator("SQUARED_DIFFERENCE", [a, b], stored(steps, dtype, scale, zero_point))

    def test_every_pair_of_bytes_adds_exactly(self):
        """Some scales make many ties, and others only near ones."""
        for scales in (0.5, 0.25, 1), (0.0313, 0.0771, 0.0913), (0.09, 0.003, 0.011), (0.02, 0.02, 0.04001):
            a, b, scale = every_byte(np.int8, scales[0]), every_byte(np.int8, scales[1]), F(scales[2])
            a.array, common = a.array[:, None], 2 * float(max(a.scale, b.scale))
            left, right = (rescale(centred(term) << 20, float(term.scale) / common) for term in (a, b))
            for kind, total in ("ADD", left + right), ("SUB", left - right):
                y = stored(rescale(total, common / 2**20 / float(scale)), np.int8, scale, 3)
                self.check_operator(kind, [a, b], y, fed=(0, 1))

    def test_sums_and_means(self):
        for dtype, axes, keep_dims in (np.int8, (1, 2), True), (np.uint8, (-1,), False), (np.int8, (2, 0), False):
            x, zero_point = self.random(dtype, 0.05, 131, 3, 7, 5, 70), LOWEST[dtype] + 110
            sums = centred(x).sum(axes, keepdims=keep_dims)
            y = stored(rescale(sums, float(x.scale) / float(F(0.41))), dtype, F(0.41), zero_point)
            self.check_operator("SUM", [x, ints(axes)], y, keep_dims=keep_dims)

            count = x.array.size // sums.size
            fraction, exponent = math.frexp(float(x.scale) / float(F(0.017)))
            bits = count.bit_length() - 1
            high = (sums * ((round(fraction * 2**31) << bits) // count) + 2**30) >> 31
            y = stored(round_away(high / 2 ** (bits - exponent)), dtype, F(0.017), zero_point)
            self.check_operator("MEAN", [x, ints(axes)], y, keep_dims=keep_dims)

    def test_softmax(self):
        """The fixed-point series are good to about 1e-6, so they show only next to a tie."""
        for dtype, scale, length, beta in (np.int8, 0.04, 10, 1), (np.uint8, 0.3, 300, 0.5), (np.int8, 2, 1, 1):
            x = self.random(dtype, scale, 100, 40, length)
            powers = np.exp(beta * (x.real() - x.real().max(1, keepdims=True)))
            shares = powers / powers.sum(1, keepdims=True)
            clear = (np.abs(shares * 256 % 1 - 0.5) > 2e-3).all(1)
            self.assertGreater(clear.sum(), 20)
            x.array = x.array[clear]
            self.check_operator("SOFTMAX", [x], quantize(shares[clear], dtype, 1 / 256, LOWEST[dtype]), beta=beta)

    def test_concatenation_rescales(self):
        a, b = every_byte(np.uint8, 0.0317), every_byte(np.uint8, 0.05)
        y = quantize(np.concatenate([a.real(), b.real()]), np.uint8, b.scale, b.zero_point)
        self.check_operator("CONCATENATION", [a, b], y, fed=(0, 1), axis=0)

    def test_padding_and_pooling_rescale(self):
        x = Tensor(self.integers(np.int8, 1, 2, 2, 8), F(0.0317), 5)
        pads, window = ints([[0, 0], [1, 0], [0, 1], [0, 0]]), {"padding": VALID, "stride_w": 1, "stride_h": 1}
        self.check_operator("PAD", [x, pads], quantize(np.pad(x.real(), pads), np.int8, F(0.05), -3))
        for kind, function in ("MAX_POOL_2D", np.max), ("AVERAGE_POOL_2D", np.mean):
            y = quantize(function(x.real(), (1, 2), keepdims=True), np.int8, F(0.05), -3)
            self.check_operator(kind, [x], y, kernel_w=2, kernel_h=2, **window)

    def test_a_mean_of_dequantised_bytes_rounds_as_floats_do(self):
        x, model = Tensor(np.int8([-10, -9]).reshape(1, 1, 2, 1), 0.5, -20), Model()
        real = model.add("DEQUANTIZE", [model.input(x)], Tensor(F(x.real())))
        window = {"padding": VALID, "stride_w": 1, "stride_h": 1, "kernel_w": 2, "kernel_h": 1}
        mean = model.add("AVERAGE_POOL_2D", [real], Tensor(F([[[[5.25]]]])), **window)
        self.check(model, model.add("QUANTIZE", [mean], quantize(mean.array, np.int8, 0.5, -20)))

    def test_matrix_product(self):
        a = self.random(np.int8, 0.021, 131, 2, 5, 40)
        for shape, fed in ((2, 40, 19), (0, 1)), ((40, 19), (0,)):
            b = self.random(np.int8, 0.012, 125, *shape)
            steps = rescale(centred(a) @ centred(b), float(a.scale) * float(b.scale) / float(F(0.13)))
            self.check_operator("BATCH_MATMUL", [a, b], stored(steps, np.int8, F(0.13), 4), fed=fed)

    def test_a_chain_made_for_one_row_takes_several(self):
        x, model = self.random(np.int8, 0.05, 128, 3, 4, 4, 6), Model()
        first = model.input(Tensor(x.array[:1], x.scale, x.zero_point, name="x"))
        mean = model.add("MEAN", [first, ints([1, 2])], Tensor(x.array[:1, :1, :1], 0.02), keep_dims=True)
        gated = model.add("MUL", [first, mean], Tensor(x.array[:1], 0.1))
        name = self.load(
            model.serialize(model.add("SOFTMAX", [gated], Tensor(x.array[:1], 1 / 256, -128, name="y"), beta=1))
        )
        alone = [self.daemon.client.infer(name, {"x": row[None]})["y"] for row in x.array]
        self.assert_same(self.daemon.client.infer(name, {"x": x.array})["y"], np.concatenate(alone))


class PortableIntegers(Integers):
    @classmethod
    def setUpClass(cls):
        cls.daemon = Daemon("--threads", 1, "--kernels", "portable")
        cls.addClassCleanup(cls.daemon.stop)
