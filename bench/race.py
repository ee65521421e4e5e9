#!/usr/bin/env python3
"""Race inferd against other runtimes, in alternating rounds, once their outputs agree.

The peers are called in process: the model's own runtime, ONNX Runtime or LiteRT, and any named by
--also. inferd is the real daemon: its time is the sum of the three compute durations in /stats, and
its HTTP round trip is shown beside that.

A model gets one random row, and must match its own runtime to a relative error of 1e-4. In a quantised
ONNX model one flipped rounding spreads, so it may be twice as far from the graph as written as ONNX
Runtime's exact integer kernels are. A folder that has inputs.npz, outputs.npz and a case.json with rtol
and atol is run and judged by those instead.

Needs numpy and the peers. Run it when the machine has nothing else to do.
"""

from __future__ import annotations

import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from peers import RUNTIMES, Peer, Runtime, own_runtime, run_as_written
from served import Client, Tensors, command_line, encode, model_file, relative_error, serve

ROUND_S = 0.2
PAUSE_S = 0.12  # lets the other side's threads stop spinning
TOLERANCE = 1e-4
PEER_TOLERANCE = 0.1  # only shows that a further peer ran the same model


@dataclass
class Race:
    """Each contender's times, in milliseconds."""

    model: str
    threads: int
    peers: dict[Runtime, list[float]]
    ours: list[float] = field(default_factory=list)
    trips: list[float] = field(default_factory=list)

    def speed_up(self, over: Sequence[Runtime], summary: Callable[[list[float]], float] = min) -> float:
        return min(summary(times) for runtime, times in self.peers.items() if runtime in over) / summary(self.ours)


def agrees(path: Path, inputs: Tensors, got: Tensors, theirs: Tensors) -> bool:
    model = model_file(path)
    if (path / "case.json").exists():
        limits = json.loads((path / "case.json").read_text())
        return all(
            got[name].shape == want.shape
            and np.allclose(got[name].astype("f8"), want.astype("f8"), limits["rtol"], limits["atol"])
            for name, want in np.load(path / "outputs.npz").items()
        )
    if model.suffix == ".onnx" and b"QuantizeLinear" in model.read_bytes():
        written = run_as_written(model, inputs, fused=False)
        allowed = 2 * relative_error(run_as_written(model, inputs, fused=True), written)
        return relative_error(got, written) <= max(allowed, TOLERANCE)
    return relative_error(got, theirs) <= TOLERANCE


def compute_ms(client: Client) -> float:
    durations = client.stats()["inference_stats"]
    return float(sum(durations[f"compute_{part}"]["ns"] for part in ("input", "infer", "output")) / 1e6)


def wall_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def take_turns(race: Race, client: Client, peers: dict[Runtime, Peer], inputs: Tensors, rounds: int) -> None:
    request = encode(inputs)
    for _ in range(rounds):
        for runtime, peer in peers.items():
            time.sleep(PAUSE_S)
            end = time.monotonic() + ROUND_S
            while time.monotonic() < end:
                race.peers[runtime].append(wall_ms(peer))

        time.sleep(PAUSE_S)
        before, end = compute_ms(client), time.monotonic() + ROUND_S
        while time.monotonic() < end:
            race.trips.append(wall_ms(lambda: client.call("/infer", request)))
            after = compute_ms(client)
            race.ours.append(after - before)
            before = after


def open_peers(model: Path, inputs: Tensors, threads: int, also: Sequence[Runtime]) -> dict[Runtime, Peer]:
    """The model's own runtime comes first. A further peer that cannot run the model is left out."""
    own = own_runtime(model).open(model, inputs, threads)
    peers = {own_runtime(model): own}
    for runtime in also:
        try:
            peer = runtime.open(model, inputs, threads)
            if not relative_error(peer(), own()) <= PEER_TOLERANCE:
                raise ValueError("its answer differs")
            peers[runtime] = peer
        except (RuntimeError, ValueError) as error:
            print(f"{model}: leaving out {runtime}: {error}", file=sys.stderr)
    return peers


def run_race(
    inferd: Path, path: Path, threads: int, *, rounds: int, also: Sequence[Runtime] = (), kernels: str = "auto"
) -> Race | None:
    """Says why, and returns None, if the race would not be a fair one."""
    model = model_file(path)
    with serve(inferd, model, ["--threads", str(threads), "--kernels", kernels]) as client:
        inputs = dict(np.load(path / "inputs.npz")) if (path / "inputs.npz").exists() else client.random_inputs(1)
        try:
            peers = open_peers(model, inputs, threads, also)
        except (RuntimeError, ValueError) as error:
            print(f"{path}: {own_runtime(model)} refuses it: {error}", file=sys.stderr)
            return None
        if not agrees(path, inputs, client.infer(inputs), peers[own_runtime(model)]()):
            print(f"{path}: the outputs differ", file=sys.stderr)
            return None
        race = Race(path.stem, threads, {runtime: [] for runtime in peers})
        take_turns(race, client, peers, inputs, rounds)
    return race


def cpu_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else "Unknown CPU"


def best_and_median(times: list[float]) -> str:
    return f"{min(times):.3g} / {statistics.median(times):.3g}"


def print_race(race: Race) -> None:
    for runtime, times in race.peers.items():
        ratios = f"{race.speed_up([runtime]):.2f} / {race.speed_up([runtime], statistics.median):.2f}"
        cells = [best_and_median(times), best_and_median(race.ours), ratios, best_and_median(race.trips)]
        print(f"| {race.model} | {race.threads} | {runtime} | {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="model files, or folders that hold one")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--also", nargs="+", default=[], choices=["openvino", "ncnn"], help="further peers")
    parser.add_argument("--kernels", default="auto", help="caps inferd's kernels, but not the peers'")
    arguments = parser.parse_args()
    also = [RUNTIMES[name] for name in arguments.also]

    print(f"{cpu_name()}; times in ms; best / median\n")
    print("| Model | Threads | Peer | Its time | inferd | Speed-up | inferd over HTTP |")
    print("|---|---|---|---|---|---|---|")
    all_ran = True
    for path in arguments.models:
        for threads in arguments.threads:
            race = run_race(
                arguments.inferd, path, threads, rounds=arguments.rounds, also=also, kernels=arguments.kernels
            )
            all_ran &= race is not None
            if race:
                print_race(race)
    return 0 if all_ran else 1


if __name__ == "__main__":
    sys.exit(main())
