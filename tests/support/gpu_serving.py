"""A daemon on the emulated CUDA module, into which faults can be injected, and a small model for it."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from support.daemon import Daemon
from support.onnx_writer import Graph

MODULE = os.environ.get("INFERD_EMULATED_MODULE")
RANDOM = np.random.default_rng(3)
WEIGHTS = RANDOM.standard_normal((64, 64)).astype(np.float32) / 8


def dense_model(weights=WEIGHTS):
    graph = Graph()
    graph.output(graph.node("MatMul", graph.input("x", np.float32, ["N", 64]), weights, outputs="y"))
    return graph.to_bytes()


def check_answer(client, model="dense", count=1, tolerance=1e-4):
    x = RANDOM.standard_normal((count, 64)).astype(np.float32)
    np.testing.assert_allclose(client.infer(model, {"x": x})["y"], x.astype(np.float64) @ WEIGHTS, 0, tolerance)


class GpuDaemon(Daemon):
    """Other keywords set the emulator's variables: gpus=2 is EMULATED_GPUS."""

    def __init__(self, device, *arguments, module=MODULE, **emulated):
        self.faults = Path(tempfile.mkdtemp(prefix="inferd-"))
        environment = {f"EMULATED_{name.upper()}": str(value) for name, value in emulated.items()}
        environment["EMULATED_FAULT_FILE"] = str(self.faults / "fault")
        arguments = ("--threads", 1, "--device", device, "--cuda-module", module, *arguments)
        super().__init__(*arguments, environment=environment)

    def inject(self, fault):
        (self.faults / "draft").write_text(fault)
        (self.faults / "draft").rename(self.faults / "fault")

    def runs(self, model="dense"):
        """On a GPU, and in all."""
        stats = self.client.stats(model)
        return stats["device_execution_count"], stats["execution_count"]

    def devices(self, model="dense"):
        return self.client.stats(model)["scheduling"]["devices"]

    def stop(self):
        shutil.rmtree(self.faults)
        super().stop()

    def kill(self):
        shutil.rmtree(self.faults)
        super().kill()
