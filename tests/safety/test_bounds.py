"""A tiny file or request cannot demand much memory or time, and a large graph still gives the right answer."""

import contextlib
import gzip
import os
import re
import socket
import unittest
from pathlib import Path

import numpy as np
from support.daemon import PATIENCE_S, Client, Daemon, Refused, decode_reply, encode_request, wait_until
from support.flow_models import branch
from support.graph_shapes import SHAPES
from support.onnx_writer import Graph
from support.serving import rows

GIB = 1 << 30
# The sanitizers reserve terabytes of addresses, so with them only the resident peak is checked.
CAP = () if os.environ.get("SANITIZER_CFLAGS") else ("sh", "-c", f'ulimit -d {2 * GIB >> 10} && exec "$@"', "sh")


def ones(graph, *shape, dtype=np.float32):
    return graph.node("Expand", np.ones((), dtype), np.array(shape))


def start(*shape, dtype=np.float32):
    """An open size keeps the daemon from warming the model up."""
    graph = Graph()
    return graph, graph.input("x", dtype, shape or ["N", "M"])


class CappedTest(unittest.TestCase):
    def setUp(self):
        environment = {
            "OPENBLAS_NUM_THREADS": "1",
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=16",
        }
        limits = "--max-request-memory", "256M", "--max-tensor-size", "1G"
        self.daemon = Daemon("--threads", 1, "--device", "cpu", *limits, launcher=CAP, environment=environment)
        self.addCleanup(self.daemon.stop)
        self.client = self.daemon.client

    def tearDown(self):
        status = Path(f"/proc/{self.daemon.process.pid}/status").read_text()
        self.assertLess(int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) << 10, GIB * 3 // 4)

    def load(self, graph, *outputs):
        for name in outputs:
            graph.output(name)
        self.daemon.load("m", graph.to_bytes())

    def refusal(self, words):
        return self.assertRaisesRegex(Refused, words)


class Loading(CappedTest):
    """Unbounded, each of these files would take many gigabytes, or minutes."""

    def test_constants_that_each_would_fit(self):
        graph, x = start()
        self.load(graph, graph.node("Sum", x, *(ones(graph, 10 << 20) for _ in range(1000))))

    def test_narrow_constants_earn_no_room_by_being_folded(self):
        graph, x = start(dtype=np.int8)
        self.load(graph, graph.node("Max", x, *(ones(graph, 15 << 20, dtype=np.int8) for _ in range(1000))))

    def test_subgraphs_share_one_allowance(self):
        graph, x = start()
        condition, sizes = graph.input("c", bool, []), graph.constant(np.array([10 << 20]), "sizes")
        arms = {arm: branch("Expand", graph.constant(np.float32(1)), sizes) for arm in ("then_branch", "else_branch")}
        self.load(graph, graph.node("Sum", x, *(graph.node("If", condition, **arms) for _ in range(500))))

    def test_passes_over_a_constant_add_up(self):
        graph, x = start()
        large = ones(graph, 15 << 20)
        self.load(graph, graph.node("Sum", x, *(graph.node("ReduceMax", large) for _ in range(10000))))

    def test_a_long_product(self):
        graph, x = start()
        square = ones(graph, 2000, 2000, dtype=np.int64)
        for _ in range(1000):
            square = graph.node("MatMul", square, square)
        self.load(graph, x, square)

    def test_weights_that_are_packed_for_each_use(self):
        graph, x = start("N", "M", 2048)
        weights = graph.node("Mul", ones(graph, 2048, 2048), np.float32(1 / 2048))
        self.load(graph, *(graph.node("MatMul", x, weights, outputs=f"y{index}") for index in range(12)))
        answer = self.client.infer("m", {"x": np.full((1, 1, 2048), 3, np.float32)})
        np.testing.assert_array_equal(list(answer.values()), np.full((12, 1, 1, 2048), 3))
        self.load(graph, *(graph.node("MatMul", x, weights) for _ in range(2000)))

    def test_weights_that_packing_pads(self):
        graph, x = start("N", "M", 15 << 20)
        self.load(graph, graph.node("MatMul", x, ones(graph, 15 << 20, 1)))

    def test_tables_that_the_importer_makes(self):
        graph, x = start("N", 1, "H", "W")
        kernel = graph.constant(np.ones((1, 1, 1, 1), np.float32))
        with self.refusal("constants expand too far"):
            self.load(graph, *(graph.node("ConvTranspose", x, kernel, strides=[360, 360]) for _ in range(10000)))


