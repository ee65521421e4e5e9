"""The daemon goes on answering when its workers, its descriptors or its log's reader give out."""

import contextlib
import re
import resource
import select
import socket
import tempfile
import time
import unittest

import numpy as np
from support.daemon import PATIENCE_S, Client, Daemon, wait_until
from support.frames import HELLO, LIST, Connection, field, frame
from support.observing import PipedDaemon, read_metrics
from support.serving import await_closing, count_descriptors, one_node_model, rows, scaling_model
from support.socket_serving import SocketTest


def refusals(client, limit):
    return read_metrics(client).value("inferd_refusals_total", limit=limit)


class Starved(SocketTest):
    arguments = ("--max-queue-length", 2)

    def test_health_and_metrics_answer_while_the_queue_is_full(self):
        with self.workers_held():
            waiting = self.queue_up("double", [rows(1), rows(2)])
            client = self.connect()
            with self.counted("max_queue_length", 20):
                for _ in range(20):
                    with self.refusal(503, "unavailable", "--max-queue-length"):
                        client.infer("double", rows(1))
            self.assertEqual(client.get("/v2/health/live"), {"live": True})
            self.assertEqual(client.get("/v2/health/ready"), {"ready": True})
            metrics = read_metrics(client)
            self.assertEqual(metrics.value("inferd_waiting_requests", model="double"), 2)
            self.assertEqual(metrics.value("nv_inference_pending_request_count", model="double"), 2)
            self.assertEqual(metrics.value("inferd_running_requests", model="endless"), 1)
        self.assertEqual([client.finish_infer()[1]["y"][0, 0] for client in waiting], [2, 4])

    def test_health_metrics_and_other_models_answer_during_a_load(self):
        self.daemon.add("slow", one_node_model("MatMul", np.ones((2048, 2048), np.float32), shape=["N", 2048]))
        loader, connection = self.connect(), self.dial()
        loader.begin("POST", "/v2/repository/models/slow/load")
        has_loaded = False
        while not has_loaded:
            self.assertEqual(self.client.get("/v2/health/ready"), {"ready": True})
            self.assertEqual(read_metrics(self.client).value("inferd_ready"), 1)
            self.assertTrue(self.client.get("/v2/models/double/ready")["ready"])
            has_loaded = select.select([loader.connection.sock], [], [], 0.002)[0]
        loader.finish()
        self.assert_serves(connection)
        self.client.unload("slow")

    def test_when_descriptors_run_out_open_connections_are_served_and_new_ones_wait(self):
        connection, pid = self.dial(), self.daemon.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        self.addCleanup(resource.prlimit, pid, resource.RLIMIT_NOFILE, limits)
        before, start = refusals(self.client, "open_files"), time.monotonic()
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        late = self.connect()
        late.begin_infer("double", rows(5))
        wait_until(lambda: refusals(self.client, "open_files") > before + 1, "two tries to accept")
        self.assert_serves(connection)
        self.assertEqual(self.client.infer("double", rows(1))["y"][0, 0], 2)
        tries = refusals(self.client, "open_files") - before
        self.assertLess(tries, 2 + 20 * (time.monotonic() - start), "it spins")
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        self.assertEqual(late.finish_infer()[1]["y"][0, 0], 10)
        wait_until(lambda: "must wait: Too many open files" in self.daemon.log(), "the warning")

    def test_a_low_limit_on_open_files_is_raised_as_far_as_allowed_and_bounds_the_connections(self):
        with Daemon("--threads", 1, "--event-loops", 1, launcher=["prlimit", "--nofile=128:256"]) as daemon:
            self.assertEqual(resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE), (256, 256))
            room = re.search(r"open files leaves room for (\d+) connections", daemon.log())
            self.assertIn(int(room[1]), range(128, 256))

    def test_a_large_head_is_charged_only_while_it_is_read(self):
        def charged():
            return read_metrics(self.client).value("inferd_device_memory_used_bytes", device="cpu")

        connection, large = self.dial(), frame(LIST, 7, field(999, bytes(900_000)))
        connection.send(large[:-1])
        wait_until(lambda: charged() >= 900_000, "the head to be charged")
        connection.send(large[-1:])
        self.assertIsNone(connection.read().error)
        wait_until(lambda: charged() < 900_000, "the charge to end")  # a worker's arena may remain
        self.assert_serves(connection)


