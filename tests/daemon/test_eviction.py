"""Loading on first use, the budget for models' memory, and idle lifetimes."""

import os
import re
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from support.daemon import PATIENCE_S, Client, Refused, encode_request, wait_until
from support.frames import CANCEL, METADATA, Tensor, frame
from support.repository import (
    MIB,
    POLLING,
    RepositoryTest,
    answer_or_status,
    entries,
    factor_of,
    in_memory,
    look_up,
    put,
    reason,
    reload,
    table_model,
)
from support.serving import ENDLESS_INPUT, await_closing, count_descriptors, endless_model, rows, scaling_model
from support.socket_serving import SocketTest

EMULATED_MODULE = os.environ.get("INFERD_EMULATED_MODULE")
ROOM_FOR_TWO = ("--max-model-memory", 5 * MIB // 2)


def resident_bytes(daemon):
    return int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


class OnDemand(RepositoryTest):
    def setUp(self):
        self.start(*POLLING, "--load-on-demand", *ROOM_FOR_TWO)

    def offer(self, **models):
        for name, model in models.items():
            put(self.models / f"{name}.onnx", model)
        wait_until(lambda: models.keys() <= set(self.client.get("/v2/models")["models"]), "the models to be seen")

    def test_only_a_request_or_a_pin_loads_a_model(self):
        put(self.models / "pinned.inferd.json", {"pinned": True})
        self.offer(a=table_model(1), pinned=scaling_model(2))
        self.assertEqual(answer_or_status(self.client.get, "/v2/models/a/ready"), 503)
        self.assertIn("next request", reason(self.daemon, "a"))
        self.assertEqual(in_memory(self.daemon), {"pinned"})
        self.assertEqual(answer_or_status(look_up, self.client, "a", version=2), 404)
        self.assertEqual(look_up(self.client, "a"), 1)
        self.assertEqual(self.daemon.log().count("model 'a' version 1 loaded"), 1)

    def test_a_reload_that_ends_loading_on_demand_loads_the_models(self):
        config = put(self.daemon.home / "inferd.conf", "load-on-demand")
        self.start(*POLLING, "--config", config)
        self.offer(a=table_model(1))
        self.assertEqual(in_memory(self.daemon), set())
        put(config, "load-on-demand = false")
        reload(self.daemon)
        self.assertEqual(in_memory(self.daemon), {"a"})

    def test_the_least_recently_used_makes_way(self):
        self.offer(a=table_model(1), b=table_model(2), c=table_model(3))
        for name, left in (("a", "a"), ("b", "ab"), ("a", "ab"), ("c", "ac"), ("b", "bc"), ("a", "ab")):
            self.assertEqual(look_up(self.client, name), " abc".index(name))
            for other in left:
                self.client.get(f"/v2/models/{other}/ready")  # a probe is no use
            self.assertEqual(in_memory(self.daemon), set(left))

    def test_a_pinned_model_never_makes_way(self):
        put(self.models / "a.inferd.json", {"pinned": True, "idle_lifetime": "1ms"})
        self.offer(a=table_model(1), b=table_model(2), c=table_model(3), large=table_model(4, 2 * MIB))
        self.assertEqual([look_up(self.client, name) for name in "abc"], [1, 2, 3])
        with self.assertRaisesRegex(Refused, "must stay loaded.*--max-model-memory") as caught:
            look_up(self.client, "large")
        self.assertEqual(caught.exception.status, 503)
        self.assertEqual(in_memory(self.daemon), {"a", "c"})  # nothing went in vain
        self.client.unload("a")
        self.assertEqual(look_up(self.client, "large"), 4)

    def test_a_broken_model_is_refused_until_it_changes(self):
        self.offer(m=b"junk")
        for _ in range(3):
            with self.assertRaisesRegex(Refused, "not an ONNX") as caught:
                factor_of(self.client, "m")
            self.assertEqual(caught.exception.status, 503)
        put(self.models / "m.onnx", scaling_model(2))
        self.assertEqual(factor_of(self.client, "m"), 2)

    def test_more_models_than_fit_all_answer_under_load(self):
        self.offer(**{f"m{factor}": table_model(factor) for factor in range(4)})

        def ask_in_turn(first):
            with Client(self.daemon.port) as client:
                for turn in range(first, first + 15):
                    self.assertEqual(look_up(client, f"m{turn % 4}"), turn % 4)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(ask_in_turn, range(4)))
        self.assertLessEqual(len(in_memory(self.daemon)), 2)


