"""Each limit at its value and one past it, deadlines, and clients that leave."""

import contextlib
import http.client
import json
import select
import socket
import struct
import tempfile
from pathlib import Path

import numpy as np
from support.daemon import PATIENCE_S, Client, Daemon, Refused, decode_reply, encode_request, wait_until
from support.frames import ADD_REGION, Connection, sealed_memfd
from support.observing import reload_daemon
from support.repository import entries, in_memory
from support.serving import (
    ENDLESS_INPUT,
    ServingTest,
    await_closing,
    endless_model,
    one_node_model,
    rows,
    scaling_model,
)

INFER = "/v2/models/double/infer"


def padded_body(size):
    return encode_request(rows(1), binary=False)[0].ljust(size)


def head(size):
    return f"POST {INFER} HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n\r\n".encode()


class Limits(ServingTest):
    arguments = ("--max-body-size", "64K", "--max-queue-length", 4, "--max-tensor-size", "4M")

    def test_body_size(self):
        for send in (lambda body: body, lambda body: iter([body[:1000], body[1000:]])):  # whole, then chunked
            reply = self.client.send("POST", INFER, send(padded_body(65536)))
            np.testing.assert_array_equal(decode_reply(*reply)[1]["y"], rows(1)["x"] * 2)
            with (
                self.counted("max_body_size"),
                self.refusal(413, "too_large", "model 'double'", "65537", "--max-body-size is 65536"),
            ):
                self.client.send("POST", INFER, send(padded_body(65537)))

    def test_a_client_that_sends_all_before_it_reads_gets_the_refusal(self):
        with self.refusal(413, "too_large", "--max-body-size"):
            self.connect().send("POST", INFER, bytes(30 << 20))

    def test_a_refused_body_in_chunks_need_not_end(self):
        for path, status, code in ((INFER, 413, "too_large"), ("/absent", 404, "not_found")):
            with self.raw_socket() as raw, http.client.HTTPResponse(raw) as reply:
                raw.sendall(f"POST {path} HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n".encode())
                raw.sendall((b"10000\r\n" + bytes(1 << 16) + b"\r\n") * 200)
                reply.begin()
                self.assertEqual((reply.status, json.load(reply)["code"]), (status, code))
                self.assertEqual((reply.headers["Content-Type"], reply.will_close), ("application/json", True))
                self.assertIn("X-Request-Id", reply.headers)

    def test_header_size(self):
        def status_for(size):
            start = b"GET /v2 HTTP/1.1\r\nHost: x\r\nX-Filler: "
            with self.raw_socket() as raw:
                raw.sendall(start.ljust(size - 4, b"a") + b"\r\n\r\n")
                return raw.recv(4096)

        self.assertRegex(status_for(65536), b"^HTTP/1.1 200")
        with self.counted("max_header_size", 2):
            self.assertRegex(status_for(65537), b"(?s)^HTTP/1.1 431.*65537.*--max-header-size is 65536")
            self.assertRegex(status_for(400_000), b"^HTTP/1.1 431")

    def test_header_size_can_be_raised_within_reason(self):
        with Daemon("--max-header-size", "1M") as daemon:
            daemon.client.send("GET", "/v2", headers={"X-Filler": "a" * 1_000_000})
        with self.assertRaisesRegex(AssertionError, "--max-header-size may be 1M at most"):
            Daemon("--max-header-size", "1025K")

    def test_json_depth(self):
        def nested_to(depth):
            return padded_body(0)[:-1] + b',"extra":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

        self.assertIn("outputs", json.loads(self.client.send("POST", INFER, nested_to(128))[0]))
        for depth in (129, 30_000):
            with self.counted("max_json_depth"), self.refusal(400, "invalid", "--max-json-depth", "128"):
                self.client.send("POST", INFER, nested_to(depth))

    def test_tensor_size_holds_for_outputs_too(self):
        self.daemon.load("widen", one_node_model("Expand", np.array([1, 1024]), shape=["N", 1]))
        self.assertEqual(self.client.infer("widen", {"x": np.ones((1024, 1), np.float32)})["y"].sum(), 1 << 20)
        with self.counted("max_tensor_size"), self.refusal(413, "too_large", "widen", "--max-tensor-size is 4194304"):
            self.client.infer("widen", {"x": np.ones((1025, 1), np.float32)})

    def test_queue_length(self):
        late = self.raw_socket()  # passes admission while there is room, and finds none once its body is in
        late.sendall(head(200))
        with self.workers_held():
            clients = self.queue_up("double", [rows(i) for i in range(4)])
            with self.refusal(503, "unavailable", "double", "--max-queue-length is 4"):
                self.client.infer("double", rows(5))
            late.sendall(padded_body(200))
            self.assertRegex(late.recv(4096), b"^HTTP/1.1 503")
            self.assertEqual(self.client.get("/v2/health/ready"), {"ready": True})
        for i, client in enumerate(clients):
            np.testing.assert_array_equal(client.finish_infer()[1]["y"], rows(i)["x"] * 2)

    def test_a_timeout_passes_in_the_queue_and_the_work_never_runs(self):
        before = self.client.stats("double")["execution_count"]
        with self.workers_held():
            (patient,) = self.queue_up("double", [rows(1)], parameters={"timeout": 2**62})
            with self.refusal(504, "deadline", "double", "timeout parameter", "5000"):
                self.client.infer("double", rows(2), parameters={"timeout": 5000})
        patient.finish_infer()
        self.assertEqual(self.client.stats("double")["execution_count"], before + 1)


