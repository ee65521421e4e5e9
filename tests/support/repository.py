"""What the tests of configuration and of models' comings and goings share, with the soak."""

import json
import os
import subprocess
import unittest

import numpy as np
from support.daemon import PATIENCE_S, Daemon, Refused, wait_until
from support.observing import reload_daemon
from support.onnx_writer import Graph
from support.serving import rows, scaling_model

MIB = 1 << 20
POLLING = ("--model-control-mode", "poll", "--repository-poll-secs", "10ms")
LOOKUP = {"x": np.array([0, -1])}


def table_model(factor, size_bytes=MIB, location=None):
    """Gives `factor` twice for LOOKUP: the first and the last of its weights. With a location they lie there."""
    graph = Graph()
    if location:
        table = graph.external_constant("table", np.float32, [size_bytes // 4], location=location)
    else:
        table = np.full(size_bytes // 4, factor, np.float32)
    graph.output(graph.node("Gather", table, graph.input("x", np.int64, ["N"]), outputs="y"))
    return graph.to_bytes()


def table_bytes(factor, size_bytes=MIB):
    return np.full(size_bytes // 4, factor, np.float32).tobytes()


def look_up(client, model, **members):
    first, last = client.infer(model, LOOKUP, **members)["y"]
    assert first == last, f"the weights are a mixture of {first} and {last}"
    return first


def factor_of(client, model, **members):
    return client.infer(model, rows(1), **members)["y"][0, 0]


def answer_or_status(ask, *arguments, **members):
    try:
        return ask(*arguments, **members)
    except Refused as refused:
        return refused.status


def put(path, content):
    """Give a file its content all at once. A dict is written as JSON."""
    content = json.dumps(content, indent=1) if isinstance(content, dict) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.replace(path)
    return path


def entries(daemon, name):
    return [entry for entry in daemon.client.index() if entry["name"] == name]


def reason(daemon, name):
    return "".join(entry.get("reason", "") for entry in entries(daemon, name)[:1])


def in_memory(daemon):
    return {entry["name"] for entry in daemon.client.index(b'{"ready":true}')}


def reload(daemon):
    """Send SIGHUP, and return the status once the reload has ended."""
    reload_daemon(daemon)
    return daemon.client.get("/v2/models/stats")["reload"]


def run_inferd(*arguments):
    command = [os.environ["INFERD"], "--http-port=0", "--socket=none", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PATIENCE_S)


class RepositoryTest(unittest.TestCase):
    """Each test starts a daemon of its own."""

    def start(self, *arguments, **options):
        self.daemon = Daemon("--threads", 2, *arguments, **options)
        self.addCleanup(self.daemon.stop)
        self.client, self.models = self.daemon.client, self.daemon.repository
        self.ticks = 0

    def await_answer(self, ask, model, wanted, **members):
        wait_until(lambda: answer_or_status(ask, self.client, model, **members) == wanted, f"{model} to give {wanted}")

    def await_reason(self, model, words):
        wait_until(lambda: words in reason(self.daemon, model), f"'{words}' in the reason of {model}")

    def await_polls(self):
        """By its end the daemon has acted on all that was on disk before, as each change takes it two polls."""
        for _ in range(3):
            self.ticks += 1
            put(self.models / "tick.onnx", scaling_model(self.ticks))
            self.await_answer(factor_of, "tick", self.ticks)
