"""Triton's extensions to infer over HTTP: classification, raw requests, BYTES and compression."""

import base64
import gzip
import json
import socket
import struct
import unittest
import zlib

import numpy as np
from support.daemon import (
    DTYPES,
    HEADER_LENGTH,
    Daemon,
    decode_reply,
    encode_request,
    model_path,
    strict_json,
    wait_until,
)
from support.ensembles import pair_model
from support.observing import read_metrics
from support.serving import ENDLESS_INPUT, PATIENT, ServingTest, one_node_model, rows, scaling_model
from support.vision import load_swatch_models, scores_of, swatch

INFER = "/v2/models/double/infer"
RAW = {HEADER_LENGTH: "0"}
MANY_ROWS = rows(*range(100))  # enough for an answer that is worth compressing


def identity_model(dtype, shape=("N", "C")):
    return one_node_model("Identity", dtype=dtype, shape=shape)


def best_of(row, count):
    """The plain reference: a stable sort, and C's %f."""
    order = sorted(range(len(row)), key=lambda i: -row[i])[:count]
    return [f"{row[i]:f}:{i}" if isinstance(row[i], float) else f"{row[i]}:{i}" for i in order]


class Classification(ServingTest):
    def classify(self, model, x, count, route="infer"):
        wanted = [{"name": "y", "parameters": {"classification": count, "binary_data": False}}]
        return self.client.send("POST", f"{model_path(model)}/{route}", *encode_request({"x": x}, outputs=wanted))[0]

    def classes(self, model, x, count):
        (output,) = strict_json(self.classify(model, x, count))["outputs"]
        self.assertEqual(output["datatype"], "BYTES")
        return np.array(output["data"], object).reshape(output["shape"]).tolist()

    def test_the_answers_are_those_that_triton_gave(self):
        self.daemon.load("scores", identity_model(np.float32))
        x = np.array([[1, 3, 3, -0.0], [1e20, -2, 5, 5]], np.float32)
        want = [
            ["3.000000:1", "3.000000:2", "1.000000:0", "-0.000000:3"],
            ["100000002004087734272.000000:0", "5.000000:2", "5.000000:3", "-2.000000:1"],
        ]
        self.assertEqual(self.classes("scores", x, 9), want)
        self.assertEqual(self.classes("scores", x, 3), [row[:3] for row in want])
        self.daemon.load("unbatched", identity_model(np.int8, (2, 2)))
        x = np.array([[-5, 7], [-128, 7]], np.int8)
        self.assertEqual(self.classes("unbatched", x, 4), ["7:1", "7:3", "-5:0", "-128:2"])

    def test_every_type_of_number_is_ranked_by_its_value(self):
        random = np.random.default_rng(1)
        for dtype in (np.dtype(name) for name in DTYPES.values() if name != "bool"):
            self.daemon.load(dtype.name, identity_model(dtype))
            x = random.integers(0, 256, (3, 200 * dtype.itemsize), np.uint8).view(dtype)
            x[~np.isfinite(x)] = 0
            x[:, 100:120] = x[:, :20]
            for count in (1, 7, 200):
                with self.subTest(dtype.name, count=count):
                    self.assertEqual(self.classes(dtype.name, x, count), [best_of(row, count) for row in x.tolist()])

    def test_nan_comes_last_and_tiny_numbers_keep_their_order(self):
        self.daemon.load("odd", identity_model(np.float32))
        x = np.array([[np.nan, -np.inf, 0, 0, np.inf]], np.float32)
        x.view(np.uint32)[0, 2:4] = 1, 2
        self.assertEqual(self.classes("odd", x, 5), [["inf:4", "0.000000:3", "0.000000:2", "-inf:1", "nan:0"]])

    def test_large_and_empty_outputs(self):
        self.daemon.load("wide", identity_model(np.float32))
        x = np.random.default_rng(2).standard_normal((2, 40_000), np.float32)
        self.assertEqual(self.classes("wide", x, 300), [best_of(row, 300) for row in x.tolist()])
        self.assertEqual(self.classes("wide", x[:, :0], 3), [[], []])
        with self.refusal(413, "too_large", "output 'y'", "280000 items"):
            self.classify("wide", np.zeros((7, 40_000), np.float32), 10**9)

    def test_labels_follow_and_binary_items_carry_their_lengths(self):
        self.daemon.add("pets", scaling_model(1))
        (self.daemon.repository / "pets" / "labels.txt").write_bytes('cat\r\n"big": dög\r\n'.encode())
        self.client.load("pets")
        x = np.array([[2, 3, 1, 0]], np.float32)
        want = ['3.000000:1:"big": dög', "2.000000:0:cat", "1.000000:2"]
        self.assertEqual(self.classes("pets", x, 3), [want])
        request = encode_request({"x": x}, outputs=[{"name": "y", "parameters": {"classification": 3}}])
        body, headers = self.client.send("POST", "/v2/models/pets/infer", *request)
        raw = b"".join(struct.pack("<I", len(item)) + item for item in map(str.encode, want))
        cut = int(headers[HEADER_LENGTH])
        self.assertEqual(body[cut:], raw)
        self.assertEqual(json.loads(body[:cut])["outputs"][0]["parameters"], {"binary_data_size": len(raw)})

    def test_each_piece_of_a_stream_has_its_own_classes(self):
        x = np.random.default_rng(3).standard_normal((70, 4), np.float32)
        lines = self.classify("double", x, 2, "infer_stream").splitlines()
        self.assertGreater(len(lines), 1)
        got = [item for line in lines for item in json.loads(line)["outputs"][0]["data"]]
        self.assertEqual(got, [item for row in (2 * x).tolist() for item in best_of(row, 2)])

    def test_wrong_wishes_are_refused(self):
        for count in (-1, 1.5, "2", True):
            with self.subTest(count), self.refusal(400, "invalid", "output 'y'", "classification", "whole number"):
                self.classify("double", rows(1)["x"], count)
        self.daemon.load("flags", identity_model(np.bool_))
        with self.refusal(400, "invalid", "classification", "BOOL"):
            self.classify("flags", np.ones((1, 2), bool), 1)
        with self.refusal(400, "invalid", "classification", "belongs to an output"):
            self.client.infer("double", rows(1), parameters={"classification": 2})


