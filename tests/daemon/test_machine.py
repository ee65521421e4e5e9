"""The daemon fits the machine that it is given: its limits, its instructions, and its rest."""

import os
import shutil
import subprocess
import time
import unittest
from pathlib import Path

import numpy as np
from support.daemon import Daemon, Refused, wait_until
from support.machine import cpu_seconds, dense_network, emulator, threads
from support.onnx_writer import Graph
from support.serving import rows, scaling_model

DIGITS = Path(__file__).resolve().parents[2] / "examples" / "digits"
# Covers each hierarchy of control groups with a folder in which we have half a CPU and 64 MiB.
SMALL_GROUP = """
folders=$(awk '/ - cgroup2? / { print $5 }' /proc/self/mountinfo)
for folder in ${folders:?}; do
    mount -t tmpfs none "$folder" || exit
    echo 50000 100000 >"$folder/cpu.max"
    echo 50000 >"$folder/cpu.cfs_quota_us"
    echo 100000 >"$folder/cpu.cfs_period_us"
    echo 67108864 | tee "$folder/memory.max" >"$folder/memory.limit_in_bytes"
done
exec "$@"
"""


def widening_model():
    """Each row of the input becomes 1 MiB."""
    graph = Graph()
    x = graph.input("x", np.float32, ["N", 4])
    graph.output(graph.node("Tile", x, np.array([1, 1 << 16], np.int64), outputs="y"))
    return graph.to_bytes()


class Limits(unittest.TestCase):
    def test_a_cpu_set_sizes_the_pool_and_no_thread_leaves_it(self):
        if not shutil.which("taskset"):
            self.skipTest("it needs taskset")
        cpu = str(max(os.sched_getaffinity(0)))
        with Daemon(launcher=["taskset", "--cpu-list", cpu]) as daemon:
            daemon.load("m", scaling_model(2))
            daemon.client.infer("m", rows(1))
            self.assertRegex(daemon.log(), r"\b1 thread\b")
            self.assertEqual({thread["Cpus_allowed_list"] for thread in threads(daemon.process.pid)}, {cpu})

    def test_a_control_group_sizes_the_pool_and_the_budget(self):
        launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", SMALL_GROUP, "-"]
        if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True).returncode:
            self.skipTest("it needs control groups, and a mount namespace of its own")
        with Daemon(launcher=launcher) as daemon:
            self.assertRegex(daemon.log(), r"\b1 thread\b")
            daemon.load("m", widening_model())
            self.assertEqual(daemon.client.infer("m", rows(*range(4)))["y"].nbytes, 4 << 20)
            with self.assertRaisesRegex(Refused, "--max-request-memory") as caught:
                daemon.client.infer("m", rows(*range(33)))
            self.assertEqual(caught.exception.status, 413)


class Instructions(unittest.TestCase):
    def test_baseline_x86_64_gives_the_reference_answers(self):
        launcher = emulator("Opteron_G1")  # SSE2, and nothing later
        model, inputs = dense_network(batch=1, channels=16)
        with Daemon("--kernels", "reference", "--device", "cpu") as native:
            native.load("m", model)
            expected = native.client.infer("m", inputs)["y"]
        with Daemon("--device", "cpu", launcher=launcher) as emulated:
            self.assertIn("portable kernels", emulated.log())
            emulated.load("m", model)
            np.testing.assert_allclose(emulated.client.infer("m", inputs, binary=False)["y"], expected, atol=1e-5)


class Rest(unittest.TestCase):
    def test_with_models_loaded_and_no_requests_it_sleeps_in_silence(self):
        with Daemon("--model-repository", DIGITS, "--event-loops", 2, repository=False) as daemon:
            pid = daemon.process.pid
            daemon.client.get("/v2/models/digits")

            def activity():
                wake_ups = sum(int(thread["voluntary_ctxt_switches"]) for thread in threads(pid))
                return wake_ups, cpu_seconds(pid), daemon.log()

            def is_wholly_at_rest():
                before = activity()
                time.sleep(0.5)
                return activity() == before

            wait_until(is_wholly_at_rest, "half a second in which no thread runs")
