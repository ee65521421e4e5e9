"""The example model, served, against a plain forward pass over the weights in its file."""

import json
import unittest
from pathlib import Path

import numpy as np
from support.daemon import Daemon, decode_reply
from support.vision import ask, png

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "digits"
GRAPH, INITIALIZER, NAME, RAW_DATA = 7, 5, 8, 9  # field numbers of onnx.proto


def read_varint(stream):
    number = 0
    for index, byte in enumerate(stream):
        number |= (byte & 127) << 7 * index
        if byte < 128:
            return number
    return None


def byte_fields(message, wanted):
    """Yield a protobuf message's fields of that number. All its fields must be varints or bytes."""
    stream = iter(message)
    while (key := read_varint(stream)) is not None:
        value = read_varint(stream)
        if key & 7 == 2:
            value = bytes(next(stream) for _ in range(value))
        if key >> 3 == wanted:
            yield value


def forward(images):
    (graph,) = byte_fields((EXAMPLE / "digits.onnx").read_bytes(), GRAPH)
    constants = {
        next(byte_fields(tensor, NAME)).decode(): np.frombuffer(next(byte_fields(tensor, RAW_DATA)), np.float32)
        for tensor in byte_fields(graph, INITIALIZER)
    }

    def conv(x, number, size, stride, pad):
        weight = constants[f"weight{number}"].reshape(-1, x.shape[1], size, size)
        x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
        starts = range(0, x.shape[2] - size + 1, stride)
        sums = [
            [np.einsum("nchw,ochw->no", x[..., i : i + size, j : j + size], weight) for j in starts] for i in starts
        ]
        return (np.array(sums) + constants[f"bias{number}"]).transpose(2, 3, 0, 1)

    x = images.astype(np.float64).reshape(-1, 1, 8, 4, 8, 4).mean((3, 5))
    x = np.maximum(conv(x, 1, size=3, stride=1, pad=1), 0)
    x = np.maximum(conv(x, 2, size=3, stride=2, pad=1), 0)
    odds = np.exp(conv(x, 3, size=4, stride=1, pad=0)[:, :, 0, 0])
    return odds / odds.sum(1, keepdims=True)


class Digits(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.daemon = Daemon(EXAMPLE / "digits.onnx", repository=False)
        cls.addClassCleanup(cls.daemon.stop)

    def test_the_sample_request_is_read_as_a_two(self):
        request = (EXAMPLE / "request.json").read_bytes()
        _, outputs = decode_reply(*self.daemon.client.send("POST", "/v2/models/digits/infer", request))
        image = np.array(json.loads(request)["inputs"][0]["data"])
        np.testing.assert_allclose(outputs["probabilities"], forward(image), rtol=1e-4)
        self.assertGreater(outputs["probabilities"][0, 2], 0.9)

    def test_the_drawing_is_read_as_a_seven(self):
        best = ask(self.daemon.client, "digits", "classify", (EXAMPLE / "seven.png").read_bytes())["predictions"][0]
        self.assertEqual((best["index"], best["label"]), (7, "seven"))
        self.assertGreater(best["score"], 0.9)

    def test_a_picture_is_dark_ink_with_paper_added_at_its_sides(self):
        grey = np.random.default_rng(0).integers(0, 256, (32, 20))
        found = ask(self.daemon.client, "digits", "classify?top=10", png(np.dstack([grey] * 3)))["predictions"]
        wanted = forward(np.pad(1 - grey / 255, [(0, 0), (6, 6)]))[0]
        np.testing.assert_allclose([item["score"] for item in found], wanted[[item["index"] for item in found]], 1e-3)

    def test_a_drawing_on_a_transparent_ground_reads_as_on_paper(self):
        ink = np.zeros((32, 32, 4))
        ink[:, 12:21, 3] = 255
        found = ask(self.daemon.client, "digits", "classify", png(ink))
        self.assertEqual(found, ask(self.daemon.client, "digits", "classify", png(255 - ink[..., [3, 3, 3]])))
        self.assertEqual(found["predictions"][0]["label"], "one")

    def test_a_batch_of_grey_images_gets_the_plain_answer(self):
        images = np.random.default_rng(0).random((7, 1, 32, 32), np.float32)
        outputs = self.daemon.client.infer("digits", {"image": images})
        np.testing.assert_allclose(outputs["probabilities"], forward(images), rtol=1e-4)

    def test_a_drawn_stroke_is_a_one(self):
        image = np.zeros((1, 1, 32, 32), np.float32)
        image[..., 12:21] = 1
        self.assertEqual(self.daemon.client.infer("digits", {"image": image})["probabilities"].argmax(), 1)
