"""Where labels and recipes are looked for, and their part in polling, loading on demand and --check."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from support.daemon import Refused
from support.onnx_writer import Graph
from support.repository import POLLING, RepositoryTest, put, run_inferd
from support.vision import SIDE, ask, canned_model, infer_images, mirror_model, plain

CLASSIFIER = canned_model({"y": [[1, 0]]})
PROCESSOR = {"image_processor_type": "ViTImageProcessor", "size": SIDE}


def best_label(client, model):
    return ask(client, model, "classify")["predictions"][0]["label"]


def white_of(client, model):
    return round(float(np.max(infer_images(client, model, [plain(3, 3, (255, 255, 255))]))), 3)


class SideFiles(RepositoryTest):
    def folder_with(self, files):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        for name, content in files.items():
            put(Path(scratch.name, name), CLASSIFIER if content is None else content)
        return Path(scratch.name)

    def test_each_layout_has_its_place_for_labels(self):
        config = {"id2label": {"0": "hub", "1": "x"}}
        root = self.folder_with({
            "models/flat.onnx": None, "models/flat.labels.txt": "flat\nx",
            "models/bare.onnx": None, "models/labels.txt": "nobody's\nx",
            "models/shared/1/model.onnx": None, "models/shared/labels.txt": "shared\nx",
            "models/own/1/model.onnx": None, "models/own/labels.txt": "shared\nx", "models/own/1/labels.txt": "own\nx",
            "loose/model.onnx": None, "loose/labels.txt": "loose\nx",
            "clone/onnx/model_int8.onnx": None, "clone/config.json": config,
        })  # fmt: skip
        loose = [root / "loose/model.onnx", root / "clone/onnx/model_int8.onnx"]
        self.start("--model-repository", root / "models", *loose, repository=False)
        wanted = {"flat": "flat", "bare": None, "shared": "shared", "own": "own", "loose": "loose", "model_int8": "hub"}
        self.assertEqual({model: best_label(self.client, model) for model in wanted}, wanted)

    def test_polling_follows_them_as_they_come_change_and_go(self):
        self.start(*POLLING)
        put(self.models / "c/1/model.onnx", CLASSIFIER)
        put(self.models / "m/1/model.onnx", mirror_model())
        self.await_answer(best_label, "c", None)
        self.await_answer(white_of, "m", 400)
        for label, factor in [("first", 1), ("second", 2)]:
            put(self.models / "c/labels.txt", f"{label}\nx")
            put(self.models / "m/preprocessor_config.json", {**PROCESSOR, "image_mean": 0, "image_std": 1 / factor})
            self.await_answer(best_label, "c", label)
            self.await_answer(white_of, "m", factor)
        (self.models / "c/labels.txt").unlink()
        self.await_answer(best_label, "c", None)

    def test_a_link_to_labels_stays_within_the_repository(self):
        root = self.folder_with(
            {"models/in.onnx": None, "models/out.onnx": None, "models/a/b": "in\nx", "keys": "out\nx"}
        )
        (root / "models/in.labels.txt").symlink_to("a/b")
        (root / "models/out.labels.txt").symlink_to("../keys")
        self.start("--model-repository", root / "models", repository=False)
        self.assertEqual(best_label(self.client, "in"), "in")
        self.assertRaisesRegex(Refused, "a link leads out of the repository", best_label, self.client, "out")

    def test_a_question_wakes_a_model(self):
        root = self.folder_with({"c.onnx": None, "c.labels.txt": "awake\nx"})
        self.start("--model-repository", root, "--load-on-demand", repository=False)
        self.assertEqual(best_label(self.client, "c"), "awake")

    def test_check_warns_of_other_programs_files_and_fails_on_the_setting(self):
        root = self.folder_with(
            {"m/model.onnx": mirror_model(), "m/preprocessor_config.json": {**PROCESSOR, "size": 9}}
        )
        result = run_inferd("--check", "--model-repository", root)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("preprocessor_config.json: a width of 9 contradicts", result.stderr)
        put(root / "m/inferd.json", {"image": {"preset": "raw", "height": 9}})
        result = run_inferd("--check", "--model-repository", root)
        self.assertEqual(result.returncode, 1)
        self.assertIn('inferd.json:2: "image": a height of 9 contradicts', result.stderr)

    def assert_takes_little_memory(self, *arguments):
        command = [os.environ["INFERD"], *arguments]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        self.assertEqual(status, 0)
        self.assertLess(usage.ru_maxrss << 10, 500 << 20)

    def test_a_vast_input_takes_no_memory_to_find_the_outputs_shapes(self):
        graph = Graph()
        brightest = graph.node("ReduceMax", graph.input("x", np.uint8, [1, 3, 1 << 14, 1 << 14]), axes=[2, 3])
        graph.output(graph.node("NonZero", brightest, outputs="y"))
        root = self.folder_with({"m.onnx": graph.to_bytes()})
        self.assert_takes_little_memory("--check", root / "m.onnx")
        self.assert_takes_little_memory("--inspect", root / "m.onnx")

    def test_numbered_labels_take_no_memory_for_a_vast_output(self):
        graph = Graph()
        brightest = graph.node("ReduceMax", graph.input("x", np.float32, [1, 3, SIDE, SIDE]), keepdims=0)
        graph.output(graph.node("Expand", brightest, np.int64([1, 1 << 27]), outputs="y"))
        root = self.folder_with({"m.onnx": graph.to_bytes(), "m.labels.txt": "0 a\n2 c"})
        self.assert_takes_little_memory("--check", root / "m.onnx")
