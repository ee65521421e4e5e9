"""Models and traffic for the tests of scheduling, in their short forms and in the soak."""

import json

import numpy as np
from support import frames
from support.onnx_writer import Graph

EMBEDDINGS = np.random.default_rng(7).standard_normal((50, 8)).astype(np.float32)
TEXT_PADDING = {"axis": 1, "fill": {"ids": 3, "mask": 0}}
INSTANT_INPUT = {"x": np.zeros((1, 1), np.float32)}  # of the endless model


def load_with(daemon, name, model, **settings):
    """Load a model with an inferd.json of these members."""
    daemon.add(name, model)
    (daemon.repository / name / "inferd.json").write_text(json.dumps(settings))
    daemon.client.load(name)


def batch_sizes(client, model):
    """How many runs had each number of rows."""
    return {size["batch_size"]: size["compute_infer"]["count"] for size in client.stats(model)["batch_stats"]}


def text_model():
    """Masked self-attention. Its outputs follow the text's length on two axes, on one, and on none."""
    graph = Graph()
    words = graph.node("Gather", EMBEDDINGS, graph.input("ids", np.int64, ["N", "L"]))
    mask = graph.node("Cast", graph.input("mask", np.int64, ["N", "L"]), to=1)
    mask = graph.node("Unsqueeze", mask, np.array([1]))
    scores = graph.node("MatMul", words, graph.node("Transpose", words, perm=[0, 2, 1]))
    penalty = graph.node("Mul", graph.node("Sub", mask, np.float32(1)), np.float32(1e4))
    graph.output(graph.node("Softmax", graph.node("Add", scores, penalty), axis=-1, outputs="attention"))
    graph.output(graph.node("MatMul", "attention", words, outputs="tokens"))
    graph.output(graph.node("MatMul", mask, "tokens", outputs="sum"))
    return graph.to_bytes()


def text(length, count=1, seed=0):
    ids = np.random.default_rng([length, seed]).integers(0, len(EMBEDDINGS), (count, length))
    return {"ids": ids, "mask": np.ones_like(ids)}


def assert_text_answer(inputs, outputs):
    words = EMBEDDINGS[inputs["ids"]].astype(np.float64)
    weights = np.exp(words @ words.transpose(0, 2, 1))
    attention = weights / weights.sum(-1, keepdims=True)
    want = {"attention": attention, "tokens": attention @ words, "sum": (attention @ words).sum(1, keepdims=True)}
    for name, got in outputs.items():
        assert got.shape == want[name].shape, (name, got.shape, want[name].shape)
        np.testing.assert_allclose(got, want[name], rtol=1e-4, atol=1e-4)


def squaring_model(times, shape):
    """Multiplies square matrices by themselves, which takes as long as one wishes and needs no weights."""
    graph = Graph()
    square = graph.input("x", np.float32, shape)
    for _ in range(times):
        square = graph.node("MatMul", square, square)
    graph.output(graph.node("ReduceMax", square, axes=[1, 2], outputs="y"))
    return graph.to_bytes()


def nonzero_model():
    """Runs in stages: the size of its output depends on the values."""
    graph = Graph()
    spread = graph.node("Expand", graph.input("x", np.float32, [1]), graph.input("size", np.int64, [1]))
    graph.output(graph.node("NonZero", spread, outputs="y"))
    return graph.to_bytes()


class VariedTraffic:
    """Requests of hundreds of shapes to a padded model, a staged one and a plain one, and some that are refused.

    The frames are encoded once, so that Python can send tens of thousands a second.
    """

    WINDOW = 100

    def __init__(self, daemon):
        load_with(daemon, "text", text_model(), pad=TEXT_PADDING)
        daemon.load("nonzero", nonzero_model())
        daemon.load("square", squaring_model(1, ["N", "W", "W"]))
        random = np.random.default_rng(1)
        self.calls = [self._make_call(random, number) for number in range(1000)]
        encoded = [frames.infer_frame(number + 1, *call) for number, call in enumerate(self.calls)]
        self.windows = [b"".join(encoded[at : at + self.WINDOW]) for at in range(0, len(encoded), self.WINDOW)]
        self.sent = 0

    @staticmethod
    def _make_call(random, number):
        size, count = int(random.integers(1, 25)), int(random.integers(1, 4))
        if number % 50 == 0:
            return "text", {**text(size), "ids": np.full((1, size), 99)}
        if number % 3 == 0:
            return "text", text(size, count, number)
        if number % 3 == 1:
            return "nonzero", {"x": np.ones(1, np.float32), "size": np.array([size * count])}
        return "square", {"x": np.ones((count, size // 3 + 1, size // 3 + 1), np.float32)}

    def _check(self, reply):
        model, inputs = self.calls[reply.id - 1]
        if (reply.id - 1) % 50 == 0:
            assert reply.error == "invalid", vars(reply)
        elif model == "text":
            assert_text_answer(inputs, {name: reply[name] for name in ("attention", "tokens", "sum")})
        elif model == "nonzero":
            np.testing.assert_array_equal(reply["y"], [np.arange(inputs["size"][0])])
        else:
            np.testing.assert_array_equal(reply["y"].ravel(), inputs["x"].shape[1])

    def send(self, connection, count):
        """Every reply must be of the right type. One in each window is checked in full."""
        for _ in range(count // self.WINDOW):
            turn = self.sent // self.WINDOW
            connection.send(self.windows[turn % len(self.windows)])
            replies = [connection.read_bytes() for _ in range(self.WINDOW)]
            for reply in replies:
                _, _, kind, _, call_id = frames.HEADER.unpack_from(reply)
                assert (kind == frames.ERROR) == ((call_id - 1) % 50 == 0), vars(frames.Reply(reply))
            self._check(frames.Reply(replies[turn * 7 % self.WINDOW]))
            self.sent += self.WINDOW
