#!/usr/bin/env python3
"""Usage: scaling.py INFERD [WORD...]

Does each kind of work at its usual size and at ten times that, and prints the daemon's CPU time for both.
A ratio near 10 is in line with the work, and one near 100 is quadratic. Words choose rows by name.
"""

import contextlib
import json
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import frames
from support.daemon import Client, Daemon, wait_until
from support.graph_shapes import SHAPES
from support.onnx_writer import Graph
from support.serving import scaling_model

ROW = {"x": np.ones((1, 4), np.float32)}
Work = Callable[[int], float]


def cpu_seconds(daemon: Any) -> float:
    return time.clock_gettime(~daemon.process.pid << 3 | 2)  # as clock_getcpuclockid makes it


def start(*arguments: object) -> Any:
    return Daemon("--threads", 1, "--device", "cpu", *arguments)


def load_and_run(shape: Callable[[int], bytes], n_nodes: int) -> float:
    with start() as daemon:
        daemon.add("m", shape(n_nodes))
        before = cpu_seconds(daemon)
        daemon.client.load("m")
        daemon.client.infer("m", ROW)
        return cpu_seconds(daemon) - before


def serve_models(n_models: int) -> float:
    """Each is loaded, listed, asked, counted and unloaded."""
    with start() as daemon:
        names = [f"m{index}" for index in range(n_models)]
        for name in names:
            daemon.add(name, scaling_model(2))
        before = cpu_seconds(daemon)
        for name in names:
            daemon.client.load(name)
        for name in names:
            daemon.client.infer(name, ROW)
        daemon.client.index()
        daemon.client.send("GET", "/metrics")
        for name in names:
            daemon.client.unload(name)
        return cpu_seconds(daemon) - before


def find_models(n_models: int) -> float:
    """They appear in a folder that is polled."""
    with start("--model-control-mode", "poll", "--repository-poll-secs", "200ms") as daemon:
        staging = daemon.home / "staging"
        staging.mkdir()
        for index in range(n_models):
            (staging / f"m{index}.onnx").write_bytes(scaling_model(2))
        before = cpu_seconds(daemon)
        staging.replace(daemon.repository)
        wait_until(lambda: daemon.log().count(" loaded from ") == n_models, "the models to load")
        return cpu_seconds(daemon) - before


def serve_connections(over_http: bool, n_connections: int) -> float:
    """All stay open, and in each of five rounds all have a request waiting at once."""
    with start("--max-queue-length", n_connections) as daemon, contextlib.ExitStack() as stack:
        daemon.load("m", scaling_model(2))
        before = cpu_seconds(daemon)
        peers = [
            Client(daemon.port) if over_http else frames.Connection(daemon.home / "inferd.sock")
            for _ in range(n_connections)
        ]
        for peer in peers:
            stack.callback(peer.close)
        for _ in range(5):
            for peer in peers:
                peer.begin_infer("m", ROW)
            for peer in peers:
                peer.finish_infer() if over_http else peer.read()["y"]
        return cpu_seconds(daemon) - before


def serve_tensor(binary: bool, n_elements: int) -> float:
    with start() as daemon:
        daemon.load("m", scaling_model(2))
        x = np.random.default_rng(1).standard_normal((n_elements // 4, 4), np.float32)
        before = cpu_seconds(daemon)
        for _ in range(10 if binary else 1):
            daemon.client.infer("m", {"x": x}, binary)
        return cpu_seconds(daemon) - before


def wide_model(names: list[str]) -> bytes:
    graph = Graph()
    for name in names:
        graph.output(graph.node("Neg", graph.input(name, np.float32, ["N", "T"]), outputs=f"y{name}"))
    return bytes(graph.to_bytes())


def ports_text(side: str, names: list[str], rest: str = "") -> str:
    return "".join(f"{side} {{name:'{name}' {rest}}}" for name in names)


def listing_all(names: list[str]) -> tuple[str, str]:
    return "m/config.pbtxt", ports_text("input", names) + ports_text("output", [f"y{name}" for name in names])


def padding_all(names: list[str]) -> tuple[str, str]:
    return "m/inferd.json", json.dumps({"pad": {"axis": 1, "fill": dict.fromkeys(names, 0)}})


def mapping_all(names: list[str]) -> tuple[str, str]:
    form = "data_type:TYPE_FP32 dims:[-1,-1]"
    links = "".join(
        f"input_map {{key:'{name}' value:'x'}} output_map {{key:'y{name}' value:'y{name}'}}" for name in names
    )
    ports = ports_text("input", ["x"], form) + ports_text("output", [f"y{names[0]}"], form)
    return "all/config.pbtxt", f"{ports} ensemble_scheduling {{step {{model_name:'m' {links}}}}}"


def load_settings(file_for: Callable[[list[str]], tuple[str, str]], n_inputs: int) -> float:
    """The settings name each input of a model that has as many outputs."""
    names = [f"x{index}" for index in range(n_inputs)]
    with start() as daemon:
        daemon.add("m", wide_model(names))
        path, text = file_for(names)
        file = daemon.repository / path
        (file.parent / "1").mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        before = cpu_seconds(daemon)
        daemon.client.load(file.parent.name)
        return cpu_seconds(daemon) - before


def serve_ports(n_inputs: int) -> float:
    names = [f"x{index}" for index in range(n_inputs)]
    with start() as daemon:
        daemon.load("m", wide_model(names))
        before = cpu_seconds(daemon)
        daemon.client.infer("m", dict.fromkeys(names, ROW["x"]), outputs=[{"name": f"y{name}"} for name in names])
        return cpu_seconds(daemon) - before


def cases() -> Iterator[tuple[str, int, Work]]:
    for name, shape in SHAPES.items():
        yield f"nodes: {name}", 2000, partial(load_and_run, shape)
    yield "ports: in config.pbtxt", 1000, partial(load_settings, listing_all)
    yield "ports: in inferd.json", 1000, partial(load_settings, padding_all)
    yield "ports: in an ensemble", 1000, partial(load_settings, mapping_all)
    yield "ports: in a request", 500, serve_ports
    yield "models: by calls", 100, serve_models
    yield "models: by polling", 100, find_models
    yield "connections: HTTP", 300, partial(serve_connections, True)
    yield "connections: socket", 300, partial(serve_connections, False)
    yield "elements: binary", 150528, partial(serve_tensor, True)
    yield "elements: JSON", 150528, partial(serve_tensor, False)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    os.environ["INFERD"], words = sys.argv[1], sys.argv[2:]
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print("| Work | Usual size | CPU ms | At ten times | Ratio |\n|---|--:|--:|--:|--:|")
    for name, size, work in cases():
        if not words or any(word in name for word in words):
            usual, tenfold = (min(work(n) for _ in range(2)) for n in (size, 10 * size))
            print(
                f"| {name} | {size:,} | {usual * 1e3:.1f} | {tenfold * 1e3:.0f} | {tenfold / usual:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
