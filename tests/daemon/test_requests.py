"""The routes, and what they make of good and bad requests."""

import http.client
import json

import numpy as np
from support.daemon import DTYPES, HEADER_LENGTH, Daemon, decode_reply, encode_request, strict_json
from support.onnx_writer import Graph
from support.serving import ServingTest, one_node_model, rows

INFER = "/v2/models/double/infer"


def entry(data, shape=(1, 4), name="x", datatype="FP32", **members):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data, **members}


GOOD = entry([1, 2, 3, 4])


def identity_model(dtype, shape=("N",)):
    return one_node_model("Identity", dtype=dtype, shape=shape)


class Routes(ServingTest):
    def test_the_daemon_serves_its_description_and_console(self):
        self.assertIn("/v2/health/live", self.client.get("/openapi.json")["paths"])
        for path, content_type in [("/ui", "text/html"), ("/ui/main.js", "text/javascript")]:
            headers = self.client.send("GET", path)[1]
            self.assertEqual(headers.get_content_type(), content_type)
            self.assertIn("default-src", headers["Content-Security-Policy"])
        with self.refusal(404, "not_found", "no such file"):
            self.client.get("/ui/..%2Fopenapi.json")

    def test_health_and_server_metadata(self):
        self.assertEqual(self.client.get("/v2/health/live"), {"live": True})
        self.assertEqual(self.client.get("/v2/health/ready?probe=1"), {"ready": True})
        self.assertEqual(self.client.send("HEAD", "/v2/health/live")[0], b"")
        for path in ("/v2", "/v2/"):
            server = self.client.get(path)
            self.assertEqual(server["name"], "inferd")
            self.assertIn("binary_tensor_data", server["extensions"])
        self.assertEqual(self.client.get("/v2/models"), {"models": ["double", "endless"]})

    def test_model_metadata_with_and_without_a_version(self):
        for path in ("/v2/models/double", "/v2/models/double/versions/1", "/v2/models/d%6fuble"):
            self.assertEqual(
                self.client.get(path),
                {
                    "name": "double",
                    "versions": ["1"],
                    "platform": "onnx_onnxv1",
                    "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 4]}],
                    "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1, 4]}],
                },
            )
            self.assertEqual(self.client.get(f"{path}/ready"), {"name": "double", "ready": True})

    def test_unknown_models_and_versions_are_not_found(self):
        for path in ("/v2/models/absent", "/v2/models/double/versions/2", "/v2/models/%ff%2f"):
            for method, route in (("GET", ""), ("GET", "/ready"), ("GET", "/stats"), ("POST", "/infer")):
                with self.subTest(path + route), self.refusal(404, "not_found", "Request for unknown model"):
                    self.client.send(method, path + route, b"{}")

    def test_unknown_paths_and_methods(self):
        for path in ("/v3", "/v2/health", "/v2/models/double%00x", "/v2/models/double/versions", "/a" * 500):
            with self.subTest(path[:30]), self.refusal(404, "not_found", "no route"):
                self.client.get(path)
        with self.refusal(405, "invalid", "POST") as caught:
            self.client.get(INFER)
        self.assertEqual(caught.exception.headers["Allow"], "POST")

    def test_statistics_count_rows_runs_and_failures(self):
        self.client.load("double")  # a fresh version starts from zero
        self.client.infer("double", rows(1))
        self.client.infer("double", rows(1, 2, 3))
        with self.refusal(400, "invalid"):
            self.client.infer("double", {})
        stats = self.client.stats("double")
        self.assertEqual((stats["version"], stats["inference_count"], stats["execution_count"]), ("1", 4, 2))
        self.assertGreater(stats["last_inference"], 1.6e12)
        self.assertEqual(
            {name: duration["count"] for name, duration in stats["inference_stats"].items()},
            dict.fromkeys(["success", "queue", "compute_input", "compute_infer", "compute_output"], 2)
            | {"fail": 1, "cache_hit": 0, "cache_miss": 0},
        )
        self.assertGreater(stats["inference_stats"]["compute_infer"]["ns"], 0)
        self.assertEqual([size["batch_size"] for size in stats["batch_stats"]], [1, 3])
        self.assertEqual(self.client.get("/v2/models/stats")["model_stats"][0]["batch_stats"], stats["batch_stats"])


