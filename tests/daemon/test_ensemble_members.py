"""Ensembles in the repository: what is checked at load, and members that come, change and go."""

import shutil
import tempfile
import threading
import unittest
from pathlib import Path

import numpy as np
from support.daemon import PATIENCE_S, Client, Daemon, Refused, wait_until
from support.ensembles import chain, ensemble_config, pair_model, ports, put_ensemble, step
from support.repository import (
    LOOKUP,
    MIB,
    POLLING,
    RepositoryTest,
    answer_or_status,
    factor_of,
    in_memory,
    put,
    reason,
    reload,
    run_inferd,
    table_model,
)
from support.serving import ENDLESS_INPUT, PATIENT, endless_model, one_node_model, rows, scaling_model

MISTAKES = [
    (chain("double", "absent"), {}, "config.pbtxt:4: step 2 (model 'absent'): "),
    (chain("double", "broken"), {}, "step 2 (model 'broken'): "),
    ([step("double", "x", "y", version=2)], {}, "does not serve version 2"),
    ([step("double", {"input": "x"}, "y")], {}, "input_map has the key 'input', which must name an input"),
    ([step("double", "x", {"output": "y"})], {}, "an output of the model; it has 'y'"),
    ([step("pair", {"a": "x"}, {"sum": "y"})], {}, "no input_map has the model's input 'b'"),
    ([step("double", "x", "logits"), step("double", "logit", "y")], {}, "tensor 'logit'; did you mean 'logits'?"),
    ([step("double", "x", "z")], {}, "no step makes the tensor 'y'"),
    ([step("double", "x", "y"), step("double", "x", "y")], {}, "makes the tensor 'y', but so does step 1"),
    ([step("double", "x", "y"), step("double", "y", "x")], {}, "'x', which is an input of the ensemble"),
    (chain("double"), {"inputs": {"x": ("INT32", [-1, 4])}}, "'x' is INT32 [-1,4], but its input 'x' is FP32 [-1,4]"),
    (chain("double"), {"outputs": {"y": ("FP32", [-1, 5])}}, "but the ensemble's output 'y' is FP32 [-1,5]"),
    (
        [step("double", "b", "y"), step("double", "a", "b"), step("pair", {"a": "x", "b": "b"}, {"sum": "a"})],
        {},
        "the steps form a cycle",
    ),
    (chain("double", "tried"), {}, "the ensemble 'tried' would contain itself"),
    (chain("back"), {}, "the ensemble 'tried' would contain itself"),
    (chain("level8"), {}, "ensembles nest more than 8 deep"),
    (chain(*["long"] * 32), {}, "more than 1024 steps"),
    (
        chain("small"),
        {"inputs": {"x": ("FP32", [4])}, "outputs": {"y": ("FP32", [4])}, "max_batch_size": 3},
        "its max_batch_size is 2, but the ensemble's is 3",
    ),
]


def put_members(repository):
    put(repository / "double.onnx", scaling_model(2))
    put(repository / "pair.onnx", pair_model())
    put(repository / "broken.onnx", b"not a model")
    put(repository / "small/1/model.onnx", scaling_model(2))
    batched = ports("input", {"x": ("FP32", [4])}) + ports("output", {"y": ("FP32", [4])})
    put(repository / "small/config.pbtxt", "max_batch_size: 2\n" + batched)
    put_ensemble(repository, "back", chain("tried"))
    put_ensemble(repository, "long", chain(*["double"] * 32))
    for level in range(1, 9):
        put_ensemble(repository, f"level{level}", chain(f"level{level - 1}" if level > 1 else "double"))


class Checks(RepositoryTest):
    def test_mistakes_are_named_at_load(self):
        self.start()
        put_members(self.models)
        for steps, options, words in MISTAKES:
            put_ensemble(self.models, "tried", steps, **options)
            with self.subTest(words), self.assertRaises(Refused) as refusal:
                self.client.load("tried")
            self.assertEqual(refusal.exception.status, 400)
            self.assertIn(words, str(refusal.exception))
            self.assertIn(words, reason(self.daemon, "tried"))
        self.assertEqual(factor_of(self.client, "level8"), 2)

    def test_and_by_the_check(self):
        with tempfile.TemporaryDirectory() as folder:
            models = Path(folder)
            put_members(models)
            for i, (steps, options, _) in enumerate(MISTAKES):
                put_ensemble(models, f"mistake{i}", steps, **options)
            put_ensemble(models, "tried", chain("back"))
            result = run_inferd("--check", "--model-repository", models)
        self.assertIn("model 'level8' version 1 is good", result.stdout)
        for i, (_, _, words) in enumerate(MISTAKES):
            (line,) = (line for line in result.stderr.splitlines() if f"model 'mistake{i}'" in line)
            self.assertIn(words.replace("'tried'", "'back'") if "back" in MISTAKES[i][0][0] else words, line)

    def test_a_loaded_ensemble_cannot_be_closed_into_a_circle(self):
        self.start()
        put(self.models / "double.onnx", scaling_model(2))
        put_ensemble(self.models, "inner", chain("double"))
        put_ensemble(self.models, "outer", chain("inner", "double"))
        self.client.load("outer")
        put_ensemble(self.models, "inner", chain("outer"))
        self.assertRaisesRegex(Refused, "would contain itself", self.client.load, "inner")
        self.assertEqual(factor_of(self.client, "outer"), 4)


