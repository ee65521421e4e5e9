"""A model's own limits, fair turns, overload, and rest."""

import contextlib
import os
import time
import unittest
from pathlib import Path

import numpy as np
from support import frames
from support.daemon import Daemon, wait_until
from support.serving import ENDLESS_INPUT, endless_model, one_node_model, rows, scaling_model
from support.socket_serving import SocketTest
from support.workloads import INSTANT_INPUT, VariedTraffic, batch_sizes, load_with, nonzero_model, squaring_model


class OwnSettings(SocketTest):
    def load_merging(self, name, **settings):
        load_with(self.daemon, name, scaling_model(2), **settings)
        self.await_scheduling(name, merges=True)

    def assert_doubled(self, clients, requests):
        for client, inputs in zip(clients, requests, strict=True):
            np.testing.assert_array_equal(client.finish_infer()[1]["y"], inputs["x"] * 2)

    def test_queue_length(self):
        self.load_merging("short", max_queue_length=2)
        with self.workers_held():
            clients = self.queue_up("short", [rows(0), rows(1)])
            with (
                self.counted("max_queue_length"),
                self.refusal(503, "unavailable", "short", "the model's max_queue_length is 2"),
            ):
                self.client.infer("short", rows(2))
            clients += self.queue_up("double", [rows(2), rows(3), rows(4)])
        self.assert_doubled(clients, [rows(i) for i in range(5)])

    def test_queue_wait(self):
        self.load_merging("hasty", max_queue_wait="10ms")
        with (
            self.workers_held(),
            self.counted("max_queue_wait"),
            self.refusal(504, "deadline", "hasty", "the model's max_queue_wait of 10000"),
        ):
            self.client.infer("hasty", rows(1))
        self.assertEqual(self.client.stats("hasty")["execution_count"], 0)

    def test_a_request_that_replaces_another_of_its_feed_keeps_its_own_deadline(self):
        with Daemon("--threads", 1, "--max-queue-wait", "1200s") as daemon:  # no other deadline wakes it
            daemon.load("endless", endless_model())
            with contextlib.closing(frames.Connection(daemon.home / "inferd.sock")) as connection:
                connection.begin_infer("endless", ENDLESS_INPUT)
                wait_until(lambda: daemon.client.stats("endless")["scheduling"]["running"], "a busy worker")
                connection.begin_infer("endless", ENDLESS_INPUT, feed=1)
                connection.begin_infer("endless", ENDLESS_INPUT, feed=1, timeout_us=1000)
                self.assertEqual({connection.read().error for _ in range(2)}, {"replaced", "deadline"})

    def test_a_delay_holds_requests_from_an_idle_worker_until_the_batch_is_full(self):
        self.load_merging("patient", batch_delay="600s", max_queue_wait="1200s", max_batch_rows=4)
        requests = [rows(1), rows(2, 3), rows(4)]
        clients = self.queue_up("patient", requests[:2]) + [self.connect()]
        self.client.infer("double", rows(1))
        self.assertEqual(self.client.stats("patient")["execution_count"], 0)
        clients[2].begin_infer("patient", requests[2])
        self.assert_doubled(clients, requests)
        self.assertEqual(batch_sizes(self.client, "patient"), {4: 1})

    def test_a_delay_ends_by_itself_and_before_a_deadline(self):
        self.load_merging("brief", batch_delay="500us")
        self.load_merging("long", batch_delay="600s")
        for _ in range(10):
            np.testing.assert_array_equal(self.dial().infer("brief", rows(1))["y"], rows(1)["x"] * 2)
        self.assertGreaterEqual(self.client.stats("brief")["inference_stats"]["queue"]["ns"], 10 * 500_000)
        connection = self.dial()  # a busy machine may miss the deadline all the same, but not every time
        wait_until(lambda: not connection.infer("long", rows(1), timeout_us=200_000).error, "an answer in time")

    def test_a_batch_limit_of_one_turns_merging_off(self):
        load_with(self.daemon, "apart", scaling_model(2), max_batch_rows=1, batch_delay="600s")
        self.client.infer("apart", rows(1))
        self.assertEqual(self.client.stats("apart")["scheduling"]["reason"], "the model's max_batch_rows is 1")

    def test_each_warm_up_runs_before_the_model_is_ready_and_counts_nowhere(self):
        with Daemon("--threads", 1, "--max-execution-time", "300ms") as daemon:
            model = squaring_model(500, ["N", "W", "W"])
            load_with(daemon, "cold", model, warm_up=[{"x": [0, 2, 2]}, {"x": [4, 1024, 1024]}])
            self.assertIn("model 'cold': warm-up 2 failed", daemon.log())
            self.assertEqual(daemon.client.stats("cold")["execution_count"], 0)


