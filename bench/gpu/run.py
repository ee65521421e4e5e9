#!/usr/bin/env python3
"""Test inferd's CUDA back end on this host's first GPU, and then time it beside PyTorch.

It ends within ten minutes, and saves everything in the output folder as it goes: start with
summary.txt. The exit status is 1 if a step failed. The steps with whole models need numpy. Those
for compute-sanitizer and PyTorch are skipped where these are missing.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
BUNDLE = SCRIPTS.parent
TOTAL_LIMIT_S = 580
EXIT_SKIPPED = 77
SANITIZER_TOOLS = ("memcheck", "racecheck", "initcheck")


@dataclass(frozen=True)
class Stage:
    switches: tuple[str, ...]  # those that are on
    precisions: tuple[str, ...] | None


# Each adds to the last, so the first that fails names the culprit. Tuning takes long, so the last
# stage has only the precisions that are benchmarked.
SWITCHES = ("TENSOR_CORES", "GRAPHS", "TUNING", "LIBRARIES")
STAGES = {
    "plain": Stage((), ("fp32", "fp16")),
    "tensor-cores": Stage(SWITCHES[:1], ("tf32", "fp16")),
    "graphs": Stage(SWITCHES[:2], ("fp32", "fp16")),
    "libraries": Stage(SWITCHES, None),
}


@dataclass(frozen=True)
class Step:
    name: str
    command: list[str]
    limit_s: int
    environment: dict[str, str] = field(default_factory=dict)
    skipped_because: str | None = None
    may_skip: bool = False  # by its exit status


def find_sanitizer() -> str | None:
    return shutil.which("compute-sanitizer", path=os.environ.get("PATH", "") + ":/usr/local/cuda/bin")


def library_path() -> str:
    """The user's folders, and then those in which PyTorch's wheels keep cuDNN and cuBLASLt."""
    wheels = importlib.util.find_spec("nvidia")
    roots = wheels.submodule_search_locations or [] if wheels else []
    folders = [str(folder) for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    return ":".join(filter(None, [os.environ.get("INFERD_CUDA_LIBRARY_PATH"), *folders]))


def kernel_steps(is_emulated: bool) -> list[list[Step]]:
    """In groups that run side by side."""
    tests = str(BUNDLE / "libexec" / ("check_kernels" if is_emulated else "check_kernels_gpu"))
    libraries = {"LD_LIBRARY_PATH": ":".join(filter(None, [str(BUNDLE / "lib"), os.environ.get("LD_LIBRARY_PATH")]))}
    sanitizer = find_sanitizer()
    excuse = "it needs a GPU" if is_emulated else None if sanitizer else "there is no compute-sanitizer"
    # Some tests provoke an API error, and check for it themselves.
    checked = ["--error-exitcode", "1", "--report-api-errors", "no", tests, "--rounds=3"]
    return [
        [Step("instructions", [tests, "ptx_"], 30, libraries)],
        [Step("kernels", [tests], 120, libraries)],
        [Step(tool, [str(sanitizer), "--tool", tool, *checked], 90, libraries, excuse) for tool in SANITIZER_TOOLS],
    ]


def model_steps(out: Path, work: Path, mode: list[str]) -> list[Step]:
    def command(*words: str) -> list[str]:
        return [sys.executable, "-B", str(SCRIPTS / "steps.py"), *words, "--out", str(out), "--work", str(work), *mode]

    def environment(stage: str) -> dict[str, str]:
        switches = {f"INFERD_CUDA_{name}": str(int(name in STAGES[stage].switches)) for name in SWITCHES}
        return {**switches, "INFERD_CUDA_CACHE": str(out / "tuning-cache"), "INFERD_CUDA_TUNING_LOG": "1"}

    return [
        Step("models", command("prepare"), 60),
        Step("placement", command("place"), 45, environment("graphs")),
        *(Step(f"compare-{stage}", command("compare", "--stage", stage), 150, environment(stage)) for stage in STAGES),
        Step("benchmark-inferd", command("benchmark-inferd"), 200, environment("libraries")),
        Step("benchmark-pytorch", command("benchmark-pytorch"), 120, may_skip=True),
    ]


def end_process_group(leader: int) -> None:
    """This takes a step's daemons too. One that hangs in the driver may not die, so nothing waits."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def judge(step: Step, status: int, log_file: Path) -> str:
    text = log_file.read_text(errors="replace").strip()
    if status == EXIT_SKIPPED and step.may_skip:
        return f"skipped: {text.splitlines()[-1]}"
    if status and step.name in SANITIZER_TOOLS and "Device not supported" in text:
        return "skipped: compute-sanitizer does not support this device"
    return f"FAILED: status {status}; see {log_file.name}" if status else "passed"


