"""ONNX's recurrent and signal operators through the daemon, against numpy."""

import itertools

import numpy as np
from support.node_case import NodeCase, floats, rng

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def advance(kind, x, h, c, w, r, b, p, functions, clip=np.inf, input_forget=0, linear_before_reset=0):
    """One step of one sequence, by the standard's equations."""
    f, g = (lambda sums, function=function: function(np.clip(sums, -clip, clip)) for function in functions[:2])
    input_bias, state_bias = np.split(b, 2)
    given, held = np.split(w @ x + input_bias, GATES[kind]), np.split(r @ h + state_bias, GATES[kind])
    if kind == "RNN":
        return f(given[0] + held[0]), c
    if kind == "GRU":
        update, reset = f(given[0] + held[0]), f(given[1] + held[1])
        early = np.split(r, 3)[2] @ (reset * h) + np.split(state_bias, 3)[2]
        return (1 - update) * g(given[2] + (reset * held[2] if linear_before_reset else early)) + update * h, c
    peep = np.split(p, 3)
    admit = f(given[0] + held[0] + peep[0] * c)
    forget = 1 - admit if input_forget else f(given[2] + held[2] + peep[2] * c)
    c = forget * c + admit * g(given[3] + held[3])
    return f(given[1] + held[1] + peep[1] * c) * functions[2](c), c


def recur(kind, x, w, r, b=None, lengths=None, h0=None, c0=None, p=None, direction="forward", functions=None, **cell):
    (steps, batch, _), (directions, width, size) = x.shape, r.shape
    functions = functions or [[np.tanh] * 2 if kind == "RNN" else [sigmoid, np.tanh, np.tanh]] * directions
    y, h, c = np.zeros((steps, directions, batch, size)), *np.zeros((2, directions, batch, size))
    for d, n in np.ndindex(directions, batch):
        times = range(steps if lengths is None else lengths[n])
        state = [np.zeros(size) if first is None or not times else first[d, n].astype(float) for first in (h0, c0)]
        vectors = np.zeros(2 * width) if b is None else b[d], np.zeros(3 * size) if p is None else p[d]
        for t in reversed(times) if d or direction == "reverse" else times:
            state = advance(kind, x[t, n].astype(float), *state, w[d], r[d], *vectors, functions[d], **cell)
            y[t, d, n] = state[0]
        h[d, n], c[d, n] = state
    return [y, h, c][: 2 + (kind == "LSTM")]


def layer(kind, directions=1, steps=5, batch=3, size=7):
    """All of a layer's inputs."""
    width, states = GATES[kind] * size, floats(2, directions, batch, size)
    lengths = rng.integers(1, steps + 1, batch).astype(np.int32)
    weights = floats(directions, width, 4) / 2, floats(directions, width, size) / size, floats(directions, 2 * width)
    operands = [floats(steps, batch, 4), *weights, lengths, *states, floats(directions, 3 * size)]
    return operands if kind == "LSTM" else operands[:6]


class Recurrent(NodeCase):
    def compare(self, kind, operands, functions=None, names=None, **attributes):
        want = recur(kind, *operands, functions=functions, **attributes)
        self.check(want, kind, *operands, hidden_size=operands[2].shape[2], **attributes, **(names or {}))

    def test_directions_with_and_without_the_optional_inputs(self):
        for kind, direction in itertools.product(GATES, ["forward", "reverse", "bidirectional"]):
            operands = layer(kind, 1 + (direction == "bidirectional"))
            self.compare(kind, operands, direction=direction)
            self.compare(kind, operands[:3], direction=direction)

    def test_several_panels_and_blocks_of_sequences(self):
        for kind in GATES:
            self.compare(kind, layer(kind, batch=14, size=83))

    def test_narrow_states_of_even_size(self):
        for kind, size in itertools.product(GATES, [2, 16, 24]):
            self.compare(kind, layer(kind, size=size))

    def test_a_sequence_that_takes_several_tasks(self):
        self.compare("LSTM", layer("LSTM", steps=90, batch=1, size=256)[:4])

    def test_an_empty_sequence_gives_zeros(self):
        for kind in GATES:
            operands = layer(kind)
            operands[4][1] = 0
            self.compare(kind, operands)

    def test_variants_of_the_cells(self):
        self.compare("LSTM", layer("LSTM"), input_forget=1)
        self.compare("GRU", layer("GRU"), linear_before_reset=1)
        self.compare("GRU", layer("GRU")[:3], linear_before_reset=1)
        for kind in GATES:
            self.compare(kind, layer(kind), clip=0.5)

    def test_activations_take_their_parameters_in_turn(self):
        names = {
            "activations": ["HardSigmoid", "Softsign", "ScaledTanh", "Sigmoid", "ThresholdedRelu", "Affine"],
            "activation_alpha": [0.3, 1.5, 0.2, 0.7],
            "activation_beta": [0.4, 0.6, 0.1],
        }
        functions = [
            [lambda x: np.clip(0.3 * x + 0.4, 0, 1), lambda x: x / (1 + abs(x)), lambda x: 1.5 * np.tanh(0.6 * x)],
            [sigmoid, lambda x: x * (x > 0.2), lambda x: 0.7 * x + 0.1],
        ]
        self.compare("LSTM", layer("LSTM", 2), functions, names, direction="bidirectional")
        self.compare("RNN", layer("RNN"), [[lambda x: np.maximum(x, 0)] * 2], {"activations": ["Relu"]})

    def test_batch_first(self):
        operands = layer("LSTM", 2)
        y, h, c = recur("LSTM", *operands)
        for index in (0, 5, 6):
            operands[index] = operands[index].swapaxes(0, 1).copy()
        want = [y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)]
        self.check(want, "LSTM", *operands, layout=1, direction="bidirectional")

    def test_only_the_last_state(self):
        operands = layer("GRU")
        self.check([None, recur("GRU", *operands)[1]], "GRU", *operands, hidden_size=7)

    def test_faults(self):
        x, w, r, b, lengths, h = layer("GRU")
        for length in (-1, 6):
            self.refused(f"has length {length}, but there are 5", "GRU", x, w, r, b, np.full_like(lengths, length))
        self.refused("first hidden state should be", "GRU", x, w, r, b, None, h[:, :2], dynamic=True)
        self.refused("recurrent weights should be", "LSTM", x, w, r)
        self.refused("2 directions", "GRU", x, w, r, direction="bidirectional")
        self.refused("hidden_size 8", "GRU", x, w, r, hidden_size=8)
        self.refused("activation Cube", "GRU", x, w, r, activations=["Cube", "Tanh"])
        self.refused("names 1 activations", "GRU", x, w, r, activations=["Tanh"])


