#!/usr/bin/env python3
"""Race SequenceTopkAvgPooling against torch.topk and a cumulative sum, once their outputs agree.

PyTorch gets the easy case: sequences of one size, as one dense tensor. Needs torch and onnx.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np

from peers import Peer, Runtime
from race import Race, take_turns
from served import Tensors, command_line, serve

SEQUENCES, CHANNELS, ROWS = 16, 8, 32
CASES = [(20, [1, 3, 5]), (128, [1, 3, 5, 10]), (1000, [1, 3, 5, 10]), (1000, [10, 50])]  # columns, topks


def write_model(path: Path, topks: list[int]) -> None:
    from onnx import TensorProto, helper

    inputs = {"x": TensorProto.FLOAT, "row_lengths": TensorProto.INT64, "col_lengths": TensorProto.INT64}
    outputs = {"out": TensorProto.FLOAT, "pos": TensorProto.INT32}
    node = helper.make_node(
        "SequenceTopkAvgPooling", list(inputs), list(outputs), domain="ai.inferd", channel_num=CHANNELS, topks=topks
    )
    graph = helper.make_graph(
        [node],
        "topk",
        [helper.make_tensor_value_info(name, dtype, [None]) for name, dtype in inputs.items()],
        [helper.make_tensor_value_info(name, dtype, [None, None]) for name, dtype in outputs.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.inferd", 1)]
    path.write_bytes(helper.make_model(graph, opset_imports=opsets).SerializeToString())


def open_torch(inputs: Tensors, topks: list[int], threads: int) -> Peer:
    import torch

    torch.set_num_threads(threads)
    x, counts = torch.from_numpy(inputs["x"]).reshape(SEQUENCES, CHANNELS, ROWS, -1), torch.tensor(topks)

    def run() -> Tensors:
        values, positions = torch.topk(x, topks[-1])
        results = {"out": values.cumsum(-1)[..., counts - 1] / counts, "pos": positions}
        return {name: each.transpose(1, 2).reshape(SEQUENCES * ROWS, -1).numpy() for name, each in results.items()}

    return run


def race_case(inferd: Path, columns: int, topks: list[int], threads: int, rounds: int) -> Race:
    count = SEQUENCES * CHANNELS * ROWS * columns
    inputs = {
        "x": (np.random.default_rng(1).permutation(count) / count).astype("f4"),  # torch.topk leaves ties open
        "row_lengths": np.full(SEQUENCES, ROWS, "i8"),
        "col_lengths": np.full(SEQUENCES, columns, "i8"),
    }
    runtime = Runtime("PyTorch", "torch", lambda _, tensors, cores: open_torch(tensors, topks, cores))
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "topk.onnx")
        write_model(model, topks)
        with serve(inferd, model, ["--threads", str(threads)]) as client:
            peer = runtime.open(model, inputs, threads)
            got, want = client.infer(inputs), peer()
            if not np.array_equal(got["pos"], want["pos"]) or not np.allclose(got["out"], want["out"], 1e-5, 0):
                raise SystemExit("the outputs differ")
            race = Race("topk", threads, {runtime: []})
            take_turns(race, client, {runtime: peer}, inputs, rounds)
    return race


def print_topk(inferd: Path, thread_counts: list[int], rounds: int) -> None:
    print(f"| {SEQUENCES * CHANNELS * ROWS} rows of | k | Threads | `torch.topk`, ms | inferd, ms | Speed-up |")
    print("|---|---|---|---|---|---|")
    for columns, topks in CASES:
        for threads in thread_counts:
            race = race_case(inferd, columns, topks, threads, rounds)
            (theirs,) = race.peers.values()
            times = f"{min(theirs):.3g} | {min(race.ours):.3g} | {min(theirs) / min(race.ours):.1f}"
            print(f"| {columns} | {topks[-1]} | {threads} | {times} |", flush=True)


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print_topk(arguments.inferd, arguments.threads, arguments.rounds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
