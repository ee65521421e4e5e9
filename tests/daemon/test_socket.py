"""The socket protocol's calls, its refusals, and its share in the queues."""

import json
import socket
import struct
import subprocess
import tempfile
import threading
from pathlib import Path
from unittest import TestCase

import numpy as np
from support import frames
from support.daemon import PATIENCE_S, Daemon, wait_until
from support.frames import HEADER, INFER, INPUT, Connection, Tensor, field, frame, infer_frame
from support.onnx_writer import Graph
from support.serving import ENDLESS_INPUT, await_closing, one_node_model, rows, scaling_model
from support.socket_serving import SocketTest


class Calls(SocketTest):
    arguments = ("--socket-port", 0, "--max-body-size", "8M")

    def test_hello_settles_on_version_1(self):
        hello = self.dial(greets=False).call(frames.HELLO, protocol=7)
        self.assertEqual((hello.protocol, hello.max_frame_bytes, hello.max_in_flight), (1, 8 << 20, 256))
        self.assertRegex(hello.software, r"^inferd \d")

    def test_every_type_and_size_comes_back_bit_for_bit(self):
        connections = self.dial(), self.dial(tcp=True)
        for dtype in frames.DTYPES[2:]:
            self.daemon.load(dtype, one_node_model("Identity", dtype=np.dtype(dtype).type, shape=["N"]))
            for connection, count in zip(connections * 2, (0, 3, 100_001, 200_000), strict=True):
                x = np.frombuffer(np.random.default_rng(count).bytes(count * np.dtype(dtype).itemsize), dtype)
                x = np.nan_to_num(x)  # a NaN's payload is not promised
                self.assertEqual(connection.infer(dtype, {"x": x})["y"].tobytes(), x.tobytes())

    def test_any_byte_but_zero_is_true(self):
        graph = Graph()
        graph.output(graph.node("Cast", graph.input("x", np.bool_, ["N"]), to=6, outputs="y"))
        self.daemon.load("count", graph.to_bytes())
        reply = self.dial().infer("count", {"x": np.array([0, 1, 2, 255], np.uint8).view(np.bool_)})
        self.assertEqual(reply["y"].tolist(), [0, 1, 1, 1])

    def test_outputs_can_be_chosen(self):
        graph = Graph()
        x = graph.input("x", np.float32, ["N", 4])
        for op_type in ("Neg", "Abs", "Floor"):
            graph.output(graph.node(op_type, x, outputs=op_type))
        self.daemon.load("three", graph.to_bytes(), version=5)
        reply = self.dial().infer("three", rows(1), [Tensor("Floor"), Tensor("Neg")], model_version=5)
        self.assertEqual((list(reply.outputs), reply.model_version), (["Floor", "Neg"], 5))
        self.assertEqual((reply["Floor"].tolist(), reply["Neg"].tolist()), ([[1] * 4], [[-1, -1.25, -1.5, -1.75]]))

    def test_models_are_listed_described_loaded_and_unloaded(self):
        connection = self.dial()
        self.daemon.add("triple", scaling_model(3), version=2)
        self.assertIn(("triple", 0, "", ""), connection.call(frames.LIST).entries)
        self.assertEqual(connection.call(frames.LOAD, model="triple").type, frames.LOAD)
        self.assertIn(("triple", 2, "READY", ""), connection.call(frames.LIST).entries)
        about = connection.call(frames.METADATA, model="triple")
        self.assertEqual((about.model, about.model_version, about.platform), ("triple", 2, "onnx_onnxv1"))
        self.assertEqual((about.inputs["x"], about.outputs["y"].shape), (Tensor("x", "float32", (-1, 4)), (-1, 4)))

        for _ in range(20):  # some run on a worker and the rest on the loop, and all count alike
            self.assertEqual(connection.infer("triple", rows(1, 2))["y"][:, 0].tolist(), [3, 6])
        status = connection.call(frames.STATUS, model="triple")
        stats = json.loads(status.json)["model_stats"][0]
        self.assertEqual((status.ready, stats["inference_count"], stats["execution_count"]), (1, 40, 20))
        self.assertIn('"endless"', connection.call(frames.STATUS).json)
        (stats,) = json.loads(connection.call(frames.STATUS, model="triple", model_version=2).json)["model_stats"]
        self.assertEqual((stats["version"], stats["inference_count"]), ("2", 40))
        self.assert_error(connection.call(frames.STATUS, model="triple", model_version=1), "not_found", "triple")

        self.assertEqual(connection.call(frames.UNLOAD, model="triple").type, frames.UNLOAD)
        self.assertIsNotNone(connection.infer("triple", rows(1)).error)
        for kind in (frames.METADATA, frames.STATUS, frames.LOAD):
            self.assert_error(connection.call(kind, model="absent"), "not_found", "absent")

    def test_frames_may_be_split_anywhere(self):
        connection, whole = self.dial(), infer_frame(9, "double", rows(1)) + infer_frame(10, "double", rows(2))
        other = self.dial()
        for cut in range(1, len(whole), 5):
            connection.send(whole[:cut])
            self.assert_serves(other)  # time for the first part to be read alone
            connection.send(whole[cut:])
            replies = {reply.id: reply["y"][0, 0] for reply in (connection.read(), connection.read())}
            self.assertEqual(replies, {9: 2, 10: 4})

    def test_thousands_in_flight_each_get_their_own_answer(self):
        connection, count = self.dial(), 3000
        calls = b"".join(infer_frame(i + 10, "double", rows(*range(i, i + 1 + i % 7))) for i in range(count))
        sender = threading.Thread(target=connection.send, args=[calls])
        sender.start()
        replies = {reply.id - 10: reply["y"][:, 0].tolist() for reply in (connection.read() for _ in range(count))}
        sender.join()
        self.assertEqual(replies, {i: list(range(2 * i, 2 * (i + 1 + i % 7), 2)) for i in range(count)})

    def test_unknown_fields_are_skipped_unless_required(self):
        connection, x = self.dial(), Tensor("x", "float32", (1, 4), size=16).field(INPUT)
        for size in (3, 500_000):
            reply = connection.call(INFER, field(999, bytes(size)), x, model="double", data=rows(1)["x"].tobytes())
            self.assertEqual(reply["y"][0, 0], 2)
        self.assert_error(connection.call(frames.LIST, field(999, b"", required=True)), "unsupported", "999")
        self.assert_error(connection.call(99, data=bytes(100_000)), "unsupported", "99")
        self.assert_error(connection.call(frames.LIST, flags=64), "unsupported", "flags")
        self.assert_serves(connection)

    def test_a_bad_call_is_refused_and_the_connection_goes_on(self):
        connection = self.dial()
        for tensor, words in [
            (Tensor("x", "float32", (-1, 4), size=16), "negative"),
            (Tensor("x", "float32", (1 << 62, 4), size=0), "too large"),
            (Tensor("x", "float32", (1 << 40, 4), size=1 << 44), "overrun"),
            (Tensor("x", "float32", (1, 4), size=12), "16 bytes, not 12"),
            (Tensor("x", "float32", (1, 4), offset=4, size=16), "multiple of 64"),
            (Tensor("x", "float32", (1, 4), offset=2**64 - 64, size=16), "overrun"),
            (Tensor("x", "float32", (1,) * 9, size=4), "rank 9"),
            (Tensor("x", "int32", (1, 4), size=16), "INT32"),
            (Tensor("x", "float32", (2, 2), size=16), "[2,2]"),
            (Tensor("z", "float32", (1, 4), size=16), "unknown input 'z'"),
        ]:
            reply = connection.call(INFER, tensor.field(INPUT), model="double", data=bytes(64))
            self.assert_error(reply, "invalid", words)
        self.assert_error(connection.call(INFER, model="double"), "invalid", "model 'double'", "'x'", "missing")
        self.assert_error(connection.call(INFER), "invalid", "'model'")
        for text in (b"\xff\0", b"double"):
            self.assert_error(connection.call(INFER, field(frames.TEXTS["model"], text)), "invalid", "UTF-8")
        self.assert_error(connection.call(INFER, struct.pack("<HHI", 258, 0, 2**32 - 1)), "invalid", "overruns")
        self.assert_error(connection.infer("double", rows(1), model_version=9), "not_found")
        self.assert_serves(connection)

    def test_frame_size_at_the_limit_and_past_it(self):
        connection, most_rows = self.dial(), ((8 << 20) - 128) // 16
        self.assertEqual(connection.infer("double", {"x": np.ones((most_rows, 4), np.float32)})["y"].min(), 2)
        reply = connection.infer("double", {"x": np.ones((most_rows + 1, 4), np.float32)})
        self.assert_error(reply, "too_large", "--max-body-size is 8388608")
        self.assert_serves(connection)
        connection.send(HEADER.pack(1 << 62, 64, INFER, 0, 77) + bytes(40))
        self.assert_error(connection.read(), "too_large")

    def test_lost_framing_closes_the_connection(self):
        for tcp in (False, True):
            for data, code in [
                (b"POST /v2/models/double/infer HTTP/1.1\r\n\r\n", "invalid"),
                (HEADER.pack(64, 128, INFER, 0, 5), "invalid"),
                (HEADER.pack(0, 0, INFER, 0, 5), "invalid"),
                (HEADER.pack(1 << 31, 1 << 31, INFER, 0, 5), "too_large"),
                (frame(frames.LIST, 0), "invalid"),
            ]:
                connection = self.dial(tcp)
                connection.send(data)
                self.assert_dismissed(connection, code)
        connection = self.dial(greets=False)
        connection.send(frame(frames.LIST, 1))
        self.assert_dismissed(connection, "invalid", "HELLO")
        connection = self.dial()
        connection.send(infer_frame(5, "endless", ENDLESS_INPUT) * 2)
        self.assert_dismissed(connection, "invalid", "in use")


