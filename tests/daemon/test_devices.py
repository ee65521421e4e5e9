"""The rule on devices, and a GPU's faults, through the daemon on the emulated module."""

import contextlib
import os
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.daemon import PATIENCE_S, Client, Daemon, Refused
from support.gpu_serving import MODULE, WEIGHTS, GpuDaemon, check_answer, dense_model
from support.observing import read_metrics
from support.onnx_writer import Graph
from support.serving import rows, scaling_model
from support.workloads import load_with

needs_emulator = unittest.skipUnless(MODULE, "there is no emulated CUDA module")


class DeviceTest(unittest.TestCase):
    @contextlib.contextmanager
    def refusal(self, *words, status=None):
        with self.assertRaises(Refused) as caught:
            yield
        for word in words:
            self.assertIn(word, str(caught.exception))
        if status:
            self.assertEqual(caught.exception.status, status, str(caught.exception))


@needs_emulator
class Placement(DeviceTest):
    def test_under_cuda_all_that_a_gpu_supports_runs_there(self):
        with GpuDaemon("cuda") as daemon:
            daemon.load("dense", dense_model())
            load_with(daemon, "kept", dense_model(), device="cpu")
            daemon.load("light", scaling_model(2))
            for count in (1, 1, 1, 3, 1):
                check_answer(daemon.client, "dense", count)
                check_answer(daemon.client, "kept", count)
            np.testing.assert_array_equal(daemon.client.infer("light", rows(1))["y"], rows(1)["x"] * 2)
            self.assertEqual(daemon.client.infer("dense", {"x": np.zeros((0, 64), np.float32)})["y"].shape, (0, 64))
            self.assertEqual((daemon.devices(), daemon.runs()[1]), (["cuda:0"], 6))
            self.assertGreaterEqual(daemon.runs()[0], 5)
            metrics = read_metrics(daemon.client)
            self.assertEqual(metrics.value("inferd_cpu_fallback"), 0)
            self.assertGreaterEqual(metrics.value("inferd_model_gpu_bytes", model="dense"), WEIGHTS.nbytes)
            self.assertEqual(metrics.value("inferd_model_gpu_bytes", model="kept"), 0)
            self.assertEqual((daemon.devices("kept"), daemon.runs("kept")), (["cpu"], (0, 5)))

    def test_only_auto_shares_and_only_at_full_precision(self):
        with GpuDaemon("auto") as daemon:
            daemon.load("dense", dense_model())
            load_with(daemon, "half", dense_model(), precision="fp16")
            load_with(daemon, "bound", dense_model(), device="cuda")
            for _ in range(12):
                check_answer(daemon.client)
                check_answer(daemon.client, "half", tolerance=2e-2)
                check_answer(daemon.client, "bound")
            self.assertEqual(daemon.devices(), ["cpu", "cuda:0"])
            self.assertGreater(daemon.runs()[0], 0)
            for name in ("half", "bound"):
                self.assertEqual((daemon.devices(name), daemon.runs(name)), (["cuda:0"], (12, 12)))

    def test_a_gpu_is_chosen_by_its_number(self):
        with GpuDaemon("cuda", gpus=2) as daemon:
            daemon.load("dense", dense_model())
            load_with(daemon, "second", dense_model(), device="cuda:1")
            self.assertEqual((daemon.devices(), daemon.devices("second")), (["cuda:0", "cuda:1"], ["cuda:1"]))
        with GpuDaemon("cuda:1", gpus=2) as daemon:
            daemon.load("dense", dense_model())
            check_answer(daemon.client)
            self.assertEqual((daemon.devices(), daemon.runs()), (["cuda:1"], (1, 1)))
            with self.refusal("first", "cuda:0", "--device"):
                load_with(daemon, "first", dense_model(), device="cuda:0")

    def test_instance_groups_choose_the_device(self):
        warm_up = "model_warmup { inputs { key: 'x' value { dims: 64 zero_data: true } } }"
        with GpuDaemon("cuda", gpus=2) as daemon:
            for groups, devices in (
                ("{ kind: KIND_CPU count: 2 }", ["cpu"]),
                ("{ kind: KIND_GPU gpus: 1 }", ["cuda:1"]),
                ("{ kind: KIND_GPU gpus: 7 }", ["cuda:0", "cuda:1"]),
                ("{ gpus: 1 }, { gpus: 0 }", ["cuda:0", "cuda:1"]),
            ):
                daemon.add("dense", dense_model())
                (daemon.repository / "dense/config.pbtxt").write_text(f"instance_group [ {groups} ] {warm_up}")
                daemon.client.load("dense")
                check_answer(daemon.client)
                self.assertEqual(daemon.devices(), devices, groups)
                (group,) = daemon.client.get("/v2/models/dense/config")["instance_group"]
                self.assertEqual(group["kind"], "KIND_CPU" if devices == ["cpu"] else "KIND_GPU")

    def test_many_clients_get_their_own_answers_from_one_pool(self):
        def converse(count):
            with Client(daemon.port) as client:
                for _ in range(10):
                    check_answer(client, "dense", count)

        for device in ("auto", "cuda"):
            with self.subTest(device), GpuDaemon(device, gpus=2) as daemon, ThreadPoolExecutor(12) as clients:
                daemon.load("dense", dense_model())
                list(clients.map(converse, [1, 2, 1, 3] * 3))
                on_gpu, in_all = daemon.runs()
                self.assertTrue(on_gpu == in_all if device == "cuda" else on_gpu > 0, (on_gpu, in_all))

    def test_a_gpu_that_disagrees_with_the_cpu_never_serves(self):
        with GpuDaemon("cuda", fault="wrong") as daemon, self.refusal("dense", "cuda:0"):
            daemon.load("dense", dense_model())
        with GpuDaemon("auto", fault="wrong") as daemon:
            daemon.load("dense", dense_model())
            check_answer(daemon.client)
            self.assertEqual((daemon.devices(), daemon.runs()), (["cpu"], (0, 1)))
            reason = daemon.client.stats("dense")["scheduling"]["device_reason"].removeprefix("cuda:0: ")
            self.assertIn(f"model 'dense' does not run on cuda:0: {reason}", daemon.log())

    def test_a_disagreement_on_the_first_request_moves_the_model_to_the_cpu(self):
        graph = Graph()  # at load, nobody can tell a shape that is valid
        x = graph.node("Reshape", graph.input("x", np.float32, ["N", "W"]), graph.input("shape", np.int64, [2]))
        graph.output(graph.node("MatMul", x, WEIGHTS, outputs="y"))
        inputs = {"x": WEIGHTS[:2, :32].copy(), "shape": np.array([1, 64])}
        with GpuDaemon("cuda") as daemon:
            daemon.load("dense", graph.to_bytes())
            self.assertEqual(daemon.devices(), ["cuda:0"])
            daemon.inject("wrong")
            for _ in range(2):
                y = daemon.client.infer("dense", inputs)["y"]
                np.testing.assert_allclose(y, inputs["x"].reshape(1, 64) @ WEIGHTS, 0, 1e-4)
            self.assertEqual((daemon.devices(), daemon.runs()), (["cpu"], (0, 2)))


