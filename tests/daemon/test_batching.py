"""Merged or apart, each request gets the answer that it gets alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.daemon import Client
from support.onnx_writer import Graph
from support.serving import ServingTest, one_node_model, rows, scaling_model
from support.workloads import batch_sizes

RANDOM = np.random.default_rng(1)
WEIGHTS = RANDOM.standard_normal((64, 16)).astype(np.float32)
TABLE = RANDOM.standard_normal((10, 3)).astype(np.float32)


def dense_model(batch="N"):
    graph = Graph()
    sums = graph.node("MatMul", graph.input("x", np.float32, [batch, 64]), WEIGHTS, outputs="sums")
    graph.output(sums)
    graph.output(graph.node("Relu", sums, outputs="rectified"))
    return graph.to_bytes()


def dense_input(count=1):
    return {"x": RANDOM.standard_normal((count, 64)).astype(np.float32)}


def assert_dense_answer(inputs, outputs):
    sums = inputs["x"].astype(np.float64) @ WEIGHTS
    for name, got in outputs.items():
        np.testing.assert_allclose(got, sums if name == "sums" else np.maximum(sums, 0), rtol=1e-4, atol=1e-4)


def ragged_model():
    graph = Graph()
    x = graph.input("x", np.float32, ["total"])
    lengths = [graph.input(name, np.int64, ["B"]) for name in ("row_lengths", "col_lengths")]
    graph.node("SequenceTopkAvgPooling", x, *lengths, outputs="out", domain="ai.inferd", channel_num=1, topks=[1, 3])
    graph.output("out")
    return graph.to_bytes()


def ragged_case(sequences):
    """Return a request and its answer, by the operator's definition."""
    heights, widths = RANDOM.integers(0, 5, (2, sequences))
    blocks = [RANDOM.standard_normal(shape).astype(np.float32) for shape in zip(heights, widths, strict=True)]
    want = [[np.sort(row)[::-1][:k].sum() / k for k in (1, 3)] for block in blocks for row in block]
    x = np.concatenate([block.ravel() for block in blocks])
    return {"x": x, "row_lengths": heights, "col_lengths": widths}, np.reshape(want, (-1, 2))


