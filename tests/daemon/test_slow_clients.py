"""Clients that stall, trickle or never read are closed, on HTTP and the socket; idle or patient ones are not."""

import select

import numpy as np
from support.daemon import wait_until
from support.frames import infer_frame
from support.serving import await_closing, one_node_model, rows
from support.socket_serving import SocketTest

HEADERS = b"POST /v2/models/double/infer HTTP/1.1\r\nHost: x\r\nContent-Length: 900000\r\n\r\n"
BIG_FRAME = infer_frame(5, "double", {"x": np.zeros((50_000, 4), np.float32)})


def trickle(raw, data):
    """Send 50 bytes a second until there is a reply."""
    for byte in data:
        if select.select([raw], [], [], 0.02)[0]:
            return
        raw.send(bytes([byte]))
    raise AssertionError("the daemon put up with it")


class SlowClients(SocketTest):
    arguments = ("--max-client-stall", "400ms")

    def assert_timed_out(self, raw, setting=b"--max-client-stall"):
        self.assertRegex(raw.recv(4096), b"(?s)^HTTP/1.1 408.*" + setting)

    def test_a_stall_in_mid_request(self):
        idle, idle_http = self.dial(), self.connect()
        idle_http.get("/v2")
        raws, connections = [self.raw_socket() for _ in range(3)], [self.dial() for _ in range(3)]
        for raw, data in zip(raws, (HEADERS[:4], HEADERS[:50], HEADERS + bytes(800_000)), strict=True):
            raw.sendall(data)
        for connection, size in zip(connections, (4, 50, 700_000), strict=True):
            connection.send(BIG_FRAME[:size])
        for raw, connection in zip(raws, connections, strict=True):
            self.assert_timed_out(raw)
            self.assert_dismissed(connection, "deadline", "--max-client-stall")
        self.assert_serves(idle)
        self.assertEqual(idle_http.infer("double", rows(1))["y"][0, 0], 2)

    def test_a_trickle(self):
        with self.counted("max_header_time"):
            raw = self.raw_socket()
            trickle(raw, b"GET /" + b"a" * 3000)
            self.assert_timed_out(raw, b"--max-header-time")
        raw = self.raw_socket()
        raw.sendall(HEADERS)
        trickle(raw, bytes(3000))
        self.assert_timed_out(raw, b"--m(in-client-rate is 4096|ax-client-stall)")  # if we are kept from sending
        connection = self.dial()
        trickle(connection.socket, BIG_FRAME[:3000])
        self.assert_dismissed(connection, "deadline")

    def test_replies_that_are_never_read(self):
        self.daemon.load("widen", one_node_model("Expand", np.array([1, 1 << 23]), shape=["N", 1]))
        one = {"x": np.ones((1, 1), np.float32)}
        self.dial().begin_infer("widen", one)
        self.connect().begin_infer("widen", one)
        wait_until(lambda: self.client.stats("widen")["inference_count"] == 2, "both answers")
        await_closing(self.daemon, self.baseline)

    def test_waiting_in_the_queue_is_no_stall(self):
        connection, staller = self.dial(), self.dial()
        with self.workers_held():
            (client,) = self.queue_up("double", [rows(1)])
            connection.send(b"".join(infer_frame(i + 5, "double", rows(1)) for i in range(260)))
            self.await_scheduling("double", waiting=257)
            staller.send(b"\0")  # serves as the clock
            self.assert_dismissed(staller, "deadline")
        self.assertEqual(client.finish_infer()[1]["y"][0, 0], 2)
        self.assertEqual({connection.read()["y"][0, 0] for _ in range(260)}, {2})