class Budget(RepositoryTest):
    def test_a_swap_that_does_not_fit_is_refused(self):
        self.start(*ROOM_FOR_TWO)
        old, new = table_model(1), table_model(2, 2 * MIB)
        self.daemon.load("m", old)
        with self.assertRaisesRegex(Refused, "--max-model-memory") as caught:
            self.daemon.load("m", new, version=2)
        self.assertEqual(caught.exception.status, 503)
        needed = int(re.search(r"(\d+) in all", str(caught.exception))[1])
        self.assertAlmostEqual(needed, 3 * MIB, delta=4096)
        self.assertEqual(look_up(self.client, "m"), 1)
        self.client.unload("m")
        self.client.load("m")
        self.assertEqual(look_up(self.client, "m"), 2)

    def test_a_model_over_the_whole_budget_is_too_large(self):
        self.start(*ROOM_FOR_TWO)
        with self.assertRaisesRegex(Refused, "--max-model-memory") as caught:
            self.daemon.load("m", table_model(1, 3 * MIB))
        self.assertEqual(caught.exception.code, "too_large")

    def test_a_load_waits_for_the_last_request_of_a_model_that_makes_way(self):
        table = table_model(3)
        self.start("--max-model-memory", len(table))
        self.daemon.load("endless", endless_model())
        self.daemon.add("m", table)
        with ThreadPoolExecutor(1) as pool, Client(self.daemon.port) as loader:
            with Client(self.daemon.port) as holder:
                holder.begin_infer("endless", ENDLESS_INPUT)
                wait_until(lambda: self.client.stats("endless")["scheduling"]["running"], "the run to begin")
                load = pool.submit(loader.load, "m")
                wait_until(lambda: "'endless' evicted" in self.daemon.log(), "the eviction")
                self.assertEqual(entries(self.daemon, "m")[0]["state"], "LOADING")
            load.result()
        self.assertEqual(look_up(self.client, "m"), 3)

    def test_a_model_that_could_not_come_back_is_not_evicted(self):
        self.start(*ROOM_FOR_TWO)
        for factor, name in enumerate("ab"):
            self.daemon.load(name, table_model(factor))
        self.daemon.add("a", b"junk")
        self.daemon.load("c", table_model(2))
        self.assertEqual(in_memory(self.daemon), {"a", "c"})
        self.assertEqual([look_up(self.client, name) for name in "abc"], [0, 1, 2])

    def test_a_model_whose_name_is_disputed_is_not_evicted(self):
        self.start(*ROOM_FOR_TWO)
        for factor, name in enumerate("ab"):
            self.daemon.load(name, table_model(factor))
        put(self.models / "a.onnx", table_model(5))
        with self.assertRaisesRegex(Refused, "rename one"):
            self.client.load("a")
        self.daemon.load("c", table_model(2))
        self.assertEqual([look_up(self.client, name) for name in "abc"], [0, 1, 2])


@unittest.skipUnless(EMULATED_MODULE, "there is no emulated CUDA module")
class GpuBudget(RepositoryTest):
    """Each model has 4 MiB of weights, and the GPU has room for two."""

    def start_gpu(self, device):
        self.start("--device", device, "--cuda-module", EMULATED_MODULE, "--max-gpu-memory", "11M")

    def load(self, name, factor, version=1):
        self.daemon.load(name, table_model(factor, 4 * MIB), version)

    def ask(self, name):
        return look_up(self.client, name), "cuda:0" in self.client.stats(name)["scheduling"]["devices"]

    def test_the_least_recently_used_on_the_gpu_makes_way(self):
        self.start_gpu("cuda")
        put(self.models / "aside/inferd.json", {"device": "cpu"})
        for factor, name in enumerate(("aside", "a", "b")):
            self.load(name, factor)
        self.assertEqual(self.ask("a"), (1, True))
        self.load("c", 3)
        self.assertEqual(in_memory(self.daemon), {"aside", "a", "c"})
        self.assertEqual(self.ask("b"), (2, True))

    def test_without_room_a_swap_is_refused_and_a_newcomer_gets_the_cpu(self):
        self.start_gpu("auto")
        for factor, name in enumerate("ab"):
            put(self.models / f"{name}/inferd.json", {"pinned": True})
            self.load(name, factor)
        with self.assertRaisesRegex(Refused, "--max-gpu-memory"):
            self.load("b", 5, version=2)
        self.load("c", 2)
        self.assertEqual([self.ask(name) for name in "bc"], [(1, True), (2, False)])