class Absence(DeviceTest):
    def check(self, module, cause, device="cuda", **environment):
        command = [os.environ["INFERD"], "--model-repository", tempfile.gettempdir(), "--model-control-mode=explicit"]
        command += ["--http-port=0", "--socket=none", "--device", device, "--cuda-module", module]
        ended = subprocess.run(
            command, env={**os.environ, **environment}, capture_output=True, text=True, timeout=PATIENCE_S, check=False
        )
        self.assertEqual(ended.returncode, 1, ended.stderr)
        self.assertRegex(ended.stderr, f"--device cuda: .*{cause}")
        if device != "cuda":
            return
        with Daemon("--cuda-module", module, environment=environment) as daemon:
            daemon.load("dense", dense_model())
            check_answer(daemon.client)
            self.assertRegex(daemon.log(), f"using no GPU: .*{cause}")
            status = daemon.client.get("/v2/models/stats")
            self.assertIn(cause, status["cpu_fallback"])
            self.assertEqual([device["id"] for device in status["devices"]], ["cpu"])
            self.assertEqual(read_metrics(daemon.client).value("inferd_cpu_fallback", reason=status["cpu_fallback"]), 1)
            with self.refusal("bound", "its device is cuda", cause):
                load_with(daemon, "bound", dense_model(), device="cuda")

    def test_no_module(self):
        self.check("/nonexistent/module.so", "/nonexistent/module.so")

    @needs_emulator
    def test_no_driver_an_old_one_and_a_gpu_that_is_absent_or_too_old(self):
        self.check(MODULE, "driver", EMULATED_FAULT="no-driver")
        self.check(MODULE, "driver", EMULATED_FAULT="old-driver")
        self.check(MODULE, "GPU", EMULATED_GPUS="0")
        self.check(MODULE, "sm_70", EMULATED_ARCH="70")
        self.check(MODULE, "3", device="cuda:3")


