"""What the daemon's tests share: small models, a way to keep the workers busy, and the check after every test."""

import contextlib
import os
import socket
import unittest

import numpy as np
from support.daemon import PATIENCE_S, Client, Daemon, Refused, wait_until
from support.observing import read_metrics
from support.onnx_writer import Graph


def one_node_model(op_type, *constants, dtype=np.float32, shape=("N", 4), **attributes):
    """y = op_type(x, constants...)"""
    graph = Graph()
    graph.output(graph.node(op_type, graph.input("x", dtype, shape), *constants, outputs="y", **attributes))
    return graph.to_bytes()


def scaling_model(factor, shape=("N", 4)):
    return one_node_model("Mul", np.float32(factor), shape=shape)


def endless_model(products=2000):
    """Instant for one row. For ENDLESS_INPUT 2,000 products take 4e12 operations, more than any test waits for."""
    graph = Graph()
    x = graph.input("x", np.float32, ["N", 1])
    square = graph.node("Add", x, graph.node("Transpose", x))
    for _ in range(products):
        square = graph.node("MatMul", square, square)
    graph.output(graph.node("ReduceMax", square, outputs="y"))
    return graph.to_bytes()


ENDLESS_INPUT = {"x": np.zeros((1024, 1), np.float32)}
PATIENT = {"timeout": PATIENCE_S * 10**6}  # whatever the default wait of the daemon under test


def rows(*values):
    """An input of the small models, with a distinct row for each value."""
    return {"x": np.add.outer(np.array(values), np.arange(4) / 4).astype(np.float32)}


def count_descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def await_closing(daemon, count):
    """Fewer will do, as an earlier count may have caught a file that the C library had open for a moment."""
    wait_until(lambda: count_descriptors(daemon) <= count, "descriptors to be closed")


class ServingTest(unittest.TestCase):
    """One daemon for the class, with several loops, and the models "double" and "endless".

    After each test it must be alive, right, idle, and back at its first count of descriptors. As it exits it checks
    that all the memory it accounted for came back.
    """

    threads = 1
    arguments = ()
    key = tls = None

    @classmethod
    def setUpClass(cls):
        cls.daemon = Daemon("--threads", cls.threads, "--event-loops", 3, *cls.arguments, key=cls.key, tls=cls.tls)
        cls.client = cls.daemon.client
        try:
            cls.daemon.load("double", scaling_model(2))
            cls.daemon.load("endless", endless_model())
        except BaseException:
            cls.daemon.stop()
            raise
        cls.baseline = count_descriptors(cls.daemon)

    @classmethod
    def tearDownClass(cls):
        cls.daemon.stop()

    def setUp(self):
        self.addCleanup(self.check_daemon)

    def check_daemon(self):
        self.assertIsNone(self.daemon.process.poll(), self.daemon.log())
        outputs = self.client.infer("double", rows(3), parameters=PATIENT)
        np.testing.assert_array_equal(outputs["y"], [[6, 6.5, 7, 7.5]])
        wait_until(self.is_idle, "every request to end")
        await_closing(self.daemon, self.baseline)

    def is_idle(self):
        states = [entry["scheduling"] for entry in self.client.get("/v2/models/stats")["model_stats"]]
        return not any(state["waiting"] or state["running"] for state in states)

    def connect(self):
        client = Client(self.daemon.port, self.key, self.tls)
        self.addCleanup(client.close)
        return client

    def raw_socket(self):
        raw = socket.create_connection(("127.0.0.1", self.daemon.port), PATIENCE_S)
        self.addCleanup(raw.close)
        return raw

    def await_scheduling(self, model, **wanted):
        wait_until(lambda: wanted.items() <= self.client.stats(model)["scheduling"].items(), f"{wanted} of {model}")

    @contextlib.contextmanager
    def workers_held(self):
        """Within this, requests can only queue. It ends by cancelling the runs that hold the workers."""
        self.await_scheduling("endless", running=0)  # or a cancelled run would pass for a holder's
        holders = [self.connect() for _ in range(self.threads)]
        for holder in holders:
            holder.begin_infer("endless", ENDLESS_INPUT, parameters=PATIENT)
        self.await_scheduling("endless", running=self.threads)
        yield
        for holder in holders:
            holder.close()

    def queue_up(self, model, requests, **members):
        """With the workers held, queue each request from a client of its own, and return the clients."""
        waiting = self.client.stats(model)["scheduling"]["waiting"]
        clients = [self.connect() for _ in requests]
        for client, inputs in zip(clients, requests, strict=True):
            client.begin_infer(model, inputs, **members)
        self.await_scheduling(model, waiting=waiting + len(requests))
        return clients

    @contextlib.contextmanager
    def counted(self, limit, count=1):
        """Within this, the metrics must come to count that many refusals by the limit."""

        def total():
            return read_metrics(self.client).value("inferd_refusals_total", limit=limit)

        wanted = total() + count
        yield
        wait_until(lambda: total() >= wanted, f"refusals by {limit}")
        self.assertEqual(total(), wanted)

    @contextlib.contextmanager
    def refusal(self, status, code, *words):
        with self.assertRaises(Refused) as caught:
            yield caught
        refused = caught.exception
        self.assertEqual((refused.status, refused.code), (status, code), str(refused))
        self.assertEqual(refused.headers["Content-Type"], "application/json")
        self.assertEqual("Retry-After" in refused.headers, status == 503)
        for word in words:
            self.assertIn(word, str(refused))
