"""gRPC's methods: what they answer, and how they refuse."""

import gzip
import itertools
import os
import socket
import struct
import zlib
from pathlib import Path

import numpy as np
from support.daemon import PATIENCE_S, WIRE_NAMES, wait_until
from support.ensembles import chain, put_ensemble, step
from support.grpc_client import (
    ALREADY_EXISTS,
    DEADLINE_EXCEEDED,
    HEALTH,
    INVALID_ARGUMENT,
    NOT_FOUND,
    RESOURCE_EXHAUSTED,
    SERVICE,
    UNAVAILABLE,
    UNIMPLEMENTED,
    Channel,
    framed,
    grpc_port,
    infer_request,
    input_field,
    output_field,
    outputs_of,
    packed,
    parameters_field,
    parse,
    parse_shape,
)
from support.grpc_serving import GrpcTest, failure, streamed_outputs
from support.http2 import DATA, END_STREAM, PADDED, frame
from support.observing import read_metrics
from support.onnx_writer import Graph, field
from support.repository import POLLING, RepositoryTest, put
from support.serving import ENDLESS_INPUT, PATIENT, one_node_model, rows, scaling_model
from support.vision import load_swatch_models, plain, scores_of, swatch

LISTS = {"bool": 1, "int8": 2, "int16": 2, "int32": 2, "int64": 3, "uint8": 4, "uint16": 4, "uint32": 4, "uint64": 5}
EXTREMES = {name: np.array([np.iinfo(name).min, np.iinfo(name).max, 1], name) for name in list(LISTS)[1:]}
EXTREMES.update(
    bool=np.array([True, False, True]), float32=np.float32([0.1, -np.inf, 3]), float64=np.array([0.1, 2, 3])
)


def echo_model():
    graph = Graph()
    for name in EXTREMES:
        graph.output(graph.node("Identity", graph.input(name, np.dtype(name), ["N"]), outputs=f"same_{name}"))
    return graph.to_bytes()


def contents_of(array, is_packed):
    if array.dtype.name in LISTS:
        return field(LISTS[array.dtype.name], packed(array) if is_packed else [int(item) for item in array])
    number, tag = (6, b"\x35") if array.dtype == np.float32 else (7, b"\x39")
    return field(number, array.tobytes()) if is_packed else b"".join(tag + item.tobytes() for item in array)


