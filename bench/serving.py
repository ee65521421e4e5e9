#!/usr/bin/env python3
"""Load a server with 16 clients, beside the bare engine and beside ONNX Runtime behind PyTriton.

The contenders take turns, and each is credited with its best round and its best way of sharing out the
cores. The clients are wrk, on the same cores. The model is an image classifier of any batch size.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from race import TOLERANCE
from served import (
    WIRE_NAMES,
    Request,
    Tensors,
    command_line,
    encode,
    free_port,
    model_file,
    relative_error,
    serve,
    started,
)

CLIENTS = 16
ROUND_S = 3
CORES = len(os.sched_getaffinity(0))


def encode_json(inputs: Tensors) -> Request:
    entries = [
        {"name": name, "shape": array.shape, "datatype": WIRE_NAMES[array.dtype.name], "data": array.ravel().tolist()}
        for name, array in inputs.items()
    ]
    return json.dumps({"inputs": entries}).encode(), {"Content-Type": "application/json"}


def requests_per_s(port: int, request: Request) -> float:
    body, headers = request
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        Path(folder, "post.lua").write_text('wrk.method = "POST"; wrk.body = io.open("body", "rb"):read("*a")')
        command = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{ROUND_S}s", "--timeout=60s", "-spost.lua"]
        command += [f"-H{name}: {value}" for name, value in headers.items()]
        command.append(f"http://127.0.0.1:{port}/v2/models/model/infer")
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    rate = re.search(r"Requests/sec:\s*(\S+)", report)
    if not rate or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"some requests failed:\n{report}")
    return float(rate[1])


def engine_rows_per_s(inferd: Path, model: Path, rows: int, streams: int) -> float:
    command = [inferd.parent / "bench/engine_speed", model, CORES, rows, streams, ROUND_S]
    return float(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)


def measure(inferd: Path, model: Path, triton_python: Path | None, rounds: int) -> dict[tuple[str, str], float]:
    """Return the best rate of each contender with each encoding."""
    best: dict[tuple[str, str], float] = defaultdict(float)
    with ExitStack() as stack:
        ours = stack.enter_context(serve(inferd, model))
        inputs = ours.random_inputs(1)
        servers = [("inferd", ours)]
        for instances in {1, CORES} if triton_python else ():
            port = free_port()
            command = [triton_python, Path(__file__).with_name("triton_peer.py"), model, port, instances]
            peer = stack.enter_context(started([*map(str, command), str(CORES // instances)], port))
            if not relative_error(ours.infer(inputs), peer.infer(inputs)) <= TOLERANCE:
                raise SystemExit("the outputs differ")
            servers.append(("triton", peer))

        requests = {"binary": encode(inputs), "JSON": encode_json(inputs)}
        for _ in range(rounds):
            for rows, streams in ((1, CORES), (4, CORES), (8, 1)):
                best["engine", ""] = max(best["engine", ""], engine_rows_per_s(inferd, model, rows, streams))
            for name, client in servers:
                for encoding, request in requests.items():
                    best[name, encoding] = max(best[name, encoding], requests_per_s(client.port, request))
                    client.infer(inputs)  # waits behind what the clients left in the queue
    return best


def print_serving(inferd: Path, path: Path, triton_python: Path | None, rounds: int) -> None:
    best = measure(inferd, model_file(path), triton_python, rounds)
    print(f"| {path.stem}, {CLIENTS} clients | inferd, requests/s | Beside | Its rate | Ratio |")
    print("|---|---|---|---|---|")
    rows = [("binary", "The engine alone", best["engine", ""])]
    if triton_python:
        rows += [(encoding, "PyTriton with ONNX Runtime", best["triton", encoding]) for encoding in ("binary", "JSON")]
    for encoding, title, rate in rows:
        ours = best["inferd", encoding]
        print(f"| Tensors in {encoding} | {ours:.0f} | {title} | {rate:.0f} | {ours / rate:.2f} |", flush=True)


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("model", type=Path, help="a model file, or a folder that holds one")
    parser.add_argument("--triton-python", type=Path, help="a Python that has nvidia-pytriton and onnxruntime")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print_serving(arguments.inferd, arguments.model, arguments.triton_python, arguments.rounds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