class Queues(SocketTest):
    def runs(self, model="double"):
        return self.client.stats(model)["execution_count"]

    def test_both_transports_share_a_batch(self):
        self.daemon.load("shared", scaling_model(5))
        self.await_scheduling("shared", merges=True)
        connection = self.dial()
        for turn in range(8):  # the first few run apart, to measure what that costs
            with self.workers_held():
                (client,) = self.queue_up("shared", [rows(turn)])
                connection.begin_infer("shared", rows(10, 20))
                self.await_scheduling("shared", waiting=2)
            self.assertEqual(client.finish_infer()[1]["y"][0, 0], 5 * turn)
            self.assertEqual(connection.read()["y"][:, 0].tolist(), [50, 100])
            if 3 in [entry["batch_size"] for entry in self.client.stats("shared")["batch_stats"]]:
                return
        self.fail("one row over HTTP and two over the socket never ran as three")

    def test_priorities_order_the_queue(self):
        connection = self.dial()
        with self.workers_held():
            ids = {
                priority: connection.begin_infer("double", rows(1), priority=priority) for priority in (200, 0, 7, 1)
            }
            self.await_scheduling("double", waiting=4)
        self.assertEqual([connection.read().id for _ in ids], [ids[1], ids[7], ids[0], ids[200]])

    def test_an_urgent_http_request_passes_one_that_never_ends(self):
        connection = self.dial()
        with self.workers_held():
            connection.begin_infer("endless", ENDLESS_INPUT)
            self.await_scheduling("endless", waiting=1)
            (client,) = self.queue_up("endless", [{"x": np.zeros((1, 1), np.float32)}], parameters={"priority": 1})
        self.assertEqual(client.finish_infer()[1]["y"].item(), 0)

    def test_the_newest_of_a_feed_wins(self):
        connection, other = self.dial(), self.dial()
        with self.workers_held():
            other.begin_infer("double", rows(50), feed=1)
            apart = connection.begin_infer("double", rows(40), feed=2)
            ids = [connection.begin_infer("double", rows(i), feed=1) for i in range(4)]
            for older in ids[:3]:
                reply = connection.read()
                self.assertEqual((reply.id, reply.error), (older, "replaced"))
            self.await_scheduling("double", waiting=3)
        replies = {reply.id: reply["y"][0, 0] for reply in (connection.read(), connection.read())}
        self.assertEqual((replies, other.read()["y"][0, 0]), ({apart: 80, ids[3]: 6}, 100))

    def test_a_request_whose_deadline_passes_never_runs(self):
        connection, runs = self.dial(), self.runs()
        with self.workers_held():
            self.assert_error(connection.infer("double", rows(1), timeout_us=5000), "deadline", "5000 microseconds")
        wait_until(self.is_idle, "the worker")
        self.assertEqual(self.runs(), runs)

    def test_cancel_drops_what_waits_and_stops_what_runs(self):
        connection, runs = self.dial(), self.runs()
        running = connection.begin_infer("endless", ENDLESS_INPUT)
        self.await_scheduling("endless", running=1)
        waiting = connection.begin_infer("double", rows(1))
        for call_id in (waiting, running):
            connection.send(frame(frames.CANCEL, 12345) + frame(frames.CANCEL, call_id))
            reply = connection.read()
            self.assertEqual((reply.id, reply.error), (call_id, "cancelled"))
        self.assertEqual(self.runs(), runs)
        self.assert_serves(connection)

    def test_a_client_may_leave_at_any_moment(self):
        runs, calls = self.runs(), b"".join(infer_frame(i + 5, "double", rows(i)) for i in range(300))
        with self.workers_held():
            for size in (0, 10, 100, 150, 192, 1000):
                connection = self.dial()
                connection.send(calls[:size])
                connection.close()
            connection = self.dial()
            connection.send(calls)
            self.await_scheduling("double", waiting=256)  # the rest stay unread
            connection.close()
            await_closing(self.daemon, self.baseline + 1)  # all but the holder
            self.await_scheduling("double", waiting=0)
        self.assertEqual(self.runs(), runs)
        connection = self.dial()
        connection.begin_infer("endless", ENDLESS_INPUT)
        self.await_scheduling("endless", running=1)
        connection.socket.shutdown(socket.SHUT_WR)
        self.assertRaises(EOFError, connection.read)