class RawAndBytes(ServingTest):
    arguments = ("--max-tensor-size", "64K")

    def post_raw(self, model, body):
        reply, outputs = decode_reply(*self.client.send("POST", f"{model_path(model)}/infer", body, RAW))
        self.assertNotIn("data", reply["outputs"][0])
        return outputs["y"]

    def test_the_size_of_a_raw_body_tells_the_shape(self):
        x = np.arange(12, dtype=np.float32)
        for shape, want in [(("N", 4), (3, 4)), (("N", "C"), (1, 12)), (("N", "C", 2), (1, 6, 2)), ((2, 6), (2, 6))]:
            with self.subTest(shape):
                name = "x".join(map(str, shape))
                self.daemon.load(name, scaling_model(2, shape))
                y = self.post_raw(name, x.tobytes())
                self.assertEqual((y.shape, y.ravel().tolist()), (want, (2 * x).tolist()))

    def test_a_raw_bool_is_true_unless_it_is_zero(self):
        self.daemon.load("not", one_node_model("Not", dtype=np.bool_))
        self.assertEqual(self.post_raw("not", bytes([0, 1, 2, 255])).tobytes(), bytes([1, 0, 0, 0]))

    def test_a_raw_body_that_fits_no_shape_is_refused(self):
        with self.refusal(400, "invalid", "raw request", "17 bytes", "a multiple of 16"):
            self.post_raw("double", bytes(17))
        with self.refusal(400, "invalid", "empty"):
            self.post_raw("double", b"")
        with self.refusal(413, "too_large", "--max-tensor-size"):
            self.post_raw("double", bytes((64 << 10) + 16))
        self.daemon.load("pair", pair_model())
        with self.refusal(400, "invalid", "raw request", "one input, but has 2"):
            self.post_raw("pair", bytes(16))
        self.daemon.load("loose", scaling_model(2, ("N", "H", "W")))
        with self.refusal(400, "invalid", "raw request", "more than one size"):
            self.post_raw("loose", bytes(16))

    def test_a_raw_body_may_be_an_image_file(self):
        load_swatch_models(self.daemon)
        outputs = decode_reply(*self.client.send("POST", "/v2/models/colours/infer", swatch((200, 0, 50)), RAW))[1]
        np.testing.assert_allclose(outputs["scores"], [scores_of((200, 0, 50))], rtol=1e-5)
        with self.refusal(400, "invalid", "raw request", "17 bytes"):
            self.post_raw("colours", bytes(17))

    def test_images_read_the_same_in_every_form_of_bytes(self):
        load_swatch_models(self.daemon)
        colours = [(200, 0, 50), (10, 250, 90)]
        files = [swatch(colour) for colour in colours]
        raw = b"".join(struct.pack("<I", len(file)) + file for file in files)
        for form, tail in [
            ({"data": [{"b64": base64.b64encode(file).decode()} for file in files]}, b""),
            ({"data": [base64.b64encode(files[0]).decode(), base64.encodebytes(files[1]).decode()]}, b""),
            ({"parameters": {"binary_data_size": len(raw)}}, raw),
        ]:
            head = json.dumps({"inputs": [{"name": "pixels", "datatype": "BYTES", "shape": [2], **form}]}).encode()
            for route in ("infer", "infer_stream"):
                with self.subTest(route, form=form):
                    reply = self.client.send(
                        "POST", f"/v2/models/colours/{route}", head + tail, {HEADER_LENGTH: str(len(head))}
                    )
                    want = [scores_of(colour) for colour in colours]
                    np.testing.assert_allclose(decode_reply(*reply)[1]["scores"], want, rtol=1e-5)

    def test_damaged_bytes_are_refused(self):
        for raw, words in [
            (b"\2\0\0\0ab", "ends after 1"),
            (b"\xff\xff\xff\xffab", "4294967295"),
            (bytes(9), "left over"),
            (b"\0\0\0\0\5\0\0\0/9j/*", "element 1: the text is not base64"),
        ]:
            entry = {"name": "x", "datatype": "BYTES", "shape": [2], "parameters": {"binary_data_size": len(raw)}}
            head = json.dumps({"inputs": [entry]}).encode()
            with self.subTest(words), self.refusal(400, "invalid", "input 'x'", words):
                self.client.send("POST", INFER, head + raw, {HEADER_LENGTH: str(len(head))})

    def test_bytes_are_refused_where_the_model_takes_no_image(self):
        body = json.dumps({"inputs": [{"name": "x", "datatype": "BYTES", "shape": [1], "data": ["text"]}]})
        for route in ("infer", "infer_stream"):
            with self.subTest(route), self.refusal(400, "invalid", "double", "'x'"):
                self.client.send("POST", f"/v2/models/double/{route}", body)


