"""TFLite's int8 LSTM, against answers recorded from the reference kernels of LiteRT 2.4."""

import numpy as np
from support.daemon import Refused
from support.tflite_case import TfliteCase
from support.tflite_writer import RELU, TANH, Model, Tensor

BATCH, STEPS, DEPTH, UNITS = 2, 6, 5, 19
H_SCALE, H_ZERO = 1 / 150, -7

# For each (coupled, cell_clip, the cell's exponent): the last step of the last sequence.
RECORDED = {
    (False, 0, -11): [-21, 16, -29, 20, 84, -10, -13, -14, -45, -20, 26, 39, -38, 12, 24, -21, -33, -48, -8],
    (True, 10, -12): [-28, 32, -40, 35, 77, -16, -22, -43, -70, -49, 23, 73, -18, 3, 59, -11, -30, -64, -6],
    (False, 0.5, -15): [-20, -7, -26, -3, 52, -16, -15, 4, -56, -18, 14, 42, -35, -2, 18, -7, -24, -66, -7],
    (False, 0, -9): [-21, 15, -29, 20, 84, -10, -13, -14, -46, -21, 26, 39, -38, 12, 24, -21, -33, -49, -8],
}


def pattern(seed, *shape):
    """Bytes that look random, and are the same in every version of numpy."""
    return ((np.arange(np.prod(shape), dtype=np.int64) + 31 * seed) ** 2 * 7919 % 251 - 125).reshape(shape).astype("i1")


def lstm_model(x, coupled=False, cell_clip=0, exponent=-11, peepholes=False, intermediates=5, **options):
    weights = [Tensor(pattern(n, UNITS, DEPTH if n < 4 else UNITS), 0.003 + n / 2000) for n in range(8)]
    biases = [Tensor(pattern(n, UNITS).astype("i4") * 20, 1e-4) for n in range(4)]
    if coupled:
        weights[0] = weights[4] = biases[0] = None
    peeps = [Tensor(pattern(1, UNITS).astype("i2"), 0.01) if peepholes else None for _ in range(3)]
    batch = x.shape[options.get("time_major", 0)]
    h = Tensor(np.zeros((batch, UNITS), "i1"), H_SCALE, H_ZERO, variable=True)
    c = Tensor(np.zeros((batch, UNITS), "i2"), 2.0**exponent, variable=True)
    model = Model()
    inputs = [model.input(Tensor(x, 0.03, 11, name="x")), *weights, *peeps, *biases, None, None, h, c, *[None] * 4]
    y = Tensor(np.zeros((*x.shape[:2], UNITS), "i1"), H_SCALE, H_ZERO, name="y")
    inner = [Tensor(np.zeros(0, "i1"), H_SCALE, H_ZERO) for _ in range(intermediates)]
    options = {"activation": TANH, "cell_clip": cell_clip, **options}
    model.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, intermediates=inner, **options)
    return model.serialize(y)


class IntegerLstm(TfliteCase):
    x = pattern(9, BATCH, STEPS, DEPTH)

    def answer(self, x, *form, **options):
        return self.daemon.client.infer(self.load(lstm_model(x, *form, **options)), {"x": x})["y"]

    def test_it_rounds_as_the_reference_kernels_do(self):
        for form, want in RECORDED.items():
            self.assertEqual(self.answer(self.x, *form)[-1, -1].tolist(), want)

    def test_time_may_come_first(self):
        got = self.answer(np.ascontiguousarray(self.x.swapaxes(0, 1)), time_major=True)
        np.testing.assert_array_equal(got.swapaxes(0, 1), self.answer(self.x))

    def test_a_model_for_one_sequence_takes_several(self):
        got = self.daemon.client.infer(self.load(lstm_model(self.x[:1])), {"x": self.x})["y"]
        np.testing.assert_array_equal(got, self.answer(self.x))

    def test_other_forms_are_refused(self):
        for word, options in [
            ("peepholes", {"peepholes": True}),
            ("power of two", {"exponent": -11.5}),
            ("power of two", {"exponent": -8}),
            ("intermediate", {"intermediates": 0}),
            ("tanh", {"activation": RELU}),
        ]:
            with self.assertRaisesRegex(Refused, word):
                self.load(lstm_model(self.x, **options))
