"""Opening the CUDA module, what --inspect and --profile say of a GPU, and subgraphs on one."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from support.daemon import Daemon
from support.onnx_writer import Graph

MODULE = os.environ.get("INFERD_EMULATED_MODULE")


def split_model():
    """Two layers, and between them an operator that only the CPU has."""
    generator = np.random.default_rng(0)
    graph = Graph()
    x = graph.input("x", np.float32, ["batch", 2, 2])
    first = graph.node("MatMul", x, generator.random((2, 2), np.float32), outputs="first")
    sizes = graph.node("Reshape", graph.node("Det", first, outputs="area"), np.array([-1, 1]))
    graph.output(graph.node("MatMul", sizes, generator.random((1, 3), np.float32), outputs="y"))
    return graph


def looping_model(weights):
    """Multiplies x by the weights `count` times, and then once more if `more` holds."""
    body, again, stay, graph = Graph(), Graph(), Graph(), Graph()
    for name in ("iteration", "goes_on", "carried"):
        body.input(name, None, None)
    body.output(body.node("Identity", "goes_on", outputs="still"))
    body.output(body.node("MatMul", "carried", "weights", outputs="next"))
    again.output(again.node("MatMul", "looped", "weights", outputs="product"))
    stay.output(stay.node("Neg", "looped", outputs="negated"))
    graph.constant(weights, "weights")
    x, count = graph.input("x", np.float32, ["batch", 4]), graph.input("count", np.int64, [])
    graph.node("Loop", count, np.array(True), x, body=body, outputs="looped")
    graph.output(graph.node("If", graph.input("more", bool, []), then_branch=again, else_branch=stay, outputs="y"))
    return graph


@unittest.skipUnless(MODULE, "needs the emulated CUDA module")
class GpuModule(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        self.model = split_model().save(self.home / "split.onnx")

    def run_inferd(self, action, device="cuda", module=MODULE, **environment):
        command = [os.environ["INFERD"], action, self.model, "--device", device, "--cuda-module", module]
        return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment}, check=False)

    def report(self, *arguments, **options):
        result = self.run_inferd(*arguments, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def assert_refused(self, cause, **options):
        result = self.run_inferd("--inspect", **options)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, cause)
        self.assertRegex(self.report("--inspect", device="auto", **options), f"device +cpu: .*{cause}")

    def test_inspect_shows_the_placement(self):
        report = self.report("--inspect")
        self.assertRegex(report, r"device +cuda:0 .* in fp32")
        self.assertRegex(report, r"placed +2 GPU partitions; nodes: 3 on the GPU, 1 on the CPU")
        self.assertRegex(report, r"(?s)\ngpu 1 +first:.*\ncpu +area:.*\ngpu 2 +y:")

    def test_inspect_reads_the_precision_beside_the_file(self):
        (self.home / "split.inferd.json").write_text('{"precision": "fp16"}')
        self.assertRegex(self.report("--inspect"), r"(?s)in fp16.*\ngpu 1 f16 +first:")

    def test_the_cpu_needs_no_module(self):
        self.assertRegex(self.report("--inspect", device="cpu", module="absent.so"), r"device +cpu\n")

    def test_the_module_is_found_beside_a_moved_program(self):
        self.compile_module("int driver;").rename(self.home / "libcuda.so.1")  # without one, none is looked for
        paths = filter(None, [str(self.home), os.environ.get("LD_LIBRARY_PATH")])
        environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(paths)}
        for folder in ("bin", "lib/inferd"):
            with self.subTest(folder):
                top = Path(tempfile.mkdtemp(dir=self.home))
                (top / "lib/inferd").mkdir(parents=True)
                (top / "bin").mkdir()
                (top / folder / "libinferd-cuda.so").symlink_to(Path(MODULE).resolve())
                command = [shutil.copy(os.environ["INFERD"], top / "bin"), "--inspect", self.model, "--device", "cuda"]
                self.assertRegex(subprocess.check_output(command, text=True, env=environment), r"device +cuda:0 ")

    def test_profile_times_the_steps_of_both_devices(self):
        self.assertRegex(self.report("--profile"), r"(?s)Upload.*Conv.*Download.*Determinant.*Upload.*best of")

    def test_a_gpu_that_cannot_be_used_is_explained(self):
        self.assert_refused("no NVIDIA driver", EMULATED_FAULT="no-driver")
        self.assert_refused("driver is too old", EMULATED_FAULT="old-driver")
        self.assert_refused("sm_70, and the oldest supported is sm_75", EMULATED_ARCH="70")

    def test_a_model_that_stays_off_the_gpu_is_explained(self):
        graph = Graph()
        graph.output(graph.node("Det", graph.input("x", np.float32, [2, 2]), outputs="y"))
        graph.save(self.model)
        self.assertRegex(self.report("--inspect"), r"device +cpu, not cuda:0: .*(no kernel|no work)")
        result = self.run_inferd("--profile")
        self.assertEqual(result.returncode, 1)
        self.assertIn("split.onnx does not run on cuda:0", result.stderr)

    def test_a_file_that_is_no_module_is_refused(self):
        self.assert_refused("cannot open the CUDA module", module=self.model)
        self.assert_refused("is not a CUDA module", module=self.compile_module("int other;"))

    def test_a_module_of_another_build_is_refused(self):
        source = 'static const char *table = "0.0-1"; const void *inferd_cuda_module_v1(void) { return &table; }'
        self.assert_refused("is of build 0.0-1, but inferd is of", module=self.compile_module(source))

    def test_the_layers_of_a_loop_and_a_branch_run_on_the_gpu(self):
        weights, x = np.random.default_rng(1).random((2, 4, 4), np.float32)
        with Daemon("--device", "cuda", "--cuda-module", MODULE) as daemon:
            daemon.load("m", looping_model(weights).to_bytes())
            for count, more in ((0, False), (3, True), (2, False)):
                answer = daemon.client.infer("m", {"x": x, "count": np.array(count), "more": np.array(more)})
                wanted = x @ np.linalg.matrix_power(weights, count + more) * (1 if more else -1)
                np.testing.assert_allclose(answer["y"], wanted, rtol=1e-5)
            self.assertEqual(daemon.client.stats("m")["device_execution_count"], 2)

    def compile_module(self, source):
        path = self.home / "other.so"
        command = [*os.environ.get("CC", "cc").split(), "-shared", "-fPIC", "-x", "c", "-", "-o", path]
        subprocess.run(command, input=source, text=True, check=True)
        return path