def bare_deflate(data):
    packer = zlib.compressobj(wbits=-15)
    return packer.compress(data) + packer.flush()


class Compression(ServingTest):
    arguments = ("--max-body-size", "1M")

    def post(self, body, coding, headers=(), path=INFER):
        return self.client.send("POST", path, body, {**dict(headers), "Content-Encoding": coding})

    def test_compressed_requests_read_like_plain_ones(self):
        inputs = rows(*range(3000))
        ways = [
            ("gzip", gzip.compress),
            ("GZip", lambda body: gzip.compress(body[:99]) + gzip.compress(body[99:])),
            ("deflate", zlib.compress),
            ("deflate", bare_deflate),
            ("identity", bytes),
            ("gzip", lambda body: iter([gzip.compress(body)[:50], gzip.compress(body)[50:]])),  # in chunks
        ]
        for binary in (False, True):
            body, headers = encode_request(inputs, binary)
            for number, (coding, pack) in enumerate(ways):
                with self.subTest(number, binary=binary):
                    outputs = decode_reply(*self.post(pack(body), coding, headers))[1]
                    np.testing.assert_array_equal(outputs["y"], 2 * inputs["x"])

    def test_other_routes_and_raw_requests_inflate_too(self):
        index = strict_json(self.post(gzip.compress(b'{"ready":true}'), "gzip", path="/v2/repository/index")[0])
        self.assertIn("double", [entry["name"] for entry in index])
        x = rows(1, 2)["x"]
        np.testing.assert_array_equal(decode_reply(*self.post(gzip.compress(x.tobytes()), "gzip", RAW))[1]["y"], 2 * x)

    def test_classify_and_predict_are_compressed_both_ways(self):
        load_swatch_models(self.daemon)
        for path, body in [
            ("/v2/models/colours/classify", swatch((0, 0, 200))),
            ("/v2/models/boxes/detect", swatch((0, 0, 200))),
            ("/v1/models/double:predict", b'{"instances": [[1, 2, 3, 4]]}'),
        ]:
            with self.subTest(path):
                packed = self.post(gzip.compress(body), "gzip", {"Accept-Encoding": "deflate, identity;q=0"}, path)[0]
                self.assertEqual(zlib.decompress(packed), self.client.send("POST", path, body)[0])

    def test_a_compressed_request_loads_its_model_on_demand(self):
        body, headers = encode_request(MANY_ROWS, parameters=PATIENT)
        headers |= {"Content-Encoding": "gzip", "Accept-Encoding": "gzip"}
        with Daemon("--model-repository", self.daemon.repository, "--load-on-demand", repository=False) as daemon:
            packed, got = daemon.client.send("POST", INFER, gzip.compress(body), headers)
        np.testing.assert_array_equal(decode_reply(gzip.decompress(packed), got)[1]["y"], 2 * MANY_ROWS["x"])

    def test_the_limit_holds_to_the_byte_after_inflating(self):
        body = encode_request(rows(1), binary=False)[0]
        for coding, pack in (("gzip", gzip.compress), ("deflate", zlib.compress)):
            self.post(pack(body.ljust(1 << 20)), coding)
            for size in ((1 << 20) + 1, 8 << 20):
                with self.subTest(coding, size=size), self.refusal(413, "too_large", "inflates", "--max-body-size"):
                    self.post(pack(body.ljust(size)), coding)

    def test_damaged_data_is_refused(self):
        plain = encode_request(rows(1), binary=False)[0]
        packed = gzip.compress(plain)
        for body, words in [
            (plain, "not valid gzip"),
            (packed[:-1], "cut short"),
            (b"", "empty"),
            (packed + b"more", "4 bytes follow"),
            (packed[:-8] + bytes(4) + packed[-4:], "data check"),
        ]:
            with self.subTest(words), self.refusal(400, "invalid", "double", words):
                self.post(body, "gzip")

    def test_a_call_without_a_body_may_name_a_coding(self):
        """Clients set their headers once, for all calls."""
        body = self.client.send("GET", "/v2/health/live", None, {"Content-Encoding": "gzip"})[0]
        self.assertEqual(strict_json(body), {"live": True})

    def coding_of(self, accepted, inputs=MANY_ROWS, agent="test"):
        headers = {"Accept-Encoding": accepted, "User-Agent": agent}
        return self.client.send("POST", INFER, encode_request(inputs, binary=False)[0], headers)[1]["Content-Encoding"]

    def test_an_answer_is_compressed_when_that_is_asked_for_on_purpose(self):
        for accepted, want in [
            ("gzip", "gzip"),
            ("deflate,", "deflate"),
            ("gzip;q=0, deflate", "deflate"),
            ("deflate, gzip, identity;q=0", "deflate"),
            ("br, zstd, GZIP, deflate, *;q=0", "gzip"),
            ("identity;q=0,gzip;q=0.1,deflate", "deflate"),
            ("gzip ; q=0.25, deflate;Q=0.251, identity;q=0.0", "deflate"),
            ("gzip;q=0, deflate;q=0.000", None),
            ("gzip;q=0.5, identity, *;q=0", None),
            ("gzipped", None),
            ("*", None),
        ]:
            with self.subTest(accepted):
                self.assertEqual(self.coding_of(accepted), want)

    def test_what_libraries_ask_for_unbidden_stays_plain_on_loopback(self):
        for agent, accepted in [
            ("python-requests/2.32.3", "gzip, deflate"),
            ("Mozilla/5.0", "gzip, deflate, br, zstd"),
            ("Ruby", "gzip;q=1.0,deflate;q=0.6,identity;q=0.3"),
            ("Go-http-client/1.1", "gzip"),
            ("okhttp/4.12.0", "gzip"),
        ]:
            with self.subTest(agent):
                self.assertIsNone(self.coding_of(accepted, agent=agent))

    def test_a_tiny_answer_stays_plain_unless_that_is_refused(self):
        self.assertIsNone(self.coding_of("gzip", rows(1)))
        self.assertEqual(self.coding_of("gzip, identity;q=0", rows(1), "Go-http-client/1.1"), "gzip")

    def test_answers_inflate_to_the_plain_ones(self):
        noise = np.random.default_rng(4).standard_normal((9000, 4), np.float32)
        mixed = np.concatenate([noise, np.zeros_like(noise), noise])
        for x, binary, most in [(noise[:40], False, 1), (noise, False, 0.6), (noise, True, 1.01), (mixed, True, 0.95)]:
            body, headers = encode_request({"x": x}, binary)
            plain, plain_headers = self.client.send("POST", INFER, body, headers)
            for coding, unpack in (("gzip", gzip.decompress), ("deflate", zlib.decompress)):
                with self.subTest(coding, rows=len(x), binary=binary):
                    packed, got = self.client.send("POST", INFER, body, {**headers, "Accept-Encoding": coding})
                    self.assertEqual(unpack(packed), plain)
                    self.assertLess(len(packed), most * len(plain))
                    for name in ("Content-Type", HEADER_LENGTH):
                        self.assertEqual(got.get_all(name), plain_headers.get_all(name))

    def test_errors_and_reports_stay_plain(self):
        """tritonclient's asyncio client accepts gzip on every call, but inflates only infer's answers."""
        accepted = {"Accept-Encoding": "gzip, identity;q=0"}
        for method, path in (("GET", "/v2"), ("POST", "/v2/repository/index")):
            self.assertNotIn("Content-Encoding", self.client.send(method, path, None, accepted)[1])
        with self.refusal(400, "invalid", "inputs"):
            self.client.send("POST", INFER, b"{}", accepted)

    def test_a_large_body_is_not_parsed_for_a_client_that_has_left(self):
        def errors():
            metrics = read_metrics(self.client)
            return np.array([metrics.value("inferd_errors_total", code=code) for code in ("cancelled", "invalid")])

        def is_cancelled():
            before, raw = errors(), self.raw_socket()
            raw.sendall(head.encode() + body, socket.MSG_MORE)  # so that the hang-up comes in the same packet
            raw.shutdown(socket.SHUT_WR)
            wait_until(lambda: any(errors() > before), "the refusal")
            return list(errors() - before) == [1, 0]

        body = gzip.compress(b"no JSON".ljust(1 << 19))
        head = f"POST {INFER} HTTP/1.1\r\nHost: x\r\nContent-Encoding: gzip\r\nContent-Length: {len(body)}\r\n\r\n"
        self.assertTrue(any(is_cancelled() for _ in range(5)))  # the kernel holds a packet back for only 200 ms

    def test_a_client_that_leaves_cancels_its_compressed_request(self):
        body, headers = encode_request(ENDLESS_INPUT)
        for waits in (True, False):
            with self.connect() as client:
                client.begin(
                    "POST", "/v2/models/endless/infer", gzip.compress(body), {**headers, "Content-Encoding": "gzip"}
                )
                if waits:
                    self.await_scheduling("endless", running=1)
            self.await_scheduling("endless", running=0)


class LittleMemory(ServingTest):
    arguments = ("--max-request-memory", "2M")
    packers = (("gzip", gzip.compress), ("deflate", zlib.compress))

    def test_what_fits_plain_fits_compressed(self):
        x = np.random.default_rng(5).standard_normal((32_000, 4), np.float32)
        body, headers = encode_request({"x": x})
        for coding, pack in self.packers:
            with self.subTest(coding):
                reply = self.client.send("POST", INFER, pack(body), {**headers, "Content-Encoding": coding})
                np.testing.assert_array_equal(decode_reply(*reply)[1]["y"], 2 * x)

    def test_what_could_never_fit_is_not_worth_a_retry(self):
        for coding, pack in self.packers:
            with self.subTest(coding), self.refusal(413, "too_large", "inflates", "--max-request-memory"):
                self.client.send("POST", INFER, pack(bytes(3 << 20)), {"Content-Encoding": coding})
        inputs = {"x": np.zeros((40_000, 4), np.float32)}
        with self.refusal(413, "too_large", "the reply as JSON", "--max-request-memory"):
            self.client.infer("double", inputs, parameters={"binary_data_output": False})


if __name__ == "__main__":
    unittest.main()
