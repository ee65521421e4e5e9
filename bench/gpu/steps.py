"""The steps that need whole models. run.py starts each in a process of its own.

    steps.py STEP --out DIR --work DIR

Each prints a line for every case, adds it to a .jsonl file at once, and goes on after a failure.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from as_onnx import write_onnx
from networks import FULL_SIZE, SMALL, Network
from run import BUNDLE, EXIT_SKIPPED, STAGES
from served import GPU_BOUNDS, Client, Tensors, free_port, is_one_partition, relative_error, wait_until_ready

# A batch of 3 is padded to a bucket. The later requests of each size replay a graph, on new data.
BATCHES = (1, 1, 1, 3, 3, 3)
Result = dict[str, Any]


def median_seconds(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 3:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


class Steps:
    def __init__(self, out: Path, work: Path, is_emulated: bool) -> None:
        self.out, self.work, self.is_emulated = out, work, is_emulated
        self.networks = SMALL if is_emulated else FULL_SIZE
        self.large_batch, self.seconds = (2, 0.1) if is_emulated else (128, 1.5)
        module = BUNDLE / "lib" / f"libinferd-cuda{'-emulated' if is_emulated else ''}.so"
        self.gpu_flags = ["--device", "cuda:0", "--cuda-module", str(module)]
        self.n_failed = 0

    def record(self, file: str, case: Result, measure: Callable[[], Result]) -> None:
        try:
            case = {**case, **measure()}
        except Exception as error:
            traceback.print_exc()
            case = {**case, "failure": str(error) or repr(error)}
        self.n_failed += "failure" in case
        line = json.dumps({**case, "emulated": True} if self.is_emulated else case)
        print(line, flush=True)
        with (self.out / file).open("a") as results:
            print(line, file=results)

    def model_file(self, network: Network, precision: str | None = None) -> Path:
        """Its folder names the model "model". A precision goes into the settings beside it."""
        folder = self.work / network.name / "model"
        if precision:
            (folder / "model.inferd.json").write_text(json.dumps({"precision": precision}))
        return folder / "model.onnx"

    @contextmanager
    def serve(self, network: Network, precision: str | None, log_name: str) -> Iterator[Client]:
        """On the GPU at that precision, or with None on the CPU."""
        port, log_file = free_port(), self.out / "daemons" / f"{log_name}.log"
        log_file.parent.mkdir(exist_ok=True)
        command = [str(BUNDLE / "bin/inferd"), str(self.model_file(network, precision)), "--http-port", str(port)]
        command += ["--socket", str(self.work / "socket"), *(self.gpu_flags if precision else ["--device", "cpu"])]
        with log_file.open("wb") as log, subprocess.Popen(command, stderr=log) as process:
            try:
                if not wait_until_ready(process, port):
                    raise RuntimeError(f"inferd did not serve the model: {log_file.read_text(errors='replace')[-500:]}")
                yield Client(port)
            finally:
                process.terminate()
        if process.returncode:
            raise RuntimeError(f"inferd ended with status {process.returncode}: see {log_file}")

    def reference(self, network: Network, request: int) -> Tensors:
        return {"output": np.load(self.work / network.name / f"output{request}.npy")}

    def prepare_one(self, network: Network) -> Result:
        write_onnx(network, self.model_file(network))
        with self.serve(network, None, f"cpu-{network.name}") as client:
            outputs = [client.infer(network.inputs(batch, seed)) for seed, batch in enumerate(BATCHES)]
        for request, output in enumerate(outputs):
            np.save(self.work / network.name / f"output{request}.npy", output["output"])
        # A network that ignored its input would agree whatever its first layers did.
        spread = relative_error(outputs[1], outputs[0])
        if not spread > 2 * max(GPU_BOUNDS.values()):
            raise RuntimeError(f"two inputs give outputs that differ by only {spread}")
        return {"difference_between_inputs": spread}

    def prepare(self) -> None:
        for network in self.networks:
            self.record("models.jsonl", {"model": network.name}, partial(self.prepare_one, network))

    def place_one(self, network: Network, precision: str) -> Result:
        command = [str(BUNDLE / "bin/inferd"), "--inspect", str(self.model_file(network, precision)), *self.gpu_flags]
        text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        (self.out / "graphs").mkdir(exist_ok=True)
        (self.out / "graphs" / f"{network.name}-{precision}.txt").write_text(text)
        if not is_one_partition(text):
            raise RuntimeError("it is not one partition with every node on the GPU")
        return {}

    def cases(self, precisions: Sequence[str] | None = None) -> Iterator[tuple[Network, str]]:
        """By default those that are benchmarked: all in fp16, and the first at every precision."""
        for index, network in enumerate(self.networks):
            own = ("fp32",) if network.is_quantized else precisions or (("fp16",) if index else reversed(GPU_BOUNDS))
            yield from ((network, precision) for precision in own)

    def place(self) -> None:
        for network, precision in self.cases(("fp32", "fp16")):
            case = {"model": network.name, "precision": precision}
            self.record("placements.jsonl", case, partial(self.place_one, network, precision))

    def compare_one(self, stage: str, network: Network, precision: str) -> Result:
        with self.serve(network, precision, f"{stage}-{network.name}-{precision}") as client:
            errors = [
                relative_error(client.infer(network.inputs(batch, seed)), self.reference(network, seed))
                for seed, batch in enumerate(BATCHES)
            ]
            gpu_runs = client.stats()["device_execution_count"]
        bound = 0 if network.is_quantized else GPU_BOUNDS[precision]
        result = {"errors": [f"{error:.2e}" for error in errors], "bound": bound}
        if gpu_runs != len(BATCHES):
            return {**result, "failure": f"only {gpu_runs} of {len(BATCHES)} requests ran on the device"}
        return result if all(error <= bound for error in errors) else {**result, "failure": "it differs from the CPU"}

    def compare(self, stage: str) -> None:
        for network, precision in self.cases(STAGES[stage].precisions):
            case = {"stage": stage, "model": network.name, "precision": precision}
            self.record("comparisons.jsonl", case, partial(self.compare_one, stage, network, precision))

    def figures(self, **measured: float) -> Result:
        """The emulator's times say nothing of a GPU, so they are dropped."""
        return {"ran": True} if self.is_emulated else {name: round(x, 3) for name, x in measured.items()}

    def load_test(self, network: Network, batch: int, concurrency: int) -> Result:
        command = [str(BUNDLE / "bin/inferctl"), "--server", f"unix:{self.work / 'socket'}", "bench", "model", "--shm"]
        command += ["--json", "--concurrency", str(concurrency)]
        for name, array in network.inputs(batch, 0).items():
            np.save(self.work / f"{name}.npy", array)
            command += ["--input", f"{name}={self.work / name}.npy"]
        # The first run lets every slot make its arena and graphs.
        for seconds in (self.seconds / 3, self.seconds):
            report = subprocess.run([*command, "--seconds", f"{seconds:.2f}"], stdout=subprocess.PIPE, check=True)
            result: Result = json.loads(report.stdout)
            if result["errors"]:
                raise RuntimeError(f"{result['errors']} requests failed")
        return result

    def time_inferd(self, network: Network, precision: str) -> Result:
        with self.serve(network, precision, f"benchmark-{network.name}-{precision}") as client:
            alone, loaded = self.load_test(network, 1, 1), self.load_test(network, self.large_batch, 4)
            stats = client.stats()
        if stats["device_execution_count"] != stats["execution_count"]:
            raise RuntimeError("some requests ran on the CPU")
        return self.figures(
            latency_ms=alone["p50_us"] / 1000,
            latency_p99_ms=alone["p99_us"] / 1000,
            rows_per_second=loaded["requests_per_second"] * self.large_batch,
        )

    def benchmark_inferd(self) -> None:
        for network, precision in self.cases():
            case = {"runtime": "inferd", "model": network.name, "precision": precision}
            self.record("benchmarks.jsonl", case, partial(self.time_inferd, network, precision))

    def time_pytorch(self, network: Network, precision: str) -> Result:
        from as_torch import TorchModel

        alone, loaded = (
            TorchModel(network, precision, network.inputs(batch, 0), not self.is_emulated)
            for batch in (1, self.large_batch)
        )
        error = relative_error({"output": alone.run_with_copies()}, self.reference(network, 0))
        if not error <= GPU_BOUNDS["fp32" if self.is_emulated else "fp16"]:
            raise RuntimeError(f"PyTorch's output is {error} away from inferd's on the CPU")
        return self.figures(
            latency_ms=1000 * median_seconds(alone.run_with_copies, self.seconds / 3),
            rows_per_second=self.large_batch / median_seconds(loaded.run_with_copies, self.seconds / 3),
            resident_latency_ms=1000 * median_seconds(alone.run_resident, self.seconds / 3),
            resident_rows_per_second=self.large_batch / median_seconds(loaded.run_resident, self.seconds / 3),
        )

    def benchmark_pytorch(self) -> None:
        if not importlib.util.find_spec("torch"):
            print("PyTorch is not installed")
            sys.exit(EXIT_SKIPPED)
        from as_torch import sees_gpu

        if not self.is_emulated and not sees_gpu():
            print("PyTorch sees no GPU")
            sys.exit(EXIT_SKIPPED)
        for network, precision in self.cases():
            if not network.is_quantized:
                case = {"runtime": "pytorch", "model": network.name, "precision": precision}
                self.record("benchmarks.jsonl", case, partial(self.time_pytorch, network, precision))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["prepare", "place", "compare", "benchmark-inferd", "benchmark-pytorch"])
    parser.add_argument("--stage", choices=STAGES, default="libraries")
    parser.add_argument("--emulated", action="store_true")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    steps = Steps(arguments.out, arguments.work, arguments.emulated)
    if arguments.step == "compare":
        steps.compare(arguments.stage)
    else:
        getattr(steps, arguments.step.replace("-", "_"))()
    return 1 if steps.n_failed else 0


if __name__ == "__main__":
    sys.exit(main())
