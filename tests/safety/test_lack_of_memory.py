"""Each allocation fails in turn, in the daemon also those of its libraries.

Only the call that meets it may fail, and it says why. Under the sanitizers, the programs also end without a leak.
"""

import gzip
import http.client
import itertools
import json
import os
import re
import socket
import ssl
import struct
import subprocess
import tempfile
import unittest
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from support import frames, grpc_client, vision
from support.certificates import make_pair
from support.daemon import Client, Daemon, Refused, encode_request, wait_until
from support.ensembles import chain, put_ensemble
from support.flow_models import onnx_flow, tflite_flow
from support.onnx_writer import Graph, field
from support.photos import PHOTOS
from support.random_tflite import random_tflite
from support.repository import put
from support.serving import count_descriptors, rows, scaling_model

PROGRAMS = Path(os.environ["INFERD"]).resolve().parent / "tests/safety"


def onnx_layers():
    """A float layer with a normalisation to fuse, a quantised one, and a classifier's head."""
    graph, weights, scale = Graph(), np.ones((2, 2, 3, 3), np.float32), (np.float32(0.5), np.int8(0))
    x = graph.node("Conv", graph.input("x", np.float32, [1, 2, 6, 6]), weights)
    x = graph.node("Relu", graph.node("BatchNormalization", x, *np.ones((4, 2), np.float32)))
    x = graph.node("DequantizeLinear", graph.node("QuantizeLinear", x, *scale), *scale)
    x = graph.node("Conv", x, graph.node("DequantizeLinear", weights.astype(np.int8), *scale))
    x = graph.node("DequantizeLinear", graph.node("QuantizeLinear", x, *scale), *scale)
    graph.output(graph.node("Softmax", graph.node("Gemm", graph.node("Flatten", x), np.eye(8, dtype=np.float32))))
    return graph.to_bytes()