@needs_emulator
class Faults(DeviceTest):
    @contextlib.contextmanager
    def doomed(self, *arguments):
        """A daemon that serves at first, and must then exit by itself."""
        daemon = GpuDaemon("cuda", *arguments)
        try:
            daemon.load("dense", dense_model())
            check_answer(daemon.client)
            yield daemon
            with self.assertRaises((Refused, OSError)):
                daemon.client.get("/v2/health/ready")
            self.assertEqual(daemon.process.wait(PATIENCE_S), 1, daemon.log())
            self.assertRegex(daemon.log(), "only a restart can help: .*cuda:0")
        finally:
            daemon.kill()

    def test_a_poisoned_gpu_gives_no_result_and_ends_the_daemon(self):
        with self.doomed() as daemon:
            daemon.inject("sticky")
            with self.refusal("dense", status=503):
                check_answer(daemon.client)

    def test_poison_during_a_load_ends_it_too(self):
        with self.doomed() as daemon, self.assertRaises((Refused, OSError)):
            daemon.inject("sticky")
            daemon.load("another", dense_model())

    def test_a_run_that_never_ends_fails_at_the_limit_and_ends_the_daemon(self):
        with self.doomed("--max-execution-time", "2s") as daemon:
            daemon.inject("hang")
            with self.refusal("dense", "--max-execution-time of 2000 ms", status=504):
                check_answer(daemon.client)

    def test_any_one_allocation_of_a_run_may_fail(self):
        with GpuDaemon("cuda") as daemon:
            daemon.load("dense", dense_model())
            for number in range(1, 7):  # each run is larger than the last, so it must allocate
                daemon.inject(f"out-of-memory:{number}")
                try:
                    check_answer(daemon.client, count=8 << number)
                except Refused as refused:
                    self.assertEqual(refused.status, 503, str(refused))
                daemon.inject("none")
                check_answer(daemon.client)

            daemon.inject("memory-full")
            with self.refusal("dense", "memory", status=503):
                check_answer(daemon.client, count=2000)
            daemon.inject("none")
            check_answer(daemon.client)
            self.assertTrue(daemon.client.get("/v2/health/ready")["ready"])

    def test_any_one_allocation_of_a_load_may_fail(self):
        with GpuDaemon("cuda") as daemon:
            daemon.load("dense", dense_model())
            for number in range(1, 12):
                daemon.inject(f"out-of-memory:{number}")
                try:
                    daemon.load("another", dense_model())
                    daemon.inject("none")
                    check_answer(daemon.client, "another")
                    daemon.client.unload("another")
                except Refused as refused:
                    self.assertEqual(refused.status, 503, str(refused))
                    daemon.inject("none")
                check_answer(daemon.client)

            daemon.inject("memory-full")
            with self.refusal("another", "memory", status=503):
                daemon.load("another", dense_model())
            daemon.inject("none")
            check_answer(daemon.client)

    def test_the_budget_refuses_a_model_under_cuda_and_leaves_it_to_the_cpu_under_auto(self):
        large = dense_model(np.ones((64, 32768), np.float32))
        with GpuDaemon("cuda", "--max-gpu-memory", "6M") as daemon:
            with self.refusal("large", "--max-gpu-memory is 6291456"):
                daemon.load("large", large)
            daemon.load("dense", dense_model())
            with self.refusal("dense", "--max-gpu-memory is 6291456", status=413):
                check_answer(daemon.client, count=32768)
            self.assertGreaterEqual(
                read_metrics(daemon.client).value("inferd_refusals_total", limit="max_gpu_memory"), 1
            )
            check_answer(daemon.client)
        with GpuDaemon("auto", "--max-gpu-memory", "6M") as daemon:
            daemon.load("large", large)
            self.assertEqual(daemon.devices("large"), ["cpu"])
            self.assertIn("--max-gpu-memory", daemon.client.stats("large")["scheduling"]["device_reason"])
