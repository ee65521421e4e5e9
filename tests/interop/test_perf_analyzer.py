"""Triton's perf_analyzer, which $PERF_ANALYZER names, and with it Triton's C++ clients.

Its windows end after a count of requests, and any three pass for stable, since a busy machine has no steady rate.
Its --request-count can hang: it discards the replies that come before its first window, and then waits for them.
"""

import csv
import os
import subprocess
import unittest

from interop.server import ServerTest
from support.daemon import PATIENCE_S

COUNT = 40


class Cases:
    def counts(self, model):
        stats = self.daemon.client.stats(model)["inference_stats"]
        return stats["success"]["count"], stats["fail"]["count"]

    def measure(self, model, *flags):
        """Returns its report's row, having checked that the daemon served all that it sent."""
        report = self.folder / "report.csv"
        address = self.http_address if self.protocol == "http" else self.grpc_address
        command = [os.environ["PERF_ANALYZER"], "-m", model, "-i", self.protocol, "-u", address, "-f", report]
        command += ["--measurement-mode", "count_windows", "--measurement-request-count", str(COUNT)]
        command += ["--stability-percentage", "1000000", *flags]
        served, failed = self.counts(model)
        environment = os.environ | {"LD_LIBRARY_PATH": os.environ["PERF_ANALYZER_LIBRARIES"]}
        run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)
        now_served, now_failed = self.counts(model)
        self.assertGreaterEqual(now_served, served + 3 * COUNT, run.stdout + run.stderr)
        self.assertEqual(now_failed, failed, run.stdout + run.stderr)
        self.assertIn("Successful request count", run.stdout)  # it has read the statistics
        with report.open() as file:
            (row,) = csv.DictReader(file)
        return row

    def test_batches_from_several_clients(self):
        self.assertEqual(self.measure("simple", "-b", "4", "--concurrency-range", "4")["Concurrency"], "4")

    def test_a_model_without_a_configuration(self):
        self.measure("large", "--async")

    def test_an_ensemble(self):
        self.measure("pipeline")

    def test_shared_memory(self):
        self.measure("simple", "--shared-memory", "system")
        self.assertEqual(self.daemon.client.get("/v2/systemsharedmemory/status"), [])


needs_program = unittest.skipUnless("PERF_ANALYZER" in os.environ, "perf_analyzer is for x86-64")


@needs_program
class Http(Cases, ServerTest):
    protocol = "http"

    def test_json_tensors(self):
        self.measure("simple", "--input-tensor-format", "json", "--output-tensor-format", "json")


@needs_program
class Grpc(Cases, ServerTest):
    protocol = "grpc"

    def test_streaming(self):
        self.measure("simple", "--streaming", "--async", "--concurrency-range", "4")