def as_complex(x):
    return x.astype(float) @ np.array([1, 1j])[: x.shape[-1]]


def as_pairs(z):
    return np.stack([z.real, z.imag], -1)


class Signals(NodeCase):
    def test_dft_of_any_length(self):
        for n, parts in [(1, 2), (2, 1), (3, 2), (16, 2), (97, 1), (400, 2)]:
            x = floats(2, n, parts)
            self.check(as_pairs(np.fft.fft(as_complex(x))), "DFT", x)
        self.check(as_pairs(np.fft.ifft(as_complex(x))), "DFT", x, inverse=1)

    def test_dft_too_long_for_scratch_memory(self):
        x = floats(2, 131101, 1)
        (got,) = self.run_node("DFT", x, onesided=1)
        np.testing.assert_allclose(got, as_pairs(np.fft.rfft(x[..., 0].astype(float))), 1e-6, 1e-6)

    def test_dft_cuts_pads_and_takes_any_axis(self):
        x = floats(3, 6, 5, 2)
        for n, axis in [(4, 1), (9, -2), (3, 0)]:
            want = as_pairs(np.fft.fft(as_complex(x), n, axis % 4))
            self.check(want, "DFT", x, np.int64(n), np.int64(axis))
        self.check(as_pairs(np.fft.fft(as_complex(x), axis=1)), "DFT", x, version=17)

    def test_one_sided_dft_and_its_inverse(self):
        x, spectrum = floats(2, 9, 1), floats(2, 5, 2)
        self.check(as_pairs(np.fft.rfft(x[..., 0])), "DFT", x, onesided=1)
        for n in (None, np.int64(9), np.int64(6), np.int64(12)):
            self.check(np.fft.irfft(as_complex(spectrum), n)[..., None], "DFT", spectrum, n, onesided=1, inverse=1)

    def test_stft(self):
        window, hop = floats(12), np.int64(5)
        for parts in (1, 2):
            x = floats(2, 40, parts)
            frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), 12, 1)[:, ::hop]
            self.check(as_pairs(np.fft.fft(frames * window)), "STFT", x, hop, window, onesided=0)
            if parts == 1:
                self.check(as_pairs(np.fft.rfft(frames.real)), "STFT", x, hop, None, np.int64(12))

    def test_windows(self):
        hamming = 25 / 46 - 21 / 46 * np.cos(np.linspace(0, 2 * np.pi, 11))
        for name, want in [("Hann", np.hanning(11)), ("Hamming", hamming), ("Blackman", np.blackman(11))]:
            self.check(want, f"{name}Window", np.int32(11), periodic=0, atol=1e-6)
            self.check(want[:-1], f"{name}Window", np.int64(10), atol=1e-6)

    def test_mel_weights(self):
        for filters, length, rate, low, high in [(8, 16, 8192, 0, 4096), (40, 400, 16000, 20, 7600)]:
            mels = np.linspace(*(2595 * np.log10(1 + edge / 700) for edge in (low, high)), filters + 2, endpoint=False)
            corners = ((length + 1) * 700 * (10 ** (mels / 2595) - 1) // rate).astype(int)
            want = np.zeros((length // 2 + 1, filters))
            for i, (left, peak, right) in enumerate(np.lib.stride_tricks.sliding_window_view(corners, 3)):
                want[left : peak + 1, i] = np.linspace(1, 0, peak - left + 1)[::-1]
                want[peak : right + 1, i] = np.linspace(1, 0, right - peak + 1)
            self.check(want, "MelWeightMatrix", *np.int32([filters, length, rate]), *np.float32([low, high]))

    def test_faults(self):
        x = floats(1, 8, 1)
        self.refused("the length is 0", "DFT", x, np.int64(0), dynamic=True)
        self.refused("above the limit", "DFT", x, np.int64(2**23))
        self.refused("neither real nor complex", "DFT", floats(1, 8, 3))
        self.refused("the last axis", "DFT", x, None, np.int64(-1))
        self.refused("Transpose", "DFT", x, None, np.int64(-1), dynamic=True)
        self.refused("frame step is -1", "STFT", x, np.int64(-1), floats(4))
        self.refused("a frame needs 9", "STFT", x, np.int64(1), floats(9))
        self.refused("not as long as a frame", "STFT", x, np.int64(1), floats(4), np.int64(5))