class Inference(GrpcTest):
    def assert_echoed(self, reply):
        outputs = outputs_of(reply)
        for name, array in EXTREMES.items():
            self.assertEqual(outputs[f"same_{name}"].dtype, array.dtype)
            np.testing.assert_array_equal(outputs[f"same_{name}"], array)

    def test_every_type_raw_and_typed(self):
        self.daemon.load("echo", echo_model())
        channel = self.dial()
        for id_length in range(8):  # which shifts the tensors
            self.assert_echoed(channel.begin_infer("echo", EXTREMES, request_id="i" * id_length).finish())
        for is_packed in (True, False):
            inputs = [
                input_field(name, WIRE_NAMES[name], [3], contents_of(a, is_packed)) for name, a in EXTREMES.items()
            ]
            self.assert_echoed(channel.call("ModelInfer", field(1, "echo") + b"".join(inputs)))
        odd = {**EXTREMES, "bool": np.uint8([7, 0, 255]).view(bool)}
        self.assertEqual(channel.infer("echo", odd)["same_bool"].tobytes(), b"\1\0\1")
        wanted = output_field("same_int8") + output_field("same_bool")
        reply = channel.call("ModelInfer", infer_request("echo", EXTREMES) + wanted)
        self.assertEqual(list(outputs_of(reply)), ["same_int8", "same_bool"])

    def test_the_reply_names_the_model_and_the_request(self):
        call = self.dial().begin_infer("double", rows(1), version="1", request_id="mine")
        reply = call.finish()
        self.assertEqual((reply[1], reply[2], reply[3]), ([b"double"], [b"1"], [b"mine"]))
        self.assertEqual(call.headers["x-request-id"], "mine")
        with self.failure(NOT_FOUND) as caught:
            self.dial().infer("absent", rows(1), headers={"x-request-id": "outer"}, request_id="inner")
        self.assertEqual(caught.exception.headers["x-request-id"], "outer")

    def test_large_tensors_however_they_are_cut(self):
        for count, frame_bytes, max_frame in ((37632, 16384, 16384), (300_000, 1 << 20, 1 << 22), (600, 7, 16384)):
            channel = self.dial(max_frame=max_frame)
            channel.frame_bytes = frame_bytes
            x = np.random.default_rng(count).random((count, 4), np.float32)
            calls = [channel.begin_infer("double", {"x": x + n}, request_id="i" * n) for n in range(4)]
            for n, call in enumerate(calls):
                np.testing.assert_array_equal(outputs_of(call.finish())["y"], (x + n) * 2)

    def test_interleaved_and_padded_frames(self):
        channel, x = self.dial(), np.random.default_rng(0).random((20000, 4), np.float32)
        channel.ping()
        calls = [channel.begin("ModelInfer") for _ in range(3)]
        bodies = [framed(infer_request("double", {"x": x + n})) for n in range(3)]
        for at in range(0, len(bodies[0]), 70001):
            parts = [body[at : at + 70001] for body in bodies]
            bare = frame(DATA, 0, calls[0].id, parts[0]) + frame(DATA, 0, calls[1].id, parts[1])
            channel.send(bare + frame(DATA, PADDED, calls[2].id, b"\x09" + parts[2] + bytes(9)))
        for n, call in enumerate(calls):
            channel.send(frame(DATA, END_STREAM, call.id))
            np.testing.assert_array_equal(outputs_of(call.finish())["y"], (x + n) * 2)

    def test_fields_in_any_order_and_unknown_ones(self):
        x = np.random.default_rng(0).random((500, 4), np.float32)
        entry = field(3, [500, 4]) + field(99, b"x") + field(2, "FP32") + field(1, "x") + field(5, b"")
        message = field(7, x.tobytes()) + field(50, 1.5) + field(5, entry) + field(1, "absent") + field(1, "double")
        np.testing.assert_array_equal(outputs_of(self.dial().call("ModelInfer", message))["y"], x * 2)

    def test_an_empty_tensor(self):
        self.assertEqual(self.dial().infer("double", {"x": np.zeros((0, 4), np.float32)})["y"].shape, (0, 4))

    def test_classification(self):
        message = infer_request("double", rows(1)) + output_field("y", classification=2)
        items = outputs_of(self.dial().call("ModelInfer", message))["y"]
        self.assertEqual(items, b"\x0a\0\0\0003.500000:3\x0a\0\0\0003.000000:2")

    def test_compressed_messages(self):
        channel, x = self.dial(), np.arange(40000, dtype=np.float32).reshape(-1, 4)
        message = infer_request("double", {"x": x})
        for name, compress in (("gzip", gzip.compress), ("deflate", zlib.compress)):
            for data in (framed(compress(message), True), framed(message)):
                call = channel.begin("ModelInfer", {"grpc-encoding": name})
                call.write(data, end=True)
                np.testing.assert_array_equal(outputs_of(call.finish())["y"], x * 2)
            call = channel.begin("ModelReady", {"grpc-encoding": name})
            call.write(framed(compress(field(1, "double")), True), end=True)
            self.assertEqual(call.finish()[1], [1])
        with self.failure(UNIMPLEMENTED, "snappy") as caught:
            channel.infer("double", rows(1), headers={"grpc-encoding": "snappy"})
        self.assertIn("gzip", caught.exception.headers["grpc-accept-encoding"])
        for headers, words in (({}, "grpc-encoding"), ({"grpc-encoding": "gzip"}, "gzip")):
            call = channel.begin("ModelInfer", headers)
            call.write(framed(gzip.compress(message)[:-20], True), end=True)
            with self.failure(INVALID_ARGUMENT, words):
                call.finish()

    def test_bad_requests_are_named_and_counted_for_the_model(self):
        four, raw = field(6, bytes(16)), field(7, bytes(16))
        cases = [
            (input_field("x", "FP32", [1, 4]) + field(7, bytes(15)), "has 15 bytes, but FP32 of shape [1,4] needs 16"),
            (input_field("x", "FP32", [1, 4]) + raw * 2, "2 entries, but 1 inputs"),
            (input_field("x", "FP32", [1, 4]) * 2 + raw, "none is left"),
            (input_field("x", "FP32", [1, 4]) * 2 + raw * 2, "more than once"),
            (input_field("x", "FP32", [1, 4], four) + raw, "not both"),
            (input_field("x", "FP32", [2, 4], four), "4 elements, but shape [2,4] needs 8"),
            (input_field("x", "FP32", [1, 4], field(6, bytes(15))), "middle"),
            (input_field("x", "FP32", [1, 4], field(7, bytes(32))), "belongs in fp32_contents, not in fp64_contents"),
            (input_field("x", "FP16", [1, 4], four), "only be sent in raw_input_contents"),
            (input_field("x", "INT8", [2], field(2, packed([-128, 128]))), "element 1 is 128"),
            (input_field("x", "INT8", [1], field(2, packed([-129]))), "element 0 is -129"),
            (input_field("x", "UINT16", [1], field(4, packed([65536]))), "element 0 is 65536"),
            (input_field("x", "FLOAT", [1, 4]) + raw, "'FLOAT' is none of"),
            (input_field("x", "FP32", [-1, 4]) + raw, "negative"),
            (input_field("x", "FP32", [1] * 9) + raw, "rank 9"),
            (input_field("x", "FP32", [2**40] * 2) + raw, "overflows"),
            (input_field("x", "INT32", [1, 4]) + raw, "the model takes FP32"),
            (input_field("x", "BYTES", [1], field(8, b"text")), "BYTES"),
            (input_field("x", "BYTES", [1]) + field(7, b"\x09\0\0\0text"), "only 4 bytes follow"),
            (input_field("x\0y", "FP32", [1, 4]) + raw, "NUL"),
            (input_field(b"\xff", "FP32", [1, 4]) + raw, "not UTF-8"),
            (input_field("é %41 ", "FP32", [1, 4]) + raw, "unknown input 'é %41 '"),
            (input_field("x", "FP32", [1, 4]) + raw + output_field("z"), "unknown output 'z'"),
            (input_field("x", "FP32", [1, 4]) + raw + parameters_field(4, {"priority": -1}), '"priority"'),
            (input_field("x", "FP32", [1, 4]) + raw + output_field("y", classification=True), "output 'y'"),
            (input_field("x", "FP32", [1, 4], field(6, 1)), "fp32_contents has the wrong type"),
            (b"", "is missing"),
        ]
        channel, before = self.dial(), self.client.stats("double")["inference_stats"]["fail"]["count"]
        for fields, words in cases:
            with self.subTest(words), self.failure(INVALID_ARGUMENT, "model 'double'", words):
                channel.call("ModelInfer", field(1, "double") + fields)
        self.assertEqual(self.client.stats("double")["inference_stats"]["fail"]["count"], before + len(cases))
        with self.failure(NOT_FOUND, "Request for unknown model"):
            channel.infer("double", rows(1), version="7")
        with self.failure(RESOURCE_EXHAUSTED, "names, shapes and parameters"):
            channel.call("ModelInfer", field(1, "double") + field(6, b"") * 200_000)
        self.assert_serves(channel)

    def test_bad_calls(self):
        channel, good = self.dial(), framed(infer_request("double", rows(1)))
        cases = {
            b"": "without a message",
            good[:3]: "middle of a message",
            good[:-1]: "middle of a message",
            good * 2: "one message",
            b"\2" + good[1:]: "flag",
            framed(good[5:-1]): "cut short",
            framed(field(1, 5)): "wrong type",
        }
        for data, words in cases.items():
            call = channel.begin("ModelInfer")
            call.write(data, end=True)
            with self.subTest(words), self.failure(INVALID_ARGUMENT, words):
                call.finish()
        with self.failure(UNIMPLEMENTED, "TraceSetting"):
            channel.call("TraceSetting")
        with self.failure(INVALID_ARGUMENT, "grpc-timeout"):
            channel.call("ServerLive", headers={"grpc-timeout": "5s"})
        for headers, status in (({"content-type": "application/grpc-web"}, "415"), ({":method": "GET"}, "405")):
            with self.failure(INVALID_ARGUMENT, "--http-port") as caught:
                channel.call("ServerLive", headers=headers)
            self.assertEqual(caught.exception.headers[":status"], status)
        self.assertEqual(channel.call("ServerLive", headers={"content-type": "application/grpc+proto"})[1], [1])
        raw = socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)
        self.addCleanup(raw.close)
        raw.sendall(b"GET /v2 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        self.assertNotIn(b"HTTP", b"".join(iter(lambda: raw.recv(4096), b"")))

    def test_a_stream_answers_in_order_and_outlives_a_bad_request(self):
        call = self.dial().begin("ModelStreamInfer")
        with self.workers_held():
            call.write(b"".join(framed(infer_request("double", rows(n), priority=50 - n)) for n in range(40)))
            call.send(infer_request("absent", rows(1), request_id="lost")).send(b"\xff")
            self.await_scheduling("double", waiting=40)
        for n in range(40):
            self.assertEqual(streamed_outputs(call.receive())["y"][0, 0], 2 * n)
        refused = call.receive()
        self.assertIn(b"unknown model", refused[1][0])
        self.assertEqual(parse(refused[2][0])[3], [b"lost"])
        self.assertIn(b"cut short", call.receive()[1][0])
        x = np.random.default_rng(0).random((40000, 4), np.float32)
        call.write(b"".join(framed(infer_request("double", rows(n))) for n in range(700)))
        call.send(infer_request("double", {"x": x}), end=True)
        replies = [streamed_outputs(message)["y"] for message in iter(call.receive, None)]
        self.assertEqual([y[0, 0] for y in replies[:-1]], list(range(0, 1400, 2)))
        np.testing.assert_array_equal(replies[-1], x * 2)

    def test_a_stream_may_ask_to_end_at_an_error_or_be_empty(self):
        call = self.dial().begin("ModelStreamInfer", {"triton_grpc_error": "true"})
        call.write(framed(infer_request("double", rows(1))) + framed(infer_request("absent", rows(1))))
        self.assertEqual(streamed_outputs(call.receive())["y"][0, 0], 2)
        with self.failure(NOT_FOUND):
            call.receive()
        call = self.dial().begin("ModelStreamInfer")
        call.write(b"", end=True)
        self.assertIsNone(call.receive())

    def test_a_deadline_stops_a_run_and_a_wait(self):
        channel = self.dial()
        with self.failure(DEADLINE_EXCEEDED, "deadline"):
            channel.infer("endless", ENDLESS_INPUT, headers={"grpc-timeout": "50m"})
        self.await_scheduling("endless", running=0)
        with self.workers_held():
            patient = channel.begin_infer("double", rows(2), headers={"grpc-timeout": "99999999H"})
            with self.failure(DEADLINE_EXCEEDED, "deadline"):
                channel.infer("double", rows(1), headers={"grpc-timeout": "20000u"})
            with self.failure(DEADLINE_EXCEEDED, "timeout parameter"):
                channel.infer("double", rows(1), timeout=1000)
            self.await_scheduling("double", waiting=1)
        self.assertEqual(outputs_of(patient.finish())["y"][0, 0], 4)

    def test_a_deadline_ends_a_reply_that_has_begun(self):
        channel = self.dial(stream_window=10)
        with self.failure(DEADLINE_EXCEEDED):
            channel.infer("double", rows(1), headers={"grpc-timeout": "50m"})
        self.assertEqual(channel.call("ServerLive")[1], [1])

    def test_a_reset_or_a_closed_connection_cancels(self):
        for leave in (lambda call: call.cancel(), lambda call: call.connection.close()):
            call = self.dial().begin("ModelStreamInfer")
            call.write(framed(infer_request("endless", ENDLESS_INPUT)) * 2)
            self.await_scheduling("endless", running=1, waiting=1)
            leave(call)
            self.await_scheduling("endless", running=0, waiting=0)


class EnsemblesAndImages(GrpcTest):
    COLOURS = ((200, 0, 100), (0, 50, 250), (9, 99, 9))

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        load_swatch_models(cls.daemon)
        repository, column = cls.daemon.repository, ("FP32", [-1, 1])
        put_ensemble(repository, "chain", chain("double", "double"), outputs=["y", "t1"])
        put_ensemble(repository, "slow", chain("endless"), {"x": column}, {"y": ("FP32", [1, 1])})
        put(repository / "photo/inferd.json", {"image": {"fit": "stretch", "activation": "none"}})
        steps = [step("colours", {"pixels": "pixels"}, {"scores": "scores"})]
        put_ensemble(repository, "photo", steps, {"pixels": ("UINT8", [8, 8, 3])}, {"scores": ("FP32", [3])}, 4)
        for name in ("chain", "slow", "photo"):
            cls.client.load(name)

    @staticmethod
    def image_request(model, files, is_raw=True):
        if not is_raw:
            return field(1, model) + input_field("pixels", "BYTES", [len(files)], field(8, files))
        raw = b"".join(struct.pack("<I", len(file)) + file for file in files)
        return field(1, model) + input_field("pixels", "BYTES", [len(files), 1]) + field(7, raw)

    def test_an_ensemble_is_described_and_gives_the_wanted_outputs(self):
        channel, x = self.dial(), rows(*range(5000))
        self.assertEqual(channel.call("ModelMetadata", field(1, "chain"))[3], [b"ensemble"])
        outputs = channel.infer("chain", x)
        np.testing.assert_array_equal([outputs["y"], outputs["t1"]], [x["x"] * 4, x["x"] * 2])
        outputs = outputs_of(channel.call("ModelInfer", infer_request("chain", x) + output_field("t1")))
        self.assertEqual(list(outputs), ["t1"])
        np.testing.assert_array_equal(outputs["t1"], x["x"] * 2)

    def test_a_deadline_or_a_reset_stops_an_ensembles_step(self):
        channel = self.dial()
        with self.failure(DEADLINE_EXCEEDED):
            channel.infer("slow", ENDLESS_INPUT, headers={"grpc-timeout": "50m"})
        wait_until(self.is_idle, "the step to stop")
        call = channel.begin_infer("slow", ENDLESS_INPUT)
        self.await_scheduling("endless", running=1)
        call.cancel()
        self.await_scheduling("endless", running=0)

    def test_images_raw_and_typed(self):
        channel, files = self.dial(), [plain(5 + colour[1], 7, colour) for colour in self.COLOURS]
        for model, is_raw in itertools.product(("colours", "photo"), (True, False)):
            with self.subTest(model=model, is_raw=is_raw):
                scores = outputs_of(channel.call("ModelInfer", self.image_request(model, files, is_raw)))["scores"]
                np.testing.assert_allclose(scores, [scores_of(colour) for colour in self.COLOURS], rtol=1e-5)
                message = self.image_request(model, files[2:], is_raw) + output_field("scores", classification=1)
                self.assertTrue(outputs_of(channel.call("ModelInfer", message))["scores"].endswith(":1:grün".encode()))

    def test_a_stream_of_images_keeps_its_order_past_a_bad_one(self):
        call = self.dial().begin("ModelStreamInfer")
        for colour, model in itertools.product(self.COLOURS, ("colours", "photo")):
            call.send(self.image_request(model, [swatch(colour)])).send(self.image_request(model, [b"no image"]))
        for colour in np.repeat(self.COLOURS, 2, axis=0):
            np.testing.assert_allclose(streamed_outputs(call.receive())["scores"], [scores_of(colour)], rtol=1e-5)
            self.assertIn(b"pixels", call.receive()[1][0])

    def test_images_that_are_given_up_leave_nothing(self):
        channel, message = self.dial(), self.image_request("photo", [plain(500, 500, (1, 2, 3))] * 2)
        calls = [channel.begin("ModelInfer").send(message, end=True) for _ in range(10)]
        calls[0].finish()
        for call in calls[1:5]:
            call.cancel()
        channel.close()
        wait_until(self.is_idle, "the requests to end")


class Control(GrpcTest):
    arguments = ("--allow-client-shm",)

    def test_probes_and_metadata(self):
        channel = self.dial()
        for method in ("ServerLive", "ServerReady", HEALTH + "Check"):
            self.assertEqual(channel.call(method)[1], [1])
        with self.failure(NOT_FOUND):
            channel.call(HEALTH + "Check", field(1, "other"))
        self.assertEqual(channel.begin(HEALTH + "Watch").send(field(1, "other"), end=True).receive()[1], [3])
        for name, version, verdict in (("double", "", [1]), ("double", "1", [1]), ("double", "2", []), ("no", "", [])):
            self.assertEqual(channel.call("ModelReady", field(1, name) + field(2, version))[1], verdict)

        server, by_http = channel.call("ServerMetadata"), self.client.get("/v2")
        texts = [text.decode() for text in server[1] + server[2] + server[3]]
        self.assertEqual(texts, [by_http["name"], by_http["version"], *by_http["extensions"]])
        model, platform = (
            channel.call("ModelMetadata", field(1, "double")),
            self.client.get("/v2/models/double")["platform"],
        )
        self.assertEqual((model[1], model[2], model[3]), ([b"double"], [b"1"], [platform.encode()]))
        for number, name in ((4, b"x"), (5, b"y")):
            (port,) = map(parse, model[number])
            self.assertEqual((port[1], port[2], parse_shape(port[3])), ([name], [b"FP32"], [-1, 4]))
        config = parse(channel.call("ModelConfig", field(1, "double"))[1][0])
        self.assertEqual((config[1], parse(config[5][0])[1]), ([b"double"], [b"x"]))
        for method in ("ModelMetadata", "ModelConfig", "ModelStatistics"):
            with self.failure(NOT_FOUND, "absent"):
                channel.call(method, field(1, "absent"))

    def test_statistics_and_metrics(self):
        def count(transport):
            return read_metrics(self.client).value("inferd_transport_requests_total", transport=transport)

        self.daemon.load("counted", scaling_model(3))
        channel, before = self.dial(), (count("grpc"), count("http"))
        channel.infer("counted", rows(1, 2, 3))
        stream = channel.begin("ModelStreamInfer")
        for inputs in (rows(1), {}):
            stream.send(infer_request("counted", inputs)).receive()
        self.assertEqual((count("grpc"), count("http")), (before[0] + 3, before[1] + 2))

        (stats,) = map(parse, channel.call("ModelStatistics", field(1, "counted") + field(2, "1"))[1])
        self.assertEqual([stats[number] for number in (1, 2, 4, 5)], [[b"counted"], [b"1"], [4], [2]])
        want = self.client.stats("counted")["inference_stats"]
        names = ["success", "fail", "queue", "compute_input", "compute_infer", "compute_output"]
        names += ["cache_hit", "cache_miss"]
        for number, name in enumerate(names, 1):
            duration = parse(parse(stats[6][0])[number][0])
            self.assertEqual({"count": duration[1][0], "ns": duration[2][0]}, want[name])
        self.assertEqual([parse(size)[1] for size in stats[7]], [[1], [3]])
        everyone = {parse(entry)[1][0] for entry in channel.call("ModelStatistics")[1]}
        self.assertLessEqual({b"counted", b"double", b"endless"}, everyone)

    def test_the_repository(self):
        def index(ready=0):
            return {entry[1][0]: entry for entry in map(parse, channel.call("RepositoryIndex", field(2, ready))[1])}

        channel = self.dial()
        self.daemon.add("new", scaling_model(5), version=3)
        self.daemon.add("broken", one_node_model("NoSuchOperator"))
        self.assertEqual(dict(index()[b"new"]), {1: [b"new"]})
        channel.call("RepositoryModelLoad", field(2, "new"))
        self.assertEqual(dict(index(ready=1)[b"new"]), {1: [b"new"], 2: [b"3"], 3: [b"READY"]})
        self.assertEqual(channel.infer("new", rows(1))["y"][0, 0], 5)
        channel.call("RepositoryModelUnload", field(2, "new") + parameters_field(3, {"unload_dependents": False}))
        self.assertNotIn(b"new", index(ready=1))
        with self.failure(INVALID_ARGUMENT, "NoSuchOperator"):
            channel.call("RepositoryModelLoad", field(2, "broken"))
        self.assertIn(b"NoSuchOperator", index()[b"broken"][4][0])
        channel.call("RepositoryModelLoad", field(2, "new") + parameters_field(3, {"config": '{"max_batch_size": 2}'}))
        self.assertEqual(parse(channel.call("ModelConfig", field(1, "new"))[1][0])[4], [2])
        with self.failure(NOT_FOUND):
            channel.call("RepositoryModelLoad", field(2, "absent"))
        for more, word in (
            (parameters_field(3, {"file:1/m": "x"}), "'file:1/m'"),
            (field(1, "other"), "repository_name"),
        ):
            with self.failure(UNIMPLEMENTED, word):
                channel.call("RepositoryModelLoad", field(2, "new") + more)
        for method, name in (("RepositoryModelLoad", "config"), ("RepositoryModelUnload", "unload_dependents")):
            with self.failure(INVALID_ARGUMENT, f"'{name}' must be"):
                channel.call(method, field(2, "new") + parameters_field(3, {name: 1}))

    def test_shared_memory(self):
        path, x = Path(f"/dev/shm/inferd-grpc-{os.getpid()}"), rows(1, 2)["x"]
        path.write_bytes(bytes(8) + x.tobytes() + bytes(32))
        self.addCleanup(path.unlink)
        channel, region = self.dial(), field(1, "r") + field(2, f"/{path.name}") + field(3, 8) + field(4, 64)
        channel.call("SystemSharedMemoryRegister", region)
        with self.failure(ALREADY_EXISTS):
            channel.call("SystemSharedMemoryRegister", region)
        (entry,) = map(parse, channel.call("SystemSharedMemoryStatus")[1])
        self.assertEqual((entry[1], parse(entry[2][0])), ([b"r"], parse(region)))

        place = {"shared_memory_region": "r", "shared_memory_byte_size": 32}
        message = field(1, "double") + input_field("x", "FP32", [2, 4], **place)
        reply = channel.call("ModelInfer", message + output_field("y", shared_memory_offset=32, **place))
        self.assertEqual((parse_shape(parse(reply[5][0])[3]), reply[6]), ([2, 4], [b""]))
        self.assertEqual(struct.unpack("<8f", path.read_bytes()[40:]), tuple(2 * x.ravel()))

        for method in ("SystemSharedMemoryUnregister", "CudaSharedMemoryUnregister", "CudaSharedMemoryStatus"):
            self.assertEqual(channel.call(method), {})
        with self.failure(NOT_FOUND):
            channel.call("ModelInfer", message)
        with self.failure(UNIMPLEMENTED, "CUDA"):
            channel.call("CudaSharedMemoryRegister", field(1, "r") + field(2, b"\xff\0"))


class Waiting(GrpcTest):
    """While the workers are held no load can end, as none can warm its model."""

    arguments = ("--log-level", "debug")

    def test_a_wait_for_a_load_ends_with_its_call_and_holds_up_no_other(self):
        put(self.daemon.repository / "cold/inferd.json", {"idle_lifetime": "1ms", "max_queue_length": 2})
        self.daemon.load("cold", scaling_model(3))
        channel = self.dial()
        wait_until(lambda: not channel.call("ModelReady", field(1, "cold"))[1], "the eviction")
        with self.workers_held():
            leaver, patient = (channel.begin_infer("cold", rows(value), **PATIENT) for value in (1, 2))
            with self.failure(UNAVAILABLE, "max_queue_length"):
                channel.infer("cold", rows(3))
            leaver.cancel()
            with self.failure(DEADLINE_EXCEEDED, "loading"):
                channel.infer("cold", rows(3), timeout=1000)
            with self.failure(DEADLINE_EXCEEDED, "the call's deadline"):
                channel.infer("cold", rows(3), headers={"grpc-timeout": "20m"})
        np.testing.assert_array_equal(outputs_of(patient.finish())["y"], rows(2)["x"] * 3)
        for outcome in ("cut short", "status 4", "status 0"):
            line = f"gRPC {SERVICE}ModelInfer {outcome} in "
            wait_until(lambda line=line: line in self.daemon.log(), line)


class OnDemand(RepositoryTest):
    def test_calls_wait_for_the_load(self):
        self.start(*POLLING, "--load-on-demand", "--grpc-port", 0)
        for factor, name in enumerate("abc"):
            put(self.models / f"{name}.onnx", scaling_model(factor + 1))
        put(self.models / "broken.onnx", one_node_model("NoSuchOperator"))
        wait_until(lambda: len(self.client.get("/v2/models")["models"]) == 4, "the models to be seen")
        with Channel(grpc_port(self.daemon)) as channel:
            self.assertEqual(channel.call("ModelReady", field(1, "a"))[1], [])
            self.assertEqual(channel.call("ModelMetadata", field(1, "a"))[2], [b"1"])
            channel.begin_infer("c", rows(1)).cancel()
            calls = [channel.begin_infer("b", rows(n)) for n in range(8)]
            self.assertEqual([outputs_of(call.finish())["y"][0, 0] for call in calls], list(range(0, 16, 2)))
            with failure(self, UNAVAILABLE, "NoSuchOperator"):
                channel.infer("broken", rows(1))

    def test_the_port_is_closed_unless_it_is_asked_for(self):
        self.start()
        self.assertNotIn("listening on grpc", self.daemon.log())