class FullQueue(SocketTest):
    arguments = ("--max-queue-length", 2)

    def test_a_feed_replaces_its_own_and_nothing_else_gets_in(self):
        connection, other = self.dial(), self.dial()
        with self.workers_held():
            apart = connection.begin_infer("double", rows(40))
            older = connection.begin_infer("double", rows(1), feed=1)
            self.await_scheduling("double", waiting=2)
            newer = connection.begin_infer("double", rows(2), feed=1)
            reply = connection.read()
            self.assertEqual((reply.id, reply.error), (older, "replaced"))
            for sender, feed in (connection, 0), (connection, 2), (other, 1):
                self.assert_error(sender.infer("double", rows(3), feed=feed), "unavailable", "--max-queue-length")
        replies = {reply.id: reply["y"][0, 0] for reply in (connection.read(), connection.read())}
        self.assertEqual(replies, {apart: 80, newer: 4})


class Memory(SocketTest):
    arguments = ("--max-request-memory", "32M", "--max-connections", 4)

    def test_a_client_that_reads_nothing_holds_only_its_share(self):
        self.daemon.load("widen", one_node_model("Expand", np.array([1, 1 << 18]), shape=["N", 1]))
        hoarder, other, one = self.dial(), self.dial(), {"x": np.ones((1, 1), np.float32)}
        hoarder.send(b"".join(infer_frame(i + 5, "widen", one) for i in range(100)))  # for 100 MiB
        wait_until(lambda: self.client.stats("widen")["inference_count"], "the first answer")
        for _ in range(5):
            self.assertEqual(other.infer("widen", one)["y"].sum(), 1 << 18)
        self.assertLess(self.client.stats("widen")["inference_count"], 5 + 10)
        self.assertEqual({hoarder.read()["y"].sum() for _ in range(100)}, {1 << 18})

    def test_copies_of_shared_inputs_count_towards_the_share(self):
        self.daemon.load("largest", one_node_model("ReduceMax", dtype=np.int64, shape=["N"]))
        connection, size = self.dial(), 1 << 20
        connection.share(1, size)[:8] = np.int64(7).tobytes()
        inputs = {"x": Tensor("x", "int64", (size // 8,), 1, 0, size)}
        with self.workers_held():
            connection.send(b"".join(infer_frame(i + 5, "largest", inputs) for i in range(50)))  # for 50 MiB
            wait_until(lambda: self.client.stats("largest")["scheduling"]["waiting"] >= 4, "the share to fill")
            for _ in range(20):
                self.assertEqual(self.client.stats("largest")["scheduling"]["waiting"], 4)
        self.assertEqual({connection.read()["y"].item() for _ in range(50)}, {7})

    def test_the_limit_on_connections_covers_both_transports(self):
        connections = [self.dial() for _ in range(3)]
        self.assert_dismissed(self.dial(greets=False), "unavailable", "--max-connections")
        self.assert_serves(connections[0])


class Paths(TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="inferd-")
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name) / "inferd.sock"

    def assert_answers(self):
        connection = Connection(self.path)
        self.assertEqual(connection.hello.protocol, 1)
        connection.close()

    def assert_start_fails(self, daemon, path, words):
        command = [*daemon.process.args, "--socket", path]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
        self.assertNotEqual(ended.returncode, 0)
        self.assertIn(words, ended.stderr)

    def test_a_stale_socket_is_replaced_and_removed_at_the_end(self):
        with socket.socket(socket.AF_UNIX) as killed:
            killed.bind(str(self.path))
            killed.listen()
        with Daemon("--socket", self.path):
            self.assert_answers()
        self.assertFalse(self.path.exists())

    def test_a_live_socket_is_left_alone(self):
        with Daemon("--socket", self.path) as first:
            self.assert_start_fails(first, self.path, "another process is listening")
            with Daemon(environment={"XDG_RUNTIME_DIR": str(self.path.parent)}) as second:
                self.assertRegex(second.log(), "warning: no Unix socket.*another process")
            self.assert_answers()

    def test_other_files_and_long_paths_are_refused(self):
        self.path.write_text("precious")
        with Daemon("--socket", "none") as daemon:
            self.assertFalse((daemon.home / "inferd.sock").exists())
            self.assertNotIn("tcp:", daemon.log())
            self.assert_start_fails(daemon, self.path, "not a socket")
            self.assert_start_fails(daemon, self.path.parent / ("x" * 108), "107 bytes")
        self.assertEqual(self.path.read_text(), "precious")