class Leaving(ServingTest):
    threads = 2

    def test_queued_work_of_a_client_that_leaves_is_dropped_unrun(self):
        before = self.client.stats("double")["inference_count"]
        with self.workers_held():
            clients = self.queue_up("double", [rows(i) for i in range(8)])
            for client in clients[:2]:  # these reset their connections, and the others close them
                client.connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            for client in clients[:5]:
                client.close()
            self.await_scheduling("double", waiting=3)
        for i in range(5, 8):
            np.testing.assert_array_equal(clients[i].finish_infer()[1]["y"], rows(i)["x"] * 2)
        self.assertEqual(self.client.stats("double")["inference_count"], before + 3)

    def test_a_run_is_stopped_when_its_client_leaves(self):
        before = self.client.stats("endless")["inference_stats"]["fail"]["count"]
        with self.workers_held():
            pass
        wait_until(lambda: self.client.stats("endless")["inference_stats"]["fail"]["count"] == before + 2, "the stop")
        self.assertEqual(self.client.stats("endless")["execution_count"], 0)

    def test_a_client_may_leave_at_any_byte(self):
        for body in (padded_body(200), encode_request(rows(*range(20_000)), binary=False)[0]):
            request = head(len(body)) + body
            for cut in [*range(0, len(request), len(request) // 12), len(request) - 1] + [len(request)] * 8:
                raw = self.raw_socket()
                raw.sendall(request[:cut])
                raw.close()
                np.testing.assert_array_equal(self.client.infer("double", rows(cut))["y"], rows(cut)["x"] * 2)

    def test_a_client_may_leave_in_mid_reply_or_mid_load(self):
        reader, loader = self.connect(), self.connect()
        reader.begin_infer("double", {"x": np.ones((1 << 20, 4), np.float32)})
        self.assertEqual(reader.connection.sock.recv(12), b"HTTP/1.1 200")
        reader.close()
        self.daemon.add("orphan", scaling_model(3))
        with self.workers_held():  # so the load cannot warm its model
            loader.begin("POST", "/v2/repository/models/orphan/load")
            wait_until(lambda: entries(self.daemon, "orphan")[0].get("state") == "LOADING", "the load to begin")
            loader.close()
        wait_until(lambda: "orphan" in in_memory(self.daemon), "the load to end")


class Memory(ServingTest):
    arguments = ("--max-request-memory", "8M")

    def test_what_could_never_fit_is_too_large(self):
        for megabytes in (5, 9):  # the first fits until its output is counted
            with self.counted("max_request_memory"), self.refusal(413, "too_large", "--max-request-memory is 8388608"):
                self.connect().infer("double", {"x": np.ones((megabytes << 16, 4), np.float32)})

    def test_what_does_not_fit_now_is_served_later(self):
        inputs = {"x": np.ones((2 << 16, 4), np.float32)}
        hog = self.raw_socket()
        hog.sendall(head(7 << 20).replace(b"Host", b"Expect: 100-continue\r\nHost"))
        self.assertRegex(hog.recv(4096), b"^HTTP/1.1 100")
        with self.refusal(503, "unavailable", "--max-request-memory"), Client(self.daemon.port) as client:
            client.infer("double", inputs)
        hog.close()
        await_closing(self.daemon, self.baseline)
        self.assertEqual(self.client.infer("double", inputs)["y"].mean(), 2)

    def test_a_reload_moves_the_limit_for_bodies_and_regions(self):
        inputs = {"x": np.ones((2 << 16, 4), np.float32)}
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder) / "inferd.conf"
            config.write_text("max-request-memory = 1M")
            with (
                Daemon("--config", config) as daemon,
                contextlib.closing(Connection(daemon.home / "inferd.sock")) as local,
            ):
                daemon.load("double", scaling_model(2))

                def add_region(number):
                    with open(sealed_memfd(2 << 20), "rb") as memory:
                        return local.call(ADD_REGION, region=number, descriptors=[memory.fileno()]).error

                self.assertEqual(add_region(1), "too_large")
                config.write_text("max-request-memory = 32M")
                self.assertIsNone(reload_daemon(daemon))
                self.assertEqual(daemon.client.infer("double", inputs)["y"].mean(), 2)
                self.assertIsNone(add_region(2))
                config.write_text("max-request-memory = 3M")
                self.assertIsNone(reload_daemon(daemon))
                self.assertEqual(add_region(3), "unavailable")


class Connections(ServingTest):
    arguments = ("--max-connections", 3)

    def test_past_the_limit_only_health_is_served(self):
        for _ in range(2):
            self.connect().get("/v2")
        with self.counted("max_connections"), self.refusal(503, "unavailable", "--max-connections") as caught:
            self.connect().infer("double", rows(1))
        self.assertEqual(caught.exception.headers["Connection"], "close")
        self.assertEqual(self.connect().get("/v2/health/live"), {"live": True})

        for _ in range(20):
            self.raw_socket()
        with self.refusal(503, "unavailable", "--max-connections"):
            self.connect().get("/v2")

    def test_clients_that_stall_past_the_limit_do_not_keep_probes_out(self):
        for _ in range(2):
            self.connect().get("/v2")
        stallers = [self.raw_socket() for _ in range(16)]
        for staller in stallers:
            staller.sendall(b"GET")

        def is_served(path):
            """Not before the stallers have had the time that a probe is given to ask."""
            with Client(self.daemon.port) as probe, contextlib.suppress(Refused):
                return probe.send("GET", path)

        for path in ("/v2/health/ready", "/metrics"):
            wait_until(lambda path=path: is_served(path), "a staller to make way")
        displaced = select.select(stallers, [], [], PATIENCE_S)[0][0]
        self.assertRegex(displaced.recv(4096), b"^HTTP/1.1 503")  # one that timed out gets no reply


class Times(ServingTest):
    arguments = ("--max-queue-wait", "20ms")

    def test_the_default_wait_in_the_queue(self):
        with self.workers_held(), self.refusal(504, "deadline", "--max-queue-wait", "20000"):
            self.client.infer("double", rows(1))

    def test_a_run_is_stopped_at_the_execution_limit_and_the_worker_carries_on(self):
        with Daemon("--threads", 1, "--max-execution-time", "50ms") as daemon:
            daemon.load("endless", endless_model())
            for _ in range(2):
                with self.refusal(504, "deadline", "endless", "--max-execution-time of 50 ms"):
                    daemon.client.infer("endless", ENDLESS_INPUT)