class Batching(ServingTest):
    arguments = ("--max-batch-rows", 8)

    def backlog(self, model, requests):
        with self.workers_held():
            return self.queue_up(model, requests)

    def answers(self, model, requests):
        return [client.finish_infer()[1] for client in self.backlog(model, requests)]

    def load_merging(self, name, model):
        self.daemon.load(name, model)
        self.await_scheduling(name, merges=True)

    def test_32_clients_of_one_row_merge_and_get_their_own_answers(self):
        self.load_merging("dense", dense_model())
        requests = [dense_input() for _ in range(32)]
        merged = self.answers("dense", requests)
        stats = self.client.stats("dense")
        self.assertEqual((stats["inference_count"], stats["inference_stats"]["success"]["count"]), (32, 32))
        self.assertLess(stats["execution_count"], 32)
        for inputs, outputs in zip(requests, merged, strict=True):
            assert_dense_answer(inputs, outputs)
            np.testing.assert_allclose(outputs["sums"], self.client.infer("dense", inputs)["sums"], 1e-5, 1e-5)

    def test_the_limit_counts_rows_and_bounds_only_merging(self):
        self.load_merging("rows", dense_model())
        requests = [dense_input(count) for count in [3] * 15 + [20, 0]]
        for inputs, outputs in zip(requests, self.answers("rows", requests), strict=True):
            assert_dense_answer(inputs, outputs)
        sizes = batch_sizes(self.client, "rows")
        self.assertEqual(sizes[20], 1)
        self.assertEqual(max(sizes.keys() - {20}), 6)

    def test_requests_of_other_shapes_run_apart_and_unpadded(self):
        self.daemon.load("soft", one_node_model("Softmax", shape=["N", "W"]))
        requests = [{"x": RANDOM.random((1, width), np.float32)} for width in range(1, 13)]
        for inputs, outputs in zip(requests, self.answers("soft", requests), strict=True):
            np.testing.assert_allclose(outputs["y"], np.exp(inputs["x"]) / np.exp(inputs["x"]).sum(), rtol=1e-5)
        self.assertEqual(batch_sizes(self.client, "soft"), {1: 12})

    def test_waiting_requests_keep_the_version_that_accepted_them(self):
        self.load_merging("grows", scaling_model(10))
        with self.workers_held():
            old = self.queue_up("grows", [rows(i) for i in range(6)])
            self.daemon.add("grows", scaling_model(20), version=2)
            loader = self.connect()
            loader.begin("POST", "/v2/repository/models/grows/load")
        loader.finish()
        for i, client in enumerate(old):
            reply, outputs = client.finish_infer()
            self.assertEqual(reply["model_version"], "1")
            np.testing.assert_array_equal(outputs["y"], rows(i)["x"] * 10)
        np.testing.assert_array_equal(self.client.infer("grows", rows(1))["y"], rows(1)["x"] * 20)

    def test_rows_that_affect_each_other_never_merge_and_the_status_says_why(self):
        models = {
            "softmax0": (one_node_model("Softmax", axis=0), np.ones_like),
            "peak": (one_node_model("ReduceMax", axes=[0]), np.array),
            "turned": (one_node_model("Transpose"), np.transpose),
        }
        for name, (model, expected) in models.items():
            with self.subTest(name):
                self.daemon.load(name, model)
                requests = [rows(i) for i in range(10)]
                for inputs, outputs in zip(requests, self.answers(name, requests), strict=True):
                    np.testing.assert_allclose(outputs["y"], expected(inputs["x"]), rtol=1e-6)
                stats = self.client.stats(name)
                self.assertEqual(stats["execution_count"], 10)
                self.assertFalse(stats["scheduling"]["merges"])
                line = f"model '{name}': requests run apart: {stats['scheduling']['reason']}\n"
                self.assertEqual(self.daemon.log().count(line), 1)

    def test_a_member_that_fails_in_a_kernel_fails_alone(self):
        graph = Graph()
        graph.output(graph.node("Gather", TABLE, graph.input("x", np.int64, ["N"]), outputs="y"))
        self.daemon.load("lookup", graph.to_bytes())
        self.assertFalse(self.client.stats("lookup")["scheduling"]["merges"])  # valid indices cannot be invented
        self.answers("lookup", [{"x": np.array([i])} for i in range(2)])
        self.await_scheduling("lookup", merges=True)

        indices = [99 if i % 4 == 3 else i % 10 for i in range(24)]
        for index, client in zip(indices, self.backlog("lookup", [{"x": np.array([i])} for i in indices]), strict=True):
            if index == 99:
                with self.refusal(400, "invalid", "lookup", "99"):
                    client.finish_infer()
            else:
                np.testing.assert_array_equal(client.finish_infer()[1]["y"], TABLE[[index]])
        counts = self.client.stats("lookup")["inference_stats"]
        self.assertEqual((counts["success"]["count"], counts["fail"]["count"]), (20, 6))

    def test_a_model_exported_for_one_row_is_rebatched(self):
        self.load_merging("single", dense_model(batch=1))
        self.assertEqual(self.client.get("/v2/models/single")["inputs"][0]["shape"], [-1, 64])
        requests = [dense_input(1 + i % 2) for i in range(16)]
        for inputs, outputs in zip(requests, self.answers("single", requests), strict=True):
            assert_dense_answer(inputs, outputs)
        self.assertGreater(max(batch_sizes(self.client, "single")), 2)

    def test_a_fixed_batch_that_cannot_be_rebatched_is_served_unmerged(self):
        self.daemon.load("fixed", one_node_model("Softmax", shape=[2, 4], axis=0))
        for outputs in self.answers("fixed", [rows(i, i) for i in range(8)]):
            np.testing.assert_allclose(outputs["y"], np.full((2, 4), 0.5), rtol=1e-6)
        self.assertEqual(self.client.stats("fixed")["execution_count"], 8)
        self.assertEqual(self.daemon.log().count("model 'fixed': requests run apart"), 1)
        with self.refusal(400, "invalid", "fixed", "[1,4]"):
            self.client.infer("fixed", rows(1))

    def test_ragged_requests_merge_by_concatenation(self):
        self.daemon.load("ragged", ragged_model())
        cases = [ragged_case(1 + i % 2) for i in range(32)]
        for (_, want), outputs in zip(cases, self.answers("ragged", [inputs for inputs, _ in cases]), strict=True):
            np.testing.assert_allclose(outputs["out"], want, rtol=1e-5, atol=1e-6)
        self.assertTrue(self.client.stats("ragged")["scheduling"]["merges"])
        self.assertGreater(max(batch_sizes(self.client, "ragged")), 2)

    def test_ragged_sizes_that_would_cancel_out_are_refused_before_they_meet(self):
        self.daemon.load("uneven", ragged_model())
        lengths = {"row_lengths": np.array([2]), "col_lengths": np.array([2])}
        with self.workers_held():
            for size in (3, 5):
                with self.refusal(400, "invalid", "length"):
                    self.client.infer("uneven", {"x": np.ones(size, np.float32), **lengths})


class Concurrency(ServingTest):
    threads = 3

    def test_any_mix_of_requests_gets_its_own_answers(self):
        self.daemon.load("dense", dense_model())

        def converse(seed):
            random = np.random.default_rng(seed)
            with Client(self.daemon.port) as client:
                for turn in range(40):
                    inputs = {"x": random.standard_normal((random.choice([0, 1, 1, 2, 40]), 64)).astype(np.float32)}
                    names = list(random.permutation(["sums", "rectified"])[: random.integers(1, 3)])
                    wanted = [{"name": name} for name in names]
                    client.begin_infer("dense", inputs, turn % 3 > 0, id=f"{seed}-{turn}", outputs=wanted)
                    reply, outputs = client.finish_infer()
                    self.assertEqual((reply["id"], list(outputs)), (f"{seed}-{turn}", names))
                    assert_dense_answer(inputs, outputs)
                    np.testing.assert_array_equal(client.infer("double", rows(turn))["y"], rows(turn)["x"] * 2)

        with ThreadPoolExecutor(12) as clients:
            list(clients.map(converse, range(12)))
        self.assertEqual(self.client.stats("dense")["inference_stats"]["success"]["count"], 12 * 40)