def run_together(steps: list[Step], out: Path, limit_s: float) -> dict[str, str]:
    """For each step's name: "passed", or "skipped" or "FAILED" with the reason."""
    end = time.monotonic() + limit_s
    outcomes = {step.name: f"skipped: {step.skipped_because}" for step in steps if step.skipped_because}
    running = []
    with contextlib.ExitStack() as stack:
        for step in (step for step in steps if not step.skipped_because):
            log = stack.enter_context((out / f"{step.name}.log").open("wb"))
            variables = {**os.environ, **step.environment}
            try:
                process = subprocess.Popen(step.command, stdout=log, stderr=log, env=variables, start_new_session=True)
            except OSError as error:
                outcomes[step.name] = f"FAILED: {error}"
                continue
            stack.callback(end_process_group, process.pid)
            running.append((step, process, Path(log.name)))
        for step, process, log_file in running:
            try:
                outcomes[step.name] = judge(step, process.wait(max(end - time.monotonic(), 0)), log_file)
            except subprocess.TimeoutExpired:
                outcomes[step.name] = f"FAILED: it ran out of time; see {log_file.name}"
    return outcomes


def benchmark_table(file: Path) -> list[str]:
    cases = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
    rows = [f"{'model':24}{'precision':10}{'runtime':20}{'batch 1, ms':>12}{'rows/s at 128':>15}"]
    for case in sorted(cases, key=lambda case: (case["model"], case["precision"])):
        for prefix, note in (("", ""), ("resident_", ", no copies")):
            if f"{prefix}latency_ms" in case:
                label = f"{case['model']:24}{case['precision']:10}{case['runtime'] + note:20}"
                rows.append(f"{label}{case[prefix + 'latency_ms']:12.3f}{case[prefix + 'rows_per_second']:15.0f}")
    return ["", *rows] if len(rows) > 1 else []


def run_all(out: Path, work: Path, is_emulated: bool) -> int:
    def report(line: str) -> None:
        print(line, flush=True)
        with (out / "summary.txt").open("a") as summary:
            print(line, file=summary)

    deadline = time.monotonic() + TOTAL_LIMIT_S
    mode = ["--emulated"] if is_emulated else []
    if is_emulated:
        report("This run uses the emulator, on the CPU. It measures nothing, and says nothing of any GPU.")
    versions = Step("versions", [sys.executable, "-B", str(SCRIPTS / "versions.py"), str(out), *mode], 30)
    n_failed = 0
    for group in ([versions], *kernel_steps(is_emulated), *([step] for step in model_steps(out, work, mode))):
        start = time.monotonic()
        limit_s = TOTAL_LIMIT_S if is_emulated else group[0].limit_s  # those limits are for a GPU
        for name, outcome in run_together(group, out, min(limit_s, deadline - start)).items():
            n_failed += outcome.startswith("FAILED")
            report(f"{name:22}{'' if is_emulated else f'{time.monotonic() - start:4.0f} s  '}{outcome}")
    for line in benchmark_table(out / "benchmarks.jsonl"):
        report(line)
    report(f"\nFailed steps: {n_failed}")
    return 1 if n_failed else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="a new or empty folder for the results")
    parser.add_argument("--emulated", action="store_true", help="try this script without a GPU, on small models")
    arguments = parser.parse_args()
    out = arguments.out.resolve()
    if not (BUNDLE / "BUILD").exists():
        parser.error("run this from the unpacked archive that `make gpu-bundle` writes")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(str(error))
    if any(out.iterdir()):
        parser.error(f"{out} is not empty, and the results of two runs must not mix")
    os.environ["INFERD_CUDA_LIBRARY_PATH"] = library_path()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the running step is ended too
    with tempfile.TemporaryDirectory(prefix="inferd-") as work:
        return run_all(out, Path(work), arguments.emulated)


if __name__ == "__main__":
    sys.exit(main())
