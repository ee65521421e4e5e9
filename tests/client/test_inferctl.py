"""inferctl's commands, output and exit statuses."""

import json
import os
import pty
import re
import socket
import subprocess
from pathlib import Path

import numpy as np
from support.inferctl import InferctlTest
from support.onnx_writer import Graph
from support.serving import ENDLESS_INPUT, endless_model, one_node_model, scaling_model

CLIENT = Path(__file__).resolve().parents[2] / "client"


def awkward_model():
    graph = Graph()
    a, b = graph.input("a", np.float32, ["N", 2]), graph.input("a=b", np.float32, ["N", 2])
    graph.output(graph.node("Add", a, b, outputs="../sum/100%"))
    graph.output(graph.node("Less", a, b, outputs="größer"))
    return graph.to_bytes()


class Commands(InferctlTest):
    arguments = ("--socket-port", 0)

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.daemon.load("double", scaling_model(2))
        cls.daemon.load("awkward", awkward_model())
        cls.daemon.load("endless", endless_model())
        cls.daemon.load("softmax", one_node_model("Softmax", axis=0))
        cls.daemon.add("spare", scaling_model(3), version=7)
        cls.daemon.add("broken\x1b[2J", b"not a model")
        cls.tcp = re.search(r"listening on (tcp:\S+)", cls.daemon.log())[1]

    def json_of(self, *arguments):
        return json.loads(self.inferctl("--json", *arguments))

    def test_models_load_and_unload(self):
        self.assertRegex(self.inferctl("models"), r"(?m)^spare +-  - +not loaded$")
        self.assertEqual(self.inferctl("load", "spare"), "")
        self.assertRegex(self.inferctl("models"), r"(?m)^spare +7  READY$")
        self.assertEqual(self.json_of("unload", "spare"), {"name": "spare", "state": "UNAVAILABLE"})
        self.assertIn("broken?[2J", self.inferctl("load", "broken\x1b[2J", status=1))
        self.assertIn("a??2J", self.inferctl("infer", "awkward", "--input=a=a\x9b2J", "--output-dir=.", status=7))
        self.assertNotIn("\x1b", self.inferctl("models"))
        self.assertEqual(self.json_of("--server", self.tcp, "models"), self.daemon.client.index())

    def test_status_says_what_http_says(self):
        status, metadata = self.json_of("status", "awkward"), self.daemon.client.get("/v2/models/awkward")
        for key in "platform", "inputs", "outputs":
            self.assertEqual(status[key], metadata[key])
        self.assertEqual(status["model_stats"][0].keys(), self.daemon.client.stats("awkward").keys())
        self.assertIs(self.json_of("status")["ready"], True)
        self.assertRegex(self.inferctl("status"), r"(?s)^The server is ready.*\nendless +1 ")
        self.assertIn("input   a=b          FP32  [-1,2]\n", self.inferctl("status", "awkward"))
        self.assertIn("output  größer       BOOL  [-1,2]\n", self.inferctl("status", "awkward"))

    def test_infer_joins_the_pieces_and_encodes_the_names(self):
        a, b = np.random.default_rng(0).random((2, 1000, 2), np.float32)
        np.save(self.folder / "k=1.npy", a)
        np.save(self.folder / "b.npy", b)
        reply = self.json_of("infer", "awkward", "--input", "a=k=1.npy", "a=b=b.npy", "--output-dir", "new/out/")
        self.assertEqual(
            reply["outputs"][0],
            {"name": "../sum/100%", "datatype": "FP32", "shape": [1000, 2], "file": "new/out/..%2Fsum%2F100%25.npy"},
        )
        out = self.folder / "new" / "out"
        self.assertEqual(len(list(out.iterdir())), 2)
        np.testing.assert_array_equal(np.load(out / "..%2Fsum%2F100%25.npy"), a + b)
        np.testing.assert_array_equal(np.load(out / "größer.npy"), a < b)

    def test_infer_keeps_rows_together_that_depend_on_each_other(self):
        np.save(self.folder / "x.npy", np.zeros((128, 4), np.float32))
        self.assertIn("FP32  [128,4]  ./y.npy", self.inferctl("infer", "softmax", "--input=x.npy", "--output-dir=."))
        np.testing.assert_array_equal(np.load(self.folder / "y.npy"), np.full((128, 4), 1 / 128))

    def test_bench_counts_what_the_daemon_counts(self):
        for flags in [(), ("--shm",), ("--server", self.tcp)]:
            before = self.daemon.client.stats("double")["inference_count"]
            report = self.json_of("bench", "double", "--seconds", 0.05, "--concurrency", 8, "--shape", "x=3,4", *flags)
            rows = self.daemon.client.stats("double")["inference_count"] - before
            self.assertEqual((rows, report["errors"]), (3 * (report["requests"] + 1), 0))
            self.assertAlmostEqual(report["requests_per_second"] * report["seconds"] / report["requests"], 1, 3)
            self.assertTrue(0 < report["p50_us"] <= report["p99_us"] <= report["max_us"])

    def test_a_terminal_gets_a_progress_bar_and_the_histogram_holds_every_request(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        with os.fdopen(terminal) as stderr:
            report = self.inferctl("bench", "double", "--seconds", 0.55, stderr=stderr)
            os.write(terminal, b".")  # so that the read cannot block
            self.assertRegex(os.read(screen, 4096).decode(), r"\rbench \[#+\.*\] ")
        counts = re.findall(r"(?m)^ *[\d.]+ [num]?s +(\d+)", report)
        self.assertEqual(sum(map(int, counts)), int(re.search(r"(\d+) answered", report)[1]))

    def test_each_kind_of_failure_has_its_status(self):
        np.save(self.folder / "f64.npy", np.zeros((1, 4)))
        np.save(self.folder / "long.npy", ENDLESS_INPUT["x"])
        for status, words, line in [
            (1, "FP64", "infer double --input f64.npy --output-dir out"),
            (2, "Usage", ""),
            (2, "no command 'lode'", "lode double"),
            (2, "no flag --fast", "models --fast"),
            (2, "needs the name of a model", "load"),
            (2, "no use for 'b'", "load a b"),
            (2, "no use for --shm", "models --shm"),
            (2, "needs --output-dir", "infer double"),
            (2, "--seconds needs a value", "bench double --seconds"),
            (2, "and then images", "classify double"),
            (2, "no use for --threshold", "classify double a.png --threshold 0.5"),
            (2, "from 0 to 1, not '25'", "detect double a.png --threshold 25"),
            (2, "whole number", "bench double --concurrency 1.5"),
            (2, "not a shape", "bench double --shape x=1x4"),
            (2, "no input 'z'", "bench double --shape z=1,4"),
            (2, "given twice", "bench double --shape 1,4 --shape x=1,4"),
            (2, "say which input", "infer awkward --input f64.npy --output-dir out"),
            (2, "unix:PATH", "--server localhost:1 models"),
            (2, "HOST:PORT", "--server tcp:localhost models"),
            (2, "needs a Unix socket", f"--server {self.tcp} bench double --shm"),
            (3, "cannot connect to unix:none", "--server unix:none models"),
            (6, "--socket-port", f"--server tcp:127.0.0.1:{self.daemon.port} --timeout 0.05 models"),
            (4, "absent", "status absent"),
            (6, "", "infer endless --input long.npy --output-dir out --timeout 0.05"),
            (7, "none.npy: No such file", "infer double --input none.npy --output-dir out"),
            (7, "Not a directory", "infer double --input f64.npy --output-dir f64.npy"),
        ]:
            with self.subTest(line):
                self.assertRegex(self.inferctl(*line.split(), status=status), words or ".")
        self.assertEqual(list((self.folder / "out").iterdir()), [])

    def test_a_silent_server_costs_only_the_time_out(self):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.folder / "silent"))
            listener.listen()
            complaint = self.inferctl("--server", "unix:silent", "--timeout", 0.02, "status", status=6)
        self.assertIn("no answer from unix:silent within 20 ms", complaint)

    def complete(self, line):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _inferctl; echo "${COMPREPLY[*]}"'
        words = [Path(os.environ["INFERD"]).with_name("inferctl"), *line.split(" ")]
        command = ["bash", "-c", script, CLIENT / "inferctl.bash", *words]
        return subprocess.check_output(command, env=self.environment, text=True).split()

    def test_bash_completes_commands_flags_and_models(self):
        self.assertEqual(self.complete("--json un"), ["unload"])
        self.assertEqual(self.complete("bench double --sh"), ["--shape", "--shm"])
        self.assertEqual(self.complete(f"--server {self.tcp} status d"), ["double"])

    def test_the_manual_and_the_completion_know_every_flag(self):
        flags = set(re.findall(r"--[a-z-]+", self.inferctl("--help")))
        manual = (CLIENT / "inferctl.1").read_text().replace("\\-", "-")
        self.assertEqual(set(re.findall(r"--[a-z-]+", manual)), flags)
        self.assertEqual(
            {flag for verb in ("bench", "infer", "detect") for flag in self.complete(f"{verb} m --")}, flags
        )