class Turns(SocketTest):
    """The flood comes over the socket, and the light client over HTTP. All but two of the flood's runs never end."""

    def flood(self, model, count):
        connection = self.dial()
        for number in range(count):
            connection.begin_infer(model, INSTANT_INPUT if number < 2 else ENDLESS_INPUT)
            self.await_scheduling(model, waiting=number + 1)  # those that must be bound could pass each other
        return connection

    def test_a_light_client_waits_for_two_batches_of_a_rival_at_most(self):
        with self.workers_held():
            self.flood("endless", 30)
            (light,) = self.queue_up("endless", [INSTANT_INPUT])
        self.assertEqual(light.finish_infer()[1]["y"].item(), 0)

    def test_a_light_model_waits_for_two_batches_of_a_rival_at_most(self):
        with self.workers_held():
            self.flood("endless", 30)
            (light,) = self.queue_up("double", [rows(1)])
        np.testing.assert_array_equal(light.finish_infer()[1]["y"], rows(1)["x"] * 2)

    def test_a_flood_that_fills_the_queue_shuts_nobody_else_out(self):
        load_with(self.daemon, "full", endless_model(), max_queue_length=6)
        light = self.connect()
        with self.workers_held():
            flood = self.flood("full", 6)
            self.assert_error(flood.infer("full", INSTANT_INPUT), "unavailable", "max_queue_length is 6")
            light.begin_infer("full", INSTANT_INPUT)
            displaced = flood.read()
            self.assert_error(displaced, "unavailable", "this client's", "max_queue_length is 6")
            self.assertEqual(displaced.id, 7)  # the last that waited, as the greeting was call 1
        self.assertEqual(light.finish_infer()[1]["y"].item(), 0)

    def test_an_urgent_request_displaces_its_own_clients_least_urgent(self):
        load_with(self.daemon, "bulk", scaling_model(2), max_queue_length=2)
        connection, urgent = self.dial(), self.connect()
        with self.workers_held():
            kept, last = (connection.begin_infer("bulk", rows(i)) for i in range(2))
            self.await_scheduling("bulk", waiting=2)
            first = connection.begin_infer("bulk", rows(2), priority=1)
            displaced = connection.read()
            self.assert_error(displaced, "unavailable", "less urgent", "max_queue_length is 2")
            self.assertEqual(displaced.id, last)
        self.assertEqual([connection.read().id for _ in range(2)], [first, kept])

        with self.workers_held():
            (kept,), (last,) = (self.queue_up("bulk", [rows(i)], parameters={"priority": 5}) for i in range(2))
            with self.refusal(503, "unavailable", "max_queue_length is 2"):
                self.client.infer("bulk", rows(2), parameters={"priority": 5})
            urgent.begin_infer("bulk", rows(2), parameters={"priority": 4})
            with self.refusal(503, "unavailable", "less urgent"):
                last.finish_infer()
        for client, inputs in (kept, rows(0)), (urgent, rows(2)):
            np.testing.assert_array_equal(client.finish_infer()[1]["y"], inputs["x"] * 2)

    def test_a_member_that_runs_singly_stops_when_it_is_cancelled(self):
        self.daemon.load("tried", squaring_model(2000, ["N", "W", "W"]))
        self.await_scheduling("tried", reason="merging will be tried when two requests wait together")
        with self.workers_held():
            (endless,), (empty,) = (
                self.queue_up("tried", [{"x": np.zeros((count, 1024, 1024), np.float32)}]) for count in (1, 0)
            )
        self.await_scheduling("tried", running=2)
        endless.close()
        self.assertEqual(empty.finish_infer()[1]["y"].shape, (0, 1, 1))