class Memory(RepositoryTest):
    def setUp(self):
        self.start()
        self.daemon.load("small", table_model(1))
        look_up(self.client, "small")

    def skip_if_sanitized(self):
        if os.environ.get("SANITIZER_CFLAGS"):
            self.skipTest("the sanitizer holds on to freed memory")

    def test_unloading_gives_the_memory_back(self):
        """The C library keeps more of what is freed once it has seen large blocks, so later rounds are harder."""
        self.skip_if_sanitized()
        before = resident_bytes(self.daemon)
        for size_bytes in (30 * MIB, 20 * MIB, 20 * MIB):
            self.daemon.load("m", table_model(2, size_bytes))
            self.assertEqual(look_up(self.client, "m"), 2)
            self.assertGreater(resident_bytes(self.daemon), before + size_bytes // 2)
            self.client.unload("m")
            limit = before + size_bytes // 10
            wait_until(lambda limit=limit: resident_bytes(self.daemon) < limit, "the memory to go back")

    def test_an_idle_model_gives_its_memory_back_and_returns_for_a_request(self):
        self.skip_if_sanitized()
        before = resident_bytes(self.daemon)
        put(self.models / "m/inferd.json", {"idle_lifetime": "20ms"})
        self.daemon.load("m", table_model(2, 20 * MIB))
        wait_until(lambda: resident_bytes(self.daemon) < before + 2 * MIB, "the memory to go back")
        self.assertEqual(in_memory(self.daemon), {"small"})
        self.assertEqual(look_up(self.client, "m"), 2)

    def test_cycles_of_loading_leave_nothing_behind(self):
        """The budget holds one copy, so none may linger. A sanitizer sees to the rest at the exit."""
        self.start("--max-model-memory", MIB + 4096)
        self.daemon.add("m", table_model(3))
        descriptors = count_descriptors(self.daemon)
        for _ in range(60):
            self.client.load("m")
            self.assertEqual(look_up(self.client, "m"), 3)
            self.client.unload("m")
        await_closing(self.daemon, descriptors)

    def test_loads_unloads_evictions_and_requests_may_race(self):
        put(self.models / "m/inferd.json", {"idle_lifetime": "100us"})
        self.daemon.load("m", table_model(3, 64))
        done = threading.Event()

        def ask_until_done():
            with Client(self.daemon.port) as client:
                while not done.is_set():
                    self.assertIn(answer_or_status(look_up, client, "m"), (3, 404, 503))

        with ThreadPoolExecutor(3) as pool:
            askers = [pool.submit(ask_until_done) for _ in range(3)]
            try:
                for _ in range(40):
                    self.client.unload("m")
                    self.client.load("m")
                    self.assertEqual(look_up(self.client, "m"), 3)
            finally:
                done.set()
        for asker in askers:
            asker.result()


class Stopping(RepositoryTest):
    def stop_with_a_waiting_request(self):
        self.start("--threads", 1)
        put(self.models / "cold/inferd.json", {"idle_lifetime": "1ms"})
        self.daemon.load("cold", scaling_model(3))
        self.daemon.load("endless", endless_model())
        wait_until(lambda: "cold" not in in_memory(self.daemon), "the eviction")
        holder, waiter = Client(self.daemon.port), Client(self.daemon.port)
        self.addCleanup(holder.close)
        self.addCleanup(waiter.close)
        holder.begin_infer("endless", ENDLESS_INPUT)
        wait_until(lambda: self.client.stats("endless")["scheduling"]["running"], "the worker to be held")
        waiter.begin_infer("cold", rows(1))
        wait_until(lambda: entries(self.daemon, "cold")[0]["state"] == "LOADING", "the load to begin")
        self.daemon.process.terminate()
        wait_until(lambda: "stopping" in self.daemon.log(), "the signal to arrive")
        return holder, waiter

    def test_a_request_that_waits_for_a_load_is_finished(self):
        holder, waiter = self.stop_with_a_waiting_request()
        holder.close()
        self.assertEqual(waiter.finish_infer()[1]["y"][0, 0], 3)
        self.daemon.process.wait(PATIENCE_S)

    def test_a_second_signal_fails_it(self):
        _, waiter = self.stop_with_a_waiting_request()
        self.daemon.process.terminate()
        self.assertEqual(answer_or_status(waiter.finish_infer), 503)
        self.daemon.process.wait(PATIENCE_S)


class Waiting(SocketTest):
    """While the workers are held no load can end, as none can warm its model."""

    def setUp(self):
        super().setUp()
        put(self.daemon.repository / "cold/inferd.json", {"idle_lifetime": "1ms", "max_queue_length": 2})
        self.daemon.load("cold", scaling_model(3))
        wait_until(lambda: "cold" not in in_memory(self.daemon), "the eviction")

    def await_load(self):
        wait_until(lambda: entries(self.daemon, "cold")[0]["state"] == "LOADING", "the load to begin")

    def test_requests_wait_within_their_timeouts(self):
        patient, connection = self.connect(), self.dial()
        with self.workers_held():
            patient.begin_infer("cold", rows(1, 2))
            self.await_load()
            with self.refusal(504, "deadline", "cold", "loading"):
                self.client.infer("cold", rows(1), parameters={"timeout": 1000})
            self.assert_error(connection.infer("cold", rows(1), timeout_us=1000), "deadline", "loading")
        np.testing.assert_array_equal(patient.finish_infer()[1]["y"], rows(1, 2)["x"] * 3)

    def test_the_waiting_are_bounded_and_hold_up_no_other_call(self):
        connection = self.dial()
        with self.workers_held():
            first, second = (connection.begin_infer("cold", rows(value)) for value in (1, 2))
            self.assert_error(connection.infer("cold", rows(3)), "unavailable", "max_queue_length")
            with self.refusal(503, "unavailable", "max_queue_length"):
                self.client.infer("cold", rows(1))
            self.assertEqual(connection.call(METADATA, model="double").model, "double")
            connection.send(frame(CANCEL, first))
            self.assert_error(connection.read(), "cancelled")
        reply = connection.read()
        self.assertEqual(reply.id, second)
        np.testing.assert_array_equal(reply["y"], rows(2)["x"] * 3)

    def test_clients_may_leave_while_they_wait(self):
        leaver, connection = self.connect(), self.dial()
        with self.workers_held():
            leaver.begin_infer("cold", rows(1))
            self.await_load()
            connection.begin_infer("cold", rows(1))
            connection.call(METADATA, model="double")
            leaver.close()
            connection.close()
            hasty = {"parameters": {"timeout": 1}}
            wait_until(lambda: answer_or_status(factor_of, self.client, "cold", **hasty) == 504, "a free place")
        self.assertEqual(factor_of(self.client, "cold"), 3)

    def test_every_kind_of_request_wakes_a_model(self):
        connection = self.dial()
        memory = connection.share(1, 4096)
        memory[:16] = rows(1)["x"].tobytes()
        body, headers = encode_request(rows(1), binary=False)
        stream_path = "/v2/models/cold/infer_stream"
        asks = {
            "metadata": lambda: self.client.get("/v2/models/cold")["name"] == "cold",
            "stream": lambda: b'"data":[3' in self.client.send("POST", stream_path, body, headers)[0],
            "large": lambda: self.client.infer("cold", rows(*range(20000)))["y"][-1, 0] == 3 * 19999,
            "wrong": lambda: answer_or_status(self.client.send, "POST", "/v2/models/cold/infer", b"{") == 400,
            "socket metadata": lambda: connection.call(METADATA, model="cold").model == "cold",
            "socket version": lambda: connection.infer("cold", rows(1), model_version=1)["y"][0, 0] == 3,
            "socket large": lambda: connection.infer("cold", rows(*range(20000)))["y"][-1, 0] == 3 * 19999,
            "socket wrong": lambda: connection.infer("cold", {"z": rows(1)["x"]}).error == "invalid",
            "shared": lambda: connection.infer("cold", {"x": Tensor("x", "float32", (1, 4), 1, 0, 16)})["y"][0, 0] == 3,
        }
        for kind, ask in asks.items():
            wait_until(lambda: "cold" not in in_memory(self.daemon), "the eviction")
            self.assertTrue(ask(), kind)
