"""Requests of different lengths merge where a model's settings ask, and each gets the answer that it gets alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.daemon import Client
from support.onnx_writer import Graph
from support.serving import ServingTest, one_node_model
from support.workloads import TEXT_PADDING, assert_text_answer, batch_sizes, load_with, text, text_model

# With a delay, a batch is all that waits, whatever it costs.
EAGER = {"batch_delay": "1ms"}
ZEROS = {"axis": 1, "fill": {"x": 0}}


def ramps(*lengths):
    return [{"x": np.arange(1, length + 1, dtype=np.float32)[None]} for length in lengths]


class Padding(ServingTest):
    def backlog(self, model, requests, **members):
        with self.workers_held():
            return [client for inputs in requests for client in self.queue_up(model, [inputs], **members)]

    def answers(self, model, requests):
        return [client.finish_infer()[1] for client in self.backlog(model, requests)]

    def check_texts(self, model, texts):
        for inputs, outputs in zip(texts, self.answers(model, texts), strict=True):
            assert_text_answer(inputs, outputs)

    def load_tried(self, name, **settings):
        """The trial answers its four members singly."""
        load_with(self.daemon, name, text_model(), pad=TEXT_PADDING, **EAGER, **settings)
        self.await_scheduling(name, reason="merging will be tried when two requests wait together")
        self.assertIn("different lengths wait together", self.client.stats(name)["scheduling"]["padding_reason"])
        self.check_texts(name, [text(length) for length in (3, 9, 5, 4)])
        self.assertTrue(self.client.stats(name)["scheduling"]["pads"])
        self.assertEqual(batch_sizes(self.client, name), {1: 4})

    def test_texts_of_different_lengths_run_as_one_and_are_cut_back(self):
        self.load_tried("texts")
        self.check_texts("texts", [text(2), text(16, 2), text(8), text(8, 0), text(7, 3), text(8, seed=1)])
        self.assertEqual(batch_sizes(self.client, "texts"), {1: 4, 8: 1})

    def test_nothing_is_padded_unless_the_settings_ask(self):
        load_with(self.daemon, "plain", text_model(), **EAGER)
        self.check_texts("plain", [text(length) for length in range(2, 12)])
        self.assertEqual(batch_sizes(self.client, "plain"), {1: 10})
        self.assertNotIn("padding_reason", self.client.stats("plain")["scheduling"])

    def test_padding_never_doubles_a_long_text_and_the_limit_counts_rows(self):
        self.load_tried("bounded", max_batch_rows=5)
        self.check_texts("bounded", [text(length) for length in (16, 17, 32, 33, 64, 40, 65, 1)])
        self.assertEqual(batch_sizes(self.client, "bounded"), {1: 4 + 3, 2: 1, 3: 1})
        self.check_texts("bounded", [text(length, 2) for length in (4, 5, 6, 7)])
        self.assertEqual(batch_sizes(self.client, "bounded"), {1: 7, 2: 1, 3: 1, 4: 2})

    def test_a_faulty_text_fails_alone(self):
        self.load_tried("faulty")
        texts = [text(4), {**text(6), "ids": np.full((1, 6), 99)}, text(9)]
        first, faulty, last = self.backlog("faulty", texts)
        with self.refusal(400, "invalid", "faulty", "99"):
            faulty.finish_infer()
        assert_text_answer(texts[0], first.finish_infer()[1])
        assert_text_answer(texts[2], last.finish_infer()[1])
        self.assertTrue(self.client.stats("faulty")["scheduling"]["pads"])

    def test_an_input_that_is_broadcast_is_not_padded(self):
        graph = Graph()
        inputs = [graph.input(name, np.float32, ["N", name + "_length"]) for name in "xw"]
        graph.output(graph.node("Add", *inputs, outputs="y"))
        load_with(self.daemon, "sum", graph.to_bytes(), pad={"axis": 1, "fill": {"x": 0, "w": 0}}, **EAGER)
        requests = [{**ramp, "w": ramp["x"]} for ramp in ramps(3, 4, 5, 6, 7, 8)]
        requests += [{**ramp, "w": np.float32([[10]])} for ramp in ramps(3, 4, 1)]
        for inputs, outputs in zip(requests, self.answers("sum", requests), strict=True):
            np.testing.assert_array_equal(outputs["y"], inputs["x"] + inputs["w"])

    def test_the_fill_value_is_used_on_an_inner_axis(self):
        model = one_node_model("ReduceMin", axes=[2], shape=["N", 2, "L"], dtype=np.int32)
        load_with(self.daemon, "least", model, pad={"axis": 2, "fill": {"x": 100000}}, **EAGER)
        requests = [{"x": np.arange(2 * size, dtype=np.int32).reshape(1, 2, -1) + 70000} for size in range(2, 12)]
        for inputs, outputs in zip(requests, self.answers("least", requests), strict=True):
            np.testing.assert_array_equal(outputs["y"], inputs["x"].min(2, keepdims=True))
        self.assertEqual(batch_sizes(self.client, "least"), {1: 4, 6: 1})

    def test_where_padding_would_change_an_answer_lengths_run_apart_and_the_status_says_why(self):
        every_other = [np.array([value]) for value in (0, 1000, 1, 2)]
        cases = {
            "mean": ("changes when requests are padded", "ReduceMean", [], {"axes": [1]}, lambda x: x.mean(1)[None]),
            "strided": ("cannot be cut back", "Slice", every_other, {}, lambda x: x[:, ::2]),
            "reversed": ("changes when", "CumSum", [np.int64(1)], {"reverse": 1}, lambda x: x.sum() - x.cumsum(1) + x),
        }
        for name, (reason, op_type, constants, attributes, expected) in cases.items():
            with self.subTest(name):
                model = one_node_model(op_type, *constants, shape=["N", "L"], **attributes)
                load_with(self.daemon, name, model, pad={"axis": 1, "fill": {"x": 1}}, **EAGER)
                requests = ramps(4, 6, 8, 10, 5, 5, 3, 7, 9, 9, 9)
                for inputs, outputs in zip(requests, self.answers(name, requests), strict=True):
                    np.testing.assert_allclose(outputs["y"], expected(inputs["x"]), rtol=1e-6)
                scheduling = self.client.stats(name)["scheduling"]
                self.assertEqual((scheduling["merges"], scheduling["pads"]), (True, False))
                self.assertIn(reason, scheduling["padding_reason"])
                self.assertEqual(batch_sizes(self.client, name), {1: 8, 3: 1})
                self.assertEqual(self.daemon.log().count(f"'{name}': requests of different lengths run apart"), 1)

    def test_a_trial_that_could_show_no_harm_vouches_for_nothing(self):
        """A mean is wrong when padded, but within the tolerance if by 3 in 60,000, and never if it has no rows."""
        harmless = {
            "slight": [np.ones((1, 60000 + extra), np.float32) for extra in range(4)],
            "empty": [np.ones((0, 40000 + 8000 * extra), np.float32) for extra in range(4)],
        }
        model = one_node_model("ReduceMean", axes=[1], shape=["N", "L"])
        for name, arrays in harmless.items():
            with self.subTest(name):
                load_with(self.daemon, name, model, pad=ZEROS, **EAGER)
                self.await_scheduling(name, reason="merging will be tried when two requests wait together")
                self.answers(name, [{"x": x} for x in arrays])
                for outputs in self.answers(name, [{"x": np.ones((1, size), np.float32)} for size in (40000, 60000)]):
                    np.testing.assert_allclose(outputs["y"], 1, rtol=1e-6)
                self.assertIn("changes when", self.client.stats(name)["scheduling"]["padding_reason"])

    def test_a_model_whose_rows_affect_each_other_is_not_padded(self):
        load_with(self.daemon, "mixes", one_node_model("Softmax", axis=0, shape=["N", "L"]), pad=ZEROS, **EAGER)
        for outputs in self.answers("mixes", ramps(2, 3, 4, 5, 6)):
            np.testing.assert_array_equal(outputs["y"], 1)
        scheduling = self.client.stats("mixes")["scheduling"]
        self.assertEqual((scheduling["pads"], scheduling["padding_reason"]), (False, scheduling["reason"]))


class Concurrency(ServingTest):
    threads = 3

    def test_any_mix_of_lengths_gets_its_own_answers(self):
        load_with(self.daemon, "texts", text_model(), pad=TEXT_PADDING, **EAGER)

        def converse(seed):
            random = np.random.default_rng(seed)
            with Client(self.daemon.port) as client:
                for turn in range(25):
                    inputs = text(int(random.integers(1, 40)), int(random.choice([1, 1, 2, 40])), seed)
                    names = list(random.permutation(["attention", "tokens", "sum"])[: random.integers(1, 4)])
                    client.begin_infer("texts", inputs, id=f"{seed}-{turn}", outputs=[{"name": name} for name in names])
                    reply, outputs = client.finish_infer()
                    self.assertEqual((reply["id"], list(outputs)), (f"{seed}-{turn}", names))
                    assert_text_answer(inputs, outputs)

        with ThreadPoolExecutor(12) as clients:
            list(clients.map(converse, range(12)))
        self.assertNotIn("run apart", "".join(line for line in self.daemon.log().splitlines() if "'texts'" in line))
