#!/usr/bin/env python3
"""Load one daemon over gRPC and over binary HTTP in turns, with a 602 KB tensor and models that do next to nothing.

h2load (Debian's nghttp2-client) is the client of both, on the same cores. Each is credited with its median round.
Fails if gRPC gets less than 80% of HTTP's throughput.
"""

from __future__ import annotations

import re
import statistics
import subprocess
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from served import Client, command_line, encode, free_port, serve

SHAPE = (1, 3, 224, 224)
CLIENTS = 16
LEAST_RATIO = 0.8
MODELS = {
    "602 KB in": "y = GlobalAveragePool(x)",
    "602 KB both ways": "y = Neg(x)",
}


@dataclass
class Load:
    name: str
    body: bytes
    options: list[str]
    url: str


def delimited(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def loads(http_port: int, grpc_port: int) -> list[Load]:
    x = np.random.default_rng(0).random(SHAPE, np.float32)
    body, headers = encode({"x": x})
    http = ["--h1", f"-c{CLIENTS}", *(f"-H{name}: {value}" for name, value in headers.items())]

    tensor = delimited(1, b"x") + delimited(2, b"FP32") + delimited(3, b"".join(map(varint, SHAPE)))
    message = delimited(1, b"model") + delimited(5, tensor) + delimited(7, x.tobytes())
    framed = b"\0" + len(message).to_bytes(4, "big") + message
    grpc = ["-Hcontent-type: application/grpc", "-Hte: trailers"]
    url = f"http://127.0.0.1:{grpc_port}/inference.GRPCInferenceService/ModelInfer"
    return [
        Load("HTTP", body, http, f"http://127.0.0.1:{http_port}/v2/models/model/infer"),
        Load(f"gRPC, {CLIENTS} connections", framed, [*grpc, f"-c{CLIENTS}"], url),
        Load("gRPC, 1 connection", framed, [*grpc, "-c1", f"-m{CLIENTS}"], url),
    ]


def cpu_seconds(server: Client) -> float:
    with urllib.request.urlopen(f"http://127.0.0.1:{server.port}/metrics") as reply:
        return float(re.findall(r"^process_cpu_seconds_total (\S+)", reply.read().decode(), re.MULTILINE)[0])


def run_round(server: Client, load: Load, count: int, folder: Path) -> tuple[float, float]:
    """Return the requests a second, and the daemon's microseconds of CPU for each."""
    (folder / "body").write_bytes(load.body)
    served, spent_s = server.stats()["inference_count"], cpu_seconds(server)
    command = ["h2load", f"-n{count}", "-dbody", *load.options, load.url]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    spent_s = cpu_seconds(server) - spent_s
    # To h2load a failed call is a 200 too, so the daemon's own count decides.
    if f" {count} succeeded" not in report or server.stats()["inference_count"] != served + count:
        raise SystemExit(f"some requests failed:\n{report}")
    return float(re.findall(r"([\d.]+) req/s", report)[0]), spent_s / count * 1e6


def measure(inferd: Path, node: str, rounds: int, count: int, folder: Path) -> dict[str, tuple[float, ...]]:
    text = f'<ir_version: 8, opset_import: ["": 17]> g (float{list(SHAPE)} x) => (float[?,?,?,?] y) {{ {node} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    grpc_port = free_port()
    with serve(inferd, folder / "model.onnx", [f"--grpc-port={grpc_port}"]) as server:
        contenders = loads(server.port, grpc_port)
        results = [[run_round(server, load, count, folder) for load in contenders] for _ in range(rounds)]
    return {
        load.name: tuple(map(statistics.median, zip(*own, strict=True)))
        for load, own in zip(contenders, zip(*results, strict=True), strict=True)
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=3200, help="in each round")
    arguments = parser.parse_args()

    print("| Tensor | Transport | Requests/s | Of HTTP's | Daemon's CPU per request |\n|---|---|---|---|---|")
    ratios = []
    for case, node in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(arguments.inferd, node, arguments.rounds, arguments.requests, Path(folder))
        for name, (rate, cpu_us) in figures.items():
            ratios.append(rate / figures["HTTP"][0])
            print(f"| {case} | {name} | {rate:.0f} | {ratios[-1]:.0%} | {cpu_us:.0f} µs |", flush=True)
    if min(ratios) < LEAST_RATIO:
        raise SystemExit(f"gRPC has less than {LEAST_RATIO:.0%} of HTTP's throughput")


if __name__ == "__main__":
    main()