class Overload(SocketTest):
    arguments = ("--max-request-memory", "48M")

    def test_the_excess_is_refused_while_there_is_still_memory_to_merge_what_was_accepted(self):
        load_with(self.daemon, "wide", one_node_model("Neg", shape=["N", 1 << 17]), batch_delay="1ms", max_batch_rows=4)
        self.await_scheduling("wide", merges=True)
        inputs, accepted = {"x": np.ones((1, 1 << 17), np.float32)}, []

        def count(outcome):
            stats = self.client.stats("wide")
            return stats["scheduling"]["waiting"] if outcome == "waiting" else stats["inference_stats"]["fail"]["count"]

        with self.workers_held():
            while not count("refused"):
                accepted.append(self.connect())
                accepted[-1].begin_infer("wide", inputs)
                wait_until(lambda: count("waiting") + count("refused") == len(accepted), "an outcome")
            with self.refusal(503, "unavailable", "requests wait", "--max-request-memory is 50331648"):
                accepted.pop().finish_infer()
            self.assertTrue(self.client.get("/v2/health/ready")["ready"])

            # Another client gets in, but at the flood's cost and not out of the last quarter.
            other = self.dial()
            other.begin_infer("wide", inputs)
            wait_until(lambda: count("refused") == 2 or count("waiting") > len(accepted), "an outcome")
            self.assertEqual(count("waiting"), len(accepted))
            with self.refusal(503, "unavailable", "this client's", "--max-request-memory is 50331648"):
                accepted.pop().finish_infer()
        np.testing.assert_array_equal(other.read()["y"], -1)
        self.assertTrue(8 <= len(accepted) <= 36, len(accepted))
        for client in accepted:
            np.testing.assert_array_equal(client.finish_infer()[1]["y"], -1)
        self.assertEqual(batch_sizes(self.client, "wide")[4], (len(accepted) + 1) // 4)

    def test_outputs_of_unknown_size_count_against_a_connections_share(self):
        self.daemon.load("nonzero", nonzero_model())
        inputs = {"x": np.ones(1, np.float32), "size": np.array([1 << 17])}  # 1 MiB of indices, and the share is 6
        calls = b"".join(frames.infer_frame(number, "nonzero", inputs) for number in range(10, 70))
        for most_waiting in (2, 6):  # before and after the model has shown the size
            connection = self.dial()
            with self.workers_held():
                connection.send(calls)
                self.await_scheduling("nonzero", waiting=most_waiting)
            for _ in range(60):
                self.assertEqual(connection.read()["y"][0, -1], (1 << 17) - 1)


def count_wakings(daemon):
    """Of the threads that schedule and compute."""
    total = 0
    for task in Path(f"/proc/{daemon.process.pid}/task").iterdir():
        if (task / "comm").read_text().strip() in ("inferd-watch", "inferd-worker", "inferd-codec"):
            total += sum(int(line.split()[1]) for line in (task / "status").read_text().splitlines() if "ctxt_" in line)
    return total


class Steadiness(unittest.TestCase):
    def test_no_thread_wakes_while_there_is_nothing_to_do(self):
        def rests():
            before = count_wakings(daemon)
            time.sleep(1.1)
            return count_wakings(daemon) == before

        with Daemon("--threads", 2) as daemon:
            load_with(daemon, "m", scaling_model(2), batch_delay="1ms")
            daemon.client.infer("m", rows(1))
            wait_until(rests, "a second of rest")

    @unittest.skipIf(os.environ.get("SANITIZER_CFLAGS"), "a sanitizer holds freed memory back")
    def test_varied_requests_leave_no_memory_behind(self):
        with Daemon("--threads", 2) as daemon:
            traffic, connection = VariedTraffic(daemon), frames.Connection(daemon.home / "inferd.sock")
            self.addCleanup(connection.close)
            sizes = []
            for count in (5000, 15000):
                traffic.send(connection, count)
                sizes.append(int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1]))
            self.assertLess((sizes[1] - sizes[0]) * os.sysconf("SC_PAGESIZE"), 15000 * 200, "bytes for each request")
