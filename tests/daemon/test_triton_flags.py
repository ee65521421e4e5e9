"""Triton's command line: flags that work, are ignored or are refused, and the metrics port."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
import unittest
from pathlib import Path

from support.certificates import make_pair
from support.daemon import PATIENCE_S, Client, Daemon, Refused, wait_until
from support.repository import run_inferd
from support.serving import rows, scaling_model


def metrics_port_in(log):
    found = re.search(r"serving metrics on https?://\S+:(\d+)/metrics", log)
    return found and int(found[1])


class TritonFlags(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.models = self.folder / "models"
        self.models.mkdir()
        (self.models / "double.onnx").write_bytes(scaling_model(2))

    def serve(self, *flags, **options):
        return Daemon("--model-store", self.models, *flags, repository=False, **options)

    def serve_with_log_file(self, *flags):
        """For a daemon that has no HTTP port, or is never ready. Returns the log once it has started."""
        log = self.folder / "log"
        log.write_text("an earlier line\n")
        command = [os.environ["INFERD"], f"--model-store={self.models}", f"--log-file={log}", "--socket=none", *flags]
        process = subprocess.Popen(command, stderr=subprocess.PIPE)

        def stop():
            process.terminate()
            self.assertEqual((process.communicate(timeout=PATIENCE_S)[1], process.returncode), (b"", 0))

        self.addCleanup(stop)
        wait_until(lambda: "inferd: ready\n" in log.read_text() or process.poll() is not None, "the start")
        self.assertTrue(log.read_text().startswith("an earlier line\n"))
        return log.read_text()

    def assert_refused(self, status, call, *arguments):
        with self.assertRaises(Refused) as refusal:
            call(*arguments)
        self.assertEqual(refusal.exception.status, status)
        return str(refusal.exception)

    def test_a_command_line_as_people_write_it(self):
        flags = """--model-control-mode=POLL --strict-model-config=False --log-verbose 1 --log-info true
            --exit-on-error false --log-format=ISO8601 --id=edge-7 --exit-timeout-secs=30 --allow-grpc 0
            --http-max-input-size=4096 --disable-auto-complete-config --http-thread-count 64
            --backend-config=onnxruntime,default-max-batch-size=8 --backend-config python,shm-region-prefix-name=a
            --pinned-memory-pool-byte-size=268435456 --cuda-memory-pool-byte-size=0:67108864
            --allow-sagemaker=false --grpc-use-ssl-mutual=off"""
        with self.serve(*flags.split()) as daemon:
            self.assertEqual(daemon.client.get("/v2")["name"], "edge-7")
            self.assertEqual(daemon.client.infer("double", rows(1))["y"][0, 0], 2)
            refusal = self.assert_refused(413, daemon.client.send, "POST", "/v2/models/double/infer", b" " * 4097)
            self.assertIn("4096", refusal)
            wait_until(lambda: "POST /v2/models/double/infer 200" in daemon.log(), "the debug line")
            self.assertEqual(
                re.findall(r"--([\w-]+) is ignored", daemon.log()),
                [
                    "backend-config",
                    "cuda-memory-pool-byte-size",
                    "disable-auto-complete-config",
                    "http-thread-count",
                    "pinned-memory-pool-byte-size",
                ],
            )

    def test_the_config_file_takes_them_too(self):
        config = self.folder / "inferd.conf"
        config.write_text("model-store = models\ndisable-auto-complete-config\nstrict-model-config = false\n")
        result = run_inferd("--config", config, "--check")
        self.assertIn("model 'double' version 1 is good", result.stdout)
        self.assertEqual(re.findall(r"--([\w-]+) is ignored", result.stderr), ["disable-auto-complete-config"])

    def test_what_would_let_clients_in_or_change_answers_is_refused(self):
        for flags, status, words in [
            (["--http-restricted-api=model-repository:admin-key=secret"], 2, "--http-restricted-api is not supported"),
            (["--grpc-restricted-protocol", "health:key=secret"], 2, "--grpc-restricted-protocol is not supported"),
            (["--grpc-use-ssl-mutual", "1"], 2, "--grpc-use-ssl-mutual is not supported"),
            (["--model-namespacing"], 2, "--model-namespacing is not supported"),
            (["--model-store=s3://bucket/models"], 2, "takes a folder, not s3://bucket/models"),
            (["--model-config-name=../x"], 2, "takes a name"),
            (["--strict-model-config=maybe"], 2, "--strict-model-config: expected true or false"),
            (["--exit-timeout-secs=soon"], 2, "--exit-timeout-secs: expected a whole number"),
            (["--exit-timeout-secs=3", "--stop-delay=3s"], 2, "shorter than --max-stop-time"),
            (["--backend-config"], 2, "--backend-config: it needs a value"),
            (["--grpc-use-ssl=true"], 1, "needs --grpc-server-cert and --grpc-server-key"),
            (["--grpc-use-ssl=true", "--grpc-server-cert=a", "--tls-cert=b", "--tls-key=c"], 1, "holds for gRPC too"),
            (["--log-file", self.folder / "no" / "log"], 1, "cannot log to"),
        ]:
            with self.subTest(flags):
                result = run_inferd("--model-store", self.models, "--http-port=0", "--socket=none", *flags)
                self.assertEqual(result.returncode, status, result.stderr)
                self.assertIn(words, result.stderr)
                self.assertNotIn("secret", result.stderr)

    def test_exit_on_error(self):
        (self.models / "broken.onnx").write_bytes(b"not a model")
        result = run_inferd("--model-store", self.models, "--http-port=0", "--socket=none", "--exit-on-error=true")
        self.assertEqual(result.returncode, 1)
        self.assertIn("model 'broken' failed to load, and --exit-on-error is set", result.stderr)

        (self.models / "double.inferd.json").write_text("{")
        result = run_inferd("--model-store", self.models, "--exit-on-error", "auto")
        self.assertIn("the settings of model 'double' are wrong", result.stderr)
        with self.serve("--exit-on-error=false", "--model-control-mode=none") as daemon:
            self.assertEqual([model["state"] for model in daemon.client.index()], ["UNAVAILABLE"] * 2)
        with Daemon("--exit-on-error=false", "--load-model=absent") as daemon:
            self.assertIn("unknown model 'absent'", daemon.log())

    def test_strict_readiness_follows_the_faults(self):
        with Daemon("--strict-readiness=true") as daemon:
            self.assert_refused(400, daemon.load, "broken", b"not a model")
            self.assertIn("'broken'", self.assert_refused(503, daemon.client.get, "/v2/health/ready"))
            daemon.client.unload("broken")
            self.assertTrue(daemon.client.get("/v2/health/ready")["ready"])

    def test_the_metrics_port_serves_metrics_alone_and_wants_a_key(self):
        key = "k" * 32
        (self.folder / "keys").write_text(key + "\n")
        with self.serve("--metrics-port=0", "--api-keys", self.folder / "keys", key=key) as daemon:
            daemon.client.infer("double", rows(1))
            port = metrics_port_in(daemon.log())
            with Client(port, key) as scraper, Client(port) as stranger:
                text = scraper.send("GET", "/metrics")[0].decode()
                self.assertIn('nv_inference_request_success{model="double",version="1"} 1\n', text)
                self.assertIn("nv_inference_queue_duration_us{", text)
                self.assertGreater(float(re.search(r"nv_model_load_duration_secs{.*} (.*)", text)[1]), 0)
                self.assertNotIn(b"_us{", scraper.send("GET", "/metrics?triton_durations=false")[0])
                for method, path in [("GET", "/v2/health/live"), ("POST", "/v2/models/double/infer")]:
                    self.assertIn("/metrics alone", self.assert_refused(404, scraper.send, method, path))
                self.assert_refused(401, stranger.send, "GET", "/metrics")
            self.assertNotIn(b"_us{", daemon.client.send("GET", "/metrics")[0])

    def test_no_metrics_at_all(self):
        with self.serve("--metrics-port=0", "--allow-metrics=false") as daemon:
            self.assertIsNone(metrics_port_in(daemon.log()))
            self.assert_refused(404, daemon.client.send, "GET", "/metrics")

    def test_without_http_its_port_is_left_alone(self):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = taken.getsockname()[1]
            log = self.serve_with_log_file("--allow-http=false", f"--http-port={port}", "--metrics-port=0")
        with Client(metrics_port_in(log)) as scraper:
            self.assertIn(b"inferd_ready 1\n", scraper.send("GET", "/metrics")[0])

    @unittest.skipUnless(shutil.which("openssl"), "the certificates are made by openssl")
    def test_the_metrics_port_has_tls_where_http_has(self):
        chain, key = make_pair(self.folder, "server", 2)
        tls = ssl.create_default_context(cafile=chain)
        for flags, context in [
            (["--tls-cert", chain, "--tls-key", key], tls),
            (["--grpc-use-ssl=1", "--grpc-server-cert", chain, "--grpc-server-key", key], None),
        ]:
            with (
                self.serve("--metrics-port=0", *flags, tls=context) as daemon,
                Client(metrics_port_in(daemon.log()), tls=context) as scraper,
            ):
                self.assertIn(b"inferd_ready 1\n", scraper.send("GET", "/metrics")[0])

    @unittest.skipUnless(shutil.which("openssl"), "the certificates are made by openssl")
    def test_grpc_alone_may_have_tls_and_may_be_kept_closed(self):
        chain, key = make_pair(self.folder, "server", 2)
        tls = ssl.create_default_context(cafile=chain)
        tls.set_alpn_protocols(["h2"])
        flags = ("--grpc-port=0", "--grpc-use-ssl=true", "--grpc-server-cert", chain, "--grpc-server-key", key)
        with self.serve(*flags) as daemon:
            address = ("127.0.0.1", int(re.search(r"listening on grpcs://\S+:(\d+)", daemon.log())[1]))
            with tls.wrap_socket(socket.create_connection(address, PATIENCE_S), server_hostname=address[0]) as secure:
                self.assertEqual(secure.selected_alpn_protocol(), "h2")
        with self.serve(*flags, "--allow-grpc=false") as daemon:
            self.assertNotIn("listening on grpc", daemon.log())
