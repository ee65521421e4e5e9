"""gRPC's connections: limits, flow control, slow clients, keys, TLS and stopping."""

import contextlib
import gzip
import shutil
import socket
import ssl
import tempfile
import unittest
from pathlib import Path

import numpy as np
from support.certificates import make_pair
from support.daemon import PATIENCE_S, Client, Daemon, Refused, wait_until
from support.grpc_client import (
    DEADLINE_EXCEEDED,
    HEALTH,
    NOT_FOUND,
    PERMISSION_DENIED,
    RESOURCE_EXHAUSTED,
    UNAUTHENTICATED,
    UNAVAILABLE,
    Channel,
    call_headers,
    framed,
    grpc_port,
    infer_request,
    input_field,
    outputs_of,
)
from support.grpc_serving import GrpcTest, failure, streamed_outputs
from support.http2 import (
    DATA,
    END_HEADERS,
    END_STREAM,
    GOAWAY,
    HEADERS,
    LARGEST_WINDOW,
    MAX_STREAMS,
    PING,
    PREFACE,
    encode_headers,
    frame,
    greeting,
)
from support.manager import Manager, tcp_listener
from support.observing import read_metrics, reload_daemon
from support.onnx_writer import field
from support.serving import ENDLESS_INPUT, endless_model, one_node_model, rows, scaling_model

MIB = 1 << 20
ONE = {"x": np.ones((1, 1), np.float32)}


