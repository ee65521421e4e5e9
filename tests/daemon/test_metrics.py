"""/metrics agrees with what was sent and with the statistics; the examples and the docs keep in step with it."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from support.daemon import Refused, wait_until
from support.observing import read_metrics
from support.serving import count_descriptors, rows, scaling_model
from support.socket_serving import SocketTest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples" / "monitoring"
PROMTOOL = shutil.which(os.environ.get("PROMTOOL", "promtool"))
NAME = r"\b(?:inferd|nv|process)_[a-z_]+[a-z]\b"
ODD_NAME = 'quo"te} é{'
ONLY_WITH_TLS = {"inferd_tls_certificate_expiry_timestamp_seconds"}


class Metrics(SocketTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.daemon.load(ODD_NAME, scaling_model(5))

    def promtool(self, *arguments, text=None):
        done = subprocess.run([PROMTOOL, *arguments], input=text, capture_output=True, encoding="utf-8", check=False)
        return done.returncode, done.stdout + done.stderr

    def test_counts_follow_the_requests(self):
        self.daemon.load("counted", scaling_model(3), version=7)
        self.client.infer("counted", rows(1))
        self.client.infer("counted", rows(1, 2, 3))
        self.dial().infer("counted", rows(*range(4)))
        self.assertRaises(Refused, self.client.infer, "counted", {"wrong": rows(1)["x"]})
        with self.workers_held(), self.counted("timeout_parameter"):
            self.assertRaises(Refused, self.client.infer, "counted", rows(1), parameters={"timeout": 1000})
        metrics, stats = read_metrics(self.client, "?triton_durations=true"), self.client.stats("counted")

        def value(name, **labels):
            return metrics.value(name, model="counted", version="7", **labels)

        counts = ("request_success", "count", "exec_count", "pending_request_count")
        self.assertEqual([value(f"nv_inference_{name}") for name in counts], [3, 8, 3, 0])
        reasons = ("REJECTED", "CANCELED", "BACKEND", "OTHER")
        self.assertEqual([value("nv_inference_request_failure", reason=reason) for reason in reasons], [1, 0, 0, 1])
        bounds = ("1", "2", "4", "8", "+Inf")
        self.assertEqual([value("inferd_batch_rows_bucket", le=bound) for bound in bounds], [1, 1, 3, 3, 3])
        self.assertEqual([value("inferd_batch_rows_sum"), value("inferd_batch_rows_count")], [8, 3])
        for name in ("request", "queue", "compute_input", "compute_infer", "compute_output"):
            ns = stats["inference_stats"]["success" if name == "request" else name]["ns"]
            self.assertAlmostEqual(value(f"nv_inference_{name}_duration_us"), ns / 1e3, 3)
            if not name.startswith("compute"):
                self.assertAlmostEqual(value(f"inferd_{name}_duration_seconds_sum"), ns / 1e9, 9)

    def test_a_duration_falls_in_its_bucket(self):
        self.daemon.load("timed", scaling_model(3))
        with self.workers_held():
            (client,) = self.queue_up("timed", [rows(1)])
            time.sleep(0.03)
        client.finish_infer()
        metrics = read_metrics(self.client)
        for family in ("inferd_request_duration_seconds", "inferd_queue_duration_seconds"):
            seconds = metrics.value(f"{family}_sum", model="timed")
            self.assertGreater(seconds, 0.03)
            for labels, count in metrics.samples[f"{family}_bucket"]:
                if labels["model"] == "timed":
                    self.assertEqual(count, seconds <= float(labels["le"]), labels)

    def test_errors_are_counted_by_code_on_both_transports_but_probes_are_not(self):
        before = read_metrics(self.client).value("inferd_errors_total", code="not_found")
        with self.counted("max_body_size", 0):
            for path in ("/v2/models/--max-body-size", "/v2/models/absent/ready"):
                self.assertRaises(Refused, self.client.get, path)
            self.dial().infer("absent", rows(1))
        self.assertEqual(read_metrics(self.client).value("inferd_errors_total", code="not_found"), before + 2)

    def test_a_clients_words_are_not_taken_for_a_limit(self):
        before = read_metrics(self.client).samples["inferd_refusals_total"]
        for word in ("max_queue_length", "--max-connections", "max_request_memory", "open_files", "max_body_size"):
            self.assertRaisesRegex(Refused, word, self.client.send, word, "/v2/health/live")
            self.assertRaisesRegex(
                Refused, word, self.client.send, "GET", "/v2", headers={"Content-Encoding": f"a {word}"}
            )
            self.assertIn(word, self.dial().infer("double", {f"a {word}": rows(1)["x"]}).message)
        self.assertEqual(read_metrics(self.client).samples["inferd_refusals_total"], before)

    def test_the_process_and_its_devices(self):
        self.assertEqual(
            self.client.send("GET", "/metrics")[1]["Content-Type"], "text/plain; version=0.0.4; charset=utf-8"
        )
        metrics, status = read_metrics(self.client), self.client.get("/v2/models/stats")
        self.assertEqual(metrics.value("process_open_fds"), count_descriptors(self.daemon))
        self.assertEqual(metrics.value("inferd_connections"), 1)
        resident = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.daemon.process.pid}/status").read_text())[1]
        self.assertAlmostEqual(metrics.value("process_resident_memory_bytes") / 1024 / int(resident), 1, delta=0.5)
        self.assertEqual(metrics.value("inferd_device_workers", device="cpu"), self.threads)
        self.assertEqual([status["devices"][0][key] for key in ("id", "workers")], ["cpu", self.threads])
        reason = status.get("cpu_fallback", "")
        self.assertEqual(metrics.samples["inferd_cpu_fallback"], [({"reason": reason}, bool(reason))])

    def test_a_name_stays_a_label_and_leaves_with_its_model(self):
        self.assertEqual(read_metrics(self.client).value("inferd_model_gpu_bytes", model=ODD_NAME), 0)
        self.daemon.load("brief", scaling_model(3))
        self.assertIn('model="brief"', read_metrics(self.client).text)
        self.client.unload("brief")
        wait_until(lambda: 'model="brief"' not in read_metrics(self.client).text, "the model to leave")

    def test_control_characters_in_a_name_are_escaped(self):
        def is_listed():
            return 'model="a\\nb\ufffd09c"' in self.client.send("GET", "/metrics")[0].decode()

        self.daemon.load("a\nb\tc", scaling_model(3))
        self.assertTrue(is_listed())
        self.client.unload("a\nb\tc")
        wait_until(lambda: not is_listed(), "the model to leave")

    def test_the_examples_and_the_docs_name_real_metrics_and_labels(self):
        metrics = read_metrics(self.client, "?triton_durations=true")
        families = set(re.findall(r"# TYPE (\w+)", metrics.text)) | ONLY_WITH_TLS
        for file in ("alerts.yml", "alerts_test.yml", "dashboard.json"):
            text = (EXAMPLES / file).read_text()
            self.assertGreater(len(set(re.findall(NAME, text))), 5)
            self.assertLessEqual(set(re.findall(NAME, text)), metrics.samples.keys() | ONLY_WITH_TLS, file)
            for key, choices in re.findall(r'\b(limit|code)=~?"([^"]+)"', text):
                for choice in choices.split("|"):
                    self.assertIn(f'{key}="{choice}"', metrics.text)
        manual = (ROOT / "docs" / "monitoring.md").read_text()
        self.assertEqual(set(re.findall(NAME, manual)) - (metrics.samples.keys() - families), families)
        for labels, _ in metrics.samples["inferd_refusals_total"]:
            self.assertIn(f"`{labels['limit']}`", manual)

    @unittest.skipUnless(PROMTOOL, "promtool is not installed")
    def test_promtool_accepts_the_metrics(self):
        self.assertEqual(self.promtool("check", "metrics", text=read_metrics(self.client).text), (0, ""))
        complaints = self.promtool("check", "metrics", text=read_metrics(self.client, "?triton_durations=true").text)[1]
        self.assertRegex(complaints, r"^(nv_\w+_us metric names should not contain abbreviated units\n)*$")

    @unittest.skipUnless(PROMTOOL, "promtool is not installed")
    def test_promtool_accepts_the_alerts_and_the_dashboards_queries(self):
        panels = json.loads((EXAMPLES / "dashboard.json").read_text())["panels"]
        queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
        rules = [{"record": f"query_{i}", "expr": query} for i, query in enumerate(queries)]
        with tempfile.NamedTemporaryFile("w") as file:
            print(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}), file=file, flush=True)
            status, output = self.promtool("check", "rules", EXAMPLES / "alerts.yml", file.name)
        self.assertEqual(status, 0, output)
        status, output = self.promtool("test", "rules", EXAMPLES / "alerts_test.yml")
        self.assertEqual(status, 0, output)
