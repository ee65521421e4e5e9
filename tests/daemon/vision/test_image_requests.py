"""Images behind the door: batches, limits, deadlines, cancellation and fairness."""

import json
from pathlib import Path

import numpy as np
from support.daemon import Daemon, decode_reply, wait_until
from support.serving import PATIENT, ServingTest, rows
from support.vision import (
    SIDE,
    ask,
    box_model,
    canned_model,
    colour_model,
    encode_images,
    infer_images,
    install,
    mirror_model,
    plain,
    png_of,
    vast,
)

MIRROR = mirror_model(("N", SIDE, SIDE, 3), np.uint8)
DECODERS = 2  # with one thread for models


class ImageTest(ServingTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        install(cls.daemon, "m", MIRROR)

    def begin(self, images, model="m", **options):
        client = self.connect()
        client.begin("POST", f"/v2/models/{model}/infer", *encode_images(images, **options))
        return client


class Inputs(ImageTest):
    arguments = ("--max-image-pixels", 100_000, "--max-tensor-size", "8M")

    def test_each_image_of_any_size_becomes_a_row(self):
        images = [plain(width, 300 - width, (width, 2, 3)) for width in (1, 150, 255)]
        for shape in ([3], [3, 1]):
            tensor = infer_images(self.client, "m", images, shape=shape)
            self.assertEqual(tensor.shape, (3, SIDE, SIDE, 3))
            self.assertEqual(np.unique(tensor.reshape(-1, 3), axis=0).tolist(), [[1, 2, 3], [150, 2, 3], [255, 2, 3]])
            self.assertEqual(tensor[:, 0, 0, 0].tolist(), [1, 150, 255])

    def test_requests_with_images_of_different_sizes_share_a_batch(self):
        def run_together():
            before = self.client.stats("m")["execution_count"]
            with self.workers_held():
                clients = [self.begin([plain(size, 9, (size, 0, 0))], parameters=PATIENT) for size in (5, 50, 99)]
                self.await_scheduling("m", waiting=3)
            self.assertEqual([decode_reply(*client.finish())[1]["y"].max() for client in clients], [5, 50, 99])
            return self.client.stats("m")["execution_count"] == before + 1

        wait_until(run_together, "the three to merge")

    def test_a_stream_takes_images_too(self):
        def stream(images):
            return self.client.send("POST", "/v2/models/m/infer_stream", *encode_images(images))[0].splitlines()

        lines = map(json.loads, stream([plain(size, 3, (size, 0, 0)) for size in range(1, 41)]))
        reds = [
            red for line in lines for output in line.get("outputs", []) for red in output["data"][:: SIDE * SIDE * 3]
        ]
        self.assertEqual(reds, list(range(1, 41)))
        with self.refusal(415, "unsupported_media", "model 'm': input 'x', image 0"):
            stream([b"text"])

    def test_a_fault_names_its_image(self):
        with self.refusal(415, "unsupported_media", "input 'x', image 1"):
            infer_images(self.client, "m", [plain(1, 1), b"text"])
        with self.refusal(400, "invalid", "[N] or [N,1]"):
            infer_images(self.client, "m", [plain(1, 1)] * 2, shape=[1, 2])
        with self.refusal(400, "invalid", "BYTES, but the model takes FP32"):
            infer_images(self.client, "double", [plain(1, 1)])

    def test_sizes_are_refused_from_the_header_and_counted(self):
        infer_images(self.client, "m", [vast(1000, 100)])
        for width, height, words in [(1001, 100, "is 100000"), (65536, 1, "65535")]:
            with self.counted("max_image_pixels"), self.refusal(413, "too_large", f"{width}x{height}", words):
                infer_images(self.client, "m", [png_of(width, height, 8, 2, b"no pixels")])
        with self.counted("max_tensor_size"), self.refusal(413, "too_large", "50000 images"):
            infer_images(self.client, "m", [b""] * 50000)


class Memory(ImageTest):
    arguments = ("--max-request-memory", "1M")

    def test_the_tensor_and_the_decoder_are_charged_first(self):
        install(self.daemon, "large", canned_model({"y": [[0]]}, (1, 1024, 1024, 3)))
        with self.counted("max_request_memory"), self.refusal(413, "too_large"):
            ask(self.client, "large", "classify")
        with self.counted("max_request_memory"), self.refusal(413, "too_large", "decoding 60000x9"):
            infer_images(self.client, "m", [vast(60000, 9)])


class OnDemand(ServingTest):
    def test_an_image_waits_for_its_model_to_load(self):
        self.daemon.add("colours", colour_model())
        self.daemon.add("boxes", box_model())
        blue = plain(80, 80, (0, 0, 99))
        with Daemon("--model-repository", self.daemon.repository, "--load-on-demand", repository=False) as lazy:
            self.assertEqual(ask(lazy.client, "colours", "classify", blue)["predictions"][0]["index"], 2)
            self.assertEqual(ask(lazy.client, "boxes", "detect", blue)["detections"][0]["index"], 2)


class Patience(ImageTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        install(cls.daemon, "short", MIRROR, {"inferd.json": {"max_queue_length": 1}})
        cls.endless = [vast(8000, 8000)] * 400  # longer to decode than any test waits

    def failures(self, model="m"):
        return self.client.stats(model)["inference_stats"]["fail"]["count"]

    def hold_decoders(self):
        """Return the clients whose images keep every thread busy."""

        def ticks():
            threads = [path.read_text() for path in Path(f"/proc/{self.daemon.process.pid}/task").glob("*/stat")]
            return np.array([int(stat.split()[13]) for stat in threads if "(inferd-image)" in stat])

        before = ticks()
        self.assertEqual(len(before), DECODERS)
        holders = [self.begin(self.endless, parameters={"timeout": 3600 * 10**6}) for _ in range(DECODERS)]
        wait_until(lambda: all(ticks() > before + 3), "the decoders to be held")
        return holders

    def test_a_deadline_stops_the_decoding(self):
        request = encode_images(self.endless, parameters={"timeout": 20_000})
        for route in ("infer", "infer_stream"):
            with self.counted("timeout_parameter"), self.refusal(504, "deadline", "not decoded within"):
                self.client.send("POST", f"/v2/models/m/{route}", *request)

    def test_while_images_hold_their_threads_the_rest_goes_on(self):
        holders = self.hold_decoders()
        many = rows(*range(5000))  # JSON that needs a codec thread
        np.testing.assert_array_equal(self.client.infer("double", many, binary=False)["y"], 2 * many["x"])

        with self.refusal(504, "deadline", "not decoded within"):
            infer_images(self.client, "m", [plain(1, 1)], parameters={"timeout": 1000})

        pair = [self.begin([plain(1, 1)], "short", parameters=PATIENT) for _ in range(2)]
        wait_until(lambda: self.failures("short") == 1, "one of the two to find the line full")
        for client in pair:
            client.close()
        wait_until(lambda: self.failures("short") == 2, "the other to be cancelled while it waits")

        waiter = self.begin([plain(1, 1)], parameters=PATIENT)
        for holder in holders:
            holder.close()
        self.assertEqual(decode_reply(*waiter.finish())[1]["y"].max(), 9)