class Requests(CappedTest):
    def test_a_shape_that_takes_long_to_compute(self):
        graph, x = start()
        large = ones(graph, 15 << 20)
        size = graph.node("Cast", graph.node("Size", x), to=1)
        products = [graph.node("MatMul", large, large) for _ in range(5000)]
        self.load(graph, graph.node("Expand", x, graph.node("Cast", graph.node("Sum", size, *products), to=7)))
        with self.refusal("a shape takes more than"):
            self.client.infer("m", rows(1))

    def test_results_and_workspaces_count_against_the_limits(self):
        graph, x = start()
        sizes = graph.input("sizes", np.int64, [2])
        self.load(graph, graph.node("ReduceMax", graph.node("Unique", graph.node("Expand", x, sizes))))
        for size, words in (1 << 40, "--max-tensor-size"), (1 << 25, "--max-request-memory"):
            with self.refusal(words):
                self.client.infer("m", {**rows(1), "sizes": np.array([size, 4])})

    def test_compressed_json_is_bounded_but_binary_zeros_are_not(self):
        graph, x = start()
        self.load(graph, graph.node("ReduceMax", x, outputs="y"))
        path, coding = "/v2/models/m/infer", {"Content-Encoding": "gzip"}
        body, headers = encode_request({"x": np.zeros((5 << 18, 4), np.float32)})
        reply = self.client.send("POST", path, gzip.compress(body, 1), headers | coding)
        np.testing.assert_array_equal(decode_reply(*reply)[1]["y"], [[0]])
        text = encode_request(rows(1), binary=False)[0].ljust(17 << 20)
        for length in {}, {"Inference-Header-Content-Length": str(len(text))}:
            with self.refusal("16777216 bytes that the rule for compressed JSON"):
                self.client.send("POST", path, gzip.compress(text, 1), length | coding)

    def test_bindings_of_a_large_graph_do_not_pile_up(self):
        """Each takes 14 MB."""
        graph, x = start()
        for _ in range(1000):
            x = graph.node("Slice", graph.node("Concat", *[x] * 100, axis=1), *np.array([[0], [1], [1]]))
        self.load(graph, graph.node("Neg", x, outputs="y"))
        for n_rows in range(1, 65):
            x = np.float32(np.arange(n_rows).reshape(-1, 1))
            np.testing.assert_array_equal(self.client.infer("m", {"x": x})["y"], -x)

    def test_a_loop_that_hoards(self):
        body = Graph()
        for name in ("i", "goes_on"):
            body.input(name, None, None)
        body.output("goes_on")
        body.output(body.node("Expand", "x", body.constant(np.array([1 << 20, 4]), "sizes")))
        graph, _ = start()
        self.load(graph, graph.node("Loop", np.int64(2**62), None, body=body, outputs="y"))
        with self.refusal("--max-request-memory"):
            self.client.infer("m", rows(1))