class Engine(unittest.TestCase):
    def starve(self, *models):
        with tempfile.TemporaryDirectory() as folder:
            paths = [put(Path(folder, str(index)), model) for index, model in enumerate(models)]
            result = subprocess.run([PROGRAMS / "starve_engine", *paths], capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertGreater(int(re.search(r"failed (\d+) allocations", result.stdout)[1]), 100 * len(models))

    def test_onnx(self):
        self.starve(onnx_flow(), onnx_layers())

    def test_tflite(self):
        self.starve(tflite_flow(), *(random_tflite(seed)[0] for seed in range(4)))


class NoMemory(Exception):
    """The call was refused for lack of memory, or its connection was closed as no answer could be made."""


class StarvedTest(unittest.TestCase):
    tls = None

    @classmethod
    def setUpClass(cls, *arguments):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        with mock.patch.dict(os.environ, INFERD=str(PROGRAMS / "starved_inferd"), STARVER_SOCKET=f"{folder.name}/s"):
            cls.daemon = Daemon("--threads", 2, "--device", "cpu", "--grpc-port", 0, *arguments, tls=cls.tls)
        cls.addClassCleanup(cls.daemon.stop)
        cls.starver = socket.socket(socket.AF_UNIX)
        cls.addClassCleanup(cls.starver.close)
        cls.starver.connect(f"{folder.name}/s")
        cls.daemon.load("double", scaling_model(2))
        cls.doom(0)  # so its connection has been accepted
        cls.baseline = count_descriptors(cls.daemon)

    def tearDown(self):
        np.testing.assert_array_equal(self.daemon.client.infer("double", rows(3))["y"], [[6, 6.5, 7, 7.5]])
        wait_until(lambda: count_descriptors(self.daemon) <= self.baseline, "descriptors to be closed")

    @classmethod
    def doom(cls, number):
        """Return whether the allocation that was doomed before has come."""
        cls.starver.sendall(struct.pack("Q", number))
        answer = cls.starver.recv(1)
        assert answer, f"the daemon ended: {cls.daemon.log()[-9000:]}"
        return answer == b"\1"

    def starve(self, call, before=lambda: None, after=lambda: None):
        """`call` gives the usual result or raises NoMemory. `after` shows, unstarved, what a success has left."""
        before()
        usual, usual_effect, n_refused = call(), after(), 0
        for number in itertools.count(1):
            before()
            self.doom(number)
            try:
                result = call()
            except NoMemory:
                result = NoMemory
            finally:
                has_failed = self.doom(0)
            if result is NoMemory:
                self.assertTrue(has_failed)
                n_refused += 1
                before()
                result = call()
            self.assertEqual((result, after()), (usual, usual_effect), f"at allocation {number}")
            if not has_failed:
                break
        self.assertGreater(n_refused, 0)

    def ask(self, path, body=None, headers=None):
        """POST if there is a body. Return the answer's."""
        try:
            with Client(self.daemon.port, tls=self.tls) as client:
                body, headers = client.send("GET" if body is None else "POST", path, body, headers)
            return gzip.decompress(body) if headers["Content-Encoding"] else body
        except Refused as refused:
            self.assertEqual((refused.status, refused.code), (503, "no_memory"), str(refused))
            raise NoMemory from refused
        except (ConnectionError, ssl.SSLError, http.client.IncompleteRead) as closed:
            raise NoMemory from closed

    def starve_http(self, *request, **steps):
        with self.subTest(request[0]):
            self.starve(lambda: self.ask(*request), **steps)


class Http(StarvedTest):
    def test_inference(self):
        path = "/v2/models/double/infer"
        body, headers = encode_request(rows(1, 2), binary=False, id="an id that is longer than a first buffer")
        self.starve_http(path, body, headers)
        self.starve_http(path, gzip.compress(body), {"Content-Encoding": "gzip", "Accept-Encoding": "gzip"})
        self.starve_http(path, *encode_request(rows(1), outputs=[{"name": "y", "parameters": {"classification": 2}}]))
        self.starve_http("/v1/models/double:predict", '{"instances": [{"\\u0078": [1, 2, 3, 4]}]}')

    def test_an_ensemble(self):
        put_ensemble(self.daemon.repository, "twice", chain("double", "double"))
        self.daemon.client.load("twice")
        self.starve_http("/v2/models/twice/infer", *encode_request(rows(1)))

    def test_images(self):
        vision.install(self.daemon, "colours", vision.tflite_mean_model(mean=[0], std=[255], labels="red\ngreen\nblue"))
        image = vision.plain(20, 12, (200, 9, 90), orientation=6)
        self.starve_http("/v2/models/colours/classify?top=2", image)
        self.starve_http("/v2/models/colours/classify", *vision.form(('name="image"; filename="a.png"', image)))
        self.starve_http("/v2/models/colours/infer", *vision.encode_images([image, image]))

    def test_each_image_decoder(self):
        """Up to 1.3.2, libwebp crashes if it cannot allocate a lossless stream's codes. Alpha is such a stream."""
        vision.install(self.daemon, "mirror", vision.mirror_model(), image="raw")
        for name in sorted(PHOTOS.keys() - {"lossless WebP"}):
            with self.subTest(name):
                self.starve_http("/v2/models/mirror/infer", *vision.encode_images([PHOTOS[name]]))

    def test_questions(self):
        self.daemon.add("idle", scaling_model(3))
        for path in ["/v2", "/v2/models/double", "/v2/models/double/config", "/v1/models/double/metadata"]:
            self.starve_http(path)
        self.starve_http("/v2/repository/index", '{"ready": true}')
        self.starve_http("/v2/repository/index", "{}")
        self.starve(lambda: list(json.loads(self.ask("/v2/models/stats"))))
        self.starve(
            lambda: re.findall(rb"# TYPE (?!process_)\w+", self.ask("/metrics"))
        )  # those of /proc may be left out


class Socket(StarvedTest):
    def converse(self, *calls):
        try:
            connection = frames.Connection(self.daemon.home / "inferd.sock", greets=False)
            with connection.socket:
                return [self.reply_to(connection, call) for call in (frames.frame(frames.HELLO, 9, protocol=1), *calls)]
        except (ConnectionError, EOFError) as closed:
            raise NoMemory from closed

    def reply_to(self, connection, call):
        connection.send(call)
        pieces = [connection.read()]
        while pieces[-1].flags & frames.MORE:
            pieces.append(connection.read())
        if pieces[-1].error:
            self.assertEqual(pieces[-1].error, "no_memory", pieces[-1].message)
            raise NoMemory
        if pieces[0].type == frames.INFER:
            return b"".join(piece["y"].tobytes() for piece in pieces)
        return pieces[0].inputs, pieces[0].outputs, pieces[0].entries

    def test_calls(self):
        calls = [
            frames.infer_frame(1, "double", rows(1, 2)),
            frames.infer_frame(2, "double", rows(1, 2), flags=frames.STREAM, rows=1),
            frames.frame(frames.LIST, 3),
            frames.frame(frames.METADATA, 4, model="double"),
            frames.frame(frames.STATUS, 5, model="double"),
        ]
        self.starve(lambda: self.converse(*calls))


class GrpcTest(StarvedTest):
    def call(self, method, message, tls=None):
        try:
            with grpc_client.Channel(grpc_client.grpc_port(self.daemon), tls=tls) as channel:
                reply = channel.call(method, message)
        except grpc_client.Failed as failed:
            self.assertRegex(str(failed), "out of memory" if failed.status else "^$")
            raise NoMemory from failed
        except (ConnectionError, ssl.SSLError, EOFError) as closed:
            raise NoMemory from closed
        if method == "ModelStreamInfer" and reply[1]:
            self.assertIn(b"out of memory", reply[1][0])
            raise NoMemory
        return {number: values for number, values in reply.items() if values}


class Grpc(GrpcTest):
    def test_calls(self):
        request, name = grpc_client.infer_request("double", rows(1, 2), request_id="a"), field(1, "double")
        calls = {"ModelInfer": request, "ModelStreamInfer": request, "ModelMetadata": name, "ModelConfig": name}
        for method, message in {**calls, "RepositoryIndex": b""}.items():
            with self.subTest(method):
                self.starve(partial(self.call, method, message))


class Tls(GrpcTest):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        chain_file, key_file = make_pair(Path(folder.name), "server", days=90)
        cls.tls, cls.grpc_tls = (ssl.create_default_context(cafile=chain_file) for _ in range(2))
        cls.grpc_tls.set_alpn_protocols(["h2"])
        super().setUpClass("--tls-cert", chain_file, "--tls-key", key_file)

    def test_http(self):
        self.starve_http("/v2/models/double/infer", *encode_request(rows(1)))

    def test_grpc(self):
        self.starve(partial(self.call, "ModelInfer", grpc_client.infer_request("double", rows(1)), self.grpc_tls))


class Repository(StarvedTest):
    def starve_loading(self, name, *questions, request=None):
        """Whenever a load succeeds, the model must be all there."""

        def examine():
            answers = [self.ask(f"/v2/models/{name}{question}") for question in questions]
            return answers, self.ask(*request or (f"/v2/models/{name}/infer", *encode_request(rows(1), binary=False)))

        path = f"/v2/repository/models/{name}"
        self.starve_http(f"{path}/load", "", before=lambda: self.daemon.client.unload(name), after=examine)

    def test_a_model_with_settings(self):
        folder = self.daemon.add("set", scaling_model(3)).parents[1]
        put(folder / "inferd.json", {"max_batch_rows": 4, "warm_up": [{"x": [2, 4]}], "versions": [1]})
        self.starve_loading("set", "/config")

    def test_a_model_with_tritons_configuration(self):
        folder = self.daemon.add("triton", scaling_model(3)).parents[1]
        put(folder / "config.pbtxt", 'max_batch_size: 4 output { name: "y" data_type: TYPE_FP32 dims: 4 }')
        self.starve_loading("triton", "/config")

    def test_an_ensemble(self):
        put_ensemble(self.daemon.repository, "twice", chain("double", "double"))
        self.starve_loading("twice", "/config")

    def test_a_model_with_labels_and_a_recipe(self):
        self.daemon.add("colours", vision.tflite_mean_model(mean=[100], std=[50], labels="red\ngreen\nblue"))
        self.starve_loading("colours", request=("/v2/models/colours/classify", vision.plain(8, 8, (200, 9, 90))))

    def test_unloading(self):
        self.daemon.add("brief", scaling_model(3))
        path, client = "/v2/repository/models/brief/unload", self.daemon.client

        def state():
            return [entry["state"] == "READY" for entry in client.index() if entry["name"] == "brief"]

        self.starve_http(path, "{}", before=lambda: client.load("brief"), after=state)

    def test_a_failed_swap_keeps_the_old_version(self):
        client = self.daemon.client
        self.daemon.load("swapped", scaling_model(0))
        served = 0
        for number in itertools.count(1):
            padding = field(6, "." * number)  # the files' times may be too close to tell them apart
            put(self.daemon.repository / "swapped/1/model.onnx", scaling_model(number) + padding)
            self.doom(number)
            try:
                self.ask("/v2/repository/models/swapped/load", "")
                allowed = [number]
            except NoMemory:
                allowed = [served, number]  # it may be the answer that lacked memory
            has_failed = self.doom(0)
            served = client.infer("swapped", rows(1))["y"][0, 0]
            self.assertIn(served, allowed)
            if not has_failed:
                break
        self.assertGreater(number, 50)