class UnreadLog(unittest.TestCase):
    def flood(self, daemon):
        """Cause more lines than the pipe and the queue hold. Return how many."""
        for count in range(1, 5000):
            daemon.client.send("GET", "/v2" + "/" * 290, headers={"X-Request-Id": f"flood-{count}".ljust(128, "-")})
            if count % 100 == 0 and self.dropped(daemon):
                return count
        raise AssertionError("no line was dropped")

    def dropped(self, daemon):
        return read_metrics(daemon.client).value("inferd_log_dropped_lines_total")

    def test_lines_are_dropped_and_counted_and_the_loss_is_reported(self):
        with PipedDaemon("--log-level", "debug") as daemon:
            count = self.flood(daemon)
            daemon.load("double", scaling_model(2))
            np.testing.assert_array_equal(daemon.client.infer("double", rows(3))["y"], [[6, 6.5, 7, 7.5]])

            def reported():
                return sum(map(int, re.findall(r"warning: (\d+) lines were dropped", daemon.log())))

            wait_until(lambda: reported() == self.dropped(daemon), "the loss to be reported")
            kept = re.findall(r'(?m)^\S+ inferd: debug: request_id="flood-(\d+)-+" .* ms$', daemon.log())
            self.assertEqual(list(map(int, kept)), sorted(set(map(int, kept))))
            self.assertTrue(count - reported() <= len(kept) < count)

    def test_the_daemon_ends_though_nobody_reads(self):
        with PipedDaemon("--log-level", "debug") as daemon:
            self.flood(daemon)

    def test_a_reader_that_has_gone(self):
        with PipedDaemon("--log-level", "debug") as daemon:
            daemon.close_log()
            wait_until(lambda: self.dropped(daemon) > 1, "lines to be counted as lost")


class Lingering(unittest.TestCase):
    """Each limit is short in a daemon of its own, so that no other can be what ends a connection."""

    def ask(self, daemon, limit):
        with Client(daemon.port) as client:
            return refusals(client, limit)

    def test_an_idle_http_connection_is_closed_and_an_idle_socket_is_not(self):
        with Daemon("--max-idle-time", "700ms") as daemon:
            connection = Connection(daemon.home / "inferd.sock")
            self.addCleanup(connection.close)
            start = time.monotonic()
            with socket.create_connection(("127.0.0.1", daemon.port), PATIENCE_S) as unused:
                self.assertEqual([unused.recv(1), daemon.client.connection.sock.recv(1)], [b"", b""])
            self.assertGreater(time.monotonic() - start, 0.7)
            self.assertGreaterEqual(self.ask(daemon, "max_idle_time"), 2)
            self.assertIsNone(connection.call(LIST).error)

    def test_a_stranger_has_a_fixed_time_to_show_a_key(self):
        with tempfile.NamedTemporaryFile("w") as keys:
            print("k" * 16, file=keys, flush=True)
            with Daemon("--api-keys", keys.name, "--socket-port", 0, "--max-header-time", "300ms") as daemon:
                connection = Connection(int(re.search(r"on tcp:\S+:(\d+)", daemon.log())[1]), greets=False)
                self.addCleanup(connection.close)
                self.assertIn("--max-header-time", connection.read().message)

    def test_hundreds_that_stall_or_trickle_are_all_closed_and_counted(self):
        head = b"POST /v2/repository/index HTTP/1.1\r\nHost: x\r\nContent-Length: 60000\r\n\r\n"
        with Daemon("--max-client-stall", "600ms", "--min-client-rate", 1) as daemon:
            baseline = count_descriptors(daemon)
            for data in [head[:20], head + bytes(5000)] * 100:
                raw = socket.create_connection(("127.0.0.1", daemon.port), PATIENCE_S)
                self.addCleanup(raw.close)
                raw.sendall(data)
            self.assertEqual(daemon.client.get("/v2/health/ready"), {"ready": True})
            wait_until(lambda: refusals(daemon.client, "max_client_stall") == 100, "the stalled bodies")
            wait_until(lambda: refusals(daemon.client, "max_header_time") == 100, "the stalled headers")
            await_closing(daemon, baseline)

    def test_a_steady_client_below_the_rate(self):
        with Daemon("--max-client-stall", "600ms", "--min-client-rate", "1G") as daemon:

            def trickle():
                """Return why it was dismissed, unless this machine made it stall."""
                with contextlib.closing(Connection(daemon.home / "inferd.sock")) as connection:
                    connection.send(frame(HELLO, 9, field(999, bytes(30_000)), protocol=1)[:64])
                    while not select.select([connection.socket], [], [], 0.01)[0]:
                        connection.send(b"\0")
                    message = connection.read().message
                return "--max-client-stall" not in message and message

            self.assertIn("--min-client-rate is 1073741824", wait_until(trickle, "a steady trickle"))
            self.assertEqual(refusals(daemon.client, "min_client_rate"), 1)