class Calls(RepositoryTest):
    def setUp(self):
        self.start("--strict-readiness")
        self.daemon.add("first", scaling_model(2))
        self.daemon.add("second", scaling_model(3))
        put_ensemble(self.models, "both", chain("first", "second"))
        put_ensemble(self.models, "outer", chain("first", "both"))

    def unload_with_dependents(self, model, wish="true"):
        body = f'{{"parameters": {{"unload_dependents": {wish}}}}}'
        self.client.send("POST", f"/v2/repository/models/{model}/unload", body)

    def test_members_load_with_the_ensemble_and_leave_with_it_on_request(self):
        self.client.load("outer")
        self.assertEqual(in_memory(self.daemon), {"first", "second", "both", "outer"})
        self.assertRaisesRegex(Refused, "true or false", self.unload_with_dependents, "outer", "1")
        self.unload_with_dependents("outer", "false")
        self.assertEqual(in_memory(self.daemon), {"first", "second", "both"})
        self.client.load("outer")
        self.unload_with_dependents("outer")
        self.assertEqual(in_memory(self.daemon), set())

        put_ensemble(self.models, "other", chain("first"))
        for model in ("outer", "second", "other"):
            self.client.load(model)
        self.unload_with_dependents("outer")
        self.assertEqual(in_memory(self.daemon), {"first", "second", "other"})

    def test_an_ensemble_is_down_for_as_long_as_a_member_is_unloaded(self):
        self.client.load("outer")
        self.client.unload("second")
        self.assertEqual(in_memory(self.daemon), {"first"})
        self.assertEqual(answer_or_status(factor_of, self.client, "outer"), 503)
        self.assertIn("step 2 (model 'second'): that model was unloaded", reason(self.daemon, "outer"))
        self.assertTrue(self.client.get("/v2/health/ready")["ready"])
        self.assertEqual(reload(self.daemon)["failed"], 0)
        self.assertEqual(in_memory(self.daemon), {"first"})
        self.client.load("second")
        self.assertEqual(factor_of(self.client, "outer"), 12)

    def test_a_new_member_serves_at_once_and_the_statistics_go_on(self):
        self.client.load("outer")
        self.assertEqual(factor_of(self.client, "outer"), 12)
        self.daemon.load("second", scaling_model(5), version=2)
        self.assertEqual(factor_of(self.client, "outer"), 20)
        self.assertEqual(self.client.stats("outer")["execution_count"], 2)

        self.daemon.add("second", scaling_model(7), version=3)
        self.client.load("outer")
        self.assertEqual(factor_of(self.client, "outer"), 28)

        self.daemon.load("second", one_node_model("Neg", dtype=np.int32), version=4)
        self.assertEqual(answer_or_status(factor_of, self.client, "outer"), 503)
        self.assertIn("its input 'x' is INT32", reason(self.daemon, "both"))
        self.assertEqual(answer_or_status(self.client.get, "/v2/health/ready"), 503)

    def test_a_step_may_name_a_version(self):
        self.daemon.add("first", scaling_model(5), version=2)
        put(self.models / "first/inferd.json", {"versions": "all"})
        put_ensemble(self.models, "both", [step("first", "x", "t", version=1), step("first", "t", "y")])
        self.client.load("both")
        self.assertEqual(factor_of(self.client, "both"), 10)

    def test_under_load_each_answer_comes_from_one_version_of_a_member(self):
        self.client.load("outer")
        answers, is_over = [], threading.Event()

        def ask():
            with Client(self.daemon.port) as client:
                while not is_over.is_set():
                    answers.append(answer_or_status(factor_of, client, "outer"))

        threads = [threading.Thread(target=ask) for _ in range(3)]
        for thread in threads:
            thread.start()
        try:
            for factor in [5, 2] * 8:
                self.daemon.load("first", scaling_model(factor))
                wait_until(lambda wanted=factor * factor * 3: wanted in answers[-3:], "the new version")
            swapped = set(answers)
            for _ in range(8):
                self.client.unload("second")
                self.client.load("second")
        finally:
            is_over.set()
            for thread in threads:
                thread.join()
        self.assertLessEqual(swapped, {12, 75})
        self.assertLessEqual(set(answers), {12, 75, 503})


