"""Stopping in steps, and starting after a crash."""

import socket
import subprocess
import unittest

from support.daemon import PATIENCE_S, Client, Daemon, Refused, wait_until
from support.frames import STATUS, Connection
from support.machine import await_rest, frozen_thread, model_that_never_warms, threads
from support.serving import ENDLESS_INPUT, PATIENT, endless_model, rows, scaling_model


class Stopping(unittest.TestCase):
    def assert_shutting_down(self, call, *arguments):
        with self.assertRaisesRegex(Refused, "shutting down") as caught:
            call(*arguments)
        self.assertEqual(caught.exception.status, 503)

    def test_it_is_unready_but_serves_through_the_stop_delay(self):
        with Daemon("--stop-delay", "1000s", "--max-stop-time", "2000s") as daemon:
            daemon.load("m", scaling_model(2))
            daemon.process.terminate()
            wait_until(lambda: "unready" in daemon.log(), "the signal to arrive")
            self.assert_shutting_down(daemon.client.get, "/v2/health/ready")
            self.assertTrue(daemon.client.get("/v2/health/live")["live"])
            self.assertEqual(daemon.client.infer("m", rows(1))["y"][0, 0], 2)
            self.assertEqual(daemon.client.send("GET", "/v2/models/m")[1]["Connection"], "close")
            connection = Connection(daemon.home / "inferd.sock")
            self.assertEqual(connection.call(STATUS).ready, 0)
            self.assertEqual(connection.infer("m", rows(1))["y"][0, 0], 2)
            connection.close()

    def test_the_stop_delay_ends_by_itself(self):
        with Daemon("--stop-delay", "50ms", "--max-stop-time", "1000s") as daemon:
            daemon.process.terminate()
            daemon.process.wait(PATIENCE_S)

    def test_work_that_outlasts_the_limit_is_failed(self):
        with Daemon("--threads", 1, "--max-stop-time", "3s") as daemon, Client(daemon.port) as running:
            daemon.load("endless", endless_model())
            running.begin_infer("endless", ENDLESS_INPUT, parameters=PATIENT)
            wait_until(lambda: daemon.client.stats("endless")["scheduling"]["running"], "the run")
            daemon.process.terminate()
            wait_until(lambda: "stopping" in daemon.log(), "the signal to arrive")
            # On a slow machine the limit may pass before the reply is out.
            with self.assertRaisesRegex((Refused, ConnectionError), "shutting down|closed|reset"):
                running.finish_infer()
            daemon.process.wait(PATIENCE_S)

    def test_it_exits_during_a_load_that_would_never_end(self):
        with Daemon("--threads", 1, "--max-stop-time", "400ms") as daemon, Client(daemon.port) as loader:
            daemon.add("slow", model_that_never_warms())
            loader.begin("POST", "/v2/repository/models/slow/load")
            wait_until(lambda: daemon.client.index()[0].get("state") == "LOADING", "the load")
            daemon.process.terminate()
            daemon.process.wait(PATIENCE_S)

    def test_it_exits_though_a_thread_is_stuck(self):
        with Daemon("--max-stop-time", "200ms") as daemon:
            loader = [thread for thread in threads(daemon.process.pid) if thread["Name"] == "inferd-load"]
            await_rest(daemon.process.pid)
            with frozen_thread(int(loader[0]["Pid"])):
                daemon.process.terminate()
                wait_until(lambda: len(threads(daemon.process.pid)) <= 2, "the other threads to end")
            daemon.process.wait(PATIENCE_S)
            self.assertIn("without waiting", daemon.log())

    def test_the_delay_must_fit_the_limit(self):
        with Daemon("--stop-delay", 0) as daemon:
            for flags in (["--stop-delay=25s"], ["--stop-delay=2s", "--max-stop-time=1s"], ["--stop-delay=-1s"]):
                ended = subprocess.run([*daemon.process.args, *flags], capture_output=True, timeout=PATIENCE_S)
                self.assertEqual(ended.returncode, 2)
                self.assertIn(b"--stop-delay", ended.stderr)


class Starting(unittest.TestCase):
    def test_after_sigkill_the_same_port_and_socket_file_serve_again(self):
        with Daemon() as host, socket.socket() as reserved:
            # Bound with SO_REUSEADDR and not listening, it keeps the port from others but not from the daemon.
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            path = host.home / "named.sock"
            places = ["--socket", path, "--http-port", reserved.getsockname()[1]]
            Daemon(*places).kill()
            self.assertTrue(path.exists())
            with Daemon(*places) as daemon:
                daemon.load("m", scaling_model(2))
                connection = Connection(path)
                self.assertEqual(connection.infer("m", rows(1))["y"][0, 0], 2)
                connection.close()
            self.assertFalse(path.exists())
