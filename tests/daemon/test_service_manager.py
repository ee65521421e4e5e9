"""The daemon under a service manager: passed sockets, notices, the watchdog, reloads and restarts."""

import signal
import socket
import time
import unittest

from support.daemon import Client, wait_until
from support.frames import Connection
from support.machine import frozen_thread, model_that_never_warms, threads
from support.manager import Manager, tcp_listener
from support.serving import rows, scaling_model


class Managed(unittest.TestCase):
    def setUp(self):
        self.manager = Manager()
        self.addCleanup(self.manager.__exit__)
        self.model = self.manager.repository / "m.onnx"
        self.model.write_bytes(scaling_model(2))

    def start(self, *arguments, **options):
        self.manager.start("--threads", 1, "--event-loops", 2, *arguments, **options)
        return self.manager.await_notice("READY")

    def connect(self, port=None):
        client = Client(port or self.manager.port)
        self.addCleanup(client.close)
        client.connection.connect()
        return client

    def test_every_passed_socket_is_served_and_no_other_is_opened(self):
        second = tcp_listener()
        self.manager.sockets.append(("http", second))
        self.assertEqual(self.start("--socket-port", 0), {"READY": "1", "STATUS": "Serving 1 model version"})
        for port in (self.manager.port, second.getsockname()[1]):
            with Client(port) as client:
                self.assertEqual(client.infer("m", rows(1))["y"][0, 0], 2)
        for address in (self.manager.socket_port, self.manager.socket_path):
            connection = Connection(address)
            self.assertEqual(connection.infer("m", rows(1))["y"][0, 0], 2)
            connection.close()
        self.manager.stop()
        self.assertEqual(self.manager.log().count("listening on"), 4)
        self.assertIn(f"unix:{self.manager.socket_path} ", self.manager.log())
        self.assertTrue(self.manager.socket_path.exists(), "the file is the manager's")

    def test_a_listener_that_is_not_passed_is_opened(self):
        for _, held in self.manager.sockets[1:]:
            held.close()
        del self.manager.sockets[1:]
        self.start()
        connection = Connection(self.manager.home / "inferd.sock")
        self.assertEqual(connection.infer("m", rows(1))["y"][0, 0], 2)
        connection.close()

    def test_a_socket_of_no_use_is_named_with_the_remedy(self):
        held = self.manager.sockets
        with socket.socket(type=socket.SOCK_DGRAM) as datagrams, socket.socket() as deaf:
            for name, passed, remedy in (
                ("inferd.socket", held[0][1], "FileDescriptorName="),
                ("http", held[2][1], "must be a TCP socket"),
                ("http", datagrams, "ListenStream="),
                ("socket", deaf, "ListenStream="),
            ):
                with self.subTest(name=name, remedy=remedy):
                    self.manager.sockets = [(name, passed)]
                    self.manager.start()
                    self.manager.await_exit(1)
                    self.assertRegex(self.manager.log(), f"'{name}'.*{remedy}")
                    wait_until(lambda words=remedy: words in str(self.manager.having("STATUS")), "the status")
        self.manager.sockets = held

    def test_requests_made_before_a_start_or_after_a_kill_wait_and_are_served(self):
        for _ in range(2):
            client = self.connect()
            client.begin_infer("m", rows(1))
            self.start()
            self.assertEqual(client.finish_infer()[1]["y"][0, 0], 2)
            self.manager.process.kill()
            self.manager.await_exit(-signal.SIGKILL)

    def test_a_restart_serves_old_connections_and_leaves_new_ones_to_the_next_daemon(self):
        self.start("--stop-delay", "100s", "--max-stop-time", "200s")
        old = self.connect()
        old.infer("m", rows(1))
        self.manager.process.terminate()
        self.assertGreater(int(self.manager.await_notice("STOPPING")["EXTEND_TIMEOUT_USEC"]), 200 * 10**6)
        wait_until(lambda: "unready" in self.manager.log(), "the signal to arrive")
        self.assertEqual(old.infer("m", rows(1))["y"][0, 0], 2)
        self.assertIsNone(old.connection.sock, "the reply closes the connection")

        self.manager.process.terminate()
        wait_until(lambda: "stopping" in self.manager.log(), "the second signal to arrive")
        new = self.connect()
        new.begin_infer("m", rows(1))
        self.manager.await_exit()
        self.model.write_bytes(scaling_model(3))
        self.start()
        self.assertEqual(new.finish_infer()[1]["y"][0, 0], 3)

    def test_an_idle_connection_does_not_keep_the_next_daemon_waiting(self):
        self.start("--max-stop-time", "1000s")
        self.connect().infer("m", rows(1))
        self.manager.stop()

    def test_sighup_reloads_between_two_notices_and_a_bad_config_shows_in_the_status(self):
        config = self.manager.home / "inferd.conf"
        config.write_text("")
        self.start("--config", config)
        (self.manager.repository / "new.onnx").write_bytes(scaling_model(5))
        before_us = time.monotonic_ns() // 1000
        self.manager.process.send_signal(signal.SIGHUP)
        self.assertEqual(self.manager.await_notice("READY", 2)["STATUS"], "Serving 2 model versions")
        self.assertGreaterEqual(int(self.manager.await_notice("RELOADING")["MONOTONIC_USEC"]), before_us)
        with Client(self.manager.port) as client:
            self.assertEqual(client.infer("new", rows(1))["y"][0, 0], 5)

        config.write_text("\nno-such-setting = 1\n")
        self.manager.process.send_signal(signal.SIGHUP)
        self.assertRegex(self.manager.await_notice("READY", 3)["STATUS"], "reload failed: .*inferd.conf:2")
        steps = [key for notice in self.manager.notices for key in notice if key in ("READY", "RELOADING")]
        self.assertEqual(steps, ["READY", "RELOADING", "READY", "RELOADING", "READY"])
        with Client(self.manager.port) as client:
            self.assertEqual(client.infer("m", rows(1))["y"][0, 0], 2)

    def test_a_slow_load_asks_for_time_and_is_not_ready(self):
        self.model.write_bytes(model_that_never_warms())
        self.manager.start("--threads", 1, watchdog_us=60_000)
        self.manager.await_notice("EXTEND_TIMEOUT_USEC", 3)
        self.manager.stop()
        self.assertEqual(self.manager.having("READY"), [])

    def test_the_watchdog_starves_while_any_loop_is_stuck(self):
        self.start(watchdog_us=30_000)
        loops = [int(thread["Pid"]) for thread in threads(self.manager.process.pid) if thread["Name"] == "inferd-loop"]
        self.assertEqual(len(loops), 2)

        def falls_silent():
            count = len(self.manager.having("WATCHDOG"))
            time.sleep(0.2)
            return len(self.manager.having("WATCHDOG")) == count

        for tid in loops:
            with frozen_thread(tid):
                wait_until(falls_silent, "the watchdog to starve")
            self.manager.await_notice("WATCHDOG", len(self.manager.having("WATCHDOG")) + 3)