class Stopping(unittest.TestCase):
    def test_an_accepted_request_goes_through_all_its_steps(self):
        with Daemon("--threads", 1, "--max-stop-time", "1000s") as daemon:
            daemon.load("endless", endless_model())
            daemon.add("double", scaling_model(2))
            put_ensemble(daemon.repository, "both", chain("double", "double"))
            daemon.client.load("both")
            with Client(daemon.port) as holder, Client(daemon.port) as client:
                holder.begin_infer("endless", ENDLESS_INPUT, parameters=PATIENT)
                wait_until(lambda: daemon.client.stats("endless")["scheduling"]["running"], "the run")
                client.begin_infer("both", rows(1), parameters=PATIENT)
                wait_until(lambda: daemon.client.stats("double")["scheduling"]["waiting"], "the first step")
                daemon.process.terminate()
                wait_until(lambda: "inferd: stopping" in daemon.log(), "the signal to arrive")
                holder.close()
                self.assertEqual(client.finish_infer()[1]["y"][0, 0], 4)
            daemon.process.wait(PATIENCE_S)


class Files(RepositoryTest):
    def test_polls_follow_the_ensemble_and_its_members(self):
        self.start(*POLLING)
        put(self.models / "all/config.pbtxt", ensemble_config(chain("first", "second")))
        (self.models / "all/1").mkdir()
        put(self.models / "first.onnx", scaling_model(2))
        self.await_reason("all", "(model 'second')")
        put(self.models / "second.onnx", scaling_model(3))
        self.await_answer(factor_of, "all", 6)
        put(self.models / "first.onnx", scaling_model(5))
        self.await_answer(factor_of, "all", 15)

        put_ensemble(self.models, "all", chain("first", "absent"))
        self.await_reason("all", "(model 'absent')")
        put(self.models / "first.onnx", scaling_model(7))
        self.await_answer(factor_of, "all", 21)

        put_ensemble(self.models, "all", chain("second", "second"))
        self.await_answer(factor_of, "all", 9)
        (self.models / "second.onnx").unlink()
        self.await_answer(factor_of, "all", 503)
        shutil.rmtree(self.models / "all")
        self.await_answer(factor_of, "all", 404)


class Starts(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.models = Path(folder.name)
        for name, factor in (("first", 2), ("second", 3), ("third", 5)):
            put(self.models / f"{name}.onnx", table_model(factor))
        self.put_lookups("both", "first", "second")

    def put_lookups(self, name, *members):
        steps = [step(member, "x", member) for member in members]
        put_ensemble(self.models, name, steps, {"x": ("INT64", [-1])}, dict.fromkeys(members, ("FP32", [-1])))

    def start(self, *arguments):
        daemon = Daemon("--model-repository", self.models, *arguments, repository=False)
        self.addCleanup(daemon.stop)
        return daemon

    def assert_answers(self, daemon):
        outputs = daemon.client.infer("both", LOOKUP)
        self.assertEqual((outputs["first"][1], outputs["second"][1]), (2, 3))

    def test_each_member_loads_once_whatever_the_order(self):
        put_ensemble(self.models, "faulty", chain("tokenizer"))
        daemon = self.start("--model-control-mode=none")
        self.assert_answers(daemon)
        self.assertEqual(daemon.log().count("model 'first' version 1 loaded"), 1)
        self.assertIn("(model 'tokenizer')", reason(daemon, "faulty"))

    def test_explicit_mode_loads_the_members(self):
        daemon = self.start("--model-control-mode=explicit", "--load-model=both", "--strict-readiness")
        self.assertEqual(in_memory(daemon), {"both", "first", "second"})

    def test_an_ensemble_wakes_and_is_evicted_with_its_members(self):
        self.put_lookups("greedy", "first", "second", "third")
        daemon = self.start("--load-on-demand", "--max-model-memory", MIB * 5 // 2)
        self.assertEqual(in_memory(daemon), set())
        for _ in range(2):
            self.assert_answers(daemon)
            self.assertEqual(in_memory(daemon), {"both", "first", "second"})
            daemon.client.infer("second", LOOKUP)
            daemon.client.infer("third", LOOKUP)
            self.assertEqual(in_memory(daemon), {"second", "third"})
        self.assertRaisesRegex(Refused, "--max-model-memory", daemon.client.infer, "greedy", LOOKUP)
        self.assert_answers(daemon)
        self.assertIn("with the steps before", run_inferd("--check", *daemon.process.args[3:]).stderr)

    def test_a_use_of_the_ensemble_counts_for_its_members(self):
        put(self.models / "fourth.onnx", table_model(7))
        daemon = self.start("--load-on-demand", "--max-model-memory", MIB * 7 // 2)
        for model in ("both", "third", "both", "fourth"):
            daemon.client.infer(model, LOOKUP)
        self.assertEqual(in_memory(daemon), {"both", "first", "second", "fourth"})

    def test_a_pinned_ensemble_keeps_its_members_and_an_idle_one_lets_them_go(self):
        self.put_lookups("pinned", "third")
        put(self.models / "pinned/inferd.json", {"pinned": True})
        daemon = self.start("--model-idle-lifetime=20ms", "--max-model-memory", MIB * 7 // 2)
        self.assert_answers(daemon)
        wait_until(lambda: in_memory(daemon) == {"pinned", "third"}, "the idle models to leave")
        put(self.models / "large.onnx", table_model(1, 3 * MIB))
        self.assertRaisesRegex(Refused, "must stay loaded", daemon.client.load, "large")