class Inference(ServingTest):
    def post(self, *inputs, path=INFER, **members):
        return decode_reply(*self.client.send("POST", path, json.dumps({"inputs": inputs, **members}).encode()))

    def test_data_is_flat_or_nested(self):
        for data in ([1, 2, 3, 4, 5, 6, 7, 8], [[1, 2, 3, 4], [5, 6, 7, 8]]):
            reply, _ = self.post(entry(data, (2, 4)), id="ünï")
            output = {"name": "y", "datatype": "FP32", "shape": [2, 4], "data": [2, 4, 6, 8, 10, 12, 14, 16]}
            self.assertEqual(reply, {"model_name": "double", "model_version": "1", "id": "ünï", "outputs": [output]})

    def test_ragged_nesting_and_wrong_counts_are_refused(self):
        with self.refusal(400, "invalid", "double", "'x'", "[1]"):
            self.post(entry([[1, 2, 3, 4], [5, 6, 7]], (2, 4)))
        with self.refusal(400, "invalid", "double", "'x'", "3", "4"):
            self.post(entry([1, 2, 3]))

    def test_non_finite_numbers_are_read_either_way_and_written_as_strings(self):
        for data in (["NaN", "Infinity", "-Infinity", 3e38], [np.nan, np.inf, -np.inf, 3e38]):
            reply, _ = self.post(entry(data))
            self.assertEqual(reply["outputs"][0]["data"], ["NaN", "Infinity", "-Infinity", "Infinity"])

    def test_every_type_round_trips_bit_for_bit_in_any_locale(self):
        random = np.random.default_rng(2)
        with Daemon(environment={"LC_ALL": "de_DE.UTF-8"}) as daemon:
            for name in DTYPES.values():
                dtype = np.dtype(name)
                x = np.frombuffer(random.bytes(3000 * dtype.itemsize), dtype)
                if dtype.kind == "b":
                    x = random.random(3000) < 0.5
                elif dtype.kind == "f":
                    limits = np.finfo(dtype)
                    x = np.append(x[~np.isnan(x)], np.array([-0.0, limits.max, limits.tiny / 4, np.inf], dtype))
                else:
                    x = np.append(x, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))
                daemon.load(name, identity_model(dtype))
                for binary in (False, True):
                    with self.subTest(name, binary=binary):
                        self.assertEqual(daemon.client.infer(name, {"x": x}, binary)["y"].tobytes(), x.tobytes())

    def test_integers_are_never_wrapped_or_rounded(self):
        self.daemon.load("bytes", identity_model(np.uint8))
        for value in (256, -1, 1.5):
            with self.subTest(value), self.refusal(400, "invalid", "bytes", str(value)):
                self.post(entry([value], [1], datatype="UINT8"), path="/v2/models/bytes/infer")

    def test_names_types_and_shapes_must_be_the_models(self):
        cases = [
            ([GOOD, entry([1], [1], name="z")], [], ["unknown input 'z'", "'x'"]),
            ([], [], ["'x'", "missing"]),
            ([GOOD, GOOD], [], ["'x'", "more than once"]),
            ([GOOD], [{"name": "z"}], ["unknown output 'z'", "'y'"]),
            ([GOOD], [{"name": "y"}] * 2, ["'y'", "more than once"]),
            ([entry([1, 2, 3, 4], datatype="FP64")], [], ["'x'", "FP64", "FP32"]),
            ([entry([1, 2, 3], (1, 3))], [], ["x", "[1,3]", ",4]"]),
        ]
        for inputs, outputs, words in cases:
            with self.subTest(words), self.refusal(400, "invalid", "model 'double'", *words):
                self.post(*inputs, outputs=outputs)

    def test_scalars_and_empty_tensors_are_valid(self):
        self.daemon.load("scalar", identity_model(np.int64, []))
        for binary in (False, True):
            y = self.client.infer("scalar", {"x": np.array(-7)}, binary)["y"]
            self.assertEqual((y.shape, y), ((), -7))
            self.assertEqual(self.client.infer("double", rows(), binary)["y"].shape, (0, 4))

    def test_each_output_comes_in_the_form_asked_for(self):
        graph = Graph()
        x = graph.input("x", np.float32, ["N", 4])
        for op_type in ("Neg", "Abs", "Relu"):
            graph.output(graph.node(op_type, x, outputs=op_type))
        self.daemon.load("three", graph.to_bytes())
        wanted = [{"name": name, "parameters": {"binary_data": name != "Abs"}} for name in ("Relu", "Abs", "Neg")]
        # The sizes span the loop's own work and the codec threads', and copied and scattered replies.
        for count in (1, 5000, 150_000):
            inputs = rows(*range(-count // 2, count // 2))
            self.client.begin_infer("three", inputs, binary=count != 5000, outputs=wanted)
            reply, outputs = self.client.finish_infer()
            self.assertEqual(["data" in output for output in reply["outputs"]], [False, True, False])
            x = inputs["x"]
            np.testing.assert_equal(outputs, {"Relu": np.maximum(x, 0), "Abs": abs(x), "Neg": -x})

    def test_a_chunked_body_and_one_that_awaits_continue(self):
        inputs = rows(*range(20_000))
        body, headers = encode_request(inputs)
        pieces = (body[at : at + 7001] for at in range(0, len(body), 7001))
        for sent, extra in ((pieces, {}), (body, {"Expect": "100-continue"})):
            outputs = decode_reply(*self.client.send("POST", INFER, sent, headers | extra))[1]
            np.testing.assert_array_equal(outputs["y"], inputs["x"] * 2)

    def test_pipelined_requests_are_answered_in_order(self):
        raw = self.raw_socket()
        bodies = [json.dumps({"inputs": [GOOD], "id": f"turn{i}"}) for i in range(3)]
        raw.sendall("".join(f"POST {INFER} HTTP/1.1\r\nContent-Length: {len(b)}\r\n\r\n{b}" for b in bodies).encode())
        received = b""
        while b"turn2" not in received:
            received += (piece := raw.recv(4096))
            self.assertTrue(piece)
        self.assertRegex(received, b"(?s)turn0.*turn1.*turn2")

    def test_claimed_sizes_are_checked_before_they_are_believed(self):
        for shape in ([-1, 4], [2**62, 4], [2**63, 4], [1] * 9, [2**26, 4]):
            with self.subTest(shape), self.refusal(400, "invalid", "'x'"):
                self.post(entry([1, 2, 3, 4], shape))

    def test_broken_bodies_are_refused_and_keep_the_connection(self):
        body, headers = encode_request(rows(1))
        head_size = int(headers[HEADER_LENGTH])
        text = json.dumps({"inputs": [GOOD], "id": "?"}).encode()
        cases = [(b"", {}), (text[:-9], {}), (text.replace(b"?", b"\xff"), {}), (body[:-1], headers)]
        cases += [(body + b"x", headers), (body, {})]
        cases += [(body, {HEADER_LENGTH: str(size)}) for size in (head_size - 1, 10**6, 10**30, -1, "1e2")]
        connection = self.client.connection.sock
        for sent, sent_headers in cases:
            with self.subTest(sent[-20:], headers=sent_headers), self.refusal(400, "invalid", "double"):
                self.client.send("POST", INFER, sent, sent_headers)
        self.assertIs(self.client.connection.sock, connection)

    def test_lost_framing_closes_the_connection(self):
        for framing in ("Content-Length: many\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\nzz\r\n{}\r\n"):
            raw = self.raw_socket()
            raw.sendall(f"POST {INFER} HTTP/1.1\r\nHost: x\r\n{framing}".encode())
            with raw.makefile("rb") as stream:
                self.assertRegex(stream.read(), b"^HTTP/1.1 400")

    def test_a_sequence_means_nothing_to_a_model_without_state(self):
        sequence = {"sequence_id": 7, "sequence_start": True, "sequence_end": False}
        np.testing.assert_array_equal(self.client.infer("double", rows(1), parameters=sequence)["y"], 2 * rows(1)["x"])

    def test_what_would_change_the_answer_is_refused_by_name(self):
        with self.refusal(501, "unsupported", "shared_memory_region"):
            self.post(GOOD, outputs=[{"name": "y", "parameters": {"shared_memory_region": "r"}}])
        with self.refusal(501, "unsupported", "Content-Encoding", "br"):
            self.client.send("POST", INFER, b"...", {"Content-Encoding": "br"})

    def test_a_huge_claimed_body_is_refused_from_the_headers(self):
        raw = self.raw_socket()
        raw.sendall(f"POST {INFER} HTTP/1.1\r\nHost: x\r\nContent-Length: {2**40}\r\n\r\n".encode())
        with http.client.HTTPResponse(raw) as response:
            response.begin()
            self.assertEqual((response.status, strict_json(response.read())["code"]), (413, "too_large"))
