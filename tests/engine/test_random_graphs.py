"""Random graphs give the same answers fully optimised as on plain kernels without passes.

RANDOM_GRAPHS sets how many of each format are tried.
"""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from support.random_onnx import random_onnx
from support.random_tflite import random_tflite

COMPARE = Path(os.environ["INFERD"]).parent / "tests/engine/compare_plain"
MODULE = os.environ.get("INFERD_EMULATED_MODULE")
COUNT, AT_ONCE = int(os.environ.get("RANDOM_GRAPHS", "200")), 200


class RandomGraphs(unittest.TestCase):
    def check(self, generate, flags=(), count=COUNT):
        differences = ""
        for first in range(0, count, AT_ONCE):
            with tempfile.TemporaryDirectory() as folder:
                command = [COMPARE, *flags]
                for seed in range(first, min(first + AT_ONCE, count)):
                    model, shape = generate(seed)
                    Path(folder, f"seed-{seed}").write_bytes(model)
                    command += [f"seed-{seed}", ",".join(map(str, shape))]
                result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if result.returncode:
                differences += result.stdout + result.stderr or f"status {result.returncode} from seed {first} on\n"
        if differences:
            self.fail(f"\n{differences}")

    def test_onnx(self):
        self.check(random_onnx)

    def test_tflite(self):
        self.check(random_tflite)

    @unittest.skipUnless(MODULE, "needs the emulated CUDA module")
    def test_on_the_gpu(self):
        for generate in (random_onnx, random_tflite):
            with self.subTest(generate.__name__):
                self.check(generate, ["--cuda-module", MODULE], COUNT // 5)
