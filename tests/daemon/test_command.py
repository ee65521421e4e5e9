"""The command line, start-up and shutdown."""

import contextlib
import http.client
import re
import signal
import socket
import tempfile
import unittest
from pathlib import Path

from support.daemon import PATIENCE_S, Client, Daemon, Refused, encode_request, wait_until
from support.repository import run_inferd
from support.serving import ENDLESS_INPUT, endless_model, rows, scaling_model


class Command(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name, model):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(model)
        return path

    def assert_fails(self, status, arguments, *words):
        with self.subTest(arguments):
            result = run_inferd(*arguments)
            self.assertEqual(result.returncode, status, result.stderr)
            for word in words:
                self.assertIn(word, result.stderr)

    def factors(self, daemon):
        names = daemon.client.get("/v2/models")["models"]
        return {name: daemon.client.infer(name, rows(1))["y"][0, 0] for name in names}

    def test_help_version_and_usage(self):
        self.assertRegex(run_inferd("--version").stdout, r"^inferd \d+\.\d+\.\d+\n$")
        self.assertIn("--max-queue-length", run_inferd("--help").stdout)
        self.assert_fails(2, [], "Usage: inferd")

    def test_the_docs_name_every_flag(self):
        root = Path(__file__).resolve().parents[2]
        flags = [line.split()[0] for line in run_inferd("--help").stdout.splitlines() if line.startswith("  --")]
        self.assertGreater(len(flags), 20)
        text = "".join(page.read_text() for page in (root / "docs").glob("*.md"))
        self.assertEqual([flag for flag in flags if flag not in text], [])

    def test_bad_flags_name_the_cause(self):
        self.assert_fails(2, ["--thread", 2], "unknown flag --thread")
        self.assert_fails(2, ["-threads", 2], "unknown flag -threads")
        self.assert_fails(2, ["--threads"], "--threads needs a value")
        for value in ("0", "-1", "2x", "", "99999999999999999999"):
            self.assert_fails(2, [f"--threads={value}"], "--threads", f"'{value}'")
        self.assert_fails(2, ["--max-body-size", "99999999999G"], "--max-body-size")
        self.assert_fails(2, ["--max-queue-wait", "60"], "60s")
        self.assert_fails(2, ["--kernels", "fast"], "fast", "reference")
        self.assert_fails(2, ["--device", "cuda:x"], "cuda:N")
        self.assert_fails(2, ["--model-control-mode", "watch"], "watch", "poll, explicit or none")
        self.assert_fails(2, ["--load-model", "m", "--model-repository", self.folder], "explicit")
        self.assert_fails(2, ["--shape", "x=1"], "--profile")
        self.assert_fails(2, ["--inspect", "a.onnx", "b.onnx"], "--inspect")

    def test_it_exits_when_it_has_nothing_to_serve(self):
        self.assert_fails(1, ["--model-repository", self.folder, "--model-control-mode=none"], "no model in")
        self.assert_fails(1, ["--model-repository", self.folder / "absent"], "absent", "No such file")
        self.assert_fails(1, [self.folder / "absent.onnx"], "absent.onnx", "No such file")
        self.assert_fails(1, [self.folder], "--model-repository")
        self.assert_fails(
            1, [self.write("bad.onnx", b"junk")], "model 'bad' failed to load", "no model could be loaded"
        )
        explicit = ["--model-repository", self.folder, "--model-control-mode", "explicit"]
        self.assert_fails(1, [*explicit, "--load-model", "absent"], "absent")

    def test_a_port_in_use_is_reported(self):
        with Daemon() as daemon:
            model = self.write("m.onnx", scaling_model(1))
            self.assert_fails(1, [model, "--http-port", daemon.port], str(daemon.port), "in use")

    def test_it_listens_on_ipv6(self):
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            self.skipTest("the machine has no IPv6")
        with Daemon("--metrics-address", "::1", "--metrics-port", 0) as daemon:
            port = wait_until(lambda: re.search(r"\[::1\]:(\d+)", daemon.log()), "the address")[1]
            with contextlib.closing(http.client.HTTPConnection("::1", int(port), PATIENCE_S)) as connection:
                connection.request("GET", "/metrics")
                self.assertEqual(connection.getresponse().status, 200)

    def test_mode_none_loads_files_and_repositories_past_a_bad_model(self):
        files = [self.write("loose.v2.onnx", scaling_model(1)), self.write("named/model.onnx", scaling_model(2))]
        self.write("first/plain.onnx", scaling_model(3))
        self.write("first/broken.onnx", b"junk")
        self.write("second/deep/7/model.onnx", scaling_model(4))
        repositories = [f"--model-repository={self.folder / name}" for name in ("first", "second")]
        with Daemon(*files, *repositories, "--model-control-mode=none", repository=False) as daemon:
            self.assertEqual(self.factors(daemon), {"loose.v2": 1, "named": 2, "plain": 3, "deep": 4})
            with self.assertRaisesRegex(Refused, "--model-control-mode explicit") as caught:
                daemon.client.unload("plain")
            self.assertEqual(caught.exception.status, 503)

    def test_mode_explicit_loads_only_what_is_named(self):
        for factor, name in enumerate("ab"):
            self.write(f"{name}.onnx", scaling_model(factor))
        for name, loaded in (("b", {"b": 1}), ("*", {"a": 0, "b": 1})):
            with Daemon("--model-repository", self.folder, "--load-model", name) as daemon:
                self.assertEqual(self.factors(daemon), loaded)

    def test_inspect_and_profile_take_their_flags(self):
        model = self.write("m.onnx", scaling_model(3))
        self.assertIn("x FP32 [-1,4]", run_inferd("--inspect", model).stdout)
        self.assertIn("7,4", run_inferd("--profile", model, "--shape", "x=7,4", "--threads", 1).stdout)

    def test_a_signal_lets_accepted_work_finish_and_refuses_the_rest(self):
        for number in (signal.SIGTERM, signal.SIGINT):
            with Daemon("--threads", 1, "--event-loops", 2) as daemon, Client(daemon.port) as accepted:
                daemon.load("m", scaling_model(2))
                body = encode_request(rows(1), binary=False)[0]
                accepted.connection.putrequest("POST", "/v2/models/m/infer")
                accepted.connection.putheader("Content-Length", len(body))
                accepted.connection.putheader("Expect", "100-continue")
                accepted.connection.endheaders()
                self.assertRegex(accepted.connection.sock.recv(4096), b"^HTTP/1.1 100")

                daemon.process.send_signal(number)
                wait_until(lambda: "stopping" in daemon.log(), "the signal to arrive")
                for path in ("/v2/health/ready", "/v2/models/m", "/v2/models/absent"):
                    with self.assertRaisesRegex(Refused, "shutting down") as caught:
                        daemon.client.get(path)
                    self.assertEqual(caught.exception.status, 503)
                accepted.connection.send(body)
                self.assertEqual(accepted.finish_infer()[1]["y"][0, 0], 2)
                daemon.process.wait(PATIENCE_S)

    def test_a_second_signal_fails_the_remaining_work(self):
        with Daemon("--threads", 1) as daemon, Client(daemon.port) as running, Client(daemon.port) as waiting:
            daemon.load("endless", endless_model())
            for client in (running, waiting):
                client.begin_infer("endless", ENDLESS_INPUT)
            state = {"running": 1, "waiting": 1}.items()
            wait_until(lambda: state <= daemon.client.stats("endless")["scheduling"].items(), "both requests")
            daemon.process.terminate()
            wait_until(lambda: "stopping" in daemon.log(), "the signal to arrive")
            daemon.process.terminate()
            for client in (running, waiting):
                with self.assertRaisesRegex(Refused, "shutting down"):
                    client.finish_infer()
            daemon.process.wait(PATIENCE_S)