def widening_model(size_bytes):
    return one_node_model("Expand", np.array([1, size_bytes // 4]), shape=("N", 1))


def offer_until_held_back(calls, data):
    """Send each call the data, as far as the windows ever open. Return what each has left."""
    rests, left = [data] * len(calls), None
    while left != (left := sum(map(len, rests))):
        for _ in range(3):
            calls[0].connection.ping()
        rests = [call.offer(rest) for call, rest in zip(calls, rests, strict=True)]
    return rests


class Limits(GrpcTest):
    arguments = ("--max-body-size", "1M", "--max-header-size", "4K", "--max-request-memory", "64M")
    arguments += ("--max-tensor-size", "4M", "--max-queue-length", 300)
    SHARE = 64 * MIB // 8

    def test_sizes(self):
        channel, big = self.dial(), infer_request("double", {"x": np.zeros((70000, 4), np.float32)})
        call = channel.begin("ModelInfer")
        with self.counted("max_body_size"), self.failure(RESOURCE_EXHAUSTED, "--max-body-size"):
            call.write(framed(big)[:5])
            channel.read_until(lambda: call.reset is not None)
            call.finish()
        self.assertEqual(call.reset, 0)
        call = channel.begin("ModelInfer", {"grpc-encoding": "gzip"})
        with self.counted("max_body_size"), self.failure(RESOURCE_EXHAUSTED, "--max-body-size"):
            call.write(framed(gzip.compress(big), True), end=True)
            call.finish()
        with self.counted("max_tensor_size"), self.failure(RESOURCE_EXHAUSTED, "--max-tensor-size"):
            channel.call(
                "ModelInfer", field(1, "double") + input_field("x", "INT64", [MIB - 99], field(3, bytes(MIB - 99)))
            )
        with self.counted("max_header_size"), self.failure(RESOURCE_EXHAUSTED, "--max-header-size"):
            channel.call("ServerLive", headers={"baggage": "x" * 4096})
        with self.failure(RESOURCE_EXHAUSTED, "this method's limit"):
            channel.call("ModelReady", field(1, "x" * 70000))
        for _ in range(12):  # what was refused must not use up the connection's window
            with self.failure(RESOURCE_EXHAUSTED):
                channel.call("ModelInfer", big)
        self.assertEqual(len(channel.infer("double", {"x": np.zeros((37000, 4), np.float32)})["y"]), 37000)

    def test_announced_messages_are_charged(self):
        channel, before = self.dial(), self.used_bytes()
        calls = [channel.begin("ModelInfer") for _ in range(70)]
        for call in calls:
            call.write(b"\0" + MIB.to_bytes(4, "big"))
        with self.failure(UNAVAILABLE, "--max-request-memory"):
            calls[-1].finish()
        for size in (2**n for n in range(19, 5, -1)):  # leave no room at all
            channel.begin("ModelInfer").write(b"\0" + size.to_bytes(4, "big"))
        channel.ping()
        self.assertEqual(self.dial().call("ServerLive")[1], [1])
        channel.close()
        wait_until(lambda: self.used_bytes() <= before, "the memory to come back")

    def test_a_full_queue(self):
        channel, other = self.dial(), self.dial()
        with self.workers_held():
            calls = [(channel if n % 2 else other).begin_infer("double", rows(n)) for n in range(300)]
            self.await_scheduling("double", waiting=300)
            with self.counted("max_queue_length"), self.failure(UNAVAILABLE, "Exceeds maximum queue size"):
                channel.infer("double", rows(1))
            self.assertEqual(channel.call("ServerReady")[1], [1])
        self.assertEqual([outputs_of(call.finish())["y"][0, 0] for call in calls], list(range(0, 600, 2)))

    def test_calls_that_are_not_read_hold_only_the_connections_share(self):
        def computed_bytes():
            return self.client.stats("wide")["inference_count"] * MIB // 2

        self.daemon.load("wide", widening_model(MIB // 2))
        channel = self.dial(stream_window=0)
        calls = [channel.begin_infer("wide", ONE) for _ in range(200)]  # 100 MiB
        channel.ping()
        wait_until(lambda: computed_bytes() > self.SHARE / 2, "the share to fill")
        wait_until(self.is_idle, "the runs to end")
        self.assertLess(computed_bytes(), 1.5 * self.SHARE)
        self.assert_serves(self.dial())
        for call in calls[10:-10]:
            call.cancel()
        for call in calls[:10] + calls[-10:]:
            call.allow(LARGEST_WINDOW)
        for call in calls[:10] + calls[-10:]:
            self.assertEqual(outputs_of(call.finish())["y"].sum(), MIB // 8)

    def test_a_stream_that_is_not_read_is_held_back_and_loses_nothing(self):
        channel, x = self.dial(stream_window=0), np.zeros((8192, 4), np.float32)
        call = channel.begin("ModelStreamInfer")
        data = b"".join(framed(infer_request("double", {"x": x + n})) for n in range(100))
        (rest,) = offer_until_held_back([call], data)
        self.assertLess(len(data) - len(rest), self.SHARE)
        other = channel.begin_infer("double", rows(4))
        other.allow(1000)
        self.assertEqual(outputs_of(other.finish())["y"][0, 0], 8)
        call.allow(LARGEST_WINDOW)
        call.write(rest, end=True)
        self.assertEqual([streamed_outputs(m)["y"][-1, -1] for m in iter(call.receive, None)], list(range(0, 200, 2)))

    def test_many_streams_that_are_not_read_are_held_back_together(self):
        channel = self.dial(stream_window=0)
        calls = [channel.begin("ModelStreamInfer") for _ in range(100)]
        data = framed(infer_request("double", {"x": np.zeros((2048, 4), np.float32)})) * 32  # 100 MiB in all
        taken_bytes = sum(len(data) - len(rest) for rest in offer_until_held_back(calls, data))
        self.assertLess(taken_bytes, 2 * self.SHARE)
        self.assertFalse(any(call.has_ended for call in calls))

    def test_too_many_streams_end_the_connection(self):
        channel = self.dial()
        for _ in range(channel.settings[MAX_STREAMS]):
            channel.begin("ModelStreamInfer")
        channel.ping()
        last = channel.begin("ModelStreamInfer")
        channel.read_until(lambda: channel.goaways or last.reset)

    def test_calls_that_are_reset_at_once_leave_no_work(self):
        channel = self.dial()
        with contextlib.suppress(ConnectionError):
            for _ in range(1500):
                channel.begin_infer("endless", ENDLESS_INPUT).cancel()
            channel.ping()
        self.assert_serves(self.dial())

    def test_pings_whose_answers_are_not_read_take_little_memory(self):
        channel = self.dial()
        with self.assertRaises(ConnectionError):
            for _ in range(2000):
                channel.send(frame(PING, 0, 0, bytes(8)) * 5000)


class Connections(GrpcTest):
    arguments = ("--max-connections", 3)

    def test_beyond_the_limit_only_probes_are_answered(self):
        inside = [self.dial(), self.dial()]
        with self.counted("max_connections"), self.failure(UNAVAILABLE, "--max-connections"):
            self.dial().infer("double", rows(1))
        probe = self.dial()
        self.assertEqual(probe.call(HEALTH + "Check")[1], [1])
        probe.await_close()
        self.assertEqual(probe.goaways, [(1, 0)])
        self.assert_serves(inside[0])
        inside[1].close()
        wait_until(lambda: read_metrics(self.client).value("inferd_connections") == 2, "room")
        self.assert_serves(self.dial())

    def test_only_a_few_may_be_beyond_the_limit(self):
        with self.assertRaises(ConnectionError):
            for _ in range(500):
                self.dial()


class ImpatientDaemon(Daemon):
    """Its limits could cut off a probe over HTTP."""

    def _is_ready(self):
        return "inferd: ready\n" in self.log()


class SlowClients(unittest.TestCase):
    def start(self, *arguments):
        self.daemon = ImpatientDaemon("--grpc-port", 0, "--threads", 1, *arguments)
        self.addCleanup(self.daemon.stop)

    def dial(self, **options):
        channel = Channel(grpc_port(self.daemon), **options)
        self.addCleanup(channel.close)
        return channel

    def test_a_stall_ends_the_call_and_spares_the_patient(self):
        self.start("--max-client-stall", "300ms", "--max-header-time", "60s")
        channel = self.dial(stream_window=0)
        idle, silent, partial = (channel.begin(name) for name in ("ModelStreamInfer", "ModelInfer", "ModelStreamInfer"))
        partial.write(framed(bytes(100))[:50])
        unread = channel.begin("ServerLive").send(b"", end=True)
        for call in (silent, partial, unread):
            with failure(self, DEADLINE_EXCEEDED, "-client-"):
                call.finish()
        idle.allow(1000)
        self.assertIn(b"unknown model", idle.send(infer_request("absent", {})).receive()[1][0])

    def test_a_socket_that_is_not_read_is_closed(self):
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "wide.onnx"
            model.write_bytes(widening_model(32 * MIB))
            self.start(model, "--max-client-stall", "300ms", "--max-header-time", "60s")
        headers = frame(HEADERS, END_HEADERS, 1, encode_headers(call_headers("ModelInfer")))
        self.dial().send(headers + frame(DATA, END_STREAM, 1, framed(infer_request("wide", ONE))))
        self.await_metric(1, "inferd_connections")

    def test_a_greeting_and_headers_have_a_fixed_time(self):
        self.start("--max-header-time", "200ms")
        unended = frame(HEADERS, 0, 1, encode_headers(call_headers("ServerLive")))
        raws = []
        for data in (b"", PREFACE[:10], greeting() + unended):
            raw = socket.create_connection(("127.0.0.1", grpc_port(self.daemon)), PATIENCE_S)
            self.addCleanup(raw.close)
            raw.sendall(data)
            raws.append(raw)
        for raw in raws:
            with contextlib.suppress(ConnectionError):
                self.assertEqual(b"".join(iter(lambda raw=raw: raw.recv(4096), b""))[-14], GOAWAY)
        wait_until(lambda: self.daemon.log().count("--max-header-time") >= 3, "the log")

    def await_metric(self, wanted, name):
        def value():
            with contextlib.suppress(ConnectionError, Refused), Client(self.daemon.port) as client:
                return read_metrics(client).value(name)

        wait_until(lambda: value() == wanted, f"{name} to be {wanted}")

    def test_pings_do_not_keep_an_idle_connection(self):
        self.start("--max-idle-time", "300ms")
        channel = self.dial()
        with contextlib.suppress(ConnectionError):
            wait_until(lambda: channel.ping() or channel.goaways, "the farewell")
        self.assertEqual(channel.goaways, [(0, 0)])
        channel.await_close()

    def test_an_open_stream_keeps_its_connection_and_a_watch_does_not(self):
        self.start("--max-idle-time", "300ms")

        def open_stream():
            with contextlib.suppress(ConnectionError):  # it may be idle for too long before that
                stream = self.dial().begin("ModelStreamInfer")
                stream.connection.ping()
                return None if stream.connection.goaways else stream

        stream = wait_until(open_stream, "a stream")
        with contextlib.suppress(ConnectionError):
            watcher = self.dial()
            watcher.begin(HEALTH + "Watch").send(b"", end=True)
            watcher.await_close()
        self.assertIn(b"unknown model", stream.send(infer_request("absent", {})).receive()[1][0])


USER, MANAGER = "user-0123456789abcdef", "manager-0123456789abcdef"
USING = ("ModelInfer", "ModelStreamInfer", "ServerMetadata", "ModelReady", "ModelMetadata", "ModelConfig")
USING += ("ModelStatistics", "RepositoryIndex", "SystemSharedMemoryStatus")
MANAGING = (
    "RepositoryModelLoad",
    "RepositoryModelUnload",
    "SystemSharedMemoryRegister",
    "SystemSharedMemoryUnregister",
)


@unittest.skipUnless(shutil.which("openssl"), "the certificates are made by openssl")
class KeysAndTls(GrpcTest):
    key = MANAGER

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.keys = Path(folder.name) / "keys"
        cls.keys.write_text(f"{USER}\n{MANAGER} manage\n")
        cls.old, cls.new = make_pair(cls.keys.parent, "old", 2), make_pair(cls.keys.parent, "new", 90)
        cls.trusted = cls.old[0].read_text() + cls.new[0].read_text()
        cls.tls, cls.grpc_tls = cls.context("http/1.1"), cls.context("h2")
        cls.arguments = ("--tls-cert", cls.old[0], "--tls-key", cls.old[1], "--api-keys", cls.keys)
        super().setUpClass()

    @classmethod
    def context(cls, protocol):
        context = ssl.create_default_context(cadata=cls.trusted)
        context.set_alpn_protocols([protocol])
        return context

    def test_large_messages_in_both_versions(self):
        older = self.context("h2")
        older.maximum_version = ssl.TLSVersion.TLSv1_2
        for context, version in ((self.grpc_tls, "TLSv1.3"), (older, "TLSv1.2")):
            channel = self.dial(tls=context, max_frame=MIB)
            self.assertEqual((channel.socket.version(), channel.socket.selected_alpn_protocol()), (version, "h2"))
            inputs = [np.random.default_rng(count).random((count, 4), np.float32) for count in (1, 1024, 500_000, 8200)]
            for x, call in [(x, channel.begin_infer("double", {"x": x})) for x in inputs]:
                np.testing.assert_array_equal(outputs_of(call.finish())["y"], x * 2)

    def test_a_connection_that_is_over_ends_tls_in_order(self):
        channel = self.dial()
        channel.socket.suppress_ragged_eofs = False
        channel.send(frame(GOAWAY, 0, 0, bytes(8)))
        with self.assertRaisesRegex(ConnectionResetError, "the server closed"):
            channel.read_until(lambda: False)

    def test_other_protocols_are_refused(self):
        with self.assertRaises((ssl.SSLError, ConnectionError)):
            self.dial(tls=self.tls)
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE_S) as raw:
            raw.sendall(greeting())
            with contextlib.suppress(ConnectionError):
                self.assertIn(raw.recv(100)[:1], (b"", b"\x15"))  # an alert

    def test_a_renewed_certificate_serves_new_connections(self):
        before = self.dial()
        for source, target in zip(self.new, self.old, strict=True):
            shutil.copy(source, target)
        self.assertIsNone(reload_daemon(self.daemon))
        for channel, name in ((before, "old"), (self.dial(), "new")):
            self.assertEqual(channel.socket.getpeercert()["subject"][0][0][1], name)
            self.assert_serves(channel)

    def test_only_the_servers_health_is_open(self):
        for key, words in ((None, "authorization: Bearer"), ("wrong-0123456789abcdef", "not one of")):
            channel = self.dial(key=key)
            for method in ("ServerLive", "ServerReady", HEALTH + "Check"):
                self.assertEqual(channel.call(method)[1], [1])
            for method in (*USING, *MANAGING, "NoSuchMethod"):
                with self.subTest(method), self.failure(UNAUTHENTICATED, words):
                    channel.call(method)

    def test_rights_and_their_revocation(self):
        channel = self.dial(key=USER)
        for method in MANAGING:
            with self.subTest(method), self.failure(PERMISSION_DENIED):
                channel.call(method)
        with self.failure(NOT_FOUND):
            self.dial().call("RepositoryModelLoad", field(2, "absent"))
        stream, request = channel.begin("ModelStreamInfer"), infer_request("double", rows(1))
        self.assertEqual(streamed_outputs(stream.send(request).receive())["y"][0, 0], 2)
        self.keys.write_text(f"{MANAGER} manage\n")
        self.assertIsNone(reload_daemon(self.daemon))
        with self.failure(UNAUTHENTICATED):
            stream.send(request).receive()


class Stopping(unittest.TestCase):
    def setUp(self):
        self.manager, listener = Manager(), tcp_listener()
        self.addCleanup(self.manager.__exit__)
        self.manager.sockets.append(("grpc", listener))
        self.port = listener.getsockname()[1]
        (self.manager.repository / "m.onnx").write_bytes(scaling_model(2))
        (self.manager.repository / "endless.onnx").write_bytes(endless_model())

    def start(self, *arguments, **options):
        self.manager.start("--threads", 1, *arguments)
        self.manager.await_notice("READY")
        channel = Channel(self.port, **options)
        self.addCleanup(channel.close)
        return channel

    def test_clients_are_sent_away_and_their_calls_are_answered(self):
        channel = self.start("--max-stop-time", "600s", stream_window=10)
        watch, stream = channel.begin(HEALTH + "Watch").send(b"", end=True), channel.begin("ModelStreamInfer")
        self.assertEqual(watch.receive()[1], [1])
        watch.allow(100)
        call = channel.begin_infer("m", rows(1))
        channel.read_until(lambda: call.data)
        self.manager.process.terminate()
        channel.read_until(lambda: len(channel.goaways) == 2)
        self.assertEqual(channel.goaways, [(LARGEST_WINDOW, 0), (call.id, 0)])
        self.assertEqual(watch.receive()[1], [2])
        call.allow(1000)
        self.assertEqual(outputs_of(call.finish())["y"][0, 0], 2)
        for unended in (watch, stream):
            with failure(self, UNAVAILABLE, "shutting down"):
                unended.receive()
        self.manager.await_exit()

    def test_requests_that_have_begun_to_arrive_are_answered(self):
        daemon = Daemon("--grpc-port", 0, "--threads", 1, "--max-stop-time", "600s")
        self.addCleanup(daemon.stop)
        daemon.load("m", scaling_model(2))
        channel, data = Channel(grpc_port(daemon)), framed(infer_request("m", rows(1)))
        self.addCleanup(channel.close)
        announced, partial, stream = map(channel.begin, ("ModelInfer", "ModelInfer", "ModelStreamInfer"))
        for call in (partial, stream):
            call.write(data[:9])
        channel.ping()
        daemon.process.terminate()
        wait_until(lambda: "inferd: stopping\n" in daemon.log(), "new requests to be refused")
        stream.write(data[9:] + data)
        self.assertEqual(streamed_outputs(stream.receive())["y"][0, 0], 2)
        self.assertIn(b"shutting down", stream.receive()[1][0])
        for call, rest in ((partial, data[9:]), (announced, data)):
            call.write(rest, end=True)
            self.assertEqual(outputs_of(call.finish())["y"][0, 0], 2)
        self.assertEqual(daemon.process.wait(PATIENCE_S), 0)

    def test_a_passed_socket_is_refused_if_grpc_is_forbidden(self):
        self.manager.start("--allow-grpc=false")
        self.manager.await_exit(1)
        self.assertIn("--allow-grpc is false, but the service manager passes the gRPC port", self.manager.log())

    def test_a_second_signal_fails_what_still_runs(self):
        channel = self.start("--max-stop-time", "600s", "--stop-delay", "300s")
        call = channel.begin_infer("endless", ENDLESS_INPUT)
        channel.ping()
        self.manager.process.terminate()
        channel.read_until(lambda: len(channel.goaways) == 2)
        with Channel(self.port) as late:
            self.assertEqual((late.call("ServerReady")[1], late.call(HEALTH + "Check")[1]), ([], [2]))
            self.assertEqual(late.call("ModelReady", field(1, "m"))[1], [1])
        self.manager.process.terminate()
        with failure(self, UNAVAILABLE, "shutting down"):
            call.finish()
        self.manager.await_exit()