class LongSteps(CappedTest):
    def test_one_line_of_a_depthwise_convolution_can_be_stopped(self):
        """It would take a quarter of an hour."""
        graph, x = start()
        line, kernel = (graph.node("Expand", x, np.array(shape)) for shape in ([1, 2, 4 << 20], [2, 1, 1 << 20]))
        self.load(graph, graph.node("ReduceMax", graph.node("Conv", line, kernel, group=2, kernel_shape=[1 << 20])))

        def n_running():
            return self.client.stats("m")["scheduling"]["running"]

        def cpu_ticks():
            return int(Path(f"/proc/{self.daemon.process.pid}/stat").read_text().split()[13])

        with Client(self.daemon.port) as client:
            client.begin_infer("m", {"x": np.ones((1, 1), np.float32)})
            wait_until(n_running, "the run to begin")
            first_ticks = cpu_ticks()
            wait_until(lambda: cpu_ticks() > first_ticks + 20, "the run to reach the convolution")
        wait_until(lambda: not n_running(), "the run to stop")

    def test_a_line_that_is_cut_up_gives_the_same(self):
        rng = np.random.default_rng(1)
        x, kernel = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((2, 16, 5000), (16, 1, 2000)))
        graph, name = start(*x.shape)
        self.load(graph, graph.node("Conv", name, kernel, group=16, strides=[2], pads=[1500, 700], outputs="y"))
        lines = np.pad(x, [(0, 0), (0, 0), (1500, 700)])
        wanted = [[np.correlate(image[c], kernel[c, 0])[::2] for c in range(16)] for image in lines]
        np.testing.assert_array_equal(self.client.infer("m", {"x": x})["y"], wanted)

    def test_a_deep_product_in_smaller_blocks_gives_the_same(self):
        graph, x = start()
        left = graph.node("Expand", x, np.array([1, 20000]))
        right = graph.node("Expand", graph.input("z", np.float32, [1, 512]), np.array([20000, 1]))
        self.load(graph, graph.node("MatMul", left, right, outputs="y"))
        x, z = np.float32(np.arange(130).reshape(-1, 1) % 17), np.float32(np.arange(512).reshape(1, -1) % 7)
        np.testing.assert_array_equal(self.client.infer("m", {"x": x, "z": z})["y"], 20000 * x * z)

    def test_samples_that_one_bin_cannot_take(self):
        graph, x = start(1, 5000, 1, 1)
        with self.refusal("too high for so many channels"):
            self.load(graph, graph.node("RoiAlign", x, np.ones((1, 4), np.float32), np.array([0]), sampling_ratio=256))


class LargeGraphs(CappedTest):
    def test_more_live_tensors_and_deeper_concats_than_the_planner_tracks(self):
        x = rows(1, 2)["x"]
        for name, wanted in ("all alive at once", 1000 * x + sum(range(1000))), ("nested concats", -x):
            self.daemon.load("m", SHAPES[name](2000))
            np.testing.assert_array_equal(self.client.infer("m", {"x": x})["y"], wanted)

    def test_thousands_of_binary_outputs(self):
        x = rows(1)["x"]
        self.daemon.load("m", SHAPES["outputs"](9000))
        with Client(self.daemon.port) as client:
            answer = client.infer("m", {"x": x})
        np.testing.assert_array_equal(list(answer.values()), x + np.arange(9000).reshape(-1, 1, 1))

    def test_headers_that_fill_the_connections_memory(self):
        """What follows the request keeps the rest of that memory in use."""
        self.daemon.load("m", SHAPES["outputs"](200))
        body, headers = encode_request(rows(*range(8)))
        lines = [f"{name}: {value}" for name, value in {**headers, "Content-Length": len(body)}.items()]
        for n_fillers in range(940, 1040, 5):
            head = "\r\n".join(["POST /v2/models/m/infer HTTP/1.1", "Host: localhost", *lines, *["a: b"] * n_fillers])
            raw = socket.create_connection(("127.0.0.1", self.daemon.port), PATIENCE_S)
            with raw, contextlib.suppress(ConnectionError):
                raw.sendall(f"{head}\r\n\r\n".encode() + body + b"G" * 100_000)
                raw.recv(12)

        x = np.ones((300, 4), np.float32)
        self.client.headers["Cookie"] = "a=b"  # which also has the answer copied
        answer = self.client.infer("m", {"x": x})
        np.testing.assert_array_equal(list(answer.values()), x + np.arange(200).reshape(-1, 1, 1))
