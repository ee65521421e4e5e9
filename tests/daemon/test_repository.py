"""Finding, loading, reloading and unloading models."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.daemon import Client, Refused, wait_until
from support.onnx_writer import Graph
from support.serving import ServingTest, rows, scaling_model


class Repository(ServingTest):
    threads = 2

    def factor(self, model, **members):
        return self.client.infer(model, rows(1), **members)["y"][0, 0]

    def entry(self, name):
        return next((entry for entry in self.client.index() if entry["name"] == name), None)

    def test_the_index_follows_a_models_life(self):
        self.daemon.add("life", scaling_model(3))
        self.assertEqual(self.entry("life"), {"name": "life"})
        self.assertNotIn("life", [entry["name"] for entry in self.client.index(b'{"ready":true}')])
        self.client.unload("life")  # it was never loaded, which is no fault
        self.client.load("life")
        self.assertIn({"name": "life", "version": "1", "state": "READY"}, self.client.index(b'{"ready":true}'))
        self.client.unload("life")
        self.assertEqual(
            self.entry("life"), {"name": "life", "version": "1", "state": "UNAVAILABLE", "reason": "unloaded"}
        )
        with self.refusal(404, "not_found", "life", "unloaded"):
            self.factor("life")
        shutil.rmtree(self.daemon.repository / "life")
        self.assertIsNone(self.entry("life"))
        for call in (self.client.load, self.factor):
            with self.refusal(404, "not_found", "life"):
                call("life")

    def test_a_model_is_not_ready_until_it_is_warm(self):
        self.daemon.add("cold", scaling_model(3))
        loader = self.connect()
        with self.workers_held():
            loader.begin("POST", "/v2/repository/models/cold/load")
            wait_until(lambda: self.entry("cold").get("state") == "LOADING", "the load to begin")
            with self.refusal(503, "unavailable", "cold", "loading") as caught:
                self.client.get("/v2/models/cold/ready")
            self.assertIs(caught.exception.reply["ready"], False)
            self.assertTrue(self.client.get("/v2/health/ready")["ready"])
        loader.finish()
        self.assertEqual(self.factor("cold"), 3)

    def test_the_highest_version_with_a_model_is_served(self):
        for version in (2, 10, 9, "011", "next"):
            self.daemon.add("many", scaling_model(100 if isinstance(version, str) else version), version)
        (self.daemon.repository / "many" / "12").mkdir()
        self.client.load("many")
        self.assertEqual((self.factor("many"), self.factor("many", version=10)), (10, 10))
        with self.refusal(404, "not_found", "version 9", "10"):
            self.factor("many", version=9)

    def test_plain_files_and_unversioned_folders_are_models_too(self):
        (self.daemon.repository / "v1.5 ünï.onnx").write_bytes(scaling_model(4))
        self.daemon.add("flat", scaling_model(5), version=".")
        (self.daemon.repository / "README.md").write_text("no model")
        for name, factor in (("v1.5 ünï", 4), ("flat", 5)):
            self.assertEqual(self.entry(name), {"name": name})
            self.client.load(name)
            self.assertEqual(self.factor(name), factor)
        self.assertIsNone(self.entry("README"))

    def test_two_files_for_one_name_are_refused(self):
        self.daemon.add("twin", scaling_model(1))
        (self.daemon.repository / "twin.onnx").write_bytes(scaling_model(2))
        with self.refusal(400, "invalid", "twin.onnx", "twin/1/model.onnx"):
            self.client.load("twin")
        self.daemon.add("formats", scaling_model(1)).with_suffix(".tflite").write_bytes(b"")
        with self.refusal(400, "invalid", "formats/1/model.onnx", "formats/1/model.tflite"):
            self.client.load("formats")

    def test_names_cannot_leave_the_repository(self):
        for outside in ("outside.onnx", "model.onnx"):
            (self.daemon.home / outside).write_bytes(scaling_model(1))
        for name in ("../outside", "..", str(self.daemon.home / "outside"), "double/../../outside"):
            with self.subTest(name), self.refusal(400, "invalid", "no model name"):
                self.client.load(name)

    def test_everything_unsupported_is_named_at_load_and_the_others_serve(self):
        graph = Graph()
        x = graph.input("x", np.float32, [1])
        graph.output(graph.node("Frobnicate", graph.node("Twiddle", x, domain="org.example"), outputs="y"))
        with self.refusal(400, "unsupported", "odd", "Frobnicate", "Twiddle"):
            self.daemon.load("odd", graph.to_bytes())
        self.assertEqual(self.entry("odd")["state"], "UNAVAILABLE")
        self.assertIn("Twiddle", self.entry("odd")["reason"])
        with self.refusal(503, "unavailable", "Frobnicate"):
            self.factor("odd")

    def test_a_message_that_quotes_a_file_is_valid_utf8_and_one_log_line(self):
        graph = Graph()
        graph.output(graph.node(b"Bad\xff\ninferd: forged", graph.input("x", np.float32, [1]), outputs="y"))
        with self.assertRaisesRegex(Refused, "garbled"):
            self.daemon.load("garbled", graph.to_bytes())
        self.assertNotIn("\ninferd: forged", self.daemon.log())

    def test_a_failed_reload_keeps_the_old_version(self):
        self.daemon.load("kept", scaling_model(3))
        with self.refusal(400, "invalid", "kept"):
            self.daemon.load("kept", scaling_model(4)[:30])
        self.assertEqual(self.factor("kept"), 3)
        self.assertEqual(self.entry("kept")["state"], "READY")
        self.assertIn("failed to load", self.entry("kept")["reason"])
        self.daemon.load("kept", scaling_model(4))
        self.assertEqual(self.factor("kept"), 4)
        self.assertNotIn("reason", self.entry("kept"))

    def test_bodies_of_control_calls_are_checked(self):
        load = "/v2/repository/models/double/load"
        self.client.send("POST", "/v2/repository/models/double/load", b'{"parameters":{"other":1}}')
        with self.refusal(501, "unsupported", "file:1/model.onnx"):
            self.client.send("POST", load, b'{"parameters":{"config":"{}","file:1/model.onnx":""}}')
        for path, body in ((load, b"{"), (load, b"[]"), ("/v2/repository/index", b'{"ready":1}')):
            with self.subTest(body), self.refusal(400, "invalid"):
                self.client.send("POST", path, body)

    def under_load(self, model, change, excused_statuses=()):
        """Make changes while clients check that each answer is wholly from the version that it names."""
        done = threading.Event()

        def infer_until_done():
            with Client(self.daemon.port) as client:
                while not done.is_set():
                    client.begin_infer(model, rows(1))
                    try:
                        reply, outputs = client.finish_infer()
                        np.testing.assert_array_equal(outputs["y"], rows(1)["x"] * int(reply["model_version"]))
                    except Refused as refused:
                        self.assertIn(refused.status, excused_statuses)

        self.daemon.load(model, scaling_model(1))
        with ThreadPoolExecutor(4) as pool:
            clients = [pool.submit(infer_until_done) for _ in range(4)]
            try:
                for version in range(2, 40):
                    change(version)
            finally:
                done.set()
        for client in clients:
            client.result()

    def test_swaps_leave_no_gap(self):
        self.under_load("swapped", lambda version: self.daemon.load("swapped", scaling_model(version), version))
        self.assertEqual(self.factor("swapped"), 39)

    def test_loads_unloads_and_requests_may_race(self):
        changes = (self.client.unload, self.client.load)
        self.under_load("racing", lambda turn: changes[turn % 2]("racing"), (404, 503))
