#!/usr/bin/env python3
"""Time a start from exec to the first answer, and weigh the process, beside a fresh ONNX Runtime.

The peer is charged only from its session's creation to its first result, and only for the memory that this
adds: the start of Python and the import of the library are free. The file is in the page cache for both.
"""

from __future__ import annotations

import multiprocessing
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from peers import import_onnx_runtime
from served import Client, Tensors, command_line, model_file, serve

Start = tuple[float, float, float]  # milliseconds, and resident MiB at the end and at the peak


def memory_mib(process: int | str, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    assert found
    return int(found[1]) / 1024


def start_inferd(inferd: Path, model: Path, inputs: Tensors) -> Start:
    began = time.perf_counter()
    with serve(inferd, model) as client:
        client.infer(inputs)
        return (time.perf_counter() - began) * 1e3, memory_mib(client.pid, "VmRSS"), memory_mib(client.pid, "VmHWM")


def start_onnx_runtime(model: Path, inputs: Tensors) -> Start:
    onnxruntime = import_onnx_runtime()
    before, began = memory_mib("self", "VmRSS"), time.perf_counter()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    session.run(None, inputs)
    elapsed_ms = (time.perf_counter() - began) * 1e3
    return elapsed_ms, memory_mib("self", "VmRSS") - before, memory_mib("self", "VmHWM") - before


def busy_mib(inferd: Path, model: Path, inputs: Tensors, workers: int) -> float:
    """Resident memory after every worker has run requests of its own."""
    with serve(inferd, model, ["--threads", str(workers), "--max-batch-rows", "1"]) as client:
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(lambda _: Client(client.port).infer(inputs), range(48)))
        return memory_mib(client.pid, "VmRSS")


def print_start(inferd: Path, path: Path, rounds: int) -> None:
    model = model_file(path)
    with serve(inferd, model) as client:
        inputs = client.random_inputs(1)
    starts: dict[str, list[Start]] = {"inferd": [], "ONNX Runtime": []}
    for _ in range(rounds):
        starts["inferd"].append(start_inferd(inferd, model, inputs))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            starts["ONNX Runtime"].append(fresh.submit(start_onnx_runtime, model, inputs).result())

    print(f"| {path.stem} | To the first answer, ms | Resident, MiB | At the peak, MiB |\n|---|---|---|---|")
    for name, each in starts.items():
        print(f"| {name} | {' | '.join(f'{min(column):.0f}' for column in zip(*each, strict=True))} |")
    extra = (busy_mib(inferd, model, inputs, 5) - busy_mib(inferd, model, inputs, 1)) / 4
    print(f"\nEach further worker adds {extra:.1f} MiB.", flush=True)


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file, or a folder that holds one")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print_start(arguments.inferd, arguments.model, arguments.rounds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
