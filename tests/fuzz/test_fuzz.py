"""Every fuzz target survives its seeds, its earlier findings, and some seeded mutations of those."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from fuzz.prepare import NAMES, prepare
from support.daemon import PATIENCE_S

PROGRAMS = Path(os.environ["INFERD"]).resolve().parent / "tests/fuzz"
MUTATIONS = os.environ.get("FUZZ_MUTATIONS", "300")


class Fuzz(unittest.TestCase):
    def replay(self, name):
        program = PROGRAMS / ("client" if name.startswith("client_") else "server")
        with tempfile.TemporaryDirectory() as folder:
            command = [program, MUTATIONS, *prepare(Path(folder), name)]
            environment = {**os.environ, "FUZZ_TARGET": name}
            result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=5 * PATIENCE_S)
            if result.returncode:
                last = Path(folder, "last-input").read_bytes()
                self.fail(f"{result.stderr.decode(errors='replace')[-6000:]}\nThe last input: {last[:4096].hex()}")


for target in NAMES:
    setattr(Fuzz, f"test_{target}", lambda self, name=target: self.replay(name))
