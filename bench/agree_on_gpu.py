#!/usr/bin/env python3
"""Check that models run on the GPU as one partition, and agree with the CPU at each precision.

    bench/agree_on_gpu.py build/inferd models/resnet18 models/bert_minilm
    bench/agree_on_gpu.py build/inferd models/resnet18 --cuda-module build/libinferd-cuda-emulated.so

The inputs are random, with the end of any mask cleared. Needs numpy.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from served import GPU_BOUNDS, Client, Tensors, command_line, is_one_partition, model_file, relative_error, serve


def make_batch(client: Client, rows: int) -> Tensors:
    singles = [client.random_inputs(seed) for seed in range(rows)]
    batch = {name: np.concatenate([single[name] for single in singles]) for name in singles[0]}
    for name, array in batch.items():
        if "mask" in name:
            array[..., array.shape[-1] * 3 // 4 :] = 0
    return batch


def check_placement(program: Path, model: Path, flags: list[str]) -> bool:
    command = [str(program.resolve()), "--inspect", str(model), *flags]
    report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(model, *re.findall(r"^(?:device|placed) .*", report, re.MULTILINE), sep="\n  ")
    return is_one_partition(report)


def check(options: argparse.Namespace, model: Path) -> bool:
    flags = ["--device", "cuda", "--max-execution-time", "600s"]
    flags += ["--cuda-module", options.cuda_module] if options.cuda_module else []
    passed = check_placement(options.inferd, model, flags)
    with serve(options.inferd, model) as client:
        inputs = make_batch(client, options.rows)
        wanted = client.infer(inputs)

    for precision in options.precision or GPU_BOUNDS:
        with serve(options.inferd, model, flags, {"precision": precision}) as client:
            error = relative_error(client.infer(inputs), wanted)
            stats = client.stats()
        on_gpu = stats["device_execution_count"] == stats["execution_count"] == 1
        agrees = error <= GPU_BOUNDS[precision]
        verdict = "ok" if agrees and on_gpu else "DIFFERS" if on_gpu else "NOT ON THE GPU"
        print(f"  {precision}: relative error {error:.1e}, bound {GPU_BOUNDS[precision]:.0e}: {verdict}", flush=True)
        passed &= agrees and on_gpu
    return passed


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or their folders")
    parser.add_argument("--cuda-module")
    parser.add_argument("--precision", action="append", choices=GPU_BOUNDS, help="all three by default")
    parser.add_argument("--rows", type=int, default=1)
    options = parser.parse_args()
    results = [check(options, model_file(path)) for path in options.models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
